"""The autoencoder with known gains beside Golay. Exits 1 if its target is missed."""

import sys
import tempfile

import numpy as np
from radio import MODELS
from targets import reached

import kan2c
from kan2c.montecarlo.curves import as_table, relabelled


def main():
    with tempfile.TemporaryDirectory() as folder:
        compiled = kan2c.compile(MODELS / "ae_fading.pt", folder)
        systems, limits = [compiled, "golay-csi", "golay"], {"errors": 500, "max_trials": 10**8}
        fading = kan2c.ber(*systems, ebn0_db=[6, 8, 10], **limits)
        awgn = kan2c.ber(*systems[::2], ebn0_db=[3, 4, 5], channel="awgn", **limits)
        words = compiled.module.dequantize(compiled.module.encode(np.arange(4096)))
    print(as_table(relabelled(fading, ["compiled", *systems[1:]])))
    print(as_table(relabelled(awgn, ["compiled", "golay"])))
    powers = np.square(words).reshape(-1, 2).sum(axis=1)
    reached("peak over mean power, dB", 10 * np.log10(powers.max() / powers.mean()))
    return 0 if reached("BLER at 10 dB", fading[2].bler, at_most=5e-5) else 1


if __name__ == "__main__":
    sys.exit(main())
