"""Fit the packaged curve to EXPO-CAT's exposure (USGS) and NOAA's damaged and destroyed houses, both public domain.

    python scripts/fit_default_curve.py expocat.csv noaa_significant_1960on.csv

It rewrites the packaged file, and prints how the curve does on earthquakes that are left out of the fit.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import brentq, minimize
from scipy.special import ndtr, ndtri

from hexhaven.quake.impact import curve, scores

PEOPLE_PER_HOUSE = 4.5
LEVELS = [*(f"MMI{level}" for level in range(1, 9)), "MMI9+"]
FELT_STRONGLY = LEVELS[4:]
# The project's own test of district estimates, which the packaged curve must not have seen.
EL_SALVADOR_2001 = 200101131733
PACKAGED = Path(curve.__file__).with_name(curve.PACKAGED)


def usable_events(expocat, noaa):
    """Earthquakes in both catalogues, with `hit`, the people in damaged or destroyed houses."""
    exposure = pd.read_csv(expocat, keep_default_na=False, na_values=[""], parse_dates=["Time"])  # NA is Namibia
    losses = pd.read_csv(noaa).dropna(subset=["Mo", "Dy", "Hr", "Mn", "Houses Damaged"])
    clock = {"Year": "year", "Mo": "month", "Dy": "day", "Hr": "hour", "Mn": "minute"}
    losses["Time"] = pd.to_datetime(losses[list(clock)].rename(columns=clock)).astype(exposure.Time.dtype)
    both = pd.merge_asof(
        losses.sort_values("Time"),
        exposure.sort_values("Time"),
        "Time",
        direction="nearest",
        tolerance=pd.Timedelta("3min"),
    )
    both["hit"] = PEOPLE_PER_HOUSE * both[["Houses Destroyed", "Houses Damaged"]].sum(axis=1)
    return both[
        (np.hypot(both.Lat - both.Latitude, both.Lon - both.Longitude) < 2)
        & both.hit.between(1, both[FELT_STRONGLY].sum(axis=1))
        & ~(both.Waveheight > 3)  # such losses are a tsunami's
        & (both.EventID != EL_SALVADOR_2001)
    ]


def total(people, log_theta):
    return people @ ndtr((np.log(np.arange(1, 10)) - log_theta) / curve.BETA)


def past_events(table):
    def solved(people, hit):
        return round(brentq(lambda log_theta: total(people, log_theta) - hit, 0, 5), 4)

    return [
        curve.PastEvent(
            f"{row.Time:%Y-%m-%d}", row.CountryCode, row.Lon, row.Lat, row.Magnitude, solved(people, row.hit)
        )
        for row, people in zip(table.itertuples(), table[LEVELS].to_numpy(float), strict=True)
    ]


def fitted(events):
    """The two spreads, by maximum likelihood."""
    logs = np.array([event.log_theta for event in events])
    _, member, sizes = np.unique([event.country for event in events], return_inverse=True, return_counts=True)
    means = np.bincount(member, logs) / sizes
    within = np.sum((logs - means[member]) ** 2)

    def cost(p):
        country, event = np.exp(2 * p[1:])
        between = country + event / sizes
        return np.sum((means - p[0]) ** 2 / between + np.log(between) + (sizes - 1) * np.log(event)) + within / event

    _, country_sd, event_sd = np.exp(minimize(cost, [logs.mean(), -2, -2], bounds=[(0, 5), (-5, 0), (-5, 0)]).x)
    return curve.Catalogue(events, round(country_sd, 3), round(event_sd, 3))


def held_out(table):
    """Scores of the curve, and of one rate for everyone at MMI V or more, leaving out each earthquake in turn."""
    events, people, hit = past_events(table), table[LEVELS].to_numpy(float), table.hit.to_numpy()
    exposed = table[FELT_STRONGLY].sum(axis=1).to_numpy()
    quantiles = np.array([0.5, 0.1, 0.9])
    ours, constant = np.empty((2, 3, len(events)))
    for i, event in enumerate(events):
        found = fitted(events[:i] + events[i + 1 :]).curve(event.country)
        shifts = ndtri(quantiles) * found.level_sd * found.beta
        ours[:, i] = [total(people[i], np.log(found.theta) - shift) for shift in shifts]
        constant[:, i] = exposed[i] * np.exp(np.quantile(np.delete(np.log(hit / exposed), i), quantiles))
    return {"curve": scores.summary(*ours, hit), "constant rate": scores.summary(*constant, hit)}


def as_json(catalogue):
    head = {
        "sources": "USGS EXPO-CAT; NOAA NCEI Significant Earthquake Database",
        "country_sd": catalogue.country_sd,
        "event_sd": catalogue.event_sd,
        "columns": curve.PastEvent._fields,
    }
    return json.dumps(head)[:-1] + ', "events": [\n' + ",\n".join(map(json.dumps, catalogue.events)) + "\n]}\n"


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    usable = usable_events(*sys.argv[1:])
    PACKAGED.write_text(as_json(fitted(past_events(usable))))
    print(f"{len(usable)} earthquakes; held out:\n{pd.DataFrame(held_out(usable)).round(2)}")
