"""A trellis as a kernel, in either precision: a recursion along a stream, or a search of a row."""

from typing import NamedTuple

import numpy as np

from kan2c.ir.trellis import Paths
from kan2c.lower.building import Places
from kan2c.program.kernel import Vector
from kan2c.program.trellis_kernels import BestPath, Smoother
from kan2c.support.arrays import Indices

_LONGEST_BLOCK = 64


class Search(NamedTuple):
    columns: Indices  # of the node's source, which its kernel reads
    places: Places  # of those
    paths: Paths
    block: int  # of a recursion; 0 for a search of a row

    def kernel(self, x: Vector, offsets: np.ndarray) -> BestPath | Smoother:
        """`offsets` are the paths' own, in the unit and the type of x."""
        paths, sections = self.paths, self.paths.sections
        if not self.block:
            return BestPath(x, offsets, paths)
        own, before = sections[0].branches, [section.bits for section in sections].index(1)
        sizes = before, len(sections) - 1 - before, self.block
        return Smoother(x, offsets[own], paths.starts[own], paths.ends[own], *sizes)


def plan_search(paths: Paths, x: Places, ends_detector: bool) -> Search:
    """A detector may recurse if each step has the same section, on the next value of one column.

    Its newest lag is the time that it has to wait for a block.
    """
    steps, count = len(paths.sections), len(paths.branches) // len(paths.sections)
    read = x[paths.columns[0]]
    block, first = int(read[-1, 2]) + 1, paths.branches[:count]
    shifted = read[-1] + np.outer(np.arange(steps)[::-1], [0, 0, 1])
    if (
        ends_detector
        and paths.bits == len(paths.columns) == 1 < steps
        and not _LONGEST_BLOCK % block
    ):
        step, is_one = np.repeat(np.arange(steps), count), np.tile(first[:, 1] % 2, steps)
        decides = np.array([section.bits for section in paths.sections])[step]
        wanted = np.column_stack([step, np.tile(first[:, 1:3], (steps, 1)), is_one * decides])
        pairs = [
            (read, shifted),
            (paths.branches, wanted),
            (paths.slots, np.where(is_one, -1, step)[:, None]),
            (paths.offsets, np.tile(paths.offsets[:count], steps)),
        ]
        if all(np.array_equal(*pair) for pair in pairs):
            return Search(paths.columns[0, -1:], read[-1:] * [1, 1, 0], paths, block)
    return Search(np.arange(len(x)), x, paths, 0)
