"""Elementary functions from the primitives alone, since libm and NumPy round differently.

Each polynomial is a minimax fit on the range given beside it. The tests state each accuracy.
"""

import math

import numpy as np

from kan2c.program.arithmetic import (
    Value,
    clamp,
    exponent,
    horner,
    if_less,
    mantissa,
    sqrt,
    to_exponent,
)

# Adding this leaves no bits for a fraction, so it rounds to an integer held in the lowest bits.
_ROUNDER = 1.5 * 2**23
_LARGEST = float(np.finfo(np.float32).max)
# Pi in parts so short that their products with a multiple below 2^15 are exact.
_PI_PARTS = tuple(map(float.fromhex, ("0x1.92p+1", "0x1.fp-11", "0x1.6ap-16", "0x1.110b46p-25")))

_EXP2 = (1.0, 0.693147, 0.24022242, 0.055507336, 0.009671513, 0.0013264727)  # |f| <= 1/2
_EXP2_RATIO = (25.039127, 8.677846)  # 2^f = (a + f^2 + b f) / (a + f^2 - b f), |f| <= 1/2
_SIN = (-0.16666658, 0.008333011, -0.00019805404, 2.5962695e-06)  # |x| <= 1.62
_TANH = (-0.33333144, 0.13325879, -0.053045493, 0.017241491)  # |x| <= 1/2
_ATANH = (0.33333406, 0.19986354, 0.15003324)  # |x| <= 0.18
_ATAN = (  # |x| <= 1
    *(-0.33333153, 0.19993773, -0.14211056, 0.106660046),
    *(-0.07552215, 0.043211862, -0.016367929, 0.0029206923),
)
# erfc(x) exp(x^2) / t in t = 1 / (1 + x / 2), for x >= 0
_ERFC = (0.26403728, 0.42422548, -0.20300397, 0.88229686, -0.4294112, 0.06185545)


def _odd_series(x: Value, coefficients: tuple[float, ...]) -> Value:
    """x + c0 x^3 + c1 x^5 + ..."""
    square = (x * x).called("square")
    return x + x * square * horner(square, coefficients)


def _with_sign(magnitude: Value, x: Value) -> Value:
    return if_less(x, 0, -magnitude, magnitude)


def _round(x: Value) -> Value:
    return (x + _ROUNDER) - _ROUNDER


def _in_octaves(x: Value) -> Value:
    return clamp(x * math.log2(math.e), -127, 128).called("octaves")


def _split(power: Value) -> tuple[Value, Value]:
    """A power of two and an f within 1/2 of zero, such that 2^power is that times 2^f."""
    biased = (power + (_ROUNDER + 127)).called("biased")
    fraction = (power - (biased - (_ROUNDER + 127))).called("fraction")
    return to_exponent(biased).called("power"), fraction


def exp(x: Value) -> Value:
    """Zero below -87.7, and infinite above 88.4."""
    return exp2_within(_in_octaves(x))


def exp2_within(x: Value) -> Value:
    """2^x, for an x that is known to lie from -127 to 128."""
    power, fraction = _split(x)
    return power * horner(fraction, _EXP2)


def sigmoid(x: Value) -> Value:
    """1 / (1 + exp(-x)). A division is needed anyway, so 2^f is a ratio, which is shorter."""
    power, fraction = _split(_in_octaves(-x))
    even = (fraction * fraction + _EXP2_RATIO[0]).called("even")
    odd = (fraction * _EXP2_RATIO[1]).called("odd")
    below = (even - odd).called("below")
    return below / (below + power * (even + odd))


def log(x: Value) -> Value:
    subnormal = 2.0**-126
    normal = if_less(x, subnormal, x * 2.0**24, x)
    power = exponent(normal) - if_less(x, subnormal, 127 + 24, 127)
    raw = mantissa(normal).called("mantissa")
    centred = if_less(math.sqrt(2), raw, raw * 0.5, raw)  # round 1, where the series holds
    power = if_less(math.sqrt(2), raw, power + 1, power)
    finite = power * math.log(2) + 2 * _odd_series((centred - 1) / (centred + 1), _ATANH)
    # The last term is -inf at zero and NaN below it.
    return if_less(0, x, if_less(_LARGEST, x, x, finite), -1 / abs(sqrt(x)))


def _sine_from(x: Value, half_turns: Value, parity_of: Value) -> Value:
    """sin(x - half_turns pi), negated where `parity_of` is odd."""
    for part in _PI_PARTS:
        x = x - half_turns * part
    odd = parity_of - 2 * _round(parity_of * 0.5)
    reduced = clamp(x, -1.62, 1.62).called("reduced")  # even where reduction has no bits left
    sine = _odd_series(reduced, _SIN).called("sine")
    return if_less(0.5, abs(odd), -sine, sine)


def sin(x: Value) -> Value:
    turns = _round(x * (1 / math.pi)).called("half_turns")
    return _sine_from(x, turns, turns)


def cos(x: Value) -> Value:
    turns = _round(x * (1 / math.pi) + 0.5).called("half_turns")
    return _sine_from(x, turns - 0.5, turns)


def tan(x: Value) -> Value:
    return sin(x) / cos(x)


def tanh(x: Value) -> Value:
    large = 1 - 2 / (exp(x + x) + 1)
    return if_less(abs(x), 0.5, _odd_series(x, _TANH), large)


def atanh(x: Value) -> Value:
    return if_less(abs(x), 0.18, _odd_series(x, _ATANH), log((1 + x) / (1 - x)) * 0.5)


def atan(x: Value) -> Value:
    size = abs(x)
    angle = _odd_series(if_less(1, size, 1 / size, size), _ATAN)
    return _with_sign(if_less(1, size, math.pi / 2 - angle, angle), x)


def asin(x: Value) -> Value:
    return atan(x / sqrt((1 - x) * (1 + x)))


def acos(x: Value) -> Value:
    return 2 * atan(sqrt((1 - x) / (1 + x)))


def erf(x: Value) -> Value:
    """Accurate in absolute terms, which is what GELU needs."""
    t = 1 / (1 + abs(x) * 0.5)
    return _with_sign(1 - t * horner(t, _ERFC) * exp(-(x * x)), x)


def sign(x: Value) -> Value:
    return if_less(0, x, 1, if_less(x, 0, -1, x))
