"""The kernels that make a float32 layer's features, each once for all the edges that weigh it."""

import numpy as np

from kan2c.ir.functions import ACTIVATIONS, Function, X
from kan2c.ir.nodes import Edges
from kan2c.ir.terms import Features
from kan2c.lower.bells import bell_ladder
from kan2c.lower.building import Builder, Places, places_in
from kan2c.program import routines
from kan2c.program.arithmetic import Routine
from kan2c.program.kernels import Columnwise, Expand, Family
from kan2c.support.arrays import Float64, Indices, single

_NO_PARAMETERS = np.empty((1, 0))


def feature_groups(terms: list[Features]) -> list[list[Features]]:
    """Base terms of the same inputs go together, since they may have steps in common."""
    groups: dict[object, list[Features]] = {}
    for term in terms:
        inputs = term.present().any(axis=1).tobytes()
        groups.setdefault(inputs if term.is_base else term, []).append(term)
    return [*groups.values()]


def feature_weights(group: list[Features]) -> Float64:
    """(features, outputs), in the order of `featured`."""
    return np.vstack([rows for term in group for rows in term.coefficients.swapaxes(0, 1)])


def activated(builder: Builder, x: Places, *functions: Function) -> Places:
    if [function.expression for function in functions] == [X]:
        return x
    return _expanded(builder, x, routines.features(*functions), _NO_PARAMETERS)


def featured(builder: Builder, x: Places, group: list[Features]) -> Places:
    """One feature of every input after another."""
    function, parameters = group[0].function, group[0].parameters
    if parameters is None:
        return activated(builder, x, *(term.function for term in group))
    if group[0].is_shared:
        copies = parameters[:, 0, :, 0].T
        routine, rows = bell_ladder(function, copies) or (routines.features(function), copies)
        return _expanded(builder, x, routine, rows)[: len(copies) * len(x)]
    # A column that comes at several lags with the same parameters is taken once, before them.
    x, rows = np.tile(x, (parameters.shape[2], 1)), np.concatenate(parameters[..., 0].T)
    _, kept, which = np.unique(np.c_[x[:, :2], rows], True, True, axis=0)
    source = builder.picked(x[kept] * [1, 1, 0])
    y = builder.append(Columnwise.of(source, routines.features(function), single(rows[kept])))
    return np.asarray(places_in(y)[which] + x * [0, 0, 1])


def _expanded(builder: Builder, x: Places, routine: Routine, parameters: Float64) -> Places:
    """Where lags repeat a column, its function is taken once, before them."""
    source = builder.only_vector(x)
    if not (source and source.width < len(x) and x[:, 2].any()):
        x = places_in(source := builder.picked(x))
    y = builder.append(Expand(source, routine, single(parameters)))
    shifts = [[y.number - source.number, first, 0] for first in range(0, y.width, source.width)]
    return np.vstack([x + shift for shift in shifts])


def edge_families(term: Features) -> tuple[Family, ...]:
    """For features that no two edges share."""
    assert term.parameters is not None
    spread = np.broadcast_to(term.parameters, (len(term.parameters), *term.coefficients.shape))
    routine, copies = routines.weighted(term.function), np.vstack([spread, [term.coefficients]])
    return tuple(
        Family(routine, term.function, np.argwhere(copy[-1]), single(copy[:, copy[-1] != 0].T))
        for copy in np.moveaxis(copies, 2, 0)
        if copy[-1].any()
    )


def can_hoist(layer: Edges, patches: Indices) -> bool:
    """Whether patches overlap, and every input has the same features."""
    is_shared = all(isinstance(term, Features) and term.is_shared for term in layer.terms)
    overlaps = 2 * patches.size > 3 * len(np.unique(patches))
    return bool(is_shared and overlaps and layer.present().any() and not layer.is_only("identity"))


def hoisted(
    builder: Builder, x: Places, patches: Indices, layer: Edges
) -> tuple[Places, Indices, Float64, Edges]:
    """The features of the whole source; then patches of them, their padding, and a matrix."""
    terms = [term for term in layer.terms if isinstance(term, Features) and term.present().any()]
    groups = feature_groups(terms)
    features = np.vstack([featured(builder, x, group) for group in groups])
    weights, zeros = np.vstack([*map(feature_weights, groups)]), np.zeros((1, layer.inputs))
    padding = np.concatenate([term.basis(zeros).T.ravel() for group in groups for term in group])
    copies = [np.where(patches < 0, -1, patches + n) for n in range(0, len(features), len(x))]
    matrix = Edges(len(weights), layer.bias, (Features.base(ACTIVATIONS["identity"], weights),))
    padding = np.where(np.tile((patches < 0).any(axis=0), len(copies)), padding, 0)
    return features, np.hstack(copies), padding, matrix
