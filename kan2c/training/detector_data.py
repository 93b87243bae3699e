"""The examples that a detector is trained on."""

import functools
from dataclasses import dataclass

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from kan2c.radio import bcjr
from kan2c.radio.ftn import FtnLink
from kan2c.radio.link import padded_for
from kan2c.radio.seeds import Purpose, stream
from kan2c.training.recordings import Recording
from kan2c.training.settings import Settings

_RUN = 256  # neighbouring windows that enter a batch together, sharing their samples
_PAPER_RUNS = 3906  # for each of four noise levels: the paper's four million windows
_POOL_STEPS = 64
_TEACHER_MEMORY = 6  # with channel shortening, more states gain little


@dataclass(frozen=True, eq=False)
class Examples:
    samples: Tensor  # (runs, _RUN + window - 1)
    zeros: Tensor  # (runs, _RUN, bits): the probability that each bit of a middle symbol is 0

    def __getitem__(self, runs: slice | np.ndarray) -> Examples:
        return Examples(self.samples[runs], self.zeros[runs])

    def __len__(self) -> int:
        return len(self.zeros)


class Data:
    """The paper's fixed set, split 70/15/15; a recording; or fresh samples labelled by BCJR."""

    def __init__(
        self,
        link: FtnLink,
        recording: Recording | None,
        window: int,
        settings: Settings,
        device: torch.device,
    ) -> None:
        self.link, self.window, self.settings, self.device = link, window, settings, device
        self.runs = -(-settings.batch // _RUN)
        self._pool = functools.lru_cache(maxsize=1)(self._make_pool)
        levels = settings.operating_point_db + np.arange(4.0)
        self.fixed = self.test = None
        self.is_recorded = recording is not None
        if recording:
            self.fixed, self.validation = self._split(recording)
        elif settings.recipe == "paper":
            everything = self._draw(levels, _PAPER_RUNS, False, Purpose.TRAINING, 0)
            first, second = (round(len(everything) * share) for share in (0.7, 0.85))
            self.fixed, self.test = everything[:first], everything[second:]
            self.validation = everything[first:second]
        else:
            self.validation = self._draw(levels, 1024, False, Purpose.VALIDATION)

    def _split(self, recording: Recording) -> tuple[Examples, Examples]:
        """The last 15% is for validation."""
        before = self.window - 1 - (self.window - 1) // 2
        samples = sliding_window_view(recording.samples, _RUN + self.window - 1, 1)[:, ::_RUN]
        bits = sliding_window_view(recording.bits[:, before:], _RUN, 1)[:, ::_RUN]
        zeros = 1 - bits[:, : samples.shape[1], :, None].astype(np.float32)
        tensors = (torch.tensor(a.swapaxes(0, 1)).flatten(0, 1) for a in (samples, zeros))
        everything = Examples(*(tensor.to(self.device) for tensor in tensors))
        cut = round(0.85 * len(everything))
        return everything[:cut], everything[cut:]

    def _draw(self, levels_db: np.ndarray, runs: int, soft: bool, *place: int) -> Examples:
        rng, samples = stream(self.settings.seed, *place), []
        zeros: list[np.ndarray] = []
        for ebn0_db in levels_db.tolist():
            bits, heard = self.link.transmit(rng, ebn0_db, runs * _RUN)
            padded = padded_for(heard, self.window, (self.window - 1) // 2)
            samples.append(sliding_window_view(padded, _RUN + self.window - 1)[::_RUN])
            if soft:
                memory = min(bcjr.default_memory(self.link), _TEACHER_MEMORY)
                ratios = bcjr.log_ratios(self.link, ebn0_db, heard, memory)
                zeros.append(0.5 + 0.5 * np.tanh(ratios / 2))
            else:
                zeros.append(1 - bits.astype(np.float32))
        arrays = np.concatenate(samples), np.concatenate(zeros).reshape(-1, _RUN, self.link.bits)
        examples = Examples(*(torch.from_numpy(array).to(self.device) for array in arrays))
        return examples[rng.permutation(len(examples))]

    def _make_pool(self, number: int) -> Examples:
        if self.fixed:
            order = stream(self.settings.seed, Purpose.TRAINING, 1, number).permutation(
                len(self.fixed)
            )
            return self.fixed[order]
        levels = np.array([self.settings.operating_point_db])
        soft = self.link.bits == 1
        return self._draw(levels, self.runs * _POOL_STEPS, soft, Purpose.TRAINING, 2, number)

    def batch(self, step: int) -> Examples:
        steps_per_pool = max(1, len(self.fixed) // self.runs) if self.fixed else _POOL_STEPS
        number, index = divmod(step, steps_per_pool)
        return self._pool(number)[index * self.runs : (index + 1) * self.runs]
