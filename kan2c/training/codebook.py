"""Spreads a random codebook by minimising the union bound on its block error rate."""

import numpy as np
import torch
from torch import Tensor, nn

from kan2c.radio.blocks import BlockLink
from kan2c.radio.seeds import Purpose, stream

_FREE_BITS = 8
_PAIRS_PER_STEP = 1 << 22


def normalised(codewords: Tensor) -> Tensor:
    """With no mean, and a mean power of 1 for each complex symbol."""
    centred = codewords - codewords.mean(dim=0)
    return centred / (2 * centred.square().mean()).sqrt()


def _sign_group(link: BlockLink, rng: np.random.Generator) -> np.ndarray:
    """The best of some random linear codes, as rows of signs; the first is all ones."""
    bits = max(0, min(link.k - _FREE_BITS, link.n // 4))
    messages = np.arange(2**bits)[:, None] >> np.arange(bits) & 1
    codes = (messages @ rng.integers(2, size=(bits, link.n)) % 2 for _ in range(200))
    return np.asarray(1 - 2 * min(codes, key=lambda code: np.exp(-code.sum(axis=1) * 1.5).sum()))


class Codebook(nn.Module):
    """Free words, each under every pattern of a group of sign changes.

    Words of one orbit have alike neighbours, so only the free ones need their distances. That is
    many times faster, and ends in better codes than moving every word does.
    """

    signs: Tensor

    def __init__(self, link: BlockLink, ebn0_db: float, seed: int) -> None:
        super().__init__()
        signs = _sign_group(link, stream(seed, Purpose.TRAINING, 0))
        self.register_buffer("signs", torch.tensor(signs, dtype=torch.float32))
        self.free = nn.Parameter(torch.randn(2**link.k // len(signs), link.n))
        # Q(d / 2 sigma) falls a little faster than exp(-d^2 / 4 N0) where errors happen.
        self.sharpness = 1 / (3.5 * link.noise_variance(ebn0_db))
        self.link, self.seed = link, seed

    def forward(self) -> Tensor:
        return normalised((self.signs[:, None] * self.free).flatten(0, 1))

    def loss(self, step: int) -> Tensor:
        """The log of the sum of exp(-sharpness d^2), from some free words to all others."""
        words = self()
        chosen = self._chosen(step, _PAIRS_PER_STEP // len(words))
        ones, energies = torch.ones_like(words[:, :1]), words.square().sum(dim=1, keepdim=True)
        left = torch.cat([words, energies, ones], dim=1)[chosen]
        exponents = left @ (self.sharpness * torch.cat([2 * words, -ones, -energies], dim=1)).T
        exponents[torch.arange(len(chosen)), chosen] = -torch.inf
        return torch.logsumexp(exponents, dim=(0, 1))

    def fading_loss(self, ebn0_db: float, step: int) -> Tensor:
        """The same with Chernoff's bound under known gains: a product over the symbols."""
        words = self()
        chosen = self._chosen(step, _PAIRS_PER_STEP // 16 // len(words) + 1)
        symbols = (
            words.unflatten(1, (-1, 2)).transpose(0, 1)
            / (4 * self.link.noise_variance(ebn0_db)) ** 0.5
        )
        ones, energies = (
            torch.ones_like(symbols[..., :1]),
            symbols.square().sum(dim=2, keepdim=True),
        )
        left = torch.cat([symbols, 1 + energies, ones], dim=2)[:, chosen]
        exponents = -(left @ torch.cat([-2 * symbols, ones, energies], dim=2).mT).log().sum(dim=0)
        exponents[torch.arange(len(chosen)), chosen] = -torch.inf
        return torch.logsumexp(exponents, dim=(0, 1))

    def _chosen(self, step: int, count: int) -> Tensor:
        order = stream(self.seed, Purpose.TRAINING, 0, step).permutation(len(self.free))
        return torch.from_numpy(order[:count]).to(self.free.device)
