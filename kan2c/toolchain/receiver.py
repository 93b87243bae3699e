"""A compiled folder's C receiver, called from Python."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kan2c.support.limits import FEWEST_PILOTS, MOST_PILOTS

SAMPLE_LEVEL = 2048  # the mean size that real-valued pilots get as int16 samples
# The harness's request: an action, the rails and the pilots' bytes. Its answer: the symbols
# written, the lock and the noise. Then both have the state.
_INIT, _ACQUIRE, _SOFT, _BITS, _FLUSH = range(5)

type Call = Callable[[str, np.ndarray, np.ndarray, int, int, int], np.ndarray]


class Receiver:
    """The NumPy kernel's `Receiver`, in C. Its state goes in and out of each call."""

    def __init__(
        self,
        call: Call,
        sizes: list[int],
        quantize: Callable[[Any], np.ndarray],
        rails: int,
        most_bytes: int,
    ) -> None:
        state_bytes, sample_bytes, self._bits, self._delay, self._noise_one = sizes
        self._call, self._quantize, self.rails = call, quantize, 1 if rails == 1 else 2
        self._type = np.int16 if sample_bytes == 2 else np.float32
        self._state = np.zeros(state_bytes + -state_bytes % 16, np.uint8)
        each = 2 * sample_bytes * (1 + self._bits)
        self._most_samples = max(1, (most_bytes - 2 * len(self._state) - 64) // each)
        self._to_integer = np.float32(0)
        self._ask(_INIT, self._state[:0])

    def acquire(self, samples: ArrayLike, pilots: ArrayLike, repeats: int = 1) -> bool:
        bits = (np.ravel(pilots) != 0).view(np.uint8)
        samples = np.asarray(samples)[: min(len(bits) // (self.rails * self._bits), MOST_PILOTS)]
        self._to_integer = np.float32(0)
        if len(samples) >= FEWEST_PILOTS:
            self._to_integer = np.float32(SAMPLE_LEVEL / (np.abs(samples * 1.0).mean() or 1))
        self._ask(_ACQUIRE, self._samples(samples), np.pad(bits, (0, -len(bits) % 16)), 0, repeats)
        return self.locked

    def receive(
        self, samples: ArrayLike, piece: int = 0, repeats: int = 1, soft: bool = True
    ) -> np.ndarray:
        """Without `soft`, the C writes bits instead."""
        x, action = self._samples(samples), _SOFT if soft else _BITS
        parts = np.split(x, range(self._most_samples, len(x), self._most_samples))
        first, *rest = [self._ask(action, part, None, piece, repeats) for part in parts]
        return np.concatenate([first, *rest]) if rest else first

    def flush(self) -> np.ndarray:
        return self._ask(_FLUSH, self._state[:0])

    def _samples(self, samples: ArrayLike) -> np.ndarray:
        x = np.ascontiguousarray(samples)
        if x.ndim == 1:
            x = x.astype(np.result_type(x, np.complex64), copy=False)
            x = x.view(x.real.dtype).reshape(-1, 2)
        if x.shape[1:] != (2,) or x.dtype.kind not in "biuf":
            raise ValueError(f"expected complex samples, or rows of I and Q, not shape {x.shape}")
        with np.errstate(over="ignore"):
            if self._type is np.int16 and x.dtype != np.int16 and self._to_integer:
                x = x.astype(np.float32, copy=False) * self._to_integer
                x = np.nan_to_num(x.clip(-32767, 32767, out=x), copy=False)
            elif self._type is np.int16 and x.dtype != np.int16:
                x = self._quantize(x)
            return x.astype(self._type, copy=False)

    def _ask(
        self,
        action: int,
        samples: np.ndarray,
        pilots: np.ndarray | None = None,
        piece: int = 0,
        repeats: int = 1,
    ) -> np.ndarray:
        pilots = self._state[:0] if pilots is None else pilots
        head = np.array([action, self.rails, len(pilots), 0], np.uint32)
        parts = head, self._state, pilots, samples
        request = np.concatenate([part.ravel().view(np.uint8) for part in parts])
        dtype, width = (
            np.dtype(np.uint8 if action == _BITS else self._type),
            self.rails * self._bits,
        )
        start = head.nbytes + len(self._state)
        answer = np.empty(start + max(len(samples), self._delay) * width * dtype.itemsize, np.uint8)
        self._call("callReceive", request, answer, len(samples), piece, repeats)
        written, locked, noise, _ = answer[: head.nbytes].view(np.uint32).tolist()
        self.locked, self.noise = bool(locked), noise / self._noise_one
        self._state = answer[head.nbytes : start].copy()
        return answer[start:].view(dtype)[: written * width]
