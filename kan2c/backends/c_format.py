"""Lays out C, so that templates can stay compact and a long name cannot spoil a line.

Templates put spaces around binary operators, and none after unary ones or casts.
"""

import functools
import re
import textwrap
from collections.abc import Iterator

WIDTH = 120
_INDENT = "    "
# From the loosest binding to the tightest.
_LEVELS = [
    r";",
    r",",
    r"(?:[-+^|]|<<|>>|[*/])?=",
    r"\?|:",
    r"\|\|",
    r"&&",
    r"\|",
    r"\^",
    r"&",
    r"==|!=",
    r"<=?|>=?",
    r"<<|>>",
    r"[-+]",
    r"[*/%]",
]
_ARITHMETIC = 3  # from this level on, operands get parentheses
_STRING = r'"(?:[^"\\]|\\.)*"'
_SEPARATOR = "|".join(
    f"(?P<level{n}>{level} )" if n < 2 else f"(?P<level{n}> (?:{level}) )"
    for n, level in enumerate(_LEVELS)
)
_MARKS = re.compile(rf"{_STRING}|(?P<open>[(\[{{])|(?P<close>[)\]}}])|{_SEPARATOR}")
_ENDS = re.compile(rf"{_STRING}|[(){{}};]")
_VERBATIM = re.compile(r'#(?:[^\n\\]|\\.)*|/\*.*?\*/|KAN2C_UNROLL\w*|extern "C" \{', re.S)
_CONTROL = re.compile(r"(?:else )?(?:if|for|while) (?=\()|else\b")
_DECLARED = re.compile(r"(?:(?:const|static|volatile|KAN2C_FLASH) )*\w+ (?=[\w*])")
_SPACE = re.compile(r"\s*")
_REMARK = re.compile(r" +/\*[^\n]*?\*/")
_AFTER_BLOCK = re.compile(r" \w+;")  # a struct's name


def statements(text: str) -> list[str]:
    """One statement or declared name a line, with braces around every body."""
    reader = _Reader(text)
    while reader.block(0):  # the end of extern "C"
        reader.lines.append("}")
    return reader.lines


class _Reader:
    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self.lines: list[str] = []

    def _take(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self._text, self._at)
        self._at = found.end() if found else self._at
        return found[0] if found else ""

    def _takes(self, character: str) -> bool:
        found = self._text.startswith(character, self._at)
        self._at += found
        return found

    def block(self, depth: int) -> bool:
        """Returns whether a brace ended it."""
        while True:
            is_apart = self._take(_SPACE).count("\n") > 1
            if self._at == len(self._text) or self._text[self._at] == "}":
                return self._takes("}")
            self.lines += [""] * is_apart
            self._statement(depth)

    def _until(self, ends: str) -> str:
        """Up to the first of `ends` outside parentheses and initialisers."""
        depth, start = 0, self._at
        for mark in _ENDS.finditer(self._text, start):
            is_list = mark[0] == "{" and self._text[mark.start() - 2] == "="
            was_outside = not depth and not is_list
            depth += (mark[0] in ("(", "{")) - (mark[0] in (")", "}"))
            if mark[0] in ends and (was_outside or (mark[0] == ")" and not depth)):
                self._at = mark.end()
                return re.sub(r"(?<=[(\[])\s+", "", " ".join(self._text[start : self._at].split()))
        raise ValueError(f"no end to {self._text[start : start + 80]}")

    def _statement(self, depth: int) -> None:
        indent, lines = _INDENT * depth, self.lines
        if text := self._take(_VERBATIM):
            first, *rest = text.split("\n")
            if text[0] == "#":
                lines.append(text)
            else:
                lines.append(f"\n{indent} ".join([indent + first, *map(str.strip, rest)]))
        elif head := self._take(_CONTROL):
            if head.startswith("else"):
                head = f"{lines.pop().strip()} {head}"
            condition = "" if head.endswith("else") else _parenthesised(self._until(")"))
            lines.append(f"{indent}{head}{condition} {{")
            self._take(_SPACE)
            if self._takes("{"):
                self.block(depth + 1)
            else:
                self._statement(depth + 1)
            lines.append(indent + "}")
        elif (text := self._until("{;")).endswith("{"):
            lines += [text[:-2], "{"] if text.endswith(") {") else [indent + text]
            self.block(depth + 1)
            lines.append(indent + "}" + self._take(_AFTER_BLOCK))
        else:
            lines += [f"{indent}{part};" for part in _simple(text[:-1])]
            lines[-1] += self._take(_REMARK)


@functools.lru_cache(maxsize=4096)
def _simple(text: str) -> list[str]:
    """A statement for each side of a comma."""
    if text.startswith("return "):
        return ["return " + _parenthesised(text[7:])]
    level, parts, _ = _split(text)
    declared = _DECLARED.match(text)
    if level == 1:
        return [*map(_parenthesised, parts[:1] + [(declared or [""])[0] + p for p in parts[1:]])]
    return [_parenthesised(text)]


def _marks(text: str) -> Iterator[tuple[int, int | None, re.Match[str]]]:
    """Each bracket and separator, with the depth outside it and a separator's level."""
    depth = 0
    for mark in _MARKS.finditer(text):
        if kind := mark.lastgroup:
            depth -= kind == "close"
            yield depth, int(kind[5:]) if kind.startswith("level") else None, mark
            depth += kind == "open"


def _split(text: str) -> tuple[int | None, list[str], list[str]]:
    """At its loosest separators: their level, the parts between them, and those separators."""
    outer = [
        (level, mark) for depth, level, mark in _marks(text) if not depth and level is not None
    ]
    loosest = min((level for level, _ in outer), default=None)
    cuts = [mark for level, mark in outer if level == loosest]
    starts, ends = [0, *(cut.end() for cut in cuts)], [*(cut.start() for cut in cuts), len(text)]
    return loosest, [text[a:b] for a, b in zip(starts, ends, strict=True)], [c[0] for c in cuts]


@functools.lru_cache(maxsize=16384)
def _parenthesised(text: str, is_operand: bool = False) -> str:
    """Wherever operators of different precedence meet, as MISRA's rule 12.1 asks."""
    level, parts, separators = _split(text)
    if level is None:
        brackets = [mark for depth, _, mark in _marks(text) if not depth]
        for opening, closing in [*zip(brackets[::2], brackets[1::2], strict=True)][::-1]:
            inside = _parenthesised(text[opening.end() : closing.start()])
            text = text[: opening.end()] + inside + text[closing.start() :]
        return text
    parts = [_parenthesised(part, level >= _ARITHMETIC) for part in parts]
    text = "".join(map(str.__add__, parts, [*separators, ""], strict=True))
    return f"({text})" if is_operand else text


def wrapped(line: str) -> str:
    """One of those lines, or a whole comment, within the width."""
    if max(map(len, line.split("\n"))) <= WIDTH:
        return line
    code = line.lstrip()
    indent = line[: len(line) - len(code)]
    if code.startswith("/*"):
        return "\n".join(_filled(each, indent + " * ") for each in line.split("\n"))
    if remark := _REMARK.search(code):
        return f"{wrapped(indent + remark[0].strip())}\n{wrapped(indent + code[: remark.start()])}"
    if code.startswith("#"):
        whole = re.sub(r"\s*\\\n\s*", " ", line)
        return " \\\n".join(_broken(whole, "", WIDTH - 2))
    return "\n".join(_broken(code, indent, WIDTH))


def _filled(line: str, margin: str) -> str:
    return textwrap.fill(line, WIDTH, subsequent_indent=margin, break_on_hyphens=False)


def _broken(code: str, indent: str, width: int) -> Iterator[str]:
    """Each line ends at the loosest place that leaves it a third full."""
    places = [
        (mark.end(), depth + 1, -1 - len(_LEVELS))
        if level is None
        else (mark.end() if level < _ARITHMETIC else mark.start() + 1, depth, -level)
        for depth, level, mark in _marks(code)
        if level is not None
        or (mark[0] == "(" and not re.match(r"#define \w+$", code[: mark.start()]))
    ]
    places += [(mark.end(), 99, 0) for mark in re.finditer(rf"{_STRING}| ", code)]
    start, margin = 0, indent
    while len(margin) + len(code) - start > width:
        room = width - len(margin)
        fitting = [place for place in places if start < place[0] <= start + room]
        if not fitting:
            break
        end, depth, _ = max(fitting, key=lambda p: (3 * (p[0] - start) > room, -p[1], p[2], p[0]))
        yield margin + code[start:end].rstrip()
        start, margin = end, indent + _INDENT * (depth if 0 < depth < 4 else 1)
    yield margin + code[start:].lstrip()
