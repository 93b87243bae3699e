"""Reads a user's input and output pairs."""

import zipfile
from pathlib import Path

import numpy as np

from kan2c.arrays import Float64
from kan2c.errors import Kan2cError, listed, printable
from kan2c.measure.tables import read_table

_OUTPUT_NAME = {"x": "y", "X": "Y", "inputs": "outputs", "input": "output", "arr_0": "arr_1"}


def read_pairs(path: Path, inputs: int, outputs: int) -> tuple[Float64, Float64]:
    """From arrays x and y in an .npz, or a table whose rows hold inputs and then outputs."""
    try:
        if path.suffix.lower() == ".npz":
            return _from_archive(path, inputs, outputs)
        table = np.load(path) if path.suffix.lower() == ".npy" else read_table(path)
        table = _matrix(table, "the table", inputs + outputs)
        return table[:, :inputs], table[:, inputs:]
    except OSError as error:
        raise Kan2cError(f"cannot read {printable(path, 500)}: {error.strerror}.") from error
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise Kan2cError(
            f"{printable(path, 500)} is damaged, or does not hold plain NumPy arrays.",
            "Save it with np.savez(path, x=inputs, y=outputs).",
        ) from error
    except Kan2cError as error:
        raise Kan2cError(
            f"cannot use {printable(path, 500)}: {error}",
            f"Each row needs the model's {inputs} inputs and its {outputs} outputs.",
        ) from error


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
