"""Turns a network into a float32 program that is exact up to rounding."""

from dataclasses import replace
from typing import assert_never

import numpy as np

from kan2c.errors import Kan2cError
from kan2c.ir.functions import SYMBOLIC, X
from kan2c.ir.layers import Affine, Columns, Edges, Layer, Network, Products, WithNormalised
from kan2c.ir.pieces import Pieces, PiecewiseEdges
from kan2c.ir.staged import Staged
from kan2c.ir.terms import Base, Formulas, Gaussians, Splines, Term
from kan2c.program import routines
from kan2c.program.cascade import float_cascade
from kan2c.program.kernels import (
    Columnwise,
    Dense,
    EdgeList,
    Family,
    Map,
    Multiply,
    Normalise,
    Select,
)
from kan2c.program.program import NARROW_OUTPUTS, Kernel, Program, Vector
from kan2c.program.segments import (
    Segments,
    basis_polynomials,
    first_basis,
    locate_segments,
    rounded_up,
)
from kan2c.program.spline_kernels import BaseTerm, Basis, Polynomials, Sparse
from kan2c.support import limits
from kan2c.support.arrays import Float32, Float64, Indices

# A bias, until a kernel has added to it.
_Total = Vector | Float32


def lower(network: Network, literal: bool = False) -> Program:
    """With `literal`, a dense layer keeps even its zeros, as the score counts them."""
    if network.staged:
        return Program(network.inputs, (float_cascade(network.staged),), (0,), streams=True)
    check_size(network)
    builder = _Builder(literal)
    x = Vector(0, network.inputs)
    owners: list[int] = []
    with np.errstate(all="ignore"):
        for number, layer in enumerate(network.layers):
            x = builder.layer(layer, x)
            owners += [number] * (len(builder.kernels) - len(owners))
    if not all(np.isfinite(table).all() for kernel in builder.kernels for table in kernel.tables()):
        raise Kan2cError(
            "the model's weights, multiplied by their scales, overflow float32.",
            "Check the scaling options, or train on data of a more moderate size.",
        )
    return Program(network.inputs, tuple(builder.kernels), tuple(owners))


def check_size(network: Network) -> None:
    """By an upper bound on the float32 tables, before any is made."""
    constants = 0
    for layer in (layer for layer in network.layers if isinstance(layer, Edges)):
        constants += 4 * layer.inputs * layer.outputs * (layer.term(Formulas) is not None)
        constants += sum(term.weights.size for term in layer.terms if isinstance(term, Base))
        if gaussians := layer.term(Gaussians):
            constants += gaussians.coefficients.size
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


class _Builder:
    def __init__(self, literal: bool) -> None:
        self.kernels: list[Kernel] = []
        self.literal = literal

    def add(self, kernel: Kernel) -> Vector:
        self.kernels.append(kernel)
        return Vector(len(self.kernels), kernel.width)

    def select(self, x: Vector, columns: Indices) -> Vector:
        return x if len(columns) == x.width else self.add(Select(x, columns))

    def layer(self, layer: Layer, x: Vector) -> Vector:
        match layer:
            case Columns(_, kept):
                return self.add(Select(x, kept))
            case WithNormalised(gain, bias, epsilon):
                parameters = _single(np.column_stack([gain, bias]))
                return self.add(Normalise(x, parameters, float(np.float32(epsilon))))
            case Products(arities):
                return self.add(Multiply(x, arities, routines.PRODUCT))
            case Affine(scale, offset):
                root = -offset / scale
                origin = _single(np.where(np.abs(root) < 1e30, root, 0))
                parameters = _single(np.column_stack([origin, scale, offset + origin * scale]))
                return self.add(Columnwise(x, routines.AFFINE, parameters))
        assert not isinstance(layer, Staged)
        total = self.edges(layer, x) if isinstance(layer, Edges) else self.piecewise(layer, x)
        return total if isinstance(total, Vector) else self.add(EdgeList(x, total, ()))

    def edges(self, layer: Edges, x: Vector) -> _Total:
        formulas = layer.term(Formulas)
        total: _Total = _single(layer.bias + (formulas.constants if formulas else 0))
        shared: list[Term] = []
        gaussians = None
        for term in layer.terms:
            match term:
                case Splines() | Base():
                    shared += [term] * bool(term.present().any())
                case Gaussians():
                    gaussians = term
                case Formulas():
                    pass
                case _:
                    assert_never(term)
        if shared:
            total = self.splines_and_base(replace(layer, terms=tuple(shared)), x, total)
        if gaussians and gaussians.present().any():
            total = self.gaussians(gaussians, x, total)
        return self.formulas(formulas, x, total) if formulas else total

    def splines_and_base(self, layer: Edges, x: Vector, total: _Total) -> Vector:
        present = layer.present() | (self.literal and layer.is_dense)
        live = np.flatnonzero(present.any(axis=1))
        x, present = self.select(x, live), present[live]
        layer, base = layer.subset(live, np.arange(layer.outputs)), None
        if term := layer.term(Base):
            values = x
            if term.function.expression != X:
                no_parameters = np.empty((1, 0), np.float32)
                values = self.add(Map(x, routines.activation(term.function), no_parameters))
            base = BaseTerm(values, _single(term.weights))
        if splines := layer.term(Splines):
            return self.splines(splines, present, x, total, base)
        assert base
        return self.matrix(base.values, total, base.weights, present, _is_sparse(present))

    def matrix(
        self, x: Vector, total: _Total, weights: np.ndarray, present: np.ndarray, listed: bool
    ) -> Vector:
        if not listed:
            return self.add(Dense(x, total, _single(weights)))
        parameters = _single(weights[present][:, None])
        family = Family(routines.LINE, SYMBOLIC["x"], np.argwhere(present), parameters)
        return self.add(EdgeList(x, total, (family,)))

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
                return self.add(Sparse(*head, _single(own), _single(basis), base, ends))
        elif coefficients.shape[2] > NARROW_OUTPUTS:
            return self.add(Basis(*head, _single(coefficients), _single(basis), base, first))
        if sparse:
            basis, coefficients = basis[ends[:, 0]], own[:, :, None]
        # Not a matrix product: BLAS would round differently from one machine to the next.
        products = (
            basis[..., n, None] * coefficients[:, first + n, None] for n in range(degree + 1)
        )
        polynomials = _single(np.asarray(sum(products)))
        if sparse:
            by_edge = polynomials[..., 0].swapaxes(1, 2)
            return self.add(Sparse(*head, by_edge, None, base, ends))
        return self.add(Polynomials(*head, polynomials, None, base))

    def gaussians(self, gaussians: Gaussians, x: Vector, total: _Total) -> Vector:
        live = np.flatnonzero(gaussians.present().any(axis=1))
        bells = np.column_stack(np.broadcast_arrays(gaussians.centres, 1 / gaussians.width))
        features = self.add(Map(self.select(x, live), routines.GAUSSIAN, _single(bells)))
        weights = gaussians.coefficients[live].swapaxes(0, 1).reshape(features.width, -1)
        return self.matrix(features, total, weights, weights != 0, _is_sparse(weights != 0))

    def formulas(self, formulas: Formulas, x: Vector, total: _Total) -> _Total:
        slopes = formulas.lines[0]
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
            x = self.add(Columnwise(x, routines.HOLD, _single(formulas.bounds)))
        return self.add(EdgeList(x, total, families))

    def piecewise(self, layer: PiecewiseEdges, x: Vector) -> _Total:
        """Stores no piece but the layer's own, and multiplies once for each edge."""
        straight = next((group for group in layer.groups if group.lines.shape[2] == 1), None)
        total: _Total = _single(layer.bias)
        if straight:
            (values, slopes), present = (
                straight.as_matrices(),
                np.zeros((x.width, layer.outputs), bool),
            )
            present[straight.sources, straight.targets] = True
            bias = layer.bias + (values - slopes * straight.middles()).sum(axis=0)
            total = self.matrix(x, _single(bias), slopes, present, listed=not present.all())
        for group in layer.groups:
            if group is not straight:
                total = self.pieces(group, x, total)
        return total

    def pieces(self, group: Pieces, x: Vector, total: _Total) -> Vector:
        live, sources = np.unique(group.sources, return_inverse=True)
        middles = group.middles()[live]
        segments = Segments(rounded_up(group.knots()[live]), _single(middles), None)
        lines = group.lines.copy()
        lines[:, 0] += lines[:, 1] * (segments.origins - middles)[sources]
        ends = np.column_stack([sources, group.targets])
        return self.add(
            Sparse(self.select(x, live), total, segments, 1, _single(lines), None, None, ends)
        )
