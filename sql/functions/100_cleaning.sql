-- The rules by which a source's rows are cleaned. Geometries are in EPSG:4326.

-- Ground area by an equal-area projection, which is quicker than geography and keeps edges along parallels.
CREATE OR REPLACE FUNCTION hexhaven._km2(geom geometry) RETURNS float8 LANGUAGE sql STABLE PARALLEL SAFE
RETURN ST_Area(ST_Transform(geom, 6933)) / 1e6;

-- True for most rows, and cheap. `types` names the kinds of geometry that the layer takes.
CREATE OR REPLACE FUNCTION hexhaven._is_clean(geom geometry, types text[])
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE GeometryType(geom)
    WHEN 'POINT' THEN 'POINT' = ANY (types) AND abs(ST_X(geom)) <= 180 AND abs(ST_Y(geom)) <= 90
        AND (ST_X(geom) <> 0 OR ST_Y(geom) <> 0)
    ELSE replace(GeometryType(geom), 'MULTI', '') = ANY (types) AND NOT ST_IsEmpty(geom)
        AND (geom @ ST_MakeEnvelope(-179.9, -89.9, 90, 89.9, 4326)
            OR geom @ ST_MakeEnvelope(-90, -89.9, 179.9, 89.9, 4326))
        AND ST_IsValid(geom, 0) END;

-- Why a geometry has no place on the map, if it has none. Longitudes may run past 180.
CREATE OR REPLACE FUNCTION hexhaven._misplaced(geom geometry) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN geom IS NULL OR ST_IsEmpty(geom) THEN 'has no geometry'
    WHEN ST_XMin(geom) = 0 AND ST_XMax(geom) = 0 AND ST_YMin(geom) = 0 AND ST_YMax(geom) = 0
        THEN 'lies at 0, 0, which stands for a missing position'
    WHEN greatest(-ST_XMin(geom), ST_XMax(geom)) <= 360 AND greatest(-ST_YMin(geom), ST_YMax(geom)) <= 90 THEN NULL
    ELSE format('x = %s, y = %s is not a longitude and latitude', ST_XMax(geom), ST_YMax(geom))
        || CASE WHEN abs(ST_XMax(geom)) <= 90 AND abs(ST_YMax(geom)) <= 180 THEN ': the axes look swapped' ELSE '' END END;

-- Whether an edge goes the short way across the 180th meridian. One from -180 to 180 goes round the world.
CREATE OR REPLACE FUNCTION hexhaven._jumps(geom geometry) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ST_XMax(geom) - ST_XMin(geom) > 270 AND EXISTS (
    SELECT FROM ST_DumpSegments(geom) AS edge, LATERAL (SELECT ST_XMax(edge.geom) - ST_XMin(edge.geom) AS width) AS w
    WHERE width > 270 AND width < 360
);

-- The valid form of a geometry, cut at the 180th meridian, or NULL if nothing of a wanted type is left.
CREATE OR REPLACE FUNCTION hexhaven._repair(geom geometry, types text[])
RETURNS geometry LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path FROM CURRENT AS $$
DECLARE
    kind integer := ST_Dimension(geom) + 1;
BEGIN
    IF hexhaven._misplaced(geom) IS NOT NULL OR (ARRAY['POINT', 'LINESTRING', 'POLYGON'])[kind] <> ALL (types) THEN
        RETURN NULL;
    END IF;
    geom := ST_CollectionExtract(ST_CurveToLine(geom), kind);
    IF hexhaven._jumps(geom) THEN
        geom := (
            SELECT ST_Collect(CASE WHEN hexhaven._jumps(part.geom) THEN ST_ShiftLongitude(part.geom) ELSE part.geom END)
            FROM ST_Dump(geom) AS part
        );
    END IF;
    IF NOT ST_IsValid(geom, 0) THEN
        geom := ST_CollectionExtract(ST_MakeValid(geom, 'method=structure keepcollapsed=false'), kind);
    END IF;
    IF ST_XMin(geom) < -180 OR ST_XMax(geom) > 180 THEN
        geom := (
            SELECT ST_Union(ST_CollectionExtract(
                ST_Intersection(ST_Translate(geom, turn, 0), ST_MakeEnvelope(-180, -90, 180, 90, 4326)), kind))
            FROM unnest(ARRAY[-360, 0, 360]) AS turn
        );
    END IF;
    RETURN CASE WHEN NOT ST_IsEmpty(geom) THEN geom END;
END
$$;

CREATE OR REPLACE FUNCTION hexhaven._clean(geom geometry, types text[])
RETURNS geometry LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN hexhaven._is_clean(geom, types) THEN geom ELSE hexhaven._repair(geom, types) END;

-- Why `_clean` changed a geometry or left it out.
CREATE OR REPLACE FUNCTION hexhaven._fault(geom geometry, types text[])
RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(hexhaven._misplaced(geom), CASE
    WHEN replace(GeometryType(geom), 'MULTI', '') <> ALL (types)
        THEN lower(format('is a %s, not a %s', GeometryType(geom), array_to_string(types, ' or ')))
    WHEN ST_XMin(geom) < -180 OR ST_XMax(geom) > 180 OR hexhaven._jumps(geom) THEN 'reaches across the 180th meridian'
    ELSE 'is not valid: ' || lower((ST_IsValidDetail(geom)).reason) END);

-- Only a plain number is read from text: whether "2,054" is thousands or a decimal depends on who wrote it.
CREATE OR REPLACE FUNCTION hexhaven._number(written text) RETURNS float8 LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN written ~ '^\s*[-+]?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})([eE][-+]?[0-9]{1,2})?\s*$'
    THEN written::float8 END;

CREATE OR REPLACE FUNCTION hexhaven._flag(written text) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN nullif(lower(btrim(written)), '') <> ALL (ARRAY['no', 'n', 'false', 'f', '0']);
