"""Opens checkpoint files without running anything in them."""

import pickle
import warnings
import zipfile
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from kan2c import limits
from kan2c.checkpoints.stand_ins import stand_in
from kan2c.errors import Kan2cError, listed, printable

_STATE, _CONFIG, _CACHE = "_state", "_config.yml", "_cache_data"
_OLD_CONTAINER = pickle.dumps(torch.serialization.MAGIC_NUMBER, protocol=2)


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


def read_weights(path: Path) -> Any:
    """Whatever the file holds, with stand-ins for all but tensors and plain containers."""
    with path.open("rb") as file:
        head = file.read(64)
    limits.CHECKPOINT_BYTES.check(path.stat().st_size)
    try:
        if head.startswith(b"PK"):
            limits.CHECKPOINT_BYTES.check_unpacked(path)
        if _is_safetensors(head):
            return safetensors.torch.load_file(path)
        return _unpickle(path, zipped=head.startswith(b"PK"))
    except Kan2cError:
        raise
    except Exception as error:  # damaged input makes these loaders raise nearly anything
        raise _diagnose(path, head, error) from error


def _is_safetensors(head: bytes) -> bool:
    """It starts with the length of its JSON header, in eight bytes."""
    return head[4:9] == b"\0\0\0\0{"


def _unpickle(path: Path, zipped: bool) -> Any:
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipped else []
    with (
        path.open("rb") as file,  # so that the extension decides nothing
        torch.serialization.safe_globals([(stand_in(name), name) for name in names]),
        warnings.catch_warnings(action="ignore"),
    ):
        return torch.load(file, map_location="cpu", weights_only=True)


def _diagnose(path: Path, head: bytes, error: Exception) -> Kan2cError:
    save_again = "Save it again with torch.save(model.state_dict(), path)."
    copy_again = "Copy or save it again."
    if not head:
        return Kan2cError("the file is empty.", copy_again)
    if head.startswith(b"version https://git-lfs"):
        return Kan2cError("this is a Git LFS pointer, not the model.", "Run `git lfs pull`.")
    if _is_safetensors(head):
        return Kan2cError("the safetensors file is truncated or damaged.", copy_again)
    if head.startswith(b"PK"):
        if not zipfile.is_zipfile(path):
            return Kan2cError("the file is truncated: its zip archive is incomplete.", copy_again)
        if "TorchScript" in str(error):
            return Kan2cError("this is a TorchScript archive, which holds code.", save_again)
    if "Unsupported operand 149" in str(error):  # FRAME, the first opcode of protocol 4
        return Kan2cError(
            "the file uses pickle protocol 4 or later, which torch cannot load safely.", save_again
        )
    if head.startswith(_OLD_CONTAINER):
        return Kan2cError(
            "the file has torch's format from before version 1.6, which torch cannot load safely.",
            "If you trust it, convert it: torch.save(torch.load(path, weights_only=False), new).",
        )
    if "GLOBAL" in str(error):
        named = str(error).partition("GLOBAL ")[2].split(" ")[0]
        return Kan2cError(f"loading it would run {printable(named)}, so it is refused.", save_again)
    return Kan2cError(
        "this is not a PyTorch or safetensors checkpoint, or it is truncated or damaged.",
        save_again,
    )
