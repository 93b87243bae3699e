"""Seeded damage to each kind of file that we read. A reader may refuse, but never crash."""

import copy
import functools
import io
import json
import re
from pathlib import Path

import numpy as np
import torch
from libraries import FastKANLayer, KANLinear, chain
from networks import as_model, autoencoder, branching, detector, edges, held, staged
from support import CHECKPOINTS, PLAIN

import kan2c
from kan2c.data.capture_files import open_capture
from kan2c.data.rows import read_inputs, read_pairs
from kan2c.ir.nodes import Gather, Map, Normalise, Reduce
from kan2c.passes.library import make_library

ODD = [None, True, -1, 0, 1, 3, 10**12, 10**400, 0.0, -2.5, 1e300, np.nan, np.inf, "", "x", "pow"]
ODD += [
    [],
    [0],
    [[1, "a"]],
    {},
    {"a": 1},
    b"\xff",
    1j,
    torch.ones(()),
    torch.ones(2),
    torch.ones(0),
]
BITS = [*',;\t "#\n\r.-e0:[]{}&*!', "nan", "inf", "1e999", "\0", "\ufeff", "9" * 5000, "é", "\n\n"]
TRACE = "Timestamp(ms),Current(uA),D0\n" + "".join(
    f"{n}.5,{n}2.25,{n // 3 % 2}\n" for n in range(12)
)
TABLE = "Run 1\nx0;x1;y\n" + "".join(f"0,{n}5;-{n};{n},5\n" for n in range(10))


def pick(rng, items):
    return items[rng.integers(len(items))]


def changed_tensor(rng, tensor):
    flat = tensor.detach().flatten().clone()
    flat[rng.integers(len(flat))] = pick(rng, [0, -1, 7, 3e38 if flat.is_floating_point() else 99])
    forms = [flat.reshape(tensor.shape), flat, tensor[None], tensor * 0, tensor.bool(), -tensor]
    if tensor.ndim:
        forms += [tensor[:1], tensor[..., 1:], torch.cat([tensor] * 2, -1), tensor.to_sparse()]
    return pick(rng, [*forms, tensor.to("meta"), tensor * 1e-30, tensor * 1e30])


def changed_tree(rng, root):
    """One entry is deleted, renamed or replaced."""
    root, places = copy.deepcopy(root), []
    pending = [root]
    for node in pending:
        node = vars(node) if isinstance(node, torch.nn.Module) else node
        for key in node if isinstance(node, dict) else range(len(node)):
            if "hook" not in str(key):
                places.append((node, key))
                pending += [node[key]] * isinstance(node[key], dict | list | torch.nn.Module)
    node, key = pick(rng, places)
    how = rng.random()
    if how < 0.1:
        del node[key]
    elif how < 0.2 and isinstance(key, str):
        node[re.sub(r"\d+", pick(rng, ["00", "7", "9" * 5000, "\u0663"]), key, count=1)] = node.pop(
            key
        )
    elif how < 0.8 and isinstance(node[key], torch.Tensor):
        node[key] = changed_tensor(rng, node[key])
    else:
        node[key] = pick(rng, ODD)
    return root


def changed_bytes(rng, content):
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(len(content) + 1)
        added = pick(rng, BITS).encode() if rng.random() < 0.6 else rng.bytes(rng.integers(3))
        content[at : at + pick(rng, [0, len(added), len(added), 9, len(content)])] = added
    return bytes(content)


def _small():
    return as_model(edges(np.random.default_rng(0), 2, 1))


@functools.cache
def _own_files():
    rng = np.random.default_rng(0)
    mixed = as_model(
        Gather.of(np.array([2, 0])),
        Map(np.ones(2) * 2, np.ones(2)),
        *Normalise(np.ones(2), np.zeros(2), 0.1).beside_its_inputs(),
        edges(rng, 4, 3, centres=2),
        Reduce(np.array([1, 2])),
        held(edges(rng, 2, 2, base="zero", formulas=["gaussian", "x^2"])),
    )
    files = []
    for model in (mixed, detector(3, 1), autoencoder(2, 2), staged(stages=2), branching()):
        kan2c.save(model, "seed.pt")
        files.append(torch.load("seed.pt"))
    earlier = Path(__file__).parent / "formats" / "1"
    return files + [torch.load(earlier / f"{name}.pt") for name in ("every_layer", "staged")]


@functools.cache
def _foreign_files():
    modules = [chain(layer, [2, 2, 1]) for layer in (KANLinear, FastKANLayer)]
    modules[0][0].base_activation = torch.nn.LeakyReLU()
    products = torch.load(CHECKPOINTS / "pykan_mult_autosave" / "model" / "0.1_state")
    return [*modules, *(m.state_dict() for m in modules), torch.load(PLAIN), products]


def _use(path):
    """What is read must also compile."""
    kan2c.compile(path, "out", precision="float32")


def model_file(rng):
    torch.save(changed_tree(rng, pick(rng, _own_files())), "m.pt")
    _use("m.pt")


def checkpoint(rng):
    torch.save(changed_tree(rng, pick(rng, _foreign_files())), "m.pt")
    _use("m.pt")


def config(rng):
    folder = CHECKPOINTS / "pykan_fix_symbolic"
    Path("m_state").write_bytes((folder / "model_state").read_bytes())
    Path("m_config.yml").write_bytes(changed_bytes(rng, (folder / "model_config.yml").read_bytes()))
    kan2c.load("m")


def table(rng):
    text = pick(rng, [TABLE, *(TABLE.replace(",", ".").replace(";", d) for d in ", \t")])
    Path("d.csv").write_bytes(changed_bytes(rng, text.encode()))
    read_inputs("d.csv", _small())


def trace(rng):
    Path("t.csv").write_bytes(changed_bytes(rng, TRACE.encode()))
    kan2c.trace_energy("t.csv", 1, volts=3, marker=pick(rng, [0, None]))


def arrays(rng):
    content, x = io.BytesIO(), np.ones((9, 3), np.float32)
    save = pick(rng, [np.save, np.savez, np.savez_compressed])
    save(content, x)
    path = Path("d.npy" if save is np.save else "d.npz")
    path.write_bytes(changed_bytes(rng, content.getvalue()))
    if save is np.save and rng.random() < 0.5:
        list(open_capture(path).pieces())
    read_pairs(path, _small())


def recording(rng):
    facts = {"core:datatype": "cf32_le", "core:version": "1.0.0", "core:num_channels": 1}
    meta = {"global": facts, "captures": [{"core:sample_start": 0, "core:header_bytes": 0}]}
    meta = changed_tree(rng, meta | {"annotations": [{"core:sample_start": 0}]})
    Path("r.sigmf-meta").write_text(json.dumps(meta, default=repr))
    Path("r.sigmf-data").write_bytes(bytes(80))
    list(open_capture("r.sigmf-meta").pieces())


def formula(rng):
    def built(depth):
        if not depth:
            return pick(rng, ["x", "x", "0", "2", "-1", "0.5", "64", "1e308", "pi"])
        shape = pick(rng, ["({})^({})", "({})/({})", "({})*({})", "{}-{}", "exp({})", "log({})"])
        return shape.format(built(depth - 1), built(rng.integers(depth)))

    make_library([], [built(3)])


READERS = [model_file, checkpoint, config, table, trace, arrays, recording, formula]
