"""The structure of a trellis, and its best paths in float64."""

import functools
import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kan2c.errors import require
from kan2c.ir.shapes import indexed, shaped
from kan2c.support.arrays import Float64, Indices

MOST_BITS = 16
_MOST_BRANCHES = 1 << 16
_VALUES_PER_CHUNK = 1 << 20


class Section(NamedTuple):
    """With each state's branches as rows. A row that is short repeats a branch."""

    branches: slice
    incoming: Indices  # (end states, n), counted from the section's first branch
    outgoing: Indices  # (start states, n)
    bits: int  # a mask of those that it decides


@dataclass(frozen=True, eq=False)
class Paths:
    """Copies of one trellis, each on its own columns. Any first and last state will do.

    A branch's metric is its offset plus the values in its slots. A path's is the sum of its
    branches', and its message is the union of their labels' bits with its copy's.
    """

    branches: Indices  # (n, 4): section, end state, start state, label; sorted by the first three
    slots: Indices  # (n, terms); -1 for none
    offsets: Float64  # (n,)
    columns: Indices  # (copies, slots)
    copy_labels: Indices  # (copies,)

    @property
    def ends(self) -> Indices:
        return self.branches[:, 1]

    @property
    def starts(self) -> Indices:
        return self.branches[:, 2]

    @property
    def labels(self) -> Indices:
        return self.branches[:, 3]

    @property
    def bits(self) -> int:
        return int(max(self.labels.max(), self.copy_labels.max())).bit_length()

    @functools.cached_property
    def sections(self) -> list[Section]:
        """The first also decides the bits of the copies' labels."""
        bounds = np.bincount(self.branches[:, 0] + 1).cumsum().tolist()
        return [
            Section(
                own := slice(first, end),
                _grouped(self.ends[own]),
                _grouped(self.starts[own]),
                int(np.bitwise_or.reduce([*self.labels[own], *self.copy_labels * (not first)])),
            )
            for first, end in itertools.pairwise(bounds)
        ]

    def check(self, width: int) -> None:
        indexed("branches", self.branches, 0, (1 << MOST_BITS) - 1, None, 4)
        indexed("columns", self.columns, 0, width - 1, None, None)
        indexed("slots", self.slots, -1, self.columns.shape[1] - 1, len(self.branches), None)
        indexed("copy_labels", self.copy_labels, 0, (1 << MOST_BITS) - 1, len(self.columns))
        shaped("offsets", self.offsets, len(self.branches))
        require(self.slots.size * len(self.columns) <= _MOST_BRANCHES, "it has too many branches.")
        order = self.branches[:, :3] @ (1 << MOST_BITS * np.array([2, 1, 0]))
        require((np.diff(order) >= 0).all(), "its branches are out of order.")
        require(np.bincount(self.branches[:, 0]).all(), "a section has no branch.")
        sections = self.sections
        joins = (len(a.incoming) == len(b.outgoing) for a, b in itertools.pairwise(sections))
        require(all(joins), "a state has no branch.")
        shared = np.bitwise_or.reduce(self.labels) & np.bitwise_or.reduce(self.copy_labels)
        masks = [section.bits for section in sections]
        is_whole = sum(masks) == np.bitwise_or.reduce(masks) == (1 << self.bits) - 1
        is_open = not any(np.bitwise_and.reduce(self.labels_in(s), None) for s in sections)
        require(
            self.bits and is_whole and is_open and not shared, "its labels do not fit its bits."
        )

    def labels_in(self, section: Section) -> Indices:
        """(branches, copies): the bits that it decides."""
        return (self.labels[section.branches, None] | self.copy_labels) & section.bits

    def ratios(self, x: Float64) -> Float64:
        """For each bit, the best metric of a path with a 0 there, less the best with a 1."""
        return np.vstack([self._ratios(self._metrics(part)) for part in self._chunks(x)])

    def messages(self, x: Float64) -> Indices:
        """Of the best path. Ties go to the lowest copy, and from the end to the lowest state."""
        return np.concatenate([self._messages(self._metrics(part)) for part in self._chunks(x)])

    def _chunks(self, x: Float64) -> list[Float64]:
        rows = max(1, _VALUES_PER_CHUNK // len(self.branches) // len(self.columns))
        return np.split(x, range(rows, len(x), rows))

    def _metrics(self, x: Float64) -> Float64:
        """(branches, copies, rows)."""
        values = np.pad(x.T[self.columns.T], [(0, 1), (0, 0), (0, 0)])
        return np.asarray(sum(values[each] for each in self.slots.T) + self.offsets[:, None, None])

    def _reaching(self, metrics: Float64, sections: list[Section]) -> list[Float64]:
        """For each section: the best metric of a path that ends with each branch."""
        best, totals = np.zeros((len(self.sections[0].outgoing), *metrics.shape[1:])), []
        for own, incoming, _, _ in sections:
            totals.append(best[self.starts[own]] + metrics[own])
            best = totals[-1][incoming].max(axis=1)
        return totals

    def _ratios(self, metrics: Float64) -> Float64:
        deciding = [number for number, section in enumerate(self.sections) if section.bits]
        totals = self._reaching(metrics, self.sections[: deciding[-1] + 1])
        rest = np.zeros((len(self.sections[-1].incoming), *metrics.shape[1:]))
        ratios = np.empty((metrics.shape[2], self.bits))
        for number in range(len(self.sections) - 1, deciding[0] - 1, -1):
            own, _, outgoing, bits = section = self.sections[number]
            after = rest[self.ends[own]]
            for bit in (bit for bit in range(self.bits) if bits >> bit & 1):
                whole, is_one = totals[number] + after, self.labels_in(section) >> bit & 1 > 0
                ratios[:, bit] = whole[~is_one].max(axis=0) - whole[is_one].max(axis=0)
            rest = (after + metrics[own])[outgoing].max(axis=1)
        return ratios

    def _messages(self, metrics: Float64) -> Indices:
        totals, rows = self._reaching(metrics, self.sections), np.arange(metrics.shape[2])
        copies = totals[-1].max(axis=0).argmax(axis=0)
        messages, states = self.copy_labels[copies], None
        for section, total in zip(self.sections[::-1], totals[::-1], strict=True):
            is_open = states is None or self.ends[section.branches] == states[:, None]
            best = np.where(is_open, total[:, copies, rows].T, -np.inf).argmax(axis=1)
            _, _, states, labels = self.branches[section.branches][best].T
            messages |= labels
        return np.asarray(messages)


def _grouped(states: Indices) -> Indices:
    counts = np.bincount(states)
    require(counts.all(), "a state has no branch.")
    places = np.minimum(np.arange(counts.max()), counts[:, None] - 1)
    return states.argsort(kind="stable")[places + (counts.cumsum() - counts)[:, None]]
