"""Faster-than-Nyquist signalling: root-raised-cosine pulses every tau symbol periods."""

import functools
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.fft

from kan2c.errors import require
from kan2c.radio import bcjr, bounds, equaliser, tilting
from kan2c.radio.link import Link, Modem, System, Trials, padded_for
from kan2c.radio.modulation import Modulation
from kan2c.radio.viterbi import viterbi
from kan2c.support.arrays import Bits, Float32, Float64
from kan2c.support.choices import NOISES

_FRAME = 256  # symbols; far longer than a burst of errors
_OPERATING_POINTS_DB = {1: 7.0, 2: 11.0, 3: 15.5, 4: 20.0}  # by a rail's bits: a BER near 7e-4


@dataclass(frozen=True)
class FtnLink(Link):
    """r[k] = sum g[l] x[k - l] + n[k] after the matched filter, where g is the raised cosine.

    A trial is one sample of one rail, whose symbols have a power of 1. With m bits in each, the
    noise has variance 1 / (2 m Eb/N0). Coloured noise, which is what that filter gives, has g as
    its correlation.
    """

    tau: float = 0.8
    roll_off: float = 0.35
    noise: str = "coloured"
    modulation: str = "bpsk"

    kind, task, counts_blocks, chunk, most_trials = "ftn", "detector", False, 1 << 18, 10**8
    baselines, closed_forms = r"hard|mmse|(bcjr|viterbi)(:\d+)?", ("bpsk-theory", "qam-theory")

    def __post_init__(self) -> None:
        require(0 < self.tau <= 1, f"tau must be in (0, 1], not {self.tau}: 1 is Nyquist's rate.")
        require(0 <= self.roll_off <= 1, f"the roll-off must be in [0, 1], not {self.roll_off}.")
        require(self.noise in NOISES, f"the noise must be {' or '.join(NOISES)}.")
        Modulation.named(self.modulation)

    def __str__(self) -> str:
        name = "FTN" if self.modulation == "bpsk" else f"FTN {self.constellation}"
        return f"{name}, tau {self.tau:g}, roll-off {self.roll_off:g}, {self.noise} noise"

    @functools.cached_property
    def constellation(self) -> Modulation:
        return Modulation.named(self.modulation)

    @property
    def bits(self) -> int:
        return self.constellation.bits

    @property
    def operating_point_db(self) -> float:
        return _OPERATING_POINTS_DB[self.bits]

    @property
    def levels_db(self) -> tuple[float, ...]:
        return tuple(self.operating_point_db + step for step in range(4))

    @property
    def longest_burst(self) -> int:
        """Interference makes errors run on for about as long as it reaches."""
        return self.bits if self.tau == 1 else 2 * bcjr.default_memory(self) * self.bits

    @property
    def rivals(self) -> list[str]:
        return ["bcjr" if self.bits == 1 else "mmse"]

    def fits(self, sizes: list[tuple[int, int]]) -> bool:
        return sizes[0][1] == self.bits

    def under(self, conditions: Self) -> Self:
        require(
            conditions.bits == self.bits,
            f"a model for {self.constellation} cannot detect {conditions.constellation}.",
        )
        return conditions

    def noise_variance(self, ebn0_db: float) -> float:
        return float(0.5 / self.bits * 10 ** (-ebn0_db / 10))

    def taps(self, lags: np.ndarray) -> Float64:
        t = self.tau * lags
        # The usual cos(pi b t) / (1 - (2 b t)^2), in a form without its removable singularity.
        window = np.pi / 4 * (np.sinc(self.roll_off * t + 0.5) + np.sinc(self.roll_off * t - 0.5))
        return np.asarray(np.sinc(t) * window)

    def spectrum(self, frequencies: Float64) -> Float64:
        """Of the raised cosine, at these cycles a sample."""
        excess = (np.abs(frequencies) / self.tau - 0.5) / max(self.roll_off, 1e-9)
        return np.asarray((1 - np.sin(np.pi * excess.clip(-0.5, 0.5))) / (2 * self.tau))

    def transmit(
        self, rng: np.random.Generator, ebn0_db: float, count: int
    ) -> tuple[Bits, Float32]:
        """Random bits, with a row for each symbol of QAM, and the samples of their rail.

        The block is one period of an endless signal, so it has no edges; see `wrapped`.
        """
        bits = rng.integers(2, size=(count, *self.constellation.shape), dtype=np.uint8)
        return bits, self.carry(rng, ebn0_db, self.constellation.amplitudes(bits))

    def carry(self, rng: np.random.Generator, ebn0_db: float, amplitudes: np.ndarray) -> Float32:
        """The samples of one period of a rail with these symbols."""
        count = len(amplitudes)
        noise = rng.standard_normal(count, np.float32) * self.noise_variance(ebn0_db) ** 0.5
        response = _response(self, count)
        spectrum = scipy.fft.rfft(amplitudes.astype(np.float32)) * response
        if self.noise == "white":
            return np.asarray(scipy.fft.irfft(spectrum, count) + noise)
        spectrum += scipy.fft.rfft(noise) * np.sqrt(response)
        return np.asarray(scipy.fft.irfft(spectrum, count))

    def send(
        self, rng: np.random.Generator, ebn0_db: float, count: int, modem: Modem
    ) -> tuple[Bits, Float32]:
        bits, samples = self.transmit(rng, ebn0_db, count)
        return bits, padded_for(samples, modem.window, modem.delay)

    def tilted(self, rng: np.random.Generator, ebn0_db: float, count: int, modem: Modem) -> Trials:
        return tilting.symbols(self, modem.window, modem.delay, rng, ebn0_db, count)

    def errors(
        self, system: System, rng: np.random.Generator, ebn0_db: float, trials: int
    ) -> np.ndarray:
        # Never a short block: its wrap-around would change the channel.
        bits, signal = self.send(rng, ebn0_db, self.chunk, system.modem())
        return errors_by_frame((system.decide(signal, ebn0_db)[-len(bits) :] != bits)[:trials])

    def baseline(self, name: str) -> System:
        kind, colon, memory = name.partition(":")
        most = bcjr.most_memory(self)
        require(kind != "bcjr" or self.bits == 1, "bcjr is for BPSK and QPSK; for QAM use viterbi.")
        require(not colon or 1 <= int(memory) <= most, f"the memory must be from 1 to {most}.")
        return _Baseline(self, kind, int(memory or 0))

    def closed_form(self, name: str, ebn0_db: float) -> tuple[str, dict[str, float]]:
        if name == "bpsk-theory":
            return "uncoded on awgn", {"ber": bounds.bpsk_ber(ebn0_db)}
        rate = bounds.qam_ber(self.constellation, self.noise_variance(ebn0_db))
        return f"uncoded {self.constellation} on awgn", {"ber": rate}


@dataclass(frozen=True)
class _Baseline(System):
    link: FtnLink
    name: str
    memory: int

    def decide(self, signal: Float32, ebn0_db: float) -> Bits:
        if self.name == "viterbi":
            return viterbi(self.link, ebn0_db, self.memory).decide(signal)
        if self.name == "bcjr":
            return (bcjr.log_ratios(self.link, ebn0_db, signal, self.memory) < 0).view(np.uint8)
        if self.name == "mmse":
            signal = equaliser.estimates(self.link, ebn0_db, signal)[0]
        return self.link.constellation.nearest(signal)


def errors_by_frame(wrong: np.ndarray) -> np.ndarray:
    """From a row of wrong bits for each trial."""
    starts = np.arange(0, wrong.size, _FRAME * wrong[0].size)
    return np.asarray(np.add.reduceat(wrong.ravel(), starts, dtype=np.intp))


@functools.lru_cache(maxsize=8)
def _response(link: FtnLink, count: int) -> Float32:
    """The spectrum of g: the raised cosine's, with its one alias."""
    return np.asarray(link.spectrum(np.fft.rfftfreq(count) - np.c_[[0, 1]]).sum(axis=0), np.float32)
