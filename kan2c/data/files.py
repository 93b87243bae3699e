"""Opens .npz, .npy, CSV and TSV files as named arrays."""

import contextlib
import itertools
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from kan2c.errors import Kan2cError, printable, require
from kan2c.support import limits
from kan2c.support.arrays import Float64

# What NumPy and zipfile raise on damaged files. A header can ask for any amount of memory.
ARRAY_ERRORS = (
    *(ValueError, EOFError, MemoryError, OverflowError, SyntaxError, TypeError, RuntimeError),
    *(tokenize.TokenError, zipfile.BadZipFile, zlib.error),
)
_INDEX = re.compile(r"|#|id|idx|index|row|unnamed: ?0", re.I)
INPUT_HEADING = re.compile(r"(?:x|in|input)[ _\[]?(\d{0,9})\]?", re.I)
OUTPUT_HEADING = re.compile(r"(?:y|out|output|target|label|prediction)[ _\[]?(\d{0,9})\]?", re.I)


@contextlib.contextmanager
def opened(path: Path, needs: str) -> Iterator[tuple[Mapping[str, np.ndarray], list[str]]]:
    """Its arrays, and a table's headings.

    Errors within the block are put down to the file, each row of which `needs` something.
    """
    label, suffix = printable(path, 500), path.suffix.lower()
    damage = ARRAY_ERRORS if suffix in (".npy", ".npz") else ()
    try:
        limits.DATA_BYTES.check(path.stat().st_size)
        if suffix == ".npz":
            limits.DATA_BYTES.check_unpacked(path)
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                yield archive, []
        elif suffix == ".npy":
            yield {"x": np.lib.format.open_memmap(path, "r")}, []
        else:
            values, headings = read_table(path)
            yield {"x": values}, headings
    except OSError as error:
        raise Kan2cError(f"cannot read {label}: {error.strerror or 'it is damaged'}.") from error
    except damage as error:
        raise Kan2cError(
            f"{label} is damaged or too large for the memory, or holds no plain NumPy arrays.",
            "Save it with np.savez(path, x=inputs, y=outputs).",
        ) from error
    except Kan2cError as error:
        raise Kan2cError(f"cannot use {label}: {error}", f"Each row needs {needs}.") from error


def read_array(path: Path, needs: str) -> np.ndarray:
    with opened(path, needs) as (arrays, _):
        require(len(arrays) == 1, f"it holds {len(arrays)} arrays, not one.")
        values = np.array(*arrays.values())
        require(values.dtype.kind in "biufc", "it holds no numbers.")
        return values


def read_table(path: Path) -> tuple[Float64, list[str]]:
    """Without an index, columns of words or empty columns; in the order that the headings give."""
    from kan2c.data.tables import Table  # pandas is slow to import

    table = Table(path)
    columns = [column for column in range(table.width) if not table.holds_words(column)]
    pieces = list(table.pieces())
    filled = [c for c in columns if any(piece[c].notna().any() for piece in pieces)]
    require(filled, "it has no column of numbers.")
    # Without a named column in their midst, the later ones would be taken for others.
    named = [c for c, heading in enumerate(table.headings[: filled[-1]]) if heading]
    columns = [c for c in columns if c in filled or (c in named and len(table.headings) > 1)]
    # A title, or a heading that leaves out an index, does not line up with the columns.
    headings = table.headings if len(table.headings) > columns[-1] else []
    names = {column: headings[column] if headings else "" for column in columns}
    if headings and len(columns) > 1 and columns[0] == 0 and _INDEX.fullmatch(names[0]):
        del names[0]
    order = _ordered(names)
    rows = [[table.numbers(piece, c, f"column {c + 1}") for c in order] for piece in pieces]
    return np.hstack(rows).T, [names[column] for column in order]


def _ordered(names: dict[int, str]) -> list[int]:
    """I before Q, outputs last, and numbered headings by their number.

    After an x, a y may be an input.
    """
    lower = [name.lower() for name in names.values()]
    if lower == ["q", "i"]:
        return [*names][::-1]
    has_axes = ("x", "y") in itertools.pairwise(lower)
    outputs = [c for c, name in names.items() if OUTPUT_HEADING.fullmatch(name)]
    outputs = [c for c in outputs if not (has_axes and names[c].lower() == "y")]
    order = []
    for columns, pattern in [
        ([c for c in names if c not in outputs], INPUT_HEADING),
        (outputs, OUTPUT_HEADING),
    ]:
        numbers = {c: int(m[1] or 0) for c in columns if (m := pattern.fullmatch(names[c]))}
        order += sorted(columns, key=numbers.__getitem__) if [*numbers] == columns else columns
    return order
