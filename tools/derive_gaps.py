"""Write a runtime's table of gaps, by running the models of probes.py in it and in our own onnxruntime.

python -m tools.derive_gaps opencv tract
python -m tools.derive_gaps onnxruntime==1.16 --python old/bin/python
"""

import argparse
import functools
import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from onnxport import lowering, runtimes
from onnxport.base.errors import ConversionError, InvalidModelError
from onnxport.graph.dtypes import INT64, is_float, onnx_name
from onnxport.graph.schemas import schema_of
from onnxport.graph.types import tensor_type
from onnxport.lowering.engine import Engine
from onnxport.lowering.gaps import main_operand
from onnxport.lowering.spelling import spell
from onnxport.lowering.traits import traits_of
from onnxport.runtimes.session import Session
from onnxport.tensor import Tensor, builder, constant, op, parameter
from onnxport.tensor.nodes import Graph, Model
from onnxport.writer import files
from onnxport.writer.messages import build_skeleton
from tools.probes import PROBES, TYPES, Fixed, Probe

OPERATORS = sorted({probe.op for probe in PROBES})
# These lead to other code. If a probe with any other trait runs where a plainer one fails, that is luck.
OTHER_KERNELS = {"given initial_c", "given initial_h", "given score_threshold", "linear_before_reset=1"}
TOLERANCES = {"float16": 2e-2, "float32": 2e-4, "float64": 1e-9}


class Standard(Engine):
    name = "the standard"


def are_sizes(x):
    return isinstance(x, np.ndarray) and x.dtype == INT64 and x.ndim <= 1


def built(probe):
    """The probe's model and its inputs."""
    feeds, inputs = {}, {}

    def taken(name, array, dims):
        feeds[name], inputs[name] = array, parameter(tensor_type(array.dtype, dims), name)
        return inputs[name]

    def operand(name, x):
        if not isinstance(x, np.ndarray):
            return constant(x.array) if isinstance(x, Fixed) else x
        if probe.from_sizes and are_sizes(x):
            ones = op.Shape(taken(name, np.zeros(1, np.float32), [None]))
            return (ones if x.ndim else ones[0]) * x
        # Without a shape's length a result's rank is unknown, and the last size of boxes is never free.
        is_free = probe.is_dynamic and not are_sizes(x)
        kept = 1 if probe.op in ("GatherND", "GridSample", "NonMaxSuppression", "RoiAlign") else 0
        return taken(name, x, [None if is_free and k < x.ndim - kept else n for k, n in enumerate(x.shape)])

    with builder.new_graph():
        operands = [operand(f"x{k}", x) for k, x in enumerate(probe.operands)]
        results = probe.build(*operands) if probe.build else op.call(probe.op, *operands, **probe.attrs)
        results = [results] if isinstance(results, Tensor) else results
        if probe.op != "Identity":  # which alone is to show whether a type can leave the model
            results = [y.astype("float32") if y.dtype == INT64 else y for y in results]
    names = [f"y{k}" for k in range(len(results))]
    return Model(Graph(list(inputs.values()), results), list(inputs), names), feeds


def retyped(probe, dtype):
    """The probe on another element type, or None if the standard has no such thing."""
    schema = schema_of(probe.op)
    main = main_operand(schema)
    if not main.allows(dtype):
        return None

    def converted(index, x):
        if isinstance(x, Fixed):
            return Fixed(converted(index, x.array))
        if not isinstance(x, np.ndarray):
            return x
        if not (
            is_float(x.dtype) if probe.build else schema.input(index).type_variable == main.type_variable
        ):
            return x
        if dtype == np.float64:
            return np.asarray(x.astype(dtype) * (1 + 1e-8))  # with digits that float32 lacks
        finite = x if is_float(dtype) else np.nan_to_num(x, posinf=9, neginf=-9)
        return np.asarray({"b": finite > 1, "u": abs(finite)}.get(dtype.kind, finite)).astype(dtype)

    return replace(probe, operands=tuple(converted(*pair) for pair in enumerate(probe.operands)))


def attempt(runtime, probe):
    """The probe's traits and what went wrong, if anything did. None if it shows nothing at this opset."""
    try:
        model, feeds = built(probe)
    except InvalidModelError:  # on a type that the schema allows and inference does not
        return None
    subject = next((node for node in model.graph.nodes if node.op == probe.op), None)
    if subject is None and probe.op != "Identity":
        return None
    try:
        if subject is not None and Standard().kernels.lacking_types(
            subject, spell(subject, runtime.default_opset).op, runtime.default_opset
        ):
            return None
        lowered, opset = lowering.lower(model, Standard(), runtime.default_opset)
        wanted = Session(model, runtime=runtimes.HOST.literal).run(feeds)
    except ConversionError:
        return None
    traits = traits_of(subject) if subject else frozenset()
    skeleton = build_skeleton(runtime.finish(lowered), opset, needs_ranks=False)
    message = onnx.ModelProto.FromString(files.to_bytes(skeleton))
    trouble = trouble_with(runtime, message, feeds, wanted)
    # An earlier model may have spoilt the process's memory, and after a crash there is a new process.
    return traits, trouble_with(runtime, message, feeds, wanted) if "crashes" in (trouble or "") else trouble


def trouble_with(runtime, message, feeds, wanted):
    try:
        results = runtime.load_message(message)(feeds)
    except RuntimeError as error:
        return str(error)
    return None if all(map(agrees, results, wanted)) else "is wrong"


def agrees(got, want):
    if got.shape != want.shape:
        return False
    tolerance = TOLERANCES.get(want.dtype.name, 0)
    return np.allclose(got, want, tolerance, tolerance / 4, equal_nan=True)


def findings(runtime, name, report=lambda *_: None):
    """One operator's row of the table."""
    probes = [probe for probe in PROBES if probe.op == name]
    outcomes, working = defaultdict(list), []

    def record(probe):
        if (outcome := attempt(runtime, probe)) is not None:
            traits, trouble = outcome
            outcomes[traits].append(trouble is None)
            working.extend([probe] if trouble is None else [])
            report(name, sorted(traits), trouble)

    for probe in probes:
        record(probe)
        if any(map(are_sizes, probe.operands)):
            record(replace(probe, from_sizes=True))
    record(replace(working[0] if working else probes[0], is_dynamic=True))
    if not working:
        return {"types": "", **({"fails": [[]]} if outcomes else {})}
    row = {"types": " ".join(sorted(map(onnx_name, running_types(runtime, working[0]))))}
    return row | {key: sorted(map(sorted, forms)) for key, forms in blamed(outcomes).items() if forms}


def blamed(outcomes):
    """The forms that fail, and those that run in spite of them, from the results of each set of traits."""
    # What every probe has tells nothing.
    common = frozenset.intersection(*outcomes)
    failing = [traits - common for traits, results in outcomes.items() if not all(results)]
    passing = [traits - common for traits, results in outcomes.items() if all(results)]
    excusing = [x for x in passing if any(other < x and x - other <= OTHER_KERNELS for other in failing)]
    smallest = [traits for traits in failing if not any(other < traits for other in failing)]
    return {"fails": failing if excusing else smallest, "unless": excusing}


@functools.cache
def has_float64(runtime):
    return attempt(runtime, Probe("Neg", (np.array([1 + 1e-8]),)))[1] is None


def running_types(runtime, probe):
    for dtype in map(np.dtype, TYPES):
        other = retyped(probe, dtype)
        # A comparison may well come out right in a runtime that rounds every float64.
        if dtype == np.float64 and probe.op not in ("Cast", "Shape", "Size") and not has_float64(runtime):
            continue
        # A Cast's types are among its traits.
        if other and (probe.op == "Cast" or (attempt(runtime, other) or ((), "untried"))[1] is None):
            yield dtype


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("targets", nargs="+")
    parser.add_argument("--python", type=Path, help="a Python that has the runtime")
    parser.add_argument("--only", type=lambda text: text.split(","), help="keep the other operators' rows")
    options = parser.parse_args()

    def report(name, traits, trouble):
        if trouble:
            print(f"{name} ({', '.join(traits)}): {trouble}")

    for target in options.targets:
        runtime = runtimes.named(target, options.python)
        print(runtime.title)
        table = json.loads(runtime.table.read_text()) if options.only else {}
        table |= {name: findings(runtime, name, report) for name in options.only or OPERATORS}
        rows = (f"{json.dumps(name)}: {json.dumps(row)}" for name, row in sorted(table.items()))
        runtime.table.write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    main()
