"""A model's inference in torch, which is how the papers run theirs."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from kan2c.budget.inputs import any_inputs
from kan2c.ir.functions import ACTIVATIONS
from kan2c.ir.model import Model
from kan2c.ir.network import Network
from kan2c.ir.nodes import Edges
from kan2c.ir.tasks import Autoencoder
from kan2c.ir.terms import Features
from kan2c.radio import golay
from kan2c.radio.blocks import BlockLink
from kan2c.radio.seeds import Purpose
from kan2c.training.torch_network import TorchNetwork, as_tensor


def golay_model() -> Model:
    def matrix(weights: np.ndarray) -> Network:
        edges = Features.base(ACTIVATIONS["identity"], weights.astype(float))
        return Network(len(weights), (Edges(len(weights), np.zeros(weights.shape[1]), (edges,)),))

    task = Autoencoder(matrix(golay.codebook()))
    decoder = matrix(golay.codebook().T)
    return Model(decoder, "Golay", task=task, link=BlockLink(), operating_point_db=4.0)


def inference(model: Model, rows: int, device: torch.device) -> Callable[[], Tensor]:
    """One batch. A codec looks its messages up, adds white noise, and decodes."""
    network, link, forward = model.network, model.link, TorchNetwork(model.network, device=device)
    if isinstance(link, BlockLink) and not link.csi:
        codebook = as_tensor(model.task.codebook, device)[:, None]
        sent = torch.arange(rows, device=device) % len(codebook)
        sigma = (link.noise_variance(model.operating_point_db or 0) / 2) ** 0.5
        return lambda: forward(torch.normal(codebook[sent], sigma))[:, 0].argmax(dim=1)
    x = network.steps(as_tensor(any_inputs(model).draw(rows, Purpose.MEASUREMENT), device))
    if any(network.histories[1:]):  # as one stream, since its windows share their stages
        x = torch.cat([x[0, :-1], x[:, -1]])[None]
    return lambda: forward(x)[:, 0].argmax(1) if model.task.decision == "argmax" else forward(x)
