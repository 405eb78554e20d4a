"""Exports a function or a module, and checks its conversion against eager PyTorch.

check(lambda x: [torch.sin(x)], floats(3, 8), free=[[0]], more=[[floats(5, 8)]])
"""

import io

import numpy as np

from tests.kit import edges
from tests.kit.compare import assert_converts
from tests.kit.remote import ROOT, Process, module

PYTHON = ROOT / ".venv-torch" / "bin" / "python"
TORCH = Process(str(PYTHON))
torch, F = module("torch"), module("torch.nn.functional")
nn, aten = torch.nn, torch.ops.aten


def _as_module(function, is_factory):
    import torch

    class Program(torch.nn.Module):
        def forward(self, *x):
            return torch.utils._pytree.tree_leaves(function(*x))

    torch.manual_seed(0)
    return function() if is_factory else Program()


def _exported(model, arrays, free, decompose):
    import torch

    shapes = torch.export.ShapesCollection()
    example = tuple(torch.from_numpy(np.array(x)) for x in arrays)
    for x, axes in zip(example, free, strict=False):
        shapes[x] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
    program = torch.export.export(model, example, dynamic_shapes=shapes if free else None)
    torch.export.save(program.run_decompositions() if decompose else program, file := io.BytesIO())
    return file.getvalue()


def _array(y):
    import torch

    if not torch.is_tensor(y):
        return np.asarray(y)
    return (torch.view_as_real(y.resolve_conj()) if y.is_complex() else y).detach().numpy().copy()


def _answers(function, is_factory, calls, variants, free, decompose):
    import torch

    model = _as_module(function, is_factory)

    def run(arrays):
        with torch.no_grad():
            results = model(*(torch.from_numpy(np.array(x)) for x in arrays))
        return [_array(y) for y in torch.utils._pytree.tree_leaves(results) if y is not None]

    data = _exported(_as_module(function, is_factory), calls[0], free, decompose)
    return data, [(arrays, run(arrays)) for arrays in calls], edges.answered(variants, run)


def save(function, *arrays, free=(), decompose=False, is_factory=False):
    """The bytes of an archive that holds the function."""
    return TORCH.call(lambda: _exported(_as_module(function, is_factory), arrays, free, decompose))


def check(function, *arrays, free=(), more=(), decompose=False, is_factory=False, skip=(), **options):
    """`free` has the free axes of each input, and `more` the inputs of further calls.

    `skip` names edges, or is True for all. With `is_factory`, the function makes the module.
    """
    variants = [] if skip is True else edges.variants(arrays, [False] * len(arrays), skip)
    data, runs, answered = TORCH.call(
        _answers, function, is_factory, [arrays, *more], variants, free, decompose
    )
    return assert_converts(data, runs, edges=answered, **options)


def each(owner, names, *arguments, **keywords):
    """The results of several functions of one module, for the same arguments."""
    return [getattr(owner, name)(*arguments, **keywords) for name in names.split()]
