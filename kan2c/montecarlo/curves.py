"""Points of error-rate curves, as a table, CSV, JSON or a plot."""

import csv
import io
import itertools
import json
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, fields, replace
from pathlib import Path
from typing import Any

from kan2c.errors import printable, require
from kan2c.support.figures import (
    FIGURE_SUFFIXES,
    add_legend,
    check_figure,
    new_figure,
    write_figure,
)
from kan2c.support.output import GENERATOR, Kind, check_writable, write_file
from kan2c.support.text import columns

_CURVES = Kind("error rates", r'^system,channel,ebn0_db,stopped|by kan2c \S+\s+"points"')


@dataclass(frozen=True)
class Point:
    """Each low and high bound a 95% interval. What does not apply is None."""

    system: str
    channel: str
    ebn0_db: float
    stopped: str  # "error count", "trial limit" or "closed form"
    bit_errors: int | None = None
    bits: int | None = None
    ber: float | None = None
    ber_low: float | None = None
    ber_high: float | None = None
    block_errors: int | None = None
    blocks: int | None = None
    bler: float | None = None
    bler_low: float | None = None
    bler_high: float | None = None

    def rate(self, blocks: bool) -> tuple[float | None, float | None, float | None]:
        """The BLER or the BER, and its interval."""
        if blocks:
            return self.bler, self.bler_low, self.bler_high
        return self.ber, self.ber_low, self.ber_high


def _curves(points: Sequence[Point]) -> list[list[Point]]:
    return [list(curve) for _, curve in itertools.groupby(points, lambda p: (p.system, p.channel))]


def relabelled(points: Sequence[Point], names: Sequence[str]) -> list[Point]:
    """`ber` gives each system's points in turn, and equally many."""
    return [replace(p, system=names[n * len(names) // len(points)]) for n, p in enumerate(points)]


def cell(point: Point, blocks: bool) -> str:
    rate, low, high = point.rate(blocks)
    errors, trials = (
        (point.block_errors, point.blocks) if blocks else (point.bit_errors, point.bits)
    )
    if rate is None or trials is None:
        return "" if rate is None else f"{rate:.2e}"
    shown = f"{rate:.2e} [{low:.2e}, {high:.2e}]" if errors else f"below {high:.2e}"
    return f"{shown:29} {errors:>7,} / {trials:,}"


def as_table(points: Sequence[Point]) -> str:
    lines = []
    for curve in _curves(points):
        kinds = [blocks for blocks in (True, False) if curve[0].rate(blocks)[0] is not None]
        headings = (f"{'BLER' if blocks else 'BER':4} [95%], errors / trials" for blocks in kinds)
        rows = [["Eb/N0", *headings, "stopped by"]]
        rows += [[f"{p.ebn0_db:g} dB", *(cell(p, k) for k in kinds), p.stopped] for p in curve]
        lines += [f"{curve[0].system}: {curve[0].channel}", columns(rows)]
    return "\n".join(lines) + "\n"


def as_json(points: Sequence[Point]) -> str:
    return json.dumps({"generator": GENERATOR, "points": [*map(asdict, points)]}, indent=2) + "\n"


def as_csv(points: Sequence[Point]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(field.name for field in fields(Point))
    for system, *rest in map(astuple, points):
        # A spreadsheet would run a name that starts like a formula.
        writer.writerow(["./" * system.lstrip().startswith(tuple("=+-@")) + system, *rest])
    return text.getvalue()


def as_figure(points: Sequence[Point]) -> Any:
    """BLER if any point has one, and otherwise BER. A triangle is an upper bound."""
    blocks = any(point.bler is not None for point in points)
    figure = new_figure(7, 4.6)
    axes = figure.subplots()
    lines, names = [], []
    for curve in _curves(points):
        of_blocks = curve[0].bler is not None
        rates = sorted((point.ebn0_db, *point.rate(of_blocks)) for point in curve)
        style = "--" if curve[0].stopped == "closed form" else ".-"
        lines += axes.plot([r[0] for r in rates if r[1]], [r[1] for r in rates if r[1]], style)
        names.append(curve[0].system + " (BER)" * (blocks and not of_blocks))
        for level, rate, low, high in rates:
            if high is not None:
                span = [low or high, high]
                axes.plot([level] * 2, span, "_-" if rate else "v", color=lines[-1].get_color())
    axes.set(yscale="log", xlabel="Eb/N0 (dB)", ylabel="BLER" if blocks else "BER")
    axes.set_title(f"{points[0].channel}, with 95% intervals")
    axes.grid(which="both", alpha=0.3)
    add_legend(axes, lines, names)
    return figure


_TEXTS = {".csv": as_csv, ".json": as_json}


def check_destination(path: Path) -> None:
    suffix = path.suffix.lower()
    known = suffix in (*_TEXTS, *FIGURE_SUFFIXES)
    require(known, f"{printable(path, 500)} must end in .csv, .json, .png or .svg.")
    if suffix in _TEXTS:
        check_writable(path, _CURVES)
    else:
        check_figure(path)


def write(points: Sequence[Point], path: Path) -> None:
    """In the format that the path's extension names."""
    if as_text := _TEXTS.get(path.suffix.lower()):
        write_file(path, as_text(points).encode(), _CURVES)
    else:
        write_figure(as_figure(points), path)
