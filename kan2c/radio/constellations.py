"""Tests blindly whether equalised samples are BPSK or QPSK, and measures their amplitude.

Samples come as (blocks, count). Gaussian noise has no fourth-order cumulant, so those measure the
signal alone. Each test allows for chance, and so lets a short capture through.
"""

import math
from collections.abc import Callable

import numpy as np

from kan2c.support.arrays import Float64

_CHANCE = 4  # standard errors
_MOST_PHASE = math.radians(13)
_STRETCHES, _STRETCH_SAMPLES = 16, 1024


def kurtosis(rail: Float64) -> float:
    """Excess kurtosis: 0 for noise, and -2 for two clean levels."""
    centred = rail - rail.mean()
    variance = np.mean(centred**2)
    return (
        float(np.mean(centred**4) / variance**2 - 3) if variance > 1e-12 * np.mean(rail**2) else 0
    )


def may_be_symbols(rail: Float64, weakest: float) -> bool:
    """`weakest` is the kurtosis of the noisiest signal that must pass."""
    error = math.sqrt(24 / rail.size) * (1 + weakest / 2) ** 1.4  # fitted to simulations
    return kurtosis(rail) < max(weakest / 2, weakest + _CHANCE * error)


def is_surely_symbols(rail: Float64, weakest: float) -> bool:
    return bool(rail.size) and kurtosis(rail) < min(
        weakest / 2, -_CHANCE * math.sqrt(24 / rail.size)
    )


def has_offset(rail: Float64) -> bool:
    """Whether the two levels lie unevenly about zero. Unequal shares of them do not count."""
    centred = rail - rail.mean()
    spread = centred.std()
    middle = rail.mean() + np.mean(centred**3) / (2 * spread**2) if spread else rail.mean()
    return bool(abs(middle) > spread * (0.25 + 1.5 * _CHANCE / math.sqrt(rail.size)))


def is_off_phase(z: np.ndarray) -> bool:
    """Whether, in any stretch of complex samples, symbols lie off both axes of the rails.

    For BPSK and QPSK at a phase p, the cumulant C40 is C42 turned by 4 p.
    """
    for part in np.array_split(z.ravel(), np.clip(z.size // _STRETCH_SAMPLES, 1, _STRETCHES)):
        if _turned(part - part.mean()):
            return True
    return _turned(z.ravel() - z.mean())


def _turned(z: np.ndarray) -> bool:
    square, power = z**2, np.abs(z) ** 2
    c40 = (square**2 - 6 * square.mean() * square + 3 * square.mean() ** 2).real
    c42 = power**2 - 4 * power.mean() * power + 2 * power.mean() ** 2
    c42 -= 2 * (square.mean().conjugate() * square).real - abs(square.mean()) ** 2
    # Each sample's share of the cumulants, so that their spread gives the standard error.
    excess = c40 - math.cos(4 * _MOST_PHASE) * c42
    return bool(
        excess.mean() > _CHANCE * excess.std() / math.sqrt(z.size) + 1e-9 * power.mean() ** 2
    )


def beats(rail: Float64) -> bool:
    """Whether its power has a tone in it, as one rail of a turning carrier does."""
    powers = rail**2 - np.mean(rail**2, axis=1, keepdims=True)
    spectrum = np.mean(np.abs(np.fft.rfft(powers)[:, 1:]) ** 2, axis=0)
    floor = (
        max(np.median(spectrum), 0.01 * rail.shape[1] * np.mean(rail**2) ** 2)
        if spectrum.size
        else 0
    )
    return bool(spectrum.max(initial=0) > (4 + 16 / math.sqrt(len(rail))) * floor)


def amplitude(values: Float64) -> tuple[float, float]:
    """The likeliest a for values of +a or -a in Gaussian noise, and its relative standard error."""
    power = np.mean(values**2)
    level = math.sqrt(power) * max(0.05, -kurtosis(values) / 2) ** 0.25
    for _ in range(30):  # expectation maximisation
        noise = max(power - level**2, 1e-9 * power)
        level = float(np.mean(values * np.tanh(level * values / noise)))
    ratio = noise / level**2
    return level, math.sqrt(ratio * (1 + 2 * ratio) ** 2 / values.size)


def likeness(received: Float64, decode: Callable[[Float64], Float64]) -> tuple[float, float]:
    """How closely blocks point at their decoded codewords: the mean cosine, and its error."""
    scaled = received / np.sqrt(np.mean(received**2))
    words = decode(scaled)
    heard = scaled[:, : words.shape[1]]
    sizes = np.linalg.norm(heard, axis=1) * np.linalg.norm(words, axis=1)
    cosines = (heard * words).sum(axis=1) / sizes.clip(1e-30)
    return float(cosines.mean()), float(max(cosines.std(), 0.05) / math.sqrt(len(cosines)))
