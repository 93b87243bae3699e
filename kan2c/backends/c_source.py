"""Writes a program as C99."""

import re
from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from kan2c.arrays import Float32
from kan2c.backends import c_layout
from kan2c.backends.c_calls import plan_batch, plan_single
from kan2c.backends.c_literals import float_literal, initialiser
from kan2c.backends.rendering import distinct, kind, render
from kan2c.compiler.arithmetic import Routine
from kan2c.compiler.program import Program
from kan2c.compiler.tasks import Wrapper
from kan2c.network.formula_text import term_text
from kan2c.network.functions import Function

# Each header applies under its macro, until one has defined a vector; failing that, portable.h.
RUNTIME_HEADERS = (
    ("__SSE2__", "x86.h"),
    ("__AVX512F__", "avx512.h"),
    ("__AVX2__", "avx2.h"),
    ("__SSE2__", "sse2.h"),
)
_WRAPPER_BYTES = 128 * 1024


@dataclass(frozen=True)
class Memory:
    """Bytes of tables and of stack buffers. Machine code and spilled registers come on top."""

    flash_bytes: int
    ram_bytes: int
    simd_flash_bytes: int
    simd_ram_bytes: int


class CSource:
    """Templates and runtime say `kan2c_`, and the model's name replaces that at the end."""

    def __init__(self, program: Program, wrapper: Wrapper | None, name: str) -> None:
        self._program, self._wrapper, self._name = program, wrapper, name
        # A batch goes through a buffer of windows or of scores.
        self._scores_bytes = 4 * program.outputs if wrapper else 0
        detects = wrapper is not None and wrapper.template == "detector"
        self._wrapper_row_bytes = self._scores_bytes + 4 * program.inputs * detects
        self._wrapper_rows = min(128, max(1, _WRAPPER_BYTES // max(1, self._wrapper_row_bytes)))
        self._layouts = [c_layout.layout(kernel) for kernel in program.kernels]
        self._single = plan_single(program, self._layouts)
        self._batches = {
            "defined(KAN2C_LOOKUP)": plan_batch(program, self._layouts, lookups=True),
            "KAN2C_LANES > 1": plan_batch(program, self._layouts, lookups=False),
        }

    def memory(self) -> Memory:
        tables = sum(t.nbytes for layout in self._layouts for t in layout.tables.values())
        tables += sum(layout.inline_bytes for layout in self._layouts)
        more = sum(t.nbytes for layout in self._layouts for t in layout.lane_tables.values())
        batch_stack = max(plan.stack_bytes for plan in self._batches.values())
        batch_stack += self._wrapper_rows * self._wrapper_row_bytes
        if self._wrapper and self._wrapper.codebook is not None:
            tables += self._wrapper.codebook.nbytes
        stack = self._single.stack_bytes + self._scores_bytes
        return Memory(tables, stack, tables + more, batch_stack)

    def header(self) -> str:
        return self._named(render("c/header.h", program=self._program, wrapper=self._wrapping("h")))

    def source(self) -> str:
        program = self._program
        names = distinct(routine for kernel in program.kernels for routine in kernel.routines())
        kernels = [
            render(
                f"c/{kind(kernel)}.c",
                k=kernel,
                name=f"kan2c_k{index}",
                layout=layout,
                routine={routine: f"kan2c_{name}" for routine, name in names.items()},
                table=_table,
                literal=float_literal,
                formula=_formula,
                tile=c_layout.TILE_OUTPUTS,
                prepared=c_layout.PREPARED_INPUTS,
            )
            for index, (kernel, layout) in enumerate(
                zip(program.kernels, self._layouts, strict=True)
            )
        ]
        text = render(
            "c/source.c",
            runtime=lambda name: files("kan2c.runtime").joinpath(name).read_text().rstrip(),
            headers=RUNTIME_HEADERS,
            routines=[_function(routine, name) for routine, name in names.items()],
            kernels=kernels,
            wrapper=self._wrapping("c"),
            single=self._single,
            batches=self._batches,
        )
        return self._named(text)

    def self_test(self, x: Float32, y: Float32) -> str:
        golden = {"x": initialiser(x.view(np.uint32)), "y": initialiser(y.view(np.uint32))}
        return self._named(render("c/self_test.c", rows=len(x), **golden))

    def _wrapping(self, extension: str) -> str | None:
        if not (wrapper := self._wrapper):
            return None
        template = f"c/{wrapper.template}.{extension}"
        return render(template, table=_table, block_rows=self._wrapper_rows, **vars(wrapper))

    def _named(self, text: str) -> str:
        names = {"kan2c_": f"{self._name}_", "KAN2C_": f"{self._name.upper()}_"}
        names["kan2c.h"] = f"{self._name}.h"
        return re.sub(r"kan2c_|KAN2C_|kan2c\.h", lambda match: names[match[0]], text)


def c_type(values: np.ndarray) -> str:
    return "float" if values.dtype.kind == "f" else f"{values.dtype.name}_t"


def _table(name: str, values: np.ndarray) -> str:
    declaration = f"static const {c_type(values)} {name}[{values.size} + KAN2C_SLACK] KAN2C_ALIGNED"
    return f"{declaration} = {{\n{initialiser(values)}\n}};"


def _formula(function: Function, x: str, parameters: Float32) -> str:
    """For a comment. A line has only its slope."""
    a, b, c = [1.0, 0.0, *parameters.tolist()][-3:]
    return term_text(function, a, b, c, x)


def _function(routine: Routine, name: str) -> str:
    def spell(operand: str | float) -> str:
        return operand if isinstance(operand, str) else f"kan2c_splat({float_literal(operand)})"

    used = {routine.result, *(operand for step in routine.steps for operand in step.operands)}
    lines = [f"(void){parameter};" for parameter in routine.parameters if parameter not in used]
    lines += [
        f"const kan2c_vec {step.result} = kan2c_{step.primitive}"
        f"({', '.join(map(spell, step.operands))});"
        for step in routine.steps
    ]
    body = "\n    ".join([*lines, f"return {spell(routine.result)};"])
    parameters = ", ".join(f"kan2c_vec {parameter}" for parameter in routine.parameters)
    return f"KAN2C_INLINE kan2c_vec kan2c_{name}({parameters})\n{{\n    {body}\n}}"
