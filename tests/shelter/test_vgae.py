"""The fast VGAE against the paper's equations, written plainly with torch-geometric and autograd."""

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from torch_geometric.nn import VGAE as PlainVGAE
from torch_geometric.nn import GCNConv

from hexhaven.shelter.grid import adjacency_of
from hexhaven.shelter.inputs import latent_means, propagation, range_of, unit_scaled
from hexhaven.shelter.vgae import VGAE, Network


@st.composite
def graphs(draw):
    cells = draw(st.integers(2, 30))
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    pairs = np.column_stack(np.triu_indices(cells, 1))
    edges = random.permutation(pairs)[: draw(st.integers(1, 2 * cells))]
    return random.random((cells, draw(st.integers(1, 5)))), edges


def dense_propagation(edges, cells):
    adjacency = np.zeros((cells, cells))
    adjacency[edges[:, 0], edges[:, 1]] = adjacency[edges[:, 1], edges[:, 0]] = 1
    degree = adjacency.sum(axis=1)
    return np.eye(cells) + np.divide(adjacency, np.sqrt(np.outer(degree, degree)), out=adjacency, where=adjacency > 0)


@given(graphs())
def test_propagation_is_the_papers_even_with_islands(graph):
    x, edges = graph
    assert propagation(adjacency_of(edges, len(x))).toarray() == pytest.approx(dense_propagation(edges, len(x)))


@given(graphs())
def test_the_written_out_gradient_equals_autograds(graph):
    x, edges = graph
    network = Network(x, edges, 8, np.random.default_rng(0))
    for weight in network.weights.values():
        weight += 0.05
    noise = network.draw()
    mean = network.backward(noise)

    spread = torch.tensor(dense_propagation(edges, len(x))).to_sparse()
    layers = {}
    for name in ("hidden", "mean", "log_sd"):
        layers[name] = GCNConv(*network.weights[name].shape, normalize=False).double()
        layers[name].lin.weight.data = network.weights[name].T.double()
        layers[name].bias.data = network.weights[f"{name}_bias"].double()
    hidden = layers["hidden"](torch.tensor(x), spread.indices(), spread.values()).relu()
    mu, log_sd = (layers[name](hidden, spread.indices(), spread.values()) for name in ("mean", "log_sd"))
    # Both cap log σ at 10. Past that, autograd gives no gradient, where ours goes on pulling it back.
    assume(log_sd.max() < 10)
    plain = PlainVGAE(torch.nn.Identity())
    logits = plain.decoder(mu + noise * log_sd.exp(), torch.tensor(network.pairs.T).long(), sigmoid=False)
    linked, unlinked = logits.split(len(edges))
    softplus = torch.nn.functional.softplus
    (softplus(-linked).mean() + softplus(unlinked).mean() + plain.kl_loss(mu, log_sd) / len(x)).backward()

    assert mean.numpy() == pytest.approx(mu.detach().numpy(), abs=1e-4)
    weights = {name: weight.numpy().astype(float) for name, weight in network.weights.items()}
    assert latent_means(weights, x, adjacency_of(edges, len(x))) == pytest.approx(mu.detach().numpy())
    for name, layer in layers.items():
        for ours, theirs in ((name, layer.lin.weight.grad.T), (f"{name}_bias", layer.bias.grad)):
            scale = max(1, theirs.abs().max().item())
            assert network.weights[ours].grad.numpy() == pytest.approx(theirs.numpy(), abs=1e-3 * scale)


def test_it_learns_edges_that_it_was_not_shown_and_stops_early(town):
    x, edges = unit_scaled(town.grid.values, range_of(town.grid.values)), town.grid.edges
    hidden = np.arange(len(edges)) % 10 == 0
    fitted = VGAE().fit(x, edges[~hidden])
    z = latent_means(fitted.weights_, x, adjacency_of(edges[~hidden], len(x)))
    pairs = np.concatenate([edges[hidden], np.random.default_rng(0).integers(len(x), size=(hidden.sum(), 2))])
    assert roc_auc_score(np.arange(len(pairs)) < hidden.sum(), (z[pairs[:, 0]] * z[pairs[:, 1]]).sum(axis=1)) > 0.85
    assert fitted.patience < fitted.epochs_ < fitted.most_epochs
