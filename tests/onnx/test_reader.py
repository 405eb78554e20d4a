"""ONNX files as a source: old opsets, functions, foreign domains and external data."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import onnxport
from tests.kit.compare import assert_same, op_counts, run, session
from tests.kit.data import floats


def parse(opset, text, domains=""):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}{domains}]> {text}')


def converted(model, **options):
    return onnxport.convert(model.SerializeToString(), **options).model


@pytest.mark.parametrize("target", [9, 13, 23])
@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (7, "y = Softmax(x)"),
        (11, "y = LogSoftmax<axis=2>(x)"),
        (13, "y = Softmax<axis=1>(x)"),
        (7, "y = Clip<min=-0.5>(x)"),
        (7, "y = Pad<pads=[0,0,1,2,0,1,0,0], value=1.5>(x)"),
        (7, "y = Slice<starts=[1,-3], ends=[9,-1], axes=[1,3]>(x)"),
        (7, "y, i = TopK<k=2, axis=2>(x)"),
        (7, "a, y = Split<axis=2, split=[1,3]>(x)"),
        (11, "a, y = Split<axis=-1>(x)"),
        (11, "a = Unsqueeze<axes=[-1,0]>(x) b = Squeeze<axes=[0]>(a) y = ReduceSum<axes=[4], keepdims=0>(b)"),
        (7, 'y = Upsample<scales=[1.0,1.0,2.0,1.5], mode="linear">(x)'),
        (10, "s = Constant<value=float[4] {1,1,0.6,2.5}>() y = Resize(x, s)"),
        (10, "y, mask = Dropout<ratio=0.3>(x)"),
    ],
)
def test_an_operator_keeps_the_meaning_of_its_own_opset(opset, body, target):
    model, x = parse(opset, f"g (float[N,3,4,6] x) => (float[A,B,C,D] y) {{ {body} }}"), floats(2, 3, 4, 6)
    assert_same(run(converted(model, opset=target), x)[0], run(model, x)[0])


def test_an_old_resize_by_computed_scales():
    model = parse(10, "g (float[1,1,5,6] x, float[4] s) => (float[A,B,C,D] y) { y = Resize(x, s) }")
    arrays = floats(1, 1, 5, 6), np.float32([1, 1, 0.6, 2.5])
    assert_same(run(converted(model), *arrays)[0], run(model, *arrays)[0])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Concat(x, x)", "'axis' is missing or of the wrong type"),
        ("y = Transpose<perm=1.5>(x)", "'perm' is missing or of the wrong type"),
        ("y = Cast<to=99>(x)", "99 is not one of ONNX's element types"),
        ("y, z = Relu(x)", "does not give 2 results"),
        ("s = Constant<value_ints=[-1,-1]>() y = Reshape(x, s)", "is not a shape"),
    ],
)
def test_a_node_that_makes_no_sense(body, message):
    with pytest.raises(onnxport.InvalidModelError, match=message):
        converted(parse(13, f"g (float[2] x) => (float[2] y) {{ {body} }}"))


def test_a_signal_as_pytorch_exports_it():
    rest = '=> (float[1,A,B,2] y) <int64 hop = {2}, int64 size = {4}> { y = STFT(x, hop, "", size) }'
    exported, standard, x = (
        parse(17, f"g (float[1,N] x) {rest}"),
        parse(17, f"g (float[1,N,1] x) {rest}"),
        floats(1, 12),
    )
    assert_same(run(converted(exported), x)[0], run(standard, x[..., None])[0])


def test_broadcasting_from_an_axis_before_opset_7():
    model = parse(
        6, "g (float[2,3,4] x, float[3] b) => (float[2,3,4] y) { y = Add<broadcast=1, axis=1>(x, b) }"
    )
    x, b = floats(2, 3, 4), floats(3)
    assert_same(run(converted(model), x, b)[0], x + b[:, None])


def test_functions_are_inlined_with_their_attributes_and_defaults():
    text = """g (float[3] x) => (float[3] y) { a = my.Leak<slope=0.5>(x) y = my.Leak(a) }
        <domain: "my", opset_import: ["": 13]>
        Leak <slope: float = 0.25> (v) => (w) { w = LeakyRelu<alpha: float = @slope>(v) }"""
    result, x = converted(parse(13, text, ', "my": 1')), np.float32([-8, 0, 8])
    assert run(result, x)[0].tolist() == [-1, 0, 8]
    assert op_counts(result) == {"LeakyRelu": 2}


def test_a_recursive_function_is_refused():
    text = """g (float[3] x) => (float[3] y) { y = my.F(x) }
        <domain: "my", opset_import: ["my": 1]> F (v) => (w) { w = my.F(v) }"""
    with pytest.raises(onnxport.InvalidModelError, match="calls itself"):
        converted(parse(13, text, ', "my": 1'))


def test_foreign_operators_pass_through():
    text = """g (float[N,2] x) => (float[N,2] y) {
        a = ai.onnx.ml.Scaler<offset=[1.0,2.0], scale=[2.0,3.0]>(x) b = Gelu(a)
        y = com.microsoft.QuickGelu<alpha=1.5>(b) }"""
    model, x = parse(20, text, ', "ai.onnx.ml": 3, "com.microsoft": 1'), floats(3, 2)
    result = converted(model, opset=13)
    assert {"Scaler", "QuickGelu", "Erf"} <= set(op_counts(result))
    assert_same(run(result, x)[0], run(model, x)[0])


def test_sizes_of_one_name_are_not_assumed_equal():
    text = "g (float[N] a, float[N] b) => (float[M] y) { s = Shape(b) y = Expand(a, s) }"
    result = converted(parse(13, text))
    assert [x.type.tensor_type.shape.dim[0].dim_param for x in result.graph.input] == ["N", "N"]
    assert run(result, floats(1), floats(3))[0].shape == (3,)


def test_an_initializer_that_is_an_input_stays_optional():
    result = converted(parse(13, "g (float[1] x, float[1] k = {2}) => (float[1] y) { y = Mul(x, k) }"))
    runtime, x = session(result), np.float32([3])
    assert runtime.run(None, {"x": x})[0] == 6
    assert runtime.run(None, {"x": x, "k": x})[0] == 9


def with_external_weights(folder):
    model = parse(13, "g (float[2,100] x) => (float[2,90] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(floats(100, 90), "w"))
    expected = ReferenceEvaluator(model).run(None, {"x": floats(2, 100)})[0]
    onnx.save(model, folder / "in.onnx", save_as_external_data=True, location="in.data")
    return folder / "in.onnx", expected


@pytest.mark.parametrize("external", [False, True])
def test_external_data(tmp_path, external):
    source, expected = with_external_weights(tmp_path)
    result = onnxport.convert(source, tmp_path / "out.onnx", external_data=external)
    assert (result.path.stat().st_size < 1000) == external
    assert_same(run(result.path, floats(2, 100))[0], expected, atol=1e-4)


def with_weights_inside(folder, name="in.onnx"):
    source, expected = with_external_weights(folder)
    onnx.save(onnx.load(source), folder / name)
    return folder / name, expected


@pytest.mark.parametrize("name", ["in.onnx", "c:\\in.onnx"])
def test_weights_are_read_where_they_lie_in_the_file(tmp_path, name):
    source, expected = with_weights_inside(tmp_path, name)
    assert_same(run(onnxport.convert(source).model, floats(2, 100))[0], expected, atol=1e-4)


def test_weights_of_the_wrong_length_are_refused(tmp_path):
    model = onnx.load(with_weights_inside(tmp_path)[0])
    model.graph.initializer[0].raw_data = model.graph.initializer[0].raw_data[:-4]
    with pytest.raises(onnxport.InvalidModelError, match="does not match its type and shape"):
        onnxport.convert(model.SerializeToString())


def test_a_loaded_model_outlives_its_file(tmp_path):
    source, expected = with_weights_inside(tmp_path)
    function = onnxport.load(source)
    source.write_bytes(bytes(source.stat().st_size))
    assert_same(np.asarray(function(floats(2, 100))), expected, atol=1e-4)


@pytest.mark.parametrize("location", ["../in.data", "/in.data"])
def test_external_data_stays_inside_the_folder(tmp_path, location):
    source, _ = with_external_weights(tmp_path)
    model = onnx.load(source, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    source.write_bytes(model.SerializeToString())
    with pytest.raises(onnxport.InvalidModelError, match="outside the model's folder"):
        onnxport.convert(source)


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("length", ["12", "N"])
@pytest.mark.parametrize(("width", "stride"), [(1, 3), (1, 6), (2, 5), (2, 3)])
def test_a_same_pool_whose_stride_passes_its_window(mode, length, width, stride):
    pool = f'AveragePool<kernel_shape=[{width}], strides=[{stride}], auto_pad="{mode}">'
    model = parse(19, f"g (float[1, 2, {length}] x) => (float[1, 2, M] y) {{ y = {pool}(x) }}")
    for size in [12] if length == "12" else range(7, 13):
        assert_same(run(converted(model), floats(1, 2, size))[0], run(model, floats(1, 2, size))[0])


def test_a_foreign_attribute_in_external_data(tmp_path):
    tables = {"keys_tensor": np.arange(500), "values_tensor": np.arange(500) * 3}
    model = parse(
        18, "g (int64[3] x) => (int64[3] y) { y = ai.onnx.ml.LabelEncoder(x) }", ', "ai.onnx.ml": 4'
    )
    for name, table in tables.items():
        model.graph.node[0].attribute.append(
            onnx.helper.make_attribute(name, onnx.numpy_helper.from_array(table, name))
        )
    onnx.save(model, tmp_path / "in.onnx", save_as_external_data=True, convert_attribute=True)
    assert run(onnxport.convert(tmp_path / "in.onnx").model, np.array([0, 7, 499]))[0].tolist() == [
        0,
        21,
        1497,
    ]
