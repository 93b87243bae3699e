"""Detects or decodes a recording with compiled code, in constant memory."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kan2c.check.signal_fit import Fit, fit_codewords, fit_symbols
from kan2c.data.capture import Capture
from kan2c.data.capture_files import open_capture
from kan2c.errors import Kan2cError, listed, printable, require
from kan2c.folders.compiled import Compiled
from kan2c.radio.blocks import BlockLink
from kan2c.support.output import PathLike, staged_file

_AT_LEVEL = 0.01  # a gain this close to 1, or within its own error of it, is left at 1


@dataclass(frozen=True)
class Reception:
    output: Path
    count: int  # of bits, ratios or messages
    unit: str
    gain: float
    saturated: int  # values beyond an integer build's range
    notes: tuple[str, ...]


def run(
    compiled: Compiled | PathLike,
    capture: PathLike,
    output: PathLike | None = None,
    *,
    format: str | None = None,
    gain: float | None = None,
    modulation: str | None = None,
    soft: bool = False,
    force: bool = False,
    overwrite: bool = False,
) -> Reception:
    """Write a bit for each symbol, or a message for each block, as .npy or else as raw values.

    Samples are multiplied by `gain`; by default, by what brings them to the model's level.
    `modulation` is "bpsk" for the real part alone, or "qpsk" for a bit from each rail.
    A capture that does not fit the model's constellation is refused, unless `force`.
    """
    compiled = Compiled.of(compiled)
    detects = compiled.task == "detector"
    require(detects or compiled.task == "autoencoder", "the folder is no detector or autoencoder.")
    require(detects or not (soft or modulation), "--soft and --modulation are for detectors.")
    require(modulation in (None, "bpsk", "qpsk"), "the modulation must be bpsk or qpsk.")
    require(gain is None or 0 < abs(gain) < math.inf, "the gain must be finite and not zero.")
    samples = open_capture(capture, format)
    unit = "ratios" if soft else "bits" if detects else "messages"
    path = Path(output or f"{Path(capture).stem}_{unit}.npy")
    if path.exists():
        recorded = path.resolve().with_suffix("") == Path(capture).resolve().with_suffix("")
        is_input = path.samefile(capture) or (recorded and "sigmf" in path.suffix)
        require(not is_input, "the output would replace the capture; give it another name.")
        is_code = any(map(path.samefile, compiled.files))
        require(not is_code, "the output would replace the compiled code; give it another name.")
        require(
            overwrite, f"{printable(path, 500)} exists; name another file, or give --overwrite."
        )
    notes = [f"The recording has gaps before samples {listed(samples.gaps)}."] * bool(samples.gaps)
    kernel = compiled.fastest_kernel()
    if detects:
        require(
            samples.columns <= 2, f"{samples.label} has {samples.columns} columns, not I and Q."
        )
        require(samples.columns == 2 or modulation != "qpsk", "QPSK needs complex samples.")
        fit = fit_symbols(compiled, samples, modulation)
        count = samples.rows * fit.rails
    else:
        count = _blocks(compiled, samples, notes)
        fit = fit_codewords(compiled, samples, kernel)
    if fit.fault and not force:
        raise Kan2cError(
            f"{samples.label} {fit.fault}.", "To decode it all the same, give --force."
        )
    if detects and modulation is None and samples.columns == 2:
        require(not fit.fault, f"{samples.label} does not show its modulation; give --modulation.")
        notes.append(f"Taken as {'BQ'[fit.rails - 1]}PSK, from what Q holds; --modulation sets it.")
    if fit.silent_rows:
        notes.append(
            f"About {fit.silent_rows:,} samples hold no signal, so their {unit} are noise."
        )
    gain = _gain(fit, samples, notes) if gain is None else gain
    receiver = _Receiver(compiled, kernel, gain)
    results = receiver.detected(samples, fit.rails, soft) if detects else receiver.decoded(samples)
    code = "<f4" if soft else "u1" if detects else "<u4"
    with staged_file(path) as file:
        if path.suffix.lower() == ".npy":
            header = {"descr": np.dtype(code).str, "fortran_order": False, "shape": (count,)}
            np.lib.format.write_array_header_1_0(file, header)
        for result in results:
            file.write(result.astype(code).tobytes())
    return Reception(path, count, unit, gain, receiver.saturated, tuple(notes))


def _blocks(compiled: Compiled, samples: Capture, notes: list[str]) -> int:
    inputs, link = compiled.module.INPUTS, compiled.link
    if isinstance(link, BlockLink) and link.csi:
        wanted = f"an .npy array with rows of {inputs}: conj(h) y as I and Q, then |h|^2"
        require(samples.columns == inputs, f"this decoder uses the gains, so it needs {wanted}.")
    fits = samples.columns in (1, 2, inputs)
    require(fits, f"{samples.label} has rows of {samples.columns} values, and a block {inputs}.")
    for row, lost in samples.gaps.items():
        if lost is None or row * samples.columns % inputs or lost * samples.columns % inputs:
            raise Kan2cError(
                f"{samples.label} has a gap before sample {row:,}, which may cut a block.",
                "Split the recording there, and start each part on a block.",
            )
    blocks, rest = divmod(samples.rows * samples.columns, inputs)
    require(blocks, f"{samples.label} is shorter than a block.")
    notes += [f"The last {rest} values make no whole block, and are left out."] * bool(rest)
    return int(blocks)


def _gain(fit: Fit, samples: Capture, notes: list[str]) -> float:
    if fit.gain is None:
        require(samples.stored.kind == "f", "the model does not record its level; give --gain.")
    if fit.gain is None or abs(fit.gain - 1) <= max(_AT_LEVEL, 3 * fit.error):
        return 1.0
    off_db = -20 * math.log10(fit.gain)
    notes.append(f"The signal is {off_db:+.1f} dB from the model's level, and was matched.")
    return float(fit.gain)


class _Receiver:
    def __init__(self, compiled: Compiled, kernel: Any, gain: float) -> None:
        self._compiled, self._gain, self.saturated = compiled, np.float32(gain), 0
        self._kernel, self._range = kernel, compiled.report["input_range"][0]

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            values = np.asarray(values * self._gain)
        if self._compiled.is_integer:
            low, high = self._range
            self.saturated += int(np.count_nonzero((values < low) | (values > high)))
        return values

    def detected(self, samples: Capture, rails: int, soft: bool) -> Iterator[np.ndarray]:
        """The stream starts again after each gap."""
        for stretch in samples.stretches:
            yield from self._stream(samples.pieces(rows=stretch), rails, soft)

    def _stream(self, pieces: Iterator[np.ndarray], rails: int, soft: bool) -> Iterator[np.ndarray]:
        """Each piece follows a window's worth of the last, which is all that a state holds."""
        history, delay = self._compiled.module.INPUTS - 1, self._compiled.module.DELAY
        before, early = np.zeros((rails, history), np.float32), delay
        for piece in itertools.chain(pieces, [before.T[:delay]]):
            lines = np.hstack([before, self._scaled(np.ascontiguousarray(piece.T[:rails]))])
            ratios = np.column_stack([self._kernel.detect_soft(line) for line in lines])
            ratios, before = ratios[history + early :], lines[:, len(piece) :]
            early = max(0, early - len(piece))
            yield self._kernel.dequantize(ratios) if soft else ratios < 0

    def decoded(self, samples: Capture) -> Iterator[np.ndarray]:
        inputs = self._compiled.module.INPUTS
        for piece in samples.pieces(multiple=inputs):
            whole = piece.ravel()[: piece.size - piece.size % inputs]
            yield self._kernel.decode(self._scaled(whole).reshape(-1, inputs))
