-- The public functions and the columns that each gives, for the Python client and the SQL reference.
CREATE OR REPLACE VIEW hexhaven._functions WITH (security_invoker) AS
SELECT p.oid::bigint AS id, p.proname::text AS name, p.prokind::text AS kind, coalesce(
    (SELECT jsonb_agg(jsonb_build_object('name', attname, 'type', format_type(atttypid, NULL),
                                         'comment', col_description(attrelid, attnum)) ORDER BY attnum)
     FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped),
    (SELECT jsonb_agg(jsonb_build_object('name', a.name, 'type', format_type(a.type, NULL)) ORDER BY a.position)
     FROM unnest(p.proargnames, p.proallargtypes, p.proargmodes) WITH ORDINALITY AS a (name, type, mode, position)
     WHERE a.mode = 't'),
    jsonb_build_array(jsonb_build_object('name', p.proname, 'type', format_type(p.prorettype, NULL)))
) AS columns
FROM pg_proc AS p
JOIN pg_type AS t ON t.oid = p.prorettype
JOIN pg_depend AS d ON d.classid = 'pg_proc'::regclass AND d.objid = p.oid AND d.deptype = 'e'
JOIN pg_extension AS e ON e.oid = d.refobjid AND e.extname = 'hexhaven' AND e.extnamespace = p.pronamespace;
GRANT SELECT ON hexhaven._functions TO hexhaven_reader;
