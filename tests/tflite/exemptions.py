"""What the census cannot ask of LiteRT, by the reason.

The kit already leaves out each element on which LiteRT's sets of kernels disagree.
"""

NON_FINITE = "nan inf -inf"
EVERY_EDGE = f"{NON_FINITE} -0 extremes empty"
EXEMPT = {
    "The order of a sum or a product is not defined, and decides what overflows or is absorbed.": {
        "FULLY_CONNECTED Convolution2DTransposeBias STABLEHLO_REDUCE_WINDOW LSTM": "extremes"
    },
    "The kernel clamps each partial sum to the finite floats, and the threads decide which those are.": {
        "ADD_N": "inf -inf extremes"
    },
    "The steps of a Fourier transform are not defined, and decide where an infinity turns to NaN.": {
        "RFFT2D": "inf -inf extremes",
        "SignalRfft SignalIrfft": NON_FINITE,
        "AudioSpectrogram": "inf -inf",
    },
    "The kernels compare with <, so where NaN ranks depends on the order in which they meet it.": {
        "MAXIMUM MINIMUM REDUCE_MAX REDUCE_MIN ARG_MAX ARG_MIN TOPK_V2 MAX_POOL_2D REDUCE_WINDOW": "nan",
        "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN": "nan",
        "STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_REDUCE_WINDOW STABLEHLO_SCATTER": "nan",
    },
    "The clamps in recurrent kernels turn NaN into a bound, where LiteRT's other kernels keep it.": {
        "RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN SVDF": "nan",
        "UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM": "mixed",
        "LSTM": "inf -inf",
    },
    "A box without a finite area does not suppress itself, and the kernel gives it again and again.": {
        "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5": f"{NON_FINITE} -0"
    },
    "Which neighbours a kernel multiplies by a weight of zero is not defined.": {
        "RESIZE_BILINEAR": NON_FINITE,
        "Mfcc": "inf",
    },
    "The kernel casts a float to an integer, which C++ leaves undefined for these.": {
        "QUANTIZE": "nan",
        "POW": "extremes",
    },
    "The kernel reads a position of an empty axis, which is outside its operand.": {
        "STABLEHLO_GATHER": "empty"
    },
    "Which of equal maxima a window takes is not defined, and the unpooling shows it.": {
        "MaxPoolingWithArgmax2D MaxUnpooling2D": "nan inf -0"
    },
    "Boxes that are not finite have an overlap of NaN.": {"TFLite_Detection_PostProcess": "mixed"},
    "XNNPACK, which has their only kernels, refuses it.": {"MaxPoolingWithArgmax2D MaxUnpooling2D": "empty"},
    "TFLite Micro has only fixed sizes.": {
        """SignalDelay SignalEnergy SignalFftAutoScale SignalFilterBank SignalFilterBankLog SignalFramer
        SignalFilterBankSpectralSubtraction SignalFilterBankSquareRoot SignalIrfft SignalOverlapAdd SignalPCAN
        SignalRfft SignalStacker SignalWindow""": "empty"
    },
    "It takes a batch of one.": {"TFLite_Detection_PostProcess": "empty"},
    "The result's shape is in the file, and does not follow the operands.": {
        "STABLEHLO_RNG_BIT_GENERATOR": "empty"
    },
    "LiteRT has no kernel for it, so the tests have only recorded answers.": {
        "Landmarks2TransformMatrix TransformLandmarks TransformTensorBilinear PosenetDecoderOp": EVERY_EDGE
    },
    "LiteRT has no kernel for it. The tests compare with TensorFlow Text, on empty strings too.": {
        """RaggedTensorToTensor TFText>NgramsStringJoin TFText>WhitespaceTokenizeWithOffsetsV2 tftext:Ngrams
        tftext:WhitespaceTokenizer TFSentencepieceTokenizeOp TFText>FastSentencepieceTokenize""": EVERY_EDGE
    },
    "LiteRT cannot run it without TensorFlow, whose own census covers these rules.": {"Flex": EVERY_EDGE},
}
