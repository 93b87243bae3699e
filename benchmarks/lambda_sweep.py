"""For each lambda: the FTN detector's score, its executed instructions and its error rate.

Instructions are those of the portable C, counted by valgrind's callgrind.
"""

import re
import subprocess
import tempfile
from pathlib import Path

import kan2c

MODEL = Path(__file__).parent.parent / "examples" / "models" / "ftn.pt"
LAMBDAS = (0, 0.03, 0.1, 0.3, 1, 3)
SYMBOLS = 2000
MAIN = f"""
#include <stdlib.h>
#include "m.h"
int main(void) {{
    static float samples[{SYMBOLS}];
    static uint8_t bits[{SYMBOLS}];
    m_state_t state;
    for (int n = 0; n < {SYMBOLS}; ++n) samples[n] = 4.0f * rand() / RAND_MAX - 2.0f;
    m_init(&state);
    m_detect(&state, samples, bits, {SYMBOLS});
}}
"""


def instructions_per_symbol(folder):
    (folder / "main.c").write_text(MAIN)
    scalar = ["-O2", "-fno-tree-vectorize", "-DM_PORTABLE"]
    subprocess.run(["cc", *scalar, "main.c", "m.c", "-o", "main"], cwd=folder, check=True)
    count = ["valgrind", "--tool=callgrind", "--toggle-collect=m_detect", "./main"]
    log = subprocess.run(count, cwd=folder, check=True, capture_output=True, text=True).stderr
    return int(re.search(r"Collected : (\d+)", log)[1]) / SYMBOLS


def row(label, model, folder):
    cells = []
    for lowering in ("auto", "score"):
        compiled = kan2c.compile(
            model, folder / lowering, name="m", precision="float32", lowering=lowering, epsilon=0.01
        )
        (point,) = kan2c.ber(compiled, ebn0_db=[8], errors=10**9, max_trials=2**23)
        cells += [
            f"{instructions_per_symbol(compiled.directory):,.0f}",
            f"{point.ber:.2e} ({point.bit_errors:,})",
        ]
    print(
        f"| {label} | {compiled.report['nonlinearity_score']} | {' | '.join(cells)} |", flush=True
    )


def main():
    columns = [f"Instructions, {code} | BER, {code}" for code in ("float32", "score")]
    print(f"| Lambda | Score | {' | '.join(columns)} |")
    print("|---|--:|--:|--:|--:|--:|")
    pruned = kan2c.prune(MODEL).model
    with tempfile.TemporaryDirectory() as folder:
        row("splines", pruned, Path(folder))
        for weight in LAMBDAS:
            row(
                f"{weight:g}",
                kan2c.symbolise(pruned, weight=weight, force=True).model,
                Path(folder),
            )
        result = kan2c.symbolise(pruned)
        row(f"0.03, {result.kept} splines kept", result.model, Path(folder))


if __name__ == "__main__":
    main()
