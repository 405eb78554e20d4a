"""Builds TFLite flatbuffers operator by operator, and checks their conversion against LiteRT.

net = Net()
net.out(net.op("ADD", net.input(floats(2, 3)), floats(3), Add={"fusedActivationFunction": RELU}))
net.check()
"""

import contextlib
import os
import pickle
import resource
import signal
from dataclasses import dataclass, field, replace

import numpy as np

import onnxport
from tests.kit import edges
from tests.kit.compare import assert_converts
from tests.kit.remote import Process, module

LITERT = Process()
schema = module("ai_edge_litert.schema_py_generated")
interpreter = module("ai_edge_litert.interpreter")
flatbuffers = module("flatbuffers")

NONE, RELU, RELU_N1_TO_1, RELU6, TANH, SIGN_BIT = range(6)
SAME, VALID = range(2)
# LiteRT's plain kernels, its optimised ones, and its default, which hands what it can to XNNPACK.
REFERENCE, OPTIMISED, XNNPACK = "BUILTIN_REF", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "AUTO"
_VERSIONS = {"BROADCAST_TO": 2}


@dataclass(eq=False)
class Slot:
    """A tensor. `fields` are those of the schema, where a table is a (name, fields) pair."""

    dtype: str
    shape: tuple = ()
    data: bytes = b""
    fields: dict = field(default_factory=dict)


def slot(dtype, shape=(), *, scale=None, zero=0, axis=0, data=b"", **fields):
    if scale is not None:
        scales = np.ravel(scale).astype("float32").tolist()
        zeros = np.resize(zero, len(scales)).tolist()
        fields["quantization"] = (
            "QuantizationParameters",
            {"scale": scales, "zeroPoint": zeros, "quantizedDimension": axis},
        )
    return Slot(dtype, tuple(shape), data, fields)


def const(value, **details):
    """Python's numbers become int32 and float32."""
    array = np.asarray(value)
    if not isinstance(value, np.ndarray | np.generic) and array.dtype.kind in "if":
        array = array.astype(f"{array.dtype.kind}4")
    return slot(_type_name(array), array.shape, data=_stored(array), **details)


def variable(*shape, dtype="float32", **details):
    return slot(dtype, shape, isVariable=True, **details)


def _type_name(array):
    return "string" if array.dtype.kind in "OSU" else array.dtype.name


def _stored(array):
    if _type_name(array) != "string":
        return array.tobytes()
    items = [item.encode() for item in array.flat]
    bounds = np.cumsum([4 * (len(items) + 2), *map(len, items)])
    return np.array([len(items), *bounds], "int32").tobytes() + b"".join(items)


class _Subgraph:
    """What LiteRT's process gets of a `Net`: its data, without the methods that talk to that process."""


class Net:
    """A subgraph. Another `Net` among an operator's options becomes its index."""

    def __init__(self, signature=None):
        self.signature = signature
        self.operators, self.inputs, self.outputs, self.examples = [], [], [], []

    def __reduce__(self):
        return _Subgraph, (), vars(self)

    def input(self, example, *, dynamic=(), **details):
        example = np.asarray(example)
        if dynamic:
            details["shapeSignature"] = [-1 if a in dynamic else n for a, n in enumerate(example.shape)]
        self.inputs.append(slot(_type_name(example), example.shape, **details))
        self.examples.append(example)
        return self.inputs[-1]

    def op(self, name, *operands, to=None, custom=None, version=None, intermediates=(), **options):
        """`to` gives the results, as slots or types; by default one that is like the first operand.

        A keyword names the options' table without its `Options`. `custom` is raw bytes or a flexbuffer.
        """
        operands = [x if x is None or isinstance(x, Slot) else const(x) for x in operands]
        if to is None:
            kept = {key: value for key, value in operands[0].fields.items() if key == "quantization"}
            to = Slot(operands[0].dtype, fields=kept)
        results = [x if isinstance(x, Slot) else Slot(x) for x in (to if isinstance(to, list) else [to])]
        version = version or _VERSIONS.get(name, 1)
        self.operators.append((name, version, operands, results, intermediates, custom, options))
        return results if isinstance(to, list) else results[0]

    def out(self, *results):
        self.outputs += [x for result in results for x in (result if isinstance(result, list) else [result])]
        return self

    def emit(self, name, *operands, **details):
        """An operator whose results are outputs."""
        return self.out(self.op(name, *operands, **details))

    def build(self, *others, **details):
        return LITERT.call(_serialize, [self, *others], **details)

    def check(self, *more_runs, kernels=OPTIMISED, calls=1, skip=(), given=None, **options):
        """Compare on the examples, `calls` times over, and then on each further list of inputs.

        The edge values follow, as `edges.variants` makes them. One operator that refuses an edge would hide
        it from the others, so each is also tried alone.
        """
        result = self._check([self.examples] * calls + list(more_runs), kernels, skip, given, options)
        for net in () if given else self._parts():
            net._check([net.examples], kernels, skip, None, options | {"warns": net._notices(options)})
        return result

    def _check(self, runs, kernels, skip, given, options):
        model, free = self.build(), [-1 in x.fields.get("shapeSignature", ())[:1] for x in self.inputs]
        runs = record(model, runs, kernels)
        earlier = [inputs for inputs, _ in runs] if self._has_state() else []
        variants = answered(model, edges.variants(self.examples, free, skip, given), kernels, earlier)
        # A NaN that one variant left in the state would hide what the next does.
        groups = [[variant] for variant in variants] if earlier else []
        for group in groups or [variants]:
            result = assert_converts(model, runs, edges=group, **options)
        return result

    def _notices(self, options):
        """Those of the whole net that this part of it gives too."""
        return (
            list(onnxport.convert(self.build(), opset=options.get("opset")).warnings)
            if options.get("warns")
            else None
        )

    def _has_state(self):
        operands = (x for operator in self.operators for x in operator[2] if x is not None)
        return any(x.dtype == "resource" or x.fields.get("isVariable") for x in operands)

    def _parts(self):
        """A net, with a dynamic batch, for each kind of operator that reads only inputs and constants."""
        examples, parts = dict(zip(self.inputs, self.examples, strict=False)), {}
        computed = {x for operator in self.operators for x in operator[3]}
        for name, version, operands, results, *rest in self.operators:
            outputs, fed = [y for y in results if y in self.outputs], [x for x in operands if x in examples]
            if name in parts or not (outputs and fed and computed.isdisjoint(operands)):
                continue
            net, freed = Net(), {x: _with_dynamic_batch(x) for x in fed}
            net.inputs, net.examples = list(freed.values()), [examples[x] for x in freed]
            net.operators = [(name, version, [freed.get(x, x) for x in operands], results, *rest)]
            parts[name] = net.out(outputs)
        return parts.values()


def _with_dynamic_batch(x):
    """Integer vectors are left alone, since most are shapes, whose length must be known."""
    if not x.shape or (len(x.shape) == 1 and x.dtype in ("int32", "int64", "uint64") and x.shape[0] <= 5):
        return x
    return replace(x, fields={"shapeSignature": [-1, *x.shape[1:]]} | x.fields)


def answered(model, variants, kernels=OPTIMISED, earlier=()):
    """The variants with LiteRT's outputs, each after the `earlier` calls."""
    return LITERT.call(_answered, model, earlier, variants, kernels)


def _answered(model, earlier, variants, kernels):
    """An element on which LiteRT's sets of kernels disagree has no one answer, and is masked."""

    def run(inputs):
        outputs = [np.ma.array(y, mask=_is_clamped(y)) for y in _apart(model, [*earlier, inputs], kernels)]
        for others in {REFERENCE, OPTIMISED, XNNPACK} - {kernels}:
            with contextlib.suppress(EOFError):
                answers = zip(outputs, _apart(model, [*earlier, inputs], others), strict=True)
                outputs = [np.ma.masked_where(_disagree(y.data, other), y) for y, other in answers]
        return outputs

    return edges.answered(variants, run)


def _is_clamped(y):
    """LiteRT's own kernels give the largest float for an infinity. XNNPACK, where it takes over, does not."""
    return y.dtype == np.float32 and abs(y) == np.finfo(y.dtype).max


def _disagree(a, b):
    if a.shape != b.shape:
        return False
    return ~np.isclose(a, b, 1e-4, 1e-5, equal_nan=True) if a.dtype.kind == "f" else a != b


def _apart(model, runs, kernels):
    """The last run's outputs, or EOFError. LiteRT checks few of its operands, so the process may crash."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            signal.alarm(20)
            resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            with os.fdopen(writing, "wb") as pipe:
                pickle.dump(_invoke(model, runs, kernels, None)[-1], pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        reply = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(reply)


def record(model, runs, kernels=OPTIMISED, signature=None):
    """Each list of inputs with the outputs that LiteRT computes from it, in consecutive calls."""
    return list(zip(runs, LITERT.call(_invoke, model, runs, kernels, signature), strict=True))


def _invoke(model, runs, kernels, signature):
    resolver = getattr(interpreter.OpResolverType, kernels)
    runtime = interpreter.Interpreter(model_content=model, experimental_op_resolver_type=resolver)
    if signature:
        runner = runtime.get_signature_runner(signature)
        return [list(runner(**{f"in{i}": x for i, x in enumerate(run)}).values()) for run in runs]
    results = []
    for run in runs:
        details = list(zip(runtime.get_input_details(), run, strict=True))
        for detail, x in details:
            if tuple(detail["shape"]) != x.shape:
                runtime.resize_tensor_input(detail["index"], x.shape)
        if not results or any(tuple(detail["shape"]) != x.shape for detail, x in details):
            runtime.allocate_tensors()
        for detail, x in details:
            runtime.set_tensor(detail["index"], x)
        runtime.invoke()
        results.append([runtime.get_tensor(detail["index"]) for detail in runtime.get_output_details()])
    return results


def _serialize(nets, edit=None):
    """`edit` may change the model's objects before they are packed."""
    model = schema.ModelT(
        version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()], signatureDefs=[]
    )
    for net in nets:  # it grows as options name further subgraphs
        model.subgraphs.append(_Writer(model, nets).subgraph(net))
    if edit:
        edit(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class _Writer:
    def __init__(self, model, nets):
        self._model, self._nets, self._slots = model, nets, []

    def subgraph(self, net):
        inputs = self._value(net.inputs)
        operators = [self._operator(*operator) for operator in net.operators]
        outputs = self._value(net.outputs)
        tensors = [self._tensor(index, slot) for index, slot in enumerate(self._slots)]
        if net.signature:
            ends = (
                [schema.TensorMapT(f"{side}{i}", index) for i, index in enumerate(indices)]
                for side, indices in (("in", inputs), ("out", outputs))
            )
            self._model.signatureDefs.append(
                schema.SignatureDefT(*ends, net.signature, self._nets.index(net))
            )
        return schema.SubGraphT(tensors, inputs, outputs, operators)

    def _tensor(self, index, slot):
        tensor = self._value(("Tensor", {"name": f"t{index}", **slot.fields}))
        tensor.type, tensor.shape = getattr(schema.TensorType, slot.dtype.upper()), list(slot.shape)
        if slot.data:
            tensor.buffer = len(self._model.buffers)
            self._model.buffers.append(schema.BufferT(np.frombuffer(slot.data, "uint8")))
        return tensor

    def _operator(self, name, version, operands, results, intermediates, custom, options):
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        custom_name = name if code == schema.BuiltinOperator.CUSTOM else None
        self._model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), custom_name, version, code))
        operands = [-1 if x is None else self._value(x) for x in operands]
        operator = schema.OperatorT(len(self._model.operatorCodes) - 1, operands, self._value(results))
        operator.intermediates = self._value(list(intermediates))
        if custom is not None:
            from flatbuffers import flexbuffers

            operator.customOptions = list(custom if isinstance(custom, bytes) else flexbuffers.Dumps(custom))
        for table, fields in options.items():
            union = "" if hasattr(schema.BuiltinOptions, f"{table}Options") else "2"
            tag = getattr(getattr(schema, f"BuiltinOptions{union}"), f"{table}Options")
            setattr(operator, f"builtinOptions{union}Type", tag)
            setattr(operator, f"builtinOptions{union}", self._value((f"{table}Options", fields)))
        return operator

    def _value(self, value):
        if isinstance(value, list):
            return list(map(self._value, value))
        if isinstance(value, tuple):
            table, fields = value
            return getattr(schema, f"{table}T")(**{key: self._value(item) for key, item in fields.items()})
        if isinstance(value, Slot | _Subgraph):
            known = self._slots if isinstance(value, Slot) else self._nets
            if value not in known:
                known.append(value)
            return known.index(value)
        return value
