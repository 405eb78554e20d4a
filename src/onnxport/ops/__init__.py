"""The operations that frameworks share, written once, with numpy's names and meaning.

A rule is then an operator's spelling, and whatever its framework does differently.
"""

from onnxport.ops.arithmetic import (
    arctan2,
    copysign,
    divide,
    floor_divide,
    fmax,
    fmin,
    fmod,
    heaviside,
    hypot,
    left_shift,
    log2,
    log10,
    logaddexp,
    remainder,
    right_shift,
    rsqrt,
    square,
)
from onnxport.ops.classification import isclose, isfinite, isinf, isnan, nan_to_num, signbit
from onnxport.ops.extremes import amax, amin
from onnxport.ops.movement import roll
from onnxport.ops.random import random_mask, random_normal, random_uniform
from onnxport.ops.rounding import ceil, floor, rint, trunc
from onnxport.ops.sorting import nanargmax, nanargmin, top_k
from onnxport.tensor import clip, maximum, minimum, where

__all__ = [
    "amax",
    "amin",
    "arctan2",
    "ceil",
    "clip",
    "copysign",
    "divide",
    "floor",
    "floor_divide",
    "fmax",
    "fmin",
    "fmod",
    "heaviside",
    "hypot",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "left_shift",
    "log2",
    "log10",
    "logaddexp",
    "maximum",
    "minimum",
    "nan_to_num",
    "nanargmax",
    "nanargmin",
    "random_mask",
    "random_normal",
    "random_uniform",
    "remainder",
    "right_shift",
    "rint",
    "roll",
    "rsqrt",
    "signbit",
    "square",
    "top_k",
    "trunc",
    "where",
]
