"""Our own signatures, element types and tensors, against those of the newest onnx."""

import numpy as np
import pytest
from onnx import TensorProto, defs, helper, numpy_helper

from onnxport.graph.dtypes import bit_width, from_onnx, onnx_name, to_onnx
from onnxport.graph.encoding import tensor_array, tensor_proto
from onnxport.graph.protos import attribute_value
from onnxport.graph.schemas import schema_at

CODES = {name: code for name, code in TensorProto.DataType.items() if code}


def test_every_signature_is_read_back_from_the_table():
    for native in (x for x in defs.get_all_schemas_with_history() if not x.domain):
        ours, attributes = schema_at(native.name, native.since_version), sorted(native.attributes.items())
        defaults = {name: attribute_value(x.default_value) for name, x in attributes if x.default_value.type}
        assert (repr(ours.defaults), ours.is_deprecated) == (repr(defaults), native.deprecated)
        assert ours.attribute_kinds == {name: int(x.type) for name, x in attributes}
        assert ours.required == {name for name, x in attributes if x.required}
        assert ours.input_counts == range(native.min_input, native.max_input + 1)
        assert ours.output_counts == range(native.min_output, native.max_output + 1)
        for own, formal in zip(ours.inputs + ours.outputs, native.inputs + native.outputs, strict=True):
            options = [formal.option.name == option for option in ("Optional", "Variadic")]
            assert own == (formal.name, formal.type_str, set(formal.types), *options, formal.is_homogeneous)


def sample(dtype, shape):
    if dtype.kind == "O":
        return np.resize(np.array(["", "a", "é"], object), shape)
    highest = 2 if dtype.kind == "b" else 1 << min(bit_width(dtype), 6)
    size = int(np.prod(shape)) * dtype.itemsize
    return np.random.default_rng(0).integers(highest, size=size, dtype=np.uint8).view(dtype).reshape(shape)


def assert_identical(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert got.tolist() == want.tolist() if want.dtype.kind == "O" else got.tobytes() == want.tobytes()


@pytest.mark.parametrize("name", CODES)
def test_a_type_has_onnxs_code_and_name(name):
    dtype = helper.tensor_dtype_to_np_dtype(CODES[name])
    assert (from_onnx(CODES[name]), to_onnx(dtype), onnx_name(dtype)) == (dtype, CODES[name], name.lower())


@pytest.mark.parametrize("name", CODES)
def test_a_tensor_is_written_and_read_as_onnx_does(name):
    for shape in [(), (0, 2), (2,), (3,), (5, 3), (2, 4)]:
        array = sample(from_onnx(CODES[name]), shape).T
        raw = numpy_helper.from_array(array, "x")
        assert tensor_proto(array, "x") == raw
        assert_identical(tensor_array(raw), array)
        listed = helper.make_tensor("x", CODES[name], array.shape, array)
        assert_identical(tensor_array(listed), numpy_helper.to_array(listed))


@pytest.mark.parametrize("name", ["FLOAT", "INT4", "FLOAT6E2M3", "STRING"])
def test_too_little_data_is_refused(name):
    proto = tensor_proto(sample(from_onnx(CODES[name]), (4,)))
    proto.dims[0] = 5
    with pytest.raises(ValueError):
        tensor_array(proto)
