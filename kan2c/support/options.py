"""What a user can tell kan2c that a checkpoint does not say."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict, cast

import numpy as np

from kan2c.errors import Kan2cError, listed

PerColumn = float | Sequence[float] | np.ndarray


class ImportOptions(TypedDict, total=False):
    """Keyword options of `load`, `compile` and `inspect`; docs/importing.md explains each."""

    example: Any
    key: str
    base: str
    basis: Literal["gaussian"]
    rbf_width: float
    layer_norm: bool
    mult_arity: int | Sequence[Sequence[int]]
    columns: Sequence[int] | np.ndarray
    inputs: int
    input_mean: PerColumn
    input_std: PerColumn
    output_mean: PerColumn
    output_std: PerColumn
    task: Literal["stream", "detector", "classifier"]
    channels: int
    delay: int
    probabilities: bool


def plain_options(options: ImportOptions) -> ImportOptions:
    """The options that are set, as JSON values, so that report.json can repeat them."""
    known = ImportOptions.__annotations__
    if unknown := sorted(options.keys() - known.keys()):
        raise Kan2cError(f"unknown option {listed(unknown)}.", f"Choose from {', '.join(known)}.")
    given = cast(dict[str, Any], options)
    plain = {name: _plain(given[name]) for name in known if given.get(name) is not None}
    return cast(ImportOptions, plain)


def _plain(value: Any) -> Any:
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def flag(option: str) -> str:
    """An option as the command line spells it."""
    return "--" + option.replace("_", "-")
