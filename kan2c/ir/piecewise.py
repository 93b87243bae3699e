"""The term of piecewise polynomials that are no B-splines: they may jump, and need not fade."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kan2c.errors import require
from kan2c.ir.bases import OnBasis
from kan2c.ir.shapes import shaped
from kan2c.support import limits
from kan2c.support.arrays import Float64, Indices


def shifted(polynomials: Float64, by: Float64) -> Float64:
    """(pieces, powers, ...) in t, as polynomials in t - `by`."""
    result, by = polynomials.copy(), by.reshape(-1, *[1] * (polynomials.ndim - 2))
    powers = polynomials.shape[1]
    for done in range(powers - 1):
        for power in range(powers - 2, done - 1, -1):
            result[:, power] += by * result[:, power + 1]
    return result


def piece_starts(knots: Float64) -> Float64:
    return np.concatenate([[-math.inf], knots])


def origins_of(knots: Float64) -> Float64:
    """Each piece's middle, or its point nearest zero if it is huge; exact in float32."""
    left, right = piece_starts(knots), np.append(knots, math.inf)
    with np.errstate(invalid="ignore"):
        origins = np.where(right - left < 1e6, (left + right) / 2, np.clip(0, left, right))
    return np.asarray(origins.astype(np.float32), np.float64)


@dataclass(frozen=True, eq=False)
class Piecewise(OnBasis):
    """A piece starts at its knot, and is a polynomial in x - origin. The end pieces never end."""

    knots: Float64  # (inputs, pieces - 1), never decreasing
    origins: Float64  # (inputs, pieces)
    coefficients: Float64  # (inputs, pieces * powers, outputs), lowest power first

    @classmethod
    def of(cls, inputs: Sequence[tuple[Float64, Float64, Float64]]) -> Self:
        """From each input's knots, origins and (pieces, powers, outputs), in any number."""
        count = max(1, *(len(knots) for knots, _, _ in inputs))
        powers = max(polynomials.shape[1] for _, _, polynomials in inputs)
        padded = []
        for knots, origins, polynomials in inputs:
            pieces = np.arange(count + 1).clip(max=len(knots))
            polynomials = np.pad(polynomials, [(0, 0), (0, powers - polynomials.shape[1]), (0, 0)])
            knots = np.append(knots, knots[-1] if len(knots) else 0)[pieces[:-1]]
            padded.append((knots, origins[pieces], np.concatenate(polynomials[pieces])))
        return cls(*map(np.array, zip(*padded, strict=True)))

    @property
    def degree(self) -> int:
        return int(self.coefficients.shape[1] // self.origins.shape[1] - 1)

    @property
    def polynomials(self) -> Float64:
        """(inputs, pieces, powers, outputs)."""
        return self.coefficients.reshape(*self.origins.shape, self.degree + 1, -1)

    def check(self, inputs: int, outputs: int) -> None:
        shaped("knots", self.knots, inputs, None)
        shaped("origins", self.origins, inputs, self.knots.shape[1] + 1)
        shaped("coefficients", self.coefficients, inputs, None, outputs)
        require(not self.coefficients.shape[1] % self.origins.shape[1], "a piece lacks a power.")
        limits.DEGREE.check(self.degree, "a piece")
        require((np.diff(self.knots) >= 0).all(), "the knots are out of order.")

    def _placed(self, x: Float64) -> tuple[Indices, Float64]:
        """Each value's piece, and the powers of its offset: (rows, inputs, powers)."""
        pairs = zip(self.knots, x.T, strict=True)
        pieces = np.column_stack([knots.searchsorted(own, "right") for knots, own in pairs])
        offsets = x - self.origins[np.arange(x.shape[1]), pieces]
        powers = np.vander(offsets.ravel(), self.degree + 1, increasing=True)
        return pieces, powers.reshape(*x.shape, self.degree + 1)

    def basis(self, x: Float64) -> Float64:
        pieces, powers = self._placed(x)
        values = np.zeros((x.size, self.origins.shape[1], self.degree + 1))
        values[np.arange(x.size), pieces.ravel()] = powers.reshape(x.size, self.degree + 1)
        return values.reshape(*x.shape, self.coefficients.shape[1])

    def edge_values(self, x: Float64) -> Float64:
        pieces, powers = self._placed(x)
        inputs, values = np.arange(x.shape[1]), np.zeros((*x.shape, self.coefficients.shape[2]))
        for power in range(self.degree + 1):
            values += powers[..., power, None] * self.polynomials[inputs, pieces, power]
        return values

    def refined(self, more: Float64) -> Self:
        """The same edges, with (inputs, n) more knots."""
        inputs = []
        for knots, origins, polynomials, own in zip(
            self.knots, self.origins, self.polynomials, more, strict=True
        ):
            finer = np.union1d(knots, own)
            old, new = knots.searchsorted(piece_starts(finer), "right"), origins_of(finer)
            inputs.append((finer, new, shifted(polynomials[old], new - origins[old])))
        return self.of(inputs)

    def subset(self, inputs: Indices, outputs: Indices) -> Self:
        kept = self.coefficients[inputs][..., outputs]
        return replace(
            self, knots=self.knots[inputs], origins=self.origins[inputs], coefficients=kept
        )

    def describe(self) -> str:
        return f"polynomials (degree {self.degree}, {self.origins.shape[1]} pieces)"
