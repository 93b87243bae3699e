"""Faster-than-Nyquist BPSK: root-raised-cosine pulses every tau symbol periods."""

import functools
from dataclasses import dataclass

import numpy as np
import scipy.fft

from kan2c.errors import require
from kan2c.support.arrays import Bits, Float32, Float64
from kan2c.support.choices import NOISES


@dataclass(frozen=True)
class FtnLink:
    """r[k] = sum g[l] x[k - l] + n[k] after the matched filter, where g is the raised cosine.

    The noise has variance 1 / (2 Eb/N0). Coloured noise, which is what that filter gives, has g
    as its correlation.
    """

    tau: float = 0.8
    roll_off: float = 0.35
    noise: str = "coloured"

    def __post_init__(self) -> None:
        require(0 < self.tau <= 1, f"tau must be in (0, 1], not {self.tau}: 1 is Nyquist's rate.")
        require(0 <= self.roll_off <= 1, f"the roll-off must be in [0, 1], not {self.roll_off}.")
        require(self.noise in NOISES, f"the noise must be {' or '.join(NOISES)}.")

    def __str__(self) -> str:
        return f"FTN, tau {self.tau:g}, roll-off {self.roll_off:g}, {self.noise} noise"

    @property
    def operating_point_db(self) -> float:
        return 7.0

    def noise_variance(self, ebn0_db: float) -> float:
        return float(0.5 * 10 ** (-ebn0_db / 10))

    def taps(self, lags: np.ndarray) -> Float64:
        t = self.tau * lags
        # The usual cos(pi b t) / (1 - (2 b t)^2), in a form without its removable singularity.
        window = np.pi / 4 * (np.sinc(self.roll_off * t + 0.5) + np.sinc(self.roll_off * t - 0.5))
        return np.asarray(np.sinc(t) * window)

    def transmit(
        self, rng: np.random.Generator, ebn0_db: float, count: int
    ) -> tuple[Bits, Float32]:
        """Random bits and their samples. Bit 0 is symbol +1.

        The block is one period of an endless signal, so it has no edges; see `wrapped`.
        """
        bits = rng.integers(2, size=count, dtype=np.uint8)
        noise = rng.standard_normal(count, np.float32) * self.noise_variance(ebn0_db) ** 0.5
        response = _response(self, count)
        spectrum = scipy.fft.rfft(1 - 2 * bits.astype(np.float32)) * response
        if self.noise == "white":
            return bits, scipy.fft.irfft(spectrum, count) + noise
        return bits, scipy.fft.irfft(spectrum + scipy.fft.rfft(noise) * np.sqrt(response), count)


@functools.lru_cache(maxsize=8)
def _response(link: FtnLink, count: int) -> Float32:
    """The spectrum of g: the raised cosine's, with its one alias."""
    frequency = np.fft.rfftfreq(count)
    aliases = np.stack([frequency, 1 - frequency]) / link.tau
    excess = np.clip((aliases - 0.5) / max(link.roll_off, 1e-9), -0.5, 0.5)
    return np.asarray((1 - np.sin(np.pi * excess)).sum(axis=0) / (2 * link.tau), np.float32)


def wrapped(samples: np.ndarray, before: int, after: int) -> np.ndarray:
    """A block with the samples that come before and after it."""
    return np.pad(samples, (before, after), mode="wrap")


def padded_for(samples: np.ndarray, window: int, delay: int) -> np.ndarray:
    """The block wrapped so that its window number i is the one that decides symbol i."""
    return wrapped(samples, window - 1 - delay, delay)
