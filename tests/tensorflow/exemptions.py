"""What the census cannot ask of TensorFlow, by the reason."""

NON_FINITE = "nan inf -inf"
EVERY_EDGE = f"{NON_FINITE} -0 extremes empty"
SCATTERS = "Scatter ScatterNd ResourceScatter ResourceScatterNd TensorScatter".split()
EXEMPT = {
    "A free size is at least 1 in JAX.": {"XlaCallModule": "empty"},
    "The order of a sum or a product is not defined, and decides what overflows or is absorbed.": {
        "Sum Mean Prod MatMul _FusedMatMul SparseMatMul AdjustContrastv2": "extremes",
        "Conv2D _FusedConv2D FusedDepthwiseConv2dNative": "extremes",
        "Conv3DBackpropFilterV2 XlaConv XlaConvV2 XlaDot XlaDotV2 XlaEinsum": "extremes",
    },
    "The steps of a Fourier transform are not defined, and decide where an infinity turns to NaN.": {
        "FFT FFT2D FFT3D IFFT IFFT2D IFFT3D RFFT RFFT2D RFFT3D": f"{NON_FINITE} extremes",
        "AudioSpectrogram": "inf -inf",
    },
    "Where a matrix is not positive definite, TensorFlow leaves the upper triangle as its memory was.": {
        "Cholesky": f"{NON_FINITE} -0 extremes"
    },
    "The order of elimination is not defined, nor which pivot a NaN is.": {
        "MatrixInverse MatrixSolve LogMatrixDeterminant": "nan extremes",
        "MatrixTriangularSolve": "extremes mixed",
        "Lu Qr MatrixSolveLs TridiagonalSolve": f"{NON_FINITE} extremes",
        "Svd": "extremes",
    },
    "The kernels compare with <, so where NaN ranks depends on the order in which they meet it.": {
        "ApproxTopK TopKV2 NthElement MaxPool MaxPool3D MaxPoolWithArgmax CumulativeLogsumexp": "nan",
        "RGBToHSV AdjustHue AdjustSaturation MaxPoolGradV2 XlaReduceWindow": "nan",
        "MaxPoolGradGrad MaxPoolGradGradV2": "nan -inf",
        "CTCBeamSearchDecoder": "nan inf",
        " ".join(scatter + kind for scatter in SCATTERS for kind in ("Min", "Max")): "nan",
        "QuantizeAndDequantizeV4": "mixed",
    },
    "With explicit padding the kernel starts from the lowest finite float, and otherwise from -inf.": {
        "MaxPool": "-inf"
    },
    "A box that is not finite has an overlap of NaN, which each kernel compares in its own way.": {
        " ".join(f"NonMaxSuppression{version}" for version in ("", "V2", "V3", "V4", "V5")): NON_FINITE
    },
    "TensorFlow's CPU kernels flush subnormal results to zero, and its GPU kernels do not.": {
        "FloorDiv RGBToHSV AdjustSaturation": "extremes",
        "FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3": "extremes",
    },
    "The float64 kernel gives NaN for a huge operand, where the float32 one gives 1.": {
        "Erf": "inf -inf extremes"
    },
    "The 3-D kernel takes the lowest float for padding, and the 2-D one does not.": {"AvgPool3D": "extremes"},
    "Which neighbours a kernel multiplies by a weight of zero is not defined.": {
        "ResizeBicubicGrad ScaleAndTranslateGrad CropAndResizeGradImage": f"{NON_FINITE} extremes",
        "LRNGrad ResizeBilinearGrad": f"{NON_FINITE} extremes",
        "LRN ResizeBilinear FusedResizeAndPadConv2D ScaleAndTranslate": f"{NON_FINITE} extremes",
        "Mfcc": "inf",
    },
    "The kernel casts a position or a hue to an integer, which C++ leaves undefined for these.": {
        "ImageProjectiveTransformV2 ImageProjectiveTransformV3": f"{NON_FINITE} extremes",
        "SampleDistortedBoundingBox SampleDistortedBoundingBoxV2": f"{NON_FINITE} extremes",
        "AdjustSaturation": "-inf",
    },
    "The kernel casts a multiple of the range to an integer, which C++ leaves undefined for these.": {
        "QuantizeDownAndShrinkRange Requantize QuantizedBatchNormWithGlobalNormalization": NON_FINITE,
        "QuantizedAdd QuantizedBiasAdd QuantizedConv2D QuantizedMatMul QuantizedMul": NON_FINITE,
        "QuantizedConcat QuantizedRelu QuantizedRelu6": NON_FINITE,
        "QuantizeV2": "nan",
    },
    "TensorFlow has a file in the place of this operand.": {"_NumberImages _PickImage": "extremes empty"},
    "Indices outside the dense shape make no sparse tensor, and these kernels do not check them.": {
        "SparseReshape SparseReorder SparseConcat SparseSoftmax": "extremes",
        "SparseAdd SparseSparseMaximum SparseSparseMinimum SparseSplit": "extremes",
    },
    "Splits outside the tokens make no ragged tensor.": {"TFText>NgramsStringJoin": "extremes"},
    "The kernel leaves its result unwritten.": {
        "RFFT3D DepthwiseConv2dNativeBackpropFilter QuantizedResizeBilinear": "empty"
    },
    "The kernel's product overflows an int32, which C++ leaves undefined.": {
        "QuantizedBatchNormWithGlobalNormalization": "extremes"
    },
    "The kernel never returns.": {"AdjustHue": "inf -inf extremes"},
    "It crashes on no text.": {"WhitespaceTokenizeWithOffsets": "empty"},
    "It crashes on an id outside the vocabulary.": {"SentencepieceIdToStringOp": "extremes"},
    "TensorFlow refuses it.": {
        "Reverse QuantizedConv2D XlaDynamicSlice XlaGather": "empty",
        "ResourceScatterDiv": "-0",
    },
    "Its operands have fixed shapes.": {"ParallelConcat DataFormatVecPermute Mfcc": "empty"},
    "It runs only on a GPU.": {"CudnnRNN CudnnRNNV2 CudnnRNNV3": EVERY_EDGE},
}
