"""The processors that a program can be tuned for, and the prices of work on each."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from kan2c.errors import Kan2cError, printable
from kan2c.toolchain import instruction_sets as sets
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
    long_division: float = 0  # of 64 bits, beyond what a layer norm takes with the DSP extension


@dataclass(frozen=True)
class Target:
    """Costs are in instructions for one row. They only need to put programs in the right order."""

    name: str
    instruction_sets: tuple[sets.InstructionSet, ...]  # the first that the compiler has is used
    lookup_nodes: int  # the most that it looks up in registers, for a row in each lane
    dot_cost: dict[Product, float]  # of a word of weights
    byte_cost: float  # of a byte of table, which has to be stored and fetched
    machine: machines.Machine | None = None
    code: CodeSizes = CodeSizes()  # noqa: RUF009
    pointer_bytes: int = 4
    block_rows: int = 128  # that vector code takes at once, at most
    flash_space: str = ""  # the qualifier of tables, where flash has addresses of its own
    most_table_bytes: int | None = None

    @property
    def lanes(self) -> int:
        """Words in its widest vector."""
        return max((each.lanes for each in self.instruction_sets), default=1)

    @property
    def has_dsp(self) -> bool:
        return self.lanes == 1 and sets.DSP in self.instruction_sets

    def for_precision(self, precision: str) -> Target:
        """With only the instruction sets that serve it."""
        family = "float32" if precision == "float32" else "integer"
        own = tuple(each for each in self.instruction_sets if family in each.families)
        return replace(self, instruction_sets=own)


_THUMB_1 = CodeSizes(25, 5, 23, 26, 16.6, 2970, 2900, 5000, 650)
_THUMB_2 = CodeSizes(24, 3.7, 8.2, 20, 8.9, 0, 1700, 4300)
_RISC_V = CodeSizes(37, 4.8, 17.5, 40, 15.5, 4290, 2100, 4700, 1350)
_AVR = CodeSizes(70, 22, 20, 30, 28, 1200, 9000, 16000)
_VECTORS = sets.AVX512, sets.AVX512_BW, sets.AVX2, sets.SSE2, sets.NEON, sets.DSP
_HOST = Target(
    "host", _VECTORS, 32, {SHORTS: 1, BYTES: 1.5, SLIM_BYTES: 1.2}, 1e-3, pointer_bytes=8
)
_CORTEX_M4 = Target(
    "cortex-m4",
    (sets.DSP, sets.VFP),
    0,
    {SHORTS: 2, BYTES: 5.5},
    5e-3,
    machines.CORTEX_M4,
    _THUMB_2,
)

TARGETS = {
    target.name: target
    for target in [
        _HOST,
        Target(
            "cortex-m0",
            (sets.THUMB_1,),
            0,
            {SHORTS: 9, BYTES: 17},
            5e-3,
            machines.CORTEX_M0,
            _THUMB_1,
        ),
        _CORTEX_M4,
        replace(_CORTEX_M4, name="cortex-m7", machine=machines.CORTEX_M7),
        replace(_CORTEX_M4, name="cortex-m33", machine=machines.CORTEX_M33),
        # Helium flushes subnormals to zero, so float32 stays on the scalar unit.
        Target(
            "cortex-m55",
            (sets.HELIUM, sets.VFP),
            1 << 16,
            {SHORTS: 4, BYTES: 10},
            5e-3,
            machines.CORTEX_M55,
            _THUMB_2,
            block_rows=64,
        ),
        Target(
            "rv32imc", (sets.RISC_V,), 0, {SHORTS: 7, BYTES: 14}, 5e-3, machines.RV32IMC, _RISC_V
        ),
        Target(
            "avr",
            (),
            0,
            {SHORTS: 80, BYTES: 70},
            0.2,
            machines.AVR,
            _AVR,
            pointer_bytes=2,
            flash_space="__flash",
            most_table_bytes=(1 << 15) - 1,
        ),
        Target(
            "aarch64",
            (sets.NEON,),
            32,
            {SHORTS: 5, BYTES: 5, SLIM_BYTES: 4},
            1e-3,
            machines.AARCH64,
            pointer_bytes=8,
        ),
    ]
}


def find_target(name: str) -> Target:
    if name not in TARGETS:
        raise Kan2cError(f"unknown target {printable(name)}.", f"Choose from {', '.join(TARGETS)}.")
    return TARGETS[name]
