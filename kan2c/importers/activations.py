"""Recognises a saved base function."""

from typing import Any

from kan2c.errors import Kan2cError, printable
from kan2c.importers.stand_ins import qualified_name
from kan2c.ir.functions import ACTIVATIONS, Function, elu, leaky_relu

_CHOICES = f"--base, one of: {', '.join(ACTIVATIONS)}"


def named(name: str) -> Function:
    if name not in ACTIVATIONS:
        raise Kan2cError(f"unknown base function {printable(name)}.", f"Pass {_CHOICES}.")
    return ACTIVATIONS[name]


def _is_moderate(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e30


def identify(saved: Any) -> Function:
    """From a name, a torch module or a torch function, live or stood in for."""
    if isinstance(saved, str):
        return named(saved)
    package, name = qualified_name(saved)
    if (package, name) == ("kan.MultKAN", "<lambda>"):  # how pykan spells base_fun="zero"
        return ACTIVATIONS["zero"]
    settings = {
        key: value if isinstance(value, str) or _is_moderate(value) else "unknown"
        for key, value in getattr(saved, "__dict__", {}).items()
    }
    # An in-place activation also overwrites the input of the splines.
    if package.partition(".")[0] == "torch" and not settings.get("inplace"):
        match name.lower().replace("_", ""), settings:
            case "gelu", {"approximate": "tanh"}:
                return ACTIVATIONS["gelu_tanh"]
            case "leakyrelu", {"negative_slope": int(slope) | float(slope)}:
                return leaky_relu(slope)
            case ("leakyrelu", {"negative_slope": _}) | ("elu", {"alpha": str()}):
                pass
            case "leakyrelu", _:
                return ACTIVATIONS["leaky_relu"]
            case "elu", {"alpha": int(alpha) | float(alpha)}:
                return elu(alpha)
            case "softplus", {"beta": beta, "threshold": limit} if (beta, limit) != (1, 20):
                pass
            case plain, _ if plain in ACTIVATIONS:
                return ACTIVATIONS[plain]
    raise Kan2cError(
        f"its base function {printable(f'{package}.{name}')} is unknown, or has unknown settings.",
        f"If it equals a known one, pass {_CHOICES}.",
    )
