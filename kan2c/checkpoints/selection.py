"""Finds the one KAN in a file, and makes sure that it is the whole model."""

import re

import torch

from kan2c import limits
from kan2c.checkpoints.contents import Contents
from kan2c.errors import Kan2cError, listed, printable

PYKAN_LAYER = re.compile(r"(.*\.|)act_fun\.(\d{1,9})\.coef", re.S)
CHAINED_LAYER = re.compile(r"(|.*?\.)(?:(\d{1,9})\.)?(spline_weight|spline_linear\.weight)", re.S)


def select(contents: Contents, key: str | None) -> tuple[str, Contents, list[str]]:
    """The model's prefix, all that must be accounted for, and the tensors safely left out."""
    if key:
        everything, contents = contents, contents.under(key.rstrip(".") + ".")
        if not contents.tensors:
            found = listed(prefix[:-1] for prefix in _prefixes(everything) if prefix)
            hint = f"Choose from: {found}." if found else "Leave the option out."
            raise Kan2cError(f"nothing is stored under --key {printable(key)}.", hint)
    contents.check_size()
    limits.LAYERS.check(sum(map(bool, map(_layer, contents.tensors))))
    prefixes = _prefixes(contents)
    if not prefixes:
        holds = f"only {listed(contents.tensors)}" if contents.tensors else "nor any tensor"
        raise Kan2cError(
            f"it holds no KAN layer, {holds}.",
            "kan2c reads pykan, efficient-kan and FastKAN models.",
        )
    prefix, *copies = prefixes
    if not all(_same(contents, prefix, copy) for copy in copies):
        raise Kan2cError(
            f"it holds {len(prefixes)} different KANs: {listed(p[:-1] for p in prefixes)}.",
            "Choose one with --key. If they run one after another, put their layers in one "
            "torch.nn.Sequential and save that.",
        )
    homes = {contents.homes[name] for name in contents.tensors if _layer(name)}
    kept, ignored = {}, []
    for name, tensor in contents.tensors.items():
        if name.startswith(tuple(copies)):
            continue
        if contents.homes[name] in homes or name.rpartition(".")[2] in ("weight", "bias"):
            kept[name] = tensor  # part of a model, so the reader must use it or refuse it
        else:
            ignored.append(name)
    modules = {n: m for n, m in contents.modules.items() if not n.startswith(tuple(copies))}
    return prefix, Contents(kept, modules), ignored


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
