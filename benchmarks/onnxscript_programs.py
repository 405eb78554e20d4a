"""Runs the script functions of onnxscript's own tests and examples with only their imports changed.

    python benchmarks/onnxscript_programs.py ONNXSCRIPT_CHECKOUT [--plain]

onnxscript must be installed. Each function is called on the same arguments there and here, and here
its exported model is run too. `--plain` takes `script` from `onnxport`, and not from the stand-in.
"""

import ast
import contextlib
import io
import runpy
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnxruntime

from onnxport import types
from onnxport.scripting.annotations import annotation

FOLDERS = ["tests/models", "tests/functions", "docs/tutorial/examples", "docs/examples"]
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype("float32")


# Arguments by the name of the parameter, where neither its annotation nor a matrix of floats will do.
BY_NAME = {
    **dict.fromkeys(["alpha", "beta", "gamma", "bias", "lambd", "seed"], 0.75),
    **dict.fromkeys(["axis", "keepdims"], 1),
    **dict.fromkeys(["flag", "onesided", "inverse", "normalize"], False),
    "axes": np.array([1]),
    "N": np.array(3),
    "window_length": np.array(8),
    "blocksize": 2,
    "mode": "DCR",
    "ratio": np.float32(0.5),
    "training_mode": np.array(False),
    "i": np.array(1),
}
SIGNAL = {"x": floats(2, 6, 2), "fft_length": np.array([4])}
BY_FUNCTION = {
    "DepthToSpace": {"input": floats(1, 8, 2, 3)},
    "SpaceToDepth": {"input": floats(1, 2, 4, 6)},
    "hamming_window": {"alpha": np.float32(0.54), "beta": np.float32(0.46)},
    "switch_axes": {"x": floats(2, 3, 4), "axis1": np.array([0]), "axis2": np.array([2])},
    "dft_last_axis": SIGNAL,
    "dft_inv": {**SIGNAL, "axis": np.array([0])},
    "dft": {**SIGNAL, "axis": np.array([1])},
    "stft": {
        **SIGNAL,
        "x": floats(2, 8, 1),
        "hop_length": np.array([2]),
        "n_frames": np.array([3]),
        "window": floats(4),
    },
    "CumulativeSum": {"X": np.arange(5)},
    "loop_range_cond_only": {"A": -abs(floats(4))},
    "make_sequence_tensor_accumulated": {"A": floats(1, 3)},
    "ReduceLogSum": {"data": abs(floats(4, 3))},
}


def home_of(name, plain):
    if name in types.__all__:
        return "onnxport.types"
    if name.lower().startswith("opset"):
        return "onnxport.opsets"
    return "onnxport" if plain and name == "script" else "onnxport.compat.onnxscript"


def with_our_imports(text, plain):
    lines = text.splitlines()
    for node in ast.parse(text).body:
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "onnxscript":
            imports = [f"from {home_of(name.name, plain)} import {ast.unparse(name)}" for name in node.names]
            lines[node.lineno - 1 : node.end_lineno] = ["; ".join(imports)] + [""] * (
                node.end_lineno - node.lineno
            )
    return "\n".join(lines)


def arguments_for(function):
    """Read from our own function, whose signature is theirs."""
    arguments = {}
    for each in function.signature.inputs:
        if each.allowed and each.name != "i":
            type = each.allowed[0]
            shape = () if type.bare else (4, 3) if type.shape is None else type.shape
            values = 3 * floats(*(size if isinstance(size, int) else 4 for size in shape))
            arguments[each.name] = np.asarray(
                values if type.dtype.kind == "f" else abs(values) + 2, type.dtype
            )
        else:
            arguments[each.name] = np.asarray(BY_NAME.get(each.name, floats(4, 3)))
    arguments |= {each.name: BY_NAME[each.name] for each in function.signature.attributes}
    if function.__name__.startswith("shape_"):
        arguments |= {"start": np.array([1]), "end": np.array([0])}
    return arguments | BY_FUNCTION.get(function.__name__, {})


def exported(function, arguments):
    inputs = {name: np.asarray(x) for name, x in arguments.items() if isinstance(x, np.ndarray | np.generic)}
    model = function.to_model_proto(
        input_types={name: annotation(x.dtype, x.shape) for name, x in inputs.items()},
        attributes={name: value for name, value in arguments.items() if name not in inputs},
    )
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)


def listed(results):
    results = results if isinstance(results, tuple | list) else [results]
    return [np.asarray(getattr(x, "value", x)) for x in results]  # onnxscript may give its own tensors


def require_same(got, wanted):
    for ours, theirs in zip(listed(got), listed(wanted), strict=True):
        if theirs.dtype.kind in "OU":
            assert ours.tolist() == theirs.tolist()
        else:
            np.testing.assert_allclose(ours, theirs, 1e-4, 1e-5, strict=True)


def verdict(ours, theirs):
    arguments = arguments_for(ours)
    try:
        eager, model = ours(**arguments), exported(ours, arguments)
    except Exception as error:
        return f"fails here: {error}"
    try:
        wanted = theirs(*(np.asarray(x) if isinstance(x, np.generic) else x for x in arguments.values()))
    except Exception as error:
        return f"runs only here: {error}"
    try:
        require_same(eager, wanted)
        require_same(model, wanted)
    except AssertionError as error:
        return f"differs: {error}"
    return "same"


def run_file(path):
    with contextlib.redirect_stdout(io.StringIO()):
        return runpy.run_path(str(path))


def verdicts(path, plain):
    text = path.read_text()
    definitions = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)]
    names = [
        node.name for node in definitions if any("script(" in ast.unparse(d) for d in node.decorator_list)
    ]
    if not names:
        return {}
    try:
        theirs = run_file(path)
    except Exception as error:
        return dict.fromkeys(names, f"onnxscript cannot load it: {error}")
    changed = Path(path.name)
    changed.write_text(with_our_imports(text, plain))
    try:
        ours = run_file(changed.absolute())
    except Exception as error:
        return dict.fromkeys(names, f"fails here: {error}")
    return {
        name: verdict(ours[name], theirs[name]) if name in theirs else "onnxscript cannot load it: refused"
        for name in names
    }


def main():
    checkout, counts = Path(sys.argv[1]).absolute(), {}
    import onnxscript  # noqa: F401  # the installed one, before the checkout is on the path for its tests

    sys.path.append(str(checkout))
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(4)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for path in sorted(path for folder in FOLDERS for path in (checkout / folder).glob("*.py")):
            for name, said in verdicts(path, "--plain" in sys.argv).items():
                kind = said.partition(":")[0]
                counts[kind] = counts.get(kind, 0) + 1
                if kind != "same":
                    print(f"{path.name} {name}: {' '.join(said.split())[:300]}")
    print(counts)


if __name__ == "__main__":
    main()
