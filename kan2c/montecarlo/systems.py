"""What `ber` can measure. A system is picklable, and counts its errors on seeded noise."""

import functools
import hashlib
import re
import tempfile
import threading
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from kan2c.errors import require
from kan2c.folders.compiled import Compiled
from kan2c.montecarlo.counts import Counts
from kan2c.radio import bcjr, equaliser, golay
from kan2c.radio.blocks import BlockLink, Received
from kan2c.radio.ftn import FtnLink, padded_for
from kan2c.radio.viterbi import viterbi
from kan2c.support.arrays import Bits, Float32

_FRAME = 256  # symbols; far longer than a burst of errors
_BUILDING = threading.Lock()

FTN_BASELINE = re.compile(r"hard|mmse|(bcjr|viterbi)(:\d+)?")
BLOCK_BASELINE = re.compile(r"golay|golay-csi|uncoded")


@dataclass(frozen=True)
class DetectorSystem:
    link: FtnLink

    chunk = 1 << 18

    @property
    def longest_burst(self) -> int:
        """Of bit errors. Interference makes them run on for about as long as it reaches."""
        return 1 if self.link.tau == 1 else 2 * bcjr.default_memory(self.link)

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

    @property
    def longest_burst(self) -> int:
        return self.link.k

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
class Parcel:
    """A compiled folder by value, since a worker may not share our disk."""

    digest: str
    files: dict[str, bytes] = field(compare=False, repr=False)  # compressed

    @classmethod
    def of(cls, compiled: Compiled) -> Parcel:
        files, digest = {}, hashlib.sha256()
        for path in compiled.files:
            digest.update(content := path.read_bytes())
            files[path.name] = zlib.compress(content, 1)
        return cls(digest.hexdigest(), files)


@functools.lru_cache(maxsize=4)
def _unpacked(parcel: Parcel) -> tuple[dict[str, Any], Any]:
    with tempfile.TemporaryDirectory(prefix="kan2c-") as folder:
        for name, content in parcel.files.items():
            Path(folder, name).write_bytes(zlib.decompress(content))
        compiled = Compiled(folder)
        return compiled.report, compiled.fastest_kernel()


@dataclass(frozen=True)
class _Folder:
    parcel: Parcel

    def _opened(self) -> tuple[dict[str, Any], Any]:
        """The report and the kernel, which is built once in each process."""
        with _BUILDING:
            return _unpacked(self.parcel)


@dataclass(frozen=True)
class CompiledDetector(_Folder, DetectorSystem):
    def decide(self, samples: Float32, ebn0_db: float) -> Bits:
        report, kernel = self._opened()
        bits: Bits = kernel.detect(padded_for(samples, report["inputs"], report["delay"]))
        return bits[report["inputs"] - 1 :]


@dataclass(frozen=True)
class CompiledCode(_Folder, CodeSystem):
    def codebook(self) -> Float32:
        _, kernel = self._opened()
        return np.asarray(kernel.dequantize(kernel.encode(np.arange(2**self.link.k))))

    def decide(self, received: Received) -> np.ndarray:
        return np.asarray(self._opened()[1].decode(received.inputs))
