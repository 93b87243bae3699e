"""Flattens whatever was saved into named tensors and modules."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from kan2c.support import limits


@dataclass
class Contents:
    """Names are dotted paths from the top of the file; a module's ends in a dot."""

    tensors: dict[str, torch.Tensor] = field(default_factory=dict)
    modules: dict[str, Any] = field(default_factory=dict)
    homes: dict[str, str] = field(default_factory=dict)  # each tensor's state_dict or module

    def under(self, prefix: str) -> Contents:
        return Contents(
            {name: value for name, value in self.tensors.items() if name.startswith(prefix)},
            {name: value for name, value in self.modules.items() if name.startswith(prefix)},
            self.homes,
        )

    def without(self, prefixes: Iterable[str]) -> Contents:
        starts = tuple(prefixes)
        return Contents(
            {name: value for name, value in self.tensors.items() if not name.startswith(starts)},
            {name: value for name, value in self.modules.items() if not name.startswith(starts)},
            self.homes,
        )

    def check_size(self) -> None:
        """A tensor's strides can make one stored value stand for any number of them."""
        limits.WEIGHTS.check(sum(tensor.numel() for tensor in self.tensors.values()))


def flatten(saved: Any) -> Contents:
    contents, plain_values = Contents(), 0
    # Each entry: its value, its name with a final dot, its home, whether that is a module, depth.
    pending: list[tuple[Any, str, str, bool, int]] = [(saved, "", "", False, 0)]
    for value, name, home, in_module, depth in pending:
        limits.NESTING.check(depth)
        limits.NAME_LENGTH.check(len(name), "a name in it")
        if isinstance(value, torch.Tensor):
            contents.tensors[name[:-1]] = value
            contents.homes[name[:-1]] = home
            continue
        if is_module := "_modules" in getattr(value, "__dict__", ()):
            contents.modules[name] = value
        for key, child in _children(value, is_module):
            if isinstance(child, float | int | str | None):
                plain_values += len(child) if isinstance(child, str) else 1
            else:
                own_name = f"{name}{str(key)[: limits.NAME_LENGTH.most]}."
                pending.append((child, own_name, home if in_module else name, is_module, depth + 1))
        limits.PLAIN_VALUES.check(plain_values)
        limits.CONTAINERS.check(len(pending))
    return contents


def _children(value: Any, is_module: bool) -> Iterable[tuple[Any, Any]]:
    if is_module:
        parts = (vars(value).get(part) for part in ("_parameters", "_buffers", "_modules"))
        return [item for part in parts if isinstance(part, Mapping) for item in part.items()]
    if isinstance(value, list | tuple):
        return enumerate(value)
    if isinstance(value, Mapping) and "param_groups" not in value:  # that marks an optimiser
        skipped = ("callbacks", "loops") if "pytorch-lightning_version" in value else ()
        return [
            (k, child)
            for k, child in value.items()
            if isinstance(k, str | int) and k not in skipped
        ]
    return []
