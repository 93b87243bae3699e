"""Torch layers that mirror `Edges`: spline plus SiLU edges, or a dense layer."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from kan2c.ir.functions import ACTIVATIONS
from kan2c.ir.nodes import Edges
from kan2c.ir.terms import Features, Splines


def to_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.detach().to("cpu", torch.float64).numpy()


def spline_basis(x: Tensor, knots: Tensor, degree: int) -> Tensor:
    # Knots go on the first axis, so that every operation runs along contiguous rows.
    knots = knots.T.reshape(-1, *[1] * (x.ndim - 1), len(knots))
    offsets = x - knots
    reached = (offsets >= 0).to(x.dtype)
    values = reached[:-1] - reached[1:]
    for d in range(1, degree + 1):
        rising = offsets[:-d] * values / (knots[d:] - knots[:-d])
        values = rising[:-1] + (values - rising)[1:]
    return values.movedim(0, -1)


class Layer(nn.Module):
    """An edge is a weighted sum of features of its input."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.inputs, self.outputs = inputs, outputs
        self.bias = nn.Parameter(torch.zeros(outputs))

    def features(self, x: Tensor) -> Tensor:
        """(..., inputs) to (..., inputs, features). On a shared grid, one input will do."""
        raise NotImplementedError

    def weights(self) -> Tensor:
        """(inputs, features, outputs)."""
        raise NotImplementedError

    def set_linear(self, matrix: Tensor, low: float, high: float) -> None:
        """Make the edges straight from `low` to `high`, with these slopes."""
        raise NotImplementedError

    def update_grid(self, x: Tensor) -> None:
        """Move the knots to where `x` lies, keeping the edges' shapes."""

    def export(self) -> Edges:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(
            self.features(x).flatten(-2), self.weights().flatten(0, 1).T, self.bias
        )

    def slide(self, samples: Tensor) -> Tensor:
        """(streams, count) to (streams, count - inputs + 1, outputs), locating each sample once."""
        features = self.features(samples[..., None])[:, :, 0]
        return nn.functional.conv1d(features.mT, self.weights().permute(2, 1, 0), self.bias).mT

    def one_hot_steps(self) -> Tensor:
        """(inputs, outputs): phi(1) - phi(0) of each edge, on a shared grid."""
        idle, active = self.features(torch.arange(2.0, device=self.bias.device)[:, None])
        return torch.sum((active - idle)[:, :, None] * self.weights(), dim=1)

    def edge_sizes(self, x: Tensor) -> Tensor:
        """Each edge's standard deviation over `x`, from its features' covariance."""
        features = self.features(x.detach().flatten(0, -2)).transpose(0, 1)
        features = features - features.mean(dim=1, keepdim=True)
        weights = self.weights()
        variances = (features.mT @ features / features.shape[1] @ weights * weights).sum(dim=1)
        return torch.sqrt(variances.clamp(min=0) + 1e-12)


class DenseLayer(Layer):
    """The ReLU belongs to the layer that it feeds, as a base function does."""

    def __init__(self, inputs: int, outputs: int, rectified: bool) -> None:
        super().__init__(inputs, outputs)
        self.rectified = rectified
        self.matrix = nn.Parameter((2 * torch.rand(inputs, outputs) - 1) / inputs**0.5)

    def features(self, x: Tensor) -> Tensor:
        return (x.relu() if self.rectified else x)[..., None]

    def weights(self) -> Tensor:
        return self.matrix[:, None]

    @torch.no_grad()
    def set_linear(self, matrix: Tensor, low: float, high: float) -> None:
        self.matrix.copy_(matrix)

    def export(self) -> Edges:
        base = Features.base(
            ACTIVATIONS["relu" if self.rectified else "identity"], to_numpy(self.matrix)
        )
        return Edges(self.inputs, to_numpy(self.bias), (base,))


class SplineLayer(Layer):
    """w_b SiLU(x) + w_s sum c B(x) on each edge."""

    knots: Tensor  # (inputs, n), or (1, n) for one shared grid

    def __init__(self, inputs: int, outputs: int, grid: int, degree: int, shared: bool) -> None:
        super().__init__(inputs, outputs)
        self.grid, self.degree = grid, degree
        self.register_buffer("knots", torch.empty(1 if shared else inputs, grid + 2 * degree + 1))
        self.span(-1, 1)
        self.coefficients = nn.Parameter(
            0.1 * torch.randn(inputs, grid + degree, outputs) / inputs**0.5
        )
        self.spline_scale = nn.Parameter(torch.ones(inputs, 1, outputs))
        self.base_weights = nn.Parameter((2 * torch.rand(inputs, 1, outputs) - 1) / inputs**0.5)

    def span(self, low: float, high: float) -> None:
        steps = torch.arange(-self.degree, self.grid + self.degree + 1)
        self.knots.copy_(low + (high - low) / self.grid * steps)

    def basis(self, x: Tensor) -> Tensor:
        return spline_basis(x, self.knots, self.degree)

    def features(self, x: Tensor) -> Tensor:
        return torch.cat([self.basis(x), nn.functional.silu(x)[..., None]], dim=-1)

    def weights(self) -> Tensor:
        return torch.cat([self.coefficients * self.spline_scale, self.base_weights], dim=1)

    @torch.no_grad()
    def set_linear(self, matrix: Tensor, low: float, high: float) -> None:
        self.span(low, high)
        # With Greville's abscissae as coefficients, a spline is x itself.
        abscissae = self.knots[:, 1:-1].unfold(1, self.degree, 1).mean(dim=-1)
        self.coefficients.copy_(abscissae[:, :, None] * matrix[:, None])
        self.spline_scale.fill_(1)
        self.base_weights.zero_()

    @torch.no_grad()
    def update_grid(self, x: Tensor) -> None:
        x = x.reshape(-1, len(self.knots))
        before = self.basis(x).transpose(0, 1).double()
        ordered = x.sort(dim=0).values
        low, high = ordered[0] - 0.01, ordered[-1] + 0.01
        step = (high - low)[:, None] / self.grid
        knots = low[:, None] + step * torch.arange(-self.degree, self.grid + self.degree + 1).to(x)
        # Mostly quantiles; the uniform share keeps knots apart where samples tie.
        quantiles = ordered[torch.linspace(0, len(x) - 1, self.grid + 1).long()].T
        knots[:, self.degree : -self.degree].lerp_(quantiles, 0.9)
        self.knots.copy_(knots)
        after = self.basis(x).transpose(0, 1).double()
        ridge = 1e-8 * len(x) * torch.eye(after.shape[-1]).to(after)
        change = torch.linalg.solve(after.mT @ after + ridge, after.mT @ before)
        self.coefficients.copy_(change.to(x) @ self.coefficients)

    def export(self) -> Edges:
        weights = to_numpy(self.weights())
        splines = Splines(to_numpy(self.knots.expand(self.inputs, -1)), weights[:, :-1])
        return Edges(
            self.inputs,
            to_numpy(self.bias),
            (splines, Features.base(ACTIVATIONS["silu"], weights[:, -1])),
        )


def build_layers(
    arch: str, widths: Sequence[int], grid: int, degree: int, shared_first: bool
) -> list[Layer]:
    return [
        SplineLayer(inputs, outputs, grid, degree, shared=shared_first and not number)
        if arch == "kan"
        else DenseLayer(inputs, outputs, rectified=number > 0)
        for number, (inputs, outputs) in enumerate(itertools.pairwise(widths))
    ]
