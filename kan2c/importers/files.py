"""Opens checkpoint files without running anything in them."""

import itertools
import pickle
import re
import warnings
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from kan2c.errors import Kan2cError, listed, printable
from kan2c.importers.exported import read_exported
from kan2c.importers.stand_ins import container_stand_in, stand_in
from kan2c.support import limits

_STATE, _CONFIG, _CACHE = "_state", "_config.yml", "_cache_data"
_OLD_CONTAINER = torch.serialization.MAGIC_NUMBER.to_bytes(10, "little")
_FILLED = re.compile(r"Can only (append|extend|SETITEM)\w*\b.* but got (<class '.*'>)")
_MOST_CONTAINERS = 16  # each costs another try
_SAVE_AGAIN = "Save it again with torch.save(model.state_dict(), path)."
_COPY_AGAIN = "Copy or save it again."


def locate(path: Path) -> tuple[Path, Path | None]:
    """The weights file, and pykan's config if it has one, from any saveckpt file or prefix."""
    suffix = next((s for s in (_STATE, _CONFIG, _CACHE) if path.name.endswith(s)), "")
    if not suffix and path.is_file():
        return path, None
    prefix = str(path).removesuffix(suffix)
    state, config = Path(prefix + _STATE), Path(prefix + _CONFIG)
    if state.is_file():
        return state, config if config.is_file() else None
    if path.is_dir():
        saved = sorted(path.glob(f"*{_STATE}"), key=lambda file: file.stat().st_mtime, reverse=True)
        hint = (
            f"Name one of its checkpoints: {listed(saved)}." if saved else "Name the model's file."
        )
        raise Kan2cError("this is a folder, not a checkpoint.", hint)
    if path.exists() and suffix:
        raise Kan2cError(
            f"the weights file {printable(state.name)} is missing.",
            "pykan's saveckpt writes it beside this file; keep them together.",
        )
    raise Kan2cError("no such file.", "Check the path; a pykan saveckpt prefix works too.")


def cache_beside(weights: Path) -> Any:
    """The last batch that a pykan model saw, if saveckpt's file of it is there."""
    cache = weights.with_name(weights.name.removesuffix(_STATE) + _CACHE)
    if not (weights.name.endswith(_STATE) and cache.is_file()):
        return None
    try:
        return read_weights(cache)
    except Kan2cError:  # the model is whole without it
        return None


def read_weights(path: Path) -> Any:
    """Whatever the file holds, with stand-ins for all but tensors and plain containers."""
    with path.open("rb") as file:
        head = file.read(64)
    limits.CHECKPOINT_BYTES.check(path.stat().st_size)
    if head.startswith(b"PK"):
        is_exported = "archive_format" in _checked_names(path)
        return read_exported(path) if is_exported else _unpickle(path)
    if head[4:9] != b"\0\0\0\0{":  # safetensors start with the length of a JSON header
        raise _foreign(head)
    try:
        return safetensors.torch.load_file(path)
    except Exception as error:  # damaged input makes these loaders raise nearly anything
        raise Kan2cError("the safetensors file is truncated or damaged.", _COPY_AGAIN) from error


def _foreign(head: bytes) -> Kan2cError:
    if not head:
        return Kan2cError("the file is empty.", _COPY_AGAIN)
    if head.startswith(b"version https://git-lfs"):
        return Kan2cError("this is a Git LFS pointer, not the model.", "Run `git lfs pull`.")
    if _OLD_CONTAINER in head[:32]:
        return Kan2cError(
            "the file has torch's format from before version 1.6, which torch cannot load safely.",
            "If you trust it, convert it: torch.save(torch.load(path, weights_only=False), new).",
        )
    if head.startswith(pickle.PROTO) and head[1:2] in b"\2\3\4\5":
        cause = (
            f"this is a plain pickle (protocol {ord(head[1:2] or b'0')}), which is unsafe to load."
        )
        return Kan2cError(cause, _SAVE_AGAIN)
    return Kan2cError("this is not a PyTorch or safetensors checkpoint.", _SAVE_AGAIN)


def _checked_names(path: Path) -> set[str]:
    """torch checks no CRC. It leaves them at zero after set_crc32_options(False)."""
    try:
        limits.CHECKPOINT_BYTES.check_unpacked(path)
        with zipfile.ZipFile(path) as archive:
            names = {name.partition("/")[2] for name in archive.namelist()}
            has_sums = any(member.CRC for member in archive.infolist())
            damaged = archive.testzip() if has_sums else None
    except Kan2cError:
        raise
    except Exception as error:
        raise Kan2cError("its zip archive is truncated or damaged.", _COPY_AGAIN) from error
    if damaged is not None:
        raise Kan2cError(f"it is damaged: {printable(damaged)} fails its checksum.", _COPY_AGAIN)
    if "constants.pkl" in names:
        raise Kan2cError("this is a TorchScript archive, which holds code.", _SAVE_AGAIN)
    if not {"data.pkl", "archive_format"} & names:
        raise Kan2cError("this is a zip archive, but not one that torch.save wrote.", "Unpack it.")
    return names


def _unpickle(path: Path) -> Any:
    """A class turns out to be a kind of list or dictionary when the loader tries to fill it."""
    classes: dict[str, type] = {}
    for tries in itertools.count():
        try:
            names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
            classes = {name: stand_in(name) for name in names} | classes
            with (
                path.open("rb") as file,  # so that the extension decides nothing
                torch.serialization.safe_globals([(c, name) for name, c in classes.items()]),
                warnings.catch_warnings(action="ignore"),
            ):
                return torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:
            filled = _FILLED.search(str(error))
            name = next((n for n, c in classes.items() if filled and repr(c) == filled[2]), None)
            if not (filled and name and tries < _MOST_CONTAINERS):
                raise _unloadable(str(error), classes) from error
            classes[name] = container_stand_in(name, is_mapping=filled[1].startswith("SETITEM"))


def _unloadable(reason: str, classes: Iterable[str]) -> Kan2cError:
    if pickler := {"dill", "cloudpickle"} & {name.partition(".")[0] for name in classes}:
        cause = f"it was saved with {min(pickler)}, so it holds code"
    elif "Unsupported operand 149" in reason:  # FRAME, the first opcode of protocol 4
        cause = "it uses pickle protocol 4 or later, which torch cannot load safely"
    elif "GLOBAL " in reason:
        cause = f"loading it would run {printable(reason.partition('GLOBAL ')[2].split(' ')[0])}"
    else:
        detail = reason.rpartition("WeightsUnpickler error:")[2].strip().partition("\n")[0]
        cause = f"torch's safe loader cannot read what it holds: {printable(detail, 200)}"
    return Kan2cError(f"{cause.rstrip('.')}.", _SAVE_AGAIN)
