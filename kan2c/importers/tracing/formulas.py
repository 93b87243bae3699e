"""Atoms that differ only in their numbers, as one function with parameters."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import sympy

from kan2c.importers.tracing.curves import Atom, Curve
from kan2c.ir.expression_trees import from_tree, to_tree
from kan2c.ir.functions import ACTIVATIONS, SYMBOLIC, Function, X
from kan2c.support.arrays import Float64

type Shape = tuple[Any, ...]  # a head, what it needs besides, and its operands' shapes

_NAMED = {f.expression: f for f in (*SYMBOLIC.values(), *ACTIVATIONS.values())}
_NAMED[sympy.Max(0, X)] = ACTIVATIONS["relu"]


class Shapes:
    def __init__(self) -> None:
        self.of = functools.cache(self._of)

    def _of(self, atom: Atom) -> tuple[Shape, tuple[float, ...]]:
        """With its numbers, in the order in which `_tree` takes them."""
        operands = [self._curve(curve) for curve in atom.operands]
        numbers = tuple(number for _, own in operands for number in own)
        return (atom.head, atom.detail, *(shape for shape, _ in operands)), numbers

    def _curve(self, curve: Curve) -> tuple[Shape, tuple[float, ...]]:
        if curve.terms and curve.is_affine:
            return ("line", None), (-curve.offset / curve.terms[0][1], curve.terms[0][1])
        terms = [(*self.of(atom), weight) for atom, weight in curve.terms]
        numbers = (number for _, own, weight in terms for number in (weight, *own))
        return ("sum", None, *(shape for shape, _, _ in terms)), (curve.offset, *numbers)


def function_of(shape: Shape, numbers: Float64) -> tuple[Function, Float64]:
    """From (atoms, numbers): what they have in common, and (atoms, parameters)."""
    columns: dict[bytes, int] = {}

    def slot(column: Float64, stays: bool) -> float | str:
        if (column == column[0]).all() and not (stays and column[0]):
            return float(column[0])
        return f"p{columns.setdefault(column.tobytes(), len(columns))}"

    given = iter(numbers.T)
    expression = from_tree(_tree(shape, lambda stays=False: slot(next(given), stays)))
    function = _NAMED.get(expression) or Function(
        "_".join(dict.fromkeys(_names(shape))), expression
    )
    parameters = np.array([*map(np.frombuffer, columns)]).reshape(-1, len(numbers))
    return function, parameters[: len(function.symbols) - 1].T


def _names(shape: Shape) -> Iterator[str]:
    head, detail, *operands = shape
    if head not in ("x", "line", "sum"):
        yield detail.name if head == "call" else head
    for operand in operands:
        yield from _names(operand)


def _tree(shape: Shape, number: Any) -> Any:
    head, detail, *shapes = shape
    if head == "line":  # sympy would multiply a fixed centre out, and lose x's low bits
        centre = number(stays=True)
        return ["mul", ["add", "x", ["mul", -1.0, centre]] if centre else "x", number()]
    if head == "sum":
        offset = number()
        terms = [["mul", number(), _tree(each, number)] for each in shapes]
        return ["add", offset, *terms] if terms else offset
    operands = [_tree(each, number) for each in shapes]
    match head:
        case "x":
            return "x"
        case "product":
            return ["mul", *operands]
        case "power":
            return ["pow", *operands, float(detail)]
        case "call":
            return _applied(to_tree(detail.expression), operands[0])
        case "negative":
            return _less(operands[0], 0.0)
        case "where":
            return ["if_less", _unbranched(operands[0]), 0.5, operands[2], operands[1]]
    return [head, *operands]


def _applied(tree: Any, x: Any) -> Any:
    if not isinstance(tree, list):
        return x if tree == "x" else tree
    head, *parts = tree[0], *(_applied(part, x) for part in tree[1:])
    return [head, *map(_unbranched, parts[:2]), *parts[2:]] if head == "if_less" else [head, *parts]


def _less(a: Any, b: Any) -> Any:
    return ["max", ["sign", ["add", b, ["mul", -1.0, a]]], 0.0]


def _unbranched(tree: Any) -> Any:
    """sympy rewrites a branch within a condition into forms that no kernel has."""
    if not isinstance(tree, list):
        return tree
    head, *parts = tree[0], *map(_unbranched, tree[1:])
    if head != "if_less":
        return [head, *parts]
    holds = _less(*parts[:2])
    return ["add", ["mul", holds, parts[2]], ["mul", ["add", 1.0, ["mul", -1.0, holds]], parts[3]]]
