"""hex_streets: the repaired network, with a node wherever a home joins it."""

from collections.abc import Iterator

import numpy as np

from hexhaven.model import silent
from hexhaven.pl import db, studies
from hexhaven.pl.planning import homes
from hexhaven.pl.planning.ground import Ground
from hexhaven.pl.planning.request import Situation
from hexhaven.planning import space
from hexhaven.planning.atlas import Atlas
from hexhaven.planning.streets import Streets
from hexhaven.planning.walking import OFF_STREET_M


def arrays(name: str) -> Iterator[list[str]]:
    """Batches of segments, as an array literal for each column."""
    study = studies.find(name)
    Situation(1, "streets").on_streets(study)
    ground = Ground(study)
    return _batches(_cut_patches(ground, ground.atlas(), homes.resolution(study)), ground.atlas())


def _cut_patches(ground: Ground, atlas: Atlas, resolution: int) -> Iterator[Streets]:
    def places(tile: int | None) -> np.ndarray:
        return ground.homes(tile, resolution)["places"]

    near = {tile: atlas.near(space.box_of(places(tile)), OFF_STREET_M) if tile else [0] for tile in ground.tiles}
    for patch in range(atlas.count):
        found = np.vstack([np.empty((0, 3)), *(places(tile) for tile in near if patch in near[tile])])
        joins = atlas.join(found[space.inside(found, atlas.boxes[patch], OFF_STREET_M)])
        here, streets = joins.patch == patch, atlas[patch]
        yield Streets(*space.cut(streets.nodes, streets.edges, joins.segment[here], joins.fraction[here])[:2])


def _batches(patches: Iterator[Streets], atlas: Atlas) -> Iterator[list[str]]:
    nodes, edges = atlas.gate_count + 1, 1
    for streets, ports, gates in zip(patches, atlas.ports, atlas.gates, strict=True):
        degrees, number = space.to_degrees(streets.nodes), nodes + np.arange(len(streets.nodes))
        number[ports] = gates + 1
        for part in space.batches(len(streets.edges), "Listing streets", silent):
            start, end = ends = streets.edges[part].T
            ids = edges + np.arange(part.start, part.stop)
            columns = (ids, *number[ends], streets.length_m(ends), *degrees[start].T, *degrees[end].T)
            yield [db.array_text(column) for column in columns]
        nodes, edges = nodes + len(streets.nodes), edges + len(streets.edges)
