"""Past a limit comes a refusal, within half a gigabyte and ten seconds of processor time."""

import contextlib
import io
import signal
import struct
import time
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from libraries import KANLinear
from networks import as_model, edges
from support import CHECKPOINTS, PLAIN, ROOT, cli

import kan2c
from kan2c.ir.expression_trees import from_tree
from kan2c.ir.nodes import Gather
from kan2c.support import limits

resource = pytest.importorskip("resource")


@contextlib.contextmanager
def capped():
    caps = {
        resource.RLIMIT_AS: psutil.Process().memory_info().vms + 2**29,
        resource.RLIMIT_CPU: int(time.process_time()) + 10,
    }
    before = {kind: resource.getrlimit(kind) for kind in caps}
    handler = signal.signal(signal.SIGXCPU, lambda *_: pytest.fail("the refusal took too long"))
    try:
        for kind, cap in caps.items():
            resource.setrlimit(kind, (cap, before[kind][1]))
        yield
    finally:
        for kind, ends in before.items():
            resource.setrlimit(kind, ends)
        signal.signal(signal.SIGXCPU, handler)


def sparse(name, size):
    with Path(name).open("wb") as file:
        file.truncate(size)
    return name


def saved(value):
    torch.save(value, "m.pt")
    return "m.pt"


def repeated(inputs, outputs, grid=2, degree=1):
    """A few kilobytes, since every tensor has a stride of zero."""
    knots = torch.linspace(-1, 1, grid + 2 * degree + 1)
    return {
        "grid": knots.expand(inputs, -1),
        "base_weight": torch.ones(1).expand(outputs, inputs),
        "spline_weight": torch.ones(1).expand(outputs, inputs, grid + degree),
    }


def declaring(name, size):
    """A zip archive whose directory claims that much for each of its members."""
    content = bytearray(Path(name).read_bytes())
    at = -1
    while (at := content.find(b"PK\x01\x02", at + 1)) >= 0:
        struct.pack_into("<I", content, at + 24, size)
    Path(name).write_bytes(content)
    return name


def nested(depth, copies):
    value = [1.0] * 1000
    for _ in range(depth):
        value = [value] * copies
    return value


def own(change):
    layers = Gather.of(np.arange(2)), edges(np.random.default_rng(0), 2, 1)
    kan2c.save(as_model(*layers), "m.pt")
    change(contents := torch.load("m.pt"))
    return saved(contents)


def configured(text):
    Path("m_state").write_bytes((CHECKPOINTS / "pykan_identity_k1" / "model_state").read_bytes())
    Path("m_config.yml").write_text(text)
    return "m"


def tower():
    tree = "x"
    for _ in range(40):
        tree = ["add", tree, tree]
    return tree


def huge_safetensors():
    header = b'{"a":{"dtype":"F32","shape":[100000,100000],"data_offsets":[0,40000000000]}}'
    Path("m.pt").write_bytes(struct.pack("<Q", len(header)) + header)
    return "m.pt"


def merges():
    return "a0: &a0 {x: 1}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60)
    )


MODELS = [
    ("bytes, and the limit", lambda: sparse("m.pt", 5 << 30)),
    ("unpacked, it has", lambda: declaring(saved(KANLinear(2, 1).state_dict()), 2**31)),
    ("tensor values", lambda: saved(repeated(10**5, 10**5))),
    ("tensor values", lambda: own(lambda c: c["tensors"].update(a=torch.ones(1).expand(10**12)))),
    ("truncated or damaged", huge_safetensors),
    ("layers, and", lambda: saved({f"{n}.spline_weight": torch.ones(1) for n in range(1001)})),
    ("layers, and", lambda: own(lambda c: c["networks"]["network"]["nodes"].extend([{}] * 6000))),
    ("nodes, and", lambda: saved(repeated(1, 300_000))),
    ("nodes, and", lambda: own(lambda c: c["networks"]["network"].update(inputs=10**12))),
    ("degrees, and", lambda: saved(repeated(1, 1, degree=3000))),
    ("levels of nesting", lambda: saved(nested(70, 1))),
    ("tensors, lists and objects", lambda: saved(nested(40, 99))),
    ("plain numbers", lambda: own(lambda c: c["recipe"].update(a=["a" * 10**6] * 10**4))),
    ("a name in it", lambda: saved({"a" * 10**5: torch.ones(1)})),
    ("levels of nesting", lambda: configured("- " * 10**6)),
    ("is damaged", lambda: configured(merges())),
    ("bytes, and the limit", lambda: [configured(""), sparse("m_config.yml", 1 << 30)][0]),
    ("its float32 source", lambda: saved(repeated(1000, 16, grid=250, degree=15))),
]


@pytest.mark.parametrize(("cause", "make"), MODELS)
def test_models(cause, make):
    path, _ = make(), kan2c.compile
    with capped():
        assert cause in cli("compile", path).stderr
    assert not Path("compiled").exists()


def huge_header():
    header = io.BytesIO()
    facts = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 2)}
    np.lib.format.write_array_header_1_0(header, facts)
    return header.getvalue()


def archive(content):
    with zipfile.ZipFile("d.npz", "w") as file:
        file.writestr("x.npy", content)
        file.writestr("y.npy", content)
    return "d.npz"


@pytest.mark.parametrize(
    ("cause", "make"),
    [
        ("bytes, and the limit", lambda: sparse("d.csv", 5 << 30)),
        ("not UTF-8 text", lambda: sparse("d.csv", 3 << 30)),
        ("is damaged", lambda: Path("d.npy").write_bytes(huge_header()) and "d.npy"),
        ("is damaged", lambda: archive(huge_header())),
        ("unpacked, it has", lambda: declaring(archive(b""), 3 << 30)),
    ],
)
def test_data(cause, make):
    path = make()
    kan2c.inspect(PLAIN)  # for its imports
    with capped():
        assert cause in cli("inspect", PLAIN, "--data", path).stderr


@pytest.mark.parametrize(
    ("cause", "arguments"),
    [
        ("nodes, and", ["inspect", PLAIN, "--columns", "0,1", "--inputs", 10**12]),
        ("edges, and", ["train", "ae", "-k", 16, "--hidden", 5000, "-o", "m.pt"]),
        ("cannot fit in memory", ["train", "ftn", "--grid", 10**10, "-o", "m.pt"]),
    ],
)
def test_options(cause, arguments):
    assert kan2c.inspect
    assert kan2c.train_detector
    with capped():
        assert cause in cli(*arguments).stderr


def test_a_formula_that_shares_its_parts():
    with capped(), pytest.raises(kan2c.Kan2cError, match="terms, and the limit is 500"):
        from_tree(tower())


def test_the_manual_states_every_limit():
    page = (ROOT / "docs" / "limits.md").read_text()
    for limit in (value for value in vars(limits).values() if isinstance(value, limits.Limit)):
        assert f"| {limit.most:,} " in page
