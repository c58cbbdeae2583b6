-- Vector tiles. The look-up tables hold every ancestor of every cell, so a tile reads a few thousand rows at any zoom.

-- The finest resolution that leaves a tile at most about 80 cells across. It depends on the zoom alone, so tiles meet.
CREATE OR REPLACE FUNCTION hexhaven._tile_resolution(z integer) RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN greatest(0, floor((z + 2.2) * ln(2) / ln(sqrt(7))))::integer;

-- Ranges of ids that hold every cell of a resolution that touches a tile, with little else. It descends from the base
-- cells, which unlike filling a polygon works for tiles as wide as the world and across the 180th meridian.
CREATE OR REPLACE FUNCTION hexhaven._tile_ranges(tile box2d, resolution integer)
RETURNS TABLE (first bigint, last bigint) LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE ROWS 100 SET search_path FROM CURRENT AS $$
DECLARE
    longitude float8 := (ST_XMin(tile) + ST_XMax(tile)) / 2;
    half_width float8 := (ST_XMax(tile) - ST_XMin(tile)) / 2;
    south float8 := ST_YMin(tile);
    north float8 := ST_YMax(tile);
    near h3index[] := ARRAY(SELECT h3_get_res_0_cells());
    depth integer := greatest(0, resolution - 1);
    reach float8;
    sideways float8;
BEGIN
    FOR level IN 0..depth LOOP
        -- In degrees: the largest cells are a fifth wider than the mean, and descendants stick out of their ancestor.
        reach := 1.5 * h3_get_hexagon_edge_length_avg(level, 'km') / 111;
        sideways := half_width + reach / cosd(least(89.9, greatest(-south, north) + reach));
        near := ARRAY(
            SELECT cell FROM (SELECT cell, cell::point AS centre
                              FROM (SELECT h3_cell_to_children(unnest(near), level) AS cell) AS c OFFSET 0) AS c
            WHERE centre[1] BETWEEN south - reach AND north + reach
              AND 180 - abs(180 - abs(centre[0] - longitude)) <= sideways
        );
    END LOOP;
    -- A cell's children differ only in their last digit, which is 0 for the one at its centre.
    RETURN QUERY
    SELECT centre, centre + (CASE WHEN resolution > 0 THEN 6::bigint << 3 * (15 - resolution) ELSE 0 END)
    FROM (SELECT h3_cell_to_center_child(unnest(near), resolution)::bigint AS centre) AS c;
END
$$;

-- For each study on the tile, the ranges to read. Studies that answer first come last, and so are drawn on top.
CREATE OR REPLACE FUNCTION hexhaven._tile_reads(z integer, x integer, y integer, chosen text)
RETURNS TABLE (study_id integer, synthetic boolean, first bigint, last bigint)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 100 SET search_path FROM CURRENT AS $$
DECLARE
    tile geometry;
BEGIN
    IF (z BETWEEN 0 AND 30 AND x BETWEEN 0 AND (1 << z) - 1 AND y BETWEEN 0 AND (1 << z) - 1) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s/%s/%s is not a tile', z, x, y), HINT = 'z runs from 0 to 30, and x and y from 0 to 2^z - 1.';
    END IF;
    PERFORM hexhaven._check_lookup(NULL, chosen);
    tile := ST_Transform(ST_TileEnvelope(z, x, y), 4326);
    RETURN QUERY
    SELECT s.id, s.synthetic, r.first, r.last
    FROM (SELECT * FROM hexhaven._studies AS s WHERE chosen IS NULL OR s.name = chosen
          ORDER BY s.name IS NOT DISTINCT FROM hexhaven._preferred_study(), s.synthetic DESC, s.id DESC) AS s,
         hexhaven._tile_ranges(tile, least(s.resolution, hexhaven._tile_resolution(z))) AS r;
END
$$;

CREATE OR REPLACE FUNCTION hexhaven._tile_outline(cell bigint, tile box2d)
RETURNS geometry LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ST_AsMVTGeom(ST_Transform(h3_cell_to_boundary_wkb(cell::h3index)::geometry, 3857), tile, buffer => 8);

CREATE OR REPLACE FUNCTION shelter_tiles(z integer, x integer, y integer, study text DEFAULT NULL)
RETURNS bytea LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT ST_AsMVT(feature, 'shelter_cells') FROM (
        SELECT hexhaven._tile_outline(s.cell, (SELECT ST_TileEnvelope(z, x, y)::box2d)) AS geom,
               to_hex(s.cell) AS cell, s.score, s.study, r.synthetic
        FROM hexhaven._tile_reads(z, x, y, shelter_tiles.study) AS r,
             LATERAL (SELECT * FROM hexhaven.scores
                      WHERE cell BETWEEN r.first AND r.last AND study_id = r.study_id OFFSET 0) AS s
    ) AS feature;
END;
COMMENT ON FUNCTION shelter_tiles IS
'A vector tile of shelter scores, as pg_tileserv serves it. Zoomed out, it has coarser cells with the mean score under '
'each. With no study named, it has every study that you may read.';

CREATE OR REPLACE FUNCTION quake_tiles(z integer, x integer, y integer, event text, study text DEFAULT NULL)
RETURNS bytea LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT hexhaven._check_lookup(NULL, study), hexhaven._check_assessed(event, study);
    SELECT ST_AsMVT(feature, 'quake_cells') FROM (
        SELECT hexhaven._tile_outline(id, (SELECT ST_TileEnvelope(z, x, y)::box2d)) AS geom,
               to_hex(id) AS cell, h.densities[hexhaven._slot(id)]::real AS hit_per_km2, h.study, r.synthetic
        FROM hexhaven._tile_reads(z, x, y, quake_tiles.study) AS r,
             LATERAL (SELECT h.densities, h.study FROM hexhaven.hits AS h
                      WHERE h.event = quake_tiles.event AND block = hexhaven._block(r.first) AND study_id = r.study_id
                      OFFSET 0) AS h,
             generate_series(r.first, r.last, greatest((r.last - r.first) / 6, 1)) AS id
        WHERE h.densities[hexhaven._slot(id)] IS NOT NULL
    ) AS feature;
END;
COMMENT ON FUNCTION quake_tiles IS 'The same as shelter_tiles, of the people hit per km² in an event.';

CREATE OR REPLACE FUNCTION hex_tiles(z integer, x integer, y integer, query json DEFAULT '{}')
RETURNS bytea LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path FROM CURRENT AS $$
DECLARE
    unknown text := (SELECT min(key) FROM json_object_keys(query) AS key WHERE key NOT IN ('study', 'event', 'v'));
BEGIN
    -- A mistyped "event" would otherwise draw shelter scores in the colours of an earthquake.
    IF unknown IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('"%s" is not a parameter of a tile', unknown),
            HINT = 'Use study and event, and v for anything that only defeats a cache.';
    END IF;
    RETURN CASE WHEN query ->> 'event' IS NULL THEN shelter_tiles(z, x, y, query ->> 'study')
                ELSE quake_tiles(z, x, y, query ->> 'event', query ->> 'study') END;
END
$$;
COMMENT ON FUNCTION hex_tiles IS
'Tiles in the form that Martin serves: quake_tiles if the query has an event, and otherwise shelter_tiles. The query may '
'also have a study.';
