"""The functions of paddle2onnx 2."""

import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onnxport.base.options import PathLike
from onnxport.compat._paddle import run
from onnxport.compat._shared import pass_on

__all__ = ["dygraph2onnx", "export"]

_SAVE_CONFIGS = (
    "output_spec",
    "with_hook",
    "combine_params",
    "clip_extra",
    "skip_forward",
    "input_names_after_prune",
)


def export(
    model_filename: PathLike,
    params_filename: PathLike | None,
    save_file: PathLike | None = None,
    opset_version: int = 7,
    auto_upgrade_opset: bool = True,
    dist_prim_all: bool = False,
    verbose: bool = False,
    enable_onnx_checker: bool = True,
    enable_experimental_op: bool = True,
    enable_optimize: bool = True,
    custom_op_info: Mapping[str, str] | None = None,
    deploy_backend: str = "onnxruntime",
    calibration_file: str = "",
    external_file: str = "",
    export_fp16_model: bool = False,
    optimize_tool: str | None = "polygraphy",
    *,
    strict: bool = True,
) -> bytes | None:
    """Gives the model's bytes if there is no `save_file`."""
    idle = {
        "dist_prim_all": dist_prim_all,
        "calibration_file": calibration_file,
        "external_file": external_file,
    }
    pass_on([f"{name} has no effect here" for name, value in idle.items() if value])
    result = run(
        Path(model_filename),
        save_file,
        opset=opset_version,
        may_rise=auto_upgrade_opset,
        backend=deploy_backend,
        custom_ops=custom_op_info or {},
        output_names=None,
        weights=Path(params_filename) if params_filename else None,
        optimize=enable_optimize,
        fp16=export_fp16_model,
        strict=strict,
    )
    pass_on(result.warnings)
    return bytes(result.model.SerializeToString()) if save_file is None else None


def dygraph2onnx(
    layer: Any, save_file: PathLike | None, input_spec: Any = None, opset_version: int = 9, **configs: Any
) -> bytes | None:
    """`configs` are for `paddle.jit.save` or for `export`."""
    saving = {name: configs.pop(name) for name in _SAVE_CONFIGS if name in configs}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        sys.modules["paddle"].jit.save(layer, str(Path(folder, "model")), input_spec, **saving)
        return export(folder, None, save_file, opset_version, **configs)
