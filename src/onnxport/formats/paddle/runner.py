"""Runs a Paddle inference model with the plain executor, which fuses nothing."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import paddle

# Operators that would let a model run Python, or reach files.
_REACHING_OUT = {"py_func", "save", "save_combine", "load", "load_combine", "read_file", "run_program"}


class Runner:
    framework = f"Paddle {paddle.__version__}"

    def __init__(self, model: dict[str, Any], inputs: list[str], outputs: list[str]):
        paddle.enable_static()
        has_pir = not paddle.__version__.startswith(("1.", "2."))
        if model["is_pir"] and not has_pir:
            raise ImportError(f"the model needs Paddle 3, and this is {paddle.__version__}")
        if has_pir and not model["is_pir"]:
            self._old_mode = paddle.pir_utils.OldIrGuard()
            self._old_mode.__enter__()
        self._model, self._scope = model, paddle.static.Scope()
        self._executor = paddle.static.Executor(paddle.CPUPlace())
        self._outputs = outputs
        with paddle.static.scope_guard(self._scope):
            self._program = (_Pir if model["is_pir"] else _Legacy)(model, self._executor, inputs, outputs)

    def run(self, calls: list[list[Any]]) -> list[list[Any]]:
        program, results = self._program, []
        for call in calls:
            with paddle.static.scope_guard(self._scope):
                fetched = self._executor.run(
                    program.program, program.feed(call), list(program.fetches.values()), return_numpy=False
                )
            values = {name: np.array(x) for name, x in zip(program.fetches, fetched) if x._is_initialized()}
            results.append([values.get(name) for name in self._outputs])
        return results


def _refuse_reaching_out(kinds: set[str]) -> None:
    for kind in kinds & _REACHING_OUT:
        raise ValueError(f"its operator {kind} would reach outside the model, so it is not run")


class _Legacy:
    """A ProgramDesc, whose tensors are variables with names."""

    def __init__(self, model: dict[str, Any], executor: Any, inputs: list[str], outputs: list[str]):
        self.program = paddle.static.Program.parse_from_string(Path(model["path"]).read_bytes())
        block, kinds = self.program.global_block(), paddle.base.core.VarDesc.VarType
        dense = getattr(kinds, "DENSE_TENSOR", None) or kinds.LOD_TENSOR
        self._inputs = list(map(block.var, inputs))
        self.fetches = {
            name: name for name in outputs if block.has_var(name) and block.var(name).type == dense
        }
        self._cut(block, inputs)
        _refuse_reaching_out({op.type for each in self.program.blocks for op in each.ops})
        for variable in self._inputs:
            variable.desc.set_need_check_feed(False)
        variables = {x.name: x for x in self.program.list_vars() if x.persistable and x.type == dense}
        if weights := model["weights"]:
            first = Path(weights[0])
            is_combined = len(weights) == 1 and first.name not in variables
            depth = 0 if is_combined else next(iter(variables)).count("/")
            stored = list(variables.values())
            paddle.static.load_vars(
                executor,
                str(first.parents[depth]),
                self.program,
                stored,
                None,
                first.name if is_combined else None,
            )

    def _cut(self, block: Any, inputs: list[str]) -> None:
        needed = set(self.fetches)
        for index, op in reversed(list(enumerate(block.ops))):
            written = set(op.output_arg_names)
            if op.type == "feed" or not (written & needed).difference(inputs):
                block._remove_op(index, sync=False)
                continue
            needed.update(op.input_arg_names)
            for name in written.intersection(inputs).difference(op.input_arg_names):
                op._rename_output(name, block.create_var(dtype=block.var(name).dtype).name)
        block._sync_with_cpp()

    def feed(self, call: list[Any]) -> dict[str, Any]:
        """A batch of sequences is fed as one sequence, as the converted model takes it."""
        return {
            x.name: paddle.base.create_lod_tensor(value, [[len(value)]], paddle.CPUPlace())
            if x.desc.lod_level()
            else value
            for x, value in zip(self._inputs, call)
        }


class _Pir:
    """A PIR program, whose values are named `operator.number` after their numbers in the file."""

    def __init__(self, model: dict[str, Any], executor: Any, inputs: list[str], outputs: list[str]):
        self.program = paddle.static.Program()
        paddle.base.core.deserialize_pir_program(model["path"], self.program)
        block = self.program.global_block()
        _refuse_reaching_out(_kinds(block))
        if model["weights"]:
            weights = Path(model["weights"][0])
            paddle.static.load_vars(executor, str(weights.parent), self.program, filename=weights.name)
        values = _named_values(json.loads(Path(model["path"]).read_bytes()), block)
        self._names = [f"fed_{k}" for k in range(len(inputs))]
        with paddle.static.program_guard(self.program):
            for name, tensor in zip(self._names, inputs):
                old = values[tensor]
                shape = [-1] * len(old.shape) if model["is_reshaped"] else old.shape
                values[tensor] = paddle.static.data(name, shape, old.dtype)
                old.replace_all_uses_with(values[tensor])
            # The executor drops a `scale` that is fetched, but not one whose copy is.
            self.fetches = {
                name: paddle.assign(values[name])
                for name in outputs
                if name in values and values[name].is_dense_tensor_type()
            }
        self._drop_unread(block, [*self.fetches.values(), *(values[name] for name in inputs)])

    def _drop_unread(self, block: Any, ends: list[Any]) -> None:
        kept = {value.get_defining_op().id() for value in ends}
        for op in reversed([op for op in block.ops if op.id() not in kept]):
            changes_operand = op.name().endswith("_") or op.name() in ("pd_op.if", "pd_op.while")
            if not changes_operand and all(result.use_empty() for result in op.results()):
                block.remove_op(op)

    def feed(self, call: list[Any]) -> dict[str, Any]:
        return dict(zip(self._names, call))


def _kinds(block: Any) -> set[str]:
    inner = (_kinds(child) for op in block.ops for child in op.blocks())
    return {op.name().partition(".")[2].rstrip("_") for op in block.ops}.union(*inner)


def _named_values(document: Any, block: Any) -> dict[str, Any]:
    stored, values = document["program"]["regions"][0]["blocks"][0]["ops"], {}
    if len(stored) != len(block.ops):
        raise ValueError("Paddle changed the program's operators as it read them")
    for entry, op in zip(stored, block.ops):
        kind = entry["#"].partition(".")[2]
        if entry["#"] == "p":
            values[entry["A"][3]] = op.result(0)
        elif kind in ("data", "feed"):
            values[op.attrs()["name"]] = op.result(0)
        else:
            values.update({f"{kind}.{x['%']}": result for x, result in zip(entry.get("O", ()), op.results())})
    return values
