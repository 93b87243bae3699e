"""Finds the sums that share their weights, as a convolution's do, by comparing their terms."""

import collections
from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph

from kan2c.importers.tracing.values import Terms
from kan2c.support.arrays import Indices

_FEW_EDGES = 32  # blocks below this share a node
_MOST_SHARING = 256


class Block(NamedTuple):
    """One layer of edges at each position."""

    values: Indices  # (positions, outputs)
    patches: Indices  # (positions, inputs): a source, or -1 where a position lacks that input
    terms: Terms  # with outputs for rows, and inputs for sources

    @property
    def edges(self) -> int:
        return len(_runs(self.terms.rows, self.terms.sources))


def _runs(*keys: Indices) -> Indices:
    """Where each run of equal keys starts."""
    return np.flatnonzero(np.any([np.diff(key, prepend=-1) for key in keys], axis=0))


def _mixed(values: np.ndarray) -> np.ndarray:
    """A hash that can be summed, so that order does not matter."""
    x = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        x = (x ^ x >> np.uint64(29)) * np.uint64(factor)
    return np.asarray(x ^ x >> np.uint64(32))


def _members(labels: Indices) -> list[Indices]:
    return np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1])


def blocks(terms: Terms) -> list[Block]:
    """A position is the sums that read the same sources. Alike ones have the same edges."""
    if not len(terms.rows):
        return []
    starts = _runs(terms.rows, terms.sources)
    with np.errstate(over="ignore"):
        weights = terms.weights.astype(np.float32).view(np.uint32)
    edges = np.add.reduceat(_mixed(terms.atoms << 32 | weights), starts)
    sources, firsts = terms.sources[starts], _runs(terms.rows[starts])
    values, counts = terms.rows[starts[firsts]], np.diff(firsts, append=len(starts))
    positions = np.unique(np.add.reduceat(_mixed(sources), firsts), return_inverse=True)[1]
    sizes = np.column_stack([counts, np.bincount(positions)[positions]])
    # Wider patterns come first, since padding only ever takes inputs away.
    shapes, kinds = np.unique(-sizes, axis=0, return_inverse=True)
    patterns = _Patterns()
    for (inputs, outputs), rows in zip(-shapes, _members(kinds), strict=True):
        rows = rows[positions[rows].argsort(kind="stable")].reshape(-1, outputs)
        own = firsts[rows][..., None] + np.arange(inputs)
        marks = _mixed(edges[own] + np.arange(outputs, dtype=np.uint64)[:, None]).sum(axis=1)
        for alike in _members(np.unique(_mixed(marks).sum(axis=1), return_inverse=True)[1]):
            patterns.add(values[rows[alike]], sources[own[alike, 0]], marks[alike])
    shared = [_block(terms, *each) for each in patterns.all() if len(each[0]) > 1]
    rest = terms.only(~np.isin(terms.rows, [v for b in shared for v in b.values.ravel()]))
    return shared + _at_one_position(rest)


class _Patterns:
    def __init__(self) -> None:
        self._found: list[tuple[list[int], list[Indices], list[Indices]]] = []
        self._holders: dict[tuple[int, int], list[int]] = collections.defaultdict(list)

    def add(self, values: Indices, sources: Indices, marks: np.ndarray) -> None:
        """Positions with the same inputs, in any order. Each input's edges have a mark."""
        order = marks.argsort(axis=1, kind="stable")
        own, outputs = marks[0, order[0]].tolist(), values.shape[1]
        for number in self._holders[outputs, own[0]]:
            if (slots := _slots(self._found[number][0], own)) is not None:
                break
        else:
            number, slots = len(self._found), order[0].tolist()
            self._found.append((marks[0].tolist(), [], []))
            for mark in set(own):
                self._holders[outputs, mark].append(number)
        patches = np.full((len(values), len(self._found[number][0])), -1)
        patches[:, slots] = np.take_along_axis(sources, order, axis=1)
        self._found[number][1].append(values)
        self._found[number][2].append(patches)

    def all(self) -> list[tuple[Indices, Indices]]:
        return [(np.vstack(values), np.vstack(patches)) for _, values, patches in self._found]


def _slots(pattern: list[int], marks: list[int]) -> list[int] | None:
    free = collections.defaultdict[int, collections.deque[int]](collections.deque)
    for slot, mark in enumerate(pattern):
        free[mark].append(slot)
    try:
        return [free[mark].popleft() for mark in marks]
    except IndexError:
        return None


def _block(terms: Terms, values: Indices, patches: Indices) -> Block:
    """The first position has every input."""
    ranges = zip(*terms.rows.searchsorted([values[0], values[0] + 1]), strict=True)
    own, order = terms.only(np.r_[*(slice(*ends) for ends in ranges)]), patches[0].argsort()
    inputs = order[patches[0, order].searchsorted(own.sources)]
    own = own._replace(rows=values[0].searchsorted(own.rows), sources=inputs)
    return Block(values[turn := values[:, 0].argsort()], patches[turn], own)


def components(terms: Terms) -> tuple[Indices, Indices, Indices]:
    """The rows and the sources, and a label for each that is common to those that are linked."""
    values, rows = np.unique(terms.rows, return_inverse=True)
    sources, columns = np.unique(terms.sources, return_inverse=True)
    size, ends = len(values) + len(sources), (rows, len(values) + columns)
    links = scipy.sparse.coo_array((np.ones(len(rows), bool), ends), (size, size))
    return values, sources, scipy.sparse.csgraph.connected_components(links, directed=False)[1]


def _at_one_position(terms: Terms) -> list[Block]:
    if not len(terms.rows):
        return []
    values, sources, labels = components(terms)
    pairs = zip(*map(_members, np.split(labels, [len(values)])), strict=True)
    return [_block(terms, values[None, own], sources[None, read]) for own, read in pairs]


def merged(found: list[Block]) -> list[Block]:
    """Small blocks with as many positions go side by side, so that there are few nodes."""
    results, small = list[Block](), collections.defaultdict[int, list[Block]](list)
    for block in found:
        (small[len(block.values)] if block.edges < _FEW_EDGES else results).append(block)
    for alike in small.values():
        for first in range(0, len(alike), _MOST_SHARING):
            parts, terms, outputs, inputs = alike[first : first + _MOST_SHARING], [], 0, 0
            for values, patches, own in parts:
                terms.append(own._replace(rows=own.rows + outputs, sources=own.sources + inputs))
                outputs, inputs = outputs + values.shape[1], inputs + patches.shape[1]
            values, patches = (np.hstack([part[n] for part in parts]) for n in (0, 1))
            results.append(Block(values, patches, Terms.joined(*terms)))
    return results
