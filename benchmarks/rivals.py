"""The other routes from a KAN to fast inference, each in every form that we know to be quick.

A route is (name, function from a batch to a `run(repeats)`). Grids must be uniform.
Each is checked against the float64 network before it is timed.
"""

import itertools
import subprocess
import sys
import warnings

import cffi
import inkan
import numpy as np
import onnxruntime
import torch
from twins import twins

from kan2c.ir.nodes import Edges
from kan2c.ir.terms import Splines
from kan2c.measure.timing import repeated


def _check(name, actual, network, x):
    expected = network.evaluate(x.numpy())
    error = np.abs(np.asarray(actual) - expected).max() / max(1, np.abs(expected).max())
    if not error < 1e-4:
        raise AssertionError(f"{name} is off by {error}")


def _inkan(network, **settings):
    """None unless the network is cubic splines with SiLU, which is all that inkan has."""
    splines = [isinstance(layer, Edges) and layer.term(Splines) for layer in network.nodes]
    if not all(term and term.degree == 3 for term in splines):
        return None
    layers = []
    for edges, term in zip(network.nodes, splines, strict=True):
        span = tuple(float(end[0]) for end in term.interval)
        grid = term.coefficients.shape[1] - 3
        layer = inkan.KANLayer(edges.inputs, edges.outputs, grid, grid_range=span, **settings)
        # It has no bias, but the splines of an input add up to 1 within their grid.
        rows = (term.coefficients + edges.bias / edges.inputs).reshape(-1, edges.outputs)
        layer.weight.data[:] = torch.from_numpy(np.vstack([rows, edges.base.weights]).T)
        layers.append(layer)
    return torch.nn.Sequential(*layers).eval()


def inkan_routes(network, x):
    for mode, whole in itertools.product(["local", "dense"], [False, True]):
        torch.compiler.reset()  # or the limit on recompiles would leave later forms in eager mode
        if not (model := _inkan(network, basis_mode=mode, compile_basis=not whole)):
            return
        model = torch.compile(model, dynamic=False) if whole else model
        _check("inkan", model(x), network, x)
        yield "inkan, compiled", lambda batch, model=model: repeated(model, batch)


def _exports(network, folder, dynamic):
    stock = _inkan(network, basis_mode="dense", compile_basis=False)
    for number, model in enumerate(filter(None, [stock, *twins(network)])):
        path = folder / f"export{number}.onnx"
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                model,
                (torch.zeros(1, network.inputs),),
                path,
                input_names=["x"],
                dynamic_axes={"x": {0: "rows"}} if dynamic else None,
                dynamo=False,
            )
        yield path, "stock export" if model is stock else "tuned export"


def onnxruntime_routes(network, x, folder):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = settings.inter_op_num_threads = 1
    for path, export in _exports(network, folder, dynamic=True):
        session = onnxruntime.InferenceSession(path, settings)
        _check("ONNX Runtime", session.run(None, {"x": x.numpy()})[0], network, x)
        name = f"ONNX Runtime, {export}"
        yield name, lambda batch, s=session: repeated(s.run, None, {"x": batch.numpy()})


_EMX_LOOP = """
void model(const float *x, float *y);
void loop(const float *x, float *y, unsigned long rows, unsigned long repeats)
{
    while (repeats--)
        for (unsigned long r = 0; r < rows; ++r) model(x + r * %d, y + r * %d);
}
"""


def emx_routes(network, x, folder):
    """One row a call, from C, at -O3 -march=native -ffast-math."""
    ffi = cffi.FFI()
    ffi.cdef("void loop(const float *, float *, unsigned long, unsigned long);")
    (folder / "loop.c").write_text(_EMX_LOOP % (network.inputs, network.outputs))
    for path, export in _exports(network, folder, dynamic=False):
        source, built, library = (path.with_suffix(suffix) for suffix in (".c", ".o", ".so"))
        generate = [sys.executable, "-m", "emx_onnx_cgen", "compile", "--model-name", "model"]
        generate += ["--large-weight-threshold", "0", "--large-temp-threshold", "0"]
        for command in [
            [*generate, "--fp32-accumulation-strategy", "simple", path, source],
            ["cc", "-O3", "-march=native", "-ffast-math", "-fPIC", "-c", source, "-o", built],
            # Linked without -ffast-math, which would flush subnormals in the whole process.
            ["cc", "-O2", "-shared", "-fPIC", built, folder / "loop.c", "-o", library, "-lm"],
        ]:
            subprocess.run(command, check=True, capture_output=True)
        loop = ffi.dlopen(str(library)).loop

        def prepare(batch, y=None, loop=loop):
            y = np.empty((len(batch), network.outputs), np.float32) if y is None else y
            buffers = [ffi.from_buffer("float[]", array) for array in (batch.numpy(), y)]
            return lambda repeats: loop(*buffers, len(batch), repeats)

        y = np.empty((len(x), network.outputs), np.float32)
        prepare(x, y)(1)
        _check("emx-onnx-cgen", y, network, x)
        yield f"emx-onnx-cgen C, {export}", prepare
