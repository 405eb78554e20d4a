"""The custom operators of TensorFlow Text and TFLite Support."""

import numpy as np
import pytest

import onnxport
from tests.kit.compare import assert_converts
from tests.kit.tensorflow import EXTENSIONS, TENSORFLOW, texts, tf
from tests.kit.tflite import Net

EXTENDED = {"opset": 20, "warns": EXTENSIONS}
LINES = texts("  Héllo,  wÖrld\t42 ", "", "a b\nc\u3000d e", "x")


def tokenizing_model(runs):
    """With the answers of TensorFlow Text's kernels for TFLite."""
    import tensorflow_text as text
    from tensorflow.lite.python.interpreter import InterpreterWithCustomOps

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def model(lines):
        words, starts, _ = text.WhitespaceTokenizer().tokenize_with_offsets(lines)
        pairs = text.ngrams(words, 2, reduction_type=text.Reduction.STRING_JOIN, string_separator="_")
        whole = text.ngrams(lines, 2, reduction_type=text.Reduction.STRING_JOIN)
        return pairs.values, pairs.row_splits, whole, starts.to_tensor(-1), starts.to_tensor(7, shape=[3, 2])

    converter = tf.lite.TFLiteConverter.from_concrete_functions([model.get_concrete_function()], model)
    converter.allow_custom_ops = True
    content, answers = converter.convert(), []
    for lines in runs:
        runtime = InterpreterWithCustomOps(text.tflite_registrar.SELECT_TFTEXT_OPS, model_content=content)
        runtime.resize_tensor_input(0, lines.shape)
        runtime.allocate_tensors()
        runtime.set_tensor(0, np.char.encode(lines.astype(str)))
        runtime.invoke()
        answers.append(([lines], [runtime.get_tensor(x["index"]) for x in runtime.get_output_details()]))
    return content, answers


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


def test_verify_names_the_kernel_that_litert_lacks(tmp_path):
    model = supports_net(LINES).build()
    with pytest.raises(onnxport.UnsupportedError, match=r"no kernel for tftext:\w+; --delegate"):
        onnxport.convert(model, verify=True)
    (tmp_path / "kernels.so").write_text("no library")
    with pytest.raises(onnxport.UnsupportedError, match=r"cannot load the source.*kernels\.so"):
        onnxport.convert(model, delegate=tmp_path / "kernels.so")
