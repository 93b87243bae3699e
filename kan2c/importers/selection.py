"""Finds the one KAN in a file, and makes sure that it is the whole model."""

import itertools
import re
from collections.abc import Callable

import torch

from kan2c.errors import Kan2cError, listed, printable
from kan2c.importers.contents import Contents
from kan2c.support import limits

PYKAN_LAYER = re.compile(r"(.*\.|)act_fun\.(\d{1,9})\.coef", re.S)
CHAINED_LAYER = re.compile(r"(|.*?\.)(?:(\d{1,9})\.)?(spline_weight|spline_linear\.weight)", re.S)
_TORCHS_TENSORS = ("weight", "bias", "running_mean", "running_var", "num_batches_tracked")
_MOST_CHOICES = 6


def select(
    contents: Contents, key: str | None, widths_of: Callable[[str], tuple[int, int]]
) -> tuple[str, Contents, list[str]]:
    """The model's prefix, all that must be accounted for, and the tensors safely left out.

    `widths_of(key)` reads the KAN under a key, and gives its inputs and outputs.
    """
    everything = contents
    if key:
        contents = contents.under(key.rstrip(".") + ".")
        if not contents.tensors:
            hint = _choice(everything, widths_of) or "Leave the option out."
            raise Kan2cError(f"nothing is stored under --key {printable(key)}.", hint)
    contents.check_size()
    limits.LAYERS.check(sum(map(bool, map(_layer, contents.tensors))))
    prefixes = _prefixes(contents)
    if not prefixes:
        raise _unknown_layers(contents)
    prefix, *copies = prefixes
    if not all(_same(contents, prefix, copy) for copy in copies):
        found = listed(p[:-1] for p in prefixes)
        if not key and (choice := _choice(contents, widths_of)):
            raise Kan2cError(f"it holds {len(prefixes)} different KANs: {found}.", choice)
        if others := listed(owners(contents.without(prefixes))):
            found += f"; beside {others}"
        raise Kan2cError(
            f"it has {len(prefixes)} groups of KAN layers ({found}), and does not say how they "
            "are joined.",
            "If it is only KAN layers, one after another, save them as one torch.nn.Sequential.",
        )
    homes = {contents.homes[name] for name in contents.tensors if _layer(name)}
    kept, ignored = {}, []
    contents = contents.without(copies)
    for name, tensor in contents.tensors.items():
        if contents.homes[name] in homes or _is_weight(name):
            kept[name] = tensor  # part of a model, so the reader must use it or refuse it
        else:
            ignored.append(name)
    return prefix, Contents(kept, contents.modules), ignored


def owners(contents: Contents) -> list[str]:
    """The names of its parts, for a message."""
    homes = contents.homes
    parts = (
        homes[name] + name.removeprefix(homes[name]).partition(".")[0] for name in contents.tensors
    )
    return list(dict.fromkeys(parts))


def _unknown_layers(contents: Contents) -> Kan2cError:
    kinds = dict.fromkeys(name.rpartition(".")[2] for name in contents.tensors)
    remedy = "From a file, kan2c reads pykan, efficient-kan and FastKAN models."
    if unusual := [kind for kind in kinds if kind and kind not in _TORCHS_TENSORS]:
        return Kan2cError(
            f"its layers are of a kind that kan2c does not read, with tensors named "
            f"{listed(unusual)}. It may be a KAN on another basis.",
            remedy,
        )
    holds = f"only {listed(contents.tensors)}" if contents.tensors else "nor any tensor"
    return Kan2cError(f"it holds no KAN layer, {holds}.", remedy)


def _choice(contents: Contents, widths_of: Callable[[str], tuple[int, int]]) -> str:
    """Advice on --key, or nothing where a key would compile a part of a larger model."""
    prefixes = _prefixes(contents)
    if not (0 < len(prefixes) <= _MOST_CHOICES and all(prefixes)):
        return ""
    homes = {p: contents.homes[next(iter(contents.under(p).tensors))] for p in prefixes}
    rest = contents.without(prefixes)
    if any(contents.homes[name] in homes.values() or _is_weight(name) for name in rest.tensors):
        return ""
    try:
        widths = {prefix: widths_of(prefix[:-1]) for prefix in prefixes}
    except Kan2cError:
        return ""
    for one, other in itertools.permutations(prefixes, 2):
        # Within one module, numbered parts and single layers are stages, as are those that chain.
        layers = sum(map(bool, map(_layer, contents.under(one).tensors)))
        is_stage = layers == 1 or re.search(r"\d\.", one.removeprefix(homes[one]))
        if widths[one][1] == widths[other][0] != widths[one][0] or (
            homes[one] == homes[other] and (is_stage or widths[one][1] == widths[other][0])
        ):
            return ""
    choices = (
        f"--key {printable(p[:-1])}"
        + f", which leaves out {listed(q[:-1] for q in prefixes if q != p)}" * (len(prefixes) > 1)
        for p in prefixes
    )
    return f"Give {'; or '.join(choices)}."


def _is_weight(name: str) -> bool:
    return name.rpartition(".")[2] in _TORCHS_TENSORS


def _layer(name: str) -> re.Match[str] | None:
    return PYKAN_LAYER.fullmatch(name) or CHAINED_LAYER.fullmatch(name)


def _prefixes(contents: Contents) -> list[str]:
    matches = filter(None, map(_layer, contents.tensors))
    return list(dict.fromkeys(match[1] for match in matches))


def _same(contents: Contents, first: str, second: str) -> bool:
    one, other = (
        {name.removeprefix(prefix): t for name, t in contents.under(prefix).tensors.items()}
        for prefix in (first, second)
    )
    return one.keys() == other.keys() and all(
        one[name].shape == other[name].shape and torch.equal(one[name], other[name]) for name in one
    )
