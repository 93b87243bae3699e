"""The trellis detectors beside Viterbi, compiled by default."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from radio import MODELS, best_batch
from targets import reached

import kan2c
from kan2c.radio.viterbi import viterbi

# By tau: the model, the symbols to count on, and the most errors and operations.
CASES = {0.7: ("ftn_tau07", 3 * 10**8, 7e-6, 150), 0.6: ("ftn_tau06", 3 * 10**7, 1.35e-4, None)}


def measured(tau, folder):
    name, symbols, most_ber, most_operations = CASES[tau]
    model, started = MODELS / f"{name}.pt", time.perf_counter()
    kan2c.train_detector(link=kan2c.FtnLink(tau), arch="trellis")
    print(f"{name}.pt at 10 dB, in {symbols:,} symbols")
    yield reached("seconds to train", time.perf_counter() - started, at_most=120)
    compiled = kan2c.compile(model, folder / "plain", name="m")
    yield reached("operations", compiled.report["operations"], at_most=most_operations)
    memory = compiled.report["recipe"]["states"].bit_length() - 1
    heard = compiled.link.transmit(np.random.default_rng(0), 10, 16384)[1]
    for label, each in [("it", compiled.build()), ("Viterbi", viterbi(compiled.link, 10, memory))]:
        print(f"  ns a symbol for {label}: {best_batch(each.detect, each.quantize(heard)):.1f}")
    small = kan2c.compile(model, folder / "m4", name="m", target="cortex-m4")
    print(kan2c.footprint(small, "cortex-m4"))
    counting = {"ebn0_db": [10], "errors": 10**9, "max_trials": symbols}
    ours, *rivals = kan2c.ber(compiled, f"viterbi:{memory}", "viterbi:6", **counting)
    adaptive = kan2c.compile(model, folder / "adaptive", name="m", adaptive=True)
    rivals += kan2c.ber(adaptive, modulation="qpsk", phase=130, frequency=1e-4, **counting)
    for point in rivals:
        print(f"  {Path(point.system).name}: {point.ber:.2e} ({point.bit_errors:,} errors)")
    yield reached(f"BER, from {ours.bit_errors:,} errors", ours.ber, at_most=most_ber)


def main():
    with tempfile.TemporaryDirectory() as folder:
        met = [each for tau in CASES for each in measured(tau, Path(folder))]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
