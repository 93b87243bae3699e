"""The settings that a pykan state_dict lacks, from saveckpt's yml or from a live model."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from kan2c.errors import Kan2cError, printable
from kan2c.importers.reading import Reading
from kan2c.importers.stand_ins import StandIn, qualified_name, stand_in
from kan2c.support import limits


@dataclass(frozen=True)
class PykanConfig:
    """Unchecked values from the user's file; None where it is silent."""

    base: Any = None
    width: Any = None
    mult_arity: Any = None
    symbolic_enabled: bool = True
    function_names: dict[int, Any] = field(default_factory=dict)  # by layer, [output][input]
    base_name: Any = None

    @property
    def was_rebuilt(self) -> bool:
        """prune_input passes the base function on in place of its name, which is its one trace."""
        return qualified_name(self.base_name)[1] in ("SiLU", "Identity", "<lambda>")


class _InertLoader(yaml.CSafeLoader):
    """Reads Python tags as data."""


def _construct(loader: _InertLoader, tag: str, node: yaml.Node) -> Any:
    kind, _, name = tag.partition(":")
    if isinstance(node, yaml.SequenceNode):
        items = loader.construct_sequence(node, deep=True)
        if kind == "tuple":
            return items
        return _numpy_scalar(*items) if name.endswith(".scalar") else stand_in(name)(*items)
    if isinstance(node, yaml.MappingNode):
        value = stand_in(name)()
        vars(value).update(loader.construct_mapping(node, deep=True))
        return value
    return stand_in(name)


def _numpy_scalar(dtype: StandIn, data: bytes) -> Any:
    code = vars(dtype)["args"][0]
    return np.frombuffer(data, code)[0].item() if re.fullmatch(r"[biufU]\d+", code) else dtype


_InertLoader.add_multi_constructor("tag:yaml.org,2002:python/", _construct)


def _check_nesting(text: bytes) -> None:
    """libyaml's loader recurses without a bound, and merge keys can double a file at each line."""
    depth = 0
    for event in yaml.parse(text, _InertLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        limits.NESTING.check(depth, "its config")
        if getattr(event, "value", "") == "<<" or str(getattr(event, "tag", "")).endswith("merge"):
            raise ValueError("a merge key")


def from_file(path: Path) -> PykanConfig:
    limits.CONFIG_BYTES.check(path.stat().st_size, printable(path.name))
    text = path.read_bytes()
    try:
        _check_nesting(text)
        saved = yaml.load(text, _InertLoader)
        return PykanConfig(
            base=saved.get("base_fun_name"),
            base_name=saved.get("base_fun_name"),
            width=saved["width"],
            mult_arity=saved.get("mult_arity"),
            symbolic_enabled=bool(saved["symbolic_enabled"]),
            function_names={
                layer: saved.get(f"symbolic.funs_name.{layer}")
                for layer in range(len(saved["width"]) - 1)
            },
        )
    except (yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise Kan2cError(
            f"{printable(path.name)} is damaged, or is not pykan's config.",
            "Write the checkpoint again with model.saveckpt(path).",
        ) from error


def from_module(reading: Reading, depth: int) -> PykanConfig:
    """Empty for a bare state_dict, which has no modules."""
    for layer in range(depth):
        reading.module(f"act_fun.{layer}.base_fun.")
    return PykanConfig(
        base=reading.attribute("", "base_fun"),
        base_name=reading.attribute("", "base_fun_name"),
        mult_arity=reading.attribute("", "mult_arity"),
        symbolic_enabled=reading.attribute("", "symbolic_enabled") in (None, True),
        function_names={
            layer: reading.attribute(f"symbolic_fun.{layer}.", "funs_name")
            for layer in range(depth)
        },
    )
