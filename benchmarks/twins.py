"""A network in as few whole-tensor operations as we could find, for peers that run an export.

Splines must share one uniform grid.
"""

import math

import numpy as np
import torch

from kan2c.ir.nodes import Gather, Normalise
from kan2c.ir.terms import Features, Formulas, Splines

_FUNCTIONS = {
    "x": lambda x: x,
    "x^2": lambda x: x * x,
    "sin": torch.sin,
    "tanh": torch.tanh,
    "exp": torch.exp,
    "gaussian": lambda x: torch.exp(-(x * x)),
    "silu": torch.nn.functional.silu,
}


def _tensor(values):
    return torch.tensor(np.ascontiguousarray(values), dtype=torch.float32)


def _bell(distance, degree):
    """degree! times the uniform B-spline, at `distance` steps from its middle."""
    reaches = [torch.relu((degree + 1) / 2 - distance.abs())]
    for _ in range(degree // 2):
        reaches.append(torch.relu(reaches[-1] - 1))
    total = math.prod([reaches[0]] * (degree - 1), start=reaches[0])
    for n, reach in enumerate(reaches[1:], 1):
        term = math.prod([reach] * degree, start=math.comb(degree + 1, n))
        total = total - term if n % 2 else total + term
    return total


def _on_basis(term, form):
    """A function from x to features, and the features' weights."""
    live = np.flatnonzero(term.present().any(axis=1))
    inputs, coefficients = slice(live[0], live[-1] + 1), term.coefficients[live[0] : live[-1] + 1]
    if isinstance(term, Splines):
        step, degree = np.diff(term.knots[0]).mean(), term.degree
        centres = term.knots[0, : coefficients.shape[1]] / step + (degree + 1) / 2
        coefficients = coefficients / math.factorial(degree)
    else:
        step, degree = term.parameters[1].mean() ** -0.5, None
        centres = term.centres[0] / step
    inputs_last = form == "inputs last"
    centres = _tensor(centres[:, None] if inputs_last else centres)
    weights = coefficients.swapaxes(0, 1) if inputs_last else coefficients

    def features(x):
        x = x if len(live) == x.shape[1] else x[:, inputs]
        distance = (x * float(1 / step)).unsqueeze(1 if inputs_last else 2) - centres
        return _bell(distance, degree) if degree else torch.exp(-(distance * distance))

    return features, _tensor(weights.reshape(-1, weights.shape[2]))


def _gathered(term):
    """Only the degree + 1 rows of coefficients that count, which suits a fine grid."""
    degree, (inputs, count, outputs) = term.degree, term.coefficients.shape
    step, first = float(np.diff(term.knots[0]).mean()), float(term.knots[0, 0])
    rows = _tensor(term.coefficients.reshape(-1, outputs) / math.factorial(degree))
    near, starts = torch.arange(degree + 1), count * torch.arange(inputs)[:, None]

    def add(x, y):
        u = ((x - first) / step).unsqueeze(2)
        which = (u - degree).clamp(0, count - degree - 1).long() + near
        bells = _bell(u - which - (degree + 1) / 2, degree).flatten(1).unsqueeze(1)
        return y + (bells @ rows[(which + starts).flatten(1)]).squeeze(1)

    return add


def _products(term, form):
    if isinstance(term, Splines) or (isinstance(term, Features) and not term.is_base):
        yield _on_basis(term, form)
    elif isinstance(term, Features):
        count = np.flatnonzero(term.present().any(axis=1))[-1] + 1
        function = _FUNCTIONS[term.function.name]
        whole = count == len(term.weights)
        yield (lambda x: function(x if whole else x[:, :count])), _tensor(term.weights[:count])
    else:
        yield _FUNCTIONS["x"], _tensor(term.lines[0])
        for function, sources, targets, (a, b, c, _) in term.families:
            parts = _FUNCTIONS[function.name], torch.tensor(sources), _tensor(a), _tensor(b)
            weights = _tensor(np.eye(term.choice.shape[1])[targets] * c[:, None])
            yield (lambda x, p=parts: p[0](x.index_select(1, p[1]) * p[2] + p[3])), weights


def _layer(layer, form, order):
    if isinstance(layer, Normalise):  # with the gather that puts it beside its inputs
        settings = [layer.outputs], _tensor(layer.gain), _tensor(layer.bias), layer.epsilon
        return lambda x: torch.cat([x, torch.nn.functional.layer_norm(x, *settings)], 1)
    terms = [term for term in layer.terms if term.present().any()]
    listed = [term for term in terms if isinstance(term, Splines) and form == "gathered"]
    adders = [*map(_gathered, listed)]
    products = [part for term in terms if term not in listed for part in _products(term, form)]
    formulas = layer.term(Formulas)
    bias = layer.bias + (formulas.constants if formulas else 0)
    start = _tensor(bias) if bias.any() or not products else None

    def forward(x):
        y = start
        for values, weights in [(features(x), weights) for features, weights in products][::order]:
            rows = values.flatten(1) if values.ndim > 2 else values
            y = rows @ weights if y is None else torch.addmm(y, rows, weights)
        for add in adders:
            y = add(x, y)
        return y

    return forward


class Twin(torch.nn.Module):
    def __init__(self, network, form, order):
        super().__init__()
        self.steps = [
            _layer(layer, form, order) for layer in network.nodes if not isinstance(layer, Gather)
        ]

    def forward(self, x):
        for step in self.steps:
            x = step(x)
        return x


def twins(network):
    forms = ["inputs first", "inputs last"]
    splines = network.nodes[0].term(Splines) if hasattr(network.nodes[0], "term") else None
    forms += ["gathered"] * bool(splines and splines.knots.shape[1] > 32)
    # The order of the terms decides which product is fused with the sum.
    return [Twin(network, form, order) for form in forms for order in (1, -1)]
