"""Picks the float32 kernel for a layer's splines or piecewise polynomials, and fills its tables."""

import numpy as np

from kan2c.ir.piecewise import Piecewise
from kan2c.ir.terms import Splines
from kan2c.program.kernel import NARROW_OUTPUTS, Vector
from kan2c.program.segments import (
    Segments,
    basis_polynomials,
    first_basis,
    locate_segments,
    rounded_up,
)
from kan2c.program.spline_kernels import BaseTerm, Basis, Polynomials, Sparse
from kan2c.support.arrays import Float32, single


def is_sparse(present: np.ndarray) -> bool:
    """Whether listing edges beats whole rows, which SIMD sums the faster the wider they are."""
    return bool(present.mean() <= (0.6 if present.shape[1] <= NARROW_OUTPUTS else 0.25))


def spline_kernel(
    term: Splines | Piecewise,
    present: np.ndarray,
    x: Vector,
    total: Vector | Float32,
    base: BaseTerm | None,
) -> Polynomials | Basis | Sparse:
    degree, coefficients, powers = term.degree, term.coefficients, term.degree + 1
    if isinstance(term, Splines):
        segments = locate_segments(term.knots, degree)
        _, firsts, which = np.unique(term.knots, True, True, axis=0)  # inputs often share a grid
        basis = basis_polynomials(term.knots[firsts], degree, segments.of_inputs(firsts))[which]
        first = first_basis(segments.count, degree)
    else:  # each piece's basis is the powers that it uses
        segments = Segments(rounded_up(term.knots), single(term.origins), None)
        basis = np.eye(powers) * term.polynomials.any(axis=3)[:, :, None]
        first = powers * np.arange(segments.count)
    ends, head = np.argwhere(present), (x, total, segments, degree)
    if sparse := is_sparse(present):
        base = base and BaseTerm(base.values, base.weights[present])
        own = coefficients[ends[:, 0], :, ends[:, 1]]
        if basis.size + own.size < len(ends) * powers * segments.count:
            return Sparse(*head, single(own), single(basis), base, ends)
        basis, coefficients = basis[ends[:, 0]], own[:, :, None]
    elif coefficients.shape[2] > NARROW_OUTPUTS:
        return Basis(*head, single(coefficients), single(basis), base, first)
    # Not a matrix product: BLAS would round differently from one machine to the next.
    products = (basis[..., n, None] * coefficients[:, first + n, None] for n in range(powers))
    polynomials = single(np.asarray(sum(products)))
    if sparse:
        return Sparse(*head, polynomials[..., 0].swapaxes(1, 2), None, base, ends)
    return Polynomials(*head, polynomials, None, base)
