"""A network together with its task and where it came from."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kan2c.errors import Kan2cError, printable, require
from kan2c.ir.layers import Network
from kan2c.radio.links import Link
from kan2c.support.arrays import Float64
from kan2c.support.limits import check_shape
from kan2c.support.options import ImportOptions


@dataclass(frozen=True)
class Detector:
    """The network maps a window of samples, oldest first, to log P(bit 0) / P(bit 1)."""

    delay: int  # samples from the decided one to the newest


@dataclass(frozen=True)
class Classifier:
    """The answer is the first of the network's largest outputs."""


@dataclass(frozen=True)
class Autoencoder(Classifier):
    encoder: Network  # takes a one-hot message

    @functools.cached_property
    def codebook(self) -> Float64:
        """(messages, n), scaled to a mean power of 1 for each complex symbol."""
        codewords = self.encoder.evaluate_one_hot()
        power = 2 * np.mean(codewords**2)
        require(0 < power < np.inf, "the encoder gives no finite, non-zero codewords.")
        return np.asarray(codewords / np.sqrt(power))


Task = Detector | Classifier | None


@dataclass(frozen=True)
class Model:
    network: Network  # an autoencoder's decoder
    library: str
    source: str = "model"  # a file's or a class's name, never a path
    from_file: bool = False
    options: ImportOptions = field(default_factory=ImportOptions)
    assumptions: tuple[str, ...] = ()  # what the source did not say, with the option for each
    task: Task = None
    link: Link | None = None  # the channel that it was trained for
    operating_point_db: float | None = None  # the Eb/N0 at which it is judged
    recipe: dict[str, Any] = field(default_factory=dict)  # how it was made, as JSON values
    example: Float64 | None = field(default=None, compare=False, repr=False)  # real input rows
    checked_against: str | None = (
        None  # the user's outputs or live module, that it was found to give
    )
    doubts: tuple[str, ...] = ()  # why it may not be used until it has been checked

    def __post_init__(self) -> None:
        for network in self.networks.values():
            check_shape(network.shape)
        inputs, outputs = self.network.inputs, self.network.outputs
        is_centred = self.task == Detector(inputs // 2)
        require(is_centred or not self.network.staged, "stages decide the middle of their window.")
        if isinstance(self.task, Detector):
            require(outputs == 1, f"a detector has one output, and this model has {outputs}.")
            require(0 <= self.task.delay < inputs, f"the delay must be from 0 to {inputs - 1}.")
        elif self.task:
            require(outputs > 1, "a classifier has an output for each class, and this has one.")

    def require_trust(self) -> None:
        if self.doubts:
            raise Kan2cError(
                f"{printable(self.source)} may compute something else than its tensors show: "
                f"{'; '.join(self.doubts)}.",
                "Give --data with inputs x and the model's own outputs y, and kan2c will check it. "
                "Or pass the live module to kan2c.compile.",
            )

    @property
    def networks(self) -> dict[str, Network]:
        if isinstance(self.task, Autoencoder):
            return {"encoder": self.task.encoder, "decoder": self.network}
        return {"network": self.network}

    def with_networks(self, networks: dict[str, Network]) -> Model:
        if "encoder" in networks:
            return replace(self, network=networks["decoder"], task=Autoencoder(networks["encoder"]))
        return replace(self, network=networks["network"])

    @property
    def task_name(self) -> str:
        return type(self.task).__name__.lower() if self.task else "values"
