"""Random networks made directly, for tests of the compiler and its back ends."""

from dataclasses import replace

import numpy as np

from kan2c.ir.functions import ACTIVATIONS, SYMBOLIC
from kan2c.ir.layers import Affine, Columns, Edges, Network, Products, WithNormalised
from kan2c.ir.model import Autoencoder, Classifier, Detector, Model
from kan2c.ir.staged import Stage, Staged, Taps
from kan2c.ir.terms import Base, Formulas, Gaussians, Splines
from kan2c.radio.blocks import BlockLink
from kan2c.radio.ftn import FtnLink


def as_model(*layers, **facts):
    return Model(Network(layers), "test", **facts)


def edges(rng, inputs, outputs, *, grid=None, degree=3, base="silu", centres=0, formulas=()):
    def weights(*middle):
        return rng.normal(size=(inputs, *middle, outputs)) / inputs**0.5

    terms = [Base(ACTIVATIONS[base], weights())]
    if grid:
        knots = rng.uniform(0.2, 1, (inputs, grid + 2 * degree + 1)).cumsum(axis=1)
        knots = (knots - knots.mean(axis=1, keepdims=True)) * 8 / knots.shape[1]
        terms.append(Splines(knots, weights(grid + degree).cumsum(axis=1) / (grid + degree)))
    if centres:
        terms.append(Gaussians(np.linspace(-2, 2, centres), 0.8, weights(centres)))
    if formulas:
        choice = (
            rng.permutation(inputs * outputs).reshape(inputs, outputs) % (len(formulas) + 1) - 1
        )
        centre = np.array([0, 0.6, 0, 0])[:, None, None]
        parameters = centre + rng.uniform(-0.05, 0.05, (4, inputs, outputs))
        terms.append(Formulas(tuple(SYMBOLIC[name] for name in formulas), choice, parameters))
    return Edges(inputs, rng.normal(size=outputs) / 4, tuple(terms))


def every_kernel():
    """Each kind of kernel, on both sides of its size limits, at widths that no vector divides."""
    rng = np.random.default_rng(0)
    return as_model(
        Columns(9, np.array([8, 0, 3, 3, 5, 1, 2])),
        Affine(rng.uniform(0.5, 2, 7), rng.normal(size=7)),
        edges(rng, 7, 35, grid=3, degree=2, base="gelu"),
        edges(rng, 35, 139, grid=2, degree=4, base="zero"),
        edges(rng, 139, 3, base="relu"),
        edges(rng, 3, 11, grid=19, degree=1),
        edges(rng, 11, 6, grid=140, degree=1, base="identity", formulas=list(SYMBOLIC)),
        Products(np.array([1, 3, 2])),
        WithNormalised(rng.uniform(0.5, 1.5, 3), rng.normal(size=3) / 4, 1e-5),
        edges(rng, 6, 18, centres=3, base="tanh"),
        edges(rng, 18, 5, grid=5),
        thinned(rng, edges(rng, 5, 130, grid=2), 0.2),
        thinned(rng, edges(rng, 130, 9, grid=14, degree=2), 0.03),
        thinned(rng, edges(rng, 9, 7, grid=30, degree=1, base="zero"), 0.4),
        thinned(rng, edges(rng, 7, 12, base="identity"), 0.5),
        held(edges(rng, 12, 4, base="zero", formulas=["x", "sin", "log"])),
    )


def thinned(rng, layer, share):
    """With exactly that share of its edges."""
    ranks = rng.permutation(layer.inputs * layer.outputs).reshape(layer.inputs, -1)
    return layer.scaled((ranks < share * ranks.size).astype(float))


def held(layer):
    bounds = np.tile([-0.25, 0.5], (layer.inputs, 1))
    return replace(layer, terms=(replace(layer.term(Formulas), bounds=bounds),), covered=bounds)


def detector(window=9, delay=4):
    rng = np.random.default_rng(1)
    layers = edges(rng, window, 3, grid=4), edges(rng, 3, 1, grid=4)
    return as_model(*layers, task=Detector(delay), link=FtnLink(), operating_point_db=7.0)


def autoencoder(n=6, k=5):
    rng = np.random.default_rng(2)
    encoder = Network((edges(rng, 2**k, 7, grid=2, formulas=["sin"]), edges(rng, 7, n, grid=3)))
    facts = {"task": Autoencoder(encoder), "link": BlockLink(n, k), "operating_point_db": 4.0}
    return as_model(edges(rng, n, 2**k, grid=2), **facts)


def low_rank(rng, inputs, outputs, rank, shared=False):
    """The edges of each input, or with `shared` those of all, mix a few shapes."""
    splines = edges(rng, inputs, rank, grid=4).term(Splines)
    picked = np.arange(inputs) * (not shared)
    weights = splines.coefficients[picked] @ rng.normal(size=(inputs, rank, outputs))
    return Edges(inputs, rng.normal(size=outputs) / 9, (Splines(splines.knots[picked], weights),))


def rough(rng, inputs, outputs):
    """Edges with nothing in common, and no trend."""
    splines = edges(rng, inputs, outputs, grid=6).term(Splines)
    weights = rng.normal(size=splines.coefficients.shape) / inputs**0.5
    return Edges(inputs, np.zeros(outputs), (Splines(splines.knots, weights),))


def linear_codec(channel="awgn", csi=False):
    """A random code, and the decoder that picks its nearest codeword."""
    task = Autoencoder(Network((edges(np.random.default_rng(2), 32, 8, base="identity"),)))
    link, energies = BlockLink(8, 5, channel, csi=csi), (task.codebook**2).reshape(32, 4, 2).sum(2)
    weights = np.hstack([2 * task.codebook, -energies]).T[: link.decoder_inputs]
    decoder = Edges(
        len(weights), -energies.sum(1) * (not csi), (Base(ACTIVATIONS["identity"], weights),)
    )
    return as_model(decoder, task=task, link=link, operating_point_db=4.0)


def staged(seed=0, stages=4):
    """Each stage reads some earlier signals, with taps that may be zero."""
    rng, built = np.random.default_rng(seed), []
    for number in range(stages):
        taps = []
        for source in {number, int(rng.integers(number + 1))}:
            half = rng.normal(size=rng.integers(1, 7)) / 4
            half[:-1] *= rng.random(len(half) - 1) < 0.8
            taps.append(Taps(source, half))
        curve = rng.normal(0.1, 0.1, 8).cumsum() if number + 1 < stages else None
        built.append(Stage(tuple(taps), curve))
    layer = Staged(tuple(built))
    return as_model(layer, task=Detector(layer.inputs // 2))


def integer_cases():
    """Models and budgets that lead the chooser to each kind of integer kernel."""
    rng, classifier = np.random.default_rng(3), {"task": Classifier()}
    mixed = as_model(
        Columns(9, np.array([8, 0, 3, 3, 5, 1, 2])),
        Affine(rng.uniform(0.5, 2, 7), rng.normal(size=7)),
        edges(rng, 7, 6, grid=3, formulas=["sin", "x^2"]),
        Products(np.array([1, 3, 2])),
        WithNormalised(rng.uniform(0.5, 1.5, 3), rng.normal(size=3) / 4, 0.1),
        edges(rng, 6, 19, centres=3, base="tanh"),
        edges(rng, 19, 3, base="relu"),
    )
    taps = low_rank(rng, 21, 3, 2, shared=True), edges(rng, 3, 1, grid=4)
    return {
        "mixed": (mixed, None),
        "wide": (as_model(edges(rng, 3, 139, grid=2), low_rank(rng, 139, 66, 1)), None),
        "curved_classes": (as_model(rough(rng, 2, 300), **classifier), 1e-3),
        "straight_classes": (as_model(edges(rng, 15, 270, base="identity"), **classifier), 0.1),
        "few_classes": (as_model(low_rank(rng, 7, 21, 2), **classifier), 0.05),
        "shared_taps": (as_model(*taps, task=Detector(10)), 0.05),
        "own_taps": (as_model(rough(rng, 5, 20), rough(rng, 20, 1), task=Detector(1)), 2e-3),
        "staged": (staged(), 0.01),
        "codec": (linear_codec(), None),
        "pruned": (as_model(thinned(rng, rough(rng, 23, 90), 0.03)), 0.08),
    }
