-- A cell's area on the WGS 84 ellipsoid. H3's own figure is for a sphere, and is up to 0.9% out.
CREATE OR REPLACE FUNCTION hexhaven._area_km2(cell h3index, latitude float8)
RETURNS float8 LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN h3_cell_area(cell, 'km^2') * (6356.752314245 / 6371.007180918)::float8 ^ 2
    / (1 - 0.00669437999014::float8 * sind(latitude) ^ 2) ^ 2;

CREATE OR REPLACE FUNCTION hex_create_study(
    study text, districts regclass, resolution integer DEFAULT 9, options jsonb DEFAULT '{}'
) RETURNS void LANGUAGE plpython3u AS $$
    from hexhaven.pl import layers
    layers.create_study(study, districts, resolution, options)
$$;
COMMENT ON FUNCTION hex_create_study(text, regclass, integer, jsonb) IS
'Make a study: a schema with the districts, and every H3 cell that overlaps them. Options are the keys of the study '
'file''s [districts], and synthetic.';

CREATE OR REPLACE FUNCTION hex_create_study(
    study text, area geometry, resolution integer DEFAULT 9, options jsonb DEFAULT '{}'
) RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    CREATE TEMP TABLE hexhaven_area AS SELECT '1' AS id, study AS name, area AS geom;
    PERFORM hex_create_study(study, 'pg_temp.hexhaven_area'::text::regclass, resolution, options);
    DROP TABLE pg_temp.hexhaven_area;
END
$$;
COMMENT ON FUNCTION hex_create_study(text, geometry, integer, jsonb) IS 'The same, for an area that is one district.';

CREATE OR REPLACE FUNCTION hex_create_study(
    study text, districts text, resolution integer DEFAULT 9, options jsonb DEFAULT '{}'
) RETURNS void LANGUAGE sql
RETURN CASE WHEN districts ~* '^\s*(SRID=|(MULTI)?POLYGON\s*[(ZME]|0[01][0-9A-F]{16})'
    THEN hex_create_study(study, districts::geometry, resolution, options)
    ELSE hex_create_study(study, districts::regclass, resolution, options) END;
COMMENT ON FUNCTION hex_create_study(text, text, integer, jsonb) IS
'The same, for a quoted table name or geometry, which would otherwise be ambiguous.';
