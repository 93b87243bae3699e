"""Expressions as nested lists, so that a file can hold one that is never parsed as code."""

from typing import Any

import sympy

from kan2c.errors import require
from kan2c.network.functions import X

HEADS = {
    "add": sympy.Add,
    "mul": sympy.Mul,
    "pow": sympy.Pow,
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
_MOST_NODES = 500


def to_tree(expression: sympy.Expr) -> Any:
    """A number, "x", or [head, *arguments]."""
    if expression.is_number:
        return float(expression)
    if expression.is_Symbol:
        return "x"
    match [tuple(piece) for piece in expression.args] if expression.is_Piecewise else None:
        case [(then, sympy.StrictLessThan() as test), (other, sympy.true)]:
            return ["if_less", *map(to_tree, (*test.args, then, other))]
    require(expression.func in _NAMES, f"kan2c cannot compile {expression}.")
    return [_NAMES[expression.func], *map(to_tree, expression.args)]


def from_tree(tree: Any) -> sympy.Expr:
    nodes = 0

    def build(node: Any) -> sympy.Expr:
        nonlocal nodes
        nodes += 1
        require(nodes <= _MOST_NODES, f"a formula has over {_MOST_NODES} terms.")
        if isinstance(node, float):
            # Powers are recognised by their exact exponents.
            return (
                sympy.Rational(node) if abs(node) <= 64 and node % 0.5 == 0 else sympy.Float(node)
            )
        if node == "x":
            return X
        head, *arguments = node[0], *map(build, node[1:])
        require(not all(part.is_number for part in arguments), "a formula is damaged.")
        if head == "if_less":
            left, right, then, other = arguments
            return sympy.Piecewise((then, left < right), (other, True))
        return HEADS[head](*arguments)

    return build(tree)
