"""The paper's variational graph autoencoder (Wang et al. 2024, equations 19 to 27)."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim.adam import adam

from hexhaven.model import Progress, silent
from hexhaven.shelter import vgae_kernels as kernels
from hexhaven.shelter.grid import Floats, Grid, Ints, adjacency_of
from hexhaven.shelter.inputs import Encoder, latent_means, propagation, range_of, unit_scaled

_MOST_LOG_SD = 10.0
_VALIDATION_SHARE = 0.05


class Network:
    """The weights, and the gradient of the loss on one graph.

    The gradient is written out, since autograd spends most of an epoch on temporaries. Tests hold it to autograd's.
    """

    def __init__(self, x: Floats, edges: Ints, hidden: int, random: np.random.Generator) -> None:
        cells, latent = x.shape
        spread = propagation(adjacency_of(edges, cells))
        self._spread = spread.indptr.astype("u4"), spread.indices.astype("u4"), spread.data.astype("f4")
        self._spread_x = torch.from_numpy((spread @ x).astype(np.float32))
        self._random = random
        # As many random pairs as edges: on average, the cross-entropy with both classes weighted alike.
        self.pairs = np.ascontiguousarray(np.concatenate([edges, edges]), np.uint32)
        self._edges = len(edges)
        # Each epoch's noise is a random window on this pool, which is cheaper than drawing it afresh.
        self._noise = torch.from_numpy(random.standard_normal(2 * x.size, np.float32))
        self.weights: dict[str, torch.Tensor] = {}
        for name, shape in (("hidden", (latent, hidden)), ("mean", (hidden, latent)), ("log_sd", (hidden, latent))):
            glorot = np.sqrt(6 / sum(shape))
            self.weights[name] = torch.tensor(random.uniform(-glorot, glorot, shape), dtype=torch.float32)
            self.weights[f"{name}_bias"] = torch.zeros(shape[1])
        # Fresh arrays in each epoch would spend a third of it on page faults.
        self._wide = [torch.empty(cells, hidden) for _ in range(3)]
        self._narrow = [torch.empty(cells, latent) for _ in range(4)]

    def _propagate(self, dense: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
        kernels.propagate(*self._spread, dense.numpy(), out.numpy())
        return out

    def draw(self) -> torch.Tensor:
        """Draw the pairs that stand for non-neighbours, and return the noise for sampling Z."""
        cells, size = len(self._spread_x), self._spread_x.numel()
        self.pairs[self._edges :, 1] = self._random.integers(cells, size=self._edges, dtype=np.int32)
        start = int(self._random.integers(size))
        return self._noise[start : start + size].view(cells, -1)

    def backward(self, noise: torch.Tensor) -> torch.Tensor:
        """Set each weight's gradient, and return μ, which the next call overwrites."""
        w, cells = self.weights, len(noise)
        (hidden, gathered, by_gathered), (mean, sd, z, by_z) = self._wide, self._narrow
        torch.addmm(w["hidden_bias"], self._spread_x, w["hidden"], out=hidden).relu_()
        self._propagate(hidden, gathered)
        torch.addmm(w["mean_bias"], gathered, w["mean"], out=mean)
        torch.addmm(w["log_sd_bias"], gathered, w["log_sd"], out=sd).clamp_(max=_MOST_LOG_SD).exp_()
        torch.addcmul(mean, noise, sd, out=z)

        error = torch.from_numpy(kernels.inner_products(z.numpy(), self.pairs)).sigmoid_()
        error[: self._edges] -= 1
        kernels.inner_products_backward(z.numpy(), self.pairs, error.div_(self._edges).numpy(), by_z.zero_().numpy())
        # The divergence is each cell's mean, over the number of cells, as in Kipf and Welling's code.
        divergence = 1 / cells**2
        by_log_sd = torch.mul(by_z, noise, out=z).add_(sd, alpha=divergence).mul_(sd).sub_(divergence)
        by_mean = by_z.add_(mean, alpha=divergence)
        self._set_gradient("mean", gathered, by_mean)
        self._set_gradient("log_sd", gathered, by_log_sd)
        torch.mm(by_mean, w["mean"].T, out=by_gathered).addmm_(by_log_sd, w["log_sd"].T)
        # Â is symmetric, so it is its own backward pass.
        self._set_gradient("hidden", self._spread_x, self._propagate(by_gathered, gathered).mul_(hidden.sign_()))
        return mean

    def _set_gradient(self, layer: str, source: torch.Tensor, by_output: torch.Tensor) -> None:
        self.weights[layer].grad, self.weights[f"{layer}_bias"].grad = source.T @ by_output, by_output.sum(dim=0)


@dataclass
class VGAE:
    hidden: int = 32
    learning_rate: float = 0.01
    most_epochs: int = 3000
    patience: int = 50
    tolerance: float = 0.005  # a validation loss is better only if it is lower by this share
    seed: int = 0
    weights_: dict[str, Floats] = field(init=False, repr=False)
    epochs_: int = field(init=False, default=0)

    def fit(self, x: Floats, edges: Ints, progress: Progress = silent) -> "VGAE":
        """Learn from features within 0..1 and edges listed once. A few edges are held out to tell when to stop."""
        random = np.random.default_rng(self.seed)
        held = np.zeros(len(edges), bool)
        held[random.permutation(len(edges))[: int(len(edges) * _VALIDATION_SHARE)]] = True
        checked = np.concatenate([edges[held], random.integers(len(x), size=(held.sum(), 2))]).astype(np.uint32)
        linked = (torch.arange(len(checked)) < held.sum()).float()
        network = Network(x, edges[~held], self.hidden, random)
        step = _adam(list(network.weights.values()), self.learning_rate)
        best_loss, best_epoch = np.inf, 0
        self._keep(network)
        with _one_thread():
            # A graph of islands has nothing to teach, and leaves a random projection.
            for epoch in range(self.most_epochs if held.any() else 0):
                progress("training the graph encoder", epoch, self.most_epochs)
                logits = kernels.inner_products(network.backward(network.draw()).numpy(), checked)
                loss = binary_cross_entropy_with_logits(torch.from_numpy(logits), linked).item()
                self.epochs_ = epoch + 1
                if loss < best_loss * (1 - self.tolerance):
                    best_loss, best_epoch = loss, epoch
                    self._keep(network)
                elif epoch - best_epoch >= self.patience:
                    break
                step()
        return self

    def _keep(self, network: Network) -> None:
        self.weights_ = {name: weight.numpy().astype(float) for name, weight in network.weights.items()}

    def fit_encoder(self, grid: Grid, features: list[str], progress: Progress = silent) -> Encoder:
        values = grid.columns(features)
        feature_range = range_of(values)
        x = unit_scaled(values, feature_range)
        self.fit(x, grid.edges, progress)
        latent_range = range_of(latent_means(self.weights_, x, grid.adjacency))
        return Encoder(features, self.weights_ | {"feature_range": feature_range, "latent_range": latent_range})


def _adam(weights: list[Any], rate: float) -> Callable[[], None]:
    """A step of torch.optim.Adam, whose class spends a second importing the compiler."""
    means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    steps = [torch.zeros(()) for _ in weights]
    settings: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0, "amsgrad": False}
    return lambda: adam(
        weights, [w.grad for w in weights], means, squares, [], steps, lr=rate, maximize=False, **settings
    )


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sums split between threads would round differently for each number of threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
