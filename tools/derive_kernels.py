"""Write the table of onnxruntime's CPU kernels, from the installed onnxruntime.

For an older release's table, run it in a Python that has that release, and give it the path and the
newest opset to list. For any later opset, the last kernels that are listed stand in.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

from onnx import defs
from onnxruntime.capi import _pybind_state

TARGET = Path(__file__).parent.parent / "src/onnxport/runtimes/onnxruntime/kernels.json"
NEWEST_OPSET = 28
OPEN_ENDED = 2**31 - 1


def serves(kernel, version: int) -> bool:
    first, last = kernel.version_range
    return first == version or (last != OPEN_ENDED and first <= version <= last)


def merged(kernels) -> list[dict[str, str]]:
    """Kernels that differ only in their first type variable become one row."""
    rows = defaultdict(set)
    for kernel in kernels:
        constraints = [
            (variable, frozenset(name[7:-1] for name in names if name.startswith("tensor(")))
            for variable, names in sorted(kernel.type_constraints.items())
        ]
        (variable, names), *rest = constraints or [("", frozenset())]
        rows[variable, tuple(rest)] |= names
    return sorted(
        (
            {key: " ".join(sorted(types)) for key, types in [(variable, names), *rest] if key}
            for (variable, rest), names in rows.items()
        ),
        key=str,
    )


def render(newest_opset: int = NEWEST_OPSET) -> str:
    by_op = defaultdict(list)
    for kernel in _pybind_state.get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider" and not kernel.domain:
            by_op[kernel.op_name].append(kernel)
    lines = []
    for op, kernels in sorted(by_op.items()):
        table, previous = {}, None
        opsets = [opset for opset in range(7, newest_opset + 1) if defs.has(op, opset)]
        for version in sorted({defs.get_schema(op, opset).since_version for opset in opsets}):
            rows = merged(kernel for kernel in kernels if serves(kernel, version))
            if rows != previous:
                table[version] = previous = rows
        if table:
            lines.append(f"{json.dumps(op)}: {json.dumps(table)}")
    return "{\n" + ",\n".join(lines) + "\n}\n"


if __name__ == "__main__":
    path, opset = sys.argv[1:] or (TARGET, NEWEST_OPSET)
    Path(path).write_text(render(int(opset)))
