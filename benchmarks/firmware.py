"""Counts instructions and bytes on the emulated targets."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from targets import reached

import kan2c

ROOT = Path(__file__).parent.parent
EFFICIENT = ROOT / "tests" / "checkpoints" / "efficient_65_4_1_training_dict"
MODELS = ROOT / "examples" / "models"
ROWS = np.load(EFFICIENT / "io.npz")["x"]
FITTED = {"calibrate": ROWS, "budget": 1e-3}
RANGES = np.column_stack([ROWS.min(axis=0), ROWS.max(axis=0)])
CASES = {
    "efficient": (EFFICIENT / "checkpoint.pth", FITTED | {"input_range": RANGES}),
    "efficient, with headroom": (EFFICIENT / "checkpoint.pth", FITTED),
    **{
        name: (MODELS / f"{name}.pt", {})
        for name in ("ftn", "ftn_staged", "ftn_mlp", "ae", "ae_mlp")
    },
}
# The most instructions for a row.
TARGETS = {
    ("efficient", "cortex-m0"): 8000,
    ("efficient", "cortex-m4"): 2400,
    ("ftn", "cortex-m4"): 1200,
    ("ae", "cortex-m4"): 130_000,
}


def measured(name, target, folder, counts):
    model, options = CASES[name]
    compiled = kan2c.compile(model, folder, name="m", precision="int16", target=target, **options)
    report, footprint = compiled.report, kan2c.footprint(compiled, target)
    assert not footprint.differing_values
    instructions = min(cost.instructions_per_row for cost in footprint.costs[:2])
    stack = max(cost.stack_bytes for cost in footprint.costs)
    figures = (
        instructions,
        footprint.flash_bytes,
        report["flash_bytes"],
        footprint.ram_bytes,
        stack,
    )
    print(
        f"| {name} | {target} | {' | '.join(f'{figure:,.0f}' for figure in figures)} |", flush=True
    )
    counts[name, target] = instructions
    if target == "cortex-m55":
        return [
            reached(
                "share of the M4's instructions",
                instructions / counts[name, "cortex-m4"],
                at_most=0.5,
            )
        ]
    if (name, target) not in TARGETS:
        return []
    miss = abs(report["flash_bytes"] / footprint.flash_bytes - 1)
    return [
        reached("instructions", instructions, at_most=TARGETS[name, target]),
        reached("bytes of stack", stack, at_most=512),
        reached("miss of the report's flash", miss, at_most=0.1),
        name != "efficient" or reached("KB of flash", footprint.flash_bytes / 1000, at_most=24),
    ]


def main():
    print("| Model | Target | Instructions | Flash | Estimated flash | RAM | Stack |")
    runs = [(name, "cortex-m4") for name in CASES]
    runs += [
        (n, t) for t in ("cortex-m0", "rv32imc", "aarch64") for n in ("efficient", "ftn", "ae")
    ]
    runs += [(n, t) for t in ("cortex-m55", "avr") for n in ("efficient", "ftn", "ftn_staged")]
    counts = {}
    with tempfile.TemporaryDirectory() as folder:
        met = [each for run in runs for each in measured(*run, folder, counts)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
