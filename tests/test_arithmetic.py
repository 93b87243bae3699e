"""Our elementary functions against NumPy's float64, and their C against their NumPy."""

import numpy as np
import pytest
from networks import as_model
from support import assert_same_bits

import kan2c
from kan2c.backends.c_literals import float_literal
from kan2c.ir.functions import ACTIVATIONS, SYMBOLIC
from kan2c.ir.nodes import Edges
from kan2c.ir.terms import Formulas

FUNCTIONS = SYMBOLIC | {f"base {name}": function for name, function in ACTIVATIONS.items()}
RNG = np.random.default_rng(0)
ANY_BITS = RNG.integers(2**32, size=20_000, dtype=np.uint32).view(np.float32)
SPECIAL = [0, 1, -1, np.inf, -np.inf, 1e-45, 2.0**-126, np.pi, np.pi / 2]
X = np.concatenate(
    [ANY_BITS, RNG.uniform(-1, 1, 5000), RNG.uniform(-9, 9, 5000), SPECIAL], dtype="f"
)

# Relative error, unless named here: (relative, absolute, largest |x| that is checked).
USUAL = (5e-7, 1e-37, np.inf)
BOUNDS = {
    "exp": (1e-6, 0, 10),
    "gaussian": (2e-6, 1e-8, np.inf),
    **dict.fromkeys(["sin", "cos", "base sin"], (5e-7, 2e-10, 3e4)),
    "tan": (1e-6, 1e-9, 100),
    **dict.fromkeys(["base silu", "base sigmoid"], (1.5e-6, 1e-9, np.inf)),
    **{
        f"base {name}": (1e-6, 1.5e-6, np.inf) for name in ("gelu", "gelu_tanh", "softplus", "mish")
    },
    "base elu": (5e-7, 2e-7, np.inf),
}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    count = len(FUNCTIONS)
    parameters = np.array([1.0, 0, 1, 0])[:, None, None].repeat(count, axis=2)
    formulas = Formulas(tuple(FUNCTIONS.values()), np.arange(count)[None], parameters)
    return kan2c.compile(
        as_model(Edges(1, np.zeros(count), (formulas,))), tmp_path_factory.mktemp("f")
    )


@pytest.mark.parametrize("name", FUNCTIONS)
def test_accuracy(compiled, name):
    relative, absolute, reach = BOUNDS.get(name, USUAL)
    x = X[np.abs(X) < reach]
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name](x.astype(np.float64))
    actual = compiled.run(x[:, None])[:, list(FUNCTIONS).index(name)]
    fits = ~(np.abs(expected) > 1e37)
    np.testing.assert_allclose(actual[fits], expected[fits], relative, absolute)


def test_sine_stays_bounded_and_exp_saturates(compiled):
    y = compiled.run(X[np.isfinite(X), None])
    assert np.abs(y[:, list(FUNCTIONS).index("sin")]).max() <= 1.000001
    ends = compiled.run([[-np.inf], [-200], [200], [np.inf]])[:, list(FUNCTIONS).index("exp")]
    assert ends.tolist() == [0, 0, np.inf, np.inf]


@pytest.mark.parametrize("flags", ["-march=native", "-DMODEL_PORTABLE", "-UMODEL_PORTABLE"])
def test_same_bits_on_any_float(compiled, flags):
    assert_same_bits(compiled, compiled.build(["-O2", flags]), X[:, None])


def test_float_literals_are_exact():
    values = [*X[np.isfinite(X)][::7], 1e-45, -0.0, 3.4028234e38]
    for value in np.float32(values):
        assert np.float32(float.fromhex(float_literal(value)[:-1])).tobytes() == value.tobytes()
