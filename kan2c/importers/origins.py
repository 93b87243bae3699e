"""Records what made a model file, so that only the same work replaces it unasked."""

import contextlib
import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

from kan2c.errors import Kan2cError, printable
from kan2c.importers import files, model_file
from kan2c.ir.model import Model
from kan2c.support.output import check_writable


@dataclass(frozen=True)
class Origin:
    command: str
    input_sha256: str  # of a model, or of the settings of a training run

    @classmethod
    def of_model(cls, command: str, model: Model) -> Origin:
        plain, digest = model_file.to_plain(model), hashlib.sha256()
        digest.update(repr([plain[key] for key in ("networks", "task", "channel")]).encode())
        for tensor in plain["tensors"].values():
            digest.update(tensor.numpy())
        return cls(command, digest.hexdigest())

    @classmethod
    def of_settings(cls, command: str, settings: dict[str, object]) -> Origin:
        return cls(command, hashlib.sha256(repr(settings).encode()).hexdigest())

    def check_output(self, path: Path, overwrite: bool) -> None:
        check_writable(path, model_file.MODEL_FILE)
        if overwrite or not path.exists():
            return
        with contextlib.suppress(Kan2cError, LookupError, TypeError):
            if files.read_weights(path)["recipe"]["origin"] == vars(self):
                return
        raise Kan2cError(
            f"{printable(path, 500)} exists, and `{self.command}` did not make it from this input.",
            "Name another file, or give --overwrite.",
        )

    def stamped(self, model: Model) -> Model:
        return replace(model, recipe=model.recipe | {"origin": dict(vars(self))})
