"""In a long program, kernels that differ only in their tables share one function.

A compiler spends far longer on a function than on a table.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kan2c.backends.c_tables import Table, Tables
from kan2c.toolchain.targets import Target

INSTANCE = "kan2c_instance"  # the parameter that says whose tables to read
DRAFT = "kan2c_draft"  # stands for a kernel's name
_MARK = re.compile(r"\{@table (\w+)@\}")


class Callee(NamedTuple):
    kernel: int  # whose function it is
    instance: int | None = None  # if that has several sets of tables


class Draft(Tables):
    """A kernel's code with marks for its tables, which hold all that training changes."""

    def __init__(self, target: Target) -> None:
        super().__init__(target, loadable=True)
        self.text = ""

    def define(self, name: str, data: np.ndarray, key: str, fields: int = 1) -> str:
        self.defined[name] = Table(data.ravel(), key, fields)
        return f"{{@table {name}@}}"

    @property
    def form(self) -> tuple[object, ...]:
        tables = self.defined.values()
        return self.text, *((data.size, data.dtype, key) for data, key, _ in tables)


def families(drafts: Mapping[int, Draft]) -> list[list[int]]:
    """The kernels that can share a function."""
    found: dict[object, list[int]] = {}
    for number, draft in drafts.items():
        found.setdefault(draft.form, []).append(number)
    return [members for members in found.values() if len(members) > 1]


def shared_code(drafts: Sequence[Draft], name: str, tables: Tables, lanes: int) -> str:
    """Each of its tables holds those of all the drafts, one after another."""

    def stacked(mark: re.Match[str]) -> str:
        own, (_, key, fields) = mark[1].replace(DRAFT, name), drafts[0].defined[mark[1]]
        data = np.stack([draft.defined[mark[1]].data for draft in drafts])
        data = np.pad(data, [(0, 0), (0, -data.shape[1] % lanes)])
        key = f"For each of {len(data)} instances, {data.shape[1]} entries. {key}"
        pointer = f"#define {own} (&{own}_all[{INSTANCE} * {data.shape[1]}u])"
        return f"{tables.define(f'{own}_all', data, key, fields)}\n{pointer}"

    return _MARK.sub(stacked, drafts[0].text).replace(DRAFT, name)
