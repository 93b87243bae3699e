"""A user's samples with their known symbols, in place of the simulated channel."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.signal

from kan2c.arrays import Bits, Float32
from kan2c.data.captures import open_capture
from kan2c.data.files import read_array
from kan2c.errors import Kan2cError, printable, require
from kan2c.output import PathLike

_FEWEST = 8192
_ALIGNED_ON = 1 << 16


@dataclass(frozen=True, eq=False)
class Recording:
    """(rails, count) twice. The samples are scaled so that a symbol's own tap is 1."""

    samples: Float32
    bits: Bits

    @property
    def facts(self) -> dict[str, object]:
        digest = hashlib.sha256(self.samples.tobytes() + self.bits.tobytes()).hexdigest()
        return {"recording_sha256": digest, "sample_power": float(np.mean(self.samples**2))}


def read_recording(samples: PathLike, symbols: PathLike, format: str | None) -> Recording:
    capture, signs = open_capture(samples, format), _signs(Path(symbols))
    require(capture.columns <= 2, f"{capture.label} has {capture.columns} columns, not I and Q.")
    require(
        signs.size in (capture.rows, capture.rows * capture.columns),
        f"there are {capture.rows:,} samples and {signs.size:,} known bits; give one for each "
        "sample, or for QPSK two.",
    )
    require(capture.rows >= _FEWEST, f"training needs at least {_FEWEST:,} samples.")
    signs = signs.reshape(capture.rows, -1).T
    heard = np.vstack(list(capture.pieces())).T[: len(signs)]
    first, known = heard[0, :_ALIGNED_ON].astype(float), signs[0, :_ALIGNED_ON]
    match = scipy.signal.correlate(first, known)
    peak = int(np.abs(match).argmax())
    if abs(match[peak]) <= 8 * np.linalg.norm(first):
        raise Kan2cError("the samples do not carry these symbols.")
    if lag := peak - (len(known) - 1):
        raise Kan2cError(
            f"the first symbol lies at sample {lag}, not at 0.", "Cut both files to start together."
        )
    gain = np.mean(heard * signs, axis=1, keepdims=True)
    require((gain > 0).all(), "the samples have the opposite sign; bit 0 must be symbol +1.")
    return Recording((heard / gain.mean()).astype(np.float32), (signs < 0).astype(np.uint8))


def _signs(path: Path) -> np.ndarray:
    """From bits, from symbols of either sign, or from complex QPSK symbols."""
    values = read_array(path, "a bit, or a symbol of either sign")
    is_real = values.dtype.kind != "c" or not values.imag.any()
    values = (values.real if is_real else np.stack([values.real, values.imag], -1)).ravel()
    levels = np.unique(values.astype(float).round(3))
    if np.array_equal(levels, [0, 1]):
        return np.asarray(1 - 2.0 * values)
    symmetric = len(levels) == 2 and levels.sum() == 0
    require(symmetric, f"{printable(path, 500)} holds neither bits nor symbols of two signs.")
    return np.asarray(np.sign(values), float)
