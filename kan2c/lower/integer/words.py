"""What the words between integer kernels stand for."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kan2c.ir.nodes import Gather
from kan2c.lower import building
from kan2c.lower.building import Places, places_in
from kan2c.program import integer_routines as routines
from kan2c.program.arithmetic import Routine
from kan2c.program.integer_kernels import LARGEST_NODE, Pack
from kan2c.program.integer_routines import CODE_BITS, Width
from kan2c.program.kernel import Vector
from kan2c.program.kernels import Columnwise, Select
from kan2c.program.program import AnyKernel
from kan2c.program.stream_kernels import Window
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

    def __getitem__(self, columns: Indices | slice) -> Span:
        return Span(self.centre[columns], self.half[columns])

    def scaled(self, scale: Float64, offset: Float64) -> Span:
        return Span(self.centre * scale + offset, self.half * scale)

    def tiled(self, times: int) -> Span:
        return Span(np.tile(self.centre, times), np.tile(self.half, times))

    @property
    def ends(self) -> Float64:
        """(2, columns), in order."""
        return np.asarray(self.centre + np.outer([-1, 1], np.abs(self.half)))

    def common(self) -> Span:
        """One range that holds every column's."""
        ends = self.ends
        return Span.between(ends.min()[None], ends.max()[None]).tiled(len(self.half))

    def around_zero(self, common: bool = False) -> Span:
        sizes = np.abs(self.centre) + np.abs(self.half) + 1e-300
        return Span(0 * sizes, np.full_like(sizes, sizes.max()) if common else sizes)


@dataclass(frozen=True, eq=False)
class Words:
    """A node's value. No kernel has picked its columns out yet."""

    places: Places
    span: Span

    def __getitem__(self, kept: Indices) -> Words:
        return Words(self.places[kept], self.span[kept])

    @staticmethod
    def gathered(node: Gather, sources: list[Words]) -> Words:
        centres, halves = [x.span.centre for x in sources], [x.span.half for x in sources]
        places = building.gathered(node, [x.places for x in sources])
        return Words(places, Span(node.pick(centres), node.pick(halves)))


class Held(NamedTuple):
    """Words in a vector of their own."""

    vector: Vector
    width: Width
    span: Span

    @property
    def step(self) -> Float64:
        return np.asarray(self.span.half / 2.0 ** (self.width.bits - 1))


class Builder(building.Builder):
    def __init__(self, channels: int, inputs: Width) -> None:
        super().__init__(channels)
        self._widths = {0: inputs}

    def add(self, kernel: AnyKernel, width: Width, span: Span) -> Words:
        self._widths[len(self.vectors)] = width
        return Words(places_in(self.append(kernel)), span)

    def width_of(self, x: Vector) -> Width:
        if x.number and isinstance(kernel := self.kernels[x.number - 1], Select):
            return self.width_of(kernel.x)
        return self._widths.get(x.number, CODE)

    def bits_of(self, x: Words) -> int:
        """Of the words that `packed` narrows."""
        return self.width_of(only).bits if (only := self.only_vector(x.places)) else CODE_BITS

    def coded(self, x: Vector, bits: int = CODE_BITS) -> Routine:
        return routines.feature(self.width_of(x), bits, signed=True)

    def held(self, x: Words) -> Held:
        return Held(vector := self.picked(x.places), self.width_of(vector), x.span)

    def packed(self, x: Words, fields: int, bits: int, signed: bool) -> Vector:
        """The last word is filled up with repeats."""
        places = x.places if self.only_vector(x.places) else places_in(self.picked(x.places))
        numbers, columns, lags = np.pad(places, [(0, -len(places) % fields), (0, 0)], "edge").T
        source, join = self.vectors[numbers[0]], routines.join(fields, signed)
        feature = routines.feature(self.width_of(source), bits, signed)
        if lags.any():
            return self.append(Window(self.line(source, feature), join, columns, lags))
        return self.append(Pack(source, feature, join, columns))

    def rescaled(self, words: Words, wanted: Span) -> Words:
        """Codes for about the `wanted` span; the result says which exactly."""
        x = self.held(words)
        half = np.maximum(wanted.half, np.abs(x.span.half) / _MOST_ZOOM)
        zoom, shift = x.span.half / half, (x.span.centre - wanted.centre) / half
        bits = max(0, int(np.log2(LARGEST_NODE / max(1, np.abs([zoom, shift]).max()))))
        gains = np.rint(zoom * 2**bits)
        enlarged = np.abs(zoom) > 1
        half[enlarged] = x.span.half[enlarged] * 2**bits / gains[enlarged]
        offsets = ((x.span.centre - wanted.centre) / half * 2 ** (CODE_BITS - 1) + 0.5) * 2**bits
        parameters = np.column_stack([gains, offsets.clip(1 - 2**30, 2**30 - 1)]).astype(np.int32)
        kernel = Columnwise.of(x.vector, routines.rescale(x.width, bits), parameters)
        return self.add(kernel, CODE, Span(wanted.centre, half))
