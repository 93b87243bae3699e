"""The public functions that start from a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from kan2c.backends.c_memory import Limits
from kan2c.checkpoints.loading import Source, load
from kan2c.compiled import Compiled
from kan2c.data.rows import Rows, read_inputs
from kan2c.driver.compilation import Compilation
from kan2c.driver.generation import CMAKE_FILE, CODE, generate
from kan2c.driver.settings import Settings
from kan2c.figures import check_figure, write_figure
from kan2c.measure.checks import Verification
from kan2c.measure.verification import Platform, verify_folder
from kan2c.model import Model
from kan2c.names import check_name, default_name
from kan2c.options import ImportOptions
from kan2c.output import PathLike, is_foreign, write_files
from kan2c.symbolic.plot import edge_figure
from kan2c.symbolic.score import EPSILON, Scoring
from kan2c.targets import find_target
from kan2c.toolchain.emulated import TIME_LIMIT


def compile(
    model: Source,
    output: PathLike | None = None,
    *,
    name: str | None = None,
    precision: str | None = None,
    budget: float | None = None,
    target: str = "host",
    max_flash: int | None = None,
    max_ram: int | None = None,
    lowering: str = "auto",
    calibrate: Rows | None = None,
    epsilon: float = EPSILON,
    **options: Unpack[ImportOptions],
) -> Compiled:
    """Write NAME.h, NAME.c, NAME.py, NAME_test.c, CMakeLists.txt and report.json into `output`.

    `model` is a checkpoint's path, a live torch module, a state_dict or a loaded `Model`.
    The name defaults to the file's, and the folder to compiled/NAME.

    A radio model, or any that is given a `budget` or an integer `precision`, becomes the cheapest
    program for `target` within that budget, and within `max_flash` and `max_ram` bytes. Others are
    faithful float32. With `lowering="score"`, each edge becomes its Q linear pieces for `epsilon`.
    With "dense", each integer layer is one whole matrix, as an MLP is usually run.
    Ranges come from the rows in `calibrate`.
    """
    if name is not None:
        check_name(name)
    settings = Settings(
        precision, budget, find_target(target), lowering, Limits(max_flash, max_ram)
    )
    loaded = load(model, **options)
    name = name or (default_name(loaded.source) if loaded.from_file else "model")
    directory = Path("compiled", name) if output is None else Path(output)
    scoring = Scoring(epsilon, read_inputs(calibrate, loaded))
    files = generate(Compilation(loaded, name, settings, scoring))
    if is_foreign(directory / CMAKE_FILE, CODE):  # a project around it builds it already
        del files[CMAKE_FILE]
    write_files(directory, files, CODE)
    return Compiled(directory)


def inspect(
    model: Source,
    *,
    data: Rows | None = None,
    epsilon: float = EPSILON,
    grid_interval: bool = False,
    plot: PathLike | None = None,
    **options: Unpack[ImportOptions],
) -> dict[str, Any]:
    """A model's layers, assumptions, non-linearity score and float32 cost, as JSON values.

    Q is taken over the range that inputs cover, on `data` if given, or with `grid_interval` over
    each spline's grid. `plot` names a .png or .svg file for the edges.
    """
    if plot is not None:
        check_figure(Path(plot))
    loaded = load(model, **options)
    scoring = Scoring(epsilon, read_inputs(data, loaded), grid_interval)
    compilation = Compilation(loaded, "model", Settings("float32"), scoring)
    if plot is not None:
        write_figure(edge_figure(compilation.scores), Path(plot))
    return compilation.facts()


def model_for(model: Source, compiled: Compiled) -> Model:
    """Read with the options that the folder was compiled with."""
    return model if isinstance(model, Model) else load(model, **compiled.report["options"])


def verify(
    model: Source,
    compiled: Compiled | PathLike,
    data: PathLike | None = None,
    trials: int | None = None,
    *,
    on: str = "host",
    cflags: Sequence[str] = (),
    time_limit: float = TIME_LIMIT,
) -> Verification:
    """Build the C on disk; check it against NumPy, the float64 model and the pairs in `data`.

    The model is read with the options that the folder was compiled with. A radio model also
    decides `trials` symbols or blocks at its operating point. With a target `on`, the C is
    cross-built with `cflags` added, and runs in an emulator for at most `time_limit` s a call.
    """
    compiled = Compiled.of(compiled)
    loaded = model_for(model, compiled)
    path = None if data is None else Path(data)
    return verify_folder(loaded, compiled, path, trials, Platform(on, cflags, time_limit))
