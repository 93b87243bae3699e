"""The rival of a compiled detector: an integer Viterbi detector in C."""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kan2c.radio import bcjr
from kan2c.radio.link import wrapped
from kan2c.radio.shortening import Shortening, shortening
from kan2c.support.arrays import Bits, Float32
from kan2c.support.templating import render
from kan2c.toolchain.host import NATIVE_FLAGS, load_library

if TYPE_CHECKING:
    from kan2c.radio.ftn import FtnLink

_ONE = 256
_WARM_UP = 64


class Viterbi:
    """The C is the trellis alone. `decide` runs the shortening filter before it, in NumPy."""

    def __init__(self, design: Shortening, flags: Sequence[str] = NATIVE_FLAGS) -> None:
        self._design, self._link = design, design.link
        text, self._delay, self._one = (_binary if design.link.bits == 1 else _qam)(design)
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
        line = wrapped(self._design.filtered(samples), _WARM_UP, self._delay + 8)
        labels = self.detect(self.quantize(line))[_WARM_UP + self._delay :][: len(samples)]
        return labels if self._link.bits == 1 else self._link.constellation.labels[labels]


def _binary(design: Shortening) -> tuple[str, int, int]:
    """Its C, its delay, and the sample that stands for 1."""
    # With a short path, each constant fits an instruction.
    path_bits = 23 if bcjr.reach(design.link) <= 4 and len(design.target) <= 5 else 44
    interference = np.rint(design.interference * _ONE).astype(int).tolist()
    return (
        render("c/viterbi.c", interference=interference, path_bits=path_bits),
        path_bits - 8,
        _ONE,
    )


def _qam(design: Shortening) -> tuple[str, int, int]:
    """A metric's unit is a sample's times the constellation's step."""
    modulation, delay, one = design.link.constellation, 32, 4 * _ONE
    terms = (
        design.interference[:, None] + design.target[0] * modulation.levels / 2
    ) * modulation.levels
    amplitudes, branches = (
        np.rint(values / modulation.step).astype(int)
        for values in (modulation.levels, -terms * one)
    )
    return (
        render("c/viterbi_qam.c", amplitudes=amplitudes, branches=branches, delay=delay),
        delay,
        one,
    )


@functools.lru_cache(maxsize=16)
def viterbi(link: FtnLink, ebn0_db: float, memory: int = 0) -> Viterbi:
    return Viterbi(shortening(link, ebn0_db, memory or bcjr.default_memory(link)))
