"""A model lowered to a program, and the facts about it that `inspect` and report.json give."""

from dataclasses import asdict
from typing import Any

import numpy as np

from kan2c.backends.c_source import CSource
from kan2c.compiler.lower import lower
from kan2c.compiler.program import Sum
from kan2c.compiler.tasks import wrap
from kan2c.errors import require
from kan2c.model import Detector, Model
from kan2c.network.layers import Edges, Layer
from kan2c.network.probes import input_range
from kan2c.radio.links import link_to_plain
from kan2c.symbolic.piecewise import to_pieces
from kan2c.symbolic.score import LayerScore, Scoring, score_layers


class Compilation:
    """`lowered` is what the program computes up to rounding: the model, or its linear pieces."""

    def __init__(self, model: Model, name: str, lowering: str, scoring: Scoring) -> None:
        require(lowering in ("auto", "score"), "the lowering must be auto or score.")
        self.model, self.name, self.lowering, self.scoring = model, name, lowering, scoring
        self.scores = score_layers(model, scoring)
        self.lowered = to_pieces(model, self.scores) if lowering == "score" else model
        self.program = lower(self.lowered.network, literal=lowering == "score")
        self.wrapper = wrap(self.lowered.task)
        self.c_source = CSource(self.program, self.wrapper, name)

    def facts(self) -> dict[str, Any]:
        model, operations = self.model, self.program.operations()
        scores = {(score.part, score.number): score for score in self.scores}
        layers = [
            self._layer_facts(part, number, layer, scores.get((part, number)))
            for part, network in model.networks.items()
            for number, layer in enumerate(network.layers)
        ]
        return {
            "source": model.source,
            "library": model.library,
            "task": model.task_name,
            **({"delay": model.task.delay} if isinstance(model.task, Detector) else {}),
            "channel": link_to_plain(model.link),
            "channel_name": model.link and str(model.link),
            "operating_point_db": model.operating_point_db,
            "recipe": model.recipe,
            "shape": model.network.shape,
            "inputs": model.network.inputs,
            "outputs": model.network.outputs,
            "layers": layers,
            "assumptions": list(model.assumptions),
            "options": model.options,
            "precision": "float32",
            "target": "host",
            "lowering": self.lowering,
            "epsilon": self.scoring.epsilon,
            "nonlinearity_score": sum(score.total for score in self.scores),
            "stored_pieces": sum(layer["stored_pieces"] for layer in layers),
            "multiply_adds": sum(layer["multiply_adds"] for layer in layers),
            "operations": operations.total(),
            "operations_by_kind": dict(sorted(operations.items())),
            **asdict(self.c_source.memory()),
            "input_range": np.column_stack(input_range(model.network)).tolist(),
        }

    def _layer_facts(
        self, part: str, number: int, layer: Layer, score: LayerScore | None
    ) -> dict[str, Any]:
        kernels = [] if part == "encoder" else self.program.kernels_of(number)
        stored = sum(kernel.stored_pieces for kernel in kernels)
        if part != "encoder":
            stored += score.activations if score else 0
        elif self.lowering == "score":  # these pieces were summed into the table
            stored = score.total if score else 0
        elif number == 0:
            stored = layer.inputs * self.model.network.inputs
        facts = {
            "part": part,
            "inputs": layer.inputs,
            "outputs": layer.outputs,
            "form": layer.describe(),
            "nonlinearity_score": score.total if score else 0,
            "stored_pieces": stored,
            "multiply_adds": sum(
                k.operations()["multiplies"] for k in kernels if isinstance(k, Sum)
            ),
            "operations": sum(kernel.operations().total() for kernel in kernels),
        }
        if isinstance(layer, Edges):
            facts["edges"] = int(layer.varying().sum())
        if self.lowering == "score" and score and score.bounds is not None:
            facts["ranges"] = score.bounds.tolist()
        return facts
