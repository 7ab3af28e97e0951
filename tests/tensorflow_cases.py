"""Small graphs for each of TensorFlow's operators. TensorFlow gives the expected results."""

import collections
import inspect

import numpy as np
import tensorflow as tf

raw = tf.raw_ops
rng = np.random.default_rng(6)

# `without` lists the routes that cannot take the case; "free" stands for inputs whose sizes are left open.
Case = collections.namedtuple("Case", "function arrays without tolerance")
CASES = {}


def case(name, function, *arrays, without="", tolerance=None):
    assert name not in CASES
    CASES[name] = Case(function, arrays, without.split(), tolerance)


def reals(*shape, low=-2.0, high=2.0):
    return rng.uniform(low, high, shape).astype(np.float32)


def f32(values):
    return np.array(values, np.float32)


def i32(values):
    return np.array(values, np.int32)


def i64(values):
    return np.array(values, np.int64)


def op(name, /, **fixed):
    """The raw operator, with its other inputs given in order."""
    function = getattr(raw, name)
    names = [parameter for parameter in inspect.signature(function).parameters if parameter not in fixed]
    return lambda *inputs: function(**dict(zip(names, inputs, strict=False)), **fixed)


def raw_case(name, *arrays, label="", without="", tolerance=None, **fixed):
    case(f"{name}-{label}" if label else name, op(name, **fixed), *arrays, without=without, tolerance=tolerance)


def together(names, *arrays, label="", without="", tolerance=None, **fixed):
    """Several operators on the same inputs."""
    names = names.split()
    function = lambda *inputs: [op(name, **fixed)(*inputs) for name in names]  # noqa: E731
    case(f"{names[0]}-{label}" if label else names[0], function, *arrays, without=without, tolerance=tolerance)


# ---- Pointwise

SIGNED, SMALL, POSITIVE = reals(3, 4, low=-4, high=8), reals(3, 4, low=-0.9, high=0.9), reals(3, 4, low=1.1, high=3)
WITH_ZEROS = f32([[0, 1, -2, 0], [3, 0, 0, -1], [1, 2, 3, 4]])
ODD = f32([np.nan, np.inf, -np.inf, 0, 1.5])
WHOLE, DIVISORS = i32([[-3, -7, -10, 9], [3, 7, 10, 0]]), i32([3, -3, 4, -2])

together("Abs Neg Sign Square Ceil Floor Relu Relu6 Elu Selu Softplus Softsign Sigmoid Tanh Exp Erf Erfc", SIGNED)
together("Acos Asin Atan Atanh Asinh Cos Cosh Sin Sinh Tan Expm1 Log1p", SMALL)
together("Expm1 Log1p", reals(8, low=-1e-5, high=1e-5), label="tiny")
together("Acosh Log Sqrt Rsqrt Reciprocal Inv", POSITIVE)
together("Round Rint", f32([-2.5, -1.5, -0.4, 0.5, 1.5, 2.6]))
together("Abs Neg Sign Square Relu Relu6 Round Invert", WHOLE, label="int32")
together("IsNan IsInf IsFinite", ODD)
together("Add AddV2 Sub Mul Div RealDiv Maximum Minimum SquaredDifference Atan2", SIGNED, reals(4))
together("FloorDiv FloorMod Mod TruncateDiv", SIGNED, f32([1.3, -1.7, 2.1, -0.9]))
together("FloorDiv FloorMod TruncateDiv TruncateMod Div", WHOLE, DIVISORS, label="int32")
together("Equal NotEqual Less LessEqual Greater GreaterEqual", WITH_ZEROS, f32([0, 2, -2, 3]))
together("DivNoNan MulNoNan", SIGNED, WITH_ZEROS)
together("Xdivy Xlogy Xlog1py", WITH_ZEROS, np.abs(WITH_ZEROS))
together("LogicalAnd LogicalOr", SIGNED > 2, SMALL > 0)
together("BitwiseAnd BitwiseOr BitwiseXor", WHOLE, DIVISORS)
together("LeftShift RightShift", WHOLE, i32([0, 1, 5, 40]))
raw_case("LogicalNot", SIGNED > 2)
raw_case("Pow", POSITIVE, SMALL)
raw_case("LeakyRelu", SIGNED, alpha=0.3)
raw_case("ApproximateEqual", SIGNED, SIGNED * (SMALL > 0))
raw_case("ClipByValue", SIGNED, f32(-1), f32(3))
raw_case("Select", np.array([True, False, True]), SIGNED, SMALL)
raw_case("SelectV2", np.array([True, False, True, False]), SIGNED, f32(7))
raw_case("Bucketize", SIGNED, boundaries=[-1, 0, 2.5])
case("AddN", lambda a, b: [tf.add_n([a, b, a]), raw.AccumulateNV2(inputs=[a, b], shape=[3, 4])], SIGNED, SMALL)
case("Cast", lambda x: [tf.cast(x, dtype) for dtype in (tf.int32, tf.int64, tf.bool)], SIGNED)
case("Bitcast", lambda x: [tf.bitcast(x, tf.int32), tf.bitcast(x, tf.uint8)], SIGNED, without="onnx tflite")

# ---- Along axes

CUBE = reals(2, 3, 4)
case(
    "reductions", lambda x: [f(x, [0, -1]) for f in (tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min)], CUBE
)
case("products", lambda x: [tf.reduce_prod(x, 1, True), tf.math.reduce_euclidean_norm(x, 2), tf.nn.l2_loss(x)], CUBE)
case("integer mean", lambda x: tf.reduce_mean(x, 1), WHOLE)
case("computed axes", tf.reduce_sum, CUBE, i32([1]))
case("All", lambda x: [tf.reduce_all(x, 1), tf.reduce_any(x, 2)], CUBE > -1)
case("ArgMax", lambda x: [tf.argmax(x, 1), tf.argmin(x, -1, tf.int32)], CUBE)
case("Cumsum", lambda x: [tf.cumsum(x, 1, True, True), tf.math.cumprod(x, -1)], CUBE)
case("TopK", lambda x: tuple(tf.math.top_k(x, 2)), CUBE)
case("Softmax", lambda x: [tf.nn.softmax(x), tf.nn.log_softmax(x, 1)], CUBE)
raw_case("InTopK", SIGNED, i32([0, 3, 1]), k=2)
raw_case("InTopKV2", SIGNED, i32([0, 3, 1]), i32(2))
UNFIT_SCORES = f32([[1, np.nan, 3], [np.inf, 1, 2], [1, 2, 3], [1, 2, 3], [1, 2, 3]])
raw_case("InTopKV2", UNFIT_SCORES, i32([0, 0, 3, -1, 2]), label="unfit", k=2)
raw_case("SoftmaxCrossEntropyWithLogits", SIGNED, np.abs(SMALL))
raw_case("SparseSoftmaxCrossEntropyWithLogits", SIGNED, i32([0, 3, 1]))
together("LowerBound UpperBound", f32([[0, 1, 1, 3], [2, 2, 4, 5]]), f32([[1, 4], [2, 0]]))
together("LowerBound UpperBound", f32([[1, 2, 2]]), f32([[2, np.nan, 9]]), label="nan")

# ---- Shapes and movement

case("Shape", lambda x: [op(name)(x) + tf.cast(x[0, 0, 0], tf.int32) for name in ("Shape", "Size", "Rank")], CUBE)
case("ShapeN", lambda a, b: tf.reshape(a, raw.ShapeN(input=[a, b])[1]), CUBE, reals(6, 4))
case(
    "BroadcastTo", lambda a, b: tf.broadcast_to(a, raw.BroadcastArgs(s0=tf.shape(a), s1=tf.shape(b))), reals(3, 1), CUBE
)
case("Reshape", lambda x: tf.squeeze(tf.expand_dims(tf.reshape(x, [-1, 1, 6]), -1), [1]), CUBE)
case("EnsureShape", lambda x: tf.ensure_shape(x, [None, 3, 4]) * 2, CUBE)
case("Fill", lambda x, y: tf.fill(tf.shape(x), y) + raw.ZerosLike(x=x) + raw.OnesLike(x=x), CUBE, f32(3))
raw_case("Range", i32(7), i32(-2), i32(-3))
raw_case("LinSpace", f32(1), f32(-2), num=4)
case("Transpose", lambda x: tf.transpose(x, [2, 0, 1]), CUBE)
case("Concat", lambda a, b: [tf.concat([a, b], -1), raw.Concat(concat_dim=0, values=[a, b])], SIGNED, SMALL)
case("Pack", lambda a, b: tf.unstack(tf.stack([a, b], -1), 4, 1), SIGNED, SMALL)
case("Split", lambda x: tf.split(x, 2, -1) + tf.split(x, [1, -1], 1), CUBE)
case(
    "Slice", lambda x, start: [tf.slice(x, [0, 1, 1], [-1, 2, 2]), tf.slice(x, start, [1, 1, 2])], CUBE, i32([1, 0, 2])
)
case("StridedSlice", lambda x, i: [x[..., ::-2], x[1, None, :-1], x[:, i], x[-1, -1, -1]], CUBE, i32(-2))
case("StridedSlice-early start", lambda x, i: [tf.concat([x, x[start::-1]], 0) for start in (-9, i)], CUBE, i32(-7))
raw_case("StridedSlice", CUBE, label="masked index", begin=[1], end=[2], strides=[1], begin_mask=1, shrink_axis_mask=1)
case(
    "TensorStridedSliceUpdate",
    lambda x, y: op("TensorStridedSliceUpdate")(x, [0, 1], [3, 4], [2, 2], y),
    SIGNED,
    reals(2, 2),
)
PADS = [[1, 0], [2, 1]]
case(
    "Pad",
    lambda x: [
        tf.pad(x, PADS),
        tf.pad(x, PADS, constant_values=2),
        tf.pad(x, PADS, "REFLECT"),
        tf.pad(x, PADS, "SYMMETRIC"),
    ],
    SIGNED,
)
case("Tile", lambda x: tf.tile(x, [2, 1, 3]), CUBE)
case("Reverse", lambda x: [tf.reverse(x, [0, -1]), raw.Reverse(tensor=x, dims=[False, True, False])], CUBE)
raw_case("ReverseSequence", CUBE, i32([3, 2]), seq_dim=2)
case("Roll", lambda x, shift: [tf.roll(x, [1, -5], [1, 2]), tf.roll(x, shift, 1)], CUBE, i32(5))
together("DepthToSpace SpaceToDepth", reals(1, 2, 4, 8), block_size=2)
case(
    "SpaceToBatchND",
    lambda x: tf.batch_to_space(tf.space_to_batch(x, [2, 3], [[1, 0], [0, 2]]) + 1, [3, 2], [[0, 1], [1, 0]]),
    reals(2, 3, 4, 2),
)
case(
    "SpaceToBatch",
    lambda x: op("BatchToSpace", block_size=2)(
        op("SpaceToBatch", block_size=2)(x, [[1, 0], [0, 0]]) + 1, [[0, 1], [1, 0]]
    ),
    reals(2, 3, 4, 2),
)
case(
    "Identity",
    lambda x: tf.identity_n([tf.stop_gradient(raw.Snapshot(input=x)), raw.PreventGradient(input=raw.DeepCopy(x=x))]),
    SIGNED,
)
case(
    "CheckNumerics",
    lambda x: raw.CheckNumericsV2(tensor=tf.debugging.check_numerics(tf.guarantee_const(x), "a"), message="b"),
    SIGNED,
)
case(
    "Const",
    lambda x: [
        x + tf.compat.v1.constant([1, 2], tf.float32, [3, 4]),
        x + tf.cast(tf.constant([1, -2, 3, 4], tf.float16), tf.float32),
        x + tf.cast(tf.constant(-3, tf.int8, [4]), tf.float32),
        tf.reduce_sum(x) + tf.compat.v1.constant([1.0, 2], shape=[300, 100]),
    ],
    SIGNED,
)

# ---- Indices

ROWS = i32([[2, 0], [1, 1]])
case(
    "Gather",
    lambda x, i: [tf.gather(x, i, axis=1), tf.gather(x, i, batch_dims=1), tf.gather(x, i, axis=2, batch_dims=1)],
    CUBE,
    ROWS,
)
together("Gather GatherNd", SIGNED, ROWS, label="first")
raw_case("ScatterNd", i32([[2], [0], [2]]), SIGNED, shape=[5, 4])
together(
    "TensorScatterAdd TensorScatterSub TensorScatterMin TensorScatterMax TensorScatterUpdate", SIGNED, ROWS, reals(2)
)
raw_case("InvertPermutation", i32([2, 0, 3, 1]))
case("OneHot", lambda i: [tf.one_hot(i, 3), tf.one_hot(i - 1, 4, 5, -1, 1)], ROWS)
raw_case("Where", WITH_ZEROS)
together("Unique UniqueWithCounts", i32([4, 1, 4, 7, 1, 1]))
together("UniqueV2 UniqueWithCountsV2", i32([[4, 1], [0, 2], [4, 1]]), axis=[0])
raw_case("ListDiff", i32([4, 1, 4, 7, 2]), i32([4, 2]))
raw_case("DynamicPartition", CUBE, i32([[0, 2, 0], [1, 0, 2]]), num_partitions=3)
case(
    "DynamicStitch",
    lambda i, j, a, b: [op(name)([i, j], [a, b]) for name in ("DynamicStitch", "ParallelDynamicStitch")],
    i32([[3, 0]]),
    i32([1, 2]),
    reals(1, 2, 3),
    reals(2, 3),
)
together("SegmentSum SegmentMean SegmentProd SegmentMin SegmentMax", SIGNED, i32([0, 0, 2]))
together(
    "UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMin UnsortedSegmentMax",
    CUBE,
    i32([[1, -1, 0], [1, 2, 0]]),
    num_segments=3,
)
together("SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN", SIGNED, i32([2, 0, 1, 1]), i32([0, 0, 0, 2]))
together(
    " ".join(f"SparseSegment{kind}WithNumSegments" for kind in ("Sum", "Mean", "SqrtN")),
    SIGNED,
    i32([2, 0, 1]),
    i32([0, 0, 2]),
    num_segments=4,
)
case(
    "Bincount",
    lambda bins, weights: [op("Bincount")(bins, 3, weights), op("Bincount")(bins, 5, f32([]))],
    i32([1, 4, 1, 0]),
    reals(4),
)
case(
    "DenseBincount",
    lambda bins: [op("DenseBincount", binary_output=flag)(bins, 3, f32([])) for flag in (False, True)],
    i32([[1, 4, 1], [0, 2, 2]]),
)

# ---- Matrices

case("MatMul", lambda a, b: [tf.matmul(a, b, transpose_a=True), tf.matmul(a, b, transpose_b=True)], SIGNED, SMALL)
together("BatchMatMul BatchMatMulV2", CUBE, reals(2, 5, 4), adj_y=True)
raw_case("BatchMatMulV3", CUBE, reals(1, 3, 2), adj_x=True, Tout=tf.float32)
case("Einsum", lambda a, b: tf.einsum("...bc,cd->d...b", a, b), CUBE, reals(4, 5))
raw_case("Cross", reals(2, 3), reals(2, 3))
SQUARES = f32([[[0, 2, 1], [1, 0, 3], [4, 1, 0]], [[2, 1, 0], [0, 0, 1], [1, 3, 1]]])
together("MatrixDeterminant MatrixInverse", SQUARES, without="free")
case("MatrixBandPart", lambda x: [tf.linalg.band_part(x, 0, 1), tf.linalg.band_part(x, -1, 0)], CUBE)
together("MatrixDiag MatrixDiagPart", CUBE)
together("MatrixSetDiag", CUBE, reals(2, 3))
for align in ["LEFT_RIGHT", "RIGHT_LEFT"]:
    case(
        f"diagonals-{align}",
        lambda x, align=align: [
            tf.linalg.diag_part(x, k=(-1, 2), padding_value=9, align=align),
            tf.linalg.diag_part(x, k=-1),
            tf.linalg.diag(x, k=(-1, 1), padding_value=9, align=align),
            tf.linalg.diag(x, k=1, num_rows=4),
            tf.linalg.set_diag(x, x[:, :, :3] * 2, k=(-2, 0), align=align),
        ],
        CUBE,
        without="free",
    )
case(
    "diagonals-V2",
    lambda x: [
        op("MatrixDiagPartV2")(x, [0, 2], 0.0),
        op("MatrixDiagV2")(x, -2, -1, -1, 1.0),
        op("MatrixSetDiagV2")(x, x[:, 0, :2], 2),
    ],
    CUBE,
)

# ---- Layers

IMAGE, VOLUME = reals(2, 7, 6, 4), reals(1, 4, 5, 4, 2)
FILTER, HALF_FILTER, DEEP_FILTER = reals(3, 2, 4, 6), reals(3, 2, 2, 6), reals(2, 3, 2, 2, 3)
VECTORS = [reals(4), reals(4), reals(4), reals(4, low=0.5)]
for padding in ["SAME", "VALID"]:
    case(
        f"Conv2D-{padding}",
        lambda x, p=padding: [tf.nn.conv2d(x, FILTER, [2, 1], p), tf.nn.conv2d(x, FILTER, 1, p, dilations=2)],
        IMAGE,
    )
    case(f"Depthwise-{padding}", lambda x, p=padding: tf.nn.depthwise_conv2d(x, FILTER, [1, 2, 2, 1], p), IMAGE)
    case(f"Conv3D-{padding}", lambda x, p=padding: tf.nn.conv3d(x, DEEP_FILTER, [1, 1, 2, 1, 1], p), VOLUME)
    case(
        f"pools-{padding}",
        lambda x, p=padding: [
            tf.nn.max_pool2d(x, 3, 2, p),
            tf.nn.avg_pool2d(x, 3, 2, p),
            op("MaxPoolV2", padding=p)(x, [1, 2, 3, 1], [1, 1, 2, 1]),
        ],
        IMAGE,
    )
    case(
        f"pools3D-{padding}",
        lambda x, p=padding: [tf.nn.max_pool3d(x, 2, 2, p), tf.nn.avg_pool3d(x, 3, 2, p)],
        VOLUME,
        without="free",
    )
    case(
        f"atrous-{padding}",
        lambda x, p=padding: [
            tf.nn.atrous_conv2d(x, FILTER, 2, p),
            tf.nn.depthwise_conv2d(x, FILTER, [1] * 4, p, dilations=[3, 2]),
        ],
        IMAGE,
    )
    raw_case(
        "MaxPoolWithArgmax",
        IMAGE,
        ksize=[1, 3, 2, 1],
        strides=[1, 2, 2, 1],
        padding=padding,
        include_batch_in_index=padding == "SAME",
        label=padding,
    )
    raw_case(
        "ExtractImagePatches",
        IMAGE,
        ksizes=[1, 3, 2, 1],
        strides=[1, 2, 1, 1],
        rates=[1, 1, 2, 1],
        padding=padding,
        label=padding,
    )
    raw_case(
        "Dilation2D",
        IMAGE,
        filter=reals(3, 2, 4),
        strides=[1, 2, 1, 1],
        rates=[1, 1, 2, 1],
        padding=padding,
        label=padding,
    )
raw_case(
    "ExtractImagePatches",
    reals(1, 4, 6, 3),
    ksizes=[1, 2, 2, 1],
    strides=[1, 2, 2, 1],
    rates=[1] * 4,
    padding="VALID",
    label="tiles",
)
case("explicit padding", lambda x: tf.nn.conv2d(x, FILTER, 2, [[0, 0], [2, 0], [1, 3], [0, 0]]), IMAGE)
case("groups", lambda x: tf.nn.conv2d(x, HALF_FILTER, 1, "SAME"), IMAGE, without="free")
raw_case("Conv", IMAGE, filter=FILTER, strides=[1, 1, 2, 1], padding="SAME")
for padding, size in [("SAME", [13, 12]), ("VALID", [16, 12])]:
    case(
        f"transposed-{padding}",
        lambda x, p=padding, size=size: tf.nn.conv2d_transpose(x, reals(3, 2, 5, 4), [2, *size, 5], 2, p),
        IMAGE,
    )
case(
    "transposed-computed",
    lambda x: tf.nn.conv2d_transpose(x, FILTER[..., :4], tf.shape(x) * [1, 2, 2, 1], 2, "SAME"),
    IMAGE,
)
case("transposed-3D", lambda x: tf.nn.conv3d_transpose(x, DEEP_FILTER[..., :2], [1, 8, 9, 8, 2], 2, "SAME"), VOLUME)
case(
    "transposed-depthwise",
    lambda x: op("DepthwiseConv2dNativeBackpropInput", strides=[1, 2, 2, 1], padding="SAME")(
        [2, 14, 11, 2], HALF_FILTER[..., :2], x
    ),
    IMAGE,
)
case(
    "BiasAdd",
    lambda x: [
        tf.nn.bias_add(x, VECTORS[0]),
        tf.nn.bias_add(x, FILTER[0, 0, 0, :1].repeat(7), "NCHW"),
        op("BiasAddV1")(x, VECTORS[1]),
    ],
    IMAGE,
)
for name in ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"]:
    case(name, lambda x, name=name: op(name, is_training=False, epsilon=0.01)(x, *VECTORS)[0], IMAGE)
case("batch statistics", lambda x: op("FusedBatchNormV3", exponential_avg_factor=0.25)(x, *VECTORS)[:3], IMAGE)
case(
    "channels first",
    lambda x: op("FusedBatchNormV3", data_format="NCHW")(x, *VECTORS[:2], [], [])[:3],
    reals(2, 4, 3, 5),
)
raw_case("LRN", IMAGE, depth_radius=1, bias=1.5, alpha=0.3, beta=0.75)

CELL = [reals(2, 3), reals(2, 3), reals(7, 12), reals(3), reals(3), reals(3), reals(12)]
case("LSTMBlockCell", lambda x: op("LSTMBlockCell", use_peephole=True, cell_clip=1.0)(x, *CELL), reals(2, 4))
case("BlockLSTM", lambda x: [op(name)(i64(3), x, *CELL) for name in ("BlockLSTM", "BlockLSTMV2")], reals(3, 2, 4))
raw_case("GRUBlockCell", reals(2, 4), reals(2, 3), w_ru=reals(7, 6), w_c=reals(7, 3), b_ru=reals(6), b_c=reals(3))

# ---- Images

for rule in [{}, {"align_corners": True}, {"half_pixel_centers": True}]:
    label = "".join(rule) or "plain"
    together("ResizeBilinear ResizeNearestNeighbor", IMAGE, size=[10, 4], label=label, **rule)
    raw_case("ResizeBicubic", IMAGE, size=[10, 4], label=label, **rule)
raw_case("ResizeNearestNeighbor", reals(1, 14, 26, 1), size=[46, 22], label="rounding", without="free")
raw_case("ResizeArea", IMAGE, size=[3, 8])
raw_case("ResizeArea", IMAGE, size=[3, 4], align_corners=True, label="corners")
for kernel in ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"]:
    raw_case(
        "ScaleAndTranslate",
        IMAGE,
        size=[4, 9],
        scale=[0.47, 1.37],
        translation=[0.3, 1.1],
        kernel_type=kernel,
        antialias=kernel != "lanczos1",
        label=kernel,
    )
case("antialias", lambda x: tf.image.resize(x, [3, 4], antialias=True), IMAGE)
CROPS = f32([[0.1, 0.2, 0.9, 0.7], [0.8, -0.23, 0.1, 1.21], [0, 0, 1, 1]])
for method, size in [("bilinear", [3, 4]), ("nearest", [4, 1])]:
    raw_case(
        "CropAndResize",
        IMAGE,
        CROPS[:2],
        i32([1, 0]),
        crop_size=size,
        method=method,
        extrapolation_value=9.0,
        label=method,
    )
COLORS = np.concatenate([reals(1, 3, 4, 3, low=0, high=1), np.full((1, 1, 4, 3), 0.5, np.float32)], 1)
together("RGBToHSV HSVToRGB", COLORS)
together("AdjustHue AdjustSaturation AdjustContrastv2", COLORS, f32(0.7))
raw_case("AdjustSaturation", COLORS, f32(2.5), label="more")

BOXES = f32([[0, 0, 1, 1], [0, 0.1, 1, 1.1], [1, 0.5, 0, 0], [0, 2, 1, 3], [0, 2.1, 1, 3.1], [0, 5, 1, 6]])
SCORES = f32([0.9, 0.75, 0.6, 0.95, 0.5, 0.3])
raw_case("NonMaxSuppression", BOXES, SCORES, max_output_size=10)
raw_case("NonMaxSuppressionV2", BOXES, SCORES, i32(2), f32(0.5))
raw_case("NonMaxSuppressionV3", BOXES, SCORES, max_output_size=2**31 - 1, iou_threshold=0.5, score_threshold=0.4)
raw_case(
    "NonMaxSuppressionV4",
    BOXES,
    SCORES,
    max_output_size=8,
    iou_threshold=0.4,
    score_threshold=0.1,
    pad_to_max_output_size=True,
)
for sigma in [0.0, 0.5]:
    raw_case(
        "NonMaxSuppressionV5",
        BOXES,
        SCORES,
        max_output_size=5,
        iou_threshold=0.5,
        score_threshold=0.2,
        soft_nms_sigma=sigma,
        label=str(sigma),
    )
for boxes, padded in [(BOXES[None, :, None] / 5, False), (np.stack([BOXES, BOXES[::-1]], 1)[None], True)]:
    raw_case(
        "CombinedNonMaxSuppression",
        boxes.repeat(2, 0),
        reals(2, 6, 2, low=0, high=1),
        max_output_size_per_class=3,
        max_total_size=7,
        iou_threshold=0.5,
        score_threshold=0.3,
        pad_per_class=padded,
        clip_boxes=not padded,
        label=str(padded),
    )

# ---- Quantisation

raw_case("FakeQuantWithMinMaxArgs", SIGNED, min=-1.3, max=5.1)
raw_case("FakeQuantWithMinMaxArgs", SIGNED, min=0.3, max=5.1, num_bits=4, narrow_range=True, label="narrow")
raw_case("FakeQuantWithMinMaxVars", SIGNED, f32(-1.3), f32(5.1), num_bits=10)
raw_case("FakeQuantWithMinMaxVarsPerChannel", SIGNED, min=f32([-1, -2, 0, -3]), max=f32([1, 5, 3, 0]), without="free")
together("QuantizeAndDequantizeV2 QuantizeAndDequantizeV4", SIGNED, input_min=-2.1, input_max=5.0, range_given=True)
raw_case(
    "QuantizeAndDequantizeV2",
    SIGNED,
    input_min=[0.0] * 3,
    input_max=[0.0] * 3,
    axis=0,
    round_mode="HALF_UP",
    narrow_range=True,
    label="measured",
)
raw_case("QuantizeAndDequantizeV3", SIGNED, input_min=0.0, input_max=5.0, num_bits=5, signed_input=False)
for mode in ["MIN_COMBINED", "MIN_FIRST", "SCALED"]:
    case(
        f"Dequantize-{mode}",
        lambda x, mode=mode: [
            x
            + op("Dequantize", mode=mode)(
                tf.constant(np.array([0, 5, 100, 127]).astype(dtype.as_numpy_dtype)), -1.3, 2.9
            )
            for dtype in (tf.quint8, tf.qint8)
        ],
        SIGNED,
    )

# ---- Signals


def parts(x):
    return [tf.math.real(x), tf.math.imag(x)]


case(
    "complex",
    lambda a, b: [
        parts(f(tf.complex(a, b), tf.complex(b, 1.0))) for f in (tf.add, tf.subtract, tf.multiply, tf.divide)
    ],
    SIGNED,
    SMALL,
)
case(
    "polar",
    lambda a, b: [
        f(-tf.math.conj(tf.cast(a, tf.complex64) * tf.exp(1j * tf.cast(b, tf.complex64))))
        for f in (tf.abs, tf.math.angle)
    ],
    POSITIVE,
    SMALL,
)
for rank in ["", "2D", "3D"]:
    lengths = [4, 2, 6][-int(rank[:1] or 1) :]
    case(
        f"FFT{rank}",
        lambda a, b, rank=rank: [parts(op(name + rank)(tf.complex(a, b))) for name in ("FFT", "IFFT")],
        CUBE,
        CUBE**2,
        without="free",
    )
    case(f"RFFT{rank}", lambda x, rank=rank, lengths=lengths: parts(op("RFFT" + rank)(x, lengths)), reals(4, 3, 7))
    case(
        f"IRFFT{rank}",
        lambda x, rank=rank, lengths=lengths: op("IRFFT" + rank)(op("RFFT" + rank)(x, lengths) * 2, lengths),
        reals(4, 3, 7),
    )
case("stft", lambda x: tf.abs(tf.signal.stft(x, 12, 5, 16)), reals(2, 40))
raw_case("AudioSpectrogram", reals(50, 2), window_size=12, stride=7)
raw_case(
    "Mfcc",
    reals(1, 3, 129, low=0.1),
    i32(16000),
    filterbank_channel_count=20,
    dct_coefficient_count=7,
    lower_frequency_limit=100.0,
)

# ---- Sparse and ragged tensors

PLACES = i64([[0, 1], [0, 3], [3, 2]])
raw_case("SparseToDense", PLACES, reals(3), f32(7), output_shape=i64([4, 4]))
raw_case("SparseReshape", PLACES, i64([4, 6]), i64([2, -1, 3]))
raw_case("SparseFillEmptyRows", PLACES, reals(3), i64([5, 4]), f32(7))
raw_case("SparseTensorDenseMatMul", PLACES, reals(3), SIGNED, a_shape=i64([4, 4]), adjoint_a=True, adjoint_b=True)
case(
    "sets",
    lambda a, b: [
        op("DenseToDenseSetOperation", set_operation=kind)(a, b) for kind in ("a-b", "b-a", "intersection", "union")
    ],
    i32([[3, 1, 3, 7], [2, 2, 0, 5]]),
    i32([[7, 4, 3], [9, 5, 5]]),
)
for merges in [False, True]:
    raw_case("CTCGreedyDecoder", reals(9, 2, 3), i32([9, 6]), merge_repeated=merges, label=str(merges))
SPLITS, OUTER = i64([0, 2, 2, 5, 6]), i64([0, 3, 3, 4])


def nested(values, splits, outer):
    return tf.RaggedTensor.from_nested_row_splits(values, [outer, splits], validate=False)


raw_case("RaggedRange", i32([0, 5, 2]), i32([3, 0, 1]), i32([1, -2, 1]))
case(
    "RaggedGather",
    lambda v, s, o, i: op("RaggedGather", OUTPUT_RAGGED_RANK=3)([o, s], v, i),
    reals(6, 2),
    SPLITS,
    OUTER,
    ROWS,
)
case("RaggedTensorToSparse", lambda v, s, o: op("RaggedTensorToSparse")([o, s], v), reals(6, 2), SPLITS, OUTER)
case(
    "RaggedTensorToTensor",
    lambda *x: [nested(*x).to_tensor(9.0), nested(*x).to_tensor(shape=[4, None, 2, 2])],
    reals(6, 2),
    SPLITS,
    OUTER,
)
case(
    "value rows",
    lambda v, rows: tf.RaggedTensor.from_value_rowids(v, rows, 4, validate=False).to_tensor(),
    reals(3),
    i64([0, 0, 2]),
)


def map_rows(values, splits):
    rows = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
    mapped = tf.map_fn(
        lambda row: tf.concat([row, row * 2], 0), rows, fn_output_signature=tf.RaggedTensorSpec([None], ragged_rank=0)
    )
    return mapped.values, mapped.row_splits


case("ragged map", map_rows, reals(6), SPLITS)

# ---- Lists and tables


def edit_list(x, y):
    shape = {"element_shape": [4], "element_dtype": tf.float32}
    items = raw.TensorListPushBack(input_handle=op("TensorListFromTensor", element_shape=[4])(x), tensor=y)
    items, last = op("TensorListPopBack", **shape)(op("TensorListSetItem")(items, 1, -y))
    items = op("TensorListScatterIntoExistingList")(op("TensorListResize")(items, 5), x[:1], [4])
    empty = op("TensorListPushBack")(op("EmptyTensorList", **shape)(-1), y)
    scattered = [op("TensorListScatter")(x, [2, 0, 3], [4]), op("TensorListScatterV2")(x, [2, 0, 3], [4], 6)]
    return [op("TensorListStack", **shape)(each) for each in (items, empty, *scattered)] + [
        last,
        op("TensorListGather", **shape)(items, [4, 1]),
        y[op("TensorListLength")(items) - op("TensorListElementShape", shape_type=tf.int32)(items)[0]],
    ]


def split_list(x, lengths):
    items = op("TensorListSplit", element_shape=[-1, 4])(x, lengths)
    second = op("TensorListGetItem", element_dtype=tf.float32)(items, 2, [-1, 4])
    items = op("TensorListSetItem")(items, 0, tf.concat([second, x], 0))
    return op("TensorListConcat", element_dtype=tf.float32)(items), op("TensorListConcatV2", element_dtype=tf.float32)(
        items, [-1, 4], i64([])
    )


def split_array(x, lengths):
    handle, flow = raw.TensorArrayV3(size=3, dtype=tf.float32, clear_after_read=False)
    flow = op("TensorArraySplitV3")(handle, x, lengths, flow)
    results = op("TensorArrayReadV3", dtype=tf.float32)(handle, 2, flow)
    with tf.control_dependencies([results]), tf.control_dependencies([raw.TensorArrayCloseV3(handle=handle)]):
        return tf.identity(results)


def look_up(keys, values, fallback):
    def function(queries):
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), fallback)
        return table.lookup(queries), tf.size(queries, tf.int64) + table.size()

    return function


def old_tables(queries):
    results = []
    for version in ["", "V2"]:
        table = op("HashTable" + version, key_dtype=tf.int64, value_dtype=tf.float32, shared_name=f"table{version}")()
        filling = op("InitializeTable" + version)(table, i64([7, 3]), f32([1, 2]))
        tf.compat.v1.add_to_collection(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS, filling)
        results.append(
            op("LookupTableFind" + version)(table, queries, f32(-1))
            + tf.cast(op("LookupTableSize" + version)(table), tf.float32)
        )
    return results


case("list", edit_list, SIGNED, reals(4))
case("split list", split_list, SIGNED, i64([1, 0, 2]))
case("split array", split_array, SIGNED, i64([1, 0, 2]))
case("table", look_up(i64([7, 3, 9]), f32([1, 2, 3]), -1.0), i64([[3, 4], [9, 7]]))
case("old tables", old_tables, i64([3, 4, 7]))

# ---- Strings, which only the engine takes

TEXTS = np.array(["Élan  vital", "", "a b,C"])
ENGINE_ONLY = "onnx tflite free"
case("string table", look_up(["a b,C", "x"], ["first", "second"], "none"), TEXTS, without=ENGINE_ONLY)
case(
    "case",
    lambda x: [f(x, encoding) for f in (tf.strings.lower, tf.strings.upper) for encoding in ("", "utf-8")],
    TEXTS,
    without=ENGINE_ONLY,
)
case("join", lambda x: [tf.strings.join([x, "!", x], "-"), x + x, tf.not_equal(x, "")], TEXTS, without=ENGINE_ONLY)
case(
    "numbers",
    lambda i, x: [tf.as_string(i), tf.as_string(i > 0), tf.strings.to_number(x)],
    WHOLE,
    np.array(["1.5", "-2e3"]),
    without=ENGINE_ONLY,
)
case(
    "StringSplit",
    lambda x: [op("StringSplit", skip_empty=flag)(x, " ") for flag in (False, True)],
    TEXTS,
    without=ENGINE_ONLY,
)
case(
    "StringSplitV2",
    lambda x: [op("StringSplitV2", maxsplit=most)(x, mark) for mark, most in [("", -1), (" ", 1), ("b,", -1)]],
    TEXTS,
    without=ENGINE_ONLY,
)

# ---- Functions, and checks that have no effect on the results


def call_functions(x):
    inner = tf.function(lambda a, b: (a - b, tf.split(a, 2, 1)[1]))

    @tf.function
    def with_effects(a):
        tf.debugging.Assert(tf.size(a) > 0, [a])
        tf.print("", end="")
        return inner(inner(a, 1.0)[0], a * a)

    with tf.control_dependencies([raw.ControlTrigger()]):
        return with_effects(raw.Print(input=x, data=[x], first_n=0) + tf.compat.v1.placeholder_with_default(2.0, []))


def choose_by_number(x, numbers):
    def checked():
        tf.debugging.Assert(tf.size(x) > 0, [x])
        return x + 1

    def counted(i, y):
        return i + 1, y + checked()

    others = [lambda: x * 2, lambda: -x]
    results = [tf.switch_case(number, [lambda: x + 1, *others]) for number in tf.unstack(numbers)]
    stateful = tf.function(
        lambda: [
            tf.switch_case(numbers[1], [checked, *others]),
            tf.cond(numbers[0] < 0, checked, others[0]),
            tf.while_loop(lambda i, _: i < numbers[3], counted, (0, x))[1],
        ]
    )
    return results + stateful()


case("functions", call_functions, SIGNED)
case("Case", choose_by_number, SIGNED, i32([-1, 0, 1, 2, 7]))

# ---- Control flow, of which each is built in both of TensorFlow's ways


def two_choices(x, flag):
    first, same = tf.cond(flag, lambda: (x * 2, x), lambda: (tf.ones_like(x), x))
    return tf.cond(flag, lambda: first + same, lambda: tf.cond(x[0, 0] > 0, lambda: -first, lambda: first - x))


def nested_loops(x, count):
    def body(i, total):
        inner = tf.while_loop(lambda j, _: j < i, lambda j, y: (j + 1, y * 0.5 + x), (0, total))[1]
        return i + 1, tf.cond(i % 2 > 0, lambda: inner - 1, lambda: inner + total)

    return tf.while_loop(lambda i, _: i < count, body, (0, x))


def loop_in_branch(x, flag):
    return tf.cond(
        flag, lambda: tf.while_loop(lambda y: tf.reduce_sum(y) < 99, lambda y: [y * 2], [tf.abs(x)]), lambda: [x]
    )


def growing(x, count):
    shapes = (tf.TensorShape([]), tf.TensorShape([None, 4]))
    return tf.while_loop(
        lambda i, _: i < count,
        lambda i, y: (i + 1, tf.concat([y, x + y[-1]], 0)),
        (0, tf.ensure_shape(x, [3, 4])),
        shapes,
    )[1]


def uneven_items(x, count):
    start = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False, element_shape=[None, 4])
    items = tf.while_loop(lambda i, _: i < count, lambda i, items: (i + 1, items.write(i, x[: 3 - i])), (0, start))[1]
    return items.concat(), items.size()


def item_in_branch(x, flag):
    items = tf.TensorArray(tf.float32, 2, clear_after_read=False)
    return tf.cond(flag, lambda: items.write(0, x[0]), lambda: items.write(0, x[1] * 2)).write(1, x[2]).stack()


YES, NO = np.array(True), np.array(False)


def by_vector(x, flags):
    """Unlike tf.cond, the operator takes any tensor with elements for true."""
    then_branch, else_branch = (tf.function(side).get_concrete_function(x) for side in (tf.abs, tf.negative))
    return raw.If(cond=flags, input=[x], Tout=[x.dtype], then_branch=then_branch, else_branch=else_branch)


FLOWS = {
    "true": (two_choices, SIGNED, YES),
    "false": (two_choices, SIGNED, NO),
    "vector": (by_vector, SIGNED, np.array([False])),
    "nested": (nested_loops, SIGNED, i32(4)),
    "no turns": (nested_loops, SIGNED, i32(0)),
    "loop in branch": (loop_in_branch, SIGNED, YES),
    "growing": (growing, SIGNED, i32(3)),
    "map": (lambda x: tf.map_fn(lambda item: tf.reduce_sum(item, 0) * 2, x), CUBE),
    "scan": (lambda x: tf.scan(lambda total, item: total * item + 1, x, reverse=True), CUBE),
    "uneven items": (uneven_items, SIGNED, i32(3)),
    "item in branch": (item_in_branch, SIGNED, NO),
}
