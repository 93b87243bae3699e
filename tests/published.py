"""Public models that are no plain KAN chains, each written again from its description."""

import torch
from torch import nn
from torch.nn import functional as F

from kan2c.importers.contents import flatten
from kan2c.importers.files import read_weights


class Rebuilt(nn.Module):
    def __init__(self, file, forward):
        super().__init__()
        self.tensors, self.function = flatten(read_weights(file)).tensors, forward
        self.eval()

    def forward(self, x):
        return self.function(self.under, x)

    def under(self, prefix):
        """The tensors whose names end in the prefix and then one more name."""
        parts = ((*f".{name}".rpartition(f".{prefix}."), t) for name, t in self.tensors.items())
        return {name: t.float() for _, found, name, t in parts if found}


def bsplines(x, knots, degree):
    x = x[..., None]
    b = ((x >= knots[:, :-1]) & (x < knots[:, 1:])).to(x.dtype)
    for d in range(1, degree + 1):
        rise = (x - knots[:, : -d - 1]) / (knots[:, d:-1] - knots[:, : -d - 1])
        fall = (knots[:, d + 1 :] - x) / (knots[:, d + 1 :] - knots[:, 1:-d])
        b = torch.nan_to_num(rise * b[..., :-1] + fall * b[..., 1:])
    return b


def efficient(w, x, base=True):
    w = {name: t.reshape(t.shape[-3 if name == "spline_weight" else -2 :]) for name, t in w.items()}
    weights = (w["spline_weight"] * w["spline_scaler"][..., None]).flatten(1)
    y = F.linear(bsplines(x, w["grid"], 3).flatten(-2), weights)
    return y + F.linear(F.silu(x), w["base_weight"]) if base else y


def linear(w, x):
    return F.linear(x, w["weight"], w["bias"])


def normed(w, x):
    return F.layer_norm(x, x.shape[1:], w["layernorm.weight"], w["layernorm.bias"])


def bsrbf_mnist(under, x):
    for w in map(under, ["layers.0", "layers.1"]):
        u = normed(w, x)
        bells = torch.exp(-(((u[..., None] - w["rbf.grid"]) / (3 / 7)) ** 2))
        basis = (bsplines(u, w["grid"], 3) + bells).flatten(1)
        x = F.linear(F.silu(u), w["base_weight"]) + F.linear(basis, w["spline_weight"])
    return x


def chebyshev_wave(under, x):
    for n in range(4):
        terms = [torch.ones_like(x), v := x.tanh()]
        for _ in range(3):
            terms.append(2 * v * terms[-1] - terms[-2])
        weights = under(f"model_state_dict.model.layers.{n}")["cheby2_coeffs"]
        x = torch.einsum("bid,iod->bo", torch.stack(terms, -1), weights)
    return x


def conv_front_kan_head_mnist(under, x):
    for w in map(under, ["conv1", "conv2"]):
        x = F.max_pool2d(F.conv2d(x, w["weight"], w["bias"], padding=1).relu(), 2)
    return efficient(under("kan1"), x.flatten(1)).log_softmax(1)


def efficient_klein_base_dropped(under, x):
    for n in range(4):
        x = efficient(under(f"model_state_dict.model.layers.{n}"), x, base=False)
    return x


def fasterkan_mnist(under, x):
    for w in map(under, ["layers.0", "layers.1"]):
        bumps = 1 - (normed(w, x)[..., None] - w["rbf.grid"]).tanh() ** 2
        x = F.linear(bumps.flatten(1), w["spline_linear.weight"])
    return x


def fourier_helmholtz(under, x):
    for n in range(4):
        w, angles = under(f"model_state_dict.layers.{n}"), x[..., None] * torch.arange(1, 5)
        waves = torch.stack([angles.cos(), angles.sin()])
        x = torch.einsum("dbim,doim->bo", waves, w["fouriercoeffs"]) + w["bias"]
    return x


def kan_conv_batchnorm_mnist(under, x):
    for n in (1, 2):
        patches = x.unfold(2, 3, 1).unfold(3, 3, 1).flatten(-2)
        maps = [efficient(under(f"conv{n}.convs.{q}.conv"), patches)[..., 0] for q in range(5)]
        w, x = under(f"bn{n}"), torch.stack(maps, 2).flatten(1, 2)
        x = F.batch_norm(x, w["running_mean"], w["running_var"], w["weight"], w["bias"])
        x = F.max_pool2d(x, 2)
    return linear(under("linear2"), linear(under("linear1"), x.flatten(1)))


def kan_conv_vae_encoder_mnist(under, x):
    for n, side in enumerate([14, 7, 4]):
        patches = F.unfold(x, 3, padding=1, stride=2).mT
        x = efficient(under(f"encoder.0.layers.{n}.kan_layer"), patches).mT.unflatten(
            2, (side, side)
        )
    return linear(under("fc_mu"), x.flatten(1))


def linear_pykan_sigmoid_rivers(under, x):
    x = linear(under("model_state_dict.input"), x)
    for w in map(under, ["model_state_dict.layers.0", "model_state_dict.layers.1"]):
        splines = torch.einsum(
            "bim,iom->bio", bsplines(x, w["act_fun.0.grid"], 2), w["act_fun.0.coef"]
        )
        edges = w["act_fun.0.scale_base"] * F.silu(x)[..., None] + w["act_fun.0.scale_sp"] * splines
        sums = w["subnode_scale_0"] * (w["act_fun.0.mask"] * edges).sum(1) + w["subnode_bias_0"]
        x = w["node_scale_0"] * sums + w["node_bias_0"]
    return linear(under("model_state_dict.output"), x).sigmoid()
