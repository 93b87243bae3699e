"""Array types, and their comparison by bits."""

import numpy as np
from numpy.typing import NDArray

Float64 = NDArray[np.float64]
Float32 = NDArray[np.float32]
Indices = NDArray[np.intp]
Bits = NDArray[np.uint8]
Int32 = NDArray[np.int32]


def differing_values(a: np.ndarray, b: np.ndarray) -> int:
    """By bits, except that any NaN equals any NaN."""
    bits = f"u{a.itemsize}"
    return int(((a.view(bits) != b.view(bits)) & ~(np.isnan(a) & np.isnan(b))).sum())


def single(values: np.ndarray) -> Float32:
    return np.ascontiguousarray(values, dtype=np.float32)
