"""The range of an integer program's inputs, and the rows that it is fitted to and judged on."""

from dataclasses import dataclass

import numpy as np

from kan2c.budget import samples
from kan2c.budget.inputs import Inputs, widened
from kan2c.budget.judges import Rows
from kan2c.ir.model import Model
from kan2c.lower.integer.words import Span
from kan2c.radio.seeds import Purpose, stream
from kan2c.support.arrays import Float64

# Of the data's range on each side, since new data goes further. int16 can spare a whole bit.
_MARGINS = {"int16": 0.5, "int8": 0.05}
_CLIPPED = 1e-5  # of a channel's values
_LOWEST, _HIGHEST = 128, 127  # the sizes of int8's ends
_MADE_UP_ROWS = 2048  # to judge on, where real ones are fewer
_SURPRISES = 0.01  # the share of resting values that are woken in a made-up row


@dataclass(frozen=True)
class Calibration:
    inputs: Inputs
    margin: float  # beyond real rows, for inputs and for hidden values
    everywhere: bool  # the budget holds all over the span, not only on typical rows
    wakes: bool = False  # columns that rest in the data may move
    strays: bool = True  # made-up rows may leave the data's own range

    @property
    def model(self) -> Model:
        return self.inputs.model

    @property
    def span(self) -> Span:
        low, high = self._ends()
        if scales := self.model.task.scales:
            return _around_zero(self.model, np.maximum(-low, high).reshape(scales, -1))
        # A constant column still needs steps that float32 can resolve.
        half = np.maximum((high - low) / 2, 2e-3 * np.abs(low) * (low == high) + 1e-4 * np.abs(low))
        half = np.where(half > 1e-25, half, 1e-6)
        step = 2 * half / (_LOWEST + _HIGHEST)
        return Span(_single((low + high + step) / 2), _single(_LOWEST * step))

    def _ends(self) -> Float64:
        inputs = self.inputs
        if inputs.stated is not None:
            return inputs.stated
        if inputs.rows is not None:
            return widened(self._awake() if self.wakes else inputs.rows, self.margin)
        heard = inputs.draw((1 << 22) // self.model.network.inputs, Purpose.FITTING)
        size = np.quantile(np.abs(heard), 1 - _CLIPPED)
        return np.outer([-size, size], np.ones(heard.shape[1]))

    def _awake(self) -> Float64:
        """(2, inputs). A column that mostly rests at one value may go as far as others like it.

        A few images do not show how bright a pixel near the border can be.
        """
        assert self.inputs.rows is not None
        ends, (rests, is_resting) = widened(self.inputs.rows, 0), self._resting()
        for rest in np.unique(rests[is_resting]):
            alike = is_resting & (rests == rest)
            if (moving := alike & (ends[0] < ends[1])).any():
                low = np.quantile(ends[0, moving], 0.5, method="higher")
                high = np.quantile(ends[1, moving], 0.5, method="lower")
                ends[:, alike] = [ends[0, alike].clip(max=low), ends[1, alike].clip(min=high)]
        return ends

    def _resting(self) -> tuple[Float64, np.ndarray]:
        rests = np.median(self.inputs.sample, axis=0)
        return rests, (self.inputs.sample == rests).mean(axis=0) > 0.5

    def rows(self, purpose: Purpose) -> list[Rows]:
        """Typical rows and then, where the budget holds there too, rows from all over the span."""
        inputs, count, rng = self.inputs, samples.rows_for(self.model), stream(0, purpose, 1)
        is_made_up = purpose != Purpose.FITTING and inputs.held_out < _MADE_UP_ROWS
        typical = min(count, _MADE_UP_ROWS if is_made_up else count)
        x = inputs.draw(typical, purpose, margin=self.margin * self.strays)
        if self.wakes:
            woken = self._resting()[1] & (rng.random(x.shape) < _SURPRISES)
            woken[: len(x) // 2] = False
            low, high = self._awake()
            x = np.where(woken, rng.uniform(low, high, x.shape), x)
        sets = [Rows(x, self.output_ranges, is_made_up)]
        if inputs.rows is not None and purpose != Purpose.FITTING:
            sets.append(Rows(inputs.sample))
        if self.everywhere:
            span = self.span
            sets.append(Rows(span.centre + span.half * rng.uniform(-1, 1, (count, x.shape[1]))))
        return sets

    @property
    def output_ranges(self) -> Float64 | None:
        return None if self.inputs.rows is None else np.ptp(self.inputs.outputs, axis=0)

    def reaches(self) -> list[tuple[Float64, float]]:
        """Rows whose hidden values must fit too, each set with a margin."""
        if self.inputs.rows is not None:
            return [(self.inputs.sample, self.margin)]
        if not self.everywhere:
            return []
        # Real inputs move together. Independent ones average out, and so reach much less far.
        span, rng = self.span, stream(0, Purpose.FITTING, 2)
        shape = min(2048, samples.rows_for(self.model)), len(span.half)
        is_high = rng.random(shape) < rng.beta(0.5, 0.5, (shape[0], 1))
        return [(span.centre + span.half * (2 * is_high - 1) * rng.uniform(size=shape) ** 0.3, 0)]


def calibrations(inputs: Inputs, precision: str) -> list[Calibration]:
    """From the most demanding on. Far from its data, a model can be too steep for integers."""
    anywhere = not inputs.model.link
    if inputs.rows is None:
        return [Calibration(inputs, 0, anywhere)]
    margin, wakes = _MARGINS[precision], anywhere and inputs.stated is None
    wakes &= bool(Calibration(inputs, margin, False)._resting()[1].any())
    steps = [(anywhere, wakes, True), (False, wakes, True), (False, False, not anywhere)]
    return [Calibration(inputs, margin, *step) for step in dict.fromkeys(steps)]


def _around_zero(model: Model, sizes: Float64) -> Span:
    """One scale for each row of `sizes`, with 1.0 a whole number if that costs little."""
    least = 1e-30 if model.task.codebook is None else np.abs(model.task.codebook).max()
    unit = _HIGHEST / sizes.max(axis=1, initial=least)
    half = (_LOWEST / np.where(unit > 16, np.floor(unit), unit)).repeat(sizes.shape[1])
    return Span(0 * half, _single(half))


def _single(values: Float64) -> Float64:
    """As the generated code will hold them."""
    return values.astype(np.float32).astype(np.float64)
