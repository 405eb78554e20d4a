"""Operator families. Inference, passes and lowering treat the members of one alike."""

UNARY = frozenset(
    """Abs Acos Acosh Asin Asinh Atan Atanh BitCast BitwiseNot Cast Ceil Celu Cos Cosh Elu Erf Exp
    Expm1 Floor Gelu HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Log1p Mish Neg Not
    Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh
    ThresholdedRelu""".split()
)
# The result has the shape of the first input; any others are scalars or give only a type.
SHAPE_PRESERVING = UNARY | {"CastLike", "Clip"}
BROADCASTING = frozenset(
    """Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less
    LessOrEqual Max Mean Min Mod Mul Or Pow PRelu StringConcat Sub Sum Where Xor""".split()
)
REDUCTIONS = frozenset(
    """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum ReduceSumSquare""".split()
)
# They keep the elements and their order, and change only the shape.
RESHAPING = frozenset({"Flatten", "Reshape", "Squeeze", "Unsqueeze"})
# Two such nodes differ even when their inputs are the same.
RANDOM = frozenset(
    """Bernoulli Dropout Multinomial RandomNormal RandomNormalLike RandomUniform
    RandomUniformLike""".split()
)
# Their `axis` attribute counts the dims of the first input.
ALONG_AXIS = frozenset(
    """ArgMax ArgMin Compress Concat Flatten Gather GatherElements Hardmax LogSoftmax
    LpNormalization ScatterElements Softmax Split TopK Unique""".split()
)
# All their outputs are optional, and a call gives every one.
ALL_OUTPUTS = frozenset({"GRU", "LSTM", "RNN", "Unique"})
WITH_SUBGRAPHS = frozenset({"If", "Loop", "Scan", "SequenceMap"})
