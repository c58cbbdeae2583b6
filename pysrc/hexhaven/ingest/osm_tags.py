"""What an OpenStreetMap object's tags make it: a road, a building, a point of interest, a river or a candidate site."""

import math
import re
from collections.abc import Container, Iterator, Mapping
from typing import Any

import pyarrow as pa

from hexhaven.ingest import numbers

Tags = Mapping[str, str]

_TEXT, _FLAG = pa.string(), pa.bool_()
COLUMNS = {
    "roads": {"class": _TEXT, "walkable": _FLAG, "bridge": _FLAG, "tunnel": _FLAG},
    "buildings": {"height_m": pa.float64()},
    "pois": {"class": _TEXT},
    "rivers": {},
    "candidates": {"class": _TEXT},
}

_POI_KEYS = ("amenity", "shop", "office", "healthcare", "leisure", "tourism", "craft", "industrial")
# Most values of these keys are no point of interest: a field, a pylon.
_POI_VALUES = {
    "landuse": {"industrial", "commercial", "retail", "quarry", "recreation_ground", "village_green"},
    "man_made": {"works", "storage_tank", "gasometer", "wastewater_plant", "water_works"},
    "power": {"plant", "substation"},
}
KEYS = ("highway", "building", "waterway", *_POI_KEYS, *_POI_VALUES)

_KIND_OF_ANY = {"shop": "shop", "office": "office", "craft": "shop", "industrial": "industrial"}
_SITES = {"school", "college", "university", "community_centre", "park", "sports_centre", "sports_hall", "stadium"}
_FEET_AND_INCHES = re.compile(r"(\d+)' ?(\d+)\"")
_LEVEL_M = 3.0
_INCH_M = 0.0254


def lines(tags: Tags) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """The roles of a way as a line, each with the values of its `COLUMNS`."""
    if highway := tags.get("highway"):
        # A passage through a building is at street level, so it meets the streets that it crosses.
        tunnel = tags.get("tunnel", "no") not in ("no", "building_passage")
        yield "roads", (highway, _walkable(tags), tags.get("bridge", "no") != "no", tunnel)
    if tags.get("waterway") == "river":
        yield "rivers", ()


def places(tags: Tags, classified: Container[str]) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """The same for a point or an area. `classified` holds the values that have a POI class."""
    if tags.get("building", "no") != "no":
        yield "buildings", (height_m(tags),)
    if value := _poi(tags, classified):
        yield "pois", (value,)
        if value in _SITES:
            yield "candidates", (value,)


def _walkable(tags: Tags) -> bool | None:
    """None leaves it to the road's class."""
    foot = tags.get("foot")
    if foot in ("yes", "designated", "permissive") and tags["highway"] not in ("construction", "proposed"):
        return True
    if foot in ("no", "use_sidepath") or tags.get("access") == "no" or tags.get("motorroad") == "yes":
        return False
    return None


def height_m(tags: Tags) -> float | None:
    written = tags.get("height")
    if written and (imperial := _FEET_AND_INCHES.fullmatch(written)):
        return (12 * int(imperial[1]) + int(imperial[2])) * _INCH_M
    for text, scale in ((written, 1), (tags.get("building:levels"), _LEVEL_M)):
        if text and 0 < (value := numbers.number(text.replace(",", ".")) * scale) < math.inf:
            return value
    return None


def _poi(tags: Tags, classified: Container[str]) -> str | None:
    # Mapped shelters would hand a model the answer that it is to learn.
    if "shelter" in (tags.get("amenity"), tags.get("social_facility")):
        return None
    found = {
        key: tags[key].partition(";")[0].strip() for key in _POI_KEYS if tags.get(key, "no") not in ("no", "vacant")
    }
    found |= {key: tags[key] for key, values in _POI_VALUES.items() if tags.get(key) in values}
    values = ["power_plant" if pair == ("power", "plant") else pair[1] for pair in found.items()]
    values += [_KIND_OF_ANY[key] for key in found if key in _KIND_OF_ANY]
    return next((value for value in values if value in classified), next(iter(values), None))
