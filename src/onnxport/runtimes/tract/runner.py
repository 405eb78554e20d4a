"""Runs models in tract. See serve.py."""

import functools
from importlib import metadata
from typing import Any

import tract

VERSION = metadata.version("tract")


def load(path: str) -> Any:
    @functools.lru_cache(1)
    def planned(facts: tuple[tuple[str, str], ...]) -> tuple[Any, list[str]]:
        """tract plans for given shapes."""
        model = tract.onnx().load(path)
        names = [model.input_name(index) for index in range(model.input_count())]
        for index, name in enumerate(names):
            model.set_input_fact(index, dict(facts)[name])
        for index in range(model.output_count()):
            model.set_output_fact(index, None)
        return model.into_model().into_runnable(), names

    def run(inputs: dict[str, Any], _: list[str]) -> Any:
        plan, names = planned(tuple((name, _fact(x)) for name, x in inputs.items()))
        return [y.to_numpy() for y in plan.run([inputs[name] for name in names])]

    return run


def _fact(x: Any) -> str:
    kind = "bool" if x.dtype == bool else f"{x.dtype.kind}{8 * x.dtype.itemsize}"
    return ",".join([*map(str, x.shape), kind])
