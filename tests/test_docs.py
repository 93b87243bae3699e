"""The manual's quick commands and examples run as written."""

import re
import shlex
from pathlib import Path

import pytest
from support import ROOT, cli, need

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


def quick_commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    quick = (line for line in lines if not re.search(r"#.*\b(second|minute)", line))
    return [shlex.split(line, comments=True)[1:] for line in quick if line.startswith("kan2c ")]


def each_page(content):
    return pytest.mark.parametrize("page", [*filter(content, PAGES)], ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def _examples(_isolated):
    Path("examples").symlink_to(ROOT / "examples")


@each_page(quick_commands)
def test_commands(page):
    for arguments in quick_commands(page):
        if "--on" in arguments:
            need("arm-none-eabi-gcc")
            need("qemu-system-arm")
        result = cli(*arguments)
        assert result.exit_code == 0, result.output


@each_page(lambda page: blocks(page, "python"))
def test_python(page):
    names = {}
    exec("".join(blocks(page, "python")), names)
    assert names["compiled"].report["shape"][0] == 2


@each_page(None)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for file, anchor in links:
        text = (page.parent / (file or page.name)).read_text(encoding="utf-8")
        headings = [h.lower().replace(" ", "-") for h in re.findall(r"^#+ (.*)", text, re.M)]
        assert anchor in ["", *headings]
