-- pg_restore --jobs fills an extension's tables in any order, with its foreign keys already in force, and so would
-- lose rows. Each key's own check of new rows is therefore off, and this one, which a restore skips, takes its place.
-- Like that one, it sees every row, and keeps the rows referred to from being deleted meanwhile.
CREATE OR REPLACE FUNCTION hexhaven._check_references()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key record;
    dangling text;
BEGIN
    FOR key IN
        SELECT confrelid::regclass AS parent, string_agg(quote_ident(ours.attname), ', ') AS ours,
               string_agg(quote_ident(theirs.attname), ', ') AS theirs
        FROM pg_constraint AS c, unnest(conkey, confkey) AS k (our_number, their_number),
             pg_attribute AS ours, pg_attribute AS theirs
        WHERE conrelid = TG_RELID AND contype = 'f' AND connamespace = 'hexhaven'::regnamespace
          AND (ours.attrelid, ours.attnum) = (conrelid, our_number)
          AND (theirs.attrelid, theirs.attnum) = (confrelid, their_number)
        GROUP BY c.oid, confrelid
    LOOP
        EXECUTE format(
            'WITH present AS (SELECT %3$s FROM %1$s WHERE (%3$s) IN (SELECT %2$s FROM added) FOR KEY SHARE)
             SELECT min(absent::text)
             FROM (SELECT %2$s FROM added WHERE (%2$s) IS NOT NULL EXCEPT TABLE present) AS absent',
            key.parent, key.ours, key.theirs
        ) INTO dangling;
        IF dangling IS NOT NULL THEN
            RAISE foreign_key_violation USING MESSAGE = format('%s %s does not exist', key.ours, dangling);
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;

DO $$
DECLARE
    own_check record;
BEGIN
    FOR own_check IN
        SELECT tgrelid::regclass AS catalog, tgname FROM pg_trigger JOIN pg_class AS c ON c.oid = tgrelid
        WHERE relnamespace = 'hexhaven'::regnamespace AND tgfoid = '"RI_FKey_check_ins"'::regproc AND tgenabled <> 'D'
    LOOP
        EXECUTE format('ALTER TABLE %s DISABLE TRIGGER %I', own_check.catalog, own_check.tgname);
        -- Every dump turns check_function_bodies off.
        EXECUTE format(
            'CREATE OR REPLACE TRIGGER check_references AFTER INSERT ON %s REFERENCING NEW TABLE AS added
             FOR EACH STATEMENT WHEN (current_setting(''check_function_bodies'')::boolean)
             EXECUTE FUNCTION hexhaven._check_references()',
            own_check.catalog
        );
    END LOOP;
END
$$;
