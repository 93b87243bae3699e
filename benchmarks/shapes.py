"""Times kan2c beside ONNX Runtime and inkan on many kinds of network.

Arguments pick shapes by a part of their name. The plot goes to build/shapes.svg.
"""

import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np
import rivals
import torch
from models import SHAPES, samples
from peers import BATCHES, LOOPED_ROWS, ONLY_AVX2, least_times, ns_per_row, our_routes
from targets import INSTRUCTION_SET, ratio, reached
from threadpoolctl import threadpool_limits

import kan2c
from kan2c.support.choices import PRECISIONS
from kan2c.support.figures import new_figure, write_figure

COLUMNS = ["ONNX Runtime", "inkan", *(f"{p} {code}" for code in ("C", "NumPy") for p in PRECISIONS)]
COLUMNS.insert(2, "float32 AVX2 C")
NOISE = 1.1  # between two timings of the same work


def peer_routes(model, x, folder):
    for name, prepare in itertools.chain(
        rivals.onnxruntime_routes(model.network, x[:16], folder),
        rivals.inkan_routes(model.network, x[:16]),
    ):
        yield name.partition(",")[0], (prepare, prepare)


def own_routes(model, x, folder):
    """A decoder's scores, as the peers give them, and not its decisions."""
    for precision in PRECISIONS:
        try:
            rows = None if model.link else x.numpy()
            compiled = kan2c.compile(model, folder / precision, precision=precision, calibrate=rows)
        except kan2c.Kan2cError as refusal:
            print(str(refusal).partition("\n")[0], file=sys.stderr)
            continue
        routes = our_routes(precision, compiled, compiled.build())
        if ONLY_AVX2 and precision == "float32":
            routes = [*routes, *our_routes("float32 AVX2", compiled, compiled.build(ONLY_AVX2))]
        yield from (route for route in routes if route[0] in COLUMNS)


def compare(model):
    """Each route's best time for one row: (in single calls, in batches)."""
    x = samples(4096, model.network.inputs)
    most_rows = max(BATCHES[0], 2**22 // max(model.network.shape))

    def measure(name, single, batch):
        rows = min(LOOPED_ROWS, most_rows) if name.endswith(" C") else 1
        sizes = {min(size, most_rows) for size in (128, 1024)}
        return ns_per_row(single, x[:rows]), min(ns_per_row(batch, x[:n]) for n in sizes)

    with tempfile.TemporaryDirectory() as folder:
        routes = (make(model, x, Path(folder)) for make in (peer_routes, own_routes))
        return least_times(itertools.chain(*routes), measure)


def _cell(figures):
    return " / ".join(f"{figure:,.{int(figure < 10)}f}" for figure in figures)


def draw(speedups, path):
    figure = new_figure(7.5, 4.4)
    axes = figure.subplots()
    for label, ratios in zip(
        ["Single calls", "Batches"], np.transpose([*speedups.values()]), strict=True
    ):
        axes.plot(ratios, [*speedups], "o", label=label)
    axes.axvline(1, color="grey")
    axes.set(
        xscale="log", xlabel=f"Speed of float32 C over the faster peer, with {INSTRUCTION_SET}"
    )
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    axes.legend()
    write_figure(figure, path)


def main(parts):
    torch.set_num_threads(1)
    print(f"| Network | {' | '.join(COLUMNS)} | Speed-up |")
    speedups, slowest_batch = {}, 0
    for name, make in SHAPES.items():
        if parts and not any(part in name for part in parts):
            continue
        model = make()
        with threadpool_limits(1), torch.no_grad():
            times = compare(model)
        best = np.min([times[peer] for peer in COLUMNS[:2] if peer in times], axis=0)
        speedups[name] = best / times["float32 C"]
        slowest_batch = max(
            slowest_batch, *(b / s for n, (s, b) in times.items() if n.endswith(" C"))
        )
        cells = [_cell(times.get(column, ())["NumPy" in column :]) for column in COLUMNS]
        print(f"| {name} | {' | '.join(cells)} | {_cell(speedups[name])} |", flush=True)
    draw(speedups, Path("build/shapes.svg"))
    held = [ratio(f"{name}, batches", batch) for name, (_, batch) in speedups.items()]
    held.append(reached("Largest time of a batch over single calls", slowest_batch, at_most=NOISE))
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
