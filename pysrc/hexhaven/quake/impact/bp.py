"""The paper's back-propagation network: from the factors at a point to its district's people hit per km²."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from hexhaven.model import Progress, silent
from hexhaven.quake.impact import curve
from hexhaven.quake.impact.region import DENSITY, Factors, Floats, Prior, Region, in_batches
from hexhaven.quake.impact.sampling import TRAINING_SHARE, Sampling, Survey, county_factors

HIDDEN = 12
EPOCHS = 200
LEARNING_RATE = 0.02
GOAL = 0.0003
# The paper does not say how many points a step takes. Few, with their errors summed, is close to classic online BP.
_STEP_POINTS = 14


@dataclass(frozen=True)
class BpNetwork:
    """`weights` has the `least`, `span` and `typical` of each input, the `peak` density, and the layers."""

    inputs: list[str]
    weights: dict[str, Floats]

    @property
    def features(self) -> list[str]:
        return self.inputs

    def density(self, factors: Factors) -> Floats:
        output = in_batches(
            lambda values: _output(_scaled(values, self.weights), self.weights, expit), factors, self.inputs
        )
        return np.maximum(output, 0) * self.weights["peak"]

    def prior(self, region: Region) -> Prior:
        factors = county_factors(region)
        density = self.density(factors)
        probit = ndtri(np.clip(density / np.maximum(factors[DENSITY], 1e-9), 1e-6, 0.999))
        return Prior(probit, region.sums(density * region.area_km2), curve.new_event_sd())


class Job(NamedTuple):
    survey: Survey
    sampling: Sampling = "optimised"
    hidden: int = HIDDEN


class _Drawn(NamedTuple):
    """A job's points. Its survey is as large as the region, and is not kept."""

    inputs: list[str]
    values: Floats
    density: Floats
    seed: int
    hidden: int

    @classmethod
    def of(cls, job: Job, progress: Progress) -> "_Drawn":
        progress("sampling", 0, 1)
        survey, parts = job.survey, job.survey.sample(job.sampling)
        values = np.column_stack([factor[parts] for factor in survey.factors.values()])
        return cls(list(survey.factors), values, survey.density[parts], survey.seed, job.hidden)


class Trained(NamedTuple):
    network: BpNetwork
    iterations: int
    training_error: float  # mean square, with density scaled to 0..1
    rmse: float  # people per km², on the test points


def _scaled(values: Floats, scaling: dict[str, Floats]) -> Floats:
    return 2 * (np.where(np.isnan(values), scaling["typical"], values) - scaling["least"]) / scaling["span"] - 1


def _output(x: Any, weights: dict[str, Any], sigmoid: Any) -> Any:
    """In NumPy or torch, for one network or a stack of them."""
    return (sigmoid(x @ weights["hidden"] + weights["hidden_bias"]) @ weights["output"] + weights["bias"])[..., 0]


def train(wanted: Iterable[Job], epochs: int = EPOCHS, progress: Progress = silent) -> list[Trained]:
    """Networks with as many points each. They are trained as one stack, which costs little more than one."""
    import torch

    jobs = [_Drawn.of(job, progress) for job in wanted]
    inputs, units = max(len(job.inputs) for job in jobs), max(job.hidden for job in jobs)
    points = len(jobs[0].density)
    split = round(points * TRAINING_SHARE)
    x, y = np.zeros((len(jobs), points, inputs)), np.zeros((len(jobs), points))
    shapes = {"hidden": (inputs, units), "hidden_bias": (1, units), "output": (units, 1), "bias": (1, 1)}
    start, scalings = {name: np.zeros((len(jobs), *shape)) for name, shape in shapes.items()}, []
    for i, (names, values, density, seed, hidden) in enumerate(jobs):
        rng, n = np.random.default_rng(seed), len(names)
        scalings.append(_scaling(values[:split], density[:split]))
        x[i, :, :n], y[i] = _scaled(values, scalings[i]), density / scalings[i]["peak"]
        start["hidden"][i, :n, :hidden] = rng.uniform(-1, 1, (n, hidden))
        start["hidden_bias"][i, :, :hidden] = rng.uniform(-1, 1, hidden)
        start["output"][i, :hidden, 0] = rng.uniform(-1, 1, hidden) / hidden
    weights = {name: torch.tensor(values, requires_grad=True) for name, values in start.items()}
    used = torch.tensor(np.arange(units) < np.array([job.hidden for job in jobs])[:, None, None])
    # The error's curvature grows with the hidden units, and past about 20 a step of this many points would diverge.
    step_points = max(1, min(_STEP_POINTS, _STEP_POINTS * 20 // units))
    all_x, all_y = torch.tensor(x), torch.tensor(y)

    def squared_errors(part: slice) -> Any:
        return (_output(all_x[:, part], weights, lambda z: z.sigmoid() * used) - all_y[:, part]).square()

    learning, iterations = torch.ones(len(jobs), 1, dtype=torch.bool), np.zeros(len(jobs), int)
    for epoch in range(epochs):
        progress("training the paper's network", epoch, epochs)
        for first in range(0, split, step_points):
            loss = (squared_errors(slice(first, min(first + step_points, split))) * learning).sum() / 2
            for weight, gradient in zip(weights.values(), torch.autograd.grad(loss, [*weights.values()]), strict=True):
                weight.data.sub_(gradient, alpha=LEARNING_RATE)
        iterations += learning[:, 0].numpy()
        learning = squared_errors(slice(split)).mean(1, keepdim=True) >= GOAL
        if not learning.any():
            break
    errors, found = squared_errors(slice(None)).detach().numpy(), []
    for i, (names, *_, hidden) in enumerate(jobs):
        own = (len(names), hidden), (1, hidden), (hidden, 1), (1, 1)
        layers = {
            name: weights[name][i, :rows, :columns].detach().numpy()
            for name, (rows, columns) in zip(shapes, own, strict=True)
        }
        rmse = float(np.sqrt(errors[i, split:].mean()) * scalings[i]["peak"][0])
        network = BpNetwork(names, scalings[i] | layers)
        found.append(Trained(network, int(iterations[i]), float(errors[i, :split].mean()), rmse))
    return found


def _scaling(values: Floats, density: Floats) -> dict[str, Floats]:
    known = np.ma.masked_invalid(values)
    least, span = known.min(axis=0).filled(0), known.ptp(axis=0).filled(0)
    return {
        "least": least,
        "span": np.where(span > 0, span, 1e30),  # a factor that never varied teaches nothing
        "typical": known.mean(axis=0).filled(0),
        "peak": np.array([density.max() or 1.0]),
    }
