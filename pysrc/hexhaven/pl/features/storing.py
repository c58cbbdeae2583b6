"""`features_live`, and keeping its stored copy up to date."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hexhaven.errors import NotReady
from hexhaven.pl import db, layers, studies, tiles
from hexhaven.pl.features import definitions, population, tiling
from hexhaven.pl.features.definitions import Group
from hexhaven.pl.layers import sources
from hexhaven.pl.studies import Study

_CELLS_AT_ONCE = 200_000


@dataclass(frozen=True)
class _Stored:
    names: list[str]
    inputs: dict[str, str]
    tiles: dict[str, dict[str, str]]
    fingerprint: str
    rows: str


def _stored(study: Study) -> _Stored | None:
    found = db.row(
        "SELECT names, inputs, tiles, fingerprint, rows FROM hexhaven._features WHERE study = $1", study.name
    )
    return None if found is None else _Stored(**found | {key: db.from_json(found[key]) for key in ("inputs", "tiles")})


def _ready(study: Study) -> _Stored:
    if (stored := _stored(study)) is None:
        raise NotReady(
            f'study "{study.name}" has no features yet', hint=f"Run SELECT hex_refresh({db.literal(study.name)})."
        )
    return stored


def fingerprint(study: Study) -> str:
    """Changes exactly when the stored features do."""
    return _ready(study).fingerprint


def tile_fingerprints(study: Study) -> dict[int, str]:
    """The same for each tile, if the features were stored by tile."""
    return {int(tile): digests["values"] for tile, digests in _ready(study).tiles.items()}


def matrix(
    study: Study, only: NDArray[np.int64] | None = None
) -> tuple[NDArray[np.int64], list[str], NDArray[np.float64]]:
    """The sorted cells, the names of the features, and their values with NaN for NULL. `only` chooses cells."""
    names, features = _ready(study).names, study.relation("features")
    rows = f"{features} WHERE " + ("true" if only is None else f"id = ANY ('{db.array_text(only)}'::bigint[])")
    columns = {"id": "bigint"} | dict.fromkeys(names, "float8")
    ids = np.empty(db.value(f"SELECT count(*) FROM {rows}"), np.int64)
    values = np.empty((len(ids), len(names)))
    for start in range(0, len(ids), _CELLS_AT_ONCE):
        after = ids[start - 1] if start else 0
        found = db.arrays(f"SELECT * FROM {rows} AND id > {after} ORDER BY id LIMIT {_CELLS_AT_ONCE}", columns=columns)
        ids[start : start + _CELLS_AT_ONCE] = found.pop("id")
        values[start : start + _CELLS_AT_ONCE] = np.column_stack(list(found.values()))
    return ids, names, values


def define(study: Study) -> list[Group]:
    """Give `features_live` and `features` a column for each feature that the study's layers now call for.

    Columns only ever come last, and stay as NULL when their layer goes, so that users' views over them survive.
    """
    groups = definitions.groups(study)
    comments = {feature.name: feature.comment for group in groups for feature in group.features}
    study.define(
        "TABLE",
        "cell_population",
        "(id bigint, district_id text, population float8, PRIMARY KEY (id, district_id))",
        "Each district's people in each cell. NULL where neither the population layer nor a census reaches.",
    )
    study.define(
        "TABLE",
        "features",
        "(id bigint PRIMARY KEY, cell h3index NOT NULL)",
        "The stored copy of features_live, which hex_refresh brings up to date.",
    )
    stored, live = _columns(study, "features"), _columns(study, "features_live")
    if added := [name for name in comments if name not in stored]:
        db.run(f"ALTER TABLE {study.relation('features')} {', '.join(f'ADD {db.ident(n)} float8' for n in added)}")
        if not stored:
            db.run(f"CREATE INDEX ON {study.relation('features')} (cell)")
    changed = study.define(
        "VIEW",
        "features_live",
        f"AS {definitions.select(study.relation('cells'), groups, list(dict.fromkeys([*live, *comments])))}",
        "Each cell's features, computed from the layers as they are now. NULL where a layer does not reach.",
    )
    if changed or added:
        comments |= {"id": "The cell as a bigint.", "cell": "The H3 cell."}
        db.run(
            ";".join(
                f"COMMENT ON COLUMN {study.relation(relation)}.{db.ident(name)} IS {db.literal(comment)}"
                for relation in ("features", "features_live")
                for name, comment in comments.items()
            )
        )
    return groups


def _columns(study: Study, relation: str) -> list[str]:
    query = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 2 AND NOT attisdropped"
    return [row["attname"] for row in db.rows(f"{query} ORDER BY attnum", study.relation(relation))]


def _inputs(study: Study, groups: list[Group]) -> dict[str, str]:
    """A digest of all that each group is computed from. The layers' own step has just fingerprinted their sources."""
    common, known = tiling.common_inputs(study), layers.of(study)
    return {g.name: db.digest(g, common, [layer for layer in known if layer.role == g.role]) for g in groups}


def _rows(study: Study) -> str:
    return " ".join(sources.fingerprint(study.relation(name)) for name in ("features", "cell_population"))


def _intact(study: Study) -> _Stored:
    """What is stored; nothing if someone has edited the stored rows since."""
    stored = _stored(study)
    return stored if stored is not None and stored.rows == _rows(study) else _Stored([], {}, {}, "", "")


def stale(study: Study) -> bool:
    """Whether a refresh would recompute anything, leaving aside what `layers.stale` sees. This only reads."""
    return _intact(study).inputs != _inputs(study, definitions.groups(study))


@studies.as_owner
def outstanding(study: Study) -> list[db.Row]:
    """Each `tile` that jobs could stage, with the `roles` that have changed and its `stored` digests."""
    every = tiles.of(study)
    # New districts make a new grid, which no other connection sees until the refresh commits.
    if not every or "districts" in (roles := layers.changed_roles(study)):
        return []
    groups, before = definitions.groups(study), _intact(study)
    inputs = _inputs(study, groups)
    due = {g.role for g in groups if g.rows and (g.role in roles or before.inputs.get(g.name) != inputs[g.name])}
    wanted = sorted(due - {"population"})
    return [{"tile": t, "roles": wanted, "stored": db.to_json(before.tiles.get(str(t), {}))} for t in every if wanted]


def refresh(study: Study) -> bool:
    """Recompute the groups whose inputs have changed, and write the rows that come out differently."""
    groups, before = define(study), _intact(study)
    if before.inputs == (inputs := _inputs(study, groups)):
        return False
    due = [group for group in groups if before.inputs.get(group.name) != inputs[group.name]]
    features, cells = study.relation("features"), study.relation("cells")
    if due and due[0].role == "population":  # as it is whenever the grid has changed
        population.store(study)
        db.run(f"DELETE FROM {features} AS f WHERE NOT EXISTS (SELECT FROM {cells} AS c WHERE c.id = f.id)")
        due[0] = definitions.people(study.relation("cell_population"))
    names = definitions.names_of(groups)
    retired = [] if names == before.names else [n for n in _columns(study, "features_live") if n not in names]
    if by_tile := _write_tiles(study, before, due, names, retired):
        checksum = sum(int(digests["values"]) for digests in by_tile.values())
    else:
        _write(study, None, due, retired)
        checksum = _checksum(study, names, None)
    db.run("DELETE FROM hexhaven._staged_features WHERE study = $1", study.name)
    db.run("DELETE FROM hexhaven._features WHERE study = $1", study.name)
    db.run(
        "INSERT INTO hexhaven._features (study, names, inputs, tiles, rows, fingerprint)"
        " VALUES ($1, $2, $3::jsonb, $4::jsonb, $5, $6)",
        study.name, names, inputs, by_tile, _rows(study), db.digest(names, str(checksum)),
    )  # fmt: skip
    return True


def _write_tiles(
    study: Study, before: _Stored, due: list[Group], names: list[str], retired: list[str]
) -> dict[str, dict[str, str]]:
    """Returns each tile's digests: of each role's inputs, and of its `values`. A small study has no tiles."""
    by_tile: dict[str, dict[str, str]] = {}
    if every := tiles.of(study):
        with tiling.building(study, {group.role for group in due}) as build:
            for done, tile in enumerate(every):
                db.progress("feature tiles", done, len(every))
                was = before.tiles.get(str(tile), {})
                redone, digests = build.groups(tile, was)
                _write(study, tile, redone, retired)
                same = was and not redone and names == before.names
                digests["values"] = was["values"] if same else str(_checksum(study, names, tile))
                by_tile[str(tile)] = {role: was[role] for role in build.known.intersection(was)} | digests
    return by_tile


def _checksum(study: Study, names: list[str], tile: int | None) -> int:
    """Of the stored values. Those of the tiles add up to that of the study."""
    hashed = {"features": ", ".join(["id", *map(db.ident, names)]), "cell_population": "id, district_id, population"}
    # With a seed of 0, NULL and 0.0 would hash alike.
    query = "SELECT coalesce(sum(hash_record_extended(ROW({}), 1)), 0) FROM {} AS s"
    return sum(int(db.value(query.format(row, tiles.rows(study, table, tile)))) for table, row in hashed.items())


def _write(study: Study, tile: int | None, groups: list[Group], retired: list[str]) -> None:
    if not (names := definitions.names_of(groups) + retired):
        return
    columns = ", ".join(map(db.ident, names))
    old, new = (", ".join(f"{row}.{db.ident(name)}" for name in names) for row in ("f", "excluded"))
    db.run(
        f"""
        INSERT INTO {study.relation("features")} AS f (id, cell, {columns})
        {definitions.select(tiles.rows(study, "cells", tile), groups, names)} ORDER BY 1
        ON CONFLICT (id) DO UPDATE SET ({columns}) = ROW({new}) WHERE ROW({old}) IS DISTINCT FROM ROW({new})
        """
    )
