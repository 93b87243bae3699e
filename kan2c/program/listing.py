"""A program as text: each kernel with its operations, and each line with its history."""

from kan2c.program.cost import operations
from kan2c.program.program import Loop, Program


def listing(program: Program) -> str:
    lines = [f"v0[{program.channels}] = {program.precision} input"]
    for number, kernel in enumerate(program.kernels, 1):
        call = f"{type(kernel).__name__}({', '.join(f'v{x.number}' for x in kernel.sources())})"
        notes = [f"{count:,} {kind}" for kind, count in sorted(operations([kernel]).items())]
        notes += [f"history {program.histories[number]}"] * program.is_line(number)
        lines.append(f"v{number}[{kernel.width}] = {call}: {', '.join(notes)}".rstrip(": "))
        if isinstance(kernel, Loop):
            lines += [f"    {line}" for line in listing(kernel.body).splitlines()[1:]]
    return "\n".join(lines)
