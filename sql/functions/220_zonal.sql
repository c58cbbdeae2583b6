-- The zonal functions. Each takes any table or view, in any coordinate system, and has a row for each cell that it
-- finds something in. `study` limits it to a study's cells, and `tile` to those of them under one coarser cell.
-- `class` names a column to group by.

CREATE OR REPLACE FUNCTION hex_raster_stats(
    source regclass, resolution integer DEFAULT NULL, band integer DEFAULT 1, class text DEFAULT NULL,
    study text DEFAULT NULL, counts boolean DEFAULT false, column_name text DEFAULT NULL, tile h3index DEFAULT NULL
) RETURNS TABLE (
    cell h3index, sum float8, mean float8, sd float8, min float8, max float8, coverage float8, class text
) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM hexhaven._raster_stats(
        source, resolution, ARRAY[band], CASE WHEN counts THEN 'counts' ELSE 'values' END, class, study, column_name,
        tile
    );
END;
COMMENT ON FUNCTION hex_raster_stats IS
'A raster band in each cell, with every pixel weighed by the exact part of it in the cell. sum conserves counts; mean '
'and sd are by ground area; coverage is the share of the cell that has data. With counts, negative pixels are an error.';

CREATE OR REPLACE FUNCTION hex_slope_stats(
    source regclass, resolution integer DEFAULT NULL, band integer DEFAULT 1, class text DEFAULT NULL,
    study text DEFAULT NULL, column_name text DEFAULT NULL, tile h3index DEFAULT NULL
) RETURNS TABLE (cell h3index, mean float8, sd float8, min float8, max float8, coverage float8, class text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT cell, mean, sd, min, max, coverage, s.class
    FROM hexhaven._raster_stats(source, resolution, ARRAY[band], 'slope', class, study, column_name, tile) AS s;
END;
COMMENT ON FUNCTION hex_slope_stats IS
'The slope in degrees in each cell, from a raster of heights in metres: Horn''s method over ground distances, across '
'tile edges and up to nodata. The columns are those of hex_raster_stats.';

CREATE OR REPLACE FUNCTION hex_terrain_stats(
    source regclass, resolution integer DEFAULT NULL, band integer DEFAULT 1, study text DEFAULT NULL,
    column_name text DEFAULT NULL, tile h3index DEFAULT NULL
) RETURNS TABLE (cell h3index, elevation_m float8, elevation_sd_m float8, slope_deg float8, slope_sd_deg float8)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT id::h3index, min(mean) FILTER (WHERE NOT slope), min(sd) FILTER (WHERE NOT slope),
        min(mean) FILTER (WHERE slope), min(sd) FILTER (WHERE slope)
    FROM (
        SELECT id, class IS NOT NULL AS slope, hexhaven._mean(sum(size), sum(moment), min(min), max(max)) AS mean,
            hexhaven._sd(sum(size), sum(moment), sum(moment2), min(min), max(max)) AS sd
        FROM hexhaven._raster_figures(source, resolution, ARRAY[band], 'terrain', NULL, study, column_name, tile) AS f,
            hexhaven._unnest(f) AS part
        GROUP BY 1, 2
    ) AS s GROUP BY id;
END;
COMMENT ON FUNCTION hex_terrain_stats IS
'The mean and standard deviation of elevation and of slope in each cell, from one reading of a raster of heights.';

CREATE OR REPLACE FUNCTION hex_ndvi_stats(
    source regclass, resolution integer DEFAULT NULL, red integer DEFAULT 1, nir integer DEFAULT 2,
    class text DEFAULT NULL, study text DEFAULT NULL, column_name text DEFAULT NULL, tile h3index DEFAULT NULL
) RETURNS TABLE (cell h3index, mean float8, sd float8, min float8, max float8, coverage float8, class text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT cell, mean, sd, min, max, coverage, s.class
    FROM hexhaven._raster_stats(source, resolution, ARRAY[red, nir], 'values', class, study, column_name, tile) AS s;
END;
COMMENT ON FUNCTION hex_ndvi_stats IS
'NDVI in each cell, worked out pixel by pixel from the red and near-infrared bands. The columns are those of '
'hex_raster_stats.';

CREATE OR REPLACE FUNCTION hex_point_stats(
    source regclass, resolution integer DEFAULT NULL, value text DEFAULT NULL, class text DEFAULT NULL,
    study text DEFAULT NULL, column_name text DEFAULT NULL, tile h3index DEFAULT NULL
) RETURNS TABLE (cell h3index, count bigint, sum float8, mean float8, min float8, max float8, class text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT id::h3index, sum(size)::bigint, CASE WHEN sum(valued) > 0 THEN sum(total) END,
        sum(total) / nullif(sum(valued), 0), min(min), max(max), part.class
    FROM hexhaven._point_figures(source, resolution, value, class, study, column_name, tile) AS figures,
        hexhaven._unnest(figures) AS part
    GROUP BY id, part.class;
END;
COMMENT ON FUNCTION hex_point_stats IS
'The count of points in each cell, and the sum, mean, min and max of the column named by value. A line or a polygon '
'counts once, at its centroid. The points of a multipoint each count, and share its value.';

CREATE OR REPLACE FUNCTION hex_line_length(
    source regclass, resolution integer DEFAULT NULL, class text DEFAULT NULL, study text DEFAULT NULL,
    column_name text DEFAULT NULL, tile h3index DEFAULT NULL
) RETURNS TABLE (cell h3index, length_m float8, class text) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT id::h3index, sum(size), part.class
    FROM hexhaven._line_figures(source, resolution, class, study, column_name, tile) AS figures,
        hexhaven._unnest(figures) AS part
    GROUP BY id, part.class;
END;
COMMENT ON FUNCTION hex_line_length IS 'length_m is the length of the lines in each cell, on the ellipsoid.';

CREATE OR REPLACE FUNCTION hex_polygon_sum(
    source regclass, resolution integer DEFAULT NULL, value text DEFAULT 'value', class text DEFAULT NULL,
    study text DEFAULT NULL, keep_totals boolean DEFAULT false, column_name text DEFAULT NULL, tile h3index DEFAULT NULL
) RETURNS TABLE (cell h3index, sum float8, mean float8, min float8, max float8, class text) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT id::h3index, sum(total), hexhaven._mean(nullif(sum(size), 0), sum(moment), min(min), max(max)),
        min(min), max(max), part.class
    FROM hexhaven._polygon_figures(source, resolution, value, class, study, keep_totals, column_name, tile) AS figures,
        hexhaven._unnest(figures) AS part
    GROUP BY id, part.class;
END;
COMMENT ON FUNCTION hex_polygon_sum IS
'sum shares each polygon''s value between cells by area, and conserves counts. mean averages the values by area, for '
'rates; min and max are their range. With a study and keep_totals, the study''s cells share all of a polygon''s value.';

CREATE OR REPLACE FUNCTION hex_area_share(
    source regclass, resolution integer DEFAULT NULL, class text DEFAULT NULL, study text DEFAULT NULL,
    band integer DEFAULT 1, column_name text DEFAULT NULL, tile h3index DEFAULT NULL
) RETURNS TABLE (cell h3index, share float8, area_m2 float8, class text) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT id::h3index, hexhaven._share(id, sum(size), min(cell_m2)), sum(size), part.class
    FROM hexhaven._area_figures(source, resolution, class, band, study, column_name, tile) AS figures,
        hexhaven._unnest(figures) AS part
    GROUP BY id, part.class;
END;
COMMENT ON FUNCTION hex_area_share IS
'The share of each cell, from 0 to 1, and the area_m2 that polygons cover; ground under several counts once. For a '
'raster, the same for each pixel value, which is given as the class.';

CREATE OR REPLACE FUNCTION hex_distance(
    source regclass, study text, value text DEFAULT NULL, class text DEFAULT NULL, classes text[] DEFAULT NULL,
    within_m float8 DEFAULT NULL, column_name text DEFAULT NULL, tile h3index DEFAULT NULL
) RETURNS TABLE (cell h3index, distance_m float8, value float8, class text) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT id::h3index, size, total, part.class
    FROM hexhaven._distance_figures(source, study, NULL, value, class, classes, within_m, column_name, tile) AS figures,
        hexhaven._unnest(figures) AS part;
END;
COMMENT ON FUNCTION hex_distance(regclass, text, text, text, text[], float8, text, h3index) IS
'distance_m is the ground distance from the centre of each of a study''s cells to the nearest geometry, and 0 inside a '
'polygon; value is that row''s. With class, the nearest of each class, or of those in classes. within_m is a limit.';

CREATE OR REPLACE FUNCTION hex_distance(
    source regclass, cells h3index[], value text DEFAULT NULL, class text DEFAULT NULL, classes text[] DEFAULT NULL,
    within_m float8 DEFAULT NULL, column_name text DEFAULT NULL
) RETURNS TABLE (cell h3index, distance_m float8, value float8, class text) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT id::h3index, size, total, part.class
    FROM hexhaven._distance_figures(
        source, NULL, coalesce(cells::bigint[]::text, '{}'), value, class, classes, within_m, column_name, NULL
    ) AS figures, hexhaven._unnest(figures) AS part;
END;
COMMENT ON FUNCTION hex_distance(regclass, h3index[], text, text, text[], float8, text) IS
'The same, for any cells.';
