"""Write the table of ONNX's operator signatures, from the installed onnx, which must be the newest."""

import json
from collections import defaultdict
from pathlib import Path

from onnx import defs, helper

from onnxport.graph.protos import attribute_value
from onnxport.graph.schemas import OPSET

TARGET = Path(__file__).parent.parent / "src/onnxport/graph/schemas.json"


class TypeSets(dict):
    """A few dozen sets serve every operator, so each is listed once, under a number."""

    def __missing__(self, types: str) -> str:
        return self.setdefault(types, f"#{len(self) + 1}")


def parameter(formal, type_sets: TypeSets) -> list[str]:
    is_mixed = formal.option.name == "Variadic" and not formal.is_homogeneous
    marks = [] if formal.option.name == "Single" else [formal.option.name.lower()]
    types = type_sets[" ".join(sorted(formal.types))]
    return [formal.name, formal.type_str, types, *marks, *["mixed"] * is_mixed]


def facts(schema, type_sets: TypeSets) -> dict:
    attributes = dict(sorted(schema.attributes.items()))
    return {
        "inputs": [parameter(formal, type_sets) for formal in schema.inputs],
        "outputs": [parameter(formal, type_sets) for formal in schema.outputs],
        "counts": [schema.min_input, schema.max_input, schema.min_output, schema.max_output],
        "kinds": {name: int(x.type) for name, x in attributes.items()},
        "defaults": {
            name: attribute_value(x.default_value) for name, x in attributes.items() if x.default_value.type
        },
        "required": [name for name, x in attributes.items() if x.required],
        "deprecated": schema.deprecated,
    }


def history(schemas, type_sets: TypeSets) -> dict:
    """Each version lists only the facts that it changed, and the first only those that are not empty."""
    versions, previous = {}, {}
    for schema in sorted(schemas, key=lambda schema: schema.since_version):
        current = facts(schema, type_sets)
        spelt = {key: repr(value or None) for key, value in current.items()}  # as 2 is not 2.0
        changed = (key for key in current if spelt[key] != previous.get(key, "None"))
        versions[schema.since_version], previous = {key: current[key] for key in changed}, spelt
    return versions


def render() -> str:
    assert defs.onnx_opset_version() >= OPSET
    by_op, type_sets = defaultdict(list), TypeSets()
    for schema in defs.get_all_schemas_with_history():
        if not schema.domain and schema.since_version <= OPSET:
            by_op[schema.name].append(schema)
    table = {op: history(schemas, type_sets) for op, schemas in sorted(by_op.items())}
    table |= {number: types for types, number in type_sets.items()}
    table["#releases"] = {
        opset: next(release for release, _, newest, *_ in helper.VERSION_TABLE if newest >= opset)
        for opset in range(1, OPSET + 1)
    }
    lines = (f'"{key}": {json.dumps(value, separators=(",", ":"))}' for key, value in table.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


if __name__ == "__main__":
    TARGET.write_text(render())
