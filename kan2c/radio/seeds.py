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


def level_key(ebn0_db: float) -> int:
    """An Eb/N0 as part of a place, so that its noise does not depend on the other levels."""
    return round(1000 * ebn0_db) % 2**32
