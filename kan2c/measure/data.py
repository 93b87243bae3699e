"""Reads a user's inputs, or input and output pairs."""

import contextlib
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kan2c.arrays import Float64
from kan2c.errors import Kan2cError, listed, printable, require
from kan2c.measure.tables import read_table
from kan2c.model import Detector, Model

_OUTPUT_NAME = {"x": "y", "X": "Y", "inputs": "outputs", "input": "output", "arr_0": "arr_1"}


Rows = str | os.PathLike[str] | np.ndarray


@contextlib.contextmanager
def _explained(path: Path, needs: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Kan2cError(f"cannot read {printable(path, 500)}: {error.strerror}.") from error
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise Kan2cError(
            f"{printable(path, 500)} is damaged, or does not hold plain NumPy arrays.",
            "Save it with np.savez(path, x=inputs, y=outputs).",
        ) from error
    except Kan2cError as error:
        raise Kan2cError(
            f"cannot use {printable(path, 500)}: {error}", f"Each row needs {needs}."
        ) from error


def _table(path: Path) -> np.ndarray:
    table: np.ndarray = np.load(path) if path.suffix.lower() == ".npy" else read_table(path)
    return table


def read_array(path: Path, needs: str) -> np.ndarray:
    """From .npy or a table."""
    with _explained(path, needs):
        values = _table(path)
        require(
            isinstance(values, np.ndarray) and values.dtype.kind in "biufc", "it holds no numbers."
        )
        return values


def read_pairs(path: Path, inputs: int, outputs: int) -> tuple[Float64, Float64]:
    """From arrays x and y in an .npz, or a table whose rows hold inputs and then outputs."""
    with _explained(path, f"the model's {inputs} inputs and its {outputs} outputs"):
        if path.suffix.lower() == ".npz":
            return _from_archive(path, inputs, outputs)
        table = _matrix(_table(path), "the table", inputs + outputs)
        return table[:, :inputs], table[:, inputs:]


def holds_only_inputs(path: Path, model: Model) -> bool:
    """Whether the file has one array, with no room for outputs."""
    with _explained(path, f"the model's {model.network.inputs} inputs"):
        if path.suffix.lower() != ".npz":
            shape = np.shape(_table(path))
            return shape[1:] in ((), (1,), (model.network.inputs,))
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            return len(archive) == 1


def read_inputs(data: Rows | None, model: Model) -> Float64 | None:
    """Input rows, which outputs may follow; for a detector, also one stream of samples."""
    if data is None:
        return None
    if not isinstance(data, str | os.PathLike):
        return _input_rows(np.asarray(data), model)
    path = Path(data)
    with _explained(path, f"the model's {model.network.inputs} inputs"):
        if path.suffix.lower() != ".npz":
            return _input_rows(_table(path), model)
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            names = [name for name in archive if name in _OUTPUT_NAME or len(archive) == 1]
            require(names, f"it needs an array named x, and has: {listed(archive)}.")
            return _input_rows(archive[names[0]], model)


def _input_rows(values: np.ndarray, model: Model) -> Float64:
    inputs, outputs = model.network.inputs, model.network.outputs
    shape = np.shape(values)
    if isinstance(model.task, Detector) and shape[1:] in ((), (1,)) and np.size(values) > inputs:
        rows = sliding_window_view(_matrix(values, "the data", 1)[:, 0], inputs)
    else:
        with_outputs = len(shape) == 2 and shape[1] == inputs + outputs
        rows = _matrix(values, "the data", inputs + outputs * with_outputs)[:, :inputs]
    require(np.isfinite(rows).all(), "the data holds NaN or infinite inputs.")
    require(len(rows) >= 8, f"the data has {len(rows)} rows, too few to measure ranges on.")
    return rows


def _from_archive(path: Path, inputs: int, outputs: int) -> tuple[Float64, Float64]:
    """Every pair counts: x with y, x_test with y_test, and so on."""
    xs, ys = [], []
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        for name in archive:
            stem = name if name in _OUTPUT_NAME else name.partition("_")[0]
            if stem not in _OUTPUT_NAME:
                continue
            partners = [spell(_OUTPUT_NAME[stem]) + name[len(stem) :] for spell in (str, str.lower)]
            if partner := next((partner for partner in partners if partner in archive), None):
                xs.append(_matrix(archive[name], printable(name), inputs))
                ys.append(_matrix(archive[partner], printable(partner), outputs))
                if len(xs[-1]) != len(ys[-1]):
                    raise Kan2cError(
                        f"it has {len(xs[-1])} rows of inputs, {len(ys[-1])} of outputs."
                    )
        if not xs:
            raise Kan2cError(f"it needs arrays named x and y, and has: {listed(archive)}.")
    return np.concatenate(xs), np.concatenate(ys)


def _matrix(values: np.ndarray, label: str, columns: int) -> Float64:
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf" or not values.size:
        raise Kan2cError(f"{label} holds no real numbers.")
    if values.shape[-1:] != (columns,) and not (columns == 1 and values.ndim == 1):
        raise Kan2cError(f"{label} has shape {list(values.shape)}, not [rows, {columns}].")
    return values.reshape(-1, columns).astype(np.float64)
