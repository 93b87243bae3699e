"""The kernels that need no segments. The integer programs use several of them too."""

from dataclasses import dataclass

import numpy as np

from kan2c.ir.functions import Function
from kan2c.program.arithmetic import Routine
from kan2c.program.kernel import Kernel, Sum, Vector
from kan2c.program.routines import (
    dot,
)
from kan2c.support.arrays import Float32, Indices, Int32

_LEAST_PERIOD = 16  # so that vectors are full


@dataclass(frozen=True, eq=False)
class Select(Kernel):
    columns: Indices

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def is_slice(self) -> bool:
        return bool((np.diff(self.columns) == 1).all())


@dataclass(frozen=True, eq=False)
class Join(Kernel):
    """x and then the others, each through its routine."""

    others: tuple[Vector, ...]
    routines: tuple[Routine, ...]

    @property
    def width(self) -> int:
        return sum(source.width for source in self.sources())


@dataclass(frozen=True, eq=False)
class Columnwise(Kernel):
    """`routine(x, *row)`, with a row of parameters for each column."""

    routine: Routine
    parameters: Float32 | Int32  # (period, n): they repeat along x

    @classmethod
    def of(cls, x: Vector, routine: Routine, parameters: Float32 | Int32) -> Columnwise:
        """Where a channel's parameters come again at each position, few copies are kept."""
        for period in (n for n in range(_LEAST_PERIOD, x.width // 2 + 1) if not x.width % n):
            if np.array_equal(parameters[period:], parameters[:-period]):
                return cls(x, routine, parameters[:period])
        return cls(x, routine, parameters)


@dataclass(frozen=True, eq=False)
class Expand(Kernel):
    """`routine(x, *row)` over all of x, for each result of each row of `parameters` in turn."""

    routine: Routine
    parameters: Float32  # (copies, n)

    @property
    def width(self) -> int:
        return self.x.width * len(self.parameters) * len(self.routine.results)


@dataclass(frozen=True, eq=False)
class LayerNorm(Kernel):
    parameters: Float32  # (inputs, 2): gain and offset
    epsilon: float


@dataclass(frozen=True, eq=False)
class Combine(Kernel):
    """Each output is the next `arity` inputs, combined by the routine from the left."""

    arities: Indices
    routine: Routine

    @property
    def width(self) -> int:
        return len(self.arities)


@dataclass(frozen=True, eq=False)
class Dense(Sum):
    weights: Float32  # (inputs, outputs)

    @property
    def edge(self) -> Routine:
        return dot(1)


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
    def edges(self) -> int:
        return sum(len(family.ends) for family in self.families)

    @property
    def is_spelled_out(self) -> bool:
        return self.edges <= self.SPELLED_OUT
