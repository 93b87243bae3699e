"""Array types shared by every package."""

import numpy as np
from numpy.typing import NDArray

Float64 = NDArray[np.float64]
Float32 = NDArray[np.float32]
Indices = NDArray[np.intp]
Bits = NDArray[np.uint8]
Int32 = NDArray[np.int32]
