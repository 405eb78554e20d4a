"""Write the table of TensorFlow's operator signatures, from the installed TensorFlow.

SavedModels leave out attributes that have their default, and name results by argument.
"""

import json
import re
from pathlib import Path

TARGET = Path(__file__).parent.parent / "src/onnxport/formats/tensorflow/operators.json"
# Families that only training, input pipelines and accelerators use.
LEFT_OUT = re.compile(
    "Dataset|TPU|Apply|Collective|Nccl|Summary|Accumulator|BoostedTrees(?!Bucketize)|Debug|SparseCore"
)
# What saved graphs hold besides tf.raw_ops: Grappler's operators, TensorFlow Text's and JAX's.
EXTRA = re.compile(
    "_Fused|_SwitchN|_Arg|_Retval|HostConst|Sentencepiece|Wordpiece|RegexSplit|UTF8|Whitespace"
    "|TokenizerFromLogits|NgramsStringJoin"
)
XLA = re.compile(
    "Xla(CallModule|Conv|Dot|Pad|Gather|Scatter|Dynamic|Reduce($|Window|Precision)|Sort|KeyValueSort"
    "|Variadic(Sort|ReduceV2)"
    "|Einsum|Sharding|OptimizationBarrier)"
)


def default(value):
    kind = value.WhichOneof("value")
    if kind == "list":
        return [*value.list.i, *value.list.f, *(text.decode() for text in value.list.s)]
    if kind == "shape":
        return None if value.shape.unknown_rank else [dim.size for dim in value.shape.dim]
    if kind == "type":
        return {"type": value.type}
    if kind == "s":
        return value.s.decode()
    return getattr(value, kind) if kind in ("i", "f", "b") else None


def count(argument):
    return argument.number_attr or argument.type_list_attr


def described(argument):
    return [count(argument), argument.type_attr or argument.type_list_attr or argument.type]


def kinds(op):
    """The attributes' names, by the field of AttrValue that holds them."""
    names = {}
    for attr in op.attr:
        item = attr.type.removeprefix("list(").removesuffix(")")
        field = item[0] if item in ("string", "int", "float", "bool") else item
        names.setdefault(field + "[]" * (item != attr.type), []).append(attr.name)
    return {kind: " ".join(each) for kind, each in names.items()}


def row(op):
    implied = {name for x in op.input_arg for name in (x.type_attr, count(x)) if name}
    return [
        [described(x) for x in op.input_arg],
        {y.name: described(y) for y in op.output_arg},
        sorted(implied),
        {attr.name: default(attr.default_value) for attr in op.attr if attr.HasField("default_value")},
        kinds(op),
    ]


def _is_saved(name, is_public):
    if "Xla" in name:
        return XLA.match(name)
    return (is_public or EXTRA.search(name)) and not LEFT_OUT.search(name)


def derive():
    import tensorflow as tf
    import tensorflow_text  # noqa: F401  # registers its operators
    from tensorflow.core.framework import op_def_pb2
    from tensorflow.python.client import pywrap_tf_session as session

    registered = op_def_pb2.OpList.FromString(session.TF_GetBuffer(session.TF_GetAllOpList())).op
    ops = {op.name: row(op) for op in registered if _is_saved(op.name, hasattr(tf.raw_ops, op.name))}
    lines = [f'"{name}":{json.dumps(ops[name], separators=(",", ":"))}' for name in sorted(ops)]
    return "{\n" + ",\n".join(lines) + "\n}\n"


if __name__ == "__main__":
    TARGET.write_text(derive())
