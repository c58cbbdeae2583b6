"""Training VGAE-RF, against the same steps written as torch-geometric's and scikit-learn's examples write them."""

import os
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Bench, Row, timed
from hexhaven.shelter import blocks
from hexhaven.shelter.grid import Examples, adjacency_of
from hexhaven.shelter.inputs import PAPER_FEATURES, latent_means, propagation, range_of, unit_scaled
from scripts import shelter_data

CORES = min(len(os.sched_getaffinity(0)), 4)


def _plain_vgae(x: np.ndarray, edges: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, int]:
    """Z on the whole graph, Z without the held edges, the seconds that an epoch took, and how many there were."""
    import torch
    from torch_geometric import seed_everything
    from torch_geometric.nn import VGAE, GCNConv
    from torch_geometric.utils import from_scipy_sparse_matrix, negative_sampling

    from hexhaven.shelter.vgae import VGAE as Settings

    class Encoder(torch.nn.Module):
        def __init__(self, features: int) -> None:
            super().__init__()
            self.hidden = GCNConv(features, Settings.hidden, normalize=False)
            self.mean = GCNConv(Settings.hidden, features, normalize=False)
            self.log_sd = GCNConv(Settings.hidden, features, normalize=False)

        def forward(self, x, index, weight):
            hidden = self.hidden(x, index, weight).relu()
            return self.mean(hidden, index, weight), self.log_sd(hidden, index, weight)

    def graph(pairs: np.ndarray):
        index, weight = from_scipy_sparse_matrix(propagation(adjacency_of(pairs, len(x))))
        return torch.tensor(x, dtype=torch.float32), index, weight.float()

    seed_everything(0)  # Its negative sampling draws from Python's generator too
    torch.set_num_threads(CORES)
    # Like ours, it stops on a twentieth of the edges that it is given, and never sees those that it is judged on.
    given = edges[~held]
    stopping = np.random.default_rng(1).random(len(given)) < 0.05
    model, shown = VGAE(Encoder(x.shape[1])), graph(given[~stopping])
    optimiser = torch.optim.Adam(model.parameters(), Settings.learning_rate)
    taught, checked = torch.tensor(given[~stopping].T), torch.tensor(given[stopping].T)
    unlinked = negative_sampling(torch.tensor(given.T), len(x), checked.shape[1])
    best_loss, best_epoch, start = np.inf, 0, time.perf_counter()
    for epoch in range(Settings.most_epochs):
        optimiser.zero_grad()
        (model.recon_loss(model.encode(*shown), taught) + model.kl_loss() / len(x)).backward()
        # The means of the pass just made, so that the peer does not pay for a second one.
        loss = model.recon_loss(model.__mu__.detach(), checked, unlinked).item()
        if loss < best_loss * (1 - Settings.tolerance):
            best_loss, best_epoch, best = loss, epoch, {k: v.clone() for k, v in model.state_dict().items()}
        elif epoch - best_epoch >= Settings.patience:
            break
        optimiser.step()
    seconds = (time.perf_counter() - start) / (epoch + 1)
    model.load_state_dict(best)
    with torch.no_grad():
        return model.eval().encode(*graph(edges)).numpy(), model.encode(*graph(given)).numpy(), seconds, epoch + 1


def _plain_forests(examples: Examples, x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """For each fold: choose α on the other four, then fit and calibrate forests on them. As many trees and rows."""
    from joblib import Parallel, delayed
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import average_precision_score

    from hexhaven.shelter.scorer import log_odds
    from hexhaven.shelter.training import ALPHAS, MOST_CELLS, SWEEP_TREES, TREES

    y, taught = examples.sheltered, examples.thinned(6, 0)
    folds = blocks.deal(examples, 0, MOST_CELLS)[0].fold_of(examples.grid.ids)

    def held_out(fold: int, alpha: float, trees: int) -> np.ndarray:
        fused, chances = alpha * x + (1 - alpha) * z, np.zeros(len(y))
        for inner in set(range(5)) - {fold}:
            held = np.isin(folds, (fold, inner))
            forest = RandomForestClassifier(trees, min_samples_leaf=4, random_state=inner)
            chances[held] += forest.fit(fused[taught & ~held], y[taught & ~held]).predict_proba(fused[held])[:, 1]
        return chances / np.where(folds == fold, 4, 1)

    def scored(fold: int) -> np.ndarray:
        rest = folds != fold
        alpha = max(ALPHAS, key=lambda a: average_precision_score(y[rest], held_out(fold, a, SWEEP_TREES)[rest]))
        odds = log_odds(held_out(fold, alpha, TREES))[:, None]
        return LogisticRegression().fit(odds[rest], y[rest]).predict_proba(odds)[:, 1]

    return np.choose(folds, Parallel(CORES, prefer="threads")(map(delayed(scored), range(5))))


def _link_auc(z: np.ndarray, linked: np.ndarray) -> float:
    from sklearn.metrics import roc_auc_score

    pairs = np.concatenate([linked, np.random.default_rng(1).integers(len(z), size=linked.shape)])
    return roc_auc_score(np.arange(len(pairs)) < len(linked), (z[pairs[:, 0]] * z[pairs[:, 1]]).sum(axis=1))


def rows(bench: Bench) -> Iterator[Row]:
    study = bench.study("taipei")

    def train(method: str) -> float:
        with bench.connect() as fresh:
            return timed(lambda: fresh.execute("SELECT shelter_train(%s, %s)", [study, method]), repeats=1)[0]

    ours = train("vgae_rf")
    with bench.connect() as connection:
        start = time.perf_counter()
        examples = shelter_data.examples(connection, study)
        values = examples.grid.columns([name for name in examples.grid.varying() if name in PAPER_FEATURES])
        x, edges = unit_scaled(values, range_of(values)), examples.grid.edges
        held = np.random.default_rng(0).random(len(edges)) < 0.05
        z, z_shown, plain_epoch, epochs = _plain_vgae(x, edges, held)
        plain = _plain_forests(examples, x, unit_scaled(z, range_of(z)))
        connection.execute("CREATE TEMP TABLE plain (id bigint PRIMARY KEY, score real)")
        with connection.cursor().copy("COPY plain FROM STDIN") as copy:
            for row in zip(examples.grid.ids.tolist(), plain.tolist(), strict=True):
                copy.write_row(row)
        theirs = time.perf_counter() - start
        query = "SELECT shelter_score(id, %s) FROM plain ORDER BY id"
        stored = np.ravel(connection.execute(query, [study]).fetchall())

    from sklearn.metrics import average_precision_score

    from hexhaven.shelter.vgae import VGAE

    size = f"Taipei, {len(x):,} cells"
    precision = [average_precision_score(examples.sheltered, scores) for scores in (stored, plain)]
    assert precision[0] > precision[1] - 0.02, precision
    peer = f"plain script (average precision {precision[1]:.2f} to our {precision[0]:.2f})"
    yield Row("`shelter_train`, `vgae_rf`, in a new connection", size, peer, ours, theirs, faster=4)

    # When early stopping ends is a matter of chance, and link AUC follows it, so both get as many epochs.
    as_long = VGAE(most_epochs=epochs, patience=epochs, tolerance=0)
    seconds, fitted = timed(lambda: as_long.fit(x, edges[~held]), repeats=1)
    shown = latent_means(fitted.weights_, x, adjacency_of(edges[~held], len(x)))
    auc = [_link_auc(latent, edges[held]) for latent in (shown, z_shown)]
    assert auc[0] > auc[1] - 0.01, auc
    peer = f"torch-geometric (held-out link AUC {auc[1]:.3f} to our {auc[0]:.3f})"
    yield Row("VGAE epoch", size, peer, seconds / fitted.epochs_, plain_epoch, faster=8)

    yield Row("`shelter_train`, `best`, in a new connection", size, "", train("best"), at_most=40)
    with bench.connect() as connection:
        cell = int(examples.grid.ids[np.argmax(stored)])
        for job, query in {
            "`shelter_what_if`": """SELECT shelter_what_if(%s::bigint, '{"slope_deg": 9}', %s)""",
            "`shelter_explain`": "SELECT * FROM shelter_explain(%s::bigint, %s)",
        }.items():
            yield Row(job, "one cell", "", timed(lambda query=query: connection.execute(query, [cell, study]))[0])
