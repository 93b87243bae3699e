"""Turns a network into a float32 program that is exact up to rounding."""

from dataclasses import replace
from typing import assert_never

import numpy as np

from kan2c.errors import Kan2cError
from kan2c.ir.functions import ACTIVATIONS, SYMBOLIC
from kan2c.ir.model import Model
from kan2c.ir.network import Network
from kan2c.ir.nodes import Edges, Gather, Map, Node, Normalise, Reduce, Sweep, Trellis
from kan2c.ir.pieces import Pieces
from kan2c.ir.piecewise import Piecewise
from kan2c.ir.terms import Features, Formulas, Splines, Term
from kan2c.lower.building import Builder, Places, gathered, places_in
from kan2c.lower.features import (
    activated,
    can_hoist,
    edge_families,
    feature_groups,
    feature_weights,
    featured,
    hoisted,
)
from kan2c.lower.filters import filter_weights, fold_taps, make_filter
from kan2c.lower.splines import is_sparse, spline_kernel
from kan2c.lower.trellises import plan_search
from kan2c.program import routines
from kan2c.program.kernel import NARROW_OUTPUTS, Vector
from kan2c.program.kernels import Columnwise, Combine, Dense, EdgeList, Family, Join, LayerNorm
from kan2c.program.program import Program
from kan2c.program.segments import (
    Segments,
    rounded_up,
)
from kan2c.program.spline_kernels import BaseTerm, Sparse
from kan2c.program.trellis_kernels import BOUNDED
from kan2c.support import limits
from kan2c.support.arrays import Float32, single

# A bias, until a kernel has added to it.
_Total = Vector | Float32
_AS_STORED = Features | Piecewise


def lower(model: Model, literal: bool = False) -> Program:
    """With `literal`, a dense layer keeps even its zeros, as the score counts them."""
    check_size(model.network)
    builder = _Builder(model.network.channels, literal)
    values = [places_in(builder.vectors[0])]
    with np.errstate(all="ignore"):
        for builder.node, node in enumerate(model.network.nodes):
            builder.ends_detector = node is model.network.nodes[-1] and model.task.recurses
            values.append(builder.lowered(node, [values[source] for source in node.sources]))
    if not all(np.isfinite(each).all() for k in builder.kernels for each in k.constants()):
        raise Kan2cError(
            "the model's weights, multiplied by their scales, overflow float32.",
            "Check the scaling options, or train on data of a more moderate size.",
        )
    return fold_taps(builder.program(values[-1], model.task, model.network.window))


def check_size(network: Network) -> None:
    """By an upper bound on the float32 tables, before any is made."""
    constants = 0
    for layer in network.layers.values():
        constants += 4 * layer.inputs * layer.outputs * (layer.term(Formulas) is not None)
        constants += sum(t.coefficients.size for t in layer.terms if isinstance(t, _AS_STORED))
        if splines := layer.term(Splines):
            powers = splines.degree + 1
            each = 2 * layer.outputs if layer.outputs <= NARROW_OUTPUTS else powers
            constants += splines.coefficients.size + splines.knots.size * (2 + powers * each)
    limits.CONSTANTS.check(constants, "its float32 source")


def _paired(terms: list[Term]) -> tuple[Term, ...]:
    """Splines and a base term share one kernel. So does a base term that is the only one."""
    curves = [term for term in terms if isinstance(term, Splines | Piecewise)][:1]
    bases = [term for term in terms if isinstance(term, Features) and term.is_base]
    if not (curves and bases):
        return tuple(bases) if len(bases) == 1 else ()
    # A function that can be NaN must not meet the inputs that only the splines read.
    is_idle = curves[0].present().any(axis=1) & ~bases[0].present().any(axis=1)
    is_safe = bases[0].function in ACTIVATIONS.values() or not is_idle.any()
    return (curves[0], bases[0]) if is_safe else ()


class _Builder(Builder):
    def __init__(self, channels: int, literal: bool) -> None:
        super().__init__(channels)
        self.literal = literal

    def lowered(self, node: Node, sources: list[Places]) -> Places:
        x = sources[0]
        match node:
            case Gather():
                return gathered(node, sources)
            case Sweep():
                return self.swept(node, x)
            case Edges():
                y = self.edges(node, x)
            case Map(scale, offset, function):
                x = activated(self, x, function)
                if not node.is_scaled:
                    return x
                root = -offset / scale
                origin = single(np.where(np.abs(root) < 1e30, root, 0))
                parameters = single(np.column_stack([origin, scale, offset + origin * scale]))
                y = self.append(Columnwise.of(self.picked(x), routines.AFFINE, parameters))
            case Reduce(arities, "dot"):
                y = self.append(Combine(self.picked(x), np.full(len(x) // 2, 2), routines.PRODUCT))
                y = self.append(Combine(y, arities // 2, routines.SUM))
            case Reduce(arities, operation):
                routine = routines.PRODUCT if operation == "product" else routines.MAXIMUM
                y = self.append(Combine(self.picked(x), arities, routine))
            case Normalise(gain, bias, epsilon):
                parameters = single(np.column_stack([gain, bias]))
                y = self.append(LayerNorm(self.picked(x), parameters, float(np.float32(epsilon))))
            case Trellis(paths):
                search = plan_search(paths, x, self.ends_detector)
                y = self.append(Join(self.picked(search.places), (), (BOUNDED,)))
                y = self.append(search.kernel(y, single(paths.offsets) + 0))
            case _:
                assert_never(node)
        return places_in(y)

    def swept(self, sweep: Sweep, x: Places) -> Places:
        body, patches = sweep.body, sweep.patches
        if isinstance(body, Map) and (patches >= 0).all():
            scale, offset = np.tile([body.scale, body.offset], len(patches))
            return self.lowered(Map(scale, offset, body.function), [x[patches.ravel()]])
        padding = np.zeros(patches.shape[1])
        if isinstance(body, Edges) and not self.literal and can_hoist(body, patches):
            x, patches, padding, body = hoisted(self, x, patches, body)
        inner = _Builder(patches.shape[1], self.literal)
        program = inner.program(inner.lowered(body, [places_in(inner.vectors[0])]))
        return places_in(self.append(self.loop(self.in_one(x), patches, single(padding), program)))

    def edges(self, layer: Edges, x: Places) -> Vector:
        if not self.literal and (weights := filter_weights(layer, x)) is not None:
            parts = single(layer.bias), single(weights), routines.TAP
            return self.append(make_filter(self, x, *parts, self.coded))
        constants = (t.constants for t in layer.terms if isinstance(t, Formulas | Pieces))
        total: _Total = single(layer.bias + sum(constants))
        terms = [term for term in layer.terms if term.present().any()]
        if paired := _paired(terms):
            total = self.splines_and_base(replace(layer, terms=paired), x, total)
        terms = [term for term in terms if term not in paired]
        for group in feature_groups([term for term in terms if isinstance(term, Features)]):
            total = self.features(group, x, total)
        for term in terms:
            match term:
                case Features():
                    pass
                case Splines() | Piecewise():
                    total = self.splines_and_base(replace(layer, terms=(term,)), x, total)
                case Formulas():
                    total = self.formulas(term, x, total)
                case Pieces():
                    total = self.pieces(term, x, total)
                case _:
                    assert_never(term)
        if isinstance(total, Vector):
            return total
        return self.append(EdgeList(self.vectors[0], total, ()))

    def splines_and_base(self, layer: Edges, x: Places, total: _Total) -> Vector:
        present = layer.present() | (self.literal and layer.is_dense)
        live = np.flatnonzero(present.any(axis=1))
        x, present = x[live], present[live]
        layer, base = layer.subset(live, np.arange(layer.outputs)), None
        if term := layer.base:
            base = BaseTerm(self.picked(activated(self, x, term.function)), single(term.weights))
        if curves := layer.term(Splines) or layer.term(Piecewise):
            return self.append(spline_kernel(curves, present, self.picked(x), total, base))
        assert base
        return self.matrix(base.values, total, base.weights, present, is_sparse(present))

    def matrix(
        self, x: Vector, total: _Total, weights: np.ndarray, present: np.ndarray, listed: bool
    ) -> Vector:
        if not listed:
            return self.append(Dense(x, total, single(weights)))
        parameters = single(weights[present][:, None])
        family = Family(routines.LINE, SYMBOLIC["x"], np.argwhere(present), parameters)
        return self.append(EdgeList(x, total, (family,)))

    def features(self, group: list[Features], x: Places, total: _Total) -> Vector:
        if group[0].is_by_edge:
            return self.append(EdgeList(self.picked(x), total, edge_families(group[0])))
        live = np.flatnonzero(group[0].present().any(axis=1))
        group = [term.subset(live, np.arange(term.coefficients.shape[2])) for term in group]
        features, weights = featured(self, x[live], group), feature_weights(group)
        used = weights.any(axis=1)
        x, present = features[used], weights[used] != 0
        return self.matrix(self.picked(x), total, weights[used], present, is_sparse(present))

    def formulas(self, formulas: Formulas, places: Places, total: _Total) -> _Total:
        x, slopes = self.picked(places), formulas.lines[0]
        if slopes.any():
            listed = is_sparse(slopes != 0) or slopes.size <= EdgeList.SPELLED_OUT
            total = self.matrix(x, total, slopes, slopes != 0, listed)
        families = tuple(
            Family(
                routines.formula(function),
                function,
                np.column_stack([sources, targets])[c != 0],
                single(np.column_stack([a, b, c])[c != 0]),
            )
            for function, sources, targets, (a, b, c, _) in formulas.families
            if function.expression != 0 and c.any()
        )
        if not families:
            return total
        if formulas.bounds is not None:
            x = self.append(Columnwise(x, routines.HOLD, single(formulas.bounds)))
        return self.append(EdgeList(x, total, families))

    def pieces(self, group: Pieces, x: Places, total: _Total) -> Vector:
        """Stores no piece but the term's own, and multiplies once for each edge."""
        if group.lines.shape[2] == 1:
            slopes, present = group.as_matrices()[1], group.present()
            return self.matrix(self.picked(x), total, slopes, present, listed=not present.all())
        live, sources = np.unique(group.sources, return_inverse=True)
        middles = group.middles()[live]
        segments = Segments(rounded_up(group.knots()[live]), single(middles), None)
        lines = group.lines.copy()
        lines[:, 0] += lines[:, 1] * (segments.origins - middles)[sources]
        ends = np.column_stack([sources, group.targets])
        return self.append(
            Sparse(self.picked(x[live]), total, segments, 1, single(lines), None, None, ends)
        )
