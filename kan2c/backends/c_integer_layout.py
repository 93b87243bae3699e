"""The layout of any kernel. Integer tables hold several small numbers in each word."""

from dataclasses import replace

import numpy as np

from kan2c.backends import c_layout
from kan2c.backends.c_calls import plan_body
from kan2c.backends.c_layout import (
    LANES_OUTPUTS,
    LOOKUP_ENTRIES,
    MOST_LANE_WORDS,
    START,
    TILE_OUTPUTS,
    WIDEST_VECTOR,
    Array,
    Layout,
    Lookups,
    indices,
)
from kan2c.backends.c_lines import Lines
from kan2c.backends.c_tables import Table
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
from kan2c.program.spline_kernels import Basis
from kan2c.program.stream_kernels import Filter, Remember, Window
from kan2c.program.trellis_kernels import BestPath, Smoother
from kan2c.support.arrays import Int32
from kan2c.toolchain.targets import Target

_ACROSS = 4  # outputs whose sums and tables have registers
_LOCAL_WORDS = 1024  # of a kernel's own arrays
_NODE = "its value, and its slope over one segment. Their weights are in Q12."


def layout(
    kernel: AnyKernel, target: Target, lines: Lines, decides: bool, loadable: bool
) -> Layout:
    """One that `decides` feeds an argmax."""
    chosen, vectors = _layout(kernel, target, lines, decides, loadable), target.lanes > 1
    grows = vectors and any(array.per == "row" for array in chosen.arrays.values())
    return replace(
        chosen,
        lane_tables=chosen.lane_tables if vectors else {},
        halves=chosen.halves and vectors,
        takes_work=grows or chosen.array_words(1, target.lanes) > _LOCAL_WORDS,
    )


def _layout(
    kernel: AnyKernel, target: Target, lines: Lines, decides: bool, loadable: bool
) -> Layout:
    match kernel:
        case ListedCurves():
            sources, targets = kernel.ends.T
            tables = c_layout.listed(np.bincount(sources, minlength=kernel.x.width), targets)
            tables["nodes"] = Table(words(kernel.listed_nodes), f"[edge][node]: {_NODE}", 2)
            return Layout(tables | {"start": Table(kernel.start, START)}, "lanes")
        case Curves() | Matrix():
            plain = (
                _curves(kernel, target)
                if isinstance(kernel, Curves)
                else _matrix(kernel, target, loadable)
            )
            if not decides or kernel.width < TILE_OUTPUTS:
                return plain
            leads = {} if plain.template else {"leads": Array(2 * target.lanes, "row")}
            return replace(plain, fuses_argmax=True, arrays=leads | plain.arrays)
        case Shapes():
            counts = indices(np.bincount(kernel.columns), "[input]: how many shapes it has.")
            nodes = Table(words(kernel.nodes), f"[shape][node]: {_NODE}", 2)
            return Layout({"counts": counts, "nodes": nodes}, "lanes")
        case Lookup():
            key = "[column][piece]: its first value and its rise. Their weights are in Q12."
            return Layout({"pieces": Table(words(kernel.pieces), key, 2)}, "lanes")
        case Remember():
            return Layout({}, "lanes")
        case Window():
            places = lines.place(kernel.x, kernel.columns, kernel.lags)
            table = indices(places, "[word][field]: its place in the lines.")
            tables = {"places": table} if len(places) > kernel.SPELLED_OUT else {}
            is_whole = (kernel.fields, lines.entry.itemsize) == (1, 4) and (
                np.diff(places) == 1
            ).all()
            return Layout(tables, "lanes", lies_at=int(places[0]) if is_whole else None)
        case Filter():
            each = 4 if loadable else lines.entry.itemsize
            return Layout({}, "lanes", inline_bytes=each * len(kernel.taps))
        case Pack():
            return Layout({"columns": indices(kernel.columns, "[word][field]: its column.")}, None)
        case Dense() | Basis() if target.lanes == 1:
            return c_layout.scalar_layout(kernel)
        case Loop():
            body = tuple(layout(k, target, lines, False, loadable) for k in kernel.body.kernels)
            return c_layout.loop_layout(
                kernel, body, plan_body(kernel, body).words(1, target.lanes)
            )
        case Standardise() | Smoother():
            return Layout({}, "rows")
        case BestPath():
            return _best_path(kernel, decides, target)
    return c_layout.layout(kernel, loadable)


def words(fields: Int32) -> Int32:
    """The last axis as one word, the first field lowest."""
    narrow = np.ascontiguousarray(fields, f"<i{4 // fields.shape[-1]}")
    check_bound(int(np.maximum(fields, -1 - fields).max()), np.iinfo(narrow.dtype).max, "a weight")
    return narrow.view("<i4")[..., 0].astype(np.int32)


def _sums_across(kernel: Curves | Matrix, target: Target) -> bool:
    """Whether a vector holds neighbouring inputs, whose products one instruction adds up."""
    has_it = any("across" in each.features for each in target.instruction_sets)
    return has_it and kernel.x.width >= target.lanes


def _curves(kernel: Curves, target: Target) -> Layout:
    nodes, start = words(kernel.nodes), {"start": Table(kernel.start, START)}
    if _sums_across(kernel, target):
        table = Table(nodes.transpose(2, 0, 1), f"[output][input][node]: {_NODE}", 2)
        return Layout(start | {"nodes": table}, "rows", tile=_ACROSS, template="across_curves")
    tile = TILE_OUTPUTS if target.lanes > 1 else STRIP_VECTORS
    tiles, cached = c_layout.tiles(nodes, "[node]", _NODE, tile)
    by_rows = Layout(start | {"tiles": tiles._replace(fields=2)}, "rows", tile=tile)
    if target.lanes == 1:
        return replace(by_rows, template="scalar_curves")
    places = {"places": Array(3 * kernel.x.width, "row")}
    by_rows = replace(by_rows, arrays=places, cached_inputs=cached, unrolled=kernel.x.width <= 2)
    if (
        kernel.width > NARROW_OUTPUTS
        or nodes.shape[1] > LOOKUP_ENTRIES
        or kernel.x.width > MOST_LANE_WORDS
    ):
        return by_rows
    lookups = np.pad(nodes.swapaxes(1, 2), [(0, 0), (0, 0), (0, -nodes.shape[1] % WIDEST_VECTOR)])
    table = Table(lookups, f"The same as [input][output][{lookups.shape[2]} nodes].", 2)
    reads = Lookups(kernel.x.width, kernel.width, 2, nodes.shape[1])
    return replace(
        by_rows, batch="lanes", lane_tables={"lookups": table}, looks_up=True, lookups=reads
    )


def _matrix(kernel: Matrix, target: Target, loadable: bool) -> Layout:
    packed = words(kernel.weights.reshape(-1, kernel.fields, kernel.width).swapaxes(1, 2))
    narrow, key = kernel.width <= LANES_OUTPUTS, "the weights of an input word's fields."
    has_start = narrow or loadable or kernel.start.any()
    start = {"start": Table(kernel.start, START)} if has_start else {}
    if _sums_across(kernel, target):
        table = Table(packed.T, f"[output][input]: {key}", kernel.fields)
        return Layout(start | {"weights": table}, "rows", tile=_ACROSS, template="across_matrix")
    unrolled, is_scalar = kernel.is_unrolled(target.lanes), target.lanes == 1
    # A single call streams the table, and a prefetcher follows only so many load instructions.
    tile = STRIP_VECTORS if is_scalar else TILE_OUTPUTS // 2 if unrolled else TILE_OUTPUTS
    rows = packed.reshape(-1, 1 + kernel.pairs_words, kernel.width)
    tiles, cached = c_layout.tiles(rows, "", key, tile)
    return Layout(
        start | {"tiles": tiles._replace(fields=kernel.fields)},
        "lanes" if narrow else "rows",
        cached_inputs=cached,
        tile=tile,
        unrolled=unrolled,
        template="scalar_matrix" if is_scalar else None,
    )


def _best_path(kernel: BestPath, decides: bool, target: Target) -> Layout:
    paths, (starts, ends), states = kernel.paths, kernel.nodes.T, kernel.firsts[-1]
    slots = paths.slots % (paths.columns.shape[1] + 1)
    decided = np.array([section.bits for section in paths.sections])[paths.branches[:, 0]]
    tables = {
        "columns": indices(paths.columns, "[copy][slot]: its column of x."),
        "slots": indices(slots, "[branch][term]: a slot of its metric; past the last for none."),
        "starts": indices(starts, "[branch]: its first state. States are numbered through."),
        "ends": indices(ends, "[branch]: its last state."),
        "labels": indices(paths.labels, "[branch]: its bits of the message."),
        "copy_labels": indices(paths.copy_labels, "[copy]: its bits of the message."),
        "decided": indices(decided, "[branch]: a mask of the bits that its section decides."),
    }
    if kernel.offsets.any():
        tables["offsets"] = Table(kernel.offsets, "[branch]: added to its metric.")
    arrays = {"before": Array(states, "call"), "after": Array(states, "call")}
    if decides:
        incoming = np.unique(ends, return_index=True)[1]
        tables["incoming"] = indices(incoming, "[state]: the first branch that ends there.")
        reached = Array(len(paths.columns) * (states - kernel.firsts[1] + 1), "lane")
        inputs = {"inputs": Array(kernel.x.width, "lane")} if target.lanes > 1 else {}
        arrays = {"reached": reached} | inputs | arrays
    return Layout(tables, "rows", arrays=arrays, fuses_argmax=decides)
