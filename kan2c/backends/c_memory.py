"""Estimates, without a compiler, what a program takes on its target."""

from dataclasses import dataclass

import numpy as np

from kan2c.backends.c_lines import Lines
from kan2c.errors import require
from kan2c.program.kernel import Kernel
from kan2c.program.program import Program
from kan2c.program.trellis_kernels import BestPath, Smoother
from kan2c.toolchain.targets import Target


@dataclass(frozen=True)
class Memory:
    """Vector code depends too much on the compiler's flags, so there only tables count as flash."""

    flash_bytes: int
    table_bytes: int
    ram_bytes: int  # of a stream's state
    stack_bytes: int


@dataclass(frozen=True)
class Limits:
    flash_bytes: int | None = None
    ram_bytes: int | None = None  # of state and stack

    def __post_init__(self) -> None:
        sizes = [size for size in (self.flash_bytes, self.ram_bytes) if size is not None]
        require(all(size > 0 for size in sizes), "--max-flash and --max-ram must be positive.")

    def __bool__(self) -> bool:
        return bool(self.flash_bytes or self.ram_bytes)

    def less(self, whole: Memory, part: Memory) -> Limits:
        """What is left for a `part`, if the rest of the `whole` stays as it is."""
        flash = whole.flash_bytes - part.flash_bytes
        ram = whole.ram_bytes + whole.stack_bytes - part.ram_bytes - part.stack_bytes
        pairs = (self.flash_bytes, flash), (self.ram_bytes, ram)
        return Limits(*(limit and max(1, limit - taken) for limit, taken in pairs))

    def exceeded(self, memory: Memory) -> list[str]:
        ram = memory.ram_bytes + memory.stack_bytes
        both = [("flash", memory.flash_bytes, self.flash_bytes), ("RAM", ram, self.ram_bytes)]
        return [
            f"{size:,} bytes of {kind} where {limit:,} are allowed"
            for kind, size, limit in both
            if limit and size > limit
        ]


def frame_bytes(program: Program, target: Target) -> int:
    """Saved registers and spills, which are the more likely the less an instruction does."""
    loops = sum(max(kernel.x.width, kernel.width) > 1 for kernel in program.kernels)
    searching = max(map(_search_bytes, program.kernels))
    return ((96 if target.has_dsp else 176) + 16 * max(1, loops) + searching) * target.lanes


def _search_bytes(kernel: Kernel) -> int:
    if isinstance(kernel, Smoother):
        return 4 * (kernel.block * (kernel.states + 2) + kernel.margins + 2 * kernel.states)
    if isinstance(kernel, BestPath):
        return 4 * (len(kernel.paths.columns) * kernel.firsts[-1] + 2 * kernel.x.width)
    return 0


def state_bytes(program: Program, lines: Lines, target: Target) -> int:
    size, index = lines.entries * lines.entry.itemsize, 4 if target.lanes == 1 else 8
    size += lines.wait * program.channels * np.dtype(program.precision).itemsize
    if last := program.smoother:
        size += -size % index + index + 4 * (last.margins + (2 * target.lanes + 1) * last.block)
    return (size + -size % index + index * (2 if lines.wait else 1)) * program.task.streams
