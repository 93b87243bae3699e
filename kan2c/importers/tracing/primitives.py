"""The four things that the tracer does to shadows. Every other rule comes down to them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from kan2c.importers.tracing.elements import Elements
from kan2c.importers.tracing.lookups import INDEXINGS
from kan2c.importers.tracing.shadows import Shadows, as_entries
from kan2c.importers.tracing.values import CURVE_BITS
from kan2c.ir.nodes import Normalise, Reduce
from kan2c.support import limits
from kan2c.support.arrays import Float64, Indices

_MOVE_ONE = "clone cat stack repeat flip roll tril triu im2col take constant_pad_nd masked_select"
# Operators that only move entries, with the places of the arguments that they move.
_MOVES: dict[str, tuple[int, ...]] = {
    **dict.fromkeys([*_MOVE_ONE.split(), *INDEXINGS], (0,)),
    **dict.fromkeys(["slice_scatter", "select_scatter", "diagonal_scatter"], (0, 1)),
    **{"index_put": (0, 2), "scatter": (0, 3), "index_copy": (0, 3)},
}


def moved(shadows: Shadows, operator: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    """The operator itself moves the shadows. None unless it is a move to places that are fixed."""
    name = operator.overloadpacket.__name__.removesuffix("_")
    others = [x for n, x in enumerate(arguments) if n not in _MOVES.get(name, ())]
    adds = "reduce" in keywords or (name == "index_put" and any(arguments[3:]))
    if name not in _MOVES or adds or any(map(shadows.varies, tree_leaves(others))):
        return None
    given = [*arguments[: 2 if name == "constant_pad_nd" else None]]
    for n, own in enumerate(given):
        if n not in _MOVES[name]:
            given[n] = tree_map_only(Tensor, Tensor.cpu, own)
        elif isinstance(own, int | float):
            given[n] = 0
        else:  # every entry is exact in float64, which every such operator takes
            given[n] = tree_map_only(Tensor, lambda x: shadows.of(x).double(), own)
    return operator(*given, **keywords).long()


def each(
    shadows: Shadows,
    rule: Callable[..., Elements],
    arguments: Any,
    most_linear: int = 0,
    is_layer: bool = False,
) -> Indices:
    """A pointwise rule, which keeps lines lines if at most `most_linear` operands vary."""
    places = [n for n, x in enumerate(arguments) if isinstance(x, Tensor)]
    tensors = torch.broadcast_tensors(*(arguments[n] for n in places))  # type: ignore[no-untyped-call]
    entries, given, values = [*map(shadows.entries, tensors)], [*arguments], shadows.values
    is_own = functools.reduce(np.logical_or, (own > 0 for own in entries))
    result = shadows.marks(functools.reduce(np.minimum, entries), is_own)
    if not (chosen := np.asarray(is_own & (result == 0))).any():
        return result
    operands = [shadows.elements(x, chosen) for x in tensors]
    is_curved = sum(bool((ids >> CURVE_BITS).any()) for ids in operands) > most_linear
    for n, ids in zip(places, operands, strict=True):
        given[n] = Elements(values, ids)
        if is_curved:
            values.settle(ids)
    ids = rule(*given).ids
    result[chosen] = as_entries(ids if is_curved else values.rescaled(ids, is_layer))
    return result


def contracted(shadows: Shadows, x: Tensor, weights: Float64) -> Indices:
    """(groups, rows, inputs) by constants (groups, inputs, outputs)."""
    entries, outputs = shadows.entries(x), weights.shape[2]
    result = np.repeat(entries.min(axis=2, keepdims=True, initial=0), outputs, axis=2)
    groups, rows = np.nonzero(entries.max(axis=2, initial=0) > 0)
    if not len(rows):
        return result
    limits.TRACED_TERMS.check(len(rows) * weights[0].size)
    own, (row, output, place) = entries[groups, rows], np.nonzero(weights.mT[groups])
    sums, read = row * outputs + output, own[row, place]
    lowest, is_own = np.zeros(len(rows) * outputs, np.intp), np.zeros(len(rows) * outputs, bool)
    np.minimum.at(lowest, sums, read)
    is_own[sums[read > 0]] = True
    marks, ids = shadows.marks(lowest, is_own), np.zeros(own.shape, np.intp)
    unmarked, columns = np.nonzero(own >= 0)
    ids[unmarked, columns] = shadows.elements(x, (groups[unmarked], rows[unmarked], columns))
    kept = marks[sums] == 0
    listed = weights[groups[row], place, output][kept]
    where = sums[kept], (row * own.shape[1] + place)[kept]
    matrix = scipy.sparse.csr_array((listed, where), (len(marks), own.size))
    summed = as_entries(shadows.values.summed(matrix, ids.ravel()))
    result[groups, rows] = np.where(marks, marks, summed).reshape(len(rows), outputs)
    return result


def grouped(shadows: Shadows, x: Tensor, body: Reduce | Normalise) -> Indices:
    """A node on the last dimension."""
    entries, values = shadows.entries(x), shadows.values
    is_own = entries.max(axis=-1) > 0
    marks = shadows.marks(entries.min(axis=-1), is_own)
    result = np.repeat(marks[..., None], body.outputs, axis=-1)
    if (chosen := np.asarray(is_own & (marks == 0))).any():
        ids = shadows.elements(x, chosen)
        if isinstance(body, Reduce) and body.operation == "maximum":
            is_masked = values.where(lambda curve: curve.offset == -np.inf, ids)
            ids = np.where(is_masked, ids.max(axis=-1, keepdims=True), ids)
        result[chosen] = values.grouped(body, ids)
    return result
