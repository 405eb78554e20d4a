"""The custom operators of TensorFlow Text and TFLite Support. TensorFlow's rules load only if needed."""

import math
from collections.abc import Sequence

from onnxport.base.errors import InvalidModelError
from onnxport.formats.tflite.rules.table import Stored, rule
from onnxport.graph.dtypes import Array
from onnxport.tensor import Tensor, arange, constant

# Attributes of the TensorFlow node, which the operands' types and number repeat.
_IMPLIED = ["RAGGED_RANK", "T", "Tindex", "Tshape", "Tsplits", "num_row_partition_tensors"]
# Those of Plan 9's libutf, which TFLite Support is built with. The carriage return is none.
_SPACES = [*map(ord, "\t\n \xa0\u2028\u2029\u3000\ufeff"), *range(0x2000, 0x200C)]
_REPLACEMENT = 0xFFFD


@rule("TFText>WhitespaceTokenizeWithOffsetsV2")
def words_with_offsets(texts: Tensor, bitmap: Array) -> list[Tensor]:
    from onnxport.formats.tensorflow.rules.text import split_at_white_space

    return split_at_white_space(texts, bitmap)


@rule("tftext:WhitespaceTokenizer")
def words(texts: Tensor, *, stored_results: Stored) -> list[Tensor]:
    """One result has rows that are padded with ''. Several are the words, and the splits of each axis."""
    from onnxport.formats.tensorflow.rules import ragged, strings, text

    # The kernel takes the replacement character for damage, and reads no further.
    read = strings.replace(texts.reshape(-1), constant(f"(?s){text.escaped([_REPLACEMENT])}.*"), constant(""))
    found, _, _, splits = text.regex_split(read, constant(f"([{text.escaped(_SPACES)}]+)"), constant(""))
    if len(stored_results) == 1:
        rows = ragged.to_dense(
            constant(-1), found, constant(""), [splits], row_partition_types=["ROW_SPLITS"]
        )
        return [rows.reshape([*texts.shape, rows.shape[1]])]
    if len(stored_results) != texts.rank + 1:
        raise InvalidModelError(f"it cannot give {len(stored_results)} results at rank {texts.rank}")
    outer = [arange(math.prod(texts.shape[:axis]) + 1) * texts.shape[axis] for axis in range(1, texts.rank)]
    return [found, *outer, splits]


@rule("TFText>NgramsStringJoin", "tftext:Ngrams", ignore=[*_IMPLIED, "reduction_type"])
def ngrams(tokens: Tensor, *nested: Tensor, width: int, axis: int, string_separator: str) -> list[Tensor]:
    """TFLite Support's names a `reduction_type` too, and runs only with STRING_JOIN."""
    from onnxport.formats.tensorflow.rules.text import joined_ngrams

    return joined_ngrams(tokens, list(nested), width=width, axis=axis, string_separator=string_separator)


@rule("RaggedTensorToTensor", ignore=_IMPLIED)
def to_dense(
    shape: Tensor, values: Tensor, default: Tensor, *partitions: Tensor, row_partition_types: Sequence[str]
) -> Tensor:
    from onnxport.formats.tensorflow.rules import ragged

    return ragged.to_dense(shape, values, default, list(partitions), row_partition_types=row_partition_types)
