"""The manual's quick commands and examples run as written."""

import re
import shlex
from pathlib import Path

import pytest
from support import ROOT, cli, need


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


@pytest.fixture(autouse=True)
def _examples(_isolated):
    Path("examples").symlink_to(ROOT / "examples")


@pytest.mark.parametrize(
    "pages",
    [
        ("importing.md", "verifying.md"),
        ("symbolic.md",),
        ("integer.md",),
        ("firmware.md",),
        ("energy.md",),
    ],
)
def test_commands(pages):
    if "firmware.md" in pages:
        need("arm-none-eabi-gcc")
        need("qemu-system-arm")
    lines = [line for page in pages for line in blocks(page, "sh")[0].splitlines()]
    assert len(lines) > 2
    for line in lines:
        result = cli(*shlex.split(line, comments=True)[1:])
        assert result.exit_code == 0, result.output


def test_python():
    names = {}
    exec(blocks("python.md", "python")[0], names)
    assert names["exact"].shape == (1000, 1)
