"""Expressions as nested lists, so that a file can hold one that is never parsed as code."""

from typing import Any

import sympy

from kan2c.errors import printable, require
from kan2c.ir.functions import Function, X, parameter
from kan2c.support import limits

HEADS = {
    "add": sympy.Add,
    "mul": sympy.Mul,
    "pow": sympy.Pow,
    "min": sympy.Min,
    "max": sympy.Max,
    "abs": sympy.Abs,
    "exp": sympy.exp,
    "log": sympy.log,
    "sin": sympy.sin,
    "cos": sympy.cos,
    "tan": sympy.tan,
    "tanh": sympy.tanh,
    "asin": sympy.asin,
    "acos": sympy.acos,
    "atan": sympy.atan,
    "atanh": sympy.atanh,
    "erf": sympy.erf,
    "sign": sympy.sign,
}
_NAMES = {head: name for name, head in HEADS.items()}
MOST_POWER = 256
_MOST_PARAMETERS = 200
_PARAMETERS = {symbol.name: symbol for symbol in map(parameter, range(_MOST_PARAMETERS))}


def branch_of(expression: sympy.Expr) -> tuple[sympy.Expr, ...]:
    """(a, b, then, otherwise) of a choice by a < b, however sympy has turned it; or nothing."""
    match [tuple(piece) for piece in expression.args] if expression.is_Piecewise else None:
        case [(then, sympy.StrictLessThan() | sympy.StrictGreaterThan() as test), *rest] if rest:
            return test.lts, test.gts, then, sympy.Piecewise(*rest)
    return ()


def to_tree(expression: sympy.Expr) -> Any:
    """A number, "x", a parameter such as "p0", or [head, *arguments]."""
    if expression.is_number:
        return float(checked(expression))
    if expression.is_Symbol:
        return expression.name if expression in _PARAMETERS.values() else "x"
    if parts := branch_of(expression):
        return ["if_less", *map(to_tree, parts)]
    require(expression.func in _NAMES, f"kan2c cannot compile {expression}.")
    return [_NAMES[expression.func], *map(to_tree, expression.args)]


def checked(expression: sympy.Expr) -> sympy.Expr:
    """Check each step of building one: sympy multiplies powers of powers out, without a bound."""
    parts = [*sympy.preorder_traversal(expression)]
    numbers = [part for part in parts if getattr(part, "is_number", False)]
    powers = [part for part in parts if part.is_Pow]
    require(
        all(number.is_real and abs(number) < 3e38 for number in numbers)
        and all(
            abs(p.exp) <= MOST_POWER if p.exp.is_number else not p.base.is_nonpositive
            for p in powers
        ),
        "a formula has a constant or a power that is not real, or too large for float32.",
    )
    return expression


def from_tree(tree: Any) -> sympy.Expr:
    nodes = 0

    def build(node: Any) -> sympy.Expr:
        nonlocal nodes
        nodes += 1
        limits.FORMULA_TERMS.check(nodes, "a formula")
        if isinstance(node, float):
            # Powers are recognised by their exact exponents.
            return (
                sympy.Rational(node)
                if abs(node) <= 64 and node % 0.5 == 0
                else checked(sympy.Float(node))
            )
        if isinstance(node, str):
            return X if node == "x" else _PARAMETERS[node]
        head, *arguments = node[0], *map(build, node[1:])
        require(not all(part.is_number for part in arguments), "a formula is damaged.")
        if head == "if_less":
            left, right, then, other = arguments
            return sympy.Piecewise((then, left < right), (other, True))
        return checked(HEADS[head](*arguments))

    return build(tree)


def function_to_plain(function: Function) -> dict[str, Any]:
    return {"name": function.name, "expression": to_tree(function.expression)}


def function_from_plain(plain: dict[str, Any]) -> Function:
    return Function(printable(plain["name"]), from_tree(plain["expression"]))
