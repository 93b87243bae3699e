"""Operators written in simpler ones. Each takes its operator's arguments, and is itself traced.

A result that is None, such as the place of a maximum, cannot be followed.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from kan2c.importers.tracing.curves import Unsupported

aten = torch.ops.aten
type Dims = int | Sequence[int] | None


def _to_last(x: Tensor, dim: Dims) -> Tensor:
    """With the dimensions to reduce as one, at the end."""
    dims = [dim] if isinstance(dim, int) else list(dim or range(x.ndim))
    if not x.ndim:
        return x[None]
    return x.movedim(dims, list(range(-len(dims), 0))).flatten(-len(dims))


def _sum(x: Tensor, dim: Dims = None, *_: Any, **__: Any) -> Tensor:
    rows = _to_last(x, dim).double()
    return rows @ rows.new_ones(rows.shape[-1], 1)


def _mean(x: Tensor, dim: Dims = None, *_: Any, **__: Any) -> Tensor:
    return _sum(x, dim) / _to_last(x, dim).shape[-1]


def _variance(x: Tensor, dim: Dims = None, correction: float | None = None, **_: Any) -> Tensor:
    rows = _to_last(x, dim)
    count = rows.shape[-1] - (1 if correction is None else correction)
    return _sum((rows - _mean(rows, -1)) ** 2, -1) / count


def _product(x: Tensor, dim: Dims = None, *_: Any, **__: Any) -> Tensor:
    return functools.reduce(torch.mul, _to_last(x, dim).unbind(-1))


def _cumulative(x: Tensor, dim: int, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    results = [x.select(dim, 0)]
    for part in x.unbind(dim)[1:]:
        results.append(combine(results[-1], part))
    return torch.stack(results, dim)


def _largest(x: Tensor, dim: Dims = None, *_: Any) -> Tensor:
    rows = _to_last(x, dim)
    return rows.amax(-1) if rows.shape[-1] > 1 else rows


def _norm(x: Tensor, order: float = 2, dim: Dims = None, *_: Any, **__: Any) -> Tensor:
    if order == math.inf:
        return _largest(x.abs(), dim)
    return _sum((x if order % 2 == 0 else x.abs()) ** order, dim) ** (1 / order)


def _log_softmax(x: Tensor, dim: int, *_: Any) -> Tensor:
    """The clamps change nothing, but show integer code where each value ends."""
    x = x - x.amax(dim, keepdim=True)
    return x - x.clamp(max=0).exp().sum(dim, keepdim=True).clamp(min=1).log()


def _by_channel(values: Tensor, x: Tensor) -> Tensor:
    return values.double().reshape(-1, *[1] * (x.ndim - 2))


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * _by_channel(weight, x)
    return x if bias is None else x + _by_channel(bias, x)


def _standardised(x: Tensor, epsilon: float) -> Tensor:
    return torch.layer_norm(x, x.shape[-1:], eps=epsilon)


def _batch_norm(
    x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, _: Any, eps: float
) -> Tensor:
    """An instance norm comes as this, in training, with its rows as channels."""
    if training:
        by_channel = x.transpose(0, 1)
        x = _standardised(by_channel.flatten(1), eps).reshape(by_channel.shape).transpose(0, 1)
    else:
        x = (x - _by_channel(mean, x)) * (_by_channel(variance, x) + eps) ** -0.5
    return _affine(x, weight, bias)


def _layer_norm(x: Tensor, shape: list[int], weight: Any, bias: Any, epsilon: float) -> Tensor:
    x = _standardised(x.flatten(-len(shape)), epsilon).reshape(x.shape)
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _group_norm(x: Tensor, weight: Any, bias: Any, rows: int, *rest: Any) -> Tensor:
    *_, groups, epsilon = rest
    return _affine(_standardised(x.reshape(rows, groups, -1), epsilon).view(x.shape), weight, bias)


def _windows(x: Tensor, sizes: Sequence[int], stride: list[int], dilation: list[int]) -> Tensor:
    """(..., *lengths) to (..., *positions, *sizes)."""
    first = x.ndim - len(sizes)
    for n, size in enumerate(sizes):
        step, gap = stride[n % len(stride)], dilation[n % len(dilation)]
        x = x.unfold(first + n, gap * (size - 1) + 1, step)[..., ::gap]
    return x


def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    extra: list[int],
    groups: int,
) -> Tensor:
    sizes, axes = weight.shape[2:], weight.ndim - 2
    stride, padding, dilation, extra = (
        (own * axes)[:axes] for own in (stride, padding, dilation, extra)
    )
    ends = [(each, each) for each in padding]
    if transposed:
        lengths = [(n - 1) * step + 1 for n, step in zip(x.shape[2:], stride, strict=True)]
        spread = x.new_zeros(*x.shape[:2], *lengths)
        spread[:, :, *(slice(None, None, step) for step in stride)] = x
        reach = [g * (n - 1) - p for g, n, p in zip(dilation, sizes, padding, strict=True)]
        x, stride, ends = spread, [1], [(n, n + e) for n, e in zip(reach, extra, strict=True)]
        weight = torch.unflatten(weight, 0, (groups, -1)).transpose(1, 2).flatten(0, 1)
        weight = weight.flip(list(range(2, weight.ndim)))
    x = _windows(torch.constant_pad_nd(x, [*sum(ends[::-1], ())]), sizes, stride, dilation)
    positions = x.shape[2 : 2 + axes]
    patches = torch.unflatten(x, 1, (groups, -1)).movedim(2, 2 + axes).transpose(0, 1)
    kernels = weight.reshape(groups, len(weight) // groups, -1).mT
    y = patches.reshape(groups, -1, kernels.shape[1]) @ kernels
    y = y.reshape(groups, len(x), *positions, -1).movedim(-1, 2).transpose(0, 1).flatten(1, 2)
    return _affine(y, None, bias)


def _max_pool(
    x: Tensor,
    sizes: list[int],
    stride: list[int] | None = None,
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
    *,
    axes: int,
) -> Tensor:
    """A place beyond the image repeats one within it."""
    sizes, shape = (sizes * axes)[:axes], x.shape[-axes:]
    pool = getattr(aten, f"max_pool{axes}d")
    places = torch.arange(shape.numel(), dtype=torch.float64).reshape(1, *shape)
    last = pool(places, sizes, stride or sizes, padding, dilation, ceil_mode)[0]
    ends = [
        (p, p + s)
        for p, s in zip([*padding] * axes, ((stride or sizes) * axes)[:axes], strict=False)
    ]
    padded = torch.constant_pad_nd(places[0], [*sum(ends[::-1], ())], -1)
    windows = _windows(padded, sizes, stride or sizes, [*dilation])
    windows = windows[*map(slice, last.shape)].flatten(-axes)
    windows = torch.where(windows < 0, last[..., None], windows)
    return x.flatten(-axes)[..., windows.long()].amax(-1)


def _adaptive_max_pool(x: Tensor, sizes: list[int]) -> Tensor:
    for dim, count in enumerate(sizes, -len(sizes)):
        ends = [
            (n * x.shape[dim] // count, -(-(n + 1) * x.shape[dim] // count)) for n in range(count)
        ]
        parts = [x.narrow(dim, low, high - low).amax(dim, keepdim=True) for low, high in ends]
        x = torch.cat(parts, dim)
    return x


def _linear_in_space(operator: Any, axes: int, x: Tensor, *rest: Any) -> Tensor:
    """Its matrix is what it makes of each single pixel."""
    shape = x.shape[-axes:]
    if shape.numel() > 1 << 13:
        raise Unsupported("its image has more than 8,192 pixels")
    pixels = torch.eye(shape.numel(), dtype=torch.float64).reshape(-1, 1, *shape)
    return torch.matmul(x.flatten(-axes).double(), operator(pixels, *rest).flatten(1).to(x.device))


def _is_at(index: Tensor, count: int) -> Tensor:
    return index[..., None] == torch.arange(count, device=index.device)


def _scatter_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    source = source[*map(slice, index.shape)].movedim(dim, -1)
    added = (_is_at(index.movedim(dim, -1), x.shape[dim]) * source[..., None]).sum(-2)
    added = added.movedim(-1, dim)
    x = x.clone()
    x[*map(slice, added.shape)] += added
    return x


def _scatter(x: Tensor, dim: int, index: Tensor, source: Any, reduce: str | None = None) -> Tensor:
    """Where indices repeat, the last wins, as it does on a CPU."""
    source = torch.as_tensor(source, dtype=x.dtype, device=x.device)
    source = source[*map(slice, index.shape)] if source.ndim else source.expand(index.shape)
    if reduce == "add":
        return _scatter_add(x, dim, index, source)
    if reduce:
        raise Unsupported("it multiplies as it scatters")
    x = x.clone()
    part = x.movedim(dim, -1)[*map(slice, index.movedim(dim, -1).shape[:-1])]
    for at, value in zip(index.unbind(dim), source.unbind(dim), strict=True):
        part.copy_(torch.where(_is_at(at, x.shape[dim]), value[..., None], part))
    return x


def _index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float = 1) -> Tensor:
    places = _is_at(index, x.shape[dim]).to(source.dtype)
    return x + alpha * (source.movedim(dim, -1) @ places).movedim(-1, dim)


def _index_put(
    x: Tensor, indices: list[Tensor | None], value: Tensor, adds: bool = False
) -> Tensor:
    match indices:
        case [Tensor(dtype=torch.bool) as mask] if value.numel() == 1:
            mask = mask.reshape(*mask.shape, *[1] * (x.ndim - mask.ndim))
            return torch.where(mask, x + value if adds else value, x)
    raise Unsupported("where it writes depends on the data")


def _bags(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _: bool = False,
    mode: int = 0,
    __: bool = False,
    weights: Tensor | None = None,
    has_end: bool = False,
    padding: int = -1,
) -> Tensor:
    count = len(offsets) - has_end
    if padding >= 0 or not offsets[:count].cpu().equal(
        torch.arange(count) * (len(indices) // count)
    ):
        raise Unsupported("its bags differ in size")
    rows = table[indices] if weights is None else table[indices] * weights[:, None]
    combine: Any = (torch.sum, torch.mean, torch.amax)[mode]
    return torch.as_tensor(combine(torch.unflatten(rows, 0, (count, -1)), 1))


def _sorted_place(knots: Tensor, x: Tensor, right: bool = False, **more: Any) -> Tensor:
    if more.get("sorter") is not None:
        raise Unsupported("it is given a sorter")
    x, knots = x[..., None], knots[..., None, :]
    return (x >= knots if right or more.get("side") == "right" else x > knots).sum(-1)


def _distances(a: Tensor, b: Tensor, order: float = 2, *_: Any) -> Tensor:
    return _norm(a[..., :, None, :] - b[..., None, :, :], order, -1)


def _cast(x: Tensor, dtype: torch.dtype | None = None, **_: Any) -> Tensor:
    if dtype == torch.bool != x.dtype:
        return x != 0
    return x.trunc() if x.is_floating_point() and dtype and not dtype.is_floating_point else x


def _extreme(x: Tensor, dim: Dims | Tensor = None, *_: Any) -> Tensor:
    return torch.maximum(x, dim) if isinstance(dim, Tensor) else _largest(x, dim)


def _gru_cell(from_x: Tensor, from_h: Tensor, h: Tensor, *biases: Any) -> Tensor:
    """A GPU's fused form, as is the next."""
    x_bias, h_bias = (0 if bias is None else bias for bias in [*biases, None, None][:2])
    own, earlier = (from_x + x_bias).chunk(3, 1), (from_h + h_bias).chunk(3, 1)
    new = (own[2] + (own[0] + earlier[0]).sigmoid() * earlier[2]).tanh()
    return (h - new) * (own[1] + earlier[1]).sigmoid() + new


def _lstm_cell(from_x: Tensor, from_h: Tensor, cell: Tensor, *biases: Any) -> tuple[Tensor, Tensor]:
    gates = from_x + from_h + sum(bias for bias in biases if bias is not None)
    taken, kept, new, shown = gates.chunk(4, 1)
    cell = kept.sigmoid() * cell + taken.sigmoid() * new.tanh()
    return shown.sigmoid() * cell.tanh(), cell


def _frozen_batch_norm(
    x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, _: Any, eps: float
) -> Tensor:
    return _batch_norm(x, weight, bias, mean, variance, False, None, eps)


COMPOSITES: dict[str, Callable[..., Any]] = {
    "_to_copy": _cast,
    "copy": lambda x, source, *_: _cast(source, x.dtype).expand(x.shape),
    "fill": lambda x, value: torch.as_tensor(value).expand(x.shape),
    "mm": lambda a, b: a[None].bmm(b[None]),
    "addmm": lambda x, a, b, beta=1, alpha=1: alpha * (a @ b) + beta * x,
    "sum": _sum,
    "mean": _mean,
    "var": _variance,
    "var_mean": lambda x, dim=None, **more: (_variance(x, dim, **more), _mean(x, dim)),
    "prod": _product,
    "cumsum": lambda x, dim, **_: _cumulative(x.double(), dim, torch.add),
    "cumprod": lambda x, dim, **_: _cumulative(x, dim, torch.mul),
    "any": lambda x, dim=None, *_: _sum(x != 0, dim) > 0,
    "amax": _largest,
    "amin": lambda x, dim=None, *_: -_largest(-x, dim),
    "max": _extreme,
    "min": lambda x, dim=None, *_: -_extreme(-x, -dim if isinstance(dim, Tensor) else dim),
    "linalg_vector_norm": _norm,
    "_cdist_forward": _distances,
    "_euclidean_dist": _distances,
    "logical_and": lambda x, y: x.bool() & y.bool(),
    "logical_or": lambda x, y: x.bool() | y.bool(),
    "logical_xor": lambda x, y: x.bool() ^ y.bool(),
    "logical_not": lambda x: ~x.bool(),
    "_log_softmax": _log_softmax,
    "_softmax": lambda x, dim, *_: _log_softmax(x, dim).clamp(max=0).exp(),
    "_safe_softmax": lambda x, dim, *_: x.softmax(dim),
    "_thnn_fused_gru_cell": _gru_cell,
    "_thnn_fused_lstm_cell": _lstm_cell,
    "native_batch_norm": _batch_norm,
    "_native_batch_norm_legit_no_training": _frozen_batch_norm,
    "native_layer_norm": _layer_norm,
    "native_group_norm": _group_norm,
    "convolution": _convolution,
    "scatter": _scatter,
    "scatter_add": _scatter_add,
    "index_add": _index_add,
    "index_put": _index_put,
    "_embedding_bag": _bags,
    "_embedding_bag_forward_only": _bags,
    "searchsorted": _sorted_place,
    "bucketize": lambda x, knots, **more: _sorted_place(knots, x, **more),
}
for axes in (2, 3):
    COMPOSITES[f"max_pool{axes}d_with_indices"] = functools.partial(_max_pool, axes=axes)
    COMPOSITES[f"adaptive_max_pool{axes}d"] = _adaptive_max_pool
    for name in (f"avg_pool{axes}d", f"_adaptive_avg_pool{axes}d"):
        COMPOSITES[name] = functools.partial(_linear_in_space, getattr(aten, name), axes)
