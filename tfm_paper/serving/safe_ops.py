"""Lists the TensorFlow ops that a served graph may use. None reaches files, the network or Python.

The safe ops are listed, and not the unsafe ones, because TensorFlow has some 1,500 ops and no
reliable way to tell which are unsafe: even `ReadFile` is not marked as stateful. The list holds the
ops that this package's exports use, and the tensor arithmetic that a custom attention or
feed-forward network is likely to need.
"""

_CONTROL_FLOW = """
    Assert Case If NoOp PartitionedCall Placeholder PlaceholderWithDefault StatefulPartitionedCall
    StatelessCase StatelessIf StatelessWhile While
"""
_VARIABLES = """
    AssignAddVariableOp AssignSubVariableOp AssignVariableOp DisableCopyOnRead ReadVariableOp
    ResourceGather ResourceGatherNd VarHandleOp VarIsInitializedOp
"""
_TEXT = """
    AsString CaseFoldUTF8 NormalizeUTF8 ReduceJoin RegexFullMatch RegexReplace RegexSplitWithOffsets
    SentencepieceDetokenizeOp SentencepieceIdToStringOp SentencepieceOp SentencepieceStringToIdOp
    SentencepieceTokenizeOp SentencepieceTokenizeWithOffsetsOp StaticRegexFullMatch
    StaticRegexReplace StringFormat StringJoin StringLength StringLower StringSplitV2 StringStrip
    StringUpper Substr UnicodeDecode UnicodeDecodeWithOffsets UnicodeEncode UnicodeTranscode
    UnsortedSegmentJoin
"""
_ARRAYS = """
    BatchToSpaceND Bitcast BroadcastArgs BroadcastTo Cast CheckNumerics ConcatV2 Const
    DenseBincount Bincount Diag DiagPart DynamicPartition DynamicStitch EmptyTensorList EnsureShape
    ExpandDims ExtractImagePatches Fill GatherNd GatherV2 Identity IdentityN InvertPermutation
    ListDiff LowerBound MatrixBandPart MatrixDiagPartV3 MatrixDiagV3 MatrixSetDiagV3 MirrorPad
    OneHot OnesLike Pack Pad PadV2 RaggedGather RaggedRange RaggedTensorToTensor Range Rank Reshape
    ReverseSequence ReverseV2 Roll ScatterNd Select SelectV2 Shape ShapeN Size Slice SpaceToBatchND
    Split SplitV Squeeze StopGradient StridedSlice TensorListFromTensor TensorListGetItem
    TensorListLength TensorListPopBack TensorListPushBack TensorListReserve TensorListSetItem
    TensorListStack TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub
    TensorScatterUpdate Tile TopKV2 Transpose Unique UniqueV2 Unpack UpperBound Where ZerosLike
"""
_ARITHMETIC = """
    Abs Acos Acosh Add AddN AddV2 All Angle Any ArgMax ArgMin Asin Asinh Atan Atan2 Atanh
    BatchMatMul BatchMatMulV2 BatchMatMulV3 BitwiseAnd BitwiseOr BitwiseXor Bucketize Ceil
    ClipByValue Complex ComplexAbs Conj Cos Cosh Cumprod Cumsum CumulativeLogsumexp Div DivNoNan
    Einsum Equal Erf Erfc EuclideanNorm Exp Expm1 FFT FFT2D Floor FloorDiv FloorMod Greater
    GreaterEqual IFFT IFFT2D IRFFT Imag IsFinite IsInf IsNan LeftShift Less LessEqual Lgamma Log
    Log1p LogicalAnd LogicalNot LogicalOr MatMul Max Maximum Mean Min Minimum Mod Mul MulNoNan Neg
    NotEqual Pow Prod RFFT Real RealDiv Reciprocal RightShift Rint Round Rsqrt SegmentMax
    SegmentMean SegmentMin SegmentSum Sign Sin Sinh Sqrt Square SquaredDifference Sub Sum Tan Tanh
    TruncateDiv TruncateMod UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd
    UnsortedSegmentSum Xdivy Xlogy
"""
_NEURAL_NETWORKS = """
    AvgPool BiasAdd Conv2D DepthwiseConv2dNative Elu FusedBatchNormV3 L2Loss LeakyRelu LogSoftmax
    MaxPool Relu Relu6 Selu Sigmoid Softmax Softplus Softsign StatelessRandomGetKeyCounter
    StatelessRandomNormalV2 StatelessRandomUniformV2
"""

SAFE_OPS = frozenset(
    " ".join([_CONTROL_FLOW, _VARIABLES, _TEXT, _ARRAYS, _ARITHMETIC, _NEURAL_NETWORKS]).split()
)
