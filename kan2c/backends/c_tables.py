"""A model's constant tables: in its C, or in a blob that the C loads."""

import re
from typing import Any, NamedTuple

import numpy as np

from kan2c.backends.c_literals import float_literal, initialiser, packed_lines
from kan2c.toolchain.targets import Target

_MOST_UNPACKED = 8192  # words; compilers are slow on more macros than this
_JOINERS = {2: "KAN2C_PAIR", 4: "KAN2C_QUAD"}
_PLACEHOLDER = re.compile(r"\{@(\d+) ?(\w*)@\};")


class Table(NamedTuple):
    data: np.ndarray
    key: str  # its layout and its format, for a comment
    fields: int = 1  # signed numbers in each word, the first lowest


def c_type(dtype: np.dtype) -> str:
    return "float" if dtype.kind == "f" else f"{dtype.name}_t"


def literal(value: Any) -> str:
    return float_literal(float(value)) if isinstance(value, float | np.floating) else str(value)


class Tables:
    """Templates define them here. Their numbers are filled in after the code is laid out."""

    def __init__(self, target: Target, loadable: bool) -> None:
        self._target, self.loadable = target, loadable
        self.defined: dict[str, Table] = {}
        self._numbers: list[Table] = []

    def define(self, name: str, data: np.ndarray, key: str, fields: int = 1) -> str:
        """In vector code it ends in zeros, so that a whole vector can be read from any entry."""
        data = np.pad(data.ravel(), (0, self._target.lanes - 1))
        joiner = _JOINERS.get(fields, "") * (data.size <= _MOST_UNPACKED)
        if fields > 1:
            key += f" A word holds {fields} int{32 // fields}_t, the first in its lowest bits."
        self.defined[name] = Table(data, key, fields)
        if self.loadable:
            return f"/* {key} */\n#define {name} (kan2c_weights->{name.removeprefix('kan2c_')})"
        self._numbers.append(self.defined[name])
        head = f"static const KAN2C_FLASH {c_type(data.dtype)} {name}[{data.size}]"
        head += " KAN2C_ALIGNED" * (self._target.lanes > 1)
        return f"/* {key} */\n{head} KAN2C_TABLE = {{@{len(self._numbers) - 1} {joiner}@}};"

    def learned(self, name: str, values: Any, key: str) -> tuple[str, list[str]]:
        """Constants that follow the weights: a definition, if they need one, and each as C."""
        if not self.loadable or not len(values):
            return "", [*map(literal, values)]
        data = np.asarray(values)
        data = data.astype({"f": np.float32, "i": np.int32}.get(data.dtype.kind, np.uint32))
        return self.define(name, data, key), [f"{name}[{n}]" for n in range(len(data))]

    def filled(self, text: str) -> str:
        def numbers(found: re.Match[str]) -> str:
            data, _, fields = self._numbers[int(found[1])]
            if not found[2]:
                return f"{{\n{initialiser(data)}\n}};"
            words = data.astype("<i4").view(f"<i{4 // fields}").reshape(-1, fields).tolist()
            entries = [f"{found[2]}({', '.join(map(str, word))})" for word in words]
            return f"{{\n{packed_lines(entries, max(map(len, entries)))}\n}};"

        return _PLACEHOLDER.sub(numbers, text)
