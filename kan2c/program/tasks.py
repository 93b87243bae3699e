"""What a program is wrapped in: a sliding window, an argmax, an encoder's table."""

from dataclasses import dataclass

import numpy as np

from kan2c.ir.model import Autoencoder, Detector, Task
from kan2c.program.program import Program


@dataclass(frozen=True, eq=False)
class Wrapper:
    template: str  # "detector", "stream" or "classifier"
    task: Task
    codebook: np.ndarray | None  # a one-hot encoder, of any depth, is exactly this table


def wrap(task: Task, program: Program) -> Wrapper | None:
    if task is None:
        return None
    if isinstance(task, Detector):
        return Wrapper("stream" if program.streams else "detector", task, None)
    codebook = task.codebook if isinstance(task, Autoencoder) else None
    if codebook is not None:
        codebook = np.rint(codebook / program.reads.scale) if program.reads else codebook
        codebook = codebook.astype(program.precision)
    return Wrapper("classifier", task, codebook)
