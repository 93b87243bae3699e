"""Checks a compiled detector or decoder by its decisions, on the same noise as the reference."""

import itertools
import math
from collections import Counter
from typing import Any

import numpy as np

from kan2c.compiled import Compiled
from kan2c.measure.checks import Check, differing_values
from kan2c.model import Autoencoder, Detector, Model
from kan2c.network.probes import on_grid
from kan2c.radio.blocks import BlockLink
from kan2c.radio.ftn import FtnLink, padded_for
from kan2c.radio.seeds import Purpose, stream
from kan2c.toolchain.library import Library

_PIECES = (0, 1, 7, 64)  # rows in a C call; 0 for all

# The truth, the reference's decisions, NumPy's, and how many of C's outputs differ from NumPy's.
_Trial = tuple[np.ndarray | None, np.ndarray, np.ndarray, int]


def check_decisions(
    model: Model, compiled: Compiled, builds: list[Library], trials: int | None
) -> list[Check]:
    detects = isinstance(model.task, Detector)
    unit, chunk = ("symbols", 1 << 16) if detects else ("blocks", 1 << 11)
    trials = trials or (1 << 19 if detects else 1 << 14)
    checks = []
    if isinstance(model.task, Autoencoder):
        checks.append(_encoder(model.task, compiled.module, builds))
    elif isinstance(model.task, Detector):
        delays = {compiled.module.DELAY, model.task.delay, *(library.delay for library in builds)}
        checks.append(Check("delay", len(delays) == 1, f"{' or '.join(map(str, delays))} samples"))
    tally: Counter[str] = Counter()
    variants = itertools.cycle(itertools.product(_PIECES, builds))
    for number in range(-(-trials // chunk)):
        piece, library = next(variants)
        rng, count = stream(0, Purpose.VERIFICATION, number), min(chunk, trials - number * chunk)
        trial = (_detect if detects else _decode)(
            model, compiled.module, library, piece, rng, count
        )
        truth, reference, decided, differing = trial
        tally.update(differing=differing, changed=int((decided != reference).sum()))
        if truth is not None:
            ours, theirs = decided != truth, reference != truth
            tally.update(ours=int(ours.sum()), theirs=int(theirs.sum()))
            tally.update(
                only_ours=int((ours & ~theirs).sum()), only_theirs=int((theirs & ~ours).sum())
            )
    detail = f"{tally['differing']:,} differ on {trials:,} {unit}, in calls of several sizes"
    checks.append(Check("C = NumPy decisions", not tally["differing"], detail))
    return [*checks, _paired(model, tally, trials, unit)]


def _paired(model: Model, tally: Counter[str], trials: int, unit: str) -> Check:
    """Float32 may change a near tie, either way; McNemar's test finds a change for the worse."""
    worse, better = tally["only_ours"], tally["only_theirs"]
    holds = tally["changed"] <= 2 + 1e-4 * trials and worse - better <= 3 * math.sqrt(
        worse + better
    )
    detail = f"{tally['changed']:,} of {trials:,} {unit} decided differently"
    if not model.link:
        return Check("compiled = reference", holds, detail)
    rate = "BER" if unit == "symbols" else "BLER"
    counts = ", ".join(
        f"{label} {tally[key] / trials:.2e} ({tally[key]:,} errors)"
        for label, key in [("compiled", "ours"), ("reference", "theirs")]
    )
    return Check(f"{rate} at {model.operating_point_db:g} dB", holds, f"{counts}; {detail}")


def _encoder(task: Autoencoder, module: Any, builds: list[Library]) -> Check:
    expected = task.codebook()
    messages = np.arange(len(expected))
    symbols = module.encode(messages)
    differing = sum(differing_values(library.encode(messages), symbols) for library in builds)
    error = np.abs(symbols - expected).max()
    detail = f"{differing:,} values of C differ from NumPy; error {error:.1e} on all messages"
    return Check("encoder", bool(not differing and error <= 2e-5), detail)


def _detect(
    model: Model, module: Any, library: Library, piece: int, rng: np.random.Generator, count: int
) -> _Trial:
    assert isinstance(model.task, Detector)
    window, delay = model.network.inputs, model.task.delay
    truth = None
    if isinstance(model.link, FtnLink) and model.operating_point_db is not None:
        truth, samples = model.link.transmit(rng, model.operating_point_db, count)
    else:
        samples = on_grid(model.network, -(-count // window), rng).ravel()[:count]
    line = padded_for(samples, window, delay)
    ratios = module.detect_soft(line)
    bits = library.detect(line, piece)
    differing = differing_values(library.detect_soft(line, piece), ratios)
    differing += int((bits != (ratios < 0)).sum())
    differing += int((module.detect(line[:999]) != bits[:999]).sum())
    return truth, model.network.evaluate_stream(line)[:, 0] < 0, ratios[window - 1 :] < 0, differing


def _decode(
    model: Model, module: Any, library: Library, piece: int, rng: np.random.Generator, count: int
) -> _Trial:
    truth = None
    if isinstance(model.link, BlockLink) and model.operating_point_db is not None:
        # The encoder has its own check, so both decoders can hear the compiled one.
        codebook = module.encode(np.arange(2**model.link.k))
        truth, received = model.link.transmit(rng, model.operating_point_db, codebook, count)
        x = received.equalised
    else:
        x = on_grid(model.network, count, rng)
    decided = module.decode(x)
    return (
        truth,
        model.network.classify(x),
        decided,
        int((library.decode(x, piece) != decided).sum()),
    )
