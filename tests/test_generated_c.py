"""The C under real compilers, with none of our flags."""

from pathlib import Path

import numpy as np
import pytest
from networks import as_model, edges, every_kernel
from support import (
    FLAGS,
    PLAIN,
    STRICT,
    assert_same_bits,
    awkward_rows,
    build_and_run,
    need,
    run,
    sources,
)

import kan2c

each_compiler = pytest.mark.parametrize("compiler", ["gcc", "clang"])


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    return kan2c.compile(every_kernel(), tmp_path_factory.mktemp("every"), name="m")


@each_compiler
@pytest.mark.parametrize("flags", FLAGS)
def test_same_bits_and_no_warnings(compiled, compiler, flags):
    need(compiler)
    x = awkward_rows(every_kernel().network, 101)
    assert np.isfinite(compiled.run(x)).mean() > 0.8
    # ISO mode alone turns off GCC's fused multiply-adds, so it is checked apart from the bits.
    warnings = [flag for flag in STRICT if flag != "-std=c99"]
    library = compiled.build([*warnings, *flags.split()], [compiler])
    for rows in (0, 1, 3, 17, len(x)):
        assert_same_bits(compiled, library, x[:rows])
    checked = run(compiler, *STRICT, *flags.split(), "-fsyntax-only", *sources(compiled))
    assert checked.returncode == 0, checked.stderr


@each_compiler
@pytest.mark.parametrize("flags", ["-march=native", "-DM_PORTABLE", "-UM_PORTABLE"])
def test_sanitisers_are_silent_on_any_input(compiled, compiler, flags):
    Path("main.c").write_text(
        """
        #include <math.h>
        #include <stdlib.h>
        #include "m.h"
        int main(void) {
            const float odd[] = {NAN, INFINITY, -INFINITY, 3e38f, -3e38f, 0.0f, 0.3f, -1.0f, 2.0f};
            for (size_t rows = 1; rows < 200; rows += rows / 2 + 1) {
                float *x = malloc(rows * M_INPUTS * sizeof *x);
                float *y = malloc(rows * M_OUTPUTS * sizeof *y);
                for (size_t n = 0; n < rows * M_INPUTS; ++n)
                    x[n] = odd[rand() % 3 ? 5 + rand() % 4 : rand() % 5];
                m_run_batch(x, y, rows);
                m_run(x + (rows - 1) * M_INPUTS, y + (rows - 1) * M_OUTPUTS);
                free(x);
                free(y);
            }
            return m_self_test();
        }"""
    )
    sanitisers = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    result = build_and_run(compiler, "main.c", "-O0", flags, *sanitisers, *sources(compiled))
    assert (result.returncode, result.stderr) == (0, "")


def test_two_models_link_into_one_cpp_program():
    need("g++")
    models = [kan2c.compile(PLAIN, name=name) for name in ("a", "b")]
    for model in models:
        assert run("gcc", "-c", *sources(model)).returncode == 0
    Path("main.cpp").write_text("""
        #include "compiled/a/a.h"
        #include "compiled/b/b.h"
        int main() {
            const float real[A_INPUTS] = {0.5f, -0.25f};
            a_input_t x[A_INPUTS]; a_output_t y[A_OUTPUTS]; float first[1], second[1];
            a_quantize(real, x, A_INPUTS); a_run(x, y); a_dequantize(y, first, A_OUTPUTS);
            b_run(real, second);
            return first[0] != second[0] || a_self_test() || b_self_test();
        }""")
    objects = sorted(Path().glob("*.o"))
    assert build_and_run("g++", "main.cpp", *STRICT[1:], *objects).returncode == 0
    Path("unity.c").write_text('#include "compiled/a/a.c"\n#include "compiled/b/b.c"\n')
    assert run("gcc", "-fsyntax-only", "unity.c").returncode == 0


@each_compiler
def test_needs_no_library_and_has_no_mutable_or_unprefixed_symbol(compiled, compiler):
    need(compiler)
    flags = ["-Os", "-ffreestanding", "-fno-stack-protector", "-DM_PORTABLE"]
    assert run(compiler, *flags, "-c", compiled.directory / "m.c").returncode == 0
    symbols = [line.split()[-2:] for line in run("nm", "m.o").stdout.splitlines()]
    assert {kind for kind, _ in symbols} <= set("TtRr")
    assert all(name.startswith(("m_", ".L")) for _, name in symbols)


@each_compiler
def test_fast_math_is_refused(compiled, compiler):
    need(compiler)
    assert "without -ffast-math" in run(compiler, "-ffast-math", "-E", *sources(compiled)).stderr


def test_self_test_catches_fused_multiply_adds():
    need("clang")
    if "-O2 -march=haswell" not in FLAGS:
        pytest.skip("needs a processor with FMA")
    flags = ["-O2", "-march=haswell", "-ffp-contract=fast"]
    assert kan2c.compile(PLAIN).build(flags, ["clang"]).self_test() > 0


def test_a_layer_too_wide_for_a_block_of_rows():
    rng = np.random.default_rng(0)
    model = as_model(edges(rng, 2, 5000, grid=1, degree=1), edges(rng, 5000, 2, grid=1, degree=1))
    compiled = kan2c.compile(model)
    assert compiled.report["stack_bytes"] < 128 * 1024
    assert_same_bits(compiled, compiled.build(), awkward_rows(model.network, 21))


def test_a_model_with_no_edges_left():
    model = as_model(edges(np.random.default_rng(0), 2, 3, base="zero"))
    compiled = kan2c.compile(model)
    actual = compiled.build([*STRICT, "-O2"]).run(np.ones((20, 2)))
    np.testing.assert_array_equal(
        actual, np.tile(model.network.layers[0].bias.astype("f"), (20, 1))
    )
