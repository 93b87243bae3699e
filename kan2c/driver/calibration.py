"""The range of an integer program's inputs, and the rows that it is fitted to and judged on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kan2c.arrays import Float64
from kan2c.budget import samples
from kan2c.integer.words import Span
from kan2c.model import Autoencoder, Detector, Model
from kan2c.network.probes import input_range
from kan2c.radio.seeds import Purpose, stream

_MARGIN = 0.05  # of the data's range on each side, since new data goes further
_CLIPPED = 1e-5  # of a channel's values
_LOWEST, _HIGHEST = 128, 127  # the sizes of int8's ends


@dataclass(frozen=True, eq=False)
class Calibration:
    model: Model
    data: Float64 | None
    span: Span
    everywhere: bool  # the budget holds all over the span, not only on typical rows

    @property
    def source(self) -> str:
        return "data" if self.data is not None else "channel" if self.model.link else "grid"

    def rows(self, purpose: Purpose) -> list[Float64]:
        """Typical rows and then, where the budget holds there too, rows from all over the span."""
        count = samples.rows_for(self.model)
        sets = [samples.draw(self.model, count, self.data, purpose)]
        if self.everywhere:
            positions = stream(0, purpose, 1).uniform(-1, 1, (count, len(self.span.half)))
            sets.append(self.span.centre + self.span.half * positions)
        return sets


def calibrations(model: Model, data: Float64 | None) -> Iterator[Calibration]:
    """From the most demanding on. Just past its data, a model can be too steep for integers."""
    yield _calibrate(model, data, _MARGIN, everywhere=not model.link)
    if data is not None and not model.link:
        yield _calibrate(model, data, 0, everywhere=True)
        yield _calibrate(model, data, _MARGIN, everywhere=False)


def _calibrate(model: Model, data: Float64 | None, margin: float, everywhere: bool) -> Calibration:
    if data is not None:
        low, high = data.min(axis=0), data.max(axis=0)
        low, high = low - margin * (high - low), high + margin * (high - low)
    elif model.link:
        heard = samples.draw(model, (1 << 22) // model.network.inputs, None, Purpose.FITTING)
        high = np.full(model.network.inputs, np.quantile(np.abs(heard), 1 - _CLIPPED))
        low = -high
    else:
        low, high = input_range(model.network)
    if isinstance(model.task, Detector | Autoencoder):
        span = _around_zero(model, max(-low.min(), high.max()))
    else:
        # A constant column still needs a step that float32 can resolve.
        step = np.maximum((high - low) / (_LOWEST + _HIGHEST), 1e-6 * np.abs(low) + 1e-30)
        span = Span(_single(low + _LOWEST * step), _single(_LOWEST * step))
    return Calibration(model, data, span, everywhere)


def _around_zero(model: Model, size: float) -> Span:
    """One scale for all samples, with 1.0 a whole number if that costs little."""
    if isinstance(model.task, Autoencoder):
        size = max(size, np.abs(model.task.codebook).max())
    unit = _HIGHEST / max(size, 1e-30)
    half = np.full(model.network.inputs, _LOWEST / (np.floor(unit) if unit > 16 else unit))
    return Span(0 * half, _single(half))


def _single(values: Float64) -> Float64:
    """As the generated code will hold them."""
    return values.astype(np.float32).astype(np.float64)
