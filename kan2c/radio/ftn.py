"""Faster-than-Nyquist BPSK: root-raised-cosine pulses every tau symbol periods."""

import functools
from dataclasses import dataclass

import numpy as np
import scipy.fft

from kan2c.errors import require
from kan2c.radio import bcjr, bounds, equaliser, tilting
from kan2c.radio.link import Link, Modem, System, Trials, padded_for
from kan2c.radio.viterbi import viterbi
from kan2c.support.arrays import Bits, Float32, Float64
from kan2c.support.choices import NOISES

_FRAME = 256  # symbols; far longer than a burst of errors


@dataclass(frozen=True)
class FtnLink(Link):
    """r[k] = sum g[l] x[k - l] + n[k] after the matched filter, where g is the raised cosine.

    The noise has variance 1 / (2 Eb/N0). Coloured noise, which is what that filter gives, has g
    as its correlation.
    """

    tau: float = 0.8
    roll_off: float = 0.35
    noise: str = "coloured"

    kind, task, counts_blocks, chunk, most_trials = "ftn", "detector", False, 1 << 18, 10**8
    baselines, closed_forms = r"hard|mmse|(bcjr|viterbi)(:\d+)?", ("bpsk-theory",)
    operating_point_db, levels_db, bits = 7.0, (7, 8, 9, 10), 1

    def __post_init__(self) -> None:
        require(0 < self.tau <= 1, f"tau must be in (0, 1], not {self.tau}: 1 is Nyquist's rate.")
        require(0 <= self.roll_off <= 1, f"the roll-off must be in [0, 1], not {self.roll_off}.")
        require(self.noise in NOISES, f"the noise must be {' or '.join(NOISES)}.")

    def __str__(self) -> str:
        return f"FTN, tau {self.tau:g}, roll-off {self.roll_off:g}, {self.noise} noise"

    @property
    def longest_burst(self) -> int:
        """Interference makes errors run on for about as long as it reaches."""
        return 1 if self.tau == 1 else 2 * bcjr.default_memory(self)

    @property
    def rivals(self) -> list[str]:
        return ["bcjr"]

    def noise_variance(self, ebn0_db: float) -> float:
        return float(0.5 * 10 ** (-ebn0_db / 10))

    def taps(self, lags: np.ndarray) -> Float64:
        t = self.tau * lags
        # The usual cos(pi b t) / (1 - (2 b t)^2), in a form without its removable singularity.
        window = np.pi / 4 * (np.sinc(self.roll_off * t + 0.5) + np.sinc(self.roll_off * t - 0.5))
        return np.asarray(np.sinc(t) * window)

    def transmit(
        self, rng: np.random.Generator, ebn0_db: float, count: int
    ) -> tuple[Bits, Float32]:
        """Random bits and their samples. Bit 0 is symbol +1.

        The block is one period of an endless signal, so it has no edges; see `wrapped`.
        """
        bits = rng.integers(2, size=count, dtype=np.uint8)
        noise = rng.standard_normal(count, np.float32) * self.noise_variance(ebn0_db) ** 0.5
        response = _response(self, count)
        spectrum = scipy.fft.rfft(1 - 2 * bits.astype(np.float32)) * response
        if self.noise == "white":
            return bits, scipy.fft.irfft(spectrum, count) + noise
        return bits, scipy.fft.irfft(spectrum + scipy.fft.rfft(noise) * np.sqrt(response), count)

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
        wrong = (system.decide(signal, ebn0_db)[-len(bits) :] != bits)[:trials]
        return np.asarray(np.add.reduceat(wrong, range(0, trials, _FRAME), dtype=np.intp))

    def baseline(self, name: str) -> System:
        kind, colon, memory = name.partition(":")
        within = not colon or 1 <= int(memory) <= bcjr.MOST_MEMORY
        require(within, f"the memory must be from 1 to {bcjr.MOST_MEMORY}.")
        return _Baseline(self, kind, int(memory or 0))

    def closed_form(self, name: str, ebn0_db: float) -> tuple[str, dict[str, float]]:
        return "uncoded on awgn", {"ber": bounds.bpsk_ber(ebn0_db)}


@dataclass(frozen=True)
class _Baseline(System):
    link: FtnLink
    name: str
    memory: int

    def decide(self, signal: Float32, ebn0_db: float) -> Bits:
        if self.name == "viterbi":
            return viterbi(self.link, self.memory).decide(signal)
        if self.name == "mmse":
            signal = equaliser.equalise(self.link, ebn0_db, signal)
        elif self.name == "bcjr":
            signal = bcjr.log_ratios(self.link, ebn0_db, signal, self.memory)
        return (signal < 0).view(np.uint8)


@functools.lru_cache(maxsize=8)
def _response(link: FtnLink, count: int) -> Float32:
    """The spectrum of g: the raised cosine's, with its one alias."""
    frequency = np.fft.rfftfreq(count)
    aliases = np.stack([frequency, 1 - frequency]) / link.tau
    excess = np.clip((aliases - 0.5) / max(link.roll_off, 1e-9), -0.5, 0.5)
    return np.asarray((1 - np.sin(np.pi * excess)).sum(axis=0) / (2 * link.tau), np.float32)
