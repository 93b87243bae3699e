"""A training run: stages of Adam steps that resume where they were interrupted."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from kan2c.checkpoints.files import read_weights
from kan2c.checkpoints.model_file import save, save_plain
from kan2c.errors import Kan2cError, printable
from kan2c.model import Model
from kan2c.output import GENERATOR, check_writable

SAVE_EVERY_S = 10.0
_VALIDATIONS = 10


@dataclass(frozen=True)
class Stage:
    """`loss(step)` draws its randomness from the step alone, so resuming changes nothing."""

    name: str
    module: nn.Module
    loss: Callable[[int], Tensor]
    steps: int
    learning_rate: float
    decay: bool  # by a cosine, to zero
    validate: Callable[[], float] | None = None  # if given, the best state is the one kept


class Run:
    def __init__(self, output: Path | None, settings: dict[str, Any], progress: bool) -> None:
        self._output, self._progress = output, progress
        self._file = output and output.with_name(output.name + ".resume")
        self._state: dict[str, Any] = {"generator": GENERATOR, "settings": settings, "stages": {}}
        if output and self._file:
            check_writable(output)
            check_writable(self._file)
            if self._file.exists():
                self._state = self._resumed(self._file, settings)
        self._saved_at = time.monotonic()

    @staticmethod
    def _resumed(file: Path, settings: dict[str, Any]) -> dict[str, Any]:
        label, remedy = printable(file, 500), "Delete it to start again."
        try:
            state = read_weights(file)
        except Kan2cError as error:
            raise Kan2cError(f"{label} is damaged.", remedy) from error
        if not isinstance(state, dict) or state.get("settings") != settings:
            raise Kan2cError(
                f"{label} holds an interrupted run with other settings.",
                f"Repeat that command to finish it, or choose another output. {remedy}",
            )
        return state

    def optimise(self, stage: Stage) -> None:
        """Leave `stage.module` trained."""
        module = stage.module
        optimiser = torch.optim.Adam(module.parameters(), stage.learning_rate, fused=True)
        saved = self._state["stages"].setdefault(stage.name, {"step": 0, "best": None})
        if "module" in saved:
            module.load_state_dict(saved["module"])
        if "optimiser" in saved:
            optimiser.load_state_dict(saved["optimiser"])
        if saved.get("done"):
            return
        steps = range(saved["step"], stage.steps)
        bar = tqdm(steps, stage.name, stage.steps, initial=steps.start, disable=not self._progress)
        for step in bar:
            if step % math.ceil(stage.steps / _VALIDATIONS) == 0:
                self._keep_best(stage, saved)
            if stage.decay:
                share = (1 + math.cos(math.pi * step / stage.steps)) / 2
                optimiser.param_groups[0]["lr"] = stage.learning_rate * share
            optimiser.zero_grad()
            loss = stage.loss(step)
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            if step % 50 == 0 or step == stage.steps - 1:
                if not math.isfinite(value := loss.item()):
                    raise Kan2cError(f"training diverged at step {step}.", "Lower --learning-rate.")
                bar.set_postfix(loss=f"{value:.4g}", refresh=False)
            if self._file and time.monotonic() - self._saved_at > SAVE_EVERY_S:
                saved |= {"step": step + 1, "module": module.state_dict()}
                saved["optimiser"] = optimiser.state_dict()
                save_plain(self._state, self._file)
                self._saved_at = time.monotonic()
        self._keep_best(stage, saved)
        if saved["best"]:
            module.load_state_dict(saved["best"]["module"])
        saved.clear()
        saved |= {"done": True, "module": copy.deepcopy(module.state_dict())}

    @staticmethod
    def _keep_best(stage: Stage, saved: dict[str, Any]) -> None:
        if not stage.validate:
            return
        with torch.no_grad():
            score = stage.validate()
        if not saved["best"] or score < saved["best"]["score"]:
            saved["best"] = {"score": score, "module": copy.deepcopy(stage.module.state_dict())}

    def finish(self, model: Model) -> Model:
        if self._output and self._file:
            save(model, self._output)
            self._file.unlink(missing_ok=True)
        return model
