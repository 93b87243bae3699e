"""The terms that an edge may have.

From (rows, inputs), `edge_values` gives (rows, inputs, outputs) and `evaluate` its sum over inputs.
`scaled` takes a factor for each output, or for each edge.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kan2c.arrays import Float64, Indices
from kan2c.network.functions import Function, X


class _OnBasis:
    """Edges that weigh basis functions which each input shares."""

    coefficients: Float64  # (inputs, n, outputs)

    def basis(self, x: Float64) -> Float64:
        """(rows, inputs, n)."""
        raise NotImplementedError

    def evaluate(self, x: Float64) -> Float64:
        weights = self.coefficients.reshape(-1, self.coefficients.shape[-1])
        return self.basis(x).reshape(len(x), -1) @ weights

    def edge_values(self, x: Float64) -> Float64:
        return np.asarray((self.basis(x).swapaxes(0, 1) @ self.coefficients).swapaxes(0, 1))

    def scaled(self, scale: Float64) -> Self:
        return replace(self, coefficients=self.coefficients * scale[..., None, :])  # type: ignore[type-var]

    def present(self) -> np.ndarray:
        return np.asarray(self.coefficients.any(axis=1))


@dataclass(frozen=True, eq=False)
class Splines(_OnBasis):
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

    @np.errstate(all="ignore")
    def basis(self, x: Float64) -> Float64:
        """By Cox and de Boor's recursion.

        As in pykan, one empty span erases the whole function, not only its own half.
        """
        knots, at = self.knots, x[:, :, None]
        values = ((at >= knots[:, :-1]) & (at < knots[:, 1:])).astype(np.float64)
        for d in range(1, self.degree + 1):
            rise = (at - knots[:, : -d - 1]) / (knots[:, d:-1] - knots[:, : -d - 1])
            fall = (knots[:, d + 1 :] - at) / (knots[:, d + 1 :] - knots[:, 1:-d])
            values = np.nan_to_num(rise * values[..., :-1] + fall * values[..., 1:], copy=False)
        return values

    def subset(self, inputs: Indices, outputs: Indices) -> Self:
        kept = self.coefficients[inputs][..., outputs]
        return replace(self, knots=self.knots[inputs], coefficients=kept)

    def describe(self) -> str:
        grid = self.coefficients.shape[1] - self.degree
        return f"splines (degree {self.degree}, grid {grid})"


@dataclass(frozen=True, eq=False)
class Gaussians(_OnBasis):
    """FastKAN's basis, exp(-((x - centre) / width)^2)."""

    centres: Float64  # (n,)
    width: float
    coefficients: Float64  # (inputs, n, outputs)

    @property
    def interval(self) -> tuple[Float64, Float64]:
        inputs = len(self.coefficients)
        return np.full(inputs, self.centres.min()), np.full(inputs, self.centres.max())

    def basis(self, x: Float64) -> Float64:
        return np.asarray(np.exp(-(((x[:, :, None] - self.centres) / self.width) ** 2)))

    def subset(self, inputs: Indices, outputs: Indices) -> Self:
        return replace(self, coefficients=self.coefficients[inputs][..., outputs])

    def describe(self) -> str:
        return f"{len(self.centres)} Gaussians (width {self.width:.4g})"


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

    def subset(self, inputs: Indices, outputs: Indices) -> Self:
        return replace(self, weights=self.weights[inputs][:, outputs])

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
    # (inputs, 2). Beyond these, a curved formula keeps its last value; a line goes on.
    bounds: Float64 | None = None

    def straight(self) -> np.ndarray:
        """(inputs, outputs): which edges are lines."""
        return np.isin(self.choice, [n for n, f in enumerate(self.functions) if f.expression == X])

    @functools.cached_property
    def families(self) -> list[tuple[Function, Indices, Indices, Float64]]:
        """For each curved function in use: its edges' inputs, outputs and (4, edges) parameters."""
        families = []
        for index in np.unique(self.choice[self.present() & ~self.straight()]):
            sources, targets = np.nonzero(self.choice == index)
            families.append(
                (self.functions[index], sources, targets, self.parameters[:, sources, targets])
            )
        return families

    @functools.cached_property
    def lines(self) -> tuple[Float64, Float64]:
        """Slopes and intercepts, (inputs, outputs); zero where an edge is no line."""
        a, b, c, d = self.parameters * self.straight()
        return a * c, b * c + d

    def _curves(self, x: Float64) -> Iterator[tuple[Indices, Indices, Float64]]:
        held = x if self.bounds is None else x.clip(*self.bounds.T)
        for function, sources, targets, (a, b, c, d) in self.families:
            yield sources, targets, c * function(a * held[:, sources] + b) + d

    def evaluate(self, x: Float64) -> Float64:
        slopes, intercepts = self.lines
        y: Float64 = x @ slopes + intercepts.sum(axis=0)
        rows = max(1, 2**17 // max((len(family[1]) for family in self.families), default=1))
        for first in range(0, len(x), rows):
            part = y[first : first + rows]
            for _, targets, values in self._curves(x[first : first + rows]):
                places = np.arange(len(part))[:, None] * y.shape[1] + targets
                part += np.bincount(places.ravel(), values.ravel(), part.size).reshape(part.shape)
        return y

    def edge_values(self, x: Float64) -> Float64:
        values: Float64 = x[:, :, None] * self.lines[0] + self.lines[1]
        for sources, targets, curves in self._curves(x):
            values[:, sources, targets] = curves
        return values

    def scaled(self, scale: Float64) -> Self:
        a, b, c, d = self.parameters
        parameters = np.stack([a, b, c * scale, d * scale])
        return replace(self, choice=np.where(scale == 0, -1, self.choice), parameters=parameters)

    def subset(self, inputs: Indices, outputs: Indices) -> Self:
        return replace(
            self,
            choice=self.choice[inputs][:, outputs],
            parameters=self.parameters[:, inputs][..., outputs],
            bounds=None if self.bounds is None else self.bounds[inputs],
        )

    def present(self) -> np.ndarray:
        return self.choice >= 0

    def varying(self) -> np.ndarray:
        zeros = [n for n, function in enumerate(self.functions) if function.expression == 0]
        return np.asarray(self.present() & ~np.isin(self.choice, zeros) & (self.parameters[2] != 0))

    def constants(self) -> Float64:
        """(outputs,): what is left if each line is slope * x, and each curve c f(a x + b)."""
        curved = self.present() & ~self.straight()
        return np.asarray((self.lines[1] + curved * self.parameters[3]).sum(axis=0))

    def describe(self) -> str:
        counts = np.bincount(self.choice[self.choice >= 0], minlength=len(self.functions))
        used = [f"{n:,} {f.name}" for n, f in zip(counts, self.functions, strict=True) if n]
        return f"formulas ({', '.join(used)})"


Term = Splines | Gaussians | Base | Formulas
