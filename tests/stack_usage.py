"""The most stack that each function takes with all that it calls, by the compiler's own figures."""

import functools
import re
import subprocess
import tempfile
from pathlib import Path


def deepest_stacks(sources: list[Path], compiler: list[str]) -> dict[str, int]:
    frames, calls = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*compiler, "-fstack-usage", "-S", *sources], cwd=folder, check=True)
        for usage in Path(folder).glob("*.su"):
            for line in usage.read_text().splitlines():
                place, size, kind = line.split("\t")
                assert kind != "dynamic"
                name = place.rpartition(":")[2].split(".")[0]  # gcc's clones have a suffix
                frames[name] = max(frames.get(name, 0), int(size))
            parts = re.split(r"^(\w+)[\w.]*:", usage.with_suffix(".s").read_text(), flags=re.M)
            for name, body in zip(parts[1::2], parts[2::2], strict=True):
                found = re.findall(r"^\t[a-z][\w.]*\s+(?:\w+,\s*)?([A-Za-z]\w+)", body, re.M)
                calls[name] = calls.get(name, set()) | {*found} - {name}

    @functools.cache
    def deepest(name):
        return frames[name] + max(map(deepest, calls[name] & frames.keys()), default=0)

    return {name: deepest(name) for name in frames}
