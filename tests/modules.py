"""Small torch modules, one or more for each rule of the tracer."""

import itertools

import torch
from published import bsplines
from torch import nn
from torch.nn import functional as F


class Wired(nn.Module):
    """A function of (self, x), with named parts. A shape stands for a random parameter."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            is_shape = isinstance(part, tuple)
            setattr(self, name, nn.Parameter(torch.randn(part) / 2) if is_shape else part)

    def forward(self, x):
        return self.function(self, x)


def on_basis(basis, count, inputs=3, outputs=4, **parts):
    """A KAN layer. `basis(self, x)` gives `count` functions of x, which is (rows, inputs, 1)."""

    def forward(m, x):
        return torch.einsum("bik,iko->bo", basis(m, x[..., None]), m.weights) / inputs**0.5

    return Wired(forward, weights=(inputs, count, outputs), **parts)


def by_edge(edge, inputs=3, outputs=4):
    """`edge(x, a, b)` has parameters of each edge's own."""
    shape = inputs, outputs
    return Wired(
        lambda m, x: (m.c * edge(x[..., None], m.a, m.b)).sum(1), a=shape, b=shape, c=shape
    )


def spline(inputs=3, outputs=4, degree=3, base=F.silu):
    knots = (torch.rand(inputs, 6 + 2 * degree) + 0.3).cumsum(1) / 2
    knots -= knots.mean(1, keepdim=True)

    def forward(m, x):
        y = F.linear(bsplines(x, knots, degree).flatten(-2), m.weights) + F.linear(base(x), m.base)
        return y / inputs**0.5

    return Wired(forward, weights=(outputs, inputs * (5 + degree)), base=(outputs, inputs))


def chebyshev(x, degree):
    terms = [torch.ones_like(x), x]
    while len(terms) <= degree:
        terms.append(2 * x * terms[-1] - terms[-2])
    return torch.cat(terms, -1)


def _table(m, x, squash=lambda x: x.clamp(-1, 1)):
    u = (squash(x) + 1) * 3.5
    cell = u.floor().long().clamp(max=6)
    below, above = (m.table[torch.arange(3), cell + n] for n in (0, 1))
    return torch.lerp(below, above, (u - cell)[..., None]).sum(1)


def _scattered(m, x):
    u = (x[..., 0] + 2) * 2
    cell = u.floor().clamp(0, 6)
    t, is_inside = u - cell, (u >= 0) & (u < 7)
    local = torch.stack([(1 - t) ** 2, 1 + 2 * t - 2 * t * t, t * t], -1) * is_inside[..., None]
    return x.new_zeros(*u.shape, 9).scatter(2, cell.long()[..., None] + torch.arange(3), local)


def _searched(m, x):
    knots = torch.tensor([-1.5, -0.5, 0, 0.2, 1])
    cell = torch.bucketize(x, knots).clamp(1, 4)
    t = (x - knots[cell - 1]) / (knots[cell] - knots[cell - 1])
    return (F.embedding(cell, m.table) * t[..., None] ** 2).sum(1)


def _bagged(m, x):
    u = (x.clamp(-1, 0.99) + 1) * 3
    cell = u.long() + 8 * torch.arange(3)
    shares = torch.cat([1 - u.frac(), u.frac()], 1)
    return F.embedding_bag(
        torch.cat([cell, cell + 1], 1), m.table, mode="sum", per_sample_weights=shares
    )


def _in_place(m, x):
    terms = torch.ones(len(x), 3, 4)
    terms[..., 1] = x.tanh()
    for n in (2, 3):
        terms[..., n] = terms[..., n - 1] * terms[..., 1]
        terms[..., n].mul_(2).sub_(terms[..., n - 2])
    return terms.flatten(1) @ m.weights


def _rotated(m, x):
    z = torch.exp(1j * x[..., None] * m.a) * torch.complex(m.a, m.b) + 0.5j
    return (z * torch.polar(x.abs(), x)[..., None].conj()).sum(1).abs() + z.conj().imag.sum(1)


def _masked(m, x):
    y = x.clone()
    y[x > 0.5] = 0.25
    return m.linear(y)


CENTRES = torch.linspace(-2, 2, 7)
ORDERS = torch.arange(1, 4)

# Functions of one value, each with what its first node should say.
EDGES = {
    "spline": (spline, "splines (degree 3, grid 5) + base silu"),
    "spline_relu": (
        lambda: spline(degree=2, base=F.relu),
        "splines (degree 2, grid 5) + base relu",
    ),
    "spline_line": (lambda: spline(degree=1, base=nn.Identity()), "grid 5) + base identity"),
    "spline_steps": (lambda: spline(degree=0, base=F.gelu), "splines (degree 0, grid 5)"),
    "spline_wide": (lambda: spline(3, 21), "splines (degree 3"),
    "scattered": (lambda: on_basis(_scattered, 9), "polynomials (degree 2, 9 pieces)"),
    "scattered_wide": (lambda: on_basis(_scattered, 9, outputs=19), "polynomials (degree 2"),
    "table": (lambda: Wired(_table, table=(3, 8, 2)), "polynomials (degree 1, 9 pieces)"),
    "table_of_tanh": (
        lambda: Wired(lambda m, x: _table(m, x, torch.tanh), table=(3, 8, 2)),
        "tanh",
    ),
    "searched": (lambda: Wired(_searched, table=(5, 2)), "polynomials (degree 2, 4 pieces)"),
    "bagged": (lambda: Wired(_bagged, table=(24, 2)), "polynomials (degree 1"),
    "rounded": (lambda: on_basis(lambda m, x: (x.clamp(-2, 2) * ORDERS).round(), 3), "degree 0"),
    "relu_products": (
        lambda: on_basis(lambda m, x: ((x - CENTRES).relu() * (CENTRES + 1.5 - x).relu()) ** 2, 7),
        "polynomials (degree 4",
    ),
    "chebyshev": (lambda: on_basis(lambda m, x: chebyshev(x.tanh(), 4), 5), "base tanh + base"),
    "chebyshev_long": (lambda: on_basis(lambda m, x: chebyshev(x.tanh(), 12), 13), "tanh"),
    "chebyshev_angles": (
        lambda: on_basis(lambda m, x: (x.tanh().acos() * ORDERS).cos(), 3),
        "base tanh + base",
    ),
    "in_place": (lambda: Wired(_in_place, weights=(12, 2)), "base tanh + base"),
    "powers": (lambda: on_basis(lambda m, x: x**ORDERS, 3), "identity + base x^2 + base x^3"),
    "fourier": (lambda: on_basis(lambda m, x: (x * ORDERS).sin(), 3), "3 sin features"),
    "gaussians": (lambda: on_basis(lambda m, x: (-(((x - CENTRES) / 0.6) ** 2)).exp(), 7), "7 exp"),
    "own_centres": (
        lambda: on_basis(lambda m, x: 1 - (x - m.centres).tanh() ** 2, 5, centres=(3, 5)),
        "5 power_tanh features",
    ),
    "distances": (
        lambda: on_basis(lambda m, x: (-torch.cdist(x, CENTRES[None, :, None])).exp(), 7),
        "7 exp",
    ),
    "wavelets": (
        lambda: by_edge(lambda x, a, b: (3 * (u := (x - b) * a)).cos() * (-u * u).exp()),
        "of each edge's own",
    ),
    "rational": (
        lambda: by_edge(lambda x, a, b: (a * x + b * x**2) / (1 + (b * x + a * x**2).abs())),
        "of each edge's own",
    ),
    "vmap": (
        lambda: Wired(
            lambda m, x: torch.vmap(lambda row: (row[:, None] * m.a).tanh().sum(0))(x), a=(3, 4)
        ),
        "of each edge's own",
    ),
    "masked": (lambda: Wired(_masked, linear=nn.Linear(3, 2)), "where"),
}

ACTIVATIONS = [
    *(nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.PReLU, nn.ELU, nn.SELU, nn.CELU, nn.GELU, nn.SiLU),
    *(nn.Mish, nn.Tanh, nn.Sigmoid, nn.Softplus, nn.Softsign, nn.Hardtanh, nn.Hardswish),
    *(nn.Hardsigmoid, nn.Hardshrink, nn.Softshrink, nn.Tanhshrink, nn.LogSigmoid),
    lambda: nn.GELU("tanh"),
    lambda: nn.Softplus(2, 1),
    lambda: nn.Threshold(0.1, -1),
    *(
        lambda function=function: Wired(lambda _, x: function(x))
        for function in [
            *(torch.sinh, torch.cosh, torch.asinh, torch.atan, torch.erf, torch.erfc, torch.expm1),
            *(torch.exp2, torch.sign, torch.square, torch.sinc, torch.nan_to_num),
            lambda x: (x / (1 + x * x).sqrt()).nan_to_num(),
            lambda x: x.abs().log1p() + (x * x + 1).log2() * (x * x + 1).rsqrt(),
            lambda x: torch.where(x > 0, x.sqrt(), x * x),
            lambda x: 2**x + (x.abs() + 1) ** x.tanh(),
            lambda x: x.clamp(-3, 3).ceil() + x.clamp(-3, 3) % 0.7,
        ]
    ),
]


def trained_norm(norm):
    for name, tensor in norm.state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(*(0.5, 2) if name in ("weight", "running_var") else (-1, 1))
    return norm


def kan_conv(
    inputs, outputs, size=3, axes=1, basis=lambda x: chebyshev(x.tanh(), 3)[..., 1:], **more
):
    """Three features of each channel, which are then padded and convolved."""
    conv = (nn.Conv1d, nn.Conv2d)[axes - 1](3 * inputs, outputs, size, **more)
    return Wired(lambda m, x: m.conv(basis(x[..., None]).movedim(-1, 2).flatten(1, 2)), conv=conv)


def unfolded(inputs, outputs):
    """Splines on patches, which see the padding too."""
    return Wired(
        lambda m, x: m.kan(F.unfold(x, 3, padding=1).mT).mT, kan=spline(9 * inputs, outputs)
    )


def _residual(inner):
    return Wired(lambda m, x: x + m.inner(x), inner=inner)


def _recurrent(cell):
    return Wired(lambda m, x: m.kan(m.cell(x)[0][:, -1]), cell=cell, kan=spline(4, 2))


def _attended(m, x, **more):
    return m.attention(x, x, x, **more)[0].mean(1)


def _own_norm(m, x):
    return (x - x.mean(1, keepdim=True)) / (x.std(1, keepdim=True) + 0.1)


def _attention(**more):
    attention = nn.MultiheadAttention(4, 2, batch_first=True)
    return Wired(lambda m, x: _attended(m, x, **more), attention=attention)


def _after(function, width=4):
    return lambda: nn.Sequential(spline(3, width), Wired(lambda _, x: function(x)))


S = nn.Sequential
# What surrounds edges, each with the shape of a row.
AROUND = {
    "head": (lambda: S(nn.Linear(3, 5), spline(5, 4), nn.Dropout(), nn.Linear(4, 2)), [3]),
    "one_input": (lambda: S(spline(1, 4), spline(4, 2)), [1]),
    "narrow_waist": (lambda: S(spline(3, 1), on_basis(lambda m, x: (x * ORDERS).cos(), 3, 1)), [3]),
    "batch_norm": (
        lambda: S(
            trained_norm(nn.BatchNorm1d(3)), spline(), trained_norm(nn.BatchNorm1d(4)), spline(4)
        ),
        [3],
    ),
    "layer_norm": (lambda: S(spline(3, 6), trained_norm(nn.LayerNorm(6)), spline(6)), [3]),
    "rms_norm": (lambda: S(spline(3, 6), nn.RMSNorm(6, 0.01)), [3]),
    "own_norm": (lambda: S(spline(), Wired(_own_norm)), [3]),
    "residual": (lambda: S(_residual(spline(3, 3)), _residual(spline(3, 3))), [3]),
    "gate": (_after(F.glu), [3]),
    "products": (
        _after(lambda x: torch.stack([x.prod(1), x.cumprod(1)[:, 1], x.cumsum(1)[:, 2]], 1)),
        [3],
    ),
    "extremes": (
        _after(lambda x: torch.stack([x.max(1)[0], x.amin(1), x[:, 0].minimum(x[:, 1])], 1)),
        [3],
    ),
    "choice": (
        _after(lambda x: torch.where(x[:, :2] > x[:, 2:], x[:, :2].sin(), 2 * x[:, 2:])),
        [3],
    ),
    "softmax": (_after(lambda x: x.softmax(1)), [3]),
    "log_softmax": (_after(lambda x: x.log_softmax(1) + x.logsumexp(1, keepdim=True)), [3]),
    "unit_length": (_after(F.normalize), [3]),
    "moves": (
        _after(
            lambda x: F.pad(x.flip(1).roll(1, 1), (1, 2), value=0.5)[:, [0, 2, 2, 5, 4]].repeat(
                1, 2
            )
        ),
        [3],
    ),
    "several_results": (_after(lambda x: {"mean": x[:, :2], "spread": (x[:, 2].exp(), None)}), [3]),
    "unchanged": (nn.Flatten, [2, 2]),
    "complex": (lambda: Wired(_rotated, a=(3, 2), b=(3, 2)), [3]),
    "conv1d": (
        lambda: S(kan_conv(2, 4, padding=2, dilation=2), kan_conv(4, 4, groups=2, stride=2)),
        [2, 11],
    ),
    "conv2d": (
        lambda: S(kan_conv(1, 3, axes=2, padding=1), nn.MaxPool2d(2), kan_conv(3, 2, 2, 2)),
        [1, 6, 7],
    ),
    "conv_logs": (
        lambda: kan_conv(1, 2, basis=lambda x: (x * x * ORDERS).log(), padding=1),
        [1, 8],
    ),
    "unfolded": (lambda: unfolded(2, 3), [2, 5, 4]),
    "unfolded_wide": (lambda: unfolded(1, 18), [1, 4, 5]),
    "plain_convs": (
        lambda: S(
            nn.Conv2d(2, 3, 3, padding=1, padding_mode="reflect"),
            trained_norm(nn.BatchNorm2d(3)),
            nn.ReLU(),
            _residual(nn.Conv2d(3, 3, (1, 3), padding="same")),
            nn.AvgPool2d(2, ceil_mode=True),
            nn.PReLU(3),
            nn.AdaptiveAvgPool2d(1),
        ),
        [2, 5, 6],
    ),
    "pools": (
        lambda: S(nn.MaxPool2d(3, 2, 1, ceil_mode=True), nn.AdaptiveMaxPool2d((2, 3))),
        [2, 6, 8],
    ),
    "upwards": (
        lambda: S(nn.ConvTranspose1d(2, 4, 3, 2, 1, 1, 2), nn.Upsample(None, 2, "linear")),
        [2, 5],
    ),
    "instance_norm": (
        lambda: S(kan_conv(2, 3), trained_norm(nn.InstanceNorm1d(3, affine=True))),
        [2, 9],
    ),
    "group_norm": (lambda: S(kan_conv(2, 4), trained_norm(nn.GroupNorm(2, 4))), [2, 7]),
    "gru": (lambda: _recurrent(nn.GRU(2, 2, batch_first=True, bidirectional=True)), [4, 2]),
    "lstm": (lambda: _recurrent(nn.LSTM(2, 4, batch_first=True)), [6, 2]),
    "attention": (_attention, [5, 4]),
    "causal_attention": (
        lambda: _attention(need_weights=False, attn_mask=torch.ones(3, 3).triu(1).bool()),
        [3, 4],
    ),
    "transformer": (lambda: nn.TransformerEncoderLayer(4, 2, 6, batch_first=True), [3, 4]),
}


def causal(padded, widths=(2, 6, 6, 6, 2)):
    """Dilated convolutions, and their newest step."""
    layers = []
    for n, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
        layers += [nn.ZeroPad1d((2**n * 2 * padded, 0)), kan_conv(inputs, outputs, dilation=2**n)]
    return S(*layers, Wired(lambda _, x: x[..., -1]))


def composition(rng):
    """A few layers of any kinds, with skips and gates among them."""
    width = inputs = int(rng.integers(1, 6))
    layers = []
    for _ in range(rng.integers(2, 6)):
        outputs = int(rng.choice([1, 2, 3, 5, 18]))
        kinds = [
            lambda i, o: spline(i, o, int(rng.integers(1, 4))),
            nn.Linear,
            lambda i, o: on_basis(lambda m, x: chebyshev(x.tanh(), 3), 4, i, o),
            lambda i, o: on_basis(lambda m, x: (-((x - CENTRES) ** 2)).exp(), 7, i, o),
            lambda i, o: by_edge(lambda x, a, b: (a * x + b).sin(), i, o),
            lambda i, o: S(
                trained_norm(nn.BatchNorm1d(i)), ACTIVATIONS[rng.integers(17)](), nn.Linear(i, o)
            ),
        ]
        one, other = (kinds[n](width, outputs) for n in rng.integers(len(kinds), size=2))
        joins = [
            lambda m, x: m.one(x),
            lambda m, x: m.one(x) + m.other(x) + x[:, :1],
            lambda m, x: m.one(x) * m.other(x).sigmoid(),
            lambda m, x: m.one(x).maximum(m.other(x)),
        ]
        layers.append(Wired(joins[rng.choice(4, p=[0.55, 0.15, 0.15, 0.15])], one=one, other=other))
        width = outputs
    return S(*layers), [inputs]


def conv_composition(rng):
    """Convolutions of any geometry, with norms, activations, pooling and skips."""
    channels = inputs = int(rng.integers(1, 4))
    layers = []
    for _ in range(rng.integers(1, 4)):
        outputs, size, gap = (int(rng.integers(1, n)) for n in (5, 4, 3))
        same = {"padding": "same", "dilation": gap}
        convs = [
            lambda i, o, size=size, same=same: kan_conv(i, o, size, **same),
            lambda i, o, size=size: nn.Conv1d(i, o, size, 2, size // 2, padding_mode="circular"),
            lambda i, o, size=size, same=same: S(
                _residual(kan_conv(i, i, size, **same)), nn.Conv1d(i, o, 1)
            ),
            lambda i, o: Wired(
                lambda m, x: m.kan(F.pad(x, (1, 1)).unfold(2, 3, 1).transpose(1, 2).flatten(2)).mT,
                kan=spline(3 * i, o),
            ),
        ]
        others = [
            lambda o: trained_norm(nn.BatchNorm1d(o)),
            lambda o: trained_norm(nn.GroupNorm(1, o, 0.01)),
            lambda o: ACTIVATIONS[rng.integers(17)](),
            lambda o: nn.MaxPool1d(2, ceil_mode=True),
            lambda o: nn.AvgPool1d(3, 1, 1, count_include_pad=False),
        ]
        layers.append(convs[rng.integers(4)](channels, outputs))
        layers += [others[n](outputs) for n in rng.integers(5, size=rng.integers(3))]
        channels = outputs
    return S(*layers), [inputs, int(rng.integers(5, 14))]
