"""A network as plain torch operations."""

import collections
import functools
import operator
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, assert_never

import numpy as np
import torch
from torch import Tensor, nn

from kan2c.ir.expression_trees import to_tree
from kan2c.ir.functions import ACTIVATIONS, Function
from kan2c.ir.network import Network
from kan2c.ir.nodes import Edges, Gather, Map, Node, Normalise, Reduce, Sweep, Trellis
from kan2c.ir.pieces import Pieces
from kan2c.ir.piecewise import Piecewise
from kan2c.ir.terms import Features, Formulas, Splines, Term
from kan2c.ir.trellis import Paths
from kan2c.training.layers import spline_basis

Forward = Callable[[Tensor], Tensor]


def as_tensor(values: Any, device: torch.device | None = None) -> Tensor:
    return torch.tensor(np.asarray(values), dtype=torch.float32, device=device)


def _take(x: Tensor, places: np.ndarray, axis: int) -> Tensor:
    """Its gradient is faster than that of indexing."""
    return x.gather(axis, torch.as_tensor(places, device=x.device).expand(len(x), -1))


_TENSORS = SimpleNamespace(concat=torch.concat, take=_take)


class TorchNetwork(nn.Module):
    """From (rows, steps, channels) to (rows, whole windows, outputs).

    A module in `trained` stands in for the node with its number, or its body. The rest is fixed.
    """

    def __init__(
        self,
        network: Network,
        trained: Mapping[int, nn.Module] | None = None,
        device: torch.device | None = None,
    ) -> None:
        super().__init__()
        trained = trained or {}
        self.network, self.trained = network, nn.ModuleList(trained.values())
        on = functools.partial(as_tensor, device=device)
        self._nodes = [_node(node, on, trained.get(n)) for n, node in enumerate(network.nodes)]

    def forward(self, steps: Tensor) -> Tensor:
        values = self.network.walk(steps, lambda number, x: self._nodes[number](x), _TENSORS)
        y: Tensor = collections.deque(values, 1)[0]
        return y


def in_torch(function: Function) -> Callable[..., Tensor]:
    if function.expression == ACTIVATIONS["relu"].expression:
        return torch.relu
    if function.expression.is_number:
        return lambda x: torch.full_like(x, float(function.expression))
    return functools.partial(_applied, to_tree(function.expression))


def _applied(tree: Any, x: Tensor, *parameters: Tensor) -> Any:
    if isinstance(tree, str):
        return x if tree == "x" else parameters[int(tree[1:])]
    if not isinstance(tree, list):
        return tree
    head, *arguments = tree[0], *(_applied(part, x, *parameters) for part in tree[1:])
    if head == "if_less":
        return torch.where(arguments[0] < arguments[1], *arguments[2:])
    if head in ("min", "max"):
        clamp = torch.clamp_max if head == "min" else torch.clamp_min
        return functools.reduce(clamp, sorted(arguments, key=lambda a: isinstance(a, float)))
    if head in ("add", "mul", "pow"):
        return functools.reduce(getattr(operator, head), arguments)
    return getattr(torch, head)(*arguments)


def _node(node: Node, on: Callable[[Any], Tensor], trained: Forward | None) -> Forward:
    match node:
        case Sweep(patches):
            body = _node(node.body, on, trained)

            def swept(x: Tensor) -> Tensor:
                rows = _take(nn.functional.pad(x, (1, 0)), patches.ravel() + 1, axis=1)
                return body(rows.reshape(-1, patches.shape[1])).reshape(len(x), -1)

            return swept
        case _ if trained:
            return trained
        case Gather():
            return nn.Identity()  # `walk` does it
        case Edges():
            bias, terms = on(node.bias), [_term(t, on) for t in node.terms if t.present().any()]
            if not terms:
                return lambda x: bias.repeat(len(x), 1)
            return lambda x: functools.reduce(Tensor.add_, (term(x) for term in terms)).add_(bias)
        case Map():
            function, scale, offset = in_torch(node.function), on(node.scale), on(node.offset)
            return lambda x: function(x) * scale + offset
        case Reduce(arities, "dot"):
            return lambda x: torch.stack(
                [(g[:, ::2] * g[:, 1::2]).sum(1) for g in torch.split(x, arities.tolist(), 1)], 1
            )
        case Reduce(arities, operation):
            combine: Any = torch.prod if operation == "product" else torch.amax
            return lambda x: torch.stack(
                [combine(group, 1) for group in torch.split(x, arities.tolist(), 1)], 1
            )
        case Normalise():
            weights = on(node.gain), on(node.bias)
            return lambda x: nn.functional.layer_norm(x, [node.outputs], *weights, node.epsilon)
        case Trellis(paths):
            return _trellis(paths, on)
        case _:
            assert_never(node)


def _trellis(paths: Paths, on: Callable[[Any], Tensor]) -> Forward:
    offsets, starts, ends = on(paths.offsets)[:, None, None], paths.starts, paths.ends

    def run(x: Tensor) -> Tensor:
        values = nn.functional.pad(x.T[paths.columns.T], (0, 0, 0, 0, 0, 1))
        metrics = values[paths.slots].sum(dim=1) + offsets
        best = x.new_zeros(len(paths.sections[0].outgoing), *metrics.shape[1:])
        totals, ratios = [], {}
        for own, incoming, _, _ in paths.sections:
            totals.append(best[starts[own]] + metrics[own])
            best = totals[-1][incoming].amax(dim=1)
        rest = torch.zeros_like(best)
        for section, total in zip(paths.sections[::-1], totals[::-1], strict=True):
            after = rest[ends[section.branches]]
            for bit in (bit for bit in range(paths.bits) if section.bits >> bit & 1):
                is_one = torch.from_numpy(paths.labels_in(section) >> bit & 1 > 0)
                whole = total + after
                ratios[bit] = whole[~is_one].amax(dim=0) - whole[is_one].amax(dim=0)
            rest = (after + metrics[section.branches])[section.outgoing].amax(dim=1)
        return torch.stack([ratios[bit] for bit in range(paths.bits)], dim=1)

    return run


def _term(term: Term, on: Callable[[Any], Tensor]) -> Forward:
    match term:
        case Splines():
            knots, weights = on(term.knots), on(term.coefficients).flatten(0, 1)
            return lambda x: spline_basis(x, knots, term.degree).flatten(1) @ weights
        case Piecewise():
            return _piecewise(term, on)
        case Features():
            return _features(term, on)
        case Formulas():
            return _formulas(term, on)
        case Pieces():
            return _pieces(term, on)
        case _:
            assert_never(term)


def _piecewise(term: Piecewise, on: Callable[[Any], Tensor]) -> Forward:
    knots, origins, polynomials = on(term.knots), on(term.origins), on(term.polynomials)
    inputs = on(range(len(knots))).long()

    def run(x: Tensor) -> Tensor:
        piece = (x[..., None] >= knots).sum(dim=2)
        t = x - origins[inputs, piece]
        powers = torch.stack([t**power for power in range(term.degree + 1)], dim=2)
        return torch.einsum("rip,ripo->ro", powers, polynomials[inputs, piece])

    return run


def _features(term: Features, on: Callable[[Any], Tensor]) -> Forward:
    live = np.flatnonzero(term.present().any(axis=1))
    own = term.subset(live, np.arange(term.coefficients.shape[2]))
    function, weights, columns = in_torch(term.function), on(own.coefficients), on(live).long()
    parameters = () if own.parameters is None else on(own.parameters)

    def run(x: Tensor) -> Tensor:
        x = x if len(live) == x.shape[1] else x[:, columns]
        if term.is_base:
            return function(x) @ weights[:, 0]
        values = function(x[..., None, None], *parameters)
        if term.is_by_edge:
            return (values * weights).sum(dim=(1, 2))
        return values.flatten(1) @ weights.flatten(0, 1)

    return run


def _formulas(term: Formulas, on: Callable[[Any], Tensor]) -> Forward:
    slopes, intercepts = on(term.lines[0]), on(term.lines[1].sum(axis=0))
    bounds = None if term.bounds is None else on(term.bounds.T)
    families = [(in_torch(f), on(ends).long(), on(p)) for f, *ends, p in term.families]

    def run(x: Tensor) -> Tensor:
        y, held = torch.addmm(intercepts, x, slopes), x if bounds is None else x.clamp(*bounds)
        for function, (sources, targets), (a, b, c, d) in families:
            y.index_add_(1, targets, c * function(a * held[:, sources] + b) + d)
        return y

    return run


def _pieces(term: Pieces, on: Callable[[Any], Tensor]) -> Forward:
    sources, targets, edges = on([term.sources, term.targets, range(len(term.lines))]).long()
    knots, middles, (values, slopes) = (
        on(term.knots()),
        on(term.middles()),
        on(term.lines).unbind(1),
    )

    def run(x: Tensor) -> Tensor:
        piece = (x[..., None] >= knots).sum(dim=2)[:, sources]
        y = values[edges, piece] + slopes[edges, piece] * (x[:, sources] - middles[sources, piece])
        return x.new_zeros(len(x), term.outputs).index_add_(1, targets, y)

    return run
