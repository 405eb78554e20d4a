"""`verify`: runs a source model in its own framework and its conversion in onnxruntime, and compares them."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from onnxport.base import limits
from onnxport.conversion.edits import Statistic
from onnxport.conversion.reading import PathLike, on_disk
from onnxport.conversion.user_rules import RuleSource
from onnxport.translation.source import ReadOptions
from onnxport.verification.check import Settings, check_conversion, check_record
from onnxport.verification.measures import Limits
from onnxport.verification.ports import Edits
from onnxport.verification.records import Data
from onnxport.verification.results import Verification

__all__ = ["Verification", "verify"]


def verify(
    source: PathLike | bytes | None,
    model: PathLike,
    *,
    data: Data | Sequence[Data] = (),
    seed: int = 0,
    python: PathLike | None = None,
    record: PathLike | None = None,
    expect: PathLike | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    steps: float | None = None,
    report: PathLike | None = None,
    reproducer: PathLike | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    signature: str | None = None,
    tag: str | None = None,
    member: str | None = None,
    weights: PathLike | None = None,
    paddle_version: str | None = None,
    dequantize: bool = False,
    rules: RuleSource | Iterable[RuleSource] = (),
    custom_ops: Mapping[str, str] | None = None,
    rename: Mapping[str, str] | None = None,
    inputs_as_nchw: bool | Sequence[str] = False,
    outputs_as_nchw: bool | Sequence[str] = False,
    mean: Statistic | None = None,
    std: Statistic | None = None,
    fp16: bool = False,
) -> Verification:
    """Compare the ONNX file `model` with its source. The result is true only if every output matched.

    The keywords are the flags of `onnxport verify`; from `inputs` on, give those that `convert` had.
    With `expect`, the source may be None. Raises `ConversionError` if nothing could be compared.
    """
    settings = Settings(
        Limits(rtol, atol, steps, fp16), data, seed, python, record, expect, report, reproducer
    )
    if source is None:
        return check_record(Path(model), settings)
    options = ReadOptions(
        inputs=inputs,
        outputs=outputs,
        shapes=shapes or {},
        signature=signature,
        tag=tag,
        member=member,
        weights=None if weights is None else Path(weights),
        paddle_version=paddle_version,
        dequantize=dequantize,
    )
    edits = Edits(rename, inputs_as_nchw, outputs_as_nchw, mean, std)
    with limits.enforced(), on_disk(source) as location:
        return check_conversion(location, Path(model), options, rules, custom_ops, edits, settings)
