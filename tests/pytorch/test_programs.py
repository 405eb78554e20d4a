"""Writes, state, control flow, and a program's inputs and outputs."""

import numpy as np
import pytest

import onnxport
from onnxport import UnsupportedError, UsageError
from tests.kit.command import command
from tests.kit.compare import run
from tests.kit.data import floats
from tests.kit.pytorch import PYTHON, TORCH, F, check, nn, save, torch
from tests.kit.remote import module

higher = module("torch._higher_order_ops")
X = floats(3, 4)


def _writes(x):
    y = x * 2
    turned, flat, row = y.t(), y.view(-1), y[1]
    copied, same = y.t().reshape(-1), y.contiguous()  # the first cannot be a view
    y[:, 1:3].mul_(-1)
    y[..., ::2] += 1
    y[0, 0] = 7
    y.diagonal().zero_()
    left, right = y.chunk(2, 1)
    right.copy_(left + right)
    y.t().unsqueeze(0)[0, 1].neg_()
    y.to(torch.float32).clamp_(min=-4)
    y.double().add_(100)
    y.reshape(-1, 2)[0] -= 3
    copied.add_(1)
    with torch.no_grad():
        row.add_(0.5)
    z = torch.empty_like(x)
    torch.add(x, y, out=z)
    return [turned, flat, row, copied, same, left, z, y.clone().unsqueeze_(0).transpose_(0, 1)]


@pytest.mark.parametrize("decompose", [False, True])
def test_a_write_is_seen_through_every_view_and_no_copy(decompose):
    check(
        _writes,
        X,
        free=[] if decompose else [[0]],
        more=[] if decompose else [[floats(2, 4)]],
        decompose=decompose,
        skip=True,
    )


def test_writes_that_run_decompositions_itself_gets_wrong():
    def spread(x):
        y = x * 2
        y.expand(2, -1, -1)[0, -1].add_(5)
        F.dropout(y, 0.5, False).relu_()
        return y

    check(spread, X, skip=True)


@pytest.mark.parametrize("decompose", [False, True])
def test_a_write_is_seen_through_strides_and_bits(decompose):
    def strided(x):
        y = x.t() * 2
        windows, diagonal = y.as_strided((3, 2), (1, 1)), torch.einsum("ii->i", y[:3])
        y.as_strided((2, 2), (4, 1), 1)[:, 1].zero_()
        diagonal.add_(1)
        y[1].view(torch.int32).bitwise_and_(2**31 - 1)
        return [y, windows, diagonal]

    check(strided, X, decompose=decompose, skip=True, opset=26)


def test_a_write_is_seen_in_grids_and_in_rows_that_the_data_picks():
    def picked(x):
        y, rows = x * 2, x[x[:, 0] > 0]
        grids = [torch.meshgrid(y[0], y[1], indexing="xy"), torch.broadcast_tensors(x, y[0])]
        y.neg_()
        rows.reshape(-1, 2)[:, 0].clamp_(0, 1)
        return [grids, rows]

    check(picked, X, more=[[-X]], skip=True)


def test_a_write_that_cannot_be_followed_is_refused():
    def turned(x):
        y = x * 2
        torch.einsum("ji", y)[0].zero_()
        return y

    def repeated(x):
        z = torch.complex(x, x)
        z.expand(2, 3, 4).real[0].zero_()
        return z

    for function, view in [(turned, "einsum"), (repeated, "expand")]:
        with pytest.raises(UnsupportedError, match=rf"{view} may share.*run_decompositions"):
            onnxport.convert(save(function, X))


def _autocast(x, weight):
    with torch.autocast("cpu", torch.bfloat16):
        y = F.linear(x, weight)
        with torch.autocast("cpu", enabled=False):
            exact = F.linear(x, weight)
        normal = F.layer_norm(x.bfloat16(), [4], weight[0])
        return [y.float(), exact, F.mse_loss(y, y * 3), normal.float(), torch.cat([y, x], 1)]


def test_autocast_rounds_what_pytorch_rounds():
    """The products are sums of few bits, so that no order of summation changes them."""
    x, weight = np.round(X * 2) + np.float32(2**-10), np.round(floats(2, 4) * 2) * np.float32(1 + 2**-9)
    check(_autocast, x, weight, skip=True)
    assert onnxport.convert(save(_autocast, x, weight), verify=True, python=PYTHON).verification


def _stream():
    class Stream(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.each = nn.BatchNorm1d(4), nn.InstanceNorm1d(3, track_running_stats=True)
            self.register_buffer("cache", torch.zeros(2, 4))

        def forward(self, x):
            before = self.cache.clone()
            self.cache[0] += self.norm(x)[0] + self.each(x[None])[0, 0]
            return before + self.norm.running_var + self.each.running_mean.sum()

    return Stream()


@pytest.mark.parametrize("decompose", [False, True])
def test_buffers_that_change_are_state(decompose):
    model = check(_stream, X, is_factory=True, more=[[X * 2], [X + 1]], decompose=decompose, skip=True).model
    assert {"cache.next", "norm.running_var.next"} < {y.name for y in model.graph.output}


@pytest.mark.parametrize("decompose", [False, True])
def test_an_input_that_is_written_to_is_an_output_too(decompose):
    model = onnxport.convert(save(lambda x: x[0].add_(1).sum(), X, decompose=decompose)).model
    assert [y.name for y in model.graph.output] == ["output_0", "x_0.updated"]
    np.testing.assert_array_equal(run(model, X)[1], X + np.float32([[1], [0], [0]]))


def _control(x, steps):
    y = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x * 2, (x,))
    start = (torch.tensor(0), x)
    turns, z = higher.while_loop(lambda i, z: i < steps, lambda i, z: (i + 1, z + x), start)
    return [y, turns, z]


def test_branches_and_loops():
    check(_control, X + 2, np.array(3), more=[[X - 2, np.array(0)]])
    check(
        lambda x: [
            higher.scan(lambda total, row: (total + row, total * 2), torch.zeros(4), x, reverse=True),
            higher.map(lambda row: row.cos(), x),
        ],
        X,
    )


def _nested():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b = nn.Linear(4, 4), nn.Linear(4, 4)
            self.b.weight = self.a.weight
            self.register_buffer("part", torch.randn(3, 8)[1, 1::2], persistent=False)
            self.turned = nn.Parameter(torch.randn(4, 4).t().bfloat16())
            self.register_buffer("turn", torch.polar(torch.ones(2), torch.arange(2.0)))

        def forward(self, image, state, *, scale, extra):
            y = self.b(self.a(image)) @ self.turned.float() * scale + self.part + extra["Bias"]
            with torch.no_grad():
                y = torch.view_as_real(torch.view_as_complex(y.view(-1, 2, 2)) * self.turn).flatten(1)
            return {"y": y.relu_(), "none": None, "state": (state[0] + 1, state[1])}

    torch.manual_seed(0)
    x = torch.from_numpy(X)
    arguments = (x, (x + 1, x + 2)), {"scale": 2, "extra": {"Bias": x + 3}}
    model = Net()
    return torch.export.export(model, *arguments), model(*arguments[0], **arguments[1])["y"].detach().numpy()


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    path = tmp_path_factory.mktemp("nested") / "model.pt2"

    def write():
        program, answer = _nested()
        torch.export.save(program, path)
        return answer

    return path, TORCH.call(write)


def test_names_follow_the_trees_and_weights_their_strides(nested):
    path, answer = nested
    model = onnxport.convert(path).model
    assert [x.name for x in model.graph.input] == ["image", "state_0", "state_1", "extra_Bias"]
    assert [y.name for y in model.graph.output][:1] == ["y"]
    np.testing.assert_allclose(run(model, X, X + 1, X + 2, X + 3)[0], answer, 1e-4, 1e-5)


def test_verify_inspect_and_cutting(nested, tmp_path):
    path, _ = nested
    assert onnxport.convert(path, verify=True, python=PYTHON).verification
    assert "PyTorch" in command("inspect", path).output
    cut = onnxport.convert(path, inputs=["linear"], outputs=["linear_1"]).model
    assert [x.name for x in cut.graph.input] == ["linear"]
    with pytest.raises(UsageError, match="dynamic_shapes"):
        onnxport.convert(path, shapes={"image": [5, 4]})


def test_verify_carries_state_and_runs_control_flow():
    for data in (save(_stream, X, is_factory=True), save(_control, X, np.array(3))):
        assert onnxport.convert(data, verify=True, python=PYTHON).verification


def test_verify_falls_back_on_the_sizes_of_the_export():
    def masked(cache, step, mask):
        joined = torch.cat([cache, step], 1)
        return joined.sin() * mask[:, torch.arange(joined.shape[1])]

    data = save(masked, floats(2, 11), floats(2, 3), floats(2, 14), free=[[1], [1], [1]])
    assert onnxport.convert(data, verify=True, python=PYTHON).verification


def test_a_size_that_follows_from_another_is_named_after_it(tmp_path):
    def write():
        class Net(nn.Module):
            def forward(self, x, y, z):
                return x + y[1::2] + z[2:]

        n = torch.export.Dim("n", min=2)
        shapes = {0: n}, {0: 2 * n}, {0: n + 2}
        program = torch.export.export(
            Net(), (torch.ones(3), torch.ones(6), torch.ones(5)), dynamic_shapes=shapes
        )
        torch.export.save(program, tmp_path / "model.pt2")

    TORCH.call(write)
    (n,), *derived = (x.shape for x in onnxport.convert(tmp_path / "model.pt2").summary.inputs)
    assert derived == [(f"2*{n}",), (f"{n} + 2",)]


def test_a_custom_operator_takes_a_rule():
    def declare():
        @torch.library.custom_op("mine::shift", mutates_args=(), schema="(Tensor x, float by) -> Tensor")
        def shift(x, by):
            return x + by

        shift.register_fake(lambda x, by: torch.empty_like(x))

    @onnxport.rule("pytorch", "mine.shift")
    def shift(x, *, by):
        return x + by

    def shifted(x):
        return torch.ops.mine.shift(x, 2.5)

    TORCH.call(declare)
    with pytest.raises(UnsupportedError, match=r"mine\.shift"):
        onnxport.convert(save(shifted, X))
    np.testing.assert_array_equal(run(onnxport.convert(save(shifted, X), rules=[shift]).model, X)[0], X + 2.5)


def test_a_live_program_or_module_is_saved_by_pytorch(tmp_path):
    """PyTorch's Python lacks ONNX, so only the format's own part runs there."""

    def saved(source):
        import sys
        import types

        sys.path.append(source)
        for name in ("onnxport", "onnxport.formats"):
            sys.modules[name] = types.ModuleType(name)
            sys.modules[name].__path__ = [f"{source}/{name.replace('.', '/')}"]
        from onnxport.formats.pytorch import PyTorch

        example = [torch.from_numpy(X)]
        live = [(nn.Tanh(), example), (torch.export.export(nn.Tanh(), tuple(example)), None)]
        return [PyTorch().save(model, tmp_path, signature).path.read_bytes() for model, signature in live]

    for data in TORCH.call(saved, f"{onnxport.__path__[0]}/.."):
        np.testing.assert_allclose(run(onnxport.convert(data).model, X)[0], np.tanh(X), 1e-5)
