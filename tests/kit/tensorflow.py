"""Builds graphs in real TensorFlow, runs them there, and compares their conversions."""

import numpy as np

from tests.kit import edges
from tests.kit.compare import assert_converts
from tests.kit.remote import Process, module

TENSORFLOW = Process(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")
tf = module("tensorflow")
v1 = module("tensorflow.compat.v1")
raw = tf.raw_ops
EXTENSIONS = "onnxruntime-extensions"


class Fixed(np.ndarray):
    """An input whose shape the graph declares. All others have only their rank declared."""


def fixed(values, dtype=None):
    return np.asarray(values, dtype).view(Fixed)


def texts(*items):
    return np.array(items, object)


def session(graph=None):
    """Without Grappler, so that each operator's own kernel gives the answer."""
    config = v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    return v1.Session(graph=graph, config=config)


def _record(build, runs, shapes, dataflow, variants):
    (v1.disable_control_flow_v2 if dataflow else v1.enable_control_flow_v2)()
    with tf.Graph().as_default() as graph:
        inputs = [
            v1.placeholder(tf.as_dtype(x.dtype), shape, f"x{k}")
            for k, (x, shape) in enumerate(zip(runs[0], shapes, strict=True))
        ]
        results = tf.nest.flatten(build(*inputs), expand_composites=True)
        outputs = [tf.identity(y, f"y{k}") for k, y in enumerate(results)]
        with session() as running:
            running.run([v1.tables_initializer(), v1.global_variables_initializer()])

            def run(arrays):
                copies = map(np.array, arrays)  # some kernels write into what they are fed
                return running.run(outputs, dict(zip(inputs, copies, strict=True)))

            try:
                answers = list(map(run, runs))
            except tf.errors.OpError as error:  # its own text ends in a long trace
                raise RuntimeError(error.message) from None
            variants = edges.answered(variants, run)
    v1.enable_control_flow_v2()
    return graph.as_graph_def().SerializeToString(), answers, variants


def record(build, *arrays, more=(), dataflow=False):
    """A GraphDef of `build(*placeholders)`, and its runs. `dataflow` asks for TensorFlow 1's control flow."""
    return _record_with(build, arrays, more, dataflow, [])[:2]


def _record_with(build, arrays, more, dataflow, variants):
    shapes = [x.shape if isinstance(x, Fixed) else [None] * np.ndim(x) for x in arrays]
    runs = [list(map(np.asarray, run)) for run in (arrays, *more)]
    graph, answers, variants = TENSORFLOW.call(_record, build, runs, shapes, dataflow, variants)
    runs = [(_reals(x), _reals(y)) for x, y in zip(runs, answers, strict=True)]
    return graph, runs, [v._replace(inputs=_reals(v.inputs), outputs=_reals(v.outputs)) for v in variants]


def _reals(arrays):
    return arrays and list(map(_real, arrays))


def _real(array):
    array = np.asarray(array, object if isinstance(array, bytes) else None)
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def check(build, *arrays, more=(), dataflow=False, skip=(), given=None, rewrite=None, **options):
    """Compare `build(*inputs)` with the inputs' sizes unknown and, for a single run, with them fixed.

    `more` holds further runs. The edge values follow, as `edges.variants` makes them. `rewrite` makes the
    model from the GraphDef, for operators that TensorFlow cannot run. Gives the first conversion.
    """
    free = [not isinstance(x, Fixed) for x in arrays]
    variants = edges.variants(list(map(np.asarray, arrays)), free, skip, given)
    graph, runs, variants = _record_with(build, arrays, more, dataflow, variants)
    graph = rewrite(graph) if rewrite else graph
    inputs, outputs = (
        [f"{prefix}{k}" for k in range(len(values))] for prefix, values in zip("xy", runs[0], strict=True)
    )
    options = {"inputs": inputs, "outputs": outputs, "strict": True} | options
    result = assert_converts(graph, runs, edges=variants, **({"warns": _no_inputs(arrays)} | options))
    if not more and any(np.ndim(x) and not isinstance(x, Fixed) for x in arrays):
        shapes = {name: x.shape for name, x in zip(inputs, runs[0][0], strict=True)}
        assert_converts(
            graph, runs, edges=[v for v in variants if v.kind != "empty"], shapes=shapes, **options
        )
    return result


def _no_inputs(arrays):
    return None if arrays else "took nothing as inputs"


class Call:
    """One raw operator. Arrays among its arguments become inputs; all else is constant."""

    def __init__(self, op, keep=None, options=None, **arguments):
        self.op, self.keep, self.options, self.arguments = op, keep, options or {}, arguments

    def __repr__(self):
        return self.op

    def check(self):
        op, keep, arguments = self.op, self.keep, self.arguments

        values = [v for value in arguments.values() for v in (value if isinstance(value, list) else [value])]
        arguments = {name: _without_inputs(value) for name, value in arguments.items()}

        def build(*inputs):
            remaining = iter(inputs)

            def bound(value):
                return (
                    list(map(bound, value))
                    if isinstance(value, list)
                    else next(remaining)
                    if value is ...
                    else value
                )

            results = tf.nest.flatten(getattr(raw, op)(**{name: bound(v) for name, v in arguments.items()}))
            return results[:keep]

        return check(build, *filter(_is_input, values), **self.options)


def _is_input(value):
    return isinstance(value, np.ndarray | np.generic)


def _without_inputs(value):
    if isinstance(value, list):
        return [... if _is_input(item) else item for item in value]
    return ... if _is_input(value) else value


def _export(make, folder, runs):
    root, function = make()
    specs = [
        tf.TensorSpec([None] * x.ndim if x.ndim < 2 else [None, *x.shape[1:]], x.dtype, name)
        for name, x in runs[0].items()
    ]
    signature = tf.function(function).get_concrete_function(*specs)
    tf.saved_model.save(root, folder, signature)
    loaded = tf.saved_model.load(folder)
    serve = loaded.signatures["serving_default"]
    return [
        {key: y.numpy() for key, y in serve(**{k: tf.constant(x) for k, x in run.items()}).items()}
        for run in runs
    ]


def export(make, folder, *runs):
    """Save the object and the function that `make()` gives. Gives the runs with their answers."""
    return list(zip(runs, TENSORFLOW.call(_export, make, str(folder), runs), strict=True))
