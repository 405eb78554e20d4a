"""Builds a model in real Paddle, saves it, and checks the conversion against Paddle's own answers.

check(lambda x: [F.softplus(x, 2.5)], floats(3, 4))
"""

import contextlib
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnxport.base.errors import add_note
from tests.kit.edges import answered
from tests.kit.edges import variants as variants_of
from tests.kit.remote import ROOT, FrameworkError, Process, module

paddle = module("paddle")
F = module("paddle.nn.functional")
nn = module("paddle.nn")
C = paddle._C_ops

PADDLE2 = Process(str(ROOT / ".venv-paddle2" / "bin" / "python"), GLOG_minloglevel="2")
PADDLE3 = Process(GLOG_minloglevel="2")

LEGACY = "legacy"  # built, saved and run by Paddle 2.6
PIR = "pir"  # built, saved and run by Paddle 3.3
TRANSLATED = "translated"  # built by 2.6, then saved as PIR and run by 3.3, as published models are
RESAVED = "resaved"  # the same file with 2.6's answers, where 3.3 runs the wrong kernel
OPTIMISED = ("optimised legacy", "optimised pir")  # as Paddle Inference rewrites it, with the plain answers
BOTH = (LEGACY, PIR)
RAW = (LEGACY, TRANSLATED)
UNBOUNDED = ("nan", "inf", "-inf", "extremes", "mixed")  # the edges to skip where a value becomes a position


class Sequence(NamedTuple):
    """An input that Paddle gets as a batch of one sequence."""

    steps: np.ndarray


def check(
    build, *arrays, also=(), dialects=BOTH, dynamic=False, traced=False, edges=True, skip=(), **options
):
    """Compare `build`, a function from Paddle's variables to a list of them, in each dialect.

    `also` has the inputs of further runs. Sizes that differ between runs are saved as dynamic, and
    with `dynamic` all are. With `traced`, `build` gives a layer or function for `paddle.jit.save`.
    Each kind of edge that is not in `skip` is compared too. Gives the last conversion.
    """
    feeds, dialects = [arrays, *also], [dialects] if isinstance(dialects, str) else dialects
    declarations = _declarations(feeds, dynamic)
    variants = variants_of(list(map(_plain, arrays)), [True] * len(arrays), skip) if edges else []
    valued = [_with_sound_indices(variant, arrays) for variant in variants if variant.kind != "empty"]
    for dialect in dialects:
        result = _compare(build, declarations, feeds, valued, dialect, traced, options)
    for variant in (variant for variant in variants if variant.kind == "empty"):
        # A second model, whose batch is dynamic. Not every test's can be built so.
        with contextlib.suppress(FrameworkError):
            batched = _declarations([*feeds, _like(arrays, variant.inputs)], dynamic)
            _compare(build, batched, feeds[:1], [variant], dialects[-1], traced, options)
    return result


def _with_sound_indices(variant, arrays):
    """Beside floats, integers are indices, and many kernels would follow a huge one out of their memory."""
    reals = {k for k in variant.changed if variant.inputs[k].dtype.kind == "f"} or variant.changed
    inputs = [x if k in reals else _plain(arrays[k]) for k, x in enumerate(variant.inputs)]
    return variant._replace(inputs=inputs, changed=frozenset(reals))


def _compare(build, declarations, feeds, variants, dialect, traced, options):
    from tests.kit.compare import assert_converts

    with tempfile.TemporaryDirectory() as folder:
        model, outputs, answers_on_edges = _saved(
            build, declarations, feeds, variants, Path(folder), dialect, traced
        )
        runs = [(list(map(_plain, feed)), output) for feed, output in zip(feeds, outputs, strict=True)]
        try:
            return assert_converts(model, runs, edges=answers_on_edges, **options)
        except Exception as error:
            add_note(error, f"in the {dialect} dialect, with the inputs {declarations}")
            raise


def save(build, feeds, folder, dialect, dynamic=False, traced=False):
    """The saved model, and Paddle's outputs for each feed after loading it again."""
    return _saved(build, _declarations(feeds, dynamic), feeds, [], folder, dialect, traced)[:2]


def _saved(build, declarations, feeds, variants, folder, dialect, traced):
    prefix = str(folder / "model")
    if dialect in OPTIMISED:
        plain = BOTH[OPTIMISED.index(dialect)]
        model, *answers = _saved(build, declarations, feeds, variants, folder, plain, traced)
        return (PADDLE3 if plain == PIR else PADDLE2).call(_optimise, model), *answers
    writer = PADDLE3 if dialect == PIR else PADDLE2
    writer.call(_trace if traced else _build, build, declarations, prefix)
    if dialect in (LEGACY, RESAVED):
        answers = PADDLE2.call(_run, prefix, feeds, variants)
    if dialect in (TRANSLATED, RESAVED):
        prefix = PADDLE3.call(_translate, prefix, str(folder / "translated"))
    if dialect in (PIR, TRANSLATED):
        answers = PADDLE3.call(_run, prefix, feeds, variants)
    return Path(prefix + (".pdmodel" if dialect == LEGACY else ".json")), *answers


def edit(model, change):
    """Apply `change` to a legacy model's ProgramDesc."""

    def apply(content):
        program = paddle.base.proto.framework_pb2.ProgramDesc.FromString(content)
        change(program)
        return program.SerializeToString()

    model.write_bytes(PADDLE2.call(apply, model.read_bytes()))


def run_legacy(model, feed):
    return PADDLE2.call(_run, str(model.with_suffix("")), [feed], [])[0][0]


def raw(op, inputs, outputs="Out", dtype=None, **attrs):
    """Append a legacy operator, for what the Python API hides.

    `outputs` lists slots; "Slot:int32" gives one a type, and "Slot*3" makes it a list.
    """
    block = paddle.static.default_main_program().current_block()
    first = next(iter(inputs.values()), None)
    like = "float32" if first is None else (first[0] if isinstance(first, list) else first).dtype
    made = {}
    for output in outputs.split():
        output, _, kind = output.partition(":")
        slot, _, count = output.partition("*")
        names = [paddle.utils.unique_name.generate(op) for _ in range(int(count or 1))]
        made[slot] = [block.create_var(name=name, dtype=kind or like) for name in names]
    block.append_op(
        type=op, inputs=inputs, outputs=made, attrs=attrs | ({} if dtype is None else {"dtype": dtype})
    )
    results = [variable for variables in made.values() for variable in variables]
    return results[0] if len(results) == 1 else results


def weight(*shape, dtype="float32"):
    """A parameter, which gets seeded values."""
    return paddle.create_parameter(list(shape), dtype)


def is_pir():
    return paddle.__version__.startswith("3")


def _plain(value):
    return value.steps if isinstance(value, Sequence) else value


def _like(feed, arrays):
    return [Sequence(x) if isinstance(old, Sequence) else x for old, x in zip(feed, arrays, strict=True)]


def _declarations(feeds, dynamic):
    for_each_input = zip(*feeds, strict=True)
    return [_declaration(f"x{index}", values, dynamic) for index, values in enumerate(for_each_input)]


def _declaration(name, values, dynamic):
    arrays, is_sequence = list(map(_plain, values)), isinstance(values[0], Sequence)
    sizes = zip(*(array.shape for array in arrays), strict=True)
    shape = [-1 if dynamic or len(set(size)) > 1 else size[0] for size in sizes]
    return name, [-1, *shape[1:]] if is_sequence else shape, arrays[0].dtype.name, int(is_sequence)


def _seeded(index, name, array):
    """Values in place of initial ones, whose zero biases and unit scales would hide mistakes."""
    is_variance = name.startswith("batch_norm") and name.endswith("w_2")
    values = np.random.RandomState(index).uniform(-0.6, 0.6, array.shape)
    return (abs(values) + 0.3 if is_variance else values).astype(array.dtype)


def _flat(outputs):
    return [leaf for x in outputs for leaf in _flat(x)] if isinstance(outputs, list | tuple) else [outputs]


def _build(build, declarations, prefix):
    static = paddle.static
    paddle.enable_static()
    executor, main, startup = static.Executor(paddle.CPUPlace()), static.Program(), static.Program()
    with (
        static.scope_guard(static.Scope()),
        paddle.utils.unique_name.guard(),
        static.program_guard(main, startup),
    ):
        inputs = [static.data(*declaration) for declaration in declarations]
        outputs = _flat(build(*inputs))
        executor.run(startup)
        for index, parameter in enumerate(main.global_block().all_parameters()):
            tensor = static.global_scope().find_var(parameter.name).get_tensor()
            if np.array(tensor).dtype.kind == "f":
                tensor.set(_seeded(index, parameter.name, np.array(tensor)), paddle.CPUPlace())
        # Paddle 3 drops a `scale` that is a result.
        results = [paddle.assign(x) if is_pir() else x for x in outputs]
        static.save_inference_model(prefix, inputs, results, executor, program=main, clip_extra=False)


def forget_assignments():
    """Paddle records each `x[i] = y` under its program's address, and only a trace that succeeds erases that.

    A later trace whose program has the same address would be handed the freed values of the first.
    """
    if is_pir():
        from paddle.jit.dy2static.parameter_recorder import _global_inplace_map as record
    else:
        record = paddle.jit.api.ProgramTranslator.get_instance()._inplace_map
    record.params_dict.clear()


def _trace(build, declarations, prefix):
    forget_assignments()
    paddle.disable_static()
    paddle.seed(0)
    made = build()
    if isinstance(made, nn.Layer):
        made.eval()
    specs = [paddle.static.InputSpec(shape, dtype, name) for name, shape, dtype, _ in declarations]
    paddle.jit.save(paddle.jit.to_static(made, specs, full_graph=True), prefix)


def _translate(source, prefix):
    paddle.enable_static()
    with paddle.static.scope_guard(paddle.static.Scope()):
        with paddle.pir_utils.OldIrGuard():
            old_executor = paddle.static.Executor(paddle.CPUPlace())
            legacy, _, _ = paddle.static.load_inference_model(source, old_executor)
        program = paddle.pir.translate_to_pir(legacy.desc)
        paddle.base.core.serialize_pir_program(program, prefix + ".json")
    if (weights := Path(source + ".pdiparams")).exists():
        weights.rename(prefix + ".pdiparams")
    return prefix


def _optimise(model):
    from paddle import inference

    config = inference.Config(str(model), str(model.with_suffix(".pdiparams")))
    config.disable_glog_info()
    config.enable_mkldnn()
    config.enable_save_optim_model(True)
    config.set_optim_cache_dir(str(model.parent / "optimised"))
    inference.create_predictor(config)
    return model.parent / "optimised" / f"_optimized{model.suffix}"


def _run(prefix, feeds, variants):
    """Consecutive runs of one loaded model, so that a parameter which it updates carries over."""
    paddle.enable_static()
    paddle.disable_signal_handler()  # after a kernel has damaged the heap, it can hang in place of crashing
    place = paddle.CPUPlace()

    def run(feed, program, fetches):
        values = {
            f"x{index}": paddle.base.create_lod_tensor(x.steps, [[len(x.steps)]], place)
            if isinstance(x, Sequence)
            else x
            for index, x in enumerate(feed)
        }
        executor = paddle.static.Executor(place)  # one that is used again has freed its tensor arrays
        outputs = executor.run(program, feed=values, fetch_list=fetches, return_numpy=False)
        return [np.array(output) for output in outputs]

    def run_edge(arrays):
        """One operator's refusal must not hide what the others make of an edge."""
        feed = _like(feeds[0], arrays)
        with contextlib.suppress(Exception):
            return run(feed, program, fetches)
        outputs = [None] * len(fetches)
        for index in range(len(fetches)):
            part = _pruned(program, fetches, index)
            with contextlib.suppress(Exception):
                (outputs[index],) = run(feed, *part)
        return outputs

    with paddle.static.scope_guard(paddle.static.Scope()):
        program, _, fetches = paddle.static.load_inference_model(prefix, paddle.static.Executor(place))
        return [run(feed, program, fetches) for feed in feeds], answered(variants, run_edge)


def _pruned(program, fetches, index):
    """A program for one of the outputs, and its list of fetches."""
    if not is_pir():
        return program._prune([fetches[index]]), [fetches[index].name]
    copies = paddle.pir.IrMapping()
    part, result = program.clone(copies), copies.look_up(fetches[index])
    paddle.static.pir_io.pir_prune_with_input(part, [], [result])
    return part, [result]
