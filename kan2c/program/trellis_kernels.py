"""The kernels of a trellis. Their inputs are never NaN, so any order of maxima will do."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kan2c.ir.trellis import Paths
from kan2c.program.arithmetic import Operand, Routine, Traced, Value, at_most, if_less, trace
from kan2c.program.kernel import Kernel
from kan2c.support.arrays import Float32, Indices, Int32

LARGEST_METRIC = 1e30
# Adding zero turns -0 into +0, which every maximum instruction then treats alike.
BOUNDED = trace(
    "bounded",
    lambda x: if_less(-LARGEST_METRIC, x, at_most(x, LARGEST_METRIC), -LARGEST_METRIC) + 0.0,
    ["x"],
)


@dataclass(frozen=True, eq=False)
class _Search(Kernel):
    offsets: Float32 | Int32  # for each branch

    @property
    def is_integer(self) -> bool:
        return bool(self.offsets.dtype.kind != "f")

    def _largest(self, values: Iterable[Operand]) -> Operand:
        primitive = "max" if self.is_integer else "at_least"
        return functools.reduce(lambda a, b: Value(primitive, (a, b)), values)


@dataclass(frozen=True, eq=False)
class BestPath(_Search):
    """Gives each bit's ratio or, as its fused decision, the best path's message.

    A metric is its slots' values from the left, plus its offset. A path adds them in order.
    """

    paths: Paths

    @property
    def width(self) -> int:
        return self.paths.bits

    @functools.cached_property
    def firsts(self) -> list[int]:
        """The first state of each boundary, where all are numbered through; then their count."""
        sections = self.paths.sections
        sizes = [0, len(sections[0].outgoing), *(len(section.incoming) for section in sections)]
        return [*itertools.accumulate(sizes)]

    @property
    def nodes(self) -> Indices:
        """(branches, 2): the start and the end, by those numbers."""
        boundaries = np.array(self.firsts)[self.paths.branches[:, :1] + [0, 1]]
        return np.asarray(boundaries + np.column_stack([self.paths.starts, self.paths.ends]))

    @functools.cached_property
    def forward(self) -> Routine:
        """From a copy's slots to the best metric at each state after the first, and then overall.

        Parallel branches are settled first, and that often serves several pairs of states.
        """
        slots, offsets, nodes = (
            self.paths.slots.tolist(),
            self.offsets.tolist(),
            self.nodes.tolist(),
        )

        def search(*x: Value) -> tuple[Operand, ...]:
            best: dict[int, Operand] = {}
            for end, incoming in itertools.groupby(range(len(nodes)), lambda n: nodes[n][1]):
                totals = []
                for start, parallel in itertools.groupby(incoming, lambda n: nodes[n][0]):
                    ordered = sorted(parallel, key=slots.__getitem__)
                    terms = ([*(x[s] for s in slots[n] if s >= 0), offsets[n]] for n in ordered)
                    totals.append(_sum(best.get(start, 0), self._largest(map(_sum_of, terms))))
                best[end] = self._largest(totals)
            return *best.values(), self._largest(map(best.__getitem__, range(*self.firsts[-2:])))

        names = [f"x{slot}" for slot in range(self.paths.columns.shape[1])]
        return trace("search", search, names, self.is_integer)


@dataclass(frozen=True, eq=False)
class Smoother(_Search):
    """One section of a trellis at every step of a stream, which ends the program.

    A state's lowest bit is its step's, and a branch to a 0 adds the step's one value. Each `block`
    of steps is searched from `before` steps earlier to `after` steps later. That gives the ratio of
    a window's own search wherever the survivors merge within those steps.
    """

    starts: Indices  # for each branch
    ends: Indices
    before: int
    after: int
    block: int

    @property
    def states(self) -> int:
        return int(self.ends.max()) + 1

    @property
    def margins(self) -> int:
        return self.before + self.after

    def _traced(self, name: str, function: Callable[..., Traced], *others: str) -> Routine:
        names = [*(f"s{state}" for state in range(self.states)), *others]
        return trace(name, function, names, self.is_integer)

    def _into(self, own: Indices, other: Indices, metrics: Sequence[Operand]) -> list[Operand]:
        """For each state of `own`: the best of its branches, with the metric at their other end."""
        return [
            self._largest(
                _sum(metrics[other[n]], self.offsets[n].item()) for n in np.flatnonzero(own == s)
            )
            for s in range(self.states)
        ]

    def _with(self, metrics: Sequence[Operand], x: Value) -> tuple[Operand, ...]:
        return tuple(metric if state % 2 else x + metric for state, metric in enumerate(metrics))

    @functools.cached_property
    def forward(self) -> Routine:
        """From the best metric up to each state, and the next value, to the same a step later."""
        return self._traced(
            "forward", lambda *v: self._with(self._into(self.ends, self.starts, v), v[-1]), "x"
        )

    @functools.cached_property
    def backward(self) -> Routine:
        """From the best metric after each state, and its value, to the same a step earlier."""
        return self._traced(
            "backward",
            lambda *v: (*self._into(self.starts, self.ends, self._with(v[:-1], v[-1])),),
            "x",
        )

    @functools.cached_property
    def ratio(self) -> Routine:
        def ratio(*values: Value) -> Operand:
            totals = [a + b for a, b in zip(values, values[self.states :], strict=False)]
            return self._largest(totals[::2]) - self._largest(totals[1::2])

        return self._traced("ratio", ratio, *(f"t{state}" for state in range(self.states)))


def _sum(a: Operand, b: Operand) -> Operand:
    if a == 0 or b == 0:
        return a if b == 0 else b
    return replace(total, is_learned=True) if isinstance(total := a + b, Value) else total


def _sum_of(terms: list[Operand]) -> Operand:
    return functools.reduce(_sum, terms)
