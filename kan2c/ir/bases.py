"""What the terms that weigh basis functions have in common."""

from dataclasses import replace
from typing import Self

import numpy as np

from kan2c.support.arrays import Float64

CACHED_VALUES = 1 << 13


class OnBasis:
    """Edges that weigh basis functions which each input shares."""

    coefficients: Float64  # (inputs, n, outputs)

    def basis(self, x: Float64) -> Float64:
        """(rows, inputs, n)."""
        raise NotImplementedError

    def evaluate(self, x: Float64) -> Float64:
        weights = self.coefficients.reshape(-1, self.coefficients.shape[-1])
        step = max(16, 4 * weights.shape[1], 16 * CACHED_VALUES // len(weights))
        parts = np.split(x, range(step, len(x), step))
        return np.vstack([self.basis(part).reshape(-1, len(weights)) @ weights for part in parts])

    def edge_values(self, x: Float64) -> Float64:
        return np.asarray((self.basis(x).swapaxes(0, 1) @ self.coefficients).swapaxes(0, 1))

    def scaled(self, scale: Float64) -> Self:
        return replace(self, coefficients=self.coefficients * scale[..., None, :])  # type: ignore[type-var]

    def present(self) -> np.ndarray:
        return np.asarray(self.coefficients.any(axis=1))
