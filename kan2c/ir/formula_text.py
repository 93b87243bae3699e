"""Formulas as sympy expressions, text or LaTeX."""

import functools
import re

import numpy as np
import sympy

from kan2c.ir.functions import Function, X
from kan2c.ir.layers import Affine, Columns, Edges, Layer, Network, Products, WithNormalised
from kan2c.ir.terms import Base, Formulas, Gaussians

_SLOT = sympy.Symbol("SLOT")


def _unformulated(layer: Edges) -> np.ndarray:
    """Edges that have a spline or Gaussians."""
    return layer.present(besides=(Base, Formulas))


def _edge_parts(
    layer: Edges, source: int, target: int
) -> list[tuple[Function, float, float, float, float]]:
    """Each (f, a, b, c, d) of an edge's closed-form terms."""
    parts = []
    if (
        (base := layer.term(Base))
        and base.weights[source, target]
        and base.function.expression != 0
    ):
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

    @functools.cache
    def standardised(depth: int, epsilon: float) -> list[sympy.Expr]:
        """Unevaluated, or sympy would copy the whole row into every column."""
        row = [value(depth - 1, n) for n in range(network.layers[depth - 1].inputs)]
        with sympy.evaluate(False):
            less_mean = sympy.Add(*row) * (-1 / len(row))
            centred = [x + less_mean for x in row]
            variance = sympy.Add(*(x**2 for x in centred)) * (1 / len(row))
            return [x * (variance + epsilon) ** -0.5 for x in centred]

    @functools.cache
    def value(depth: int, column: int) -> sympy.Expr:
        if not depth:
            return sympy.Symbol(f"x{column}", real=True)
        match layer := network.layers[depth - 1]:
            case Affine(scale, offset):
                return scale[column] * value(depth - 1, column) + offset[column]
            case Columns(_, kept):
                return value(depth - 1, kept[column])
            case WithNormalised(gain, bias, epsilon):
                if (n := column - layer.inputs) < 0:
                    return value(depth - 1, column)
                scaled = sympy.Mul(gain[n], standardised(depth, epsilon)[n], evaluate=False)
                return sympy.Add(scaled, bias[n], evaluate=False)
            case Products(arities):
                first = arities[:column].sum()
                return sympy.Mul(
                    *(value(depth - 1, n) for n in range(first, first + arities[column]))
                )
        assert isinstance(layer, Edges)
        terms, splined, formulas = (
            [sympy.Float(layer.bias[column])],
            _unformulated(layer),
            layer.term(Formulas),
        )
        for source in np.flatnonzero(layer.present()[:, column]).tolist():
            x = value(depth - 1, source)
            if splined[source, column]:
                terms.append(sympy.Function(f"spline_{depth - 1}_{source}_{column}")(x))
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

    return value(len(network.layers), output)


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
        return "spline" if not layer.term(Gaussians) else "Gaussians"
    parts = _edge_parts(layer, source, target)
    terms = [term_text(function, a, b, c, "x", digits=digits) for function, a, b, c, _ in parts]
    constant = sum(part[4] for part in parts)
    return _sum(terms + [_number(constant, False, digits)] * bool(constant))


def equations(network: Network, latex: bool = False, letters: str = "xy") -> list[str]:
    """One for each value of each layer, from inputs x to outputs y; h1, h2, ... lie between."""

    def name(depth: int, column: int) -> str:
        if 0 < depth < len(network.layers):
            return f"h_{{{depth},{column}}}" if latex else f"h{depth}_{column}"
        letter = letters[bool(depth)]
        return f"{letter}_{{{column}}}" if latex else f"{letter}{column}"

    lines = []
    for depth, layer in enumerate(network.layers):
        inputs = [name(depth, column) for column in range(layer.inputs)]
        sides = _right_sides(layer, depth, inputs, latex)
        lines += [f"{name(depth + 1, column)} = {side}" for column, side in enumerate(sides)]
    return lines


def _right_sides(layer: Layer, depth: int, inputs: list[str], latex: bool) -> list[str]:
    times = r" \cdot " if latex else "*"
    match layer:
        case Affine(scale, offset):
            triples = zip(scale, inputs, offset, strict=True)
            return [
                _sum([f"{_number(s, latex, 7)}{times}{x}", _number(o, latex, 7)])
                for s, x, o in triples
            ]
        case Columns(_, kept):
            return [inputs[column] for column in kept]
        case WithNormalised(gain, bias, epsilon):
            # Spelled out, every column would repeat the whole row twice.
            row = f"{inputs[0]}, ..., {inputs[-1]}"
            call = r"\operatorname{standardised}" if latex else "standardised"
            return inputs + [
                _sum(
                    [
                        f"{_number(g, latex, 7)}{times}{call}({x}; {row}; {epsilon:g})",
                        _number(b, latex, 7),
                    ]
                )
                for x, g, b in zip(inputs, gain, bias, strict=True)
            ]
        case Products(arities):
            return [
                times.join(group) for group in np.split(np.array(inputs), arities.cumsum()[:-1])
            ]
    assert isinstance(layer, Edges)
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
