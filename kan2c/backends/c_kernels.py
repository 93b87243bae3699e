"""Writes a program's kernels as C, with the routines that they call."""

import functools
from collections.abc import Sequence
from typing import Any

from kan2c.backends import c_layout
from kan2c.backends.c_calls import kernel_names, outlined, plan_body
from kan2c.backends.c_dialect import Dialect, learned_constants
from kan2c.backends.c_layout import Layout
from kan2c.backends.c_lines import Lines
from kan2c.backends.c_sharing import DRAFT, Callee, Draft, families, shared_code
from kan2c.backends.c_tables import Tables, c_type, literal
from kan2c.backends.rendering import inert, kind, routine_names
from kan2c.ir.formula_text import term_text
from kan2c.ir.functions import Function, is_plain
from kan2c.program.arithmetic import Routine
from kan2c.program.cost import cost
from kan2c.program.program import AnyKernel, Loop, Program
from kan2c.support.arrays import Float32
from kan2c.support.templating import render
from kan2c.toolchain.targets import Target

_INLINED = {"is_outlined": False, "is_shared": False, "x_type": "kan2c_word"}


class Kernels:
    def __init__(
        self,
        program: Program,
        layouts: Sequence[Layout],
        lines: Lines,
        target: Target,
        loadable: bool,
    ) -> None:
        self._program, self._layouts, self._lines, self._target = program, layouts, lines, target
        self._outlined = outlined(program.stepped)
        self._dialect = Dialect(target.lanes > 1, bool(program.reads))
        # In loadable code, which routines are shared must not depend on the weights.
        self.routine_names = routine_names(
            program, lambda routine: not (loadable and learned_constants(routine))
        )

    @property
    def stored(self) -> list[int]:
        """The kernels that have tables of their own."""
        return [n for n in range(len(self._layouts)) if self._outlined.get(n, n) == n]

    @property
    def written(self) -> list[int]:
        """Those that have a function of their own."""
        return [n for n in self.stored if self.callees.get(n, Callee(n)).kernel == n]

    @functools.cached_property
    def callees(self) -> dict[int, Callee]:
        """Of the kernels that are called, not inlined."""
        shared = {
            number: Callee(first, instance)
            for first, members in self._families.items()
            for instance, number in enumerate(members)
        }
        return {n: shared.get(first, Callee(first)) for n, first in self._outlined.items()}

    def context(self, tables: Tables) -> dict[str, Any]:
        """What the templates of kernels and of entry points both need."""
        return {
            "program": self._program.stepped,
            "target": self._target,
            "vectors": self._target.lanes > 1,
            "c": self._dialect,
            "tables": tables,
            "table": tables.define,
            "literal": literal,
            "c_type": c_type,
            "bound": lambda kernel: f" No sum passes {kernel.bound:,}." * (not tables.loadable),
            "lines": self._lines,
        }

    def texts(self, tables: Tables) -> dict[str, list[str]]:
        routines, kernels, names = dict[str, str](), list[str](), kernel_names(self._program)
        for number in self.written:
            name = f"kan2c_{names[number]}"
            if not (members := self._families.get(number)):
                kernels.append(self._numbered(number, name, tables, routines))
                continue
            for routine in cost(self._program.kernels[number]).routines:
                if not learned_constants(routine):
                    self._routine(routine, name, tables, routines)
            drafts = [self._drafts[member] for member in members]
            kernels.append(shared_code(drafts, name, tables, self._target.lanes))
        return {"routines": [*routines.values()], "kernels": kernels}

    @functools.cached_property
    def _drafts(self) -> dict[int, Draft]:
        """None for 16-bit pointers, with which the tables of many might not fit one array."""
        firsts = sorted({*self._outlined.values()}) * (self._target.pointer_bytes > 2)
        drafts = {number: Draft(self._target) for number in firsts}
        for number, draft in drafts.items():
            code = self._numbered(number, DRAFT, draft, routines := dict[str, str]())
            own = (text for name, text in routines.items() if name.startswith(DRAFT))
            draft.text = "\n\n".join([*own, code])
        return drafts

    @functools.cached_property
    def _families(self) -> dict[int, list[int]]:
        return {members[0]: members for members in families(self._drafts)}

    def _routine(self, routine: Routine, own: str, tables: Tables, routines: dict[str, str]) -> str:
        """Adds it to the `routines`. It has its `own` name if its constants go to a table."""
        is_own = tables.loadable and learned_constants(routine)
        name = own if is_own else f"kan2c_{self.routine_names[routine]}"
        if name not in routines:
            routines[name] = self._dialect.function(routine, name, tables)
        return name

    def _numbered(self, index: int, name: str, tables: Tables, routines: dict[str, str]) -> str:
        kernel = self._program.kernels[index]
        is_narrow = self._program.reads and not kernel.x.number and self._target.lanes == 1
        return self._kernel(
            kernel,
            self._layouts[index],
            name,
            tables,
            routines,
            number=index + 1,
            is_outlined=index in self._outlined,
            is_shared=name == DRAFT,
            x_type="kan2c_input_t" if is_narrow else "kan2c_word",
        )

    def _kernel(
        self,
        kernel: AnyKernel,
        layout: Layout,
        name: str,
        tables: Tables,
        routines: dict[str, str],
        **own: Any,
    ) -> str:
        """A loop comes after the kernels of its body."""
        texts, called = list[str](), dict[Routine, str]()
        if isinstance(kernel, Loop):
            titles = kernel_names(kernel.body, in_loop=True)
            for inner, its, title in zip(kernel.body.kernels, layout.body, titles, strict=True):
                texts.append(self._kernel(inner, its, f"{name}_{title}", tables, routines))
            own |= {"plan": plan_body(kernel, layout.body), "inner": titles}
        for routine in dict.fromkeys(cost(kernel).routines) if not texts else ():
            title = f"{name}_{routine.name}{len(called)}"
            called[routine] = self._routine(routine, title, tables, routines)
        code = render(
            f"c/{layout.template or kind(kernel)}.c",
            **self.context(tables) | _INLINED | own,
            k=kernel,
            name=name,
            layout=layout,
            routine=called,
            formula=_formula,
            most_located=c_layout.MOST_LOCATED,
            prepared=c_layout.PREPARED_INPUTS,
        )
        return "\n\n".join([*texts, code])


def _formula(function: Function, x: str, parameters: Float32) -> str:
    """For a comment. A line has only its slope."""
    if not is_plain(function):
        return f"{parameters[-1]:.7g}*{inert(function.name)}({x})"
    a, b, c = [1.0, 0.0, *parameters.tolist()][-3:]
    return term_text(function, a, b, c, x)
