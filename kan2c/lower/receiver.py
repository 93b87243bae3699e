"""Designs a detector's receiver, and calibrates it by running the detector on simulated noise."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.special

from kan2c.backends.numpy_source import numpy_source
from kan2c.folders.compiled import load_module
from kan2c.lower.integer.sums import whole
from kan2c.program.program import Program
from kan2c.program.receiver import FrontEnd, Receiver
from kan2c.radio.ftn import FtnLink
from kan2c.radio.link import Modem, wrapped
from kan2c.radio.seeds import Purpose, stream
from kan2c.support.arrays import Float64

_OFFSETS_DB = np.arange(7.5, -11, -1.5)  # from the operating point
_FIRST_OFFSET_DB = -6  # too low a guess only makes the first soft outputs cautious
_LOCK_OFFSET_DB = -9  # below this, decisions cannot hold the carrier
_GEARS_DB = (-4.5, -7)
_SAMPLES, _FEWEST_ERRORS = 1 << 17, 60
_LONGEST_PULSE = 24  # lags on either side
_FADED = 0.2  # of the signal's power
# The weakest part of the signal's spectrum, and the solver's damping there. Where part of the band
# is empty, few pilots would send the taps astray.
_DAMPING = (0, 0.13), (0.3, 0.04)


class _Level(NamedTuple):
    residual: float
    variance: float
    scales: Float64
    biases: Float64
    largest_ratio: float


def design_receiver(program: Program, link: FtnLink, ebn0_db: float, adaptive: bool) -> Receiver:
    input_unit = 1 / float(program.reads.scale[0]) if program.reads else 2.0**14
    heard_shift = 14 - math.ceil(math.log2(input_unit))
    unit = input_unit * 2.0**heard_shift / 16
    pulse, kernel = _pulse(link, ebn0_db), load_module("detector", numpy_source(program))
    limit, rows = Receiver.LARGEST_RESIDUAL / unit, list[_Level]()
    for level_db in ebn0_db + _OFFSETS_DB[::-1]:
        rows.insert(0, _measure(kernel, link, level_db, pulse, limit, rows[0] if rows else None))
    quietest, noisiest = rows[0], rows[-1]
    first = rows[int(np.abs(_OFFSETS_DB - _FIRST_OFFSET_DB).argmin())]
    rows.insert(0, quietest._replace(residual=0, variance=0))
    rows.append(
        noisiest._replace(residual=limit**2, variance=2 * limit**2, scales=noisiest.scales / 8)
    )

    residuals, variances, scales, biases, ratios = map(np.array, zip(*rows, strict=True))
    ratio_shift, scale_shift = 0, 16
    if program.writes:
        step = float(program.writes.scale[0])
        ratio_shift = max(0, math.ceil(math.log2(ratios.max() / step + 1)) - 15)
        scales = scales * step * 2**ratio_shift * Receiver.SOFT_ONE
        scale_shift = int(np.clip(math.log2(32767 / scales.max(initial=1e-9)), 0, 30))
    scales = (scales * 2**scale_shift).clip(1, 32767 if program.writes else 2**30)
    order = np.arange(len(rows))  # each row's residual must be above the last one's
    keys = np.maximum.accumulate(np.rint(residuals * unit**2) - order) + order + (order > 0)
    columns = [keys, variances * Receiver.NOISE_ONE, scales, *[biases * 2**16] * adaptive]
    return Receiver(
        link.bits,
        kernel.DELAY,
        unit,
        heard_shift,
        whole(pulse * link.constellation.step * 16 * unit),
        whole(np.column_stack(columns)),
        round(first.residual * unit**2),
        ratio_shift,
        scale_shift,
        _front_end(link, ebn0_db, unit, heard_shift, kernel.DELAY) if adaptive else None,
    )


def _reach(link: FtnLink) -> int:
    """Of the filter. To undo an echo takes twice its delay, and with less noise more."""
    return 7 if link.bits <= 2 else 15


def _pulse(link: FtnLink, ebn0_db: float) -> Float64:
    """Out to where the rest has under 1% of the noise's power at the operating point."""
    left_out = 2 * (link.taps(np.arange(8 * _LONGEST_PULSE, 0, -1)) ** 2).cumsum()
    reach = min(int((left_out > link.noise_variance(ebn0_db) / 100).sum()), _LONGEST_PULSE)
    return link.taps(np.arange(-reach, reach + 1))


def _measure(
    kernel: Any, link: FtnLink, ebn0_db: float, pulse: Float64, limit: float, noisier: _Level | None
) -> _Level:
    """Every level has the same noise, so the results change smoothly."""
    modem, variance = Modem(kernel.INPUTS, kernel.DELAY), link.noise_variance(ebn0_db)
    bits, signal = link.send(stream(0, Purpose.FITTING, 3), ebn0_db, _SAMPLES, modem)
    inputs = kernel.quantize(signal)
    ratios = kernel.dequantize(kernel.detect_soft(inputs))[-_SAMPLES:].reshape(_SAMPLES, -1)
    ratios = np.nan_to_num(ratios).clip(-1e6, 1e6)
    heard = inputs[modem.window - 1 - modem.delay :][:_SAMPLES] * getattr(kernel, "INPUT_SCALE", 1)
    decided, reach = link.constellation.amplitudes((ratios < 0).view(np.uint8)), len(pulse) // 2
    residual = (heard - np.correlate(wrapped(decided, reach, reach), pulse)).clip(-limit, limit)
    lags = _reach(link)
    biases = np.correlate(wrapped(decided, lags, lags), residual) / _SAMPLES
    biases = (biases + biases[::-1])[lags:] / 2
    # With few errors to fit to, a scale follows the noise as a Gaussian's does.
    scales = noisier.scales * noisier.variance / variance if noisier else np.ones(link.bits)
    for bit, margins in enumerate((ratios * (1 - 2.0 * bits.reshape(ratios.shape))).T):
        if (margins < 0).sum() >= _FEWEST_ERRORS:
            scales[bit] = _best_scale(margins)
    return _Level(np.mean(residual**2), variance, scales, biases, np.abs(ratios).max())


def _best_scale(margins: Float64) -> float:
    """Of least cross-entropy, by Newton's method, which from zero rises steadily to it."""
    scale = 0.0
    for _ in range(50):
        wrong = scipy.special.expit(-scale * margins)
        move = margins @ wrong / max((wrong - wrong**2) @ margins**2, 1e-30)
        scale += move
        if move <= 1e-3 * scale:
            break
        margins = margins[scale * margins < 16]  # the others no longer count
    return max(scale, 0)


def _front_end(
    link: FtnLink, ebn0_db: float, unit: float, heard_shift: int, delay: int
) -> FrontEnd:
    taps, levels = link.taps(np.arange(-64, 65)), link.constellation.levels
    mixing = scipy.linalg.toeplitz(link.taps(np.arange(2 * _reach(link) + 1)))
    damping = np.interp(np.linalg.eigvalsh(mixing)[0], *_DAMPING)
    solver = np.linalg.inv(mixing + damping * np.eye(len(mixing)))
    # Gaussian noise adds nothing to I^2 - Q^2, or to the real part of the fourth power.
    square = (unit / 8) ** 2 / 128
    carriers = taps @ taps * square, 2 * (3 - np.mean(levels**4)) * (taps**4).sum() * square**2
    return FrontEnd(
        (round(1.3 * 4 * unit * 2**16), round(1.8 * 4 * unit * 2**16)),
        11 + heard_shift,
        whole(solver * 2**10),
        round(link.constellation.step / unit * 2**38),
        (round(Receiver.BLOCK * carriers[0]), round(Receiver.BLOCK * carriers[1])),
        int(delay > Receiver.BLOCK),
        tuple(round(link.noise_variance(ebn0_db + n) * Receiver.NOISE_ONE) for n in _GEARS_DB),
        round(Receiver.BLOCK * 128 * carriers[0] * _FADED),
        round(min(link.noise_variance(ebn0_db + _LOCK_OFFSET_DB), 1) * unit**2),
    )
