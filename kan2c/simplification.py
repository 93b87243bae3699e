"""The public functions that prune a model or turn it into formulas."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import sympy

from kan2c.budget import samples
from kan2c.checkpoints.files import locate
from kan2c.checkpoints.loading import Source, load
from kan2c.checkpoints.model_file import save
from kan2c.errors import require
from kan2c.measure.data import Rows, read_inputs
from kan2c.model import Model
from kan2c.network.formula_text import equations, expression
from kan2c.options import ImportOptions
from kan2c.output import GENERATOR, PathLike, check_writable, write_file
from kan2c.radio.seeds import Purpose
from kan2c.symbolic.library import Entry, make_library
from kan2c.symbolic.pruning import Pruned, prune_model
from kan2c.symbolic.regression import WEIGHT, Regressed, regress_model
from kan2c.symbolic.score import EPSILON
from kan2c.training.formula_tuning import Tuner


def prune(
    model: Source,
    output: PathLike | None = None,
    *,
    data: Rows | None = None,
    threshold: float | None = None,
    budget: float | None = None,
    force: bool = False,
    **options: Unpack[ImportOptions],
) -> Pruned:
    """Remove small edges and idle neurons, and save the result's `model` to `output` if given.

    The threshold, by default the paper's, is lowered until the budget holds, unless `force`.
    """
    loaded = _load_for(model, output, options)
    result = prune_model(loaded, read_inputs(data, loaded), threshold, budget, force)
    record = {"thresholds": result.thresholds, "measured": result.outcome.text}
    return replace(result, model=_finish(result.model, output, "prune", record))


def symbolise(
    model: Source,
    output: PathLike | None = None,
    *,
    data: Rows | None = None,
    weight: float = WEIGHT,
    epsilon: float = EPSILON,
    functions: Sequence[Entry] | None = None,
    extra_functions: Sequence[Entry] = (),
    budget: float | None = None,
    force: bool = False,
    **options: Unpack[ImportOptions],
) -> Regressed:
    """Give each edge the formula with the best R^2 + weight / Q, and fine-tune the result.

    Edges keep their spline where the budget needs it, unless `force`. `functions` replaces the
    library and `extra_functions` extends it, with pykan's names or expressions in one symbol.
    """
    library = make_library(functions, extra_functions)
    loaded = _load_for(model, output, options)
    rows = read_inputs(data, loaded)
    count = min(2**17, 2**23 // loaded.network.inputs)
    tune = Tuner(loaded, samples.draw(loaded, count, rows, Purpose.FITTING, 1))
    result = regress_model(loaded, rows, library, weight, epsilon, budget, force, tune)
    record = {"lambda": weight, "epsilon": epsilon, "measured": result.outcome.text}
    return replace(result, model=_finish(result.model, output, "symbolic", record))


def formula(model: Source, output: int = 0, held: bool = False) -> sympy.Expr:
    """One output, of the decoder in an autoencoder, as an expression in x0, x1, ...

    A spline edge appears as an undefined function. With `held`, each curved formula shows the
    Min and Max that keep it within its fitted interval.
    """
    network = _with_edges(load(model)).network
    require(0 <= output < network.outputs, f"the model has outputs 0 to {network.outputs - 1}.")
    return expression(network, output, held)


def formula_lines(model: Model, latex: bool = False) -> list[str]:
    """An equation for each value of each layer. An encoder maps a one-hot m to symbols s."""
    return [
        line
        for part, network in model.networks.items()
        for line in equations(network, latex, "ms" if part == "encoder" else "xy")
    ]


def write_formulas(model: Model, path: Path, latex: bool) -> None:
    lines = formula_lines(model, latex)
    note = f"{GENERATOR}. A curved formula keeps its last value beyond its fitted interval."
    lines = [f"% {note}", *(rf"\[ {line} \]" for line in lines)] if latex else [f"# {note}", *lines]
    write_file(path, "\n".join([*lines, ""]).encode())


def _with_edges(model: Model) -> Model:
    require(
        not model.network.staged, "a staged model's edges share their curves; compile it as it is."
    )
    return model


def _load_for(model: Source, output: PathLike | None, options: ImportOptions) -> Model:
    loaded = _with_edges(load(model, **options))
    if output is not None:
        if isinstance(model, str | os.PathLike) and Path(output).exists():
            is_input = Path(output).samefile(locate(Path(model))[0])
            require(not is_input, "the output would replace the input; give it another name.")
        check_writable(Path(output))
    return loaded


def _finish(model: Model, output: PathLike | None, step: str, record: dict[str, Any]) -> Model:
    model = replace(model, recipe=model.recipe | {step: record}, options={})
    if output is not None:
        save(model, output)
    return model
