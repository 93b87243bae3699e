"""Puts numbered efficient-kan and FastKAN layers in order."""

from kan2c.errors import Kan2cError
from kan2c.importers import efficient_kan, fastkan
from kan2c.importers.reading import Reading
from kan2c.importers.selection import CHAINED_LAYER
from kan2c.ir.nodes import Node

_READERS = {
    "spline_weight": ("efficient-kan", efficient_kan.read_layer),
    "spline_linear.weight": ("FastKAN", fastkan.read_layer),
}


def read(reading: Reading) -> tuple[str, list[Node]]:
    """The library's name, and the layers."""
    matches = filter(None, map(CHAINED_LAYER.fullmatch, reading.contents.tensors))
    found = sorted(
        (match for match in matches if match[1] == reading.prefix),
        key=lambda match: int(match[2] or 0),
    )
    layers: list[Node] = []
    for match in found:
        _, read_layer = _READERS[match[3]]
        at = f"{match[2]}." if match[2] else ""
        layers += read_layer(reading, at, layers[-1].outputs if layers else None)
    _refuse_hidden_layers(reading, {int(match[2] or 0) for match in found})
    return " and ".join(dict.fromkeys(_READERS[match[3]][0] for match in found)), layers


def _refuse_hidden_layers(reading: Reading, numbers: set[int]) -> None:
    """A layer without parameters leaves nothing in a state_dict but a gap in the numbers."""
    for number in range(max(numbers)):
        place = f"{reading.prefix}{number}."
        if number in numbers or place in reading.contents.modules:
            continue
        if not reading.contents.under(place).tensors:  # else they are refused by name
            raise Kan2cError(
                f"layer {reading.label(str(number))} has no tensors, so the file does not say "
                "what it does.",
                "Save the whole module with torch.save(model, path), or pass it to kan2c.compile.",
            )
