"""What a lowered graph may hold."""

from dataclasses import dataclass

from onnxport.lowering.engine import Engine

PRIMITIVES = frozenset(
    """Add And ArgMax Atan Cast Concat Conv ConvTranspose Cos CumSum Div Equal Erf Exp Expand Floor
    Gather If Less Log Loop MatMul Max Min Mod Mul NonZero Not Pad Pow Range ReduceMax ReduceSum
    Reshape ScatterND Shape Sin Slice Sqrt Sub Tanh TopK Transpose Where""".split()
)


@dataclass(frozen=True)
class Target:
    engine: Engine
    opset: int
    without: frozenset[str] = frozenset()  # must not appear
    primitives: bool = False  # whether whatever can be lowered to PRIMITIVES is
    approximates: bool = False  # whether a narrower type may serve where nothing exact does
