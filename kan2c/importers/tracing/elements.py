"""Arithmetic on a list of elements, in which the rules for pointwise operators are written."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from kan2c.importers.tracing.curves import Curve, Table, Unsupported
from kan2c.importers.tracing.values import CURVE_BITS, FAILED, Values
from kan2c.ir.functions import SYMBOLIC, Function
from kan2c.ir.nodes import Reduce
from kan2c.support.arrays import Indices

type Operand = Elements | float


@dataclass(frozen=True, eq=False)
class Elements:
    values: Values
    ids: Indices

    def lifted(self, other: Operand) -> Elements:
        if isinstance(other, Elements):
            return other
        return Elements(
            self.values, self.values.constants(np.array([other], float)).repeat(len(self.ids))
        )

    def _applied(
        self,
        function: Callable[..., Curve | None],
        *others: Operand,
        crossed: Callable[..., Elements] | None = None,
    ) -> Elements:
        """`crossed` takes the operands that are no curves of one value."""
        operands = [self.values.current(self.lifted(each).ids) for each in (self, *others)]
        result = self.values.applied(function, *operands)
        if (failed := result == FAILED).any():
            assert crossed
            result[failed] = crossed(*(Elements(self.values, x[failed]) for x in operands)).ids
        return Elements(self.values, result)

    def _grouped(self, other: Elements, body: Reduce) -> Elements:
        return Elements(self.values, self.values.grouped(body, np.c_[self.ids, other.ids])[:, 0])

    def _once(self) -> Elements:
        """A curve that is broadcast becomes a value, so that it is not computed for each copy."""
        _, which, counts = np.unique(self.ids, return_inverse=True, return_counts=True)
        is_curved = self.values.where(lambda curve: not curve.is_affine, self.ids)
        ids, chosen = self.ids.copy(), is_curved & (counts[which] > 1)
        ids[chosen] = self.values.held(ids[chosen]) << CURVE_BITS
        return Elements(self.values, ids)

    def __add__(self, other: Operand) -> Elements:
        def crossed(a: Elements, b: Elements) -> Elements:
            pairs, which = np.unique(
                np.c_[a._once().ids, b._once().ids], axis=0, return_inverse=True
            )
            matrix = scipy.sparse.kron(scipy.sparse.eye_array(len(pairs)), [[1, 1]], "csr")
            return Elements(self.values, self.values.summed(matrix, pairs.ravel())[which])

        return self._applied(Curve.plus, other, crossed=crossed)

    def __mul__(self, other: Operand) -> Elements:
        def crossed(*factors: Elements) -> Elements:
            a, b = (x._applied(lambda curve: curve.factored()[1]) for x in factors)
            scale, more = (x._applied(lambda curve: Curve(curve.factored()[0])) for x in factors)
            return a._grouped(b, Reduce(np.array([2]))) * (scale * more)

        return self._applied(self.values.algebra.product, other, crossed=crossed)

    def __pow__(self, exponent: Operand) -> Elements:
        if isinstance(exponent, Elements) and (exponent.ids >> CURVE_BITS).any():
            return (self.call(SYMBOLIC["log"]) * exponent).call(SYMBOLIC["exp"])
        return self._applied(self.values.algebra.power, exponent)

    def __neg__(self) -> Elements:
        return self * -1

    def __sub__(self, other: Operand) -> Elements:
        return self + -other

    def __rsub__(self, other: float) -> Elements:
        return -self + other

    def __truediv__(self, other: Operand) -> Elements:
        return self * self.lifted(other) ** -1

    def __rtruediv__(self, other: float) -> Elements:
        return self**-1 * other

    def __lt__(self, other: Operand) -> Elements:
        return (self - other)._applied(self.values.algebra.negative)

    def __gt__(self, other: Operand) -> Elements:
        return self.lifted(other) < self

    def __abs__(self) -> Elements:
        return self._applied(self.values.algebra.abs)

    __radd__ = __add__
    __rmul__ = __mul__

    def call(self, function: Function) -> Elements:
        return self._applied(functools.partial(self.values.algebra.call, function))

    def floor(self) -> Elements:
        return self._applied(self.values.algebra.floor)

    def looked_up(self, table: Table) -> Elements:
        return self._applied(functools.partial(self.values.algebra.lookup, table))

    def at_least(self, other: Operand) -> Elements:
        crossed = functools.partial(Elements._grouped, body=Reduce(np.array([2]), "maximum"))
        return self._applied(self.values.algebra.maximum, other, crossed=crossed)

    def at_most(self, other: Operand) -> Elements:
        return -(-self).at_least(-other)

    def choose(self, then: Operand, otherwise: Operand) -> Elements:
        """`then` where this is 1, and `otherwise` where it is 0."""

        def crossed(condition: Elements, a: Elements, b: Elements) -> Elements:
            for branch in (a, b):  # a product would spread the NaN that a choice leaves out
                branch.total()
            return condition * a + (1 - condition) * b

        is_fixed = self.ids >> CURVE_BITS == 0
        holds = self.values.where(lambda curve: curve.offset != 0, self.ids)
        result = np.where(holds, self.lifted(then).ids, self.lifted(otherwise).ids)
        if not is_fixed.all():
            rest = (self.lifted(each).ids[~is_fixed] for each in (self, then, otherwise))
            condition, *branches = (Elements(self.values, ids) for ids in rest)
            where = self.values.algebra.where
            result[~is_fixed] = condition._applied(where, *branches, crossed=crossed).ids
        return Elements(self.values, result)

    def total(self) -> Elements:
        """Itself, where it is known never to be NaN."""
        if not self.values.where(lambda curve: curve.is_total, self.ids).all():
            raise Unsupported("it acts on a value that is NaN for some inputs")
        return self
