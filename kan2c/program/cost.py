"""The cost model: a kernel's operations, its code, and its instructions on a target."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, assert_never

from kan2c.program import integer_kernels as integer
from kan2c.program import kernels as plain
from kan2c.program import routines
from kan2c.program.arithmetic import Routine
from kan2c.program.kernel import STRIP_VECTORS
from kan2c.program.program import AnyKernel, Loop, Program
from kan2c.program.spline_kernels import Basis, Polynomials, Sparse
from kan2c.program.stream_kernels import Filter, Remember, Window
from kan2c.program.trellis_kernels import BestPath, Smoother
from kan2c.toolchain.targets import SHORTS, Product, Target

_VECTOR_CODE = 4
_LOCATING = 20  # instructions to place an input in its segment
_LISTING = 6  # to find an edge's sum, and load and store it

# How many times a row runs each routine, or does a bare operation of each named kind.
type _Work = list[tuple[float, Routine | str]]


class Cost(NamedTuple):
    work: _Work
    pieces: int = 0  # of edges, in its tables: polynomials, weighted basis functions or formulas
    loops: int = 2  # this and the next two are of scalar C, once everything is inlined
    steps: int = 0  # that are spelled out, beyond each routine once
    strip_steps: int = 0  # for each sum of a strip

    @property
    def routines(self) -> list[Routine]:
        return [part for _, part in self.work if isinstance(part, Routine)]


def cost(kernel: AnyKernel) -> Cost:
    inputs, width = kernel.x.width, kernel.width
    work: _Work
    match kernel:
        case plain.Select():
            return Cost([])
        case plain.Join():
            return Cost([*zip((x.width for x in kernel.sources()), kernel.routines, strict=True)])
        case plain.Columnwise() | plain.Expand():
            work = [(width // len(kernel.routine.results), kernel.routine)]
            return Cost(work, loops=2 * (width > 1))
        case Loop():
            parts = [*map(cost, kernel.body.kernels)]
            work = [(len(kernel.patches) * n, part) for each in parts for n, part in each.work]
            loops, steps = sum(p.loops for p in parts), sum(p.steps for p in parts)
            steps += sum(p.strip_steps for p in parts) * min(kernel.body.outputs, STRIP_VECTORS)
            return Cost(work, sum(p.pieces for p in parts), 3 + loops, steps)
        case plain.Combine():
            return Cost([(inputs - width, kernel.routine)])
        case plain.LayerNorm():
            work = [(width, routines.SQUARED_DEVIATION), (width, routines.NORMALISED)]
            return Cost([(3 * width, "adds"), (1, "divides"), (1, routines.INVERSE_SPREAD), *work])
        case plain.Dense():
            strip = 1 + len(kernel.edge.steps)
            return Cost(_summing(kernel.edges, kernel.edge), kernel.edges, strip_steps=strip)
        case plain.EdgeList():
            work = [part for f in kernel.families for part in _summing(len(f.ends), f.routine)]
            spelled = _operations(work).total() * kernel.is_spelled_out
            return Cost(work, kernel.edges, 2 - kernel.is_spelled_out, spelled)
        case Polynomials() | Basis() | Sparse():
            return _splines(kernel)
        case integer.ListedCurves():
            return Cost(_curves(kernel, kernel.edges), kernel.edges * kernel.segments, 3, 8)
        case integer.Curves():
            work = _curves(kernel, kernel.edges)
            return Cost(work, kernel.edges * kernel.segments, 1, strip_steps=2)
        case integer.Shapes():
            return Cost(_curves(kernel, width), width * kernel.segments)
        case integer.Lookup():
            work = [(width, kernel.entry), (2 * width, "multiplies"), (width, "adds")]
            return Cost(work, kernel.pieces[..., 0].size, int(width > 1), 3)
        case integer.Pack():
            spelled = kernel.fields * 2 + (kernel.fields - 1) * len(kernel.feature.steps)
            work = [(len(kernel.columns), kernel.feature), (width, kernel.join)]
            return Cost(work, 0, 1, spelled)
        case integer.Matrix():
            size = kernel.weights.size
            return Cost([(size, "multiplies"), (size, "adds")], size, 1, strip_steps=2)
        case integer.Standardise():  # with libgcc's 64-bit division
            work = [(3 * width + 2, "multiplies"), (3 * width + 2, "adds"), (width, "bitwise")]
            return Cost([*work, (2, "divides")], loops=40)
        case Remember():
            return Cost([(width, kernel.feature)], loops=int(width > 1))
        case Window():
            places = len(kernel.columns)
            return Cost([(width, kernel.join)], 0, 0, 2 * places * (places <= kernel.SPELLED_OUT))
        case Filter():
            taps = len(kernel.taps)
            return Cost([(taps, kernel.tap), (kernel.edges - taps, "adds")], taps, 1, 4 * taps)
        case BestPath():  # its decision; the ratios take about ten times as much
            return Cost([(len(kernel.paths.columns), kernel.forward)], loops=18, steps=5 * inputs)
        case Smoother():
            work = [
                (1 + kernel.before / kernel.block, kernel.forward),
                (1 + kernel.after / kernel.block, kernel.backward),
            ]
            return Cost([*work, (1, kernel.ratio)], loops=18, steps=17 * kernel.states)
        case _:
            assert_never(kernel)


def _summing(edges: int, edge: Routine) -> _Work:
    return [(edges, edge), (edges, "adds")]


def _curves(kernel: integer.Curves | integer.Shapes, curves: int) -> _Work:
    placing: _Work = [(kernel.x.width, kernel.locate), (2 * kernel.x.width, kernel.join)]
    return [*placing, (4 * curves, "multiplies"), (4 * curves, "adds")]


def _splines(kernel: Polynomials | Basis | Sparse) -> Cost:
    """With a binary search for each input; SIMD code compares with every knot instead."""
    inputs, knots = kernel.segments.knots.shape
    work: _Work = [(inputs * ((knots - 1).bit_length() + 1), "compares")]
    work.append((inputs, kernel.segments.position))
    if kernel.polynomials is not None:
        work.append((inputs * (kernel.degree + 1), kernel.basis))
    work, each = work + _summing(kernel.edges, kernel.edge), 1 + len(kernel.edge.steps)
    if isinstance(kernel, Polynomials):
        return Cost(work, kernel.edges * kernel.segments.count, steps=kernel.width * each)
    if isinstance(kernel, Basis):
        return Cost(work, kernel.coefficients.size, strip_steps=each)
    return Cost(work, kernel.edges * kernel.coefficients.shape[-1])


def _operations(work: _Work) -> Counter[str]:
    total: Counter[str] = Counter()
    for count, part in work:
        each = Counter([part]) if isinstance(part, str) else part.operations()
        total += Counter({kind: math.ceil(count * n) for kind, n in each.items()})
    return total


def operations(kernels: Iterable[AnyKernel]) -> Counter[str]:
    """Arithmetic for one row or step, by kind."""
    return _operations([part for kernel in kernels for part in cost(kernel).work])


def code_bytes(program: Program, written: list[int], target: Target, fuses_argmax: bool) -> int:
    """Of scalar C, where only the `written` kernels have code, and the others call theirs.

    A fused argmax repeats the kernels, and the last one's first strip again.
    """
    prices = target.code

    def size(kernel: AnyKernel, most_strips: int = 2) -> float:
        own, (whole, tail) = cost(kernel), divmod(kernel.width, STRIP_VECTORS)
        strips = [STRIP_VECTORS] * bool(whole) + [tail] * bool(tail)
        strips = strips[:most_strips] if own.strip_steps else []
        steps = sum(len(routine.steps) for routine in own.routines) * max(1, len(strips))
        steps += own.steps + own.strip_steps * sum(strips)
        steps += own.pieces * (isinstance(kernel, Filter) and not target.has_dsp)
        words = 2 * prices.shorts * isinstance(kernel, integer.Curves)
        if isinstance(kernel, integer.Matrix):
            words = prices.shorts if kernel.fields == 2 else prices.bytes
            words *= kernel.x.width if kernel.is_unrolled(1) and target.has_dsp else 1
        step = prices.step if program.reads else prices.float_step
        return (own.loops + len(strips)) * prices.loop + steps * step + words * sum(strips)

    total = sum(size(program.kernels[number]) for number in written)
    total += (len(program.kernels) - len(written)) * prices.loop
    again = size(last := program.kernels[-1], 1) * (-1 if isinstance(last, BestPath) else 1)
    total += (total + again) * fuses_argmax
    loops = 1 + 10 * program.task.streams + 4 * (program.task.decision == "argmax")
    loops += 14 * ("detect" in program.task.calls)
    # Vector code has its kernels for blocks and for single rows, each with a part vector's case.
    total = (total + loops * prices.loop) * (_VECTOR_CODE if target.lanes > 1 else 1)
    divides = any(isinstance(k, integer.Standardise) for k in program.kernels)
    total += prices.long_division * divides
    return round(total + prices.float_library * (not program.reads))


class Instructions(NamedTuple):
    """For a row of an integer kernel that is not built yet. They only need to rank programs."""

    target: Target

    def packing(self, features: int) -> float:
        return 3 * features / self.target.lanes

    def matrix(self, words: int, outputs: int, product: Product) -> float:
        each = self.target.dot_cost[product] / self.target.lanes + 4 * self.target.byte_cost
        return words * outputs * each

    def shapes(self, inputs: int, nodes: int, shapes: int) -> float:
        lanes = self.target.lanes if nodes <= self.target.lookup_nodes else 1
        each = (2 + 2 * self.target.dot_cost[SHORTS]) / lanes + 4 * nodes * self.target.byte_cost
        return inputs * _LOCATING / self.target.lanes + shapes * each

    def listed_curves(self, inputs: int, nodes: int, edges: int) -> float:
        return self.shapes(inputs, nodes, edges) + _LISTING * edges / self.target.lanes

    def curves(self, inputs: int, nodes: int, outputs: int) -> float:
        lanes, dot = self.target.lanes, self.target.dot_cost[SHORTS]
        each = 3 + 2 * dot * math.ceil(outputs / lanes)  # by rows
        if nodes <= self.target.lookup_nodes:
            each = min(each, (2 + 2 * dot) * outputs / lanes)
        return inputs * (_LOCATING / lanes + each + 4 * nodes * outputs * self.target.byte_cost)
