"""How each kernel's tables lie in memory, and which schedules its C has.

A vector holds either neighbouring columns of one row ("rows") or one column of neighbouring rows
("lanes"). Single calls always run by rows.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, assert_never

import numpy as np

from kan2c.backends.c_tables import Table
from kan2c.program.arithmetic import Routine
from kan2c.program.kernel import NARROW_OUTPUTS, STRIP_VECTORS, Sum
from kan2c.program.kernels import (
    Columnwise,
    Combine,
    Dense,
    EdgeList,
    Expand,
    Join,
    LayerNorm,
    Select,
)
from kan2c.program.program import Loop, PlainKernel
from kan2c.program.segments import Segments
from kan2c.program.spline_kernels import Basis, Polynomials, Sparse
from kan2c.toolchain.instruction_sets import InstructionSet

Schedule = Literal["rows", "lanes"]

WIDEST_VECTOR = 16
LOOKUP_ENTRIES = 32  # the most that the `lookup` primitive indexes
TILE_OUTPUTS = STRIP_VECTORS * WIDEST_VECTOR
LANES_OUTPUTS = 64  # a matrix up to here is as fast in lanes as by rows
PREPARED_INPUTS = 32  # inputs whose basis values are held at once
MOST_LANE_WORDS = 4608  # of buffers for a row; beyond it, a vector of rows leaves the cache
MOST_LOCATED = 512  # inputs whose segments are held at once
START = "[output]: where its sum starts."
_TILE_BYTES = 30 * 1024  # of table in use at once: most of a level 1 cache


class Array(NamedTuple):
    """A kernel's own working memory."""

    words: int
    per: Literal["row", "lane", "call"]

    def size(self, rows: int, lanes: int) -> int:
        return self.words * {"row": rows, "lane": lanes, "call": 1}[self.per]


class Lookups(NamedTuple):
    """What a kernel reads for one input: so many entries for each output, from a table of each."""

    inputs: int
    outputs: int
    reads: int
    entries: int

    def pay(self, instructions: InstructionSet, halves: bool) -> bool:
        """Whether lanes beat rows. The figures are cycles for an input, fitted to timings."""
        lanes, each = instructions.lanes, instructions.lookup_cycles * -(-self.entries // 8)
        in_lanes = (self.reads * self.outputs * each + 12) / lanes
        vectors = 0.5 if halves and "halves" in instructions.features else -(-self.outputs // lanes)
        return in_lanes < 2.5 + 1.3 * self.reads * vectors + 20 / self.inputs


@dataclass(frozen=True)
class Layout:
    tables: dict[str, Table]
    batch: Schedule | None  # None where either is as fast
    lane_tables: dict[str, Table] = field(default_factory=dict)  # for the `lookup` primitive
    arrays: dict[str, Array] = field(default_factory=dict)
    takes_work: bool = False  # its caller provides the arrays, which are too large to be local
    cached_inputs: int = 0  # of a tiled kernel
    tile: int = TILE_OUTPUTS
    inline_bytes: int = 0  # of constants in the code
    in_place: bool = False  # it may add to its second source where that lies
    looks_up: bool = False  # in lanes, so it needs the `lookup` primitive
    lookups: Lookups | None = None  # if it may be faster by rows even so
    halves: bool = False  # by rows, a vector of eight takes two rows at once
    unrolled: bool = False  # the loop over a strip's inputs
    fuses_argmax: bool = False
    lies_at: int | None = None  # in the lines, where a single step's window is there in one piece
    template: str | None = None  # if not the kernel's own
    body: tuple[Layout, ...] = ()  # of a loop's kernels

    @property
    def table_bytes(self) -> int:
        tables = [*self.tables.values(), *self.lane_tables.values()]
        inner = sum(layout.table_bytes for layout in self.body)
        return sum(table.data.nbytes for table in tables) + self.inline_bytes + inner

    def schedule(self, instructions: InstructionSet) -> Schedule | None:
        """In a batch."""
        if self.looks_up and "lookup" not in instructions.features:
            return "rows"
        return (
            "rows"
            if self.lookups and not self.lookups.pay(instructions, self.halves)
            else self.batch
        )

    def array_words(self, rows: int, lanes: int) -> int:
        return sum(array.size(rows, lanes) for array in self.arrays.values())


def layout(kernel: PlainKernel, loadable: bool) -> Layout:
    """If `loadable`, nothing that training changes may be in the code."""
    tables = {}
    if isinstance(kernel, Sum) and isinstance(kernel.start, np.ndarray):
        tables["start"] = Table(kernel.start, START)
    match kernel:
        case Select():
            columns = indices(kernel.columns, "[output]: the column that it takes.")
            return Layout({} if kernel.is_slice else {"columns": columns}, None)
        case Join():
            return Layout({}, None)
        case Expand():
            own = _parameters(kernel.parameters, "[copy][parameter]", kernel.routine)
            return Layout({"parameters": own} if kernel.parameters.size else {}, None)
        case Columnwise():
            own = _parameters(kernel.parameters.T, "[parameter][column]", kernel.routine)
            return Layout({"parameters": own}, "lanes")
        case LayerNorm():
            own = Table(kernel.parameters, "[column][gain, offset].")
            return Layout({"parameters": own}, "lanes")
        case Combine():
            own = indices(kernel.arities, "[output]: the size of its group.")
            return Layout({"arities": own} if np.ptp(kernel.arities) else {}, "lanes")
        case EdgeList() if kernel.is_spelled_out and not loadable:
            inline = sum(family.parameters.nbytes for family in kernel.families)
            return Layout(tables, "lanes", inline_bytes=inline, in_place=kernel.carries)
        case Sparse():
            return _sparse(kernel, tables)
        case EdgeList():
            for n, family in enumerate(kernel.families):
                tables[f"ends{n}"] = indices(family.ends, "[edge][input, output].")
                shape = "[parameter][edge]"
                tables[f"parameters{n}"] = _parameters(family.parameters.T, shape, family.routine)
            return Layout(tables, "lanes", in_place=kernel.carries)
        case Dense():
            room = 2 * _TILE_BYTES // 3  # x streams too
            tables["tiles"], cached = tiles(kernel.weights[:, None], "", "a weight.", room=room)
            # In lanes it saves two transpositions, but reads its table again for every vector.
            is_cached = kernel.width <= LANES_OUTPUTS and kernel.weights.nbytes <= _TILE_BYTES // 2
            narrow = kernel.width <= NARROW_OUTPUTS or is_cached
            return Layout(tables, "lanes" if narrow else "rows", cached_inputs=cached)
        case Polynomials():
            return _polynomials(kernel, tables)
        case Basis():
            return _basis(kernel, tables, TILE_OUTPUTS)
        case _:
            assert_never(kernel)


def scalar_layout(kernel: Dense | Basis) -> Layout:
    """Each strip's weights lie in one piece."""
    tables = layout(kernel, False).tables
    if isinstance(kernel, Basis):
        return _basis(kernel, tables, STRIP_VECTORS)
    tables["tiles"], _ = tiles(kernel.weights[:, None], "", "a weight.", STRIP_VECTORS)
    inputs = max(n for n in range(1, 7) if not kernel.x.width % n)  # in a pass; none is left over
    return Layout(tables, "rows", cached_inputs=inputs, tile=STRIP_VECTORS, template="scalar_dense")


def loop_layout(kernel: Loop, body: tuple[Layout, ...], body_words: int) -> Layout:
    """A patch is its first column and one of a few lists of offsets."""
    is_read, starts = kernel.patches >= 0, kernel.starts
    offsets = (kernel.patches - starts[:, None] + 1) * is_read
    offsets, kinds = np.unique(offsets, axis=0, return_inverse=True)
    key = "[kind of patch][input]: its column, counted from 1 at the patch's start; 0 for padding."
    tables = {"offsets": indices(offsets, key)}
    if np.diff(starts, 2).any() or len(starts) < 2:
        tables["starts"] = indices(starts, "[position]: its patch's first column.")
    if len(offsets) > 1:
        tables["kinds"] = indices(kinds, "[position]: its kind of patch.")
    if kernel.padding[~is_read.all(axis=0)].any():
        tables["padding"] = Table(kernel.padding, "[input]: what stands for a zero.")
    batch: Schedule = "rows" if any(each.batch == "rows" for each in body) else "lanes"
    sizes = {"patch": kernel.body.channels, "outputs": kernel.body.outputs, "scratch": body_words}
    arrays = {name: Array(words, "lane") for name, words in sizes.items() if words}
    looks_up = any(each.looks_up for each in body)
    return Layout(tables, batch, arrays=arrays, looks_up=looks_up, body=body)


def indices(values: np.ndarray, key: str) -> Table:
    return Table(values.astype(np.min_scalar_type(values.max())), key)


def _parameters(values: np.ndarray, shape: str, routine: Routine) -> Table:
    return Table(values, f"{shape}: {', '.join(routine.parameters[1:])}.")


def _locating(segments: Segments, frames: np.ndarray, shape: str) -> dict[str, Table]:
    parts = ", ".join(segments.position.parameters[1:])
    return {
        "knots": Table(segments.knots, "[input][knot]. x's segment is how many are at most x."),
        "frames": Table(frames, f"{shape.format(parts)}, from which a polynomial's t is measured."),
    }


def _crosswise(segments: Segments) -> dict[str, Table]:
    """With more knots, a search for each input is faster."""
    if segments.count > LOOKUP_ENTRIES or len(segments.knots) < 3:
        return {}
    knots = np.pad(segments.knots.T, [(0, 0), (0, -len(segments.knots) % WIDEST_VECTOR)])
    entries = segments.count * np.arange(len(segments.knots), dtype=np.uint32)
    return {
        "crosswise": Table(knots, f"The knots again, as [knot][{knots.shape[1]} inputs]."),
        "entries": Table(entries, "[input]: the place of its first segment."),
    }


def _polynomials(kernel: Polynomials, tables: dict[str, Table]) -> Layout:
    segments = kernel.segments
    tables |= _locating(segments, segments.frames, "[input][segment][{}]")
    tables["coefficients"] = Table(kernel.coefficients, "[input][segment][power of t][output].")
    if kernel.base:
        tables["weights"] = Table(kernel.base.weights, "[input][output], of the base function.")
    halves = kernel.width <= 4 and 4 <= kernel.x.width <= MOST_LOCATED
    crosswise = _crosswise(segments) if kernel.x.width <= MOST_LOCATED else {}
    if segments.count > LOOKUP_ENTRIES or kernel.x.width > MOST_LANE_WORDS:
        return Layout(tables, "rows", halves=halves)
    by_edge = kernel.coefficients.transpose(0, 3, 2, 1).reshape(kernel.x.width, -1, segments.count)
    lookups = np.concatenate([segments.frames.swapaxes(1, 2), by_edge], axis=1)
    lookups = np.pad(lookups, [(0, 0), (0, 0), (0, -segments.count % 16)])
    key = f"The same as [input][frame, then each output's powers][{lookups.shape[2]} segments]."
    lane_tables = {"lookups": Table(lookups, key)} | crosswise
    reads = Lookups(kernel.x.width, kernel.width, kernel.degree + 1, segments.count)
    return Layout(tables, "lanes", lane_tables, looks_up=True, lookups=reads, halves=halves)


def _basis(kernel: Basis, tables: dict[str, Table], tile: int) -> Layout:
    rows, key = kernel.coefficients, "a coefficient."
    if kernel.base:
        rows = np.concatenate([rows, kernel.base.weights[:, None]], axis=1)
        key += " The last function is the base function."
    tables |= _locating(kernel.segments, kernel.segments.frames, "[input][segment][{}]")
    shape = "[input][segment][power of t][function], of the basis functions that are not zero."
    tables["polynomials"] = Table(kernel.polynomials, shape)
    tables["first"] = indices(kernel.first, "[segment]: the first of those functions.")
    tables["tiles"], cached = tiles(rows, "[function]", key, tile)
    held = min(kernel.x.width, PREPARED_INPUTS)
    arrays = {"values": Array(held * (kernel.degree + 1), "row"), "firsts": Array(held, "row")}
    crosswise = _crosswise(kernel.segments)
    return Layout(tables, "rows", crosswise, arrays, cached_inputs=cached, tile=tile)


def _sparse(kernel: Sparse, tables: dict[str, Table]) -> Layout:
    """Segments come last in every table, which serves both schedules."""
    sources, targets = kernel.ends.T
    frames = kernel.segments.frames.swapaxes(1, 2)
    tables |= _locating(kernel.segments, frames, "[input][{}][segment]")
    tables |= listed(np.bincount(sources), targets)
    tables["coefficients"] = Table(kernel.coefficients, "[edge][power of t][segment].")
    if kernel.polynomials is not None:
        tables["coefficients"] = Table(kernel.coefficients, "[edge][basis function].")
        shape = "[input][function][power of t][segment], of the basis functions that are not zero."
        tables["polynomials"] = Table(kernel.polynomials.transpose(0, 3, 2, 1), shape)
    if kernel.base:
        tables["weights"] = Table(kernel.base.weights, "[edge], of the base function.")
    return Layout(
        tables,
        "lanes" if kernel.segments.count <= LOOKUP_ENTRIES else "rows",
        looks_up=True,
        in_place=kernel.carries,
    )


def listed(counts: np.ndarray, targets: np.ndarray) -> dict[str, Table]:
    return {
        "counts": indices(counts, "[input]: how many edges start there."),
        "targets": indices(targets, "[edge]: its output."),
    }


def tiles(
    rows: np.ndarray, axis: str, entry: str, tile: int = TILE_OUTPUTS, room: int = _TILE_BYTES
) -> tuple[Table, int]:
    """(inputs, `axis`, outputs) in tiles of outputs, and how many inputs to take in a pass."""
    parts = np.split(rows, range(tile, rows.shape[2], tile), axis=2)
    key = f"[tile of up to {tile} outputs]" * (len(parts) > 1) + f"[input]{axis}[output]: {entry}"
    cached = max(4, room // parts[0][0].nbytes)
    return Table(np.concatenate([part.ravel() for part in parts]), key), cached
