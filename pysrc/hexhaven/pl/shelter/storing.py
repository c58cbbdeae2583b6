"""Writing `hexhaven.scores`. A large study is scored a tile at a time, and only where its features have changed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hexhaven.cells import RESOLUTION_SHIFT, ancestor_means, resolution_of, span
from hexhaven.pl import db, features, tiles
from hexhaven.pl.shelter import reading
from hexhaven.pl.studies import Study

if TYPE_CHECKING:
    from hexhaven.shelter.scorer import Scorer


@dataclass(frozen=True)
class Scored:
    """One tile: a digest of what its scores rest on, how many cells it has, and their mean where they have one."""

    basis: str
    cells: int
    scored: int
    mean: float


def insert(study: Study, ids: NDArray[np.int64], scores: NDArray[np.floating], coarsest: int = 0) -> None:
    """The scores that are known, and their means up to the resolution `coarsest`."""
    ancestors, means = ancestor_means(ids, scores)
    ids, scores = np.append(ids, ancestors), np.append(scores, means)
    kept = ~np.isnan(scores) & (resolution_of(ids) >= coarsest)
    db.insert("hexhaven.scores", {"cell": ids[kept], "score": scores[kept]} | study.lookup_keys())


def store(study: Study, every: list[int], scorer: "Scorer", model_id: int) -> dict[str, Scored]:
    stored = db.from_json(db.value("SELECT tiles FROM hexhaven._scorings WHERE study = $1", study.name)) or {}
    before = {int(tile): Scored(**scored) for tile, scored in stored.items()}
    coarsest, bases = int(resolution_of(np.array(every[0]))), _bases(study, every, model_id)
    delete = "DELETE FROM hexhaven.scores WHERE study_id = $1"
    if before.keys() != bases.keys() or not any(before[tile].basis == bases[tile] for tile in every):
        db.run(delete, study.id)
        before = {}
    after = {}
    for done, tile in enumerate(every):
        db.progress("scoring tiles", done, len(every))
        if tile in before and before[tile].basis == bases[tile]:
            after[tile] = before[tile]
            continue
        for resolution in range(coarsest, study.resolution + 1) if before else ():
            db.run(f"{delete} AND cell BETWEEN $2 AND $3", study.id, *span(tile, resolution))
        ids, scores = _predict(study, tile, scorer)
        insert(study, ids, scores, coarsest)
        scored = int((~np.isnan(scores)).sum())
        after[tile] = Scored(bases[tile], len(ids), scored, float(np.nansum(scores)) / max(scored, 1))

    means = np.array([tile.mean if tile.scored else np.nan for tile in after.values()])
    above, means = ancestor_means(np.array(every), means, np.array([tile.scored for tile in after.values()], float))
    if before:
        # An id's resolution is in its high bits, so every coarser cell has a lower id.
        db.run(f"{delete} AND cell < $2", study.id, every[0] >> RESOLUTION_SHIFT << RESOLUTION_SHIFT)
    db.insert("hexhaven.scores", {"cell": above, "score": means} | study.lookup_keys())
    return {str(tile): scored for tile, scored in after.items()}


def _bases(study: Study, every: list[int], model_id: int) -> dict[int, str]:
    """A score reads the features of a few rings of cells, which may lie in the tiles around."""
    from hexhaven.shelter.grid import REACH

    own, whole = features.tile_fingerprints(study), features.fingerprint(study)
    if sorted(own) != every:
        return dict.fromkeys(every, db.digest(model_id, whole))
    rings = 1 if study.resolution - resolution_of(np.array(every[0])) > 2 else REACH
    disk = "SELECT h3_grid_disk($1::h3index, $2::integer)::bigint AS id ORDER BY 1"
    return {tile: db.digest(model_id, [own.get(near["id"]) for near in db.rows(disk, tile, rings)]) for tile in every}


def _predict(study: Study, tile: int, scorer: "Scorer") -> tuple[NDArray[np.int64], NDArray[np.floating]]:
    query = f"SELECT id FROM {tiles.rows(study, 'features', tile)} AS f ORDER BY id"
    ids = db.arrays(query, columns={"id": "bigint"})["id"]
    grid, workers = reading.around(study, ids), reading.workers()
    parts = np.array_split(np.searchsorted(grid.ids, ids), min(workers.threads, len(ids)))
    return ids, np.concatenate(workers.map("scoring", lambda rows: scorer.predict_rows(*grid.around(rows)), parts))
