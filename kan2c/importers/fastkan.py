"""Reads one FastKANLayer."""

import numpy as np

from kan2c.errors import Kan2cError, printable, require
from kan2c.importers.reading import Reading
from kan2c.importers.stand_ins import qualified_name
from kan2c.ir.nodes import Edges, Node, Normalise
from kan2c.ir.terms import Features, Term
from kan2c.support.arrays import Float64


def read_layer(reading: Reading, at: str, inputs: int | None) -> list[Node]:
    centres = reading.take(at + "rbf.grid", None)
    name = at + "spline_linear.weight"
    inputs = inputs or max(1, reading.take(name, None, None).shape[1] // len(centres))
    weights = reading.take(name, None, inputs * len(centres))
    outputs = len(weights)
    coefficients = weights.T.reshape(inputs, len(centres), outputs)
    width, norm = _width(reading, at, centres), _norm(reading, at, inputs)
    # With a norm, the Gaussians take the second half of the inputs and the base term the first.
    more = inputs if norm else 0
    terms: list[Term] = [
        Features.gaussians(centres, width, np.pad(coefficients, [(more, 0), (0, 0), (0, 0)]))
    ]
    bias = np.zeros(outputs)
    if reading.has(at + "base_linear.weight"):
        function = reading.base_function(reading.attribute(at, "base_activation"))
        base = reading.take(at + "base_linear.weight", outputs, inputs).T
        terms.append(Features.base(function, np.pad(base, [(0, more), (0, 0)])))
        bias = reading.take(at + "base_linear.bias", outputs)
    _check_basis(reading, at, len(terms) == 1 and reading.has(at + "layernorm.weight"))
    edges = Edges(inputs + more, bias, tuple(terms))
    return [*norm.beside_its_inputs(), edges] if norm else [edges]


def _check_basis(reading: Reading, at: str, looks_like_fasterkan: bool) -> None:
    """An early FasterKAN has the tensors of a FastKAN with a layer norm and no base term."""
    basis, doubt = reading.options.get("basis"), ""
    require(basis in (None, "gaussian"), "the only basis that kan2c reads from a file is gaussian.")
    if (module := reading.module(at + "rbf.")) is not None:
        if (name := qualified_name(module)[1]) != "RadialBasisFunction":
            doubt = f"its basis is a {printable(name)}, and kan2c reads only FastKAN's Gaussians"
    elif looks_like_fasterkan:
        doubt = (
            "FastKAN without a base term and FasterKAN, whose basis is 1 - tanh^2, save the same "
            "tensors (--basis gaussian says that it is FastKAN)"
        )
    reading.doubts += [doubt] * bool(doubt and not basis and doubt not in reading.doubts)


def _width(reading: Reading, at: str, centres: Float64) -> float:
    width = reading.options.get("rbf_width", reading.attribute(at + "rbf.", "denominator"))
    if width is None:
        width = np.ptp(centres) / max(len(centres) - 1, 1)
        reading.assume(f"the RBF width is the spacing of the centres, {width:.6g} (--rbf-width)")
    if not (isinstance(width, int | float) and 1e-30 < width < 1e30):
        raise Kan2cError("the RBF width is not a positive number.", "Give it with --rbf-width.")
    return float(width)


def _norm(reading: Reading, at: str, inputs: int) -> Normalise | None:
    if not reading.has(at + "layernorm.weight"):
        return None
    epsilon = reading.attribute(at + "layernorm.", "eps")
    epsilon = 1e-5 if epsilon is None else epsilon
    require(isinstance(epsilon, int | float) and 0 <= epsilon < 1e30, "its layer norm is damaged.")
    norm = Normalise(
        reading.take(at + "layernorm.weight", inputs),
        reading.take(at + "layernorm.bias", inputs),
        epsilon,
    )
    if "layer_norm" not in reading.options:
        reading.assume("layer norm is applied (--no-layer-norm)")
    return norm if reading.options.get("layer_norm", True) else None
