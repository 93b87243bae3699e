"""The values that a row goes through, and the elements of tensors, each a curve of one of them.

An element is one integer: its value's number, then its curve's. Value 0 stands for none, so its
curves are constants. Where curves of different values meet, a step makes a new value.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse

from kan2c.importers.tracing.curves import Curve, Curves, Unsupported
from kan2c.ir.nodes import Normalise, Reduce
from kan2c.support import limits
from kan2c.support.arrays import Float64, Indices

CURVE_BITS = 26
_CURVE = (1 << CURVE_BITS) - 1
FAILED = -1


class Terms(NamedTuple):
    """Value `rows[n]` has `weights[n]` times atom `atoms[n]` of value `sources[n]`; so sorted."""

    rows: Indices
    sources: Indices
    atoms: Indices
    weights: Float64

    def only(self, kept: np.ndarray) -> Terms:
        return Terms(*(part[kept] for part in self))

    @staticmethod
    def joined(*parts: Terms) -> Terms:
        whole = Terms(*map(np.concatenate, zip(*parts, strict=True)))
        return whole.only(np.lexsort([whole.sources, whole.rows]))


@dataclass(eq=False)
class Sums:
    values: Indices
    bias: Float64
    terms: Terms


@dataclass(eq=False)
class Groups:
    values: Indices  # (groups, the body's outputs)
    members: Indices  # (groups, its inputs)
    body: Reduce | Normalise


def distinct(*keys: Indices) -> tuple[Indices, Indices]:
    """Of the combinations of keys below 2^CURVE_BITS: where each first comes, and which each is."""
    which = np.zeros(len(keys[0]), np.intp)
    for number, key in enumerate(keys):
        which = which << CURVE_BITS | key
        if number or len(keys) == 1:
            _, firsts, which = np.unique(which, return_index=True, return_inverse=True)
    return firsts, which


class Values:
    def __init__(self, inputs: int) -> None:
        self.algebra, self.count, self.terms = Curves(), 1, 0
        self.steps: list[Sums | Groups] = []
        self.curves = [self.algebra.x]
        self._numbers = {self.algebra.x: 0}
        self._cuts: dict[int, int] = {}  # an element, and the same as a value of its own
        self._directions: dict[object, tuple[int, Curve]] = {}
        self._is_settled, self._has_names = np.zeros((2, 1), bool)
        self.inputs = self.new(inputs)

    def new(self, count: int) -> Indices:
        self.count += count
        limits.TRACED_TERMS.check(self.count + len(self.curves) + self.terms)
        if self.count > len(self._is_settled):
            self._is_settled, self._has_names = np.pad(
                [self._is_settled, self._has_names], [(0, 0), (0, self.count)]
            )
        return np.arange(self.count - count, self.count)

    def _number(self, curve: Curve) -> int:
        if (number := self._numbers.setdefault(curve, len(self.curves))) == len(self.curves):
            self.curves.append(curve)
        return number

    def constants(self, values: Float64) -> Indices:
        levels, which = np.unique(values, return_inverse=True)
        return np.array([self._number(Curve(level)) for level in levels.tolist()], np.intp)[which]

    def where(self, test: Callable[[Curve], bool], elements: Indices) -> np.ndarray:
        """Which elements' curves pass the test."""
        numbers, which = np.unique(elements & _CURVE, return_inverse=True)
        return np.asarray(np.array([test(self.curves[n]) for n in numbers.tolist()], bool)[which])

    def mapped(self, function: Callable[..., Curve | None], *operands: Indices) -> Indices:
        """FAILED where the operands are of different values, or the function gives None."""
        sources = np.array(operands) >> CURVE_BITS
        source, result = sources.max(axis=0), np.full(sources.shape[1], FAILED)
        if not (is_one := ((sources == source) | (sources == 0)).all(axis=0)).any():
            return result
        numbers = np.array(operands)[:, is_one] & _CURVE
        firsts, which = distinct(*numbers)
        with np.errstate(all="ignore"):
            made = [function(*(self.curves[n] for n in row)) for row in numbers.T[firsts].tolist()]
        own = np.array([self._number(curve) if curve else FAILED for curve in made])[which]
        varies = np.array([bool(curve and curve.terms) for curve in made])[which]
        result[is_one] = (source[is_one] << CURVE_BITS) * varies | own
        self.new(0)
        return result

    def applied(self, function: Callable[..., Curve | None], *operands: Indices) -> Indices:
        """`mapped`, with operands made values where the function needs that."""
        result = self.mapped(function, *operands)
        sources = np.array(operands) >> CURVE_BITS
        failed = (result == FAILED) & ((sources > 0).sum(axis=0) == 1)
        if failed.any():
            result[failed] = self.mapped(function, *(self._simplified(x[failed]) for x in operands))
        return result

    def _simplified(self, elements: Indices) -> Indices:
        """As lines in new values. From now on, so is whatever is a line in one of these."""
        fresh: dict[object, int] = {}
        for element in np.unique(elements[elements > _CURVE]).tolist():
            if (key := self._direction(element)) not in self._directions:
                fresh.setdefault(key, element)
        cut = np.array([*fresh.values()], np.intp)
        for key, element, value in zip(fresh, cut.tolist(), self.held(cut).tolist(), strict=True):
            self._directions[key] = value, self.curves[element & _CURVE]
            self._is_settled[value] = self._has_names[element >> CURVE_BITS] = True
        return self.current(elements)

    def _direction(self, element: int) -> object:
        terms = self.curves[element & _CURVE].terms
        return element >> CURVE_BITS, *((a, f"{w / terms[0][1]:.11e}") for a, w in terms)

    def current(self, elements: Indices) -> Indices:
        """With the names that they have been given since they were made."""
        if not (is_named := self._has_names[elements >> CURVE_BITS]).any():
            return elements
        old, which = np.unique(elements[is_named], return_inverse=True)
        elements = elements.copy()
        elements[is_named] = np.array([*map(self._name, old.tolist())])[which]
        return elements

    def _name(self, element: int) -> int:
        curve = self.curves[element & _CURVE]
        if curve.is_affine or not (known := self._directions.get(self._direction(element))):
            return element
        value, cut = known
        scale = curve.terms[0][1] / cut.terms[0][1]
        line = self.algebra.x.scaled(scale).plus(Curve(curve.offset - scale * cut.offset))
        return value << CURVE_BITS | self._number(line)

    def settle(self, elements: Indices) -> None:
        """Their values have been used in earnest, so lines in them stay lines in them."""
        self._is_settled[elements >> CURVE_BITS] = True

    def rescaled(self, elements: Indices, is_layer: bool) -> Indices:
        """Lines in unused values become values, if they differ by column or are a layer's own.

        Otherwise a bias or a batch norm would give each input features of its own.
        """
        sources = elements >> CURVE_BITS
        is_fresh = (sources > 0) & ~self._is_settled[sources]
        _, which, counts = np.unique(sources, return_inverse=True, return_counts=True)
        are_lines = self.where(lambda curve: curve.is_affine, elements[is_fresh]).all()
        if counts[which[is_fresh]].max(initial=0) > 1 or not are_lines:
            self.settle(elements)
        elif is_layer or len(np.unique(elements[is_fresh] & _CURVE)) > 1:
            elements = elements.copy()
            elements[is_fresh] = self.held(elements[is_fresh]) << CURVE_BITS
        return elements

    def held(self, elements: Indices) -> Indices:
        """The value that each element is, which may be a new one."""
        values, needs = elements >> CURVE_BITS, elements & _CURVE > 0
        own, which = np.unique(elements[needs], return_inverse=True)
        if fresh := [element for element in own.tolist() if element not in self._cuts]:
            one_each = scipy.sparse.eye_array(len(fresh), format="csr")
            made = self._summing(*self._expanded(one_each, np.array(fresh)))
            self._cuts |= zip(fresh, made.tolist(), strict=True)
        values[needs] = np.array([self._cuts[element] for element in own.tolist()], np.intp)[which]
        return values

    def _expanded(self, matrix: scipy.sparse.csr_array, elements: Indices) -> tuple[Float64, Terms]:
        numbers, which = np.unique(elements & _CURVE, return_inverse=True)
        curves = [self.curves[number] for number in numbers.tolist()]
        listed = [(atom.number, weight) for curve in curves for atom, weight in curve.terms]
        atoms, weights = np.reshape(listed, (-1, 2)).T
        ends = np.cumsum([0, *(len(curve.terms) for curve in curves)])
        shape = len(curves), len(self.algebra.atoms)
        own = scipy.sparse.csr_array((weights, atoms.astype(np.intp), ends), shape)[which]
        keys = (elements & ~_CURVE).repeat(np.diff(own.indptr)) | own.indices
        keys, columns = np.unique(keys, return_inverse=True)
        limits.TRACED_TERMS.check(self.terms + int(np.diff(own.indptr)[matrix.indices].sum()))
        total = matrix @ scipy.sparse.csr_array(
            (own.data, columns, own.indptr), (len(which), len(keys))
        )
        total.sort_indices()
        rows, keys = np.arange(total.shape[0]).repeat(np.diff(total.indptr)), keys[total.indices]
        bias = matrix @ np.array([curve.offset for curve in curves])[which]
        return bias, Terms(rows, keys >> CURVE_BITS, keys & _CURVE, total.data)

    def _summing(self, bias: Float64, terms: Terms) -> Indices:
        if not (np.isfinite(bias).all() and np.isfinite(terms.weights).all()):
            raise Unsupported("a weight is infinite or NaN")
        self.terms += len(terms.rows)
        values = self.new(len(bias))
        self.steps.append(Sums(values, bias, terms._replace(rows=values[terms.rows])))
        return values

    def summed(self, matrix: scipy.sparse.csr_array, elements: Indices) -> Indices:
        """Curves of one value add up to a curve. Those of several make a new value."""
        bias, terms = self._expanded(matrix, elements)
        ends = terms.rows.searchsorted(np.arange(len(bias) + 1))
        sources = np.append(terms.sources, 0)
        first = np.where(ends[1:] > ends[:-1], sources[ends[:-1]], 0)
        is_new = (first > 0) & (first != sources[ends[1:] - 1])
        result = first << CURVE_BITS
        if is_new.any():
            kept = terms.only(is_new[terms.rows])
            kept = kept._replace(rows=(is_new.cumsum() - 1)[kept.rows])
            result[is_new] = self._summing(bias[is_new], kept) << CURVE_BITS

        @functools.cache
        def number(offset: float, atoms: bytes, weights: bytes) -> int:
            own = (self.algebra.atoms[n] for n in np.frombuffer(atoms, np.intp).tolist())
            pairs = tuple(zip(own, np.frombuffer(weights).tolist(), strict=True))
            return self._number(Curve(0, pairs).plus(Curve(offset)))

        for row in np.flatnonzero(~is_new).tolist():
            atoms, weights = (part[ends[row] : ends[row + 1]].tobytes() for part in terms[2:])
            result[row] |= number(float(bias[row]), atoms, weights)
        return result

    def grouped(self, body: Reduce | Normalise, elements: Indices) -> Indices:
        """(groups, inputs) to (groups, outputs)."""
        held = self.held(elements.ravel()).reshape(elements.shape)
        members, which = np.unique(held, axis=0, return_inverse=True)
        values = self.new(len(members) * body.outputs).reshape(len(members), -1)
        self.steps.append(Groups(values, members, body))
        return values[which] << CURVE_BITS
