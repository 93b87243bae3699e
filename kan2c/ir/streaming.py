"""Turns a network on a whole window into one on a stream, where that saves work.

Positions that do the same to the same signals, only at another step, are one value at several lags.
"""

from dataclasses import replace

import numpy as np

from kan2c.ir.network import Network
from kan2c.ir.nodes import Gather, Map, Node, Sweep
from kan2c.ir.rewrites import fold_affine
from kan2c.support.arrays import Indices

type _Places = Indices  # (..., 3): a value of the stream, a column of it, and a lag


def causal(network: Network, channels: int) -> Network:
    """The same function of a row."""
    stream = _Stream(network.streamed(channels).window)
    columns, steps = np.divmod(np.arange(network.inputs), stream.window)
    values = [np.column_stack([0 * columns, columns, stream.window - 1 - steps])]
    for node in network.nodes:
        x = values[node.sources[0]]
        match node:
            case Gather():
                values.append(node.pick([values[source] for source in node.sources]))
            case Sweep():
                values.append(stream.swept(node, x))
            case Map():
                values.append(stream.mapped(node, x))
            case _:
                values.append(stream.added(node, x))
    stream.gathered(values[-1])
    return fold_affine(replace(network, nodes=tuple(stream.nodes), window=stream.window))


class _Stream:
    def __init__(self, window: int) -> None:
        self.window, self.nodes, self._reaches = window, list[Node](), [0]

    def _reach(self, x: _Places) -> int:
        """How many steps back the oldest input lies that these depend on."""
        return int((np.array(self._reaches)[x[..., 0]] + x[..., 2]).max())

    def gathered(self, x: _Places) -> None:
        sources, parts = np.unique(x[:, 0], return_inverse=True)
        self._reaches.append(self._reach(x))
        self.nodes.append(Gather.of(x[:, 1], x[:, 2], parts, sources.tolist()))

    def added(self, node: Node, x: _Places) -> _Places:
        self.gathered(x)
        self._reaches.append(self._reaches[-1])
        self.nodes.append(replace(node, sources=(-1,)))
        return np.column_stack(np.broadcast_arrays(len(self.nodes), np.arange(node.outputs), 0))

    def _delays(self, x: _Places) -> Indices:
        """For (positions, inputs, 3): the lag that each position can take over from its inputs."""
        delays = x[..., 2].min(axis=1)
        fits = delays.max() + self._reach(x - delays[:, None, None] * [0, 0, 1]) < self.window
        return np.asarray(delays * fits)

    def mapped(self, node: Map, x: _Places) -> _Places:
        delays = np.outer(self._delays(x[:, None]), [0, 0, 1])
        keys = np.c_[x - delays, node.scale, node.offset]
        _, kept, which = np.unique(keys, True, True, axis=0)
        own = Map(node.scale[kept], node.offset[kept], node.function)
        return np.asarray(self.added(own, (x - delays)[kept])[which] + delays)

    def swept(self, node: Sweep, x: _Places) -> _Places:
        is_padding = node.patches < 0
        patches = x[np.where(is_padding, node.patches.max(axis=1, keepdims=True), node.patches)]
        delays = np.outer(self._delays(patches), [0, 0, 1])[:, None]
        patches = np.where(is_padding[..., None], -1, patches - delays)
        patches, which = np.unique(patches, axis=0, return_inverse=True)
        if len(patches) == 1 and not is_padding.any():
            y = self.added(node.body, patches[0])
        else:
            read, columns = np.unique(patches[patches[..., 0] >= 0], axis=0, return_inverse=True)
            own = np.full(patches.shape[:2], -1)
            own[patches[..., 0] >= 0] = columns
            y = self.added(replace(node, patches=own), read)
        return np.asarray(y.reshape(len(patches), -1, 3)[which] + delays).reshape(-1, 3)
