"""What the words between kernels stand for, and the list of kernels that grows as they are read."""

from dataclasses import dataclass, replace

import numpy as np

from kan2c.program import integer_routines as routines
from kan2c.program.integer_kernels import LARGEST_NODE, Pack, Window
from kan2c.program.integer_routines import CODE_BITS, Width
from kan2c.program.kernels import Columnwise, Select
from kan2c.program.program import Kernel, Vector
from kan2c.support.arrays import Float64, Indices

CODE = Width(CODE_BITS, within=True)
_MOST_ZOOM = 128


@dataclass(frozen=True, eq=False)
class Span:
    """Each column's real range. The lowest word stands for centre - half; half may be negative."""

    centre: Float64
    half: Float64

    @classmethod
    def between(cls, low: Float64, high: Float64) -> Span:
        return cls((low + high) / 2, (high - low) / 2)

    def __getitem__(self, columns: Indices) -> Span:
        return Span(self.centre[columns], self.half[columns])

    def scaled(self, scale: Float64, offset: Float64) -> Span:
        return Span(self.centre * scale + offset, self.half * scale)

    def around_zero(self, common: bool = False) -> Span:
        sizes = np.abs(self.centre) + np.abs(self.half) + 1e-300
        return Span(0 * sizes, np.full_like(sizes, sizes.max()) if common else sizes)


@dataclass(frozen=True, eq=False)
class Words:
    """A layer's inputs, as columns of a vector. No kernel has picked them out yet."""

    vector: Vector
    columns: Indices
    width: Width
    span: Span
    lags: Indices | None = None  # in a stream: how many rows ago each was

    def __getitem__(self, kept: Indices) -> Words:
        lags = None if self.lags is None else self.lags[kept]
        return replace(self, columns=self.columns[kept], span=self.span[kept], lags=lags)

    @property
    def step(self) -> Float64:
        return np.asarray(self.span.half / 2.0 ** (self.width.bits - 1))


class Builder:
    def __init__(self) -> None:
        self.kernels: list[Kernel] = []

    def add(self, kernel: Kernel, width: Width, span: Span) -> Words:
        return Words(self.append(kernel), np.arange(kernel.width), width, span)

    def append(self, kernel: Kernel) -> Vector:
        self.kernels.append(kernel)
        return Vector(len(self.kernels), kernel.width)

    def packed(self, x: Words, fields: int, bits: int, signed: bool) -> Vector:
        """The last word is filled up with repeats."""
        x = x[np.minimum(np.arange(-(-len(x.columns) // fields) * fields), len(x.columns) - 1)]
        parts = routines.feature(x.width, bits, signed), routines.join(fields, signed), x.columns
        if x.lags is None:
            return self.append(Pack(x.vector, *parts))
        return self.append(Window(x.vector, *parts, x.lags))

    def picked(self, x: Words) -> Words:
        """In a vector of their own."""
        columns = np.arange(len(x.columns))
        if x.lags is not None:
            return Words(self.packed(x, 1, CODE_BITS, signed=True), columns, CODE, x.span)
        if np.array_equal(x.columns, np.arange(x.vector.width)):
            return x
        return self.add(Select(x.vector, x.columns), x.width, x.span)

    def rescaled(self, x: Words, wanted: Span) -> Words:
        """Codes for about the `wanted` span; the result says which exactly."""
        x = self.picked(x)
        half = np.maximum(wanted.half, np.abs(x.span.half) / _MOST_ZOOM)
        zoom, shift = x.span.half / half, (x.span.centre - wanted.centre) / half
        bits = max(0, int(np.log2(LARGEST_NODE / max(1, np.abs([zoom, shift]).max()))))
        gains = np.rint(zoom * 2**bits)
        enlarged = np.abs(zoom) > 1
        half[enlarged] = x.span.half[enlarged] * 2**bits / gains[enlarged]
        offsets = ((x.span.centre - wanted.centre) / half * 2 ** (CODE_BITS - 1) + 0.5) * 2**bits
        parameters = np.column_stack([gains, offsets.clip(1 - 2**30, 2**30 - 1)]).astype(np.int32)
        kernel = Columnwise(x.vector, routines.rescale(x.width, bits), parameters)
        return self.add(kernel, CODE, Span(wanted.centre, half))
