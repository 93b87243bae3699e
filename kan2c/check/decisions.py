"""Checks a task's own entry points: streams, and decisions on the same noise as the reference."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from kan2c.budget.judges import budgets_by_level, extra_errors, rate_name
from kan2c.check.checks import Check
from kan2c.folders.compiled import Compiled
from kan2c.ir.model import Model
from kan2c.ir.nodes import Trellis
from kan2c.ir.probes import on_grid
from kan2c.radio.seeds import Purpose, level_key, stream
from kan2c.support.arrays import differing_values
from kan2c.toolchain.library import Library

_PIECES = (0, 1, 7, 64)  # rows in a C call; 0 for all
# By a task's unit: the default number of trials, and how many are drawn at once.
_TRIALS = {"symbols": (1 << 19, 1 << 16), "blocks": (1 << 14, 1 << 11)}


class _Tally(NamedTuple):
    differing: int  # of C's outputs, from NumPy's
    changed: int  # of NumPy's decisions, from the reference's
    wrong: np.ndarray  # (2, trials in which either errs): the reference, and the compiled code


def check_stream(
    model: Model, compiled: Compiled, builds: Iterable[Library], rows: np.ndarray
) -> Check:
    """Each step gives the bits of `run` on its window, however the stream is cut.

    A trellis searches beyond each window, so there only the cuts must not matter.
    """
    network, module, call = model.network, compiled.module, model.task.calls[-1]
    signal = model.task.signal(rows[: 2 * network.window + 300], network.channels)
    steps = np.pad(signal.reshape(len(signal), -1), [(network.window - 1, 0), (0, 0)])
    state, own = module.init(), getattr(module, call)
    recurses = isinstance(network.nodes[-1], Trellis) and model.task.recurses
    expected = (own(signal) if recurses else module.run(network.windows(steps))).ravel()
    results = [own(signal), np.concatenate([own(x, state) for x in np.split(signal, [1, 9, 9])])]
    results += [getattr(build, call)(signal, piece) for build in builds for piece in _PIECES]
    differing = sum(differing_values(y.ravel(), expected) for y in results)
    source = "one call's" if recurses else "their windows'"
    detail = f"{differing:,} values differ from {source}, on {len(signal):,} steps"
    return Check("stream", not differing, f"{detail} in calls of several sizes")


def check_decisions(
    model: Model, compiled: Compiled, builds: list[Library], trials: int | None, most_trials: int
) -> list[Check]:
    """`most_trials` limits only the default."""
    task, budget = model.task, compiled.report.get("budget", 0)
    trials, checks = trials or min(most_trials, _TRIALS[task.unit][0]), []
    if task.codebook is not None:
        checks.append(_encoder(task.codebook, compiled, builds))
    if "delay" in task.facts:
        delays = {compiled.module.DELAY, task.facts["delay"], *(build.delay for build in builds)}
        checks.append(Check("delay", len(delays) == 1, f"{' or '.join(map(str, delays))} samples"))
    levels = {model.operating_point_db or 0.0: 0.0}
    if model.link and budget:
        levels = budgets_by_level(model, budget)
    tallies = {level: _tally(model, compiled, builds, level, trials) for level in levels}
    differing = sum(tally.differing for tally in tallies.values())
    detail = f"{differing:,} differ on {trials * len(levels):,} {task.unit}"
    checks.append(
        Check("C = NumPy decisions", not differing, f"{detail}, in calls of several sizes")
    )
    if model.link or not budget:  # otherwise the budget's own check counts changed decisions
        checks += [_paired(model, tallies[db], trials, db, levels[db]) for db in levels]
    return checks


def _tally(
    model: Model, compiled: Compiled, builds: list[Library], ebn0_db: float, trials: int
) -> _Tally:
    task, network, module = model.task, model.network, compiled.module
    modems = model.modem, model.modem._replace(codebook=compiled.modem(module).codebook)
    variants, chunk = itertools.cycle(itertools.product(_PIECES, builds)), _TRIALS[task.unit][1]
    differing, changed, wrong = 0, 0, [np.zeros((2, 0), bool)]
    for number, (piece, build) in zip(range(-(-trials // chunk)), variants, strict=False):
        place, count = (Purpose.VERIFICATION, level_key(ebn0_db), number), trials - number * chunk
        truth, count = None, min(chunk, count)
        if link := model.link:
            sent = (link.send(stream(0, *place), ebn0_db, count, modem) for modem in modems)
            (truth, exact), (_, signal) = sent
        else:
            rows = on_grid(network, -(-count // network.window) + 1, stream(0, *place))
            flat = rows.reshape(-1, network.channels)[: count + network.window - 1]
            exact = signal = task.signal(flat, network.channels)
        results = [getattr(module, call)(signal) for call in task.calls]
        for call, y in zip(task.calls, results, strict=True):
            differing += differing_values(getattr(build, call)(signal, piece), y)
        both = np.array([task.exact(network, exact), results[0][-count:]]).reshape(2, -1)
        changed += int((both[0] != both[1]).sum())
        if truth is not None:
            wrong.append((errs := both != truth.ravel())[:, errs.any(axis=0)])
    return _Tally(differing, changed, np.hstack(wrong))


def _paired(model: Model, tally: _Tally, trials: int, ebn0_db: float, budget: float) -> Check:
    """McNemar's test for more extra errors than `budget`. Float32 only changes a few near ties."""
    extra, spread = extra_errors(tally.wrong[0], tally.wrong[1], np.ones(tally.wrong.shape[1]))
    holds = bool(extra <= budget + 3 * spread) and (
        budget > 0 or tally.changed <= 2 + 1e-4 * trials
    )
    detail = f"{tally.changed:,} of {trials:,} {model.task.unit} decided differently"
    if not model.link:
        return Check("compiled = reference", holds, detail)
    decisions = trials * model.task.facts.get("bits", 1)
    counts = ", ".join(
        f"{label} {errors / decisions:.2e} ({errors:,} errors)"
        for label, errors in zip(["compiled", "reference"], tally.wrong.sum(1)[::-1], strict=True)
    )
    return Check(f"{rate_name(model)} at {ebn0_db:g} dB", holds, f"{counts}; {detail}")


def _encoder(expected: np.ndarray, compiled: Compiled, builds: list[Library]) -> Check:
    module, messages = compiled.module, np.arange(len(expected))
    symbols = module.encode(messages)
    differing = sum(differing_values(library.encode(messages), symbols) for library in builds)
    error = np.abs(module.dequantize(symbols) - expected).max()
    rounding = module.INPUT_SCALE.max() / 2 if compiled.is_integer else 0
    detail = f"{differing:,} values of C differ from NumPy; error {error:.1e} on all messages"
    return Check("encoder", bool(not differing and error <= rounding + 2e-5), detail)


def check_receiver(compiled: Compiled, builds: Iterable[Library], most_symbols: int) -> Check:
    """On a simulated burst, with offsets and an echo if it is adaptive, and then on loud noise."""
    pilots, samples = compiled.burst(max(2048, min(most_symbols, 8192)))
    samples[-256:] = 100 * np.random.default_rng(0).standard_cauchy(512).view(complex)

    def received(kernel: Any, *piece: int) -> list[np.ndarray]:
        receiver = kernel.Receiver()
        is_ready = not compiled.is_adaptive or receiver.acquire(samples, pilots)
        soft = np.concatenate([receiver.receive(samples, *piece), receiver.flush()])
        return [soft, np.array([is_ready, receiver.locked, receiver.noise], np.float32)]

    expected = received(compiled.module)
    results = [received(build, piece) for build in builds for piece in (0, 7)]
    differing = sum(map(differing_values, itertools.chain(*results), itertools.cycle(expected)))
    detail = f"{differing:,} values of C differ from NumPy's, on {len(samples):,} complex samples"
    locks = bool(expected[1][0])
    return Check("receiver", locks and not differing, detail + "; it does not lock" * (not locks))
