"""Checks a compiled detector or decoder by its decisions, on the same noise as the reference."""

import itertools
import math
from collections import Counter
from typing import Any

import numpy as np

from kan2c.budget.judges import budgets_by_level
from kan2c.check.checks import Check
from kan2c.folders.compiled import Compiled
from kan2c.ir.model import Autoencoder, Detector, Model
from kan2c.ir.probes import on_grid
from kan2c.radio.blocks import BlockLink
from kan2c.radio.ftn import FtnLink, padded_for
from kan2c.radio.seeds import Purpose, level_key, stream
from kan2c.support.arrays import differing_values
from kan2c.toolchain.library import Library

_PIECES = (0, 1, 7, 64)  # rows in a C call; 0 for all

# The truth, the reference's decisions, NumPy's, and how many of C's outputs differ from NumPy's.
_Trial = tuple[np.ndarray | None, np.ndarray, np.ndarray, int]


def check_decisions(
    model: Model, compiled: Compiled, builds: list[Library], trials: int | None, most_trials: int
) -> list[Check]:
    """`most_trials` limits only the default."""
    detects, budget = isinstance(model.task, Detector), compiled.report.get("budget", 0)
    unit = "symbols" if detects else "blocks"
    trials = trials or min(most_trials, 1 << 19 if detects else 1 << 14)
    checks = []
    if isinstance(model.task, Autoencoder):
        checks.append(_encoder(model.task, compiled, builds))
    elif isinstance(model.task, Detector):
        delays = {compiled.module.DELAY, model.task.delay, *(library.delay for library in builds)}
        checks.append(Check("delay", len(delays) == 1, f"{' or '.join(map(str, delays))} samples"))
    levels = {model.operating_point_db or 0.0: 0.0}
    if model.link and budget:
        levels = budgets_by_level(model, budget)
    tallies = {level: _tally(model, compiled.module, builds, level, trials) for level in levels}
    differing = sum(tally["differing"] for tally in tallies.values())
    detail = f"{differing:,} differ on {trials * len(levels):,} {unit}, in calls of several sizes"
    checks.append(Check("C = NumPy decisions", not differing, detail))
    if model.link or not budget:  # otherwise the budget's own check counts changed decisions
        checks += [_paired(model, tallies[db], trials, unit, db, levels[db]) for db in levels]
    return checks


def _tally(
    model: Model, module: Any, builds: list[Library], ebn0_db: float, trials: int
) -> Counter[str]:
    trial, chunk = (_detect, 1 << 16) if isinstance(model.task, Detector) else (_decode, 1 << 11)
    tally: Counter[str] = Counter()
    variants = itertools.cycle(itertools.product(_PIECES, builds))
    for number in range(-(-trials // chunk)):
        piece, library = next(variants)
        rng = stream(0, Purpose.VERIFICATION, level_key(ebn0_db), number)
        count = min(chunk, trials - number * chunk)
        truth, reference, decided, differing = trial(
            model, module, library, piece, rng, ebn0_db, count
        )
        tally.update(differing=differing, changed=int((decided != reference).sum()))
        if truth is not None:
            ours, theirs = decided != truth, reference != truth
            tally.update(ours=int(ours.sum()), theirs=int(theirs.sum()))
            tally.update(
                only_ours=int((ours & ~theirs).sum()), only_theirs=int((theirs & ~ours).sum())
            )
    return tally


def _paired(
    model: Model, tally: Counter[str], trials: int, unit: str, ebn0_db: float, budget: float
) -> Check:
    """McNemar's test for more extra errors than `budget`. Float32 only changes a few near ties."""
    worse, better = tally["only_ours"], tally["only_theirs"]
    holds = worse - better <= budget * tally["theirs"] + 3 * math.sqrt(worse + better)
    holds &= budget > 0 or tally["changed"] <= 2 + 1e-4 * trials
    detail = f"{tally['changed']:,} of {trials:,} {unit} decided differently"
    if not model.link:
        return Check("compiled = reference", holds, detail)
    rate = "BER" if unit == "symbols" else "BLER"
    counts = ", ".join(
        f"{label} {tally[key] / trials:.2e} ({tally[key]:,} errors)"
        for label, key in [("compiled", "ours"), ("reference", "theirs")]
    )
    return Check(f"{rate} at {ebn0_db:g} dB", holds, f"{counts}; {detail}")


def _encoder(task: Autoencoder, compiled: Compiled, builds: list[Library]) -> Check:
    expected, module = task.codebook, compiled.module
    messages = np.arange(len(expected))
    symbols = module.encode(messages)
    differing = sum(differing_values(library.encode(messages), symbols) for library in builds)
    error = np.abs(module.dequantize(symbols) - expected).max()
    rounding = module.INPUT_SCALE.max() / 2 if compiled.is_integer else 0
    detail = f"{differing:,} values of C differ from NumPy; error {error:.1e} on all messages"
    return Check("encoder", bool(not differing and error <= rounding + 2e-5), detail)


def _detect(
    model: Model,
    module: Any,
    library: Library,
    piece: int,
    rng: np.random.Generator,
    ebn0_db: float,
    count: int,
) -> _Trial:
    assert isinstance(model.task, Detector)
    window, delay = model.network.inputs, model.task.delay
    truth = None
    if isinstance(model.link, FtnLink):
        truth, samples = model.link.transmit(rng, ebn0_db, count)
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
    model: Model,
    module: Any,
    library: Library,
    piece: int,
    rng: np.random.Generator,
    ebn0_db: float,
    count: int,
) -> _Trial:
    truth = None
    if isinstance(model.link, BlockLink) and isinstance(model.task, Autoencoder):
        truth = rng.integers(2**model.link.k, size=count)
        gain, noise = model.link.gain_and_noise(rng, model.link.noise_variance(ebn0_db), count)
        x = model.link.heard(gain, noise, module.dequantize(module.encode(truth)))
        exact = model.link.heard(gain, noise, model.task.codebook[truth])
    else:
        x = exact = on_grid(model.network, count, rng)
    decided = module.decode(x)
    differing = int((library.decode(x, piece) != decided).sum())
    return truth, model.network.classify(exact), decided, differing
