"""The Golay decoder that firmware would use: 128 cosets, each decoded by Wagner's rule.

The word is six tetrads. Inverting any even number of them gives another word, so a coset's best
takes each tetrad's better sign, and gives up the weakest if the parity is wrong.
"""

from pathlib import Path

import numpy as np

from kan2c.radio import turyn
from kan2c.toolchain.emulated import EmulatedLibrary
from kan2c.toolchain.host import NATIVE_FLAGS
from kan2c.toolchain.library import NativeLibrary

_BITS = np.arange(4096)[:, None] >> np.arange(12) & 1
WORDS = np.bitwise_xor.reduce(_BITS * turyn.GENERATOR, axis=1)
CODEBOOK = 1 - 2 * (WORDS[:, None] >> np.arange(24) & 1)

# In the form of a compiled folder, so that the same harness times it and counts it.
_HEADER = """
#include <stddef.h>
#include <stdint.h>
#define GOLAY_INPUTS 24
#define GOLAY_OUTPUTS 1
typedef int16_t golay_input_t;
typedef int32_t golay_output_t;
uint32_t golay_decode(const int16_t *y);
void golay_decode_batch(const int16_t *y, uint32_t *words, size_t count);
#define golay_self_test() 0
#define golay_quantize(a, b, c) (void)y
#define golay_dequantize(a, b, c) (void)y
#define golay_run(a, b) (void)y
#define golay_run_batch(a, b, c) (void)y
"""
_SOURCE = """
#include "golay.h"

/* Each tetrad's low three bits, and last whether an odd number of tetrads is inverted. */
static const uint8_t cosets[128][7] = {COSETS};

/* Gives the nearest codeword. */
uint32_t golay_decode(const int16_t *y)
{
    int32_t sizes[6][8], best = -1; /* 16 times a correlation's size, plus 1 if it is negative */
    const uint8_t *winner = cosets[0];
    uint32_t word = 0, odd, weakest = 0;
    for (int t = 0; t < 6; ++t, y += 4)
#pragma GCC unroll 8
        for (int n = 0; n < 8; ++n) {
            const int32_t sum =
                (n & 1 ? -y[0] : y[0]) + (n & 2 ? -y[1] : y[1]) + (n & 4 ? -y[2] : y[2]) + y[3];
            sizes[t][n] = sum < 0 ? 1 - 16 * sum : 16 * sum;
        }
    for (const uint8_t *coset = cosets[0]; coset < cosets[127] + 7; coset += 7) {
        int32_t total = coset[6], least = INT32_MAX;
#pragma GCC unroll 6
        for (int t = 0; t < 6; ++t) {
            const int32_t size = sizes[t][coset[t]];
            total += size, least = size < least ? size : least;
        }
        total = (total & ~15) - (total & 1 ? 2 * (least & ~15) : 0);
        if (total > best) best = total, winner = coset;
    }
    odd = winner[6];
    for (uint32_t t = 0; t < 6; ++t) {
        const int32_t size = sizes[t][winner[t]];
        word |= (uint32_t)(winner[t] ^ (size & 1 ? 15 : 0)) << 4 * t, odd ^= size & 1;
        if (size < sizes[weakest][winner[weakest]]) weakest = t;
    }
    return word ^ 15 * odd << 4 * weakest;
}

void golay_decode_batch(const int16_t *y, uint32_t *words, size_t count)
{
    for (size_t n = 0; n < count; ++n) words[n] = golay_decode(y + 24 * n);
}
"""


def _write(folder):
    tetrads = WORDS[:, None] >> 4 * np.arange(6) & 15
    inverted = tetrads >> 3
    cosets = np.unique(np.c_[tetrads ^ 15 * inverted, inverted.sum(axis=1) % 2], axis=0)
    rows = ", ".join(f"{{{', '.join(map(str, coset))}}}" for coset in cosets)
    files = {"golay.h": _HEADER, "golay.c": _SOURCE.replace("COSETS", rows), "golay_test.c": ""}
    for name, text in files.items():
        Path(folder, name).write_text(text)
    return Path(folder), "golay", ["run", "decode"]


def native(folder, x):
    """Checked on the int16 rows x against every codeword."""
    library = NativeLibrary(*_write(folder), NATIVE_FLAGS, ())
    scores = x.astype(float) @ CODEBOOK.T
    found = 1 - 2 * (library.decode(x).astype(int)[:, None] >> np.arange(24) & 1)
    if not np.array_equal((found * x).sum(axis=1), scores.max(axis=1)):
        raise AssertionError("the coset decoder does not find the nearest codewords")
    return library


def emulated(folder, machine):
    return EmulatedLibrary(*_write(folder), machine)
