"""The terms that an edge may have.

From (rows, inputs), `edge_values` gives (rows, inputs, outputs) and `evaluate` its sum over inputs.
`scaled` takes a factor for each output, or for each edge.
`check` is the term's part of the verifier.
"""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse

from kan2c.errors import require
from kan2c.ir.functions import SYMBOLIC, Function, X
from kan2c.ir.pieces import Pieces
from kan2c.ir.shapes import indexed, ranged, shaped, within
from kan2c.support import limits
from kan2c.support.arrays import Float64, Indices

_CACHED_VALUES = 1 << 13


class _OnBasis:
    """Edges that weigh basis functions which each input shares."""

    coefficients: Float64  # (inputs, n, outputs)

    def basis(self, x: Float64) -> Float64:
        """(rows, inputs, n)."""
        raise NotImplementedError

    def evaluate(self, x: Float64) -> Float64:
        weights = self.coefficients.reshape(-1, self.coefficients.shape[-1])
        step = max(16, 4 * weights.shape[1], 16 * _CACHED_VALUES // len(weights))
        parts = np.split(x, range(step, len(x), step))
        return np.vstack([self.basis(part).reshape(-1, len(weights)) @ weights for part in parts])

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

    def check(self, inputs: int, outputs: int) -> None:
        shaped("knots", self.knots, inputs, None)
        shaped("coefficients", self.coefficients, inputs, None, outputs)
        within("degree", self.degree, 0, self.coefficients.shape[1] - 1)
        limits.DEGREE.check(self.degree, "a spline")
        require((np.diff(self.knots) >= 0).all(), "the knots are out of order.")

    def evaluate(self, x: Float64) -> Float64:
        """Where rows are a sliding window on one grid, a sample's basis serves all that hold it."""
        slides = len(x) > x.shape[1] > 1 and (self.knots == self.knots[0]).all()
        if not (slides and x[1, 0] == x[0, 1] and np.array_equal(x[1:, :-1], x[:-1, 1:])):
            return super().evaluate(x)
        samples = np.append(x[:, 0], x[-1, 1:])[:, None]
        basis = replace(self, knots=self.knots[:1]).basis(samples)[:, 0]
        return np.asarray(sum(basis[n : n + len(x)] @ c for n, c in enumerate(self.coefficients)))

    def basis(self, x: Float64) -> Float64:
        count = self.coefficients.shape[1]
        values = np.zeros(x.size * count + 1)  # the last takes what lies beyond the knots
        step = max(1, _CACHED_VALUES // x.shape[1])
        for row in range(0, len(x), step):
            first, functions = self._nonzero_basis(x[row : row + step])
            first += count * (row * x.shape[1] + np.arange(first.size)).reshape(first.shape)
            for n, function in enumerate(functions):
                values[np.where(function > 0, first + n, -1)] = function
        return values[:-1].reshape(*x.shape, count)

    @np.errstate(all="ignore")
    def _nonzero_basis(self, x: Float64) -> tuple[Indices, list[Float64]]:
        """The number of the first function that x can reach, and the values from that one on.

        This is Cox and de Boor's recursion. As in pykan, one empty span erases the whole function,
        not only its own half.
        """
        degree, (inputs, count) = self.degree, self.knots.shape
        knots = np.full((inputs, 2 * count + degree + 1), np.nan)
        knots[:, degree + 1 : -count] = self.knots
        starts, flat = np.arange(inputs) * knots.shape[1], knots.ravel()
        at = np.tile(starts, (len(x), 1))
        for step in 2 ** np.arange(count.bit_length())[::-1]:
            at += step * (flat[degree + step :].take(at, mode="clip") <= x)
        near = [flat[n:].take(at) for n in range(2 * degree + 2)]
        values = [np.isfinite(near[degree] + near[degree + 1]).astype(np.float64)]
        for d in range(1, degree + 1):
            rises = [(x - near[j]) / (near[j + d] - near[j]) for j in range(degree - d, degree + 2)]
            pairs = zip(rises, [0, *values], rises[1:], [*values, 0], strict=False)
            # The functions are never negative, so this turns only NaN into zero.
            values = [np.fmax(up * left + (1 - down) * right, 0) for up, left, down, right in pairs]
        return at - starts - degree - 1, values

    def subset(self, inputs: Indices, outputs: Indices) -> Self:
        kept = self.coefficients[inputs][..., outputs]
        return replace(self, knots=self.knots[inputs], coefficients=kept)

    def describe(self) -> str:
        grid = self.coefficients.shape[1] - self.degree
        return f"splines (degree {self.degree}, grid {grid})"


@dataclass(frozen=True, eq=False)
class Features(_OnBasis):
    """f((x - centre) / width) of each input for a few centres, and a matrix."""

    function: Function
    centres: Float64  # (n,)
    widths: Float64  # (n,)
    coefficients: Float64  # (inputs, n, outputs)

    @classmethod
    def base(cls, function: Function, weights: Float64) -> Self:
        """f(x) alone, as in a KAN's base term or a dense layer."""
        return cls(function, np.zeros(1), np.ones(1), weights[:, None])

    @classmethod
    def gaussians(cls, centres: Float64, width: float, coefficients: Float64) -> Self:
        return cls(SYMBOLIC["gaussian"], centres, np.full(len(centres), width), coefficients)

    @property
    def is_base(self) -> bool:
        return (*self.centres, *self.widths) == (0, 1)

    @property
    def weights(self) -> Float64:
        """(inputs, outputs), of a base term."""
        return self.coefficients[:, 0]

    def check(self, inputs: int, outputs: int) -> None:
        require(isinstance(self.function, Function), "a function is damaged.")
        shaped("centres", self.centres, None)
        shaped("widths", self.widths, len(self.centres))
        within("a width", self.widths, 1e-30, 1e30)
        shaped("coefficients", self.coefficients, inputs, len(self.centres), outputs)

    def basis(self, x: Float64) -> Float64:
        x = x[:, :, None]
        return self.function(x if self.is_base else (x - self.centres) / self.widths)

    def evaluate(self, x: Float64) -> Float64:
        return self.function(x) @ self.weights if self.is_base else super().evaluate(x)

    def edge_values(self, x: Float64) -> Float64:
        return self.basis(x) * self.weights if self.is_base else super().edge_values(x)

    def subset(self, inputs: Indices, outputs: Indices) -> Self:
        return replace(self, coefficients=self.coefficients[inputs][..., outputs])

    def present(self) -> np.ndarray:
        return np.asarray(super().present() & (self.function.expression != 0))

    def describe(self) -> str:
        if self.is_base:
            return f"base {self.function.name}"
        return f"{len(self.centres)} {self.function.name} features (width {self.widths.max():.4g})"


@dataclass(frozen=True, eq=False)
class Formulas:
    """Edges of the form c f(a x + b) + d, held as arrays rather than one object each."""

    functions: tuple[Function, ...]
    choice: Indices  # (inputs, outputs): an index into `functions`, or -1 for no formula
    parameters: Float64  # (4, inputs, outputs): a, b, c, d
    # (inputs, 2). Beyond these, a curved formula keeps its last value; a line goes on.
    bounds: Float64 | None = None

    def check(self, inputs: int, outputs: int) -> None:
        require(all(isinstance(f, Function) for f in self.functions), "a function is damaged.")
        indexed("choice", self.choice, -1, len(self.functions) - 1, inputs, outputs)
        shaped("parameters", self.parameters, 4, inputs, outputs)
        ranged("bounds", self.bounds, inputs)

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

    def _held(self, x: Float64) -> Float64:
        return x if self.bounds is None else x.clip(*self.bounds.T)

    def evaluate(self, x: Float64) -> Float64:
        y = np.ascontiguousarray((x @ self.lines[0] + self.constants).T)
        held, step = np.ascontiguousarray(self._held(x).T), max(1, 2**16 // max(1, len(x)))
        for function, sources, targets, parameters in self.families:
            for first in range(0, len(sources), step):
                edges = slice(first, first + step)
                a, b, c, _ = parameters[:, edges, None]
                arguments = held[sources[edges]]
                arguments *= a
                arguments += b
                listed = c[:, 0], targets[edges], np.arange(len(c) + 1)
                y += scipy.sparse.csc_array(listed, (len(y), len(c))) @ function(arguments)
        return y.T

    def edge_values(self, x: Float64) -> Float64:
        values: Float64 = x[:, :, None] * self.lines[0] + self.lines[1]
        held = self._held(x)
        for function, sources, targets, (a, b, c, d) in self.families:
            values[:, sources, targets] = c * function(a * held[:, sources] + b) + d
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

    @functools.cached_property
    def constants(self) -> Float64:
        """(outputs,): what is left if each line is slope * x, and each curve c f(a x + b)."""
        curved = self.present() & ~self.straight()
        return np.asarray((self.lines[1] + curved * self.parameters[3]).sum(axis=0))

    def describe(self) -> str:
        counts = np.bincount(self.choice[self.choice >= 0], minlength=len(self.functions))
        used = [f"{n:,} {f.name}" for n, f in zip(counts, self.functions, strict=True) if n]
        return f"formulas ({', '.join(used)})"


Term = Splines | Features | Formulas | Pieces
