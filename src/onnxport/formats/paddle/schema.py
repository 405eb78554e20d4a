"""The fields of Paddle's ProgramDesc that are read."""

from onnxport.formats.protobuf import message_classes

_MESSAGES = message_classes(
    "paddle",
    {
        "Program": {"blocks": (1, "Block[]"), "version": (4, "Version"), "op_versions": (5, "bytes")},
        "Version": {"number": (1, "int64")},
        "Block": {"vars": (3, "Var[]"), "ops": (4, "Op[]")},
        "Var": {"name": (1, "string"), "type": (2, "VarType"), "persistable": (3, "bool")},
        "VarType": {"kind": (1, "int32"), "tensor": (3, "LoDTensor"), "array": (4, "LoDTensor")},
        "LoDTensor": {"desc": (1, "TensorDesc"), "lod_level": (2, "int32")},
        "TensorDesc": {"dtype": (1, "int32"), "dims": (2, "int64[]")},
        "Op": {
            "inputs": (1, "Slot[]"),
            "outputs": (2, "Slot[]"),
            "type": (3, "string"),
            "attrs": (4, "Attr[]"),
        },
        "Slot": {"name": (1, "string"), "arguments": (2, "string[]")},
        "Attr": {
            "name": (1, "string"),
            "int": (3, "int32"),
            "float": (4, "float"),
            "text": (5, "bytes"),
            "ints": (6, "int32[]"),
            "floats": (7, "float[]"),
            "bool": (10, "bool"),
            "bools": (11, "bool[]"),
            "block": (12, "int32"),
            "long": (13, "int64"),
            "longs": (15, "int64[]"),
            "doubles": (16, "double[]"),
            "variable": (17, "string"),
            "variables": (18, "string[]"),
            "double": (19, "double"),
            "scalar": (20, "Scalar"),
            "scalars": (21, "Scalar[]"),
        },
        "Scalar": {"bool": (2, "bool"), "int": (3, "int64"), "real": (4, "double")},
    },
)
Program = _MESSAGES["Program"]
TensorDesc = _MESSAGES["TensorDesc"]
