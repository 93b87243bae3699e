"""Finds the signal in a capture that also holds silence and spikes."""

from dataclasses import dataclass

import numpy as np

from kan2c.data.capture import Capture
from kan2c.errors import require
from kan2c.support.arrays import Float64

_MOST_BLOCKS, _KEPT_BLOCKS, _ENOUGH_BLOCKS = 1 << 20, 512, 6
# Shares of the top level. At 0 dB, noise alone is at up to 0.57 of it.
_LOUD, _QUIET = 0.7, (0.1, 0.6)
_SPIKE = 5  # times the level


@dataclass(frozen=True, eq=False)
class Bursts:
    """Blocks from all over the capture, (blocks, rows, columns), in order and without spikes."""

    loud: Float64
    quiet: Float64  # the noise between bursts, or else a weaker signal
    silent_rows: int  # about so many lie outside the bursts


def find_bursts(capture: Capture, rows: int, context: int) -> Bursts:
    """Each block has `rows` rows, and `context` more on either side."""
    rows = min(rows, capture.rows)
    stride = rows * (1 + capture.rows // rows // _MOST_BLOCKS)
    levels = np.concatenate([_levels(piece, rows, stride) for piece in capture.pieces(stride)])
    top = _with_neighbours(levels).min(axis=0).max() or levels.max()
    require(top, f"{capture.label} is silent: nearly every sample is zero.")
    is_loud = levels >= _LOUD * top
    is_quiet = (_QUIET[0] * top < levels) & (levels < _QUIET[1] * top)
    # A block beside a burst's end may hold part of it.
    inner = _with_neighbours(is_loud).all(axis=0)
    inner[[0, -1]] = False
    is_quiet &= ~_with_neighbours(is_loud).any(axis=0)

    def blocks(chosen: np.ndarray, most: int) -> Float64:
        numbers = np.flatnonzero(chosen)
        numbers = numbers[:: 1 + len(numbers) // most]
        kept = np.zeros((len(numbers), rows + 2 * context, capture.columns))
        for block, start in zip(kept, (numbers * stride - context).tolist(), strict=True):
            first, last = max(0, start), min(capture.rows, start + len(block))
            block[first - start : last - start] = capture.values(first, last - first)
        spikes = np.sqrt(np.mean(kept**2, axis=2)) > _SPIKE * top
        kept[spikes] = 0
        return kept

    loud = blocks(inner if inner.sum() >= _ENOUGH_BLOCKS else is_loud, _KEPT_BLOCKS)
    silent = int((~_with_neighbours(is_loud).any(axis=0)).sum()) * stride
    return Bursts(loud, blocks(is_quiet, _KEPT_BLOCKS // 4), silent)


def _levels(piece: np.ndarray, rows: int, stride: int) -> Float64:
    """The median size of a row, in the first `rows` of each `stride`."""
    with np.errstate(over="ignore"):
        powers = np.square(piece) @ np.full(piece.shape[1], 1 / piece.shape[1], np.float32)
    if len(powers) < rows:
        return np.empty(0)
    blocks = np.lib.stride_tricks.sliding_window_view(powers, rows)[::stride]
    medians = np.partition(blocks, rows // 2, axis=1)[:, rows // 2]
    return np.asarray(medians**0.5, float)


def _with_neighbours(values: np.ndarray) -> np.ndarray:
    padded = np.pad(values, 1, mode="edge")
    return np.stack([padded[:-2], values, padded[2:]])
