"""The layouts that models come in, damaged files, and the release that wrote a file."""

import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import onnxport
from onnxport import InvalidModelError, UnsupportedError, UsageError
from tests.kit.compare import assert_converts
from tests.kit.data import floats
from tests.kit.paddle import (
    BOTH,
    LEGACY,
    PADDLE2,
    PADDLE3,
    PIR,
    F,
    edit,
    forget_assignments,
    nn,
    paddle,
    save,
)
from tests.kit.remote import module

programs = module("tests.paddle.programs")
PADDLE1 = Path(__file__).parent / "paddle1"
X = floats(2, 3)


def network(x):
    # Eleven layers, so that the order of their names differs from that of their use.
    for _ in range(11):
        x = nn.Linear(3, 3)(x)
    return [x, x.round()]


@pytest.fixture(scope="module", params=BOTH)
def original(request, tmp_path_factory):
    model, (outputs,) = save(network, [[X]], tmp_path_factory.mktemp("saved"), request.param)
    return model, [([X], outputs)]


@pytest.fixture
def model(original, tmp_path):
    return Path(shutil.copytree(original[0].parent, tmp_path / "model")) / original[0].name


@pytest.fixture
def paddle1(tmp_path):
    return Path(shutil.copytree(PADDLE1, tmp_path / "model")) / "__model__"


def paddle1_runs():
    return [(dict(np.load(PADDLE1 / "inputs.npz")), list(np.load(PADDLE1 / "outputs.npz").values()))]


def test_a_paddle_1_model_with_a_file_for_each_parameter():
    assert_converts(PADDLE1, paddle1_runs())


def test_a_paddle_1_model_with_no_version_and_combined_weights(paddle1):
    edit(paddle1, lambda program: program.ClearField("version"))
    parts = sorted(paddle1.parent.glob("fc_0.*"))
    (paddle1.parent / "__params__").write_bytes(b"".join(part.read_bytes() for part in parts))
    for part in parts:
        part.unlink()
    assert_converts(paddle1.parent, paddle1_runs())


def test_an_unknown_release_is_reported_where_it_matters(tmp_path):
    a, b = np.array([-7]), np.array([2])
    model, _ = save(lambda a, b: [a // b, a + b], [[a, b]], tmp_path, LEGACY)
    edit(model, lambda program: program.ClearField("version"))
    assert_converts(model, [([a, b], [[-4], [-5]])], warns="--paddle-version", strict=False)
    assert_converts(model, [([a, b], [[-3], [-5]])], paddle_version="2.4")
    with pytest.raises(UnsupportedError, match="--no-strict"):
        onnxport.convert(model, strict=True)
    with pytest.raises(UsageError, match="not like"):
        onnxport.convert(model, paddle_version="latest")


def test_a_folder_is_enough(original):
    assert_converts(original[0].parent, original[1])


def test_the_settings_of_paddle_serving_are_no_second_model(original, model):
    model.with_name("serving_server_conf.stream.prototxt").write_bytes(b"\x0a\x06\x0a\x01x\x12\x01x")
    assert_converts(model.parent, original[1])


def test_weights_elsewhere(model, original, tmp_path):
    moved = model.with_suffix(".pdiparams").rename(tmp_path / "elsewhere")
    with pytest.raises(UsageError, match="--weights"):
        onnxport.convert(model)
    assert_converts(model, original[1], weights=moved)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-5], "truncated"),
        (lambda data: data[:7], "truncated"),
        (lambda data: b"", "truncated"),
        (lambda data: data + data, "belongs to another model"),
        (lambda data: data[:4] + b"\xff" * 8 + data[12:], "truncated"),
        (lambda data: b"some other kind of file", "no weight record"),
        (
            lambda data: data.replace(b"\x10\x03\x10\x03", b"\x10\x01\x10\x09"),
            r"\[3, 3\] in the graph but float32\[1, 9\]",
        ),
    ],
)
def test_damaged_weights(model, damage, message):
    weights = model.with_suffix(".pdiparams")
    weights.write_bytes(damage(weights.read_bytes()))
    with pytest.raises(InvalidModelError, match=message):
        onnxport.convert(model)


def test_a_truncated_graph(model):
    model.write_bytes(model.read_bytes()[:700])
    with pytest.raises(InvalidModelError, match="truncated or damaged"):
        onnxport.convert(model)


@pytest.mark.parametrize("name", ["best.pdparams", "best.pdopt"])
def test_training_files_get_advice(name, model, tmp_path):
    checkpoint = tmp_path / "training" / name
    checkpoint.parent.mkdir()
    checkpoint.write_bytes(pickle.dumps({"weight": X}))
    for source, weights in [(checkpoint, None), (checkpoint.parent, None), (model, checkpoint)]:
        with pytest.raises(onnxport.ConversionError, match=r"training checkpoint.*paddle\.jit\.save"):
            onnxport.convert(source, weights=weights)


def test_a_parameter_cannot_name_a_file_outside_the_folder(paddle1):
    paddle1.write_bytes(paddle1.read_bytes().replace(b"fc_0.w_0", b"../0.w_0"))
    with pytest.raises(InvalidModelError, match="outside the model's folder"):
        onnxport.convert(paddle1)


def test_a_name_that_is_not_text(paddle1):
    paddle1.write_bytes(paddle1.read_bytes().replace(b"keep_dim", b"keep_\xffim"))
    with pytest.raises(InvalidModelError, match="not text"):
        onnxport.convert(paddle1)


def test_a_block_cannot_contain_itself(paddle1):
    def loop_back(program):
        for attr in (a for op in program.blocks[0].ops for a in op.attrs if a.name == "sub_block"):
            attr.block_idx = 0

    edit(paddle1, loop_back)
    with pytest.raises(InvalidModelError, match="block 0"):
        onnxport.convert(paddle1)


@pytest.mark.parametrize(("dialect", "name"), [(LEGACY, "poisson"), (PIR, "pd_op.poisson")])
def test_unsupported_operators_keep_the_files_name(dialect, name, tmp_path):
    model, _ = save(lambda x: paddle.poisson(paddle.poisson(x.abs())), [[X]], tmp_path, dialect)
    with pytest.raises(UnsupportedError, match=rf"  {name} \(2x"):
        onnxport.convert(model)


def test_version_0_of_pir_is_a_build_of_any_age(tmp_path):
    model, (outputs,) = save(lambda x: x.round(), [[X]], tmp_path, PIR)
    model.write_text(re.sub(r'"version": ?\d+', '"version":0', model.read_text()))
    with pytest.raises(UnsupportedError, match="--paddle-version"):
        onnxport.convert(model)
    assert_converts(model, [([X], outputs)], paddle_version="3.3")


def test_the_weights_that_are_named_are_those_that_are_read(original, model):
    best = model.with_suffix(".pdiparams").rename(model.with_name("best.pdiparams"))
    model.with_suffix(".pdiparams").write_bytes(best.read_bytes()[:-4] + bytes(4))
    assert_converts(best, original[1])


@pytest.mark.parametrize(("process", "suffix"), [(PADDLE2, "pdmodel"), (PADDLE3, "json")])
def test_functions_that_share_one_file_of_weights(tmp_path, process, suffix):
    process.call(forget_assignments)
    wanted = process.call(programs.save_two_functions, str(tmp_path / "model"), X)
    for name, outputs in zip(("model", "model.other"), wanted, strict=True):
        assert_converts(tmp_path / f"{name}.{suffix}", [([X], [outputs])])


@pytest.mark.parametrize(
    "damage", [('"ops":[', '"ops":[3,'), ('"I":[', '"I":["",'), ('"regions":[', '"regions":[],"_":[')]
)
def test_pir_of_the_wrong_form(tmp_path, damage):
    model, _ = save(lambda x: F.elu(x), [[X]], tmp_path, PIR)
    model.write_text(model.read_text().replace(*damage))
    with pytest.raises(InvalidModelError, match="damaged"):
        onnxport.convert(model)


def test_an_unknown_attribute_is_reported(tmp_path):
    model, (outputs,) = save(lambda x: F.elu(x), [[X]], tmp_path, PIR)
    model.write_text(model.read_text().replace('"alpha"', '"omega"'))
    assert_converts(model, [([X], outputs)], warns="'omega' of pd_op.elu", strict=False)


def test_tracebacks_stay_out_of_the_result(original):
    assert b".py" not in onnxport.convert(original[0]).model.SerializeToString()
