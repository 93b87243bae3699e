"""The two codes for fading beside Golay, compiled by default."""

import functools
import sys
import tempfile
from pathlib import Path

import golay_cosets
import numpy as np
from radio import MODELS, best_batch, ns_each
from targets import ratio, reached

import kan2c
from kan2c.montecarlo.curves import as_table, relabelled
from kan2c.toolchain.machines import CORTEX_M4

NAMES = ["ae_trellis", "ae_fading"]
BLOCKS = 4096


def error_rates(folders):
    limits = {"errors": 800, "max_trials": 10**8}
    fading = kan2c.ber(*folders, "golay-csi", "golay", ebn0_db=[6, 8, 10], **limits)
    awgn = kan2c.ber(*folders, "golay", ebn0_db=[3, 4, 5], channel="awgn", **limits)
    print(as_table(relabelled(fading, [*NAMES, "golay-csi", "golay"])))
    print(as_table(relabelled(awgn, [*NAMES, "golay"])))
    yield reached("ae_trellis, BLER at 10 dB in fading", fading[2].bler, at_most=5e-5)
    yield reached("ae_trellis, BLER at 4 dB on AWGN", awgn[1].bler, at_most=2.1e-3)
    yield reached("ae_fading, BLER at 10 dB in fading", fading[5].bler, at_most=5e-5)


def times(library, x):
    """In batches, and in single calls."""
    return best_batch(library.decode, x), ns_each(lambda n: library.decode(x, 1, n), len(x))


def costs(folders, scratch):
    rng, timed, footprints = np.random.default_rng(0), [], []
    for name, compiled in zip(NAMES, folders, strict=True):
        library, words = compiled.build(), compiled.modem(compiled.module).codebook
        x = library.quantize(compiled.link.transmit(rng, 6, words, BLOCKS)[1].inputs)
        timed.append(times(library, x))
        powers = np.square(words).reshape(-1, 2).sum(axis=1)
        peak_db = 10 * np.log10(powers.max() / powers.mean())
        print(f"{name}: {np.round(timed[-1])} ns; peak power {peak_db:.1f} dB over the mean")
        small = kan2c.compile(MODELS / f"{name}.pt", scratch / "m4", name="m", target="cortex-m4")
        footprints.append(kan2c.footprint(small, "cortex-m4"))
        print(footprints[-1])
    sent = golay_cosets.CODEBOOK[rng.integers(4096, size=BLOCKS)]
    x = np.rint(2000 * (sent + 0.63 * rng.normal(size=sent.shape))).astype(np.int16)
    rival = golay_cosets.emulated(scratch, CORTEX_M4)
    effort = rival.measure(functools.partial(rival.decode, x[:32], 1), 1024)[1]
    print(f"Golay by cosets: {np.round(times(golay_cosets.native(scratch, x), x))} ns; ", end="")
    print(f"{effort.instructions / 32:,.0f} instructions and {rival.linked_bytes()[0]:,} bytes")
    yield ratio("`ae_trellis.pt` over `ae_fading.pt`, batches", timed[1][0] / timed[0][0])
    yield ratio("`ae_trellis.pt` over `ae_fading.pt`, single calls", timed[1][1] / timed[0][1])
    yield reached("M4 instructions", footprints[0].costs[0].instructions_per_row, at_most=8000)
    yield reached("KB of flash", footprints[0].flash_bytes / 1000, at_most=12)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folders = [kan2c.compile(MODELS / f"{name}.pt", Path(scratch, name)) for name in NAMES]
        met = [*costs(folders, Path(scratch)), *error_rates(folders)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
