"""From a checkpoint or a live module to a `Model`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import torch

from kan2c.checkpoints import chain, files, interface, live, model_file, pykan
from kan2c.checkpoints.contents import Contents, flatten
from kan2c.checkpoints.reading import Reading
from kan2c.checkpoints.selection import select
from kan2c.checkpoints.stand_ins import qualified_name
from kan2c.errors import Kan2cError, listed, printable, require
from kan2c.model import Classifier, Detector, Model, Task
from kan2c.network.layers import Layer, Network
from kan2c.network.simplify import fold_affine
from kan2c.options import ImportOptions, flag, plain_options

Source = str | os.PathLike[str] | torch.nn.Module | dict[str, Any] | Model

_LIBRARY_CLASSES = {
    "KAN",
    "KANLinear",
    "FastKAN",
    "FastKANLayer",
    "RadialBasisFunction",
    "SplineLinear",
}
_LIBRARY_OF_OPTION = {"rbf_width": "FastKAN", "layer_norm": "FastKAN", "mult_arity": "pykan"}


def load(model: Source, **options: Unpack[ImportOptions]) -> Model:
    """Read a checkpoint's path, a live module or a state_dict. Nothing in a file is executed."""
    options = plain_options(options)
    if isinstance(model, Model):
        if options and options != model.options:
            raise Kan2cError("this model is already loaded.", "Give the options to kan2c.load.")
        return model
    is_path = isinstance(model, str | os.PathLike)
    label = printable(model if is_path else type(model).__name__, limit=500)
    try:
        saved, config, source = model, None, label
        if isinstance(model, str | os.PathLike):
            weights, config = files.locate(Path(model))
            saved, source = files.read_weights(weights), weights.name
        read = (
            _own(saved, options)
            if model_file.is_model_file(saved)
            else _foreign(saved, config, options)
        )
        return replace(read, source=source, from_file=is_path, options=options)
    except OSError as error:
        raise Kan2cError(f"cannot read {label}: {error.strerror}.") from error
    except Kan2cError as error:
        raise Kan2cError(f"cannot use {label}: {error}") from error


def _own(saved: Any, options: ImportOptions) -> Model:
    model = model_file.read(saved)
    needless = listed(map(flag, options))
    require(not options, f"a kan2c model file is complete in itself; leave out {needless}.")
    return model


def _declared_task(options: ImportOptions, inputs: int) -> Task:
    task = options.get("task")
    require(task in (None, "detector", "classifier"), "the task must be detector or classifier.")
    require(task == "detector" or "delay" not in options, "--delay needs --task detector.")
    if task == "detector":
        return Detector(options.get("delay", (inputs - 1) // 2))
    return Classifier() if task else None


def _foreign(saved: Any, config: Path | None, options: ImportOptions) -> Model:
    prefix, contents, ignored = select(flatten(saved), options.get("key"))
    reading = Reading(contents, prefix, options)
    layers: list[Layer]
    if any(name.startswith(prefix + "act_fun.") for name in contents.tensors):
        library, layers = "pykan", pykan.read(reading, config)
    else:
        library, layers = chain.read(reading)
    reading.finish()
    for option, owner in _LIBRARY_OF_OPTION.items():
        if option in options and owner not in library:
            raise Kan2cError(f"{flag(option)} is for {owner} models, and this is {library}.")
    if ignored:
        reading.assume(f"these tensors are no part of the model: {listed(ignored)}")

    if not isinstance(saved, torch.nn.Module) and (wrappers := _own_classes(contents)):
        reading.assume(f"the forward of {listed(wrappers)} only runs its layers in order")

    interface_options = options
    kept = reading.attribute("", "input_id")
    if isinstance(kept, torch.Tensor) and kept.tolist() != list(range(len(kept))):
        interface_options = {"columns": kept.long().tolist(), **options}
    if isinstance(saved, torch.nn.Module):
        _check_live(saved, layers, kept, options)
    layers = interface.wrap(layers, interface_options, reading.assumptions)
    network = fold_affine(Network(tuple(layers)))
    task = _declared_task(options, network.inputs)
    return Model(network, library, assumptions=tuple(reading.assumptions), task=task)


def _own_classes(contents: Contents) -> list[str]:
    """Saved modules that are neither torch's nor a KAN library's."""
    names = map(qualified_name, contents.modules.values())
    foreign = (name for package, name in names if not package.startswith("torch."))
    return sorted(set(foreign) - _LIBRARY_CLASSES)


def _check_live(
    module: torch.nn.Module, layers: list[Layer], kept: Any, options: ImportOptions
) -> None:
    """Options that pick a part or rescale say that `forward` is not what is wanted."""
    if options.keys() <= {"base", "rbf_width", "mult_arity", "columns", "inputs", "task", "delay"}:
        own: ImportOptions = {} if kept is None else {"columns": kept.long().tolist()}
        live.check_forward(module, Network(tuple(interface.wrap(layers, own, []))))
