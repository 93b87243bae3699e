"""Seeded models to time. Speed does not depend on training, but it does on the grid."""

import itertools

import kan
import numpy as np
import torch

import kan2c
from kan2c.ir.functions import ACTIVATIONS, SYMBOLIC
from kan2c.ir.network import Network
from kan2c.ir.nodes import Edges, Normalise
from kan2c.ir.terms import Features, Formulas, Splines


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


def _splines(rng, inputs, outputs, grid, degree):
    knots = np.tile(np.arange(-degree, grid + degree + 1) * 2 / grid - 1, (inputs, 1))
    # A random walk, since trained edges are smooth however fine the grid is.
    steps = rng.normal(size=(inputs, grid + degree, outputs)) / (inputs * (grid + degree)) ** 0.5
    walk = steps.cumsum(axis=1)
    terms = Splines(knots, walk - walk.mean(axis=1, keepdims=True)), _base(rng, inputs, outputs)
    return Edges(inputs, np.zeros(outputs), terms)


def _base(rng, inputs, outputs):
    return Features.base(
        ACTIVATIONS["silu"], 0.7 * rng.normal(size=(inputs, outputs)) / inputs**0.5
    )


def splines(shape, grid=5, degree=3, kept=1.0):
    """On one uniform grid, which every peer can run; with the share `kept` of its edges."""
    rng, layers, x = np.random.default_rng(0), [], samples(256, shape[0]).numpy()
    for sizes in itertools.pairwise(shape):
        layer = _splines(rng, *sizes, grid, degree).scaled(1.0 * (rng.random(sizes) < kept))
        # Each layer's values fill the next one's grid, or a deep network would fade to a constant.
        layers.append(layer.scaled(1 / np.abs(layer.evaluate(x)).max(axis=0).clip(1e-9)))
        x = layers[-1].evaluate(x)
    return Network(shape[0], tuple(layers))


def fastkan(shape, centres=8):
    rng, layers = np.random.default_rng(0), []
    for inputs, outputs in itertools.pairwise(shape):
        bells = rng.normal(size=(inputs, centres, outputs)) / (4 * inputs) ** 0.5
        bells, base = np.pad(bells, [(inputs, 0), (0, 0), (0, 0)]), _base(rng, inputs, outputs)
        terms = (
            Features.gaussians(np.linspace(-2, 2, centres), 4 / (centres - 1), bells),
            Features.base(base.function, np.pad(base.weights, [(0, inputs), (0, 0)])),
        )
        layers += Normalise(np.ones(inputs), np.zeros(inputs), 1e-5).beside_its_inputs()
        layers.append(Edges(2 * inputs, np.zeros(outputs), terms))
    return Network(shape[0], tuple(layers))


def formulas(shape, names=("x", "x^2", "sin", "tanh", "exp", "gaussian")):
    rng, layers = np.random.default_rng(0), []
    for sizes in itertools.pairwise(shape):
        parameters = rng.uniform(-1, 1, (4, *sizes))
        parameters[2:] /= sizes[0] ** 0.5
        term = Formulas(
            tuple(map(SYMBOLIC.get, names)), rng.integers(len(names), size=sizes), parameters
        )
        layers.append(Edges(sizes[0], np.zeros(sizes[1]), (term,)))
    return Network(shape[0], tuple(layers))


def autoencoder(n, k):
    """A random code and its nearest-codeword decoder, as splines on grid 2 like a trained one."""
    return kan2c.train_autoencoder(link=kan2c.BlockLink(n, k), steps=0, device="cpu")


def _plain(make, *arguments, **settings):
    return lambda: kan2c.Model(make(*arguments, **settings), "random KAN")


# Nothing in the compiler is fitted to these.
SHAPES = {
    "[784, 64, 10]": _plain(splines, (784, 64, 10)),
    "Twelve layers of 4": _plain(splines, (4,) * 13),
    "[16, 24, 4], grid 100": _plain(splines, (16, 24, 4), grid=100),
    **{f"[20, 40, 6], degree {d}": _plain(splines, (20, 40, 6), degree=d) for d in range(1, 6)},
    "[200, 200, 10], 95% pruned": _plain(splines, (200, 200, 10), kept=0.05),
    "[13, 37, 19, 3]": _plain(splines, (13, 37, 19, 3)),
    "FastKAN [100, 64, 10]": _plain(fastkan, (100, 64, 10)),
    "Formulas [16, 16, 4]": _plain(formulas, (16, 16, 4)),
    "(32,16) autoencoder": lambda: autoencoder(32, 16),
}
