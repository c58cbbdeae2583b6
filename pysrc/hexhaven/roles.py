"""What each role takes from a source, and the options that say where to find it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from hexhaven.errors import InvalidArgument, suggest

POINT, LINE, POLYGON = "POINT", "LINESTRING", "POLYGON"
NAME_BYTES = 63  # the most that PostgreSQL keeps of the name of a study, a table or a column

_METRES = {"m": 1.0, "ft": 0.3048}
_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("loaded", "synthetic"), (bool,)),
    **dict.fromkeys(("band", "red", "nir", "max_cells"), (int,)),
    "crs": (str, int),
    "extent": (list, str),
    "fingerprint": (dict,),
}
_TYPE_NAMES = {bool: "true or false", int: "a whole number", str: "text", list: "a list", dict: "an object"}


@dataclass(frozen=True)
class Field:
    """A column of a layer. The option `key` names the source's column; without it, the first of `usual` is taken."""

    key: str
    kind: Literal["text", "number", "amount", "flag"]  # An amount is a number that cannot be negative
    usual: tuple[str, ...]
    required: bool = False
    units: Mapping[str, float] = field(default_factory=dict)
    renamed: str | None = None

    @property
    def name(self) -> str:
        return self.renamed or self.key

    def scale(self, options: Mapping[str, Any]) -> float:
        """What takes the source's numbers to the first of the units."""
        return self.units.get(options.get("unit", ""), 1)


@dataclass(frozen=True)
class Role:
    fields: tuple[Field, ...] = ()
    types: tuple[str, ...] = (POINT, LINE, POLYGON)
    keys: tuple[str, ...] = ()  # Options beside the fields' and those of every role
    margin_km: float = 0  # A source with nothing this near misses the study

    def units(self) -> list[str]:
        return [unit for column in self.fields for unit in column.units]

    def options(self) -> list[str]:
        unit = ["unit"] if self.units() else []
        own = [column.key for column in self.fields]
        return [*own, *unit, *self.keys, "where", "geom", "x", "y", "crs", "extent", "loaded", "file", "fingerprint"]


def _measure(
    name: str, kind: Literal["number", "amount"], units: Mapping[str, float], margin_km: float, *keys: str
) -> Role:
    value = Field("value", kind, ("value", name), required=True, units=units)
    return Role((value, _DISTRICT), (POINT, POLYGON), ("band", *keys), margin_km)


_NAME = Field("name", "text", ("name",))
_DISTRICT = Field("district", "text", ())
_CAPACITY = Field("capacity", "amount", ("capacity",))
_AREA = Field("area", "amount", ("area_m2",), units={"m2": 1, "ha": 1e4, "km2": 1e6}, renamed="area_m2")

ROLES = {
    "districts": Role(
        (Field("id", "text", ("district_id", "code", "id")), _NAME, Field("population", "amount", ())),
        (POLYGON,),
        ("synthetic", "max_cells"),
    ),
    "population": _measure("population", "number", {"people": 1, "thousands": 1e3}, 0),
    "gdp": _measure("gdp", "amount", {}, 50),
    "elevation": _measure("elevation", "number", _METRES, 50),
    "ndvi": _measure("ndvi", "number", {}, 50, "red", "nir"),
    "vs30": _measure("vs30", "amount", {"m/s": 1, "km/s": 1e3, "ft/s": _METRES["ft"]}, 50),
    "roads": Role(
        (
            Field("class", "text", ("class", "highway", "fclass"), renamed="value"),
            *(Field(flag, "flag", (flag,)) for flag in ("walkable", "bridge", "tunnel")),
        ),
        (LINE,),
    ),
    "buildings": Role(
        (Field("height", "amount", ("height_m", "height"), units={**_METRES, "levels": 3}, renamed="height_m"),),
        (POINT, POLYGON),
    ),
    "pois": Role((Field("class", "text", ("class", "fclass", "amenity"), required=True, renamed="value"),)),
    "faults": Role(margin_km=2000),
    "rivers": Role(margin_km=2000),
    "hazards": Role((_NAME,)),
    "candidates": Role(
        (_NAME, Field("class", "text", ("class",)), _CAPACITY, _AREA, Field("cost", "amount", ("cost",))),
        (POINT, POLYGON),
    ),
    "shelters": Role((_NAME, _CAPACITY, _AREA, _DISTRICT), (POINT, POLYGON), ("usable",), margin_km=10),
    "features": Role((Field("value", "number", ("value",)), _DISTRICT), keys=("band", "statistic"), margin_km=2000),
}


def find(role: str | None) -> Role:
    if role is None:
        raise InvalidArgument("role must not be NULL", hint='Name one, such as "population".')
    family, dot, name = role.partition(".")
    if family == "features" and not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
        raise InvalidArgument(
            f'"{role}" cannot name a feature',
            hint='Write "features.NAME", with up to 40 lower-case letters, digits and underscores.',
        )
    if family not in ROLES or (dot and family != "features"):
        names = ["features.NAME" if known == "features" else known for known in ROLES]
        raise InvalidArgument(f'"{role}" is not a role', hint=suggest(role, names))
    return ROLES[family]


def checked(role: str, options: Any) -> dict[str, Any]:
    """The options that are not null, if the role knows each and its value is of the right type."""
    known = find(role).options()
    if not isinstance(options, dict | None):
        raise InvalidArgument("options must be a JSON object", hint="""For example: '{"name": "site_name"}'.""")
    given = {key: value for key, value in (options or {}).items() if value is not None}
    for key, value in given.items():
        if key not in known:
            raise InvalidArgument(f'layer "{role}" has no option "{key}"', hint=suggest(key, known))
        if type(value) not in (types := _TYPES.get(key, (str,))):
            wanted = " or ".join(_TYPE_NAMES[kind] for kind in types)
            raise InvalidArgument(f'option "{key}" of layer "{role}" must be {wanted}, not {value!r}')
    if "unit" in given and given["unit"] not in (units := find(role).units()):
        raise InvalidArgument(
            f'layer "{role}" cannot have the unit "{given["unit"]}"', hint=suggest(given["unit"], units)
        )
    for first, second in (("x", "y"), ("red", "nir")):
        if (first in given) != (second in given):
            raise InvalidArgument(f'layer "{role}" needs both "{first}" and "{second}", or neither')
    return given
