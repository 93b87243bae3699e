"""Channels and classical receivers against theory, Sionna and komm."""

import importlib
import itertools
import sys

import komm
import numpy as np
import pytest
import torch

from kan2c import BlockLink, FtnLink
from kan2c.montecarlo.counts import Counts
from kan2c.radio import bcjr, bounds, equaliser, golay, ofdm


@pytest.fixture
def sionna():
    if sys.version_info >= (3, 15):
        pytest.skip("Sionna needs h5py, which has no build for Python 3.15")
    return importlib.import_module("sionna.phy")


def counted(link, baseline, ebn0_db, trials):
    system = link.baseline(baseline)
    return Counts.of(system.link.errors(system, rng(), ebn0_db, trials), trials * system.link.bits)


def rng():
    return np.random.default_rng(0)


def complex_normal(generator, *shape):
    return generator.normal(size=(*shape, 2)) @ [1, 1j]


def assert_rate(errors, trials, expected, burst=1):
    assert errors > 100
    assert abs(errors - expected * trials) < 4 * (burst * expected * trials) ** 0.5


@pytest.mark.parametrize(("tau", "roll_off"), [(0.8, 0.35), (0.5, 1.0), (1.0, 0.25), (0.7, 0.0)])
def test_taps_are_the_raised_cosine(tau, roll_off):
    lags = np.arange(-12, 13)
    expected = komm.RaisedCosinePulse(roll_off).waveform(tau * lags)
    np.testing.assert_allclose(FtnLink(tau, roll_off).taps(lags), expected, atol=1e-7)


def test_samples_are_those_of_an_oversampled_matched_filter(sionna):
    bits, samples = FtnLink().transmit(rng(), 200, 600)
    pulse = sionna.signal.RootRaisedCosineFilter(80, 10, 0.35).coefficients.numpy()
    impulses = np.zeros(8 * len(bits))
    impulses[::8] = 1 - 2.0 * bits
    expected = np.convolve(impulses, np.convolve(pulse, pulse) / (pulse @ pulse), "same")[::8]
    np.testing.assert_allclose(samples[110:-110], expected[110:-110], atol=1e-3)


@pytest.mark.parametrize("link", [FtnLink(), FtnLink(0.6, 0.1), FtnLink(0.9, 1, "white")], ids=str)
def test_ftn_response_and_noise_colour(link):
    bits, noisy = link.transmit(rng(), 3, 2**18)
    clean = link.transmit(rng(), 200, 2**18)[1]
    lags = np.arange(-2000, 2001)
    np.testing.assert_allclose(clean[2000], link.taps(lags) @ (1 - 2.0 * bits[:4001]), atol=1e-4)
    noise = noisy - clean
    measured = [noise @ np.roll(noise, lag) / len(noise) for lag in range(4)]
    colour = link.taps(np.arange(4)) if link.noise == "coloured" else np.eye(4)[0]
    np.testing.assert_allclose(measured, colour * 0.5 / 10**0.3, atol=3e-3)


@pytest.mark.parametrize("name", ["hard", "mmse", "bcjr"])
def test_every_detector_meets_theory_without_interference(name):
    counts = counted(FtnLink(tau=1), name, 4, 2**18)
    assert_rate(counts.bit_errors, counts.bits, bounds.bpsk_ber(4))


@pytest.mark.parametrize(("name", "rate"), [("hard", 1.95e-2), ("mmse", 3.3e-3), ("bcjr", 8.1e-4)])
def test_published_ftn_rates_at_7_db(name, rate):
    counts = counted(FtnLink(), name, 7, 2**18)
    assert_rate(counts.bit_errors, counts.bits, rate, burst=2)


@pytest.mark.parametrize("noise", ["coloured", "white"])
def test_bcjr_gives_calibrated_posteriors(noise):
    link = FtnLink(0.75, 0.35, noise)
    bits, samples = link.transmit(rng(), 3, 100_001)
    ratios = bcjr.log_ratios(link, 3, samples)
    predicted = np.mean(1 / (1 + np.exp(np.abs(ratios))))
    assert_rate(((ratios < 0) != bits).sum(), len(bits), predicted, burst=2)
    assert predicted < ((equaliser.equalise(link, 3, samples) < 0) != bits).mean()


def test_bcjr_equals_a_sum_over_all_sequences():
    """Two certain runs pin twelve free symbols. The sum has the channel's whole response."""
    link, variance = FtnLink(), FtnLink().noise_variance(2)
    x = np.array(list(itertools.product([1, -1], repeat=12)))
    samples = np.concatenate([np.full(60, 9.0), rng().normal(size=12), np.full(60, 9.0)])
    x = np.pad(x, [(0, 0), (60, 60)], constant_values=1)
    interference = x @ link.taps(np.arange(132) - np.arange(132)[:, None])
    metric = (x * (samples - interference / 2)).sum(axis=1) / variance
    weights = np.exp(metric - metric.max())
    expected = np.log(weights @ (x[:, 60:72] > 0) / (weights @ (x[:, 60:72] < 0)))
    ratios = bcjr.log_ratios(link, 2, samples.astype(np.float32), 10)
    np.testing.assert_allclose(ratios[60:72], expected, atol=0.05)


@pytest.mark.parametrize(
    "link", [FtnLink(), FtnLink(0.65, 0.3), FtnLink(0.8, 0.35, "white")], ids=str
)
def test_bcjr_is_finite_at_any_noise(link):
    bits, samples = link.transmit(rng(), 60, 3000)
    ratios = bcjr.log_ratios(link, 60, samples)
    assert np.isfinite(ratios).all()
    np.testing.assert_array_equal(ratios < 0, bits)


def test_mmse_error_is_orthogonal_to_the_window():
    link = FtnLink(0.7, 0.2)
    bits, samples = link.transmit(rng(), 5, 2**18)
    error = equaliser.equalise(link, 5, samples) - (1 - 2.0 * bits)
    assert max(abs(error @ np.roll(samples, lag)) / len(bits) for lag in range(-32, 33)) < 5e-3


def test_golay_is_the_extended_golay_code():
    words = golay.codewords()
    assert np.bincount(words.sum(axis=1, dtype=int)).tolist() == (
        komm.GolayCode(extended=True).codeword_weight_distribution()
    )
    assert komm.BlockCode(generator_matrix=words[1 << np.arange(12)]).minimum_distance() == 8


def test_golay_decoder_is_maximum_likelihood():
    code = komm.BlockCode(generator_matrix=golay.codewords()[1 << np.arange(11, -1, -1)])
    messages, received = BlockLink().transmit(rng(), 0, golay.codebook(), 60)
    bits = komm.ExhaustiveCodewordDecoder(code, input_type="soft").decode(received.equalised)
    decoded = golay.decode(received.equalised)
    np.testing.assert_array_equal(decoded, bits @ (1 << np.arange(11, -1, -1)))
    assert (decoded != messages).any()


@pytest.mark.parametrize(
    ("channel", "known_gains", "ebn0_db", "rate"),
    [("awgn", False, 3, 1.2e-2), ("rayleigh", False, 6, 3.3e-2), ("rayleigh", True, 6, 1.7e-2)],
)
def test_published_golay_rates(channel, known_gains, ebn0_db, rate):
    counts = counted(BlockLink(channel=channel), "golay" + "-csi" * known_gains, ebn0_db, 30_000)
    assert_rate(counts.frame_errors, counts.frames, rate)


def test_union_bound_by_hand():
    terms = [(759, 8), (2576, 12), (759, 16), (1, 24)]
    expected = sum(count * komm.gaussian_q((weight * 10**0.5) ** 0.5) for count, weight in terms)
    assert bounds.golay_union_bler(5) == pytest.approx(expected)


@pytest.mark.parametrize("channel", ["awgn", "rayleigh", "ofdm"])
def test_uncoded_qpsk_meets_theory(channel):
    counts = counted(BlockLink(channel=channel), "uncoded", 5, 50_000)
    theory = bounds.bpsk_ber if channel == "awgn" else bounds.rayleigh_bpsk_ber
    assert_rate(counts.bit_errors, counts.bits, theory(5), burst=3)


def test_fading_is_equalised_as_sionna_does(sionna):
    link, variance = BlockLink(2, 1, "rayleigh", csi=True), 0.3
    sent = np.tile([1.0, 0.0], (50, 1))
    power = link.receive(rng(), 0, sent).inputs[:, 0]
    received = link.receive(rng(), variance, sent)
    np.testing.assert_allclose(received.inputs[:, 2], power, rtol=1e-6)
    # The phase cancels, so a real gain of the same power stands for h.
    h = torch.tensor(power**0.5, dtype=torch.complex64)[:, None, None]
    y = torch.from_numpy(received.inputs[:, :2].copy().view(np.complex64)) / h[:, 0]
    matrix = sionna.mimo.lmmse_matrix(h, torch.full_like(h, variance))
    np.testing.assert_allclose(received.equalised.view(np.complex64), matrix[:, 0] * y, rtol=1e-3)


def test_ofdm_reduces_to_fading_on_each_subcarrier_only_with_its_prefix():
    generator = rng()
    symbols, taps = complex_normal(generator, 5, 12), complex_normal(generator, 5, 4)
    expected = np.fft.fft(taps, 12) * symbols
    np.testing.assert_allclose(ofdm.through_multipath(symbols, taps, 3, 0), expected, atol=1e-12)
    assert np.abs(ofdm.through_multipath(symbols, taps, 2, 0) - expected).max() > 0.1


@pytest.mark.parametrize("prefix", [3, 1])
def test_ofdm_chain_equals_sionnas(prefix, sionna):
    generator = rng()
    symbols, taps = complex_normal(generator, 1, 12), complex_normal(generator, 1, 4)
    grid = torch.tensor(np.fft.fftshift(symbols), dtype=torch.complex64).reshape(1, 1, 1, 1, 12)
    sent = sionna.ofdm.OFDMModulator(prefix)(grid)
    paths = torch.tensor(taps[0], dtype=torch.complex64).expand(1, 1, 1, 1, 1, 15 + prefix, 4)
    heard = sionna.channel.ApplyTimeChannel(12 + prefix, 4)(sent, paths)
    expected = np.fft.ifftshift(sionna.ofdm.OFDMDemodulator(12, 0, prefix)(heard).numpy().ravel())
    np.testing.assert_allclose(
        ofdm.through_multipath(symbols, taps, prefix, 0)[0], expected, atol=1e-4
    )
