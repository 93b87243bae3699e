"""Gives an imported model the task that the user declares."""

from dataclasses import replace

import numpy as np
import torch

from kan2c.errors import require
from kan2c.importers.tracing.running import network_of
from kan2c.ir import probes
from kan2c.ir.model import Model
from kan2c.ir.network import Network
from kan2c.ir.streaming import causal
from kan2c.ir.tasks import Classifier, Detector, Stream
from kan2c.support.options import ImportOptions, flag

TASK_OPTIONS = {
    "task": None,
    "delay": "detector",
    "channels": "stream",
    "probabilities": "classifier",
}


def with_task(model: Model, options: ImportOptions, shares_steps: bool = False) -> Model:
    """With `shares_steps`, a stream's network is searched for what earlier steps have computed."""
    name, network = options.get("task"), model.network
    require(name in TASK_OPTIONS.values(), "the task must be stream, detector or classifier.")
    for option, owner in TASK_OPTIONS.items():
        require(
            not owner or owner == name or option not in options,
            f"{flag(option)} needs --task {owner}.",
        )
    if not name:
        return model
    if name == "classifier":
        return _classifier(model, options.get("probabilities", False))
    task = Stream(options.get("channels", 1))
    if name == "detector":
        task = Detector(options.get("delay", (network.inputs - 1) // 2))
    return replace(
        model, task=task, network=causal(network, task.channels) if shares_steps else network
    )


def _classifier(model: Model, wants_probabilities: bool) -> Model:
    network, is_binary = model.network, model.network.outputs == 1
    gives_probabilities = bool(model.row_shape) and _are_probabilities(network)
    if wants_probabilities and not gives_probabilities:
        last = torch.nn.Sigmoid() if is_binary else torch.nn.Softmax(1)
        tail = network_of(last, torch.zeros(2, network.outputs)).nodes
        moved = (replace(n, sources=tuple(s + len(network.nodes) for s in n.sources)) for n in tail)
        network = replace(network, nodes=(*network.nodes, *moved))
    task = Classifier(
        is_binary=is_binary, gives_probabilities=gives_probabilities or wants_probabilities
    )
    assumed = "its one output is a logit, so the class is 1 where it is above zero"
    more = [assumed] * (is_binary and not gives_probabilities)
    return replace(model, network=network, task=task, assumptions=(*model.assumptions, *more))


def _are_probabilities(network: Network) -> bool:
    """Logits that never left 0 to 1, even on wide rows, would always give the same class."""
    rng = np.random.default_rng(0)
    y = network.evaluate(
        np.vstack([make(network, 32, rng) for make in (probes.on_grid, probes.off_grid)])
    )
    y = y[np.isfinite(y).all(axis=1)]
    sums_to_one = network.outputs == 1 or np.allclose(y.sum(axis=1), 1)
    return bool(len(y) and sums_to_one and ((y >= 0) & (y <= 1)).all())
