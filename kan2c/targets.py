"""The processors that a program can be tuned for, and what its kernels cost on each."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from kan2c.errors import Kan2cError, printable
from kan2c.toolchain import machines


class Product(NamedTuple):
    """How a matrix multiplies a word of features by a word of weights."""

    fields: int
    slim: bool = False  # it gives up a bit, so that two words can be summed in 16 bits


SHORTS, BYTES, SLIM_BYTES = Product(2), Product(4), Product(4, slim=True)


class Code(NamedTuple):
    a: float
    b: float


@dataclass(frozen=True)
class Target:
    """Costs are in instructions for one row. They only need to put programs in the right order."""

    name: str
    lanes: int  # words in a vector
    lookup_nodes: int  # the most that it looks up in registers, for a row in each lane
    dot_cost: dict[Product, float]  # of a word of weights
    byte_cost: float  # of a byte of table, which has to be stored and fetched
    line_rows: int  # samples that a stream takes between moves of its history
    machine: machines.Machine | None = None
    code: Code | None = None

    _LOCATING = 20

    def packing(self, features: int) -> float:
        return 3 * features / self.lanes

    def matrix(self, words: int, outputs: int, product: Product) -> float:
        return words * outputs * (self.dot_cost[product] / self.lanes + 4 * self.byte_cost)

    def shapes(self, inputs: int, nodes: int, shapes: int) -> float:
        lanes = self.lanes if nodes <= self.lookup_nodes else 1
        each = (2 + 2 * self.dot_cost[SHORTS]) / lanes + 4 * nodes * self.byte_cost
        return inputs * self._LOCATING / self.lanes + shapes * each

    def curves(self, inputs: int, nodes: int, outputs: int) -> float:
        by_rows = 3 + 2 * self.dot_cost[SHORTS] * math.ceil(outputs / self.lanes)
        each = 2 + 2 * self.dot_cost[SHORTS]
        by_lanes = each * outputs / self.lanes if nodes <= self.lookup_nodes else math.inf
        stored = 4 * nodes * outputs * self.byte_cost
        return inputs * (self._LOCATING / self.lanes + min(by_rows, by_lanes) + stored)


def _scalar(name: str, machine: machines.Machine, dots: tuple[float, float], code: Code) -> Target:
    return Target(name, 1, 0, dict(zip([SHORTS, BYTES], dots, strict=True)), 5e-3, 8, machine, code)


_DSP_DOTS, _THUMB_2 = (2, 5), Code(1, 0)
TARGETS = {
    target.name: target
    for target in [
        Target("host", 16, 32, {SHORTS: 1, BYTES: 1.5, SLIM_BYTES: 1.2}, 1e-3, 128),
        _scalar("cortex-m0", machines.CORTEX_M0, (9, 18), Code(1, 0)),
        _scalar("cortex-m4", machines.CORTEX_M4, _DSP_DOTS, _THUMB_2),
        _scalar("cortex-m7", machines.CORTEX_M7, _DSP_DOTS, _THUMB_2),
        _scalar("cortex-m33", machines.CORTEX_M33, _DSP_DOTS, _THUMB_2),
        _scalar("rv32imc", machines.RV32IMC, (8, 16), Code(1, 0)),
        Target(
            "aarch64", 4, 32, {SHORTS: 5, BYTES: 5, SLIM_BYTES: 4}, 1e-3, 128, machines.AARCH64, Code(1, 0)
        ),
    ]
}


def find_target(name: str) -> Target:
    if name not in TARGETS:
        raise Kan2cError(f"unknown target {printable(name)}.", f"Choose from {', '.join(TARGETS)}.")
    return TARGETS[name]
