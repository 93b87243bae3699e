"""Writes a program as a Python module that imports only NumPy."""

import numpy as np

from kan2c.backends.rendering import kind, receiver_context, routine_names
from kan2c.program.arithmetic import Routine
from kan2c.program.integer_kernels import Curves, Matrix, Pack
from kan2c.program.kernel import Kernel
from kan2c.program.program import INT8_ONE, Loop, Program
from kan2c.program.stream_kernels import Window
from kan2c.program.trellis_kernels import BestPath, Smoother
from kan2c.support.templating import render

_PRIMITIVES = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} / {}",
    "sqrt": "np.sqrt({})",
    "at_most": "{}.clip(-_INFINITY, {})",  # NumPy's vectorised path needs both bounds
    "at_least": "{}.clip({}, _INFINITY)",
    "if_less": "np.where({} < {}, {}, {})",
    "abs": "np.abs({})",
    "exponent": "({}.view(np.uint32) >> 23).astype(np.float32)",
    "mantissa": "({}.view(np.uint32) & 0x7FFFFF | 0x3F800000).view(np.float32)",
    "to_exponent": "({}.view(np.uint32) << 23).view(np.float32)",
    "signed_mul": "{} * {}",
    "saturate": "{0}.clip(_I(-1 << {1} - 1), _I((1 << {1} - 1) - 1))",
    "max": "np.maximum({}, {})",
    "shift_left": "{} << {}",
    "shift_right": "{} >> {}",
    "mask": "{} & {}",
}
_CHUNK_VALUES = 1 << 18  # in the widest vector of a chunk of rows
_MOST_CHUNK_ROWS = 8192


def numpy_source(program: Program) -> str:
    spelled = {routine: f"_{name}" for routine, name in routine_names(program).items()}
    kernels = _kernels(program, "_k", spelled)
    used = "".join(kernels)
    widths = [program.channels, *map(_values_per_row, program.kernels)]
    fused = 0
    if program.task.decision == "argmax" and isinstance(program.kernels[-1], BestPath):
        fused = _chunk_rows(widths)
    elif program.task.decision == "argmax" and _by_blas(program.kernels[-1]):
        fused = _chunk_rows([*widths[:-1], _spread_width(program.kernels[-1])])
    context = {"table": _table, "program": program, "fused": fused, "codebook": program.codebook}
    template = program.task.template
    wrapping = render(f"numpy/{template}.py", int8_one=INT8_ONE, **context) if template else ""
    if program.receiver:
        wrapping += "\n\n" + render("numpy/receiver.py", table=_table, **receiver_context(program))
    return render(
        "numpy/module.py",
        program=program,
        routines=[_function(r, name) for r, name in spelled.items() if name in used],
        table=_table,
        kernels=kernels,
        wrapper=wrapping,
        arguments=[_arguments(program, number) for number in range(len(program.kernels))],
        fused=fused,
        chunk_rows=_chunk_rows(widths),
    )


def _kernels(program: Program, prefix: str, spelled: dict[Routine, str]) -> list[str]:
    """A loop comes after the kernels of its body."""
    texts, context = [], {"routine": spelled, "table": _table, "by_blas": _by_blas}
    for n, kernel in enumerate(program.kernels):
        if isinstance(kernel, Loop):
            texts += _kernels(kernel.body, f"{prefix}{n}_", spelled)
        texts.append(render(f"numpy/{kind(kernel)}.py", k=kernel, name=f"{prefix}{n}", **context))
    return texts


def _arguments(program: Program, number: int) -> str:
    """A vector with a history has a column for every step; any other, one for each result."""
    kernel, own, arguments = program.kernels[number], program.histories[number + 1], []
    for source in kernel.sources():
        history, lag = program.histories[source.number], max(kernel.lags_on(source), default=0)
        name, step = f"v{source.number}", "step" if history and not own else "1"
        first = history - own - lag
        if program.is_line(source.number):
            arguments += [name + f"[:, {first}:]" * bool(first), step]
        else:
            arguments.append(name + f"[:, {first}::{step}]" * bool(first))
    return ", ".join(arguments)


def _chunk_rows(widths: list[int]) -> int:
    return min(_MOST_CHUNK_ROWS, max(16, _CHUNK_VALUES // max(widths)))


def _by_blas(kernel: Kernel) -> bool:
    """Curves are worth spreading out into a matrix product if many outputs share the work."""
    if type(kernel) is Curves:
        # Measured nanoseconds for an input, spread out and gathered.
        return bool(kernel.nodes.shape[1] * (3 + 0.06 * kernel.width) < 3.8 * kernel.width)
    return isinstance(kernel, Matrix)


def _spread_width(kernel: Kernel) -> int:
    return kernel.nodes[:, :, 0].size if isinstance(kernel, Curves) and _by_blas(kernel) else 1


def _values_per_row(kernel: Kernel) -> int:
    """NumPy does not pack features into words."""
    if isinstance(kernel, Loop):
        widths = [kernel.body.channels, *map(_values_per_row, kernel.body.kernels)]
        return len(kernel.patches) * max(widths)
    if isinstance(kernel, BestPath):
        return len(kernel.offsets) * len(kernel.paths.columns)
    if isinstance(kernel, Smoother):
        return kernel.margins + kernel.block
    width = len(kernel.columns) if isinstance(kernel, Pack | Window) else kernel.width
    return max(width, _spread_width(kernel))


def _table(name: str, values: np.ndarray, dtype: str | None = None) -> str:
    """Bytes in hexadecimal: exact, and quick for Python to parse."""
    code = "<f4"
    if values.dtype.kind != "f":
        size = max(int(values.max(initial=0)), -1 - int(values.min(initial=0)))
        code = np.min_scalar_type(-1 - size).newbyteorder("<").str
    dtype = dtype or ("intp" if values.dtype == np.intp else values.dtype.name)
    digits = values.astype(code).tobytes().hex()
    lines = "\n".join(digits[n : n + 96] for n in range(0, len(digits), 96))
    return f'{name} = _table("{code}", np.{dtype}, {values.shape}, """\n{lines}\n""")'


def _function(routine: Routine, name: str) -> str:
    """A variable is used again once its value is dead, which frees that array."""
    last_use = {operand: n for n, step in enumerate(routine.steps) for operand in step.operands}
    last_use |= dict.fromkeys(routine.results, -1)
    variables: dict[str | float, str] = {parameter: parameter for parameter in routine.parameters}
    free: list[str] = []
    lines = []

    def spell(operand: str | float) -> str:
        if isinstance(operand, int):
            return str(operand)
        return variables.get(operand) or f"_F({np.float32(operand)!s})"

    for n, step in enumerate(routine.steps):
        expression = _PRIMITIVES[step.primitive].format(*map(spell, step.operands))
        dead = [o for o in dict.fromkeys(step.operands) if o in variables and last_use[o] == n]
        free += [variables[operand] for operand in dead if operand not in routine.parameters]
        variables[step.result] = free.pop() if free else f"v{n}"
        lines.append(f"{variables[step.result]} = {expression}")
    body = "\n    ".join([*lines, f"return {', '.join(map(spell, routine.results))}"])
    return f"def {name}({', '.join(routine.parameters)}):\n    {body}"
