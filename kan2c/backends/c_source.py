"""Writes a program as C99."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kan2c.backends import c_blob, c_integer_layout
from kan2c.backends.c_calls import kernel_names
from kan2c.backends.c_file import Finisher
from kan2c.backends.c_kernels import Kernels
from kan2c.backends.c_lines import plan_lines
from kan2c.backends.c_memory import Memory
from kan2c.backends.c_receiver import receiver_code, receiver_memory
from kan2c.backends.c_storage import MOST_STACK_BYTES, Storage
from kan2c.backends.c_tables import Tables
from kan2c.backends.rendering import inert, receiver_context
from kan2c.program.cost import code_bytes, operations
from kan2c.program.program import INT8_ONE, AnyKernel, Program
from kan2c.support.digests import code_digest
from kan2c.support.templating import render
from kan2c.toolchain.targets import Target

_TEST_VALUES = 256  # inputs and outputs together, where rows are small
_MOST_ALIVE = 64
_TEST_BYTES = 8192
_PROTOTYPE = re.compile(r"^\w+ (kan2c_\w+)\(", re.M)
_SHAPE = "KAN2C_SHAPE_DIGEST"


class Code(NamedTuple):
    texts: dict[str, str]  # by the file's name
    blob: bytes | None
    shape: str | None  # the digest of a loadable model's code


class CSource:
    def __init__(self, program: Program, name: str, target: Target, loadable: bool = False) -> None:
        self._program, self._name, self._loadable = program, name, loadable
        self._integer_target = target.for_precision("int16")  # a receiver's, at any precision
        self.target = target = target.for_precision(program.precision)
        self._lines, last = plan_lines(program.stepped, target), program.kernels[-1]
        decides = program.task.decision == "argmax"
        self._layouts = [
            c_integer_layout.layout(k, target, self._lines, decides and k is last, loadable)
            for k in program.kernels
        ]
        self.fuses_argmax = self._layouts[-1].fuses_argmax
        self._kernels = Kernels(program, self._layouts, self._lines, target, loadable)

        # The self-test takes its rows at once if they fit its stack, or else one by one.
        self._tested = tested = "decode" if self.fuses_argmax else "run"
        results = 1 if self.fuses_argmax else program.outputs
        self.test_rows = int(np.clip(_TEST_VALUES // (program.inputs + results), 3, 35))
        row_bytes = 4 * results + 4 * program.inputs * bool(target.flash_space)
        self._test_at_once = self.test_rows if self.test_rows * row_bytes <= _TEST_BYTES else 1
        self._test_bytes = self._test_at_once * row_bytes
        self._test_frame = 32 * target.pointer_bytes
        reserved = {tested: self._test_bytes + self._test_frame}
        self._storage = storage = Storage(program, self._layouts, self._lines, target, reserved)
        is_large = storage.stack_bytes_of(tested) + reserved[tested] > MOST_STACK_BYTES
        is_large |= tested in storage.needs_scratch
        self.needs_scratch = storage.needs_scratch + ["self_test"] * is_large

    @property
    def scratch_bytes(self) -> int:
        """Of `m_scratch_t`; 0 if there is none."""
        storage, is_tested = self._storage, "self_test" in self.needs_scratch
        is_offered = bool(self.needs_scratch) or storage.gains_by_scratch
        size = 4 * storage.scratch_words + self._test_bytes * is_tested
        return (
            size + -size % (self.target.pointer_bytes if self._program.task.streams else 4)
        ) * is_offered

    @property
    def test_stack_bytes(self) -> int:
        own = self._test_bytes * ("self_test" not in self.needs_scratch)
        return self._storage.stack_bytes_of(self._tested) + own + self._test_frame

    def receiver_memory(self) -> Memory:
        step = self._storage.stack_bytes - self._storage.held_state_bytes
        return receiver_memory(self._program, self.memory(), step, self._integer_target)

    def memory(self) -> Memory:
        program, layouts, storage = self._program, self._layouts, self._storage
        tables = sum(layouts[number].table_bytes for number in self._kernels.stored)
        tables += (
            0 if program.codebook is None else (program.encoder_tables or program.codebook).nbytes
        )
        code = code_bytes(program, self._kernels.written, self.target, self.fuses_argmax)
        scratch = self.scratch_bytes * bool(storage.needs_scratch)
        return Memory(tables + code, tables, storage.state_bytes, storage.stack_bytes, scratch)

    def code(self, nodes: Sequence[str], x: np.ndarray, y: np.ndarray) -> Code:
        """`nodes` describes each of the network's, and `y` is what the self-test expects for `x`.

        Where the argmax is fused, `y` holds decisions: scores would not fit a small stack.
        """
        program, name, tables = self._program, self._name, Tables(self.target, self._loadable)
        finisher = Finisher(name, self.target, "integer" if program.reads else "float32", tables)
        context = self._context(tables) | {
            "per_set": finisher.per_set,
            "nodes": [*map(inert, nodes)],
        }
        parts = self._kernels.texts(tables)
        network, rest = render("c/network.c", **context), render("c/source.c", **context, **parts)
        y = y if program.reads or self.fuses_argmax else y.view(np.uint32)
        test = render(
            "c/self_test.c", **context, x=x, y=y.astype(np.uint32) if self.fuses_argmax else y
        )
        receiver, headers = "", {}
        if program.receiver:
            receiver = receiver_code(program, context, self._integer_target)
            headers["_receiver.h"] = render("c/receiver.h", **context | receiver_context(program))

        blob = c_blob.Blob(tables, self.target.lanes) if self._loadable else None
        headers[".h"] = render("c/header.h", **context, blob=blob)
        public = {*_PROTOTYPE.findall("".join(headers.values()))} - {"kan2c_load_weights"}
        rest += render("c/loading.c", blob=c_blob, target=self.target) if blob else ""
        texts = {end: finisher.finish(text, public) for end, text in headers.items()}
        # A long routine, such as a trellis, needs fewer registers in the compiler's own order.
        keeps_order = all(each.most_alive() <= _MOST_ALIVE for each in self._kernels.routine_names)
        texts[".c"] = finisher.source("kan2c.h", network, rest, public, keeps_order)
        texts["_test.c"] = finisher.finish(test, public, prunes=True)
        if receiver:
            words = Finisher(name, self._integer_target, "integer", tables)
            texts["_receiver.c"] = words.source("kan2c_receiver.h", "", receiver, public)
        texts = {name + end: text for end, text in texts.items()}
        if not blob:
            return Code(texts, None, None)
        shape = bytes.fromhex(code_digest(texts))[: 4 * c_blob.SHAPE_WORDS]
        numbers = ", ".join(f"{word:#010x}u" for word in np.frombuffer(shape, "<u4").tolist())
        mark = "{" + _SHAPE.replace("KAN2C", name.upper()) + "}"
        texts[f"{name}.c"] = texts[f"{name}.c"].replace(mark, f"{{\n        {numbers}}}")
        return Code(texts, blob.content(shape), shape.hex())

    def _context(self, tables: Tables) -> dict[str, Any]:
        return self._kernels.context(tables) | {
            "whole": self._program,
            "operations": _operations_text,
            "layouts": self._layouts,
            "names": kernel_names(self._program),
            "callees": self._kernels.callees,
            "storage": self._storage,
            "skips": self._skips(),
            "fused": self.fuses_argmax,
            "scratch_bytes": self.scratch_bytes,
            "needs_scratch": self.needs_scratch,
            "test_at_once": self._test_at_once,
            "int8_one": INT8_ONE,
        }

    def _skips(self) -> bool:
        """Whether a step that only fills the lines is worth a branch, which costs scalar code."""
        kernels, histories = self._program.stepped.kernels, self._program.stepped.histories[1:]
        saved = operations(k for k, history in zip(kernels, histories, strict=True) if not history)
        is_wide = self.target.lanes > 1 or self._program.outputs > 64
        return is_wide or 2 * saved.total() > operations(kernels).total()


def _operations_text(kernels: Sequence[AnyKernel]) -> str:
    counts = sorted(operations(kernels).items())
    return ", ".join(f"{count:,} {each}" for each, count in counts) or "no arithmetic"
