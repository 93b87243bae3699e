"""Runs beside torch's operators, and keeps what each entry of each tensor is for the first row.

A tensor's shadow lies beside its storage, so views and writes in place need no rules. An entry
there is an element; or 0 for a constant, whose value the tensor holds; or a negative mark.
"""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from kan2c.errors import Kan2cError, printable
from kan2c.importers.tracing import pointwise
from kan2c.importers.tracing.complexes import as_real, in_real_parts, makes_complex
from kan2c.importers.tracing.composites import COMPOSITES
from kan2c.importers.tracing.curves import Table, Unsupported
from kan2c.importers.tracing.elements import Elements
from kan2c.importers.tracing.lookups import INDEXINGS, indexed
from kan2c.importers.tracing.values import CURVE_BITS, Values
from kan2c.ir.nodes import Normalise, Reduce
from kan2c.support import limits
from kan2c.support.arrays import Float64, Indices

OTHER_ROW = -1  # marks below this one number the faults
_ALIASES = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes"}
_SHAPES_ALONE = {
    *(f"{name}_like" for name in ("empty", "zeros", "ones", "full")),
    *(f"new_{name}" for name in ("empty", "empty_strided", "zeros", "ones", "full")),
    "_assert_tensor_metadata",
    "_assert_async",
}
# Operators that only move entries, with the places of the arguments that they move.
_MOVES: dict[str, tuple[int, ...]] = dict.fromkeys(
    ("slice_scatter", "select_scatter", "diagonal_scatter"), (0, 1)
)
_MOVES |= {"index_put": (0, 2), "scatter": (0, 3), "index_copy": (0, 3)}
_MOVES |= dict.fromkeys(
    (
        *("clone", "cat", "stack", "repeat", "flip", "roll", "tril", "triu", "im2col", "take"),
        *("constant_pad_nd", "masked_select", "lift_fresh_copy", *INDEXINGS),
    ),
    (0,),
)
_LAYERS = {"addmm", "convolution", *(f"native_{name}_norm" for name in ("batch", "layer", "group"))}
_POINTWISE = pointwise.AFFINE | pointwise.CURVED
_SHORTHAND = torch._C.DispatchKey.CompositeImplicitAutograd
ROWS_MIX = "its rows depend on each other"


@functools.cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    return dict(torch._decomp.core_aten_decompositions().decomp_table)


@functools.cache
def _is_shorthand(operator: Any) -> bool:
    """Such as `reshape` or `linear`, which torch itself runs as other operators."""
    has = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, operator.name())
    return operator.namespace == "aten" and has(_SHORTHAND) and not has(torch._C.DispatchKey.CPU)


def _numbers(x: Tensor) -> Float64:
    return np.asarray(x.detach().to("cpu", torch.float64).numpy())


class Tracer(TorchDispatchMode):
    def __init__(self, rows: Tensor, submodule: Callable[[], str]) -> None:
        """`submodule` gives the name of the one that is running."""
        super().__init__()  # type: ignore[no-untyped-call]
        self.values = Values(rows[0].numel())
        self._submodule = submodule
        self.faults: list[str] = []
        self._shadows = weakref.WeakKeyDictionary[torch.UntypedStorage, Tensor]()
        self._tables: dict[bytes, Table] = {}
        self._operators: list[str] = []
        entries = np.full((len(rows), rows[0].numel()), OTHER_ROW)
        entries[0] = self.values.inputs << CURVE_BITS
        self._write(rows, entries)

    def _shadow(self, x: Tensor) -> Tensor:
        x = as_real(x)
        if (own := self._shadows.get(x.untyped_storage())) is None:
            return torch.zeros((), dtype=torch.int64).expand(x.shape)
        return own.as_strided(x.shape, x.stride(), x.storage_offset())

    def _write(self, x: Tensor, entries: Any) -> None:
        x = as_real(x)
        if (storage := x.untyped_storage()) not in self._shadows:
            self._shadows[storage] = torch.zeros(storage.nbytes() // x.itemsize, dtype=torch.int64)
        entries = torch.as_tensor(entries)
        self._shadow(x).copy_(
            entries.reshape(x.shape) if entries.numel() > 1 else entries.flatten()[0]
        )

    def entries(self, x: Tensor) -> Indices:
        return np.asarray(self._shadow(x).numpy())

    def varies(self, x: Any) -> bool:
        is_known = (
            isinstance(x, Tensor) and not x.is_sparse and x.untyped_storage() in self._shadows
        )
        with torch.utils._python_dispatch._disable_current_modes():
            return is_known and bool(self.entries(x).any())

    def elements(self, x: Tensor, chosen: Any = ...) -> Indices:
        """Of the chosen entries, none of which is marked."""
        ids = np.array(self.entries(x)[chosen])
        if (is_constant := ids == 0).any():
            real = x.detach().cpu()
            own = _numbers(real) if real.dtype == torch.bfloat16 else real.numpy()
            ids[is_constant] = self.values.constants(own[chosen][is_constant].astype(float))
        return self.values.current(ids)

    def fault(self, cause: str) -> str:
        places = [f"at the operator {printable(name)}" for name in self._operators[:1]]
        places += [f"in {printable(name)}" for name in [self._submodule()] if name]
        return ", ".join(filter(None, [" ".join(places), cause]))

    def _mark(self, cause: str) -> int:
        self.faults.append(self.fault(cause))
        return OTHER_ROW - len(self.faults)

    def _marks(self, lowest: Indices, is_own: np.ndarray) -> Indices:
        """For results whose operands have this lowest entry, where some are the first row's."""
        mixes = (lowest == OTHER_ROW) & is_own
        return np.where(mixes, self._mark(ROWS_MIX), lowest) if mixes.any() else lowest.clip(max=0)

    def __torch_dispatch__(
        self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords, name = keywords or {}, operator.overloadpacket.__name__
        if _is_shorthand(operator):
            with self:
                return operator._op_dk(_SHORTHAND, *arguments, **keywords)
        tensors = [x for x in tree_leaves((arguments, keywords)) if isinstance(x, Tensor)]
        is_alias = operator.is_view or torch.Tag.inplace_view in operator.tags or name in _ALIASES
        is_random = torch.Tag.nondeterministic_seeded in operator.tags and "attention" not in name
        is_alias &= operator is not torch.ops.aten.view.dtype
        if is_alias or name in _SHAPES_ALONE or not (is_random or any(map(self.varies, tensors))):
            return operator(*arguments, **keywords)
        self._operators.append("item" if name == "_local_scalar_dense" else name)
        try:
            if torch.Tag.data_dependent_output in operator.tags:
                raise Kan2cError(
                    self.fault("it branches on its data, or takes a number out of it.")
                )
            try:
                if is_random:
                    raise Unsupported("it draws random numbers, as a model in training mode does")
                given = {key: value for key, value in keywords.items() if key != "out"}
                followed = self._followed(operator, arguments, given)
            except Unsupported as cause:
                followed = [self._mark(str(cause))] * 64
            result = operator(*arguments, **keywords)
            for number, x in enumerate(tree_leaves(result)):
                if isinstance(x, Tensor) and x.numel():
                    entries = followed[number] if number < len(followed) else None
                    self._write(x, self._mark(_UNKNOWN) if entries is None else entries)
            return result
        finally:
            self._operators.pop()

    def _followed(self, operator: Any, arguments: Any, keywords: dict[str, Any]) -> list[Any]:
        """The entries of each result."""
        name = operator.overloadpacket.__name__.removesuffix("_")
        tensors = [x for x in tree_leaves((arguments, keywords)) if isinstance(x, Tensor)]
        if operator.namespace != "aten" or any(x.is_sparse for x in tensors):
            raise Unsupported(_UNKNOWN)
        if any(x.is_neg() for x in tensors):  # the imaginary part of a conjugate
            given = tree_map_only(Tensor, self._without_sign_flag, arguments)
            return self._followed(operator, given, keywords)
        if makes_complex(name, tree_leaves((arguments, keywords))):
            return self._traced(lambda: in_real_parts(name, arguments, keywords))
        if name in pointwise.LOGICAL and all(x.dtype == torch.bool for x in tensors):
            return [self._pointwise(name, pointwise.LOGICAL[name], arguments, keywords)]
        if name in _POINTWISE:
            return [self._pointwise(name, _POINTWISE[name], arguments, keywords)]
        if (
            name in _MOVES
            and (moved := self._moved(operator, name, arguments, keywords)) is not None
        ):
            return [moved]
        match name, *arguments:
            case "bmm", a, b if not self.varies(b):
                return [self._contracted(a, _numbers(b))]
            case "bmm", a, b if not self.varies(a):
                return [self._contracted(b.mT, _numbers(a.mT)).swapaxes(1, 2)]
            case "bmm", a, b:
                return [self._dotted(a, b)]
            case "amax", x, [-1]:
                return [self._grouped(x, Reduce(np.array(x.shape[-1:]), "maximum"))]
            case "native_layer_norm", x, [size], None, None, epsilon:
                return [self._grouped(x, Normalise(np.ones(size), np.zeros(size), epsilon))]
            case "take", table, index if not self.varies(table):
                entries = _numbers(table).ravel()
                known = self._tables.setdefault(entries.tobytes(), Table(entries))
                return [self._pointwise(name, lambda at: at.looked_up(known), [index], {})]
        if name in INDEXINGS:
            return self._traced(
                lambda: indexed(INDEXINGS[name](*arguments, **keywords), self.varies)
            )
        pure = getattr(getattr(torch.ops.aten, name, None), operator._overloadname, None)
        if not (rule := COMPOSITES.get(name) or _decompositions().get(pure)):
            raise Unsupported(_UNKNOWN)
        return self._traced(lambda: rule(*arguments, **keywords))

    def _without_sign_flag(self, x: Tensor) -> Tensor:
        with self:
            return -torch._neg_view(x) if x.is_neg() else x

    def _traced(self, rule: Callable[[], Any]) -> list[Any]:
        with self:
            results = rule()
        if results is NotImplemented:
            raise Unsupported(_UNKNOWN)
        return [x if x is None else self._shadow(x).clone() for x in tree_leaves(results)]

    def _moved(self, operator: Any, name: str, arguments: Any, keywords: dict[str, Any]) -> Any:
        """The operator itself moves the shadows, if where they go does not depend on the data."""
        places, given = _MOVES[name], [*arguments]
        others = tree_leaves([x for n, x in enumerate(given) if n not in places])
        if any(map(self.varies, others)) or "reduce" in keywords:
            return None
        if name == "index_put" and given[3:] == [True]:
            return None
        given = tree_map_only(Tensor, Tensor.cpu, given)
        for n in places:
            # Every entry is exact in float64, which every such operator takes.
            own = tree_map_only(Tensor, lambda x: self._shadow(x).double(), arguments[n])
            given[n] = 0 if isinstance(own, int | float) else own
        if name == "constant_pad_nd":
            given = given[:2]
        return operator(*given, **keywords).long()

    def _pointwise(
        self, name: str, rule: Callable[..., Elements], arguments: Any, keywords: dict[str, Any]
    ) -> Indices:
        places = [n for n, x in enumerate(arguments) if isinstance(x, Tensor)]
        tensors = torch.broadcast_tensors(*(arguments[n] for n in places))  # type: ignore[no-untyped-call]
        entries, given = [*map(self.entries, tensors)], [*arguments]
        is_own = functools.reduce(np.logical_or, (each > 0 for each in entries))
        result = np.array(self._marks(np.asarray(functools.reduce(np.minimum, entries)), is_own))
        if not (chosen := np.asarray(is_own & (result == 0))).any():
            return result
        operands = [self.elements(x, chosen) for x in tensors]
        varying = sum(bool((ids >> CURVE_BITS).any()) for ids in operands)
        is_curved = name not in pointwise.AFFINE or (name in ("mul", "div") and varying > 1)
        for n, ids in zip(places, operands, strict=True):
            given[n] = Elements(self.values, ids)
            if is_curved:
                self.values.settle(ids)
        ids = rule(*given, **keywords).ids
        ids = ids if is_curved else self.values.rescaled(ids, self._operators[0] in _LAYERS)
        result[chosen] = _as_entries(ids)
        return result

    def _contracted(self, x: Tensor, weights: Float64) -> Indices:
        """(groups, rows, inputs) by constants (groups, inputs, outputs)."""
        entries = self.entries(x)
        lowest, has_own = entries.min(axis=2), entries.max(axis=2) > 0
        result = np.repeat(lowest.clip(max=0)[..., None], weights.shape[2], axis=2)
        groups, rows = np.nonzero(has_own)
        limits.TRACED_TERMS.check(len(rows) * weights[0].size)
        own, (row, output, place) = entries[groups, rows], np.nonzero(weights.mT[groups])
        sums, read = row * weights.shape[2] + output, own[row, place]
        least, is_own = np.zeros((2, len(rows) * weights.shape[2]), np.intp)
        np.minimum.at(least, sums, read)
        is_own[sums[read > 0]] = True
        marks = self._marks(least, is_own > 0)
        ids = np.zeros(own.shape, np.intp)
        places = np.nonzero(own >= 0)
        ids[places] = self.elements(x, (groups[places[0]], rows[places[0]], places[1]))
        kept = marks[sums] == 0
        listed = weights[groups[row], place, output][kept]
        where = sums[kept], (row * own.shape[1] + place)[kept]
        matrix = scipy.sparse.csr_array((listed, where), (len(marks), own.size))
        if own.size:
            summed = _as_entries(self.values.summed(matrix, ids.ravel()))
            result[groups, rows] = np.where(marks, marks, summed).reshape(len(rows), -1)
        return result

    def _dotted(self, a: Tensor, b: Tensor) -> Any:
        """Where entries of both vary. A dot keeps no product, but makes values of its operands."""
        if min(a.shape[1], b.shape[2]) == 1 or not (
            self.entries(a).all() and self.entries(b).all()
        ):
            return self._traced(lambda: (a[:, :, None] * b.mT[:, None]).sum(-1))[0]
        with self:
            both = torch.broadcast_tensors(a[:, :, None], b.mT[:, None])  # type: ignore[no-untyped-call]
            pairs = torch.stack(both, -1).flatten(3)
        return self._grouped(pairs, Reduce(np.array(pairs.shape[-1:]), "dot"))

    def _grouped(self, x: Tensor, body: Reduce | Normalise) -> Indices:
        """Along the last dimension."""
        entries = self.entries(x)
        is_own = entries.max(axis=-1) > 0
        marks = np.asarray(self._marks(np.asarray(entries.min(axis=-1)), is_own))
        result = np.repeat(marks[..., None], body.outputs, axis=-1)
        if (chosen := np.asarray(is_own & (marks == 0))).any():
            ids = self.elements(x, chosen)
            if isinstance(body, Reduce):  # a mask's minus infinity never wins
                is_out = self.values.where(lambda curve: curve.offset == -np.inf, ids)
                ids = np.where(is_out, ids.max(axis=-1, keepdims=True), ids)
            result[chosen] = (
                self.values.grouped(body, ids)
                if ids.shape[-1] > body.outputs or isinstance(body, Normalise)
                else _as_entries(ids)
            )
        return result

    def outputs(self, results: Sequence[Tensor]) -> Indices:
        """The first row's elements."""
        lowest = min(int(self.entries(y[0]).min()) for y in results)
        if lowest < 0:
            raise Kan2cError(f"{[ROWS_MIX, *self.faults][OTHER_ROW - lowest]}.")
        return np.concatenate([self.elements(y[:1]).ravel() for y in results])


_UNKNOWN = "kan2c has no rule for what it computes"


def _as_entries(elements: Indices) -> Indices:
    return np.where(elements >> CURVE_BITS, elements, 0)
