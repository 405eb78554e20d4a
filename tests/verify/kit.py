"""Small models with a tanh in the middle, and a rule that gets it wrong."""

import json

import onnx

import onnxport
from tests.kit.command import command
from tests.kit.data import floats
from tests.kit.tflite import RELU, Net, slot

WRONG_RULES = """
import onnxport

@onnxport.rule("paddle", "tanh", "pd_op.tanh")
@onnxport.rule("tflite", "TANH")
@onnxport.rule("tensorflow", "Tanh")
@onnxport.rule("keras", "Activation")
def wrong(x, **_):
    return onnxport.op.Softsign(x)
"""


def verified(source, **options):
    """The verification of a conversion, whatever its verdict."""
    try:
        return onnxport.convert(source, verify=True, **options).verification
    except onnxport.VerificationError as error:
        return error.conversion.verification


def wrong_rules(folder):
    (folder / "wrong.py").write_text(WRONG_RULES)
    return folder / "wrong.py"


def planted(source, folder, *flags):
    """What `convert --verify` finds when the rule for tanh is wrong."""
    result = command(
        "convert",
        source,
        "-o",
        folder / "wrong.onnx",
        "--rules",
        wrong_rules(folder),
        "--verify",
        "--json",
        *flags,
    )
    assert result.exit_code == 1 and result.stdout, result.output
    found = json.loads(result.stdout)["verification"]
    assert found["verdict"] == "mismatch"
    return found["diagnosis"]


def saved(net, folder):
    (folder / "model.tflite").write_bytes(net.build())
    return folder / "model.tflite"


def image_model(folder, middle="middle"):
    """A TFLite model: x -> convolution -> `before` -> tanh -> `middle` -> convolution -> `y`."""
    net, steps = Net(), {"strideH": 1, "strideW": 1}
    x = net.input(floats(1, 6, 5, 3), name="x", dynamic=[0, 1, 2])

    def convolve(x, name, shape, **options):
        result = slot("float32", name=name)
        return net.op("CONV_2D", x, floats(*shape) / 4, floats(shape[0]), to=result, Conv2D=steps | options)

    inner = net.op("TANH", convolve(x, "before", (4, 3, 3, 3)), to=slot("float32", name=middle))
    return saved(net.out(convolve(inner, "y", (2, 1, 1, 4), fusedActivationFunction=RELU)), folder)


def onnx_model(folder, text, name="source.onnx"):
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 20]> main {text}'), folder / name
    )
    return folder / name
