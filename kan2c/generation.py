"""From a model to the text of its files."""

import json
import math
from dataclasses import asdict
from typing import Any

import numpy as np

from kan2c.backends.numpy_source import numpy_source
from kan2c.backends.rendering import inert, render
from kan2c.budget.judges import make_judge
from kan2c.compilation import Compilation
from kan2c.compiled import constants_digest, load_module
from kan2c.measure.accuracy import Error, integer_probes, measure_error, probe_sets
from kan2c.output import GENERATOR

CMAKE_FILE = "CMakeLists.txt"
_SELF_TEST_VALUES = 256  # inputs and outputs together; they go on the stack


def generate(compilation: Compilation) -> dict[str, bytes]:
    """File names and their contents: the same for the same model and name."""
    name, c_source, network = compilation.name, compilation.c_source, compilation.model.network
    c_text, python_text = c_source.source(), numpy_source(compilation.program, compilation.wrapper)
    module = load_module(name, python_text)

    outputs, tested = (1, module.decode) if c_source.fuses_argmax else (network.outputs, module.run)
    golden_rows = int(np.clip(_SELF_TEST_VALUES // (network.inputs + outputs), 3, 35))
    if choice := compilation.choice:
        error = {"budget_used": round(choice.outcome.cost, 2), "measured": choice.outcome.text}
        probes = integer_probes(compilation.program.precision, network.inputs, golden_rows, seed=0)
    else:
        rows = int(np.clip(2**18 // max(network.shape), 64, 512))
        sets = probe_sets(network, rows, seed=0)
        error = {
            kind: _plain(measure_error(compilation.lowered.network, x, module.run(x), limit))
            for kind, (x, limit) in sets.items()
        }
        probes = [x for x, _ in sets.values()]
    golden = np.stack(probes, axis=1).reshape(-1, network.inputs)[:golden_rows]

    report = {
        "generator": GENERATOR,
        "name": name,
        **compilation.facts(),
        "error": error,
        "constants_sha256": constants_digest(c_text, python_text),
    }
    if compilation.lowering == "score":
        judge = make_judge(compilation.model, compilation.scoring.data, None)
        report["lowering_error"] = judge(compilation.lowered).text
    texts = {
        f"{name}.h": c_source.header(),
        f"{name}.c": c_text,
        f"{name}_test.c": c_source.self_test(golden, tested(golden)),
        f"{name}.py": python_text,
    }
    files = {file: _banner(file, report) + text for file, text in texts.items()}
    cmake = render(f"c/{CMAKE_FILE}", name=name)
    files[CMAKE_FILE] = f"# {GENERATOR}. Regenerate instead of editing.\n{cmake}"
    files["report.json"] = json.dumps(report, indent=2) + "\n"
    return {file: text.encode("ascii") for file, text in files.items()}


def _plain(error: Error) -> dict[str, Any]:
    """JSON has no infinity, and the last digits depend on the machine's BLAS and libm."""
    largest = float(f"{error.largest:.1e}") if math.isfinite(error.largest) else None
    return asdict(error) | {"largest": largest}


def _banner(file: str, report: dict[str, Any]) -> str:
    lines = [
        f"{file}: {report['generator']}. Regenerate instead of editing.",
        "",
        f"Model    {inert(report['source'])}, {report['library']} {report['shape']}",
        *(
            f"Assumed  {inert(assumption.replace(':', ','))}"
            for assumption in report["assumptions"]
        ),
        *([f"Error    {report['error']['measured']}"] if "budget" in report else []),
        f"Cost     {report['operations']} operations a row, in {report['precision']}",
        f"Target   {report['target']}",
        f"Memory   {report['table_bytes']} bytes of tables, {report['ram_bytes']} of state, "
        f"about {report['stack_bytes']} of stack, no heap",
    ]
    if file.endswith(".py"):
        return "".join(f"# {line}".rstrip() + "\n" for line in lines)
    return "/* " + "\n".join(f" * {line}".rstrip() for line in lines)[3:] + "\n */\n"
