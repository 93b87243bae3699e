"""Operators on complex tensors, in real ones. A complex result has a last dimension of two."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from kan2c.importers.tracing.curves import Unsupported

# These act on the real and the imaginary parts alike, of so many leading arguments.
_LINEAR = dict.fromkeys(("clone", "cat", "stack", "sum", "mean", "neg", "flip", "roll"), 1)
_LINEAR |= dict.fromkeys(("index", "index_select", "gather", "repeat", "cumsum"), 1)
_LINEAR |= {"add": 2, "sub": 2, "rsub": 2}


class _Pair(NamedTuple):
    real: Tensor
    imaginary: Tensor


def as_real(x: Tensor) -> Tensor:
    """Its storage as it lies, whether or not it is marked as conjugated."""
    return torch.view_as_real(x.conj() if x.is_conj() else x) if x.is_complex() else x


def _pair(value: Any) -> _Pair:
    x = value if isinstance(value, Tensor) else torch.tensor(value, dtype=torch.complex128)
    if not x.is_complex():
        return _Pair(x, torch.zeros_like(x))
    real, imaginary = as_real(x).unbind(-1)
    return _Pair(real, -imaginary if x.is_conj() else imaginary)


def _product(a: _Pair, b: _Pair, times: Callable[..., Tensor] = torch.mul) -> _Pair:
    real = times(a.real, b.real) - times(a.imaginary, b.imaginary)
    return _Pair(real, times(a.real, b.imaginary) + times(a.imaginary, b.real))


def _inverse(x: _Pair) -> _Pair:
    power = x.real**2 + x.imaginary**2
    return _Pair(x.real / power, -x.imaginary / power)


def _turned(size: Tensor, angle: Tensor) -> _Pair:
    return _Pair(size * angle.cos(), size * angle.sin())


def _assigned(x: Tensor, source: Any, *_: Any) -> _Pair | Tensor:
    real, imaginary = (part.expand(x.shape) for part in _pair(source))
    return _Pair(real, imaginary) if x.is_complex() else real


def _cast(x: Tensor, dtype: torch.dtype | None = None, **_: Any) -> _Pair | Tensor:
    return _pair(x) if (dtype or x.dtype).is_complex else _pair(x).real


_RULES: dict[str, Callable[..., _Pair | Tensor]] = {
    "_to_copy": _cast,
    "copy": _assigned,
    "fill": _assigned,
    "complex": _Pair,
    "polar": _turned,
    "mul": lambda a, b: _product(_pair(a), _pair(b)),
    "mm": lambda a, b: _product(_pair(a), _pair(b), torch.mm),
    "bmm": lambda a, b: _product(_pair(a), _pair(b), torch.bmm),
    "div": lambda a, b: _product(_pair(a), _inverse(_pair(b))),
    "exp": lambda x: _turned(_pair(x).real.exp(), _pair(x).imaginary),
    "abs": lambda x: (_pair(x).real ** 2 + _pair(x).imaginary ** 2).sqrt(),
}


def makes_complex(name: str, given: list[Any]) -> bool:
    kinds = (x.dtype if isinstance(x, Tensor) else x for x in given)
    return name in ("complex", "polar") or any(
        isinstance(x, complex) or (isinstance(x, torch.dtype) and x.is_complex) for x in kinds
    )


def in_real_parts(name: str, arguments: Any, keywords: dict[str, Any]) -> Tensor:
    if count := _LINEAR.get(name):
        pairs = tree_map_only((Tensor, float, int, complex), _pair, [*arguments[:count]])
        parts = (
            tree_map_only(_Pair, lambda p, n=n: p[n], pairs, is_leaf=lambda x: isinstance(x, _Pair))  # type: ignore[misc]
            for n in (0, 1)
        )
        operator, given = getattr(torch.ops.aten, name), keywords | {}
        given.pop("dtype", None)
        result: _Pair | Tensor = _Pair(
            *(operator(*own, *arguments[count:], **given) for own in parts)
        )
    elif name in _RULES:
        result = _RULES[name](*arguments, **keywords)
    else:
        raise Unsupported("kan2c has no rule for it on complex numbers")
    if not isinstance(result, _Pair):
        return result
    return torch.stack(torch.broadcast_tensors(*result), -1)  # type: ignore[no-untyped-call]
