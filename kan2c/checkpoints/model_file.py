"""kan2c's own model file. docs/model-file.md defines it; every version must stay readable."""

import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kan2c.checkpoints.contents import Contents
from kan2c.checkpoints.reading import Reading
from kan2c.errors import Kan2cError, printable, require
from kan2c.model import Autoencoder, Classifier, Detector, Model, Task
from kan2c.network.expression_trees import from_tree, to_tree
from kan2c.network.functions import Function
from kan2c.network.layers import Affine, Columns, Edges, Layer, Network, Products, WithNormalised
from kan2c.network.staged import CURVE_POINTS, Stage, Staged, Taps
from kan2c.network.terms import Base, Formulas, Gaussians, Splines, Term
from kan2c.output import GENERATOR, write_file
from kan2c.radio.blocks import BlockLink
from kan2c.radio.ftn import FtnLink
from kan2c.radio.links import link_from_plain, link_to_plain

FORMAT_VERSION = 1

Arrays = dict[str, np.ndarray]


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model atomically, as plain tensors and metadata."""
    networks = {"network": model.network}
    if isinstance(model.task, Autoencoder):
        networks["encoder"] = model.task.encoder
    layers: dict[str, list[Any]] = {name: [] for name in networks}
    tensors: dict[str, torch.Tensor] = {}
    for name, network in networks.items():
        for number, layer in enumerate(network.layers):
            facts, arrays = _layer_to_plain(layer)
            layers[name].append(facts)
            tensors |= {f"{name}.{number}.{key}": _tensor(a) for key, a in arrays.items()}
    contents = {
        "generator": GENERATOR,
        "kan2c_format": FORMAT_VERSION,
        "library": model.library,
        "task": model.task_name,
        "delay": model.task.delay if isinstance(model.task, Detector) else None,
        "channel": link_to_plain(model.link),
        "operating_point_db": model.operating_point_db,
        "recipe": model.recipe,
        "assumptions": list(model.assumptions),
        "layers": layers,
        "tensors": tensors,
    }
    save_plain(contents, Path(path))


def save_plain(contents: dict[str, Any], path: Path) -> None:
    buffer = io.BytesIO()
    torch.save(contents, buffer)
    write_file(path, buffer.getvalue())


def _tensor(values: np.ndarray) -> torch.Tensor:
    """In 32 bits where that loses nothing."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32 if values.dtype.kind == "f" else np.int32)
    return torch.from_numpy(np.array(narrow if (narrow == values).all() else values, order="C"))


def _function_to_plain(function: Function) -> dict[str, Any]:
    return {"name": function.name, "expression": to_tree(function.expression)}


def _layer_to_plain(layer: Layer) -> tuple[dict[str, Any], Arrays]:
    facts: dict[str, Any] = {"inputs": layer.inputs}
    match layer:
        case Affine(scale, offset):
            return facts | {"kind": "affine"}, {"scale": scale, "offset": offset}
        case WithNormalised(gain, bias, epsilon):
            return facts | {"kind": "with_normalised", "epsilon": epsilon}, {
                "gain": gain,
                "bias": bias,
            }
        case Products(arities):
            return facts | {"kind": "products"}, {"arities": arities}
        case Columns(_, kept):
            return facts | {"kind": "columns"}, {"kept": kept}
        case Staged(stages):
            sources = [[taps.source for taps in stage.taps] for stage in stages]
            named = {f"{n}.taps.{t.source}": t.half for n, s in enumerate(stages) for t in s.taps}
            named |= {f"{n}.curve": s.curve for n, s in enumerate(stages) if s.curve is not None}
            return facts | {"kind": "staged", "sources": sources}, named
    assert isinstance(layer, Edges)
    arrays: Arrays = {"bias": layer.bias}
    if layer.covered is not None:
        arrays["covered"] = layer.covered
    for term in layer.terms:
        match term:
            case Splines(knots, coefficients):
                arrays |= {"knots": knots, "spline_coefficients": coefficients}
            case Base(function, weights):
                facts["base"], arrays["base_weights"] = _function_to_plain(function), weights
            case Formulas(functions, choice, parameters, bounds):
                arrays |= {} if bounds is None else {"bounds": bounds}
                facts["functions"] = [_function_to_plain(function) for function in functions]
                arrays |= {"choice": choice, "parameters": parameters}
            case Gaussians(centres, width, coefficients):
                facts["width"] = width
                arrays |= {"centres": centres, "gaussian_coefficients": coefficients}
    return facts | {"kind": "edges"}, arrays


def is_model_file(saved: Any) -> bool:
    return isinstance(saved, dict) and "kan2c_format" in saved


def read(saved: dict[str, Any]) -> Model:
    try:
        if saved["kan2c_format"] > FORMAT_VERSION:
            raise Kan2cError(
                f"it was {printable(saved.get('generator', 'written'))} in format version "
                f"{printable(saved['kan2c_format'])}, which is newer than this release reads "
                f"({FORMAT_VERSION}).",
                "Upgrade kan2c.",
            )
        return _model(saved)
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise Kan2cError(
            f"this kan2c model file is damaged ({type(error).__name__}: {printable(error)}).",
            "Copy or train it again.",
        ) from error


def _model(saved: dict[str, Any]) -> Model:
    reading = Reading(Contents(saved["tensors"]), "", {})
    network = _network(reading, "network", saved["layers"])
    task: Task = None
    if saved["task"] == "autoencoder":
        task = Autoencoder(_network(reading, "encoder", saved["layers"]))
    elif saved["task"] == "detector":
        task = Detector(int(saved["delay"]))
    elif saved["task"] != "values":
        task = {"classifier": Classifier()}[saved["task"]]
    reading.finish()
    link = link_from_plain(saved["channel"])
    if isinstance(task, Autoencoder):
        sizes = [(network.inputs, network.outputs), (task.encoder.outputs, task.encoder.inputs)]
        fits = isinstance(link, BlockLink) and sizes == [
            (link.decoder_inputs, 2**link.k),
            (link.n, 2**link.k),
        ]
    else:
        fits = link is None or (isinstance(task, Detector) and isinstance(link, FtnLink))
    require(fits, "its networks do not fit its channel.")
    return Model(
        network,
        printable(saved["library"]),
        assumptions=tuple(printable(text, 500) for text in saved["assumptions"]),
        task=task,
        link=link,
        operating_point_db=float(saved["operating_point_db"]) if link else None,
        recipe=json.loads(json.dumps(dict(saved["recipe"]))),
    )


def _network(reading: Reading, name: str, layers: dict[str, Any]) -> Network:
    built = [_layer(reading, f"{name}.{n}.", facts) for n, facts in enumerate(layers[name])]
    chained = [layer.outputs for layer in built[:-1]] == [layer.inputs for layer in built[1:]]
    kinds = [type(layer) for layer in built]
    has_edges = kinds == [Staged] or (Edges in kinds and Staged not in kinds)
    require(chained and has_edges, f"the layers of its {name} do not fit together.")
    return Network(tuple(built))


def _integers(reading: Reading, name: str, low: int, high: int, *shape: int | None) -> np.ndarray:
    values = reading.take(name, *shape)
    require(low <= values.min() and values.max() <= high, f"{name} is out of range.")
    return values.astype(np.intp)


def _layer(reading: Reading, at: str, facts: dict[str, Any]) -> Layer:
    inputs = int(facts["inputs"])
    match facts["kind"]:
        case "affine":
            return Affine(reading.take(at + "scale", inputs), reading.take(at + "offset", inputs))
        case "with_normalised":
            gain, bias = (reading.take(at + key, inputs) for key in ("gain", "bias"))
            return WithNormalised(gain, bias, float(facts["epsilon"]))
        case "products":
            return Products(_integers(reading, at + "arities", 1, inputs, None))
        case "columns":
            return Columns(inputs, _integers(reading, at + "kept", 0, inputs - 1, None))
        case "staged":
            last = len(facts["sources"]) - 1
            require(last >= 0, "it has no stages.")
            return Staged(
                tuple(_stage(reading, at, *each, last) for each in enumerate(facts["sources"]))
            )
        case "edges":
            bias = reading.take(at + "bias", None)
            terms = tuple(_terms(reading, at, facts, inputs, len(bias)))
            return Edges(inputs, bias, terms, _ranges(reading, at + "covered", inputs))
    raise KeyError(facts["kind"])


def _stage(reading: Reading, at: str, number: int, sources: list[int], last: int) -> Stage:
    known = all(source in range(number + 1) for source in sources)
    require(sources and known, f"stage {number} reads no earlier one.")
    taps = tuple(Taps(s, reading.take(f"{at}{number}.taps.{s}", None)) for s in sources)
    return Stage(taps, reading.take(f"{at}{number}.curve", CURVE_POINTS) if number < last else None)


def _ranges(reading: Reading, name: str, inputs: int) -> np.ndarray | None:
    if not reading.has(name):
        return None
    ranges = reading.take(name, inputs, 2)
    require((ranges[:, 0] <= ranges[:, 1]).all(), f"{name} is out of order.")
    return ranges


def _function(plain: dict[str, Any]) -> Function:
    return Function(printable(plain["name"]), from_tree(plain["expression"]))


def _terms(reading: Reading, at: str, facts: Any, inputs: int, outputs: int) -> list[Term]:
    terms: list[Term] = []
    if reading.has(at + "knots"):
        knots = reading.take(at + "knots", inputs, None)
        coefficients = reading.take(at + "spline_coefficients", inputs, None, outputs)
        reading.check_knots(at + "knots", knots, coefficients.shape[1])
        terms.append(Splines(knots, coefficients))
    if "width" in facts:
        centres = reading.take(at + "centres", None)
        coefficients = reading.take(at + "gaussian_coefficients", inputs, len(centres), outputs)
        terms.append(Gaussians(centres, float(facts["width"]), coefficients))
    if "base" in facts:
        weights = reading.take(at + "base_weights", inputs, outputs)
        terms.append(Base(_function(facts["base"]), weights))
    if "functions" in facts:
        functions = tuple(map(_function, facts["functions"]))
        choice = _integers(reading, at + "choice", -1, len(functions) - 1, inputs, outputs)
        parameters = reading.take(at + "parameters", 4, inputs, outputs)
        terms.append(
            Formulas(functions, choice, parameters, _ranges(reading, at + "bounds", inputs))
        )
    return terms
