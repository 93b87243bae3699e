"""Four dilated causal KAN convolutions on a Cortex-M4, as a stream and on whole windows."""

import itertools
import sys
import tempfile

import torch
from targets import reached
from torch import nn

import kan2c

CHANNELS, WINDOW = (2, 6, 6, 6, 2), 32
BASES = {
    "Chebyshev": lambda x: [u := x.tanh(), 2 * u**2 - 1, 4 * u**3 - 3 * u],
    "Gaussians": lambda x: [torch.exp(-((x - centre) ** 2)) for centre in (-1, 0, 1)],
    "x, tanh, SiLU": lambda x: [x, x.tanh(), nn.functional.silu(x)],
    "SiLU, sin, cos": lambda x: [nn.functional.silu(x), x.sin(), x.cos()],
}
MISSED = {"SiLU, sin, cos": 4814}


class Causal(nn.Module):
    def __init__(self, basis):
        super().__init__()
        self.basis, sizes = basis, enumerate(itertools.pairwise(CHANNELS))
        self.layers = nn.ModuleList(nn.Conv1d(3 * i, o, 3, dilation=2**n) for n, (i, o) in sizes)

    def forward(self, x):
        for layer in self.layers:
            x = layer(torch.cat(self.basis(x), 1))
        return x[..., -1]


def instructions(module, task):
    with tempfile.TemporaryDirectory() as folder:
        rows = torch.rand(64, CHANNELS[0], WINDOW) * 2 - 1
        compiled = kan2c.compile(module, folder, example=rows, task=task, target="cortex-m4")
        footprint = kan2c.footprint(compiled, "cortex-m4")
    assert not footprint.differing_values
    return footprint.costs[0].instructions_per_row


def main():
    met = []
    for name, basis in BASES.items():
        torch.manual_seed(0)
        module = Causal(basis).eval()
        step, window = instructions(module, "stream"), instructions(module, None)
        print(f"| {name} | {step:,.0f} | {window:,.0f} |")
        met.append(reached("instructions a step", step, at_most=4000, published=MISSED.get(name)))
        met.append(reached("share of a window's", step / window, at_most=0.25))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
