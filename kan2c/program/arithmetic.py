"""Element-wise arithmetic, written once in Python and traced into a `Routine`.

The back ends print a routine and the cost model counts it. Every primitive is exact or correctly
rounded, so it has the same result in C, on any instruction set, and in NumPy.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from kan2c.errors import require

# Each primitive, and the kind of operation that it counts as.
PRIMITIVES = {
    "add": "adds",
    "sub": "adds",
    "mul": "multiplies",
    "div": "divides",
    "sqrt": "divides",
    "at_most": "compares",
    "at_least": "compares",
    "if_less": "compares",
    "abs": "bitwise",
    "exponent": "bitwise",
    "mantissa": "bitwise",
    "to_exponent": "bitwise",
    # On integers, beside add, sub and mul.
    "signed_mul": "multiplies",
    "max": "compares",
    "saturate": "compares",
    "shift_left": "bitwise",
    "shift_right": "bitwise",
    "mask": "bitwise",
}


@dataclass(frozen=True, eq=False)
class Value:
    """A primitive applied to operands; without operands, a parameter called `primitive`."""

    primitive: str
    operands: tuple[Operand, ...] = ()
    label: str = ""  # its name in generated code
    is_learned: bool = False  # its integer constant follows the weights

    def called(self, label: str) -> Value:
        return replace(self, label=label)

    @property
    def _negated(self) -> Value | None:
        """What it is minus."""
        is_negation = self.primitive == "mul" and self.operands[1] == -1
        return cast(Value, self.operands[0]) if is_negation else None

    def __add__(self, other: Operand) -> Value:
        if isinstance(other, Value) and (other._negated or self._negated):
            return self - other._negated if other._negated else other - cast(Value, self._negated)
        return Value("add", (self, other))

    def __sub__(self, other: Operand) -> Value:
        return Value("sub", (self, other))

    def __rsub__(self, other: float) -> Value:
        return Value("sub", (other, self))

    def __mul__(self, other: Operand) -> Value:
        if other == 1:
            return self
        if isinstance(other, float | int) and self._negated:
            return self._negated * -other  # a change of sign is exact
        return Value("mul", (self, other))

    def __truediv__(self, other: Operand) -> Value:
        return Value("div", (self, other))

    def __rtruediv__(self, other: float) -> Value:
        return Value("div", (other, self))

    def __neg__(self) -> Value:
        return self * -1

    def __abs__(self) -> Value:
        return Value("abs", (self,))

    __radd__ = __add__
    __rmul__ = __mul__


Operand = Value | float
Traced = Operand | tuple[Operand, ...]


def sqrt(x: Value) -> Value:
    return Value("sqrt", (x,))


def if_less(a: Operand, b: Operand, then: Operand, otherwise: Operand) -> Value:
    """`then` where a < b; `otherwise` elsewhere, and where either is NaN."""
    return Value("if_less", (a, b, then, otherwise))


def at_most(x: Value, high: Operand) -> Value:
    """NaN stays NaN. Hardware disagrees on which zero is less, so only other constants use it."""
    is_safe = high and not isinstance(high, Value)
    return Value("at_most", (x, high)) if is_safe else if_less(high, x, high, x)


def at_least(x: Value, low: Operand) -> Value:
    is_safe = low and not isinstance(low, Value)
    return Value("at_least", (x, low)) if is_safe else if_less(x, low, low, x)


def clamp(x: Value, low: float, high: float) -> Value:
    return at_most(at_least(x, low), high)


def exponent(x: Value) -> Value:
    """The sign and exponent bits as a number: 127 for x in [1, 2)."""
    return Value("exponent", (x,))


def mantissa(x: Value) -> Value:
    """x with its sign and exponent replaced, to lie in [1, 2)."""
    return Value("mantissa", (x,))


def to_exponent(x: Value) -> Value:
    """The bits of x shifted left by 23, so that its lowest become the exponent."""
    return Value("to_exponent", (x,))


def horner(t: Value, coefficients: Sequence[Operand]) -> Operand:
    """The polynomial in t, lowest power first."""
    result = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        result = t * result + coefficient
    return result


@dataclass(frozen=True)
class Step:
    result: str
    primitive: str
    operands: tuple[str | float, ...]  # a name, an integer, or a constant exact in float32
    is_learned: bool = False


@dataclass(frozen=True)
class Routine:
    """Straight-line arithmetic."""

    name: str
    parameters: tuple[str, ...]
    steps: tuple[Step, ...]
    results: tuple[str | float, ...]
    about: str = field(default="", compare=False)  # for a comment

    def most_alive(self) -> int:
        """Of its values at any step."""
        last = {name: n for n, step in enumerate(self.steps) for name in step.operands}
        last |= dict.fromkeys(self.results, len(self.steps))
        first = {step.result: n for n, step in enumerate(self.steps)}
        changes = np.zeros(len(self.steps) + 2, int)
        for name, end in last.items():
            changes[[first.get(str(name), 0), end + 1]] += 1, -1
        return int(changes.cumsum().max())

    def operations(self) -> Counter[str]:
        return Counter(PRIMITIVES[step.primitive] for step in self.steps)


def trace(
    name: str, function: Callable[..., Traced], parameters: Sequence[str], integer: bool = False
) -> Routine:
    """Record what `function` does to its parameters, computing equal steps once."""
    steps: dict[tuple[str, tuple[str | float, ...]], Step] = {}
    names: dict[Value, str] = {}

    def visit(value: Operand) -> str | float:
        if not isinstance(value, Value):
            require(abs(value) < 3.4028235e38, "a constant of the model overflows float32.")
            return value if integer else float(np.float32(value))
        if not value.operands:
            return value.primitive
        if value not in names:
            key = value.primitive, tuple(map(visit, value.operands))
            is_free = value.label and value.label not in (*names.values(), *parameters)
            step = Step(value.label if is_free else f"v{len(steps)}", *key, value.is_learned)
            names[value] = steps.setdefault(key, step).result
        return names[value]

    traced = function(*map(Value, parameters))
    results = tuple(map(visit, traced if isinstance(traced, tuple) else [traced]))
    about = " ".join((function.__doc__ or "").split())
    return Routine(name, tuple(parameters), tuple(steps.values()), results, about)
