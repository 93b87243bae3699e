"""The rival of a compiled detector: an integer Viterbi detector in C."""

import functools
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kan2c.radio import bcjr
from kan2c.radio.link import wrapped
from kan2c.support.arrays import Bits, Float32
from kan2c.support.templating import render
from kan2c.toolchain.host import NATIVE_FLAGS, load_library

if TYPE_CHECKING:
    from kan2c.radio.ftn import FtnLink

_ONE = 256
_WARM_UP = 64


class Viterbi:
    def __init__(self, link: FtnLink, memory: int) -> None:
        # With a short path, each constant fits an instruction.
        self._link, path_bits = link, 23 if memory <= 4 else 44
        self._delay = path_bits - 8
        interference = np.rint(bcjr.interference(link, memory) * _ONE).astype(int).tolist()
        with tempfile.TemporaryDirectory(prefix="kan2c-") as folder:
            source = Path(folder, "viterbi.c")
            source.write_text(render("c/viterbi.c", interference=interference, path_bits=path_bits))
            declaration = "void detect(const void *samples, void *bits, size_t count);"
            ffi, self._c = load_library([source], declaration, NATIVE_FLAGS)
        self._buffer: Any = ffi.from_buffer

    def quantize(self, samples: Float32) -> np.ndarray:
        """At most 16 in size, so that eight steps cannot overflow a metric."""
        return np.asarray(np.rint(samples.clip(-16, 16) * _ONE), np.int16)

    def detect(self, samples: np.ndarray) -> Bits:
        """A stream of quantised samples; a last part of fewer than eight is left out."""
        bits = np.empty(len(samples) // 8 * 8, np.uint8)
        self._c.detect(self._buffer(samples), self._buffer(bits), len(bits))
        return bits

    def decide(self, samples: Float32) -> Bits:
        """A block from `link.transmit`."""
        line = wrapped(bcjr.matched(self._link, samples), _WARM_UP, self._delay + 8)
        return self.detect(self.quantize(line))[_WARM_UP + self._delay :][: len(samples)]


@functools.cache
def viterbi(link: FtnLink, memory: int = 0) -> Viterbi:
    return Viterbi(link, memory or bcjr.default_memory(link))
