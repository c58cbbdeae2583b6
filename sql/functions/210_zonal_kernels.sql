-- What the zonal functions are made of. All of it only reads, so it may run in a view or a materialized view.

CREATE OR REPLACE FUNCTION hexhaven._raster_figures(
    source regclass, resolution integer, bands integer[], reading text, by_class text, study text, column_name text,
    tile h3index
) RETURNS SETOF hexhaven._figures LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.zonal import rasters
    return rasters.statistics(source, resolution, bands, reading, by_class, study, column_name, tile)
$$;

CREATE OR REPLACE FUNCTION hexhaven._area_figures(
    source regclass, resolution integer, by_class text, band integer, study text, column_name text, tile h3index
) RETURNS SETOF hexhaven._figures LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.zonal import rasters
    return rasters.area_share(source, resolution, by_class, band, study, column_name, tile)
$$;

CREATE OR REPLACE FUNCTION hexhaven._point_figures(
    source regclass, resolution integer, value text, by_class text, study text, column_name text, tile h3index
) RETURNS SETOF hexhaven._figures LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.zonal import vectors
    return vectors.point_stats(source, resolution, value, by_class, study, column_name, tile)
$$;

CREATE OR REPLACE FUNCTION hexhaven._line_figures(
    source regclass, resolution integer, by_class text, study text, column_name text, tile h3index
) RETURNS SETOF hexhaven._figures LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.zonal import vectors
    return vectors.line_length(source, resolution, by_class, study, column_name, tile)
$$;

CREATE OR REPLACE FUNCTION hexhaven._polygon_figures(
    source regclass, resolution integer, value text, by_class text, study text, keep_totals boolean, column_name text,
    tile h3index
) RETURNS SETOF hexhaven._figures LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.zonal import vectors
    return vectors.polygon_sum(source, resolution, value, by_class, study, keep_totals, column_name, tile)
$$;

CREATE OR REPLACE FUNCTION hexhaven._distance_figures(
    source regclass, study text, ids text, value text, by_class text, only_classes text[], within_m float8,
    column_name text, tile h3index
) RETURNS SETOF hexhaven._figures LANGUAGE plpython3u STABLE AS $$
    from hexhaven.pl.zonal import distances
    return distances.distance(source, study, ids, value, by_class, only_classes, within_m, column_name, tile)
$$;

-- A cursor whose rows can be aggregated a batch at a time, as PL/Python is slow to take them one by one.
-- A merge join, as with a layer's class mapping, would sort the whole source first.
CREATE OR REPLACE FUNCTION hexhaven._open(query text)
RETURNS text LANGUAGE plpgsql STABLE
SET search_path FROM CURRENT SET cursor_tuple_fraction = 1 SET enable_mergejoin = off AS $$
DECLARE
    reading refcursor;
BEGIN
    OPEN reading NO SCROLL FOR EXECUTE query;
    RETURN reading;
END
$$;

-- Only a volatile function may fetch. The rows are still those that the cursor's snapshot sees.
CREATE OR REPLACE FUNCTION hexhaven._next_rows(reading refcursor, wanted bigint)
RETURNS SETOF record LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    RETURN QUERY EXECUTE format('FETCH %s FROM %I', wanted, reading);
    IF NOT FOUND THEN
        CLOSE reading;
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION hexhaven._unnest(figures hexhaven._figures)
RETURNS TABLE (
    id bigint, class text, size float8, cell_m2 float8, valued float8, total float8, moment float8, moment2 float8,
    min float8, max float8
) LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT unnest(figures.all_id::bigint[]), unnest(figures.all_class), unnest(figures.all_size::float8[]),
        unnest(figures.all_cell_m2::float8[]), unnest(figures.all_valued::float8[]),
        unnest(figures.all_total::float8[]), unnest(figures.all_moment::float8[]),
        unnest(figures.all_moment2::float8[]), unnest(figures.all_min::float8[]), unnest(figures.all_max::float8[]);
END;

-- An area as a share of its cell. The kernels know the area of all but coarse cells and those on a face's edge.
CREATE OR REPLACE FUNCTION hexhaven._share(id bigint, part_m2 float8, cell_m2 float8)
RETURNS float8 LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(nullif(least(
    part_m2 / coalesce(cell_m2, 1e6 * hexhaven._area_km2(id::h3index, (id::h3index::point)[1])), 0.99999
), 0.99999), 1);

-- A mean and a standard deviation from sums. The extremes keep rounding out of a constant raster's.
CREATE OR REPLACE FUNCTION hexhaven._mean(size float8, moment float8, low float8, high float8)
RETURNS float8 LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN greatest(low, least(high, moment / size));

CREATE OR REPLACE FUNCTION hexhaven._sd(size float8, moment float8, moment2 float8, low float8, high float8)
RETURNS float8 LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN low = high THEN 0 WHEN low < high THEN sqrt(greatest(0, moment2 / size - (moment / size) ^ 2)) END;

CREATE OR REPLACE FUNCTION hexhaven._raster_stats(
    source regclass, resolution integer, bands integer[], reading text, by_class text, study text, column_name text,
    tile h3index
) RETURNS TABLE (
    cell h3index, sum float8, mean float8, sd float8, min float8, max float8, coverage float8, class text
) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT id::h3index, sum(total), hexhaven._mean(sum(size), sum(moment), min(min), max(max)),
        hexhaven._sd(sum(size), sum(moment), sum(moment2), min(min), max(max)),
        min(min), max(max), hexhaven._share(id, sum(size), min(cell_m2)), class
    FROM hexhaven._raster_figures(source, resolution, bands, reading, by_class, study, column_name, tile) AS figures,
        hexhaven._unnest(figures) AS part
    GROUP BY id, class;
END;

-- A polygon in degrees, put together again if it jumps across the 180th meridian.
CREATE OR REPLACE FUNCTION hexhaven._rejoined(shape geometry)
RETURNS geometry LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path FROM CURRENT AS $$
DECLARE
    whole geometry;
BEGIN
    FOREACH whole IN ARRAY ARRAY[shape, ST_ShiftLongitude(shape)] LOOP
        IF ST_Dimension(whole) < 2 OR NOT EXISTS (
            SELECT FROM ST_DumpSegments(whole) WHERE ST_XMax(geom) - ST_XMin(geom) BETWEEN 180.000001 AND 359.999999
        ) THEN
            RETURN whole;
        END IF;
    END LOOP;
    RAISE data_exception USING
        MESSAGE = 'a polygon that crosses both the 180th and the prime meridian, as round a pole, cannot be dissolved',
        HINT = 'Give it in EPSG:4326, cut at the 180th meridian, with corners on the pole if it holds one.';
END
$$;

-- The valid parts of a polygon in each square of a grid in degrees, so that they can be dissolved a square at a time.
CREATE OR REPLACE FUNCTION hexhaven._in_squares(geom geometry, side float8)
RETURNS TABLE (x integer, y integer, part geometry) LANGUAGE sql IMMUTABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT x - turn / side, y, ST_Translate(
        CASE WHEN piece @ square THEN piece ELSE ST_CollectionExtract(ST_Intersection(piece, square), 3) END, -turn, 0
    )
    FROM (
        SELECT ST_Subdivide(
            CASE WHEN ST_IsValid(whole, 0) THEN whole ELSE ST_MakeValid(whole, 'method=structure') END, 1024
        ) AS piece
        FROM (
            SELECT CASE WHEN ST_XMax(one) - ST_XMin(one) > 180 THEN hexhaven._rejoined(one) ELSE one END AS whole
            FROM ST_Dump(ST_Force2D(geom)) AS members (path, one)
            OFFSET 0
        ) AS wholes
    ) AS pieces,
        generate_series(floor(ST_XMin(piece) / side)::integer, floor(ST_XMax(piece) / side)::integer) AS x,
        generate_series(floor(ST_YMin(piece) / side)::integer, floor(ST_YMax(piece) / side)::integer) AS y,
        ST_MakeEnvelope(x * side, y * side, (x + 1) * side, (y + 1) * side) AS square,
        LATERAL (SELECT CASE WHEN x * side >= 180 THEN 360 ELSE 0 END) AS turns (turn);
END;
