"""Write the table of TFLite's flatbuffer slots, defaults and enums, from the installed LiteRT."""

import ast
import inspect
import json
import re
from pathlib import Path

from ai_edge_litert import schema_py_generated as schema

TARGET = Path(__file__).parent.parent / "src/onnxport/formats/tflite/schema.json"
SCALARS = {
    "Bool": "?",
    "Int8": "b",
    "Uint8": "B",
    "Uint16": "H",
    "Int32": "i",
    "Uint32": "I",
    "Int64": "q",
    "Uint64": "Q",
    "Float32": "f",
}


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z0-9])(?=[A-Z][a-z])", "_", name).lower()


def describe(getter: str) -> list:
    """The slot, kind and default of a field, from the source of the method that reads it."""
    slot = (int(re.search(r"Offset\((\d+)\)\)", getter)[1]) - 4) // 2
    if scalar := re.search(r"\.Get\(flatbuffers.number_types.(\w+)Flags", getter):
        kind = SCALARS[scalar[1]]
    elif ".String(" in getter:
        kind = "string"
    else:
        kind = "union" if ".Union(" in getter else re.search(r"obj = (\w+)\(\)", getter)[1]
    if ".Vector(" in getter:
        return [slot, f"[{kind}]", None]
    return [slot, kind, ast.literal_eval(getter.split()[-1])]


def render() -> str:
    tables, enums = {}, {}
    for name, body in re.findall(
        r"^class (\w+)\(object\):\n((?:\n| .*\n)*)", inspect.getsource(schema), re.M
    ):
        if hasattr(schema, f"{name}T"):
            getters = dict(re.findall(r"    def (\w+)\(self.*\n((?:        .*\n)+)", body))
            fields = [field[0].upper() + field[1:] for field in vars(getattr(schema, f"{name}T")())]
            if fields:
                tables[name] = {snake_case(field): describe(getters[field]) for field in fields}
        elif members := re.findall(r"^    (\w+) = (\d+)$", body, re.M):
            assert [int(value) for _, value in members] == list(range(len(members)))
            enums[name] = " ".join(member for member, _ in members)

    def rows(entries: dict) -> str:
        return ",\n".join(f"{json.dumps(name)}: {json.dumps(row)}" for name, row in sorted(entries.items()))

    return f'{{"tables": {{\n{rows(tables)}\n}}, "enums": {{\n{rows(enums)}\n}}}}\n'


if __name__ == "__main__":
    TARGET.write_text(render())
