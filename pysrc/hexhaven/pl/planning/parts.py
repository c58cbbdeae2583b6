"""A part is one district's share of a cell. Those of a tile are numbered by cell, and then by district."""

from dataclasses import dataclass

import numpy as np

from hexhaven.pl import db, tiles
from hexhaven.pl.planning.columns import Columns
from hexhaven.pl.studies import Study
from hexhaven.planning import Floats, Indices


@dataclass(frozen=True)
class Parts:
    """`cell` is a place in `cells`, and `district` one in `districts`. `main` is each cell's largest part."""

    cells: Indices
    cell: Indices
    district: Indices
    area_km2: Floats
    population: Floats
    main: Indices


def joined(study: Study, tile: int | None = None) -> str:
    """A FROM clause with each part `p`, its cell `c` and its district `d`."""
    return f"""FROM {tiles.rows(study, "cell_districts", tile)} AS p
        JOIN {tiles.rows(study, "cells", tile)} AS c ON c.id = p.id
        JOIN {study.relation("districts")} AS d ON d.district_id = p.district_id"""


def districts(study: Study) -> Columns:
    """By `id`, with the `rank` of each one's code."""
    return db.arrays(
        f"SELECT id, district_id, rank() OVER (ORDER BY district_id) FROM {study.relation('districts')} ORDER BY id",
        columns={"id": "integer", "district_id": "text", "rank": "integer"},
    )


def read(study: Study, tile: int | None, known: Columns) -> Parts:
    """`known` is what `districts` gives. The server would take several times as long to join and sort these."""

    def rows(table: str, column: str) -> tuple[Indices, Indices, Floats]:
        found = db.arrays(
            f"SELECT p.id, d.id AS district, p.{column} FROM {tiles.rows(study, table, tile)} AS p"
            f" JOIN {study.relation('districts')} AS d ON d.district_id = p.district_id",
            columns={"id": "bigint", "district": "integer", column: "float8"},
        )
        order = np.lexsort((found["district"], found["id"]))
        return found["id"][order], np.searchsorted(known["id"], found["district"][order]), found[column][order]

    ids, district, area_km2 = rows("cell_districts", "area_km2")
    cells, first, cell = np.unique(ids, return_index=True, return_inverse=True)
    counted_ids, counted_district, people = rows("cell_population", "population")
    counted = np.searchsorted(cells, counted_ids).clip(max=len(cells) - 1)
    keys = cell * len(known["id"]) + district
    part = np.searchsorted(keys, counted * len(known["id"]) + counted_district).clip(max=len(keys) - 1)
    here, population = (ids[part] == counted_ids) & (district[part] == counted_district), np.full(len(ids), np.nan)
    population[part[here]] = people[here]
    main = np.lexsort((known["rank"][district], -area_km2, cell))[first]
    return Parts(cells, cell, district, area_km2, population, main)
