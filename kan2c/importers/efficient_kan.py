"""Reads one efficient-kan KANLinear."""

import numpy as np

from kan2c.errors import Kan2cError
from kan2c.importers.reading import Reading
from kan2c.ir.nodes import Edges, Node
from kan2c.ir.terms import Features, Splines


def read_layer(reading: Reading, at: str, inputs: int | None) -> list[Node]:
    coefficients = reading.take(at + "spline_weight", None, inputs, None)
    outputs, inputs, count = coefficients.shape
    if reading.has(at + "spline_scaler"):
        coefficients *= reading.take(at + "spline_scaler", outputs, inputs)[:, :, None]
    knots = reading.take(at + "grid", inputs, None)
    reading.check_knots(at + "grid", knots, count)
    if (np.diff(knots) == 0).any():
        raise Kan2cError(
            f"{reading.label(at)}grid repeats a knot, so efficient-kan gives NaN for every input.",
            "Rounding to 16 bits can cause this; save the grid in float32.",
        )
    base = Features.base(
        reading.base_function(reading.attribute(at, "base_activation")),
        reading.take(at + "base_weight", outputs, inputs).T,
    )
    splines = Splines(knots, coefficients.transpose(1, 2, 0))
    return [Edges(inputs, np.zeros(outputs), (splines, base))]
