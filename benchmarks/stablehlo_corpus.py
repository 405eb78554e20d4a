"""Converts the StableHLO project's test programs, and compares the results with the values that they record.

    python benchmarks/stablehlo_corpus.py CHECKOUT [TEXT]

CHECKOUT is a copy of github.com/openxla/stablehlo. The programs' constants become inputs, so that
onnxruntime computes the results and folding does not. With TEXT, only files whose paths hold it are run.
"""

import argparse
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime

from onnxport.base.diagnostics import Diagnostics, collecting
from onnxport.base.errors import ConversionError
from onnxport.formats.stablehlo.module import CALL, RETURN, Block, Function, Opaque, Operation, Shaped, Value
from onnxport.formats.stablehlo.reader import Stored, source_model
from onnxport.formats.stablehlo.rules import RULES
from onnxport.formats.stablehlo.text import read_text
from onnxport.graph.dtypes import is_float
from onnxport.graph.weights import load
from onnxport.runtimes import HOST
from onnxport.translation.translate import translate
from onnxport.writer import files
from onnxport.writer.messages import build_skeleton

# Those of the project's own tests. Any other type must be equal.
TOLERANCES = {
    "float16": (1e-2, 1e-2),
    "bfloat16": (2e-2, 2e-2),
    "float32": (1e-4, 1e-5),
    "float64": (1e-10, 1e-12),
}
CHECK_OF_A_LITERAL = re.compile(
    r"(check\.\w+)_const\s+(%[\w#]+)\s*,\s*(dense<[^>]*>\s*:\s*tensor<\S*>)( *\{.*\})?"
)
GENERIC_CHECK_OF_A_LITERAL = re.compile(r'"(check\.\w+)_const"\((%[\w#]+)\) <\{value = (.*?)\}>().*')
WITH_A_CONSTANT = r'%wanted = stablehlo.constant \3\n"\1"(\2, %wanted) \4 : () -> ()'
OF_SEVERAL_DEVICES = re.compile(r"interpreter\.|stablehlo\.(infeed|outfeed|send|recv)")


def programs(path):
    """Each function that checks something, with its module."""
    for piece in path.read_text().split("// -----"):
        if OF_SEVERAL_DEVICES.search(re.sub(r"//.*", "", piece)):
            yield None, "needs the interpreter's own operators"
            continue
        text = CHECK_OF_A_LITERAL.sub(WITH_A_CONSTANT, piece)
        module = read_text(memoryview(GENERIC_CHECK_OF_A_LITERAL.sub(WITH_A_CONSTANT, text).encode()))
        yield from ((module, f) for f in module.functions.values() if any(map(is_check, f.body.operations)))


def is_check(operation):
    return operation.attrs.get("call_target_name", operation.name).startswith("check.")


def stored_values(module, block):
    """The values that are constants, or that a function of nothing but constants returns."""
    values = {}
    for operation in block.operations:
        if operation.name == "stablehlo.constant":
            values[operation.results[0]] = load(operation.attrs["value"])
        elif operation.name == CALL and not operation.operands:
            callee = module.function(operation.attrs["callee"]).body
            inner = stored_values(module, callee)
            values |= {
                x: inner[y] for x, y in zip(operation.results, callee.results, strict=True) if y in inner
            }
    return values


def carrier(dtype):
    """A type that onnxruntime can be given, and that holds every value of this one."""
    return (
        dtype
        if dtype.kind in "biuf" and dtype.isbuiltin == 1
        else np.dtype("float32" if is_float(dtype) else "int32")
    )


def as_inputs(value, array):
    """The arguments and the operations that make a value from plain arrays."""
    parts = [array.real, array.imag] if array.dtype.kind == "c" else [array.astype(carrier(array.dtype))]
    feeds = {Value(Shaped(part.dtype, part.shape)): part.copy() for part in parts}
    return feeds, Operation(
        "stablehlo.complex" if len(parts) == 2 else "stablehlo.convert", list(feeds), [value]
    )


def as_outputs(value):
    dtype, dims = value.type.dtype, value.type.dims
    if dtype.kind == "c":
        return [
            Operation(f"stablehlo.{x}", [value], [Value(Shaped(np.finfo(dtype).dtype, dims))])
            for x in ("real", "imag")
        ]
    return [Operation("stablehlo.convert", [value], [Value(Shaped(carrier(dtype), dims))])]


def outcome(module, function):
    body = function.body
    types = [x.type for f in module.functions.values() for op in f.body.walk() for x in op.results]
    if any(isinstance(type, Opaque) for type in types):
        return "has a type that ONNX lacks", ""
    stored, checks = stored_values(module, body), list(filter(is_check, body.operations))
    computing = [
        x
        for x in body.operations[:-1]
        if not is_check(x) and not (x.results and set(x.results) <= stored.keys())
    ]
    pairs = [x.operands if x.operands[1] in stored else x.operands[::-1] for x in checks]
    read = {x for operation in Block([], computing).walk() for x in operation.operands} | {
        x for x, _ in pairs
    }
    feeds, before = {}, []
    for value, array in stored.items():
        if value in read and value.type.quantization:
            before.append(Operation("stablehlo.constant", [], [value], {"value": array}))
        elif value in read:
            own, making = as_inputs(value, array)
            feeds |= own
            before.append(making)
    after = [
        x
        for pair in pairs
        for value in pair
        if value is pair[0] or value not in stored
        for x in as_outputs(value)
    ]
    results = [x.results[0] for x in after]
    main = Function(
        "main",
        Block(list(feeds), [*before, *computing, *after, Operation(RETURN, results)]),
        True,
        [{}] * len(feeds),
        [{}] * len(results),
    )
    try:
        session = converted(replace(module, functions={**module.functions, "main": main}))
    except ConversionError as error:
        return "refused", str(error)
    outputs = iter(
        session.run(None, dict(zip((x.name for x in session.get_inputs()), feeds.values(), strict=True)))
    )

    def computed(value):
        return np.stack([next(outputs), next(outputs)], -1) if value.type.dtype.kind == "c" else next(outputs)

    for check, (value, other) in zip(checks, pairs, strict=True):
        got, wanted = computed(value), stored[other] if other in stored else computed(other)
        if wanted.dtype.kind == "c":
            wanted = np.stack([wanted.real, wanted.imag], -1)
        if problem := difference(got, wanted.astype(got.dtype), value.type.dtype, check):
            return "wrong", problem
    return "right", ""


def converted(module):
    with collecting(Diagnostics()):
        skeleton = build_skeleton(
            *HOST.lower(HOST.optimize(translate(source_model(Stored(module, "")), RULES)))
        )
    files.check(skeleton)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(files.to_bytes(skeleton), options, ["CPUExecutionProvider"])


def difference(got, wanted, dtype, check):
    if got.shape != wanted.shape:
        return f"the shape is {got.shape}, not {wanted.shape}"
    rtol, atol = TOLERANCES.get((np.finfo(dtype).dtype if dtype.kind == "c" else dtype).name, (0, 0))
    if "almost" in check.attrs.get("call_target_name", check.name):
        atol = max(atol, check.attrs.get("tolerance", 1e-4))  # the interpreter's own default
    with np.errstate(all="ignore"):
        agrees = (
            np.isclose(got, wanted, rtol, atol, equal_nan=True) if got.dtype.kind == "f" else got == wanted
        )
    return (
        ""
        if agrees.all()
        else f"{np.sum(~agrees)} of {agrees.size}, such as {got[~agrees][:3]} for {wanted[~agrees][:3]}"
    )


def outcomes(path):
    if path.parent.name == "dynamic":  # these record no values
        module = read_text(memoryview(path.read_bytes()))
        if any(x.type.dtype.kind == "c" for x in (*module.entry.body.arguments, *module.entry.body.results)):
            yield "main", "records no values, and takes or gives complex numbers", ""
        else:
            converted(module)
            yield "main", "records no values, and loads", ""
        return
    for module, function in programs(path):
        try:
            yield ("", function, "") if module is None else (function.name, *outcome(module, function))
        except Exception as error:
            yield function.name, "failed", repr(error)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("texts", nargs="*", default=[""])
    arguments, totals = parser.parse_args(), Counter()
    folders = (arguments.checkout / "stablehlo" / name for name in ("tests/interpret", "testdata"))
    for path in (path for folder in folders for path in sorted(folder.rglob("*.mlir"))):
        if not any(text in str(path) for text in arguments.texts):
            continue
        try:
            found = list(outcomes(path))
        except Exception as error:
            found = [("", "refused" if isinstance(error, ConversionError) else "failed", repr(error))]
        for name, kind, detail in found:
            totals[kind] += 1
            if detail:
                print(
                    f"{kind}: {path.parent.name}/{path.name} {name}: {' '.join(detail.split())[:300]}",
                    flush=True,
                )
    for kind, count in totals.most_common():
        print(f"{count:5} {kind}")


if __name__ == "__main__":
    main()
