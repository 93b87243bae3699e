"""A program: a list of kernels, and the task that it is wrapped in."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from kan2c.errors import require
from kan2c.ir.tasks import Classifier, Task
from kan2c.program import kernels as plain
from kan2c.program.codebook import Factored, factored
from kan2c.program.integer_kernels import Curves, Lookup, Matrix, Pack, Shapes, Standardise
from kan2c.program.kernel import Kernel, Vector
from kan2c.program.receiver import Receiver
from kan2c.program.spline_kernels import Basis, Polynomials, Sparse
from kan2c.program.stream_kernels import Filter, Remember, Window
from kan2c.program.trellis_kernels import BestPath, Smoother
from kan2c.support.arrays import Float32, Float64, Indices, Int32

INT8_ONE = 4  # a log ratio of 1, as an int8 soft output

_Simple = plain.Select | plain.Join | plain.Columnwise | plain.Expand | plain.Combine
PlainKernel = (
    _Simple | plain.LayerNorm | plain.Dense | plain.EdgeList | Polynomials | Basis | Sparse
)
IntegerKernel = Curves | Shapes | Lookup | Pack | Matrix | Standardise


@dataclass(frozen=True, eq=False)
class Loop(Kernel):
    """Runs a program at each position, on that position's patch of x."""

    patches: Indices  # (positions, the body's inputs): a column of x, or -1 for padding
    padding: Float32 | Int32  # for each of the body's inputs
    body: Program

    @property
    def width(self) -> int:
        return len(self.patches) * self.body.outputs

    @property
    def starts(self) -> Indices:
        """Each patch's lowest column."""
        return np.asarray(np.where(self.patches < 0, self.x.width, self.patches).min(axis=1))

    def sources(self) -> list[Vector]:
        return [self.x]


AnyKernel = PlainKernel | IntegerKernel | Remember | Window | Filter | Loop | BestPath | Smoother


def unrolled(kernels: Iterable[AnyKernel]) -> Iterator[tuple[int, AnyKernel]]:
    """With each loop's kernels in its place, and how many times a row runs each."""
    for kernel in kernels:
        if isinstance(kernel, Loop):
            yield from ((len(kernel.patches), inner) for inner in kernel.body.kernels)
        else:
            yield 1, kernel


@dataclass(frozen=True, eq=False)
class Scaling:
    """An integer stands for integer * scale + offset. There is one of each, or one a column."""

    type: str
    scale: Float32
    offset: Float32

    @property
    def ends(self) -> tuple[int, int]:
        return int(np.iinfo(self.type).min), int(np.iinfo(self.type).max)

    def real_range(self, columns: int) -> Float64:
        """(columns, 2)."""
        ends = np.outer(self.scale.astype(float), self.ends) + self.offset[:, None]
        return np.broadcast_to(ends, (columns, 2))


@dataclass(frozen=True, eq=False)
class Program:
    """The kernels make one step. Making a program runs its verifier."""

    task: Task
    channels: int
    window: int
    kernels: tuple[AnyKernel, ...]  # the last makes the output
    owners: tuple[int, ...]  # the network's node that each kernel belongs to
    reads: Scaling | None = None  # in an integer program
    writes: Scaling | None = None
    receiver: Receiver | None = None  # around a detector

    def __post_init__(self) -> None:
        vectors = [Vector(0, self.channels)]
        for number, kernel in enumerate(self.kernels, 1):
            for source in kernel.sources():
                is_made = source in vectors[source.number : source.number + 1]
                fits = is_made and self.is_line(source.number) == bool(kernel.lags_on(source))
                require(fits, f"kernel v{number} cannot read v{source.number}: a fault in kan2c.")
            vectors.append(Vector(number, kernel.width))
        require(self.history < self.window, "the kernels reach past the window: a fault in kan2c.")

    def is_line(self, number: int) -> bool:
        return number > 0 and isinstance(self.kernels[number - 1], Remember)

    @property
    def inputs(self) -> int:
        return self.channels * self.window

    @property
    def outputs(self) -> int:
        return self.kernels[-1].width

    @property
    def precision(self) -> str:
        return self.reads.type if self.reads else "float32"

    @functools.cached_property
    def histories(self) -> list[int]:
        """Of each vector: the steps before the newest that an output needs."""
        histories = [0] * (len(self.kernels) + 1)
        for number, kernel in reversed([*enumerate(self.kernels, 1)]):
            for source in kernel.sources():
                needed = histories[number] + max(kernel.lags_on(source), default=0)
                histories[source.number] = max(histories[source.number], needed)
        return histories

    @property
    def history(self) -> int:
        return self.histories[0]

    @functools.cached_property
    def codebook(self) -> np.ndarray | None:
        """A one-hot encoder, of any depth, is exactly this table."""
        if (codebook := self.task.codebook) is None:
            return None
        codebook = np.rint(codebook / self.reads.scale) if self.reads else codebook
        return codebook.astype(self.precision)

    @functools.cached_property
    def encoder_tables(self) -> Factored | None:
        """The codebook as small tables, where it follows the decoder's trellis."""
        last = self.kernels[-1]
        if self.codebook is None or not isinstance(last, BestPath):
            return None
        return factored(self.codebook, last.paths)

    @property
    def smoother(self) -> Smoother | None:
        return last if isinstance(last := self.kernels[-1], Smoother) else None

    @functools.cached_property
    def stepped(self) -> Program:
        """What is computed step by step: all of it, or the metrics for its smoother."""
        if not (last := self.smoother):
            return self
        window = self.window - last.margins - (last.block - 1)
        return replace(self, window=window, kernels=self.kernels[:-1], owners=self.owners[:-1])

    @property
    def threshold(self) -> float | None:
        """In the outputs' type: above this, a classifier with one output answers 1."""
        if not (isinstance(self.task, Classifier) and self.task.is_binary):
            return None
        if not self.writes:
            return self.task.threshold
        word = (self.task.threshold - self.writes.offset[0]) / self.writes.scale[0]
        return int(np.clip(np.floor(word), 1 - 2**31, 2**31 - 2))

    @property
    def to_int8(self) -> tuple[int, int, int]:
        """For an integer ratio's size: a right shift, the most that counts, and a gain in Q23."""
        assert self.writes
        gain = float(self.writes.scale[0]) * INT8_ONE
        shift = int(np.clip(np.ceil(np.log2(128 / gain)) - 15, 0, 31))
        gain = np.clip(gain * 2**shift, 2.0**-8, 128)
        return shift, int(np.ceil(128 / gain)), round(gain * 2**23)

    def kernels_of(self, node: int) -> list[AnyKernel]:
        return [kernel for kernel, n in zip(self.kernels, self.owners, strict=True) if n == node]
