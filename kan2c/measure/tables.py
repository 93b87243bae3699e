"""Reads a table of numbers from CSV or TSV, as people save it."""

import csv
import io
import re
from pathlib import Path

import numpy as np

from kan2c.arrays import Float64
from kan2c.errors import Kan2cError, printable

_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_MISSING = re.compile(r"#N/A|#[A-Z/0]+[!?]|(?i:n/a|null)|NA")  # a number's place, never a heading


def read_table(path: Path) -> Float64:
    """Rows of text above the numbers, empty rows and columns, and an unnamed index are skipped."""
    # Only headings can be anything but ASCII, and they are not used.
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise Kan2cError("it is not UTF-8 text; save it as CSV in UTF-8, or as .npz.")
    delimiter = _delimiter(text)
    if delimiter == " ":
        text = re.sub(r"(?m)^ +| +$", "", text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise Kan2cError(f"line {reader.line_num} is not CSV: {error}.") from error
    # A comment starts with "# "; a spreadsheet's #N/A is a bad cell.
    lines = [(n, cells) for n, cells in lines if any(cells) and cells[0][:2].rstrip() != "#"]
    widest = max((sum(map(bool, cells)) for _, cells in lines[-20:]), default=0)
    start = next((n for n, (_, cells) in enumerate(lines) if _is_data(cells, widest)), None)
    if start is None:
        raise Kan2cError("it has no row of numbers.")
    if _counts_columns(lines[start][1]) and start + 1 < len(lines):
        start += 1
    heading, rows = lines[start - 1][1] if start else [], lines[start:]
    width = max(len(cells) for _, cells in rows)
    rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows]
    columns = [c for c in range(width) if any(cells[c] for _, cells in rows)]
    if len(heading) == width and not heading[0] and columns[0] == 0:
        del columns[0]
    _refuse_ambiguous_commas(rows)
    return np.array([[_number(cells[c], line, c) for c in columns] for line, cells in rows])


def _delimiter(text: str) -> str:
    """Judged by the last rows. A comma comes late, since it may be the decimal mark."""
    last = [line for line in text[-100_000:].splitlines() if re.search(r"\d", line)][-20:]
    return next((d for d in "\t;|," if 2 * sum(d in line for line in last) > len(last)), " ")


def _parse(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


def _is_data(cells: list[str], width: int) -> bool:
    """By majority, so that one bad cell in the first row is reported rather than skipped."""
    numbers = sum(_parse(cell) is not None or bool(_MISSING.fullmatch(cell)) for cell in cells)
    return numbers > 0 and 2 * numbers >= sum(map(bool, cells)) >= min(2, width)


def _counts_columns(cells: list[str]) -> bool:
    """pandas heads unnamed columns 0, 1, 2 and so on."""
    named = [cell for cell in cells if cell]
    return named == [str(n) for n in range(len(named))]


def _number(cell: str, line: int, column: int) -> float:
    if (value := _parse(cell)) is None:
        found = f"holds '{printable(cell)}', not a number" if cell else "is empty"
        raise Kan2cError(f"line {line}, column {column + 1} {found}.")
    return value


def _refuse_ambiguous_commas(rows: list[tuple[int, list[str]]]) -> None:
    with_comma = [(line, cell) for line, cells in rows for cell in cells if "," in cell]
    has_points = any("." in cell for _, cells in rows for cell in cells)
    if with_comma and (has_points or all(_THOUSANDS.fullmatch(cell) for _, cell in with_comma)):
        line, cell = with_comma[0]
        raise Kan2cError(
            f"the comma in '{printable(cell)}' on line {line} may mark decimals or thousands; "
            "save the numbers without separators, with a decimal point."
        )
