"""The staged detector beside BCJR and Viterbi."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from radio import MODELS, best_batch
from targets import ratio, reached

import kan2c
from kan2c.radio.link import padded_for
from kan2c.radio.viterbi import viterbi

MODEL = MODELS / "ftn_staged.pt"
SYMBOLS = {7: 3 * 10**7, 8: 6 * 10**7, 9: 10**8, 10: 4 * 10**8}


def errors(*systems, ebn0_db, symbols, **channel):
    points = kan2c.ber(*systems, ebn0_db=[ebn0_db], errors=10**9, max_trials=symbols, **channel)
    return [point.bit_errors for point in points]


def costs(compiled, folder):
    started = time.perf_counter()
    kan2c.train_detector(arch="staged")
    met = [reached("seconds to train", time.perf_counter() - started, at_most=60)]
    library, rival = compiled.build(), viterbi(compiled.link, 7, 3)
    heard = compiled.link.transmit(np.random.default_rng(0), 7, 16384)[1]
    ours = best_batch(library.detect, library.quantize(heard))
    theirs = best_batch(rival.detect, rival.quantize(heard))
    print(f"  ns a symbol: {ours:.2f}, and {theirs:.2f} for Viterbi on 8 states")
    m4 = kan2c.footprint(kan2c.compile(MODEL, folder / "m4", target="cortex-m4"), "cortex-m4")
    return [
        *met,
        reached("multiply-adds and look-ups", compiled.report["multiply_adds"] + 2, at_most=40),
        ratio("`ftn_staged.pt` over Viterbi", theirs / ours),
        reached("instructions on the M4", m4.instructions_per_inference, at_most=100),
        reached("bytes on the M4", m4.flash_bytes + m4.ram_bytes, at_most=4000),
    ]


def error_rates(compiled):
    for ebn0_db, symbols in SYMBOLS.items():
        counts = errors(MODEL, compiled, "viterbi:3", "bcjr", ebn0_db=ebn0_db, symbols=symbols)
        print(f"{ebn0_db} dB, {symbols:,} symbols; float, compiled, Viterbi, BCJR: {counts}")
        yield reached("float over BCJR", counts[0] / counts[-1], at_most=1.03)
        yield reached("compiled over BCJR", counts[1] / counts[-1], at_most=1.06)


def gain_errors(compiled):
    library, gains = compiled.build(), 10 ** (np.array([0, -1, 1]) / 20)
    for ebn0_db, limit in [(8, 1.2), (10, None)]:
        rng, counts, window = np.random.default_rng(1), np.zeros(3, int), library.inputs
        for _ in range(SYMBOLS[ebn0_db] >> 18):
            bits, heard = compiled.link.transmit(rng, ebn0_db, 1 << 18)
            line = padded_for(heard, window, library.delay)
            counts += [(library.detect(line * float(g))[window - 1 :] != bits).sum() for g in gains]
        print(f"{ebn0_db} dB; errors with the gain right, 1 dB low and 1 dB high: {counts}")
        yield reached("the worse over the right", counts.max() / counts[0], at_most=limit)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        compiled = kan2c.compile(MODEL, folder / "host")
        met = [*costs(compiled, folder), *error_rates(compiled), *gain_errors(compiled)]
        return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
