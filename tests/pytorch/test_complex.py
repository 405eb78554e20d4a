"""Complex numbers. Each program makes them of two real inputs."""

import pytest

import onnxport
from onnxport import UnsupportedError
from tests.kit.data import floats
from tests.kit.pytorch import F, check, each, nn, save, torch

X, Y = floats(4, 4, low=-2, high=2), floats(4, 4, low=-2, high=2, seed=1)


def check_complex(function, **options):
    check(lambda x, y: function(torch.complex(x, y), torch.complex(y, x).T), X, Y, skip=True, **options)


def test_functions():
    check_complex(
        lambda z, w: [
            each(
                torch, "neg sgn square reciprocal sqrt rsqrt exp2 expm1 log log2 log10 log1p angle sigmoid", z
            ),
            each(torch, "sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh", z),
            each(torch, "isnan isinf isfinite isreal logical_not any all count_nonzero nonzero", z.tril()),
            each(torch, "add sub rsub", z, w, alpha=2 - 1j),
            each(torch, "addcmul addcdiv", z, w, z.T, value=0.5),
            [z**2, z**3, z**0.5, z**w, 2**z, z == z.T, z != z.T, z * w.real, 1j * z, z.imag.long() * z],
            [z.triu().bool(), z.to(torch.complex128).sum()],
        ],
        atol=1e-4,
    )


def test_totals_and_products():
    check_complex(
        lambda z, w: [
            each(torch, "sum mean prod cumsum cumprod var std var_mean std_mean", z, 1),
            [z.prod(), z[0, 0].sum(0), z.trace(), z.diff(append=w), z.norm(1), torch.linalg.norm(z, 1)],
            [z.mH @ w, z[0].outer(w[1]), z[0].vdot(w[0]), z.addmm(w, z, beta=1j), torch.linalg.vecdot(z, w)],
            [torch.einsum("ij,jk,k->i", z, w, z[0]), F.linear(z, w, z[0]), F.conv1d(z, w[..., None], w[0])],
            each(torch.linalg, "inv matrix_exp", z),
            [torch.linalg.solve(z, w), torch.linalg.solve(z, w[0]), torch.linalg.solve(z, w, left=False)],
        ],
        rtol=1e-3,
        atol=1e-4,
    )


def test_new_and_moved_elements():
    def moved(z, w):
        rows, is_right = torch.tensor([2, 0]), z.real > 0
        return [
            each(torch, "zeros_like ones_like", z),
            [z.new_full([2], 1j), z.new_ones(2, dtype=torch.int64), torch.eye(2, dtype=z.dtype)],
            [torch.where(is_right, z, 1), z.masked_fill(is_right, 2j), F.pad(z, (1, 0), value=3.0)],
            [z.index_add(0, rows, w[:2]), z.index_put([rows], w[0]), z.scatter(1, rows[None], w)],
            [torch.vstack([z, w.real]), z.repeat_interleave(2, 0), z.real.expand_as(w), z[is_right]],
        ]

    check_complex(moved)


@pytest.mark.parametrize("decompose", [False, True])
def test_a_spectral_layer(decompose):
    def make():
        class Spectral(nn.Module):
            def __init__(self):
                super().__init__()
                self.weight = nn.Parameter(torch.randn(3, 3, 2, dtype=torch.complex64))

            def forward(self, x):
                modes = torch.zeros(len(x), 3, 5, dtype=torch.complex64)
                modes[..., :2] = torch.einsum("bix,iox->box", torch.fft.rfft(x)[..., :2], self.weight)
                return torch.fft.irfft(modes)

        return Spectral()

    check(make, floats(2, 3, 8), is_factory=True, decompose=decompose, skip=True, atol=1e-4)


def test_a_complex_buffer_is_state():
    def make():
        class Stream(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("spectrum", torch.full([3], 1j))

            def forward(self, x):
                return self.spectrum.mul_(0.5j).add_(torch.fft.rfft(x)).abs()

        return Stream()

    check(make, X[0], more=[[X[1]], [X[2]]], is_factory=True, skip=True, atol=1e-4)


def test_a_write_is_seen_in_both_parts():
    def written(z, w):
        pairs, real, mirrored = torch.view_as_real(z), z.real, z.conj()
        z[:, ::2] *= w[0, 0]
        z.imag[0] = 1
        real.diagonal().neg_()
        pairs[1, :, 1] += 2
        mirrored[2].add_(1j)
        numbers = w.real.clone(memory_format=torch.contiguous_format)
        torch.view_as_complex(numbers.view(4, 2, 2))[1:].mul_(1j)
        return [z, pairs, real, mirrored, numbers]

    check_complex(written)


@pytest.mark.parametrize(
    "function",
    [
        lambda z: torch.linalg.matrix_norm(z, 2),
        lambda z: z.index_add(0, torch.tensor([1]), z[:1], alpha=1j),
        lambda z: z.scatter(0, torch.tensor([[1]]), 2, reduce="multiply"),
        lambda z: torch.linalg.det(z),
    ],
)
def test_what_the_parts_alone_cannot_give_is_refused(function):
    with pytest.raises(UnsupportedError, match="for complex numbers"):
        onnxport.convert(save(lambda x, y: function(torch.complex(x, y)), X, Y))
