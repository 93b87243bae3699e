"""Rounds a staged network. Lines hold 15 bits, so that two folded taps still fit 16."""

import math

import numpy as np

from kan2c.ir.staged import CURVE_POINTS, Stage, Staged, Taps
from kan2c.lower.integer.sums import whole
from kan2c.lower.integer.words import Builder, Span, Words
from kan2c.program import integer_routines as routines
from kan2c.program.cascade import Bend, Cascade, filters
from kan2c.program.integer_kernels import LARGEST_NODE, LARGEST_SUM, check_bound
from kan2c.program.integer_routines import Width

_LINE_BITS = 15
_LARGEST_VALUE = 1 << _LINE_BITS - 1


def cascade(builder: Builder, x: Words, layer: Staged) -> Words:
    steps = [float(x.span.half[0]) / _LARGEST_VALUE]  # what one stands for, in each line
    stages, bends = [], []
    for number, stage in enumerate(layer.stages):
        gain = _largest_gain(stage, steps)
        if stage.curve is not None:  # the curve's ends become those of a word of so many bits
            bits = int(np.clip(math.floor(math.log2(gain)) + 1, -30, 31))
            gain = 2.0 ** (bits - 1)
            steps.append(max(np.abs(stage.curve).max(), 1e-30) / (_LARGEST_VALUE - 1))
            values = whole(stage.nodes / steps[-1])
            entry = routines.line_entry(Width(bits, within=False), 2 * CURVE_POINTS)
            bends.append(Bend(entry, np.column_stack([values[:-1], np.diff(values)])))

        def rounded(taps: Taps, gain: float = gain) -> np.ndarray:
            return whole(taps.half * steps[taps.source] * gain)

        stages.append(filters(layer, number, rounded))
    feature = routines.feature(x.width, _LINE_BITS, signed=True)
    kernel = Cascade(x.vector, feature, routines.TAP, tuple(stages), tuple(bends), layer.inputs - 1)
    check_bound(largest_sum(kernel), LARGEST_SUM, "a stage's sum")
    return builder.add(kernel, Width(32, within=True), Span(np.zeros(1), np.full(1, 2**31 / gain)))


def largest_sum(kernel: Cascade) -> int:
    """No partial sum is larger in size, whatever the samples."""
    return _LARGEST_VALUE * max(
        sum(int(2 * np.abs(f.weights).sum() - abs(f.weights[0])) for f in stage)
        for stage in kernel.stages
    )


def _largest_gain(stage: Stage, steps: list[float]) -> float:
    sizes = np.concatenate([np.abs(taps.whole) * steps[taps.source] for taps in stage.taps]) + 1e-30
    room = LARGEST_SUM / _LARGEST_VALUE - len(sizes)
    return float(min(LARGEST_NODE / sizes.max(), room / sizes.sum()))
