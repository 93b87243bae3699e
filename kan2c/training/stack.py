"""A chain of layers, fed vectors, a stream of samples, or every one-hot message."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from kan2c.ir.network import Network
from kan2c.training.layers import DenseLayer, Layer, SplineLayer, build_layers

Feed = Literal["vectors", "stream", "messages"]


class Stack(nn.Module):
    def __init__(
        self, feed: Feed, arch: str, widths: Sequence[int], grid: int, degree: int
    ) -> None:
        super().__init__()
        self.feed = feed
        self.layers = build_layers(arch, widths, grid, degree, shared_first=feed != "vectors")
        self.registered = nn.ModuleList(self.layers)
        if feed == "messages" and isinstance(self.layers[0], SplineLayer):
            self.layers[0].span(0, 1)

    def values(self, x: Tensor, update_grids: bool = False) -> list[Tensor]:
        """The input, then each layer's output. For messages, `x` is not used."""
        values = [x]
        for layer in self.layers:
            if self._fed(layer, "messages"):
                # The idle inputs' sum would move with every weight; `export` cancels it.
                x = layer.bias + layer.one_hot_steps()
            else:
                if update_grids:
                    layer.update_grid(x)
                x = layer.slide(x) if self._fed(layer, "stream") else layer(x)
            values.append(x)
        return values

    def _fed(self, layer: Layer, feed: Feed) -> bool:
        return self.feed == feed and layer is self.layers[0]

    def edge_size_total(self, values: list[Tensor]) -> Tensor:
        """The sparsity penalty: it drives whole edges to constants, which pruning then removes."""
        sizes = [
            layer.one_hot_steps().abs()
            if self._fed(layer, "messages")
            else layer.edge_sizes(x[..., None] if self._fed(layer, "stream") else x)
            for layer, x in zip(self.layers, values[:-1], strict=True)
        ]
        return torch.stack([size.sum() for size in sizes]).sum()

    @torch.no_grad()
    def start_linear(self, matrix: Tensor, bias: Tensor, reach: float) -> None:
        """Compute x @ matrix + bias, for vectors whose narrow side stays within `reach`.

        That side passes through the hidden layers. Their other units get random inputs and no
        effect, until training gives them one.
        """
        carried = matrix.shape[1 if self.feed == "messages" else 0]
        place = 0 if self.feed == "messages" else len(self.layers) - 1
        lift = 0.0
        for number, layer in enumerate(self.layers):
            block = matrix if number == place else torch.eye(carried).to(matrix)
            slopes = torch.randn(layer.inputs, layer.outputs).to(matrix) / layer.inputs**0.5
            slopes[:, : block.shape[1]] = 0
            slopes[: block.shape[0], : block.shape[1]] = block
            layer.set_linear(slopes, *((0, 1) if self._fed(layer, "messages") else (-reach, reach)))
            layer.bias.copy_(-lift * slopes[:carried].sum(dim=0))
            if number == place:
                layer.bias[: len(bias)] += bias
            # Lifted above zero, a value passes through a ReLU unchanged.
            lift = reach if isinstance(layer, DenseLayer) and layer is not self.layers[-1] else 0.0
            layer.bias[:carried] += lift

    def export(self) -> Network:
        edges = [layer.export() for layer in self.layers]
        if self.feed == "messages":
            idle = edges[0].edge_values(np.zeros((1, edges[0].inputs)))[0].sum(axis=0)
            edges[0] = replace(edges[0], bias=edges[0].bias - idle)
        return Network(edges[0].inputs, tuple(edges))
