-- hexhaven._schedules is the record, and a trigger keeps pg_cron's jobs in step with it. So the table's policies decide
-- who schedules what, analysts need no rights on pg_cron, and a study's job goes when the study does.

CREATE OR REPLACE FUNCTION hexhaven._job_command(study text, retrain boolean) RETURNS text LANGUAGE sql STABLE
RETURN (
    SELECT format('CALL %s.hex_run(%L, retrain => %s)', extnamespace::regnamespace, study, retrain::text)
    FROM pg_extension WHERE extname = 'hexhaven'
);

CREATE OR REPLACE FUNCTION hexhaven._follow_schedule()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home text := current_setting('cron.database_name', true);
    title text := 'hexhaven ' || md5(OLD.study);
    statement text := hexhaven._job_command(OLD.study, NEW.retrain);
    -- pg_cron logs in. Whoever it logs in as, a refresh takes the rights of the study's owner.
    login name := coalesce(
        (SELECT rolname FROM pg_roles WHERE rolname = hexhaven._owner(OLD.study) AND rolcanlogin), session_user
    );
BEGIN
    IF TG_RELID <> 'hexhaven._schedules'::regclass THEN
        RAISE insufficient_privilege USING MESSAGE = 'this trigger is only for hexhaven._schedules';
    ELSIF EXISTS (SELECT FROM pg_extension WHERE extname = 'pg_cron') THEN
        DELETE FROM cron.job WHERE jobname = title;
        IF TG_OP = 'UPDATE' THEN
            PERFORM cron.schedule_in_database(title, NEW.cron, statement, current_database(), login);
        END IF;
    ELSIF TG_OP = 'UPDATE' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = CASE
                WHEN home IS NULL THEN 'schedules need pg_cron, which this server has not loaded'
                WHEN home = current_database() THEN 'schedules need the pg_cron extension, which is not created'
                ELSE format('pg_cron keeps its jobs in database "%s", not in this one', home) END,
            HINT = CASE
                WHEN home IS NULL THEN format(
                    'Add pg_cron to shared_preload_libraries, set cron.database_name = %L, restart, and run '
                    'CREATE EXTENSION pg_cron. Or have another scheduler run: %s', current_database(), statement)
                WHEN home = current_database() THEN 'As a superuser, run: CREATE EXTENSION pg_cron'
                ELSE format(
                    'As a superuser there, run: SELECT cron.schedule_in_database(%L, %L, %L, %L, %L)',
                    format('hexhaven %s %s', current_database(), OLD.study), NEW.cron, statement, current_database(), login
                ) END;
    END IF;
    RETURN NULL;
END
$$;

-- Not on INSERT, which is how a restore brings the rows back, perhaps to a server with no pg_cron.
CREATE OR REPLACE TRIGGER follow AFTER UPDATE OF cron, retrain OR DELETE ON hexhaven._schedules
FOR EACH ROW EXECUTE FUNCTION hexhaven._follow_schedule();
REVOKE UPDATE ON hexhaven._schedules FROM hexhaven_analyst;
GRANT UPDATE (cron, retrain) ON hexhaven._schedules TO hexhaven_analyst;

CREATE OR REPLACE FUNCTION hex_schedule(study text, cron text, retrain boolean DEFAULT false)
RETURNS void LANGUAGE plpython3u AS $$
    from hexhaven.pl import schedules
    schedules.schedule(study, cron, retrain)
$$;
COMMENT ON FUNCTION hex_schedule IS
'Have pg_cron refresh a study with its owner''s rights, such as at ''0 3 * * *'' (03:00 GMT each day). It replaces the '
'study''s earlier schedule.';

CREATE OR REPLACE FUNCTION hex_unschedule(study text)
RETURNS boolean LANGUAGE plpython3u AS $$
    from hexhaven.pl import schedules
    return schedules.unschedule(study)
$$;
COMMENT ON FUNCTION hex_unschedule IS 'Undo hex_schedule, and say whether the study had a schedule.';

CREATE OR REPLACE FUNCTION hex_restore_schedules() RETURNS SETOF text LANGUAGE sql
BEGIN ATOMIC
    UPDATE hexhaven._schedules SET cron = cron RETURNING study;
END;
COMMENT ON FUNCTION hex_restore_schedules IS
'Make pg_cron''s jobs again for the scheduled studies that you own, and list them. Run it after a restore, or after a '
'study changes owner.';

CREATE OR REPLACE VIEW hexhaven.schedules WITH (security_invoker) AS
SELECT s.study, s.cron, s.retrain, last.started_at AS last_run_at, last.status AS last_status
FROM hexhaven._schedules AS s
LEFT JOIN LATERAL (SELECT * FROM hexhaven.runs AS r WHERE r.study = s.study ORDER BY r.id DESC LIMIT 1) AS last ON true;
GRANT SELECT ON hexhaven.schedules TO hexhaven_reader;
COMMENT ON VIEW hexhaven.schedules IS 'Each scheduled study, with its latest refresh.';
