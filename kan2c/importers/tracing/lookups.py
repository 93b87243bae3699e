"""Indexing by what depends on the data, as one look-up in the flattened table."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kan2c.importers.tracing.curves import Unsupported

aten = torch.ops.aten
_MOST_CHOICES = 64

# From an operator's arguments: its table, the index for each dimension, and how to apply others.
type _Indexing = tuple[Tensor, dict[int, Tensor], Callable[[Tensor, dict[int, Tensor]], Tensor]]


def _along(operator: Any, table: Tensor, dim: int, index: Tensor) -> _Indexing:
    return table, {dim: index}, lambda own, indices: operator(own, dim, indices[dim])


def _index(table: Tensor, indices: list[Tensor | None]) -> _Indexing:
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    if any(index.dtype == torch.bool for index in given.values()):
        raise Unsupported("the size of its result depends on the data")
    wrapped = {
        d: torch.where(index < 0, index + table.shape[d], index) for d, index in given.items()
    }
    return table, wrapped, lambda own, at: aten.index(own, [*map(at.get, range(len(indices)))])


INDEXINGS: dict[str, Callable[..., _Indexing]] = {
    "gather": lambda table, dim, index, **_: _along(aten.gather, table, dim, index),
    "index_select": lambda table, dim, index: _along(aten.index_select, table, dim, index),
    "embedding": lambda table, index, *_: (table, {0: index}, lambda own, at: own[at[0]]),
    "index": _index,
}


def indexed(indexing: _Indexing, varies: Callable[[Tensor], bool]) -> Tensor:
    """An index beyond the table, which torch refuses, gives the nearest entry."""
    table, indices, apply = indexing
    moving = {dim: index for dim, index in indices.items() if varies(index)}
    fixed = indices | {dim: torch.zeros_like(index) for dim, index in moving.items()}

    def spread(dim: int) -> Tensor:
        """This dimension's index, for each entry of the result."""
        index, shape = moving[dim].clamp(0, table.shape[dim] - 1), [*table.shape]
        shape[dim], lone = index.numel(), [1] * table.ndim
        lone[dim] = index.numel()
        places = torch.arange(index.numel(), device=index.device).reshape(index.shape)
        return apply(index.reshape(lone).expand(shape), fixed | {dim: places})

    if varies(table):
        (dim, *others), result = moving, apply(table, fixed)
        if others or table.shape[dim] > _MOST_CHOICES:
            raise Unsupported("both its table and its index depend on the data")
        index = spread(dim)
        for choice in range(1, table.shape[dim]):
            option = apply(table, fixed | {dim: fixed[dim] + choice})
            result = torch.where(index == choice, option, result)
        return result
    places = torch.arange(table.numel(), device=table.device).reshape(table.shape)
    offset = sum(spread(dim) * places.stride(dim) for dim in moving)
    return torch.take(table, apply(places, fixed) + offset)
