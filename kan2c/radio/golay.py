"""The extended Golay (24,12) code on QPSK, decoded by correlation with every codeword."""

import functools

import numpy as np

from kan2c.support.arrays import Bits, Float32

_GENERATOR = 0b110001110101  # x^11 + x^10 + x^6 + x^5 + x^4 + x^2 + 1
_TILE_BLOCKS = 64  # their scores stay in the cache


def codewords() -> Bits:
    """(4096, 24), systematic: message m is its first twelve bits, most significant first."""
    shifted = np.arange(4096) << 11
    remainder = shifted.copy()
    for power in range(22, 10, -1):
        remainder ^= (remainder >> power & 1) * (_GENERATOR << power - 11)
    bits = (shifted | remainder)[:, None] >> np.arange(22, -1, -1) & 1
    return np.column_stack([bits, bits.sum(axis=1) % 2]).astype(np.uint8)


@functools.cache
def codebook() -> Float32:
    return np.asarray((1 - 2.0 * codewords()) * 0.5**0.5, np.float32)


def decode(received: Float32) -> np.ndarray:
    """Maximum likelihood on AWGN, and in fading if given conj(h) y."""
    columns = np.ascontiguousarray(codebook().T)
    messages = np.empty(len(received), np.uint32)
    for first in range(0, len(received), _TILE_BLOCKS):
        tile = slice(first, first + _TILE_BLOCKS)
        messages[tile] = (received[tile] @ columns).argmax(axis=1)
    return messages
