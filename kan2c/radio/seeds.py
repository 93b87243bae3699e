"""Independent random streams, so that no measurement reuses what training saw."""

import enum

import numpy as np


class Purpose(enum.IntEnum):
    TRAINING = 0
    VALIDATION = 1
    MEASUREMENT = 2
    VERIFICATION = 3
    FITTING = 4
    JUDGING = 5


def stream(seed: int, *place: int) -> np.random.Generator:
    """`place` starts with a `Purpose`."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=place))
