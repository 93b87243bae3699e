"""A compiled model's C, called from Python."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kan2c.arrays import Float32
from kan2c.backends.rendering import render
from kan2c.toolchain.host import load_library

_DECLARATIONS = """
void callBatches(const float *x, float *y, size_t rows, size_t repeats);
void callSingles(const float *x, float *y, size_t rows, size_t repeats);
int callSelfTest(void);
size_t countInputs(void);
size_t countOutputs(void);
"""


class Library:
    """Calls release the GIL, and may run in several threads at once."""

    def __init__(
        self, directory: Path, name: str, flags: Sequence[str], compiler: Sequence[str] = ()
    ) -> None:
        with tempfile.TemporaryDirectory(prefix="kan2c-") as folder:
            harness = Path(folder, "harness.c")
            harness.write_text(render("c/harness.c", name=name))
            sources = [directory / f"{name}.c", directory / f"{name}_test.c", harness]
            flags = [*flags, "-iquote", str(directory.absolute())]
            self._ffi, self._c = load_library(sources, _DECLARATIONS, flags, compiler)
        self.inputs: int = self._c.countInputs()
        self.outputs: int = self._c.countOutputs()

    def run(self, x: ArrayLike, out: Float32 | None = None, repeats: int = 1) -> Float32:
        """NAME_run_batch: (..., inputs) to (..., outputs). `repeats` is for timing."""
        return self._call(self._c.callBatches, x, out, repeats)

    def run_singly(self, x: ArrayLike, out: Float32 | None = None, repeats: int = 1) -> Float32:
        """The same through one NAME_run for each row, called from C."""
        return self._call(self._c.callSingles, x, out, repeats)

    def self_test(self) -> int:
        return int(self._c.callSelfTest())

    def _call(self, function: Any, x: ArrayLike, out: Float32 | None, repeats: int) -> Float32:
        x = np.ascontiguousarray(x, np.float32)
        if x.shape[-1] != self.inputs:
            raise ValueError(f"expected shape (..., {self.inputs}), not {x.shape}")
        shape = (*x.shape[:-1], self.outputs)
        if out is None:
            out = _empty(shape)
        elif out.shape != shape or out.dtype != np.float32 or np.may_share_memory(x, out):
            raise ValueError(f"out must be a separate float32 array of shape {shape}")
        buffer: Any = self._ffi.from_buffer
        function(buffer("float[]", x), buffer("float[]", out, True), x.size // self.inputs, repeats)
        return out


def _empty(shape: tuple[int, ...]) -> Float32:
    """Wide rows start on a cache line, which NumPy does not promise and which saves about 6%."""
    if shape[-1] < 64:
        return np.empty(shape, np.float32)
    size = math.prod(shape)
    padded = np.empty(size + 15, np.float32)
    return padded[-padded.ctypes.data % 64 // 4 :][:size].reshape(shape)
