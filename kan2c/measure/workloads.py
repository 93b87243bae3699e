"""The work that is metered: compiled C, a baseline in NumPy, or a model in torch."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kan2c.errors import Kan2cError, printable, require
from kan2c.folders.compiled import Compiled
from kan2c.measure.timing import batch_rows, repeated
from kan2c.montecarlo.systems import FTN_BASELINE, BaselineDetector
from kan2c.radio import golay
from kan2c.radio.blocks import BlockLink
from kan2c.radio.ftn import FtnLink
from kan2c.radio.links import Link

Named = str | os.PathLike[str] | Compiled
_PAPER_BATCH = 5000


@dataclass(frozen=True)
class Workload:
    """An inference is a row, a detector's symbol, or a block that is encoded and decoded."""

    label: str
    code: str
    inferences: int  # in one repeat
    bits: int | None  # that an inference carries
    run: Callable[[int], object]  # so many repeats
    compiled: Compiled | None = None


def workload(system: Named, device: str) -> Workload:
    label = printable(system.directory if isinstance(system, Compiled) else system, 500)
    if system == "golay":
        return _golay() if device == "cpu" else _in_torch(label, None, device)
    is_baseline = isinstance(system, str) and FTN_BASELINE.fullmatch(system)
    if not (is_baseline or isinstance(system, Compiled) or Path(system).is_dir()):
        if not Path(system).exists() and not Path(f"{system}_state").exists():
            raise Kan2cError(
                f"{label} is no folder, file or baseline.",
                "The baselines are golay, hard, mmse, bcjr and viterbi.",
            )
        return _in_torch(label, Path(system), device)
    require(device == "cpu", f"{label} runs on the processor, which NVML does not meter.")
    if is_baseline:
        return _detector(str(system))
    return _compiled(label, Compiled.of(system))


def _bits(task: str, link: Link | None) -> int | None:
    return link.k if isinstance(link, BlockLink) else 1 if task == "detector" else None


def _compiled(label: str, compiled: Compiled) -> Workload:
    library = compiled.build()
    rows = batch_rows(library)
    function, x = compiled.workload(rows)
    calls = [(getattr(library, function), x)]
    if compiled.task == "autoencoder":
        calls.append((library.encode, library.decode(x)))

    def run(repeats: int) -> None:
        for call, inputs in calls:
            call(inputs, 0, repeats)

    code, bits = f"C, {compiled.report['precision']}", _bits(compiled.task, compiled.link)
    return Workload(label, code, rows, bits, run, compiled)


def _golay() -> Workload:
    link, codebook = BlockLink(), golay.codebook()
    sent, heard = link.transmit(np.random.default_rng(0), 4, codebook, _PAPER_BATCH)
    run = repeated(lambda: (codebook.take(sent, 0), golay.decode(heard.equalised)))
    return Workload("golay", "NumPy", len(sent), link.k, run)


def _detector(name: str) -> Workload:
    system = BaselineDetector(FtnLink(), name)
    level = system.link.operating_point_db
    samples = system.link.transmit(np.random.default_rng(0), level, system.chunk)[1]
    return Workload(
        name,
        "C" if "viterbi" in name else "NumPy",
        len(samples),
        1,
        repeated(system.decide, samples, level),
    )


def _in_torch(label: str, path: Path | None, device: str) -> Workload:
    """As in the paper, a codec's channel is part of the work. Without a path, it is Golay."""
    import torch

    from kan2c.importers.loading import load
    from kan2c.training.torch_models import golay_model, inference

    model = golay_model() if path is None else load(path)
    once = inference(model, _PAPER_BATCH, torch.device(device))

    def run(repeats: int) -> None:
        for _ in range(repeats):
            result = once()
        result.cpu()  # waits for a GPU

    bits = _bits(model.task_name, model.link)
    return Workload(label, f"torch, {device}", _PAPER_BATCH, bits, run)
