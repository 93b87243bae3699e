"""Checks a reading against the live module that it came from."""

import numpy as np
import torch

from kan2c.errors import Kan2cError, printable
from kan2c.network.layers import Network
from kan2c.network.probes import on_grid


def check_forward(module: torch.nn.Module, network: Network) -> None:
    """Refuse a module whose `forward` does something that its tensors do not show."""
    dtype, device = next((p.dtype, p.device) for p in module.parameters())
    x = torch.from_numpy(on_grid(network, 64, np.random.default_rng(0))).to(device, dtype)
    expected = network.evaluate(x.cpu().double().numpy())
    remedy = "Pass the KAN itself, and give any scaling round it as options."
    # pykan keeps the last batch and its activations, which later plots and pruning use.
    before = [(part, vars(part).copy()) for part in module.modules()]
    try:
        for part, _ in before:
            part.training = False  # not eval(): pykan 0.0.x gives `train` another meaning
        with torch.no_grad():
            actual = module(x).cpu().double().numpy().reshape(expected.shape)
    except Exception as error:  # the user's code
        raise Kan2cError(
            f"its forward does not map rows of {network.inputs} to rows of {network.outputs}: "
            f"{printable(error)}",
            remedy,
        ) from error
    finally:
        for part, attributes in before:
            vars(part).clear()
            vars(part).update(attributes)
    # Loose, and by vote: this looks for another function, and a pole magnifies rounding.
    tolerance = max(1e-3, 30 * torch.finfo(dtype).eps)
    with np.errstate(invalid="ignore"):
        differs = np.abs(actual - expected) > tolerance * np.maximum(1, np.abs(expected))
    if differs.any(axis=1).mean() > 0.1:
        raise Kan2cError("its forward computes something else than its KAN layers do.", remedy)
