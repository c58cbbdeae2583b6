"""From districts' counts back to their parts."""

import numpy as np
from scipy.special import ndtr, ndtri

from hexhaven.model import Progress, silent
from hexhaven.quake.impact.region import Floats, Prior, Region
from hexhaven.quake.impact.updating import RANGE, Estimate

_STEPS = 50
_TOLERANCE = 1e-4
_PROBITS = (-8.0, 5.0)


def spread(region: Region, prior: Prior, estimate: Estimate, progress: Progress = silent) -> tuple[Floats, ...]:
    """Each part's count, and its range. Counts sum to their district's, and pass a part's people only if it does."""
    weight, whole = region.weight, np.maximum(region.sums(region.weight), 1e-300)

    def probits(counts: Floats) -> Floats:
        return np.clip(ndtri(np.minimum(counts / whole, 1)), *_PROBITS)

    # One shift of the probits for each district. Its share's probit rises with the shift at a slope of at most 1.
    modelled, wanted = np.clip(prior.probit, *_PROBITS), probits(estimate.hit)
    shift, gain = np.zeros(region.districts), np.ones(region.districts)
    before = None
    for step in range(_STEPS):
        progress("sharing counts among cells", step, _STEPS)
        probit = modelled + shift[region.district]
        counts = weight * ndtr(probit)
        sums = region.sums(counts)
        gap = np.where(region.area > 0, wanted - probits(sums), 0)
        if np.abs(gap).max(initial=0) < _TOLERANCE:
            break
        if before is not None:
            gain = np.clip(gain * before / np.where(np.abs(before - gap) > 1e-12, before - gap, np.inf), 1, 3)
        shift, before = shift + gain * gap, gap
    scale = (estimate.hit / np.maximum(sums, 1e-300))[region.district]
    counts *= scale

    # Within a district, a cell is taken to stray as far as a district does from its neighbours.
    own = ndtri(RANGE[1]) * estimate.own_sd
    down, up = (np.hypot(probits(end) - wanted, own)[region.district] for end in (estimate.low, estimate.high))
    low = np.minimum(scale * weight * ndtr(probit - down), counts)
    high = np.clip(weight * ndtr(probit + up), counts, None)
    return counts, low, np.minimum(high, np.maximum(estimate.high[region.district], counts))
