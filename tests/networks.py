"""Random networks made directly, for tests of the compiler and its back ends."""

from dataclasses import replace

import numpy as np

from kan2c.importers.interface import input_count
from kan2c.ir import staged as stages_of
from kan2c.ir.functions import ACTIVATIONS, GAUSSIAN, SYMBOLIC
from kan2c.ir.model import Model
from kan2c.ir.network import Network
from kan2c.ir.nodes import Edges, Gather, Map, Normalise, Reduce, Sweep
from kan2c.ir.piecewise import Piecewise, origins_of
from kan2c.ir.tasks import Autoencoder, Classifier, Detector, Stream
from kan2c.ir.terms import Features, Formulas, Splines
from kan2c.radio.blocks import BlockLink
from kan2c.radio.ftn import FtnLink


def chain(*layers):
    return Network(input_count(layers), layers)


def as_model(*layers, **facts):
    return Model(chain(*layers), "test", **facts)


def edges(rng, inputs, outputs, *, grid=None, degree=3, base="silu", centres=0, formulas=()):
    def weights(*middle):
        return rng.normal(size=(inputs, *middle, outputs)) / inputs**0.5

    terms = [Features.base(ACTIVATIONS[base], weights())]
    if grid:
        knots = rng.uniform(0.2, 1, (inputs, grid + 2 * degree + 1)).cumsum(axis=1)
        knots = (knots - knots.mean(axis=1, keepdims=True)) * 8 / knots.shape[1]
        terms.append(Splines(knots, weights(grid + degree).cumsum(axis=1) / (grid + degree)))
    if centres:
        terms.append(Features.gaussians(np.linspace(-2, 2, centres), 0.8, weights(centres)))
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
        Gather.of(np.array([8, 0, 3, 3, 5, 1, 2])),
        Map(rng.uniform(0.5, 2, 7), rng.normal(size=7)),
        edges(rng, 7, 35, grid=3, degree=2, base="gelu"),
        edges(rng, 35, 139, grid=2, degree=4, base="zero"),
        edges(rng, 139, 3, base="relu"),
        edges(rng, 3, 11, grid=19, degree=1),
        edges(rng, 11, 6, grid=140, degree=1, base="identity", formulas=list(SYMBOLIC)),
        Reduce(np.array([1, 3, 2])),
        *Normalise(rng.uniform(0.5, 1.5, 3), rng.normal(size=3) / 4, 1e-5).beside_its_inputs(),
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
    encoder = chain(edges(rng, 2**k, 7, grid=2, formulas=["sin"]), edges(rng, 7, n, grid=3))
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
    task = Autoencoder(chain(edges(np.random.default_rng(2), 32, 8, base="identity")))
    link, energies = BlockLink(8, 5, channel, csi=csi), (task.codebook**2).reshape(32, 4, 2).sum(2)
    weights = np.hstack([2 * task.codebook, -energies]).T[: link.decoder_inputs]
    decoder = Edges(
        len(weights),
        -energies.sum(1) * (not csi),
        (Features.base(ACTIVATIONS["identity"], weights),),
    )
    return as_model(decoder, task=task, link=link, operating_point_db=4.0)


def random_stages(seed=0, stages=4):
    """Each stage reads some earlier signals, with taps that may be zero."""
    rng, built = np.random.default_rng(seed), []
    for number in range(stages):
        halves = {}
        for source in {number, int(rng.integers(number + 1))}:
            halves[source] = half = rng.normal(size=rng.integers(1, 7)) / 4
            half[:-1] *= rng.random(len(half) - 1) < 0.8
        curve = rng.normal(0.1, 0.1, 8).cumsum() if number + 1 < stages else None
        built.append(stages_of.Stage(halves, curve))
    return built


def staged(seed=0, stages=4):
    network = stages_of.staged(random_stages(seed, stages))
    return Model(network, "test", task=Detector(network.inputs // 2))


def branching(seed=0):
    """A stream of three channels with lags on hidden values, a skip, a curve and a filter bank."""
    rng = np.random.default_rng(seed)
    half = rng.normal(size=(3, 2)) / 3
    bank = Features.base(ACTIVATIONS["identity"], np.vstack([half, half[1::-1]]))
    nodes = (
        Gather.of([0, 1, 2, 0, 2], [0, 0, 1, 3, 2]),
        edges(rng, 5, 2, grid=3),
        Map(np.array([0.8, -1.2]), np.array([0.1, 0.3]), ACTIVATIONS["tanh"]),
        Gather.of(1, range(1, 6)),
        Edges(5, np.array([0.2, -0.1]), (bank,)),
        Gather.of([0, 1, 0, 1, 1], [0, 4, 2, 0, 0], [0, 2, 1, 0, 1], sources=(5, 2, 0)),
        edges(rng, 5, 2, grid=4, centres=2),
    )
    return Model(Network(3 * 10, nodes, 10), "test", task=Stream(3))


def swept():
    """Padded patches of polynomials and of features, then pooling, dots and edges of their own."""
    rng = np.random.default_rng(4)
    knots = np.array([-1.0, 0.25, 1])
    pieces = Piecewise.of([(knots, origins_of(knots), rng.normal(size=(4, 3, 2)) / 4)] * 3)
    own = Features(GAUSSIAN, rng.normal(size=(2, 2, 3)), rng.uniform(0.5, 1, (2, 2, 2, 3)))
    nodes = (
        Sweep(np.add.outer(range(-1, 5), range(3)), Edges(3, np.zeros(2), (pieces,))),
        Sweep(np.add.outer(range(-1, 7), range(4)), edges(rng, 4, 1, centres=3)),
        Sweep(np.arange(8).reshape(4, 2), Reduce(np.array([2]), "maximum")),
        Reduce(np.array([2, 2]), "dot"),
        Edges(2, np.zeros(3), (own,)),
    )
    return Model(Network(7, nodes), "test")


def integer_cases():
    """Models and budgets that lead the chooser to each kind of integer kernel."""
    rng, classifier = np.random.default_rng(3), {"task": Classifier()}
    mixed = as_model(
        Gather.of(np.array([8, 0, 3, 3, 5, 1, 2])),
        Map(rng.uniform(0.5, 2, 7), rng.normal(size=7)),
        edges(rng, 7, 6, grid=3, formulas=["sin", "x^2"]),
        Reduce(np.array([1, 3, 2])),
        *Normalise(rng.uniform(0.5, 1.5, 3), rng.normal(size=3) / 4, 0.1).beside_its_inputs(),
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
        "branching": (branching(), None),
        "codec": (linear_codec(), None),
        "pruned": (as_model(thinned(rng, rough(rng, 23, 90), 0.03)), 0.08),
    }
