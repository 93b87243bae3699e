"""Times the example receivers beside their rivals, on one thread."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import radio_rivals
import torch
from models import pykan_model
from numpy.lib.stride_tricks import sliding_window_view
from targets import ratio, reached
from threadpoolctl import threadpool_limits

import kan2c
from kan2c.measure.timing import repeated, time_rounds

MODELS = Path(__file__).parent.parent / "examples" / "models"
BATCHES = (256, 1024, 4096, 16384)
GOLAY, INT8_MLP = "Golay by BLAS and argmax", "MLP on ONNX Runtime, int8"


def ns_each(run, count):
    return statistics.median(time_rounds(run, 0.3)) / count * 1e9


def best_batch(function, x):
    return min(ns_each(repeated(function, x[:rows]), rows) for rows in BATCHES if rows <= len(x))


def compiled(name, folder):
    started = time.perf_counter()
    result = kan2c.compile(MODELS / f"{name}.pt", folder / name)
    seconds, report = time.perf_counter() - started, result.report
    print(f"{name}.pt: {report['precision']}, {report['table_bytes']:,} bytes of tables")
    return result, result.build(), reached(f"{name}.pt compiles in, s", seconds, at_most=30)


def show(times):
    for name, ns in times.items():
        print(f"  {name:44}{ns:12,.1f} ns", flush=True)


def fastest(routes, x):
    times = {}
    for name, function in routes:
        times[name] = min(best_batch(function, x), times.get(name, np.inf))
    return times


def decoders(folder):
    times, met = {}, []
    for name in ("ae_paper", "ae"):
        code, library, quick = compiled(name, folder)
        codebook = library.dequantize(library.encode(np.arange(4096)))
        x = code.link.transmit(np.random.default_rng(0), 4, codebook, 4096)[1].equalised
        samples = library.quantize(x)
        times[f"{name}.pt, C"] = best_batch(library.decode, samples)
        single = ns_each(lambda n, c=library, rows=samples: c.decode(rows, 1, n), len(x))
        times[f"{name}.pt, C in single calls"] = single
        times[f"{name}.pt, NumPy from floats"] = best_batch(code.module.decode, x)
        met.append(quick)
    times |= fastest(radio_rivals.golay_routes(x), x)
    mlp = kan2c.load(MODELS / "ae_mlp.pt")
    x = mlp.link.transmit(np.random.default_rng(0), 4, mlp.task.codebook, 4096)[1].equalised
    times |= fastest(radio_rivals.mlp_routes(mlp, x, folder), x)
    show(times)
    ours = times["ae.pt, C"]
    return [
        *met,
        reached("KB of tables", code.report["table_bytes"] / 1000, at_most=220),
        ratio("`ae.pt` over Golay by BLAS", times[GOLAY] / ours),
        ratio("`ae.pt` over the int8 MLP", times[INT8_MLP] / ours),
        ratio("`ae.pt`: time of a single call over a batch", single / ours),
        ratio("`ae_paper.pt` over `ae.pt`", ours / times["ae_paper.pt, C"]),
        ratio(
            "`ae.pt` in NumPy: time over Golay by BLAS",
            times["ae.pt, NumPy from floats"] / times[GOLAY],
        ),
    ]


def detectors(folder):
    detector, library, quick = compiled("ftn", folder)
    heard = detector.link.transmit(np.random.default_rng(0), 7, max(BATCHES) + 64)[1]
    samples, windows = library.quantize(heard), sliding_window_view(heard, 65).copy()
    times = {
        "C": best_batch(library.detect, samples),
        "C in calls of 64": ns_each(lambda n: library.detect(samples, 64, n), len(samples)),
        "C in single calls": ns_each(lambda n: library.detect(samples, 1, n), len(samples)),
        "NumPy from floats": best_batch(detector.module.detect, heard),
        "pykan .speed()": best_batch(pykan_model((65, 4, 1)), torch.from_numpy(windows[:4096])),
    }
    mlp = fastest(
        radio_rivals.mlp_routes(kan2c.load(MODELS / "ftn_mlp.pt"), windows, folder), windows
    )
    show(times | mlp)
    return [
        quick,
        ratio("`ftn.pt` over the MLP", min(mlp.values()) / times["C"]),
        ratio("`ftn.pt`: time of calls of 64 over a batch", times["C in calls of 64"] / times["C"]),
        ratio("`ftn.pt` in NumPy over pykan", times["pykan .speed()"] / times["NumPy from floats"]),
    ]


def main():
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        return 0 if all([*decoders(Path(folder)), *detectors(Path(folder))]) else 1


if __name__ == "__main__":
    sys.exit(main())
