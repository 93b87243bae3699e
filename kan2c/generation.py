"""From a model to the text of its files."""

import json
import math
from dataclasses import asdict
from typing import Any

import numpy as np

from kan2c.backends.c_source import CSource
from kan2c.backends.numpy_source import numpy_source
from kan2c.backends.rendering import inert
from kan2c.compiled import constants_digest, load_module
from kan2c.compiler.lower import lower
from kan2c.compiler.program import Program
from kan2c.compiler.tasks import wrap
from kan2c.measure.accuracy import measure_error, probe_sets
from kan2c.model import Detector, Model
from kan2c.network.layers import Edges
from kan2c.network.probes import input_range
from kan2c.output import GENERATOR
from kan2c.radio.links import link_to_plain

_SELF_TEST_VALUES = 256  # inputs and outputs together; they go on the stack


def describe(model: Model, program: Program, c_source: CSource) -> dict[str, Any]:
    """What `inspect` gives, and report.json starts from."""
    network = model.network
    operations = program.operations()
    return {
        "source": model.source,
        "library": model.library,
        "task": model.task_name,
        **({"delay": model.task.delay} if isinstance(model.task, Detector) else {}),
        "channel": link_to_plain(model.link),
        "operating_point_db": model.operating_point_db,
        "recipe": model.recipe,
        "shape": network.shape,
        "inputs": network.inputs,
        "outputs": network.outputs,
        "layers": [
            {"inputs": layer.inputs, "outputs": layer.outputs, "form": layer.describe()}
            | ({"edges": int(layer.present().sum())} if isinstance(layer, Edges) else {})
            for layer in network.layers
        ],
        "assumptions": list(model.assumptions),
        "options": model.options,
        "precision": "float32",
        "target": "host",
        "operations": operations.total(),
        "operations_by_kind": dict(sorted(operations.items())),
        "stored_pieces": program.stored_pieces,
        **asdict(c_source.memory()),
        "input_range": np.column_stack(input_range(network)).tolist(),
    }


def generate(model: Model, name: str) -> dict[str, bytes]:
    """File names and their contents: the same for the same model and name."""
    network = model.network
    program, wrapper = lower(network), wrap(model.task)
    c_source = CSource(program, wrapper, name)
    c_text, python_text = c_source.source(), numpy_source(program, wrapper)
    run = load_module(name, python_text).run

    rows = int(np.clip(2**18 // max(network.shape), 64, 512))
    sets = probe_sets(network, rows, seed=0)
    errors = {kind: measure_error(network, x, run(x), limit) for kind, (x, limit) in sets.items()}
    golden_rows = int(np.clip(_SELF_TEST_VALUES // (network.inputs + network.outputs), 3, 35))
    golden = np.stack([x for x, _ in sets.values()], axis=1).reshape(-1, network.inputs)[
        :golden_rows
    ]

    report = {
        "generator": GENERATOR,
        "name": name,
        **describe(model, program, c_source),
        "error": {
            # JSON has no infinity, and the last digits depend on the machine's BLAS and libm.
            kind: asdict(error)
            | {"largest": float(f"{error.largest:.1e}") if math.isfinite(error.largest) else None}
            for kind, error in errors.items()
        },
        "constants_sha256": constants_digest(c_text, python_text),
    }
    texts = {
        f"{name}.h": c_source.header(),
        f"{name}.c": c_text,
        f"{name}_test.c": c_source.self_test(golden, run(golden)),
        f"{name}.py": python_text,
    }
    files = {file: _banner(file, report) + text for file, text in texts.items()}
    files["report.json"] = json.dumps(report, indent=2) + "\n"
    return {file: text.encode("ascii") for file, text in files.items()}


def _banner(file: str, report: dict[str, Any]) -> str:
    lines = [
        f"{file}: {report['generator']}. Regenerate instead of editing.",
        "",
        f"Model    {inert(report['source'])}, {report['library']} {report['shape']}",
        *(
            f"Assumed  {inert(assumption.replace(':', ','))}"
            for assumption in report["assumptions"]
        ),
        f"Cost     {report['operations']} float32 operations a row",
        f"Memory   {report['flash_bytes']} bytes of constants, {report['ram_bytes']} of stack "
        "buffers, no heap",
    ]
    if file.endswith(".py"):
        return "".join(f"# {line}".rstrip() + "\n" for line in lines)
    return "/* " + "\n".join(f" * {line}".rstrip() for line in lines)[3:] + "\n */\n"
