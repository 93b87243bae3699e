"""Torch modules that keep the tensors of efficient-kan and FastKAN, which are not on PyPI."""

import numpy as np
import torch
from scipy.interpolate import BSpline
from torch import nn


class KANLinear(nn.Module):
    """Evaluated by SciPy."""

    def __init__(self, inputs, outputs, grid=5, degree=3, scaler=True, activation=None):
        super().__init__()
        self.degree = degree
        steps = 0.2 + torch.rand(inputs, grid + 2 * degree + 1)
        knots = steps.cumsum(1) * 3 / grid
        self.register_buffer("grid", knots - knots.mean(1, keepdim=True))
        self.base_weight = nn.Parameter(torch.randn(outputs, inputs) / inputs**0.5)
        self.spline_weight = nn.Parameter(torch.randn(outputs, inputs, grid + degree) / inputs**0.5)
        self.spline_scaler = nn.Parameter(torch.rand(outputs, inputs)) if scaler else None
        self.base_activation = activation or nn.SiLU()

    def forward(self, x):
        y = self.base_activation(x) @ self.base_weight.T
        weights = self.spline_weight
        if self.spline_scaler is not None:
            weights = weights * self.spline_scaler[..., None]
        for i, knots in enumerate(self.grid.numpy()):
            for n in range(weights.shape[2]):
                element = BSpline.basis_element(knots[n : n + self.degree + 2], extrapolate=False)
                basis = torch.from_numpy(np.nan_to_num(element(x[:, i].detach().numpy())))
                y = y + basis[:, None].to(x.dtype) * weights[:, i, n]
        return y


class RadialBasisFunction(nn.Module):
    def __init__(self, centres, width):
        super().__init__()
        self.grid = nn.Parameter(torch.linspace(-2, 2, centres))
        self.denominator = width or 4 / (centres - 1)


class FastKANLayer(nn.Module):
    def __init__(self, inputs, outputs, centres=8, width=None, norm=True, base=True):
        super().__init__()
        self.layernorm = nn.LayerNorm(inputs) if norm else None
        if norm:
            nn.init.uniform_(self.layernorm.weight, 0.5, 1.5)
            nn.init.uniform_(self.layernorm.bias, -0.5, 0.5)
        self.rbf = RadialBasisFunction(centres, width)
        self.spline_linear = nn.Linear(inputs * centres, outputs, bias=False)
        self.base_linear = nn.Linear(inputs, outputs) if base else None
        if base:
            self.base_activation = nn.functional.silu

    def forward(self, x):
        z = self.layernorm(x) if self.layernorm else x
        bells = (-((z[..., None] - self.rbf.grid) / self.rbf.denominator).square()).exp()
        y = self.spline_linear(bells.flatten(1))
        return y + self.base_linear(self.base_activation(x)) if self.base_linear else y


def chain(layer, shape, **settings):
    return nn.Sequential(*(layer(*shape[n : n + 2], **settings) for n in range(len(shape) - 1)))


def outputs(module, x):
    """In float64, leaving the module as it was."""
    dtype = next(module.parameters()).dtype
    with torch.no_grad():
        y = module.double()(torch.from_numpy(x).double()).numpy()
    module.to(dtype)
    return y
