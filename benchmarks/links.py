"""Receivers on impaired links and on QAM, compiled by default."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from radio import MODELS, best_batch
from targets import ratio, reached

import kan2c
from kan2c.radio import bcjr, equaliser
from kan2c.radio.shortening import shortening
from kan2c.radio.viterbi import Viterbi, viterbi
from kan2c.toolchain.host import NATIVE_FLAGS

ERRORS = 4000
# The model, whether it is adaptive, the Eb/N0, the link's settings with the sign s, and the target.
LINKS = {
    "QPSK, clean": ("staged", True, 8, lambda s: {}, 2.3e-4),
    "phase, gain and 1e-4 cycles a symbol": ("staged", True, 8, lambda s: carrier(s, 1e-4), 2.3e-4),
    "timing 0.25": ("staged", True, 8, lambda s: {"timing": 0.25 * s}, 2.9e-4),
    "16-QAM": ("16qam", False, 12, lambda s: {}, 1.8e-4),
    "16-QAM, phase, gain and 2e-5": ("16qam", True, 12, lambda s: carrier(s, 2e-5), 2.3e-4),
    "64-QAM": ("64qam", False, 16.5, lambda s: {}, 1.35e-4),
    "64-QAM, phase, gain and 2e-5": ("64qam", True, 16.5, lambda s: carrier(s, 2e-5), None),
}
ECHOES = [(0.2, delay, phase) for delay in (0.5, 1, 1.5, 2, 2.5, 3) for phase in range(0, 360, 90)]
MISSED_ECHOES = {(0.2, 1.5, 0): 4.49e-4, (0.2, 0.5, 180): 1.32e-3}


def carrier(sign, frequency):
    return {"gain": 1000 if sign > 0 else 0.01, "phase": 130 * sign, "frequency": frequency * sign}


def rate(compiled, ebn0_db, errors=ERRORS, **link):
    link |= {"modulation": "qpsk"} if compiled.link.bits == 1 else {}
    (point,) = kan2c.ber(compiled, ebn0_db=[ebn0_db], errors=errors, **link)
    return f"{point.bit_errors:,} errors in {point.bits:,} bits", point.ber


def error_rates(folders):
    for name, (model, adaptive, ebn0_db, link, target) in LINKS.items():
        for sign in (1, -1) if link(1) else (1,):
            counts, ber = rate(folders[model, adaptive], ebn0_db, **link(sign))
            yield reached(f"{name}, sign {sign:+}, {counts}", ber, at_most=target)
    for echo in ECHOES:  # one that cancels the direct path leaves any receiver less signal
        for sign in (1, -1):
            link = carrier(sign, 1e-4) | {"timing": 0.15 * sign, "echoes": [echo]}
            counts, ber = rate(folders["staged", True], 8, ERRORS // 4, **link)
            label = f"all offsets, sign {sign:+}, echo {echo}, {counts}"
            yield reached(label, ber, at_most=4.4e-4, published=MISSED_ECHOES.get(echo))


def entropy(ratios, bits):
    return np.logaddexp(0, ratios * (2.0 * bits - 1)).mean()


def soft_outputs(folders):
    link = kan2c.FtnLink()
    for ebn0_db in (1, 4, 7):
        rails = [link.transmit(np.random.default_rng(seed), ebn0_db, 1 << 20) for seed in (1, 2)]
        bits, samples = (np.column_stack(each) for each in zip(*rails, strict=True))
        estimates, variance = equaliser.estimates(link, ebn0_db, samples[:, 0])
        linear = entropy(2 * estimates / variance, bits[:, 0])
        best = entropy(bcjr.log_ratios(link, ebn0_db, samples[:, 0]), bits[:, 0])
        print(f"Cross-entropy at {ebn0_db} dB, in nats: MMSE {linear:.4f}, BCJR {best:.4f}")
        for adaptive in (False, True):
            ratios = received(folders["staged", adaptive], samples, bits[:512])[::2]
            yield reached(
                f"adaptive {adaptive}", entropy(ratios, bits[:, 0]), at_most=round(linear, 4)
            )


def received(compiled, samples, pilots):
    receiver = compiled.build().Receiver()
    if compiled.is_adaptive:
        receiver.acquire(samples, pilots)
    return np.append(receiver.receive(samples), receiver.flush()) / compiled.module.SOFT_ONE


def costs(folders, scratch):
    compiled = folders["16qam", False]
    library, rival = compiled.build(), viterbi(compiled.link, 12)
    heard = compiled.link.transmit(np.random.default_rng(0), 12, 16384)[1]
    ours, theirs = (best_batch(each.detect, each.quantize(heard)) for each in (library, rival))
    print(f"16-QAM, ns a sample of a rail: {ours:.2f}, and {theirs:.1f} for Viterbi on 256 states")
    scalar = Viterbi(shortening(compiled.link, 12, 4), [*NATIVE_FLAGS, "-fno-tree-vectorize"])
    print(f"  Viterbi, not vectorised: {best_batch(scalar.detect, scalar.quantize(heard)):.0f} ns")
    (point,) = kan2c.ber("viterbi", modulation="16qam", ebn0_db=[12], errors=ERRORS)
    print(f"  Viterbi at 12 dB: {point.bit_errors:,} errors in {point.bits:,} bits")
    yield ratio("`ftn_16qam.pt` over Viterbi", theirs / ours)
    for model in ("staged", "16qam", "64qam"):
        print(
            model,
            [f"{t.interface} {t.ns_per_row:.1f} ns" for t in kan2c.bench(folders[model, True])],
        )
        small = kan2c.compile(
            MODELS / f"ftn_{model}.pt", scratch, adaptive=True, target="cortex-m4", name="m"
        )
        print(footprint := kan2c.footprint(small, "cortex-m4"))
        (cost,) = (cost for cost in footprint.costs if cost.function == "receive")
        target = 500 if model == "staged" else None
        yield reached("instructions a complex symbol", cost.instructions_per_row, at_most=target)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folders = {
            (model, adaptive): kan2c.compile(
                MODELS / f"ftn_{model}.pt", Path(scratch, f"{model}{adaptive}"), adaptive=adaptive
            )
            for model in ("staged", "16qam", "64qam")
            for adaptive in (False, True)
        }
        met = [*costs(folders, Path(scratch, "m4")), *soft_outputs(folders), *error_rates(folders)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
