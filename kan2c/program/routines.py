"""The arithmetic inside each kernel."""

import functools
import re

from kan2c.ir.functions import Function
from kan2c.program.arithmetic import Operand, Routine, Value, horner, if_less, sqrt, trace
from kan2c.program.expressions import lower_function

OFFSET = trace("offset", lambda x, origin: x - origin, ["x", "origin"])
SCALED_OFFSET = trace(
    "scaled_offset", lambda x, origin, scale: (x - origin) * scale, ["x", "origin", "scale"]
)
# Subtracting first keeps the low bits of an x that lies far from zero.
AFFINE = trace(
    "affine",
    lambda x, origin, scale, offset: (x - origin) * scale + offset,
    ["x", "origin", "scale", "offset"],
)
HOLD = trace(
    "hold",
    lambda x, low, high: if_less(x, low, low, if_less(high, x, high, x)),
    ["x", "low", "high"],
)
SAME = trace("unchanged", lambda x: x, ["x"])
TAP = trace("tap", lambda total, x, weight: total + x * weight, ["total", "x", "weight"])
PRODUCT = trace("product", lambda a, b: a * b, ["a", "b"])
SUM = trace("sum", lambda a, b: a + b, ["a", "b"])
MAXIMUM = trace("maximum", lambda a, b: if_less(a, b, b, a), ["a", "b"])
LINE = trace("line", lambda x, slope: slope * x, ["x", "slope"])
# Layer norm works on x - pivot, the row's first value, which is exact where the row is nearly flat.
SQUARED_DEVIATION = trace(
    "squared_deviation",
    lambda x, pivot, mean: (x - pivot - mean) * (x - pivot - mean),
    ["x", "pivot", "mean"],
)
INVERSE_SPREAD = trace(
    "inverse_spread",
    lambda squares, count, epsilon: 1 / sqrt(squares / count + epsilon),
    ["squares", "count", "epsilon"],
)
NORMALISED = trace(
    "normalised",
    lambda x, pivot, mean, inverse, gain, offset: (x - pivot - mean) * inverse * gain + offset,
    ["x", "pivot", "mean", "inverse", "gain", "offset"],
)


def _identifier(function: Function) -> str:
    spelled = function.name.replace("1/", "over_").replace("-", "minus_")
    return re.sub(r"\W+", "_", spelled, flags=re.ASCII).strip("_")


@functools.lru_cache(maxsize=256)
def features(*functions: Function) -> Routine:
    """A result for each function, of x and its parameters. What they share is done once."""
    parameters = ["x", *(symbol.name for f in functions for symbol in f.symbols[1:])]
    name = f"{'feature' if parameters[1:] else 'base'}_{_identifier(functions[-1])}"
    return trace(
        name, lambda *given: tuple(lower_function(f, *given) for f in functions), parameters
    )


def weighted(function: Function) -> Routine:
    return trace(
        f"weighted_{_identifier(function)}",
        lambda *given: given[-1] * lower_function(function, *given[:-1]),
        [*(symbol.name for symbol in function.symbols), "weight"],
    )


def formula(function: Function) -> Routine:
    """c f(a x + b); the edge's d is in the bias."""
    return trace(
        f"formula_{_identifier(function)}",
        lambda x, a, b, c: c * lower_function(function, a * x + b),
        ["x", "a", "b", "c"],
    )


@functools.cache
def polynomial(degree: int, with_base: bool = False) -> Routine:
    """c0 + c1 t + ..., and then base * weight."""

    def edge(t: Value, *rest: Value) -> Operand:
        spline = horner(t, rest[: degree + 1])
        return rest[-2] * rest[-1] + spline if with_base else spline

    parameters = ["t", *(f"c{power}" for power in range(degree + 1))]
    if with_base:
        return trace(f"edge_{degree}", edge, [*parameters, "base", "weight"])
    return trace(f"polynomial_{degree}", edge, parameters)


@functools.cache
def dot(terms: int) -> Routine:
    """w0 c0 + w1 c1 + ..., added from the left."""

    def total(*values: Value) -> Operand:
        first, *rest = (w * c for w, c in zip(values[::2], values[1::2], strict=True))
        return sum(rest, start=first)

    return trace(f"dot_{terms}", total, [f"{name}{n}" for n in range(terms) for name in "wc"])
