"""What firmware needs around a detector: a flush, packed bits and int8 soft outputs."""

from pathlib import Path

import numpy as np
import pytest
from support import MODELS, STRICT, need, succeeds

import kan2c

COUNT = 301
BURSTS = f"""
#include <stdio.h>
#include "m.h"
#define ALL (({COUNT} + M_DELAY) * M_OUTPUTS)
static m_state_t state;
static m_input_t x[{COUNT}];
static m_output_t ratios[ALL];
static uint8_t bits[ALL], bytes[(ALL + 7) / 8];
static int8_t soft[ALL];
int main(void)
{{
    FILE *out = fopen("results", "wb");
    if (!fread(x, sizeof x, 1, fopen("samples", "rb"))) return 1;
    m_init(&state);
    m_detect(&state, x, bits, {COUNT});
    m_detect_flush(&state, &bits[{COUNT} * M_OUTPUTS], NULL);
    m_detect_soft(&state, x, ratios, {COUNT});
    m_detect_flush(&state, NULL, &ratios[{COUNT} * M_OUTPUTS]);
    m_pack_bits(bits, bytes, ALL);
    m_soft_to_int8(ratios, soft, ALL);
    return !(fwrite(ratios, sizeof ratios, 1, out) && fwrite(soft, ALL, 1, out)
             && fwrite(bytes, sizeof bytes, 1, out));
}}
"""


@pytest.mark.parametrize(
    ("name", "precision", "target"),
    [
        ("ftn_staged", "int16", "cortex-m4"),
        ("ftn_16qam", "float32", "host"),
        ("ftn_tau07", "float32", "cortex-m4"),
    ],
)
def test_two_bursts(name, precision, target):
    need("cc")
    compiled = kan2c.compile(
        MODELS / f"{name}.pt", "out", name="m", precision=precision, target=target
    )
    m, rng = compiled.module, np.random.default_rng(0)
    x = m.quantize(rng.normal(size=COUNT) * np.geomspace(1e-3, 2, COUNT))
    x.tofile("samples")
    Path("main.c").write_text(BURSTS)
    succeeds("cc", *STRICT, "-O2", "-Iout", "main.c", "out/m.c")
    succeeds("./a.out")

    ratios = m.detect_soft(np.pad(x, (0, m.DELAY)))
    state = m.init()
    for _ in range(2):
        pieces = m.detect_soft(x, state), m.detect_flush(state)
        np.testing.assert_array_equal(np.concatenate(pieces), ratios)
    soft, packed = m.soft_to_int8(ratios), m.pack_bits(ratios < 0)
    assert Path("results").read_bytes() == ratios.tobytes() + soft.tobytes() + packed.tobytes()
    np.testing.assert_array_equal(np.unpackbits(packed, count=ratios.size), soft.ravel() < 0)
    wanted = np.abs(m.dequantize(ratios) * m.INT8_ONE).clip(1, 127)
    assert np.abs(np.abs(soft) - wanted).max() < 0.51
    assert len(np.unique(soft)) > 40
