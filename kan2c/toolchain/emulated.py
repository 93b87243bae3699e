"""A compiled model's C, cross-built without a C library and called in QEMU."""

import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kan2c.errors import Kan2cError, printable, require
from kan2c.support.templating import render
from kan2c.toolchain.host import build
from kan2c.toolchain.library import STREAMING, Library, harness_functions, harness_name, sources
from kan2c.toolchain.machines import Machine, Tool

TIME_LIMIT = 120.0
_ARENA_BYTES = 1 << 22  # for a call's inputs and outputs
_STACK_BYTES = 1 << 21
_FAULT = 99  # an exit status
_BOARD_OPTIONS = ("-display", "none", "-serial", "none", "-monitor", "none", "-semihosting")


@dataclass(frozen=True)
class Effort:
    instructions: int
    stack_bytes: int


class EmulatedLibrary(Library):
    """Each call starts an emulator, which is ended after `time_limit` seconds."""

    def __init__(
        self,
        directory: Path,
        name: str,
        calls: Sequence[str],
        machine: Machine,
        flags: Sequence[str] = (),
        time_limit: float = TIME_LIMIT,
    ) -> None:
        require(0 < time_limit <= 1e6, "the time limit must be from 0 to a million seconds.")
        self._machine, self._time_limit = machine, time_limit
        self._emulator, gcc = _found(machine.emulator), _found(machine.prefix, "gcc")
        self._folder = Path(tempfile.mkdtemp(prefix="kan2c-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._functions, self._painted_bytes = harness_functions(calls), 0
        self._efforts: list[Effort] | None = None

        model, *others = sources(directory, name, calls, self._folder, emulated=True)
        context = {"machine": machine, "functions": self._functions, "fault": _FAULT}
        driver = render("c/driver.c", arena_bytes=_ARENA_BYTES, stack_bytes=_STACK_BYTES, **context)
        (self._folder / "driver.c").write_text(driver)
        state = f"{name}_state_t state;" * any(call in STREAMING for call in calls)
        text = f'#include "{name}.h"\n{state}\n'
        if "acquire" in calls:  # an adaptive folder is of no use without its receiver
            text = f'#include "{name}_receiver.c"\n{name}_receiver_t state;\n'
        (self._folder / "state.c").write_text(text)

        self._command = [gcc, *machine.flags, "-O2", *flags, "-iquote", str(directory.absolute())]
        self._command += ["-nostdlib", "-static", "-Wl,--build-id=none", str(model)]
        self._name = name
        self._link("whole", *others, self._folder / "driver.c", *machine.link_flags, "-Wl,-e,serve")
        super().__init__()

    def _link(self, image: str, *arguments: str | Path) -> None:
        build([*self._command, *arguments, "-lgcc", "-o", self._folder / image])

    def linked_bytes(self) -> tuple[int, int]:
        """Flash and RAM of the model with libgcc and one state, by the linker."""
        no_float = f"-D{self._name.upper()}_NO_FLOAT"
        self._link("alone", self._folder / "state.c", no_float, "-Wl,-e,0")
        command = [_found(self._machine.prefix, "size"), str(self._folder / "alone")]
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        text, data, bss = map(int, listing.splitlines()[1].split()[:3])
        return text + data, data + bss

    def measure[T](self, call: Callable[[int], T], likely_stack_bytes: int) -> tuple[T, Effort]:
        """What `call(repeats)` gives and takes for one repeat, without setting up."""
        efforts: list[Effort] = []
        self._efforts = efforts
        self._painted_bytes = min(2 * likely_stack_bytes + 8192, _STACK_BYTES // 2)
        try:
            call(0)
            idle = sum(effort.instructions for effort in efforts)
            result = call(1)
        finally:
            self._efforts = None
        instructions = sum(effort.instructions for effort in efforts) - 2 * idle
        return result, Effort(instructions, max(effort.stack_bytes for effort in efforts))

    def _call(
        self, function: str, x: np.ndarray, y: np.ndarray, count: int, piece: int, repeats: int
    ) -> np.ndarray:
        if x.nbytes + y.nbytes + 8 > _ARENA_BYTES:
            require(
                len(x) > 1 and len(x) == len(y) and function not in map(harness_name, STREAMING),
                f"an emulated stream or row takes at most {_ARENA_BYTES:,} bytes, in and out.",
            )
            for part_x, part_y in zip(np.array_split(x, 2), np.array_split(y, 2), strict=True):
                self._call(function, part_x, part_y, count * len(part_x) // len(x), piece, repeats)
            return y
        traces = self._efforts is not None
        head = [self._functions.index(function), count, piece, repeats, x.nbytes, y.nbytes]
        head.append(self._painted_bytes // 4 * traces)
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            Path(folder, "request").write_bytes(np.array(head, "<u4").tobytes() + x.tobytes())
            self._emulate(folder, traces)
            answer = Path(folder, "answer").read_bytes()
            y[...] = np.frombuffer(answer, y.dtype, offset=4).reshape(y.shape)
            if self._efforts is not None:
                with Path(folder, "trace").open() as trace:
                    stack_bytes = int.from_bytes(answer[:4], "little")
                    self._efforts.append(Effort(_instructions(trace), stack_bytes))
        return y

    def _emulate(self, folder: str, traces: bool) -> None:
        board, emulator = self._machine.board, self._machine.emulator.program
        command = [self._emulator, *(["-d", "in_asm,exec,nochain", "-D", "trace"] * traces)]
        command += [*board, *_BOARD_OPTIONS, "-kernel", "../whole"] if board else ["../whole"]
        try:
            ran = subprocess.run(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=self._time_limit,
            )
        except subprocess.TimeoutExpired:
            raise Kan2cError(
                f"{emulator} was ended after {self._time_limit:g} s.",
                "The code hangs, or it needs a longer --time-limit.",
            ) from None
        if ran.returncode:
            cause = "the processor faulted" if ran.returncode == _FAULT else ran.stderr.strip()
            raise Kan2cError(
                f"the code failed in {emulator}: {printable(cause or ran.returncode, 300)}.",
                "Check that --cflags suit the target, and that the files were not edited.",
            )


def _found(tool: Tool, suffix: str = "") -> str:
    if path := shutil.which(tool.program + suffix):
        return path
    raise Kan2cError(
        f"{tool.program}{suffix} was not found.",
        f"On Debian or Ubuntu: apt-get install {tool.package}",
    )


def _instructions(trace: Iterable[str]) -> int:
    """QEMU lists a block's instructions when it is translated, and then names it at each run.

    Only the model's and libgcc's symbols have an underscore.
    """
    lengths: dict[str, int] = {}
    listed = total = 0
    for line in trace:
        if line.startswith("Trace"):
            _, _, block, _, *symbol = line.split()
            if listed:
                lengths[block], listed = listed, 0
            if block not in lengths:
                raise Kan2cError("this QEMU cannot disassemble, so it cannot count instructions.")
            total += lengths[block] * (not symbol or "_" in symbol[0])
        else:
            listed += line.startswith("0x")
    return total
