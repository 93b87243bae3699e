"""A program: kernels that each turn earlier values into one new vector.

A kernel fixes its tables, its arithmetic and the order of every sum, so every back end and every
schedule gives the same bits. Sums start from `start` and take the inputs in order.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from kan2c.ir.functions import Function
from kan2c.program.arithmetic import Routine
from kan2c.support.arrays import Float32, Float64, Int32

# Up to here a layer's sums fit in registers, and its own polynomials beat a shared basis.
NARROW_OUTPUTS = 16


@dataclass(frozen=True)
class Vector:
    """One row's worth of values. Number 0 is the input, and kernel n makes number n + 1."""

    number: int
    width: int


# How many times a row runs each routine, or does a bare operation of each named kind.
Work = list[tuple[int, Routine | str]]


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

    @staticmethod
    def _summing(edges: int, edge: Routine) -> Work:
        return [(edges, edge), (edges, "adds")]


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
