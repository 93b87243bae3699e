"""The rival of a compiled detector: an integer Viterbi detector in C."""

import functools
import tempfile
from collections.abc import Sequence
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
    def __init__(self, link: FtnLink, memory: int, flags: Sequence[str] = NATIVE_FLAGS) -> None:
        self._link = link
        text, self._delay, self._one = (_binary if link.bits == 1 else _qam)(link, memory)
        with tempfile.TemporaryDirectory(prefix="kan2c-") as folder:
            source = Path(folder, "viterbi.c")
            source.write_text(text)
            declaration = "void detect(const void *samples, void *bits, size_t count);"
            ffi, self._c = load_library([source], declaration, flags)
        self._buffer: Any = ffi.from_buffer

    def quantize(self, samples: Float32) -> np.ndarray:
        """At most 16 in size, so that eight steps cannot overflow a metric."""
        return np.asarray(np.rint(samples.clip(-16, 16) * self._one), np.int16)

    def detect(self, samples: np.ndarray) -> Bits:
        """Quantised samples to symbols' labels; a last part of fewer than eight is left out."""
        bits = np.empty(len(samples) // 8 * 8, np.uint8)
        self._c.detect(self._buffer(samples), self._buffer(bits), len(bits))
        return bits

    def decide(self, samples: Float32) -> Bits:
        """A block from `link.transmit`."""
        line = wrapped(bcjr.matched(self._link, samples), _WARM_UP, self._delay + 8)
        labels = self.detect(self.quantize(line))[_WARM_UP + self._delay :][: len(samples)]
        return labels if self._link.bits == 1 else self._link.constellation.labels[labels]


def _binary(link: FtnLink, memory: int) -> tuple[str, int, int]:
    """Its C, its delay, and the sample that stands for 1."""
    path_bits = 23 if memory <= 4 else 44  # with a short path, each constant fits an instruction
    interference = np.rint(bcjr.interference(link, memory) * _ONE).astype(int).tolist()
    return (
        render("c/viterbi.c", interference=interference, path_bits=path_bits),
        path_bits - 8,
        _ONE,
    )


def _qam(link: FtnLink, memory: int) -> tuple[str, int, int]:
    """A metric's unit is a sample's times the constellation's step."""
    modulation, delay, one = link.constellation, 32, 4 * _ONE
    terms = np.outer(bcjr.interference(link, memory), modulation.levels) + bcjr.energies(link) / 2
    amplitudes, branches = (
        np.rint(values / modulation.step).astype(int)
        for values in (modulation.levels, -terms * one)
    )
    return (
        render("c/viterbi_qam.c", amplitudes=amplitudes, branches=branches, delay=delay),
        delay,
        one,
    )


@functools.cache
def viterbi(link: FtnLink, memory: int = 0) -> Viterbi:
    return Viterbi(link, memory or bcjr.default_memory(link))
