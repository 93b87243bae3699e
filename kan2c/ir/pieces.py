"""A layer whose edges are uniform linear pieces, which is what the non-linearity score counts."""

from dataclasses import dataclass

import numpy as np

from kan2c.support.arrays import Float64, Indices


@dataclass(frozen=True, eq=False)
class Pieces:
    """Edges cut into the same number of equal linear pieces. The end pieces go on for ever."""

    bounds: Float64  # (inputs, 2)
    sources: Indices  # (edges,), in order
    targets: Indices
    lines: Float64  # (edges, 2, pieces): each piece's value at its middle, and its slope
    outputs: int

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

    def evaluate(self, x: Float64) -> Float64:
        if self.lines.shape[2] == 1:
            values, slopes = self.as_matrices()
            return np.asarray((x - self.middles()[:, 0]) @ slopes + values.sum(axis=0))
        piece = (x[:, :, None] >= self.knots()).sum(axis=2)
        offsets = x - self.middles()[np.arange(len(self.bounds)), piece]
        y = np.zeros((len(x), self.outputs))
        for source in np.unique(self.sources):
            edges = slice(*np.searchsorted(self.sources, [source, source + 1]))
            values, slopes = self.lines[edges].transpose(1, 2, 0)[:, piece[:, source]]
            y[:, self.targets[edges]] += values + slopes * offsets[:, source, None]
        return y


@dataclass(frozen=True, eq=False)
class PiecewiseEdges:
    """Made for one compilation, and never saved."""

    inputs: int
    bias: Float64
    groups: tuple[Pieces, ...]  # one for each number of pieces

    @property
    def outputs(self) -> int:
        return len(self.bias)

    def evaluate(self, x: Float64) -> Float64:
        y = np.tile(self.bias, (len(x), 1))
        for group in self.groups:
            y += group.evaluate(x)
        return y

    def describe(self) -> str:
        return "linear pieces"
