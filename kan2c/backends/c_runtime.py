"""What every C file starts from: the primitives of each instruction set, and the model's name."""

import re
from importlib.resources import files

import numpy as np

from kan2c.backends.c_literals import initialiser
from kan2c.support.templating import render

_GNU_LITTLE = "defined(__GNUC__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__"
_NEON = "defined(__ARM_NEON) && defined(__AARCH64EL__)"
_DSP = f"{_GNU_LITTLE} && defined(__ARM_FEATURE_DSP) && defined(__thumb2__)", "integer/dsp.h"
# Each header applies under its condition, until one has defined a vector; failing that, portable.h.
VECTOR_HEADERS = (
    ("defined(__SSE2__)", "x86.h"),
    ("defined(__AVX512F__)", "float32/avx512.h"),
    ("defined(__AVX512BW__)", "integer/avx512.h"),
    ("defined(__AVX2__)", "{}/avx2.h"),
    ("defined(__SSE2__)", "{}/sse2.h"),
    (_NEON, "neon.h"),
    (_NEON, "{}/neon.h"),
    _DSP,
)
SCALAR_HEADERS = (
    (f"{_GNU_LITTLE} && defined(__ARM_FP) && defined(__thumb2__)", "float32/vfp.h"),
    _DSP,
    (f"{_GNU_LITTLE} && defined(__ARM_ARCH_6M__) && defined(__OPTIMIZE__)", "integer/thumb1.h"),
    (f"{_GNU_LITTLE} && !defined(KAN2C_ADD_ROW)", "integer/fields.h"),
)
# A function or a one-line struct, with the comment above it. A function ends on its first line, or
# at a brace in column one.
_DEFINITION = re.compile(
    r"(?:^/\*(?:[^*]|\*(?!/))*\*/\n)?^(?:KAN2C_INLINE [^(\n]*?|typedef struct \{.*\} )(kan2c_\w+)"
    r"(?:;\n|\([^\n]*\}\n|\([^{]*\n\{\n(?:[^}\n][^\n]*\n|\n)*\}\n)",
    re.MULTILINE,
)
_NAME = re.compile(r"kan2c_\w+")


def runtime_text(family: str, vectors: bool, header: str) -> str:
    """For "integer" or "float32" words, in a file that includes `header`."""
    return render(
        "c/runtime.c",
        runtime=lambda name: files("kan2c.runtime").joinpath(name).read_text().rstrip(),
        family=family,
        header=header,
        headers=[
            (condition, file.format(family))
            for condition, file in (VECTOR_HEADERS if vectors else SCALAR_HEADERS)
            if file.rpartition("/")[0] in ("", "{}", family)
        ],
    )


def without_unused(runtime: str, code: str) -> str:
    """The runtime, less the definitions that the `code` after it never needs."""
    calls: dict[str, set[str]] = {}
    for match in _DEFINITION.finditer(runtime):
        calls.setdefault(match[1], set()).update(_NAME.findall(match[0]))
    used, new = set[str](), {*_NAME.findall(_DEFINITION.sub("", runtime) + code)}
    while new:
        used |= new
        new = {callee for name in new for callee in calls.get(name, ())} - used
    kept = _DEFINITION.sub(lambda match: match[0] * (match[1] in used), runtime)
    return re.sub(r"\n{3,}", "\n\n", kept)


def named(text: str, name: str) -> str:
    """With `name` for our prefix. It goes through a mark, since it may hold that prefix itself."""
    text = re.sub(r"kan2c(?=_|\.h)", "\0", text).replace("KAN2C_", f"{name.upper()}_")
    return text.replace("\0", name)


def c_type(dtype: np.dtype) -> str:
    return "float" if dtype.kind == "f" else f"{dtype.name}_t"


def table(name: str, values: np.ndarray) -> str:
    declaration = (
        f"static const {c_type(values.dtype)} {name}[{values.size} + KAN2C_SLACK] KAN2C_TABLE"
    )
    return f"{declaration} = {{\n{initialiser(values)}\n}};"
