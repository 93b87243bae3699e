"""The terms that an edge may have.

From (rows, inputs), `edge_values` gives (rows, inputs, outputs) and `evaluate` its sum over inputs.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kan2c.arrays import Float64, Indices
from kan2c.network.functions import Function


def _contract(basis: Float64, coefficients: Float64) -> Float64:
    """(rows, inputs, n) with (inputs, n, outputs) gives (rows, outputs)."""
    return basis.reshape(len(basis), -1) @ coefficients.reshape(-1, coefficients.shape[-1])


def _by_edge(basis: Float64, coefficients: Float64) -> Float64:
    return np.asarray((basis.swapaxes(0, 1) @ coefficients).swapaxes(0, 1))


@dataclass(frozen=True, eq=False)
class Splines:
    """B-splines on each input's own knots; zero beyond the outermost knot."""

    knots: Float64  # (inputs, n + degree + 1), never decreasing
    coefficients: Float64  # (inputs, n, outputs)

    @property
    def degree(self) -> int:
        return int(self.knots.shape[1] - self.coefficients.shape[1] - 1)

    @property
    def interval(self) -> tuple[Float64, Float64]:
        """The grid without its extension."""
        return self.knots[:, self.degree], self.knots[:, -self.degree - 1]

    def basis(self, x: Float64) -> Float64:
        """(rows, inputs, n), by Cox and de Boor's recursion.

        As in pykan, one empty span erases the whole function, not only its own half.
        """
        knots, at = self.knots, x[:, :, None]
        values = ((at >= knots[:, :-1]) & (at < knots[:, 1:])).astype(np.float64)
        for d in range(1, self.degree + 1):
            rise = (at - knots[:, : -d - 1]) / (knots[:, d:-1] - knots[:, : -d - 1])
            fall = (knots[:, d + 1 :] - at) / (knots[:, d + 1 :] - knots[:, 1:-d])
            values = np.nan_to_num(rise * values[..., :-1] + fall * values[..., 1:], copy=False)
        return values

    def evaluate(self, x: Float64) -> Float64:
        return _contract(self.basis(x), self.coefficients)

    def edge_values(self, x: Float64) -> Float64:
        return _by_edge(self.basis(x), self.coefficients)

    def scaled(self, scale: Float64) -> Self:
        return replace(self, coefficients=self.coefficients * scale)

    def present(self) -> np.ndarray:
        return np.asarray(self.coefficients.any(axis=1))

    def describe(self) -> str:
        grid = self.coefficients.shape[1] - self.degree
        return f"splines (degree {self.degree}, grid {grid})"


@dataclass(frozen=True, eq=False)
class LayerNorm:
    gain: Float64
    bias: Float64
    epsilon: float

    def evaluate(self, x: Float64) -> Float64:
        spread = np.sqrt(x.var(axis=1, keepdims=True) + self.epsilon)
        return np.asarray((x - x.mean(axis=1, keepdims=True)) / spread * self.gain + self.bias)


@dataclass(frozen=True, eq=False)
class Gaussians:
    """FastKAN's basis, exp(-((z - centre) / width)^2), where z may be layer-normalised."""

    centres: Float64  # (n,)
    width: float
    coefficients: Float64  # (inputs, n, outputs)
    norm: LayerNorm | None

    @property
    def interval(self) -> tuple[Float64, Float64]:
        inputs = len(self.coefficients)
        return np.full(inputs, self.centres.min()), np.full(inputs, self.centres.max())

    def basis(self, x: Float64) -> Float64:
        z = self.norm.evaluate(x) if self.norm else x
        return np.asarray(np.exp(-(((z[:, :, None] - self.centres) / self.width) ** 2)))

    def evaluate(self, x: Float64) -> Float64:
        return _contract(self.basis(x), self.coefficients)

    def edge_values(self, x: Float64) -> Float64:
        return _by_edge(self.basis(x), self.coefficients)

    def scaled(self, scale: Float64) -> Self:
        return replace(self, coefficients=self.coefficients * scale)

    def present(self) -> np.ndarray:
        return np.asarray(self.coefficients.any(axis=1))

    def describe(self) -> str:
        after = ", after layer norm" if self.norm else ""
        return f"{len(self.centres)} Gaussians (width {self.width:.4g}{after})"


@dataclass(frozen=True, eq=False)
class Base:
    """One function of each input, weighted by edge. Alone, it makes a dense layer."""

    function: Function
    weights: Float64  # (inputs, outputs)

    def evaluate(self, x: Float64) -> Float64:
        return self.function(x) @ self.weights

    def edge_values(self, x: Float64) -> Float64:
        return self.function(x)[:, :, None] * self.weights

    def scaled(self, scale: Float64) -> Self:
        return replace(self, weights=self.weights * scale)

    def present(self) -> np.ndarray:
        return np.asarray((self.weights != 0) & (self.function.expression != 0))

    def describe(self) -> str:
        return f"base {self.function.name}"


@dataclass(frozen=True, eq=False)
class Formulas:
    """Edges of the form c f(a x + b) + d, held as arrays rather than one object each."""

    functions: tuple[Function, ...]
    choice: Indices  # (inputs, outputs): an index into `functions`, or -1 for no formula
    parameters: Float64  # (4, inputs, outputs): a, b, c, d

    def evaluate(self, x: Float64) -> Float64:
        rows = max(1, 2**20 // self.choice.size)
        parts = [self.edge_values(x[n : n + rows]).sum(axis=1) for n in range(0, len(x), rows)]
        return np.concatenate(parts)

    def edge_values(self, x: Float64) -> Float64:
        values = np.zeros((len(x), *self.choice.shape))
        for index in np.unique(self.choice[self.choice >= 0]):
            sources, targets = np.nonzero(self.choice == index)
            a, b, c, d = self.parameters[:, sources, targets]
            values[:, sources, targets] = c * self.functions[index](a * x[:, sources] + b) + d
        return values

    def scaled(self, scale: Float64) -> Self:
        a, b, c, d = self.parameters
        return replace(self, parameters=np.stack([a, b, c * scale, d * scale]))

    def present(self) -> np.ndarray:
        return self.choice >= 0

    def describe(self) -> str:
        counts = np.bincount(self.choice[self.choice >= 0], minlength=len(self.functions))
        used = [f"{n} {f.name}" for n, f in zip(counts, self.functions, strict=True) if n]
        return f"formulas ({', '.join(used)})"


Term = Splines | Gaussians | Base | Formulas
