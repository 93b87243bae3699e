"""Times kan2c beside its peers, in one run on one thread. Exits 1 if a target is missed."""

import functools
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
from models import pykan_model, samples, splines
from targets import reached
from threadpoolctl import threadpool_limits

import kan2c
from kan2c.measure.timing import repeated, time_rounds

# For each shape, the least speed-up: C in batches and in single calls, and NumPy over pykan.
# Then that of int16 over float32, in batches.
TARGETS = {(2, 5, 1): (4, 2, 3, None), (65, 4, 1): (4, 8, 3, 1.5), (24, 4096): (1.5, 2, None, 1.5)}
BATCHES = (64, 256, 1024, 4096, 16384)
LOOPED_ROWS = 256  # different rows, for single calls from C


def ns_per_row(prepare, x):
    return statistics.median(time_rounds(prepare(x), 0.25)) / len(x) * 1e9


def best_batch(prepare, x, most_rows):
    return min(ns_per_row(prepare, x[:rows]) for rows in BATCHES if rows <= most_rows)


def our_routes(label, compiled, library):
    def from_c(piece):
        return lambda batch: functools.partial(library.run, library.quantize(batch), piece)

    def from_python(run):
        return (lambda batch: repeated(run, library.quantize(batch)),) * 2

    yield f"{label} C", (from_c(1), from_c(0))
    yield f"{label} C, from Python", from_python(library.run)
    yield f"{label} NumPy", from_python(compiled.module.run)


def int16_routes(model, x, folder):
    started = time.perf_counter()
    compiled = kan2c.compile(model.state_dict(), folder, precision="int16", calibrate=x.numpy())
    report, seconds = compiled.report, time.perf_counter() - started
    forms = [layer["compiled_form"] for layer in report["layers"] if "compiled_form" in layer]
    print(f"int16: compiled in {seconds:.1f} s; {report['error']['measured']}; {forms}")
    return our_routes("kan2c int16", compiled, compiled.build())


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

    uniform = splines(shape)
    peers = itertools.chain(
        [("pykan .speed()", lambda batch: repeated(model, batch))],
        rivals.inkan_routes(uniform, x[:64]),
        rivals.onnxruntime_routes(uniform, x[:64], folder),
        rivals.emx_routes(uniform, x[:64], folder),
    )
    routes = itertools.chain(
        ((name, (prepare, prepare)) for name, prepare in peers),
        our_routes("kan2c", compiled, library),
        int16_routes(model, x, folder / "int16"),
    )
    times = {}
    for name, (single, batch) in routes:
        # pykan holds every edge's value for every row.
        limit = most_rows // 16 if name.startswith("pykan") and shape[-1] > 64 else most_rows
        from_c = name.endswith(" C") or name.startswith("emx")
        one = ns_per_row(single, x[: LOOPED_ROWS if from_c else 1])
        figures = (one, best_batch(batch, x, limit))
        times[name] = tuple(map(min, figures, times.get(name, figures), strict=True))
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
        "int16 batches against float32": times["kan2c C"][1] / times["kan2c int16 C"][1],
    }
    return all([*map(reached, speedups, speedups.values(), targets, strict=False)])


def main():
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    met = True
    for shape, targets in TARGETS.items():
        with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
            met &= report(compare(shape, Path(folder)), targets)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
