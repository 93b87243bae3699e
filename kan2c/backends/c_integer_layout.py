"""The layouts of integer kernels, whose tables hold several small numbers in each word."""

from dataclasses import replace

import numpy as np

from kan2c.backends import c_layout
from kan2c.backends.c_layout import (
    LOOKUP_ENTRIES,
    STRIP_VECTORS,
    TILE_OUTPUTS,
    WIDEST_VECTOR,
    Layout,
    Lines,
    indices,
)
from kan2c.program.cascade import Cascade
from kan2c.program.integer_kernels import (
    Curves,
    ListedCurves,
    Matrix,
    Pack,
    Shapes,
    Standardise,
    Window,
    check_bound,
)
from kan2c.program.program import NARROW_OUTPUTS, Kernel
from kan2c.support.arrays import Int32
from kan2c.toolchain.targets import Target

_LANES_OUTPUTS = 64  # a matrix up to here is as fast in lanes, and saves two transpositions
_SPELLED_OUT = 256  # places in a window that are written into the code
_UNROLLED = 16
_VECTOR_LINE_ROWS, _SCALAR_LINE_ROWS = 128, 16
_LEAD_BYTES = 8 * WIDEST_VECTOR


def layout(kernel: Kernel, target: Target, decides: bool) -> Layout:
    """Of any kernel. One that `decides` feeds an argmax."""
    chosen = _layout(kernel, target, decides)
    return chosen if target.lanes > 1 else replace(chosen, lane_tables={})


def _layout(kernel: Kernel, target: Target, decides: bool) -> Layout:
    match kernel:
        case ListedCurves():
            sources, targets = kernel.ends.T
            tables = {"start": kernel.start, "nodes": _words(kernel.listed_nodes)}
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
            return Layout({"counts": counts, "nodes": _words(kernel.nodes)}, "lanes")
        case Window():
            return _window(kernel, target.lanes > 1)
        case Cascade():
            return _cascade(kernel, target.lanes > 1)
        case Pack():
            return Layout({"columns": indices(kernel.columns)}, None)
        case Standardise():
            return Layout({}, "rows")
    return c_layout.layout(kernel)


def _window(kernel: Window, vectors: bool) -> Layout:
    wait = 0 if vectors else int(kernel.lags.min())
    rows = _VECTOR_LINE_ROWS if vectors else _SCALAR_LINE_ROWS
    lines = Lines(kernel.x.width, kernel.history - wait, _entry(vectors), rows, wait, vectors)
    places = indices(kernel.columns * lines.length + kernel.history - kernel.lags)
    tables = {"places": places} if len(places) > _SPELLED_OUT else {}
    return Layout(tables, "lanes", lines=lines, places=places)


def _cascade(kernel: Cascade, vectors: bool) -> Layout:
    """A row is so little work that moves must be rarer than a window's."""
    is_float = kernel.filters[0].weights.dtype.kind == "f"
    entry = np.dtype(np.float32) if is_float else _entry(vectors)
    rows = _VECTOR_LINE_ROWS if vectors else 4 * _SCALAR_LINE_ROWS
    curves = [bend.table for bend in kernel.bends if bend.table is not None]
    return Layout(
        {f"curve{number}": _words(table) for number, table in enumerate(curves)},
        "lanes",
        inline_bytes=sum(entry.itemsize * len(each.distances) for each in kernel.filters),
        lines=Lines(len(kernel.stages), kernel.kept, entry, rows, 0, vectors),
    )


def _entry(vectors: bool) -> np.dtype:
    """Every feature fits 16 bits, but vectors load words."""
    return np.dtype(np.int32 if vectors else np.int16)


def _words(fields: Int32) -> Int32:
    """The last axis as one word, the first field lowest."""
    narrow = np.ascontiguousarray(fields, f"<i{4 // fields.shape[-1]}")
    check_bound(int(np.maximum(fields, -1 - fields).max()), np.iinfo(narrow.dtype).max, "a weight")
    return narrow.view("<i4")[..., 0].astype(np.int32)


def _curves(kernel: Curves, target: Target) -> Layout:
    nodes = _words(kernel.nodes)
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
    words = _words(kernel.weights.reshape(-1, kernel.fields, kernel.width).swapaxes(1, 2))
    unrolled = kernel.x.width <= _UNROLLED
    # A single call streams the table, and a prefetcher follows only so many load instructions.
    tile = TILE_OUTPUTS // 2 if unrolled else TILE_OUTPUTS
    if target.lanes == 1:  # there, unrolling is worth its flash only beside a large table
        tile, unrolled = STRIP_VECTORS, unrolled and kernel.width >= 8 * TILE_OUTPUTS
    tiles, cached = c_layout.tiles(words.reshape(-1, 1 + kernel.pairs_words, kernel.width), tile)
    narrow = kernel.width <= _LANES_OUTPUTS
    start = {"start": kernel.start} if narrow or kernel.start.any() else {}
    return Layout(
        start | {"tiles": tiles},
        "lanes" if narrow else "rows",
        cached_inputs=cached,
        tile=tile,
        unrolled=unrolled,
        adds_rows=target.lanes == 1,
    )
