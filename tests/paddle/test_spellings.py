"""The bindings against Paddle's own definitions, and the operators that Paddle cannot run on a CPU."""

import json

import numpy as np
import pytest

from onnxport.formats.paddle.rules import RULES
from onnxport.formats.paddle.spellings import BINDINGS, SYNONYMS
from tests.kit.compare import assert_converts
from tests.kit.data import floats
from tests.kit.paddle import LEGACY, PADDLE2, PIR, TRANSLATED, C, F, check, edit, nn, paddle, save

# Only training reads the first, and the second needs a LoD; a model that has either is warned of.
UNBOUND = {("read_from_array", "X_W"), ("im2sequence", "Y")}


def legacy_definitions():
    protos = paddle.base.framework.OpProtoHolder.instance().op_proto_map
    return {
        name: ([item.name for item in (*proto.inputs, *proto.attrs)], [slot.name for slot in proto.outputs])
        for name, proto in protos.items()
    }


def test_every_slot_and_attribute_of_a_legacy_operator_is_heeded():
    unheeded = set()
    for name, (arguments, results) in PADDLE2.call(legacy_definitions).items():
        if binding := BINDINGS.get(name):
            sources = [
                *binding.operands,
                *(source for group in binding.keywords.values() for source in group),
            ]
            known = {source.rstrip("*") for source in sources} | RULES.harmless
            own = [SYNONYMS.get(argument, argument) for argument in arguments]
            unheeded |= {(name, a) for a in own if a not in known and not RULES.rules[name].heeds(a)}
            assert {slot.rstrip("*") for slot in binding.results} <= set(results), name
    assert unheeded == UNBOUND


def as_one_operator(tmp_path, formula, arrays, op, operands, opset=None, **attrs):
    """Check `op`, on the inputs that `operands` numbers, against its formula as Paddle computes it."""
    model, (outputs,) = save(formula, [arrays], tmp_path, PIR)
    document = json.loads(model.read_text())
    block = document["program"]["regions"][0]["blocks"][0]
    data, fetches = ([node for node in block["ops"] if node["#"] == kind] for kind in ("1.data", "1.fetch"))
    node = {
        "#": op,
        "I": [{"%": 0 if index is None else data[index]["O"][0]["%"]} for index in operands],
        "O": [fetch["O"][0] | fetch["I"][0] for fetch in fetches],
        "A": [{"N": name, "AT": {"#": "0.a_f64", "D": value}} for name, value in attrs.items()],
    }
    block["ops"] = [*data, node, *fetches]
    model.write_text(json.dumps(document))
    assert_converts(model, [(arrays, outputs)], opset=opset)


def rms(x, scale):
    return x * ((x * x).mean(-1, keepdim=True) + 1e-3).rsqrt() * scale


@pytest.mark.parametrize("op", ["rms_norm", "fused_rms_norm_ext"])
def test_rms_norm(op, tmp_path):
    as_one_operator(tmp_path, rms, [floats(2, 3, 4), floats(4)], f"1.{op}", [0, 1], epsilon=1e-3)


@pytest.mark.parametrize("op", ["rms_norm", "fused_rms_norm_quant"])
def test_rms_norm_with_a_residual(op, tmp_path):
    def formula(x, bias, residual, scale, shift):
        return [rms(x + bias + residual, scale) + shift, x + bias + residual]

    arrays = [floats(*shape, seed=seed) for seed, shape in enumerate([(2, 4), (4,), (2, 4), (4,), (4,)])]
    as_one_operator(tmp_path, formula, arrays, f"1.{op}", range(5), epsilon=1e-3, begin_norm_axis=1)


@pytest.mark.parametrize("causal", [False, True])
def test_flash_attention(causal, tmp_path):
    def formula(q, k, v, mask=None):
        return F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal)

    arrays = [
        *(floats(2, 5, 2, 8, seed=seed) for seed in range(3)),
        *([] if causal else [floats(2, 2, 5, 5)]),
    ]
    operands = [0, 1, 2, None, None if causal else 3]
    as_one_operator(tmp_path, formula, arrays, "1.flash_attn", operands, causal=causal, is_test=True)


def test_flash_attention_with_a_row_that_the_lowest_float_masks(tmp_path):
    q, mask = floats(2, 5, 2, 8), floats(2, 2, 5, 5)
    mask[:, :, 1] = np.finfo("float32").min
    attend, arrays = F.scaled_dot_product_attention, [q, q + 1, q - 1, mask]
    as_one_operator(tmp_path, attend, arrays, "1.flash_attn", [0, 1, 2, None, 3], opset=23, is_test=True)


def test_sync_batch_norm(tmp_path):
    def formula(x, mean, variance, scale, bias):
        return F.batch_norm(x, mean, variance, scale, bias)

    arrays = [floats(2, 3, 4), *(floats(3, low=0.5, seed=seed) for seed in range(4))]
    as_one_operator(tmp_path, formula, arrays, "1.sync_batch_norm_", range(5), is_test=True)


def replaced_in_legacy(tmp_path, formula, arrays, change):
    model, (outputs,) = save(formula, [arrays], tmp_path, LEGACY)
    edit(model, lambda program: change(program.blocks[0].ops))
    assert_converts(model, [(arrays, outputs)])


def test_legacy_sync_batch_norm(tmp_path):
    def rename(ops):
        next(op for op in ops if op.type == "batch_norm").type = "sync_batch_norm"

    replaced_in_legacy(tmp_path, lambda x: nn.BatchNorm(3, is_test=True)(x), [floats(2, 3, 4)], rename)


def fused(op, inputs, **attrs):
    """An edit that puts `op` in place of the operator that makes the result."""

    def change(ops):
        last = next(node for node in reversed(ops) if node.type != "fetch")
        result = last.outputs[0].arguments[0]
        last.Clear()
        last.type = op
        for index, slot in enumerate(inputs):
            last.inputs.add(parameter=slot, arguments=[f"x{index}"])
        last.outputs.add(parameter="out", arguments=[result])
        for name, value in attrs.items():
            last.attrs.add(
                name=name, **({"type": 0, "i": value} if isinstance(value, int) else {"type": 1, "f": value})
            )

    return change


def test_legacy_rms_norm(tmp_path):
    change = fused("rms_norm", ["x", "norm_weight"], epsilon=1e-3, begin_norm_axis=1)
    replaced_in_legacy(tmp_path, rms, [floats(2, 4), floats(4)], change)


def test_legacy_flash_attention(tmp_path):
    def formula(*operands):
        q, k, v = (x.transpose([0, 2, 1, 3]) for x in operands)
        return (F.softmax(paddle.matmul(q, k, transpose_y=True) / 2) @ v).transpose([0, 2, 1, 3])

    arrays = [floats(2, 5, 2, 4, seed=seed) for seed in range(3)]
    replaced_in_legacy(tmp_path, formula, arrays, fused("flash_attn", "qkv"))


def test_operators_that_pir_keeps_for_older_models(tmp_path):
    x, ids = floats(3, 4), np.array([[2], [1]])
    as_one_operator(
        tmp_path, lambda x: x.T @ x * 0.5, [x], "1.legacy_matmul", [0, 0], transpose_x=True, alpha=0.5
    )
    as_one_operator(
        tmp_path, lambda a, b: a.flatten(1) @ b, [floats(2, 1, 3), x], "1.matmul_with_flatten", [0, 1]
    )
    as_one_operator(tmp_path, lambda x, ids: F.embedding(ids[:, 0], x), [x, ids], "1.lookup_table", [0, 1])


def test_operators_that_the_python_api_no_longer_makes():
    def build(x):
        unset = C.empty_like(x, x.dtype, paddle.CPUPlace())
        return [C.shape(unset), C.share_data(x), C.increment(x[0, :1], 2.0)]

    check(build, floats(3, 4), dialects=PIR)


def test_lists_in_a_translated_model():
    check(
        lambda x: [x.split(3, 1)[1] * 2, x.unbind(0)[1] * 2],
        floats(2, 6),
        dialects=TRANSLATED,
        skip=["empty"],
    )


def test_assignment_that_is_not_in_place():
    def build(x, v):
        bounds = [1], [3], [1], [1], [], []
        return [C.set_value(x, *bounds, [1], [2.5]), C.set_value_with_tensor(x, v, *bounds), x]

    check(build, floats(2, 4), floats(2, 2), dialects=PIR)
