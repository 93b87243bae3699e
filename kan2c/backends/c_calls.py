"""Orders the kernel calls of a C function, and shares its buffers between them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kan2c.backends.c_layout import MOST_LANE_WORDS, Layout, Schedule
from kan2c.backends.rendering import kind
from kan2c.program.program import Loop, Program
from kan2c.toolchain.instruction_sets import InstructionSet

_MOST_INLINED = 48
_MOST_PASSED = 96  # columns that a loop over groups hands on in an array of its own


# A value's number, and how its buffer is laid out.
_Held = tuple[int, Schedule]


class _Step(NamedTuple):
    kernel: int | None  # None to widen the input, or to transpose a value
    sources: list[_Held]
    result: _Held
    width: int


@dataclass(frozen=True)
class Call:
    kernel: int | None
    function: str  # of the runtime, where there is no kernel
    schedule: Schedule
    sources: list[str]
    result: str | None  # a line has no buffer
    buffer: int | None  # that holds the result
    width: int
    answers: bool  # no line needs it, so a step that only fills the lines may skip it
    passes_on: bool  # only the next call reads its result, in one loop over groups with this one


@dataclass
class Buffer:
    words: int = 0  # for each row
    in_lanes: bool = False  # so it takes whole vectors of rows
    values: int = 0  # that it holds in turn


@dataclass(frozen=True)
class Plan:
    calls: list[Call]
    buffers: list[Buffer]
    layouts: Sequence[Layout]

    @property
    def loops(self) -> list[list[Call]]:
        """The calls, with those together that share a loop."""
        loops: list[list[Call]] = [[]]
        for call in self.calls:
            loops[-1].append(call)
            if not call.passes_on:
                loops.append([])
        return loops[:-1]

    def offset(self, number: int | None = None) -> tuple[int, int]:
        """Of a buffer, or of the kernels' work: words a row, and words a row of whole vectors."""
        before = self.buffers[:number]
        return sum(b.words for b in before if not b.in_lanes), sum(
            b.words for b in before if b.in_lanes
        )

    def work_words(self, rows: int, lanes: int) -> int:
        return max(layout.array_words(rows, lanes) * layout.takes_work for layout in self.layouts)

    def words(self, rows: int, lanes: int) -> int:
        """Of the buffers and the kernels' work, for a block of rows."""
        plain, padded = self.offset()
        return plain * rows + padded * (rows + -rows % lanes) + self.work_words(rows, lanes)

    def local_words(self, lanes: int) -> int:
        """Of the arrays that kernels and loops declare themselves."""
        passed = sum(call.width * lanes for call in self.calls if call.passes_on)
        return passed + max(_local_words(layout, lanes) for layout in self.layouts)


def _local_words(layout: Layout, lanes: int) -> int:
    inner = max((_local_words(each, lanes) for each in layout.body), default=0)
    return inner + layout.array_words(1, lanes) * (not layout.takes_work)


def kernel_names(program: Program, in_loop: bool = False) -> list[str]:
    """By their node, as `inspect --graph` numbers it, and their kind."""
    seen, names = Counter[str](), []
    for kernel, owner in zip(program.kernels, program.owners, strict=True):
        name = kind(kernel) if in_loop else f"node{owner + 1}_{kind(kernel)}"
        seen[name] += 1
        names.append(name + str(seen[name]) * (seen[name] > 1))
    return names


def outlined(program: Program) -> dict[int, int]:
    """In a long program: the kernels that are called, not inlined, each with the first like it.

    A compiler's time grows faster than a function's length, and an unrolled recurrence has the
    same kernels and weights at every step.
    """
    firsts: dict[object, int] = {}
    return {
        number: firsts.setdefault(kernel.signature(), number)
        for number, kernel in enumerate(program.kernels[:-1])
        if len(program.kernels) > _MOST_INLINED
        and all(x.number and not program.is_line(x.number) for x in kernel.sources())
        and not program.is_line(number + 1)
    }


def plan_single(program: Program, layouts: Sequence[Layout], widens: bool) -> Plan:
    """Vector code `widens` integer inputs to words first."""
    steps = _steps(program, ["rows"] * len(layouts), widens)
    return _plan(program, layouts, steps, kernel_names(program), is_single=True)


def plan_body(loop: Loop, layouts: Sequence[Layout]) -> Plan:
    steps = _steps(loop.body, ["rows"] * len(layouts), False)
    return _plan(loop.body, layouts, steps, kernel_names(loop.body, True), is_single=True)


def plan_batch(program: Program, layouts: Sequence[Layout], instructions: InstructionSet) -> Plan:
    """All by rows, if a vector of rows would take too much memory."""

    def planned(schedules: list[Schedule]) -> Plan:
        steps = _steps(program, schedules, widens=bool(program.reads))
        return _plan(program, layouts, steps, kernel_names(program), is_single=False)

    plan = planned(_schedules(program, layouts, instructions))
    return plan if sum(plan.offset()) <= MOST_LANE_WORDS else planned(["rows"] * len(layouts))


def _schedules(
    program: Program, layouts: Sequence[Layout], instructions: InstructionSet
) -> list[Schedule]:
    """A kernel with no preference follows the first that reads its result."""
    wanted: dict[int, Schedule] = {}
    schedules: list[Schedule] = []
    for number in range(len(layouts), 0, -1):
        schedules.append(layouts[number - 1].schedule(instructions) or wanted.get(number, "rows"))
        wanted |= {source.number: schedules[-1] for source in program.kernels[number - 1].sources()}
    return schedules[::-1]


def _steps(program: Program, schedules: list[Schedule], widens: bool) -> list[_Step]:
    """The last one makes the output, by rows."""
    steps = [_Step(None, [], (0, "rows"), program.channels)] * widens
    made: set[_Held] = {(0, "rows")}

    def provide(number: int, width: int, schedule: Schedule) -> _Held:
        if (number, schedule) not in made:
            other: Schedule = "rows" if schedule == "lanes" else "lanes"
            steps.append(_Step(None, [(number, other)], (number, schedule), width))
            made.add((number, schedule))
        return number, schedule

    for index in sorted(range(len(schedules)), key=lambda n: not program.histories[n + 1]):
        kernel, schedule = program.kernels[index], schedules[index]
        read = (source for source in kernel.sources() if not program.is_line(source.number))
        sources = [provide(source.number, source.width, schedule) for source in read]
        steps.append(_Step(index, sources, (index + 1, schedule), kernel.width))
        made.add((index + 1, schedule))
    provide(len(schedules), program.outputs, "rows")
    return steps


def _plan(
    program: Program,
    layouts: Sequence[Layout],
    steps: list[_Step],
    titles: list[str],
    is_single: bool,
) -> Plan:
    last_read = {source: n for n, step in enumerate(steps) for source in step.sources}
    names: dict[_Held, str] = {(0, "rows"): "x", (len(layouts), "rows"): "y"}
    homes: dict[_Held, int] = {}
    buffers, busy_until, y_busy_until = list[Buffer](), list[int](), -1
    calls: list[Call] = []
    answers = not program.history
    for n, (index, sources, result, width) in enumerate(steps):
        layout, until = None if index is None else layouts[index], last_read.get(result, n)
        answers |= not program.histories[result[0]]
        if layout and is_single and layout.lies_at is not None and result not in names:
            names[result] = f"&lines[{layout.lies_at}]"
            continue
        reads_lines = (layout and not sources) or (calls and calls[-1].passes_on)
        passes_on = bool(reads_lines) and result[1] == "lanes" and until == n + 1
        passes_on = passes_on and width <= _MOST_PASSED and steps[n + 1][:2] != (None, [result])
        passes_on = passes_on and steps[n + 1].sources == [result]
        arguments = [names[source] for source in sources] or ["x"] * (not layout)
        function = f"to_{result[1]}" if sources else "widen"
        if not (layout or sources) or (result not in names and not program.is_line(result[0])):
            names[result] = titles[index] if index is not None else f"{arguments[0]}_{result[1]}"
            is_idle = answers and y_busy_until < n and until < len(steps) - 1
            if passes_on:
                pass
            elif layout and layout.in_place and last_read[sources[1]] == n and sources[1] in homes:
                homes[result] = homes[sources[1]]
            elif (
                is_idle
                and not (layout and layout.in_place)
                and (result[1], width) == ("rows", program.outputs)
                and not layouts[-1].fuses_argmax
            ):
                names[result], y_busy_until = "y", until  # which is idle until the last step
            elif free := [
                number
                for number, end in enumerate(busy_until)
                if end < n and buffers[number].in_lanes == (result[1] == "lanes")
            ]:
                homes[result] = min(free, key=lambda number: abs(buffers[number].words - width))
            else:
                homes[result] = len(buffers)
                buffers.append(Buffer())
                busy_until.append(until)
        if (home := homes.get(result)) is not None:
            buffer, busy_until[home] = buffers[home], until
            buffer.words, buffer.values = max(buffer.words, width), buffer.values + 1
            buffer.in_lanes |= result[1] == "lanes"
        name = names.get(result)
        calls.append(
            Call(index, function, result[1], arguments, name, home, width, answers, passes_on)
        )
    return Plan(calls, buffers, layouts)
