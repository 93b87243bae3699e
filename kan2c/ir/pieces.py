"""The term of uniform linear pieces, which is what the non-linearity score counts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kan2c.ir.shapes import indexed, ranged, shaped, within
from kan2c.support.arrays import Float64, Indices


@dataclass(frozen=True, eq=False)
class Pieces:
    """Edges cut into the same number of equal linear pieces. The end pieces go on for ever."""

    bounds: Float64  # (inputs, 2)
    sources: Indices  # (edges,), in order
    targets: Indices
    lines: Float64  # (edges, 2, pieces): each piece's value at its middle, and its slope
    outputs: int

    def check(self, inputs: int, outputs: int) -> None:
        ranged("bounds", np.asarray(self.bounds), inputs)
        within("outputs", self.outputs, outputs, outputs)
        indexed("sources", self.sources, 0, inputs - 1, None)
        within("the order of sources", np.diff(self.sources), 0, inputs)
        indexed("targets", self.targets, 0, outputs - 1, len(self.sources))
        shaped("lines", self.lines, len(self.sources), 2, None)

    def middles(self) -> Float64:
        """(inputs, pieces)."""
        low, high = self.bounds[:, :1], self.bounds[:, 1:]
        count = self.lines.shape[2]
        return np.asarray(low + (high - low) * (np.arange(count) + 0.5) / count)

    def knots(self) -> Float64:
        """(inputs, pieces - 1)."""
        return (self.middles()[:, 1:] + self.middles()[:, :-1]) / 2

    def as_matrices(self) -> Float64:
        """The first pieces' values and slopes, (2, inputs, outputs)."""
        matrices = np.zeros((2, len(self.bounds), self.outputs))
        matrices[:, self.sources, self.targets] = self.lines[..., 0].T
        return matrices

    @property
    def constants(self) -> Float64:
        """(outputs,): what is left if each edge of a single piece is slope * x."""
        values, slopes = self.as_matrices() * (self.lines.shape[2] == 1)
        return np.asarray((values - slopes * self.middles()[:, :1]).sum(axis=0))

    def evaluate(self, x: Float64) -> Float64:
        if self.lines.shape[2] == 1:
            return np.asarray(x @ self.as_matrices()[1] + self.constants)
        y = np.zeros((len(x), self.outputs))
        for _, targets, values in self._by_input(x):
            y[:, targets] += values
        return y

    def edge_values(self, x: Float64) -> Float64:
        y = np.zeros((*x.shape, self.outputs))
        for source, targets, values in self._by_input(x):
            y[:, source, targets] = values
        return y

    def _by_input(self, x: Float64) -> Iterator[tuple[int, Indices, Float64]]:
        piece = (x[:, :, None] >= self.knots()).sum(axis=2)
        offsets = x - self.middles()[np.arange(len(self.bounds)), piece]
        for source in np.unique(self.sources).tolist():
            edges = slice(*np.searchsorted(self.sources, [source, source + 1]))
            values, slopes = self.lines[edges].transpose(1, 2, 0)[:, piece[:, source]]
            yield source, self.targets[edges], values + slopes * offsets[:, source, None]

    def _numbers(self) -> Indices:
        """(inputs, outputs): each edge's place in the list, or -1."""
        numbers = np.full((len(self.bounds), self.outputs), -1)
        numbers[self.sources, self.targets] = np.arange(len(self.sources))
        return numbers

    def present(self) -> np.ndarray:
        return self._numbers() >= 0

    def scaled(self, scale: Float64) -> Self:
        each = np.broadcast_to(scale, (len(self.bounds), self.outputs))[self.sources, self.targets]
        return replace(self, lines=self.lines * each[:, None, None])

    def subset(self, inputs: Indices, outputs: Indices) -> Pieces:
        numbers = self._numbers()[inputs][:, outputs]
        sources, targets = np.nonzero(numbers >= 0)
        lines = self.lines[numbers[sources, targets]]
        return Pieces(self.bounds[inputs], sources, targets, lines, len(outputs))

    def describe(self) -> str:
        return f"{len(self.sources):,} edges of {self.lines.shape[2]} linear pieces"
