"""Seeded models to time. Speed does not depend on training, but it does on the grid."""

import kan
import torch


def pykan_model(shape, grid=5, degree=3, seed=0):
    """A pykan model whose inputs each have their own non-uniform grid, fitted to `samples`."""
    model = kan.KAN(list(shape), grid=grid, k=degree, seed=seed, auto_save=False).speed()
    x = samples(512, shape[0], seed)
    with torch.no_grad():
        for layer in model.act_fun:
            quantiles = x.quantile(torch.linspace(0, 1, grid + 1), dim=0).T
            layer.grid.data = kan.spline.extend_grid(quantiles, degree)
            layer.coef.data = 0.3 * torch.randn_like(layer.coef) / layer.in_dim**0.5
            x = layer(x[:128])[0]
    return model


def samples(rows, inputs, seed=1):
    """Nearly all within the grid, so every route does its full work."""
    generator = torch.Generator().manual_seed(seed)
    return (0.45 * torch.randn(rows, inputs, generator=generator)).clamp(-1, 1)
