"""Installed outside the checkout, the package still finds its templates and runtime."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, need

PIP = [sys.executable, "-m", "pip", "-q"]


def run(*command, **settings):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **settings).stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_copy_compiles_and_verifies(route):
    for folder in ("kan2c", "templates", "runtime"):
        shutil.copytree(ROOT / folder, f"source/{folder}")
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, "source")
    if route == "wheel":
        run(*PIP, "wheel", "--no-deps", "--no-build-isolation", "./source")
        (package,) = Path().glob("*.whl")
    else:
        need("git")
        git = ["git", "-C", "source", "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"]):
            run(*git, *step)
        package = f"git+{Path('source').absolute().as_uri()}"
    run(*PIP, "install", "--no-deps", "--no-build-isolation", "--target", "site", package)
    shutil.rmtree("source")

    code = f"""
import kan2c, kan2c.runtime, kan2c.templates
model = {str(ROOT / "examples/pykan/surface")!r}
assert kan2c.verify(model, kan2c.compile(model), {str(ROOT / "examples/pykan/pairs.npz")!r})
print(kan2c.__file__, kan2c.runtime.__file__, kan2c.templates.__file__, sep="\\n")
"""
    site = Path("site").absolute()
    homes = run(sys.executable, "-c", code, env=os.environ | {"PYTHONPATH": str(site)})
    assert all(Path(home).is_relative_to(site) for home in homes.splitlines())
    assert (site / "bin" / "kan2c").exists()
