"""How a node is written in an older opset. A spelling is always one node, with the same meaning."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from onnxport.base.errors import OpsetError
from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import FLOAT32, INT64, is_float
from onnxport.graph.families import REDUCTIONS
from onnxport.graph.schemas import Kind, Schema, find_schema, schema_of
from onnxport.graph.window import POOLS, Window
from onnxport.tensor import Tensor, constant
from onnxport.tensor.nodes import Node


class Spelling(NamedTuple):
    op: str
    inputs: Sequence[Tensor | None]
    attrs: Any


class _Draft:
    """A spelling on its way to an opset."""

    def __init__(self, node: Node, opset: int):
        self.node = node
        self.opset = opset
        self.op = node.op
        self.inputs = list(node.inputs)
        self.attrs = dict(node.attrs)

    def require(self, condition: object, what: str) -> None:
        if not condition:
            raise OpsetError(f"opset {self.opset} has no {self.node.op} {what}".rstrip())

    def known(self, index: int) -> Any:
        """An input as plain numbers, for an opset that needs it before the run."""
        value = self.node.input(index)
        self.require(
            value is None or value.is_constant, f"with a computed {schema_of(self.node.op).input(index).name}"
        )
        return None if value is None else value.numpy().tolist()

    def drop(self, *names: str) -> None:
        for name in names:
            self.attrs.pop(name, None)


Respelling: TypeAlias = Callable[[_Draft], None]
_RESPELLINGS: dict[str, list[tuple[int, Respelling]]] = {}
_NEGATIVE_AXES = 11  # the opset that first allowed them
_ALWAYS_WRITTEN = {"Resize": ("coordinate_transformation_mode", "mode", "nearest_mode"), "Split": ("axis",)}
DEFAULT_ACTIVATIONS = {"RNN": ("Tanh",), "GRU": ("Sigmoid", "Tanh"), "LSTM": ("Sigmoid", "Tanh", "Tanh")}


def spell(node: Node, opset: int) -> Spelling:
    """Raises OpsetError if no single node of the opset means the same."""
    findings, key = node.form.findings if node.form else {}, (spell, opset, len(node.inputs))
    if key in findings:
        return Spelling(node.op, node.inputs, findings[key])
    draft = _Draft(node, opset)
    respellings = [respell for version, respell in _RESPELLINGS.get(node.op, ()) if opset < version]
    for respell in respellings:
        respell(draft)
    spelling = _finished(draft)
    reads_operands = respellings or len(spelling.inputs) != len(node.inputs) or opset < _NEGATIVE_AXES
    if not reads_operands:
        findings[key] = spelling.attrs
    return spelling


def _finished(draft: _Draft) -> Spelling:
    node, opset = draft.node, draft.opset
    target = find_schema(draft.op, opset)
    draft.require(target, "")
    assert target is not None
    if target is not schema_of(node.op):
        _fit_signature(draft, target)
    while draft.inputs and draft.inputs[-1] is None:
        draft.inputs.pop()
    attrs = {k: v for k, v in draft.attrs.items() if k not in target.defaults or v != target.defaults[k]}
    # Some runtimes don't know these defaults, and some know them only when they are left out.
    unknown = _ALWAYS_WRITTEN.get(draft.op, ("epsilon", "keepdims"))
    attrs |= {name: draft.attrs[name] for name in unknown if name in draft.attrs}
    if node.op in DEFAULT_ACTIVATIONS and has_usual_activations(node):
        attrs.pop("activations", None)
        if node.input(4) is not None and node.attrs["direction"] == "bidirectional":
            attrs["activations"] = DEFAULT_ACTIVATIONS[node.op] * 2  # else OpenVINO ignores the lengths
    if draft.op in POOLS and isinstance(kernel := attrs["kernel_shape"], tuple):
        attrs.setdefault("strides", (1,) * len(kernel))
    return Spelling(draft.op, draft.inputs, attrs)


def has_usual_activations(node: Node) -> bool:
    usual = DEFAULT_ACTIVATIONS[node.op]
    return tuple(node.attrs.get("activations", usual)) in (usual, usual * 2)


def _fit_signature(draft: _Draft, target: Schema) -> None:
    """Inputs that once were attributes go back; attributes that came later must be at their defaults."""
    pinned = schema_of(draft.node.op)
    for index in range(target.input_counts[-1], len(draft.inputs)):
        name = pinned.input(index).name
        if draft.inputs[index] is not None:
            draft.require(name in target.attribute_kinds, f"with {name}")
            value = np.ravel(draft.known(index)).tolist()
            draft.attrs[name] = _as_attribute(value, target.attribute_kinds[name])
    del draft.inputs[target.input_counts[-1] :]
    for name in sorted(draft.attrs.keys() - target.attribute_kinds.keys()):
        value = draft.attrs.pop(name)
        draft.require(name in pinned.defaults and value == pinned.defaults[name], f"with {name}")
    draft.require(len(draft.node.outputs) < target.output_counts.stop, "with that many outputs")
    if draft.opset < _NEGATIVE_AXES:
        _count_axes_from_front(draft)


def _as_attribute(values: list[Any], kind: int) -> Any:
    return tuple(values) if kind in (Kind.INTS, Kind.FLOATS) else values[0]


def _count_axes_from_front(draft: _Draft) -> None:
    node = draft.node
    for name in draft.attrs.keys() & {"axis", "axes"}:
        axes = np.array(draft.attrs[name])
        if axes.min(initial=0) < 0 and node.op != "OneHot":
            counted = node.output if node.op == "Unsqueeze" else node[0]
            draft.require(counted.dims, "with a negative axis")
            axes %= counted.rank
            draft.attrs[name] = tuple(axes.tolist()) if axes.ndim else int(axes)


def _before(version: int, *ops: str) -> Callable[[Respelling], Respelling]:
    """Register what differs in the opsets before `version`. List an operator's newest change first."""

    def register(respell: Respelling) -> Respelling:
        for op in ops:
            _RESPELLINGS.setdefault(op, []).append((version, respell))
        return respell

    return register


@_before(29, "Gemm")
def _gemm_of_matrices(draft: _Draft) -> None:
    draft.require(draft.node[0].known_rank == 2, "of other than matrices")


@_before(11, "Gemm")
def _gemm_needs_bias(draft: _Draft) -> None:
    if draft.node.input(2) is None:
        draft.inputs.append(constant([0], draft.node[0].dtype))


@_before(29, "ScatterND")
def _scatter_into_slices(draft: _Draft) -> None:
    indices = draft.node[1].dims
    draft.require(indices is None or indices[-1:] != (0,), "of whole tensors")


@_before(29, "HammingWindow")
def _hamming_window(draft: _Draft) -> None:
    coefficients = [draft.attrs.pop("alpha"), draft.attrs.pop("beta")]
    draft.require(np.allclose(coefficients, [25 / 46, 21 / 46], 1e-6, 0), "with these coefficients")


@_before(8, "Max", "Mean", "Min", "Sum")
def _of_one_shape(draft: _Draft) -> None:
    draft.require(len({x.dims for x in draft.node.dependencies}) == 1, "that broadcasts")


@_before(28, "Mod")
def _mod(draft: _Draft) -> None:
    draft.require(draft.attrs["fmod"] or not is_float(draft.node[0].dtype), "that floors floats")


@_before(21, "QuantizeLinear")
def _quantize_type_from_zero_point(draft: _Draft) -> None:
    result = draft.node.output.dtype
    if draft.attrs.pop("output_dtype") and draft.node.input(2) is None and is_static(draft.node[1].dims):
        draft.inputs.append(constant(np.zeros(draft.node[1].dims, result)))


@_before(13, "QuantizeLinear", "DequantizeLinear")
def _quantize_per_tensor(draft: _Draft) -> None:
    draft.require(draft.node[1].dims == (), "per axis")
    draft.drop("axis")


@_before(21, "GroupNormalization")
def _group_normalization(draft: _Draft) -> None:
    draft.require(False, "with a scale for each channel")


@_before(20, "GridSample")
def _grid_sample(draft: _Draft) -> None:
    draft.require(draft.node[0].known_rank == 4, "of other than images")
    draft.attrs["mode"] = {"linear": "bilinear", "cubic": "bicubic"}.get(draft.attrs["mode"], "nearest")


@_before(20, "DFT")
def _dft(draft: _Draft) -> None:
    axis, dims = draft.known(2), draft.node[0].dims
    axis = -2 if axis is None else axis
    draft.attrs["axis"] = axis % len(dims) if dims else axis
    del draft.inputs[2:]


@_before(19, "Pad")
def _pad_wrap(draft: _Draft) -> None:
    draft.require(draft.attrs["mode"] != "wrap", "that wraps")


@_before(11, "Pad")
def _pad_value(draft: _Draft) -> None:
    if draft.node.input(2) is not None:
        draft.attrs["value"] = value = float(np.ravel(draft.known(2))[0])
        draft.require(np.isnan(value) or np.float32(value).item() == value, "with a float64 value")
        draft.inputs[2] = None


@_before(11, "Clip")
def _clip_bounds(draft: _Draft) -> None:
    # An absent bound used to be the largest finite float, which clips infinities.
    for index, name, absent in ((1, "min", -np.inf), (2, "max", np.inf)):
        bound = draft.known(index)
        draft.attrs[name] = bound = absent if bound is None else float(np.ravel(bound)[0])
        draft.require(np.float32(bound).item() == bound, "with a float64 bound")
    del draft.inputs[1:]


@_before(19, "AveragePool")
@_before(10, "MaxPool")
def _undilated(draft: _Draft) -> None:
    draft.require(not Window.of(draft.node).is_dilated, "with dilations")
    draft.drop("dilations")


@_before(18, "Split")
def _split_evenly(draft: _Draft) -> None:
    if count := draft.attrs.pop("num_outputs", None):
        sizes = [x.dims[draft.attrs["axis"]] for x in draft.node.outputs if x.dims is not None]
        if len(sizes) == count and is_static(tuple(sizes)) and len(set(sizes)) > 1:
            draft.inputs.append(None)
            draft.inputs[1] = constant(sizes, INT64)
            if draft.opset < 13:
                draft.attrs["split"], draft.inputs[1] = tuple(sizes), None


@_before(29, "ScatterND", "ScatterElements")
def _scatter_mean(draft: _Draft) -> None:
    draft.require(draft.attrs["reduction"] != "mean", "with reduction mean")


@_before(18, "ScatterND", "ScatterElements")
def _scatter_extremes(draft: _Draft) -> None:
    draft.require(
        draft.attrs["reduction"] not in ("min", "max"), f"with reduction {draft.attrs['reduction']}"
    )


@_before(11, "ScatterElements")
def _scatter(draft: _Draft) -> None:
    draft.op = "Scatter"


@_before(18, *(REDUCTIONS - {"ReduceSum"}))
@_before(13, "ReduceSum")
def _reduce_axes(draft: _Draft) -> None:
    axes = draft.known(1)
    draft.require(axes or not draft.attrs["noop_with_empty_axes"], "over no axes")
    draft.drop("noop_with_empty_axes")
    if not axes:
        del draft.inputs[1:]


@_before(16, "RoiAlign")
def _roi_align(draft: _Draft) -> None:
    draft.require(
        draft.attrs.pop("coordinate_transformation_mode") == "output_half_pixel", "with half pixels"
    )


@_before(14, "Reshape")
def _reshape(draft: _Draft) -> None:
    # A computed 0 copies the input's size instead; if that differs, the run fails on the count.
    is_empty = any(x.dims is not None and 0 in x.dims for x in (draft.node[0], draft.node.output))
    draft.require(not (draft.attrs.pop("allowzero") and is_empty), "to size 0")


@_before(12, "Pow")
def _pow(draft: _Draft) -> None:
    draft.require(draft.node[0].dtype == draft.node[1].dtype, "of mixed types")


@_before(13, "Softmax", "LogSoftmax", "Hardmax")
def _softmax_over_trailing_axes(draft: _Draft) -> None:
    dims, axis = draft.node[0].dims, draft.attrs["axis"]
    is_last = axis == -1 if dims is None else all(dim == 1 for dim in dims[axis % len(dims) + 1 :])
    draft.require(is_last, "along an inner axis")


@_before(11, "Gather")
def _gather_from_front(draft: _Draft) -> None:
    indices = draft.node[1].known
    draft.require(indices is None or indices.min(initial=0) >= 0, "with negative indices")


@_before(11, "If")
def _branches_agree(draft: _Draft) -> None:
    pairs = zip(draft.attrs["then_branch"].outputs, draft.attrs["else_branch"].outputs, strict=True)
    draft.require(all(a.dims == b.dims for a, b in pairs), "whose branches differ in shape")


@_before(11, "Loop")
def _loop(draft: _Draft) -> None:
    draft.require(len(draft.inputs) > 2, "that carries nothing")


@_before(10, "Slice")
def _unit_steps(draft: _Draft) -> None:
    draft.require(set(draft.known(4) or [1]) == {1}, "with steps")
    del draft.inputs[4:]


@_before(10, "TopK")
def _top_k(draft: _Draft) -> None:
    draft.attrs["k"] = draft.known(1)[0]
    del draft.inputs[1:]


@_before(19, "Resize")
def _resize_symmetric(draft: _Draft) -> None:
    draft.require(
        draft.attrs["coordinate_transformation_mode"] != "half_pixel_symmetric", "with symmetric pixels"
    )


@_before(13, "Resize")
def _resize_without_gaps(draft: _Draft) -> None:
    for index in (1, 2):
        if draft.inputs[index] is None:
            draft.inputs[index] = constant([], FLOAT32)


@_before(11, "Resize")
def _upsample(draft: _Draft) -> None:
    node, attrs = draft.node, draft.attrs
    draft.require(node.input(3) is None, "to given sizes")
    draft.require(attrs["coordinate_transformation_mode"] == "asymmetric", "with these coordinates")
    draft.require(
        attrs["mode"] == "linear" or (attrs["mode"], attrs["nearest_mode"]) == ("nearest", "floor"),
        "in this mode",
    )
    draft.require("axes" not in attrs and not attrs["antialias"] and min(draft.known(2)) >= 1, "that shrinks")
    draft.op = "Resize" if draft.opset == 10 else "Upsample"
    draft.inputs, draft.attrs = [node[0], node[2]], {"mode": attrs["mode"]}
    if draft.opset < 9:
        draft.inputs, draft.attrs["scales"] = [node[0]], tuple(draft.known(2))
