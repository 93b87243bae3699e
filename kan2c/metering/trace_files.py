"""Reads a PPK2 or Joulescope CSV in pieces, as intervals of constant power."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from kan2c.arrays import Float64
from kan2c.errors import Kan2cError, printable, require

_PIECE_ROWS = 1 << 18
_HEAD_LINES, _LONGEST_LINE = 200, 4096
_QUANTITY = re.compile(r"(time|current|voltage|power|energy)(?:stamp)?(?:[(\[](.?)[savwj][)\]])?")
_PREFIXES = {"": 1.0, "m": 1e-3, "u": 1e-6, "\N{GREEK SMALL LETTER MU}": 1e-6, "n": 1e-9}
_PINS = "d0-d7"


@dataclass(frozen=True, eq=False)
class Intervals:
    starts_s: Float64
    ends_s: Float64
    watts: Float64
    marked: np.ndarray


class TraceFile:
    """A PPK2 row is a sample at its time. A Joulescope row is the mean up to its time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open() as file:
            head = [file.readline(_LONGEST_LINE) for _ in range(_HEAD_LINES)]
        for number, delimiter in itertools.product(range(_HEAD_LINES), "\t;,"):
            cells = [
                re.sub(r"[\s\"#]", "", cell).casefold() for cell in head[number].split(delimiter)
            ]
            matches = [_QUANTITY.fullmatch(cell) for cell in cells]
            names = [
                match[1] if match else cell for match, cell in zip(matches, cells, strict=True)
            ]
            is_title = len(names) == 1 and names == cells
            if {"current", "power"} & {*names} and not is_title:
                break
        else:
            raise Kan2cError(
                "it has no header of a PPK2 (Timestamp(ms),Current(uA),...) or a Joulescope "
                "(#time,current,voltage,...) in UTF-8, with a column of current."
            )
        self._header_line, self._delimiter = number + 1, delimiter
        self._columns = [name + " " * n * (name in names[:n]) for n, name in enumerate(names)]
        units = {match[1]: match[2] for match in matches if match}
        self._scales = {name: _PREFIXES.get(unit or "", np.nan) for name, unit in units.items()}
        self._ends_at_time = "voltage" in units or "power" in units
        for name, unit in units.items():
            require(names.count(name) == 1, f"it has two columns of {name}.")
            known = self._ends_at_time if unit is None else unit in _PREFIXES
            require(known, f"the header gives no known unit for the {name}.")
        self._decimal = "," if delimiter != "," and "," in "".join(head[number + 1 :]) else "."

    @property
    def has_voltage(self) -> bool:
        return self._ends_at_time

    def intervals(self, volts: float | None, pin: int | None) -> Iterator[Intervals]:
        require(self.has_voltage or volts, "it has no voltage; give the supply's with --volts.")
        has_clock = "time" in self._scales or {"energy", "power"} <= self._scales.keys()
        require(has_clock, "it has no times; export it again with its time stamps.")
        clock = "time" if "time" in self._scales else "energy"
        factors = (
            ["power"] if "power" in self._scales else [*{"current", "voltage"} & {*self._scales}]
        )
        marker = None if pin is None else self._marker(pin)
        carried, step_s, elapsed_s = np.empty((3, 0)), 0.0, 0.0
        for piece in self._pieces([clock, *factors], marker):
            watts = np.prod([self._numbers(piece, name) for name in factors], axis=0)
            watts *= 1 if self.has_voltage else volts
            marked = np.zeros(len(piece)) if marker is None else self._high(piece, marker, pin or 0)
            rows = np.hstack([carried, [self._numbers(piece, clock), watts, marked]])
            times, watts, marked = rows
            carried = rows[:, -1:]
            if clock == "energy":
                steps = np.divide(
                    np.diff(times), watts[1:], where=watts[1:] != 0, out=0 * watts[1:]
                )
                times = elapsed_s + np.concatenate([[0], np.abs(steps).cumsum()])
                elapsed_s = times[-1]
            if (backwards := np.flatnonzero(np.diff(times) < 0)).size:
                line = self._line(piece, backwards[0] + 1 - len(times))
                raise Kan2cError(f"time runs backwards on line {line}.")
            which = slice(1, None) if self._ends_at_time else slice(-1)
            if len(times) > 1:
                step_s = times[-1] - times[-2]
                yield Intervals(times[:-1], times[1:], watts[which], marked[which] > 0)
        require(step_s or carried.size, "it has no rows of numbers.")
        if not self._ends_at_time:
            yield Intervals(carried[0], carried[0] + step_s, carried[1], carried[2] > 0)

    def _marker(self, pin: int) -> str:
        name = next((name for name in (f"d{pin}", _PINS) if name in self._columns), None)
        if name is None:
            raise Kan2cError(f"it has no column for pin D{pin}; export the pins, or use --span.")
        return name

    def _pieces(self, quantities: list[str], marker: str | None) -> Iterator[Any]:
        with self._open() as file:
            # pandas would follow a quote in a title across the header.
            for _ in range(self._header_line - 1):
                file.readline(_LONGEST_LINE)
            pieces = pd.read_csv(
                file,
                sep=self._delimiter,
                decimal=self._decimal,
                header=0,
                names=self._columns,
                index_col=False,
                usecols=[*quantities, *filter(None, [marker])],
                dtype={marker: "category"},
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
                chunksize=_PIECE_ROWS,
            )
            yield from filter(len, (piece.dropna(how="all") for piece in pieces))

    def _open(self) -> TextIO:
        return self._path.open(encoding="utf-8-sig", errors="replace")

    def _line(self, piece: Any, row: int) -> int:
        return int(piece.index[row]) + self._header_line + 1

    def _refuse(self, piece: Any, name: str, bad: np.ndarray, expected: str) -> None:
        if bad.any():
            cell = piece[name].iloc[bad.argmax()]
            found = "is empty" if pd.isna(cell) else f"holds '{printable(cell)}', not {expected}"
            raise Kan2cError(f"on line {self._line(piece, int(bad.argmax()))}, the {name} {found}.")

    def _numbers(self, piece: Any, name: str) -> Float64:
        cells = piece[name]
        if cells.dtype.kind not in "iuf":
            cells = cells.astype(str).str.translate({0x2212: "-", 46: "?", ord(self._decimal): "."})
        values = pd.to_numeric(cells, errors="coerce").to_numpy(float)
        self._refuse(piece, name, ~np.isfinite(values), f"a number such as 1{self._decimal}5")
        return np.asarray(values * self._scales[name])

    def _high(self, piece: Any, name: str, pin: int) -> np.ndarray:
        """The PPK2 writes X for a pin that moved within a sample, and - for one that it lacks."""
        cells = piece[name].cat
        states = [re.sub(r"[.,]0*$", "", str(cell).strip()) for cell in cells.categories]
        if name == _PINS:  # a spreadsheet drops its leading zeros
            states = [text.rjust(8, "0")[pin] if len(text) <= 8 else "?" for text in states]
        state = np.array([*states, "?"])
        known = np.isin(state, [*"01X-"])
        self._refuse(piece, name, ~known[cells.codes], "a pin's state")
        return np.asarray((state == "1")[cells.codes])
