"""What each entry of each tensor is, for the first row of the batch.

A tensor's shadow lies beside its storage, so views and writes in place need no rules. An entry
there is an element; or 0 for a constant, whose value the tensor holds; or a negative mark.
"""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from kan2c.errors import Kan2cError
from kan2c.importers.tracing.complexes import as_real
from kan2c.importers.tracing.values import CURVE_BITS, Values
from kan2c.support.arrays import Float64, Indices

_OTHER_ROW = -1  # marks below this one number the faults
_ROWS_MIX = "its rows depend on each other"


def numbers(x: Tensor) -> Float64:
    return np.asarray(x.detach().to("cpu", torch.float64).numpy())


def as_entries(elements: Indices) -> Indices:
    return np.where(elements >> CURVE_BITS, elements, 0)


class Shadows:
    def __init__(self, rows: Tensor, placed: Callable[[str], str]) -> None:
        """`placed` adds to a fault's cause where in the module it is."""
        self.values, self._placed, self._faults = Values(rows[0].numel()), placed, [_ROWS_MIX]
        self._stored = weakref.WeakKeyDictionary[torch.UntypedStorage, Tensor]()
        entries = np.full((len(rows), rows[0].numel()), _OTHER_ROW)
        entries[0] = self.values.inputs << CURVE_BITS
        self.write(rows, entries)

    def of(self, x: Tensor) -> Tensor:
        x = as_real(x)
        if (own := self._stored.get(x.untyped_storage())) is None:
            return torch.zeros((), dtype=torch.int64, device="cpu").expand(x.shape)
        return own.as_strided(x.shape, x.stride(), x.storage_offset())

    def entries(self, x: Tensor) -> Indices:
        return np.asarray(self.of(x).numpy())

    def write(self, x: Tensor, entries: Any) -> None:
        """`entries` has the tensor's size, or is one mark."""
        x, entries = as_real(x), torch.as_tensor(entries, device="cpu")
        if (storage := x.untyped_storage()) not in self._stored:
            self._stored[storage] = entries.new_zeros(storage.nbytes() // x.itemsize)
        self.of(x).copy_(entries.reshape(x.shape if entries.numel() > 1 else ()))

    def varies(self, x: Any) -> bool:
        if not isinstance(x, Tensor) or x.is_sparse or x.untyped_storage() not in self._stored:
            return False
        with _disable_current_modes():
            return bool(self.entries(x).any())

    def elements(self, x: Tensor, chosen: Any = ...) -> Indices:
        """Of the chosen entries, none of which is marked."""
        ids = np.array(self.entries(x)[chosen])
        if (is_constant := ids == 0).any():
            real = x.detach().cpu()
            own = numbers(real) if real.dtype == torch.bfloat16 else real.numpy()
            ids[is_constant] = self.values.constants(own[chosen][is_constant].astype(float))
        return self.values.current(ids)

    def mark(self, cause: str) -> int:
        """For what cannot be followed. It is a fault only if it reaches an output."""
        self._faults.append(self._placed(cause))
        return -len(self._faults)

    def marks(self, lowest: Indices, is_own: np.ndarray) -> Indices:
        """For results whose operands have this lowest entry; `is_own` if one is an element."""
        mixes = (lowest == _OTHER_ROW) & is_own
        marks = np.where(mixes, self.mark(_ROWS_MIX), lowest) if mixes.any() else lowest
        return np.array(np.minimum(marks, 0))

    def outputs(self, results: Sequence[Tensor]) -> Indices:
        if (lowest := min(int(self.entries(y[:1]).min()) for y in results)) < 0:
            raise Kan2cError(f"{self._faults[_OTHER_ROW - lowest]}.")
        return np.concatenate([self.elements(y[:1]).ravel() for y in results])
