"""Layers that have no built-in rule: which of the user's rules serves each, and what that is given."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from onnxport.base.diagnostics import notify, warn
from onnxport.formats.keras.bytecode import term_of
from onnxport.formats.keras.config import Layer
from onnxport.formats.keras.rules import RULES
from onnxport.translation.options import ReadOptions
from onnxport.translation.registry import Rule, marked_for

MASK_RULE = "{}.compute_mask"
_LAMBDA_CODE = "function function_type module output_shape output_shape_type output_shape_module mask".split()


class Rules:
    """Those of the user, and the built-in ones that are written in the same way."""

    def __init__(self, options: ReadOptions):
        self._rules: Mapping[str, Rule] = RULES.rules | marked_for(RULES.format, options.rules)
        self._passed_on = options.custom_ops

    def get(self, op: str) -> Rule | None:
        return self._rules.get(op)

    def op_of(self, layer: Layer) -> str:
        """A registered class goes by either of its names, of which each kind of file shows one first."""
        if not layer.is_custom or layer.kind in RULES.rules:
            return layer.kind
        plain = layer.kind if layer.class_name in RULES.rules else layer.class_name
        names = [x for x in (layer.registered_name, layer.kind) if x and x not in RULES.rules]
        return next((x for x in names if x in self._rules or x in self._passed_on), plain)

    def as_plain(self, layer: Layer) -> Layer | None:
        """A Lambda that needs no rule, unless the user has given one."""
        if layer.kind != "Lambda" or "Lambda" in (*self._rules, *self._passed_on):
            return None
        term = (
            None
            if layer.config.get("arguments") or layer.config.get("mask")
            else term_of(layer.config.get("function"))
        )
        return None if term is None else replace(layer, own_kind="PlainLambda", config={"term": term})

    def reads_mask(self, op: str, name: str) -> bool:
        """Where one reaches the layer. With no rule it is shown in the start of one."""
        rule = self.get(op)
        if rule is not None and not rule.heeds("mask") and self.get(MASK_RULE.format(op)) is None:
            warn(
                f"a mask reaches {name!r}, whose code may use it or pass it on, but it can only end there; "
                "let the rule take `mask`, or list that in `ignore`"
            )
        return rule.takes("mask") if rule else op not in self._passed_on


def explain_order(layer: Layer) -> None:
    if layer.has_unnamed_parts:
        notify(
            f"the file does not name the layers inside {layer.name!r}, so its rule gets their weights in "
            "the order of the attributes that hold them, which may not be the order from an .h5 file"
        )


def settings_of(layer: Layer, name: str) -> dict[str, Any]:
    if layer.class_name != "Lambda":
        is_function = layer.kind.startswith("tf.")
        return {key: value for key, value in layer.config.items() if key != "function" or not is_function}
    if layer.config.get("mask") is not None:
        warn(f"the mask that {name!r} computes is Python code, and can only be left out")
    settings = {key: value for key, value in layer.config.items() if key not in _LAMBDA_CODE}
    # Only its name tells one Lambda from another.
    return {**(settings.pop("arguments", None) or {}), **settings, "name": layer.name}
