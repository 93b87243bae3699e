"""Float32 splines, as polynomials of each edge or as coefficients of a shared basis."""

from dataclasses import dataclass

from kan2c.program.arithmetic import Routine
from kan2c.program.kernel import Sum, Vector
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


@dataclass(frozen=True, eq=False)
class Polynomials(_Splines):
    """The fastest form for few outputs. Coefficients are (inputs, segments, power, outputs)."""


@dataclass(frozen=True, eq=False)
class Basis(_Splines):
    """Each input's non-zero basis values, times rows of (inputs, functions, outputs)."""

    polynomials: Float32
    first: Indices  # (segments,): the coefficient row that goes with function 0


@dataclass(frozen=True, eq=False)
class Sparse(_Splines):
    """Listed edges. Coefficients are (edges, power, segments), or on a basis (edges, functions)."""

    ends: Indices  # (edges, 2): input and output, sorted by input

    @property
    def edges(self) -> int:
        return len(self.ends)
