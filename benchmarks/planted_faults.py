"""How much `verify` sees with made-up inputs: plants a fault in each weight of each converted case in turn.

    python benchmarks/planted_faults.py ../shared/cases/*/real

A fault reverses one weight. It counts if it changes the result on the case's own inputs by more than the case
allows, and it is missed if `verify` still says MATCH.
"""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import onnxport
from onnxport import runtimes
from onnxport.api.calls import ConvertCall
from onnxport.cli import flags
from onnxport.cli.convert import convert
from onnxport.oracles.sessions import FileSession

PADDLE_2 = Path(__file__).parents[1] / ".venv-paddle2" / "bin" / "python"
FEWEST_ELEMENTS = 8


def unharmed(folder, case, model, record):
    """The verdict on the right conversion, which leaves a record of the framework's answers."""
    source = folder / case["model"]
    words = [
        str(folder / x) if y == "--weights" else x
        for y, x in zip(["", *case["args"]], case["args"], strict=False)
    ]
    options = flags.keywords(ConvertCall, convert.make_context("convert", [str(source), *words]).params)
    is_old_paddle = any(folder.rglob("*.pdmodel")) or any(folder.rglob("__model__"))
    try:
        python = PADDLE_2 if is_old_paddle else None
        return onnxport.convert(source, model, record=record, python=python, **options).verification
    except onnxport.VerificationError as error:
        return error.conversion.verification


def changes_the_result(path, folder, case):
    runs = [np.load(run) for run in sorted(folder.glob("run*.npz"), key=lambda run: int(run.stem[3:]))]
    calls = [{name: run[f"in_{k}"] for k, name in enumerate(case["inputs"])} for run in runs]
    session = FileSession(path, runtimes.HOST)
    answers = session.run(calls) if case.get("stateful") else (next(session.run([call])) for call in calls)
    for run, outputs in zip(runs, answers, strict=True):
        for k, name in enumerate(case["outputs"]):
            got, want = outputs[name], run[f"out_{k}"]
            if got.shape != want.shape or not is_close(got, want, case):
                return True
    return False


def is_close(got, want, case):
    if want.dtype.kind == "f" or want.dtype.itemsize <= 2:
        return np.allclose(got.astype(float), want.astype(float), case["rtol"], case["atol"], equal_nan=True)
    return np.array_equal(got, want)


def planted(folder, case, model, record, most):
    """Gives the name of each weight whose fault counts, with the verdict."""
    proto, faulty = onnx.load(model), model.with_name("faulty.onnx")
    weights = [x for x in proto.graph.initializer if np.prod(x.dims) >= FEWEST_ELEMENTS]
    for index in np.random.default_rng(0).permutation(len(weights))[:most]:
        weight, sound = weights[index], weights[index].SerializeToString()
        weight.CopyFrom(numpy_helper.from_array(np.flip(numpy_helper.to_array(weight)).copy(), weight.name))
        onnx.save(proto, faulty)
        weight.ParseFromString(sound)
        try:
            if changes_the_result(faulty, folder, case):
                yield weight.name, onnxport.verify(None, faulty, expect=record).verdict
        except onnxport.ConversionError:
            continue  # a file that does not run hides nothing


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--most", type=int, help="faults in each case, drawn at random [default: all]")
    arguments = parser.parse_args()
    cases, faults = Counter(), Counter()
    for folder in (path.parent for root in arguments.folders for path in sorted(root.rglob("case.json"))):
        case = json.loads((folder / "case.json").read_text())
        with tempfile.TemporaryDirectory() as scratch:
            model, record = Path(scratch, "model.onnx"), Path(scratch, "record.npz")
            try:
                result = unharmed(folder, case, model, record)
            except onnxport.ConversionError as error:
                cases["not run"] += 1
                print(f"{folder.name}: not run: {error}", flush=True)
                continue
            found = dict(planted(folder, case, model, record, arguments.most))
        cases[result.verdict] += 1
        faults.update(found.values())
        missed = [name for name, verdict in found.items() if verdict == "match"]
        print(f"{folder.name}: {result.verdict}; {len(found)} faults, missed {missed}", flush=True)
        if not result:
            print(result, flush=True)
    print(f"unharmed cases: {dict(cases)}\nplanted faults: {dict(faults)}")


if __name__ == "__main__":
    main()
