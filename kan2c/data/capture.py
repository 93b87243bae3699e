"""A recording of symbol-rate samples, which is read in pieces."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from kan2c.errors import Kan2cError

_PIECE_VALUES = 1 << 18


@dataclass(frozen=True)
class Capture:
    """Rows of real values: one column, I and Q, or those of a two-dimensional array."""

    label: str
    rows: int
    columns: int
    stored: np.dtype  # of each value in the file
    read: Callable[[int, int], np.ndarray]  # so many rows, from this one on
    # The first row after each gap, and how many were lost there if the file says.
    gaps: dict[int, int | None] = field(default_factory=dict)
    zero: float = 0  # the stored value that stands for no signal

    @property
    def stretches(self) -> list[range]:
        """The rows between gaps."""
        return [range(*ends) for ends in itertools.pairwise([0, *self.gaps, self.rows])]

    def values(self, first: int, count: int) -> np.ndarray:
        """(count, columns) in float32."""
        piece = self.read(first, count)
        if piece.dtype.kind == "c":
            piece = np.stack([piece.real, piece.imag], axis=-1)
        with np.errstate(over="ignore"):
            piece = np.array(piece - self.zero if self.zero else piece, np.float32)
        if not (finite := np.isfinite(piece)).all():
            row = first + finite.argmin() // self.columns
            raise Kan2cError(
                f"sample {row:,} of {self.label} is NaN or infinite.",
                "If the file is raw, check its --format.",
            )
        return piece.reshape(count, self.columns)

    def pieces(self, multiple: int = 1, rows: range | None = None) -> Iterator[np.ndarray]:
        """Each but the last has a multiple of so many rows."""
        rows = range(self.rows) if rows is None else rows
        step = multiple * math.ceil(_PIECE_VALUES / self.columns / multiple)
        for first in rows[::step]:
            yield self.values(first, min(step, rows.stop - first))
