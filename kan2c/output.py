"""Writes generated files so that a failure leaves earlier ones whole."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from kan2c.backends.rendering import GENERATED_MARK
from kan2c.errors import Kan2cError, printable


def write_files(directory: Path, texts: Mapping[str, str]) -> None:
    """Nothing is replaced until every new file is on disk, and never a file of the user's."""
    try:
        for name in texts:
            _refuse_foreign(directory / name)
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".kan2c-", dir=directory) as staging:
            for name, text in texts.items():
                Path(staging, name).write_text(text, encoding="ascii", newline="\n")
            for name in texts:
                Path(staging, name).replace(directory / name)
    except OSError as error:
        raise Kan2cError(
            f"cannot write to {printable(directory, 500)}: {error.strerror}.",
            "Choose another folder with -o.",
        ) from error


def _refuse_foreign(path: Path) -> None:
    if not path.exists():
        return
    with path.open("rb") as file:
        if GENERATED_MARK.encode() not in file.read(256):
            raise Kan2cError(
                f"{printable(path, 500)} exists and was not written by kan2c.",
                "Choose another folder with -o, or move the file.",
            )
