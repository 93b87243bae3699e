"""The processors that a program can be tuned for, and what its kernels cost on each."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from kan2c.errors import Kan2cError, printable


class Product(NamedTuple):
    """How a matrix multiplies a word of features by a word of weights."""

    fields: int
    slim: bool = False  # it gives up a bit, so that two words can be summed in 16 bits


SHORTS, BYTES, SLIM_BYTES = Product(2), Product(4), Product(4, slim=True)


@dataclass(frozen=True)
class Target:
    """Costs are in instructions for one row. They only need to put programs in the right order."""

    name: str
    lanes: int  # words in a vector
    lookup_nodes: int  # the most that it looks up in registers, for a row in each lane
    dot_cost: dict[Product, float]  # of a word of weights
    byte_cost: float  # of a byte of table, which has to be stored and fetched
    line_rows: int  # samples that a stream takes between moves of its history

    _LOCATING = 20

    def packing(self, features: int) -> float:
        return 3 * features / self.lanes

    def matrix(self, words: int, outputs: int, product: Product) -> float:
        return words * outputs * (self.dot_cost[product] / self.lanes + 4 * self.byte_cost)

    def shapes(self, inputs: int, nodes: int, shapes: int) -> float:
        lanes = self.lanes if nodes <= self.lookup_nodes else 1
        each = 4 / lanes + 4 * nodes * self.byte_cost
        return inputs * self._LOCATING / self.lanes + shapes * each

    def curves(self, inputs: int, nodes: int, outputs: int) -> float:
        by_rows = 3 + 2 * self.dot_cost[SHORTS] * math.ceil(outputs / self.lanes)
        by_lanes = 4 * outputs / self.lanes if nodes <= self.lookup_nodes else math.inf
        stored = 4 * nodes * outputs * self.byte_cost
        return inputs * (self._LOCATING / self.lanes + min(by_rows, by_lanes) + stored)


TARGETS = {
    target.name: target
    for target in [Target("host", 16, 32, {SHORTS: 1, BYTES: 1.5, SLIM_BYTES: 1.2}, 1e-3, 128)]
}


def find_target(name: str) -> Target:
    if name not in TARGETS:
        raise Kan2cError(f"unknown target {printable(name)}.", f"Choose from {', '.join(TARGETS)}.")
    return TARGETS[name]
