"""A model's name: the prefix of its C symbols, and the name of its files and Python module."""

import keyword
import re

from kan2c.errors import Kan2cError, printable

_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_C_KEYWORDS = """auto break case char const continue default do double else enum extern float for
goto if inline int long register restrict return short signed sizeof static struct switch typedef
union unsigned void volatile while"""
# NAME.h or NAME.py would hide these from the generated code itself.
_NEEDED = "numpy stddef stdint stdlib immintrin emmintrin xmmintrin features"
_RESERVED = {*_C_KEYWORDS.split(), *_NEEDED.split(), *keyword.kwlist}


def check_name(name: str) -> str:
    if not _IDENTIFIER.fullmatch(name):
        problem = "is not a C identifier of at most 64 characters that starts with a letter"
    elif name in _RESERVED:
        problem = "is reserved in C or Python"
    else:
        return name
    raise Kan2cError(
        f"the name '{printable(name)}' {problem}.", f"Try --name {default_name(name)}."
    )


def default_name(source: str) -> str:
    """From a file's name: my-net.pt gives my_net, and 0.1_state gives model_0_1."""
    stem = source.removesuffix("_state") if source.endswith("_state") else source.rsplit(".", 1)[0]
    name = "_".join(re.findall(r"[A-Za-z0-9]+", stem))[:50]
    return name if name[:1].isalpha() and name not in _RESERVED else f"model_{name}".rstrip("_")
