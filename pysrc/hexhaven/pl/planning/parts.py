"""A part is one district's share of a cell. Those of a tile are numbered by cell, and then by district."""

from dataclasses import dataclass

import numpy as np

from hexhaven.pl import db, tiles
from hexhaven.pl.planning.columns import Columns
from hexhaven.pl.studies import Study
from hexhaven.planning import Floats, Indices, Mask


@dataclass(frozen=True)
class Parts:
    """`cell` is a place in `cells`, and `district` one in `districts`. The `main` part is the cell's largest."""

    cells: Indices
    cell: Indices
    district: Indices
    area_km2: Floats
    population: Floats
    main: Mask


def joined(study: Study, tile: int | None = None) -> str:
    """A FROM clause with each part `p`, its cell `c` and its district `d`."""
    return f"""FROM {tiles.rows(study, "cell_districts", tile)} AS p
        JOIN {tiles.rows(study, "cells", tile)} AS c ON c.id = p.id
        JOIN {study.relation("districts")} AS d ON d.district_id = p.district_id"""


def districts(study: Study) -> Columns:
    query = f"SELECT id, district_id FROM {study.relation('districts')} ORDER BY id"
    return db.arrays(query, columns={"id": "integer", "district_id": "text"})


def read(study: Study, tile: int | None, known: Columns) -> Parts:
    """`known` is what `districts` gives."""
    found = db.arrays(
        f"""
        SELECT p.id, d.id AS district, p.area_km2, n.population, c.district_id = p.district_id AS main
        {joined(study, tile)}
        LEFT JOIN {tiles.rows(study, "cell_population", tile)} AS n ON n.id = p.id AND n.district_id = p.district_id
        ORDER BY p.id, d.id
        """,
        columns={
            "id": "bigint",
            "district": "integer",
            "area_km2": "float8",
            "population": "float8",
            "main": "boolean",
        },
    )
    cells, cell = np.unique(found.pop("id"), return_inverse=True)
    return Parts(cells, cell, np.searchsorted(known["id"], found.pop("district")), **found)
