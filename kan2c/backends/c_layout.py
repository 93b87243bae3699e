"""How each kernel's tables lie in memory, and which schedules its C has.

A vector holds either neighbouring columns of one row ("rows") or one column of neighbouring rows
("lanes"). Single calls always run by rows.
"""

from dataclasses import dataclass, field
from typing import Literal, assert_never

import numpy as np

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

Schedule = Literal["rows", "lanes"]

WIDEST_VECTOR = 16
LOOKUP_ENTRIES = 32  # the most that the `lookup` primitive indexes
TILE_OUTPUTS = STRIP_VECTORS * WIDEST_VECTOR
LANES_OUTPUTS = 64  # a matrix up to here is as fast in lanes as by rows
PREPARED_INPUTS = 32  # inputs whose basis values are held at once
_TILE_BYTES = 30 * 1024  # of table in use at once: most of a level 1 cache


@dataclass(frozen=True)
class Layout:
    tables: dict[str, np.ndarray]
    batch: Schedule | None  # None where either is as fast
    lane_tables: dict[str, np.ndarray] = field(default_factory=dict)  # for the `lookup` primitive
    scratch_bytes: int = 0  # of the kernel's own, for each row
    cached_inputs: int = 0  # of a tiled kernel
    tile: int = TILE_OUTPUTS
    inline_bytes: int = 0  # of constants in the code
    in_place: bool = False  # it may add to its second source where that lies
    looks_up: bool = False  # in lanes, so it needs the `lookup` primitive
    simd_scratch_bytes: int = 0  # more of them, in vector code
    unrolled: bool = False  # the loop over a strip's inputs
    adds_rows: bool = False  # scalar integer code, where a primitive takes a strip's sums at once
    fuses_argmax: bool = False
    lies_at: int | None = None  # in the lines, where a single step's window is there in one piece
    template: str | None = None  # if not the kernel's own
    body: tuple[Layout, ...] = ()  # of a loop's kernels

    @property
    def table_bytes(self) -> int:
        tables = [*self.tables.values(), *self.lane_tables.values()]
        inner = sum(layout.table_bytes for layout in self.body)
        return sum(table.nbytes for table in tables) + self.inline_bytes + inner


def layout(kernel: PlainKernel) -> Layout:
    tables = {}
    if isinstance(kernel, Sum) and isinstance(kernel.start, np.ndarray):
        tables["start"] = kernel.start
    match kernel:
        case Select():
            return Layout({} if kernel.is_slice else {"columns": indices(kernel.columns)}, None)
        case Join():
            return Layout({}, None)
        case Expand():
            return Layout({"parameters": kernel.parameters} if kernel.parameters.size else {}, None)
        case Columnwise():
            return Layout({"parameters": kernel.parameters.T}, "lanes")
        case LayerNorm():
            return Layout({"parameters": kernel.parameters}, "lanes")
        case Combine():
            is_even = not np.ptp(kernel.arities)
            return Layout({} if is_even else {"arities": indices(kernel.arities)}, "lanes")
        case EdgeList() if kernel.is_spelled_out:
            inline = sum(family.parameters.nbytes for family in kernel.families)
            return Layout(tables, "lanes", inline_bytes=inline, in_place=kernel.carries)
        case Sparse():
            return _sparse(kernel, tables)
        case EdgeList():
            for number, family in enumerate(kernel.families):
                tables[f"ends{number}"] = indices(family.ends)
                tables[f"parameters{number}"] = family.parameters.T
            return Layout(tables, "lanes", in_place=kernel.carries)
        case Dense():
            tables["tiles"], cached = tiles(
                kernel.weights[:, None], room=2 * _TILE_BYTES // 3
            )  # x streams too
            # In lanes it saves two transpositions, but reads its table again for every vector.
            is_cached = kernel.width <= LANES_OUTPUTS and kernel.weights.nbytes <= _TILE_BYTES // 2
            narrow = kernel.width <= NARROW_OUTPUTS or is_cached
            return Layout(tables, "lanes" if narrow else "rows", cached_inputs=cached)
        case Polynomials():
            return _polynomials(kernel, tables)
        case Basis():
            return _basis(kernel, tables)
        case _:
            assert_never(kernel)


def scalar_dense(kernel: Dense) -> Layout:
    """Each strip's weights lie in one piece. A pass takes a few inputs, and none is left over."""
    tables = layout(kernel).tables | {"tiles": tiles(kernel.weights[:, None], STRIP_VECTORS)[0]}
    inputs = max(n for n in range(1, 7) if not kernel.x.width % n)
    return Layout(tables, "rows", cached_inputs=inputs, tile=STRIP_VECTORS, template="scalar_dense")


def loop_layout(kernel: Loop, body: tuple[Layout, ...]) -> Layout:
    """A patch is its first column and one of a few lists of offsets. 0 there marks padding."""
    is_read, starts = kernel.patches >= 0, kernel.starts
    offsets = (kernel.patches - starts[:, None] + 1) * is_read
    offsets, kinds = np.unique(offsets, axis=0, return_inverse=True)
    tables = {"offsets": indices(offsets)}
    if np.diff(starts, 2).any() or len(starts) < 2:
        tables["starts"] = indices(starts)
    if len(offsets) > 1:
        tables["kinds"] = indices(kinds)
    if kernel.padding[~is_read.all(axis=0)].any():
        tables["padding"] = kernel.padding
    batch: Schedule = "rows" if any(each.batch == "rows" for each in body) else "lanes"
    return Layout(tables, batch, looks_up=any(each.looks_up for each in body), body=body)


def indices(values: np.ndarray) -> np.ndarray:
    return values.astype(np.min_scalar_type(values.max()))


def _locating(segments: Segments) -> dict[str, np.ndarray]:
    return {"knots": segments.knots, "frames": segments.frames}


def _polynomials(kernel: Polynomials, tables: dict[str, np.ndarray]) -> Layout:
    segments = kernel.segments
    tables |= _locating(segments) | {"coefficients": kernel.coefficients}
    if kernel.base:
        tables["weights"] = kernel.base.weights
    if segments.count > LOOKUP_ENTRIES:
        return Layout(tables, "rows")
    by_edge = kernel.coefficients.transpose(0, 3, 2, 1).reshape(kernel.x.width, -1, segments.count)
    lookups = np.concatenate([segments.frames.swapaxes(1, 2), by_edge], axis=1)
    lookups = np.pad(lookups, [(0, 0), (0, 0), (0, -segments.count % 16)])
    return Layout(tables, "lanes", {"lookups": lookups}, looks_up=True)


def _basis(kernel: Basis, tables: dict[str, np.ndarray]) -> Layout:
    rows = kernel.coefficients
    if kernel.base:
        rows = np.concatenate([rows, kernel.base.weights[:, None]], axis=1)
    tables |= _locating(kernel.segments)
    tables |= {"polynomials": kernel.polynomials, "first": indices(kernel.first)}
    tables["tiles"], cached = tiles(rows)
    each_input = 4 * (kernel.degree + 1) + tables["first"].itemsize
    scratch = min(kernel.x.width, PREPARED_INPUTS) * each_input
    return Layout(tables, "rows", scratch_bytes=scratch, cached_inputs=cached)


def _sparse(kernel: Sparse, tables: dict[str, np.ndarray]) -> Layout:
    """Segments come last in every table, which serves both schedules."""
    sources, targets = kernel.ends.T
    tables |= {"knots": kernel.segments.knots, "frames": kernel.segments.frames.swapaxes(1, 2)}
    tables |= {"counts": indices(np.bincount(sources)), "targets": indices(targets)}
    tables["coefficients"] = kernel.coefficients
    if kernel.polynomials is not None:
        tables["polynomials"] = kernel.polynomials.transpose(0, 3, 2, 1)
    if kernel.base:
        tables["weights"] = kernel.base.weights
    return Layout(
        tables,
        "lanes" if kernel.segments.count <= LOOKUP_ENTRIES else "rows",
        looks_up=True,
        in_place=kernel.carries,
    )


def tiles(
    rows: np.ndarray, tile: int = TILE_OUTPUTS, room: int = _TILE_BYTES
) -> tuple[np.ndarray, int]:
    """(inputs, n, outputs) as [tile][input][n][output], and how many inputs to take in a pass."""
    tiles = np.split(rows, range(tile, rows.shape[2], tile), axis=2)
    cached = max(4, room // tiles[0][0].nbytes)
    return np.concatenate([part.ravel() for part in tiles]), cached
