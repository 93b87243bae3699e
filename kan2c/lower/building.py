"""The list of kernels that grows as a network is lowered, in either precision.

A gather makes no kernel. Its columns stay where they are, as places, until a kernel needs them in
a vector. Only then does a lag become a line.
"""

import numpy as np

from kan2c.ir.nodes import Gather
from kan2c.ir.tasks import Task
from kan2c.program.arithmetic import Routine
from kan2c.program.kernel import Vector
from kan2c.program.kernels import Join, Select
from kan2c.program.program import AnyKernel, Loop, Program
from kan2c.program.routines import SAME
from kan2c.program.stream_kernels import Remember, Window
from kan2c.support.arrays import Indices

type Places = Indices  # (columns, 3): a vector's number, a column of it, and a lag


def places_in(x: Vector) -> Places:
    return np.column_stack(np.broadcast_arrays(x.number, np.arange(x.width), 0))


def gathered(node: Gather, sources: list[Places]) -> Places:
    return np.asarray(node.pick(sources) + np.outer(node.lags, [0, 0, 1]))


class Builder:
    def __init__(self, channels: int) -> None:
        self.vectors = [Vector(0, channels)]
        self.kernels: list[AnyKernel] = []
        self.owners: list[int] = []
        self.node = 0  # that new kernels belong to
        self.ends_detector = False  # that node does
        self._made: dict[object, Vector] = {}

    def append(self, kernel: AnyKernel) -> Vector:
        self.kernels.append(kernel)
        self.owners.append(self.node)
        self.vectors.append(Vector(len(self.kernels), kernel.width))
        return self.vectors[-1]

    def coded(self, x: Vector) -> Routine:
        """What brings its values into the form that joins and windows hold."""
        return SAME

    def only_vector(self, places: Places) -> Vector | None:
        return self.vectors[places[0, 0]] if (places[:, 0] == places[0, 0]).all() else None

    def line(self, x: Vector, feature: Routine) -> Vector:
        if (x, feature) not in self._made:
            self._made[x, feature] = self.append(Remember(x, feature))
        return self._made[x, feature]

    def picked(self, places: Places) -> Vector:
        """In a vector of their own."""
        if (key := places.tobytes()) not in self._made:
            self._made[key] = self._pick(places)
        return self._made[key]

    def in_one(self, places: Places) -> Places:
        """In a single vector, without lags, and in any order."""
        numbers, columns, lags = places.T
        if not (x := self.only_vector(places)):
            parts = [self.picked(places[numbers == number]) for number in np.unique(numbers)]
            joined = self.append(Join(parts[0], tuple(parts[1:]), tuple(map(self.coded, parts))))
            return np.asarray(places_in(joined)[numbers.argsort(kind="stable").argsort()])
        if lags.any():
            return places_in(self.append(Window(self.line(x, self.coded(x)), SAME, columns, lags)))
        return places

    def _pick(self, places: Places) -> Vector:
        places = self.in_one(places)
        x = self.vectors[places[0, 0]]
        return x if np.array_equal(places, places_in(x)) else self.append(Select(x, places[:, 1]))

    def loop(self, x: Places, patches: Indices, padding: np.ndarray, body: Program) -> Loop:
        """On places that are `in_one`."""
        return Loop(self.vectors[x[0, 0]], np.where(patches < 0, -1, x[patches, 1]), padding, body)

    def program(self, outputs: Places, task: Task | None = None, window: int = 1) -> Program:
        y = self.picked(outputs)
        if y.number < max(1, len(self.kernels)):
            self.append(Select(y, np.arange(y.width)))
        parts = tuple(self.kernels), tuple(self.owners)
        return Program(task or Task(), self.vectors[0].width, window, *parts)
