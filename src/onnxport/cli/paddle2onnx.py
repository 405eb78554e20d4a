"""`onnxport paddle2onnx`: the flags of paddle2onnx 1 and 2."""

import ast
from pathlib import Path
from typing import Any

import click

from onnxport._version import __version__
from onnxport.base.errors import UsageError
from onnxport.cli import flags
from onnxport.cli.convert import describe, echo_messages
from onnxport.cli.terminal import echo, reporting_errors
from onnxport.translation.options import ReadOptions

_NEEDLESS = (
    "enable_onnx_checker",
    "enable_verbose",
    "enable_dist_prim_all",
    "optimize_tool",
    "enable_dev_version",
    "save_calibration_file",
    "external_filename",
)
# A script that passes one of these was written for paddle2onnx 1, which keeps the model's output names.
_ONLY_IN_1 = (
    "input_shape_dict",
    "output_names",
    "deploy_backend",
    "enable_dev_version",
    "enable_paddle_fallback",
    "enable_optimization",
    "save_calibration_file",
    "external_filename",
    "export_fp16_model",
    "custom_ops",
)


def _literal(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else ast.literal_eval(text)
    except (SyntaxError, ValueError) as error:
        raise click.BadParameter(f"{text!r} is not a Python list or dict") from error


@click.command(
    epilog="""\b
Example:
  onnxport paddle2onnx --model_dir infer/ --model_filename model.json \\
      --params_filename model.pdiparams --save_file model.onnx"""
)
@click.option("--model_dir", "-m", required=True, type=click.Path(path_type=Path), help="The model's folder.")
@click.option("--model_filename", "-mf", help="The graph, in that folder.")
@click.option("--params_filename", "-pf", help="The weights, in that folder.")
@click.option("--save_file", "-s", required=True, help="The file to write.")
@click.option("--opset_version", "-ov", default=9, show_default=True, help="The target opset.")
@click.option(
    "--enable_auto_update_opset", type=bool, default=True, help="Raise the opset if the model needs it."
)
@click.option(
    "--input_shape_dict", "-isd", callback=_literal, help="Shapes by input: \"{'x': [1, 3, -1, -1]}\"."
)
@click.option("--output_names", "-on", callback=_literal, help="New names, as a list or a dict.")
@click.option("--export_fp16_model", type=bool, default=None, help="Compute in float16.")
@click.option("--custom_ops", callback=_literal, help="Operators to pass on, as a dict.")
@click.option("--enable_optimization", type=bool, default=None, help="Run the graph passes.")
@click.option("--deploy_backend", "-d", help="Only onnxruntime.")
@flags.of(ReadOptions, "strict")
@click.option("--enable_paddle_fallback", type=bool, default=None, hidden=True)
@click.option("--enable_onnx_checker", hidden=True)
@click.option("--enable_verbose", hidden=True)
@click.option("--enable_dist_prim_all", hidden=True)
@click.option("--optimize_tool", hidden=True)
@click.option("--enable_dev_version", hidden=True)
@click.option("--save_calibration_file", hidden=True)
@click.option("--external_filename", hidden=True)
@click.version_option(__version__, "--version", "-v", message="onnxport %(version)s")
def paddle2onnx(
    model_dir: Path, model_filename: str | None, params_filename: str | None, **given: Any
) -> None:
    """Convert with the flags, default opset and names of paddle2onnx."""
    with reporting_errors(debug=False):
        from onnxport.compat._paddle import run

        if given["enable_paddle_fallback"]:
            raise UsageError(
                "--enable_paddle_fallback is not supported; see --custom-ops of `onnxport convert`"
            )
        for name in _NEEDLESS:
            if given[name] is not None:
                echo(f"notice: --{name} has no effect here", err=True)
        # paddle2onnx 2 cannot read a folder without the graph's name, nor Paddle 1's `__model__`.
        is_1 = any(given[name] is not None for name in _ONLY_IN_1) or not Path(model_filename or "").suffix
        Path(given["save_file"]).parent.mkdir(parents=True, exist_ok=True)
        result = run(
            model_dir / (model_filename or ""),
            given["save_file"],
            opset=given["opset_version"],
            may_rise=given["enable_auto_update_opset"],
            backend=given["deploy_backend"] or "onnxruntime",
            custom_ops=given["custom_ops"] or {},
            output_names=given["output_names"] or ([] if is_1 else None),
            weights=model_dir / params_filename if params_filename else None,
            shapes=given["input_shape_dict"],
            optimize=given["enable_optimization"] is not False,
            fp16=bool(given["export_fp16_model"]),
            strict=given["strict"],
        )
    echo_messages(result)
    echo(*describe(result))
