"""Recordings of symbol-rate samples, read in pieces."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kan2c.choices import RAW_FORMATS
from kan2c.data.files import ARRAY_ERRORS
from kan2c.errors import Kan2cError, printable, require

_SUFFIXES = {"fc32": "cf32", "cfile": "cf32", "sc16": "ci16", "cs16": "ci16", "f32": "rf32"}
_PIECE_VALUES = 1 << 18


@dataclass(frozen=True)
class Capture:
    """Rows of real values: one column, I and Q, or those of a two-dimensional array."""

    label: str
    rows: int
    columns: int
    is_integer: bool
    read: Callable[[int, int], np.ndarray]  # so many rows, from this one on

    def pieces(self, multiple: int = 1) -> Iterator[np.ndarray]:
        """In float32, each but the last with a multiple of so many rows."""
        step = multiple * math.ceil(_PIECE_VALUES / self.columns / multiple)
        for first in range(0, self.rows, step):
            count = min(step, self.rows - first)
            piece = np.asarray(self.read(first, count), np.float32).reshape(count, self.columns)
            if not (finite := np.isfinite(piece)).all():
                row = first + finite.argmin() // self.columns
                raise Kan2cError(
                    f"sample {row:,} of {self.label} is NaN or infinite.",
                    "If the file is raw, check its --format.",
                )
            yield piece


def open_capture(path: str | os.PathLike[str], format: str | None = None) -> Capture:
    """SigMF, .npy, or raw samples in `format` or that of the file's extension."""
    path, label = Path(path), printable(path, 500)
    suffix = path.suffix.lower()[1:]
    try:
        if not format and suffix.startswith("sigmf"):
            capture = _sigmf(path, label)
        elif not format and suffix == "npy":
            capture = _array(path, label)
        else:
            capture = _raw(path, label, format or _SUFFIXES.get(suffix, suffix))
    except OSError as error:
        raise Kan2cError(f"cannot read {label}: {error.strerror}.") from error
    except ARRAY_ERRORS as error:
        raise Kan2cError(f"{label} is damaged, or holds no samples: {printable(error)}") from error
    require(capture.rows * capture.columns, f"{label} holds no samples.")
    return capture


def _parts(values: np.ndarray) -> np.ndarray:
    return np.stack([values.real, values.imag], axis=-1) if values.dtype.kind == "c" else values


def _raw(path: Path, label: str, format: str) -> Capture:
    if format not in RAW_FORMATS:
        raise Kan2cError(
            f"the name of {label} does not say how its samples are stored.",
            f"Give --format: {', '.join(RAW_FORMATS)}.",
        )
    code, columns = RAW_FORMATS[format]
    size = np.dtype(code).itemsize * columns
    rows, rest = divmod(path.stat().st_size, size)
    require(not rest, f"{label} ends within a sample, so it is cut short or not {format}.")

    def read(first: int, count: int) -> np.ndarray:
        return np.fromfile(path, code, count * columns, offset=first * size)

    return Capture(label, rows, columns, "i" in code, read)


def _array(path: Path, label: str) -> Capture:
    def mapped() -> np.ndarray:
        """Anew for each piece, so that its pages are let go."""
        values: np.ndarray = np.lib.format.open_memmap(path, "r")
        return values.squeeze() if values.ndim > 1 and 1 in values.shape[1:] else values

    values = mapped()
    is_array = values.dtype.kind in "biufc"
    require(is_array and values.ndim in (1, 2), f"{label} is no list or table of numbers.")
    columns = _parts(values[:1]).size

    def read(first: int, count: int) -> np.ndarray:
        return np.array(_parts(mapped()[first : first + count]))

    return Capture(label, len(values), columns, values.dtype.kind in "iu", read)


def _sigmf(path: Path, label: str) -> Capture:
    try:
        import sigmf
    except ImportError as error:
        raise Kan2cError("SigMF is an extra.", "pip install 'kan2c[sigmf]'") from error
    try:
        recording = sigmf.sigmffile.fromfile(str(path), skip_checksum=True, autoscale=False)
        require(recording.num_channels == 1, f"{label} has more than one channel.")
        datatype, rows = recording.get_global_field("core:datatype"), int(recording.sample_count)
        require(
            recording.data_file or recording.data_buffer, f"{label} has no data file beside it."
        )
    except (
        sigmf.error.SigMFError,
        ArithmeticError,
        AttributeError,
        KeyError,
        *ARRAY_ERRORS,
    ) as error:
        raise Kan2cError(
            f"{label} is no usable SigMF recording: {printable(error, 300)}"
        ) from error

    def read(first: int, count: int) -> np.ndarray:
        try:
            return _parts(recording.read_samples(first, count))
        except (OSError, *ARRAY_ERRORS) as error:
            raise Kan2cError(f"{label} does not fit its data: {printable(error)}") from error

    return Capture(label, rows, 1 + datatype.startswith("c"), datatype[1] != "f", read)
