"""Small TFLite models that LiteRT's own kernels cannot run, each with a definition in NumPy."""

import itertools
import struct

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from tensors import booleans, floats, given, integers, positives, result, weights
from tflite_builder import DefinedModel as Model
from tflite_builder import TfliteModel, custom_op, op

MATRIX, CUBE = floats(5, 7), floats(3, 5, 7)
BOOL, INT32 = result("bool"), result("int32")


def pointwise_cases():
    unary = {
        "ABS": np.abs,
        "NEGATE": np.negative,
        "FLOOR": np.floor,
        "COSINE": np.cos,
        "TANH": np.tanh,
        "EXPONENTIAL": np.exp,
        "CBRT": np.cbrt,
        "LOGISTIC": lambda x: 1 / (1 + np.exp(-x)),
        "LOG": np.log,
        "RSQRT": lambda x: 1 / np.sqrt(x),
    }
    for name, function in unary.items():
        x = positives(5, 7) if name in ["LOG", "RSQRT"] else MATRIX
        yield f"STABLEHLO_{name}", Model(of_x(function), op(f"y = STABLEHLO_{name} x"), x=x)
    divisors = [3, -3, 7, -4, 5, 2, -9]
    binary = {
        "SUBTRACT": (np.subtract, MATRIX, MATRIX),
        "DIVIDE": (np.divide, MATRIX, positives(5, 7)),
        "DIVIDE int32": (lambda a, b: np.trunc(a / b).astype("int32"), integers(7), divisors),
        "REMAINDER": (np.fmod, MATRIX, positives(5, 7)),
        "REMAINDER int32": (np.fmod, integers(7), divisors),
        "POWER": (np.power, positives(5, 7), MATRIX),
        "OR": (np.bitwise_or, integers(5, 7), integers(5, 7)),
        "OR bool": (np.logical_or, booleans(5, 7), booleans(5, 7)),
    }
    for name, (function, a, b) in binary.items():
        yield f"STABLEHLO_{name}", Model(of_a_and_b(function), op(f"y = STABLEHLO_{name.split()[0]} a b"), a=a, b=b)
    small = integers(5, 7, low=0, high=2)
    comparisons = {"EQ": np.equal, "NE": np.not_equal, "GE": np.greater_equal, "GT": np.greater}
    for name, function in (comparisons | {"LE": np.less_equal, "LT": np.less}).items():
        yield f"STABLEHLO_COMPARE {name}", Model(of_a_and_b(function), compare("y", "a b", name), a=small, b=small)


def of_x(function):
    return lambda x: function(x)


def of_a_and_b(function):
    return lambda a, b: function(a, b)


def compare(output, inputs, direction, kind="NOTYPE"):
    return op(
        f"{output} = STABLEHLO_COMPARE {inputs}",
        "StablehloCompare",
        comparisonDirection=getattr(schema.StablehloComparisonDirection, f"STABLEHLO_COMPARISON_DIRECTION_{direction}"),
        compareType=getattr(schema.StablehloComparisonType, f"STABLEHLO_COMPARISON_TYPE_{kind}"),
    )


def updated(x, u):
    y = x.copy()
    y[3:5, 2:5] = u
    return y


TENSORS = {
    "STABLEHLO_CLAMP": Model(lambda x: np.clip(x, -1, 0.5), op("y = STABLEHLO_CLAMP a x b"), x=MATRIX, a=-1.0, b=0.5),
    "STABLEHLO_SELECT": Model(
        lambda c, a, b: np.choose(c, [b, a]), op("y = STABLEHLO_SELECT c a b"), c=booleans(5, 7), a=MATRIX, b=MATRIX
    ),
    "STABLEHLO_CONVERT": Model(lambda x: x.astype("int32"), op("y = STABLEHLO_CONVERT x"), x=MATRIX),
    "STABLEHLO_RESHAPE": Model(lambda x: x.reshape(7, 15), op("y = STABLEHLO_RESHAPE x"), x=CUBE),
    "STABLEHLO_TRANSPOSE": Model(
        lambda x: x.transpose(2, 0, 1),
        op("y = STABLEHLO_TRANSPOSE x", "StablehloTranspose", permutation=[2, 0, 1]),
        x=CUBE,
    ),
    "STABLEHLO_CONCATENATE": Model(
        lambda a, b: np.hstack([a, b]),
        op("y = STABLEHLO_CONCATENATE a b", "StablehloConcatenate", dimension=1),
        a=MATRIX,
        b=floats(5, 2),
    ),
    "STABLEHLO_BROADCAST_IN_DIM": Model(
        lambda x: np.tile(x.transpose(2, 1, 0)[:, None], (1, 2, 4, 1)),
        op("y = STABLEHLO_BROADCAST_IN_DIM x", "StablehloBroadcastInDim", broadcastDimensions=[3, 2, 0]),
        x=floats(5, 1, 3),
    ),
    "STABLEHLO_IOTA": Model(
        lambda x: x - np.arange(5, dtype="float32")[:, None],
        op("i = STABLEHLO_IOTA", "StablehloIota", iotaDimension=1),
        op("y = STABLEHLO_SUBTRACT x i"),
        x=CUBE,
        i=result("float32", 3, 5, 7),
    ),
    "STABLEHLO_SLICE": Model(
        lambda x: x[1:4, 2:7:2],
        op("y = STABLEHLO_SLICE x", "StablehloSlice", startIndices=[1, 2], limitIndices=[4, 7], strides=[1, 2]),
        x=MATRIX,
    ),
    # The first start is too large, and is moved.
    "STABLEHLO_DYNAMIC_SLICE": Model(
        lambda x: x[3:5, 2:5],
        op("y = STABLEHLO_DYNAMIC_SLICE x i j", "StablehloDynamicSlice", sliceSizes=[2, 3]),
        x=MATRIX,
        i=given(4, "int32"),
        j=given(2, "int32"),
    ),
    "STABLEHLO_DYNAMIC_UPDATE_SLICE": Model(
        updated,
        op("y = STABLEHLO_DYNAMIC_UPDATE_SLICE x u i j"),
        x=MATRIX,
        u=floats(2, 3),
        i=given(4, "int32"),
        j=given(2, "int32"),
    ),
    "STABLEHLO_DOT_GENERAL": Model(
        lambda a, b: np.einsum("ibkl,lmbk->bim", a, b),
        op(
            "y = STABLEHLO_DOT_GENERAL a b",
            "StablehloDotGeneral",
            lhsBatchingDimensions=[1],
            rhsBatchingDimensions=[2],
            lhsContractingDimensions=[2, 3],
            rhsContractingDimensions=[3, 0],
        ),
        a=floats(3, 2, 5, 4),
        b=floats(4, 6, 2, 5),
    ),
    "STABLEHLO_DOT_GENERAL with a weight": Model(
        lambda x, w: x @ w,
        op(
            "y = STABLEHLO_DOT_GENERAL x w",
            "StablehloDotGeneral",
            lhsContractingDimensions=[2],
            rhsContractingDimensions=[0],
        ),
        x=CUBE,
        w=weights(7, 4),
    ),
}

# ---- Convolution: the input is [channels, batch, H, W], the filter [H, W, in, out], the result [batch, H, W, channels]


def convolved(x, w, feature_groups, batch_groups):
    """With strides (2, 1), input dilations (1, 2), filter dilations (2, 1), and the filter's width reversed."""
    spread = np.zeros((*x.shape[:3], 2 * x.shape[3] - 1), "float32")
    spread[..., ::2] = x
    padded = np.pad(spread, [(0, 0), (0, 0), (1, 2), (0, 1)])[..., 1:]
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2 * w.shape[0] - 1, w.shape[1]), (2, 3))
    windows = windows[:, :, ::2, :, ::2, ::-1]
    inputs = np.split(windows, feature_groups, 0) if feature_groups > 1 else np.split(windows, batch_groups, 1)
    parts = zip(inputs, np.split(w, len(inputs), 3), strict=True)
    return np.concatenate([np.einsum("cbyxij,ijco->byxo", *part) for part in parts], 3)


def convolution(feature_groups, batch_groups):
    layout = {"inputBatchDimension": 1, "inputFeatureDimension": 0, "inputSpatialDimensions": [2, 3]}
    layout |= {"kernelInputFeatureDimension": 2, "kernelOutputFeatureDimension": 3, "kernelSpatialDimensions": [0, 1]}
    layout |= {"outputBatchDimension": 0, "outputFeatureDimension": 3, "outputSpatialDimensions": [1, 2]}
    window = {"windowStrides": [2, 1], "padding": [1, 2, -1, 1], "lhsDilation": [1, 2], "rhsDilation": [2, 1]}
    groups = {"featureGroupCount": feature_groups, "batchGroupCount": batch_groups, "windowReversal": [False, True]}
    return Model(
        lambda x, w: convolved(x, w, feature_groups, batch_groups),
        op("y = STABLEHLO_CONVOLUTION x w", "StablehloConvolution", **layout, **window, **groups),
        x=floats(4, 2, 7, 5),
        w=weights(2, 3, 4 // feature_groups, 6),
    )


# ---- Operators with sub-graphs

NUMBER, INDEX = floats(), integers()

LARGEST_WITH_INDEX = TfliteModel(
    compare("wins", "a b", "GE"),
    op("y = STABLEHLO_SELECT wins a b"),
    op("k = STABLEHLO_SELECT wins i j"),
    outputs="y k",
    a=NUMBER,
    i=INDEX,
    b=NUMBER,
    j=INDEX,
    wins=BOOL,
    k=INT32,
)


def sort(direction, kind):
    def definition(x, tags):
        order = np.argsort(x if direction == "LT" else -x, axis=1, stable=True)
        return np.take_along_axis(x, order, 1), np.take_along_axis(tags, order, 1)

    comparator = TfliteModel(compare("y", "a b", direction, kind), a=NUMBER, b=NUMBER, i=INDEX, j=INDEX, y=BOOL)
    operator = op("y z = STABLEHLO_SORT x tags", "StablehloSort", dimension=1, isStable=True, comparatorSubgraphIndex=1)
    with_ties = np.round(CUBE.draw("x")) + 0.5
    return Model(
        definition, operator, outputs="y z", subgraphs=[comparator], x=given(with_ties), tags=integers(3, 5, 7)
    )


def replaced_rows(x, u):
    return np.stack([u[1], x[1], u[0]])


REGIONS = {
    "STABLEHLO_CONVOLUTION": convolution(1, 1),
    "STABLEHLO_CONVOLUTION with groups of features": convolution(2, 1),
    "STABLEHLO_CONVOLUTION with groups of the batch": convolution(1, 2),
    "STABLEHLO_REDUCE": Model(
        lambda x: x.sum((0, 2)) + 2,
        op("y = STABLEHLO_REDUCE x first", "StablehloReduce", dimensions=[2, 0], bodySubgraphIndex=1),
        subgraphs=[TfliteModel(op("y = STABLEHLO_ADD a b"), a=NUMBER, b=NUMBER)],
        x=CUBE,
        first=2.0,
    ),
    "STABLEHLO_REDUCE to the largest and its index": Model(
        lambda x: (x.max(1), x.argmax(1).astype("int32")),
        op("y k = STABLEHLO_REDUCE x i lowest none", "StablehloReduce", dimensions=[1], bodySubgraphIndex=1),
        outputs="y k",
        subgraphs=[LARGEST_WITH_INDEX],
        x=MATRIX,
        i=np.tile(np.arange(7, dtype="int32"), (5, 1)),
        lowest=-99.0,
        none=-1,
    ),
    "STABLEHLO_SORT": sort("LT", "FLOAT"),
    "STABLEHLO_SORT downwards": sort("GT", "FLOAT"),
    "STABLEHLO_SORT in total order": sort("LT", "FLOAT_TOTAL_ORDER"),
    "STABLEHLO_SCATTER that replaces": Model(
        replaced_rows,
        op(
            "y = STABLEHLO_SCATTER x at u",
            "StablehloScatter",
            updateWindowDims=[1],
            insertedWindowDims=[0],
            scatterDimsToOperandDims=[0],
            indexVectorDim=1,
            updateComputationSubgraphIndex=1,
        ),
        subgraphs=[TfliteModel(outputs="b", a=NUMBER, b=NUMBER)],
        x=floats(3, 7),
        at=[2, 0, -1],
        u=floats(3, 7),
    ),
    "STABLEHLO_WHILE": Model(
        lambda x: np.tanh(np.tanh(np.tanh(x))),
        op("count y = STABLEHLO_WHILE zero x", "StablehloWhile", condSubgraphIndex=1, bodySubgraphIndex=2),
        subgraphs=[
            TfliteModel(compare("y", "i limit", "LT"), i=INDEX, x=MATRIX, limit=3, y=BOOL),
            TfliteModel(
                op("j = STABLEHLO_ADD i one"),
                op("y = STABLEHLO_TANH x"),
                outputs="j y",
                i=INDEX,
                x=MATRIX,
                one=1,
                j=INT32,
            ),
        ],
        x=MATRIX,
        zero=0,
        count=INT32,
    ),
    "CALL": Model(
        lambda a, b: np.tanh(b) - a,
        op("y = CALL b a", "Call", subgraph=1),
        subgraphs=[TfliteModel(op("t = TANH p"), op("y = SUB t q", "Sub"), p=MATRIX, q=MATRIX)],
        a=MATRIX,
        b=MATRIX,
    ),
}

# ---- MediaPipe's operators, whose options are the bytes of a structure

SAME, VALID = 1, 2


def transposed_convolution(x, w, b, cut):
    height, width = (2 * (x.shape[axis] - 1) + w.shape[axis] for axis in (1, 2))
    y = np.zeros((len(x), height, width, len(w)), "float32") + b
    for row, column in itertools.product(*map(range, x.shape[1:3])):
        patch = np.einsum("nc,oijc->nijo", x[:, row, column], w)
        y[:, 2 * row : 2 * row + w.shape[1], 2 * column : 2 * column + w.shape[2]] += patch
    return y[:, cut // 2 : height - (cut + 1) // 2, cut // 2 : width - (cut + 1) // 2]


def transposed_with_bias(size, padding):
    return Model(
        lambda x, w, b: transposed_convolution(x, w, b, size - 2 if padding == SAME else 0),
        custom_op("y = Convolution2DTransposeBias x w b", struct.pack("3i", padding, 2, 2)),
        x=floats(2, 4, 6, 3),
        w=weights(5, size, size, 3),
        b=weights(5),
    )


def pooled_and_restored(x):
    """Windows of 2 rows and 3 columns."""
    windows = x.reshape(2, 3, 2, 4, 3, 5)
    largest = windows.max((2, 4), keepdims=True)
    taps = windows.transpose(0, 1, 3, 5, 2, 4).reshape(2, 3, 4, 5, 6).argmax(-1)
    restored = np.where(windows == largest, windows, 0).reshape(x.shape)
    return largest.squeeze((2, 4)), taps.astype("float32") + np.float32(0.1), restored


POOL_OPTIONS = struct.pack("10i", SAME, 3, 2, 3, 2, 0, 0, 0, 0, 0)

MEDIAPIPE = {
    "Convolution2DTransposeBias": transposed_with_bias(2, SAME),
    "Convolution2DTransposeBias of 4 taps": transposed_with_bias(4, SAME),
    "Convolution2DTransposeBias VALID": transposed_with_bias(3, VALID),
    "MaxPoolingWithArgmax2D and MaxUnpooling2D": Model(
        pooled_and_restored,
        custom_op("largest taps = MaxPoolingWithArgmax2D x", POOL_OPTIONS),
        custom_op("y = MaxUnpooling2D largest taps", POOL_OPTIONS),
        outputs="largest taps y",
        x=floats(2, 6, 12, 5),
    ),
}

DEFINED = dict(pointwise_cases()) | TENSORS | REGIONS | MEDIAPIPE
