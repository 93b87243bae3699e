"""Cuts B-splines into one polynomial for each interval between knots."""

from dataclasses import dataclass

import numpy as np

from kan2c.program.arithmetic import Routine
from kan2c.program.routines import OFFSET, SCALED_OFFSET
from kan2c.support.arrays import Float32, Float64, Indices


@dataclass(frozen=True, eq=False)
class Segments:
    """Where an input lies. Its segment is the number of its knots that are at most x.

    The first and last segments lie beyond the knots. Within a segment, a polynomial's variable
    is t = (x - origin) * scale, measured from its middle. Scales are needed only where powers of
    a very narrow or very wide segment would leave float32's range.
    """

    knots: Float32  # (inputs, segments - 1)
    origins: Float32  # (inputs, segments)
    scales: Float32 | None  # (inputs, segments)

    @property
    def count(self) -> int:
        return int(self.origins.shape[1])

    def of_inputs(self, inputs: Indices) -> Segments:
        scales = None if self.scales is None else self.scales[inputs]
        return Segments(self.knots[inputs], self.origins[inputs], scales)

    @property
    def frames(self) -> Float32:
        """(inputs, segments, n): what `position` takes after x."""
        return np.dstack([self.origins] if self.scales is None else [self.origins, self.scales])

    @property
    def position(self) -> Routine:
        return OFFSET if self.scales is None else SCALED_OFFSET


def rounded_up(knots: Float64) -> Float32:
    """A float32 x reaches the rounded knot exactly when it reaches the true one."""
    rounded = knots.astype(np.float32)
    return np.where(rounded < knots, np.nextafter(rounded, np.float32(np.inf)), rounded)


def locate_segments(knots: Float64, degree: int) -> Segments:
    rounded = rounded_up(knots)
    widths = np.diff(rounded.astype(np.float64))
    scales = np.where(widths > 0, 2 / np.maximum(widths, 1e-37), 1)
    moderate = (degree * np.abs(np.log2(scales)) < 50).all()
    origins, padded_scales = (
        np.pad(inner.astype(np.float32), [(0, 0), (1, 1)])
        for inner in (rounded[:, :-1] + widths / 2, scales)
    )
    return Segments(rounded, origins, None if moderate else padded_scales)


def first_basis(segments: int, degree: int) -> Indices:
    """For each segment, the first of degree + 1 basis functions that include all non-zero ones."""
    functions = segments - degree - 2
    return np.clip(np.arange(segments) - 1 - degree, 0, functions - degree - 1)


def basis_polynomials(knots: Float64, degree: int, segments: Segments) -> Float64:
    """(inputs, segments, power of t, function), for the functions from `first_basis` on.

    This is Cox and de Boor's recursion on polynomials. As in pykan, a function with an empty
    span on either side is zero.
    """
    used = np.pad(np.diff(segments.knots) > 0, [(0, 0), (1, 1)])
    origins = segments.origins.astype(np.float64)[..., None]
    units = 1 / np.where(used, 1 if segments.scales is None else segments.scales, 1).astype(float)
    index = first_basis(segments.count, degree)[:, None] + np.arange(2 * degree + 2)
    window = knots[:, index]
    inside = index[:, :-1] == np.arange(segments.count)[:, None] - 1
    values = np.zeros((*used.shape, degree + 1, 2 * degree + 1))
    values[:, :, 0] = inside & used[..., None]
    for d in range(1, degree + 1):
        start, end = window[..., : -d - 1], window[..., d + 1 :]
        rise, fall = window[..., d:-1] - start, end - window[..., 1:-d]
        valid = (rise > 0) & (fall > 0)
        up = values[..., :-1] * (valid / np.where(valid, rise, 1))[:, :, None]
        down = values[..., 1:] * (valid / np.where(valid, fall, 1))[:, :, None]
        values = up * (origins - start)[:, :, None] + down * (end - origins)[:, :, None]
        values[:, :, 1:] += (up - down)[:, :, :-1] * units[..., None, None]
    return values
