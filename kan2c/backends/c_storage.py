"""Where entry points keep their buffers: on the stack while they fit, or in a caller's scratch."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kan2c.backends.c_calls import plan_batch, plan_single
from kan2c.backends.c_layout import Layout
from kan2c.backends.c_lines import MOST_STATE_BYTES, Lines
from kan2c.backends.c_memory import frame_bytes
from kan2c.program.program import Program
from kan2c.toolchain.instruction_sets import PORTABLE, InstructionSet
from kan2c.toolchain.targets import Target

MOST_STACK_BYTES = 32 * 1024
_RECEIVER_BYTES = 8192  # of stack, that it adds at most
_CALLER_BYTES = 256  # of a frame that holds no buffer
_BLOCK_BYTES = 96 * 1024  # of buffers, for 128 rows at most; more would leave the cache
_SHARED_ROWS, _MOST_BLOCK_BYTES = 64, 1 << 19  # that share each fetch of a large table, if they fit
_SCORE_BYTES = 128 * 1024
_SCALAR_DETECT_ROWS = 16  # that share the cost of a call
_MOST_STAGED = 256  # words of a window's steps that lie on the stack


@dataclass(frozen=True)
class Block:
    rows: int  # 0 where rows go one by one
    words: int


_NO_BLOCK = Block(0, 0)


class Storage:
    """A stream's scratch is part of its state, so its own calls never need more."""

    def __init__(
        self,
        program: Program,
        layouts: Sequence[Layout],
        lines: Lines,
        target: Target,
        reserved: Mapping[str, int],
    ) -> None:
        """`reserved` is the stack that a caller of some functions adds."""
        self._reserved = reserved
        self._program, self._lines, self._target = program, lines, target
        stepped, lanes, task = program.stepped, target.lanes, program.task
        own = layouts[: len(stepped.kernels)]
        self.single = plan_single(stepped, own, widens=bool(program.reads) and lanes > 1)
        vector_sets = [each for each in target.instruction_sets if each.lanes > 1]
        plans = {each: plan_batch(stepped, own, each) for each in vector_sets}
        # On a microcontroller, a block that goes by rows gains nothing and takes stack.
        self.batches = {
            each: plan
            for each, plan in plans.items()
            if "across" not in each.features or any(call.schedule == "lanes" for call in plan.calls)
        }
        self.score_words = program.outputs * (
            task.calls == ("decode",) and not own[-1].fuses_argmax
        )
        self.staged_steps = 16 if lanes > 1 and 16 * program.channels <= _MOST_STAGED else 1
        self.stages_in_state = task.streams and program.channels > _MOST_STAGED
        self.detect_rows = target.block_rows if lanes > 1 else _SCALAR_DETECT_ROWS
        if program.smoother and lanes > 1:  # enough for a block in each lane
            self.detect_rows = lanes * program.smoother.block

        self._frames = functools.partial(frame_bytes, program, target, own)
        self._fixed_bytes = functools.cache(self._count_fixed_bytes)
        self.row_words, self.scratch_in_state = self.single.words(1, lanes), 0
        self.row_needs_scratch = self.row_words > (room := self._room(lanes))
        if task.streams:
            is_tight = any(self.on_stack(s, "run") != self.wanted(s, "run") for s in self.batches)
            if self.row_needs_scratch or (is_tight and self.steps_bytes > MOST_STATE_BYTES):
                self.scratch_in_state = self._scratch_words("run")
        needs = {
            "run": self.steps_bytes > MOST_STATE_BYTES if task.streams else self.row_needs_scratch,
            "decode": "decode" in task.calls and self.row_words + self.score_words > room,
        }
        self.needs_scratch = [function for function, is_large in needs.items() if is_large]

    def _count_fixed_bytes(self, lanes: int) -> int:
        """Of stack beside the buffers, in a build with so many lanes."""
        program = self._program
        plans = [self.single, *(plan for each, plan in self.batches.items() if each.lanes == lanes)]
        words = self.single.local_words(lanes) + max(plan.local_words(lanes) for plan in plans) * (
            lanes > 1
        )
        if last := program.smoother:
            words += last.block * last.states + program.stepped.window + last.margins
        if program.task.streams:
            words += min(program.outputs, 64)
            words += self.staged_steps * program.channels * (not self.stages_in_state)
        words += self.detect_rows * program.outputs * ("detect" in program.task.calls)
        return self._frames(lanes) + 4 * words

    def _room(self, lanes: int) -> int:
        """Words of stack for buffers. A stream's `run` holds a state there too, if it is small."""
        holds_state = self._program.task.streams and self.steps_bytes <= MOST_STATE_BYTES
        callers = self.steps_bytes * holds_state, _RECEIVER_BYTES * bool(self._program.receiver)
        taken = self._fixed_bytes(lanes) + max(callers)
        return (MOST_STACK_BYTES - _CALLER_BYTES - taken) // 4

    def _words(self, each: InstructionSet, function: str, rows: int) -> int:
        scores = self.score_words * (rows + -rows % each.lanes) * (function == "decode")
        return scores + self.batches[each].words(rows, each.lanes)

    def _largest(self, each: InstructionSet, function: str, words: int, least: int) -> Block:
        most = self._lines.rows if self._program.task.streams else self._target.block_rows
        lanes = each.lanes
        sizes = [*range(most - most % lanes, 0, -lanes), *range(lanes - 1, 2, -1)]
        fitting = (rows for rows in sizes if self._words(each, function, rows) <= words)
        rows = max(next(fitting, 0), least)
        return Block(rows, self._words(each, function, rows)) if rows else _NO_BLOCK

    def wanted(self, each: InstructionSet, function: str) -> Block:
        """The block that is fastest."""
        if each not in self.batches:
            return _NO_BLOCK
        size = _BLOCK_BYTES + _SCORE_BYTES * (function == "decode" and self.score_words > 0)
        in_lanes = any(buffer.in_lanes for buffer in self.batches[each].buffers)
        shared = self._largest(each, function, _MOST_BLOCK_BYTES // 4, 0).rows
        least = max(each.lanes * in_lanes, min(shared, _SHARED_ROWS) * self._streams_tables)
        return self._largest(each, function, size // 4, least)

    def on_stack(self, each: InstructionSet, function: str) -> Block:
        room = self._room(each.lanes) - self._reserved.get(function, 0) // 4
        return self._largest(each, function, room, 0) if each in self.batches else _NO_BLOCK

    def _row_words(self, function: str) -> int:
        return self.row_words + self.score_words * (function == "decode")

    @property
    def functions(self) -> list[str]:
        """Those that have a batch."""
        return ["run", *["decode"] * ("decode" in self._program.task.calls)]

    def _scratch_words(self, function: str) -> int:
        """With room to align it."""
        blocks = (self.wanted(each, function).words for each in self.batches)
        return max([self._row_words(function), *blocks]) + self._target.lanes - 1

    @property
    def gains_by_scratch(self) -> bool:
        """Whether the caller's scratch allows blocks that are much larger than the stack does."""
        return not self._program.task.streams and any(
            self.on_stack(each, function).rows
            < min(self.wanted(each, function).rows, 2 * each.lanes)
            or (
                self._streams_tables
                and self.on_stack(each, function) != self.wanted(each, function)
            )
            for each in self.batches
            for function in self.functions
        )

    @property
    def _streams_tables(self) -> bool:
        """Whether its tables are too large to stay in the cache from block to block."""
        return sum(layout.table_bytes for layout in self.single.layouts) > _BLOCK_BYTES // 2

    @property
    def scratch_words(self) -> int:
        """Of `m_scratch_t`, without the self-test's part. For a stream it holds a state."""
        if self._program.task.streams:
            return -(-self.steps_bytes // 4)
        return max(map(self._scratch_words, self.functions))

    @property
    def stack_bytes(self) -> int:
        """Of any entry point, with all that it calls."""
        return max(map(self.stack_bytes_of, self.functions))

    def stack_bytes_of(self, function: str) -> int:
        return max(self._stack_bytes(each, function) for each in [*self.batches, PORTABLE])

    def _stack_bytes(self, each: InstructionSet, function: str) -> int:
        streams, words = self._program.task.streams, self.row_words * (not self.row_needs_scratch)
        if not self.scratch_in_state and (function not in self.needs_scratch or streams):
            words = max(words, self._row_words(function), self.on_stack(each, function).words)
        return self._fixed_bytes(each.lanes) + 4 * words + self.held_state_bytes

    @property
    def held_state_bytes(self) -> int:
        """On the stack of a stream's `run`."""
        return self.steps_bytes * (self._program.task.streams and not self.needs_scratch)

    def _aligned(self, size: int) -> int:
        pointer = self._target.pointer_bytes
        return size + -size % pointer * (pointer > 2)  # 8-bit processors align nothing

    @property
    def steps_bytes(self) -> int:
        """Of a stream's state, without that of its trellis."""
        program, lines = self._program, self._lines
        inputs = program.channels * (lines.wait + self.stages_in_state)
        size = lines.entries * lines.entry.itemsize + inputs * np.dtype(program.precision).itemsize
        indices = self._target.pointer_bytes * (2 if lines.wait else 1)
        return self._aligned(indices + 4 * self.scratch_in_state + size)

    @property
    def search_words(self) -> int:
        """That a trellis needs for a block in each lane, with room to align them."""
        last, lanes = self._program.smoother, self._target.lanes
        if not last or lanes == 1:
            return 0
        return (last.block * (last.states + 2) + last.margins + 1) * lanes

    @property
    def state_bytes(self) -> int:
        size = self.steps_bytes
        if last := self._program.smoother:
            words = last.margins + (2 * self._target.lanes + 1) * last.block + self.search_words
            size = self._aligned(size + self._target.pointer_bytes + 4 * words)
        return size * self._program.task.streams
