"""The other routes from a KAN to fast inference, each in every form that we know to be quick.

A route is (name, function from a batch to a `run(repeats)`). All but pykan have uniform grids.
Each is checked against its own float64 model before it is timed.
"""

import copy
import itertools
import subprocess
import sys
import warnings

import cffi
import inkan
import numpy as np
import onnxruntime
import torch

from kan2c.measure.timing import repeated


def _check(name, actual, model, x):
    expected = copy.deepcopy(model).double()(x.double()).numpy()
    error = np.abs(np.asarray(actual) - expected).max()
    if not error < 1e-4:
        raise AssertionError(f"{name} is off by {error}")


def _inkan(shape, **settings):
    torch.manual_seed(0)
    return inkan.KANNetwork(list(shape), grid_size=5, **settings).eval()


def inkan_routes(shape, x):
    plain = _inkan(shape, compile_basis=False)
    for mode, whole in itertools.product(["local", "dense"], [False, True]):
        torch.compiler.reset()  # or the limit on recompiles would leave later forms in eager mode
        model = _inkan(shape, basis_mode=mode, compile_basis=not whole)
        model = torch.compile(model, dynamic=False) if whole else model
        _check("inkan", model(x), plain, x)
        yield "inkan, compiled", lambda batch, model=model: repeated(model, batch)


class _TwoCubes(torch.nn.Module):
    """inkan's network, with the cubic basis in the fewest whole-tensor operations."""

    def __init__(self, network, inputs_last):
        super().__init__()
        self.inputs_last = inputs_last
        self.layers = []
        for layer in network.layers:
            spline, base = layer.weight.detach().split(layer.in_features * layer.n_bases, dim=1)
            centres = layer.grid_starts * layer.inv_h + 2
            spline = spline.unflatten(1, (layer.in_features, -1)) / 6
            if inputs_last:
                centres, spline = centres[:, None], spline.mT
            self.layers.append((layer.inv_h, centres, spline.flatten(1).T, base.T))

    def forward(self, x):
        for inverse_step, centres, spline, base in self.layers:
            u = (x * inverse_step).unsqueeze(1 if self.inputs_last else 2)
            outer = torch.relu(2 - (u - centres).abs())
            inner = torch.relu(outer - 1)
            basis = outer * outer * outer - 4 * inner * inner * inner
            x = torch.addmm(torch.nn.functional.silu(x) @ base, basis.flatten(1), spline)
        return x


def _exports(shape, folder, dynamic):
    plain = _inkan(shape, basis_mode="dense", compile_basis=False)
    for number, model in enumerate([plain, _TwoCubes(plain, False), _TwoCubes(plain, True)]):
        path = folder / f"export{number}.onnx"
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                model,
                (torch.zeros(1, shape[0]),),
                path,
                input_names=["x"],
                dynamic_axes={"x": {0: "rows"}} if dynamic else None,
                dynamo=False,
            )
        yield plain, path, "tuned export" if number else "stock export"


def onnxruntime_routes(shape, x, folder):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = settings.inter_op_num_threads = 1
    for plain, path, export in _exports(shape, folder, dynamic=True):
        session = onnxruntime.InferenceSession(path, settings)
        _check("ONNX Runtime", session.run(None, {"x": x.numpy()})[0], plain, x)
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


def emx_routes(shape, x, folder):
    """One row a call, from C, at -O3 -march=native -ffast-math."""
    ffi = cffi.FFI()
    ffi.cdef("void loop(const float *, float *, unsigned long, unsigned long);")
    (folder / "loop.c").write_text(_EMX_LOOP % (shape[0], shape[-1]))
    for plain, path, export in _exports(shape, folder, dynamic=False):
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
            y = np.empty((len(batch), shape[-1]), np.float32) if y is None else y
            buffers = [ffi.from_buffer("float[]", array) for array in (batch.numpy(), y)]
            return lambda repeats: loop(*buffers, len(batch), repeats)

        y = np.empty((len(x), shape[-1]), np.float32)
        prepare(x, y)(1)
        _check("emx-onnx-cgen", y, plain, x)
        yield f"emx-onnx-cgen C, {export}", prepare
