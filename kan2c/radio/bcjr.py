"""The BCJR detector for FTN, on a shortened channel, vectorised over pieces of the stream."""

from typing import TYPE_CHECKING

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from kan2c.radio.link import wrapped
from kan2c.radio.shortening import shortening
from kan2c.support.arrays import Float32, Float64

if TYPE_CHECKING:
    from kan2c.radio.ftn import FtnLink

_PIECE, _WARM_UP = 256, 32  # symbols that a lane decides, and reads on each side of them
_VALUES_PER_STEP = 1 << 14  # states times lanes
_FILTER_REACH = 64


def _correlation(link: FtnLink) -> Float64:
    """The response, from lag 0, after the filter that matches the noise."""
    if link.noise == "coloured":
        return link.taps(np.arange(2 * _FILTER_REACH + 1))
    taps = link.taps(np.arange(-_FILTER_REACH, _FILTER_REACH + 1))
    return np.correlate(taps, taps, "full")[2 * _FILTER_REACH :]


def most_memory(link: FtnLink) -> int:
    """In symbols: 1,024 states, or for QAM 4,096."""
    return 10 if link.bits == 1 else 12 // link.bits


def reach(link: FtnLink) -> int:
    """The lags beyond which interference has under 5e-5 of a symbol's energy."""
    left_out = 2 * (_correlation(link)[:0:-1] ** 2).cumsum()[::-1]
    return int((left_out >= 5e-5).sum())


def default_memory(link: FtnLink) -> int:
    return int(np.clip(reach(link), 1, most_memory(link)))


def log_ratios(link: FtnLink, ebn0_db: float, samples: Float32, memory: int = 0) -> Float32:
    """log P(bit 0) / P(bit 1) for a block from `link.transmit`, on 2^memory states."""
    count, memory = len(samples), memory or default_memory(link)
    design = shortening(link, ebn0_db, memory)
    precision = 1 / design.variance
    samples, terms = design.filtered(samples), design.interference * precision
    before, bit = np.divmod(np.arange(2 << memory), 2)
    after = (2 * before + bit) % 2**memory
    branches = scipy.sparse.csr_array((np.exp((2 * bit - 1) * terms[before]), (after, before)))

    padded = wrapped(samples, _WARM_UP, _WARM_UP + -count % _PIECE)
    pieces = sliding_window_view(padded, _PIECE + 2 * _WARM_UP)[::_PIECE]
    lanes = max(1, _VALUES_PER_STEP >> memory)
    ratios = [
        _forward_backward(pieces[first : first + lanes].T * np.float64(precision), branches)
        for first in range(0, len(pieces), lanes)
    ]
    return np.concatenate(ratios, dtype=np.float32).ravel()[:count]


def _forward_backward(evidence: Float64, branches: scipy.sparse.csr_array) -> Float64:
    """(steps, lanes) of r / sigma^2 to (lanes, _PIECE). `branches` is [next state, state]."""
    steps, lanes = evidence.shape
    likelihoods = np.empty((steps, 2, lanes))
    np.exp(np.ascontiguousarray(evidence).clip(-250, 250), out=likelihoods[:, 0])
    np.reciprocal(likelihoods[:, 0], out=likelihoods[:, 1])
    ones, reverse = np.ones(branches.shape[0]), branches.T.tocsr()

    def weigh(state: Float64, step: int, out: Float64) -> Float64:
        """By the likelihood of each state's newest bit, keeping the total near 1."""
        factors = (likelihoods[step] / (ones @ state)).ravel()
        np.multiply(state.reshape(-1, 2 * lanes), factors, out=out.reshape(-1, 2 * lanes))
        return out

    forward = np.empty((_PIECE, len(ones), lanes))
    state = np.ones((len(ones), lanes))
    for step in range(_WARM_UP + _PIECE):
        state = weigh(branches @ state, step, forward[max(0, step - _WARM_UP)])

    posterior = np.empty((_PIECE, 2 * lanes))
    state = np.ones((len(ones), lanes))
    for step in range(steps - 1, _WARM_UP - 1, -1):
        if step < _WARM_UP + _PIECE:
            joint = forward[step - _WARM_UP]
            joint *= state
            posterior[step - _WARM_UP] = ones[: len(ones) // 2] @ joint.reshape(-1, 2 * lanes)
        state = reverse @ weigh(state, step, state)
    logs = np.log(np.maximum(posterior, 1e-300))
    return np.asarray(logs[:, :lanes] - logs[:, lanes:]).T
