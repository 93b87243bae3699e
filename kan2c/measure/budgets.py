"""Checks integer code against its error budget, on inputs that its compilation never saw."""

import numpy as np

from kan2c.arrays import Float64
from kan2c.budget import samples
from kan2c.budget.judges import Behaviour, program_judge
from kan2c.compiled import Compiled
from kan2c.measure.checks import Check
from kan2c.model import Model
from kan2c.radio.seeds import Purpose, stream

_CHANNEL_VALUES = 1 << 21


def check_within_budget(model: Model, compiled: Compiled, data: Float64 | None) -> Check:
    report, rows = compiled.report, np.empty((0, model.network.inputs))
    label = f"budget of {report['budget']:g}"
    if report["budget_holds_everywhere"]:
        low, high = np.transpose(report["input_range"])
        rows = stream(0, Purpose.VERIFICATION).uniform(
            low, high, (samples.rows_for(model), len(low))
        )
    if data is not None:
        rows = np.vstack([rows, data[~_beyond(compiled, data).any(axis=1)]])
    if not (model.link or len(rows)):
        advice = "it holds only on inputs like the calibration's; give some with --data"
        return Check(label, False, advice)
    judge = program_judge(model, [rows], report["budget"], Purpose.VERIFICATION)
    outcome = judge(Behaviour.of_kernel(compiled.module))
    return Check(label, outcome.holds, outcome.text)


def saturation_notes(model: Model, compiled: Compiled, data: Float64 | None) -> list[str]:
    sets = {} if data is None else {"your data": data}
    if model.link:
        count = _CHANNEL_VALUES // model.network.inputs
        heard = samples.draw(model, count, None, Purpose.VERIFICATION)
        sets[f"the channel at {model.operating_point_db:g} dB"] = heard
    beyond = {source: _beyond(compiled, x) for source, x in sets.items()}
    return [
        f"On {source}, {hits.sum():,} of {hits.size:,} inputs saturate, "
        f"in {hits.any(axis=1).sum():,} of {len(hits):,} rows."
        + " The budget does not cover those rows."
        * bool(hits.any() and not model.link)
        for source, hits in beyond.items()
    ]


def _beyond(compiled: Compiled, x: Float64) -> np.ndarray:
    low, high = np.transpose(compiled.report["input_range"])
    rounding = 1e-6 * (high - low)
    return np.asarray(~((low - rounding <= x) & (x <= high + rounding)))
