"""A model's name: the prefix of its C symbols, and the name of its files and Python module."""

import keyword
import re
import sys
import unicodedata
import zlib

from kan2c.errors import Kan2cError, printable

WEIGHTS_SUFFIX = ".bin"  # of a loadable model's blob
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_C_KEYWORDS = """auto break case char const continue default do double else enum extern float for
goto if inline int long register restrict return short signed sizeof static struct switch typedef
union unsigned void volatile while"""
# On the include path, NAME.h would hide these, and some file systems ignore case.
_C_HEADERS = """alloca arm_acle arm_mve arm_neon assert complex ctype endian errno features fenv
float inttypes iso646 limits locale malloc math memory mm_malloc pthread setjmp signal stdalign
stdarg stdatomic stdbit stdbool stdckdint stddef stdint stdio stdlib stdnoreturn string strings
tgmath threads time uchar unistd wchar wctype"""
_RESERVED = {*_C_KEYWORDS.split(), *keyword.kwlist, *sys.stdlib_module_names, "numpy"}


def code_files(name: str) -> list[str]:
    """Only a detector that knows its link has the last two."""
    return [name + end for end in (".h", ".c", "_test.c", ".py", "_receiver.h", "_receiver.c")]


def folder_files(name: str) -> list[str]:
    return [*code_files(name), name + WEIGHTS_SUFFIX]


def check_identifier(name: str) -> str:
    if not _IDENTIFIER.fullmatch(name):
        raise _refusal(
            name, "is not a C identifier of at most 64 characters that starts with a letter"
        )
    return name


def check_name(name: str) -> None:
    if _is_taken(check_identifier(name)):
        raise _refusal(name, "is a keyword, a standard header or a standard module in C or Python")


def _refusal(name: str, problem: str) -> Kan2cError:
    return Kan2cError(
        f"the name '{printable(name)}' {problem}.", f"Try --name {default_name(name)}."
    )


def _is_taken(name: str) -> bool:
    return (
        name in _RESERVED
        or name.lower() in _C_HEADERS.split()
        or bool(re.fullmatch(r"\w{1,3}intrin", name))
    )


def default_name(source: str) -> str:
    """From a file's name: my-net.pt gives my_net, and 0.1_state gives model_0_1.

    A name that loses letters, as one beyond ASCII does, gets a checksum to keep it apart.
    """
    stem = source.removesuffix("_state") if source.endswith("_state") else source.rsplit(".", 1)[0]
    stem = unicodedata.normalize("NFKD", stem)
    name = "_".join(re.findall(r"[A-Za-z0-9]+", stem.encode("ascii", "ignore").decode()))
    if not stem.isascii() or len(name) > 50:
        name = f"{name[:41]}_{zlib.crc32(ascii(stem).encode()):08x}"
    if name[:1].isalpha() and not _is_taken(name):
        return name
    return f"model_{name.lstrip('_')}".rstrip("_")
