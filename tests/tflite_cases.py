"""Small TFLite models, by operator family. Sizes are odd and unequal, so that a mixed-up axis shows."""

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType as Activation
from ai_edge_litert.schema_py_generated import MirrorPadMode, Padding, TensorType
from tensors import booleans, floats, given, integers, positives, result, weights
from tflite_builder import TfliteModel as Model
from tflite_builder import op

MATRIX, CUBE = floats(5, 7), floats(3, 5, 7)
IMAGE, FREE_IMAGE = floats(2, 7, 10, 3), floats("N", "H", "W", 3)
BOOL, INT32, INT64 = result("bool"), result("int32"), result("int64")
FUSED = {name: getattr(Activation, name) for name in ["RELU", "RELU6", "RELU_N1_TO_1"]}
PADDINGS = {"SAME": Padding.SAME, "VALID": Padding.VALID}


def unary_cases():
    signed = "ABS NEG SIGN FLOOR CEIL ROUND SQUARE EXP SIN COS TANH LOGISTIC ELU HARD_SWISH LOG_SOFTMAX"
    for name in [*signed.split(), "RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"]:
        yield name, Model(op(f"y = {name} x"), x=floats(3, 5, 7, low=-7, high=7))
    for name in ["SQRT", "RSQRT", "LOG"]:
        yield name, Model(op(f"y = {name} x"), x=positives(3, 5, 7))


def binary_cases():
    wide = floats(3, 5, 7, low=-7, high=7)
    for name in ["ADD", "SUB", "MUL", "DIV"]:
        plain = op(f"y = {name} a b", name.title())
        yield name, Model(plain, a=CUBE, b=CUBE)
        yield f"{name} broadcast", Model(plain, a=weights(5, 1), b=floats("N", 1, 7))
        for label, activation in FUSED.items():
            fused = op(f"y = {name} a b", name.title(), fusedActivationFunction=activation)
            yield f"{name} {label}", Model(fused, a=wide, b=floats(7))
    for name in ["MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"]:
        yield name, Model(op(f"y = {name} a b"), a=floats(3, 1, 7), b=floats(5, 1))
    for name in ["FLOOR_DIV", "FLOOR_MOD"]:
        yield name, Model(op(f"y = {name} a b"), a=floats(5, 3), b=[0.7, -1.1, 1.3])
    # Truncation and flooring part ways where the signs differ.
    for name in ["ADD", "SUB", "MUL", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM"]:
        options = name.title() if len(name) == 3 else None
        yield f"{name} int32", Model(op(f"y = {name} a b", options), a=integers(5, 4), b=[3, -3, 7, -4], y=INT32)
    for name in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]:
        yield name, Model(op("s = SIGN a"), op("t = SIGN b"), op(f"y = {name} s t"), a=CUBE, b=MATRIX, y=BOOL)
    for name in ["LOGICAL_AND", "LOGICAL_OR"]:
        yield name, Model(op(f"y = {name} a b"), a=booleans(3, 5, 7), b=booleans(5, 7), y=BOOL)


POINTWISE = {
    "LEAKY_RELU": Model(op("y = LEAKY_RELU x", "LeakyRelu", alpha=0.3), x=CUBE),
    "PRELU": Model(op("y = PRELU x slope"), x=IMAGE, slope=weights(1, 1, 3)),
    "GELU": Model(op("y = GELU x", "Gelu"), x=CUBE),
    "GELU tanh": Model(op("y = GELU x", "Gelu", approximate=True), x=CUBE),
    "POW": Model(op("t = ABS a"), op("y = POW t b"), a=MATRIX, b=floats(7, low=0.3, high=2)),
    "ADD_N": Model(op("y = ADD_N a b c"), a=MATRIX, b=MATRIX, c=MATRIX),
    "LOGICAL_NOT": Model(op("y = LOGICAL_NOT x"), x=booleans(5, 7), y=BOOL),
    "SELECT": Model(op("y = SELECT c a b"), c=booleans(5, 7), a=MATRIX, b=MATRIX),
    "SELECT whole rows": Model(op("y = SELECT c a b"), c=booleans(5), a=MATRIX, b=MATRIX),
    "SELECT between scalars": Model(op("y = SELECT c a b"), c=booleans(1), a=floats(), b=floats()),
    "SELECT_V2": Model(op("y = SELECT_V2 c a b"), c=booleans(5, 1), a=floats("N", 1, 7), b=-9.0),
    "CAST to int32": Model(op("y = CAST x"), x=floats(5, 7, low=-50, high=50), y=INT32),
    "CAST to bool": Model(op("t = RELU x"), op("y = CAST t"), x=MATRIX, y=BOOL),
    "CAST from int64": Model(op("y = CAST x"), x=integers(5, 7, dtype="int64")),
    "ATAN2": Model(op("y = ATAN2 a b"), a=MATRIX, b=MATRIX),
    "BITWISE_XOR": Model(op("y = BITWISE_XOR a b"), a=integers(5, 7), b=integers(7), y=INT32),
    "RIGHT_SHIFT": Model(op("y = RIGHT_SHIFT a b"), a=integers(5, 7), b=[0, 1, 2, 3, 5, 40, -1], y=INT32),
    "BITCAST": Model(op("y = BITCAST x"), x=MATRIX, y=INT32),
    "CAST from bool": Model(op("y = CAST x"), x=booleans(5, 7)),
}

SHAPE_OF_X = op("s = SHAPE x", "Shape", outType=TensorType.INT32)

SHAPES = {
    "SHAPE": Model(SHAPE_OF_X, op("y = ADD s n", "Add"), x=FREE_IMAGE, n=integers(4), s=INT32, y=INT32),
    "RESHAPE": Model(op("y = RESHAPE x shape"), x=floats("N", 5, 6), shape=[-1, 3, 10]),
    "RESHAPE by option": Model(op("y = RESHAPE x", "Reshape", newShape=[7, -1]), x=CUBE),
    "RESHAPE by a SHAPE chain": Model(
        SHAPE_OF_X,
        op("n = STRIDED_SLICE s zero one one", "StridedSlice", shrinkAxisMask=1),
        op("shape = PACK n rest", "Pack", valuesCount=2),
        op("y = RESHAPE x shape"),
        x=floats("N", 4, 5, 3),
        zero=[0],
        one=[1],
        rest=60,
        s=INT32,
        n=INT32,
        shape=INT32,
    ),
    "SQUEEZE": Model(op("y = SQUEEZE x", "Squeeze", squeezeDims=[-2]), x=floats(1, 3, 1, 5)),
    "RANK": Model(op("r = RANK x"), op("y = ADD n r", "Add"), x=CUBE, n=integers(4), r=INT32, y=INT32),
    "SQUEEZE an axis twice": Model(op("y = SQUEEZE x", "Squeeze", squeezeDims=[1, -2]), x=floats(3, 1, 5)),
    "SQUEEZE all": Model(op("y = SQUEEZE x", "Squeeze"), x=floats(1, 3, 1, 5)),
    "EXPAND_DIMS": Model(op("y = EXPAND_DIMS x axis"), x=floats("N", 5), axis=-2),
    "FILL": Model(SHAPE_OF_X, op("f = FILL s v"), op("y = SUB f x", "Sub"), x=floats("T", 3), v=1.5, s=INT32),
    "ZEROS_LIKE": Model(op("z = ZEROS_LIKE x"), op("y = MAXIMUM x z"), x=MATRIX),
    "RANGE": Model(op("r = RANGE a b c"), op("y = ADD x r", "Add"), x=MATRIX, a=2.0, b=-1.4, c=-0.5),
}


def strided_slice(begin, end, strides, x=CUBE, **masks):
    operator = op("y = STRIDED_SLICE x begin end strides", "StridedSlice", **masks)
    return Model(operator, x=x, begin=begin, end=end, strides=strides)


PADS = [[0, 0], [2, 1], [1, 3], [0, 0]]

MOVEMENT = {
    "TRANSPOSE": Model(op("y = TRANSPOSE x order"), x=FREE_IMAGE, order=[2, 0, 3, 1]),
    "CONCATENATION": Model(op("y = CONCATENATION a b", "Concatenation", axis=-2), a=CUBE, b=floats(3, 2, 7)),
    "PACK": Model(op("y = PACK a b c", "Pack", valuesCount=3, axis=1), a=MATRIX, b=MATRIX, c=weights(5, 7)),
    "PACK last": Model(op("y = PACK a b", "Pack", valuesCount=2, axis=-1), a=MATRIX, b=MATRIX),
    "UNPACK": Model(op("a b c = UNPACK x", "Unpack", num=3, axis=1), outputs="c a b", x=floats("N", 3, 7)),
    "SPLIT": Model(op("a b c = SPLIT axis x", "Split", numSplits=3), outputs="a b c", x=floats(5, 9), axis=-1),
    "SPLIT_V": Model(
        op("a b c = SPLIT_V x sizes axis", "SplitV", numSplits=3), outputs="a b c", x=CUBE, sizes=[2, -1, 1], axis=2
    ),
    "SLICE": Model(op("y = SLICE x begin size"), x=floats(3, "T", 7), begin=[1, 2, 3], size=[2, -1, 3]),
    "STRIDED_SLICE": strided_slice([0, -4, 1], [2, 100, -1], [1, 2, 3]),
    "STRIDED_SLICE backwards": strided_slice([2, -1, 5], [0, -100, 0], [-1, -2, -3]),
    "STRIDED_SLICE open ends": strided_slice([1, 2, 3], [2, 3, 4], [1, 1, -1], beginMask=0b001, endMask=0b110),
    "STRIDED_SLICE shrink": strided_slice([0, -1, 2], [3, 0, 3], [1, 1, 1], shrinkAxisMask=0b110),
    "STRIDED_SLICE ellipsis": strided_slice([0, 1], [0, 6], [1, 2], ellipsisMask=0b01),
    "STRIDED_SLICE new axis": strided_slice([1, 0, 1], [3, 0, 4], [1, 1, 1], newAxisMask=0b010),
    "STRIDED_SLICE by offsets": strided_slice([1, -2, 3], [2, 2, 2], [1, 1, 1], offset=True, beginMask=0b100),
    "STRIDED_SLICE free": strided_slice([0, 1], [0, -1], [1, 2], floats("N", "T"), beginMask=1, endMask=1),
    "REVERSE_V2": Model(op("y = REVERSE_V2 x axes"), x=CUBE, axes=[1]),
    "PAD": Model(op("y = PAD x pads"), x=FREE_IMAGE, pads=PADS),
    "PADV2": Model(op("y = PADV2 x pads value"), x=IMAGE, pads=PADS, value=-1.5),
    "MIRROR_PAD reflect": Model(op("y = MIRROR_PAD x p", "MirrorPad", mode=MirrorPadMode.REFLECT), x=IMAGE, p=PADS),
    "MIRROR_PAD symmetric": Model(op("y = MIRROR_PAD x p", "MirrorPad", mode=MirrorPadMode.SYMMETRIC), x=IMAGE, p=PADS),
    "BROADCAST_TO": Model(op("y = BROADCAST_TO x shape"), x=floats(5, 1), shape=[3, 5, 7]),
    "TILE": Model(op("y = TILE x repeats"), x=CUBE, repeats=[2, 1, 3]),
    "DEPTH_TO_SPACE": Model(op("y = DEPTH_TO_SPACE x", "DepthToSpace", blockSize=2), x=floats(2, 5, 7, 12)),
    "SPACE_TO_DEPTH": Model(op("y = SPACE_TO_DEPTH x", "SpaceToDepth", blockSize=2), x=floats(2, 4, 10, 3)),
    "GATHER": Model(op("y = GATHER x i", "Gather", axis=1), x=CUBE, i=[[4, 0, 1], [2, 3, 2]]),
    "GATHER embeddings": Model(op("y = GATHER t i", "Gather"), t=weights(19, 5), i=integers("N", "T", low=0, high=18)),
    "GATHER batched": Model(op("y = GATHER x i", "Gather", axis=1, batchDims=1), x=CUBE, i=[[4, 0], [1, 2], [3, 3]]),
    "WHERE": Model(op("at = WHERE c"), op("y = SUM at axis", "Reducer"), c=booleans(5, 7), axis=0, at=INT64, y=INT64),
    "GATHER_ND": Model(op("y = GATHER_ND x i"), x=CUBE, i=[[0, 4], [2, 2], [1, 3]]),
}


def reduction_cases():
    for name in ["SUM", "MEAN", "REDUCE_PROD", "REDUCE_MIN", "REDUCE_MAX"]:
        yield name, Model(op(f"y = {name} x axes", "Reducer"), x=floats(3, 5, 4), axes=[0, -1])
        yield f"{name} kept", Model(op(f"y = {name} x axis", "Reducer", keepDims=True), x=FREE_IMAGE, axis=1)
    for name in ["REDUCE_ANY", "REDUCE_ALL"]:
        yield name, Model(op(f"y = {name} x axes", "Reducer"), x=booleans(9, 2, 7), axes=[1], y=BOOL)
    for name, options in {"ARG_MIN": "ArgMin", "ARG_MAX": "ArgMax"}.items():
        for dtype in ["int32", "int64"]:
            operator = op(f"y = {name} x axis", options, outputType=getattr(TensorType, dtype.upper()))
            yield f"{name} {dtype}", Model(operator, x=CUBE, axis=1, y=result(dtype))


REDUCTIONS = {
    "SUM of no axes": Model(op("y = SUM x axes", "Reducer"), x=CUBE, axes=np.zeros(0, "int32")),
    "MEAN of a scalar": Model(op("y = MEAN x axes", "Reducer"), x=floats(), axes=[0]),
    "CUMSUM": Model(op("y = CUMSUM x axis", "Cumsum"), x=CUBE, axis=1),
    "CUMSUM exclusive reverse": Model(op("y = CUMSUM x a", "Cumsum", exclusive=True, reverse=True), x=CUBE, a=-1),
    "NON_MAX_SUPPRESSION_V4": Model(
        op("i n = NON_MAX_SUPPRESSION_V4 boxes scores limit overlap floor"),
        outputs="i n",
        boxes=floats(40, 4, low=0, high=1),
        scores=floats(40, low=0, high=1),
        limit=25,
        overlap=0.3,
        floor=0.4,
        i=INT32,
        n=INT32,
    ),
    "TOPK_V2": Model(op("v i = TOPK_V2 x k"), outputs="v i", x=CUBE, k=3, i=INT32),
    "SOFTMAX": Model(op("y = SOFTMAX x", "Softmax", beta=1.0), x=floats("N", 5, "T")),
    "SOFTMAX beta": Model(op("y = SOFTMAX x", "Softmax", beta=0.4), x=CUBE),
    "L2_NORMALIZATION": Model(op("y = L2_NORMALIZATION x", "L2Norm"), x=CUBE),
    "LOCAL_RESPONSE_NORMALIZATION": Model(
        op("y = LOCAL_RESPONSE_NORMALIZATION x", "LocalResponseNormalization", radius=2, bias=1.5, alpha=0.2, beta=0.6),
        x=floats(2, 3, 5, 7),
    ),
}


def dense(x, biased=True, **fields):
    operator = op(f"y = FULLY_CONNECTED x w {'b' if biased else '_'}", "FullyConnected", **fields)
    return Model(operator, x=x, w=weights(4, 7), b=weights(4))


def batch_matmul(a, b, **fields):
    return Model(op("y = BATCH_MATMUL a b", "BatchMatMul", **fields), a=a, b=b)


PRODUCTS = {
    "FULLY_CONNECTED": dense(floats("N", 7)),
    "FULLY_CONNECTED without bias": dense(MATRIX, biased=False),
    "FULLY_CONNECTED RELU": dense(MATRIX, fusedActivationFunction=Activation.RELU),
    "FULLY_CONNECTED flattens": dense(CUBE),
    "FULLY_CONNECTED keeps dimensions": dense(floats("N", "T", 7), keepNumDims=True),
    "BATCH_MATMUL": batch_matmul(floats("N", 5, 7), floats("N", 7, 4)),
    "BATCH_MATMUL broadcast": batch_matmul(floats(2, 1, 5, 7), floats(3, 7, 4)),
    "BATCH_MATMUL adjoints": batch_matmul(floats(3, 7, 5), floats(3, 4, 7), adjX=True, adjY=True),
    "BATCH_MATMUL weights": batch_matmul(CUBE, weights(7, 4)),
}


def conv_op(**fields):
    return op("y = CONV_2D x w b", "Conv2D", **({"strideH": 1, "strideW": 1} | fields))


def depthwise_op(**fields):
    defaults = {"strideH": 1, "strideW": 1, "depthMultiplier": 1}
    return op("y = DEPTHWISE_CONV_2D x w b", "DepthwiseConv2D", **(defaults | fields))


def pool_op(name, **fields):
    return op(f"y = {name} x", "Pool2D", filterHeight=2, filterWidth=3, **({"strideH": 1, "strideW": 1} | fields))


def window_cases():
    variants = {
        f"{label} stride {rows}x{columns}": (IMAGE, {"padding": padding, "strideH": rows, "strideW": columns})
        for label, padding in PADDINGS.items()
        for rows, columns in [(1, 1), (2, 2), (3, 2)]
    }
    variants["free"] = (FREE_IMAGE, {"strideH": 2, "strideW": 2})
    for label, activation in FUSED.items():
        variants[label] = (floats(2, 7, 10, 3, low=-9, high=9), {"fusedActivationFunction": activation})
    for label, (x, fields) in variants.items():
        yield f"CONV_2D {label}", Model(conv_op(**fields), x=x, w=weights(5, 2, 3, 3), b=weights(5))
        yield f"DEPTHWISE_CONV_2D {label}", Model(depthwise_op(**fields), x=x, w=weights(1, 2, 3, 3), b=weights(3))
        for name in ["MAX_POOL_2D", "AVERAGE_POOL_2D"]:
            yield f"{name} {label}", Model(pool_op(name, **fields), x=x)


def transpose_conv(shape, padding, biased=False, **fields):
    text = "y = TRANSPOSE_CONV shape w x" + " b" * biased
    operator = op(text, "TransposeConv", padding=padding, strideH=2, strideW=3, **fields)
    return Model(operator, x=floats(2, 4, 5, 3), shape=shape, w=weights(6, 3, 4, 3), b=weights(6))


DILATIONS = {"dilationHFactor": 2, "dilationWFactor": 3}

CONVOLUTIONS = {
    "CONV_2D dilated": Model(conv_op(**DILATIONS), x=IMAGE, w=weights(5, 3, 2, 3), b=weights(5)),
    "CONV_2D grouped": Model(conv_op(), x=floats(2, 7, 5, 6), w=weights(10, 3, 3, 3), b=weights(10)),
    "CONV_2D float16 weights": Model(
        op("w = DEQUANTIZE half_w"),
        op("b = DEQUANTIZE half_b"),
        conv_op(),
        x=IMAGE,
        half_w=weights(5, 3, 3, 3, dtype="float16"),
        half_b=weights(5, dtype="float16"),
    ),
    "DEPTHWISE_CONV_2D dilated": Model(depthwise_op(**DILATIONS), x=IMAGE, w=weights(1, 3, 2, 3), b=weights(3)),
    "DEPTHWISE_CONV_2D multiplier": Model(
        depthwise_op(depthMultiplier=2), x=IMAGE, w=weights(1, 3, 3, 6), b=weights(6)
    ),
    "CONV_3D": Model(
        op("y = CONV_3D x w b", "Conv3D", strideD=1, strideH=2, strideW=2),
        x=floats(2, 5, 6, 7, 3),
        w=weights(3, 2, 3, 3, 4),
        b=weights(4),
    ),
    "CONV_3D_TRANSPOSE": Model(
        op("y = CONV_3D_TRANSPOSE shape w x b", "Conv3D", strideD=1, strideH=2, strideW=2),
        x=floats(2, 3, 4, 5, 3),
        shape=[2, 3, 8, 10, 4],
        w=weights(3, 2, 3, 4, 3),
        b=weights(4),
    ),
    "TRANSPOSE_CONV SAME": transpose_conv([2, 8, 15, 6], Padding.SAME),
    "TRANSPOSE_CONV SAME short": transpose_conv([2, 7, 13, 6], Padding.SAME),
    "TRANSPOSE_CONV VALID": transpose_conv([2, 9, 16, 6], Padding.VALID),
    "TRANSPOSE_CONV bias": transpose_conv([2, 8, 15, 6], Padding.SAME, biased=True),
    "TRANSPOSE_CONV RELU": transpose_conv([2, 8, 15, 6], Padding.SAME, True, fusedActivationFunction=Activation.RELU),
}


def resize_cases():
    rules = {"asymmetric": {}, "align_corners": {"alignCorners": True}, "half_pixel": {"halfPixelCenters": True}}
    for name in ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"]:
        for rule, fields in rules.items():
            operator = op(f"y = {name} x size", name.title().replace("_", ""), **fields)
            yield f"{name} {rule}", Model(operator, x=floats("N", 3, 8, 2), size=[5, 4])


def branch(*operators):
    return Model(*operators, a=MATRIX, b=MATRIX)


def loop_part(*operators, **described):
    return Model(*operators, i=integers(), h=MATRIX, **described)


CONTROL = {
    # Whatever c is, each branch runs once.
    "IF": Model(
        op("y = IF c a b", "If", thenSubgraphIndex=1, elseSubgraphIndex=2),
        op("n = LOGICAL_NOT c"),
        op("z = IF n b a", "If", thenSubgraphIndex=1, elseSubgraphIndex=2),
        outputs="y z",
        subgraphs=[branch(op("y = SUB a b", "Sub")), branch(op("t = TANH a"), op("y = MUL t b", "Mul"))],
        c=booleans(1),
        a=MATRIX,
        b=MATRIX,
        n=BOOL,
    ),
    "STABLEHLO_CASE": Model(
        *(
            op(f"{y} = STABLEHLO_CASE {i} a b", "StablehloCase", branchSubgraphIndices=[1, 2, 3])
            for y, i in ["yi", "zj", "wk"]
        ),
        outputs="y z w",
        subgraphs=[branch(op(f"y = {name} a b", name.title())) for name in ["ADD", "SUB", "MUL"]],
        i=given(1, "int32"),
        j=given(0, "int32"),
        k=given(-4, "int32"),
        a=MATRIX,
        b=MATRIX,
    ),
    "WHILE": Model(
        op("count y = WHILE zero x", "While", condSubgraphIndex=1, bodySubgraphIndex=2),
        subgraphs=[
            loop_part(op("y = LESS i limit"), limit=3, y=BOOL),
            loop_part(
                op("next = ADD i one", "Add"),
                op("p = FULLY_CONNECTED h w _", "FullyConnected"),
                op("y = TANH p"),
                outputs="next y",
                one=1,
                w=weights(7, 7),
                next=INT32,
            ),
        ],
        x=MATRIX,
        zero=0,
        count=INT32,
    ),
}

INTERFACES = {
    "Interface out of alphabetical order": Model(
        op("z = SUB b a", "Sub"),
        op("y = ADD b a", "Add"),
        op("m = MUL b a", "Mul"),
        outputs="z y m",
        b=MATRIX,
        a=MATRIX,
    ),
}

# ---- Quantised models

INPUT_SCALE = 0.02
MIDDLE_CODES = {"int8": 0, "uint8": 128}


def codes(dtype, *shape, scale=INPUT_SCALE, offset=-3):
    middle = MIDDLE_CODES[dtype]
    return integers(*shape, dtype=dtype, low=middle - 128, high=middle + 127).quantised(scale, middle + offset)


def coded_result(dtype, scale, offset):
    return result(dtype).quantised(scale, MIDDLE_CODES[dtype] + offset)


def weighted(operator, dtype, input_shape, filter_shape, channel_axis=None):
    """With a scale for each channel where there is a `channel_axis`. The bias has the scale of the products."""
    middle, channels = MIDDLE_CODES[dtype], filter_shape[3 if operator.name == "DEPTHWISE_CONV_2D" else 0]
    scales = np.float32(0.004) if channel_axis is None else np.linspace(0.002, 0.006, channels, dtype="float32")
    filters = weights(*filter_shape, dtype=dtype, low=middle - 127, high=middle + 127)
    return Model(
        operator,
        x=codes(dtype, *input_shape),
        w=filters.quantised(scales, 0 if dtype == "int8" else 121, channel_axis or 0),
        b=weights(channels, dtype="int32", low=-9000, high=9000).quantised(np.float32(INPUT_SCALE) * scales),
        y=coded_result(dtype, 0.05, 7),
    )


def quantised_cases():
    image, fully_connected = (2, 7, 10, 3), op("y = FULLY_CONNECTED x w b", "FullyConnected")
    for dtype, (conv_axis, depthwise_axis) in {"int8": (0, 3), "uint8": (None, None)}.items():
        x, same_codes = codes(dtype, *image), coded_result(dtype, INPUT_SCALE, -3)
        other, rescaled = codes(dtype, *image, scale=0.013, offset=9), coded_result(dtype, 0.035, 7)
        shares = coded_result(dtype, 1 / 256, -128)
        relu6 = conv_op(fusedActivationFunction=Activation.RELU6)
        yield f"CONV_2D {dtype}", weighted(conv_op(strideH=2, strideW=2), dtype, image, (5, 3, 3, 3), conv_axis)
        yield f"CONV_2D RELU6 {dtype}", weighted(relu6, dtype, image, (5, 3, 3, 3), conv_axis)
        yield f"DEPTHWISE_CONV_2D {dtype}", weighted(depthwise_op(), dtype, image, (1, 3, 3, 3), depthwise_axis)
        yield f"FULLY_CONNECTED {dtype}", weighted(fully_connected, dtype, (5, 19), (7, 19))
        for name in ["ADD", "MUL"]:
            yield f"{name} {dtype}", Model(op(f"y = {name} a b", name.title()), a=x, b=other, y=rescaled)
        for name in ["MAX_POOL_2D", "AVERAGE_POOL_2D"]:
            yield f"{name} {dtype}", Model(pool_op(name, strideH=2, strideW=2), x=x, y=same_codes)
        yield f"MEAN {dtype}", Model(op("y = MEAN x axes", "Reducer", keepDims=True), x=x, axes=[1, 2], y=same_codes)
        yield f"PAD {dtype}", Model(op("y = PAD x pads"), x=x, pads=PADS, y=same_codes)
        yield f"SOFTMAX {dtype}", Model(op("y = SOFTMAX x", "Softmax", beta=1.0), x=codes(dtype, 5, 7), y=shares)
        yield f"LOGISTIC {dtype}", Model(op("y = LOGISTIC x"), x=x, y=shares)
        yield f"QUANTIZE {dtype}", Model(op("y = QUANTIZE x"), x=CUBE, y=same_codes)
        yield f"QUANTIZE anew {dtype}", Model(op("y = QUANTIZE x"), x=x, y=rescaled)
        yield f"DEQUANTIZE {dtype}", Model(op("y = DEQUANTIZE x"), x=x)
    x, other, rescaled = (
        codes("int8", 2, 5, 7, 3),
        codes("int8", 2, 5, 7, 3, scale=0.013),
        coded_result("int8", 0.035, 7),
    )
    same_codes, shape = coded_result("int8", INPUT_SCALE, -3), [2, 10, 21, 6]
    for name in ["RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH"]:
        yield f"{name} int8", Model(op(f"y = {name} x"), x=x, y=coded_result("int8", 0.013, -60))
    yield "TANH int8", Model(op("y = TANH x"), x=x, y=coded_result("int8", 1 / 128, 0))
    yield "GELU int8", Model(op("y = GELU x", "Gelu"), x=x, y=rescaled)
    yield "LEAKY_RELU int8", Model(op("y = LEAKY_RELU x", "LeakyRelu", alpha=0.3), x=x, y=rescaled)
    slopes = weights(3, dtype="int8", low=-127, high=127).quantised(0.005)
    yield "PRELU int8", Model(op("y = PRELU x slope"), x=x, slope=slopes, y=rescaled)
    yield "SUB int8", Model(op("y = SUB a b", "Sub"), a=x, b=other, y=rescaled)
    yield "MAXIMUM int8", Model(op("y = MAXIMUM a b"), a=x, b=x, y=same_codes)
    yield "SUM int8", Model(op("y = SUM x axes", "Reducer"), x=x, axes=[1], y=coded_result("int8", 0.06, 7))
    yield "REDUCE_MAX int8", Model(op("y = REDUCE_MAX x axes", "Reducer"), x=x, axes=[3], y=same_codes)
    yield "BATCH_MATMUL int8", Model(op("y = BATCH_MATMUL a b", "BatchMatMul", adjY=True), a=x, b=other, y=rescaled)
    yield (
        "RESIZE_BILINEAR int8",
        Model(op("y = RESIZE_BILINEAR x size", "ResizeBilinear"), x=x, size=[8, 9], y=same_codes),
    )
    yield (
        "SPACE_TO_BATCH_ND int8",
        Model(op("y = SPACE_TO_BATCH_ND x b p"), x=x, b=[2, 2], p=[[1, 0], [0, 1]], y=same_codes),
    )
    filters = weights(6, 3, 4, 3, dtype="int8", low=-127, high=127).quantised(np.linspace(0.002, 0.006, 6))
    upwards = op("y = TRANSPOSE_CONV shape w x", "TransposeConv", strideH=2, strideW=3)
    yield "TRANSPOSE_CONV int8", Model(upwards, x=x, shape=shape, w=filters, y=rescaled)
    pair = {"a": codes("uint8", 5, 7), "b": codes("uint8", 5, 7, scale=0.013), "y": coded_result("uint8", 0.017, 7)}
    yield "CONCATENATION uint8", Model(op("y = CONCATENATION a b", "Concatenation"), **pair)
    yield "FULLY_CONNECTED by channel int8", weighted(fully_connected, "int8", (5, 19), (7, 19), channel_axis=0)


def short_codes(*shape, scale=2e-4):
    return integers(*shape, dtype="int16", low=-20000, high=20000).quantised(scale)


def with_short_codes(operator, input_shape, filter_shape):
    channels = filter_shape[0]
    return Model(
        operator,
        x=short_codes(*input_shape),
        w=weights(*filter_shape, dtype="int8", low=-127, high=127).quantised(0.004),
        b=weights(channels, dtype="int64", low=-900_000, high=900_000).quantised(np.float32(2e-4) * np.float32(0.004)),
        y=result("int16").quantised(5e-4),
    )


def rarer_code_cases():
    """Integer kernels that the writer never chooses for a model from another format."""
    x, same = codes("int8", 5, 7), coded_result("int8", INPUT_SCALE, -3)
    positive = integers(5, 7, dtype="int8", low=-100, high=127).quantised(INPUT_SCALE, -128)
    short = result("int16").quantised(5e-4)
    yield "ABS int8", Model(op("y = ABS x"), x=x, y=coded_result("int8", 0.011, -128))
    yield "EXP int8", Model(op("y = EXP x"), x=x, y=coded_result("int8", 0.06, -128))
    yield "RSQRT int8", Model(op("y = RSQRT x"), x=positive, y=coded_result("int8", 0.006, -128))
    yield "LOG_SOFTMAX int8", Model(op("y = LOG_SOFTMAX x"), x=x, y=coded_result("int8", 1 / 16, 127))
    yield (
        "L2_NORMALIZATION int8",
        Model(op("y = L2_NORMALIZATION x", "L2Norm"), x=x, y=coded_result("int8", 1 / 128, 0)),
    )
    yield (
        "SQUARED_DIFFERENCE int8",
        Model(op("y = SQUARED_DIFFERENCE a b"), a=x, b=positive, y=coded_result("int8", 0.2, -128)),
    )
    yield "LESS int8", Model(op("y = LESS a b"), a=x, b=codes("int8", 5, 7, scale=0.013), y=BOOL)
    yield "TOPK_V2 int8", Model(op("y i = TOPK_V2 x k"), outputs="y i", x=x, k=3, y=same, i=INT32)
    yield "QUANTIZE int16 to int8", Model(op("y = QUANTIZE x"), x=short_codes(5, 7), y=same)
    yield (
        "ADD int16",
        Model(op("y = ADD a b", "Add", potScaleInt16=False), a=short_codes(5, 7), b=short_codes(7), y=short),
    )
    yield "MUL int16", Model(op("y = MUL a b", "Mul"), a=short_codes(5, 7), b=short_codes(7), y=short)
    for name in ["LOG", "SQRT"]:
        yield f"{name} int8", Model(op(f"y = {name} x"), x=positive, y=coded_result("int8", 0.02, 0))
    yield "ELU int8", Model(op("y = ELU x"), x=x, y=same)
    yield "DIV int8", Model(op("y = DIV a b", "Div"), a=x, b=positive, y=coded_result("int8", 0.04, 0))
    yield (
        "REDUCE_PROD int8",
        Model(
            op("y = REDUCE_PROD x axes", "Reducer"), x=codes("int8", 9, 2), axes=[1], y=coded_result("int8", 0.05, 0)
        ),
    )
    fraction = result("int16").quantised(2**-15)
    for name in ["TANH", "LOGISTIC"]:
        yield f"{name} int16", Model(op(f"y = {name} x"), x=short_codes(5, 7), y=fraction)
    yield "LEAKY_RELU int16", Model(op("y = LEAKY_RELU x", "LeakyRelu", alpha=0.3), x=short_codes(5, 7), y=short)
    yield "MEAN int16", Model(op("y = MEAN x axes", "Reducer"), x=short_codes(5, 7), axes=[1], y=short)
    yield (
        "AVERAGE_POOL_2D int16",
        Model(pool_op("AVERAGE_POOL_2D"), x=short_codes(2, 7, 10, 3), y=result("int16").quantised(2e-4)),
    )
    yield (
        "BATCH_MATMUL int16",
        Model(
            op("y = BATCH_MATMUL a b", "BatchMatMul"),
            a=short_codes(5, 7),
            b=short_codes(7, 4),
            y=result("int16").quantised(2e-3),
        ),
    )
    yield (
        "BATCH_MATMUL to int32",
        Model(
            op("y = BATCH_MATMUL a b", "BatchMatMul"),
            a=x,
            b=codes("int8", 7, 4),
            y=result("int32").quantised(INPUT_SCALE**2),
        ),
    )
    yield "CONV_2D int16", with_short_codes(conv_op(), (2, 7, 10, 3), (5, 3, 3, 3))
    yield "FULLY_CONNECTED int16", with_short_codes(op("y = FULLY_CONNECTED x w b", "FullyConnected"), (5, 19), (7, 19))


def rarer_type_cases():
    short, long = integers(5, 7, dtype="int16"), integers(5, 7, dtype="int64")
    yield "ADD of plain int16", Model(op("y = ADD a b", "Add"), a=short, b=short, y=result("int16"))
    yield "FLOOR_DIV of plain int16", Model(op("y = FLOOR_DIV a b"), a=short, b=np.int16([3]), y=result("int16"))
    yield (
        "WHERE of int64",
        Model(op("at = WHERE x"), op("y = SUM at axis", "Reducer"), x=long, axis=0, at=INT64, y=INT64),
    )


def hybrid(operator, x, filter_shape, scales=0.004, axis=0, dtype="int8"):
    codes = weights(
        *filter_shape, dtype=dtype, low=0 if dtype == "uint8" else -127, high=255 if dtype == "uint8" else 127
    )
    return Model(operator, x=x, w=codes.quantised(scales, 0, axis), b=weights(filter_shape[axis]))


DENSE = op("y = FULLY_CONNECTED x w b", "FullyConnected")

HYBRID = {
    "FULLY_CONNECTED hybrid": hybrid(DENSE, MATRIX, (4, 7)),
    "FULLY_CONNECTED hybrid with old labels": hybrid(DENSE, MATRIX, (4, 7), dtype="uint8"),
    "FULLY_CONNECTED hybrid by channel": hybrid(DENSE, MATRIX, (4, 7), np.linspace(0.002, 0.006, 4)),
    "CONV_2D hybrid by channel": hybrid(conv_op(), IMAGE, (5, 3, 3, 3), np.linspace(0.002, 0.006, 5)),
    "DEPTHWISE_CONV_2D hybrid": hybrid(depthwise_op(), IMAGE, (1, 3, 3, 3), np.linspace(0.002, 0.006, 3), axis=3),
}

RARER_KERNELS = dict(rarer_code_cases()) | dict(rarer_type_cases())
QUANTISED = dict(quantised_cases())

FAMILIES = [
    unary_cases(),
    binary_cases(),
    POINTWISE,
    SHAPES,
    MOVEMENT,
    reduction_cases(),
    REDUCTIONS,
    PRODUCTS,
    window_cases(),
    CONVOLUTIONS,
    resize_cases(),
    CONTROL,
    INTERFACES,
    QUANTISED,
]
CASES = {name: model for family in FAMILIES for name, model in dict(family).items()}
