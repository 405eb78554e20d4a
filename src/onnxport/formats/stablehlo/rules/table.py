"""The table that every StableHLO rule is entered in, and the families that are treated alike."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from onnxport.base.errors import InvalidModelError
from onnxport.formats.stablehlo.module import CAST
from onnxport.formats.stablehlo.vhlo import DOT_ALGORITHM
from onnxport.ops.complex import Complex
from onnxport.tensor import Tensor
from onnxport.translation.registry import Function, RuleSet
from onnxport.translation.source import Body

Number: TypeAlias = Tensor | Complex
Regions: TypeAlias = Sequence[Body]


def _named(stems: str) -> frozenset[str]:
    return frozenset(f"stablehlo.{stem}" for stem in stems.split())


# They give their operands as they are, having only told a compiler where to put them.
PASSING = _named("optimization_barrier") | {
    "LayoutConstraint",
    "Sharding",
    "annotate_device_placement",
    CAST,
    "sdy.reshard",
    "sdy.sharding_constraint",
}
# They give no tensor. An assertion checks that the inputs have the shapes that the module declares.
TOKENS = _named("after_all create_token") | {"shape_assertion"}
WITH_SCALAR_REGIONS = _named(
    "dynamic_approx_top_k dynamic_reduce_window map reduce reduce_window scatter select_and_scatter sort"
) | {"ApproxTopK"}
ELEMENTWISE: set[str] = set()
# They only move elements, and so act on each part of a complex number, and on quantized ones as stored.
MOVING: set[str] = set()
TAKING_COMPLEX: set[str] = set()

RULES = RuleSet(
    "stablehlo",
    # Promises to a compiler, and its freedom to be less precise.
    harmless=frozenset(
        f"""
        algorithm indices_are_sorted is_stable known_expanding_dimensions known_nonexpanding_dimensions
        precision_config result_accuracy result_layout source_layout xla_shape {DOT_ALGORITHM}
        """.split()
    ),
    resolved=PASSING | TOKENS | _named("composite constant get_tuple_element tuple") | {"func.call"},
)
rule = RULES.rule


def rule_in(*families: set[str], op: str, ignore: Sequence[str] = ()) -> Callable[[Function], Function]:
    """Register a rule, and its operators, with spaces between, as members of these families."""
    for family in families:
        family.update(op.split())
    return rule(*op.split(), ignore=ignore)


def elementwise(dialect: str, table: Mapping[str, Callable[..., Any]]) -> None:
    for stem, function in table.items():
        rule_in(ELEMENTWISE, op=f"{dialect}.{stem}")(function)


def unary(function: Callable[[Tensor], Any]) -> Callable[[Tensor], Any]:
    """With a signature, by which the number of operands is checked."""

    def apply(x: Tensor) -> Any:
        return function(x)

    return apply


def binary(function: Callable[[Tensor, Tensor], Any]) -> Callable[[Tensor, Tensor], Any]:
    def apply(x: Tensor, y: Tensor) -> Any:
        return function(x, y)

    return apply


def require(holds: bool, what: str) -> None:
    """One of the constraints that StableHLO's specification puts on an operator."""
    if not holds:
        raise InvalidModelError(what)


def other_axes(rank: int, *listed: Sequence[int]) -> list[int]:
    """The axes that are in none of the lists, which must name no axis twice."""
    axes = [axis for group in listed for axis in group]
    require(
        len(set(axes)) == len(axes) and all(0 <= axis < rank for axis in axes),
        f"{axes} are not distinct axes of {rank}",
    )
    return [axis for axis in range(rank) if axis not in axes]


def for_each_axis(values: Sequence[Any], rank: int, default: int | None = None) -> list[Any]:
    """An attribute that is left out has the default for every axis."""
    require(
        len(values) == rank or (not values and default is not None),
        f"it needs {rank} values, not {len(values)}",
    )
    return list(values) or [default] * rank
