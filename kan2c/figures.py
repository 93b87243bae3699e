"""Makes and writes plots."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kan2c.errors import printable, require
from kan2c.output import GENERATOR, check_writable, write_file

FIGURE_SUFFIXES = (".png", ".svg")


def new_figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure  # slow to import

    return Figure(figsize=(width, height), layout="constrained")


def check_figure(path: Path) -> None:
    known = path.suffix.lower() in FIGURE_SUFFIXES
    require(known, f"{printable(path, 500)} must end in .png or .svg.")
    check_writable(path)


def add_legend(axes: Any, lines: Sequence[Any], names: Sequence[str]) -> None:
    """Matplotlib would hide a name that starts with _, and typeset one with $."""
    for text, name in zip(
        axes.legend(lines, ["name"] * len(lines)).get_texts(), names, strict=True
    ):
        text.set(text=name, parse_math=False)


def figure_bytes(figure: Any, kind: str) -> bytes:
    image = io.BytesIO()
    metadata = {"Software": GENERATOR} if kind == "png" else {"Title": GENERATOR, "Date": None}
    figure.savefig(image, format=kind, dpi=130, metadata=metadata)
    return image.getvalue()


def write_figure(figure: Any, path: Path) -> None:
    write_file(path, figure_bytes(figure, path.suffix.lower()[1:]))
