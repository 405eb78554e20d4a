"""The stand-ins for paddle2onnx."""

import onnx
import pytest

from onnxport.compat import paddle2onnx
from tests.kit.command import command
from tests.kit.compare import assert_same, run
from tests.kit.data import floats
from tests.kit.paddle import LEGACY, PADDLE3, PIR, nn, paddle, save

X = floats(2, 4)


@pytest.fixture(scope="module", params=[PIR, LEGACY])
def saved(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model_dir")
    model, ((want,),) = save(lambda x: [paddle.tanh(nn.Linear(4, 3)(x))], [[X]], folder, request.param)
    return model, want


def converted(saved, output, *flags):
    model, want = saved
    files = [
        "--model_dir",
        model.parent,
        "--model_filename",
        model.name,
        "--params_filename",
        "model.pdiparams",
    ]
    result = command("paddle2onnx", *files, "--save_file", output, *flags)
    assert result.exit_code == 0, result.stderr
    assert_same(run(output, X)[0], want)
    return onnx.load(output), result.stderr


def test_command_of_release_2(saved, tmp_path):
    model, notices = converted(saved, tmp_path / "model.onnx", "--enable_onnx_checker", "True")
    assert (model.graph.output[0].name, model.opset_import[0].version) == ("fetch_name_0", 9)
    assert "--enable_onnx_checker has no effect" in notices


def test_command_of_release_1(saved, tmp_path):
    name = converted(saved, tmp_path / "a.onnx")[0].graph.input[0].name
    flags = ["-ov", 11, "--input_shape_dict", repr({name: [-1, 4]}), "--output_names", "['scores']"]
    model, _ = converted(saved, tmp_path / "b.onnx", *flags)
    assert (model.graph.output[0].name, model.opset_import[0].version) == ("scores", 11)
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param


@pytest.mark.parametrize(
    ("dialect", "flags", "inputs", "output"),
    [
        (PIR, [], ["x0", "x1"], "fetch_name_0"),
        (LEGACY, [], ["x1", "x0"], "save_infer_model/scale_0.tmp_0"),
        (LEGACY, ["--deploy_backend", "onnxruntime"], ["x0", "x1"], "save_infer_model/scale_0.tmp_0"),
    ],
)
def test_the_interface_of_a_model_with_no_weights(tmp_path, dialect, flags, inputs, output):
    """As paddle2onnx 2.1.0 and 1.3.1 gave it."""
    model, ((want,),) = save(lambda x, y: [x - y], [[X, X * X]], tmp_path, dialect)
    command("paddle2onnx", "-m", tmp_path, "-mf", model.name, "-s", tmp_path / "out.onnx", *flags)
    graph = onnx.load(tmp_path / "out.onnx").graph
    assert ([value.name for value in graph.input], graph.output[0].name) == (inputs, output)
    assert_same(run(tmp_path / "out.onnx", *({"x0": X, "x1": X * X}[name] for name in inputs))[0], want)


def test_a_backend_that_cannot_be_honoured_is_refused(saved, tmp_path):
    result = command("paddle2onnx", "-m", saved[0].parent, "-s", tmp_path / "model.onnx", "-d", "tensorrt")
    assert (result.exit_code, "'tensorrt' is not supported" in result.stderr) == (1, True)


def test_export_gives_bytes(saved):
    model = onnx.ModelProto.FromString(paddle2onnx.export(saved[0], saved[0].with_suffix(".pdiparams")))
    assert model.opset_import[0].version == 7
    assert_same(run(model, X)[0], saved[1])


def test_live_layers(tmp_path):
    def convert():
        import onnxport
        from onnxport.compat.paddle2onnx import dygraph2onnx

        paddle.disable_static()
        layer, specs = (
            nn.Sequential(nn.Linear(4, 3), nn.Softplus(2.0)),
            [paddle.static.InputSpec([None, 4], name="x")],
        )
        layer.eval()
        dygraph2onnx(layer, str(tmp_path / "a.onnx"), specs, opset_version=7)
        onnxport.convert(layer, tmp_path / "b.onnx", input_signature=specs)
        return layer(paddle.to_tensor(X)).numpy()

    want = PADDLE3.call(convert)
    for name in ("a.onnx", "b.onnx"):
        assert_same(run(tmp_path / name, X)[0], want)
    assert onnx.load(tmp_path / "a.onnx").opset_import[0].version == 9  # raised, since 7 has no Where
