"""What compiled code takes on a target: memory by the linker, instructions in an emulator."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from kan2c.folders.compiled import Compiled
from kan2c.support.arrays import differing_values
from kan2c.support.output import PathLike
from kan2c.toolchain.emulated import TIME_LIMIT, EmulatedLibrary

_OPERATIONS = 1 << 18  # in a traced call, since QEMU writes a line for each jump
_SYMBOLS, _TRACKED = 1024, 512  # the taps are updated once in so many


@dataclass(frozen=True)
class Cost:
    function: str
    rows: int  # in each call
    instructions_per_row: float
    stack_bytes: int


@dataclass(frozen=True)
class Footprint:
    target: str
    flash_bytes: int
    ram_bytes: int
    costs: tuple[Cost, ...]
    differing_values: int  # from NumPy's, in those calls

    @property
    def instructions_per_inference(self) -> float:
        return _per_inference(self.costs)

    def __str__(self) -> str:
        lines = [
            f"On {self.target}: {self.flash_bytes:,} bytes of flash and {self.ram_bytes:,} of RAM",
            f"  {'':16}{'rows a call':>12}{'instructions a row':>20}{'bytes of stack':>16}",
        ]
        lines += [
            f"  {c.function:16}{c.rows:12,}{c.instructions_per_row:20,.0f}{c.stack_bytes:16,}"
            for c in self.costs
        ]
        return "\n".join(lines)


def footprint(
    compiled: Compiled | PathLike,
    on: str,
    *,
    cflags: Sequence[str] = (),
    time_limit: float = TIME_LIMIT,
) -> Footprint:
    """Cross-build a compiled folder for the target `on`, and measure it in an emulator."""
    compiled = Compiled.of(compiled)
    return measure_footprint(compiled, compiled.emulate(on, cflags, time_limit), on)


def instructions_per_inference(compiled: Compiled, on: str) -> float:
    """As in `footprint`, without the second build that the linker's figures take."""
    return _per_inference(_costs(compiled, compiled.emulate(on))[0])


def _per_inference(costs: Sequence[Cost]) -> float:
    """In the better of single calls and batches; for a codec, with encoding."""
    encoding = sum(cost.instructions_per_row for cost in costs if cost.function == "encode")
    return min(cost.instructions_per_row for cost in costs[:2]) + encoding


def measure_footprint(compiled: Compiled, library: EmulatedLibrary, target: str) -> Footprint:
    with ThreadPoolExecutor(1) as pool:
        linking = pool.submit(library.linked_bytes)
        costs, differing = _costs(compiled, library)
        if compiled.is_adaptive:
            more, also_differing = _receiver_costs(compiled, library)
            costs, differing = costs + more, differing + also_differing
    return Footprint(target, *linking.result(), costs, differing)


def _costs(compiled: Compiled, library: EmulatedLibrary) -> tuple[tuple[Cost, ...], int]:
    rows = int(np.clip(_OPERATIONS // compiled.effort // library.slowness, 2, 64))
    function, x = compiled.workload(rows)
    calls = [(function, function, x, 1)]
    calls.append(
        (function if compiled.task_kind.streams else f"{function}_batch", function, x, rows)
    )
    if compiled.task_kind.encodes:
        calls.append(("encode", "encode", np.arange(rows), 1))
    costs, differing = [], 0
    for label, function, x, piece in calls:
        call = functools.partial(getattr(library, function), x, piece)
        y, effort = library.measure(call, compiled.report["stack_bytes"])
        differing += differing_values(y, getattr(compiled.module, function)(x))
        costs.append(Cost(label, piece, effort.instructions / rows, effort.stack_bytes))
    return tuple(costs), differing


def _receiver_costs(compiled: Compiled, library: EmulatedLibrary) -> tuple[tuple[Cost, ...], int]:
    """For a complex symbol on two rails, and for a pilot."""
    pilots, samples = compiled.burst(_SYMBOLS)
    receiver, twin = library.Receiver(), compiled.module.Receiver()
    stack_bytes = compiled.report["stack_bytes"]
    learning = library.measure(functools.partial(receiver.acquire, samples, pilots), stack_bytes)[1]
    twin.acquire(samples, pilots)
    for each in (receiver, twin):  # past the start, where nothing is tracked yet
        each.receive(samples[:-_TRACKED])
    call = functools.partial(receiver.receive, samples[-_TRACKED:], 64)
    y, tracking = library.measure(call, stack_bytes)
    known = len(pilots) // 2 // compiled.report["outputs"]
    costs = (
        Cost("receive", 64, tracking.instructions / _TRACKED, tracking.stack_bytes),
        Cost("acquire", known, learning.instructions / known, learning.stack_bytes),
    )
    return costs, differing_values(y, twin.receive(samples[-_TRACKED:]))
