"""Float32 splines, as polynomials of each edge or as coefficients of a shared basis."""

from dataclasses import dataclass

from kan2c.program.arithmetic import Routine
from kan2c.program.program import Sum, Vector, Work
from kan2c.program.routines import dot, polynomial
from kan2c.program.segments import Segments
from kan2c.support.arrays import Float32, Indices


@dataclass(frozen=True, eq=False)
class BaseTerm:
    values: Vector
    weights: Float32  # (inputs, outputs), or one for each listed edge


@dataclass(frozen=True, eq=False)
class _Splines(Sum):
    segments: Segments
    degree: int
    coefficients: Float32
    polynomials: Float32 | None  # a shared basis: (inputs, segments, power, function)
    base: BaseTerm | None

    @property
    def basis(self) -> Routine:
        return polynomial(self.degree)

    @property
    def edge(self) -> Routine:
        if self.polynomials is None:
            return polynomial(self.degree, self.base is not None)
        return dot(self.degree + 1 + (self.base is not None))

    def work(self) -> Work:
        """With a binary search for each input; SIMD code compares with every knot instead."""
        inputs, knots = self.segments.knots.shape
        work: Work = [(inputs * ((knots - 1).bit_length() + 1), "compares")]
        work.append((inputs, self.segments.position))
        if self.polynomials is not None:
            work.append((inputs * (self.degree + 1), self.basis))
        return work + self._summing(self.edges, self.edge)


@dataclass(frozen=True, eq=False)
class Polynomials(_Splines):
    """The fastest form for few outputs. Coefficients are (inputs, segments, power, outputs)."""

    @property
    def stored_pieces(self) -> int:
        return self.edges * self.segments.count


@dataclass(frozen=True, eq=False)
class Basis(_Splines):
    """Each input's non-zero basis values, times rows of (inputs, functions, outputs)."""

    polynomials: Float32
    first: Indices  # (segments,): the coefficient row that goes with function 0

    @property
    def stored_pieces(self) -> int:
        return int(self.coefficients.size)


@dataclass(frozen=True, eq=False)
class Sparse(_Splines):
    """Listed edges. Coefficients are (edges, power, segments), or on a basis (edges, functions)."""

    ends: Indices  # (edges, 2): input and output, sorted by input

    @property
    def edges(self) -> int:
        return len(self.ends)

    @property
    def stored_pieces(self) -> int:
        return self.edges * int(self.coefficients.shape[-1])
