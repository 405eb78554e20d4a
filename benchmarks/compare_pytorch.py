"""Convert the programs that pytorch_programs.py exported, and compare each with PyTorch's answers.

    python benchmarks/compare_pytorch.py FOLDER [NAME...]
    .venv-torch/bin/python benchmarks/compare_pytorch.py FOLDER --rival   # torch.onnx.export, with onnxscript

A program that may draw random numbers and does not match is counted apart: nothing tells if it is right.
With `--record FILE`, a run that was stopped goes on where it was.
"""

import argparse
import multiprocessing
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime

RTOL, ATOL = 1e-3, 1e-4
SECONDS = 300  # for each program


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


def verdicts(convert, sources):
    """From a process of its own, which is replaced when a program hangs it or ends it."""
    pending = list(sources)
    while pending:
        with multiprocessing.Pool(1, warnings.simplefilter, ["ignore"]) as pool:
            while pending:
                source = pending.pop(0)
                try:
                    yield source, *pool.apply_async(verdict, (convert, source)).get(SECONDS)
                except multiprocessing.TimeoutError:
                    yield source, "no answer", ""
                    break


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--rival", action="store_true")
    parser.add_argument("--record", type=Path, help="keeps each verdict as a line")
    args = parser.parse_args()
    lines = args.record.read_text().splitlines() if args.record and args.record.exists() else []
    kinds = dict(line.split("\t")[:2] for line in lines)
    names = args.names or sorted(path.stem for path in args.folder.glob("*.npz"))
    sources = [args.folder / f"{name}.pt2" for name in names if name not in kinds]
    for source, kind, detail in verdicts(rival if args.rival else ours, sources):
        kinds[source.stem] = kind
        lines.append("\t".join([source.stem, kind, " ".join(detail.split())]))
        print(lines[-1], flush=True)
        if args.record:
            args.record.write_text("\n".join(lines))
    print(dict(Counter(kinds.values())), "of", len(kinds))


if __name__ == "__main__":
    main()
