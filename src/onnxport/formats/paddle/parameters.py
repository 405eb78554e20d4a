"""Finds a model's weights and pairs them with its parameters.

A record has a type and a shape but no name. A combined file holds them in the order of the sorted
names, so checking each against the graph is the only guard against another model's weights.
"""

import glob
import math
import struct
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias

from onnxport.base.errors import InvalidModelError, UsageError
from onnxport.formats.paddle.datatypes import dtype_of
from onnxport.formats.paddle.schema import TensorDesc
from onnxport.formats.paths import inside
from onnxport.formats.protobuf import parse
from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import INT8, UINT8, Array, is_float
from onnxport.graph.mapping import map_file
from onnxport.graph.types import TensorType
from onnxport.graph.weights import view

Declared: TypeAlias = Mapping[str, TensorType]

_COMBINED_NAMES = ("__params__", "params", "params.pdiparams", "__params__.pdiparams")
_PICKLE = b"\x80"


def load_parameters(
    declared: Declared, model: Path, given: Path | None, declared_by: Callable[[Path], Declared]
) -> tuple[dict[str, Array], list[Path]]:
    """The parameters' values, and the files that they are in. `declared_by` reads another program."""
    if not declared:
        return {}, []
    if given is None and (functions := _sharing_weights(model)):
        weights = functions[0].with_suffix(".pdiparams")
        every = {name: type for function in functions for name, type in declared_by(function).items()}
        return {name: x for name, x in _read_records(weights, every).items() if name in declared}, [weights]
    location = _locate(declared, model, given)
    if location.is_dir():
        contents = {
            inside(location, name, "a parameter's file"): {name: type} for name, type in declared.items()
        }
    else:
        contents = {location: dict(declared)}
    values: dict[str, Array] = {}
    for path, types in contents.items():
        values |= _read_records(path, types)
    return values, list(contents)


def _sharing_weights(model: Path) -> list[Path]:
    """`combine_params` saves NAME.json and NAME.FUNCTION.json. The one with a .meta has all the weights."""
    for main in (model, model.with_name(Path(model.stem).stem + model.suffix)):
        functions = [main, *sorted(model.parent.glob(f"{glob.escape(main.stem)}.*{model.suffix}"))]
        for holder in (x for x in functions if x.with_suffix(".meta").is_file()):
            is_shared = holder == model or not model.with_suffix(".pdiparams").is_file()
            if is_shared and main.is_file() and len(functions) > 1:
                return [holder, *(x for x in functions if x != holder)]
    return []


def _locate(declared: Declared, model: Path, given: Path | None) -> Path:
    """The combined file, or the folder that has a file for each parameter."""
    if given is not None and not given.is_dir():
        return given
    folder = given or model.parent
    expected = folder / f"{model.stem}.pdiparams"
    for path in [expected, *sorted(folder.iterdir())]:
        if path.name.lower() == expected.name.lower() and path.is_file():
            return path
    if any(inside(folder, name, "a parameter's file").is_file() for name in declared):
        return folder
    for name in (f"{model.stem}.params", *_COMBINED_NAMES):
        if (folder / name).is_file():
            return folder / name
    raise UsageError(
        f"{model.name} has {len(declared)} parameters, but there is no {expected.name} or __params__ "
        f"in {folder}; name the weights file with --weights"
    )


def _read_records(path: Path, declared: Declared) -> dict[str, Array]:
    try:
        content = map_file(path)
    except OSError as error:
        raise UsageError(f"cannot read the weights in {path}: {error.strerror}") from error
    if content[:1] == _PICKLE:
        raise UsageError(
            f"{path.name} is a training checkpoint; the weights of an inference model are the "
            ".pdiparams file that paddle.jit.save writes"
        )
    values, offset = {}, 0
    for name in sorted(declared):
        try:
            values[name], offset = _read_record(content, offset, name, declared[name])
        except (struct.error, OverflowError) as error:
            raise InvalidModelError(f"{path.name} is truncated: it ends before {name!r}") from error
        except InvalidModelError as error:
            raise InvalidModelError(f"{path.name}: {error}") from error
    if offset != len(content):
        raise InvalidModelError(
            f"{path.name} has {len(content) - offset} bytes after the last parameter, "
            "so it belongs to another model"
        )
    return values


def _read_record(content: memoryview, offset: int, name: str, declared: TensorType) -> tuple[Array, int]:
    version, levels = struct.unpack_from("<IQ", content, offset)
    if version != 0:
        raise InvalidModelError(f"there is no weight record where {name!r} should be")
    offset += 12
    for _ in range(levels):
        offset += 8 + struct.unpack_from("<Q", content, offset)[0]
    (length,) = struct.unpack_from("<4xI", content, offset)
    (header,) = struct.unpack_from(f"<8x{length}s", content, offset)
    desc = parse(TensorDesc, header, f"the record of {name!r}")
    stored = TensorType(dtype_of(desc.dtype), tuple(desc.dims))
    if not _agree(stored, declared):
        raise InvalidModelError(
            f"{name!r} is {declared} in the graph but {stored} here, so the weights belong to another model"
        )
    offset += 8 + length
    array = view(content, offset, stored.dtype, tuple(desc.dims), name)
    return array, offset + array.nbytes


def _agree(stored: TensorType, declared: TensorType) -> bool:
    # Quantization stores int8 in variables that it leaves declared as floats.
    if stored.dtype != declared.dtype and not (stored.dtype == INT8 and is_float(declared.dtype)):
        return False
    have, want = stored.dims, declared.dims
    if have is None or want is None:
        return True
    if len(have) == len(want) and all(
        a == b or not isinstance(b, int) for a, b in zip(have, want, strict=True)
    ):
        return True
    # Scalars were once [1], and the dropout state of an RNN is bytes of no declared size.
    is_single = is_static(have) and is_static(want) and math.prod(have) == math.prod(want) == 1
    return is_single or (declared.dtype == UINT8 and want in ((), (0,)))
