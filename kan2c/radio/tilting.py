"""Importance sampling: noise tilted towards errors, with weights that undo the tilt.

Some of the noise is always left alone, which bounds the weights. So an estimate is unbiased for
any receiver, and precise for one that errs roughly where a good one would.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kan2c.radio.link import Trials, padded_for, wrapped
from kan2c.support.arrays import Float32

if TYPE_CHECKING:
    from kan2c.radio.blocks import BlockLink
    from kan2c.radio.ftn import FtnLink

# How far the noise moves the decided symbol towards a boundary, each equally often.
_FADES = np.array([0, 0, 0.6, 0.8, 0.9, 1.0, 1.0, 1.0])
_UNTILTED = 0.125
_TILE_VALUES = 1 << 18


def symbols(
    link: FtnLink, window: int, delay: int, rng: np.random.Generator, ebn0_db: float, count: int
) -> Trials:
    seed = rng.integers(2**63)
    (bits, heard), (_, clean) = (
        link.transmit(np.random.default_rng(seed), level, count) for level in (ebn0_db, np.inf)
    )
    sent, fades, step = (
        link.constellation.amplitudes(bits),
        rng.choice(_FADES, count),
        link.constellation.step,
    )
    is_outer = np.abs(sent) > link.constellation.levels.max() - step
    # The side that the noise moves away from. An outer level has only one boundary.
    signs = np.where(is_outer, np.sign(sent), rng.choice([-1, 1], count))
    pulse = link.taps(np.arange(window) - (window - 1 - delay))
    # The likelihood of a fade depends on one number: the noise's share of that pulse.
    share, variance = heard - clean, link.noise_variance(ebn0_db)
    if link.noise == "white":
        share = np.correlate(wrapped(share, window - 1 - delay, delay), pulse) / (pulse @ pulse)
        variance /= float(pulse @ pulse)
    along, variance = signs * share / step - fades, variance / step**2
    with np.errstate(over="ignore"):
        ratios = sum(
            np.exp(-_FADES * (side[:, None] + _FADES / 2) / variance) / 2
            for side in (along, np.where(is_outer, along, -along))
        )
    windows = sliding_window_view(padded_for(heard, window, delay), window)
    faded = (windows - np.outer(signs * fades * step, pulse)).astype(np.float32)
    return Trials(bits, 1 / np.mean(ratios, axis=1), lambda _: faded)


def blocks(
    link: BlockLink, codebook: Float32, rng: np.random.Generator, ebn0_db: float, count: int
) -> Trials:
    """The noise goes halfway to a rival, picked by Chernoff's bound on mistaking the two."""
    variance = link.noise_variance(ebn0_db)
    messages = rng.integers(len(codebook), size=count)
    gain, noise = link.gain_and_noise(rng, variance, count)
    # Gain over the variance of the noise that the decoder sees.
    is_matched = link.csi or link.channel == "awgn"
    trust = 2 / (np.full_like(gain, variance) if is_matched else (1 - gain).clip(1e-6))
    columns = np.vstack([codebook.T, codebook.T**2, np.ones((1, len(codebook)), np.float32)])

    def summed(linear: np.ndarray, square: np.ndarray, sent: Float32) -> Float32:
        """(trials, rivals): the sum of linear d + square d^2, where d is rival - sent."""
        own = (sent * (square * sent - linear)).sum(axis=1)
        return np.asarray(np.column_stack([linear - 2 * square * sent, square, own]) @ columns)

    weights = np.empty(count)
    step = max(1, _TILE_VALUES // len(codebook))
    for first in range(0, count, step):
        tile = slice(first, first + step)
        sent, square = codebook[messages[tile]], -trust[tile] * gain[tile] / 8
        itself = np.arange(len(sent)), messages[tile]
        exponents = summed(0 * square, square, sent)
        exponents[itself] = -np.inf
        nearest = exponents.max(axis=1, keepdims=True)
        odds = _exp(exponents - nearest).cumsum(axis=1)
        picks = rng.random((len(sent), 1), np.float32) * odds[:, -1:]
        rivals = codebook[(odds >= picks).argmax(axis=1)]
        moved = rng.random((len(sent), 1)) >= _UNTILTED
        noise[tile] += moved * gain[tile] * (rivals - sent) / 2
        exponents = summed(trust[tile] * noise[tile] / 2, 2 * square, sent) - nearest
        exponents[itself] = -np.inf
        ratios = _exp(exponents).sum(axis=1) / odds[:, -1]
        weights[tile] = 1 / (_UNTILTED + (1 - _UNTILTED) * ratios)
    return Trials(messages, weights, lambda own: link.heard(gain, noise, np.asarray(own)[messages]))


def _exp(exponents: Float32) -> Float32:
    """In place, and clear of overflow and of slow subnormals."""
    return np.exp(exponents.clip(-60, 60, out=exponents), out=exponents)
