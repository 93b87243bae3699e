"""A compiled folder as a system that workers can measure."""

import functools
import hashlib
import tempfile
import threading
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from kan2c.folders.compiled import Compiled
from kan2c.radio.link import Modem, System
from kan2c.radio.modulation import Modulation
from kan2c.support.arrays import Bits, Float32

_BUILDING = threading.Lock()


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
def _unpacked(parcel: Parcel) -> tuple[Modem, Any, str]:
    with tempfile.TemporaryDirectory(prefix="kan2c-") as folder:
        for name, content in parcel.files.items():
            Path(folder, name).write_bytes(zlib.decompress(content))
        compiled = Compiled(folder)
        kernel = compiled.fastest_kernel()
        return compiled.modem(kernel), kernel, compiled.task_kind.calls[0]


@dataclass(frozen=True)
class CompiledSystem(System):
    parcel: Parcel
    is_adaptive: bool

    def _opened(self) -> tuple[Modem, Any, str]:
        """The kernel is built once in each process."""
        with _BUILDING:
            return _unpacked(self.parcel)

    def modem(self) -> Modem:
        return self._opened()[0]

    def decide(self, signal: Float32, ebn0_db: float) -> np.ndarray:
        _, kernel, call = self._opened()
        return np.asarray(getattr(kernel, call)(signal))

    @property
    def adapts(self) -> bool:
        return self.is_adaptive

    def receive(self, samples: np.ndarray, pilots: Bits, modulation: Modulation) -> Bits:
        """A burst counts whether or not the receiver locks."""
        receiver = self._opened()[1].Receiver(modulation.rails)
        receiver.acquire(samples, pilots)
        soft = np.concatenate([receiver.receive(samples), receiver.flush()])
        return np.asarray(soft < 0).view(np.uint8)
