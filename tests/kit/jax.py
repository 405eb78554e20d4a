"""Exports a JAX function, or takes a module's text, and checks its conversion against JAX.

check(lambda x: [jnp.sin(x)], floats(3, 8), shapes=["n, _"])
check_text("%y = stablehlo.sine %a : tensor<3xf32>", floats(3), gives={"y": "tensor<3xf32>"})
"""

import tempfile
from pathlib import Path

import numpy as np

from tests.kit import edges
from tests.kit.compare import assert_converts
from tests.kit.data import floats
from tests.kit.remote import Process, module

JAX = Process(JAX_PLATFORMS="cpu", XLA_FLAGS="--xla_backend_optimization_level=0")
jax, jnp, lax = module("jax"), module("jax.numpy"), module("jax.lax")
SAMPLE_FORMS = ["export", "0.9.0", "text", "generic"]
_ELEMENTS = {"float": "f", "uint": "ui", "int": "i", "bool": "i1"}


def _export(function, arrays, shapes, **options):
    import jax

    specs = jax.export.symbolic_args_specs(tuple(arrays), tuple(shapes or [None] * len(arrays)))
    return jax.export.export(jax.jit(function), **options)(*specs)


def _stored(exported, form):
    """`form` is a container, or the version of StableHLO to write bytecode for."""
    from jax._src.interpreters.mlir import make_ir_context
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import stablehlo

    if form == "export":
        return bytes(exported.serialize())
    if form == "text":
        return exported.mlir_module().encode()
    if form == "generic":
        with make_ir_context():
            parsed = ir.Module.parse(exported.mlir_module())
            return parsed.operation.get_asm(print_generic_op_form=True, enable_debug_info=True).encode()
    return stablehlo.serialize_portable_artifact_str(exported.mlir_module(), form)


def _save(function, arrays, shapes, form, wide, options):
    import jax

    with jax.enable_x64(wide):
        return _stored(_export(function, arrays, shapes, **options), form)


def save(function, *arrays, shapes=None, form="export", **options):
    """The bytes of a file that holds the function."""
    return JAX.call(_save, function, arrays, shapes, form, False, options)


def _answers(function, calls, variants, shapes, forms, wide, options):
    import jax

    with jax.enable_x64(wide):
        exported, compiled = _export(function, calls[0], shapes, **options), jax.jit(function)

        def run(arrays):
            return [np.asarray(y) for y in jax.tree.leaves(compiled(*arrays))]

        runs = [(arrays, run(arrays)) for arrays in calls]
        return [_stored(exported, form) for form in forms], runs, edges.answered(variants, run)


def check(
    function, *arrays, shapes=None, more=(), forms=("export",), skip=(), given=None, exporting=None, **options
):
    """`more` has the inputs of further calls. `skip` names edges, or is True for all."""
    wide = any(x.dtype.itemsize == 8 for x in arrays)
    variants = [] if skip is True else edges.variants(arrays, [False] * len(arrays), skip, given)
    files, runs, answered = JAX.call(
        _answers, function, [arrays, *more], variants, shapes, forms, wide, exporting or {}
    )
    results = [
        assert_converts(data, runs, edges=answered if data is files[0] else (), **options) for data in files
    ]
    return results[-1]


def tensor(array):
    kind = array.dtype.name.rstrip("0123456789")
    element = _ELEMENTS[kind] + array.dtype.name.removeprefix(kind)
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{element}>"


def _run_text(text, arrays, count, variants):
    from jaxlib.mlir.dialects import stablehlo

    from onnxport.formats.stablehlo.runner import Runner

    inputs, outputs = [f"argument {k}" for k in range(len(arrays))], [f"result {k}" for k in range(count)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.mlir").write_text(text)
        model = {
            "path": f"{folder}/model.mlir",
            "container": "StableHLO text",
            "entry": "main",
            "platform": None,
        }
        runner = Runner(model, inputs, outputs)
        results = runner.run([arrays])[0]
        answered = edges.answered(variants, lambda arrays: runner.run([arrays])[0])
    is_portable = "chlo." not in text
    return (
        results,
        answered,
        is_portable and stablehlo.serialize_portable_artifact_str(text, stablehlo.get_current_version()),
    )


def as_module(body, *arrays, gives):
    """The arguments are %a, %b and so on. `gives` has the type of each value to return, by its name."""
    arguments = ", ".join(f"%{name}: {tensor(x)}" for name, x in zip("abcdefgh", arrays, strict=False))
    types, names = ", ".join(gives.values()), ", ".join(f"%{name}" for name in gives)
    return f"func.func @main({arguments}) -> ({types}) {{\n{body}\nreturn {names} : {types}\n}}\n"


def check_text(body, *arrays, gives, skip=(), given=None, like=None, **options):
    """For what JAX does not write. If XLA's CPU compiler refuses it, `like` is the same in JAX's words."""
    text, bytecode = as_module(body, *arrays, gives=gives), None
    variants = [] if skip is True else edges.variants(arrays, [False] * len(arrays), skip, given)
    if like:
        _, ((_, results),), answered = JAX.call(_answers, like, [arrays], variants, None, (), False, {})
    else:
        results, answered, bytecode = JAX.call(_run_text, text, arrays, len(gives), variants)
    if bytecode:
        assert_converts(bytecode, [(arrays, results)], **options)
    return assert_converts(text.encode(), [(arrays, results)], edges=answered, **options)


def _small_model(x):
    y = lax.conv(x[:, None], floats(2, 1, 3), (2,), "SAME")
    y = lax.reduce_window(y, -np.inf, lax.max, (1, 1, 2), (1, 1, 1), "VALID")
    rows = lax.scan(lambda total, row: (total + row, total), x[0], x)[1]
    return jnp.sort(y), rows.at[x.argmax(1)].add(1) @ floats(6, 2), jnp.pad(x[np.array([0, 0])], 1)


def sample(form):
    """A small model with many kinds of operator, for mutating."""
    return save(_small_model, floats(2, 6), shapes=["n, _"] if form == "export" else None, form=form)
