"""shelter_score against a bare function that reads a row by its primary key, as an ordinary role."""

from collections.abc import Iterator

import psycopg

from benchmarks.harness import Bench, Row, timed

SAMPLE = 20_000

# Scores are put straight into the catalog: a look-up costs the same whatever made them.
ADD_STUDY = """
    SELECT hexhaven._register_study('{name}', current_user, 9, ST_Point({longitude}, 30, 4326), false);
    INSERT INTO hexhaven.scores
    SELECT cell::bigint, s.id, abs(hashint8(cell::bigint)) / 2147483648.0, s.direct, s.name
    FROM hexhaven._studies AS s,
         (SELECT h3_grid_disk(hexhaven._cell_at(point({longitude}, 30), {root}), 2) LIMIT {tops}) AS tops (top),
         generate_series({root}, 9) AS level, h3_cell_to_children(top, level) AS cell
    WHERE s.name = '{name}'
"""


def _per_row(connection: psycopg.Connection, call: str, table: str) -> tuple[float, float]:
    query = f"SELECT sum({call}::float8) FROM {table}"
    seconds, [(total,)] = timed(lambda: connection.execute(query).fetchall(), repeats=7)
    return seconds / SAMPLE, total


def _sample(connection: psycopg.Connection, table: str, study: str) -> None:
    connection.execute(
        f"""CREATE TEMP TABLE {table} AS
        SELECT cell::h3index AS cell, h3_cell_to_center_child(cell::h3index, 11) AS finer,
               h3_cell_to_parent(cell::h3index, 7) AS coarser
        FROM hexhaven.scores WHERE study = '{study}' AND h3_get_resolution(cell::h3index) = 9
        ORDER BY hashint8(cell) LIMIT {SAMPLE}"""
    )


def _newest(connection: psycopg.Connection, study: str) -> float:
    """The time for each row of a sample of the study that has just been added."""
    connection.execute("RESET ROLE")
    connection.execute("VACUUM ANALYZE hexhaven.scores")
    connection.execute("SET ROLE bench_analyst")
    _sample(connection, f"{study}_sample", study)
    return _per_row(connection, "shelter_score(cell)", f"{study}_sample")[0]


def rows(bench: Bench) -> Iterator[Row]:
    with psycopg.connect(bench.new_database("lookups"), autocommit=True) as connection:
        connection.execute("CREATE ROLE bench_analyst IN ROLE hexhaven_analyst")
        connection.execute("SET ROLE bench_analyst")
        connection.execute(ADD_STUDY.format(name="town", longitude=-60, root=5, tops=11))
        small = _newest(connection, "town")
        for number in range(4):
            connection.execute(ADD_STUDY.format(name=f"city_{number}", longitude=-40 + 2 * number, root=5, tops=7))
        connection.execute(ADD_STUDY.format(name="city", longitude=-50, root=4, tops=2))
        connection.execute(
            """
            CREATE TABLE city.bare AS SELECT cell::h3index AS cell, score FROM hexhaven.scores WHERE study = 'city';
            ALTER TABLE city.bare ADD PRIMARY KEY (cell);
            CREATE FUNCTION city.bare_score(wanted h3index) RETURNS real LANGUAGE sql STABLE
            RETURN (SELECT score FROM city.bare WHERE cell = wanted);
            RESET ROLE
            """
        )
        connection.execute("VACUUM ANALYZE")
        connection.execute("SET ROLE bench_analyst")
        _sample(connection, "sample", "city")
        bare, total = _per_row(connection, "city.bare_score(cell)", "sample")
        _, coarse_total = _per_row(connection, "city.bare_score(coarser)", "sample")
        studies, peer = "six synthetic studies, 127,000 cells", "bare SQL function"
        for job, column, expected, limit in (
            ("`shelter_score`, per row", "cell", total, 2),
            ("The same, for a finer cell", "finer", total, 10),
            ("The same, for a coarser cell", "coarser", coarse_total, 10),
        ):
            ours, found = _per_row(connection, f"shelter_score({column})", "sample")
            assert found == expected
            yield Row(job, studies, peer, ours, bare, at_most_times=limit)

        connection.execute(ADD_STUDY.format(name="country", longitude=-140, root=2, tops=6))
        large, peer = _newest(connection, "country"), "itself, with only 26,000 cells"
        yield Row("`shelter_score`, per row", "5 million synthetic cells", peer, large, small, at_most_times=2)
