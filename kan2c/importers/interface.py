"""Puts the user's columns and scaling round a network."""

from typing import Any, NamedTuple, cast

import numpy as np

from kan2c.errors import Kan2cError
from kan2c.ir.network import Network
from kan2c.ir.nodes import Edges, Gather, Map, Node
from kan2c.support import limits
from kan2c.support.arrays import Float64, Indices
from kan2c.support.options import ImportOptions, flag

_IDLE = {"mean": 0.0, "std": 1.0}


class Columns(NamedTuple):
    inputs: int
    kept: Indices

    def before(self, *nodes: Node) -> Network:
        return Network(self.inputs, (Gather.of(self.kept), *nodes))


def input_count(layers: list[Node]) -> int:
    """Of a library's layers. Where they start by repeating inputs, they use every one."""
    first = layers[0]
    if isinstance(first, Gather):
        return int(first.columns.max()) + 1
    return first.inputs if isinstance(first, Edges) else first.outputs


class Interface(NamedTuple):
    """The model sees (x[columns] - mean) / std, and the caller gets y * std + mean."""

    columns: Columns
    before: Map
    after: Map

    def around(self, layers: list[Node]) -> Network:
        return self.columns.before(self.before, *layers, self.after)

    def users_rows(self, seen: Float64) -> Float64:
        """The rows that make the model see these. Columns that it ignores are zero."""
        rows = np.zeros((len(seen), self.columns.inputs))
        rows[:, self.columns.kept] = (seen - self.before.offset) / self.before.scale
        return rows


def interface(layers: list[Node], options: ImportOptions, assumptions: list[str]) -> Interface:
    columns = _columns(input_count(layers), options, assumptions)
    input_mean, input_std = (_for_kept(options, f"input_{name}", columns) for name in _IDLE)
    outputs = [layers[-1].outputs]
    output_mean, output_std = (_per_column(options, f"output_{name}", outputs) for name in _IDLE)
    if not input_std.all():
        raise Kan2cError("--input-std has a zero.", "Give 1 for a column that is not scaled.")
    scaling = Map(1 / input_std, -input_mean / input_std)
    return Interface(columns, scaling, Map(output_std, output_mean))


def _columns(needed: int, options: ImportOptions, assumptions: list[str]) -> Columns:
    kept = np.asarray(options.get("columns", range(needed)))
    if kept.shape != (needed,) or kept.dtype.kind != "i" or kept.min() < 0:
        raise Kan2cError(
            f"the model takes {needed} inputs, so --columns needs {needed} column numbers.",
            "Count from 0, as pykan's model.input_id does.",
        )
    inputs = options.get("inputs", int(kept.max()) + 1)
    limits.WIDTH.check(inputs, "a row")
    if "columns" not in options and inputs != needed:
        raise Kan2cError(
            f"the model takes {needed} inputs, not {inputs}.", "Say which to keep with --columns."
        )
    if inputs <= kept.max():
        raise Kan2cError(
            f"column {kept.max()} is not in a row of {inputs}.", "Count --columns from 0."
        )
    if "columns" in options and "inputs" not in options:
        assumptions.append(f"an input row has {inputs} columns, up to the last one kept (--inputs)")
    return Columns(inputs, kept.astype(np.intp))


def _for_kept(options: ImportOptions, name: str, columns: Columns) -> Float64:
    """Values may be given for a whole row or, where that differs, for the kept columns."""
    values = _per_column(options, name, [columns.inputs, len(columns.kept)])
    return values[columns.kept] if len(values) == columns.inputs else values


def _per_column(options: ImportOptions, name: str, lengths: list[int]) -> Float64:
    given = cast(dict[str, Any], options).get(name, _IDLE[name.partition("_")[2]])
    values = np.asarray(given, dtype=np.float64).ravel()
    if len(values) not in (1, *lengths) or not np.isfinite(values).all():
        raise Kan2cError(
            f"{flag(name)} needs one finite number, or {lengths[0]}: one for each column.",
            f"It was given {np.count_nonzero(np.isfinite(values))}.",
        )
    return np.full(lengths[0], values[0]) if len(values) == 1 else values
