"""The definitions in a C file: which ones the model needs, and on which instruction sets."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

# The macros that each instruction set defines. The first names it.
type Builds = Sequence[Mapping[str, int]]

PROTOTYPES = "#prototypes"  # stands for those that the code after it needs
_NAME = re.compile(r"\b(?:kan2c|KAN2C)_\w+")
_COMMENT = re.compile(r"/\*.*?\*/", re.S)
_PRIVATE = re.compile(
    r"#define (\w+)|typedef [^{]*?(\w+)(?:\[.*\])?;|\} (\w+);"
    r"|(?:static|KAN2C_INLINE|KAN2C_OUTLINE) .*?(\w+)[(\[]"
)
_CONDITIONAL = re.compile(r"#(if|ifdef|ifndef|elif|else|endif)\b ?(.*)", re.S)


@dataclass(frozen=True)
class Line:
    text: str
    builds: int  # a bit for each build in which it counts


@dataclass
class Item:
    """A definition with the comment above it, or else one line."""

    lines: list[Line] = field(default_factory=list)
    name: str | None = None  # if it may go when nothing uses it
    head: str = ""  # of a function

    @functools.cached_property
    def uses(self) -> dict[str, int]:
        uses: dict[str, int] = {}
        for line in self.lines:
            for name in _NAME.findall(_COMMENT.sub("", line.text)):
                uses[name] = uses.get(name, 0) | line.builds
        return uses

    @property
    def builds(self) -> int:
        return self.lines[-1].builds


def pruned(lines: list[str], builds: Builds, known: frozenset[str]) -> list[str]:
    """Without what no build uses. A function that only some use gets a condition.

    `known` are all the macros that depend on the build alone.
    """
    items = _with_prototypes([*outline(_resolved(lines, builds, known))])
    # A new condition may need a macro that nothing used before, so those go last.
    for spared in (known, frozenset[str]()):
        while (fewer := _without_empty_branches(_used(items, builds, spared))) != items:
            items = fewer
    return _spaced(items)


def _used(items: list[Item], builds: Builds, spared: frozenset[str]) -> list[Item]:
    needed, kept = _needed(items, (1 << len(builds)) - 1), list[Item]()
    for item in items:
        wanted = needed.get(item.name or "", 0) & item.builds
        if item.head and wanted not in (0, item.builds) and item.name:
            opening = Line(f"#if {condition_for(wanted, item.builds, builds)}", item.builds)
            inner = [replace(line, builds=line.builds & wanted) for line in item.lines]
            kept += [Item([opening]), replace(item, lines=inner), Item([Line("#endif", wanted)])]
        elif wanted or not item.name or item.name in spared:
            kept.append(item)
    return kept


def _holds(condition: str, macros: Mapping[str, int]) -> bool:
    """For a condition on known macros, joined by && and || without parentheses."""
    if len(parts := condition.split(" || ")) > 1:
        return any(_holds(part, macros) for part in parts)
    if len(parts := condition.split(" && ")) > 1:
        return all(_holds(part, macros) for part in parts)
    if tested := re.fullmatch(r"(!?)defined\((\w+)\)", condition):
        return (tested[2] in macros) != bool(tested[1])
    name, relation, bound = condition.split()
    return {">": int.__gt__, "==": int.__eq__}[relation](macros[name], int(bound.rstrip("u")))


def _where(condition: str, builds: Builds) -> int:
    return sum(_holds(condition, macros) << n for n, macros in enumerate(builds))


def condition_for(wanted: int, among: int, builds: Builds) -> str:
    """One that holds in the `wanted` builds, and in no other of those `among`."""
    names = dict.fromkeys(name for macros in builds for name in macros if name != "KAN2C_LANES")
    simple = [f"{sign}defined({name})" for name in names for sign in ("", "!")]
    for condition in ("KAN2C_LANES > 1u", "KAN2C_LANES == 1u", *simple):
        if _where(condition, builds) & among == wanted:
            return condition
    return " || ".join(f"defined({next(iter(m))})" for n, m in enumerate(builds) if wanted >> n & 1)


@dataclass
class _Group:
    outside: int
    untaken: int | None  # None if its conditions depend on more than the build
    is_written: bool = False


def _resolved(lines: list[str], builds: Builds, known: frozenset[str]) -> Iterator[Line]:
    """Without the branches that no build takes, and the conditions that all builds meet."""
    active, groups = (1 << len(builds)) - 1, list[_Group]()
    for text in lines:
        if not (directive := _CONDITIONAL.fullmatch(text)):
            yield from [Line(text, active)] * bool(active)
            continue
        kind, condition = directive.groups()
        if kind in ("ifdef", "ifndef"):
            condition = f"{'!' * (kind == 'ifndef')}defined({condition})"
        if kind.startswith("if"):
            is_known = set() < {*re.findall(r"\b[A-Z_]\w*", condition)} <= known
            groups.append(_Group(active, active if is_known else None))
        group = groups.pop() if kind == "endif" else groups[-1]
        active = group.outside
        if group.untaken is None or kind == "endif":
            yield from [Line(text, active)] * bool(
                active and (group.untaken is None or group.is_written)
            )
            continue
        active = group.untaken & (-1 if kind == "else" else _where(condition, builds))
        group.untaken &= ~active
        if active not in (0, group.outside):
            opening = f"#elif {condition}" if group.is_written else f"#if {condition}"
            yield Line(opening if group.untaken else "#else", group.outside)
            group.is_written = True


def outline(lines: Iterator[Line]) -> Iterator[Item]:
    item = Item()
    for line in lines:
        text = line.text
        if text.startswith("/* ") and not text.startswith("/* --"):
            item.lines.append(line)
            continue
        opens = not text.startswith(("#", 'extern "', "/*", "}")) and _COMMENT.sub(
            "", text
        ).rstrip()[-1:] in ("{", ")")
        is_private, body = _PRIVATE.match(text), [line]
        while opens and not body[-1].text.startswith("}"):
            body.append(next(lines))
        is_private = is_private or (_PRIVATE.match(body[-1].text) if opens else None)
        item.lines += body
        item.name = is_private[is_private.lastindex or 0] if is_private else None
        item.head = text * (opens and text.endswith(")"))
        yield item
        item = Item()
    yield from [item] * bool(item.lines)


def _with_prototypes(items: list[Item]) -> list[Item]:
    """For the private functions that are used before they are defined."""
    used, seen, early = set[str](), set[str](), list[Item]()
    for item in items:
        if item.head and item.name in used and item.name not in seen:
            early.append(Item([Line(item.head + ";", item.builds)], item.name, item.head))
        seen |= {item.name or ""}
        used |= item.uses.keys()
    return [e for item in items for e in (early if item.lines[-1].text == PROTOTYPES else [item])]


def _needed(items: list[Item], everywhere: int) -> dict[str, int]:
    named: dict[str | None, list[Item]] = {}
    for item in items:
        named.setdefault(item.name, []).append(item)
    needed: dict[str, int] = {}
    pending = [(item, everywhere) for item in named[None]]
    while pending:
        item, builds = pending.pop()
        for name, where in item.uses.items():
            if new := where & builds & ~needed.get(name, 0):
                needed[name] = needed.get(name, 0) | new
                pending += [(each, new) for each in named.get(name, ())]
    return needed


def _without_empty_branches(items: list[Item]) -> list[Item]:
    kept: list[Item] = []
    for item in items:
        while item.lines[-1].text == "#endif":
            last = next(n for n in range(len(kept) - 1, -1, -1) if kept[n].lines[-1].text)
            directive = _CONDITIONAL.fullmatch(kept[last].lines[-1].text)
            if not directive or directive[1] == "endif":
                break
            del kept[last:]
            item = Item([Line("", 0)]) if directive[1].startswith("if") else item
        kept.append(item)
    return kept


def _spaced(items: list[Item]) -> list[str]:
    """With one empty line after each function, and none at the start or the end of a branch."""
    lines = [""]
    for item in items:
        for text in (line.text for line in item.lines):
            if text.startswith(("#endif", "#el")) and not lines[-1]:
                lines.pop()
                lines += [text, ""] if text.startswith("#endif") else [text]
            elif text or not (lines[-1] == "" or lines[-1].startswith(("#if", "#el"))):
                lines.append(text)
        lines += [""] * (lines[-1] == "}")
    return lines[1:]
