"""A user's inputs, or input and output pairs, as rows that fit a model."""

import math
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kan2c import limits
from kan2c.arrays import Float64
from kan2c.data.files import opened
from kan2c.errors import Kan2cError, listed, printable, require
from kan2c.model import Detector, Model

_OUTPUT_NAME = {"x": "y", "X": "Y", "inputs": "outputs", "input": "output", "arr_0": "arr_1"}

Rows = str | os.PathLike[str] | np.ndarray


def read_inputs(data: Rows | None, model: Model) -> Float64 | None:
    """Input rows, which outputs may follow; for a detector, also one stream of samples."""
    if data is None:
        return None
    if not isinstance(data, str | os.PathLike):
        return _input_rows(np.asarray(data), model)
    with opened(Path(data), f"the model's {model.network.inputs} inputs") as arrays:
        names = [name for name in arrays if _stem(name) in _OUTPUT_NAME or len(arrays) == 1]
        require(names, f"it needs an array named x, and has: {listed(arrays)}.")
        return _input_rows(arrays[names[0]], model)


def read_pairs(
    path: Path, model: Model, needs_outputs: bool = True
) -> tuple[Float64, Float64 | None]:
    """From arrays x and y in an .npz, or one array whose rows hold inputs and then outputs."""
    inputs, outputs = model.network.inputs, model.network.outputs
    with opened(path, f"the model's {inputs} inputs and its {outputs} outputs") as arrays:
        if len(arrays) != 1:
            return _named_pairs(arrays, inputs, outputs)
        (values,) = arrays.values()
        if not needs_outputs and np.shape(values)[1:] != (inputs + outputs,):
            return _input_rows(values, model), None
        table = _matrix(values, "the data", inputs + outputs)
        return table[:, :inputs], table[:, inputs:]


def _input_rows(values: np.ndarray, model: Model) -> Float64:
    inputs, outputs = model.network.inputs, model.network.outputs
    shape = np.shape(values)
    if isinstance(model.task, Detector) and shape[1:] in ((), (1,)) and np.size(values) > inputs:
        values = _matrix(values, "the data", 1)[:, 0]
        rows = sliding_window_view(values, inputs)
    else:
        with_outputs = len(shape) == 2 and shape[1] == inputs + outputs
        values = rows = _matrix(values, "the data", inputs + outputs * with_outputs)[:, :inputs]
        counts_rows = with_outputs and outputs == 1 and (np.diff(rows[:, 0]) == 1).all()
        require(
            not counts_rows,
            "its first column may number the rows or be an input; give the inputs alone.",
        )
    require((np.abs(values) < 3e38).all(), "the data holds NaN or infinite inputs.")
    require(len(rows) >= 8, f"the data has {len(rows)} rows, too few to measure ranges on.")
    return rows


def _stem(name: str) -> str:
    return name if name in _OUTPUT_NAME else name.partition("_")[0]


def _named_pairs(
    arrays: Mapping[str, np.ndarray], inputs: int, outputs: int
) -> tuple[Float64, Float64]:
    """Every pair counts: x with y, x_test with y_test, and so on."""
    xs, ys = [], []
    for name in (name for name in arrays if _stem(name) in _OUTPUT_NAME):
        stem = _stem(name)
        partners = [spell(_OUTPUT_NAME[stem]) + name[len(stem) :] for spell in (str, str.lower)]
        if partner := next((partner for partner in partners if partner in arrays), None):
            xs.append(_matrix(arrays[name], printable(name), inputs))
            ys.append(_matrix(arrays[partner], printable(partner), outputs))
            if len(xs[-1]) != len(ys[-1]):
                raise Kan2cError(f"it has {len(xs[-1])} rows of inputs, {len(ys[-1])} of outputs.")
    require(xs, f"it needs arrays named x and y, and has: {listed(arrays)}.")
    return np.concatenate(xs), np.concatenate(ys)


def _matrix(values: np.ndarray, label: str, columns: int) -> Float64:
    """Images, (rows, height, width), count as rows of their pixels."""
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf" or not values.size:
        raise Kan2cError(f"{label} holds no real numbers.")
    limits.DATA_VALUES.check(values.size, label)
    if columns not in (*values.shape[-1:], math.prod(values.shape[1:])):
        raise Kan2cError(f"{label} has shape {list(values.shape)}, not [rows, {columns}].")
    return np.array(values.reshape(-1, columns), np.float64)
