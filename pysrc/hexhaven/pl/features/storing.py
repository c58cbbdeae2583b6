"""`features_live`, and keeping its stored copy up to date."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hexhaven import __version__
from hexhaven.errors import NotReady
from hexhaven.pl import db, layers
from hexhaven.pl.features import definitions, population
from hexhaven.pl.features.definitions import Group
from hexhaven.pl.layers import sources
from hexhaven.pl.studies import Study

_CELLS_AT_ONCE = 200_000


@dataclass(frozen=True)
class _Stored:
    names: list[str]
    inputs: dict[str, str]
    fingerprint: str
    rows: str


def _stored(study: Study) -> _Stored | None:
    found = db.row("SELECT names, inputs, fingerprint, rows FROM hexhaven._features WHERE study = $1", study.name)
    return None if found is None else _Stored(**found | {"inputs": db.from_json(found["inputs"])})


def _ready(study: Study) -> _Stored:
    if (stored := _stored(study)) is None:
        raise NotReady(
            f'study "{study.name}" has no features yet', hint=f"Run SELECT hex_refresh({db.literal(study.name)})."
        )
    return stored


def fingerprint(study: Study) -> str:
    """Changes exactly when the stored features do."""
    return _ready(study).fingerprint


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
        f"AS {definitions.select(study, groups, list(dict.fromkeys([*live, *comments])))}",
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
    common, known = [__version__, sources.fingerprint(study.relation("districts"))], layers.of(study)
    inputs = {group.name: [group, common, [layer for layer in known if layer.role == group.role]] for group in groups}
    return {name: hashlib.sha256(db.to_json(parts).encode()).hexdigest() for name, parts in inputs.items()}


def _rows(study: Study) -> str:
    return " ".join(sources.fingerprint(study.relation(name)) for name in ("features", "cell_population"))


def _computed_from(study: Study) -> dict[str, str]:
    """The inputs of each stored group; none if someone has edited the stored rows since."""
    stored = _stored(study)
    return stored.inputs if stored is not None and stored.rows == _rows(study) else {}


def stale(study: Study) -> bool:
    """Whether a refresh would recompute anything, leaving aside what `layers.stale` sees. This only reads."""
    return _computed_from(study) != _inputs(study, definitions.groups(study))


def refresh(study: Study) -> bool:
    """Recompute the groups whose inputs have changed, and write the rows that come out differently."""
    groups = define(study)
    before, inputs = _computed_from(study), _inputs(study, groups)
    if before == inputs:
        return False
    due = [group for group in groups if before.get(group.name) != inputs[group.name]]
    if due and due[0].role == "population":
        population.store(study)
        due[0] = definitions.people(study.relation("cell_population"))
    names = [feature.name for group in groups for feature in group.features]
    retired = [name for name in _columns(study, "features_live") if name not in names]
    _write(study, due, [feature.name for group in due for feature in group.features] + retired)
    row = ", ".join(["id", *map(db.ident, names)])
    db.run("DELETE FROM hexhaven._features WHERE study = $1", study.name)
    db.run(
        f"""
        INSERT INTO hexhaven._features (study, names, inputs, rows, fingerprint)
        SELECT $1, $2, $3::jsonb, $4, md5(concat($2,
            (SELECT sum(hash_record_extended(ROW({row}), 0)) FROM {study.relation("features")}),
            (SELECT sum(hash_record_extended(ROW(id, district_id, population), 0))
                FROM {study.relation("cell_population")})))
        """,
        study.name, names, inputs, _rows(study),
    )  # fmt: skip
    return True


def _write(study: Study, groups: list[Group], names: list[str]) -> None:
    features, cells = study.relation("features"), study.relation("cells")
    columns = ["cell", *map(db.ident, names)]
    old, new = (", ".join(f"{row}.{column}" for column in columns[1:]) for row in ("f", "excluded"))
    db.run(f"DELETE FROM {features} AS f WHERE NOT EXISTS (SELECT FROM {cells} AS c WHERE c.id = f.id)")
    if names:
        db.run(
            f"""
            INSERT INTO {features} AS f (id, {", ".join(columns)}) {definitions.select(study, groups, names)} ORDER BY 1
            ON CONFLICT (id) DO UPDATE SET ({", ".join(columns[1:])}) = ROW({new})
            WHERE ROW({old}) IS DISTINCT FROM ROW({new})
            """
        )
