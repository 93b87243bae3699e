"""Fine-tunes a network's formulas end to end, towards the outputs of the model they came from."""

from dataclasses import replace

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from kan2c.budget.samples import edge_layers
from kan2c.errors import Kan2cError
from kan2c.ir.model import Model
from kan2c.support.arrays import Float64
from kan2c.training.run import Run, Stage
from kan2c.training.torch_network import TorchNetwork, as_tensor
from kan2c.training.tunable import TunedEdges

_WORK = 1.2e9  # curved edges evaluated in one tuning; any other counts as a hundredth
_BATCH = 512


class Tuner:
    """Tunes versions of one model. An encoder needs none: its lines are exact."""

    def __init__(self, teacher: Model, rows: Float64) -> None:
        self._teacher, self._rows, self._work = teacher, rows, _WORK
        self._chances = torch.ones(len(rows))
        if teacher.task.decision != "argmax":  # whose outputs would be too many to keep
            self._wanted = as_tensor(teacher.network.evaluate(rows))
            self._chances *= self._wanted.isfinite().all(dim=1)
            self._spread = self._wanted[self._chances > 0].std(dim=0) + 1e-12
        if teacher.task.decision == "sign":
            # Only rows near the boundary say anything about decisions.
            self._chances *= torch.sigmoid(-self._wanted.nan_to_num().abs().amin(1) / 2) + 1e-3

    def _loss(self, y: Tensor, batch: Tensor) -> Tensor:
        if self._teacher.task.decision == "argmax":
            wanted = as_tensor(self._teacher.network.evaluate(self._rows[batch.numpy()]))
            return nn.functional.cross_entropy(y, wanted.softmax(dim=1))
        wanted = self._wanted[batch]
        if self._teacher.task.decision == "sign":
            weights = self._chances.mean() / self._chances[batch, None]
            return nn.functional.binary_cross_entropy_with_logits(y, wanted.sigmoid(), weights)
        return ((y - wanted) / self._spread).square().mean()

    def __call__(self, student: Model) -> Model:
        """The first version gets the most effort, since if it holds there is no other."""
        work, self._work = self._work, _WORK / 8
        network, rows = student.network, self._rows[:512]
        with np.errstate(all="ignore"):
            tuned = {
                number: TunedEdges(layer, x)
                for number, layer, x in edge_layers(network, rows)
                if x is not None and number in network.layers and not layer.is_dense
            }
        repeats = {n: network.widths[n + 1] // network.layers[n].outputs for n in tuned}
        cost = sum(tuned[n].cost * repeats[n] * (network.histories[n + 1] + 1) for n in tuned)
        steps = int(min(300, work / _BATCH / cost)) if tuned else 0
        forward = TorchNetwork(network, tuned)
        if steps < 20 or not self._chances.any():
            return student
        generator = torch.Generator().manual_seed(0)
        batches = torch.multinomial(self._chances, steps * _BATCH, True, generator=generator)

        def loss(step: int) -> Tensor:
            batch = batches[step * _BATCH : (step + 1) * _BATCH]
            x = network.steps(as_tensor(self._rows[batch.numpy()]))
            return self._loss(forward(x)[:, 0], batch)

        rate = 0.002 if student.task.decision == "argmax" else 0.02
        if not student.task.decision:
            rate = min(rate, 0.1 * loss(0).item() ** 0.5)
        try:
            # The tensors are small: more threads gain nothing, and on a busy machine lose tenfold.
            with torch.enable_grad(), threadpool_limits(1):
                stage = Stage("formulas", forward, loss, steps, rate, decay=True)
                Run(None, {}, False).optimise(stage)
        except Kan2cError:  # it diverged, and the untuned formulas are still good
            return student
        exported = {number: each.export() for number, each in tuned.items()}
        return replace(student, network=network.with_nodes(exported))
