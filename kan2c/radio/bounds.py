"""Error rates in closed form."""

import math

import numpy as np

from kan2c.radio import golay


def _tail(x: float) -> float:
    """The Gaussian Q function."""
    return math.erfc(x / math.sqrt(2)) / 2


def bpsk_ber(ebn0_db: float) -> float:
    """Uncoded BPSK or QPSK on AWGN. With coloured noise, no FTN detector does better."""
    return _tail(math.sqrt(2 * 10 ** (ebn0_db / 10)))


def rayleigh_bpsk_ber(ebn0_db: float) -> float:
    ratio = 10 ** (ebn0_db / 10)
    return (1 - math.sqrt(ratio / (1 + ratio))) / 2


def golay_union_bler(ebn0_db: float) -> float:
    """An upper bound for maximum-likelihood decoding on AWGN."""
    counts = np.bincount(golay.codewords().sum(axis=1, dtype=np.intp)).tolist()
    ratio = 10 ** (ebn0_db / 10)
    return float(min(1, sum(n * _tail(math.sqrt(w * ratio)) for w, n in enumerate(counts) if w)))
