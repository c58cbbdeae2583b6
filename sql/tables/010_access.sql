-- Who may read and change what. A study's schema is the authority: USAGE on it is the right to read the study,
-- and owning it is the right to change it. So ALTER SCHEMA ... OWNER and REASSIGN OWNED move a study whole.

IF to_regrole('hexhaven_reader') IS NULL THEN
    CREATE ROLE hexhaven_reader NOLOGIN;
END IF;
IF to_regrole('hexhaven_analyst') IS NULL THEN
    CREATE ROLE hexhaven_analyst NOLOGIN IN ROLE hexhaven_reader;
END IF;
GRANT USAGE ON SCHEMA hexhaven TO hexhaven_reader;

CREATE FUNCTION hexhaven._owner(study text) RETURNS name LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT pg_get_userbyid(nspowner) FROM pg_namespace WHERE nspname = study::name);

CREATE FUNCTION hexhaven._may_read(study text) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN has_schema_privilege(to_regnamespace(quote_ident(study))::oid, 'USAGE');

CREATE FUNCTION hexhaven._may_change(study text) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN pg_has_role(hexhaven._owner(study), 'USAGE');

-- pg_dump --enable-row-security would leave out other roles' rows without a word.
CREATE FUNCTION hexhaven._dumps_whole(catalog regclass) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF pg_catalog.row_security_active(catalog) THEN
        RAISE insufficient_privilege USING
            MESSAGE = pg_catalog.format('a dump by this role would lose rows of %s', catalog),
            HINT = 'Dump as a superuser, or as a role with BYPASSRLS in pg_read_all_data.';
    END IF;
    RETURN true;
END
$$;

-- Every catalog table goes through this: row security, grants, and a place in pg_dump for it and its sequences.
-- `dumped` leaves out the rows that the install script inserts.
CREATE PROCEDURE hexhaven._guard(
    catalog regclass,
    readable text DEFAULT 'study IN (SELECT name FROM hexhaven._studies)',
    changeable text DEFAULT 'study IN (SELECT name FROM hexhaven._studies WHERE hexhaven._may_change(name))',
    dumped text DEFAULT 'true'
) LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    counter regclass;
BEGIN
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', catalog);
    EXECUTE format('CREATE POLICY reading ON %s FOR SELECT USING (%s)', catalog, readable);
    EXECUTE format('CREATE POLICY adding ON %s FOR INSERT WITH CHECK (%s)', catalog, changeable);
    EXECUTE format('CREATE POLICY changing ON %s FOR UPDATE USING (%s)', catalog, changeable);
    EXECUTE format('CREATE POLICY removing ON %s FOR DELETE USING (%s)', catalog, changeable);
    EXECUTE format('GRANT SELECT ON %s TO hexhaven_reader', catalog);
    EXECUTE format('GRANT INSERT, UPDATE, DELETE ON %s TO hexhaven_analyst', catalog);
    PERFORM pg_extension_config_dump(catalog, format('WHERE hexhaven._dumps_whole(%L) AND (%s)', catalog, dumped));
    FOR counter IN
        SELECT d.objid FROM pg_depend AS d JOIN pg_sequence AS s ON s.seqrelid = d.objid
        WHERE d.classid = 'pg_class'::regclass AND d.refobjid = catalog
    LOOP
        PERFORM pg_extension_config_dump(counter, '');
    END LOOP;
END
$$;

-- A table with a row per cell, read a row at a time. It has the columns study, study_id and direct, and no foreign
-- key, whose check would double the cost of filling it. Its reading policy costs one catalog cache probe.
CREATE PROCEDURE hexhaven._guard_lookup(catalog regclass) LANGUAGE sql AS $$
    CALL hexhaven._guard(
        catalog,
        readable => 'hexhaven._may_read(study)',
        changeable => '(study, study_id) IN (SELECT name, id FROM hexhaven._studies WHERE hexhaven._may_change(name))'
    )
$$;
