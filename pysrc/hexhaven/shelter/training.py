"""Training a scorer, with every choice made apart from the fold that it will score.

Each candidate is fitted once for each pair of folds, on the other three. Fold k is scored by the four fits that left
it out. Those same fits have each left out one more fold, so between them they give held-out predictions for all that
is not k: on these, and nothing else, α, the calibration and the winner for fold k are chosen.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, brier_score_loss

from hexhaven.errors import BadData
from hexhaven.jobs import ALONE, Workers
from hexhaven.shelter import blocks, metrics
from hexhaven.shelter.blocks import FOLDS, UNSEEN
from hexhaven.shelter.grid import Examples, Floats, Mask
from hexhaven.shelter.inputs import PAPER_FEATURES, Encoder, Matrix, context, fuse, range_of
from hexhaven.shelter.learners import Boosting, Forest
from hexhaven.shelter.scorer import Fold, Part, Scorer, log_odds

MOST_CELLS = 100_000
ALPHAS = (0.0, 0.2, 0.4, 0.6, 0.7, 0.85, 1.0)

_PAIRS = list(combinations(range(FOLDS), 2))
SWEEP_TREES = 10
TREES = 50

Pair = tuple[int, int]
Learner = Forest | Boosting


@dataclass(frozen=True)
class Trained:
    scorer: Scorer
    metrics: dict[str, Any]


@dataclass(frozen=True)
class _Offer:
    """A candidate for one fold. Its chances are its own on that fold, and held out on the others."""

    part: Part
    chances: Floats


class _Contest:
    def __init__(self, examples: Examples, folds: np.ndarray, seed: int, workers: Workers) -> None:
        self.examples, self.folds, self.seed, self.workers = examples, folds, seed, workers
        self.files: dict[str, Callable[[], bytes]] = {}
        self.notes: dict[str, Any] = {}

    def fit(self, learner: Learner, x: Matrix, taught: Mask, pair: Pair) -> tuple[Learner, Floats]:
        """The learner fitted without a pair of folds, and its chances on them."""
        held = np.isin(self.folds, pair)
        fitted = replace(learner, seed=int(np.random.default_rng([self.seed, *pair]).integers(2**31)))
        fitted.fit(x[taught & ~held], self.examples.sheltered[taught & ~held])
        return fitted, fitted.chance(x[held])

    def gather(self, fold: int, fits: Sequence[tuple[Learner, Floats]]) -> Floats:
        chances = np.zeros(len(self.folds))
        for pair, (_, chance) in zip(_pairs_with(fold), fits, strict=True):
            chances[np.isin(self.folds, pair)] += chance
        return chances / np.where(self.folds == fold, len(fits), 1)

    def merit(self, fold: int, scores: Floats) -> float:
        """Average precision on the other folds."""
        others = self.folds != fold
        return float(average_precision_score(self.examples.sheltered[others], scores[others]))

    def offer(self, fold: int, part: Part, fits: Sequence[tuple[Learner, Floats]]) -> _Offer:
        stem = part.name if part.alpha is None else f"{part.name}_{part.alpha:g}"
        names = [f"{stem}_without_{one}_{other}.onnx" for one, other in _pairs_with(fold)]
        self.files |= {name: learner.onnx for name, (learner, _) in zip(names, fits, strict=True)}
        return _Offer(replace(part, files=names), self.gather(fold, fits))

    def calibrate(self, candidates: Sequence[list[_Offer]], fold: int) -> tuple[Fold, Floats]:
        offers, others = [candidate[fold] for candidate in candidates], self.folds != fold
        odds = np.column_stack([log_odds(offer.chances[others]) for offer in offers])
        line = LogisticRegression(solver="newton-cholesky").fit(odds, self.examples.sheltered[others])
        parts = [replace(offer.part, weight=float(weight)) for offer, weight in zip(offers, line.coef_[0], strict=True)]
        made = Fold(parts, float(line.intercept_[0]))
        return made, made.combine([offer.chances for offer in offers])


def _pairs_with(fold: int) -> list[Pair]:
    return [pair for pair in _PAIRS if fold in pair]


def _vgae_rf(contest: _Contest, encoder: Encoder, alphas: Sequence[float]) -> list[_Offer]:
    x, z = encoder.encode(contest.examples.grid)
    taught = contest.examples.thinned(4, contest.seed)

    def forests(step: str, trees: int, wanted: list[tuple[float, Pair]]) -> dict[tuple[float, Pair], Any]:
        fit = partial(contest.fit, Forest(trees))
        fits = contest.workers.map(step, lambda job: fit(fuse(x, z, job[0]), taught, job[1]), wanted)
        return dict(zip(wanted, fits, strict=True))

    chosen = [alphas[0]] * FOLDS
    if len(alphas) > 1:
        merits, curve = [], []
        for alpha in alphas:
            swept = forests(f"trying α = {alpha:g}", SWEEP_TREES, [(alpha, pair) for pair in _PAIRS])
            chances = [contest.gather(k, [swept[alpha, pair] for pair in _pairs_with(k)]) for k in range(FOLDS)]
            merits.append([contest.merit(k, chances[k]) for k in range(FOLDS)])
            row = metrics.judge_held_out("", np.choose(contest.folds, chances), contest.examples, contest.folds)
            curve.append(metrics.alpha_point(alpha, row))
        chosen = [alphas[best] for best in np.argmax(merits, axis=0)]
        contest.notes["alpha_curve"] = curve

    grown = forests("growing forests", TREES, sorted({(chosen[k], p) for k in range(FOLDS) for p in _pairs_with(k)}))
    gini = np.mean([forest.forest_.feature_importances_ for forest, _ in grown.values()], axis=0)
    contest.notes |= {"alpha": chosen, "gini": dict(zip(encoder.features, gini.tolist(), strict=True))}
    return [
        contest.offer(
            k, Part("vgae_rf", "fused", encoder.features, [], alpha), [grown[alpha, p] for p in _pairs_with(k)]
        )
        for k, alpha in enumerate(chosen)
    ]


def _boosting(contest: _Contest, features: list[str]) -> list[_Offer]:
    taught = contest.examples.thinned(8, contest.seed)
    fit = partial(contest.fit, Boosting(), context(contest.examples.grid, features), taught)
    fits = dict(zip(_PAIRS, contest.workers.map("boosting", fit, _PAIRS), strict=True))
    part = Part("boosting", "context", features, [])
    return [contest.offer(k, part, [fits[pair] for pair in _pairs_with(k)]) for k in range(FOLDS)]


def _packaged(contest: _Contest, model: Scorer) -> list[_Offer]:
    files = {f"packaged_{name}": content for name, content in model.classifiers.items()}
    contest.files |= {name: partial(files.__getitem__, name) for name in files}
    part = replace(model.folds[0].parts[0], name="packaged", files=sorted(files))
    x = context(contest.examples.grid, part.features)
    tiles = np.array_split(x, 8)
    chances = contest.workers.map(
        "trying the packaged model", partial(replace(model, classifiers=files).chance, part), tiles
    )
    return [_Offer(part, np.concatenate(chances))] * FOLDS


def encode(examples: Examples, own: Sequence[str], seed: int, workers: Workers) -> Encoder:
    """A VGAE trained on those of the paper's features, and of the user's own, that vary."""
    from hexhaven.shelter.vgae import VGAE

    varying = examples.grid.varying()
    features = [name for name in varying if name in PAPER_FEATURES or name in own] or varying
    return VGAE(seed=seed).fit_encoder(examples.grid, features, workers.progress)


def usable(examples: Examples) -> Examples:
    """The examples without their constant and empty features."""
    if not (features := examples.grid.varying()):
        raise BadData("no feature differs between the cells", hint="Add a layer, such as population or pois.")
    return replace(examples, grid=examples.grid.select(features))


def train(
    examples: Examples,
    method: str = "best",
    *,
    seed: int = 0,
    alphas: Sequence[float] = ALPHAS,
    own: Sequence[str] = (),
    encoder: Encoder | None = None,
    packaged: Scorer | None = None,
    most_cells: int = MOST_CELLS,
    workers: Workers = ALONE,
) -> Trained:
    """Fit `vgae_rf` or `boosting`; or `best`, which tries both, the packaged model and their blend on each fold."""
    dealt, examples = blocks.deal(examples, seed, most_cells)
    examples = usable(examples)
    grid, features = examples.grid, examples.grid.names
    contest = _Contest(examples, dealt.fold_of(grid.ids), seed, workers)

    offers: dict[str, list[_Offer]] = {}
    if method != "vgae_rf":
        offers["boosting"] = _boosting(contest, features)
    if method != "boosting":
        encoder = encoder or encode(examples, own, seed, workers)
        offers["vgae_rf"] = _vgae_rf(contest, encoder, alphas)
    # Where the packaged model has seen these very shelters, it would win by remembering them.
    if method == "best" and packaged and (packaged.blocks.fold_of(grid.ids) == UNSEEN).all():
        offers["packaged"] = _packaged(contest, packaged)

    entries = {name: [name] for name in offers} | ({"blend": list(offers)} if len(offers) > 1 else {})
    results = {
        name: workers.map("calibrating", partial(contest.calibrate, [offers[one] for one in entry]), range(FOLDS))
        for name, entry in entries.items()
    }
    winners = [max(results, key=lambda name: contest.merit(k, results[name][k][1])) for k in range(FOLDS)]
    results[method] = [results[name][k] for k, name in enumerate(winners)]

    folds = [fold for fold, _ in results[method]]
    parts = [part for fold in folds for part in fold.parts]
    files = sorted({name for part in parts for name in part.files})
    read = [name for name in features if any(name in part.features for part in parts)]
    scorer = Scorer(
        read,
        grid.resolution,
        dealt,
        folds,
        dict(zip(files, workers.map("storing", lambda name: contest.files[name](), files), strict=True)),
        encoder,
        dict(zip(read, range_of(grid.columns(read)).T.tolist(), strict=True)),
    )
    scores = {name: np.choose(contest.folds, [scores for _, scores in made]) for name, made in results.items()}
    return Trained(scorer, _summary(contest, method, scores) | {"chosen": winners})


def _summary(contest: _Contest, method: str, scores: dict[str, Floats]) -> dict[str, Any]:
    examples = contest.examples
    scores = scores | metrics.baselines(examples)
    judge = partial(metrics.judge_held_out, examples=examples, folds=contest.folds)
    rows = contest.workers.map("judging", lambda name: judge(name, scores[name]), scores)
    [own] = [row for row in rows if row["method"] == method]
    return contest.notes | {
        "auc": own["auc"],
        "average_precision": own["average_precision"],
        "brier": float(brier_score_loss(examples.sheltered, scores[method])),
        "cells": len(examples.grid),
        "cells_with_shelter": int(examples.sheltered.sum()),
        "evaluation": rows,
    }
