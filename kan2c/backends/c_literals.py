"""Constants as C text. Floats are hexadecimal, which every compiler reads exactly."""

import numpy as np

from kan2c.backends.c_format import WIDTH

_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_PER_LINE = 6
_PER_PART = 2048 * _PER_LINE  # so that the characters stay in the cache


def float_literals(values: np.ndarray) -> np.ndarray:
    """Finite float32 values as a (count, 17) array of characters, with NUL where none goes."""
    bits = np.ascontiguousarray(values, np.float32).ravel().view(np.uint32)
    field = (bits >> 23 & 0xFF).astype(np.int16)
    power = np.where(bits << 1 == 0, 0, np.maximum(field, 1) - 127)
    text = np.tile(np.frombuffer(b"-0x1.000000p+000f", np.uint8), (len(bits), 1))
    text[bits >> 31 == 0, 0] = 0
    text[field == 0, 3] = ord("0")
    for place in range(6):
        text[:, 5 + place] = _DIGITS[bits << 9 >> (28 - 4 * place) & 0xF]
    text[power < 0, 12] = ord("-")
    for place, unit in enumerate((100, 10, 1)):
        shown = (np.abs(power) >= unit) | (unit == 1)
        text[:, 13 + place] = _DIGITS[np.abs(power) // unit % 10] * shown
    text[bits << 9 == 0, 4:11] = 0
    return text


def _joined(characters: np.ndarray) -> str:
    return characters.tobytes().translate(None, b"\0").decode("ascii")


def float_literal(value: float) -> str:
    return _joined(float_literals(np.array(value)))


def initialiser(values: np.ndarray) -> str:
    """The lines between a table's braces."""
    if values.dtype.kind != "f":
        suffix = "u" * (values.dtype.kind == "u")
        longest = max(len(f"{end}{suffix}") for end in (values.min(), values.max()))
        return packed_lines([f"{value}{suffix}" for value in values.ravel().tolist()], longest)
    parts = np.split(values.ravel(), range(_PER_PART, values.size, _PER_PART))
    return "\n".join(map(_float_lines, parts))


def packed_lines(entries: list[str], longest: int) -> str:
    """With a power of two of entries on each."""
    each = 1 << min(4, max(1, (WIDTH - 3) // (longest + 2)).bit_length() - 1)
    return "\n".join(
        f"    {', '.join(entries[n : n + each])}," for n in range(0, len(entries), each)
    )


def _float_lines(values: np.ndarray) -> str:
    literals = float_literals(values)
    ends = np.tile(np.frombuffer(b", \0\0\0\0", np.uint8), (len(literals), 1))
    ends[_PER_LINE - 1 :: _PER_LINE] = np.frombuffer(b",\n    ", np.uint8)
    return "    " + _joined(np.hstack([literals, ends])).rstrip()
