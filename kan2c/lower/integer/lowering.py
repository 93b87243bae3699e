"""Turns a surveyed network, with a form for each layer of edges, into an integer program."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import assert_never

import numpy as np

from kan2c.errors import require
from kan2c.ir.model import Model
from kan2c.ir.nodes import Edges, Gather, Map, Node, Normalise, Reduce, Sweep, Trellis
from kan2c.ir.trellis import Paths
from kan2c.lower.building import places_in
from kan2c.lower.filters import fold_taps
from kan2c.lower.integer.forms import Form
from kan2c.lower.integer.lookups import looked_up
from kan2c.lower.integer.sums import Sums, whole
from kan2c.lower.integer.survey import Stage, in_place
from kan2c.lower.integer.words import CODE, Builder, Held, Span, Words
from kan2c.lower.trellises import plan_search
from kan2c.program import integer_routines as routines
from kan2c.program.arithmetic import Routine
from kan2c.program.integer_kernels import (
    LARGEST_NODE,
    LARGEST_SUM,
    BoundedSum,
    Curves,
    Matrix,
    Pack,
    Standardise,
    check_bound,
)
from kan2c.program.integer_routines import CODE_BITS, Width
from kan2c.program.kernel import Vector
from kan2c.program.kernels import Combine, Join, Select
from kan2c.program.program import Program, Scaling
from kan2c.program.routines import SUM

_MOST_NORMALISED = 1 << 14


def lower(
    model: Model, span: Span, precision: str, stages: list[Stage], forms: Iterable[Form]
) -> Program:
    network, chosen = model.network, iter(forms)
    builder = Builder(network.channels, Width(np.iinfo(precision).bits, within=True))
    values = [Words(places_in(builder.vectors[0]), span[:: network.window])]
    for builder.node, (node, stage) in enumerate(zip(network.nodes, stages, strict=True)):
        builder.ends_detector = node is network.nodes[-1] and model.task.recurses
        values.append(_lowered(builder, node, [values[n] for n in node.sources], stage, chosen))
    y = values[-1]
    if model.task.decides and not isinstance(network.nodes[-1], Edges | Trellis):
        y = builder.rescaled(y, y.span.around_zero(common=True))
    reads = _scaling(builder.held(values[0]), precision)
    # An encoder's symbols are what the decoder takes. Of the scores, only the order matters.
    writes = reads if model.task.encodes else _scaling(builder.held(y), "int32")
    program = builder.program(y.places, model.task, network.window)
    program = replace(program, reads=reads, writes=replace(writes, type="int32"))
    return fold_taps(_without_dead_sums(program))


def _lowered(
    builder: Builder, node: Node, sources: list[Words], stage: Stage, chosen: Iterator[Form]
) -> Words:
    match node:
        case Gather():
            return Words.gathered(node, sources)
        case Map():
            return in_place(node, sources) or looked_up(builder, node, sources[0], stage.span)
        case Edges():
            if stage.expansion or not node.base:
                return next(chosen).build(builder, sources[0])
            sums = Sums(node.bias, np.ones(node.outputs), stage.span, stage.reader)
            return sums.filter(builder, sources[0], node.base.weights)
        case Sweep():
            return _swept(builder, node, sources[0], stage, chosen)
        case Reduce(arities, "maximum"):
            x = builder.held(builder.rescaled(sources[0], sources[0].span.common()))
            return builder.add(Combine(x.vector, arities, routines.MAXIMUM), CODE, stage.span)
        case Reduce(_, "dot"):
            return builder.rescaled(_dots(builder, sources[0], node), stage.span)
        case Reduce():
            return builder.rescaled(_products(builder, sources[0], node), stage.span)
        case Normalise():
            return builder.rescaled(_normalised(builder, sources[0], node, stage.span), stage.span)
        case Trellis(paths):
            return _searched(builder, sources[0], paths)
        case _:
            assert_never(node)


def _searched(builder: Builder, words: Words, paths: Paths) -> Words:
    """All metrics get one scale, with zero at zero."""
    search = plan_search(paths, words.places, builder.ends_detector)
    read = Words(search.places, words.span[search.columns])
    if read.span.centre.any() or np.ptp(read.span.half) or read.span.half[0] <= 0:
        read = builder.rescaled(read, read.span.around_zero(common=True))
    parts = [builder.vectors[number] for number in dict.fromkeys(read.places[:, 0].tolist())]
    if not np.array_equal(read.places, np.vstack([*map(places_in, parts)])):
        parts = [builder.picked(read.places)]
    codes = tuple(_as_metric(builder, part) for part in parts)
    x, step = (
        builder.append(Join(parts[0], tuple(parts[1:]), codes)),
        read.span.half[0] * 2 / 2**CODE_BITS,
    )
    branch = paths.slots.shape[1] * 2**CODE_BITS + np.abs(paths.offsets).max() / step + 1
    check_bound(2 * branch * (len(paths.sections) + search.block), LARGEST_SUM, "a path's metric")
    span = Span(np.zeros(paths.bits), np.full(paths.bits, step * 2**31))
    return builder.add(search.kernel(x, whole(paths.offsets / step)), Width(32, within=True), span)


def _as_metric(builder: Builder, x: Vector) -> Routine:
    """A code, which may have one bit more. So a sum with a bound that close is not saturated."""
    width, kernel = builder.width_of(x), builder.kernels[x.number - 1] if x.number else None
    if isinstance(kernel, BoundedSum) and kernel.bound < 2**width.bits:
        width = replace(width, within=True)
    return routines.feature(width, CODE_BITS, signed=True)


def _swept(builder: Builder, sweep: Sweep, x: Words, stage: Stage, chosen: Iterator[Form]) -> Words:
    assert stage.reads
    wanted, inputs = stage.reads
    gaps = np.abs([x.span.centre - wanted.centre, x.span.half - wanted.half])
    if (gaps > np.abs(wanted.half) / 2**CODE_BITS).any():
        x = builder.rescaled(x, wanted)
    places = builder.in_one(x.places)
    width = builder.width_of(builder.vectors[places[0, 0]])
    inner = Builder(sweep.patches.shape[1], width)
    y = _lowered(inner, sweep.body, [Words(places_in(inner.vectors[0]), inputs)], stage, chosen)
    result = inner.held(y)
    end = 2 ** (width.bits - 1)
    padding = whole((-inputs.centre / inputs.half * end).clip(-end, end - 1))
    kernel = builder.loop(places, sweep.patches, padding, inner.program(y.places))
    return builder.add(kernel, result.width, y.span.tiled(len(sweep.patches)))


def _without_dead_sums(program: Program) -> Program:
    """A layer that drops inputs spares the one before it those outputs."""
    kernels = [*program.kernels]
    readers = Counter(source for kernel in kernels for source in kernel.sources())
    for number, reader in enumerate(kernels):
        source = reader.x.number
        sums, is_sole = kernels[source - 1], source and readers[reader.x] == 1
        if is_sole and isinstance(sums, Curves | Matrix) and isinstance(reader, Select | Pack):
            read, columns = np.unique(reader.columns, return_inverse=True)
            kernels[source - 1] = sums.only(read)
            kernels[number] = replace(reader, x=Vector(source, len(read)), columns=columns)
    return replace(program, kernels=tuple(kernels))


def _scaling(x: Held, type: str) -> Scaling:
    both = np.array([x.step, x.span.centre])
    require(
        (np.abs(both) < 1e37).all() and (np.abs(x.step) > 1e-37).all(),
        "the range of an input or an output is beyond float32; rescale the model.",
    )
    common = (both == both[:, :1]).all()
    return Scaling(type, *(both[:, :1] if common else both).astype(np.float32))


def _products(builder: Builder, words: Words, layer: Reduce) -> Words:
    x = builder.held(builder.rescaled(words, words.span.around_zero()))
    sizes = layer.evaluate(x.span.half[None])[0]
    kernel = Combine(x.vector, layer.arities, routines.PRODUCT)
    return builder.add(kernel, CODE, Span(0 * sizes, sizes))


def _dots(builder: Builder, words: Words, layer: Reduce) -> Words:
    """All products have one scale, so they are simply added."""
    sizes = words.span.around_zero().half.reshape(-1, 2).max(axis=0)
    pairs, terms = len(words.places) // 2, layer.arities // 2
    common = builder.rescaled(words, Span(0 * sizes, sizes).tiled(pairs))
    products = builder.append(
        Combine(builder.held(common).vector, np.full(pairs, 2), routines.PRODUCT)
    )
    more_bits = int(terms.max() - 1).bit_length()
    require(more_bits <= 15, "an integer dot product takes at most 32,768 pairs.")
    span = Span(np.zeros(len(terms)), np.full(len(terms), sizes.prod() * 2**more_bits))
    width = Width(CODE_BITS + more_bits, within=True)
    return builder.add(Combine(products, terms, SUM), width, span)


def _normalised(builder: Builder, words: Words, layer: Normalise, wanted: Span) -> Words:
    n = layer.outputs
    require(
        n <= _MOST_NORMALISED, f"an integer layer norm takes at most {_MOST_NORMALISED} inputs."
    )
    x = builder.held(builder.rescaled(words, words.span.common()))
    floor = int(np.clip(layer.epsilon * (n / x.step.mean()) ** 2, 1, 2**60))
    reach = (np.abs(wanted.centre - layer.bias) + wanted.half) / np.abs(layer.gain).clip(1e-30)
    unit = int(LARGEST_NODE / np.clip(reach[layer.gain != 0].max(initial=1), 1, math.sqrt(n)))
    # The kernel rounds down.
    span = Span(layer.bias + layer.gain / unit / 2, layer.gain * 2 ** (CODE_BITS - 1) / unit)
    return builder.add(Standardise(x.vector, floor, unit), Width(CODE_BITS, within=False), span)
