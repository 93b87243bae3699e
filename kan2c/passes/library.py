"""The functions that symbolic regression chooses from."""

import ast
import math
from collections.abc import Sequence
from typing import Any

import sympy

from kan2c.errors import Kan2cError, printable, require
from kan2c.ir.expression_trees import HEADS, MOST_POWER, checked, from_tree, to_tree
from kan2c.ir.functions import SYMBOLIC, Function, X

# pykan's, less those that another one equals after a shift, and the step.
_LEFT_OUT = ("x", "0", "x^0.5", "1/x^0.5", "cos", "arccos", "sgn")
DEFAULT = tuple(name for name in SYMBOLIC if name not in _LEFT_OUT)

_OPERATORS: dict[type, Any] = {
    ast.Add: lambda a, b: a + b,
    ast.Sub: lambda a, b: a - b,
    ast.Mult: lambda a, b: a * b,
    ast.Div: lambda a, b: a / b,
    ast.Pow: lambda a, b: a ** (float(b) if b.is_number and abs(b) > MOST_POWER else b),
}
_CALLS = {name: head for name, head in HEADS.items() if issubclass(head, sympy.Function)}
_CALLS |= {"sqrt": sympy.sqrt, "sinh": sympy.sinh, "cosh": sympy.cosh}

type Entry = str | sympy.Expr


def make_library(functions: Sequence[Entry] | None, extra: Sequence[Entry]) -> list[Function]:
    """The line first. An entry is one of pykan's names, or an expression in one symbol."""
    library = [SYMBOLIC["x"]]
    for entry in [*(DEFAULT if functions is None else functions), *extra]:
        function = (
            SYMBOLIC[entry] if isinstance(entry, str) and entry in SYMBOLIC else _custom(entry)
        )
        if all(function.expression != known.expression for known in library):
            library.append(function)
    return library


def _custom(entry: Entry) -> Function:
    expression = _parse(entry) if isinstance(entry, str) else sympy.sympify(entry, strict=True)
    symbols = expression.free_symbols
    require(len(symbols) == 1, f"the function {printable(entry)} must have exactly one variable.")
    in_x = expression.subs(symbols.pop(), X).rewrite([sympy.sinh, sympy.cosh], sympy.exp)
    # Through a tree, so that it is known now to be one that can be saved and compiled.
    return Function(str(expression), from_tree(to_tree(in_x)))


def _parse(text: str) -> sympy.Expr:
    """sympy's own parser would run the text as Python."""

    def build(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int(value) | float(value)):
                return sympy.Number(value)
            case ast.Name(name):
                return {"x": X, "pi": sympy.Float(math.pi)}[name]
            case ast.UnaryOp(ast.USub(), operand):
                return -build(operand)
            case ast.BinOp(left, operator, right):
                return checked(sympy.sympify(_OPERATORS[type(operator)](build(left), build(right))))
            case ast.Call(ast.Name(name), [argument], []):
                return checked(_CALLS[name.lower()](build(argument)))
        raise KeyError(node)

    try:
        return build(ast.parse(text.replace("^", "**").strip(), mode="eval").body)
    except (ArithmeticError, KeyError, RecursionError, SyntaxError, TypeError, ValueError) as error:
        raise Kan2cError(
            f"cannot read the function {printable(text)}.",
            f"Write it in x, with + - * / ^ and {', '.join(_CALLS)}.",
        ) from error
