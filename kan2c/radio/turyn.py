"""The Golay code as Turyn built it, which gives it a small trellis.

A word is three octets (a + x, a + b + x, b + x), where a and b are words of one (8,4) Hamming code
and x of another. For each of the eight x, a and b make a trellis of eight states.
"""

import functools
import itertools

import numpy as np

from kan2c.support.arrays import Indices

_ONES = 0xFF
_HAMMING = (0x0F, 0x33, 0x55)  # with the word of ones
_OTHER_HAMMING = (0x17, 0x2D, 0x4E)  # which shares only that word with it

# A word for each bit of a message, lowest first.
GENERATOR = (
    *(a << 8 | a for a in _HAMMING),
    _ONES,
    *(b << 16 | b << 8 for b in _HAMMING),
    _ONES << 8,
    _ONES << 16,
    *(x << 16 | x << 8 | x for x in _OTHER_HAMMING),
)
STATE_BITS = 3
# Each octet in two groups. Halves that are not words of the code spread a near neighbour over more
# groups, and so over more fading gains. These were the best of 24 random splits.
GROUPS = (
    (12, 14, 8, 11),
    (13, 15, 10, 9),
    (6, 0, 4, 7),
    (1, 5, 3, 2),
    (20, 16, 23, 22),
    (19, 18, 17, 21),
)


@functools.cache
def labels() -> Indices:
    """(4096, 6): each message's four bits in each group."""
    bits = np.arange(1 << len(GENERATOR))[:, None] >> np.arange(len(GENERATOR)) & 1
    words = np.bitwise_xor.reduce(bits * GENERATOR, axis=1)
    found = (words[:, None, None] >> np.array(GROUPS) & 1) @ (1 << np.arange(4))
    # Each x starts from a word whose labels are zero in two groups. A decoder then reads those at
    # the same places for every x.
    cosets = found.reshape(8, -1, len(GROUPS))
    pairs = ([*pair] for pair in itertools.combinations(range(len(GROUPS)), 2))
    are_zero = (~cosets[..., pair].any(axis=2) for pair in pairs)
    firsts = next(each for each in are_zero if each.any(axis=1).all()).argmax(axis=1)
    return np.asarray(cosets[0] ^ cosets[np.arange(8), firsts, None]).reshape(found.shape)
