"""Spreads a random codebook by minimising the union bound on its block error rate."""

import torch
from torch import Tensor, nn

from kan2c.radio.blocks import BlockLink
from kan2c.radio.seeds import Purpose, stream

_PAIRS_PER_STEP = 1 << 23
_PAIRS_PER_TILE = 1 << 18


def normalised(codewords: Tensor) -> Tensor:
    """With no mean, and a mean power of 1 for each complex symbol."""
    centred = codewords - codewords.mean(dim=0)
    return centred / (2 * centred.square().mean()).sqrt()


class Codebook(nn.Module):
    def __init__(self, link: BlockLink, ebn0_db: float, seed: int) -> None:
        super().__init__()
        # Large codes lose nothing by holding each word's negative, and have half the pairs.
        self.antipodal = link.k >= 8
        self.free = nn.Parameter(torch.randn(2**link.k >> self.antipodal, link.n) / 2**0.5)
        # Q(d / 2 sigma) falls a little faster than exp(-d^2 / 4 N0) where errors happen.
        self.sharpness = 1 / (3.5 * link.noise_variance(ebn0_db))
        self.seed = seed

    def forward(self) -> Tensor:
        return normalised(torch.cat([self.free, -self.free]) if self.antipodal else self.free)

    def loss(self, step: int) -> Tensor:
        """The log of the mean of sum exp(-sharpness d^2), over some of the words."""
        words = self()
        order = stream(self.seed, Purpose.TRAINING, 0, step).permutation(len(self.free))
        chosen = torch.from_numpy(order[: _PAIRS_PER_STEP // len(words)]).to(words.device)
        value, gradient = self._bound(words.detach(), chosen)
        return value + (gradient * (words - words.detach())).sum()

    def _bound(self, words: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """The value and its gradient by hand, in tiles that fit in the cache: several times faster."""
        ones, energies = torch.ones_like(words[:, :1]), words.square().sum(dim=1, keepdim=True)
        left = torch.cat([words, energies, ones], dim=1)
        right = self.sharpness * torch.cat([2 * words, -ones, -energies], dim=1)
        with_ones = torch.cat([words, ones], dim=1)
        tile = len(chosen) if words.is_cuda else max(16, _PAIRS_PER_TILE // len(words))
        pulls, shift = torch.zeros_like(with_ones), None
        for rows in chosen.split(tile):
            exponents = left[rows] @ right.T
            exponents[torch.arange(len(rows)), rows] = -torch.inf
            shift = exponents.max() if shift is None else shift
            weights = exponents.sub_(shift).clamp_(-60, 60).exp_()
            pulls[rows] += weights @ with_ones
            pulls.addmm_(weights.T, with_ones[rows])
        total = pulls[:, -1].sum() / 2
        gradient = 2 * self.sharpness * (pulls[:, :-1] - pulls[:, -1:] * words) / total
        return (total / len(chosen)).log() + shift, gradient
