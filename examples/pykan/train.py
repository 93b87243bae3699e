"""Trains the checkpoint in this folder with pykan's defaults, and saves pairs to verify it with."""

from pathlib import Path

import kan
import numpy as np
import torch


def target(x):
    return torch.exp(torch.sin(torch.pi * x[:, :1]) + x[:, 1:] ** 2)


here = Path(__file__).parent
model = kan.KAN([2, 5, 1], grid=5, k=3, seed=0, auto_save=False)
dataset = kan.create_dataset(target, n_var=2)
model.fit(dataset, steps=50)
x = dataset["test_input"][:200]
np.savez(here / "pairs.npz", x=x.numpy(), y=model(x).detach().numpy())
model.saveckpt(str(here / "surface"))
