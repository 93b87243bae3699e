"""The public functions that start from a model."""

import os
from pathlib import Path
from typing import Any, Unpack

from kan2c.backends.c_source import CSource
from kan2c.checkpoints.loading import Source, load
from kan2c.compiled import Compiled
from kan2c.compiler.lower import lower
from kan2c.compiler.tasks import wrap
from kan2c.generation import describe, generate
from kan2c.measure.checks import Verification
from kan2c.measure.verification import verify_folder
from kan2c.model import Model
from kan2c.names import check_name, default_name
from kan2c.options import ImportOptions
from kan2c.output import write_files

PathLike = str | os.PathLike[str]


def compile(
    model: Source,
    output: PathLike | None = None,
    *,
    name: str | None = None,
    **options: Unpack[ImportOptions],
) -> Compiled:
    """Write NAME.h, NAME.c, NAME.py, NAME_test.c and report.json into `output`.

    `model` is a checkpoint's path, a live torch module, a state_dict or a loaded `Model`.
    The name defaults to the file's, and the folder to compiled/NAME.
    """
    if name is not None:
        check_name(name)
    loaded = load(model, **options)
    name = name or (default_name(loaded.source) if loaded.from_file else "model")
    directory = Path("compiled", name) if output is None else Path(output)
    write_files(directory, generate(loaded, name))
    return Compiled(directory)


def inspect(model: Source, **options: Unpack[ImportOptions]) -> dict[str, Any]:
    """A model's layers, the assumptions made, and what it would cost compiled, as JSON values."""
    loaded = load(model, **options)
    program = lower(loaded.network)
    return describe(loaded, program, CSource(program, wrap(loaded.task), "model"))


def verify(
    model: Source,
    compiled: Compiled | PathLike,
    data: PathLike | None = None,
    trials: int | None = None,
) -> Verification:
    """Build the C on disk; check it against NumPy, the float64 model and the pairs in `data`.

    The model is read with the options that the folder was compiled with. A radio model also
    decides `trials` symbols or blocks at its operating point.
    """
    if not isinstance(compiled, Compiled):
        compiled = Compiled(compiled)
    loaded = model if isinstance(model, Model) else load(model, **compiled.report["options"])
    return verify_folder(loaded, compiled, None if data is None else Path(data), trials)
