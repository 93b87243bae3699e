"""Times compiled code through each of its interfaces."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from kan2c.errors import Kan2cError
from kan2c.folders.compiled import Compiled
from kan2c.toolchain.host import NATIVE_FLAGS
from kan2c.toolchain.library import Library

_BATCH_VALUES = 1 << 21
_ROUNDS = 7


@dataclass(frozen=True)
class Timing:
    interface: str
    rows: int  # in each call
    ns_per_row: float  # the median round
    spread: float  # slowest round over fastest, less 1


def time_rounds(run: Callable[[int], object], seconds: float) -> list[float]:
    """Seconds for one repeat, in each of several rounds; `run(n)` repeats the work n times."""

    def timed(repeats: int) -> float:
        start = time.perf_counter()
        run(repeats)
        return time.perf_counter() - start

    run(1)
    repeats = 1
    while (took := timed(repeats)) < seconds / _ROUNDS / 4:
        repeats *= 4
    repeats = max(1, round(repeats * seconds / _ROUNDS / took))
    return [timed(repeats) / repeats for _ in range(_ROUNDS)]


def repeated(function: Callable[..., object], *arguments: object) -> Callable[[int], None]:
    def run(repeats: int) -> None:
        for _ in range(repeats):
            function(*arguments)

    return run


def batch_rows(library: Library) -> int:
    return int(np.clip(_BATCH_VALUES // max(library.inputs, library.outputs), 16, 16384))


def bench(
    compiled: Compiled | str | os.PathLike[str],
    rows: int | None = None,
    seconds: float = 0.3,
    *,
    cflags: Sequence[str] = (),
) -> list[Timing]:
    """Time a compiled folder on one thread, on random inputs within its range.

    It times `process`, `detect` or `decode` where the model has one, and otherwise `run`.

    `rows` is the batch size, and `seconds` the time spent on each interface.
    """
    compiled = Compiled.of(compiled)
    library = compiled.build([*NATIVE_FLAGS, *cflags])
    if rows is None:
        rows = batch_rows(library)
    if not 0 < rows * max(library.inputs, library.outputs) <= 2**28 or seconds <= 0:
        raise Kan2cError("--rows and --seconds must be positive, and a batch at most 1 GB.")
    function, x = compiled.workload(rows)
    in_c, in_numpy = getattr(library, function), getattr(compiled.module, function)
    # Each: the rows in a call, the rows in a repeat, and the work.
    interfaces: dict[str, tuple[int, int, Callable[[int], object]]] = {
        "C, batch": (rows, rows, lambda n: in_c(x, 0, n)),
        "C, single calls": (1, rows, lambda n: in_c(x, 1, n)),
        "C from Python, single calls": (1, 1, repeated(in_c, x[:1])),
        "NumPy, batch": (rows, rows, repeated(in_numpy, x)),
        "NumPy, single calls": (1, 1, repeated(in_numpy, x[:1])),
    }
    if compiled.is_adaptive:
        pilots, samples = compiled.burst(max(rows, 1024))
        kernels: dict[str, Any] = {"C": library, "NumPy": compiled.module}
        for label, kernel in kernels.items():
            receiver = kernel.Receiver()
            receiver.acquire(samples, pilots)
            work = repeated(receiver.receive, samples)
            interfaces[f"{label} receiver, complex"] = len(samples), len(samples), work
    timings = []
    for interface, (call_rows, repeat_rows, run) in interfaces.items():
        with threadpool_limits(1):
            rounds = time_rounds(run, seconds)
        ns_per_row = float(np.median(rounds)) / repeat_rows * 1e9
        timings.append(Timing(interface, call_rows, ns_per_row, max(rounds) / min(rounds) - 1))
    return timings
