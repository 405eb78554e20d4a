"""ONNX's own node tests, through `onnxport.backend`."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner

from onnxport import OpsetError, backend

# Every test that does not pass, and why.
EXCLUDED = {
    r"bernoulli|training_dropout(_default)?(_mask)?$": "expects numpy's own random numbers",
    r"dft|stft": "expects zero within 1e-7 beside values near 1000, which float32 sums cannot give",
    r"logsoftmax_small_log|sce_small_loss": "expects a logarithm of 1 + 3e-8, which is 1 in float32",
    r"geglu_tanh(_expanded)?$": "expects three digits of 1 + tanh(x) near 1e-4, which float32 lacks",
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "counts what ceil_mode adds as padding; the specification doesn't say so, and runtimes don't"
    ),
    r"(nesterov_)?momentum|adagrad|adam|flexattention": "a preview domain, which onnxruntime lacks",
    r"image_decoder|dequantizepacked": "has neither a kernel in onnxruntime nor a decomposition",
    r"(?i:.*float4e2m1|.*float6e)": "onnxruntime has no Cast for the type",
    r"bitcast_bool": "onnxruntime has no BitCast for the type",
    r"strnormalizer_export_monday_(casesensintive_(lower|upper)|empty_output|insensintive)": (
        "onnxruntime needs the en_US locale to be installed"
    ),
    r"loop16_seq_none": "ONNX's runner cannot compare a sequence that holds a scalar",
}


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        every = collect_testcases(None)
    return [case for case in every if not any(re.match(name, case.name[5:]) for name in EXCLUDED)]


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def outcomes(cases, **options):
    """The names of the cases that were refused, and of those that went wrong."""
    refused, wrong = [], []
    for case in cases:
        try:
            prepared = backend.prepare(case.model, **options)
            for inputs, outputs in case.data_sets:
                expected = list(map(as_array, outputs))
                Runner.assert_similar_outputs(expected, prepared.run(inputs), case.rtol, case.atol)
        except OpsetError:
            refused.append(case.name)
        except Exception as error:
            wrong.append(f"{case.name}: {str(error)[:200]}")
    return refused, wrong


@pytest.mark.parametrize("primitives", [False, True])
def test_every_case_passes(cases, primitives):
    assert len(cases) == 2086
    assert outcomes(cases, primitives=primitives) == ([], [])


@pytest.mark.parametrize(("opset", "count"), [(9, 453), (11, 262), (13, 207), (18, 191)])
def test_a_retargeted_case_is_right_or_refused(cases, opset, count):
    refused, wrong = outcomes(cases, opset=opset)
    assert wrong == []
    assert len(refused) == count


def test_the_interface():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 13]> g (float[2] x) => (float[2] y) { y = Neg(x) }'
    )
    assert backend.run_model(model, {"x": np.float32([1, -2])})[0].tolist() == [-1, 2]
    assert backend.supports_device("CPU")
    assert not backend.supports_device("CUDA:0")
