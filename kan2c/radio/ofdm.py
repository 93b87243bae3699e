"""The OFDM chain in the time domain."""

import numpy as np


def through_multipath(
    symbols: np.ndarray, taps: np.ndarray, prefix: int, noise: np.ndarray
) -> np.ndarray:
    """IFFT, cyclic prefix, multipath, noise and FFT, for (blocks, subcarriers) symbols.

    With a prefix of at least len(taps) - 1, each subcarrier is multiplied by the taps' DFT.
    `noise` falls on the samples that the receiver keeps.
    """
    samples = np.fft.ifft(symbols, norm="ortho")
    sent = np.pad(samples, [(0, 0), (prefix, 0)], mode="wrap")
    heard = np.zeros_like(sent)
    for delay, tap in enumerate(taps.T):
        heard[:, delay:] += tap[:, None] * sent[:, : sent.shape[1] - delay]
    return np.fft.fft(heard[:, prefix:] + noise, norm="ortho")
