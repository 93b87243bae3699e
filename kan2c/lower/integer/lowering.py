"""Turns a surveyed network, with a form for each layer of edges, into an integer program."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from kan2c.errors import require
from kan2c.ir.layers import Affine, Columns, Edges, Products, WithNormalised
from kan2c.ir.model import Autoencoder, Detector, Model
from kan2c.ir.staged import Staged
from kan2c.lower.integer.cascade import cascade
from kan2c.lower.integer.forms import Form
from kan2c.lower.integer.survey import Stage
from kan2c.lower.integer.words import CODE, Builder, Span, Words
from kan2c.program import integer_routines as routines
from kan2c.program.integer_kernels import LARGEST_NODE, Curves, Matrix, Pack, Standardise
from kan2c.program.integer_routines import CODE_BITS, Width
from kan2c.program.kernels import Multiply, Select
from kan2c.program.program import Kernel, Program, Scaling, Vector

_MOST_NORMALISED = 1 << 14


def lower(
    model: Model, span: Span, precision: str, stages: list[Stage], forms: Iterable[Form]
) -> Program:
    inputs, width = model.network.inputs, Width(np.iinfo(precision).bits, within=True)
    x = Words(Vector(0, inputs), np.arange(inputs), width, span)
    if isinstance(model.task, Detector):
        x = Words(Vector(0, 1), 0 * x.columns, width, span, lags=x.columns[::-1])
    reads = _scaling(x, precision)
    builder, chosen = Builder(), iter(forms)
    owners: list[int] = []
    for number, stage in enumerate(stages):
        match stage.layer:
            case Edges():
                x = next(chosen).build(builder, x)
            case Affine(scale, offset):
                x = replace(x, span=x.span.scaled(scale, offset))
            case Columns(_, kept):
                x = x[kept]
            case Staged():
                x = cascade(builder, x, stage.layer)
            case Products():
                x = builder.rescaled(_products(builder, x, stage.layer), stage.span)
            case WithNormalised():
                x = builder.rescaled(_normalised(builder, x, stage.layer, stage.span), stage.span)
        if number + 1 == len(stages):
            if model.task and not isinstance(stage.layer, Edges | Staged):
                x = builder.rescaled(x, x.span.around_zero(common=True))
            x = builder.picked(x)
        owners += [number] * (len(builder.kernels) - len(owners))
    # An encoder's symbols are what the decoder takes. Of the scores, only the order matters.
    writes = reads if isinstance(model.task, Autoencoder) else _scaling(x, "int32")
    kernels, writes = _without_dead_sums(builder.kernels), replace(writes, type="int32")
    return Program(inputs, kernels, tuple(owners), reads, writes, isinstance(model.task, Detector))


def _without_dead_sums(kernels: list[Kernel]) -> tuple[Kernel, ...]:
    """A layer that drops inputs spares the one before it those outputs."""
    for number, reader in enumerate(kernels[1:]):
        sums = kernels[number]
        if isinstance(sums, Curves | Matrix) and isinstance(reader, Select | Pack):
            read, columns = np.unique(reader.columns, return_inverse=True)
            kernels[number] = sums.only(read)
            kernels[number + 1] = replace(reader, x=Vector(number + 1, len(read)), columns=columns)
    return tuple(kernels)


def _scaling(x: Words, type: str) -> Scaling:
    both = np.array([x.step, x.span.centre])
    require(
        (np.abs(both) < 1e37).all() and (np.abs(x.step) > 1e-37).all(),
        "the range of an input or an output is beyond float32; rescale the model.",
    )
    common = (both == both[:, :1]).all()
    return Scaling(type, *(both[:, :1] if common else both).astype(np.float32))


def _products(builder: Builder, x: Words, layer: Products) -> Words:
    x = builder.rescaled(x, x.span.around_zero())
    sizes = layer.evaluate(x.span.half[None])[0]
    kernel = Multiply(x.vector, layer.arities, routines.PRODUCT)
    return builder.add(kernel, CODE, Span(0 * sizes, sizes))


def _normalised(builder: Builder, x: Words, layer: WithNormalised, wanted: Span) -> Words:
    n, ends = layer.inputs, x.span.centre + np.outer([-1, 1], x.span.half)
    require(
        n <= _MOST_NORMALISED, f"an integer layer norm takes at most {_MOST_NORMALISED} inputs."
    )
    x = builder.rescaled(x, Span.between(np.full(n, ends.min()), np.full(n, ends.max())))
    floor = int(np.clip(layer.epsilon * (n / x.step.mean()) ** 2, 1, 2**60))
    reach = (np.abs(wanted.centre[n:] - layer.bias) + wanted.half[n:]) / np.abs(layer.gain).clip(
        1e-30
    )
    unit = int(LARGEST_NODE / np.clip(reach[layer.gain != 0].max(initial=1), 1, math.sqrt(n)))
    span = Span(  # the kernel rounds down
        np.concatenate([x.span.centre, layer.bias + layer.gain / unit / 2]),
        np.concatenate([x.span.half, layer.gain * 2 ** (CODE_BITS - 1) / unit]),
    )
    return builder.add(Standardise(x.vector, floor, unit), Width(CODE_BITS, within=False), span)
