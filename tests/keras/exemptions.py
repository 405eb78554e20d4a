"""What the census cannot ask of Keras, by the reason."""

NON_FINITE = "nan inf -inf"
EDGES = f"{NON_FINITE} -0 extremes empty"


def ranks(patterns):
    return " ".join(pattern.format(rank) for pattern in patterns.split() for rank in (1, 2, 3))


RECURRENT = "SimpleRNN LSTM GRU RNN Bidirectional"
EXEMPT = {
    "The order of sums and products is not defined, and decides what overflows or is absorbed.": {
        "LayerNormalization GroupNormalization BatchNormalization ops.LayerNorm": "extremes",
        "hub.TransformerEncoder hub.TransformerDecoder hub.FNetEncoder": "extremes",
        "hub.ViTPatches ops.Nanprod ops.Inv ops.Solve ops.Qr ops.SVD": "extremes",
        "ops.MatrixRank": "extremes",
        "ops.MatrixPower": "inf -inf extremes",
        "TimeDistributed ops.Tensordot": "extremes",
        f"ops.Prod tf.math.reduce_prod {RECURRENT}": "extremes",
    },
    "The kernels compare with <, so where NaN ranks depends on the order in which they meet it.": {
        ranks("MaxPooling{}D AdaptiveMaxPooling{}D"): "nan",
        "ops.MaxPool ops.TopK ops.Sort ops.Argsort ops.Sparsemax tf.math.top_k": "nan",
        "ops.SearchSorted ops.RGBToHSV ops.Argpartition": "nan",
        "ops.AdaptiveMaxPool ops.Histogram": "mixed",
    },
    "The order of elimination is not defined, nor which pivot a NaN is.": {"ops.LuFactor": NON_FINITE},
    "How a transform is factored is not defined, and decides which parts a value reaches.": {
        "ops.FFT ops.FFT2 ops.IFFT2 ops.RFFT ops.IRFFT ops.STFT ops.ISTFT": f"{NON_FINITE} extremes"
    },
    "oneDNN's kernel gives zeros beside such a logit, and TensorFlow's own gives NaN.": {
        "Softmax ops.Softmax tf.nn.softmax": "nan inf",
        "MultiHeadAttention GroupedQueryAttention Attention AdditiveAttention": f"{NON_FINITE} extremes",
    },
    "Which neighbours a kernel multiplies by a weight of zero is not defined.": {
        "UpSampling2D Resizing CenterCrop RandomCrop ops.Resize tf.image.resize": f"{NON_FINITE} extremes",
        "ops.AffineTransform ops.PerspectiveTransform": "inf -inf",
        "ops.CTCLoss": "-inf",
    },
    "TensorFlow's CPU kernels flush subnormal results to zero, and its GPU kernels do not.": {
        "tf.compat.v1.floor_div ops.RGBToHSV": "extremes"
    },
    "Keras gives an empty batch back unconvolved, in a shape that it does not declare.": {
        "STFTSpectrogram ops.ExtractPatches ops.Conv ops.DepthwiseConv ops.SeparableConv": "empty",
        ranks("Conv{}D") + " DepthwiseConv1D DepthwiseConv2D SeparableConv1D SeparableConv2D": "empty",
    },
    "Keras cannot build it with a dynamic batch.": {
        "ops.Rearrange ops.Gcd ops.Lcm ops.ScaleAndTranslate ops.Unfold ops.Scan": "empty"
    },
    "Keras stacks no images into a tensor of another rank.": {"ops.ElasticTransform": "empty"},
    "On TensorFlow, Keras cannot run it in a model.": {"ops.ViewAsComplex": EDGES},
    "It takes no batch, so an empty one fails before it is reached.": {
        "ops.Correlate ops.Cov ops.Corrcoef ops.Histogram ops.Lstsq ops.LuFactor ops.MapCoordinates": "empty"
    },
    "TensorFlow refuses an empty batch of sequences.": {"ops.CTCDecode ops.CTCLoss": "empty"},
    "They run only on a GPU.": {"CuDNNLSTM CuDNNGRU": f"initial_state mask {NON_FINITE} -0 extremes empty"},
    "QKeras cannot share the test environment, so the tests have but one run that it recorded.": {
        "QActivation QDense QConv1D QConv2D QDepthwiseConv2D": EDGES
    },
    "Only a backbone calls them, on what its earlier layers give, so no input reaches them.": {
        "hub.GemmaBlock hub.GemmaNorm hub.LlamaBlock hub.ViTBlock": EDGES
    },
    "The mask does not depend on the operands, or Keras refuses them before it is used.": {
        "hub.TransformerEncoder.compute_mask": EDGES,
        "hub.TokenAndPositionEmbedding.compute_mask": "extremes",
    },
    "The rule refuses the setting, so there is nothing to compare.": {
        "ops.SegmentSum ops.SegmentMax ops.SegmentMin ops.SegmentProd": "sorted",
        "LocallyConnected1D": "implementation",
        "TextVectorization": "ragged",
        "ops.Resize": "fill_mode",
        "ops.SparseCategoricalCrossentropy": "axis",
    },
    "The operand is a shape or a count, and a huge one would exhaust the memory.": {
        "tf.fill tf.zeros tf.ones tf.range ops.Bincount ops.CTCLoss": "extremes"
    },
    "A known difference: onnxruntime's LSTM and GRU end the process on an empty batch.": {
        "LSTM GRU RNN Bidirectional": "empty"
    },
    "A known difference: onnxruntime's recurrent kernels lose a NaN that infinities make inside them.": {
        RECURRENT: "inf -inf"
    },
}
