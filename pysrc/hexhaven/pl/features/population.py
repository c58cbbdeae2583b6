"""Each district's people in each cell, so that nobody is lost and district totals equal their sources'."""

from collections.abc import Iterator

from hexhaven.pl import db, issues, layers, studies
from hexhaven.pl.studies import Study

# A census area with this much of itself in one district is that district's.
_NEARLY_ALL = 0.95
# If no more than this share of the people live in areas that straddle districts, the areas nest in the districts, and
# the rest is a difference of outlines. An area then goes whole to the district that has most of it.
_STRADDLING = 0.005
# A hole among the districts that is smaller than this share of them is a flaw in their outlines.
_GAP = 0.001


def holds_rasters(study: Study, view: str) -> bool:
    query = "SELECT FROM pg_attribute WHERE attrelid = to_regclass($1) AND attname = 'rast'"
    return db.row(query, study.relation(view)) is not None


def counted(name: str) -> Iterator[db.Row]:
    """The source's own figures, as rows of hexhaven._figures whose class is the district."""
    from hexhaven.pl.zonal import cells, people

    study = studies.find(name)
    if not study.has("layer_population"):
        return iter(())
    grid = cells.Cells(None, name)
    if holds_rasters(study, "layer_population"):
        return people.from_raster(study, grid)
    return people.from_shapes(f"{_placed(study)} SELECT geom, people, district_id FROM placed", grid)


def _placed(study: Study) -> str:
    """A WITH clause whose `placed` has each district's part of each row of the source."""
    return f"""
        WITH source AS MATERIALIZED (
            SELECT row_number() OVER () AS n, geom, value AS people, ST_Area(geom) AS area,
                ST_PointOnSurface(geom) AS inner_point
            FROM {study.relation("layer_population")} WHERE value IS NOT NULL
        ), overlap AS MATERIALIZED (
            SELECT n, district_id, part, CASE WHEN area > 0 THEN ST_Area(part) / area ELSE 1 END AS share
            FROM (
                SELECT s.n, s.area, d.district_id, CASE WHEN ST_Covers(d.geom, s.geom) THEN s.geom
                    ELSE ST_CollectionExtract(ST_Intersection(d.geom, s.geom), ST_Dimension(s.geom) + 1) END AS part
                FROM {study.relation("districts")} AS d,
                    LATERAL (SELECT * FROM source WHERE source.geom && d.geom OFFSET 0) AS s
                OFFSET 0
            ) AS o WHERE NOT ST_IsEmpty(part)
        ), main AS (
            SELECT DISTINCT ON (n) n, district_id, share, sum(share) OVER (PARTITION BY n) AS inside
            FROM overlap ORDER BY n, share DESC, district_id
        ), gaps AS (
            SELECT ST_Collect(hole.geom) AS gaps
            FROM hexhaven._studies AS s, ST_Dump(s.area) AS island, ST_DumpRings(island.geom) AS hole
            WHERE s.id = {study.id} AND hole.path[1] > 0 AND ST_Area(hole.geom) < {_GAP} * ST_Area(s.area)
        ), judged AS MATERIALIZED (
            SELECT source.*, district_id, share, coalesce(inside, 0) AS inside, coalesce(share >= {_NEARLY_ALL}
                OR inside >= 0.5 AND sum(people) FILTER (WHERE inside > 0.1 AND share < {_NEARLY_ALL}) OVER ()
                    <= {_STRADDLING} * sum(people) FILTER (WHERE share >= {_NEARLY_ALL}) OVER (), false)
                OR coalesce(inside, 0) < {_NEARLY_ALL} AND ST_Intersects((SELECT gaps FROM gaps), inner_point) IS TRUE
                AS whole
            FROM source LEFT JOIN main ON main.n = source.n
        ), placed AS (
            SELECT geom, people, district_id FROM judged WHERE whole AND district_id IS NOT NULL
            UNION ALL
            SELECT nearest.geom, people, nearest.district_id FROM judged, LATERAL (
                SELECT ST_ClosestPoint(d.geom, inner_point) AS geom, d.district_id
                FROM {study.relation("districts")} AS d ORDER BY d.geom <-> inner_point, d.id LIMIT 1
            ) AS nearest WHERE whole AND judged.district_id IS NULL
            UNION ALL
            SELECT part, people * o.share / CASE WHEN inside >= {_NEARLY_ALL} THEN inside ELSE 1 END, o.district_id
            FROM judged JOIN overlap AS o ON o.n = judged.n WHERE NOT whole
        )"""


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
            SELECT c.id, d.district_id, d.population AS census, p.counted, p.area_km2,
                p.counted IS NOT NULL OR {reaches(study, "population")} AS reached
            FROM (
                SELECT id, district_id, sum(area_km2) AS area_km2, sum(counted) AS counted FROM (
                    SELECT id, district_id, area_km2, NULL AS counted FROM {study.relation("cell_districts")}
                    UNION ALL
                    SELECT id, district_id, 0, people FROM hexhaven._people({db.literal(study.name)})
                ) AS parts GROUP BY id, district_id
            ) AS p
            JOIN {study.relation("cells")} AS c ON c.id = p.id
            JOIN {study.relation("districts")} AS d ON d.district_id = p.district_id
        ) AS p
        WINDOW district AS (PARTITION BY district_id)"""


def reaches(study: Study, role: str) -> str:
    """The condition that a role's sources speak for the cell `c`."""
    return f"hexhaven._reaches({layers.coverage(study, role)}, c.longitude, c.latitude, c.geom)"


def store(study: Study) -> None:
    """Fill `cell_population`, and list the districts whose people had to be spread evenly."""
    stored = study.relation("cell_population")
    db.run(f"DELETE FROM {stored}")
    db.run(f"CREATE TABLE pg_temp.hexhaven_people AS {query(study)}")
    db.run(
        f"INSERT INTO {stored} SELECT id, district_id, population FROM pg_temp.hexhaven_people ORDER BY id, district_id"
    )
    issues.record(
        study,
        "population",
        "census",
        f"""
        SELECT d.district_id, 'repaired', CASE WHEN s.counted > 0
            THEN format('the source reaches only part of the district, so %s of its %s people are spread evenly',
                round(s.spread), round(d.population))
            ELSE format('the source has nobody in the district, so its %s people are spread evenly', round(d.population))
        END, d.geom
        FROM {study.relation("districts")} AS d JOIN (
            SELECT district_id, sum(counted) AS counted, sum(population) FILTER (WHERE NOT reached) AS spread
            FROM pg_temp.hexhaven_people GROUP BY district_id
        ) AS s ON s.district_id = d.district_id
        WHERE d.population > 0 AND (coalesce(s.counted, 0) = 0 OR s.spread >= 0.5)
        """,
    )
    db.run("DROP TABLE pg_temp.hexhaven_people")
