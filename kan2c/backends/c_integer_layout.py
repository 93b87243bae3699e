"""The layouts of integer kernels, whose tables hold several small numbers in each word."""

from dataclasses import replace

import numpy as np

from kan2c.arrays import Int32
from kan2c.backends import c_layout
from kan2c.backends.c_layout import LOOKUP_ENTRIES, TILE_OUTPUTS, WIDEST_VECTOR, Layout, indices
from kan2c.compiler.lower import NARROW_OUTPUTS
from kan2c.compiler.program import Kernel
from kan2c.integer.kernels import Curves, Matrix, Pack, Shapes, Standardise, Window
from kan2c.targets import Target

_LANES_OUTPUTS = 64  # a matrix up to here is as fast in lanes, and saves two transpositions
_SPELLED_OUT = 256  # places in a window that are written into the code
_UNROLLED = 16
_LEAD_BYTES = 8 * WIDEST_VECTOR


def layout(kernel: Kernel, target: Target, decides: bool) -> Layout:
    """Of any kernel. One that `decides` feeds an argmax."""
    chosen = _layout(kernel, target, decides)
    return chosen if target.lanes > 1 else replace(chosen, lane_tables={})


def line_entry_bytes(target: Target) -> int:
    """Every feature fits 16 bits, but vectors load words."""
    return 4 if target.lanes > 1 else 2


def _layout(kernel: Kernel, target: Target, decides: bool) -> Layout:
    match kernel:
        case Curves() | Matrix():
            plain = _curves(kernel) if isinstance(kernel, Curves) else _matrix(kernel)
            if not decides or kernel.width < TILE_OUTPUTS:
                return plain
            scratch = plain.simd_scratch_bytes + _LEAD_BYTES
            return replace(plain, fuses_argmax=True, simd_scratch_bytes=scratch)
        case Shapes():
            counts = indices(np.bincount(kernel.columns))
            return Layout({"counts": counts, "nodes": _words(kernel.nodes)}, "lanes")
        case Window():
            line = kernel.history + target.line_rows + WIDEST_VECTOR * (target.lanes > 1)
            places = indices(kernel.columns * line + kernel.history - kernel.lags)
            tables = {"places": places} if len(places) > _SPELLED_OUT else {}
            return Layout(tables, "lanes", line=line, places=places)
        case Pack():
            return Layout({"columns": indices(kernel.columns)}, None)
        case Standardise():
            return Layout({}, "rows")
    return c_layout.layout(kernel)


def _words(fields: Int32) -> Int32:
    """The last axis as one word, the first field lowest."""
    narrow = np.ascontiguousarray(fields, f"<i{4 // fields.shape[-1]}")
    return narrow.view("<i4")[..., 0].astype(np.int32)


def _curves(kernel: Curves) -> Layout:
    nodes = _words(kernel.nodes)
    tiles, cached = c_layout.tiles(nodes)
    by_rows = Layout(
        {"start": kernel.start, "tiles": tiles},
        "rows",
        cached_inputs=cached,
        simd_scratch_bytes=12 * kernel.x.width,
    )
    if kernel.width > NARROW_OUTPUTS or nodes.shape[1] > LOOKUP_ENTRIES:
        return by_rows
    lookups = np.pad(nodes.swapaxes(1, 2), [(0, 0), (0, 0), (0, -nodes.shape[1] % WIDEST_VECTOR)])
    return replace(by_rows, batch="lanes", lane_tables={"lookups": lookups}, looks_up=True)


def _matrix(kernel: Matrix) -> Layout:
    words = _words(kernel.weights.reshape(-1, kernel.fields, kernel.width).swapaxes(1, 2))
    unrolled = kernel.x.width <= _UNROLLED
    # A single call streams the table, and a prefetcher follows only so many load instructions.
    tile = TILE_OUTPUTS // 2 if unrolled else TILE_OUTPUTS
    tiles, cached = c_layout.tiles(words.reshape(-1, 1 + kernel.pairs_words, kernel.width), tile)
    narrow = kernel.width <= _LANES_OUTPUTS
    start = {"start": kernel.start} if narrow or kernel.start.any() else {}
    return Layout(
        start | {"tiles": tiles},
        "lanes" if narrow else "rows",
        cached_inputs=cached,
        tile=tile,
        unrolled=unrolled,
    )
