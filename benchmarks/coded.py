"""Block errors behind Sionna's 5G LDPC code of rate 1/2.

The Eb/N0 is that of a coded bit on the link, so that of an information bit is 3 dB higher.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from links import received
from radio import MODELS
from sionna.phy.fec.ldpc import LDPC5GDecoder, LDPC5GEncoder
from targets import reached

import kan2c
from kan2c.radio import bcjr, equaliser
from kan2c.radio.impaired import ImpairedLink

K, N, BLOCKS, PILOTS = 1024, 2048, 1200, 512
LEVELS_DB = np.array([-1.5, -1.25, -1])
CLEAN = ImpairedLink(modulation="qpsk")
TURNED = ImpairedLink(modulation="qpsk", gain=0.01, phase=130, frequency=-1e-4)


def ratios(folders, ebn0_db, bits):
    """Every receiver gets the same noise."""
    symbols = CLEAN.constellation.symbols(bits)
    clean, turned = (
        link.carry_symbols(np.random.default_rng(1), ebn0_db, symbols) for link in (CLEAN, TURNED)
    )
    rails = clean.real.copy(), clean.imag.copy()
    linear = (equaliser.estimates(CLEAN, ebn0_db, rail) for rail in rails)
    return {
        "BCJR": np.column_stack([bcjr.log_ratios(CLEAN, ebn0_db, rail) for rail in rails]).ravel(),
        "MMSE": np.column_stack([2 * z / variance for z, variance in linear]).ravel(),
        "staged": received(folders[False], clean, None),
        "staged, adaptive": received(folders[True], turned, bits[: 2 * PILOTS]),
    }


def main():
    encoder, rng = LDPC5GEncoder(K, N), np.random.default_rng(0)
    decoder = LDPC5GDecoder(encoder, num_iter=20)
    messages = torch.tensor(rng.integers(2, size=(BLOCKS, K)), dtype=torch.float32)
    bits = np.append(rng.integers(2, size=2 * PILOTS), encoder(messages)).astype(np.uint8)
    with tempfile.TemporaryDirectory() as scratch:
        folders = [
            kan2c.compile(MODELS / "ftn_staged.pt", Path(scratch, str(each)), adaptive=each)
            for each in (False, True)
        ]
        lost = {}
        for ebn0_db in LEVELS_DB:
            for name, soft in ratios(folders, ebn0_db, bits).items():
                # Sionna's ratios are log P(1) / P(0).
                blocks = -torch.tensor(soft[2 * PILOTS :], dtype=torch.float32).reshape(BLOCKS, N)
                decoded = torch.cat([decoder(part) for part in blocks.split(20)])
                lost.setdefault(name, []).append(int((decoded != messages).any(dim=1).sum()))
    print(f"Blocks lost of {BLOCKS:,}, at {LEVELS_DB} dB")
    needed = {}
    for name, counts in lost.items():
        rates = np.log(np.maximum(counts, 0.5) / BLOCKS)
        needed[name] = np.interp(-np.log(0.1), -rates, LEVELS_DB, np.nan, np.nan)
        print(f"  {name}: {counts}; 10% at {needed[name]:.2f} dB")
    gaps = {name: level - needed["BCJR"] for name, level in needed.items() if "staged" in name}
    met = [reached(f"dB from BCJR, {name}", gap, at_most=0.15) for name, gap in gaps.items()]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
