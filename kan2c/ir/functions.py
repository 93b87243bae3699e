"""Functions of one variable, each defined once as a sympy expression."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from sympy.printing.numpy import NumPyPrinter

from kan2c.support.arrays import Float64

X = sympy.Symbol("x", real=True)


def parameter(number: int) -> sympy.Symbol:
    """For a number that differs from one feature, or one edge, to the next."""
    return sympy.Symbol(f"p{number}", real=True)


_erf = np.vectorize(math.erf, otypes=[np.float64])


@dataclass(frozen=True)
class Function:
    name: str
    expression: sympy.Expr

    @functools.cached_property
    def symbols(self) -> list[sympy.Symbol]:
        """x, and then its parameters."""
        numbers = [int(symbol.name[1:]) for symbol in self.expression.free_symbols - {X}]
        return [X, *map(parameter, range(max(numbers, default=-1) + 1))]

    @functools.cached_property
    def _numeric(self) -> Any:
        printer = NumPyPrinter({"user_functions": {"erf": "erf"}})
        namespace = {"erf": _erf, "numpy": np, "functools": functools}
        return sympy.lambdify(self.symbols, self.expression, [namespace], printer=printer)

    def __call__(self, x: Float64, *parameters: Float64) -> Float64:
        shape = np.broadcast_shapes(x.shape, *map(np.shape, parameters))
        return np.broadcast_to(self._numeric(x, *parameters), shape)

    def moves_within(self) -> tuple[float, float] | None:
        """The interval beyond which it is level, if it reads x only through clamps."""
        ends = {part: sorted(part.atoms(sympy.Number)) for part in self.expression.atoms(sympy.Min)}
        clamps = {part: e for part, e in ends.items() if len(e) == 2 and part == clamp(*e)}
        if not clamps or self.expression.xreplace(dict.fromkeys(clamps, sympy.Dummy())).has(X):
            return None
        return float(np.min([*clamps.values()])), float(np.max([*clamps.values()]))


def is_plain(function: object) -> bool:
    """Whether it is a function without parameters."""
    return isinstance(function, Function) and len(function.symbols) == 1


def clamp(low: float, high: float) -> sympy.Expr:
    return sympy.Min(high, sympy.Max(low, X))


def _library(expressions: dict[str, Any]) -> dict[str, Function]:
    return {name: Function(name, sympy.sympify(value)) for name, value in expressions.items()}


def leaky_relu(slope: float) -> Function:
    return Function(f"leaky_relu({slope:g})", sympy.Piecewise((slope * X, X < 0), (X, True)))


def elu(alpha: float) -> Function:
    negative = alpha * (sympy.exp(X) - 1)
    return Function(f"elu({alpha:g})", sympy.Piecewise((negative, X < 0), (X, True)))


# pykan's 29 names. They are unguarded there too: log of a negative is NaN.
SYMBOLIC = _library(
    {
        "0": 0,
        "x": X,
        **{f"x^{n}": X**n for n in range(2, 6)},
        "1/x": 1 / X,
        **{f"1/x^{n}": X**-n for n in range(2, 6)},
        "sqrt": sympy.sqrt(X),
        "x^0.5": sympy.sqrt(X),
        "x^1.5": sympy.sqrt(X) ** 3,
        "1/sqrt(x)": 1 / sympy.sqrt(X),
        "1/x^0.5": 1 / sympy.sqrt(X),
        "exp": sympy.exp(X),
        "log": sympy.log(X),
        "abs": sympy.Abs(X),
        "sin": sympy.sin(X),
        "cos": sympy.cos(X),
        "tan": sympy.tan(X),
        "tanh": sympy.tanh(X),
        "sgn": sympy.sign(X),
        "arcsin": sympy.asin(X),
        "arccos": sympy.acos(X),
        "arctan": sympy.atan(X),
        "arctanh": sympy.atanh(X),
        "gaussian": sympy.exp(-(X**2)),
    }
)

_RELU = sympy.Piecewise((0, X < 0), (X, True))
# Written so that no large x overflows the exponential.
_SOFTPLUS = _RELU + sympy.log(1 + sympy.exp(-sympy.Abs(X)))

ACTIVATIONS = _library(
    {
        "silu": X / (1 + sympy.exp(-X)),
        "identity": X,
        "zero": 0,
        "relu": _RELU,
        "gelu": X * (1 + sympy.erf(X * math.sqrt(0.5))) / 2,
        "gelu_tanh": X * (1 + sympy.tanh(math.sqrt(2 / math.pi) * (X + 0.044715 * X**3))) / 2,
        "tanh": sympy.tanh(X),
        "sigmoid": 1 / (1 + sympy.exp(-X)),
        "softplus": _SOFTPLUS,
        "mish": X * sympy.tanh(_SOFTPLUS),
        "sin": sympy.sin(X),
    }
) | {"leaky_relu": leaky_relu(0.01), "elu": elu(1.0)}

GAUSSIAN = Function("gaussian", sympy.exp(-parameter(1) * (X - parameter(0)) ** 2))
