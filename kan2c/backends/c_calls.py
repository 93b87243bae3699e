"""Orders the kernel calls of a C function, and shares its buffers between them."""

from dataclasses import dataclass

from kan2c.backends.c_layout import WIDEST_VECTOR, Layout, Schedule
from kan2c.program.program import Loop, Program

_MOST_INLINED = 48
_MOST_BLOCK_ROWS = 128
_BATCH_STACK_BYTES = 96 * 1024
_MOST_STACK_BYTES = 288 * 1024  # where even one vector of rows needs more than the above

# A value's number, and how its buffer is laid out.
_Held = tuple[int, Schedule]


@dataclass(frozen=True)
class Call:
    kernel: int | None  # None to transpose the one source into `schedule`
    schedule: Schedule
    sources: list[str]
    result: str | None  # a line has no buffer
    width: int
    answers: bool  # no line needs it, so a step that only fills the lines may skip it
    passes_on: bool  # only the next call reads its result, in one loop over groups with this one


@dataclass(frozen=True)
class Plan:
    calls: list[Call]
    buffers: dict[str, int]  # words for each row
    rows: int  # in a block
    row_bytes: int  # of buffers
    stack_bytes: int  # for a whole block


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


def plan_single(program: Program, layouts: list[Layout]) -> Plan:
    return _plan(program, layouts, ["rows"] * len(layouts), rows=1, simd=False)


def plan_body(loop: Loop, layout: Layout) -> Plan:
    return plan_single(loop.body, [*layout.body])


def _loop_bytes(loop: Loop, layout: Layout, simd: bool) -> int:
    """A patch, its buffers and its outputs, for a vector of positions or of rows."""
    body = _plan(loop.body, [*layout.body], ["rows"] * len(layout.body), 1, simd)
    each = body.stack_bytes + 4 * (loop.body.channels + simd * loop.body.outputs)
    return each * (WIDEST_VECTOR if simd else 1)


def plan_batch(program: Program, layouts: list[Layout], lookups: bool) -> Plan:
    """Blocks as tall as the stack budget allows; by rows if that is less than a vector."""
    schedules = _schedules(program, layouts, lookups)
    row_bytes = max(1, _plan(program, layouts, schedules, rows=1).row_bytes)
    rows = min(_MOST_BLOCK_ROWS, _BATCH_STACK_BYTES // row_bytes)
    if WIDEST_VECTOR * row_bytes <= _MOST_STACK_BYTES:
        rows = max(rows, WIDEST_VECTOR)
        return _plan(program, layouts, schedules, rows - rows % WIDEST_VECTOR)
    schedules = ["rows"] * len(layouts)
    rows = _BATCH_STACK_BYTES // max(1, _plan(program, layouts, schedules, rows=1).row_bytes)
    return _plan(program, layouts, schedules, max(1, min(_MOST_BLOCK_ROWS, rows)))


def _schedules(program: Program, layouts: list[Layout], lookups: bool) -> list[Schedule]:
    """A kernel with no preference follows the first that reads its result."""
    wanted: dict[int, Schedule] = {}
    schedules: list[Schedule] = []
    for number in range(len(layouts), 0, -1):
        layout = layouts[number - 1]
        preferred = "rows" if layout.looks_up and not lookups else layout.batch
        schedules.append(preferred or wanted.get(number, "rows"))
        wanted |= {source.number: schedules[-1] for source in program.kernels[number - 1].sources()}
    return schedules[::-1]


def _plan(
    program: Program, layouts: list[Layout], schedules: list[Schedule], rows: int, simd: bool = True
) -> Plan:
    steps: list[tuple[int | None, list[_Held], _Held, int]] = []
    made: set[_Held] = {(0, "rows")}

    def provide(number: int, width: int, schedule: Schedule) -> _Held:
        if (number, schedule) not in made:
            other: Schedule = "rows" if schedule == "lanes" else "lanes"
            steps.append((None, [(number, other)], (number, schedule), width))
            made.add((number, schedule))
        return number, schedule

    for index in sorted(range(len(layouts)), key=lambda n: not program.histories[n + 1]):
        kernel, schedule = program.kernels[index], schedules[index]
        read = (source for source in kernel.sources() if not program.is_line(source.number))
        sources = [provide(source.number, source.width, schedule) for source in read]
        steps.append((index, sources, (index + 1, schedule), kernel.width))
        made.add((index + 1, schedule))
    names = {(0, "rows"): "x", provide(len(layouts), program.outputs, "rows"): "y"}

    last_read = {source: n for n, (_, sources, _, _) in enumerate(steps) for source in sources}
    buffers: dict[str, int] = {}
    busy_until = {"y": -1}
    calls: list[Call] = []
    answers = not program.history
    for n, (kernel_index, sources, result, width) in enumerate(steps):
        answers |= not program.histories[result[0]]
        at = None if simd or kernel_index is None else layouts[kernel_index].lies_at
        if at is not None and result not in names:
            names[result] = f"lines + {at}"
            continue
        reads_lines = not sources or (bool(calls) and calls[-1].passes_on)
        passes_on = reads_lines and result[1] == "lanes" and last_read.get(result) == n + 1
        if passes_on := passes_on and steps[n + 1][0] is not None and steps[n + 1][1] == [result]:
            names[result] = f"t{n}"
        if result not in names and not program.is_line(result[0]):
            until = last_read.get(result, n)
            free = [name for name in buffers if busy_until[name] < n]
            name = min(free, key=lambda b: abs(buffers[b] - width), default=f"b{len(buffers)}")
            if kernel_index is not None and layouts[kernel_index].in_place:
                if last_read[sources[1]] == n and names[sources[1]] in buffers:
                    name = names[sources[1]]
            elif (
                answers
                and result[1] == "rows"
                and width == program.outputs
                and not layouts[-1].fuses_argmax
                and busy_until["y"] < n
                and until < len(steps) - 1
            ):
                name = "y"  # idle until the last step
            if name != "y":
                buffers[name] = max(buffers.get(name, 0), width)
            names[result], busy_until[name] = name, until
        arguments = [names[source] for source in sources]
        calls.append(
            Call(kernel_index, result[1], arguments, names.get(result), width, answers, passes_on)
        )
    own = max(layout.scratch_bytes + simd * layout.simd_scratch_bytes for layout in layouts)
    passed = sum(4 * call.width * WIDEST_VECTOR for call in calls if call.passes_on)
    if simd and program.reads:
        own += 4 * program.channels  # the inputs as words
    loops = zip(program.kernels, layouts, strict=True)
    fixed = max(_loop_bytes(k, layout, simd) if isinstance(k, Loop) else 0 for k, layout in loops)
    row_bytes = 4 * sum(buffers.values()) + own
    return Plan(calls, buffers, rows, row_bytes, rows * row_bytes + fixed + passed * (rows > 1))
