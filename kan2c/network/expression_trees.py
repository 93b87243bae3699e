"""Expressions as nested lists, so that a file can hold one that is never parsed as code."""

from typing import Any

import sympy

from kan2c import limits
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
        limits.FORMULA_TERMS.check(nodes, "a formula")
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
        built = HEADS[head](*arguments)
        # sympy multiplies powers of powers out, and its numbers have no bound.
        numbers = built.atoms(sympy.Number, sympy.core.numbers.ComplexInfinity, sympy.I)
        fits = all(n.is_finite and n.is_real and abs(n) < 3e38 for n in numbers)
        fits = fits and all(abs(p.exp) <= 256 for p in built.atoms(sympy.Pow) if p.exp.is_number)
        require(fits, "a formula has a constant or a power that float32 cannot hold.")
        return built

    return build(tree)
