"""The constants of a receiver: what turns a detector of one rail into one of complex samples.

Its arithmetic is integer around a detector of any precision, so no sum has an order to keep.
docs/links.md describes the method.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kan2c.support.arrays import Int32
from kan2c.support.limits import FEWEST_PILOTS, MOST_PILOTS
from kan2c.toolchain.receiver import SAMPLE_LEVEL


@dataclass(frozen=True, eq=False)
class FrontEnd:
    """Turns the carrier back, and filters the samples into the link that the detector knows."""

    first_gains: tuple[int, int]  # in Q16 for a mean |I| + |Q| of 1, on one rail and on two
    input_shift: int  # from a filter's sum to the detector's input
    solver: Int32  # (taps, taps) in Q10: from correlations with the symbols to errors of taps
    correlation_scale: int  # a product of a residual and a symbol, in Q38
    carriers: tuple[int, int]  # what a block's lock statistic should be, on one rail and on two
    first_gear: int  # 1 halves the phase loop's bandwidth, for a detector with a long delay
    gears: tuple[int, ...]  # above each of these noise variances, the phase loop is half as wide
    faded_power: int  # of a block on one rail; below it, nothing is tracked
    noisiest: int  # the largest residual of pilots that counts as a lock

    FEWEST_PILOTS: ClassVar = FEWEST_PILOTS
    MOST_PILOTS: ClassVar = MOST_PILOTS
    PASSES: ClassVar = 16  # over the pilots, at most
    CAUTION: ClassVar = 128  # on so many pilots, a pass takes half a step
    SETTLED: ClassVar = 100  # in Q16: a pass that moves no tap by more is the last
    # The loops' gains, for a block. The phase loop's bandwidth is 1/400 of the symbol rate.
    PHASE_GAIN: ClassVar = round(2**16 / (2 * np.pi) * 3 / 8)
    FREQUENCY_GAIN: ClassVar = round(2**16 / (2 * np.pi) / 32 / 64)
    SLOPE_GAIN: ClassVar = round(2 * 2**16 / (2 * np.pi) / 64)
    GAIN_SHIFT: ClassVar = 3
    UPDATE_BLOCKS: ClassVar = 8  # between two updates of the taps
    MOST_UPDATES: ClassVar = 16  # that the taps average over
    GEAR_UPDATES: ClassVar = 4  # before each narrowing of the phase loop
    MOST_NOISE: ClassVar = (
        1 << 16
    )  # that the taps allow for; with more, their steps could overshoot
    LOCK_SHIFT: ClassVar = 5  # the lock statistic averages over 32 blocks
    COSINE: ClassVar = (25728, 10520, 1177)  # sin(pi t / 2) = t (a - t^2 (b - c t^2)), in Q14

    @property
    def taps(self) -> int:
        return len(self.solver)

    @property
    def reach(self) -> int:
        return self.taps // 2


@dataclass(frozen=True, eq=False)
class Receiver:
    """The residual is a detector's input, less the signal that its decisions would have made."""

    bits: int  # in a symbol of one rail
    delay: int  # of the detector
    residual_unit: float  # its level 1, from 2^9 to 2^10
    heard_shift: int  # to the left: from the detector's input to 16 residual units
    pulse: Int32  # g times the constellation's step, in 16 residual units
    # A row for each noise level: the mean squared residual, the noise variance in Q20, and the
    # scale of each bit's ratios. With a front end, also the bias of each lag's correlation in Q16.
    levels: Int32
    first_residual: int  # that is assumed until one has been measured
    ratio_shift: int  # brings a detector's integer ratio within 16 bits
    scale_shift: int  # the fraction bits of a scale
    front_end: FrontEnd | None

    BLOCK: ClassVar = 64  # symbols
    LARGEST_RESIDUAL: ClassVar = 2048
    NOISE_SYMBOLS: ClassVar = 1024  # that the residual is averaged over
    FIRST_WEIGHT: ClassVar = 2  # of the first residual, in symbols
    NOISE_ONE: ClassVar = 1 << 20
    SOFT_ONE: ClassVar = 256
    SAMPLE_LEVEL: ClassVar = SAMPLE_LEVEL

    @property
    def variance_scale(self) -> int:
        """From a mean squared residual to a variance, in Q16."""
        return round(self.NOISE_ONE * 2**16 / self.residual_unit**2)

    @property
    def margin(self) -> int:
        """The symbols on either side of a sample that its residual and correlations need."""
        return max(len(self.pulse) // 2, self.front_end.reach if self.front_end else 0)

    @property
    def longest_delay(self) -> int:
        return self.BLOCK + self.delay + (self.front_end.reach if self.front_end else 0)
