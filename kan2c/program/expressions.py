"""Lowers a sympy expression to the primitives.

sympy's own C printer would reorder products and call `pow`.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import sympy

from kan2c.errors import Kan2cError
from kan2c.ir.expression_trees import branch_of
from kan2c.ir.functions import Function
from kan2c.program import elementary
from kan2c.program.arithmetic import Operand, Value, at_least, at_most, if_less, sqrt

_CALLS: dict[Any, Callable[[Value], Value]] = {
    sympy.Abs: abs,
    sympy.exp: elementary.exp,
    sympy.log: elementary.log,
    sympy.sin: elementary.sin,
    sympy.cos: elementary.cos,
    sympy.tan: elementary.tan,
    sympy.tanh: elementary.tanh,
    sympy.asin: elementary.asin,
    sympy.acos: elementary.acos,
    sympy.atan: elementary.atan,
    sympy.atanh: elementary.atanh,
    sympy.erf: elementary.erf,
    sympy.sign: elementary.sign,
}
_COMBINATIONS: dict[Any, Any] = {sympy.Add: operator.add, sympy.Min: at_most, sympy.Max: at_least}


type _Values = dict[sympy.Symbol, Value]


def lower_function(function: Function, *arguments: Value) -> Operand:
    """Its value at x and its parameters."""
    return _operand(function.expression, dict(zip(function.symbols, arguments, strict=True)))


def _operand(expression: sympy.Expr, given: _Values) -> Operand:
    return float(expression) if expression.is_number else _lower(expression, given)


def _lower(expression: sympy.Expr, given: _Values) -> Value:
    if expression.is_Symbol:
        return given[expression]
    if expression.func in _COMBINATIONS:
        return _combine(_COMBINATIONS[expression.func], expression.args, given)
    if power := _sigmoid_power(expression):
        return elementary.sigmoid(_lower(-power[0], given))
    if expression.is_Mul or expression.is_Pow:
        return _quotient(expression, given)
    if expression.func in _CALLS:
        return _CALLS[expression.func](_lower(expression.args[0], given))
    if parts := branch_of(expression):
        return if_less(*(_operand(part, given) for part in parts))
    raise Kan2cError(f"cannot compile the expression {expression}.")


def _sigmoid_power(expression: sympy.Expr) -> tuple[sympy.Expr, ...]:
    """(u,) for 1 / (1 + exp(u)), and otherwise nothing."""
    match expression:
        case sympy.Pow(args=(sympy.Add(args=(1, sympy.exp(args=power))), -1)):
            return tuple(power)
    return ()


def _combine(operation: Callable[[Value, Operand], Value], parts: Any, given: _Values) -> Value:
    # Constants go last, where a change of sign can merge with the next factor.
    ordered = sorted(parts, key=lambda part: (part.is_number, sympy.default_sort_key(part)))
    rest = (_operand(part, given) for part in ordered[1:])
    return functools.reduce(operation, rest, _lower(ordered[0], given))


def _quotient(expression: sympy.Expr, given: _Values) -> Value:
    factors = sympy.Mul.make_args(expression)
    divisors = [f for f in factors if f.is_Pow and f.exp.is_negative and not _sigmoid_power(f)]
    above = [factor for factor in factors if factor not in divisors]
    below = [1 / factor for factor in divisors]
    if below:
        return _operand(sympy.Mul(*above), given) / _combine(operator.mul, below, given)
    if expression.is_Mul:
        return _combine(operator.mul, above, given)
    base, power = expression.args
    if not (2 * power).is_Integer:
        return elementary.exp(_lower(power * sympy.log(base), given))
    value = _lower(base, given)
    return _power(value, int(power)) if power.is_Integer else _power(sqrt(value), int(2 * power))


def _power(x: Value, n: int) -> Value:
    if n == 1:
        return x
    half = _power(x, n // 2)
    return half * half * x if n % 2 else half * half
