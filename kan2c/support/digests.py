"""Digests that show whether a file was edited."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

_C_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.S)
_PYTHON_COMMENT = re.compile(r"#[^\n]*")
_C_HEXADECIMALS = re.compile(r"-?0x[0-9a-fpx.+, \t\r\n-]+")
_NUMPY_HEXADECIMALS = re.compile(r"\n[0-9a-f]{8}[0-9a-f\n]*")
_SPACING = b" \t\r\n"


def sealed(values: dict[str, Any]) -> dict[str, Any]:
    """JSON values with a digest of them, so that no reader has to check them one by one."""
    values = {key: value for key, value in values.items() if key != "sha256"}
    text = json.dumps(json.loads(json.dumps(values), parse_int=float), sort_keys=True)
    return values | {"sha256": hashlib.sha256(text.encode()).hexdigest()}


def unsealed(text: str | bytes) -> dict[str, Any] | None:
    """None if it is damaged or edited."""
    try:
        values: dict[str, Any] = json.loads(text)
        return values if values["sha256"] == sealed(values)["sha256"] else None
    except KeyError, RecursionError, TypeError, ValueError:
        return None


def code_digest(sources: Mapping[str, str]) -> str:
    """Of the files with these names, apart from their comments and spacing."""
    digest = hashlib.sha256()
    for file, source in sorted(sources.items()):
        comment = _PYTHON_COMMENT if file.endswith(".py") else _C_COMMENT
        digest.update(comment.sub("", source).encode().translate(None, _SPACING))
    return digest.hexdigest()


def format_1_digest(c_source: str, numpy_source: str) -> str:
    """A folder in format 1 has a digest of its hexadecimal constants alone."""
    digest = hashlib.sha256()
    for pattern, source in [(_C_HEXADECIMALS, c_source), (_NUMPY_HEXADECIMALS, numpy_source)]:
        for run in pattern.finditer(source):
            digest.update(run[0].encode().translate(None, _SPACING))
    return digest.hexdigest()
