"""An event's shaking at a study's cells."""

import numpy as np
from numpy.typing import NDArray

from hexhaven.errors import NotReady
from hexhaven.pl import db
from hexhaven.pl.events import Event
from hexhaven.pl.studies import Study
from hexhaven.quake.shaking import maps
from hexhaven.quake.shaking.estimate import Shaking, shaking_at
from hexhaven.quake.shaking.ground_motion import GroundMotion
from hexhaven.quake.shaking.origin import Floats

__all__ = ["Shaking", "at_cells", "model_of"]


def model_of(event: Event) -> GroundMotion:
    return GroundMotion(event, event.ground_motion, event.rupture, event.country)


def at_cells(study: Study, event: Event, ids: NDArray[np.int64], longitude: Floats, latitude: Floats) -> Shaking:
    """From the event's maps where they reach, and from its ground-motion model with the study's Vs30 elsewhere."""
    if event.withdrawn:
        raise NotReady(f'event "{event.name}" was withdrawn', hint="A revision brings it back.")
    query = "SELECT content FROM hexhaven._event_maps WHERE event_id = $1 AND version = $2 AND measure = $3"
    stored = {
        measure: maps.from_bytes(db.value(query, event.id, entry["version"], measure))
        for measure, entry in event.maps.items()
    }
    sources = {measure: entry["source"] for measure, entry in event.maps.items()}
    return shaking_at(longitude, latitude, model_of(event), stored, sources, lambda: _vs30(study, ids), db.progress)


def _vs30(study: Study, ids: NDArray[np.int64]) -> Floats | None:
    stored = db.row(
        "SELECT FROM pg_attribute WHERE attrelid = to_regclass($1) AND attname = 'vs30'", study.relation("features")
    )
    if stored is None or not len(ids):
        return None
    found = db.arrays(
        f"SELECT id, vs30 FROM {study.relation('features')} WHERE id BETWEEN $1 AND $2 AND vs30 > 0 ORDER BY id",
        ids.min(), ids.max(), columns={"id": "bigint", "vs30": "float8"},
    )  # fmt: skip
    if not len(found["id"]):
        return None
    position = np.minimum(np.searchsorted(found["id"], ids), len(found["id"]) - 1)
    return np.where(found["id"][position] == ids, found["vs30"][position], np.nan)
