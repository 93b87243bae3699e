"""Edges as a torch module in which only the formulas move."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from kan2c.ir.functions import Function
from kan2c.ir.nodes import Edges
from kan2c.ir.terms import Formulas
from kan2c.passes.search import usable
from kan2c.support.arrays import Float64
from kan2c.training.layers import to_numpy
from kan2c.training.torch_network import as_tensor, in_torch

_TABLE_POINTS = 129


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
        self.function = in_torch(function)
        self.sources, self.targets = torch.tensor(sources), torch.tensor(targets)
        a, b, c, _ = parameters
        x = x[:64, sources]
        values = function(a * x + b)
        slopes = c * (function(a * x + b + 1e-6) - values) / 1e-6
        self.centres = as_tensor([x.mean(axis=0), values.mean(axis=0)])
        effects = np.stack(
            [(slopes * (x - x.mean(axis=0))).std(axis=0), slopes.std(axis=0), values.std(axis=0)]
        )
        units = np.nan_to_num(unit[targets] / effects, posinf=0)
        units[:2] = np.minimum(units[:2], [1 / (x.std(axis=0) + 1e-30), np.ones(len(a))])
        # Moving a or b could bring a pole, or the end of a domain, into the interval.
        units[:2] *= usable(function(np.linspace(-50, 50, 2001)))
        self.start, self.units = as_tensor(parameters), as_tensor(units)
        self.moves = nn.Parameter(torch.zeros_like(self.units))

    def current(self) -> Tensor:
        da, db, dc = self.moves * self.units
        return self.start + torch.stack([da, db - da * self.centres[0], dc, -dc * self.centres[1]])

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        """On (columns, rows)."""
        a, b, c, d = self.current()[..., None]
        return y.index_add(
            0, self.targets, c * self.function(a * x.index_select(0, self.sources) + b) + d
        )


class TunedEdges(nn.Module):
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
        self.mean = as_tensor(x.mean(axis=0)[:, None])
        self.slopes, self.bias = as_tensor(slopes), as_tensor(layer.bias + intercepts.sum(axis=0))
        self.slope_units = as_tensor(
            self.formulas.straight() * unit / np.maximum(x.std(axis=0), 1e-6)[:, None]
        )
        self.bias_units = as_tensor(unit)
        self.slope_moves = nn.Parameter(torch.zeros_like(self.slopes))
        self.bias_moves = nn.Parameter(torch.zeros_like(self.bias))
        covered = (
            np.column_stack([x.min(axis=0), x.max(axis=0)])
            if layer.covered is None
            else layer.covered
        )
        self.low, self.high = as_tensor(covered.T[..., None])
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
            self.table = as_tensor(
                fixed.edge_values(points).swapaxes(0, 1).reshape(-1, layer.outputs)
            )

    def _changes(self) -> tuple[Tensor, Tensor]:
        slopes = self.slope_moves * self.slope_units
        return slopes, self.bias_moves * self.bias_units - (self.mean * slopes).sum(dim=0)

    def forward(self, x: Tensor) -> Tensor:
        slopes, bias = self._changes()
        x = x.T.contiguous()  # so that each family runs along rows
        y = torch.addmm((self.bias + bias)[:, None], (self.slopes + slopes).T, x)
        held = x.clamp(self.low, self.high)
        for family in self.families:
            y = family(held, y)
        if self.table is None:
            return y.T
        place = ((held - self.low) / (self.high - self.low + 1e-30) * (_TABLE_POINTS - 1)).T
        below = place.detach().nan_to_num().floor().clamp(max=_TABLE_POINTS - 2)
        rows = below.long() + _TABLE_POINTS * torch.arange(len(x))
        shares = torch.cat([1 - (place - below), place - below], dim=1)
        both = torch.cat([rows, rows + 1], dim=1)
        return y.T + nn.functional.embedding_bag(
            both, self.table, mode="sum", per_sample_weights=shares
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
