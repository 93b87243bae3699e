"""Prints figures beside their goals, and says whether they guard against a regression."""

import functools
import re
from pathlib import Path

import numpy as np

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
SLACK = 0.2
_FEATURES = np._core._multiarray_umath.__cpu_features__
INSTRUCTION_SET = (
    "AVX-512"
    if _FEATURES.get("AVX512BW")
    else "AVX2"
    if _FEATURES.get("AVX2")
    else "this processor"
)


def _verdict(figure, at_least, at_most):
    met = (at_least is None or figure >= at_least) and (at_most is None or figure <= at_most)
    goal = f"at least {at_least:g}" if at_least else f"at most {at_most or 0:g}"
    return met, f" (goal: {goal}{'' if met else ', MISSED'})" * bool(at_least or at_most)


def _is_near(figure, published, is_better_lower):
    return (published / figure if is_better_lower else figure / published) >= 1 - SLACK


def reached(label, figure, at_least=None, at_most=None, published=None):
    """For a count, which is the same on any machine. Give a goal that is known to be missed its
    `published` figure, and then only a fall from that fails."""
    met, verdict = _verdict(figure, at_least, at_most)
    print(f"  {label}: {figure:.4g}{verdict}", flush=True)
    return met or (published is not None and _is_near(figure, published, at_least is None))


@functools.cache
def _ratios():
    """The manual's table of ratios: each row's cells by the names of their columns."""
    table = re.search(r"^\| Ratio \|.*?\n\n", PAGE.read_text(), re.M | re.S)[0]
    head, _, *rows = (
        [c.strip() for c in row.split("|")[1:-1]] for row in table.strip().split("\n")
    )
    return {row[0]: dict(zip(head, row, strict=True)) for row in rows}


def ratio(label, figure):
    """For a ratio of times. It fails if it is 20% worse than published for this instruction set."""
    row = _ratios()[label]
    goal, published = (
        re.search(r"[\d.]+", row.get(column, "")) for column in ("Goal", INSTRUCTION_SET)
    )
    is_better_lower, goal = "at most" in row["Goal"], goal and float(goal[0])
    _, verdict = _verdict(figure, *((None, goal) if is_better_lower else (goal, None)))
    holds = not published or _is_near(figure, float(published[0]), is_better_lower)
    known = f"{published[0] if published else 'nothing'} is published for {INSTRUCTION_SET}"
    print(
        f"  {label}: {figure:.3g}{verdict}; {known}{'' if holds else ', so this FAILS'}", flush=True
    )
    return holds
