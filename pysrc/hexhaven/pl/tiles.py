"""A large study is worked on a tile at a time: its cells under one coarser cell, which are a run of ids."""

from hexhaven.cells import FINEST, span
from hexhaven.errors import InvalidArgument
from hexhaven.pl import db
from hexhaven.pl.studies import Study

DEPTH = 5  # 16,807 cells a tile
_MOST_CELLS_WHOLE = 100_000


def of(study: Study) -> list[int]:
    """The study's tiles in order, or none if it is small enough to take whole."""
    cells = study.relation("cells")
    depth = db.value("SELECT nullif(current_setting('hexhaven.tile_depth', true), '')")
    if depth is None and not more_cells_than(study, _MOST_CELLS_WHOLE):
        return []
    if depth not in (None, *map(str, range(FINEST + 1))):
        raise InvalidArgument(f'hexhaven.tile_depth must be from 0 to {FINEST}, not "{depth}"', hint="RESET it.")
    resolution = max(study.resolution - int(depth or DEPTH), 0)
    following = f"SELECT hexhaven._at_most(min(id), {resolution}) FROM {cells} WHERE id > $1"
    found: list[int] = []
    while tile := db.value(following, span(found[-1], study.resolution)[1] if found else 0):
        found.append(tile)
    return found


def more_cells_than(study: Study, count: int) -> bool:
    return db.row(f"SELECT FROM {study.relation('cells')} OFFSET {count} LIMIT 1") is not None


def holds(study: Study, tile: int | None) -> str:
    """The condition that `id` is in the tile. With no tile, every one is."""
    # Ids have such gaps that the planner's histogram may expect one row, and loop. Subqueries keep it from looking.
    return "true" if tile is None else "id BETWEEN (SELECT {}) AND (SELECT {})".format(*span(tile, study.resolution))


def rows(study: Study, relation: str, tile: int | None) -> str:
    """A FROM item for the tile's rows of one of the study's relations. It needs an alias."""
    whole = study.relation(relation)
    return whole if tile is None else f"(SELECT * FROM {whole} WHERE {holds(study, tile)})"
