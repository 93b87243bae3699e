"""What `ber` can measure. A system is picklable, and counts its errors on seeded noise."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kan2c.arrays import Bits, Float32
from kan2c.compiled import Compiled
from kan2c.errors import require
from kan2c.measure.counts import Counts
from kan2c.measure.viterbi import viterbi
from kan2c.radio import bcjr, equaliser, golay
from kan2c.radio.blocks import BlockLink, Received
from kan2c.radio.ftn import FtnLink, padded_for

_FRAME = 256  # symbols; far longer than a burst of errors

FTN_BASELINE = re.compile(r"hard|mmse|(bcjr|viterbi)(:\d+)?")
BLOCK_BASELINE = re.compile(r"golay|golay-csi|uncoded")


@dataclass(frozen=True)
class DetectorSystem:
    link: FtnLink

    chunk = 1 << 18

    def decide(self, samples: Float32, ebn0_db: float) -> Bits:
        raise NotImplementedError

    def count(self, rng: np.random.Generator, ebn0_db: float, trials: int) -> Counts:
        # Never a short block: its wrap-around would change the channel.
        bits, samples = self.link.transmit(rng, ebn0_db, self.chunk)
        wrong = (self.decide(samples, ebn0_db) != bits)[:trials]
        return Counts.of(np.add.reduceat(wrong, range(0, trials, _FRAME), dtype=np.intp), trials)


@dataclass(frozen=True)
class CodeSystem:
    link: BlockLink

    chunk = 1 << 13

    def codebook(self) -> Float32:
        raise NotImplementedError

    def decide(self, received: Received) -> np.ndarray:
        raise NotImplementedError

    def count(self, rng: np.random.Generator, ebn0_db: float, trials: int) -> Counts:
        messages, received = self.link.transmit(rng, ebn0_db, self.codebook(), trials)
        return Counts.of(np.bitwise_count(self.decide(received) ^ messages), trials * self.link.k)


System = DetectorSystem | CodeSystem


@dataclass(frozen=True)
class BaselineDetector(DetectorSystem):
    name: str

    def __post_init__(self) -> None:
        within = ":" not in self.name or 1 <= self._memory <= bcjr.MOST_MEMORY
        require(within, f"the memory must be from 1 to {bcjr.MOST_MEMORY}.")

    @property
    def _memory(self) -> int:
        return int(self.name.partition(":")[2] or 0)

    def decide(self, samples: Float32, ebn0_db: float) -> Bits:
        if self.name.startswith("viterbi"):
            return viterbi(self.link, self._memory).decide(samples)
        if self.name == "mmse":
            samples = equaliser.equalise(self.link, ebn0_db, samples)
        elif self.name != "hard":
            samples = bcjr.log_ratios(self.link, ebn0_db, samples, self._memory)
        return (samples < 0).view(np.uint8)


@dataclass(frozen=True)
class Golay(CodeSystem):
    """With known gains, maximum likelihood; else MMSE and then correlation, as in the paper."""

    def codebook(self) -> Float32:
        return golay.codebook()

    def decide(self, received: Received) -> np.ndarray:
        return golay.decode(received.inputs[:, : self.link.n])


@dataclass(frozen=True)
class Uncoded(CodeSystem):
    """QPSK, with k = n."""

    chunk = 1 << 16

    def codebook(self) -> Float32:
        bits = np.arange(2**self.link.k)[:, None] >> np.arange(self.link.k) & 1
        return np.asarray((1 - 2 * bits) * 0.5**0.5, np.float32)

    def decide(self, received: Received) -> np.ndarray:
        return np.asarray((received.equalised < 0) @ (1 << np.arange(self.link.k)))


@dataclass(frozen=True)
class _Folder:
    directory: Path

    @functools.cached_property
    def compiled(self) -> Compiled:
        return Compiled(self.directory)

    @functools.cached_property
    def kernel(self) -> Any:
        """Made in each worker, since a library cannot be pickled."""
        return self.compiled.fastest_kernel()


@dataclass(frozen=True)
class CompiledDetector(_Folder, DetectorSystem):
    def decide(self, samples: Float32, ebn0_db: float) -> Bits:
        window, delay = self.compiled.report["inputs"], self.compiled.report["delay"]
        bits: Bits = self.kernel.detect(padded_for(samples, window, delay))
        return bits[window - 1 :]


@dataclass(frozen=True)
class CompiledCode(_Folder, CodeSystem):
    def codebook(self) -> Float32:
        return np.asarray(self.kernel.dequantize(self.kernel.encode(np.arange(2**self.link.k))))

    def decide(self, received: Received) -> np.ndarray:
        return np.asarray(self.kernel.decode(received.inputs))
