-- Reading stored densities, as 040_lookups.sql reads scores.

CREATE OR REPLACE FUNCTION hexhaven._block(cell bigint) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN cell | (63::bigint << (45 - 3 * ((cell >> 52) & 15))::integer);

CREATE OR REPLACE FUNCTION hexhaven._slot(cell bigint) RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 1 + ((cell >> (45 - 3 * ((cell >> 52) & 15))::integer) & 63)::integer;

-- The rows of a two-dimensional array, with NULL for NaN.
CREATE OR REPLACE FUNCTION hexhaven._rows(figures float8[]) RETURNS SETOF float8[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    one float8[];
BEGIN
    FOREACH one SLICE 1 IN ARRAY pg_catalog.array_replace(figures, 'NaN', NULL) LOOP
        RETURN NEXT one;
    END LOOP;
END
$$;

-- After a miss: NULL is for places outside every study, not for a mistyped event.
CREATE OR REPLACE FUNCTION hexhaven._check_assessed(name text, chosen text)
RETURNS void LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    PERFORM FROM hexhaven.hits WHERE event = name AND study = coalesce(chosen, study) ORDER BY block LIMIT 1;
    IF FOUND THEN
        RETURN;
    ELSIF name IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'event must not be NULL', HINT = 'hexhaven.events lists the names.';
    ELSIF EXISTS (SELECT FROM hexhaven._events AS e WHERE e.name = _check_assessed.name) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = pg_catalog.format('event "%s" has not been assessed%s', name, ' in study "' || chosen || '"'),
            HINT = pg_catalog.format('Run SELECT * FROM quake_assess(%L, %L).', coalesce(chosen, 'study'), name);
    END IF;
    RAISE undefined_object USING
        MESSAGE = pg_catalog.format('event "%s" does not exist', name), HINT = 'hexhaven.events lists the names.';
END
$$;

CREATE OR REPLACE FUNCTION hexhaven._hit_density(id bigint, place point, name text, chosen text)
RETURNS float8 LANGUAGE plpgsql STABLE PARALLEL SAFE SET row_security = on AS $$
DECLARE
    answer float8;
BEGIN
    IF id IS NOT NULL AND chosen IS NULL AND hexhaven._preferred_study() IS NULL THEN
        SELECT CASE WHEN h.direct THEN h.densities[hexhaven._slot(id)] END INTO answer
        FROM hexhaven.hits AS h WHERE h.event = name AND h.block = hexhaven._block(id) ORDER BY h.study_id LIMIT 1;
    ELSIF id IS NOT NULL THEN
        SELECT h.densities[hexhaven._slot(id)] INTO answer FROM hexhaven.hits AS h
        WHERE h.event = name AND h.block = hexhaven._block(id)
          AND h.study = coalesce(chosen, hexhaven._preferred_study());
    END IF;
    IF answer IS NOT NULL THEN
        RETURN answer;
    END IF;
    SELECT h.density INTO answer
    FROM hexhaven._candidates(id, place, chosen) AS c, LATERAL (
        SELECT densities[hexhaven._slot(c.cell)] AS density FROM hexhaven.hits
        WHERE event = name AND block = hexhaven._block(c.cell) AND study_id = c.study_id LIMIT 1
    ) AS h
    WHERE h.density IS NOT NULL ORDER BY c.rank LIMIT 1;
    IF answer IS NULL THEN
        PERFORM hexhaven._check_lookup(id, chosen);
        PERFORM hexhaven._check_assessed(name, chosen);
    END IF;
    RETURN answer;
END
$$;

CREATE OR REPLACE FUNCTION quake_hit_density(cell h3index, event text, study text DEFAULT NULL)
RETURNS float8 LANGUAGE sql STABLE PARALLEL SAFE RETURN hexhaven._hit_density(cell::bigint, NULL, event, study);
COMMENT ON FUNCTION quake_hit_density(h3index, text, text) IS
'People hit per km², as quake_assess stored it. A finer cell gets its parent''s density, and a coarser one the mean of '
'its children by area. NULL outside every assessed study. Studies that overlap answer as for shelter_score.';

CREATE OR REPLACE FUNCTION quake_hit_density(cell bigint, event text, study text DEFAULT NULL)
RETURNS float8 LANGUAGE sql STABLE PARALLEL SAFE RETURN hexhaven._hit_density(cell, NULL, event, study);
COMMENT ON FUNCTION quake_hit_density(bigint, text, text) IS 'The same, for a cell given as its id.';

CREATE OR REPLACE FUNCTION quake_hit_density(cell text, event text, study text DEFAULT NULL)
RETURNS float8 LANGUAGE sql STABLE PARALLEL SAFE RETURN hexhaven._hit_density(cell::h3index::bigint, NULL, event, study);
COMMENT ON FUNCTION quake_hit_density(text, text, text) IS 'The same, for a cell given as text.';

CREATE OR REPLACE FUNCTION quake_hit_density(place geometry, event text, study text DEFAULT NULL)
RETURNS float8 LANGUAGE sql STABLE PARALLEL SAFE
RETURN hexhaven._hit_density(NULL, hexhaven._degrees(place), event, study);
COMMENT ON FUNCTION quake_hit_density(geometry, text, text) IS 'The same, for the cell that holds a point.';
