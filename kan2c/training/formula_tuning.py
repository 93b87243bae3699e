"""Fine-tunes a network's formulas end to end, towards the outputs of the model they came from."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kan2c.arrays import Float64
from kan2c.errors import Kan2cError
from kan2c.model import Classifier, Detector, Model
from kan2c.network.expression_trees import to_tree
from kan2c.network.functions import Function
from kan2c.network.layers import Affine, Columns, Edges, Layer, Network, Products, WithNormalised
from kan2c.network.terms import Formulas
from kan2c.symbolic.search import usable
from kan2c.training.layers import to_numpy
from kan2c.training.run import Run, Stage
from kan2c.training.torch_models import apply_tree

_WORK = 1.2e9  # curved edges evaluated in one tuning; any other counts as a hundredth
_TABLE_POINTS = 129
_BATCH = 512


def _tensor(values: Any) -> Tensor:
    return torch.tensor(np.asarray(values), dtype=torch.float32)


class _Family(nn.Module):
    """Each parameter moves in units that change its edge by about `unit`."""

    def __init__(
        self,
        function: Function,
        sources: np.ndarray,
        targets: np.ndarray,
        parameters: Float64,
        x: Float64,
        unit: Float64,
    ) -> None:
        super().__init__()
        self.tree = to_tree(function.expression)
        self.sources, self.targets = torch.tensor(sources), torch.tensor(targets)
        a, b, c, _ = parameters
        x = x[:64, sources]
        values = function(a * x + b)
        slopes = c * (function(a * x + b + 1e-6) - values) / 1e-6
        self.centres = _tensor([x.mean(axis=0), values.mean(axis=0)])
        effects = np.stack(
            [(slopes * (x - x.mean(axis=0))).std(axis=0), slopes.std(axis=0), values.std(axis=0)]
        )
        units = np.nan_to_num(unit[targets] / effects, posinf=0)
        units[:2] = np.minimum(units[:2], [1 / (x.std(axis=0) + 1e-30), np.ones(len(a))])
        # Moving a or b could bring a pole, or the end of a domain, into the interval.
        units[:2] *= usable(function(np.linspace(-50, 50, 2001)))
        self.start, self.units = _tensor(parameters), _tensor(units)
        self.moves = nn.Parameter(torch.zeros_like(self.units))

    def current(self) -> Tensor:
        da, db, dc = self.moves * self.units
        return self.start + torch.stack([da, db - da * self.centres[0], dc, -dc * self.centres[1]])

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        """On (columns, rows)."""
        a, b, c, d = self.current()[..., None]
        return y.index_add(
            0, self.targets, c * apply_tree(self.tree, a * x.index_select(0, self.sources) + b) + d
        )


class _TunedEdges(nn.Module):
    """The formulas and the bias move. Other terms are fixed, and tabulated for their gradient."""

    def __init__(self, layer: Edges, x: Float64) -> None:
        super().__init__()
        self.layer = layer
        self.formulas = layer.term(Formulas) or Formulas(
            (),
            np.full((layer.inputs, layer.outputs), -1),
            np.zeros((4, layer.inputs, layer.outputs)),
        )
        unit = layer.evaluate(x).std(axis=0) / np.sqrt(np.maximum(1, layer.present().sum(axis=0)))
        slopes, intercepts = self.formulas.lines
        self.mean = _tensor(x.mean(axis=0)[:, None])
        self.slopes, self.bias = _tensor(slopes), _tensor(layer.bias + intercepts.sum(axis=0))
        self.slope_units = _tensor(
            self.formulas.straight() * unit / np.maximum(x.std(axis=0), 1e-6)[:, None]
        )
        self.bias_units = _tensor(unit)
        self.slope_moves = nn.Parameter(torch.zeros_like(self.slopes))
        self.bias_moves = nn.Parameter(torch.zeros_like(self.bias))
        covered = (
            np.column_stack([x.min(axis=0), x.max(axis=0)])
            if layer.covered is None
            else layer.covered
        )
        self.low, self.high = _tensor(covered.T[..., None])
        held = x.clip(*covered.T)
        self.families = [_Family(*family, held, unit) for family in self.formulas.families]
        self.registered = nn.ModuleList(self.families)
        fixed = replace(
            layer, terms=tuple(term for term in layer.terms if term is not self.formulas)
        )
        self.cost = self.slopes.numel() / 100 + sum(len(f.sources) for f in self.families)
        self.table = None
        if fixed.terms:
            points = np.linspace(covered[:, 0], covered[:, 1], _TABLE_POINTS)
            self.table = _tensor(
                fixed.edge_values(points).swapaxes(0, 1).reshape(-1, layer.outputs)
            )

    def _changes(self) -> tuple[Tensor, Tensor]:
        slopes = self.slope_moves * self.slope_units
        return slopes, self.bias_moves * self.bias_units - (self.mean * slopes).sum(dim=0)

    def forward(self, x: Tensor) -> Tensor:
        slopes, bias = self._changes()
        y = torch.addmm((self.bias + bias)[:, None], (self.slopes + slopes).T, x)
        held = x.clamp(self.low, self.high)
        for family in self.families:
            y = family(held, y)
        if self.table is None:
            return y
        place = ((held - self.low) / (self.high - self.low + 1e-30) * (_TABLE_POINTS - 1)).T
        below = place.detach().nan_to_num().floor().clamp(max=_TABLE_POINTS - 2)
        rows = below.long() + _TABLE_POINTS * torch.arange(len(x))
        shares = torch.cat([1 - (place - below), place - below], dim=1)
        both = torch.cat([rows, rows + 1], dim=1)
        return (
            y
            + nn.functional.embedding_bag(both, self.table, mode="sum", per_sample_weights=shares).T
        )

    def export(self) -> Edges:
        slopes, bias = map(to_numpy, self._changes())
        parameters = self.formulas.parameters.copy()
        straight = self.formulas.straight() & (parameters[0] != 0)
        a, b = parameters[:2, straight]
        parameters[2:, straight] += np.stack([slopes[straight] / a, -slopes[straight] / a * b])
        for family in self.families:
            parameters[:, family.sources.numpy(), family.targets.numpy()] = to_numpy(
                family.current()
            )
        terms = [
            replace(t, parameters=parameters) if isinstance(t, Formulas) else t
            for t in self.layer.terms
        ]
        return replace(self.layer, bias=self.layer.bias + bias, terms=tuple(terms))


def _fixed(layer: Layer) -> Callable[[Tensor], Tensor]:
    match layer:
        case Affine(scale, offset):
            return lambda x: x * _tensor(scale[:, None]) + _tensor(offset[:, None])
        case Columns(_, kept):
            return lambda x: x[kept.tolist()]
        case WithNormalised(gain, bias, epsilon):
            weights = _tensor(gain), _tensor(bias)
            return lambda x: torch.cat(
                [x, nn.functional.layer_norm(x.T, [len(x)], *weights, epsilon).T]
            )
        case Products(arities):
            return lambda x: torch.stack(
                [part.prod(dim=0) for part in torch.split(x, arities.tolist())]
            )
    raise NotImplementedError(type(layer))


class Tuner:
    """Tunes versions of one model. An encoder needs none: its lines are exact."""

    def __init__(self, teacher: Model, rows: Float64) -> None:
        self._teacher, self._rows, self._work = teacher, rows, _WORK
        self._chances = torch.ones(len(rows))
        if not isinstance(teacher.task, Classifier):  # whose outputs would be too many to keep
            self._wanted = _tensor(teacher.network.evaluate(rows))
            self._chances *= self._wanted.isfinite().all(dim=1)
            self._spread = self._wanted[self._chances > 0].std(dim=0) + 1e-12
        if isinstance(teacher.task, Detector):
            # Only rows near the boundary say anything about decisions.
            self._chances *= torch.sigmoid(-self._wanted[:, 0].nan_to_num().abs() / 2) + 1e-3

    def _loss(self, y: Tensor, batch: Tensor) -> Tensor:
        if isinstance(self._teacher.task, Classifier):
            wanted = _tensor(self._teacher.network.evaluate(self._rows[batch.numpy()]))
            return nn.functional.cross_entropy(y, wanted.softmax(dim=1))
        wanted = self._wanted[batch]
        if isinstance(self._teacher.task, Detector):
            weights = self._chances.mean() / self._chances[batch, None]
            return nn.functional.binary_cross_entropy_with_logits(y, wanted.sigmoid(), weights)
        return ((y - wanted) / self._spread).square().mean()

    def __call__(self, student: Model) -> Model:
        """The first version gets the most effort, since if it holds there is no other."""
        work, self._work = self._work, _WORK / 8
        stages = _stages(student.network, self._rows[:512])
        tuned = [stage for stage in stages if isinstance(stage, _TunedEdges)]
        steps = int(min(300, work / _BATCH / sum(each.cost for each in tuned)))
        if steps < 20 or not self._chances.any():
            return student
        generator = torch.Generator().manual_seed(0)
        batches = torch.multinomial(self._chances, steps * _BATCH, True, generator=generator)

        def loss(step: int) -> Tensor:
            batch = batches[step * _BATCH : (step + 1) * _BATCH]
            x = _tensor(self._rows[batch.numpy()].T)
            return self._loss(functools.reduce(lambda v, stage: stage(v), stages, x).T, batch)

        rate = 0.002 if isinstance(student.task, Classifier) else 0.02
        if student.task is None:
            rate = min(rate, 0.1 * loss(0).item() ** 0.5)
        try:
            with torch.enable_grad():
                stage = Stage("formulas", nn.ModuleList(tuned), loss, steps, rate, decay=True)
                Run(None, {}, False).optimise(stage)
        except Kan2cError:  # it diverged, and the untuned formulas are still good
            return student
        layers = [
            stage.export() if isinstance(stage, _TunedEdges) else layer
            for stage, layer in zip(stages, student.network.layers, strict=True)
        ]
        return replace(student, network=Network(tuple(layers)))


def _stages(network: Network, x: Float64) -> list[Callable[[Tensor], Tensor]]:
    """Each layer in torch, on (columns, rows)."""
    stages: list[Callable[[Tensor], Tensor]] = []
    with np.errstate(all="ignore"):
        x = x[np.isfinite(network.evaluate(x)).all(axis=1)]
        for layer in network.layers:
            stages.append(_TunedEdges(layer, x) if isinstance(layer, Edges) else _fixed(layer))
            x = layer.evaluate(x)
    return stages
