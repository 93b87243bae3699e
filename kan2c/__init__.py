"""Compile trained Kolmogorov-Arnold networks to C and NumPy that agree bit for bit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kan2c.errors import Kan2cError

if TYPE_CHECKING:
    from kan2c.checkpoints.loading import load
    from kan2c.compiled import Compiled
    from kan2c.measure.timing import bench
    from kan2c.network.model import Model
    from kan2c.pipeline import compile, inspect, verify

__version__ = "0.1.0"
__all__ = ["Compiled", "Kan2cError", "Model", "bench", "compile", "inspect", "load", "verify"]

# Imported on first use, since torch takes seconds and `kan2c --help` needs none of it.
_HOMES = {
    "Compiled": "kan2c.compiled",
    "Model": "kan2c.network.model",
    "bench": "kan2c.measure.timing",
    "compile": "kan2c.pipeline",
    "inspect": "kan2c.pipeline",
    "load": "kan2c.checkpoints.loading",
    "verify": "kan2c.pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kan2c' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
