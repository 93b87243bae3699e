"""Estimates, without a compiler, what a program takes on its target."""

from dataclasses import dataclass

import numpy as np

from kan2c.backends.c_layout import STRIP_VECTORS, Layout
from kan2c.errors import require
from kan2c.program.arithmetic import Routine
from kan2c.program.cascade import Cascade
from kan2c.program.integer_kernels import Curves, ListedCurves, Matrix, Pack, Standardise, Window
from kan2c.program.kernels import Dense, EdgeList
from kan2c.program.program import Kernel, Program
from kan2c.program.spline_kernels import Basis, Polynomials
from kan2c.program.tasks import Wrapper
from kan2c.toolchain.targets import CodeSizes, Target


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

    def exceeded(self, memory: Memory) -> list[str]:
        ram = memory.ram_bytes + memory.stack_bytes
        both = [("flash", memory.flash_bytes, self.flash_bytes), ("RAM", ram, self.ram_bytes)]
        return [
            f"{size:,} bytes of {kind} where {limit:,} are allowed"
            for kind, size, limit in both
            if limit and size > limit
        ]


def estimate(
    program: Program,
    layouts: list[Layout],
    wrapper: Wrapper | None,
    target: Target,
    table_bytes: int,
    buffer_bytes: int,
) -> Memory:
    code = 0
    if target.code:
        code = round(np.dot(target.code, code_parts(program, layouts, wrapper, target)))
    # Saved registers and spills, which are the more likely the less an instruction does.
    frames = (96 if target.has_dsp else 176) + 16 * len(layouts)
    stack = buffer_bytes + frames * target.lanes
    state = _state_bytes(program, layouts, wrapper, 4 if target.lanes == 1 else 8)
    return Memory(table_bytes + code, table_bytes, state, stack)


def _state_bytes(
    program: Program, layouts: list[Layout], wrapper: Wrapper | None, index_bytes: int
) -> int:
    if lines := next((layout.lines for layout in layouts if layout.lines), None):
        size = (
            lines.entries * lines.entry.itemsize + lines.wait * np.dtype(program.precision).itemsize
        )
        return size + -size % index_bytes + index_bytes * (2 if lines.wait else 1)
    return 8 * program.inputs + index_bytes if wrapper and wrapper.template == "detector" else 0


def code_parts(
    program: Program, layouts: list[Layout], wrapper: Wrapper | None, target: Target
) -> CodeSizes:
    """How many of each part the scalar C spells out, once everything is inlined."""
    parts = np.zeros(len(CodeSizes._fields))
    fused = layouts[-1].fuses_argmax
    for kernel, layout in zip(program.kernels, layouts, strict=True):
        parts += (1 + fused) * np.array(_kernel_parts(kernel, layout, program, target))
    if fused:  # it sums a strip once to find the peak, and again to find the winner
        parts += _kernel_parts(program.kernels[-1], layouts[-1], program, target, whole_only=True)
    loops = {"stream": 10, "detector": 5, "classifier": 4}[wrapper.template] if wrapper else 0
    return CodeSizes(*parts + CodeSizes(loop=loops + 1, float_library=not program.reads))


def _kernel_parts(
    kernel: Kernel, layout: Layout, program: Program, target: Target, whole_only: bool = False
) -> CodeSizes:
    def steps(*routines: Routine) -> int:
        return sum(len(routine.steps) for routine in routines)

    whole, tail = divmod(kernel.width, STRIP_VECTORS)
    strips = [STRIP_VECTORS] * bool(whole) + [tail] * bool(tail)
    strips = strips[:1] if whole_only else strips
    sums, loops, once = sum(strips), len(strips), steps(*kernel.routines())
    match kernel:
        case ListedCurves():
            return CodeSizes(3, once + 4, shorts=2)
        case Curves():
            return CodeSizes(loops + 1, loops * once + 2 * sums, shorts=2 * sums)
        case Matrix():
            words = sums * (kernel.x.width if layout.unrolled and target.has_dsp else 1)
            return CodeSizes(loops + 1, 2 * sums, *(words, 0) if kernel.fields == 2 else (0, words))
        case Cascade():
            taps, loops = sum(len(each.distances) for each in kernel.filters), len(kernel.stages)
            if program.reads:
                return CodeSizes(loops, 12 * loops + taps * (3 if target.has_dsp else 4))
            return CodeSizes(loops, float_step=kernel.operations().total())
        case Window():
            return CodeSizes(1, once + (0 if layout.tables else 2 * len(kernel.columns)))
        case Pack():
            return CodeSizes(1, kernel.fields * (2 + steps(kernel.feature)) + steps(kernel.join))
        case Standardise():
            return CodeSizes(40)  # with libgcc's 64-bit division
        case Dense() | Basis():
            return CodeSizes(2 * loops, float_step=once + sums * (1 + steps(kernel.edge)))
        case Polynomials():
            return CodeSizes(2, float_step=once + kernel.width * (1 + steps(kernel.edge)))
        case EdgeList() if layout.inline_bytes:
            return CodeSizes(1, float_step=kernel.operations().total())
    return CodeSizes(2, once) if program.reads else CodeSizes(2, float_step=once)
