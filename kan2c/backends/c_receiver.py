"""Writes a program's receiver as C99, in files of its own that firmware may leave out."""

import numpy as np

from kan2c.backends.c_integer_layout import words
from kan2c.backends.c_memory import Memory
from kan2c.backends.c_runtime import named, runtime_text, table, without_unused
from kan2c.backends.rendering import receiver_context
from kan2c.program.program import Program
from kan2c.support.templating import render
from kan2c.toolchain.targets import Target


def receiver_files(program: Program, name: str, target: Target) -> dict[str, str]:
    assert program.receiver
    pulse = np.outer(program.receiver.pulse, [1, 0, 0, 1]).astype(np.int32).reshape(-1, 2)
    context = receiver_context(program) | {"table": table, "pulse_words": words(pulse)}
    code = render("c/receiver.c", **context)
    runtime = runtime_text("integer", target.lanes > 1, "kan2c_receiver.h")
    texts = {"h": render("c/receiver.h", **context), "c": without_unused(runtime, code) + code}
    return {f"{name}_receiver.{extension}": named(text, name) for extension, text in texts.items()}


def receiver_memory(program: Program, detector: Memory, target: Target) -> Memory:
    """Of the receiver with its two detectors."""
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
    state += -state % (4 if target.lanes == 1 else 8)
    code = target.code.receiver + target.code.front_end * bool(front)
    return Memory(
        detector.flash_bytes
        + tables
        + round(code * (0.96 + 0.05 * bits + 0.1 * (not program.reads))),
        detector.table_bytes + tables,
        2 * detector.ram_bytes + state,
        detector.stack_bytes + 8 * block * (bits + 2) + 256 * target.lanes,
    )
