"""Spells arithmetic as C: through vector primitives, or plainly where a target has no vectors."""

import re
from collections import Counter
from numbers import Integral
from typing import Any

from kan2c.backends.c_tables import Tables, literal
from kan2c.program.arithmetic import Routine, Step

_COUNTING_BITS = ("shift_left", "shift_right", "saturate")  # their second operand is no vector
_LONGEST_EXPRESSION = 70


def _index(value: Any) -> str:
    return f"{value}u" if isinstance(value, Integral) else str(value)


class Dialect:
    """Vector code holds `lanes` rows in each column of a buffer."""

    def __init__(self, vectors: bool, integer: bool) -> None:
        self._vectors = vectors
        self.unroll = "KAN2C_UNROLL" * vectors
        # A float product stays a call, which keeps the compiler from fusing it.
        operators = {"add": "+", "sub": "-", "div": "/"}
        operators |= {"mul": "*", "signed_mul": "*"} if integer else {}
        self._operators = {} if vectors else operators

    def splat(self, value: Any) -> str:
        return f"kan2c_splat({value})" if self._vectors else str(value)

    def splats(self, array: str, count: int) -> str:
        """Further arguments of a call."""
        return "".join(f", {self.splat(f'{array}[{n}]')}" for n in range(count))

    def add(self, a: str, b: str) -> str:
        return f"kan2c_add({a}, {b})" if self._vectors else f"{a} + {b}"

    def load(self, array: str, index: Any, count: Any = "lanes", primitive: str = "load") -> str:
        entry = f"{array}[{_index(index)}]"
        return f"kan2c_{primitive}(&{entry}, {_index(count)})" if self._vectors else entry

    def store(self, array: str, index: Any, value: str, count: Any = "lanes") -> str:
        entry = f"{array}[{_index(index)}]"
        if self._vectors:
            return f"kan2c_store(&{entry}, {value}, {_index(count)});"
        return f"{entry} = {value};"

    def column(self, column: Any) -> str:
        text = _index(column)
        if not self._vectors or text == "0u":
            return text
        return f"({text}) * lanes" if " " in text and text[-1] != "]" else f"{text} * lanes"

    def get(self, buffer: str, column: Any) -> str:
        return self.load(buffer, self.column(column))

    def put(self, column: Any, value: str, buffer: str = "y") -> str:
        return self.store(buffer, self.column(column), value)

    def pick(self, table: str, first: Any, count: int, place: str) -> str:
        """Of the `count` entries from `first` on, for each lane."""
        if self._vectors:
            return f"kan2c_pick(&{table}[{_index(first)}], {count}u, {place}, lanes)"
        return f"{table}[{place}]" if first == 0 else f"{table}[{_index(first)} + {place}]"

    def function(self, routine: Routine, name: str, tables: Tables) -> str:
        """A value that is used once and has no name of its own is written where it is used."""
        learned = learned_constants(routine)
        definition, spelled = tables.learned(f"{name}_constants", learned, "Of the next function.")
        uses = Counter([*routine.results, *(o for step in routine.steps for o in step.operands)])
        constants, inline = iter(spelled), dict[str | float, str]()

        def spell(operand: str | float, step: Step | None = None) -> str:
            if isinstance(operand, str):
                return inline.get(operand, operand)
            text = next(constants) if step and _is_learned(operand, step) else literal(operand)
            return text if step and step.primitive in _COUNTING_BITS else self.splat(text)

        lines = [f"(void){parameter};" for parameter in routine.parameters if not uses[parameter]]
        for step in routine.steps:
            operands = [spell(operand, step) for operand in step.operands]
            text = f"kan2c_{step.primitive}({', '.join(operands)})"
            if operator := self._operators.get(step.primitive):
                text = f" {operator} ".join(map(_grouped, operands))
                text = f"-{text[4:]}" if text.startswith("0 - ") else text
            is_nameless = step.result[1:].isdigit() and step.primitive != "saturate"  # a macro
            if is_nameless and uses[step.result] == 1 and len(text) < _LONGEST_EXPRESSION:
                inline[step.result] = text
            else:
                lines.append(f"const kan2c_vec {step.result} = {text};")
        parameters = [f"kan2c_vec {parameter}" for parameter in routine.parameters]
        if several := len(routine.results) > 1:
            parameters.append("kan2c_vec *results")
            lines += [f"results[{n}] = {spell(each)};" for n, each in enumerate(routine.results)]
        else:
            lines.append(f"return {spell(routine.results[0])};")
        head = f"KAN2C_INLINE {'void' if several else 'kan2c_vec'} {name}({', '.join(parameters)})"
        about = [f"/* {routine.about} */"] * bool(routine.about)
        return "\n".join([definition, *about, head, "{", *lines, "}"])


def _is_learned(operand: str | float, step: Step) -> bool:
    """Any float may be, since a traced formula holds its own weights."""
    return isinstance(operand, float) or (step.is_learned and isinstance(operand, int))


def learned_constants(routine: Routine) -> list[str | float]:
    return [o for step in routine.steps for o in step.operands if _is_learned(o, step)]


def _grouped(operand: str) -> str:
    is_call = operand.startswith("kan2c_") and _closes_last(operand)
    return operand if is_call or not re.search(r" |^-\D", operand) else f"({operand})"


def _closes_last(text: str) -> bool:
    """Whether its first parenthesis closes at its end."""
    depth = 0
    for character in text[text.find("(") : -1]:
        if not (depth := depth + (character == "(") - (character == ")")):
            return False
    return True
