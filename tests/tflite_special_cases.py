"""Small TFLite models of the operators that the IR has no name for, which go back to TFLite as they came."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from tensors import booleans, floats, given, integers, positives, result, weights
from tflite_builder import TfliteModel as Model
from tflite_builder import custom_op, op

MATRIX, CUBE, IMAGE = floats(5, 7), floats(3, 5, 7), floats(2, 7, 10, 3)
INT32, INT64, STRING, COMPLEX = result("int32"), result("int64"), result("string"), result("complex64")


def batches(name, x, block, margins):
    return Model(op(f"y = {name} x block margins"), x=x, block=block, margins=margins)


MOVEMENT = {
    "SPACE_TO_BATCH_ND": batches("SPACE_TO_BATCH_ND", floats("N", 7, 10, 3), [2, 3], [[1, 0], [0, 2]]),
    "SPACE_TO_BATCH_ND rank 3": batches("SPACE_TO_BATCH_ND", CUBE, [4], [[1, 2]]),
    "BATCH_TO_SPACE_ND": batches("BATCH_TO_SPACE_ND", floats(12, "H", 4, 3), [2, 3], [[1, 0], [1, 2]]),
    "REVERSE_SEQUENCE": Model(
        op("y = REVERSE_SEQUENCE x n", "ReverseSequence", seqDim=2, batchDim=1), x=CUBE, n=[7, 0, 3, 1, 6]
    ),
    "REVERSE_SEQUENCE time first": Model(
        op("y = REVERSE_SEQUENCE x n", "ReverseSequence", seqDim=0, batchDim=2), x=CUBE, n=integers(7, low=1, high=3)
    ),
    "DILATE": Model(op("y = DILATE x gaps value"), x=CUBE, gaps=[2, 1, 3], value=-9.0),
    "DYNAMIC_UPDATE_SLICE": Model(
        op("y = DYNAMIC_UPDATE_SLICE x u at"), x=CUBE, u=floats(2, 3, 4), at=given([5, 1, -2], "int32")
    ),
    "DYNAMIC_UPDATE_SLICE of rows": Model(
        op("y = DYNAMIC_UPDATE_SLICE x u at"), x=CUBE, u=floats(3, 2, 7), at=given([0, 2, 0], "int32")
    ),
    "MATRIX_DIAG": Model(op("y = MATRIX_DIAG x"), x=floats("N", 4)),
    "MATRIX_SET_DIAG": Model(op("y = MATRIX_SET_DIAG x d"), x=CUBE, d=floats(3, 5)),
    "MATRIX_SET_DIAG tall": Model(op("y = MATRIX_SET_DIAG x d"), x=floats(6, 4), d=floats(4)),
    "BROADCAST_ARGS": Model(op("y = BROADCAST_ARGS a b"), a=given([4, 1, 3], "int32"), b=[5, 1], y=INT32),
}


def segments(name, x=CUBE):
    ids = [[2, 0, -1, 2, 0], [4, 4, 2, 0, -1], [0, 0, 0, 2, 2]]
    return Model(op(f"y = UNSORTED_SEGMENT_{name} x ids count"), x=x, ids=ids, count=5, y=result(x.dtype))


def sparse_embedding(combiner):
    operator = op("y = EMBEDDING_LOOKUP_SPARSE ids at shape w table", "EmbeddingLookupSparse", combiner=combiner)
    at = [[0, 0, 0], [0, 0, 1], [1, 1, 0], [2, 0, 0], [2, 0, 3]]
    return Model(operator, ids=integers(5, low=0, high=8), at=at, shape=[3, 2, 4], w=positives(5), table=weights(9, 4))


def embedding(table):
    return Model(op("y = EMBEDDING_LOOKUP ids table"), ids=integers("T", low=0, high=8), table=table)


BYTE_TABLE = weights(9, 4, dtype="int8", low=-127, high=127)

INDEXING = {
    "SCATTER_ND": Model(op("y = SCATTER_ND at u shape"), at=[[1, 2], [0, 0], [1, 2]], u=floats(3, 4), shape=[2, 3, 4]),
    "SPARSE_TO_DENSE": Model(
        op("y = SPARSE_TO_DENSE at shape v rest", "SparseToDense"),
        at=[[0, 1], [2, 3], [2, 4]],
        shape=[3, 5],
        v=floats(3),
        rest=-7.0,
    ),
    "SPARSE_TO_DENSE of one value": Model(
        op("y = SPARSE_TO_DENSE at shape v rest", "SparseToDense"), at=[1, 4], shape=[6], v=floats(), rest=0.5
    ),
    "ONE_HOT": Model(
        op("y = ONE_HOT i depth on off", "OneHot", axis=1),
        i=integers("N", 9, low=-1, high=5),
        depth=5,
        on=2.0,
        off=-1.0,
    ),
    "UNIQUE": Model(
        op("y i = UNIQUE x", "Unique", idxOutType=schema.TensorType.INT64),
        outputs="i",
        x=integers(19, low=-3, high=4),
        y=INT32,
        i=INT64,
    ),
    "BUCKETIZE": Model(
        op("y = BUCKETIZE x", "Bucketize", boundaries=[-3.0, 0.5, 2.0]), x=integers(5, 7, low=-5, high=5), y=INT32
    ),
    "SEGMENT_SUM": Model(op("y = SEGMENT_SUM x ids"), x=MATRIX, ids=[0, 0, 1, 2, 2]),
    **{f"UNSORTED_SEGMENT_{name}": segments(name) for name in ["SUM", "PROD", "MIN", "MAX"]},
    "UNSORTED_SEGMENT_MAX int32": segments("MAX", integers(3, 5, 2)),
    "EMBEDDING_LOOKUP": embedding(weights(9, 4, 2)),
    "EMBEDDING_LOOKUP hybrid": embedding(BYTE_TABLE.quantised(0.01)),
    "EMBEDDING_LOOKUP hybrid by row": embedding(BYTE_TABLE.quantised(np.linspace(0.01, 0.05, 9))),
    **{
        f"EMBEDDING_LOOKUP_SPARSE {name}": sparse_embedding(getattr(schema.CombinerType, name))
        for name in ["SUM", "MEAN", "SQRTN"]
    },
    **{
        f"HASHTABLE_LOOKUP of {count}": Model(
            op("y hits = HASHTABLE_LOOKUP q keys rows"),
            outputs="y hits",
            q=integers(23, low=-9, high=14),
            keys=np.arange(-4, 3 * count - 4, 3, dtype="int32"),
            rows=weights(count, 3),
            hits=result("uint8"),
        )
        for count in [5, 300]
    },
}


def transpose_conv_to(shape, padding):
    operator = op("y = TRANSPOSE_CONV shape w x b", "TransposeConv", padding=padding, strideH=2, strideW=3)
    return Model(operator, shape=given(shape, "int32"), x=floats(2, 4, 5, 3), w=weights(6, 3, 5, 3), b=weights(6))


AXIS = given([-2], "int32")

RUN_TIME_OPERANDS = {
    "TRANSPOSE_CONV SAME to a given shape": transpose_conv_to([2, 7, 15, 6], schema.Padding.SAME),
    "TRANSPOSE_CONV VALID to a given shape": transpose_conv_to([2, 10, 17, 6], schema.Padding.VALID),
    "MEAN along given axes": Model(op("y = MEAN x axes", "Reducer"), x=CUBE, axes=given([2, 0], "int32")),
    "SUM along a given axis, kept": Model(op("y = SUM x axis", "Reducer", keepDims=True), x=CUBE, axis=AXIS),
    "ARG_MAX along a given axis": Model(
        op("y = ARG_MAX x axis", "ArgMax", outputType=schema.TensorType.INT32), x=CUBE, axis=AXIS, y=INT32
    ),
    "CUMSUM along a given axis": Model(op("y = CUMSUM x axis", "Cumsum", reverse=True), x=CUBE, axis=AXIS),
    "EXPAND_DIMS at a given axis": Model(op("y = EXPAND_DIMS x axis"), x=CUBE, axis=AXIS),
}

NUMERIC = {
    "L2_POOL_2D": Model(op("y = L2_POOL_2D x", "Pool2D", filterHeight=2, filterWidth=3, strideH=2, strideW=1), x=IMAGE),
    "FAKE_QUANT": Model(op("y = FAKE_QUANT x", "FakeQuant", min=-1.3, max=2.1, numBits=5), x=CUBE),
    "RFFT2D": Model(
        op("z = RFFT2D x lengths"),
        op("a = REAL z"),
        op("b = IMAG z"),
        outputs="a b",
        x=CUBE,
        lengths=[4, 16],
        z=COMPLEX,
    ),
    "COMPLEX_ABS of a reshaped spectrum": Model(
        op("z = RFFT2D x lengths"),
        op("square = MUL z z", "Mul"),
        op("rows = RESHAPE square shape"),
        op("y = COMPLEX_ABS rows"),
        x=floats("N", 1, 20),
        lengths=[1, 32],
        shape=[-1, 17],
        z=COMPLEX,
        square=COMPLEX,
        rows=COMPLEX,
    ),
}

# ---- Detection

BOX_COUNT = 40
CORNERS = np.random.default_rng(1).uniform(0, 1, (BOX_COUNT, 4)).astype("float32")


def soft_suppression(sigma, limit):
    return Model(
        op("i s n = NON_MAX_SUPPRESSION_V5 boxes scores limit overlap floor sigma"),
        outputs="i s n",
        boxes=given(CORNERS),
        scores=floats(BOX_COUNT, low=0, high=1),
        limit=limit,
        overlap=0.4,
        floor=0.55,
        sigma=sigma,
        i=INT32,
        n=INT32,
    )


def post_process(encodings=None, anchors=None, **changed):
    options = {"max_detections": 7, "max_classes_per_detection": 1, "num_classes": 3, "detections_per_class": 2}
    options |= {"nms_score_threshold": 0.5, "nms_iou_threshold": 0.3}
    options |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    text = "boxes classes scores count = TFLite_Detection_PostProcess e s anchors"
    return Model(
        custom_op(text, flexbuffers.Dumps(options | changed)),
        outputs="boxes classes scores count",
        e=encodings or floats(1, BOX_COUNT, 4),
        s=floats(1, BOX_COUNT, 4, low=0, high=1),
        anchors=anchors or weights(BOX_COUNT, 4, low=0.2, high=0.8),
    )


def byte_codes(make, *shape):
    return make(*shape, dtype="uint8", low=60, high=255)


DETECTION = {
    "NON_MAX_SUPPRESSION_V5": soft_suppression(0.0, 30),
    "NON_MAX_SUPPRESSION_V5 soft": soft_suppression(0.3, 12),
    "NON_MAX_SUPPRESSION_V5 soft and long": soft_suppression(0.3, 70),
    "TFLite_Detection_PostProcess": post_process(),
    "TFLite_Detection_PostProcess of two classes each": post_process(max_classes_per_detection=2),
    "TFLite_Detection_PostProcess by class": post_process(use_regular_nms=True),
    "TFLite_Detection_PostProcess by class with many": post_process(use_regular_nms=True, detections_per_class=5),
    "TFLite_Detection_PostProcess uint8": post_process(
        byte_codes(integers, 1, BOX_COUNT, 4).quantised(0.02, 128), byte_codes(weights, BOX_COUNT, 4).quantised(0.003)
    ),
}

# ---- Strings and hashes

WORDS = np.array(["ferry", "", "quay", "tide", "héron"])
NUMBERS = np.int64([7, -1, 2**40, 12, 0])


def hash_table(keys, values, queries, fallback):
    types = [schema.TensorType.STRING if side is WORDS else schema.TensorType.INT64 for side in (keys, values)]
    handle = op("table = HASHTABLE", "Hashtable", tableId=3, keyDtype=types[0], valueDtype=types[1])
    table = result("resource", 1)
    return Model(
        op("CALL_ONCE", "CallOnce", initSubgraphIndex=1),
        handle,
        op("y = HASHTABLE_FIND table q fallback"),
        op("size = HASHTABLE_SIZE table"),
        outputs="y size",
        subgraphs=[Model(handle, op("HASHTABLE_IMPORT table k v"), outputs="", table=table, k=keys, v=values)],
        q=given(queries),
        fallback=np.array([fallback]),
        table=table,
        y=STRING if values is WORDS else INT64,
        size=INT64,
    )


def skip_grams(**fields):
    text = given(["the ferry  leaves the quay at dawn"])
    return Model(op("y = SKIP_GRAM text", "SkipGram", **fields), text=text, y=STRING)


def projection(kind, x, weight=""):
    operator = op(f"y = LSH_PROJECTION seeds x {weight}", "LSHProjection", type=getattr(schema.LSHProjectionType, kind))
    return Model(operator, seeds=weights(6, 5), x=x, w=weights(x.shape[0]), y=INT32)


TABLES = {
    "HASHTABLE_FIND of strings": hash_table(WORDS, NUMBERS, [["tide", "x"], ["", "héron"]], -5),
    "HASHTABLE_FIND of numbers": hash_table(NUMBERS, WORDS, [12, 5, 2**40, -1], "none"),
}

# ONNX has neither the hash nor, before opset 20, these operators on strings.
FEATURES = {
    "SKIP_GRAM": skip_grams(ngramSize=2, maxSkipSize=1),
    "SKIP_GRAM of all sizes": skip_grams(ngramSize=3, maxSkipSize=2, includeAllNgrams=True),
    "LSH_PROJECTION sparse": projection("SPARSE", integers(9), "w"),
    # The hash treats keys of up to 3, 7, 16, 32 and 64 bytes apart. A seed has four.
    **{
        f"LSH_PROJECTION of {size} bytes": projection("DENSE", integers(3, size, dtype="int8"))
        for size in [2, 9, 21, 47, 60, 61, 124, 150]
    },
}

# ---- The StableHLO operators that LiteRT has kernels for


def scalar_body(name, dtype="float32"):
    scalar = floats() if dtype == "float32" else integers(dtype=dtype)
    return Model(op(f"y = STABLEHLO_{name} a b"), a=scalar, b=scalar, y=result(dtype))


def reduce_window(name, initial, **fields):
    usual = {"windowStrides": [1, 1, 1], "baseDilations": [1, 1, 1], "windowDilations": [1, 1, 1], "padding": [0] * 6}
    operator = op("y = STABLEHLO_REDUCE_WINDOW x first", "StablehloReduceWindow", bodySubgraphIndex=1, **usual | fields)
    return Model(operator, subgraphs=[scalar_body(name)], x=CUBE, first=initial)


def scatter(body, at, updates, **fields):
    operator = op("y = STABLEHLO_SCATTER x at u", "StablehloScatter", updateComputationSubgraphIndex=1, **fields)
    return Model(operator, subgraphs=[body], x=CUBE, at=at, u=updates)


def gather(at, shape, **fields):
    operator = op("y = STABLEHLO_GATHER x at", "StablehloGather", **fields)
    return Model(operator, x=CUBE, at=given(at, "int32"), y=result("float32", *shape))


def random_bits(algorithm, state, dtype):
    operator = op("next y = STABLEHLO_RNG_BIT_GENERATOR s", "StablehloRngBitGenerator", algorithm=algorithm)
    described = {"s": given(state, "uint64"), "next": result("uint64", len(state)), "y": result(dtype, 3, 3)}
    return Model(operator, outputs="next y", **described)


def window_operands(function, x, initial):
    operator = op("y = REDUCE_WINDOW x first sizes strides gaps", "ReduceWindow", reduceFunction=function)
    lists = {"sizes": np.int64([2, 3]), "strides": np.int64([2, 1]), "gaps": np.int64([1, 2])}
    return Model(operator, x=x, first=initial, y=result(x.dtype), **lists)


STATE = [0xFEDCBA9876543210, 0x1FFFFFFFE, 77]
ROW_SCATTER = {"updateWindowDims": [1, 2], "insertedWindowDims": [0], "scatterDimsToOperandDims": [0]}

STABLEHLO = {
    **{
        f"STABLEHLO_{name}": Model(op(f"y = STABLEHLO_{name} a b"), a=MATRIX, b=MATRIX)
        for name in ["ADD", "MULTIPLY", "MAXIMUM", "MINIMUM"]
    },
    "STABLEHLO_AND": Model(op("y = STABLEHLO_AND a b"), a=integers(5, 7), b=integers(5, 7), y=INT32),
    "STABLEHLO_AND bool": Model(op("y = STABLEHLO_AND a b"), a=booleans(5, 7), b=booleans(5, 7), y=result("bool")),
    "STABLEHLO_SHIFT_LEFT": Model(
        op("y = STABLEHLO_SHIFT_LEFT a b"), a=integers(5, 7), b=integers(5, 7, low=0, high=20), y=INT32
    ),
    "STABLEHLO_PAD": Model(
        op(
            "y = STABLEHLO_PAD x value",
            "StablehloPad",
            edgePaddingLow=[1, -1, 0],
            edgePaddingHigh=[0, 2, -3],
            interiorPadding=[0, 1, 2],
        ),
        x=CUBE,
        value=-9.0,
    ),
    "STABLEHLO_REDUCE_WINDOW": reduce_window("MAXIMUM", -9.0, windowDimensions=[1, 2, 3], windowStrides=[1, 2, 2]),
    "STABLEHLO_REDUCE_WINDOW dilated": reduce_window(
        "ADD",
        0.5,
        windowDimensions=[2, 1, 2],
        baseDilations=[2, 1, 1],
        windowDilations=[1, 1, 3],
        padding=[1, 0, 0, -1, 2, 1],
    ),
    "REDUCE_WINDOW": window_operands(schema.ReduceWindowFunction.MUL, MATRIX, 2.0),
    "REDUCE_WINDOW int32": window_operands(schema.ReduceWindowFunction.MINIMUM, integers(5, 7), 20),
    "STABLEHLO_GATHER": gather(
        [[[0, 2], [4, 1]], [[2, 0], [1, 1]], [[9, 9], [3, 2]]],
        [3, 2, 2, 7],
        offsetDims=[1, 3],
        collapsedSliceDims=[0],
        startIndexMap=[1, 0],
        indexVectorDim=2,
        sliceSizes=[1, 2, 7],
    ),
    "STABLEHLO_GATHER of columns": gather(
        [[5], [0], [3]],
        [3, 4, 3],
        offsetDims=[0, 1],
        collapsedSliceDims=[2],
        startIndexMap=[2],
        indexVectorDim=1,
        sliceSizes=[3, 4, 1],
    ),
    "STABLEHLO_SCATTER": scatter(scalar_body("ADD"), [[2], [0], [2]], floats(3, 5, 7), indexVectorDim=1, **ROW_SCATTER),
    "STABLEHLO_SCATTER of windows": scatter(
        scalar_body("MAXIMUM"),
        [[1, 0], [3, 2], [0, 9]],
        floats(2, 3, 3),
        updateWindowDims=[0, 2],
        insertedWindowDims=[0],
        scatterDimsToOperandDims=[1, 0],
        indexVectorDim=1,
    ),
    "STABLEHLO_RNG_BIT_GENERATOR threefry": random_bits(schema.RngAlgorithm.THREEFRY, STATE[:2], "uint32"),
    "STABLEHLO_RNG_BIT_GENERATOR philox": random_bits(schema.RngAlgorithm.PHILOX, STATE, "uint64"),
    "STABLEHLO_RNG_BIT_GENERATOR default": random_bits(schema.RngAlgorithm.DEFAULT, STATE[:2], "int32"),
    "STABLEHLO_COMPOSITE": Model(
        op(
            "y = STABLEHLO_COMPOSITE a b",
            "StableHLOComposite",
            name="example.gate",
            decompositionSubgraphIndex=1,
            compositeAttributes=list(flexbuffers.Dumps({"size": 3})),
        ),
        subgraphs=[Model(op("t = LOGISTIC a"), op("y = MUL t b", "Mul"), a=MATRIX, b=MATRIX)],
        a=MATRIX,
        b=MATRIX,
    ),
}

WHOLE = MOVEMENT | RUN_TIME_OPERANDS | INDEXING | NUMERIC | DETECTION | TABLES | STABLEHLO
