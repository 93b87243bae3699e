"""Detects or decodes a recording with compiled code, in constant memory."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kan2c.compiled import Compiled
from kan2c.data.captures import Capture, open_capture
from kan2c.errors import Kan2cError, printable, require
from kan2c.output import PathLike, staged_file
from kan2c.radio.blocks import BlockLink
from kan2c.radio.ftn import FtnLink

_AT_LEVEL_DB = 2  # noise from 0 dB up moves the power by less than this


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
    overwrite: bool = False,
) -> Reception:
    """Write a bit for each symbol, or a message for each block, as .npy or else as raw values.

    Samples are multiplied by `gain`; by default, by what brings them to the model's level.
    `modulation` is "bpsk" for the real part alone, or "qpsk" for a bit from each rail.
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
    powers = sum(np.ones(len(piece)) @ np.square(piece, dtype=float) for piece in samples.pieces())
    notes: list[str] = []
    if detects:
        rails = _rails(samples, np.asarray(powers), modulation, notes)
        count, powers = samples.rows * rails, np.asarray(powers)[:rails]
    else:
        count = _blocks(compiled, samples, notes)
    if gain is None:
        gain = _gain(compiled, samples, float(np.mean(powers)) / samples.rows, notes)
    receiver = _Receiver(compiled, gain)
    results = receiver.detected(samples, rails, soft) if detects else receiver.decoded(samples)
    code = "<f4" if soft else "u1" if detects else "<u4"
    with staged_file(path) as file:
        if path.suffix.lower() == ".npy":
            header = {"descr": np.dtype(code).str, "fortran_order": False, "shape": (count,)}
            np.lib.format.write_array_header_1_0(file, header)
        for result in results:
            file.write(result.astype(code).tobytes())
    return Reception(path, count, unit, gain, receiver.saturated, tuple(notes))


def _rails(samples: Capture, powers: np.ndarray, modulation: str | None, notes: list[str]) -> int:
    require(samples.columns <= 2, f"{samples.label} has {samples.columns} columns, not I and Q.")
    require(samples.columns == 2 or modulation != "qpsk", "QPSK needs complex samples.")
    if modulation is None and samples.columns == 2:
        if powers[0] < powers[1] / 2:
            raise Kan2cError("most power is in Q, so the carrier's phase is not recovered.")
        modulation = "qpsk" if powers[1] > 0.7 * powers[0] else "bpsk"
        notes.append(f"Taken as {modulation.upper()}, from the power in Q; --modulation sets it.")
    return 2 if modulation == "qpsk" else 1


def _blocks(compiled: Compiled, samples: Capture, notes: list[str]) -> int:
    inputs, link = compiled.module.INPUTS, compiled.link
    if isinstance(link, BlockLink) and link.csi:
        wanted = f"an .npy array with rows of {inputs}: conj(h) y as I and Q, then |h|^2"
        require(samples.columns == inputs, f"this decoder uses the gains, so it needs {wanted}.")
    fits = samples.columns in (1, 2, inputs)
    require(fits, f"{samples.label} has rows of {samples.columns} values, and a block {inputs}.")
    blocks, rest = divmod(samples.rows * samples.columns, inputs)
    require(blocks, f"{samples.label} is shorter than a block.")
    notes += [f"The last {rest} values make no whole block, and are left out."] * bool(rest)
    return int(blocks)


def _gain(compiled: Compiled, samples: Capture, power: float, notes: list[str]) -> float:
    link, expected = compiled.link, compiled.report["recipe"].get("sample_power")
    require(power, f"every sample of {samples.label} is zero.")
    if link:
        rng, level = np.random.default_rng(0), compiled.report["operating_point_db"]
        if isinstance(link, FtnLink):
            heard = link.transmit(rng, level, 1 << 18)[1]
        else:
            codebook = compiled.module.dequantize(compiled.module.encode(np.arange(2**link.k)))
            heard = link.transmit(rng, level, codebook, 1 << 14)[1].inputs
        expected = float(np.mean(heard**2))
    off_db = 10 * math.log10(power / expected) if expected else 0
    if not samples.is_integer and abs(off_db) <= _AT_LEVEL_DB:
        return 1.0
    require(expected, "the model does not record its samples' level; give --gain.")
    notes.append(
        f"The level is {off_db:+.1f} dB from the model's, and was matched; --gain sets it."
    )
    return float(10 ** (-off_db / 20))


class _Receiver:
    def __init__(self, compiled: Compiled, gain: float) -> None:
        self._compiled, self._gain, self.saturated = compiled, np.float32(gain), 0
        self._kernel, self._range = compiled.fastest_kernel(), compiled.report["input_range"][0]

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        values = np.asarray(values * self._gain)
        if self._compiled.is_integer:
            low, high = self._range
            self.saturated += int(np.count_nonzero((values < low) | (values > high)))
        return values

    def detected(self, samples: Capture, rails: int, soft: bool) -> Iterator[np.ndarray]:
        """Each piece follows a window's worth of the last, which is all that a state holds."""
        history, delay = self._compiled.module.INPUTS - 1, self._compiled.module.DELAY
        before, early = np.zeros((rails, history), np.float32), delay
        for piece in itertools.chain(samples.pieces(), [before.T[:delay]]):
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
