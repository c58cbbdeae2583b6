"""Shaking from magnitude, depth and place alone: which published model applies, and its answer in every measure."""

from typing import Any

import numpy as np

from hexhaven.errors import InvalidArgument, suggest
from hexhaven.quake.shaking import equations, rupture
from hexhaven.quake.shaking.conversion import MMI_RANGE, mmi_from, mmi_sd_from, motion_from
from hexhaven.quake.shaking.origin import Floats, Origin

MODELS = {
    "bssa14": "BSSA14",
    "allen2012": "Allen et al. 2012",
    "interface": "BC Hydro interface model",
    "slab": "BC Hydro slab model",
}
VS30_RANGE = (150.0, 1500.0)  # m/s, of the models' data
DEFAULT_VS30 = 400.0  # the stiff soil that towns tend to stand on
_ATTENUATION = {"CN": "ct", "TR": "ct", "IT": "ij", "JP": "ij"}
_MMI_PER_LN_KM = 1.107  # Allen et al. (2012)


def choose(origin: Origin) -> str:
    """The model for an earthquake of this depth, size and mechanism."""
    normal = origin.rake is not None and -150 < origin.rake < -30
    if origin.depth_km > 50 or (origin.depth_km > 35 and normal):
        return "slab"
    return "interface" if origin.depth_km > 35 or origin.magnitude > 8.2 else "bssa14"


class GroundMotion:
    """A model, set up for one earthquake. `outline` is its rupture as GeoJSON."""

    def __init__(
        self, origin: Origin, model: str | None = None, outline: Any = None, country: str | None = None
    ) -> None:
        if model is not None and model not in MODELS:
            raise InvalidArgument(f'unknown ground-motion model "{model}"', hint=suggest(model, MODELS))
        self.origin, self.model = origin, model or choose(origin)
        self._attenuation = _ATTENUATION.get(country or "", "global")
        self._corners = None if outline is None else rupture.triangles(outline, origin)
        self._rupture: rupture.KnownRupture | rupture.UnknownRupture | None = None

    def describe(self, *, vs30: bool) -> str:
        known = ["magnitude", "place" if self._corners is None or self.model == "slab" else "rupture"]
        if vs30 and self.model != "allen2012":
            known.append("Vs30")
        return f"{MODELS[self.model]} from {', '.join(known[:-1])} and {known[-1]}"

    def at(self, east: Floats, north: Floats, vs30: Floats | None = None) -> dict[str, Floats]:
        """pga, pgv, mmi and mmi_sd at offsets from the epicentre, in km. Vs30 is in m/s, and may hold NaN."""
        site = DEFAULT_VS30 if vs30 is None else np.clip(np.nan_to_num(vs30, nan=DEFAULT_VS30), *VS30_RANGE)
        magnitude, depth_km = self.origin.magnitude, max(self.origin.depth_km, 0)
        if self.model == "slab" or (self.model == "allen2012" and self._corners is None):
            # These two are fitted to the distance from the hypocentre, which is known.
            hypocentre_km = np.sqrt(east * east + north * north + depth_km**2)
            if self.model == "slab":
                return _from_motions({"pga": equations.bc_hydro(magnitude, hypocentre_km, site, depth_km)})
            return _from_intensity(*equations.allen2012_hypocentre(magnitude, hypocentre_km))
        jb_km, rupture_km, ln_sd = self._distances(east, north)
        if self.model == "allen2012":
            return _from_intensity(*equations.allen2012_rupture(magnitude, rupture_km))
        if self.model == "interface":
            found = _from_motions({"pga": equations.bc_hydro(magnitude, rupture_km, site, None)})
        else:
            found = _from_motions(equations.bssa14(magnitude, self.origin.rake, jb_km, site, self._attenuation))
        found["mmi_sd"] = np.sqrt(found["mmi_sd"] ** 2 + (_MMI_PER_LN_KM * ln_sd) ** 2)
        return found

    def _distances(self, east: Floats, north: Floats) -> rupture.Distances:
        if self._rupture is None:
            size = rupture.INTERFACE if self.model == "interface" else rupture.CRUSTAL
            self._rupture = (
                rupture.KnownRupture(self._corners)
                if self._corners is not None
                else rupture.UnknownRupture(self.origin, size)
            )
        return self._rupture.distances(east, north)


def _from_motions(motions: dict[str, Any]) -> dict[str, Floats]:
    found = {measure: np.exp(level) for measure, (level, _) in motions.items()}
    best = "pgv" if "pgv" in motions else "pga"
    found["mmi"] = mmi = mmi_from(best, found[best])
    found["mmi_sd"] = mmi_sd_from(best, mmi, motions[best][1])
    if best == "pga":
        found["pgv"] = motion_from("pgv", mmi)
    return found


def _from_intensity(mmi: Floats, sd: Floats) -> dict[str, Floats]:
    mmi = np.clip(mmi, *MMI_RANGE)
    return {"pga": motion_from("pga", mmi), "pgv": motion_from("pgv", mmi), "mmi": mmi, "mmi_sd": sd}
