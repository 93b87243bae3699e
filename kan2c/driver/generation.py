"""From a model to the text of its files."""

import json
import math
from dataclasses import asdict
from typing import Any

import numpy as np

from kan2c.backends.c_receiver import receiver_files
from kan2c.backends.numpy_source import numpy_source
from kan2c.backends.rendering import inert
from kan2c.budget.accuracy import (
    DATA_LIMIT,
    Error,
    integer_probes,
    measure_error,
    probe_errors,
    probe_sets,
)
from kan2c.check.budgets import check_on_data
from kan2c.driver.compilation import Compilation
from kan2c.errors import Kan2cError
from kan2c.folders.compiled import FOLDER_FORMAT, REPORT_FILE, load_module
from kan2c.folders.writing import CMAKE_FILE
from kan2c.support.arrays import Float64
from kan2c.support.digests import code_digest, sealed
from kan2c.support.output import GENERATOR
from kan2c.support.templating import render
from kan2c.support.text import shape_text

_REAL_ROWS, _WORST_FLOAT_ERROR = 512, 1e-2
_SELF_TEST_VALUES = 256  # inputs and outputs together; they go on the stack


def generate(
    compilation: Compilation, pairs: tuple[Float64, Float64] | None = None
) -> dict[str, bytes]:
    """File names and their contents: the same for the same model and name.

    The code must hold on `pairs` of inputs and the model's outputs, as `verify` would find.
    """
    name, c_source, network = compilation.name, compilation.c_source, compilation.model.network
    c_text, python_text = c_source.source(), numpy_source(compilation.program)
    module = load_module(name, python_text)

    outputs, tested = (1, module.decode) if c_source.fuses_argmax else (network.outputs, module.run)
    golden_rows = int(np.clip(_SELF_TEST_VALUES // (network.inputs + outputs), 3, 35))
    if choice := compilation.choice:
        error = {"budget_used": round(choice.outcome.cost, 2), "measured": choice.outcome.text}
        probes = integer_probes(compilation.program.precision, network.inputs, golden_rows, seed=0)
    else:
        rows = int(np.clip(2**18 // max(network.shape), 64, 512))
        sets = probe_sets(network, rows, seed=0)
        outputs_of = {kind: module.run(x) for kind, (x, _) in sets.items()}
        errors = probe_errors(compilation.lowered.network, sets, outputs_of)
        error = {kind: _plain(each) for kind, each in errors.items()}
        _refuse_lost_digits(compilation, module, errors["on_grid"])
        probes = [x for x, _ in sets.values()]
    golden = np.stack(probes, axis=1).reshape(-1, network.inputs)[:golden_rows]

    texts = {f"{name}.h": c_source.header(), f"{name}.c": c_text, f"{name}.py": python_text}
    if compilation.program.receiver:
        texts |= receiver_files(compilation.program, name, compilation.settings.target)
    report = {
        "generator": GENERATOR,
        "name": name,
        "format": FOLDER_FORMAT,
        **compilation.facts(),
        "error": error,
        "constants_sha256": code_digest(texts),
    }
    if pairs and not compilation.pieced:
        check = check_on_data(compilation.model, report, module, *pairs)
        remedy = "Calibrate on rows like these, or use --precision float32." * bool(choice)
        if not check.passed:
            raise Kan2cError(f"the code fails the check '{check.name}': {check.detail}.", remedy)
    texts[f"{name}_test.c"] = c_source.self_test(golden, tested(golden))
    files = {file: _banner(file, report) + text for file, text in texts.items()}
    cmake = render(
        f"c/{CMAKE_FILE}", name=name, sources=sorted(f for f in files if f.endswith(".c"))
    )
    files[CMAKE_FILE] = f"# {GENERATOR}. Regenerate instead of editing.\n{cmake}"
    files[REPORT_FILE] = json.dumps(sealed(report), indent=2) + "\n"
    return {file: text.encode("ascii") for file, text in files.items()}


def _refuse_lost_digits(compilation: Compilation, module: Any, on_grid: Error) -> None:
    """Judged on real rows where there are any, since they may lie far from the grid."""
    inputs, error, where = compilation.inputs, on_grid, "on its grid"
    if inputs.rows is not None:
        x, where = inputs.sample[:_REAL_ROWS].astype(np.float32), "on real inputs"
        error = measure_error(compilation.lowered.network, x, module.run(x), DATA_LIMIT)
    if error.largest > _WORST_FLOAT_ERROR:
        raise Kan2cError(
            f"float32 cannot hold this model: {where}, the error is {error}.",
            "Its weights cancel, or magnify rounding."
            + " If real inputs lie elsewhere, give them with --calibrate." * (inputs.rows is None),
        )


def _plain(error: Error) -> dict[str, Any]:
    """JSON has no infinity, and the last digits depend on the machine's BLAS and libm."""
    largest = float(f"{error.largest:.1e}") if math.isfinite(error.largest) else None
    return asdict(error) | {"largest": largest}


def _banner(file: str, report: dict[str, Any]) -> str:
    lines = [
        f"{file}: {report['generator']}. Regenerate instead of editing.",
        "",
        f"Model    {inert(report['source'])}, {report['library']} {shape_text(report['shape'])}",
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
