"""Channel shortening: a filter that lets a small trellis stand in for a long channel.

After Rusek and Prlja, "Optimal channel shortening for MIMO and ISI channels", 2012. It has the best
information rate for its memory. Where the channel is that short, it is Ungerboeck's metric.
"""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import scipy.fft
import scipy.linalg

from kan2c.support.arrays import Float32, Float64

if TYPE_CHECKING:
    from kan2c.radio.ftn import FtnLink

# Probabilities would leave float64's range if a detector assumed less noise than at 16 dB.
_HIGHEST_DB = 9.0  # above the operating point
_FLOOR = 1e-5  # of power, so that a filter does not amplify what lies outside the signal's band
_POINTS = 1 << 12  # of the spectrum that the target is designed on


@dataclass(frozen=True, eq=False)
class Shortening:
    """After the filter, a symbol x adds x (z - interference - target[0] x / 2) / variance."""

    link: FtnLink
    variance: float
    target: Float64  # from lag 0 to the memory

    @property
    def interference(self) -> Float64:
        """From each state, which is the last symbols' labels with the newest lowest."""
        levels, memory = self.link.constellation.levels, len(self.target) - 1
        labels = np.arange(len(levels) ** memory)[:, None] >> self.link.bits * np.arange(memory)
        return np.asarray(levels[labels % len(levels)] @ self.target[1:])

    def taps(self, reach: int) -> Float64:
        """From lag 0 on: the symmetric filter nearest to ours where the samples have power."""
        matched, channel = _spectra(self.link, _POINTS)
        weights = np.sqrt(channel / matched.clip(1e-9) * (channel + self.variance) + _FLOOR)
        waves = np.cos(2 * np.pi * np.outer(np.fft.rfftfreq(_POINTS), np.arange(reach + 1)))
        waves[:, 1:] *= 2
        wanted = _filter(self, _POINTS) * (channel > 0)
        return np.asarray(np.linalg.lstsq(waves * weights[:, None], wanted * weights)[0])

    def filtered(self, samples: Float32) -> Float32:
        """Of one period of a rail."""
        response = _filter(self, len(samples))
        return np.asarray(scipy.fft.irfft(scipy.fft.rfft(samples) * response, len(samples)))


@functools.lru_cache(maxsize=64)
def shortening(link: FtnLink, ebn0_db: float, memory: int) -> Shortening:
    variance = link.noise_variance(min(ebn0_db, link.operating_point_db + _HIGHEST_DB))
    errors = scipy.fft.irfft(variance / (_spectra(link, _POINTS)[1] + variance))[: memory + 1]
    # The best predictor, of this length, of a linear MMSE equaliser's errors.
    predictor = scipy.linalg.solve_toeplitz(errors, np.arange(memory + 1) == 0)
    target = np.correlate(predictor, predictor, "full")[memory:] / predictor[0]
    target[0] -= 1
    return Shortening(link, variance, target * variance)


def _spectra(link: FtnLink, count: int) -> tuple[Float64, Float64]:
    """Of the filter that matches the noise, and of the channel after it."""
    response = link.spectrum(np.fft.rfftfreq(count) - np.c_[[0, 1]]).sum(axis=0)
    matched = response if link.noise == "white" else np.ones_like(response)
    return matched, matched * response


@functools.lru_cache(maxsize=8)
def _filter(design: Shortening, count: int) -> Float32:
    matched, channel = _spectra(design.link, count)
    lags = np.arange(1, len(design.target))
    waves = np.cos(2 * np.pi * np.outer(np.fft.rfftfreq(count), lags))
    target = design.target[0] + 2 * waves @ design.target[1:]
    return np.asarray(matched * (target + design.variance) / (channel + design.variance), "f")
