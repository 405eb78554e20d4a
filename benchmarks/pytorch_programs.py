"""Export PyTorch programs, each with its inputs and PyTorch's answers. Run this in PyTorch's own Python.

    .venv-torch/bin/python benchmarks/pytorch_programs.py opinfo FOLDER [COUNT [DTYPE [free]]]
    .venv-torch/bin/python benchmarks/pytorch_programs.py published FOLDER   # transformers and timm
    .venv-torch/bin/python benchmarks/pytorch_programs.py decomposed FOLDER EXPORTED

The first needs expecttest. A program that is in the folder already is left alone.
compare_pytorch.py converts them.
"""

import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from torch.utils import _pytree as pytree

FREE = torch.export.Dim.AUTO
# Their answers are not a function of their inputs.
UNDEFINED = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}


class Program(torch.nn.Module):
    def __init__(self, function, model=None):
        super().__init__()
        self.function, self.model = function, model

    def forward(self, *tensors):
        return self.function(*tensors)


def array(x):
    return x.detach().resolve_conj().resolve_neg().numpy() if torch.is_tensor(x) else np.asarray(x)


def save(stem, program, example, inputs, shapes=None):
    with torch.no_grad():
        answers = [x for x in pytree.tree_leaves(program(*(x.clone() for x in inputs))) if x is not None]
    arrays = {f"in_{k}": array(x) for k, x in enumerate(inputs)}
    arrays |= {f"out_{k}": array(x) for k, x in enumerate(answers)}
    exported = torch.export.export(program, tuple(x.clone() for x in example), dynamic_shapes=shapes)
    tags = (getattr(node.target, "tags", ()) for node in exported.graph.nodes)
    may_draw = any(torch.Tag.nondeterministic_seeded in each for each in tags)
    torch.export.save(exported, f"{stem}.pt2")
    np.savez(f"{stem}.npz", may_draw=may_draw, **arrays)
    return exported


def save_samples(stem, info, samples, is_free):
    """As one program, which calls the operator on each."""
    leaves, tree = pytree.tree_flatten([((each.input, *each.args), each.kwargs) for each in samples])

    def call(*tensors):
        given = iter(tensors)
        calls = pytree.tree_unflatten([next(given) if torch.is_tensor(x) else x for x in leaves], tree)
        return [info.op(*args, **kwargs) for args, kwargs in calls]

    tensors = [x for x in leaves if torch.is_tensor(x)]
    shapes = (tuple(dict.fromkeys(range(x.ndim), FREE) for x in tensors),)
    save(stem, Program(call), tensors, tensors, shapes if is_free and tensors else None)


def opinfo(folder, count="1", dtype="float32", sizes="fixed"):
    """Of each operator, so many samples: the first, and others evenly spaced after it."""
    from torch.testing._internal.common_methods_invocations import op_db

    dtype = getattr(torch, dtype)
    for info in op_db:
        stem = folder / "-".join(filter(None, [info.name, info.variant_test_name]))
        is_done = Path(f"{stem}.npz").exists()
        if is_done or info.name in UNDEFINED or dtype not in info.supported_dtypes("cpu"):
            continue
        try:
            # A generator that is left unfinished switches the gradient mode when it is collected.
            samples = list(info.sample_inputs("cpu", dtype))
            chosen = np.unique(np.linspace(0, len(samples) - 1, int(count), dtype=int))
            save_samples(stem, info, [samples[index] for index in chosen], sizes == "free")
        except Exception as error:
            print(stem.name, "does not export:", type(error).__name__, flush=True)


def decomposed(folder, exported):
    """The programs of another folder, in Core ATen."""
    for answers in sorted(Path(exported).glob("*.npz")):
        source = answers.with_suffix(".pt2")
        try:
            if not (folder / answers.name).exists():
                torch.export.save(torch.export.load(source).run_decompositions(), folder / source.name)
                shutil.copy(answers, folder)
        except Exception as error:
            print(source.stem, "does not decompose:", type(error).__name__, flush=True)


def published(folder):
    import transformers

    def tokens(batch, length):
        mask = torch.ones(batch, length, dtype=torch.int64)
        mask[-1, -2:] = 0
        return [torch.randint(5, 1000, (batch, length)), mask]

    text, batch, image = {0: FREE, 1: FREE}, {0: FREE}, {0: FREE, 2: FREE, 3: FREE}
    models = {
        "microsoft/resnet-50": (
            "AutoModelForImageClassification",
            {"pixel_values": image},
            lambda n: [torch.randn(n, 3, 160 + 32 * n, 224)],
        ),
        "distilbert/distilbert-base-uncased": (
            "AutoModel",
            {"input_ids": text, "attention_mask": text},
            lambda n: tokens(n, 16 * n),
        ),
        "openai-community/gpt2": (
            "AutoModelForCausalLM",
            {"input_ids": text, "attention_mask": text},
            lambda n: tokens(n, 8 * n),
        ),
        "google-t5/t5-small": (
            "AutoModelForSeq2SeqLM",
            {"input_ids": text, "attention_mask": text, "decoder_input_ids": text},
            lambda n: [*tokens(n, 8 * n), tokens(n, 5 * n)[0]],
        ),
        "google/vit-base-patch16-224": (
            "AutoModelForImageClassification",
            {"pixel_values": batch},
            lambda n: [torch.randn(n, 3, 224, 224)],
        ),
        "openai/whisper-tiny": (
            "AutoModelForSpeechSeq2Seq",
            {"input_features": batch, "decoder_input_ids": text},
            lambda n: [torch.randn(n, 80, 3000), tokens(n, 5 * n)[0]],
        ),
        "facebook/detr-resnet-50": (
            "AutoModelForObjectDetection",
            {"pixel_values": image},
            lambda n: [torch.randn(n, 3, 160 + 32 * n, 256)],
        ),
    }
    for name, (kind, shapes, inputs) in models.items():
        stem = folder / name.partition("/")[2]
        if Path(f"{stem}.npz").exists():
            continue
        try:
            model = getattr(transformers, kind).from_pretrained(name).eval()
            model.config.use_cache = False

            def call(*tensors, model=model, names=tuple(shapes)):
                return model(**dict(zip(names, tensors, strict=True)))[0]

            save(stem, Program(call, model), inputs(2), inputs(1), (tuple(shapes.values()),))
        except Exception as error:
            print(stem.name, "does not export:", repr(error)[:400], flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    commands = {"opinfo": opinfo, "published": published, "decomposed": decomposed}
    commands[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
