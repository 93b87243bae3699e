"""The processors that a program can be tuned for, and the prices of work on each."""

from dataclasses import dataclass
from typing import NamedTuple

from kan2c.errors import Kan2cError, printable
from kan2c.toolchain import machines


class Product(NamedTuple):
    """How a matrix multiplies a word of features by a word of weights."""

    fields: int
    slim: bool = False  # it gives up a bit, so that two words can be summed in 16 bits


SHORTS, BYTES, SLIM_BYTES = Product(2), Product(4), Product(4, slim=True)


class CodeSizes(NamedTuple):
    """Bytes of machine code for each part, fitted to gcc 12 at -O2."""

    loop: float = 0
    step: float = 0  # of integer arithmetic
    shorts: float = 0  # a word of weights
    bytes: float = 0
    float_step: float = 0
    float_library: float = 0
    receiver: float = 0
    front_end: float = 0


@dataclass(frozen=True)
class Target:
    """Costs are in instructions for one row. They only need to put programs in the right order."""

    name: str
    lanes: int  # words in a vector
    lookup_nodes: int  # the most that it looks up in registers, for a row in each lane
    dot_cost: dict[Product, float]  # of a word of weights
    byte_cost: float  # of a byte of table, which has to be stored and fetched
    machine: machines.Machine | None = None
    code: CodeSizes = CodeSizes()  # noqa: RUF009
    has_dsp: bool = False


_THUMB_1 = CodeSizes(25, 5, 23, 26, 16.6, 2970, 2900, 5000)
_THUMB_2 = CodeSizes(24, 3.7, 8.2, 20, 8.9, 0, 1700, 4300)
_RISC_V = CodeSizes(37, 4.8, 17.5, 40, 15.5, 4290, 2100, 4700)


def _with_dsp(name: str, machine: machines.Machine) -> Target:
    return Target(name, 1, 0, {SHORTS: 2, BYTES: 5.5}, 5e-3, machine, _THUMB_2, has_dsp=True)


TARGETS = {
    target.name: target
    for target in [
        Target("host", 16, 32, {SHORTS: 1, BYTES: 1.5, SLIM_BYTES: 1.2}, 1e-3),
        Target("cortex-m0", 1, 0, {SHORTS: 9, BYTES: 17}, 5e-3, machines.CORTEX_M0, _THUMB_1),
        _with_dsp("cortex-m4", machines.CORTEX_M4),
        _with_dsp("cortex-m7", machines.CORTEX_M7),
        _with_dsp("cortex-m33", machines.CORTEX_M33),
        Target("rv32imc", 1, 0, {SHORTS: 7, BYTES: 14}, 5e-3, machines.RV32IMC, _RISC_V),
        Target("aarch64", 4, 32, {SHORTS: 5, BYTES: 5, SLIM_BYTES: 4}, 1e-3, machines.AARCH64),
    ]
}


def find_target(name: str) -> Target:
    if name not in TARGETS:
        raise Kan2cError(f"unknown target {printable(name)}.", f"Choose from {', '.join(TARGETS)}.")
    return TARGETS[name]
