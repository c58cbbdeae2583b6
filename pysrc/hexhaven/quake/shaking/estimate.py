"""Shaking at given places from an event's maps, and from its ground-motion model where they do not reach."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from hexhaven.model import Progress, silent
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
    basis: str


def shaking_at(
    longitude: Floats,
    latitude: Floats,
    model: GroundMotion,
    maps: Mapping[str, Map],
    sources: Mapping[str, str],
    vs30: Callable[[], Floats | None] = lambda: None,
    progress: Progress = silent,
) -> Shaking:
    """`maps` and their `sources` are by measure. `vs30` gives one for each place, and is called only if needed."""
    count = len(longitude)
    found = {name: np.empty(count) for name in (*MEASURES, "epicentre_km")}
    mapped = np.zeros(count, bool)
    shaking_maps = [measure for measure in SHAKING if measure in maps]
    sites, departure = cache(vs30), cache(lambda measure: _Departure(measure, maps[measure], model))
    for start in range(0, count, _BATCH):
        progress("shaking", start, count)
        part = slice(start, start + _BATCH)
        east, north = model.origin.offsets_km(longitude[part], latitude[part])
        found["epicentre_km"][part] = np.sqrt(east * east + north * north)
        if shaking_maps:
            values = _completed(all_at(maps, longitude[part], latitude[part]))
            mapped[part] = ~np.isnan(values["mmi"])
            for name in MEASURES:
                found[name][part] = values[name]
        if not mapped[part].all():
            beyond = ~mapped[part] if shaking_maps else slice(None)
            east, north, site = east[beyond], north[beyond], sites()
            site = None if site is None else site[part][beyond]
            values = model.at(east, north, site)
            values["mmi_sd"] = np.maximum(values["mmi_sd"], LEAST_MMI_SD)
            if shaking_maps:
                continued = {name: departure(name).applied(values[name], east, north, site) for name in shaking_maps}
                values = _completed(continued) | {"mmi_sd": values["mmi_sd"]}
            for name in MEASURES:
                found[name][part][beyond] = values[name]
    known_sites = None if mapped.all() else sites()
    described = model.describe(vs30=known_sites is not None and not np.isnan(known_sites[~mapped]).all())
    basis = _basis([sources[measure] for measure in shaking_maps], "mmi" in maps, described, mapped)
    return Shaking(found["pga"], found["pgv"], found["mmi"], found["mmi_sd"], found["epicentre_km"], mapped, basis)


def _basis(sources: list[str], has_mmi: bool, model: str, mapped: np.ndarray) -> str:
    if not sources:
        return model
    maps = " and ".join(dict.fromkeys(sources)) + ("" if has_mmi else ", as MMI by Worden et al. 2012")
    if mapped.all():
        return maps
    share = 1 - mapped.mean()
    shown = "all" if share == 1 else "under 1% of" if share < 0.01 else f"{min(share, 0.99):.0%} of"
    return f"{maps}; beyond its edge ({shown} cells), {model}, levelled to it"


def _completed(known: dict[str, Floats]) -> dict[str, Floats]:
    """Every measure wherever any is known. The arrays of `known` are filled in place."""
    count = len(next(iter(known.values())))
    values = {name: known[name] if name in known else np.full(count, np.nan) for name in MEASURES}
    mmi = values["mmi"] = np.maximum(values["mmi"], 1)
    assumed_sd = np.full(count, LEAST_MMI_SD)
    for motion in SHAKING[1:]:
        if motion in known and (gaps := np.isnan(mmi)).any():
            mmi[gaps] = mmi_from(motion, known[motion][gaps])
            assumed_sd[gaps] = np.maximum(mmi_sd_from(motion, mmi[gaps], MAPPED_LN_SD), LEAST_MMI_SD)
    for motion in SHAKING[1:]:
        if (gaps := np.isnan(values[motion])).any():
            values[motion][gaps] = motion_from(motion, mmi[gaps])
    values["mmi_sd"] = np.where(np.isnan(values["mmi_sd"]), assumed_sd, values["mmi_sd"])
    return values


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
