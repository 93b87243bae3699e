"""Error rates in closed form."""

import math

import numpy as np

from kan2c.radio import golay
from kan2c.radio.modulation import Modulation


def _tail(x: float) -> float:
    """The Gaussian Q function."""
    return math.erfc(x / math.sqrt(2)) / 2


def bpsk_ber(ebn0_db: float) -> float:
    """Uncoded BPSK or QPSK on AWGN. With coloured noise, no FTN detector does better."""
    return _tail(math.sqrt(2 * 10 ** (ebn0_db / 10)))


def qam_ber(modulation: Modulation, variance: float) -> float:
    """Of the nearest level on a rail with noise of this variance, and no interference."""
    order = modulation.levels.argsort()
    levels, labels = modulation.levels[order], modulation.labels[order]
    gaps = np.abs(levels - levels[:, None])
    tails = np.vectorize(lambda distance: _tail(distance / math.sqrt(variance)))
    chances = tails(gaps - modulation.step)
    chances[:, 1:-1] -= tails(gaps[:, 1:-1] + modulation.step)
    return float((chances * (labels != labels[:, None]).mean(axis=2)).sum() / len(levels))


def rayleigh_bpsk_ber(ebn0_db: float) -> float:
    ratio = 10 ** (ebn0_db / 10)
    return (1 - math.sqrt(ratio / (1 + ratio))) / 2


def golay_union_bler(ebn0_db: float) -> float:
    """An upper bound for maximum-likelihood decoding on AWGN."""
    counts = np.bincount(golay.codewords().sum(axis=1, dtype=np.intp)).tolist()
    ratio = 10 ** (ebn0_db / 10)
    return float(min(1, sum(n * _tail(math.sqrt(w * ratio)) for w, n in enumerate(counts) if w)))
