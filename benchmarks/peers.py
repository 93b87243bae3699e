"""Times kan2c beside its peers, in one run on one thread. Exits 1 if a target is missed."""

import itertools
import statistics
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import rivals
import torch
from models import pykan_model, samples

import kan2c
from kan2c.measure.timing import repeated, time_rounds

# For each shape, the least speed-up: C in batches and in single calls, and NumPy over pykan.
TARGETS = {(2, 5, 1): (4, 2, 3), (65, 4, 1): (4, 8, 3), (24, 4096): (1.5, 2, None)}
BATCHES = (64, 256, 1024, 4096, 16384)
LOOPED_ROWS = 256  # different rows, for single calls from C


def ns_per_row(prepare, x):
    return statistics.median(time_rounds(prepare(x), 0.25)) / len(x) * 1e9


def best_batch(prepare, x, most_rows):
    return min(ns_per_row(prepare, x[:rows]) for rows in BATCHES if rows <= most_rows)


def our_routes(compiled, library):
    def from_c(piece):
        return lambda batch: lambda repeats: library.run(batch.numpy(), piece, repeats)

    return {
        "kan2c C": (from_c(1), from_c(0)),
        "kan2c C, from Python": (lambda batch: repeated(library.run, batch.numpy()),) * 2,
        "kan2c NumPy": (lambda batch: repeated(compiled.module.run, batch.numpy()),) * 2,
    }


def compare(shape, folder):
    """Each route's best time for one row: (in single calls, in batches)."""
    model, x = pykan_model(shape), samples(max(BATCHES), shape[0])
    most_rows = 2**22 // shape[-1]
    started = time.perf_counter()
    compiled = kan2c.compile(model.state_dict(), folder / "ours")
    generated = time.perf_counter()
    library = compiled.build()
    print(f"\n{list(shape)}: compiled in {generated - started:.2f} s, ", end="")
    print(f"C built in {time.perf_counter() - generated:.1f} s")
    np.testing.assert_allclose(library.run(x[:64].numpy()), model(x[:64]), atol=2e-5)

    tracemalloc.start()
    y = compiled.run(x[:most_rows].numpy())
    print(f"NumPy's working memory: {(tracemalloc.get_traced_memory()[1] - y.nbytes) / 1e6:.1f} MB")
    tracemalloc.stop()

    peers = itertools.chain(
        [("pykan .speed()", lambda batch: repeated(model, batch))],
        rivals.inkan_routes(shape, x[:64]),
        rivals.onnxruntime_routes(shape, x[:64], folder),
        rivals.emx_routes(shape, x[:64], folder),
    )
    routes = itertools.chain(
        ((name, (prepare, prepare)) for name, prepare in peers),
        our_routes(compiled, library).items(),
    )
    times = {}
    for name, (single, batch) in routes:
        # pykan holds every edge's value for every row.
        limit = most_rows // 16 if name.startswith("pykan") and shape[-1] > 64 else most_rows
        from_c = name == "kan2c C" or name.startswith("emx")
        one = ns_per_row(single, x[: LOOPED_ROWS if from_c else 1])
        figures = (one, best_batch(batch, x, limit))
        times[name] = tuple(map(min, figures, times.get(name, figures)))
    return times


def report(times, targets):
    print(f"  {'ns a row':32}{'single call':>14}{'batch':>14}")
    for name, (single, batch) in times.items():
        print(f"  {name:32}{single:14,.1f}{batch:14,.1f}")
    peers = [figures for name, figures in times.items() if not name.startswith("kan2c")]
    speedups = {
        "C batches against the fastest peer": min(b for _, b in peers) / times["kan2c C"][1],
        "C single calls against the fastest peer": min(s for s, _ in peers) / times["kan2c C"][0],
        "NumPy batches against pykan": times["pykan .speed()"][1] / times["kan2c NumPy"][1],
    }
    met = True
    for (label, speedup), target in zip(speedups.items(), targets, strict=True):
        verdict = f" (target {target}x{'' if speedup >= target else ': MISSED'})" if target else ""
        print(f"  {label}: {speedup:.1f}x{verdict}", flush=True)
        met &= speedup >= (target or 0)
    return met


def main():
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    met = True
    for shape, targets in TARGETS.items():
        with tempfile.TemporaryDirectory() as folder:
            met &= report(compare(shape, Path(folder)), targets)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
