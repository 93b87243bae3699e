"""Tests blindly whether equalised samples hold a constellation, and measures their amplitude.

Samples come as (blocks, count). Gaussian noise has no fourth-order cumulant, so those measure the
signal alone. Each test allows for chance, and so lets a short capture through.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy.special

from kan2c.radio.modulation import Modulation
from kan2c.support.arrays import Float64

_CHANCE = 4  # standard errors
_BINS = 1024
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


def is_off_phase(z: np.ndarray, modulation: Modulation) -> bool:
    """Whether, in any stretch of complex samples, symbols lie off both axes of the rails.

    At a phase p, the cumulant C40 is C42 turned by 4 p.
    """
    for part in np.array_split(z.ravel(), np.clip(z.size // _STRETCH_SAMPLES, 1, _STRETCHES)):
        if _turned(part - part.mean(), modulation):
            return True
    return _turned(z.ravel() - z.mean(), modulation)


def _turned(z: np.ndarray, modulation: Modulation) -> bool:
    square, power = z**2, np.abs(z) ** 2
    c40 = square**2 - 6 * square.mean() * square + 3 * square.mean() ** 2
    c42 = power**2 - 4 * power.mean() * power + 2 * power.mean() ** 2
    c42 -= 2 * (square.mean().conjugate() * square).real - abs(square.mean()) ** 2
    # Each sample's share of the cumulants, so that their spread gives the standard error.
    excesses = [c40.real - math.cos(4 * _MOST_PHASE) * c42]
    if modulation.bits > 1:  # its outer levels bear a smaller turn, which only a sine shows
        most = math.sin(4 * _MOST_PHASE / (2**modulation.bits - 1))
        excesses += [side * c40.imag + most * c42 for side in (-1, 1)]
    floor = 1e-9 * power.mean() ** 2
    return any(each.mean() > _CHANCE * each.std() / math.sqrt(z.size) + floor for each in excesses)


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


def amplitude(values: Float64, modulation: Modulation) -> tuple[float, float]:
    """The likeliest gain on a rail's levels in Gaussian noise, and its relative standard error."""
    gain, noise, _ = _mixture(values, modulation)
    ratio = noise / gain**2
    return gain, math.sqrt(ratio / values.size) * (1 + 2 * ratio / modulation.step**2)


def likelier(values: Float64, modulation: Modulation) -> Modulation | None:
    """A constellation with another number of levels that clearly fits better."""
    fits = {each: _mixture(values, each)[2] for each in (Modulation(2, n) for n in range(1, 5))}
    best = max(fits, key=fits.__getitem__)
    lead = fits[best] - fits[Modulation(2, modulation.bits)]
    return best if lead > 0.02 + _CHANCE**2 / values.size else None


def _mixture(values: Float64, modulation: Modulation) -> tuple[float, float, float]:
    """The gain, the noise variance and the mean log likelihood, by expectation maximisation."""
    levels, power = modulation.levels[:, None], np.mean(values**2)
    counts, edges = np.histogram(np.abs(values), _BINS)
    x, shares = (edges[:-1] + edges[1:]) / 2, counts / values.size
    gain = math.sqrt(power) * np.clip(kurtosis(values) / (np.mean(levels**4) - 3), 0.05, 1) ** 0.25
    noise = max(power - gain**2, 0.05 * modulation.step**2 * power)
    for _ in range(30):
        logs = -((x - gain * levels) ** 2) / (2 * noise)
        chances = scipy.special.softmax(logs, axis=0) * shares
        gain = (chances * levels * x).sum() / (chances * levels**2).sum()
        noise = max((chances * (x - gain * levels) ** 2).sum(), 1e-7 * power)
    logs = scipy.special.logsumexp(-((x - gain * levels) ** 2) / (2 * noise), axis=0)
    return float(gain), float(noise), float(logs @ shares - np.log(len(levels) * noise**0.5))


def likeness(received: Float64, decode: Callable[[Float64], Float64]) -> tuple[float, float]:
    """How closely blocks point at their decoded codewords: the mean cosine, and its error."""
    scaled = received / np.sqrt(np.mean(received**2))
    words = decode(scaled)
    heard = scaled[:, : words.shape[1]]
    sizes = np.linalg.norm(heard, axis=1) * np.linalg.norm(words, axis=1)
    cosines = (heard * words).sum(axis=1) / sizes.clip(1e-30)
    return float(cosines.mean()), float(max(cosines.std(), 0.05) / math.sqrt(len(cosines)))
