"""Builds an operator that is given in the signature, and with the meaning, of any opset."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.graph.dtypes import BOOL, FLOAT32, INT64, STRING, from_onnx_name, to_onnx
from onnxport.graph.schemas import find_schema, schema_at, schema_of
from onnxport.tensor import Operand, Tensor, as_tensor, constant, full_like, op
from onnxport.tensor.subgraphs import CONTROL_FLOW


@dataclass
class _Call:
    op: str
    inputs: list[Any]
    attrs: dict[str, Any]
    count: int

    def build(self) -> tuple[Tensor, ...]:
        """Attributes that have since become inputs take their places among them."""
        inputs, attrs = list(self.inputs), dict(self.attrs)
        schema = schema_of(self.op)
        for index, formal in enumerate(schema.inputs if attrs else ()):
            if formal.name in attrs and formal.name not in schema.attribute_kinds:
                inputs += [None] * (index + 1 - len(inputs))
                inputs[index] = attrs.pop(formal.name)
        results: tuple[Tensor, ...] = op.call(self.op, *inputs, outputs=self.count, **attrs)
        return results


# Changes a call into the next version's form, or gives its results if that takes several nodes.
Upgrade: TypeAlias = Callable[[_Call], Sequence[Tensor] | None]
_UPGRADES: dict[str, list[tuple[int, Upgrade]]] = {}
_OBSOLETE = ("consumed_inputs", "is_test", "output_sequence")


def apply_at(
    name: str, opset: int, inputs: Sequence[Operand | None], attrs: Mapping[str, Any], count: int = 1
) -> tuple[Tensor, ...]:
    """An attribute that is a graph is given as a function from its inputs to its outputs."""
    if (schema := schema_at(name, opset)) is None:
        raise UnsupportedError(f"opset {opset} has no operator {name}")
    if count >= schema.output_counts.stop:
        raise InvalidModelError(f"{name} does not give {count} results")
    if name in CONTROL_FLOW and (unknown := attrs.keys() - schema.attribute_kinds.keys()):
        raise InvalidModelError(f"{name} has no attribute {min(unknown)!r}")
    if name in ("If", "Scan", "SequenceMap") and len(inputs) not in schema.input_counts:
        raise InvalidModelError(f"{name} does not take {len(inputs)} inputs")
    if name in CONTROL_FLOW:
        if name == "Scan" and opset < 9:
            return tuple(CONTROL_FLOW["BatchedScan"](*inputs, **attrs))
        return tuple(CONTROL_FLOW[name](*inputs, **attrs))
    call = _Call(name, list(inputs), {**schema.defaults, **attrs}, count)
    for obsolete in _OBSOLETE:
        call.attrs.pop(obsolete, None)
    for version, upgrade in _UPGRADES.get(name, ()):
        if opset < version and (results := upgrade(call)) is not None:
            return tuple(results[:count])
    return call.build()


def means_the_same_now(name: str, opset: int, attributes: Iterable[str], count: int) -> bool:
    """Whether a node of that opset needs nothing of `apply_at`."""
    then, now = schema_at(name, opset), find_schema(name)
    is_upgraded = any(opset < version for version, _ in _UPGRADES.get(name, ()))
    if then is None or now is None or name in CONTROL_FLOW or is_upgraded:
        return False
    has_same_defaults = then.defaults.items() <= now.defaults.items()
    return (
        has_same_defaults and count < then.output_counts.stop and now.attribute_kinds.keys() >= {*attributes}
    )


def _before(version: int, *ops: str) -> Callable[[Upgrade], Upgrade]:
    """Register what differs in the opsets before `version`. List an operator's oldest change first."""

    def register(upgrade: Upgrade) -> Upgrade:
        for name in ops:
            _UPGRADES.setdefault(name, []).append((version, upgrade))
        return upgrade

    return register


_ALWAYS = 1 << 30


@_before(_ALWAYS, "Constant")
def _constant(call: _Call) -> list[Tensor]:
    ((kind, value),) = call.attrs.items()
    dtype = {"value_float": FLOAT32, "value_int": INT64, "value_string": STRING}.get(kind.removesuffix("s"))
    return [value if isinstance(value, Tensor) else constant(value, dtype)]


@_before(7, "Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor")
def _broadcast_from_axis(call: _Call) -> None:
    axis = call.attrs.pop("axis", None)
    if call.attrs.pop("broadcast") and axis is not None:
        a, b = map(as_tensor, call.inputs)
        call.inputs[1] = b.unsqueeze(range(b.rank, a.rank - a.axis(axis)))


@_before(7, "Gemm")
def _gemm(call: _Call) -> None:
    del call.attrs["broadcast"]


@_before(7, "PRelu")
def _slope_for_each_channel(call: _Call) -> None:
    x, slope = map(as_tensor, call.inputs)
    if slope.rank == 1 and x.rank > 2:
        call.inputs[1] = slope.unsqueeze(range(1, x.rank - 1))


@_before(6, "Cast")
def _type_by_name(call: _Call) -> None:
    call.attrs["to"] = to_onnx(from_onnx_name(call.attrs["to"].lower()))


@_before(4, "Concat")
def _concat(call: _Call) -> None:
    call.attrs.setdefault("axis", 1)


@_before(3, "GRU")
def _misspelt_direction(call: _Call) -> None:
    call.attrs["direction"] = call.attrs["direction"].replace("foward", "forward")


@_before(6, "Tile")
def _tile_one_axis(call: _Call) -> None:
    x, tiles, axis = map(as_tensor, call.inputs)
    repeats = op.Where(np.arange(x.rank) == x.axis(int(axis)), tiles.astype(INT64), 1)
    call.inputs = [x, repeats]


@_before(9, "BatchNormalization")
def _statistics_for_each_position(call: _Call) -> list[Tensor] | None:
    if call.attrs.pop("spatial"):
        return None
    x, scale, bias, mean, variance = map(as_tensor, call.inputs)
    return [(x - mean) / op.Sqrt(variance + call.attrs["epsilon"]) * scale + bias]


@_before(14, "BatchNormalization")
def _training_by_outputs(call: _Call) -> None:
    if call.count > 3:
        raise UnsupportedError("its saved statistics, which only training reads, have no definition")
    call.attrs["training_mode"] = call.count > 1


@_before(12, "Dropout")
def _dropout(call: _Call) -> list[Tensor]:
    x = as_tensor(call.inputs[0])
    return [x, full_like(x, True, BOOL)] if call.count > 1 else [x]


@_before(2, "Pad")
def _paddings(call: _Call) -> None:
    call.attrs["pads"] = call.attrs.pop("paddings")


@_before(11, "Pad")
def _pad_value(call: _Call) -> None:
    call.attrs["constant_value"] = call.attrs.pop("value") or None


@_before(10, "TopK")
def _top_k(call: _Call) -> None:
    call.inputs.append([call.attrs.pop("k")])


@_before(_ALWAYS, "Scatter")
def _scatter(call: _Call) -> None:
    call.op = "ScatterElements"


@_before(7, "Upsample")
def _upsample_image(call: _Call) -> None:
    call.attrs["scales"] = [1.0, 1.0, call.attrs.pop("height_scale"), call.attrs.pop("width_scale")]
    call.attrs["mode"] = call.attrs["mode"].replace("bilinear", "linear")


@_before(_ALWAYS, "Upsample")
@_before(11, "Resize")
def _upsample(call: _Call) -> None:
    x, *scales = call.inputs
    factors = as_tensor(scales[0] if scales else call.attrs.pop("scales"))
    may_shrink = call.op == "Resize" if factors.known is None else factors.known.min(initial=1) < 1
    call.op, call.inputs = "Resize", [x, None, factors]
    call.attrs |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    if call.attrs["mode"] == "nearest" and may_shrink:
        # onnxruntime, which defined this in practice, rounds up on the axes that shrink.
        shrinking: dict[str, Any] = call.attrs | {"nearest_mode": "ceil"}
        call.inputs[0] = op.Resize(x, None, op.Min(factors, 1), **shrinking)
        call.inputs[2] = op.Max(factors, 1)


@_before(_ALWAYS, "Resize")
def _empty_means_absent(call: _Call) -> None:
    call.inputs = [
        None if i and isinstance(x, Tensor) and x.dims == (0,) else x for i, x in enumerate(call.inputs)
    ]
    if call.attrs.get("coordinate_transformation_mode") == "tf_half_pixel_for_nn":
        if (call.attrs["mode"], call.attrs["nearest_mode"]) != ("nearest", "floor"):
            raise UnsupportedError("tf_half_pixel_for_nn is supported only with nearest_mode floor")
        call.attrs |= {"coordinate_transformation_mode": "half_pixel", "nearest_mode": "round_prefer_ceil"}


@_before(13, "Softmax", "LogSoftmax", "Hardmax")
def _over_trailing_axes(call: _Call) -> list[Tensor] | None:
    x, axis = as_tensor(call.inputs[0]), call.attrs["axis"]
    if axis == -1 or (x.dims is not None and all(dim == 1 for dim in x.dims[x.axis(axis) + 1 :])):
        return None
    return [op.call(call.op, op.Flatten(x, axis=axis), axis=1).reshape(op.Shape(x))]


@_before(18, "Split")
def _split_evenly(call: _Call) -> None:
    if "split" not in call.attrs and not any(x is not None for x in call.inputs[1:]):
        call.attrs["num_outputs"] = call.count


@_before(16, "RoiAlign")
def _roi_align(call: _Call) -> None:
    call.attrs["coordinate_transformation_mode"] = "output_half_pixel"


@_before(29, "HammingWindow")
def _hamming_window(call: _Call) -> None:
    call.attrs |= {"alpha": 25 / 46, "beta": 21 / 46}


@_before(_ALWAYS, "STFT")
def _real_signal(call: _Call) -> None:
    """PyTorch leaves out the axis of real and imaginary parts, and onnxruntime lets it."""
    if as_tensor(call.inputs[0]).known_rank == 2:
        call.inputs[0] = as_tensor(call.inputs[0]).unsqueeze(2)


@_before(20, "GridSample")
def _grid_sample(call: _Call) -> None:
    call.attrs["mode"] = call.attrs["mode"].removeprefix("bi")


@_before(21, "GroupNormalization")
def _scale_for_each_group(call: _Call) -> None:
    x, *affine = map(as_tensor, call.inputs)
    width = x.shape[1] // call.attrs["num_groups"]
    call.inputs[1:] = [op.Expand(value.unsqueeze(1), [1, width]).flatten() for value in affine]
