"""A study's sources, and the cleaned views over them."""

from dataclasses import dataclass
from typing import Any

from hexhaven.errors import InvalidArgument, NotFound, suggest
from hexhaven.pl import db, grid, lifecycle, studies
from hexhaven.pl.studies import Study

_VALUE = {"value": "float8"}
_ROLES: dict[str, dict[str, str]] = {
    **dict.fromkeys(("population", "gdp", "elevation", "ndvi", "vs30", "features"), _VALUE),
    "roads": {"class": "text", "walkable": "boolean", "bridge": "boolean", "tunnel": "boolean"},
    "buildings": {"height": "float8"},
    "pois": {"class": "text"},
    "faults": {},
    "rivers": {},
    "hazards": {"name": "text"},
    "candidates": {"name": "text", "class": "text", "capacity": "float8", "area": "float8", "cost": "float8"},
    "shelters": {"name": "text", "capacity": "float8", "area": "float8"},
}
_RENAMED = {"height": "height_m", "area": "area_m2"}


@dataclass(frozen=True)
class Layer:
    role: str
    source: str
    options: dict[str, Any]


def of(study: Study) -> list[Layer]:
    found = db.rows("SELECT role, source, options FROM hexhaven.layers WHERE study = $1 ORDER BY id", study.name)
    return [Layer(row["role"], row["source"], db.from_json(row["options"])) for row in found]


def _qualified(source: str) -> str:
    query = "SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = to_regclass($1)"
    return str(db.value(query, source) or source)


def _select(layer: Layer, fields: dict[str, str]) -> str:
    options = layer.options
    found = db.rows(
        "SELECT attname, typname FROM pg_attribute JOIN pg_type AS t ON t.oid = atttypid"
        " WHERE attrelid = $1::regclass AND attnum > 0",
        layer.source,
    )
    names = {row["attname"].casefold(): db.ident(row["attname"]) for row in found}
    by_type = {row["typname"]: db.ident(row["attname"]) for row in found}
    rows = f"FROM {layer.source} WHERE ({options.get('where', 'true')})"
    if "raster" in by_type:
        band = options.get("band", 1)
        return f"SELECT ST_Band({by_type['raster']}, {band if isinstance(band, int) else 1}) AS rast {rows}"
    if geom := by_type.get("geometry") or by_type.get("geography"):
        geom = f"ST_MakeValid(ST_Force2D(ST_Transform({geom}::geometry, 4326)), 'method=structure')"
    else:
        geom = f"ST_Point({names[options['x'].casefold()]}::float8, {names[options['y'].casefold()]}::float8, 4326)"
    columns = [
        f"{names.get(options.get(key, key).casefold(), 'NULL')}::{kind} AS {_RENAMED.get(key, key)}"
        for key, kind in fields.items()
    ]
    if layer.role == "shelters":
        columns.append(f"({options.get('usable', 'true')}) IS TRUE AS usable")
    return f"SELECT * FROM (SELECT {', '.join([f'{geom} AS geom', *columns])} {rows}) AS s WHERE geom IS NOT NULL"


def create_study(name: str, source: str, resolution: int, options: str | None) -> None:
    layer = Layer("districts", _qualified(source), db.from_json(options) or {})
    rows = _select(layer, {"id": "text", "name": "text", "population": "float8"})
    area = db.value(f"SELECT ST_Union(geom) FROM ({rows}) AS d")
    study = lifecycle.register(name, resolution, area, bool(layer.options.get("synthetic")))
    study.define(
        "TABLE",
        "districts",
        "(id integer PRIMARY KEY, district_id text NOT NULL UNIQUE, name text, population float8,"
        " geom geometry(MultiPolygon, 4326) NOT NULL, aliases text[] NOT NULL DEFAULT array[]::text[])",
        "The study's districts.",
    )
    db.run(
        f"INSERT INTO {study.relation('districts')} SELECT row_number() OVER (),"
        f" coalesce(id, (row_number() OVER ())::text), name, population, ST_Multi(geom) FROM ({rows}) AS d"
    )
    grid.build(study)
    _publish(study, "shelters")


@studies.changes
def add(study: Study, role: str, source: str, options: str | None) -> None:
    if role.partition(".")[0] not in _ROLES:
        raise InvalidArgument(f'"{role}" is not a role', hint=suggest(role, _ROLES))
    db.run(
        "INSERT INTO hexhaven.layers (study, role, source, options) VALUES ($1, $2, $3, $4::jsonb)"
        " ON CONFLICT (study, role, source) DO UPDATE SET options = excluded.options",
        study.name, role, _qualified(source), options or "{}",
    )  # fmt: skip
    if (db.from_json(options) or {}).get("loaded"):
        study.adopt(db.value("SELECT relname FROM pg_class WHERE oid = $1::regclass", source))
    _publish(study, role)


@studies.changes
def remove(study: Study, role: str, source: str | None) -> None:
    gone = db.rows(
        "DELETE FROM hexhaven.layers WHERE study = $1 AND role = $2 AND source = coalesce($3, source)"
        " RETURNING source, options @> '{\"loaded\": true}' AS loaded",
        study.name, role, source and _qualified(source),
    )  # fmt: skip
    if not gone:
        raise NotFound(f'study "{study.name}" has no such layer "{role}"')
    _publish(study, role)
    for layer in gone:
        if layer["loaded"]:
            db.run(f"DROP TABLE {layer['source']}")


def refresh(study: Study) -> bool:
    return False


def _publish(study: Study, role: str) -> None:
    fields = _ROLES[role.partition(".")[0]]
    rows = " UNION ALL ".join(_select(layer, fields) for layer in of(study) if layer.role == role)
    name = "layer_" + role.replace(".", "_")
    classes = f"LEFT JOIN hexhaven._classes({db.literal(study.name)}, '{role}') AS c ON c.value = lower(s.class)"
    if role == "shelters":
        _store_shelters(study, rows)
    elif not rows:
        db.run(f"DROP VIEW IF EXISTS {study.relation(name)} CASCADE")
    else:
        if role == "roads":
            rows = f"""SELECT geom, s.class AS value, CASE WHEN c.value IS NULL THEN 'branch' ELSE c.class END AS class,
                coalesce(s.walkable, c.walkable, true) AS walkable, bridge IS TRUE AS bridge, tunnel IS TRUE AS tunnel
                FROM ({rows}) AS s {classes}"""
        elif role == "pois":
            rows = f"SELECT geom, s.class AS value, c.class, c.subclass FROM ({rows}) AS s {classes}"
        study.define("VIEW", name, f"AS {rows}", f"The study's {role}, filtered and cleaned.")


def _store_shelters(study: Study, rows: str) -> None:
    study.define(
        "TABLE",
        "shelters",
        """(id integer PRIMARY KEY, name text, capacity float8, area_m2 float8, usable boolean NOT NULL,
            geom geometry(Point, 4326) NOT NULL, site_geom geometry(Point, 4326) NOT NULL, cell h3index NOT NULL,
            district_id text)""",
        "The cleaned shelters.",
    )
    db.run(f"DELETE FROM {study.relation('shelters')}")
    if rows:
        db.run(
            f"""
            INSERT INTO {study.relation("shelters")}
            SELECT row_number() OVER (), name, capacity, area_m2, usable, p, p,
                hexhaven._cell_at(p::point, {study.resolution}),
                (SELECT min(district_id) FROM {study.relation("districts")} AS d WHERE ST_Intersects(d.geom, p))
            FROM ({rows}) AS s, ST_PointOnSurface(geom) AS p
            """
        )
