"""What a radio engineer would otherwise run. A route is (name, function from a batch to a call).

Each is checked against its own reference before it is timed.
"""

import warnings

import numpy as np
import onnxruntime
import torch
from onnxruntime import quantization

from kan2c.radio import golay


def _agreeing(name, actual, expected, share):
    if not np.mean(actual == expected) >= share:
        raise AssertionError(f"{name} agrees on only {np.mean(actual == expected):.1%}")


def golay_routes(x):
    """Correlation by BLAS and then argmax, in tiles that reuse one buffer."""
    columns = np.ascontiguousarray(golay.codebook().T)
    for tile in (16, 32, 64, 128, 256):

        def decode(batch, tile=tile):
            scores = np.empty((tile, columns.shape[1]), np.float32)
            messages = np.empty(len(batch), np.intp)
            for first in range(0, len(batch), tile):
                rows = batch[first : first + tile]
                np.matmul(rows, columns, out=scores[: len(rows)])
                scores[: len(rows)].argmax(axis=1, out=messages[first : first + tile])
            return messages

        _agreeing("Golay", decode(x), (x.astype(float) @ columns).argmax(axis=1), 0.999)
        yield "Golay by BLAS and argmax", decode


class _Mlp(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.layers = torch.nn.ModuleList()
        for edges in model.network.nodes[-2:]:
            self.layers.append(torch.nn.Linear(edges.inputs, edges.outputs))
            self.layers[-1].weight.data = torch.tensor(edges.base.weights.T).float()
            self.layers[-1].bias.data = torch.tensor(edges.bias).float()

    def forward(self, x):
        y = self.layers[1](self.layers[0](x).relu())
        return y.argmax(dim=1) if y.shape[1] > 1 else y[:, 0] < 0


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.batches = iter([{"x": x}])

    def get_next(self):
        return next(self.batches, None)


def mlp_routes(model, x, folder):
    """The MLP in float32, and quantised in both of ONNX Runtime's ways."""
    paths = {form: folder / f"{form}.onnx" for form in ("float32", "dynamic", "static")}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Mlp(model),
            (torch.from_numpy(x[:2]),),
            paths["float32"],
            input_names=["x"],
            dynamic_axes={"x": {0: "rows"}},
            dynamo=False,
        )
    # Without VNNI, weights of 8 bits saturate its sums. Those of 7 are as fast.
    quantization.quantize_dynamic(paths["float32"], paths["dynamic"], reduce_range=True)
    quantization.quantize_static(
        paths["float32"],
        paths["static"],
        _Calibration(x[:1024]),
        quant_format=quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,
        reduce_range=True,
    )
    scores = model.network.evaluate(x[:1024])
    expected = scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] < 0
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = settings.inter_op_num_threads = 1
    for form, path in paths.items():
        session = onnxruntime.InferenceSession(path, settings)
        name = f"MLP on ONNX Runtime, {'float32' if form == 'float32' else 'int8'}"
        _agreeing(name, session.run(None, {"x": x[:1024]})[0], expected, 0.97)
        yield name, lambda batch, session=session: session.run(None, {"x": batch})
