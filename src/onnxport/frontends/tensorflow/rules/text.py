"""TensorFlow Text's tokenizers."""

from dataclasses import dataclass
from typing import Any

from onnxport.diagnostics import warn
from onnxport.errors import UnsupportedError
from onnxport.frontends.tensorflow import schema
from onnxport.frontends.tensorflow.rules.extensions import INTEGERS, extension
from onnxport.frontends.tensorflow.rules.table import rule
from onnxport.graph.dtypes import INT32, STRING, DType
from onnxport.tensor import Tensor, constant, op


@dataclass(frozen=True)
class Sentencepiece:
    model: bytes

    @property
    def pieces(self) -> Tensor:
        return constant([piece.piece for piece in schema.parse("Sentencepiece", self.model).pieces], STRING)


@rule("SentencepieceOp")
def sentencepiece(*, model: Any) -> Sentencepiece:
    return Sentencepiece(model.encode() if isinstance(model, str) else model)


@rule("SentencepieceTokenizeOp")
def tokenize(
    tokenizer: Sentencepiece,
    texts: Tensor,
    best_count: Tensor,
    alpha: Tensor,
    add_start: Tensor,
    add_end: Tensor,
    reverse: Tensor,
    *,
    out_type: DType,
    Tsplits: DType,
    return_nbest: bool,
) -> tuple[Tensor, Tensor]:
    if return_nbest or not (best_count.is_constant and set(best_count.numpy().flat) <= {0, 1}):
        raise UnsupportedError("only the best split into pieces is supported")
    settings = [x.reshape(1) for x in (add_start, add_end, reverse)]
    ids, splits = extension(
        "SentencepieceTokenizer",
        [texts, [0], [0.0], *settings],
        [(INT32, 1), INTEGERS],
        model=tokenizer.model,
    )
    if out_type == STRING:
        warn("text that SentencePiece has no piece for comes out as the unknown piece, not as itself")
        return op.Gather(tokenizer.pieces, ids), splits.astype(Tsplits)
    return ids, splits.astype(Tsplits)


@rule("SentencepieceVocabSizeOp")
def vocabulary_size(tokenizer: Sentencepiece) -> Tensor:
    return constant(len(tokenizer.pieces), INT32)


@rule("SentencepieceIdToStringOp")
def id_to_string(tokenizer: Sentencepiece, ids: Tensor) -> Tensor:
    return op.Gather(tokenizer.pieces, ids)
