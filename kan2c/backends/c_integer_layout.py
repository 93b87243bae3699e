"""The layout of any kernel. Integer tables hold several small numbers in each word."""

from dataclasses import replace

import numpy as np

from kan2c.backends import c_layout
from kan2c.backends.c_layout import (
    LANES_OUTPUTS,
    LOOKUP_ENTRIES,
    TILE_OUTPUTS,
    WIDEST_VECTOR,
    Layout,
    indices,
)
from kan2c.backends.c_lines import Lines
from kan2c.program.integer_kernels import (
    Curves,
    ListedCurves,
    Lookup,
    Matrix,
    Pack,
    Shapes,
    Standardise,
    check_bound,
)
from kan2c.program.kernel import NARROW_OUTPUTS, STRIP_VECTORS
from kan2c.program.kernels import Dense
from kan2c.program.program import AnyKernel, Loop
from kan2c.program.stream_kernels import Filter, Remember, Window
from kan2c.program.trellis_kernels import BestPath, Smoother
from kan2c.support.arrays import Int32
from kan2c.toolchain.targets import Target

_LEAD_BYTES = 8 * WIDEST_VECTOR


def layout(kernel: AnyKernel, target: Target, lines: Lines, decides: bool) -> Layout:
    """One that `decides` feeds an argmax."""
    chosen = _layout(kernel, target, lines, decides)
    return chosen if target.lanes > 1 else replace(chosen, lane_tables={})


def _layout(kernel: AnyKernel, target: Target, lines: Lines, decides: bool) -> Layout:
    match kernel:
        case ListedCurves():
            sources, targets = kernel.ends.T
            tables = {"start": kernel.start, "nodes": words(kernel.listed_nodes)}
            tables["counts"] = indices(np.bincount(sources, minlength=kernel.x.width))
            return Layout(tables | {"targets": indices(targets)}, "lanes")
        case Curves() | Matrix():
            plain = (
                _curves(kernel, target) if isinstance(kernel, Curves) else _matrix(kernel, target)
            )
            if not decides or kernel.width < TILE_OUTPUTS:
                return plain
            scratch = plain.simd_scratch_bytes + _LEAD_BYTES
            return replace(plain, fuses_argmax=True, simd_scratch_bytes=scratch)
        case Shapes():
            counts = indices(np.bincount(kernel.columns))
            return Layout({"counts": counts, "nodes": words(kernel.nodes)}, "lanes")
        case Lookup():
            return Layout({"pieces": words(kernel.pieces)}, "lanes")
        case Remember():
            return Layout({}, "lanes")
        case Window():
            places = lines.place(kernel.x, kernel.columns, kernel.lags)
            tables = {"places": indices(places)} if len(places) > kernel.SPELLED_OUT else {}
            is_whole = (kernel.fields, lines.entry.itemsize) == (1, 4) and (
                np.diff(places) == 1
            ).all()
            return Layout(tables, "lanes", lies_at=int(places[0]) if is_whole else None)
        case Filter():
            return Layout({}, "lanes", inline_bytes=lines.entry.itemsize * len(kernel.taps))
        case Pack():
            return Layout({"columns": indices(kernel.columns)}, None)
        case Dense() if target.lanes == 1:
            return c_layout.scalar_dense(kernel)
        case Loop():
            body = (layout(inner, target, lines, False) for inner in kernel.body.kernels)
            return c_layout.loop_layout(kernel, tuple(body))
        case Standardise() | Smoother():
            return Layout({}, "rows")
        case BestPath():
            return _best_path(kernel, decides)
    return c_layout.layout(kernel)


def words(fields: Int32) -> Int32:
    """The last axis as one word, the first field lowest."""
    narrow = np.ascontiguousarray(fields, f"<i{4 // fields.shape[-1]}")
    check_bound(int(np.maximum(fields, -1 - fields).max()), np.iinfo(narrow.dtype).max, "a weight")
    return narrow.view("<i4")[..., 0].astype(np.int32)


def _curves(kernel: Curves, target: Target) -> Layout:
    nodes = words(kernel.nodes)
    tile = TILE_OUTPUTS if target.lanes > 1 else STRIP_VECTORS
    tiles, cached = c_layout.tiles(nodes, tile)
    by_rows = Layout(
        {"start": kernel.start, "tiles": tiles},
        "rows",
        cached_inputs=cached,
        tile=tile,
        adds_rows=target.lanes == 1,
        simd_scratch_bytes=12 * kernel.x.width,
    )
    if kernel.width > NARROW_OUTPUTS or nodes.shape[1] > LOOKUP_ENTRIES:
        return by_rows
    lookups = np.pad(nodes.swapaxes(1, 2), [(0, 0), (0, 0), (0, -nodes.shape[1] % WIDEST_VECTOR)])
    return replace(by_rows, batch="lanes", lane_tables={"lookups": lookups}, looks_up=True)


def _matrix(kernel: Matrix, target: Target) -> Layout:
    packed = words(kernel.weights.reshape(-1, kernel.fields, kernel.width).swapaxes(1, 2))
    unrolled = kernel.is_unrolled(target.lanes)
    # A single call streams the table, and a prefetcher follows only so many load instructions.
    tile = STRIP_VECTORS if target.lanes == 1 else TILE_OUTPUTS // 2 if unrolled else TILE_OUTPUTS
    tiles, cached = c_layout.tiles(packed.reshape(-1, 1 + kernel.pairs_words, kernel.width), tile)
    narrow = kernel.width <= LANES_OUTPUTS
    start = {"start": kernel.start} if narrow or kernel.start.any() else {}
    return Layout(
        start | {"tiles": tiles},
        "lanes" if narrow else "rows",
        cached_inputs=cached,
        tile=tile,
        unrolled=unrolled,
        adds_rows=target.lanes == 1,
    )


def _best_path(kernel: BestPath, decides: bool) -> Layout:
    paths, (starts, ends) = kernel.paths, kernel.nodes.T
    tables = {
        "columns": paths.columns,
        "slots": paths.slots % (paths.columns.shape[1] + 1),
        "starts": starts,
        "ends": ends,
        "labels": paths.labels,
        "copy_labels": paths.copy_labels,
        "decided": np.array([section.bits for section in paths.sections])[paths.branches[:, 0]],
    }
    if decides:
        tables["incoming"] = np.unique(ends, return_index=True)[1]
    tables = {name: indices(values) for name, values in tables.items()}
    tables |= {"offsets": kernel.offsets} if kernel.offsets.any() else {}
    return Layout(tables, "rows", fuses_argmax=decides)
