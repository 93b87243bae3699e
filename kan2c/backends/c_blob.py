"""A loadable model's tables as one blob, which its C checks and then reads in place."""

import struct
import zlib
from typing import NamedTuple

import numpy as np

from kan2c.backends.c_tables import Tables, c_type

MAGIC, VERSION = int.from_bytes(b"KANW", "little"), 1
SHAPE_WORDS = 4


class Member(NamedTuple):
    name: str
    type: str
    data: np.ndarray


class Blob:
    """Its head has the magic number, the version, a CRC-32 of all after it, size and shape."""

    def __init__(self, tables: Tables, lanes: int) -> None:
        self._step = 4 * lanes  # each table starts on a whole vector, if the blob does
        self.head_words = max(4 + SHAPE_WORDS, lanes)
        self.members = [
            Member(name.removeprefix("kan2c_"), c_type(data.dtype), self._padded(data))
            for name, (data, _, _) in tables.defined.items()
        ]
        self.size = 4 * self.head_words + sum(member.data.nbytes for member in self.members)

    def _padded(self, data: np.ndarray) -> np.ndarray:
        return np.pad(data, (0, -data.nbytes % self._step // data.itemsize))

    def content(self, shape: bytes) -> bytes:
        checked = (struct.pack("<I", self.size) + shape).ljust(4 * self.head_words - 12, b"\0")
        checked += b"".join(
            data.astype(data.dtype.newbyteorder("<")).tobytes() for _, _, data in self.members
        )
        return struct.pack("<3I", MAGIC, VERSION, zlib.crc32(checked)) + checked
