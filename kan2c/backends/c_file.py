"""Finishes the text of a C file: only what it uses, under the model's name, within the width."""

import re
from collections.abc import Callable, Iterable
from importlib.resources import files

from kan2c.backends.c_format import statements, wrapped
from kan2c.backends.c_outline import Item, Line, condition_for, outline, pruned
from kan2c.backends.c_sharing import INSTANCE
from kan2c.backends.c_tables import Tables
from kan2c.support.templating import render
from kan2c.toolchain import instruction_sets
from kan2c.toolchain.instruction_sets import PORTABLE, InstructionSet
from kan2c.toolchain.targets import Target

_KNOWN = frozenset(
    macro
    for each in vars(instruction_sets).values()
    if isinstance(each, InstructionSet)
    for macro in each.macros
)
_WEIGHTS = "kan2c_weights"


class Finisher:
    """Templates and runtime say `kan2c_`, and the model's name replaces that at the end."""

    def __init__(self, name: str, target: Target, family: str, tables: Tables) -> None:
        self._name, self._target, self._family, self._tables = name, target, family, tables
        self.sets = [*target.instruction_sets, PORTABLE]
        self._builds = [each.macros for each in self.sets]

    def per_set(self, caller: Callable[[InstructionSet], str]) -> str:
        """Each instruction set's text under its condition. Equal ones are written once."""
        texts: dict[str, int] = {}
        for number, each in enumerate(self.sets):
            text = caller(each).strip()
            texts[text] = texts.get(text, 0) | 1 << number
        everywhere = (1 << len(self.sets)) - 1
        branches = (
            f"if {condition_for(wanted, everywhere, self._builds)}\n{text}\n#"
            for text, wanted in texts.items()
            if text
        )
        return f"#{'el'.join(branches)}endif\n" if any(texts) else ""

    def source(
        self, header: str, network: str, rest: str, public: Iterable[str], keeps_order: bool = True
    ) -> str:
        """`network` goes before the primitives that it needs, and the `rest` after them.

        Unless it `keeps_order`, a compiler may move arithmetic to where it is used.
        """
        text = render(
            "c/file.c",
            runtime=lambda name: files("kan2c.runtime").joinpath(name).read_text().rstrip(),
            target=self._target,
            portable=PORTABLE,
            family=self._family,
            header=header,
            network=network,
            rest=rest,
            keeps_order=keeps_order,
        )
        return self.finish(text, public, prunes=True)

    def finish(self, text: str, public: Iterable[str], prunes: bool = False) -> str:
        """`public` names the functions that take a loadable model's weights in any case."""
        if self._target.lanes == 1:
            word = "int32_t" if self._family == "integer" else "float"
            text = re.sub(r"^typedef \w+ kan2c_(vec|word);", "", text, flags=re.M)
            text = re.sub(r"\bkan2c_(vec|word)\b", word, text)
        lines = statements(text)
        lines = pruned(lines, self._builds, _KNOWN) if prunes else lines
        if INSTANCE in text:
            lines = _with_parameter(lines, INSTANCE, "size_t ", set())
        if self._tables.loadable:
            lines = _with_parameter(
                lines, _WEIGHTS, "const KAN2C_FLASH kan2c_weights_t *", {*public}
            )
        # The name goes through a mark, since it may hold our prefix itself.
        text = "\1".join(lines).replace(
            "KAN2C_FLASH ", "KAN2C_FLASH " * bool(self._target.flash_space)
        )
        text = re.sub(r"kan2c(?=_|\.h)", "\0", text).replace("KAN2C_", f"{self._name.upper()}_")
        lines = text.replace("\0", self._name).split("\1")
        return self._tables.filled("\n".join(map(wrapped, lines)).strip() + "\n")


def _with_parameter(lines: list[str], name: str, kind: str, takers: set[str]) -> list[str]:
    """Gives a first parameter to the `takers`, and to each function that uses it or calls one that
    does, unless it has it already."""
    items = [*outline(Line(text, 1) for text in lines)]
    lacking = [item for item in items if not any(kind + name in x.text for x in item.lines)]
    readers = {name, *takers}
    while more := {i.name for i in lacking if i.name and not readers.isdisjoint(i.uses)} - readers:
        readers |= more
    functions = takers | {item.name for item in items if item.head and item.name in readers}
    call = re.compile(r"\b(kan2c_\w+)\((void(?=\)))?")

    def changed(item: Item) -> list[str]:
        texts = []
        for text in (line.text for line in item.lines):
            first = name if text[:1] == " " else kind + name
            texts.append(
                call.sub(
                    lambda m, first=first: (  # type: ignore[misc]
                        f"{m[1]}({first}{', ' * (not m[2])}" if m[1] in functions else m[0]
                    ),
                    text,
                )
            )
        own = call.search(item.head)
        if own and own[1] in takers and not readers & item.uses.keys() - {own[1]}:
            texts.insert(texts.index("{") + 1, f"    (void){name};")
        return texts

    return [text for item in items for text in changed(item)]
