"""Convert the programs that pytorch_programs.py exported, and compare each with PyTorch's answers.

    python benchmarks/compare_pytorch.py FOLDER [NAME...]
    .venv-torch/bin/python benchmarks/compare_pytorch.py FOLDER --rival   # torch.onnx.export, with onnxscript

A program that may draw random numbers and does not match is counted apart: nothing tells if it is right.
"""

import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime

RTOL, ATOL = 1e-3, 1e-4


def ours(source, target):
    import onnxport

    onnxport.convert(source, target)


def rival(source, target):
    import torch

    torch.onnx.export(torch.export.load(source), (), target, dynamo=True, verbose=False)


def paired(array):
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def difference(target, answers):
    """In words, or None."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(target, options)
    inputs, wanted = (
        [paired(answers[key]) for key in answers if key.startswith(side)] for side in ("in_", "out_")
    )
    results = session.run(
        None, {x.name: array for x, array in zip(session.get_inputs(), inputs, strict=True)}
    )
    if len(results) < len(wanted):
        return f"{len(results)} outputs"
    for got, want in zip(results, wanted, strict=False):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"{got.dtype}{got.shape} for {want.dtype}{want.shape}"
        is_float = want.dtype.kind == "f"
        agrees = np.isclose(got, want, RTOL, ATOL, equal_nan=True) if is_float else got == want
        if not np.all(agrees):
            return f"{got[~agrees][:3]} for {want[~agrees][:3]}"
    return None


def verdict(convert, source):
    with tempfile.TemporaryDirectory() as folder, np.load(source.with_suffix(".npz")) as answers:
        target = Path(folder, "model.onnx")
        try:
            convert(source, target)
        except Exception as error:
            return "refused", " ".join(str(error).split())[:200]
        try:
            found = difference(target, answers)
        except Exception as error:
            return "does not run", str(error)[:200]
        return ("right", "") if found is None else ("random" if answers["may_draw"] else "wrong", found)


def main(folder, *names):
    convert, counts = rival if "--rival" in names else ours, Counter()
    for answers in sorted(Path(folder).glob("*.npz")):
        if answers.stem in names or not set(names) - {"--rival"}:
            start = time.process_time()
            kind, detail = verdict(convert, answers.with_suffix(".pt2"))
            counts[kind] += 1
            print(f"{answers.stem}: {kind} ({time.process_time() - start:.1f} s) {detail}", flush=True)
    print(dict(counts), "of", counts.total())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
