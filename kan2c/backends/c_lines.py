"""Where a stream's lines lie in its state. They slide along, and now and then move back."""

import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kan2c.program.cost import operations
from kan2c.program.kernel import Vector
from kan2c.program.program import Program
from kan2c.program.stream_kernels import Tap
from kan2c.toolchain.targets import Target

MOST_STATE_BYTES = 24 * 1024  # that a stream's `run` holds on its stack


class Line(NamedTuple):
    start: int
    columns: int
    kept: int  # earlier values of each
    length: int


@dataclass(frozen=True)
class Lines:
    each: dict[int, Line]  # by the vector's number
    entry: np.dtype
    entries: int
    rows: int  # between moves
    wait: int  # steps that are held as they came, since no reader needs them sooner

    def place(self, x: Vector, column: Any, lag: Any) -> Any:
        line = self.each[x.number]
        return line.start + column * line.length + line.kept + self.wait - lag

    def sums(self, taps: list[Tap]) -> list[tuple[list[int], list[Tap]]]:
        """Each with its places. Two folded taps that are neighbours go together, inner first."""
        steps: list[tuple[list[int], list[Tap]]] = []
        for tap in taps:
            places = [self.place(tap.line, tap.column, lag) for lag in tap.lags]
            inner = [places[0] + 1, places[-1] - 1] if len(places) == 2 else None
            if steps and len(steps[-1][1]) == 1 and steps[-1][0] == inner:
                steps[-1][1].append(tap)
            else:
                steps.append((places, [tap]))
        return steps


def plan_lines(program: Program, target: Target) -> Lines:
    """Vector code takes many steps at once. Step by step, a line may slide into the next."""
    vectors, lags = target.lanes > 1, dict[Vector, list[int]]()
    soonest = [0]  # the least lag between the input and each vector
    for kernel in program.kernels:
        read = {source: kernel.lags_on(source) for source in kernel.sources()}
        soonest.append(min(soonest[x.number] + min(own, default=0) for x, own in read.items()))
        lags |= {x: lags.get(x, []) + own for x, own in read.items() if own}
    wait = 0 if vectors or len(lags) != 1 else min(soonest[-1], *next(iter(lags.values())))

    def words(rows: int) -> int:
        return sum(x.width * (max(own) + rows + target.lanes) for x, own in lags.items())

    # A state should fit the stack, where `run` holds one. If none does, blocks may as well be long.
    sizes = [(target.block_rows >> n, MOST_STATE_BYTES // 2) for n in range(3)]
    sizes += [(target.lanes, MOST_STATE_BYTES - 256), (target.block_rows, sys.maxsize)]
    block = next(rows for rows, most in sizes if 4 * words(rows) <= most)
    each, end, room = {}, 0, block + target.lanes if vectors else 1
    for x, own in lags.items():
        each[x.number] = line = Line(end, x.width, max(own) - wait, max(own) - wait + room)
        end += x.width * line.length
    # Moves must be the rarer, the less work a step is beside one.
    work = operations(program.kernels).total() / max(1, end)
    rows = block if vectors else 64 if work < 4 else 16 if work < 16 else 4
    # Every feature fits 16 bits, but vectors load words.
    entry = np.dtype((np.int32 if vectors else np.int16) if program.reads else np.float32)
    return Lines(each, entry, end + rows * (not (vectors and end)), rows, wait)
