"""A (24,12) code on the Golay code's trellis, with a learned point for each label of each group."""

import itertools

import numpy as np
import torch
from torch import Tensor, nn

from kan2c.ir.functions import ACTIVATIONS
from kan2c.ir.network import Network
from kan2c.ir.nodes import Edges, Gather, Node, Trellis
from kan2c.ir.terms import Features
from kan2c.ir.trellis import Paths
from kan2c.radio import turyn
from kan2c.radio.blocks import BlockLink
from kan2c.radio.seeds import Purpose, stream
from kan2c.support.arrays import Float64, Indices
from kan2c.training.layers import to_numpy

_GROUPS, _LABELS, _VALUES = 6, 16, 4
_AWGN_DB, _AWGN_WEIGHT = 4, 0.4  # of that bound's logarithm, beside fading's
_MOVES = 0.2  # a point's own step, beside a rotation's
# Each pair of groups shares one complex symbol, except (0, 1), (2, 3) and (4, 5).
_SHARING = [
    pair for pair in itertools.combinations(range(_GROUPS), 2) if pair[0] // 2 != pair[1] // 2
]
_PLACES = np.argsort(np.ravel(_SHARING), kind="stable").reshape(_GROUPS, _VALUES)  # in a codeword


class TrellisCode(nn.Module):
    """Each group's points start as a cube under a random rotation, which is still Golay on AWGN."""

    def __init__(self, link: BlockLink, ebn0_db: float, batch: int, seed: int) -> None:
        super().__init__()
        self.turns = nn.Parameter(torch.randn(_GROUPS, _VALUES, _VALUES))
        self.moves = nn.Parameter(torch.zeros(_GROUPS, _LABELS, _VALUES))
        self.link, self.ebn0_db, self.batch, self.seed = link, ebn0_db, batch, seed
        self.nearest = np.flatnonzero(np.bitwise_count(turyn.labels()).sum(axis=1) == 8)

    def forward(self) -> Tensor:
        """(groups, labels, values), with a mean power of 1 for each complex symbol."""
        cube = 1 - 2 * (torch.arange(_LABELS)[:, None] >> torch.arange(_VALUES) & 1).to(self.turns)
        points = cube @ torch.matrix_exp(self.turns - self.turns.mT) + _MOVES * self.moves
        points = points - points.mean(dim=1, keepdim=True)
        return points / (2 * points.square().mean()).sqrt()

    def loss(self, step: int) -> Tensor:
        return self.bound(
            stream(self.seed, Purpose.TRAINING, 0, step).integers(4096, size=self.batch)
        )

    def bound(self, messages: Indices) -> Tensor:
        """The log of the union bound, from these messages to their nearest neighbours."""
        points, labels, link = self(), turyn.labels(), self.link
        squares = (points[:, :, None] - points[:, None]).square().reshape(-1, _VALUES)
        own = (np.arange(_GROUPS) * _LABELS + labels[messages, None]) * _LABELS
        pairs = torch.from_numpy(own + labels[messages[:, None] ^ self.nearest]).to(points.device)
        symbols = torch.from_numpy(np.eye(link.n // 2)[_PLACES.ravel() // 2]).to(points)
        distances = squares.index_select(0, pairs.ravel()).reshape(-1, link.n) @ symbols
        if link.channel == "awgn":
            return _awgn_bound(distances / link.noise_variance(self.ebn0_db))
        # Chernoff's bound at high Eb/N0, where the diversity of the nearest words decides.
        fading = (1 + distances / (3.6 * link.noise_variance(self.ebn0_db + 4))).prod(dim=1)
        awgn = _awgn_bound(distances / link.noise_variance(_AWGN_DB))
        return torch.log(torch.sum(1 / fading)) + _AWGN_WEIGHT * awgn

    def export(self) -> tuple[Network, Network]:
        """The encoder and the decoder."""
        points, link = to_numpy(self()), self.link
        codebook = np.empty((len(turyn.labels()), link.n))
        codebook[:, _PLACES] = points[np.arange(_GROUPS), turyn.labels()]
        nodes: list[Node] = []
        variance = link.noise_variance(self.ebn0_db)
        for own, places in zip(points, _PLACES, strict=True):
            weights, bias = 2 * own.T, -np.square(own).sum(axis=1)
            if link.csi:  # each value's energy counts by its symbol's gain
                weights, bias = np.vstack([weights, -np.square(own.T)]), 0 * bias
                places = np.append(places, link.n + places // 2)
            nodes += [Gather.of(places, sources=(0,)), _linear(weights / variance, bias / variance)]
        groups, labels = np.divmod(np.arange(_GROUPS * _LABELS), _LABELS)
        nodes.append(Gather.of(labels, 0, groups, sources=range(2, 2 * _GROUPS + 1, 2)))
        reach = np.tile([-4.0, 4.0], (link.decoder_inputs, 1))
        decoder = Network(link.decoder_inputs, (*nodes, Trellis(_paths())), domain=reach)
        return Network(len(codebook), (_linear(codebook, np.zeros(link.n)),)), decoder


def _awgn_bound(distances: Tensor) -> Tensor:
    return torch.erfc((distances.sum(dim=1) / 4).sqrt()).sum().log()


def _linear(weights: Float64, bias: Float64) -> Edges:
    return Edges(len(weights), bias, (Features.base(ACTIVATIONS["identity"], weights),))


def _paths() -> Paths:
    """A section for each octet, and a copy for each of the second Hamming code's words."""
    labels, states = turyn.labels(), 1 << turyn.STATE_BITS
    octets = np.array(turyn.GROUPS)[:, 0] // 8
    # A message has four bits for the first octet, four for the second, one for the third and three
    # for the copy. The lowest three of each four are the state after that octet.
    sections = [
        [(0, u % states, 0, u, u) for u in range(16)],
        [(1, v % states, a, v << 4, a | v << 4) for v in range(16) for a in range(states)],
        [(2, 0, b, w << 8, b << 4 | w << 8) for w in range(2) for b in range(states)],
    ]
    table = np.array(sorted(itertools.chain(*sections)))
    groups = np.array([np.flatnonzero(octets == section) for section in table[:, 0]])
    slots = _LABELS * groups + labels[table[:, 4:], groups]
    copy_labels = np.arange(8) << 9
    columns = np.arange(_GROUPS * _LABELS) ^ labels[copy_labels].repeat(_LABELS, axis=1)
    return Paths(table[:, :4], slots, np.zeros(len(table)), columns, copy_labels)
