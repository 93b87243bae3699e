"""Names and comments, as both back ends write them."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from kan2c.program.arithmetic import Routine
from kan2c.program.cost import cost
from kan2c.program.kernel import Kernel
from kan2c.program.program import Program


def kind(kernel: Kernel) -> str:
    """The name of a kernel's templates: edge_list for an EdgeList."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(kernel).__name__).lower()


def routine_names(
    program: Program, is_named: Callable[[Routine], bool] = lambda _: True
) -> dict[Routine, str]:
    """A name for each different routine."""
    names: dict[Routine, str] = {}
    seen = Counter[str]()
    for routine in (routine for kernel in program.kernels for routine in cost(kernel).routines):
        if routine not in names and is_named(routine):
            seen[routine.name] += 1
            names[routine] = routine.name + f"_v{seen[routine.name]}" * (seen[routine.name] > 1)
    return names


def inert(text: str) -> str:
    """Users' text, with nothing that could end, continue or re-encode a comment."""
    return re.sub(r"[^A-Za-z0-9 _.,:;^=+()\[\]-]", "_", text)


def receiver_context(program: Program) -> dict[str, Any]:
    """For the templates of its receiver."""
    ends = program.reads.ends if program.reads else (0, 0)
    integer = program.reads is not None
    return {"r": program.receiver, "integer": integer, "ends": ends, "precision": program.precision}
