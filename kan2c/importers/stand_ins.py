"""Inert substitutes for the classes and functions that a file names."""

from collections import OrderedDict
from typing import Any


class StandIn:
    """Keeps what it is given and does nothing with it."""

    arguments: tuple[Any, ...] = ()

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            vars(self).update(state)


def stand_in(qualified_name: str) -> type:
    """An empty class that answers to `module.Name`."""
    module, _, name = qualified_name.replace("\0", "").rpartition(".")
    return type(name, (StandIn,), {"__module__": module})


def container_stand_in(name: str, is_mapping: bool) -> type:
    """torch's restricted loader fills only real lists and dictionaries, so this makes one."""
    return type(name, (), {"__new__": lambda *_: OrderedDict() if is_mapping else []})


def qualified_name(value: Any) -> tuple[str, str]:
    """The module and name of a function or class, or of an object's class; live or stand-in."""
    if isinstance(value, StandIn) and type(value).__name__ == "getattr" and value.arguments:
        # Built-ins such as torch.sin are saved as getattr(owner, "sin").
        owner, name = value.arguments[0], value.arguments[-1]
        return getattr(owner, "__module__", ""), name if isinstance(name, str) else ""
    named = value if isinstance(getattr(value, "__name__", None), str) else type(value)
    return str(getattr(named, "__module__", "")), named.__name__
