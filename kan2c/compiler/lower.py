"""Turns a network into a float32 program that is exact up to rounding."""

import numpy as np

from kan2c.arrays import Float32, Float64
from kan2c.compiler import routines
from kan2c.compiler.program import (
    BaseTerm,
    Basis,
    Dense,
    EdgeList,
    Family,
    Kernel,
    Map,
    Multiply,
    Normalise,
    Polynomials,
    Program,
    Rescale,
    Select,
    Vector,
)
from kan2c.compiler.segments import basis_polynomials, first_basis, locate_segments
from kan2c.errors import Kan2cError
from kan2c.network.functions import X
from kan2c.network.layers import Affine, Columns, Edges, Layer, Network, Products
from kan2c.network.terms import Base, Formulas, Gaussians, Splines

# Up to here a layer's sums fit in registers, and its own polynomials beat a shared basis.
NARROW_OUTPUTS = 16


def lower(network: Network) -> Program:
    builder = _Builder()
    x = Vector(0, network.inputs)
    with np.errstate(all="ignore"):
        for layer in network.layers:
            x = builder.layer(layer, x)
    if not all(np.isfinite(table).all() for kernel in builder.kernels for table in kernel.tables()):
        raise Kan2cError(
            "the model's weights, multiplied by their scales, overflow float32.",
            "Check the scaling options, or train on data of a more moderate size.",
        )
    return Program(network.inputs, tuple(builder.kernels))


def _single(values: Float64) -> Float32:
    return np.ascontiguousarray(values, dtype=np.float32)


class _Builder:
    def __init__(self) -> None:
        self.kernels: list[Kernel] = []

    def add(self, kernel: Kernel) -> Vector:
        self.kernels.append(kernel)
        return Vector(len(self.kernels), kernel.width)

    def layer(self, layer: Layer, x: Vector) -> Vector:
        match layer:
            case Columns(_, kept):
                return self.add(Select(x, kept))
            case Products(arities):
                return self.add(Multiply(x, arities))
            case Affine(scale, offset):
                root = -offset / scale
                origin = _single(np.where(np.abs(root) < 1e30, root, 0))
                rest = offset + origin * scale
                return self.add(Rescale(x, _single(np.column_stack([origin, scale, rest]))))
            case Edges():
                return self.edges(layer, x)

    def edges(self, layer: Edges, x: Vector) -> Vector:
        live = Edges(layer.inputs, layer.bias, tuple(t for t in layer.terms if t.present().any()))
        formulas = live.term(Formulas)
        constants = (formulas.parameters[3] * formulas.present()).sum(axis=0) if formulas else 0
        total: Vector | Float32 = _single(layer.bias + constants)
        base = self.base(term, x) if (term := live.term(Base)) else None
        if splines := live.term(Splines):
            total = self.splines(splines, x, total, base)
        elif base:
            total = self.add(Dense(base.values, total, base.weights))
        if gaussians := live.term(Gaussians):
            total = self.gaussians(gaussians, x, total)
        families = _families(formulas) if formulas else ()
        if families or not isinstance(total, Vector):
            total = self.add(EdgeList(x, total, families))
        return total

    def base(self, base: Base, x: Vector) -> BaseTerm:
        if base.function.expression != X:
            x = self.add(Map(x, routines.activation(base.function), np.empty((1, 0), np.float32)))
        return BaseTerm(x, _single(base.weights))

    def splines(
        self, splines: Splines, x: Vector, start: Vector | Float32, base: BaseTerm | None
    ) -> Vector:
        degree, coefficients = splines.degree, splines.coefficients
        segments = locate_segments(splines.knots, degree)
        basis = basis_polynomials(splines.knots, degree, segments)
        first = first_basis(segments.count, degree)
        if coefficients.shape[2] > NARROW_OUTPUTS:
            kernel = Basis(x, start, segments, _single(basis), first, _single(coefficients), base)
            return self.add(kernel)
        # Not a matrix product: BLAS would round differently from one machine to the next.
        polynomials = sum(
            basis[..., n, None] * coefficients[:, first + n, None] for n in range(degree + 1)
        )
        return self.add(Polynomials(x, start, segments, _single(np.asarray(polynomials)), base))

    def gaussians(self, gaussians: Gaussians, x: Vector, start: Vector | Float32) -> Vector:
        if norm := gaussians.norm:
            parameters = _single(np.column_stack([norm.gain, norm.bias]))
            x = self.add(Normalise(x, parameters, float(np.float32(norm.epsilon))))
        bells = np.column_stack(np.broadcast_arrays(gaussians.centres, 1 / gaussians.width))
        features = self.add(Map(x, routines.GAUSSIAN, _single(bells)))
        weights = gaussians.coefficients.swapaxes(0, 1).reshape(features.width, -1)
        return self.add(Dense(features, start, _single(weights)))


def _families(formulas: Formulas) -> tuple[Family, ...]:
    families = []
    for index, function in enumerate(formulas.functions):
        chosen = (formulas.choice == index) & (formulas.parameters[2] != 0)
        if function.expression != 0 and chosen.any():
            parameters = _single(formulas.parameters[:3, chosen].T)
            families.append(Family(routines.formula(function), np.argwhere(chosen), parameters))
    return tuple(families)
