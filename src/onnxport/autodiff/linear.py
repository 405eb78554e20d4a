"""Gradients of matrix products, determinants and resizing."""

from onnxport import ops
from onnxport.autodiff.table import differentiates, unbroadcast
from onnxport.graph.dtypes import BOOL
from onnxport.graph.nodes import Attributes
from onnxport.tensor import Tensor, arange, cond, op, stack, vector
from onnxport.tensor.nodes import Node
from onnxport.tensor.simplify import is_all


@differentiates("MatMul")
def matmul(g: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
    left, right = (a.unsqueeze(0) if a.rank == 1 else a), (b.unsqueeze(1) if b.rank == 1 else b)
    g = g.reshape((left @ right).shape)
    if right.rank == 2:
        # One product over all the rows, rather than one for each batch and their sum.
        return [g @ right.T, left.flatten(0, -2).T @ g.flatten(0, -2)]
    by_left, by_right = g @ right.mT, left.mT @ g
    return [unbroadcast(by_left, left, by_left), unbroadcast(by_right, right, by_right)]


@differentiates("Det")
def determinant(g: Tensor, a: Tensor, *, y: Tensor) -> Tensor:
    """The cofactors. A singular matrix has no inverse to give them, so then each is a determinant."""

    def one_by_one() -> list[Tensor]:
        is_one = ops.eye(a.shape[-1], dtype=BOOL)
        # Cofactor (i, j) is the determinant with row i replaced by row j of the identity.
        units = op.CastLike(is_one, a)[:, None]
        return [op.Det(ops.where(is_one[:, None, :, None], units, a[..., None, None, :, :]))]

    (cofactors,) = cond((y == 0).any(), one_by_one, lambda: [y[..., None, None] * ops.inv(a).mT])
    return g[..., None, None] * cofactors


@differentiates("Resize")
def resize(g: Tensor, x: Tensor, *_: Tensor | None, y: Tensor, node: Node) -> Tensor | None:
    """Along each axis it is a matrix, which resizing the identity in the same way reveals."""
    attrs, scales = node.attrs, node.input(2) if node.input(3) is None else None
    if scales is None and attrs["keep_aspect_ratio_policy"] != "stretch":
        return None  # each axis depends on the others, which only the decomposition follows
    axes = [x.axis(axis) for axis in attrs.get("axes", range(x.rank))]
    roi = node[1].reshape(2, -1) if attrs["coordinate_transformation_mode"] == "tf_crop_and_resize" else None
    same: Attributes = {**attrs, "axes": None, "extrapolation_value": 0.0}
    for index, axis in enumerate(axes):
        is_kept = x.ranked_dims[axis] == y.ranked_dims[axis]
        if is_kept and roi is None and (scales is None or is_all(scales[index], 1)):
            continue
        positions = arange(x.shape[axis])
        identity = op.CastLike(positions[:, None] == positions, x)
        window = None if roi is None else stack([0, roi[0, index], 1, roi[1, index]])
        if scales is None:
            matrix = op.Resize(identity, window, None, vector([x.shape[axis], y.shape[axis]]), **same)
        else:
            matrix = op.Resize(identity, window, stack([1, scales[index]]), **same)
        g = (g.moveaxis(axis, -1) @ matrix.T).moveaxis(-1, axis)
    return g
