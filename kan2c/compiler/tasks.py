"""What a program is wrapped in: a sliding window, an argmax, an encoder's table."""

from dataclasses import dataclass

import numpy as np

from kan2c.arrays import Float32
from kan2c.model import Autoencoder, Detector, Task


@dataclass(frozen=True, eq=False)
class Wrapper:
    template: str  # "detector" or "classifier"
    task: Task
    codebook: Float32 | None  # a one-hot encoder, of any depth, is exactly this table


def wrap(task: Task) -> Wrapper | None:
    if task is None:
        return None
    codebook = task.codebook().astype(np.float32) if isinstance(task, Autoencoder) else None
    return Wrapper("detector" if isinstance(task, Detector) else "classifier", task, codebook)
