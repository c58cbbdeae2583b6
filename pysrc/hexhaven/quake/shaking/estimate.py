"""Shaking at given places from an event's maps, and from its ground-motion model where they do not reach."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from hexhaven.quake.shaking.conversion import MEASURES, mmi_from, mmi_sd_from, motion_from
from hexhaven.quake.shaking.ground_motion import GroundMotion
from hexhaven.quake.shaking.maps import Map, all_at
from hexhaven.quake.shaking.origin import Floats

FADE_KM = 30.0  # about the range over which departures from a model stay correlated
# About what a ShakeMap states away from its stations. Nothing that states no uncertainty is taken to be surer.
LEAST_MMI_SD = 0.9
MAPPED_LN_SD = 0.5  # the scatter of ln PGA or ln PGV about a model that has the earthquake's level right
SHAKING = ("mmi", "pgv", "pga")  # in the order in which they are trusted for intensity
_BATCH = 16_384
_SAMPLE = 2_000


@dataclass(frozen=True)
class Shaking:
    """An element for each place, none of them NaN."""

    pga_g: Floats
    pgv_cm_s: Floats
    mmi: Floats
    mmi_sd: Floats
    epicentre_km: Floats
    mapped: np.ndarray  # whether a map covers the place


class Field:
    """An event's shaking, to be asked about any number of sets of places. `maps` and `sources` are by measure."""

    def __init__(self, model: GroundMotion, maps: Mapping[str, Map], sources: Mapping[str, str]) -> None:
        self._model, self._maps, self._sources = model, maps, sources
        self._shaking_maps = [measure for measure in SHAKING if measure in maps]
        self._places, self._beyond, self._used_vs30 = 0, 0, False

    def at(self, longitude: Floats, latitude: Floats, vs30: Callable[[], Floats | None] = lambda: None) -> Shaking:
        """`vs30` gives one for each place, and is called only if needed."""
        count, sites = len(longitude), cache(vs30)
        found = {name: np.empty(count) for name in (*MEASURES, "epicentre_km")}
        mapped = np.zeros(count, bool)
        for start in range(0, count, _BATCH):
            part = slice(start, start + _BATCH)
            east, north = self._model.origin.offsets_km(longitude[part], latitude[part])
            found["epicentre_km"][part] = np.sqrt(east * east + north * north)
            if self._shaking_maps:
                values = _completed(all_at(self._maps, longitude[part], latitude[part]))
                mapped[part] = ~np.isnan(values["mmi"])
                for name in MEASURES:
                    found[name][part] = values[name]
            if not mapped[part].all():
                beyond, site = ~mapped[part] if self._shaking_maps else slice(None), sites()
                values = self._modelled(east[beyond], north[beyond], None if site is None else site[part][beyond])
                for name in MEASURES:
                    found[name][part][beyond] = values[name]
        self._places += count
        self._beyond += count - int(mapped.sum())
        return Shaking(found["pga"], found["pgv"], found["mmi"], found["mmi_sd"], found["epicentre_km"], mapped)

    def _modelled(self, east: Floats, north: Floats, vs30: Floats | None) -> dict[str, Floats]:
        self._used_vs30 |= vs30 is not None and not np.isnan(vs30).all()
        values = self._model.at(east, north, vs30)
        values["mmi_sd"] = np.maximum(values["mmi_sd"], LEAST_MMI_SD)
        if not self._shaking_maps:
            return values
        continued = {name: each.applied(values[name], east, north, vs30) for name, each in self._departures.items()}
        return _completed(continued) | {"mmi_sd": values["mmi_sd"]}

    @cached_property
    def _departures(self) -> dict[str, "_Departure"]:
        return {measure: _Departure(measure, self._maps[measure], self._model) for measure in self._shaking_maps}

    @property
    def basis(self) -> str:
        """What the shaking rests on, at all the places so far."""
        model = self._model.describe(vs30=self._used_vs30)
        if not self._shaking_maps:
            return model
        maps = " and ".join(dict.fromkeys(self._sources[measure] for measure in self._shaking_maps))
        maps += "" if "mmi" in self._maps else ", as MMI by Worden et al. 2012"
        if not self._beyond:
            return maps
        share = self._beyond / self._places
        shown = "all" if share == 1 else "under 1% of" if share < 0.01 else f"{min(share, 0.99):.0%} of"
        return f"{maps}; beyond its edge ({shown} cells), {model}, levelled to it"


def _completed(known: dict[str, Floats]) -> dict[str, Floats]:
    """Every measure wherever any is known. The arrays of `known` are filled in place."""
    count = len(next(iter(known.values())))
    values = {name: known[name] if name in known else np.full(count, np.nan) for name in MEASURES}
    mmi = values["mmi"] = np.maximum(values["mmi"], 1)
    assumed_sd = np.full(count, LEAST_MMI_SD)
    for motion in SHAKING[1:]:
        if motion in known and (gaps := _gaps(mmi)) is not None:
            mmi[gaps] = mmi_from(motion, known[motion][gaps])
            assumed_sd[gaps] = np.maximum(mmi_sd_from(motion, mmi[gaps], MAPPED_LN_SD), LEAST_MMI_SD)
    for motion in SHAKING[1:]:
        if (gaps := _gaps(values[motion])) is not None:
            values[motion][gaps] = motion_from(motion, mmi[gaps])
    if (gaps := _gaps(values["mmi_sd"])) is not None:
        values["mmi_sd"][gaps] = assumed_sd[gaps]
    return values


def _gaps(values: Floats) -> np.ndarray | slice | None:
    """An index of the unknown values, if there are any. A slice copies nothing."""
    unknown = np.isnan(values)
    return slice(None) if unknown.all() else unknown if unknown.any() else None


def level(measure: str, values: Floats) -> Floats:
    """The scale on which departures from a model add up: MMI itself, or the logarithm of a motion."""
    floored = np.maximum(values, MEASURES[measure].least)
    return floored if measure == "mmi" else np.log(floored)


def typical_departure(measure: str, map_: Map, model: GroundMotion) -> float:
    """How far a map lies above the model, leaving out what is rounded to nothing. A few points count for less."""
    longitude, latitude, values = map_.sample(_SAMPLE)
    felt = values > MEASURES[measure].least
    if not felt.any():
        return 0.0
    expected = model.at(*model.origin.offsets_km(longitude[felt], latitude[felt]))[measure]
    return float(np.median(level(measure, values[felt]) - level(measure, expected)) * felt.sum() / (felt.sum() + 2))


class _Departure:
    """Carries a map past its edge: the model, moved to meet the nearest node, then to the map's typical level."""

    def __init__(self, measure: str, map_: Map, model: GroundMotion) -> None:
        from scipy.spatial import KDTree

        self._measure, self._model = measure, model
        self._typical = typical_departure(measure, map_, model)
        longitude, latitude, self._values = map_.rim()
        self._rim = KDTree(np.stack(model.origin.offsets_km(longitude, latitude), 1))

    def applied(self, expected: Floats, east: Floats, north: Floats, vs30: Floats | None) -> Floats:
        measure = self._measure
        gap, nearest = self._rim.query(np.stack([east, north], 1), distance_upper_bound=FADE_KM)
        near = np.isfinite(gap)
        nodes = nearest[near]
        rim_east, rim_north = self._rim.data[nodes].T
        at_rim = self._model.at(rim_east, rim_north, None if vs30 is None else vs30[near])[measure]
        local = level(measure, self._values[nodes]) - level(measure, at_rim)
        moved = level(measure, expected) + self._typical
        moved[near] += (local - self._typical) * (1 - gap[near] / FADE_KM)
        # A map of the weak outskirts must not lift the model past anything that has been recorded.
        if measure == "mmi":
            return np.clip(moved, 1, max(10, self._values.max()))
        return np.minimum(np.exp(moved), MEASURES[measure].most)
