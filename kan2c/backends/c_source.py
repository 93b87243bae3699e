"""Writes a program as C99."""

from collections.abc import Sequence

import numpy as np

from kan2c.backends import c_integer_layout, c_layout
from kan2c.backends.c_calls import outlined, plan_batch, plan_body, plan_single
from kan2c.backends.c_layout import Layout
from kan2c.backends.c_lines import plan_lines
from kan2c.backends.c_literals import float_literal, initialiser
from kan2c.backends.c_memory import Memory, frame_bytes, state_bytes
from kan2c.backends.c_runtime import c_type, named, runtime_text, table
from kan2c.backends.rendering import inert, kind, routine_names
from kan2c.ir.formula_text import term_text
from kan2c.ir.functions import Function, is_plain
from kan2c.program.arithmetic import Routine
from kan2c.program.cost import code_bytes, operations
from kan2c.program.program import Loop, Program
from kan2c.support.arrays import Float32
from kan2c.support.templating import render
from kan2c.toolchain.targets import Target

_COUNTING_BITS = ("shift_left", "shift_right", "saturate")  # their second operand is no vector
_SCALAR_STREAM_ROWS = 16
_WRAPPER_BYTES = 128 * 1024


class CSource:
    """Templates and runtime say `kan2c_`, and the model's name replaces that at the end."""

    def __init__(self, program: Program, name: str, target: Target) -> None:
        self._program, self._name, self._target, task = program, name, target, program.task
        stepped = program.stepped
        self._lines, last = plan_lines(stepped, target.lanes > 1), program.kernels[-1]
        self._layouts = [
            c_integer_layout.layout(k, target, self._lines, task.decision == "argmax" and k is last)
            for k in program.kernels
        ]
        self.fuses_argmax = self._layouts[-1].fuses_argmax
        # A batch of decisions goes through a buffer of scores.
        self._scores_bytes = 4 * program.outputs if task.decides and not self.fuses_argmax else 0
        self._wrapper_rows = min(128, max(1, _WRAPPER_BYTES // max(1, self._scores_bytes)))
        if target.lanes == 1:  # a stream's rows share the cost of a call
            self._wrapper_rows = _SCALAR_STREAM_ROWS if task.streams else 1
        if program.smoother and target.lanes > 1:  # enough for a block in each lane
            self._wrapper_rows = target.lanes * program.smoother.block
        self._outlined, layouts = outlined(stepped), self._layouts[: len(stepped.kernels)]
        self._single = plan_single(stepped, layouts)
        conditions = {"defined(KAN2C_LOOKUP)": True, "KAN2C_LANES > 1": False}
        self._batches = {
            condition: plan_batch(stepped, layouts, lookups)
            for condition, lookups in conditions.items()
            if target.lanes > 1
        }

    def memory(self) -> Memory:
        program, layouts, target = self._program, self._layouts, self._target
        written = [n for n in range(len(layouts)) if self._outlined.get(n, n) == n]
        tables = sum(layouts[number].table_bytes for number in written)
        tables += (
            0 if program.codebook is None else (program.encoder_tables or program.codebook).nbytes
        )
        stack = max(plan.stack_bytes for plan in self._batches.values() or [self._single])
        stack += self._scores_bytes * self._wrapper_rows + frame_bytes(program, target)
        code = code_bytes(program, written, target, self.fuses_argmax)
        return Memory(tables + code, tables, state_bytes(program, self._lines, target), stack)

    def header(self) -> str:
        context = {"program": self._program, "literal": float_literal}
        return named(render("c/header.h", wrapper=self._wrapping("h"), **context), self._name)

    def source(self) -> str:
        program = self._program
        names = routine_names(program)
        kernels = self._kernels(program, self._layouts, "kan2c_k", names)
        family = "integer" if program.reads else "float32"
        text = render(
            "c/source.c",
            runtime=runtime_text(family, bool(self._batches), "kan2c.h"),
            program=program.stepped,
            layouts=self._layouts,
            table=table,
            routines=[_function(routine, name) for routine, name in names.items()],
            kernels=kernels,
            wrapper=self._wrapping("c"),
            outlined=self._outlined,
            single=self._single,
            batches=self._batches,
            lines=self._lines,
            skips=self._skips(),
        )
        return named(text, self._name)

    def _kernels(
        self, program: Program, layouts: Sequence[Layout], prefix: str, names: dict[Routine, str]
    ) -> list[str]:
        """A loop comes after the kernels of its body."""
        texts = []
        for index, (kernel, layout) in enumerate(zip(program.kernels, layouts, strict=True)):
            name, plan = f"{prefix}{index}", None
            if program is self._program and self._outlined.get(index, index) != index:
                continue
            if isinstance(kernel, Loop):
                texts += self._kernels(kernel.body, layout.body, f"{name}_", names)
                plan = plan_body(kernel, layout)
            text = render(
                f"c/{layout.template or kind(kernel)}.c",
                k=kernel,
                name=name,
                number=index + 1,
                layout=layout,
                plan=plan,
                lines=self._lines,
                vectors=bool(self._batches),
                x_type="kan2c_read_t" if program.reads and not kernel.x.number else "kan2c_word",
                routine={routine: f"kan2c_{name}" for routine, name in names.items()},
                table=table,
                literal=float_literal,
                formula=_formula,
                prepared=c_layout.PREPARED_INPUTS,
            )
            texts.append(text)
        return texts

    def self_test(self, x: np.ndarray, y: np.ndarray) -> str:
        """Where the argmax is fused, `y` holds decisions: scores would not fit a small stack."""
        integer = self._program.reads is not None
        inputs, outputs = (initialiser(v if integer else v.view(np.uint32)) for v in (x, y))
        context = {"integer": integer, "decodes": self.fuses_argmax}
        return named(
            render("c/self_test.c", rows=len(x), x=inputs, y=outputs, **context), self._name
        )

    def _skips(self) -> bool:
        """Whether a step that only fills the lines is worth a branch, which costs scalar code."""
        kernels, histories = self._program.stepped.kernels, self._program.stepped.histories[1:]
        saved = operations(k for k, history in zip(kernels, histories, strict=True) if not history)
        return bool(self._batches) or 2 * saved.total() > operations(kernels).total()

    def _wrapping(self, extension: str) -> str | None:
        if not (template := self._program.task.template):
            return None
        return render(
            f"c/{template}.{extension}",
            table=table,
            program=self._program.stepped,
            smoother=self._program.smoother,
            searches=self._target.lanes,
            encoder=self._program.encoder_tables,
            block_rows=self._wrapper_rows,
            fused=self.fuses_argmax,
            c_type=c_type,
            lines=self._lines,
            vectors=bool(self._batches),
            codebook=self._program.codebook,
        )


def _formula(function: Function, x: str, parameters: Float32) -> str:
    """For a comment. A line has only its slope."""
    if not is_plain(function):
        return f"{parameters[-1]:.7g}*{inert(function.name)}({x})"
    a, b, c = [1.0, 0.0, *parameters.tolist()][-3:]
    return term_text(function, a, b, c, x)


def _function(routine: Routine, name: str) -> str:
    """Several results go into an array."""

    def spell(operand: str | float) -> str:
        if isinstance(operand, str):
            return operand
        return f"kan2c_splat({operand if isinstance(operand, int) else float_literal(operand)})"

    used = {*routine.results, *(operand for step in routine.steps for operand in step.operands)}
    lines = [f"(void){parameter};" for parameter in routine.parameters if parameter not in used]
    for step in routine.steps:
        operands = ", ".join(map(str if step.primitive in _COUNTING_BITS else spell, step.operands))
        lines.append(f"const kan2c_vec {step.result} = kan2c_{step.primitive}({operands});")
    parameters = [f"kan2c_vec {parameter}" for parameter in routine.parameters]
    if several := len(routine.results) > 1:
        parameters.append("kan2c_vec *results")
        lines += [f"results[{n}] = {spell(result)};" for n, result in enumerate(routine.results)]
    else:
        lines.append(f"return {spell(routine.results[0])};")
    head = (
        f"KAN2C_INLINE {'void' if several else 'kan2c_vec'} kan2c_{name}({', '.join(parameters)})"
    )
    return "\n    ".join([head + "\n{", *lines]) + "\n}"
