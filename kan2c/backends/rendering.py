"""What both back ends need to fill their templates."""

import functools
import re
from collections.abc import Iterable
from typing import Any

import jinja2

from kan2c.compiler.arithmetic import Routine
from kan2c.compiler.program import Kernel


@functools.cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("kan2c.templates", ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render(template: str, /, **context: Any) -> str:
    return _environment().get_template(f"{template}.jinja").render(context)


def kind(kernel: Kernel) -> str:
    """The name of a kernel's templates: edge_list for an EdgeList."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(kernel).__name__).lower()


def distinct(routines: Iterable[Routine]) -> dict[Routine, str]:
    """A name for each different routine."""
    names: dict[Routine, str] = {}
    for routine in routines:
        taken = routine.name in names.values()
        names.setdefault(routine, f"{routine.name}_{len(names)}" if taken else routine.name)
    return names


def inert(text: str) -> str:
    """Users' text, with nothing that could end, continue or re-encode a comment."""
    return re.sub(r"[^A-Za-z0-9 _.,=+()\[\]-]", "_", text)
