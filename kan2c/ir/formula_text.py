"""Formulas as sympy expressions, text or LaTeX."""

import functools
import itertools
import re
from collections.abc import Callable
from typing import assert_never

import numpy as np
import sympy

from kan2c.ir.functions import Function, X
from kan2c.ir.network import Network
from kan2c.ir.nodes import Body, Edges, Gather, Map, Node, Normalise, Reduce, Sweep, Trellis
from kan2c.ir.terms import Formulas

_SLOT = sympy.Symbol("SLOT")


def _unformulated(layer: Edges) -> np.ndarray:
    """Edges that have a spline or another basis."""
    return layer.present(layer.base, layer.term(Formulas))


def _depths(network: Network) -> list[int]:
    """Each value's number in the formulas, where a gather is no layer of its own."""
    return [0, *itertools.accumulate(int(not isinstance(n, Gather)) for n in network.nodes)]


def _edge_parts(
    layer: Edges, source: int, target: int
) -> list[tuple[Function, float, float, float, float]]:
    """Each (f, a, b, c, d) of an edge's closed-form terms."""
    parts = []
    if (base := layer.base) and base.weights[source, target] and base.function.expression != 0:
        parts.append((base.function, 1.0, 0.0, float(base.weights[source, target]), 0.0))
    if (formulas := layer.term(Formulas)) and (choice := formulas.choice[source, target]) >= 0:
        a, b, c, d = formulas.parameters[:, source, target].tolist()
        parts.append((formulas.functions[choice], a, b, c, d))
    return parts


def _term(function: Function, a: float, b: float, c: float, x: sympy.Expr) -> sympy.Expr:
    """c f(a x + b). To simplify a function of a layer, sympy would walk all of it for each edge."""
    argument = x if (a, b) == (1, 0) else a * x + b
    with sympy.evaluate(bool(x.is_Symbol or function.expression == X)):
        return c * function.expression.xreplace({X: argument})


def expression(network: Network, output: int = 0, held: bool = False) -> sympy.Expr:
    """One output in the symbols x0, x1, ...; a spline edge appears as spline_LAYER_IN_OUT(x).

    With `held`, curved formulas show the Min and Max that keep them within their fitted interval.
    """

    depths = _depths(network)

    @functools.cache
    def value(number: int, column: int, lag: int) -> sympy.Expr:
        if not number:
            return sympy.Symbol(f"x{(column + 1) * network.window - 1 - lag}", real=True)
        source = (node := network.nodes[number - 1]).sources[0]
        if isinstance(node, Gather):
            lag += node.lags[column]
            return value(node.sources[node.parts[column]], node.columns[column], lag)
        patch = np.arange(network.widths[source])
        if isinstance(node, Sweep):
            position, column = divmod(column, node.body.outputs)
            patch, node = node.patches[position], node.body

        def read(n: int) -> sympy.Expr:
            return value(source, patch[n], lag) if patch[n] >= 0 else sympy.S.Zero

        return _output(node, column, read, depths[number] - 1, held)

    return value(len(network.nodes), output, 0)


def _output(
    node: Body | Trellis, column: int, read: Callable[[int], sympy.Expr], depth: int, held: bool
) -> sympy.Expr:
    match node:
        case Edges():
            return _summed(node, column, read, depth, held)
        case Map(scale, offset, function):
            return _term(function, 1, 0, scale[column], read(column)) + offset[column]
        case Reduce(arities, operation):
            parts = [*map(read, range(arities[:column].sum(), arities[: column + 1].sum()))]
            if operation == "dot":
                return sympy.Add(*map(sympy.Mul, parts[::2], parts[1::2], strict=True))
            is_product = operation == "product"
            return sympy.Mul(*parts) if is_product else sympy.Max(*parts, evaluate=False)
        case Normalise(gain, bias, epsilon):
            x = _standardised(tuple(map(read, range(node.outputs))), epsilon)[column]
            scaled = sympy.Mul(gain[column], x, evaluate=False)
            return sympy.Add(scaled, bias[column], evaluate=False)
        case Trellis(paths):  # spelled out, it would be a maximum over every path
            metrics = map(read, np.unique(paths.columns).tolist())
            return sympy.Function(f"best_path_ratio_{column}")(*metrics)
        case _:
            assert_never(node)


@functools.lru_cache(maxsize=8)
def _standardised(row: tuple[sympy.Expr, ...], epsilon: float) -> list[sympy.Expr]:
    """Unevaluated, or sympy would copy the whole row into every column."""
    with sympy.evaluate(False):
        less_mean = sympy.Add(*row) * (-1 / len(row))
        centred = [x + less_mean for x in row]
        variance = sympy.Add(*(x**2 for x in centred)) * (1 / len(row))
        return [x * (variance + epsilon) ** -0.5 for x in centred]


def _summed(
    layer: Edges, column: int, read: Callable[[int], sympy.Expr], depth: int, held: bool
) -> sympy.Expr:
    terms, splined = [sympy.Float(layer.bias[column])], _unformulated(layer)
    formulas = layer.term(Formulas)
    for source in np.flatnonzero(layer.present()[:, column]).tolist():
        x = read(source)
        if splined[source, column]:
            terms.append(sympy.Function(f"spline_{depth}_{source}_{column}")(x))
            continue
        if (
            held
            and formulas
            and formulas.bounds is not None
            and formulas.choice[source, column] >= 0
            and not formulas.straight()[source, column]
        ):
            low, high = formulas.bounds[source]
            x = sympy.Min(sympy.Max(x, low, evaluate=False), high, evaluate=False)
        for function, a, b, c, d in _edge_parts(layer, source, column):
            terms += [_term(function, a, b, c, x), sympy.Float(d)]
    return sympy.Add(*terms)


@functools.cache
def _pattern(function: Function, latex: bool) -> str:
    """Printed once for each function, since sympy takes a millisecond for each edge."""
    body = function.expression.subs(X, _SLOT)
    text = sympy.latex(body) if latex else sympy.sstr(body, full_prec=False)
    return _bracketed(text, latex) if body.is_Add else str(text)


def _bracketed(text: str, latex: bool) -> str:
    return rf"\left({text}\right)" if latex else f"({text})"


def _number(value: float, latex: bool, digits: int) -> str:
    text = f"{value:.{digits}g}"
    return re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", text) if latex else text


def _sum(terms: list[str]) -> str:
    return " + ".join(terms).replace("+ -", "- ") or "0"


def term_text(
    function: Function, a: float, b: float, c: float, x: str, latex: bool = False, digits: int = 7
) -> str:
    """c f(a x + b)."""
    times = r" \cdot " if latex else "*"
    pattern = _pattern(function, latex)
    if (a, b) != (1, 0):
        x = _sum([f"{_number(a, latex, digits)}{times}{x}", *[_number(b, latex, digits)] * bool(b)])
        pattern = re.sub(
            r"(?<!\()(?<!\(\s)SLOT|SLOT(?!\s?(\\right)?\))",
            lambda _: _bracketed("SLOT", latex),
            pattern,
        )
    return f"{_number(c, latex, digits)}{times}{pattern.replace('SLOT', x)}"


def edge_text(layer: Edges, source: int, target: int, digits: int) -> str:
    if _unformulated(layer.subset(np.array([source]), np.array([target]))).any():
        return layer.describe().partition(" (")[0]
    parts = _edge_parts(layer, source, target)
    terms = [term_text(function, a, b, c, "x", digits=digits) for function, a, b, c, _ in parts]
    constant = sum(part[4] for part in parts)
    return _sum(terms + [_number(constant, False, digits)] * bool(constant))


def equations(network: Network, latex: bool = False, letters: str = "xy") -> list[str]:
    """One for each value of each layer, from inputs x to outputs y; h1, h2, ... lie between.

    Where more than the input is read at a lag, each value has its step: h1_0[t-3].
    """
    depths, last, is_timed = _depths(network), len(network.nodes), any(network.histories[1:])

    def name(value: int, column: int, lag: int = 0, is_defined: bool = False) -> str:
        if value and not is_defined and isinstance(node := network.nodes[value - 1], Gather):
            source = node.sources[node.parts[column]]
            return name(source, node.columns[column], lag + node.lags[column])
        if not (value or is_timed):
            column = (column + 1) * network.window - 1 - lag
        step = f"[t{f'-{lag}' * bool(lag)}]" * is_timed
        if 0 < value < last:
            depth = depths[value]
            return (f"h_{{{depth},{column}}}" if latex else f"h{depth}_{column}") + step
        letter = letters[bool(value)]
        return (f"{letter}_{{{column}}}" if latex else f"{letter}{column}") + step

    lines = []
    for value, node in enumerate(network.nodes, 1):
        read = value if isinstance(node, Gather) else node.sources[0]
        if read < value or value == last:
            inputs = [name(read, column) for column in range(network.widths[read])]
            sides = _right_sides(node, depths[value] - 1, inputs, latex)
            lines += [f"{name(value, n, 0, True)} = {side}" for n, side in enumerate(sides)]
    return lines


def _right_sides(node: Node, depth: int, inputs: list[str], latex: bool) -> list[str]:
    times = r" \cdot " if latex else "*"
    match node:
        case Gather():
            return inputs
        case Edges():
            return _summed_sides(node, depth, inputs, latex)
        case Map(scale, offset, function):
            return [
                _sum([term_text(function, 1, 0, s, x, latex), *[_number(o, latex, 7)] * bool(o)])
                for s, x, o in zip(scale, inputs, offset, strict=True)
            ]
        case Reduce(arities, operation):
            groups = np.split(np.array(inputs), arities.cumsum()[:-1])
            if operation == "dot":
                return [_sum([*map(times.join, group.reshape(-1, 2))]) for group in groups]
            if operation == "product":
                return [*map(times.join, groups)]
            return [(r"\max" if latex else "Max") + f"({', '.join(group)})" for group in groups]
        case Sweep(patches, body):
            rows = np.array([*inputs, "0"])[patches].tolist()
            return [side for row in rows for side in _right_sides(body, depth, row, latex)]
        case Normalise(gain, bias, epsilon):
            # Spelled out, every column would repeat the whole row twice.
            rest = f"; {inputs[0]}, ..., {inputs[-1]}; {epsilon:g})"
            call = r"\operatorname{standardised}" if latex else "standardised"
            return [
                _sum([f"{_number(g, latex, 7)}{times}{call}({x}{rest}", _number(b, latex, 7)])
                for x, g, b in zip(inputs, gain, bias, strict=True)
            ]
        case Trellis():
            call = r"\operatorname{ratio}" if latex else "best_path_ratio"
            return [f"{call}({bit}; {inputs[0]}, ..., {inputs[-1]})" for bit in range(node.outputs)]
        case _:
            assert_never(node)


def _summed_sides(layer: Edges, depth: int, inputs: list[str], latex: bool) -> list[str]:
    present, splined, sides = layer.present(), _unformulated(layer), []
    for target in range(layer.outputs):
        terms, constant = [], layer.bias[target]
        for source in np.flatnonzero(present[:, target]).tolist():
            if splined[source, target]:
                label = (
                    rf"\mathrm{{spline}}_{{{depth},{source},{target}}}"
                    if latex
                    else f"spline_{depth}_{source}_{target}"
                )
                terms.append(f"{label}({inputs[source]})")
                continue
            for function, a, b, c, d in _edge_parts(layer, source, target):
                constant += d
                if function.expression != 0:
                    terms.append(term_text(function, a, b, c, inputs[source], latex))
        sides.append(_sum(terms + [_number(constant, latex, 7)] * bool(constant)))
    return sides
