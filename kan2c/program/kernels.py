"""The kernels that need no segments. The integer programs use several of them too."""

from dataclasses import dataclass

import numpy as np

from kan2c.ir.functions import Function
from kan2c.program.arithmetic import Routine
from kan2c.program.program import Kernel, Sum, Work
from kan2c.program.routines import (
    INVERSE_SPREAD,
    NORMALISED,
    SQUARED_DEVIATION,
    dot,
)
from kan2c.support.arrays import Float32, Indices, Int32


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
class Dense(Sum):
    weights: Float32  # (inputs, outputs)

    @property
    def edge(self) -> Routine:
        return dot(1)

    @property
    def stored_pieces(self) -> int:
        return self.edges

    def work(self) -> Work:
        return self._summing(self.edges, self.edge)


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
        return [part for f in self.families for part in self._summing(len(f.ends), f.routine)]
