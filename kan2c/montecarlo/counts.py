"""Error counts, and the confidence intervals that they give."""

from dataclasses import astuple, dataclass

import numpy as np
from scipy.special import betaincinv

Interval = tuple[float, float]
_TAIL = 0.025  # on each side, for 95%


@dataclass(frozen=True)
class Counts:
    """A frame is a code's block, or a run of a detector's symbols. Frames are independent."""

    frames: int = 0
    frame_errors: int = 0
    bits: int = 0
    bit_errors: int = 0
    squared_bit_errors: int = 0  # summed over frames

    @classmethod
    def of(cls, errors_by_frame: np.ndarray, bits: int) -> Counts:
        wrong = errors_by_frame[errors_by_frame > 0].astype(np.int64)
        return cls(len(errors_by_frame), len(wrong), bits, int(wrong.sum()), int(wrong @ wrong))

    def __add__(self, other: Counts) -> Counts:
        return Counts(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def frame_interval(self) -> Interval:
        return _clopper_pearson(self.frame_errors, self.frames)

    def bit_interval(self, longest_burst: int) -> Interval:
        """Errors come in bursts, so the counts are first divided by the variance that this adds.

        A few bursts say little of how long one can be. So, as in Fay and Feuer's interval for
        weighted counts, the upper end allows for one more of `longest_burst` errors.
        """
        errors, squares = self.bit_errors, self.squared_bit_errors
        low = 0.0
        if errors:
            burst = self._burst(errors, squares)
            low = _clopper_pearson(errors / burst, self.bits / burst)[0]
        unseen = max(longest_burst, self._burst(errors, squares) if errors else 1)
        burst = self._burst(errors + unseen, squares + unseen**2)
        high = _clopper_pearson(max(0, (errors + unseen) / burst - 1), self.bits / burst)[1]
        return low, high

    def _burst(self, errors: float, squares: float) -> float:
        """The variance of the count, over that of as many independent errors."""
        spread = squares / errors - errors / self.frames
        return max(1.0, spread / max(0.5, 1 - errors / self.bits))


def _clopper_pearson(errors: float, trials: float) -> Interval:
    low = betaincinv(errors, trials - errors + 1, _TAIL) if errors else 0
    high = betaincinv(errors + 1, trials - errors, 1 - _TAIL) if errors < trials else 1
    return float(low), float(high)
