"""The custom operators of TensorFlow Text and TFLite Support."""

import numpy as np
import pytest

import onnxport
from onnxport.formats.protobuf import message_classes
from onnxport.formats.tflite.rules.sentencepiece import CONFIG
from tests.kit.compare import assert_converts
from tests.kit.data import rng
from tests.kit.tensorflow import EXTENSIONS, TENSORFLOW, texts, tf
from tests.kit.tflite import Net

EXTENDED = {"opset": 20, "warns": EXTENSIONS}
LINES = texts("  Héllo,  wÖrld\t42 ", "", "a b\nc\u3000d e", "x")


def tokenizing_model(runs):
    import tensorflow_text as text

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def model(lines):
        words, starts, _ = text.WhitespaceTokenizer().tokenize_with_offsets(lines)
        pairs = text.ngrams(words, 2, reduction_type=text.Reduction.STRING_JOIN, string_separator="_")
        whole = text.ngrams(lines, 2, reduction_type=text.Reduction.STRING_JOIN)
        return pairs.values, pairs.row_splits, whole, starts.to_tensor(-1), starts.to_tensor(7, shape=[3, 2])

    converter = tf.lite.TFLiteConverter.from_concrete_functions([model.get_concrete_function()], model)
    converter.allow_custom_ops = True
    content = converter.convert()
    return content, with_answers(content, runs)


def with_answers(content, runs):
    """Those of TensorFlow Text's kernels for TFLite."""
    import tensorflow_text as text
    from tensorflow.lite.python.interpreter import InterpreterWithCustomOps

    answers = []
    for lines in runs:
        runtime = InterpreterWithCustomOps(text.tflite_registrar.SELECT_TFTEXT_OPS, model_content=content)
        runtime.resize_tensor_input(0, lines.shape)
        runtime.allocate_tensors()
        runtime.set_tensor(0, np.char.encode(lines.astype(str)))
        runtime.invoke()
        answers.append(([lines], [runtime.get_tensor(x["index"]) for x in runtime.get_output_details()]))
    return answers


def test_the_operators_of_tensorflow_text():
    runs = [texts("  Héllo,  wÖrld\t42 ", "", "a b\nc d e", "x"), texts("one")]
    model, answers = TENSORFLOW.call(tokenizing_model, runs)
    assert all(name in model for name in (b"TFText>Whitespace", b"TFText>Ngrams", b"RaggedTensorToTensor"))
    assert_converts(model, answers, **EXTENDED)


def supports_net(lines):
    """No package has TFLite Support's kernels. Its own tests compare them with TensorFlow Text too."""
    net, splits = Net(), ["int64"] * lines.ndim
    x = net.input(lines, dynamic=range(lines.ndim))
    padded = net.op("tftext:WhitespaceTokenizer", x)
    ragged = net.op("tftext:WhitespaceTokenizer", x, to=["string", *splits])
    join = {"width": 2, "axis": -1, "reduction_type": "STRING_JOIN", "string_separator": "|"}
    net.out(padded, ragged).emit("tftext:Ngrams", padded, custom=join)
    return net.emit("tftext:Ngrams", *ragged, to=["string", *splits], custom=join)


@pytest.mark.parametrize("lines", [LINES, LINES.reshape(2, 2)], ids=["vector", "matrix"])
def test_the_operators_of_tflite_support(lines):
    def answers():
        import tensorflow_text as text

        # Its tokenizer leaves a part of a wide space on the word before.
        words = text.WhitespaceTokenizer().tokenize(tf.strings.regex_replace(lines, "\u3000", " "))
        join = {"reduction_type": text.Reduction.STRING_JOIN, "string_separator": "|"}
        results = [words.to_tensor(), words.flat_values, *words.nested_row_splits]
        pairs = text.ngrams(words, 2, **join)
        results += [text.ngrams(words.to_tensor(), 2, **join), pairs.flat_values, *pairs.nested_row_splits]
        return [y.numpy() for y in results]

    assert_converts(supports_net(lines).build(), [([lines], TENSORFLOW.call(answers))], **EXTENDED)


def test_tflite_support_has_spaces_of_its_own():
    """The words are those that its kernel's code gave, built with Plan 9's libutf."""
    net, lines = Net(), texts("a\rb\u200bc\ufeffd\x85e\u1680f", "ab c\ufffdd e\nf", "\U0001f600\u3000x")
    net.emit("tftext:WhitespaceTokenizer", net.input(lines))
    words = texts("a\rb", "c", "d\x85e\u1680f", "ab", "c", "", "\U0001f600", "x", "").reshape(3, 3)
    assert_converts(net.build(), [([lines], [words])], **EXTENDED)


def encoder(pieces, replacements=bytes(4), tidies=True):
    """The tables that TensorFlow Text makes of a SentencePiece model. Many scores are equal."""
    flags = {name: (number, "bool") for number, name in enumerate(["prefixes", "squeezes", "escapes"], 3)}
    fields = {
        "Piece": {"text": (1, "string"), "score": (2, "float"), "kind": (3, "int32")},
        "Normalizer": {"replacements": (2, "bytes"), **flags},
        "Model": {"pieces": (1, "Piece[]"), "normalizer": (3, "Normalizer")},
    }
    special = [{"text": "<unk>", "kind": 2}, {"text": "<s>", "kind": 3}, {"text": "</s>", "kind": 3}]
    ordinary = [{"text": text, "score": -1.0 - rank % 3} for rank, text in enumerate(pieces)]
    normalizer = {"replacements": replacements, **dict.fromkeys(flags, tidies)}
    model = message_classes("encoder", fields)["Model"](pieces=special + ordinary, normalizer=normalizer)

    def converted(stored):
        from tensorflow_text.core.pybinds import pywrap_model_converter

        return pywrap_model_converter.convert_sentencepiece_model(stored)

    return TENSORFLOW.call(converted, model.SerializeToString())


@pytest.mark.parametrize("tidies", [True, False])
def test_sentencepiece(tidies):
    # The keys' values are 3, 4 and 5, so they are replaced by "fi", "i" and nothing.
    trie = CONFIG.root(memoryview(encoder(["\ufb01", "I", "II"])), "Encoder").pieces.nodes.tobytes()
    replacements = np.uint32(len(trie)).tobytes() + trie + b"...fi\0"
    tables = encoder(["▁", "▁a", "ab", "b", "a", "bab", "fi", "i", "f", "é", " ", "▁é"], replacements, tidies)
    letters = [*"aabb  \t\nI\ufb01éz中f"]
    lines = texts("", " ", "II", *("".join(rng(k).choice(letters, k % 13)) for k in range(60)))

    def model(name):
        net = Net()
        x, stored = net.input(lines, dynamic=[0]), np.frombuffer(tables, "uint8")
        for flags in ([False, False, False], [True, False, False], [True, True, True]):
            net.emit(name, stored, x, 0, 1.0, *map(np.bool_, flags), to=["int32", "int32"])
        return net.build()

    answers = TENSORFLOW.call(with_answers, model("TFText>FastSentencepieceTokenize"), [lines])
    name = "TFText>FastSentencepieceTokenize" if tidies else "TFSentencepieceTokenizeOp"
    assert_converts(model(name), answers, warns=EXTENSIONS)


def test_verify_names_the_kernel_that_litert_lacks(tmp_path):
    model = supports_net(LINES).build()
    with pytest.raises(onnxport.UnsupportedError, match=r"no kernel for tftext:\w+; --delegate"):
        onnxport.convert(model, verify=True)
    (tmp_path / "kernels.so").write_text("no library")
    with pytest.raises(onnxport.UnsupportedError, match=r"cannot load the source.*kernels\.so"):
        onnxport.convert(model, delegate=tmp_path / "kernels.so")
