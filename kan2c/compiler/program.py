"""A program: kernels that each turn earlier values into one new vector.

A kernel fixes its tables, its arithmetic and the order of every sum, so every back end and every
schedule gives the same bits. Sums start from `start` and take the inputs in order.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from kan2c.arrays import Float32, Float64, Indices, Int32
from kan2c.compiler.arithmetic import Routine
from kan2c.compiler.routines import (
    INVERSE_SPREAD,
    NORMALISED,
    SQUARED_DEVIATION,
    dot,
    polynomial,
)
from kan2c.compiler.segments import Segments
from kan2c.network.functions import Function


@dataclass(frozen=True)
class Vector:
    """One row's worth of values. Number 0 is the input, and kernel n makes number n + 1."""

    number: int
    width: int


# How many times a row runs each routine, or does a bare operation of each named kind.
Work = list[tuple[int, Routine | str]]


def _locating(segments: Segments) -> Work:
    """A binary search for each input; SIMD code compares with every knot instead."""
    inputs, knots = segments.knots.shape
    return [(inputs * ((knots - 1).bit_length() + 1), "compares"), (inputs, segments.position)]


def _summing(edges: int, edge: Routine) -> Work:
    return [(edges, edge), (edges, "adds")]


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for item in value:
            yield from _leaves(item)
    elif is_dataclass(value) and not isinstance(value, Vector | Routine | Function):
        yield from _leaves(tuple(getattr(value, field.name) for field in fields(value)))
    else:
        yield value


@dataclass(frozen=True, eq=False)
class Kernel:
    x: Vector

    @property
    def width(self) -> int:
        """Of the result."""
        return self.x.width

    @property
    def stored_pieces(self) -> int:
        """Pieces of edges in the tables: a polynomial, a weighted basis function or a formula."""
        return 0

    def sources(self) -> list[Vector]:
        """x, then the start and the base values where the kernel reads them."""
        return [leaf for leaf in _leaves(self) if isinstance(leaf, Vector)]

    def tables(self) -> list[np.ndarray]:
        return [leaf for leaf in _leaves(self) if isinstance(leaf, np.ndarray)]

    def work(self) -> Work:
        raise NotImplementedError

    def routines(self) -> list[Routine]:
        return [part for _, part in self.work() if isinstance(part, Routine)]

    def operations(self) -> Counter[str]:
        """Arithmetic for one row, by kind."""
        total: Counter[str] = Counter()
        for count, part in self.work():
            each = Counter([part]) if isinstance(part, str) else part.operations()
            total.update({kind: count * n for kind, n in each.items()})
        return total


@dataclass(frozen=True, eq=False)
class Select(Kernel):
    columns: Indices

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def is_slice(self) -> bool:
        return bool((np.diff(self.columns) == 1).all())

    def work(self) -> Work:
        return []


@dataclass(frozen=True, eq=False)
class Columnwise(Kernel):
    """`routine(x, *row)`, with a row of parameters for each column."""

    routine: Routine
    parameters: Float32 | Int32  # (width, n)

    def work(self) -> Work:
        return [(self.width, self.routine)]


@dataclass(frozen=True, eq=False)
class Map(Kernel):
    """`routine(x, *row)` over all of x, for one row of `parameters` after another."""

    routine: Routine
    parameters: Float32  # (copies, n)

    @property
    def width(self) -> int:
        return self.x.width * len(self.parameters)

    def work(self) -> Work:
        return [(self.width, self.routine)]


@dataclass(frozen=True, eq=False)
class Normalise(Kernel):
    """x, then its layer norm."""

    parameters: Float32  # (inputs, 2): gain and offset
    epsilon: float

    @property
    def width(self) -> int:
        return 2 * self.x.width

    def work(self) -> Work:
        return [
            *((2 * self.x.width, "adds"), (1, "divides")),
            *((self.x.width, SQUARED_DEVIATION), (self.x.width, "adds"), (1, INVERSE_SPREAD)),
            (self.x.width, NORMALISED),
        ]


@dataclass(frozen=True, eq=False)
class Multiply(Kernel):
    """Each output is the product of the next `arity` inputs."""

    arities: Indices
    routine: Routine

    @property
    def width(self) -> int:
        return len(self.arities)

    def work(self) -> Work:
        return [(self.x.width - self.width, self.routine)]


@dataclass(frozen=True, eq=False)
class Sum(Kernel):
    """A kernel that adds edges to a bias, or to an earlier kernel's result."""

    start: Vector | Float32 | Int32

    @property
    def width(self) -> int:
        return self.start.width if isinstance(self.start, Vector) else len(self.start)

    @property
    def carries(self) -> bool:
        return isinstance(self.start, Vector)

    @property
    def edges(self) -> int:
        return self.x.width * self.width


@dataclass(frozen=True, eq=False)
class Dense(Sum):
    weights: Float32  # (inputs, outputs)

    @property
    def edge(self) -> Routine:
        return dot(1)

    @property
    def stored_pieces(self) -> int:
        return self.edges

    def work(self) -> Work:
        return _summing(self.edges, self.edge)


@dataclass(frozen=True, eq=False)
class BaseTerm:
    values: Vector
    weights: Float32  # (inputs, outputs)


@dataclass(frozen=True, eq=False)
class Polynomials(Sum):
    """Splines as a polynomial for each edge and segment: the fastest form for few outputs."""

    segments: Segments
    coefficients: Float32  # (inputs, segments, power, outputs)
    base: BaseTerm | None

    @property
    def degree(self) -> int:
        return int(self.coefficients.shape[2] - 1)

    @property
    def edge(self) -> Routine:
        return polynomial(self.degree, self.base is not None)

    @property
    def stored_pieces(self) -> int:
        return self.edges * self.segments.count

    def work(self) -> Work:
        return _locating(self.segments) + _summing(self.edges, self.edge)


@dataclass(frozen=True, eq=False)
class Basis(Sum):
    """Splines as each input's degree + 1 non-zero basis values times rows of coefficients."""

    segments: Segments
    polynomials: Float32  # (inputs, segments, power, function)
    first: Indices  # (segments,): the coefficient row that goes with function 0
    coefficients: Float32  # (inputs, functions, outputs)
    base: BaseTerm | None

    @property
    def degree(self) -> int:
        return int(self.polynomials.shape[2] - 1)

    @property
    def basis(self) -> Routine:
        return polynomial(self.degree)

    @property
    def edge(self) -> Routine:
        return dot(self.degree + 1 + (self.base is not None))

    @property
    def stored_pieces(self) -> int:
        return int(self.coefficients.size)

    def work(self) -> Work:
        basis: Work = [(self.x.width * (self.degree + 1), self.basis)]
        return _locating(self.segments) + basis + _summing(self.edges, self.edge)


@dataclass(frozen=True, eq=False)
class Sparse(Sum):
    """Listed edges in either form: their own polynomials, or coefficients of a shared basis."""

    segments: Segments
    ends: Indices  # (edges, 2): input and output, sorted by input
    coefficients: Float32  # (edges, power, segments), or with a basis (edges, functions)
    polynomials: Float32 | None  # the basis, as in `Basis`
    base: BaseTerm | None  # with a weight for each edge

    @property
    def edges(self) -> int:
        return len(self.ends)

    @property
    def degree(self) -> int:
        if self.polynomials is None:
            return int(self.coefficients.shape[1] - 1)
        return int(self.polynomials.shape[2] - 1)

    @property
    def basis(self) -> Routine:
        return polynomial(self.degree)

    @property
    def edge(self) -> Routine:
        if self.polynomials is None:
            return polynomial(self.degree, self.base is not None)
        return dot(self.degree + 1 + (self.base is not None))

    @property
    def stored_pieces(self) -> int:
        return self.edges * int(self.coefficients.shape[-1])

    def work(self) -> Work:
        basis: Work = [(self.x.width * (self.degree + 1), self.basis)] * (
            self.polynomials is not None
        )
        return _locating(self.segments) + basis + _summing(self.edges, self.edge)


@dataclass(frozen=True, eq=False)
class Family:
    """Edges that share a routine, in the order in which they are added."""

    routine: Routine
    function: Function
    ends: Indices  # (edges, 2): input and output
    parameters: Float32  # (edges, n): what the routine takes after x


@dataclass(frozen=True, eq=False)
class EdgeList(Sum):
    families: tuple[Family, ...]

    SPELLED_OUT = 32  # up to this many edges are written as their formulas, not as a table

    @property
    def stored_pieces(self) -> int:
        return sum(len(family.ends) for family in self.families)

    def work(self) -> Work:
        return [part for f in self.families for part in _summing(len(f.ends), f.routine)]


@dataclass(frozen=True, eq=False)
class Scaling:
    """An integer stands for integer * scale + offset. There is one of each, or one a column."""

    type: str
    scale: Float32
    offset: Float32

    @property
    def ends(self) -> tuple[int, int]:
        return int(np.iinfo(self.type).min), int(np.iinfo(self.type).max)

    def real_range(self, columns: int) -> Float64:
        """(columns, 2)."""
        ends = np.outer(self.scale.astype(float), self.ends) + self.offset[:, None]
        return np.broadcast_to(ends, (columns, 2))


@dataclass(frozen=True, eq=False)
class Program:
    inputs: int
    kernels: tuple[Kernel, ...]  # the last makes the output
    layers: tuple[int, ...]  # the network's layer that each kernel belongs to
    reads: Scaling | None = None  # in an integer program
    writes: Scaling | None = None
    streams: bool = False  # a row is the newest sample, and the kernels remember earlier ones

    @property
    def precision(self) -> str:
        return self.reads.type if self.reads else "float32"

    @property
    def history(self) -> int:
        """In a stream: the samples before the newest that a result depends on."""
        return max(getattr(kernel, "history", 0) for kernel in self.kernels)

    def kernels_of(self, layer: int) -> list[Kernel]:
        return [kernel for kernel, n in zip(self.kernels, self.layers, strict=True) if n == layer]

    @property
    def outputs(self) -> int:
        return self.kernels[-1].width

    def operations(self) -> Counter[str]:
        return sum((kernel.operations() for kernel in self.kernels), Counter())
