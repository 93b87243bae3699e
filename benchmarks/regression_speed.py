"""Times symbolic regression on a whole autoencoder, and pykan's on a sample of the same edges.

Exits 1 if it takes over two minutes or 4 GB.
"""

import resource
import sys
import time
from pathlib import Path

import kan
import numpy as np
import torch

import kan2c
from kan2c.budget.inputs import any_inputs
from kan2c.budget.samples import fitting_rows

MODEL = Path(__file__).parent.parent / "examples" / "models" / "ae_paper.pt"
SAMPLED_EDGES = 3


def pykan_seconds_per_edge(model):
    """What auto_symbolic does for an edge: fit_params for each of its 29 functions."""
    x = fitting_rows(any_inputs(model))[:1000]
    decoder = model.network.nodes[0].subset(np.arange(x.shape[1]), np.arange(1))
    y = decoder.edge_values(x)[:, :, 0]
    started = time.perf_counter()
    for edge in range(SAMPLED_EDGES):
        columns = [torch.tensor(values[:, edge], dtype=torch.float32) for values in (x, y)]
        for function, *_ in kan.utils.SYMBOLIC_LIB.values():
            kan.utils.fit_params(*columns, function, verbose=False)
    return (time.perf_counter() - started) / SAMPLED_EDGES


def main():
    model, symbolise = kan2c.load(MODEL), kan2c.symbolise
    started = time.perf_counter()
    result = symbolise(model)
    seconds = time.perf_counter() - started
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    edges = sum(result.formulas.values()) + result.kept
    print(result)
    print(f"kan2c: {edges:,} edges in {seconds:.1f} s and {peak_gb:.2f} GB")
    each = pykan_seconds_per_edge(model)
    print(f"pykan: {each:.2f} s an edge, so an estimated {each * edges / 3600:.0f} hours for all")
    return 0 if seconds < 120 and peak_gb < 4 else 1


if __name__ == "__main__":
    sys.exit(main())
