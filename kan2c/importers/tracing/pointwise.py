"""The rules for operators that act element by element. Each takes its operator's arguments."""

import math
from collections.abc import Callable

import numpy as np
import sympy

from kan2c.importers.tracing.elements import Elements, Operand
from kan2c.ir.functions import ACTIVATIONS, SYMBOLIC, Function, X, elu

_CALLS = {name: SYMBOLIC[name] for name in ("exp", "log", "sin", "cos", "tan", "tanh")}
_CALLS |= {f"a{name}": SYMBOLIC[f"arc{name}"] for name in ("sin", "cos", "tan", "tanh")}
_CALLS |= {name: ACTIVATIONS[name] for name in ("sigmoid", "silu", "mish")}
_CALLS["erf"] = Function("erf", sympy.erf(X))


def _exp(x: Elements) -> Elements:
    return x.call(_CALLS["exp"])


def _log(x: Elements) -> Elements:
    return x.call(_CALLS["log"])


def _level(limit: Operand) -> Operand:
    """A number as torch compares with it."""
    with np.errstate(over="ignore"):
        return limit if isinstance(limit, Elements) else float(np.float32(limit))


def _differs(x: Elements, y: Operand) -> Elements:
    return (x < _level(y)) + (x > _level(y))


def _clamp(x: Elements, low: Operand | None = None, high: Operand | None = None) -> Elements:
    x = x if low is None else x.at_least(_level(low))
    return x if high is None else x.at_most(_level(high))


def _trunc(x: Elements) -> Elements:
    return (x < 0).choose(-(-x).floor(), x.floor())


def _round(x: Elements, decimals: int = 0) -> Elements:
    """Halves go to the even side."""
    x = x * 10.0**decimals
    up, down = (x + 0.5).floor(), -(0.5 - x).floor()
    return ((up * 0.5).floor() - (down * -0.5).floor()) / 10.0**decimals


def _divided(x: Elements, y: Operand, rounding_mode: str | None = None) -> Elements:
    if not rounding_mode:
        return x / y
    return (x / y).floor() if rounding_mode == "floor" else _trunc(x / y)


def _softplus(x: Elements, beta: float = 1, threshold: float = 20) -> Elements:
    smooth = (x * beta).call(ACTIVATIONS["softplus"]) / beta
    return smooth if threshold >= 17 else (x * beta > threshold).choose(x, smooth)


def _elu(x: Elements, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Elements:
    return (x * input_scale).call(elu(alpha * input_scale)) * (scale / input_scale)


def _or(x: Elements, y: Operand) -> Elements:
    return x + y - x * y


_SUMS: dict[str, Callable[..., Elements]] = {
    "add": lambda x, y, alpha=1: x + y * alpha,
    "sub": lambda x, y, alpha=1: x - y * alpha,
    "rsub": lambda x, y, alpha=1: y - x * alpha,
    "neg": lambda x: -x,
}
_PRODUCTS: dict[str, Callable[..., Elements]] = {"mul": lambda x, y: x * y, "div": _divided}
_CURVES: dict[str, Callable[..., Elements]] = {
    **{name: lambda x, f=function: x.call(f) for name, function in _CALLS.items()},
    "gelu": lambda x, approximate="none": x.call(
        ACTIVATIONS["gelu" if approximate == "none" else "gelu_tanh"]
    ),
    "softplus": _softplus,
    "elu": _elu,
    "expm1": lambda x: _exp(x) - 1,
    "exp2": lambda x: _exp(x * math.log(2)),
    "log1p": lambda x: _log(x + 1),
    "log2": lambda x: _log(x) / math.log(2),
    "log10": lambda x: _log(x) / math.log(10),
    "erfc": lambda x: 1 - x.call(_CALLS["erf"]),
    "sinh": lambda x: (_exp(x) - _exp(-x)) / 2,
    "cosh": lambda x: (_exp(x) + _exp(-x)) / 2,
    "asinh": lambda x: _log(abs(x) + (x * x + 1) ** 0.5) * (1 - 2 * (x < 0)),
    "acosh": lambda x: _log(x + (x * x - 1) ** 0.5),
    "pow": lambda x, y: (x if isinstance(x, Elements) else y.lifted(x)) ** y,
    "sqrt": lambda x: x**0.5,
    "rsqrt": lambda x: x**-0.5,
    "reciprocal": lambda x: x**-1,
    "abs": abs,
    "sign": lambda x: (x > 0) - (x < 0),
    "relu": lambda x: x.at_least(0),
    "leaky_relu": lambda x, slope=0.01: (x < 0).choose(x * slope, x),
    "_prelu_kernel": lambda x, slope: (x < 0).choose(x * slope, x),
    "clamp": _clamp,
    "hardtanh": lambda x, low=-1, high=1: _clamp(x, low, high),
    "maximum": Elements.at_least,
    "minimum": Elements.at_most,
    "floor": Elements.floor,
    "ceil": lambda x: -(-x).floor(),
    "trunc": _trunc,
    "round": _round,
    "remainder": lambda x, y: x - (x / y).floor() * y,
    "fmod": lambda x, y: x - _trunc(x / y) * y,
    "lt": lambda x, y: x < _level(y),
    "gt": lambda x, y: x > _level(y),
    "ge": lambda x, y: 1 - (x < _level(y)),
    "le": lambda x, y: 1 - (x > _level(y)),
    "ne": _differs,
    "eq": lambda x, y: 1 - _differs(x, y),
    "where": Elements.choose,
    "isnan": lambda x: x.total() * 0,
    "isinf": lambda x: x.total() * 0,
    "nan_to_num": lambda x, *_, **__: x.total(),
}
# Of truth values, which are 0 or 1.
_LOGICAL: dict[str, Callable[..., Elements]] = {
    "bitwise_and": lambda x, y: x * y,
    "bitwise_or": _or,
    "add": _or,
    "bitwise_xor": lambda x, y: x + y - 2 * x * y,
    "bitwise_not": lambda x: 1 - x,
}


def rule_for(name: str, is_logical: bool) -> tuple[Callable[..., Elements], int] | None:
    """With how many of its operands may vary, for it to keep a line a line."""
    tables = [(_LOGICAL, 0)] * is_logical + [(_SUMS, 2), (_PRODUCTS, 1), (_CURVES, 0)]
    return next(((table[name], count) for table, count in tables if name in table), None)
