"""Training VGAE-RF, against the same steps written as torch-geometric's and scikit-learn's examples write them."""

import time
from collections.abc import Iterator

import numpy as np

from benchmarks import shelter_script
from benchmarks.harness import Bench, Row, timed
from hexhaven.shelter.grid import adjacency_of
from hexhaven.shelter.inputs import PAPER_FEATURES, latent_means, range_of, unit_scaled
from scripts import shelter_data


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
        z, z_shown, plain_epoch, epochs = shelter_script.vgae(x, edges, held)
        plain = shelter_script.vgae_rf(examples, x, unit_scaled(z, range_of(z)))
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
