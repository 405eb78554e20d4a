"""Strings and tokenizers."""

import numpy as np
import pytest

from onnxport.formats.protobuf import message_classes
from tests.kit.compare import assert_converts, run
from tests.kit.data import floats, rng, special
from tests.kit.remote import module
from tests.kit.tensorflow import EXTENSIONS, Call, check, export, raw, texts, tf

TEXT = texts("  Héllo,  wÖrld\t42 ", "", "a,b,,c\n", "x")
GRID = texts(*"abcdefghijkl").reshape(2, 3, 2)
STANDARD, EXTENDED = {"opset": 20}, {"opset": 20, "warns": EXTENSIONS}
NGRAMS = {
    "data": texts(*"abcdefg"),
    "data_splits": np.int64([0, 4, 4, 5, 7]),
    "separator": "|",
    "left_pad": "<",
    "right_pad": ">",
}
CALLS = [
    Call("StringJoin", inputs=[TEXT, "!", TEXT], separator="-", options=STANDARD),
    Call(
        "ReduceJoin", inputs=GRID, reduction_indices=(0, -1), separator="+", keep_dims=True, options=STANDARD
    ),
    Call("ReduceJoin", inputs=TEXT, reduction_indices=0, options=STANDARD),
    Call(
        "UnsortedSegmentJoin",
        inputs=GRID,
        segment_ids=np.int32([[2, 0, 2], [0, 0, 3]]),
        num_segments=4,
        separator=":",
        options=STANDARD,
    ),
    *(
        Call(op, input=TEXT, pattern=r"(?s)[a-z].*", options=STANDARD)
        for op in ("RegexFullMatch", "StaticRegexFullMatch")
    ),
    Call("StaticRegexReplace", input=TEXT, pattern=r"(\pL)(l+)", rewrite=r"\2\1", options=EXTENDED),
    Call(
        "RegexReplace",
        input=TEXT,
        pattern=np.array(",", object),
        rewrite=";",
        replace_global=False,
        options=EXTENDED,
    ),
    Call(
        "SparseCross",
        indices=[],
        values=[],
        shapes=[],
        dense_inputs=[GRID[0], GRID[1, :, :1]],
        hashed_output=False,
        num_buckets=0,
        hash_key=0,
        out_type="string",
        internal_type="string",
        options=STANDARD,
    ),
    Call("StringStrip", input=TEXT, options=EXTENDED),
    *(Call("StringLength", input=TEXT, unit=unit, options=EXTENDED) for unit in ("BYTE", "UTF8_CHAR")),
    *(
        Call("Substr", input=texts("héllo w", "abc\nd"), pos=pos, len=3, unit=unit, options=EXTENDED)
        for pos, unit in ((1, "BYTE"), (-4, "UTF8_CHAR"))
    ),
    *(Call(op, input=x) for op in ("StringLower", "StringUpper") for x in (TEXT.reshape(2, 2), TEXT[:0])),
    Call("StringLower", input=TEXT, encoding="utf-8", options={"warns": "change of case", "strict": False}),
    Call("StringToNumber", string_tensor=texts("1.5", " -2e3", "inf")),
    Call("StringToNumber", string_tensor=texts("-7", str(2**60 + 1)), out_type="int64"),
    *(
        Call("AsString", input=x, options=STANDARD)
        for x in (np.int64([-5, 2**60 + 1]), np.array([True, False]), special())
    ),
    *(Call("AsString", input=floats(20) * 50, precision=digits, options=STANDARD) for digits in (0, 2)),
    Call("AsString", input=np.int32([-5, 123456, 7]), width=4, fill="0", options=EXTENDED),
    *(
        Call("StringSplit", input=TEXT, delimiter=", ", skip_empty=skip, options=EXTENDED)
        for skip in (False, True)
    ),
    Call("StringSplit", input=TEXT[1:], delimiter="", options=EXTENDED),
    *(
        Call("StringSplitV2", input=TEXT, sep=sep, maxsplit=most, options=STANDARD)
        for sep, most in (("", -1), (",", -1), (",", 1), (",,", -1))
    ),
    *(
        Call(
            "StringNGrams",
            **NGRAMS,
            ngram_widths=widths,
            pad_width=pad,
            preserve_short_sequences=keep,
            options=STANDARD,
        )
        for widths, pad, keep in (((2,), 0, False), ((3, 1), -1, False), ((5, 6), 1, True), ((3,), 0, True))
    ),
]


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_operator(call):
    call.check()


def test_hashes_of_strings_of_every_length():
    def build(x):
        buckets = {"num_buckets": 2**62 + 1}
        return [
            raw.StringToHashBucketFast(input=x, **buckets),
            raw.StringToHashBucket(string_tensor=x, **buckets),
            raw.StringToHashBucketStrong(input=x, key=[7, -9], **buckets),
        ]

    letters = rng("hashes").choice(list("abc xyzé中"), 300)
    lines = texts(*(("".join(letters[n : 2 * n]) if n % 2 else "q" * n) for n in range(140)), "r", "abc")
    check(build, lines.reshape(2, -1), more=[[lines[:4][None]], [lines[:0][None]]], **EXTENDED)


def test_code_points():
    def build(x, points):
        return (
            tf.strings.unicode_decode(x, "UTF-8"),
            tf.strings.unicode_split(x, "UTF-8"),
            tf.strings.unicode_encode(points, "UTF-8"),
        )

    check(
        build,
        texts("aé中😀z", "", "ß"),
        np.int32([[65, 0x7FF, 0x800], [0x10FFFD, 0xD800, 0x110000]]),
        **EXTENDED,
    )


def test_feature_crosses():
    def build(words, ids):
        columns = [tf.strings.split(words).to_sparse(), ids]
        return tf.sparse.cross_hashed(columns), tf.sparse.cross_hashed(columns[::-1], 100, 5)

    check(build, texts("a bc d", "", "e"), np.int64([[1, 2], [3, 4], [-5, 6]]), **EXTENDED)


def sentencepiece_model(*pieces):
    fields = {
        "Piece": {"text": (1, "string"), "score": (2, "float"), "kind": (3, "int32")},
        "Model": {"pieces": (1, "Piece[]")},
    }
    special = [{"text": "<unk>", "kind": 2}, {"text": "<s>", "kind": 3}, {"text": "</s>", "kind": 3}]
    ordinary = [{"text": text, "score": -1.0 - rank} for rank, text in enumerate(pieces)]
    return message_classes("test", fields)["Model"](pieces=special + ordinary).SerializeToString()


def test_sentencepiece():
    model = sentencepiece_model("▁the", "▁", "ne", "▁g", "er", *"egnorstiv")

    def build(lines):
        import tensorflow_text

        tokenizer = tensorflow_text.SentencepieceTokenizer(model, add_bos=True, add_eos=True)
        ids = tokenizer.tokenize(lines)
        return ids, tokenizer.id_to_string(ids.values), tokenizer.vocab_size()

    check(build, texts("the green  river", "", "Zebra stone"), **EXTENDED)

    def pieces(ids):
        import tensorflow_text

        return tensorflow_text.SentencepieceTokenizer(model).id_to_string(ids)

    check(pieces, np.int32([3, 4, 0, 9, 1, 2]), skip=["extremes", "mixed"])


@pytest.mark.parametrize("unknown", ["[UNK]", None])
def test_wordpiece(unknown):
    vocabulary = ["[UNK]", "un", "##want", "##ed", "want", "wa", "##n", "é", "##é", "##wan"]

    def build(words):
        import tensorflow_text

        entries = tf.lookup.KeyValueTensorInitializer(vocabulary, np.arange(len(vocabulary)))
        table = tf.lookup.StaticHashTable(entries, -1)
        tokenizer = tensorflow_text.WordpieceTokenizer(
            table, max_bytes_per_word=9, token_out_type="string", unknown_token=unknown
        )
        return tokenizer.tokenize_with_offsets(words)

    check(build, texts("unwanted", "wantz", "éé", "", "wan", "x", "unwantwanted", "want"), **EXTENDED)


@pytest.mark.parametrize("kept", ["", "[,]"])
def test_regex_split(kept):
    def build(lines):
        import tensorflow_text

        return tensorflow_text.regex_split_with_offsets(lines, r"\s+|,", kept)

    check(build, TEXT, **EXTENDED)


def test_white_space_and_offsets():
    def build(lines):
        import tensorflow_text

        words, *offsets = tensorflow_text.WhitespaceTokenizer().tokenize_with_offsets(lines)
        # Before a space of several bytes a word is no sound UTF-8, which Python cannot fetch.
        shown = tf.strings.to_hash_bucket_fast(words, 2**40), words[:4]
        return tf.strings.unicode_decode_with_offsets(lines, "UTF-8"), shown, offsets

    check(build, texts(*TEXT, "a\u3000b\u2003\x85c\u200bd\x1fe\xa0", " "), **EXTENDED)


def test_joined_ngrams():
    def build(grid):
        import tensorflow_text as text

        rows = tf.RaggedTensor.from_tensor(grid, padding="l", ragged_rank=2)
        join = {"reduction_type": text.Reduction.STRING_JOIN, "string_separator": "+"}
        return [text.ngrams(x, width, **join) for x in (grid, rows) for width in (1, 2, 3)]

    check(build, GRID, **STANDARD)


@pytest.mark.parametrize("splits_at_spaces", [False, True])
def test_words_by_scores(splits_at_spaces):
    def build(lines, logits):
        import tensorflow_text

        tokenizer = tensorflow_text.SplitMergeFromLogitsTokenizer(splits_at_spaces)
        return tokenizer.tokenize_with_offsets(lines, logits)

    check(build, texts("ab  c\u3000d", "", " \xe9\u4e2d\U0001f600x y", " "), floats(4, 8, 2), **EXTENDED)


def test_white_space_among_code_points():
    def build(points):
        from tensorflow_text.python.ops.whitespace_tokenizer import gen_whitespace_tokenizer as kernels

        rows = tf.RaggedTensor.from_tensor(points)
        return tuple(kernels.whitespace_tokenize_with_offsets(rows.values, rows.row_splits))

    check(
        build,
        np.int32([list(map(ord, line)) for line in ("ab  c\u3000", "\tx\x85\u200byz", "d\x1fe fg")]),
        skip=["empty"],
    )


def test_a_zero_byte_stops_the_run_and_is_not_dropped():
    model = check(lambda x: tf.strings.regex_replace(x, "a", "b"), TEXT, warns=EXTENSIONS).model
    assert model.opset_import[0].version == 18
    with pytest.raises(Exception, match="a string holds a zero byte"):
        run(model, texts("a", "a\0b"))


@pytest.mark.parametrize("library", ["keras", "tf_keras"])
def test_keras_preprocessing_layers(tmp_path, library):
    layers = module(library).layers

    def make():
        root, vocabulary = tf.Module(), ["the", "river", "stone", "the river"]
        root.steps = steps = {
            "ids": layers.TextVectorization(vocabulary=vocabulary, output_sequence_length=5),
            "weights": layers.TextVectorization(
                vocabulary=vocabulary, ngrams=2, output_mode="tf_idf", idf_weights=[1, 2, 3, 4]
            ),
            "known": layers.StringLookup(vocabulary=["Stone"], num_oov_indices=3, output_mode="one_hot"),
            "hashed": layers.Hashing(50, salt=7),
        }
        return root, lambda text: {name: step(text) for name, step in steps.items()}

    runs = export(make, tmp_path, {"text": texts("The river, the STONE!", "Stone", "")})
    assert_converts(tmp_path, runs, **EXTENDED)
