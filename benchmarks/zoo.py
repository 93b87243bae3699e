"""Times traced models beside ONNX Runtime, each at its best batch size.

The first argument is a Python file with `MODELS`, a list of names, and `build(name)`, which gives
a module and rows for it. Further arguments pick models by a part of their name.
"""

import contextlib
import logging
import os
import runpy
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from peers import ns_per_row
from targets import reached
from threadpoolctl import threadpool_limits

import kan2c
from kan2c.measure.timing import repeated

BATCHES = (16, 64, 256, 1024, 4096)
EXPORTS = [
    {"dynamo": False, "dynamic_axes": {"x": {0: "rows"}}},
    {"dynamo": True, "dynamic_shapes": ({0: torch.export.Dim.AUTO},)},
    {"dynamo": True},  # a fixed batch lets ONNX Runtime fold the shapes
]


@contextlib.contextmanager
def _quiet():
    """A failed export prints its whole graph, from C++."""
    saved = {number: os.dup(number) for number in (1, 2)}
    with tempfile.TemporaryFile() as sink:
        try:
            for number in saved:
                os.dup2(sink.fileno(), number)
            yield
        finally:
            sys.stdout.flush()
            for number, own in saved.items():
                os.dup2(own, number)
                os.close(own)


def _session(module, x, folder, **way):
    """None if it cannot be exported in this way, or then gives other values."""
    settings, path = onnxruntime.SessionOptions(), folder / "model.onnx"
    settings.intra_op_num_threads = settings.inter_op_num_threads = 1
    settings.log_severity_level = 4
    try:
        # Without gradients, torch takes fused operators that it cannot export.
        with warnings.catch_warnings(action="ignore"), _quiet(), torch.enable_grad():
            torch.onnx.export(module, (x,), path, input_names=["x"], **way)
        session = onnxruntime.InferenceSession(path, settings)
        y = session.run(None, {"x": x.numpy()})[0]
    except Exception:
        return None
    return session if np.allclose(y, module(x).numpy(), atol=1e-3) else None


def _batch(x, rows):
    return x[torch.arange(rows) % len(x)].numpy()


def peer_time(module, x, folder):
    """By both of torch's exporters. A graph that fixes its batch size runs at that size."""
    times = [np.inf]
    for session in filter(None, (_session(module, x, folder, **way) for way in EXPORTS)):
        for rows in BATCHES:
            with contextlib.suppress(Exception):
                run = session.run
                times.append(
                    ns_per_row(lambda b, r=run: repeated(r, None, {"x": b}), _batch(x, rows))
                )
    return min(times)


def own_time(compiled, x):
    run = compiled.build().run
    return min(
        ns_per_row(lambda batch: lambda n: run(batch, 0, n), _batch(x.flatten(1), rows))
        for rows in BATCHES
    )


def int16_result(module, x, folder):
    """Calibrated on three quarters of the rows, and judged on the rest."""
    seen = 3 * len(x) // 4
    try:
        compiled = kan2c.compile(module, folder / "int16", example=x[:seen], precision="int16")
    except kan2c.Kan2cError:
        return "refused"
    y, kernel = module(x).flatten(1).numpy(), compiled.module
    errors = np.abs(kernel.dequantize(kernel.run(x.flatten(1).numpy())) - y) / np.ptp(y, axis=0)
    return f"{errors[seen:].max():.1e}"


def main(file, *parts):
    torch.set_num_threads(1)
    logging.disable(logging.ERROR)
    zoo, speedups, slowest = runpy.run_path(file), [], 0
    print("| Model | Compile, s | ONNX Runtime, ns | float32 C, ns | Speed-up | int16 error |")
    for name in (n for n in zoo["MODELS"] if not parts or any(part in n for part in parts)):
        module, x = zoo["build"](name)
        with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1), torch.no_grad():
            folder, start = Path(scratch), time.perf_counter()
            try:
                compiled = kan2c.compile(module, folder / "float32", example=x)
            except kan2c.Kan2cError as refusal:
                print(f"| {name} | {refusal} |", flush=True)
                continue
            slowest = max(slowest, took := time.perf_counter() - start)
            ours, theirs = own_time(compiled, x), peer_time(module, x, folder)
            speedups += [theirs / ours] * bool(np.isfinite(theirs))
            cells = f"{took:.1f} | {theirs:,.0f} | {ours:,.0f} | {theirs / ours:.1f}"
            print(f"| {name} | {cells} | {int16_result(module, x, folder)} |", flush=True)
    met = [
        reached("Geometric mean", statistics.geometric_mean(speedups), at_least=10),
        reached("Least speed-up", min(speedups), at_least=2),
        reached("Longest compilation", slowest, at_most=30),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
