"""SentencePiece as TFLite has it: an encoder of its own, which works on bytes and keeps its tables in tries.

It differs from the library in what it makes of white space and of unknown text, so it is written out here.
"""

import numpy as np

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.tflite.flatbuffer import Schema, Table
from onnxport.formats.tflite.rules.table import rule
from onnxport.graph.dtypes import FLOAT32, INT32, INT64, Array
from onnxport.tensor import (
    Step,
    Tensor,
    arange,
    as_tensor,
    concat,
    constant,
    full,
    full_like,
    loop,
    minimum,
    op,
    stack,
    vector,
    where,
    while_loop,
)

CONFIG = Schema(
    tables={
        "Encoder": {
            "version": (0, "b", 0),
            "start_code": (1, "i", 0),
            "end_code": (2, "i", 0),
            "unknown_code": (3, "i", -1),
            "unknown_penalty": (4, "f", 0.0),
            "encoding_offset": (5, "i", 0),
            "pieces": (6, "Trie", None),
            "scores": (7, "[f]", None),
            "remove_extra_whitespaces": (8, "B", 0),
            "add_dummy_prefix": (9, "B", 0),
            "escape_whitespaces": (10, "B", 0),
            "prefixes": (11, "Trie", None),
            "replacements": (12, "[B]", None),
        },
        "Trie": {"nodes": (0, "[I]", None)},
    },
    enums={},
)
_SPACE, _NO_BYTE = ord(" "), 256
_WHITE_SPACE, _ESCAPED_SPACE = list(b" \t\r\n"), list("\u2581".encode())


@rule("TFSentencepieceTokenizeOp", "TFText>FastSentencepieceTokenize", ignore=["out_type", "Tsplits"])
def tokenize(
    stored: Array,
    texts: Tensor,
    best_count: Tensor,
    alpha: Tensor,
    add_start: bool,
    add_end: bool,
    reverse: bool,
) -> tuple[Tensor, Tensor]:
    """The codes, and the splits between the texts. The kernel never samples, whatever it is asked."""
    from onnxport.formats.tensorflow.rules.ragged import splits_of
    from onnxport.formats.tensorflow.rules.strings import byte_values, length

    config = CONFIG.root(memoryview(stored.tobytes()), "Encoder")
    if config.version or config.pieces is None:
        raise UnsupportedError("its tables are not those of a SentencePiece encoder")
    texts = texts.reshape(-1)
    all_bytes, bounds = byte_values(texts), splits_of(length(texts, unit="BYTE"))
    first, last = (
        constant([config.start_code] * add_start, INT64),
        constant([config.end_code] * add_end, INT64),
    )

    def append(index: Tensor, before: Tensor, splits: Tensor) -> Step:
        text = _normalized(all_bytes[bounds[index] : bounds[index + 1]], config)
        own = concat([first, _codes(text, config), last])
        codes = concat([before, own[::-1] if reverse else own])
        return Step([codes, concat([splits, op.Shape(codes)])])

    codes, splits = loop(append, [arange(0), vector([0])], trips=texts.shape[0])
    return codes.astype(INT32), splits.astype(INT32)


def _matches(trie: Table, text: Tensor) -> Tensor:
    """The value of the key that starts at each byte and has each length, or -1, as [start, length - 1].

    A trie is a double array. A child lies at its parent's base XOR its byte, which is also its label.
    """
    nodes = trie.nodes.astype(INT64)
    dead = len(nodes)  # a further node, which no byte leads to
    bases = np.arange(dead) ^ (nodes >> 10 << ((nodes & 0x200) >> 6))
    labels = np.where((nodes >> 31 == 0) & (bases < dead), nodes & 0xFF, -1)
    has_value = (labels >= 0) & (nodes & 0x100 > 0)
    values = np.where(has_value, nodes[np.minimum(bases, dead - 1)] & 0x7FFFFFFF, -1)
    root = int(bases[0]) if dead else 0
    base_of, label_of, value_of = (constant(np.append(x, -1), INT32) for x in (bases, labels, values))
    starts, padded = arange(text.shape[0]), concat([text, [_NO_BYTE]]).astype(INT32)

    def descend(depth: Tensor, base: Tensor) -> Step:
        byte = padded[minimum(starts + depth, text.shape[0])]
        child = where(base < 0, dead, minimum(base ^ byte, dead))
        child = where(label_of[child] == byte, child, dead)
        return Step([base_of[child]], [value_of[child]], proceed=(child < dead).any())

    return loop(descend, [full_like(starts, root, INT32)])[1].T.astype(INT64)


def _gathered_runs(pool: Tensor, starts: Tensor, lengths: Tensor) -> Tensor:
    from onnxport.formats.tensorflow.rules.ragged import rows_and_places, splits_of

    runs, places = rows_and_places(splits_of(lengths))
    return pool[starts[runs] + places]


def _normalized(text: Tensor, config: Table) -> Tensor:
    if config.add_dummy_prefix:
        text = concat([full(minimum(text.shape[0], 1), _SPACE, INT64), text])
    if config.prefixes is not None and len(config.replacements):
        text = _replaced(text, config.prefixes, config.replacements)
    if config.remove_extra_whitespaces:
        is_white = ops.isin(text, constant(_WHITE_SPACE))
        # A run becomes a space, though a lone tab stays one. A run that ends the text goes.
        is_followed = concat([is_white, [False]])[1:]
        ends_text = op.CumSum((~is_white).astype(INT64), 0, reverse=1) == 0
        is_kept = ~(is_white & concat([[False], is_white])[:-1]) & ~ends_text
        text = op.Compress(where(is_white & is_followed, _SPACE, text), is_kept, axis=0)
    if config.escape_whitespaces:
        is_white, width = ops.isin(text, constant(_WHITE_SPACE)), len(_ESCAPED_SPACE)
        starts = where(is_white, 0, width + arange(text.shape[0]))
        text = _gathered_runs(concat([_ESCAPED_SPACE, text]), starts, where(is_white, width, 1))
    return text


def _replaced(text: Tensor, prefixes: Table, replacements: Array) -> Tensor:
    """The longest key at each place gives way to the bytes that start at its value, and end with a zero."""
    from onnxport.formats.tensorflow.rules.text import chained

    found, places = _matches(prefixes, text), arange(text.shape[0])
    widths = where(found >= 0, arange(found.shape[1]) + 1, 0).max(1)
    starts = op.GatherElements(found, op.Relu(widths - 1).unsqueeze(1), axis=1).squeeze(1)
    offsets, zeros = np.arange(len(replacements)), np.flatnonzero(np.append(replacements, 0) == 0)
    lengths = constant(zeros[np.searchsorted(zeros, offsets)] - offsets, INT32)[starts].astype(INT64)
    is_reached = chained(widths, vector([0, text.shape[0]]))
    return _gathered_runs(
        concat([constant(replacements).astype(INT64), text]),
        where(widths > 0, starts, len(replacements) + places),
        where(is_reached, where(widths > 0, lengths, 1), 0),
    )


def _codes(text: Tensor, config: Table) -> Tensor:
    """The split into pieces with the best total score. Of equal ones, the first that is found stays."""
    found, unknown = _matches(config.pieces, text), config.unknown_code
    piece_scores, widths = constant(config.scores, FLOAT32), arange(found.shape[1]) + 1

    # For each end of a piece, the best way to it: its total score, and its last piece's code and start.
    def offer(best: list[Tensor], ends: Tensor, way: list[Tensor], is_possible: Tensor) -> list[Tensor]:
        is_better = is_possible & ((best[2][ends] < 0) | (best[0][ends] < way[0]))
        pairs = zip(best, way, strict=True)
        return [op.ScatterElements(old, ends, where(is_better, new, old[ends])) for old, new in pairs]

    def extend(start: Tensor, *so_far: Tensor) -> Step:
        best = list(so_far)
        score, code, origin = (x[start] for x in best)
        is_reached, pieces = (start == 0) | (origin >= 0), found[start]
        if unknown >= 0:  # unknown bytes side by side are one piece
            way = [score + config.unknown_penalty, as_tensor(unknown), where(code == unknown, origin, start)]
            best = offer(best, stack([start + 1]), way, is_reached)
        way = [score + piece_scores[pieces], pieces, start]
        return Step(offer(best, start + widths, way, is_reached & (pieces >= 0)))

    room = text.shape[0] + found.shape[1] + 1
    nowhere = full(room, -1, INT64)
    _, codes, origins = loop(extend, [full(room, 0, FLOAT32), nowhere, nowhere], trips=text.shape[0])

    def step_back(end: Tensor, after: Tensor) -> list[Tensor]:
        return [origins[end], concat([codes[end].reshape(1), after])]

    _, path = while_loop(lambda end, _: origins[end] >= 0, step_back, [as_tensor(text.shape[0]), arange(0)])
    return where(path == unknown, path, path + config.encoding_offset)
