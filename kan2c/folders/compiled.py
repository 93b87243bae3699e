"""A folder that `kan2c compile` wrote."""

import functools
import hashlib
import os
import types
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kan2c.errors import Kan2cError, printable
from kan2c.ir.tasks import TASKS
from kan2c.radio.ftn import FtnLink
from kan2c.radio.impaired import ImpairedLink
from kan2c.radio.link import Modem
from kan2c.radio.links import link_from_plain
from kan2c.radio.modulation import Modulation
from kan2c.support.digests import code_digest, format_1_digest, unsealed
from kan2c.support.names import WEIGHTS_SUFFIX, check_identifier, code_files, folder_files
from kan2c.toolchain.emulated import TIME_LIMIT, EmulatedLibrary
from kan2c.toolchain.host import NATIVE_FLAGS, has_compiler
from kan2c.toolchain.library import Library, NativeLibrary
from kan2c.toolchain.targets import find_target

OTHER_MODEL = "Name the model that this folder was compiled from."
FOLDER_FORMAT = 2
REPORT_FILE = "report.json"
_IMPAIRMENTS: dict[str, Any] = {
    "gain": 0.3,
    "phase": 130,
    "frequency": 1e-4,
    "timing": 0.15,
    "echoes": [(0.2, 2, 90)],
}
_AGAIN = "Run `kan2c compile` again."


class Compiled:
    """The files on disk, not the compiler's memory, are what these methods run."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = Path(directory)
        if not (report := unsealed(self.read(REPORT_FILE))):
            raise Kan2cError(
                f"{self._label(REPORT_FILE)} is damaged, edited or not kan2c's.", _AGAIN
            )
        self.report: dict[str, Any] = report
        self.name = check_identifier(report["name"])
        self.task: str = self.report["task"]
        if self.task not in TASKS:
            raise Kan2cError(f"{self._label(REPORT_FILE)} has an unknown task.", "Upgrade kan2c.")
        self.task_kind = TASKS[self.task]
        self.link = link_from_plain(self.report["channel"])

    @classmethod
    def of(cls, compiled: Compiled | str | os.PathLike[str]) -> Compiled:
        return compiled if isinstance(compiled, Compiled) else cls(compiled)

    def _label(self, file: str) -> str:
        return printable(self.directory / file, 500)

    def read(self, file: str) -> str:
        try:
            return (self.directory / file).read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise Kan2cError(
                f"cannot read {self._label(file)}: {error.strerror}.",
                "Name a folder that `kan2c compile` wrote.",
            ) from error

    @property
    def files(self) -> list[Path]:
        """Those that running the code needs."""
        paths = (self.directory / name for name in (*folder_files(self.name), REPORT_FILE))
        return [path for path in paths if path.exists()]

    @property
    def is_as_generated(self) -> bool:
        """Comments and spacing may have changed, but no code or constant."""
        header, c, _, python, *receiver = code_files(self.name)
        receiver *= self.has_receiver
        if "format" in self.report:
            digest = code_digest({file: self.read(file) for file in (header, c, python, *receiver)})
        else:
            digest = format_1_digest(self.read(c), self.read(python))
        if loadable := self.report.get("loadable"):
            blob = self.directory / (self.name + WEIGHTS_SUFFIX)
            if (
                not blob.is_file()
                or hashlib.sha256(blob.read_bytes()).hexdigest() != loadable["sha256"]
            ):
                return False
        return bool(digest == self.report["constants_sha256"])

    @property
    def is_integer(self) -> bool:
        return bool(self.report["precision"] != "float32")

    @property
    def has_receiver(self) -> bool:
        return "receiver" in self.report

    @property
    def entry_points(self) -> list[str]:
        receiving = ["receive"] * self.has_receiver + ["acquire"] * self.is_adaptive
        return self.task_kind.entry_points() + receiving

    @property
    def is_adaptive(self) -> bool:
        return bool(self.report.get("receiver", {}).get("adaptive"))

    @property
    def effort(self) -> int:
        """Roughly the instructions for a row on a processor without floating point."""
        return max(1, int(self.report["operations"])) * (1 if self.is_integer else 16)

    @functools.cached_property
    def module(self) -> types.ModuleType:
        """NAME.py, the NumPy kernel."""
        file = f"{self.name}.py"
        source = self.read(file)
        try:
            module = load_module(self.name, source)
            module.run([0.0] * module.INPUTS)
            return module
        except Exception as error:  # an edited file can raise anything
            raise Kan2cError(f"{self._label(file)} fails: {printable(error)}.", _AGAIN) from error

    def run(self, x: ArrayLike) -> np.ndarray:
        """The NumPy kernel: (..., inputs) to (..., outputs). `build().run` is much faster.

        An integer build gives integers, which `module.dequantize` turns into real values.
        """
        y: np.ndarray = self.module.run(x)
        return y

    def build(self, flags: Sequence[str] = NATIVE_FLAGS, compiler: Sequence[str] = ()) -> Library:
        """Build and load the C, by default with $CC or cc, for this machine's instructions."""
        return NativeLibrary(self.directory, self.name, self.entry_points, flags, compiler)

    def fastest_kernel(self) -> Any:
        """The C; or NumPy where there is no compiler, or the C is a microcontroller's."""
        is_scalar = self.is_integer and find_target(self.report["target"]).pointer_bytes < 8
        # Tracking goes block by block, which NumPy is slow at.
        return (
            self.build() if has_compiler() and (self.is_adaptive or not is_scalar) else self.module
        )

    def emulate(
        self, target: str, flags: Sequence[str] = (), time_limit: float = TIME_LIMIT
    ) -> EmulatedLibrary:
        """The same functions, cross-built at -O2 with `flags` added, and run in an emulator."""
        if not (machine := find_target(target).machine):
            raise Kan2cError(f"{target} is this machine, which needs no emulator.")
        return EmulatedLibrary(
            self.directory, self.name, self.entry_points, machine, flags, time_limit
        )

    def workload(self, rows: int) -> tuple[str, np.ndarray]:
        """The name of the model's main function, and seeded inputs within its range."""
        low, high = np.transpose(self.report["input_range"])
        x = self.module.quantize(np.random.default_rng(0).uniform(low, high, (rows, len(low))))
        return self.task_kind.calls[0], self.task_kind.signal(x, self.report.get("channels", 1))

    def burst(self, symbols: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """For its receiver: seeded pilots, and complex samples on two rails that start with them.

        An adaptive folder's have offsets and an echo.
        """
        assert isinstance(self.link, FtnLink)
        settings: dict[str, Any] = asdict(self.link) | {
            "modulation": Modulation(2, self.link.bits).name
        }
        link = ImpairedLink(**settings, **(_IMPAIRMENTS if self.is_adaptive else {}))
        level_db = self.report["operating_point_db"]
        bits, samples = link.burst(np.random.default_rng(seed), level_db, symbols)
        return bits[: link.pilots * 2 * link.bits], samples

    def modem(self, kernel: Any) -> Modem:
        """What a link must know of it. `kernel` is its module, or a build."""
        window = self.report["inputs"] if self.task_kind.streams else 1
        codebook = None
        if self.link and self.task_kind.encodes:
            codebook = kernel.dequantize(kernel.encode(np.arange(2**self.link.bits)))
        return Modem(window, self.report.get("delay", 0), codebook)


def load_module(name: str, source: str) -> types.ModuleType:
    """Without `import`, which would cache an older module of the same name."""
    module = types.ModuleType(name)
    exec(compile(source, f"{name}.py", "exec"), vars(module))
    return module
