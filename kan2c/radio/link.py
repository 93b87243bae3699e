"""What every link provides: its channel, its baselines and its operating point."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from kan2c.radio.modulation import Modulation
from kan2c.support.arrays import Bits, Float32, Float64


class Modem(NamedTuple):
    """What a link must know of the system at its ends."""

    window: int = 1  # samples that a decision sees
    delay: int = 0
    codebook: np.ndarray | None = None


class Trials(NamedTuple):
    """The mean of weight * wrong estimates the error rate."""

    truth: np.ndarray  # bits or messages
    weights: Float64
    heard: Callable[[np.ndarray | None], Float32]  # a model's input rows, for its codebook


@dataclass(frozen=True)
class System(ABC):
    """What `ber` measures: a baseline, or compiled code. It is picklable."""

    link: Link

    @property
    def chunk(self) -> int:
        return self.link.chunk

    def modem(self) -> Modem:
        return Modem()

    @abstractmethod
    def decide(self, signal: Float32, ebn0_db: float) -> np.ndarray: ...

    @property
    def adapts(self) -> bool:
        """Whether it learns the link from pilots, and so takes bursts through `receive`."""
        return False

    def receive(self, samples: np.ndarray, pilots: Bits, modulation: Modulation) -> Bits:
        """Every bit of a burst of complex samples, given its first."""
        raise NotImplementedError


@dataclass(frozen=True)
class Link(ABC):
    """Its fields are its settings, in files and as the options of `ber`."""

    kind: ClassVar[str]
    task: ClassVar[str]  # of the models that run on it
    baselines: ClassVar[str]  # a pattern of their names
    closed_forms: ClassVar[tuple[str, ...]]
    counts_blocks: ClassVar[bool]  # a point stops on block errors, not on bit errors
    chunk: ClassVar[int]  # trials that one seed gives
    most_trials: ClassVar[int]  # by default, for a point

    @property
    @abstractmethod
    def operating_point_db(self) -> float: ...

    @property
    @abstractmethod
    def levels_db(self) -> tuple[float, ...]:
        """The default points of a curve."""

    @property
    @abstractmethod
    def bits(self) -> int:
        """In a trial."""

    @property
    @abstractmethod
    def longest_burst(self) -> int:
        """Of bit errors."""

    @property
    @abstractmethod
    def rivals(self) -> list[str]:
        """The baselines that a report shows."""

    def fits(self, sizes: list[tuple[int, int]]) -> bool:
        """Whether it carries a model whose networks have these inputs and outputs."""
        return True

    def under(self, conditions: Self) -> Self:
        """The link on which a model that was made for this one meets other conditions."""
        return conditions

    @abstractmethod
    def send(
        self, rng: np.random.Generator, ebn0_db: float, count: int, modem: Modem
    ) -> tuple[np.ndarray, Float32]:
        """Random bits or messages, and the signal from which the modem decides each."""

    @abstractmethod
    def tilted(self, rng: np.random.Generator, ebn0_db: float, count: int, modem: Modem) -> Trials:
        """Trials for importance sampling."""

    @abstractmethod
    def errors(
        self, system: System, rng: np.random.Generator, ebn0_db: float, trials: int
    ) -> np.ndarray:
        """Bit errors in each of some independent frames."""

    @abstractmethod
    def baseline(self, name: str) -> System: ...

    @abstractmethod
    def closed_form(self, name: str, ebn0_db: float) -> tuple[str, dict[str, float]]:
        """The channel that it is for, and its `ber` or `bler`."""


def wrapped(samples: np.ndarray, before: int, after: int) -> np.ndarray:
    """One period of an endless signal, with the samples that come before and after it."""
    return np.pad(samples, (before, after), mode="wrap")


def padded_for(samples: np.ndarray, window: int, delay: int) -> np.ndarray:
    """The block wrapped so that its window number i is the one that decides symbol i."""
    return wrapped(samples, window - 1 - delay, delay)
