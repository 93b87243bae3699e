"""The linear MMSE equaliser for FTN."""

from typing import TYPE_CHECKING

import numpy as np
import scipy

from kan2c.radio.link import wrapped
from kan2c.support.arrays import Float32, Float64

if TYPE_CHECKING:
    from kan2c.radio.ftn import FtnLink

_REACH = 512  # symbols on each side of the window whose interference is counted


def mmse_taps(link: FtnLink, ebn0_db: float, length: int = 65, doubt: float = 1) -> Float64:
    """Weights on a window of samples, oldest first, that estimate its middle symbol.

    `doubt` is the variance of the other symbols, which is less once they are partly cancelled.
    """
    places = np.arange(length) - length // 2
    mixing = link.taps(places[:, None] - np.arange(-length - _REACH, length + _REACH))
    colour = link.taps(places[:, None] - places) if link.noise == "coloured" else np.eye(length)
    own = (1 - doubt) * np.outer(link.taps(places), link.taps(places))
    covariance = doubt * mixing @ mixing.T + own + link.noise_variance(ebn0_db) * colour
    # Below a tau of 1 / (1 + roll-off), part of the band is empty and the matrix is singular.
    return np.asarray(scipy.linalg.lstsq(covariance, link.taps(places), cond=1e-9)[0])


def equalise(link: FtnLink, ebn0_db: float, samples: Float32) -> Float32:
    taps = mmse_taps(link, ebn0_db).astype(np.float32)
    return np.correlate(wrapped(samples, len(taps) // 2, len(taps) // 2), taps)


def estimates(link: FtnLink, ebn0_db: float, samples: Float32) -> tuple[Float32, float]:
    """The equalised samples with a symbol's own tap at 1, and the variance of their errors."""
    taps = mmse_taps(link, ebn0_db)
    own = float(taps @ link.taps(np.arange(len(taps)) - len(taps) // 2))
    return equalise(link, ebn0_db, samples) / own, 1 / own - 1
