"""Reported operations against those that the generated C really executes."""

import re
from pathlib import Path
from typing import get_args

import pytest
from networks import branching, detector, every_kernel, swept
from support import build_and_run

import kan2c
from kan2c.lower.float32 import lower
from kan2c.program import spline_kernels
from kan2c.program.program import AnyKernel, IntegerKernel
from kan2c.program.trellis_kernels import BestPath, Smoother

KINDS = {
    "adds": ["add", "sub"],
    "multiplies": ["mul"],
    "divides": ["div", "sqrt"],
    "compares": ["at_most", "at_least", "if_less", "reaches"],
    "bitwise": ["abs", "exponent", "mantissa", "to_exponent"],
}


def test_the_network_has_every_kind_of_kernel():
    kinds = {*get_args(AnyKernel)} - {*get_args(IntegerKernel), BestPath, Smoother}
    kernels = lower(every_kernel()).kernels + lower(branching()).kernels + lower(swept()).kernels
    assert {type(kernel) for kernel in kernels} == kinds
    sparse = [kernel for kernel in kernels if isinstance(kernel, spline_kernels.Sparse)]
    assert {kernel.polynomials is None for kernel in sparse} == {True, False}


@pytest.mark.parametrize(
    ("make", "lowering"),
    [(every_kernel, "auto"), (detector, "score"), (branching, "auto"), (swept, "auto")],
)
def test_counts(make, lowering):
    compiled = kan2c.compile(make(), ".", name="m", lowering=lowering)
    source = compiled.read("m.c")
    for number, primitives in enumerate(KINDS.values()):
        definition = rf"(M_INLINE \w+ m_({'|'.join(primitives)})\([^)]*\)\s*{{)"
        source = re.sub(definition, rf"\1 ++counts[{number}];", source)
    call = "m_run(x, y);"
    if compiled.task_kind.streams:
        call = "m_state_t s; m_init(&s); for (int n = 0; n < 5; ++n) counts[n] = 0;"
        call += f"m_{compiled.task_kind.calls[-1]}(&s, x, y, 1);"
    Path("main.c").write_text(f"""
        #include <stdio.h>
        static long counts[5];
        {source}
        int main(void) {{
            float x[M_INPUTS] = {{0.3f, -0.7f}}, y[M_OUTPUTS];
            {call}
            for (int n = 0; n < 5; ++n) printf("%ld ", counts[n]);
        }}""")
    counts = map(int, build_and_run("gcc", "main.c", "-DM_PORTABLE").stdout.split())
    executed = {kind: count for kind, count in zip(KINDS, counts, strict=True) if count}
    assert executed == compiled.report["operations_by_kind"]
