"""Fits a sparse KAN to a power amplifier's recordings, and compiles it as a stream of I and Q.

The output is a linear filter of the input x, plus terms that each have a complex cubic spline s:

    x[t - m] s(|x[t - j]|)    or    conj(x[t - m]) x[t - j]^2 s(|x[t - j]|)

Terms are added greedily, by least squares on the training split. The validation split picks the
spline's grid and the number of terms. The test split is only reported on.
"""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import scipy.linalg
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

import kan2c
from kan2c.data.files import read_array

WINDOW = 21  # samples, of which the newest is the output's own
MOST_LAG, MOST_GAP = 6, 4  # of a term's m, and between its m and j
GRIDS = (2, 4)  # the intervals of a spline
MOST_PARAMETERS = 300  # real ones
TOLERANCE_DB = 0.02  # the smallest model that comes so close to the best is taken
# On each tap's and each term's own output. Without it, an oversampled signal gets huge terms that
# cancel each other, which 16 bits cannot hold.
RIDGE = 1e-3
INT16_BUDGET = 0.005  # of the output's range
EDGE = 32  # samples at each end of a split that are left out, since their past is unknown


class Split(NamedTuple):
    x: np.ndarray  # complex
    y: np.ndarray


class Term(NamedTuple):
    is_conjugate: bool
    m: int
    j: int


TERMS = [
    Term(is_conjugate, m, j)
    for is_conjugate in (False, True)
    for m in range(MOST_LAG + 1)
    for j in range(max(0, m - MOST_GAP), m + MOST_GAP + 1)
    if not (is_conjugate and m == j)
]


@dataclass(frozen=True)
class Design:
    """The model's shape. Its formulas take the samples by lag, as NumPy arrays or as tensors."""

    peak: float  # of |x|; beyond it the splines are level
    grid: int
    terms: tuple[Term, ...] = ()

    def linear(self, x: list) -> list:
        return [*x, x[0].conj()]

    def carrier(self, x: list, term: Term):
        late, envelope = x[term.m], x[term.j]
        return late.conj() * (envelope * envelope) if term.is_conjugate else late

    def basis(self, sample) -> list:
        """Without a constant, which the linear filter has."""
        r = (abs(sample) / self.peak).clip(max=1)
        knots = (n / self.grid for n in range(1, self.grid))
        return [r, r**2, r**3, *((r - knot).clip(min=0) ** 3 for knot in knots)]

    def columns(self, x: list, terms: list[Term] | tuple[Term, ...]) -> np.ndarray:
        """(terms, samples, basis)."""
        bases = {j: np.column_stack(self.basis(x[j])) for j in {term.j for term in terms}}
        return np.array([self.carrier(x, term)[:, None] * bases[term.j] for term in terms])

    def matrix(self, signal: np.ndarray) -> np.ndarray:
        x = lagged(signal)
        return np.column_stack([np.ones(len(x[0])), *self.linear(x), *self.columns(x, self.terms)])


class Amplifier(nn.Module):
    """From (rows, I and Q, WINDOW) to (rows, I and Q)."""

    def __init__(self, design: Design, weights: np.ndarray) -> None:
        super().__init__()
        self.design, self.weights = design, weights

    def forward(self, window: Tensor) -> Tensor:
        design, weights = self.design, iter(self.weights.tolist())
        x = list(torch.complex(window[:, 0], window[:, 1]).flip(1).unbind(1))
        y = next(weights) + sum(next(weights) * each for each in design.linear(x))
        # Terms with one carrier share its multiplication, so their splines add up: a KAN layer.
        gains: dict[Term, Tensor] = {}
        bases = [design.basis(sample) for sample in x]
        for term in design.terms:
            shared = term if term.is_conjugate else term._replace(j=term.m)
            spline = sum(next(weights) * each for each in bases[term.j])
            gains[shared] = gains.get(shared, 0) + spline
        y = y + sum(design.carrier(x, term) * gain for term, gain in gains.items())
        return torch.stack([y.real, y.imag], 1)


def lagged(signal: np.ndarray) -> list[np.ndarray]:
    return [signal[EDGE - lag : len(signal) - EDGE - lag] for lag in range(WINDOW)]


def nmse_db(predicted: np.ndarray, measured: np.ndarray) -> float:
    errors, wanted = predicted - measured[EDGE:-EDGE], measured[EDGE:-EDGE]
    return float(10 * np.log10(np.vdot(errors, errors).real / np.vdot(wanted, wanted).real))


def greedy_terms(design: Design, train: Split) -> Iterator[Term]:
    """Each is the one that removes most of the remaining error."""
    chosen = np.linalg.qr(design.matrix(train.x))[0]
    candidates = design.columns(lagged(train.x), TERMS)
    candidates = np.hstack(np.linalg.qr(candidates)[0], dtype=np.complex64)
    size, error = candidates.shape[1] // len(TERMS), train.y[EDGE:-EDGE]
    for _ in range((MOST_PARAMETERS // 2 - chosen.shape[1]) // size):
        error = error - chosen @ (chosen.conj().T @ error)
        chosen = chosen.astype(np.complex64)
        candidates -= chosen @ (chosen.conj().T @ candidates)
        blocks = candidates.reshape(len(error), len(TERMS), size).swapaxes(0, 1)
        matches = (error.astype(np.complex64).conj() @ candidates).reshape(-1, size)
        grams = np.array([block.conj().T @ block for block in blocks]) + 1e-6 * np.eye(size)
        gains = np.vecdot(matches.conj(), np.linalg.solve(grams, matches.conj()[..., None])[..., 0])
        best = int(gains.real.argmax())
        chosen = np.linalg.qr(blocks[best])[0]
        yield TERMS[best]


def fitted(train: Split, validation: Split) -> tuple[Design, np.ndarray, float]:
    """The chosen model, its weights, and its NMSE on the validation split."""
    peak, fits = float(np.abs(train.x).max()), []
    for grid in GRIDS:
        terms = tuple(greedy_terms(Design(peak, grid), train))
        columns, unseen = (Design(peak, grid, terms).matrix(s.x) for s in (train, validation))
        # With fewer terms the columns are the first of these, and so are their QR factors.
        starts = [*range(1, WINDOW + 2), *range(WINDOW + 2, columns.shape[1], grid + 2)]
        parts = np.split(columns, starts, axis=1)
        ridge = RIDGE * scipy.linalg.block_diag(*(np.linalg.qr(part, "r") for part in parts))
        q, r = np.linalg.qr(np.vstack([columns, ridge]))
        projected = q[: len(columns)].conj().T @ train.y[EDGE:-EDGE]
        for count in range(1, len(terms) + 1):
            width = len(r) - (len(terms) - count) * (grid + 2)
            weights = np.linalg.lstsq(r[:width, :width], projected[:width])[0]
            score = nmse_db(unseen[:, :width] @ weights, validation.y)
            fits.append((Design(peak, grid, terms[:count]), weights, score))
    enough = min(score for _, _, score in fits) + TOLERANCE_DB
    return min((fit for fit in fits if fit[2] <= enough), key=lambda fit: len(fit[1]))


def read_split(folder: Path, name: str) -> Split:
    x, y = (read_iq(folder / f"{name}_{side}.csv") for side in ("input", "output"))
    if len(x) != len(y) or len(x) < 2 * EDGE + MOST_PARAMETERS or not (x.any() and y.any()):
        raise kan2c.Kan2cError(
            f"the {name} split has {len(x):,} inputs and {len(y):,} outputs.",
            f"Give as many of each, at least {2 * EDGE + MOST_PARAMETERS}, and not all zero.",
        )
    return Split(x, y)


def read_iq(path: Path) -> np.ndarray:
    values = read_array(path, "I and Q")
    if values.shape[1] != 2 or not np.isfinite(values).all():
        raise kan2c.Kan2cError(f"{path} must have two columns of finite numbers, I and Q.")
    return values @ [1, 1j]


def compiled_nmse_db(compiled: kan2c.Compiled, split: Split) -> float:
    module = compiled.module
    y = module.dequantize(module.process(np.column_stack([split.x.real, split.x.imag])))
    return nmse_db(y[EDGE:-EDGE] @ [1, 1j], split.y)


def report(data: Path, output: Path) -> None:
    train, validation, test = (read_split(data, name) for name in ("train", "val", "test"))
    design, weights, score = fitted(train, validation)
    print(
        f"{len(design.terms)} terms on {design.grid} intervals: {2 * len(weights)} real parameters"
    )
    print(f"Validation NMSE: {score:.2f} dB")
    rows = sliding_window_view(np.array([train.x.real, train.x.imag]), WINDOW, 1).swapaxes(0, 1)
    model = kan2c.load(Amplifier(design, weights).eval(), example=rows.copy(), task="stream")
    compiled = kan2c.compile(model, output, name="amplifier")
    print(f"Test NMSE in float32: {compiled_nmse_db(compiled, test):.2f} dB; wrote {output}")
    for precision, budget in [("float32", None), ("int16", INT16_BUDGET)]:
        with tempfile.TemporaryDirectory() as folder:
            small = kan2c.compile(
                model, folder, precision=precision, budget=budget, target="cortex-m4"
            )
            line = (
                f"On a Cortex-M4 in {precision}: test NMSE {compiled_nmse_db(small, test):.2f} dB"
            )
            if shutil.which("qemu-system-arm") and shutil.which("arm-none-eabi-gcc"):
                cost = kan2c.footprint(small, "cortex-m4")
                line += f", {cost.instructions_per_inference:,.0f} instructions a sample"
                line += f", {cost.flash_bytes:,} bytes of flash and {cost.ram_bytes:,} of RAM"
            print(line)


@click.command(help="Fit DATA/{train,val,test}_{input,output}.csv, and compile the model into OUT.")
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
def main(data: Path, out: Path) -> None:
    try:
        report(data, out)
    except kan2c.Kan2cError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
