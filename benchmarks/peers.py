"""Times kan2c beside its peers, in one run on one thread."""

import functools
import itertools
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import rivals
import torch
from models import pykan_model, samples, splines
from targets import INSTRUCTION_SET, ratio
from threadpoolctl import threadpool_limits

import kan2c
from kan2c.measure.timing import repeated, time_rounds
from kan2c.toolchain.host import load_library

SHAPES = [(2, 5, 1), (65, 4, 1), (24, 4096)]
BATCHES = (64, 256, 1024, 4096, 16384)
ONLY_AVX2 = ["-O2", "-march=x86-64-v3"] * INSTRUCTION_SET.startswith("AVX")
TURNS = 3
LOOPED_ROWS = 256  # different rows, for single calls from C


def ns_per_row(prepare, x):
    """In the quickest round, which is the one that other work on the machine disturbed least."""
    return min(time_rounds(prepare(x), 0.1)) / len(x) * 1e9


def least_times(routes, measure):
    """For each name, the least of `measure(name, single, batch)`. A disturbance can last seconds,
    so routes take turns. inkan's forms cannot, since compiling one discards the others."""
    times, kept = {}, []

    def take(name, preparers):
        figures = measure(name, *preparers)
        times[name] = tuple(map(min, figures, times.get(name, figures), strict=True))

    for route in routes:
        is_fleeting = route[0].startswith("inkan")
        kept += [route] * (not is_fleeting)
        for _ in range(TURNS if is_fleeting else 1):
            take(*route)
    for route in kept * (TURNS - 1):
        take(*route)
    return times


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
        itertools.islice(
            our_routes("kan2c AVX2", compiled, compiled.build(ONLY_AVX2)), bool(ONLY_AVX2)
        ),
        int16_routes(model, x, folder / "int16"),
    )

    def measure(name, single, batch):
        # pykan holds every edge's value for every row.
        limit = most_rows // 16 if name.startswith("pykan") and shape[-1] > 64 else most_rows
        from_c = name.endswith(" C") or name.startswith("emx")
        one = ns_per_row(single, x[: LOOPED_ROWS if from_c else 1])
        return one, best_batch(batch, x, limit)

    return least_times(routes, measure)


def report(shape, times):
    print(f"  {'ns a row':32}{'single call':>14}{'batch':>14}")
    for name, (single, batch) in times.items():
        print(f"  {name:32}{single:14,.1f}{batch:14,.1f}")
    single, batch = np.min([v for name, v in times.items() if not name.startswith("kan2c")], axis=0)
    ratios = {
        "batches": batch / times["kan2c C"][1],
        "single calls": single / times["kan2c C"][0],
        "NumPy over pykan": times["pykan .speed()"][1] / times["kan2c NumPy"][1],
        "int16 over float32": times["kan2c C"][1] / times["kan2c int16 C"][1],
    }
    return [ratio(f"{list(shape)}, {label}", figure) for label, figure in ratios.items()]


def over_yardstick(folder):
    """The time of [65, 4, 1] with AVX2 alone, over that of a hand-written loop, in turns."""
    source, flags = (
        Path(__file__).with_name("yardstick.c"),
        [*ONLY_AVX2, "-O3", "-ffp-contract=off"],
    )
    _, loop = load_library([source], "void fill(void); void windows(int);", flags)
    loop.fill()
    ours = kan2c.compile(pykan_model((65, 4, 1)).state_dict(), folder).build(ONLY_AVX2)
    runs = functools.partial(ours.run, samples(4096, 65).numpy(), 0), loop.windows
    times = np.min([[min(time_rounds(run, 0.1)) for run in runs] for _ in range(5 * TURNS)], axis=0)
    return times[0] / times[1]


def main():
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    held = []
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
            held += report(shape, compare(shape, Path(folder)))
    with tempfile.TemporaryDirectory() as folder:
        label = "[65, 4, 1], time of AVX2 alone over a hand-written loop"
        held += [ratio(label, over_yardstick(folder))] if ONLY_AVX2 else []
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
