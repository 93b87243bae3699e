"""Layers, and the network that chains them."""

from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kan2c.errors import Kan2cError, listed
from kan2c.ir.functions import ACTIVATIONS
from kan2c.ir.pieces import PiecewiseEdges
from kan2c.ir.staged import Staged
from kan2c.ir.terms import Base, Formulas, Splines, Term
from kan2c.support.arrays import Float64, Indices

# Bounds the (rows, inputs, basis) intermediates of an evaluation.
_VALUES_PER_CHUNK = 1 << 15


@dataclass(frozen=True, eq=False)
class Edges:
    """A KAN layer: each output is its bias plus the sum of its edges' terms."""

    inputs: int
    bias: Float64  # (outputs,)
    terms: tuple[Term, ...]  # at most one of each kind
    covered: Float64 | None = None  # (inputs, 2): the inputs' ranges, once they have been measured

    def __post_init__(self) -> None:
        """Passes look terms up by kind, so they would miss one of another kind, or a second one."""
        kinds = [type(term) for term in self.terms]
        if len(set(kinds).intersection(get_args(Term))) < len(kinds):
            names = listed(kind.__name__ for kind in kinds)
            raise Kan2cError(f"a layer has an unknown or repeated kind of term: {names}.")

    @property
    def outputs(self) -> int:
        return len(self.bias)

    def term[T: Term](self, kind: type[T]) -> T | None:
        return next((term for term in self.terms if isinstance(term, kind)), None)

    @property
    def is_dense(self) -> bool:
        """A layer of an MLP."""
        base = self.term(Base)
        plain = (ACTIVATIONS[name].expression for name in ("identity", "relu"))
        return len(self.terms) == 1 and base is not None and base.function.expression in plain

    def scaled(self, scale: Float64) -> Edges:
        """With each output's edges, or each edge, multiplied; the bias stays."""
        return replace(self, terms=tuple(term.scaled(scale) for term in self.terms))

    def subset(self, inputs: Indices, outputs: Indices) -> Edges:
        terms = tuple(term.subset(inputs, outputs) for term in self.terms)
        covered = None if self.covered is None else self.covered[inputs]
        return Edges(len(inputs), self.bias[outputs], terms, covered)

    def one_hot_values(self) -> tuple[Float64, Float64]:
        """Each edge at 0, and its step from 0 to 1: (inputs, outputs) twice."""
        with np.errstate(all="ignore"):
            idle, active = self.edge_values(np.tile([[0.0], [1.0]], self.inputs))
        return idle, active - idle

    def present(self, besides: tuple[type[Term], ...] = ()) -> np.ndarray:
        """(inputs, outputs): which edges have any term, or any of another kind than `besides`."""
        present = np.zeros((self.inputs, self.outputs), dtype=bool)
        for term in self.terms:
            if not isinstance(term, besides):
                present |= term.present()
        return present

    def varying(self) -> np.ndarray:
        """The same, less edges that are fixed to a constant."""
        varying = self.present(besides=(Formulas,))
        if formulas := self.term(Formulas):
            varying |= formulas.varying()
        return varying

    def evaluate(self, x: Float64) -> Float64:
        y = np.tile(self.bias, (len(x), 1))
        for term in self.terms:
            y += term.evaluate(x)
        return y

    def edge_values(self, x: Float64) -> Float64:
        """(rows, inputs, outputs), without the bias."""
        values = np.zeros((len(x), self.inputs, self.outputs))
        for term in self.terms:
            values += term.edge_values(x)
        return values

    def describe(self) -> str:
        return " + ".join(t.describe() for t in self.terms if t.present().any()) or "constant"


@dataclass(frozen=True, eq=False)
class Affine:
    """scale * x + offset, column by column."""

    scale: Float64
    offset: Float64

    @property
    def inputs(self) -> int:
        return len(self.scale)

    outputs = inputs

    def evaluate(self, x: Float64) -> Float64:
        return x * self.scale + self.offset

    def describe(self) -> str:
        return "scale and offset"


@dataclass(frozen=True, eq=False)
class Products:
    """Each output multiplies the next `arity` inputs; an arity of 1 passes one through."""

    arities: Indices

    @property
    def inputs(self) -> int:
        return int(self.arities.sum())

    @property
    def outputs(self) -> int:
        return len(self.arities)

    def evaluate(self, x: Float64) -> Float64:
        return np.multiply.reduceat(x, np.cumsum(self.arities) - self.arities, axis=1)

    def describe(self) -> str:
        return f"product nodes of arity {', '.join(map(str, self.arities[self.arities > 1]))}"


@dataclass(frozen=True, eq=False)
class Columns:
    """Keeps, reorders or repeats columns."""

    inputs: int
    kept: Indices

    @property
    def outputs(self) -> int:
        return len(self.kept)

    def evaluate(self, x: Float64) -> Float64:
        return x[:, self.kept]

    def describe(self) -> str:
        return f"columns {', '.join(map(str, self.kept))}"


@dataclass(frozen=True, eq=False)
class WithNormalised:
    """The inputs, then their layer norm. FastKAN's edges use both, and so each has one input."""

    gain: Float64
    bias: Float64
    epsilon: float

    @property
    def inputs(self) -> int:
        return len(self.gain)

    @property
    def outputs(self) -> int:
        return 2 * self.inputs

    def evaluate(self, x: Float64) -> Float64:
        spread = np.sqrt(x.var(axis=1, keepdims=True) + self.epsilon)
        return np.hstack([x, (x - x.mean(axis=1, keepdims=True)) / spread * self.gain + self.bias])

    def describe(self) -> str:
        return "the inputs, then their layer norm"


Layer = Edges | PiecewiseEdges | WithNormalised | Affine | Products | Columns | Staged


@dataclass(frozen=True, eq=False)
class Network:
    layers: tuple[Layer, ...]

    @property
    def inputs(self) -> int:
        return self.layers[0].inputs

    @property
    def outputs(self) -> int:
        return self.layers[-1].outputs

    @property
    def staged(self) -> Staged | None:
        """Such a layer is a whole network."""
        return self.layers[0] if isinstance(self.layers[0], Staged) else None

    @property
    def shape(self) -> list[int]:
        """Node counts as pykan gives them, so a product node counts once."""
        widths = [self.inputs]
        for layer in self.layers:
            if isinstance(layer, Edges | PiecewiseEdges | Staged):
                widths.append(layer.outputs)
            elif isinstance(layer, Products):
                widths[-1] = layer.outputs
        return widths

    def evaluate(self, x: np.ndarray, limit: float = np.inf) -> Float64:
        """(rows, inputs) to (rows, outputs) in float64, sharing no arithmetic with the kernels.

        A row comes out as NaN if any value on its way is NaN or larger than `limit`.
        """
        rows = max(
            64, _VALUES_PER_CHUNK // max(layer.inputs + layer.outputs for layer in self.layers)
        )
        y = np.empty((len(x), self.outputs))
        with np.errstate(all="ignore"):
            for start in range(0, len(x), rows):
                values = np.asarray(x[start : start + rows], dtype=np.float64)
                valid = np.ones((len(values), 1), dtype=bool)
                for layer in self.layers:
                    values = layer.evaluate(values)
                    valid &= (np.abs(values) <= limit).all(axis=1, keepdims=True)
                y[start : start + rows] = np.where(valid, values, np.nan)
        return y

    def classify(self, x: np.ndarray) -> Indices:
        """The first of each row's largest outputs, where NaN never wins; in constant memory."""
        parts = np.split(x, range(256, len(x), 256))
        return np.concatenate([np.fmax(self.evaluate(p), -np.inf).argmax(axis=1) for p in parts])

    def evaluate_stream(self, samples: np.ndarray) -> Float64:
        """`evaluate` on each window of `inputs` neighbouring samples."""
        first, *rest = self.layers
        if isinstance(first, Staged):
            return first.evaluate(samples[None].astype(float)).T
        splines = first.term(Splines) if isinstance(first, Edges) else None
        if not (isinstance(first, Edges) and splines and (splines.knots == splines.knots[0]).all()):
            return self.evaluate(sliding_window_view(samples, self.inputs))
        # On one shared grid, each sample's basis serves every window that holds it.
        with np.errstate(all="ignore"):
            basis = replace(splines, knots=splines.knots[:1]).basis(samples[:, None].astype(float))
        others = replace(first, terms=tuple(term for term in first.terms if term is not splines))
        y = Network((others,)).evaluate(sliding_window_view(samples, self.inputs))
        for tap, coefficients in enumerate(splines.coefficients):
            y += basis[tap : tap + len(y), 0] @ coefficients
        return Network(tuple(rest)).evaluate(y) if rest else y

    def evaluate_one_hot(self) -> Float64:
        """(inputs, outputs): the result for each one-hot row, without multiplying them out."""
        first, *rest = self.layers
        if not isinstance(first, Edges):
            raise Kan2cError("an encoder must start with edges.")
        idle, steps = first.one_hot_values()
        # Idle inputs still count, because an edge need not vanish at zero.
        rows: Float64 = first.bias + idle.sum(axis=0) + steps
        return Network(tuple(rest)).evaluate(rows) if rest else rows
