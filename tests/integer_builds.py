"""Integer programs of every kind, which are chosen once for all tests."""

import copy
import functools
from pathlib import Path

import numpy as np
import pytest
from networks import integer_cases

import kan2c
from kan2c.backends.c_source import CSource
from kan2c.budget.accuracy import integer_probes
from kan2c.budget.inputs import real_inputs
from kan2c.driver.compilation import Compilation
from kan2c.driver.generation import generate
from kan2c.folders.writing import CODE
from kan2c.lower.settings import Settings
from kan2c.support.output import write_files
from kan2c.toolchain.targets import TARGETS

CASES = integer_cases()
# For tests that use these builds: in one process, each is chosen only once.
together = pytest.mark.xdist_group("integer_builds")
BUILDS = [(case, precision) for case in CASES for precision in ("int16", "int8")]


def share_of(platforms, case, precision):
    """The two precisions of a case share the platforms between them."""
    return platforms[(list(CASES).index(case) + (precision == "int8")) % 2 :: 2]


@functools.cache
def compilation(case, precision):
    model, budget = CASES[case]
    budget = budget and max(budget, 0.03 * (precision == "int8"))
    return Compilation(
        real_inputs(model, None, None if model.link else "grid", "", ""),
        "m",
        Settings(precision, budget),
    )


@functools.cache
def _files(case, precision, target):
    chosen = copy.copy(compilation(case, precision))
    chosen.c_source = CSource(chosen.program, "m", TARGETS[target])
    return generate(chosen)


def written(case, precision, target="host"):
    """The host's choice, laid out for the target, so that every target gets every kernel."""
    write_files(Path("out"), _files(case, precision, target), CODE)
    return kan2c.Compiled("out")


def probes(compiled, rows=53):
    return np.vstack(integer_probes(compiled.report["precision"], compiled.module.INPUTS, rows, 5))


def assert_c_is_numpy(compiled, library, pieces=(0, 1, 3, 17)):
    module, x = compiled.module, probes(compiled)
    scores = module.run(x)
    assert len(np.unique(scores)) > 20
    assert library.self_test() == 0
    for piece in pieces:
        np.testing.assert_array_equal(library.run(x, piece), scores)
        if compiled.task == "detector":
            np.testing.assert_array_equal(
                library.detect_soft(x.ravel(), piece), module.detect_soft(x.ravel())
            )
            np.testing.assert_array_equal(
                library.detect(x.ravel(), piece), module.detect(x.ravel())
            )
        elif compiled.task == "stream":
            steps = x.reshape(-1, module.CHANNELS)
            np.testing.assert_array_equal(library.process(steps, piece), module.process(steps))
        elif compiled.task != "values":
            np.testing.assert_array_equal(library.decode(x, piece), scores.argmax(axis=1))
            np.testing.assert_array_equal(module.decode(x), scores.argmax(axis=1))
