"""Functions of one value: weighted sums of atoms, where an atom is one operation on such sums."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import sympy

from kan2c.ir.functions import Function, X
from kan2c.support import limits

# "same" is a piecewise polynomial in its operand's base, taken in the value that holds that base.
type Head = Literal[
    "x", "product", "power", "call", "negative", "abs", "max", "where", "floor", "lookup", "same"
]

SMALL = 300  # terms of a formula, which leaves room below their limit
_PARTIAL = (sympy.log, sympy.asin, sympy.acos, sympy.atanh)


class Unsupported(Exception):
    """What cannot be followed. It matters only if an output depends on it."""


@dataclass(frozen=True, eq=False, slots=True)
class Atom:
    number: int
    head: Head
    operands: tuple[Curve, ...]
    detail: Any  # an exponent, a function or a table
    inner: Atom | None  # it is a piecewise polynomial in this; None if only in itself
    degree: int
    size: float  # of its formula; infinite if it has none
    is_total: bool  # it is never NaN

    @property
    def base(self) -> Atom:
        return self.inner or self

    @property
    def lowest(self) -> float:
        """A bound that is easy to see."""
        if self.size > SMALL:
            return -math.inf
        lows = [curve.lowest for curve in self.operands]
        match self.head:
            case "power" if lows[0] >= 0 or self.detail % 2 != 1:
                return float(max(lows[0], 0) ** self.detail if self.detail > 0 else 0)
            case "product" if min(lows) >= 0:
                return math.prod(lows)
            case "max":
                return max(lows)
            case "call" if self.detail.name in ("exp", "sigmoid", "softplus"):
                return 0
        return 0 if self.head in ("abs", "negative") else -math.inf


class Curve(NamedTuple):
    offset: float
    terms: tuple[tuple[Atom, float], ...] = ()  # by the atoms' numbers

    @property
    def is_affine(self) -> bool:
        return all(atom.head == "x" for atom, _ in self.terms)

    @property
    def degree(self) -> int:
        return max((atom.degree for atom, _ in self.terms), default=0)

    @property
    def size(self) -> float:
        return 3 + sum(atom.size + 2 for atom, _ in self.terms)

    @property
    def is_total(self) -> bool:
        return all(atom.is_total for atom, _ in self.terms)

    @property
    def lowest(self) -> float:
        return self.offset + sum(w * a.lowest if w > 0 else -math.inf for a, w in self.terms)

    def scaled(self, factor: float) -> Curve:
        if not (factor and math.isfinite(factor)):
            return Curve(math.nan if factor and self.terms else factor * self.offset)
        return Curve(self.offset * factor, tuple((a, w * factor) for a, w in self.terms))

    def plus(self, other: Curve) -> Curve:
        if not math.isfinite(offset := self.offset + other.offset):
            return Curve(offset)
        if not (self.terms and other.terms):
            return Curve(offset, self.terms or other.terms)
        weights = dict(self.terms)
        for atom, weight in other.terms:
            weights[atom] = weights.get(atom, 0) + weight
        kept = (term for term in weights.items() if term[1])
        return Curve(offset, tuple(sorted(kept, key=lambda term: term[0].number)))

    def factored(self) -> tuple[float, Curve]:
        """A lone atom's weight is taken out, so that products of it are the same atom."""
        if self.offset or len(self.terms) != 1:
            return 1, self
        return self.terms[0][1], Curve(0, ((self.terms[0][0], 1),))


@dataclass(frozen=True, eq=False)
class Table:
    entries: np.ndarray


def _bases(curves: Iterable[Curve]) -> set[Atom]:
    return {atom.base for curve in curves for atom, _ in curve.terms}


@functools.cache
def _traits(function: Function) -> tuple[int, int, bool]:
    """Its terms, how often it reads x, and whether it is total."""
    parts = [*sympy.preorder_traversal(function.expression)]
    return len(parts), parts.count(X), function.expression.func not in _PARTIAL


class Curves:
    """Equal atoms are made once. An operation gives None if its operands must be values first.

    That keeps every atom either a piecewise polynomial, or small enough to be a formula.
    """

    def __init__(self) -> None:
        self.atoms = [Atom(0, "x", (), None, None, 1, 1, True)]
        self.x = Curve(0, ((self.atoms[0], 1),))
        self._known: dict[object, Atom] = {}

    def _made(
        self,
        head: Head,
        operands: tuple[Curve, ...],
        degree: int | None,
        detail: Any = None,
        size: float = 0,
        is_total: bool = True,
    ) -> Curve | None:
        if not (atom := self._known.get(key := (head, operands, detail))):
            bases, size = _bases(operands), size or 8 + sum(curve.size for curve in operands)
            if degree is None or degree > limits.DEGREE.most or len(bases) > 1:
                inner, degree = None, 1
            else:
                inner = self.atoms[0] if head == "same" else bases.pop()
            if size > SMALL and not inner:
                return None
            is_total &= all(curve.is_total for curve in operands)
            atom = Atom(len(self.atoms), head, operands, detail, inner, degree, size, is_total)
            self.atoms.append(self._known.setdefault(key, atom))
        return Curve(0, ((atom, 1),))

    def _broken(self, head: Head, test: Curve, *operands: Curve, degree: int) -> Curve | None:
        """It changes piece where `test` is zero, which is easy to find on lines."""
        if test.degree <= 1 and len(_bases([test])) <= 1:
            return self._made(head, operands, degree)
        # A sum of curved atoms is a hidden neuron of a model with one input.
        return self._made(head, operands, None) if len(test.terms) == 1 or head == "abs" else None

    def product(self, a: Curve, b: Curve) -> Curve | None:
        if not (a.terms and b.terms):
            return b.scaled(a.offset) if b.terms else a.scaled(b.offset)
        (first, a), (second, b) = a.factored(), b.factored()
        ordered = (a, b) if a.terms[-1][0].number <= b.terms[-1][0].number else (b, a)
        made = (
            self.power(a, Curve(2))
            if a == b
            else self._made("product", ordered, a.degree + b.degree)
        )
        return made and made.scaled(first * second)

    def power(self, a: Curve, exponent: Curve) -> Curve | None:
        """To a constant exponent."""
        n = exponent.offset
        if not (a.terms and n):
            return Curve(float(np.float64(a.offset) ** n))
        if n == 1:
            return a
        is_natural = n > 0 and n % 1 == 0
        degree = int(n * a.degree) if is_natural or not a.degree else None
        # A constant piece that is divided by zero is found when the pieces are worked out.
        is_total = degree is not None or a.lowest > 0 or (a.lowest == 0 and n > 0)
        return self._made("power", (a,), degree, n, is_total=is_total)

    def call(self, function: Function, a: Curve) -> Curve | None:
        if not a.terms:
            return Curve(float(function(np.array(a.offset, float))))
        if a.degree and len(a.terms) > 2:
            return None
        (scale, angle), (terms, reads, is_total) = a.factored(), _traits(function)
        if function.name == "cos" and scale % 1 == 0 and abs(scale) <= limits.DEGREE.most:
            atom = angle.terms[0][0]
            if angle == Curve(0, ((atom, 1),)) and getattr(atom.detail, "name", "") == "arccos":
                return self._multiple_angle(atom.operands[0], int(abs(scale)))
        size = terms + reads * a.size
        is_total = is_total or (function.name == "log" and a.lowest > 0)
        return self._made("call", (a,), None if a.degree else 0, function, size, is_total)

    def _multiple_angle(self, cosine: Curve, times: int) -> Curve | None:
        """cos(n arccos u) is a polynomial in u, which is faster, and finer near the ends."""
        before, now = Curve(1), cosine
        for _ in range(times - 1):
            if not (product := self.product(cosine, now)):
                return None
            before, now = now, product.scaled(2).plus(before.scaled(-1))
        return now

    def negative(self, a: Curve) -> Curve | None:
        """1 where it is below zero, and else 0."""
        return self._broken("negative", a, a, degree=0) if a.terms else Curve(float(a.offset < 0))

    def abs(self, a: Curve) -> Curve | None:
        return self._broken("abs", a, a, degree=a.degree) if a.terms else Curve(abs(a.offset))

    def maximum(self, a: Curve, b: Curve) -> Curve | None:
        if not (gap := a.plus(b.scaled(-1))).terms:
            return b if gap.offset < 0 else a
        return self._broken("max", gap, a, b, degree=max(a.degree, b.degree))

    def where(self, condition: Curve, then: Curve, otherwise: Curve) -> Curve | None:
        if not condition.terms:
            return then if condition.offset else otherwise
        if not math.isfinite(then.offset + otherwise.offset):
            raise Unsupported("it makes a value infinite, or NaN, for some inputs")
        degree = None if condition.degree else max(then.degree, otherwise.degree)
        return self._made("where", (condition, then, otherwise), degree)

    def floor(self, a: Curve) -> Curve | None:
        if not a.terms:
            return Curve(float(np.floor(a.offset)))
        return self._made("floor", (a,), 0 if a.degree <= 1 else None, size=math.inf)

    def lookup(self, table: Table, index: Curve) -> Curve | None:
        """The entry nearest the index."""
        if not index.terms:
            return Curve(float(table.entries.take(round(index.offset), mode="clip")))
        return self._made("lookup", (index,), 0 if index.degree <= 1 else None, table, math.inf)

    def in_its_base(self, atom: Atom) -> Atom:
        made = self._made("same", (Curve(0, ((atom, 1),)),), atom.degree, size=math.inf)
        assert made
        return made.terms[0][0]
