"""Works out an atom that is a piecewise polynomial: its knots, and each piece exactly."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from kan2c.importers.tracing.curves import Atom, Curve
from kan2c.ir.piecewise import piece_starts, shifted
from kan2c.support.arrays import Float64

MOST_STEPS = 4096  # of a floor, on each side of zero
_RANGES = {"tanh": (-1, 1), "sin": (-1, 1), "cos": (-1, 1), "erf": (-1, 1), "sigmoid": (0, 1)}


class Polynomial(NamedTuple):
    knots: Float64
    coefficients: Float64  # (pieces, powers), in x less the piece's anchor
    is_rough: np.ndarray  # (pieces,): beyond the last step of a floor, where a line stands for it

    @property
    def anchors(self) -> Float64:
        """Each piece's point nearest zero, so that far knots cost no digits."""
        return np.minimum(np.maximum(piece_starts(self.knots), 0), np.append(self.knots, np.inf))

    @property
    def slopes(self) -> Float64:
        return self.coefficients[:, 1] if self.coefficients.shape[1] > 1 else 0 * self.anchors

    def on(self, knots: Float64, powers: int = 1) -> Polynomial:
        """With more knots, and at least so many powers."""
        own = self.coefficients
        if own.shape[1] < powers:
            own = np.hstack([own, np.zeros((len(own), powers - own.shape[1]))])
        if len(knots) == len(self.knots):
            return self._replace(coefficients=own)
        old = self.knots.searchsorted(piece_starts(knots), "right")
        finer = Polynomial(knots, own[old], self.is_rough[old])
        return finer._replace(coefficients=shifted(own[old], finer.anchors - self.anchors[old]))

    def compact(self) -> Polynomial:
        """Without knots between equal constants."""
        own = self.coefficients
        is_level = ~(own[:, 1:].any(axis=1) | self.is_rough)
        stays = ~(is_level[1:] & is_level[:-1] & (own[1:, 0] == own[:-1, 0]))
        pieces = np.append(True, stays)
        return Polynomial(self.knots[stays], own[pieces], self.is_rough[pieces])


def _plain(*coefficients: float) -> Polynomial:
    return Polynomial(np.zeros(0), np.array([coefficients], float), np.zeros(1, bool))


def aligned(parts: Sequence[Polynomial]) -> list[Polynomial]:
    knots = np.unique(np.concatenate([part.knots for part in parts]))
    powers = max(part.coefficients.shape[1] for part in parts)
    return [part.on(knots, powers) for part in parts]


def _sum(parts: Sequence[Polynomial], weights: Sequence[float], offset: float = 0) -> Polynomial:
    parts = aligned(parts or [_plain(0)])
    total = sum(w * part.coefficients for w, part in zip(weights or [0], parts, strict=True))
    total = np.array(total)
    total[:, 0] += offset
    return Polynomial(parts[0].knots, total, np.any([part.is_rough for part in parts], axis=0))


def _product(first: Polynomial, second: Polynomial) -> Polynomial:
    knots = np.union1d(first.knots, second.knots)
    (_, a, is_a_rough), (_, b, is_b_rough) = first.on(knots), second.on(knots)
    total = np.zeros((len(a), a.shape[1] + b.shape[1] - 1))
    for power in range(a.shape[1]):
        total[:, power : power + b.shape[1]] += a[:, power, None] * b
    is_zero = ~(a.any(axis=1) | is_a_rough) | ~(b.any(axis=1) | is_b_rough)
    return Polynomial(knots, total, (is_a_rough | is_b_rough) & ~is_zero).compact()


def _crossings(line: Polynomial, levels: Float64) -> Float64:
    """(pieces, levels): the first x on the other side of each level; NaN on a flat piece."""
    slopes = np.where(line.slopes, line.slopes, np.nan)[:, None]
    roots = line.anchors[:, None] + (levels - line.coefficients[:, :1]) / slopes
    return np.where(slopes < 0, np.nextafter(roots, np.inf), roots)


def _inside(line: Polynomial, points: Float64) -> np.ndarray:
    starts, ends = piece_starts(line.knots)[:, None], np.append(line.knots, np.inf)[:, None]
    return np.asarray((starts < points) & (points < ends))


def _negative(line: Polynomial) -> Polynomial:
    roots = _crossings(line, np.zeros(1))
    inside = _inside(line, roots)
    knots = np.union1d(line.knots, roots[inside])
    old = line.knots.searchsorted(starts := piece_starts(knots), "right")
    slopes, is_before = line.slopes[old], starts < roots[old, 0]
    values = np.where(slopes == 0, line.coefficients[old, 0] < 0, is_before == (slopes > 0))
    is_rough = (line.is_rough & (inside[:, 0] | (line.slopes == 0)))[old]
    return Polynomial(knots, values[:, None].astype(float), is_rough).compact()


def _chosen(*parts: Polynomial) -> Polynomial:
    condition, then, otherwise = aligned(parts)
    holds = condition.coefficients[:, :1] != 0
    is_rough = condition.is_rough | np.where(holds[:, 0], then.is_rough, otherwise.is_rough)
    own = np.where(holds, then.coefficients, otherwise.coefficients)
    return Polynomial(then.knots, own, is_rough).compact()


def _maximum(a: Polynomial, b: Polynomial) -> Polynomial:
    return _chosen(_negative(_sum([a, b], [1, -1])), b, a)


def _clamped(line: Polynomial, low: float, high: float) -> Polynomial:
    return _chosen(_negative(_sum([line], [1], -high)), _maximum(line, _plain(low)), _plain(high))


def _floor(line: Polynomial) -> Polynomial:
    sloped = line.slopes != 0
    if not sloped.any():  # rounded first, as the module's own constants are
        return _mapped(line, lambda level: np.floor(level.astype(np.float32)))
    roots = _crossings(line, np.arange(-MOST_STEPS, MOST_STEPS + 1.0))
    finer = line.on(np.union1d(line.knots, roots[_inside(line, roots)]), 2)
    knots, reach = finer.knots, 0.5 / np.abs(np.where(finer.slopes, finer.slopes, 1))
    middles = np.r_[knots[0] - reach[0], (knots[1:] + knots[:-1]) / 2, knots[-1] + reach[-1]]
    levels = finer.coefficients[:, 0] + finer.slopes * (middles - finer.anchors)
    levels = np.where(finer.slopes, levels, levels.astype(np.float32))
    is_rough = finer.is_rough | ((finer.slopes != 0) & (np.abs(levels) > MOST_STEPS))
    steps = np.column_stack([np.floor(levels), 0 * levels])
    own = np.where(is_rough[:, None], finer.coefficients[:, :2] - [0.5, 0], steps)
    return Polynomial(knots, own, is_rough).compact()


def _mapped(steps: Polynomial, function: Callable[[Float64], np.ndarray]) -> Polynomial:
    return steps._replace(coefficients=function(steps.coefficients[:, :1]).astype(float)).compact()


class Polynomials:
    """Each is in its atom's base, and is worked out once."""

    def __init__(self) -> None:
        self.of = functools.cache(self._of)
        self._curve = functools.cache(self._sum)

    def _sum(self, curve: Curve) -> Polynomial:
        weights = [weight for _, weight in curve.terms]
        return _sum([self.of(atom) for atom, _ in curve.terms], weights, curve.offset)

    @np.errstate(all="ignore")
    def _of(self, atom: Atom) -> Polynomial:
        if not atom.inner:
            ends = _RANGES.get(atom.detail.name) if atom.head == "call" else None
            return _clamped(_plain(0, 1), *ends) if ends else _plain(0, 1)
        a, *others = map(self._curve, atom.operands)
        match atom.head:
            case "product":
                return _product(a, *others)
            case "power" if atom.degree:
                return functools.reduce(_product, [a] * int(atom.detail))
            case "power":
                return _mapped(a, lambda level: level**atom.detail)
            case "call":
                return _mapped(a, atom.detail)
            case "negative":
                return _negative(a)
            case "abs":
                return _maximum(a, _sum([a], [-1]))
            case "max":
                return _maximum(a, *others)
            case "where":
                return _chosen(a, *others)
            case "floor":
                return _floor(a)
            case "lookup":
                entries = atom.detail.entries
                index = _floor(_sum([_clamped(a, 0, len(entries) - 1)], [1], 0.5))
                return _mapped(index, lambda at: entries.take(at.astype(int), mode="clip"))
            case "same" | "x":
                return a
