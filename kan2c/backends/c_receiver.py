"""Writes a program's receiver as C99, in files of its own that firmware may leave out."""

from typing import Any

import numpy as np

from kan2c.backends.c_dialect import Dialect
from kan2c.backends.c_integer_layout import words
from kan2c.backends.c_memory import Memory
from kan2c.backends.rendering import receiver_context
from kan2c.program.program import Program
from kan2c.support.templating import render
from kan2c.toolchain.targets import Target


def receiver_code(program: Program, context: dict[str, Any], target: Target) -> str:
    assert program.receiver
    pulse = np.outer(program.receiver.pulse, [1, 0, 0, 1]).astype(np.int32).reshape(-1, 2)
    own = {"pulse_words": words(pulse), "target": target, "c": Dialect(target.lanes > 1, True)}
    return render("c/receiver.c", **context | receiver_context(program) | own)


def receiver_memory(program: Program, detector: Memory, stack_bytes: int, target: Target) -> Memory:
    """Of the receiver with its two detectors, each of whose steps takes `stack_bytes`."""
    receiver = program.receiver
    assert receiver
    block, bits, front = receiver.BLOCK, receiver.bits, receiver.front_end
    tables = 8 * len(receiver.pulse) + receiver.levels.nbytes
    state = 2 * (1 + bits) * block * (2 if program.reads else 4)
    state += 2 * (receiver.delay + receiver.margin + block) * np.dtype(program.precision).itemsize
    state += -state % 4 + 4 * (2 * receiver.margin + block + 1 + receiver.levels.shape[1] + 8)
    if front:
        tables += 2 * front.solver.size + 8 * len(receiver.pulse)
        state += 4 * (7 * front.taps - 1 + block + 9 + (not program.reads))
    state += -state % target.pointer_bytes
    code = target.code.receiver + target.code.front_end * bool(front)
    own_stack = 8 * block * (bits + 2) + 256 * target.lanes + 32 * (front.taps if front else 0)
    return Memory(
        detector.flash_bytes
        + tables
        + round(code * (0.96 + 0.05 * bits + 0.1 * (not program.reads))),
        detector.table_bytes + tables,
        2 * detector.ram_bytes + state,
        max(detector.stack_bytes, stack_bytes + own_stack),
        detector.scratch_bytes,
    )
