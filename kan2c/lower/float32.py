"""Turns a network into a float32 program that is exact up to rounding."""

from dataclasses import replace
from typing import assert_never

import numpy as np

from kan2c.errors import Kan2cError
from kan2c.ir.functions import SYMBOLIC, Function, X
from kan2c.ir.model import Model
from kan2c.ir.network import Network
from kan2c.ir.nodes import Edges, Gather, Map, Node, Normalise, Reduce
from kan2c.ir.pieces import Pieces
from kan2c.ir.terms import Features, Formulas, Splines
from kan2c.lower.building import Builder, Places, gathered, places_in
from kan2c.lower.filters import filter_weights, fold_taps, make_filter
from kan2c.program import routines
from kan2c.program.arithmetic import Routine
from kan2c.program.kernel import NARROW_OUTPUTS, Vector
from kan2c.program.kernels import Columnwise, Dense, EdgeList, Expand, Family, LayerNorm, Multiply
from kan2c.program.program import Program
from kan2c.program.segments import (
    Segments,
    basis_polynomials,
    first_basis,
    locate_segments,
    rounded_up,
)
from kan2c.program.spline_kernels import BaseTerm, Basis, Polynomials, Sparse
from kan2c.support import limits
from kan2c.support.arrays import Float32, Float64

# A bias, until a kernel has added to it.
_Total = Vector | Float32


def lower(model: Model, literal: bool = False) -> Program:
    """With `literal`, a dense layer keeps even its zeros, as the score counts them."""
    check_size(model.network)
    builder = _Builder(model, literal)
    values = [places_in(builder.vectors[0])]
    with np.errstate(all="ignore"):
        for builder.node, node in enumerate(model.network.nodes):
            values.append(builder.lowered(node, [values[source] for source in node.sources]))
    if not all(np.isfinite(each).all() for k in builder.kernels for each in k.constants()):
        raise Kan2cError(
            "the model's weights, multiplied by their scales, overflow float32.",
            "Check the scaling options, or train on data of a more moderate size.",
        )
    return fold_taps(builder.program(values[-1]))


def check_size(network: Network) -> None:
    """By an upper bound on the float32 tables, before any is made."""
    constants = 0
    for layer in (layer for layer in network.nodes if isinstance(layer, Edges)):
        constants += 4 * layer.inputs * layer.outputs * (layer.term(Formulas) is not None)
        constants += sum(t.coefficients.size for t in layer.terms if isinstance(t, Features))
        if splines := layer.term(Splines):
            powers = splines.degree + 1
            each = 2 * layer.outputs if layer.outputs <= NARROW_OUTPUTS else powers
            constants += splines.coefficients.size + splines.knots.size * (2 + powers * each)
    limits.CONSTANTS.check(constants, "its float32 source")


def _single(values: Float64) -> Float32:
    return np.ascontiguousarray(values, dtype=np.float32)


def _is_sparse(present: np.ndarray) -> bool:
    """Whether listing edges beats whole rows, which SIMD sums the faster the wider they are."""
    return bool(present.mean() <= (0.6 if present.shape[1] <= NARROW_OUTPUTS else 0.25))


class _Builder(Builder):
    def __init__(self, model: Model, literal: bool) -> None:
        super().__init__(model)
        self.literal = literal

    def lowered(self, node: Node, sources: list[Places]) -> Places:
        x = sources[0]
        match node:
            case Gather():
                return gathered(node, sources)
            case Edges():
                y = self.edges(node, x)
            case Map(scale, offset, function):
                x = self.activated(x, function)
                if not node.is_scaled:
                    return x
                root = -offset / scale
                origin = _single(np.where(np.abs(root) < 1e30, root, 0))
                parameters = _single(np.column_stack([origin, scale, offset + origin * scale]))
                y = self.append(Columnwise(self.picked(x), routines.AFFINE, parameters))
            case Reduce(arities):
                y = self.append(Multiply(self.picked(x), arities, routines.PRODUCT))
            case Normalise(gain, bias, epsilon):
                parameters = _single(np.column_stack([gain, bias]))
                y = self.append(LayerNorm(self.picked(x), parameters, float(np.float32(epsilon))))
            case _:
                assert_never(node)
        return places_in(y)

    def activated(self, x: Places, function: Function) -> Places:
        if function.expression == X:
            return x
        return self.expanded(x, routines.activation(function), np.empty((1, 0)))

    def expanded(self, x: Places, routine: Routine, parameters: Float64) -> Places:
        """Where lags repeat a column, its function is taken once, before them."""
        source = self.only_vector(x)
        if not (source and source.width < len(x) and x[:, 2].any()):
            x = places_in(source := self.picked(x))
        y = self.append(Expand(source, routine, _single(parameters)))
        shifts = [[y.number - source.number, n * source.width, 0] for n in range(len(parameters))]
        return np.vstack([x + shift for shift in shifts])

    def edges(self, layer: Edges, x: Places) -> Vector:
        if not self.literal and (weights := filter_weights(layer, x)) is not None:
            parts = _single(layer.bias), _single(weights), routines.TAP
            return self.append(make_filter(self, x, *parts, self.coded))
        constants = (t.constants for t in layer.terms if isinstance(t, Formulas | Pieces))
        total: _Total = _single(layer.bias + sum(constants))
        terms = [term for term in layer.terms if term.present().any()]
        if shared := tuple(term for term in terms if term in (layer.term(Splines), layer.base)):
            total = self.splines_and_base(replace(layer, terms=shared), x, total)
        for term in terms:
            match term:
                case Splines():
                    pass
                case Features():
                    total = total if term in shared else self.features(term, x, total)
                case Formulas():
                    total = self.formulas(term, x, total)
                case Pieces():
                    total = self.pieces(term, x, total)
                case _:
                    assert_never(term)
        if isinstance(total, Vector):
            return total
        return self.append(EdgeList(self.vectors[0], total, ()))

    def splines_and_base(self, layer: Edges, x: Places, total: _Total) -> Vector:
        present = layer.present() | (self.literal and layer.is_dense)
        live = np.flatnonzero(present.any(axis=1))
        x, present = x[live], present[live]
        layer, base = layer.subset(live, np.arange(layer.outputs)), None
        if term := layer.base:
            base = BaseTerm(self.picked(self.activated(x, term.function)), _single(term.weights))
        if splines := layer.term(Splines):
            return self.splines(splines, present, self.picked(x), total, base)
        assert base
        return self.matrix(base.values, total, base.weights, present, _is_sparse(present))

    def matrix(
        self, x: Vector, total: _Total, weights: np.ndarray, present: np.ndarray, listed: bool
    ) -> Vector:
        if not listed:
            return self.append(Dense(x, total, _single(weights)))
        parameters = _single(weights[present][:, None])
        family = Family(routines.LINE, SYMBOLIC["x"], np.argwhere(present), parameters)
        return self.append(EdgeList(x, total, (family,)))

    def splines(
        self, splines: Splines, present: np.ndarray, x: Vector, total: _Total, base: BaseTerm | None
    ) -> Vector:
        degree, coefficients = splines.degree, splines.coefficients
        segments = locate_segments(splines.knots, degree)
        basis = basis_polynomials(splines.knots, degree, segments)
        first = first_basis(segments.count, degree)
        ends, head = np.argwhere(present), (x, total, segments, degree)
        if sparse := _is_sparse(present):
            base = base and BaseTerm(base.values, base.weights[present])
            own = coefficients[ends[:, 0], :, ends[:, 1]]
            if basis.size + own.size < len(ends) * (degree + 1) * segments.count:
                return self.append(Sparse(*head, _single(own), _single(basis), base, ends))
        elif coefficients.shape[2] > NARROW_OUTPUTS:
            return self.append(Basis(*head, _single(coefficients), _single(basis), base, first))
        if sparse:
            basis, coefficients = basis[ends[:, 0]], own[:, :, None]
        # Not a matrix product: BLAS would round differently from one machine to the next.
        products = (
            basis[..., n, None] * coefficients[:, first + n, None] for n in range(degree + 1)
        )
        polynomials = _single(np.asarray(sum(products)))
        if sparse:
            by_edge = polynomials[..., 0].swapaxes(1, 2)
            return self.append(Sparse(*head, by_edge, None, base, ends))
        return self.append(Polynomials(*head, polynomials, None, base))

    def features(self, term: Features, x: Places, total: _Total) -> Vector:
        live = np.flatnonzero(term.present().any(axis=1))
        parameters = np.column_stack([term.centres, 1 / term.widths])
        features = self.picked(self.expanded(x[live], routines.feature(term.function), parameters))
        weights = term.coefficients[live].swapaxes(0, 1).reshape(features.width, -1)
        return self.matrix(features, total, weights, weights != 0, _is_sparse(weights != 0))

    def formulas(self, formulas: Formulas, places: Places, total: _Total) -> _Total:
        x, slopes = self.picked(places), formulas.lines[0]
        if slopes.any():
            listed = _is_sparse(slopes != 0) or slopes.size <= EdgeList.SPELLED_OUT
            total = self.matrix(x, total, slopes, slopes != 0, listed)
        families = tuple(
            Family(
                routines.formula(function),
                function,
                np.column_stack([sources, targets])[c != 0],
                _single(np.column_stack([a, b, c])[c != 0]),
            )
            for function, sources, targets, (a, b, c, _) in formulas.families
            if function.expression != 0 and c.any()
        )
        if not families:
            return total
        if formulas.bounds is not None:
            x = self.append(Columnwise(x, routines.HOLD, _single(formulas.bounds)))
        return self.append(EdgeList(x, total, families))

    def pieces(self, group: Pieces, x: Places, total: _Total) -> Vector:
        """Stores no piece but the term's own, and multiplies once for each edge."""
        if group.lines.shape[2] == 1:
            slopes, present = group.as_matrices()[1], group.present()
            return self.matrix(self.picked(x), total, slopes, present, listed=not present.all())
        live, sources = np.unique(group.sources, return_inverse=True)
        middles = group.middles()[live]
        segments = Segments(rounded_up(group.knots()[live]), _single(middles), None)
        lines = group.lines.copy()
        lines[:, 0] += lines[:, 1] * (segments.origins - middles)[sources]
        ends = np.column_stack([sources, group.targets])
        return self.append(
            Sparse(self.picked(x[live]), total, segments, 1, _single(lines), None, None, ends)
        )
