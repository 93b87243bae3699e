"""What options may be set to. This imports nothing, so that --help stays instant."""

INTEGERS = ("int8", "int16")  # at equal cost, the later is taken
PRECISIONS = ("float32", *reversed(INTEGERS))
LOWERINGS = ("auto", "dense", "score")
BLOCK_CHANNELS = ("awgn", "rayleigh", "ofdm")
NOISES = ("coloured", "white")
# Each with its rails, and the bits on a rail.
MODULATIONS = {"bpsk": (1, 1), "qpsk": (2, 1), "16qam": (2, 2), "64qam": (2, 3), "256qam": (2, 4)}
# Each with its NumPy type, and the values in a sample.
RAW_FORMATS = {"cf32": ("<f4", 2), "ci16": ("<i2", 2), "rf32": ("<f4", 1), "ri16": ("<i2", 1)}
