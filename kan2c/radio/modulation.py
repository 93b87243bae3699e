"""Square constellations, labelled as in 3GPP TS 38.211, section 5.1. Each rail has a power of 1."""

import functools
from dataclasses import dataclass

import numpy as np

from kan2c.errors import require
from kan2c.support.arrays import Bits, Float64
from kan2c.support.choices import MODULATIONS


@dataclass(frozen=True)
class Modulation:
    """A rail is I or Q. Its first bit is the sign, where 0 is positive."""

    rails: int
    bits: int  # on each rail

    @classmethod
    def named(cls, name: str) -> Modulation:
        require(name in MODULATIONS, f"the modulation must be one of {', '.join(MODULATIONS)}.")
        return cls(*MODULATIONS[name])

    @property
    def name(self) -> str:
        return next(name for name, sizes in MODULATIONS.items() if sizes == (self.rails, self.bits))

    def __str__(self) -> str:
        return self.name.upper().replace("QAM", "-QAM")

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the bits of one sample of a rail."""
        return (self.bits,) if self.bits > 1 else ()

    @property
    def step(self) -> float:
        """The amplitudes are its odd multiples."""
        return float((3 / (4**self.bits - 1)) ** 0.5)

    @functools.cached_property
    def labels(self) -> Bits:
        """(levels, bits), counting up with the first bit highest."""
        return (np.arange(2**self.bits)[:, None] >> np.arange(self.bits)[::-1] & 1).astype(np.uint8)

    @functools.cached_property
    def levels(self) -> Float64:
        """The amplitude of each label."""
        signs = 1 - 2.0 * self.labels
        sizes = np.ones(len(signs))
        for bit in range(self.bits - 1, 0, -1):
            sizes = 2 ** (self.bits - bit) - signs[:, bit] * sizes
        return np.asarray(signs[:, 0] * sizes * self.step)

    def amplitudes(self, bits: np.ndarray) -> Float64:
        """Of one rail's bits, (count, *shape)."""
        labels = np.zeros(len(bits), np.uint8)
        for column in bits.reshape(len(bits), self.bits).T:
            labels = 2 * labels + column
        return self.levels.take(labels)

    def distances(self, z: np.ndarray) -> np.ndarray:
        """(count, bits): half the squared distance to the nearest 1, less that to the nearest 0.

        Divided by the noise variance, these are the max-log ratios of samples without interference.
        """
        halves = (z - self.levels.astype(z.dtype)[:, None]) ** 2 / 2
        return np.column_stack(
            [halves[b == 1].min(0) - halves[b == 0].min(0) for b in self.labels.T]
        )

    def nearest(self, z: np.ndarray) -> Bits:
        order = self.levels.argsort()
        index = np.floor(z / (2 * self.step) + len(order) / 2).clip(0, len(order) - 1)
        return np.asarray(self.labels[order].reshape(-1, *self.shape).take(index.astype(int), 0))

    def interleaved(self, rails: np.ndarray) -> np.ndarray:
        """From (rails, count, *shape) to the order of transmission: I's bit, Q's, I's next."""
        return rails.reshape(self.rails, -1).T.ravel()

    def symbols(self, bits: np.ndarray) -> np.ndarray:
        """Complex, from bits in the order of transmission."""
        rails = bits.reshape(-1, self.rails).T
        parts = [self.amplitudes(rail.reshape(-1, self.bits)) for rail in rails]
        return np.asarray(np.array([1, 1j])[: self.rails] @ parts)
