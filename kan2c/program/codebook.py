"""An encoder as small tables: a linear code picks a row of each, and the rows fill the codeword."""

from dataclasses import dataclass

import numpy as np

from kan2c.ir.trellis import Paths
from kan2c.support.arrays import Indices


@dataclass(frozen=True, eq=False)
class Factored:
    generator: np.ndarray  # a 32-bit word for each bit of a message; the sum of its words is XOR
    shifts: Indices  # for each value of a codeword: where its label lies in that sum
    values: np.ndarray  # (codeword values, labels)

    @property
    def nbytes(self) -> int:
        return self.generator.nbytes + len(self.shifts) + self.values.nbytes


def factored(codebook: np.ndarray, paths: Paths) -> Factored | None:
    """Exact, or None. The labels are the places of the columns that each message's path reads."""
    labels = _labels(paths, len(codebook))
    if labels is None or (size := int(labels.max()).bit_length()) * labels.shape[1] > 32:
        return None
    words, bits = labels @ (1 << size * np.arange(labels.shape[1])), np.arange(paths.bits)
    generator, messages = words[1 << bits], np.arange(len(words))[:, None]
    if (np.bitwise_xor.reduce((messages >> bits & 1) * generator, axis=1) != words).any():
        return None
    values, shifts = np.zeros((codebook.shape[1], 1 << size), codebook.dtype), []
    for table, column in zip(values, codebook.T, strict=True):
        for number, own in enumerate(labels.T):
            table[own] = column
            if (table[own] == column).all():
                shifts.append(number * size)
                break
    is_whole = len(shifts) == len(values)
    return Factored(generator.astype(np.uint32), np.array(shifts), values) if is_whole else None


def _labels(paths: Paths, count: int) -> Indices | None:
    """(messages, columns of a path), each less the lowest column in its place."""
    messages, states, columns = np.arange(count)[:, None], np.zeros((count, 1), np.intp), []
    copies = (messages & np.bitwise_or.reduce(paths.copy_labels) == paths.copy_labels).argmax(1)
    for own, _, _, _ in paths.sections:
        labels = paths.labels[own]
        fits = (paths.starts[own] == states) & (messages & np.bitwise_or.reduce(labels) == labels)
        if count != 1 << paths.bits or not fits.any(axis=1).all():
            return None
        branches = fits.argmax(axis=1)
        columns.append(paths.columns[copies[:, None], paths.slots[own][branches]])
        states = paths.ends[own][branches, None]
    return np.asarray(np.hstack(columns) - np.hstack(columns).min(axis=0))
