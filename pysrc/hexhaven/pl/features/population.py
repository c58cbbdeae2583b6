"""Each district's people in each cell, so that nobody is lost and district totals equal their sources'."""

from collections.abc import Iterator

from hexhaven.pl import db, issues, layers, studies
from hexhaven.pl.layers import placing
from hexhaven.pl.layers.views import holds_rasters
from hexhaven.pl.studies import Study

# A census area is wholly a district's if it has this much of itself there, or sticks out by less than about 10 m.
_NEARLY_ALL = 0.95
_SLACK_DEGREES = 1e-4
# If no more than this share of the people are in areas that straddle districts or lie in holes between them, the areas
# nest in the districts, and the rest is a difference of outlines. Those areas go whole to their main district too.
_STRADDLING = 0.005
_FRESH = "pg_temp.hexhaven_people"


def counted(name: str) -> Iterator[db.Row]:
    """The source's own figures, as rows of hexhaven._figures whose class is the district."""
    from hexhaven.pl.zonal import cells, people

    study = studies.find(name)
    if not study.has("layer_population"):
        return iter(())
    grid = cells.Cells(None, name)
    if holds_rasters(study, "layer_population"):
        return people.from_raster(study, grid)
    return people.from_shapes(_placed(study), grid)


def _judged(study: Study) -> str:
    """A WITH clause. `judged` has each row of the source and whether it stays whole; `overlap` cuts up the doubtful."""
    districts = study.relation("districts")
    # Pairs are sorted by district, so that PostGIS prepares each outline once.
    return f"""
        WITH source AS MATERIALIZED (
            SELECT row_number() OVER () AS n, geom, value AS people, ST_PointOnSurface(geom) AS inner_point
            FROM {study.relation("layer_population")} WHERE value IS NOT NULL
        ), pair AS MATERIALIZED (
            SELECT d.district_id, s.* FROM source AS s JOIN {districts} AS d ON d.geom && s.geom ORDER BY d.district_id
        ), clear AS MATERIALIZED (
            SELECT n, min(d.district_id) AS district_id FROM pair JOIN (
                SELECT district_id, geom, ST_Buffer(geom, {_SLACK_DEGREES}, 1) AS grown FROM {districts} OFFSET 0
            ) AS d ON d.district_id = pair.district_id
            WHERE CASE WHEN ST_Intersects(d.geom, inner_point) THEN ST_ContainsProperly(grown, pair.geom) END GROUP BY n
        ), overlap AS MATERIALIZED (
            SELECT n, district_id, part, coalesce(ST_Area(part) / nullif(ST_Area(geom), 0),
                ST_NPoints(part)::float8 / ST_NPoints(geom)) AS share
            FROM (
                SELECT pair.*, ST_CollectionExtract(ST_Intersection(d.geom, pair.geom), ST_Dimension(pair.geom) + 1)
                FROM (SELECT * FROM pair WHERE NOT EXISTS (SELECT FROM clear WHERE clear.n = pair.n) OFFSET 0) AS pair
                JOIN {districts} AS d ON d.district_id = pair.district_id AND ST_Intersects(d.geom, pair.geom) OFFSET 0
            ) AS o (district_id, n, geom, people, inner_point, part) WHERE NOT ST_IsEmpty(part)
        ), main AS (
            SELECT n, district_id, 1 AS share, 1 AS inside FROM clear
            UNION ALL (
                SELECT DISTINCT ON (n) n, district_id, share, sum(share) OVER (PARTITION BY n)
                FROM overlap ORDER BY n, share DESC, district_id
            )
        ), measured AS (
            SELECT source.*, district_id, coalesce(share, 0) AS share, coalesce(inside, 0) AS inside,
                coalesce(inside, 0) < 0.5 AND ST_Intersects((
                    SELECT ST_Collect(hole.geom) FROM ST_Dump({placing.area(study)}) AS island,
                        ST_DumpRings(island.geom) AS hole WHERE hole.path[1] > 0
                ), geom) IS TRUE AS in_hole
            FROM source LEFT JOIN main ON main.n = source.n
        ), judged AS MATERIALIZED (
            SELECT *, share >= {_NEARLY_ALL} OR (inside >= 0.5 OR in_hole) AND (
                sum(people) FILTER (WHERE share < {_NEARLY_ALL} AND (inside > 0.1 OR in_hole)) OVER ()
                <= {_STRADDLING} * sum(people) FILTER (WHERE share >= {_NEARLY_ALL}) OVER ()
            ) IS TRUE AS whole
            FROM measured
        )"""


def _placed(study: Study) -> str:
    """`geom, people, district_id`: each district's part of each row of the source."""
    return f"""{_judged(study)}
        SELECT geom, people, district_id FROM judged WHERE whole AND district_id IS NOT NULL
        UNION ALL
        SELECT nearest.geom, people, nearest.district_id FROM judged, LATERAL (
            SELECT ST_ClosestPoint(d.geom, inner_point) AS geom, d.district_id
            FROM {study.relation("districts")} AS d ORDER BY d.geom <-> inner_point, d.id LIMIT 1
        ) AS nearest WHERE whole AND judged.district_id IS NULL
        UNION ALL
        SELECT part, people * o.share / CASE WHEN inside >= {_NEARLY_ALL} THEN inside ELSE 1 END, o.district_id
        FROM judged JOIN overlap AS o ON o.n = judged.n WHERE NOT whole"""


def query(study: Study) -> str:
    """`id, district_id, population`: the source's figures, scaled to the census where a district has one.

    The part of a district that the source does not reach gets the district's mean density.
    """
    return f"""
        SELECT id, district_id, CASE
            WHEN census IS NULL THEN CASE WHEN reached THEN coalesce(counted, 0) END
            WHEN NOT reached OR coalesce(sum(counted) OVER district, 0) = 0
                THEN census * area_km2 / sum(area_km2) OVER district
            ELSE census * coalesce(counted, 0) / sum(counted) OVER district
                * sum(area_km2) FILTER (WHERE reached) OVER district / sum(area_km2) OVER district
        END AS population, counted, reached
        FROM (
            SELECT p.id, d.district_id, d.population AS census, p.counted, p.area_km2,
                p.counted IS NOT NULL
                    OR (SELECT {reaches(study, "population")} FROM {study.relation("cells")} AS c WHERE c.id = p.id)
                    AS reached
            FROM (
                SELECT id, district_id, sum(area_km2) AS area_km2, sum(counted) AS counted FROM (
                    SELECT id, district_id, area_km2, NULL AS counted FROM {study.relation("cell_districts")}
                    UNION ALL
                    SELECT id, district_id, 0, people FROM hexhaven._people({db.literal(study.name)})
                ) AS parts GROUP BY id, district_id
            ) AS p
            JOIN {study.relation("districts")} AS d ON d.district_id = p.district_id OFFSET 0
        ) AS p
        WINDOW district AS (PARTITION BY district_id COLLATE "C")"""


def reaches(study: Study, role: str) -> str:
    """The condition that a role's sources speak for the cell `c`."""
    return f"hexhaven._reaches({layers.coverage(study, role)}, c.longitude, c.latitude, c.geom)"


def store(study: Study) -> None:
    """Fill `cell_population`, and list the people who are not where the source has them."""
    stored, witness = study.relation("cell_population"), layers.witness(study, ["population"])
    db.run(f"CREATE TABLE {_FRESH} AS SELECT * FROM ({query(study)}) AS p WHERE {witness}")
    db.run(
        f"""
        DELETE FROM {stored} AS s WHERE NOT EXISTS (
            SELECT FROM {_FRESH} AS f
            WHERE (f.id, f.district_id) = (s.id, s.district_id) AND NOT hexhaven._differs(s.population, f.population));
        INSERT INTO {stored} SELECT id, district_id, population FROM {_FRESH} ORDER BY id, district_id
        ON CONFLICT DO NOTHING
        """
    )
    issues.record(study, "population", "census", _spread(study))
    issues.record(study, "population", "outlines", _strays(study, witness))
    db.run(f"DROP TABLE {_FRESH}")


def _spread(study: Study) -> str:
    return f"""
        SELECT d.district_id, 'repaired', format(
            CASE WHEN counted > 0 THEN 'the source reaches only part of the district, so %s of its %s people are'
                ELSE 'the source has nobody in the district, so its %2$s people are' END || ' spread evenly',
            round(spread), round(d.population)
        ), d.geom
        FROM {study.relation("districts")} AS d JOIN (
            SELECT district_id, sum(counted) AS counted, sum(population) FILTER (WHERE NOT reached) AS spread
            FROM {_FRESH} GROUP BY district_id
        ) AS s ON s.district_id = d.district_id
        WHERE d.population > 0 AND (coalesce(counted, 0) = 0 OR spread >= 0.5)"""


def _strays(study: Study, witness: str) -> str:
    shapes = study.has("layer_population") and not holds_rasters(study, "layer_population")
    grown = f"(SELECT ST_Buffer({placing.area(study)}, {_SLACK_DEGREES}, 1))"
    outside = f"SELECT FROM {study.relation('layer_population')} WHERE NOT ST_ContainsProperly({grown}, geom)"
    if not shapes or db.row(f"{outside} AND {witness} LIMIT 1") is None:
        return "SELECT NULL, NULL, NULL, NULL WHERE false"
    return f"""{_judged(study)}
        SELECT NULL, CASE WHEN whole THEN 'repaired' ELSE 'left out' END, format(
            CASE WHEN whole THEN '%s%% of the area lies outside the districts; all its %s people are kept'
                ELSE '%s%% of the area lies outside the districts, and so does that share of its %s people' END,
            round(100 * (1 - inside)), round(people)
        ), geom
        FROM judged WHERE people > 0 AND inside < {_NEARLY_ALL} AND (whole OR in_hole OR inside > 1 - {_NEARLY_ALL})
            AND {witness}"""
