"""Helpers that several test files use."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from kan2c.cli import main
from kan2c.ir import probes
from kan2c.support.arrays import differing_values

ROOT = Path(__file__).parent.parent
CHECKPOINTS = ROOT / "tests" / "checkpoints"
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror"]
FLAGS = ["-O0", "-O2", "-O3 -march=native", "-O2 -march=native -DM_PORTABLE"]
if np._core._multiarray_umath.__cpu_features__.get("AVX2"):
    FLAGS.append("-O2 -march=haswell")
MODELS = ROOT / "examples" / "models"
PLAIN = CHECKPOINTS / "pykan_plain" / "model.pt"


def need(program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


def cli(*arguments):
    """Any exception that would reach the user as a traceback fails the test."""
    return CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)


def relative_error(actual, expected):
    """Relative to max(1, largest |y|), over the rows that have an expectation."""
    rows = np.isfinite(expected).all(axis=1)
    assert rows.sum() >= 10
    return np.abs(actual[rows] - expected[rows]).max() / max(1, np.abs(expected[rows]).max())


def awkward_rows(network, rows):
    rng = np.random.default_rng(0)
    x = np.vstack([make(network, rows, rng) for make in (probes.on_grid, probes.on_knots)])
    odd = [np.nan, np.inf, -np.inf, 3e38, -3e38, -0.0, 1e-40, 99]
    x[: 2 * len(odd), 0] = odd * 2
    return x


def assert_same_bits(compiled, library, x):
    expected = compiled.run(x)
    assert differing_values(library.run(x), expected) == 0
    assert differing_values(library.run(x, piece=1), expected) == 0
    assert library.self_test() == 0


def run(*command):
    return subprocess.run([str(part) for part in command], capture_output=True, text=True)


def build_and_run(compiler, main, *arguments):
    need(compiler)
    built = run(compiler, main, *arguments, "-o", "program")
    assert built.returncode == 0, built.stderr
    return run("./program")


def sources(compiled):
    return ["-I", compiled.directory, *sorted(compiled.directory.glob("*.c"))]


def succeeds(*command):
    result = run(*command)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def strict_for(target):
    """An AVR's tables need GNU C."""
    return [*STRICT, "-std=gnu99"] if target == "avr" else STRICT
