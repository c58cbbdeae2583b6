"""A refreshed study as the arrays that `hexhaven.shelter` takes, for scripts and notebooks."""

import numpy as np
from psycopg import Connection, sql

from hexhaven.shelter.grid import Examples, Grid, adjacency_of


def examples(connection: Connection, study: str) -> Examples:
    def ask(query: str):
        return connection.execute(sql.SQL(query).format(s=sql.Identifier(study)))

    cells = ask(
        "SELECT id, area_km2, id IN (SELECT cell::bigint FROM {s}.shelters), district_id FROM {s}.cells ORDER BY id"
    )
    ids, area_km2, sheltered, district = map(np.array, zip(*cells, strict=True))
    features = ask("SELECT * FROM {s}.features ORDER BY id")
    names = [column.name for column in features.description][2:]
    values = np.array([row[2:] for row in features], float)
    pairs = ask("SELECT cell::bigint, neighbour::bigint FROM {s}.adjacency WHERE cell::bigint < neighbour::bigint")
    grid = Grid(ids, area_km2, names, values, adjacency_of(np.searchsorted(ids, pairs.fetchall()), len(ids)))
    districts, district = np.unique(district, return_inverse=True)
    return Examples(grid, sheltered, district, len(districts))
