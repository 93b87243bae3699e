"""Estimates, without a compiler, what a program takes on its target."""

from collections.abc import Sequence
from dataclasses import dataclass

from kan2c.backends.c_layout import TILE_OUTPUTS, Layout
from kan2c.errors import require
from kan2c.program.cost import cost
from kan2c.program.program import Program, unrolled
from kan2c.program.routines import SAME
from kan2c.toolchain.targets import Target


@dataclass(frozen=True)
class Memory:
    """Vector code depends too much on the compiler's flags, so there only tables count as flash."""

    flash_bytes: int
    table_bytes: int
    ram_bytes: int  # of a stream's state
    stack_bytes: int
    scratch_bytes: int = 0  # that the caller must provide

    @property
    def all_ram_bytes(self) -> int:
        return self.ram_bytes + self.stack_bytes + self.scratch_bytes


@dataclass(frozen=True)
class Limits:
    flash_bytes: int | None = None
    ram_bytes: int | None = None  # of state, stack and scratch

    def __post_init__(self) -> None:
        sizes = [size for size in (self.flash_bytes, self.ram_bytes) if size is not None]
        require(all(size > 0 for size in sizes), "--max-flash and --max-ram must be positive.")

    def __bool__(self) -> bool:
        return bool(self.flash_bytes or self.ram_bytes)

    def less(self, whole: Memory, part: Memory) -> Limits:
        """What is left for a `part`, if the rest of the `whole` stays as it is."""
        flash = whole.flash_bytes - part.flash_bytes
        ram = whole.all_ram_bytes - part.all_ram_bytes
        pairs = (self.flash_bytes, flash), (self.ram_bytes, ram)
        return Limits(*(limit and max(1, limit - taken) for limit, taken in pairs))

    def exceeded(self, memory: Memory) -> list[str]:
        ram = memory.all_ram_bytes
        both = [("flash", memory.flash_bytes, self.flash_bytes), ("RAM", ram, self.ram_bytes)]
        return [
            f"{size:,} bytes of {kind} where {limit:,} are allowed"
            for kind, size, limit in both
            if limit and size > limit
        ]


def frame_bytes(program: Program, target: Target, layouts: Sequence[Layout], lanes: int) -> int:
    """A bound on saved registers and spills, which a compiler chooses. The tests hold gcc to it."""
    kernels = [kernel for _, kernel in unrolled(program.kernels)]
    routines = {routine for kernel in kernels for routine in cost(kernel).routines}
    alive = max(routine.most_alive() for routine in routines or [SAME])
    loops = min(12, sum(max(kernel.x.width, kernel.width) > 1 for kernel in kernels))
    decides = layouts[-1].fuses_argmax
    words = (24 if target.has_dsp else 44) + 4 * loops + alive + 16 * decides
    words += 32 * program.task.streams
    if target.lanes == 1:
        return 4 * words
    # A compiler may put off the additions of an unrolled loop, and spill its products.
    words += (alive + 24) * lanes + TILE_OUTPUTS * decides + 768 * any(x.unrolled for x in layouts)
    return 4 * words + 512
