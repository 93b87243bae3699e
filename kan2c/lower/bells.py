"""Gaussians at equal steps. The ratio of two neighbours is an exponential that all pairs share."""

import math

import numpy as np
import sympy

from kan2c.ir.functions import Function, X
from kan2c.program.arithmetic import Operand, Routine, Value, at_least, clamp, trace
from kan2c.program.elementary import exp2_within
from kan2c.support.arrays import Float64

_MOST_SHARING = 8  # one ratio, whose rounding grows with the distance from its middle
_CHAIN = 3  # bells that come from one exponential
_NEGLIGIBLE = 18  # a bell is left at exp(-this) where it would fall further


def bell_ladder(function: Function, parameters: Float64) -> tuple[Routine, Float64] | None:
    """From (copies, count) parameters: a routine for several, and the middle of each such set."""
    power = function.expression.args[0] if function.expression.func == sympy.exp else X
    if len(parameters) < 3 or not power.is_polynomial(X) or sympy.degree(power, X) != 2:
        return None

    def at(expression: sympy.Expr, x: Float64) -> Float64:
        own = Function("", expression)
        return own(x, *parameters.T[: len(own.symbols) - 1])

    zeros = np.zeros(len(parameters))
    bends = at(power.diff(X, 2), zeros)
    centres = -at(power.diff(X), zeros) / bends
    step, sharpness = (centres[-1] - centres[0]) / (len(centres) - 1), -bends[0] / 2
    slips = (centres - centres[0] - step * np.arange(len(centres))) * abs(sharpness) ** 0.5
    faults = np.abs([slips, bends / bends[0] - 1, at(power, centres)])
    if not (faults.max() < 5e-7 and 0.01 < sharpness * step**2 <= 2):
        return None
    sets = math.ceil(len(centres) / _MOST_SHARING)
    count = math.ceil(len(centres) / sets)
    middles = centres[0] + step * (count * np.arange(sets) + (count - 1) / 2)
    return _routine(count, float(step), float(sharpness * step**2)), middles[:, None]


def _routine(count: int, step: float, fall: float) -> Routine:
    """At a distance of n steps, a bell is exp(-fall n^2)."""
    places = (np.arange(count) - (count - 1) / 2).tolist()
    octaves = fall * math.log2(math.e)
    reach = places[-1] + math.sqrt(_NEGLIGIBLE / fall)

    def bells(x: Value, middle: Value) -> tuple[Operand, ...]:
        z = clamp((x - middle) * (1 / step), -reach, reach)
        ratio = exp2_within(z * (2 * octaves))
        values: list[Value] = []
        for first in range(0, count, _CHAIN):
            own = places[first : first + _CHAIN]
            start = own[len(own) > 1]
            gap = z - start if start else z
            power = gap * gap * -octaves
            can_vanish = (reach + abs(start)) ** 2 * octaves > 126
            anchor = exp2_within(at_least(power, -127) if can_vanish else power)
            values += [anchor / ratio * math.exp(fall * (2 * start - 1))] * (len(own) > 1) + [
                anchor
            ]
            for place in own[1:-1]:
                values.append(values[-1] * (ratio * math.exp(-fall * (2 * place + 1))))
        return tuple(values)

    return trace(f"bells_{count}", bells, ["x", "middle"])
