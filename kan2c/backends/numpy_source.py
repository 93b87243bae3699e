"""Writes a program as a Python module that imports only NumPy."""

import numpy as np

from kan2c.backends.rendering import distinct, kind, render
from kan2c.compiler.arithmetic import Routine
from kan2c.compiler.program import Program
from kan2c.compiler.tasks import Wrapper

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
}
_CHUNK_VALUES = 1 << 18  # in the widest vector of a chunk of rows
_MOST_CHUNK_ROWS = 8192


def numpy_source(program: Program, wrapper: Wrapper | None) -> str:
    names = distinct(routine for kernel in program.kernels for routine in kernel.routines())
    spelled = {routine: f"_{name}" for routine, name in names.items()}
    kernels = [
        render(f"numpy/{kind(kernel)}.py", k=kernel, name=f"_k{n}", routine=spelled, table=_table)
        for n, kernel in enumerate(program.kernels)
    ]
    widest = max(program.inputs, *(kernel.width for kernel in program.kernels))
    return render(
        "numpy/module.py",
        program=program,
        routines=[_function(routine, name) for routine, name in spelled.items()],
        kernels=kernels,
        wrapper=wrapper and render(f"numpy/{wrapper.template}.py", table=_table, **vars(wrapper)),
        chunk_rows=min(_MOST_CHUNK_ROWS, max(16, _CHUNK_VALUES // widest)),
    )


def _table(name: str, values: np.ndarray) -> str:
    """Bytes in hexadecimal: exact, and quick for Python to parse."""
    code = "<f4" if values.dtype.kind == "f" else "<i4"
    digits = values.astype(code).tobytes().hex()
    lines = "\n".join(digits[n : n + 96] for n in range(0, len(digits), 96))
    return f'{name} = _table("{code}", {values.shape}, """\n{lines}\n""")'


def _function(routine: Routine, name: str) -> str:
    """A variable is used again once its value is dead, which frees that array."""
    last_use = {operand: n for n, step in enumerate(routine.steps) for operand in step.operands}
    variables: dict[str | float, str] = {parameter: parameter for parameter in routine.parameters}
    free: list[str] = []
    lines = []

    def spell(operand: str | float) -> str:
        return variables.get(operand) or f"_F({np.float32(operand)!s})"

    for n, step in enumerate(routine.steps):
        expression = _PRIMITIVES[step.primitive].format(*map(spell, step.operands))
        dead = [o for o in dict.fromkeys(step.operands) if o in variables and last_use[o] == n]
        free += [variables[operand] for operand in dead if operand not in routine.parameters]
        variables[step.result] = free.pop() if free else step.result
        lines.append(f"{variables[step.result]} = {expression}")
    body = "\n    ".join([*lines, f"return {spell(routine.result)}"])
    return f"def {name}({', '.join(routine.parameters)}):\n    {body}"
