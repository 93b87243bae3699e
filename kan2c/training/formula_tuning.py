"""Fine-tunes a network's formulas end to end, towards the outputs of the model they came from."""

import functools
from dataclasses import replace

import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from kan2c.errors import Kan2cError
from kan2c.ir.layers import Network
from kan2c.ir.model import Classifier, Detector, Model
from kan2c.support.arrays import Float64
from kan2c.training.run import Run, Stage
from kan2c.training.tunable import TunedEdges, as_tensor, tunable_layers

_WORK = 1.2e9  # curved edges evaluated in one tuning; any other counts as a hundredth
_BATCH = 512


class Tuner:
    """Tunes versions of one model. An encoder needs none: its lines are exact."""

    def __init__(self, teacher: Model, rows: Float64) -> None:
        self._teacher, self._rows, self._work = teacher, rows, _WORK
        self._chances = torch.ones(len(rows))
        if not isinstance(teacher.task, Classifier):  # whose outputs would be too many to keep
            self._wanted = as_tensor(teacher.network.evaluate(rows))
            self._chances *= self._wanted.isfinite().all(dim=1)
            self._spread = self._wanted[self._chances > 0].std(dim=0) + 1e-12
        if isinstance(teacher.task, Detector):
            # Only rows near the boundary say anything about decisions.
            self._chances *= torch.sigmoid(-self._wanted[:, 0].nan_to_num().abs() / 2) + 1e-3

    def _loss(self, y: Tensor, batch: Tensor) -> Tensor:
        if isinstance(self._teacher.task, Classifier):
            wanted = as_tensor(self._teacher.network.evaluate(self._rows[batch.numpy()]))
            return nn.functional.cross_entropy(y, wanted.softmax(dim=1))
        wanted = self._wanted[batch]
        if isinstance(self._teacher.task, Detector):
            weights = self._chances.mean() / self._chances[batch, None]
            return nn.functional.binary_cross_entropy_with_logits(y, wanted.sigmoid(), weights)
        return ((y - wanted) / self._spread).square().mean()

    def __call__(self, student: Model) -> Model:
        """The first version gets the most effort, since if it holds there is no other."""
        work, self._work = self._work, _WORK / 8
        stages = tunable_layers(student.network, self._rows[:512])
        tuned = [stage for stage in stages if isinstance(stage, TunedEdges)]
        steps = int(min(300, work / _BATCH / sum(each.cost for each in tuned)))
        if steps < 20 or not self._chances.any():
            return student
        generator = torch.Generator().manual_seed(0)
        batches = torch.multinomial(self._chances, steps * _BATCH, True, generator=generator)

        def loss(step: int) -> Tensor:
            batch = batches[step * _BATCH : (step + 1) * _BATCH]
            x = as_tensor(self._rows[batch.numpy()].T)
            return self._loss(functools.reduce(lambda v, stage: stage(v), stages, x).T, batch)

        rate = 0.002 if isinstance(student.task, Classifier) else 0.02
        if student.task is None:
            rate = min(rate, 0.1 * loss(0).item() ** 0.5)
        try:
            # The tensors are small: more threads gain nothing, and on a busy machine lose tenfold.
            with torch.enable_grad(), threadpool_limits(1):
                stage = Stage("formulas", nn.ModuleList(tuned), loss, steps, rate, decay=True)
                Run(None, {}, False).optimise(stage)
        except Kan2cError:  # it diverged, and the untuned formulas are still good
            return student
        layers = [
            stage.export() if isinstance(stage, TunedEdges) else layer
            for stage, layer in zip(stages, student.network.layers, strict=True)
        ]
        return replace(student, network=Network(tuple(layers)))
