"""Builds C into a shared library with the machine's own compiler."""

import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cffi

from kan2c.errors import Kan2cError, printable

_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_IS_WINDOWS = sys.platform == "win32"
ZIG = [sys.executable, "-m", "ziglang", "cc"]
NATIVE_FLAGS = ("-O2", "-march=native") if _IS_X86 else ("-O2",)


def find_compiler() -> list[str]:
    """The command in $CC, or else the first of cc, gcc, clang and the ziglang extra."""
    words = shlex.split(os.environ.get("CC", ""), posix=not _IS_WINDOWS)
    if named := [word.strip('"') for word in words]:
        if shutil.which(named[0]):
            return named
        raise Kan2cError(f"the C compiler {printable(named[0])} was not found.", "Check $CC.")
    found = [[name] for name in ("cc", "gcc", "clang") if shutil.which(name)]
    found += [ZIG] * bool(importlib.util.find_spec("ziglang"))
    if not found:
        raise Kan2cError(
            "no C compiler was found.", "Install gcc or clang, or: pip install 'kan2c[ziglang]'"
        )
    return found[0]


def has_compiler() -> bool:
    try:
        return bool(find_compiler())
    except Kan2cError:
        return False


def build(command: Sequence[str | Path]) -> None:
    built = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if built.returncode:
        lines = built.stderr.splitlines()
        telling = (line for line in lines if "error" in line or "undefined reference" in line)
        first = next(telling, lines[0] if lines else "")
        program = "zig" if "ziglang" in command else Path(command[0]).name
        raise Kan2cError(
            f"{printable(program)} could not build the C: {printable(first, 400)}",
            "If the files were edited, run `kan2c compile` again.",
        )


def load_library(
    sources: Sequence[Path], declarations: str, flags: Sequence[str], compiler: Sequence[str] = ()
) -> tuple[cffi.FFI, Any]:
    """Every build has a path of its own, since reopening one path would run the old code."""
    with tempfile.TemporaryDirectory(prefix="kan2c-", ignore_cleanup_errors=True) as folder:
        library = Path(folder, "model.dll" if _IS_WINDOWS else "model.so")
        command = [*(compiler or find_compiler()), *flags, "-shared", "-o", str(library)]
        build([*command, *["-fPIC"] * (not _IS_WINDOWS), *sources])
        ffi = cffi.FFI()
        ffi.cdef(declarations)
        try:
            return ffi, ffi.dlopen(str(library))
        except OSError as error:
            raise Kan2cError(
                f"the built library does not load: {printable(error, 400)}",
                "CC must name a compiler for this machine, not a cross compiler.",
            ) from error
