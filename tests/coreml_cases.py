"""Small NeuralNetworks with a definition of each: layers that work on elements, shapes and indices."""

import coreml_definitions as define
import numpy as np
from coreml_builder import constant, drawn, layer, network, save
from tensors import floats, given, integers, positives

MATRIX, CUBE, MAPS = floats("N", 7), floats("N", 4, 5), floats("N", 4, "H", 6)
SEQUENCE = floats(3, 2, 4, 5, 6)


class Case:
    """`definition` gets the inputs in order, and gives `outputs`: by default those of the last layer."""

    def __init__(self, definition, *layers, outputs=None, **inputs):
        self.definition, self.layers, self.inputs = definition, layers, inputs
        self.outputs = outputs or " ".join(layers[-1]["output"])

    def save(self, folder):
        return save(folder / "source.mlmodel", network(self.layers, self.inputs, self.outputs))


def whole(*values):
    return given(values, "int32")


def small(*shape):
    """Whole numbers with many ties and zeros."""
    return integers(*shape, low=-1, high=2)


def activation_cases():
    slopes, gains = drawn("slopes", 4, 1, 1), drawn("gains", 4, 1, 1)
    activations = {
        "linear": (lambda x: 0.3 * x - 2, {"alpha": 0.3, "beta": -2}),
        "ReLU": (lambda x: np.maximum(x, 0), {}),
        "leakyReLU": (lambda x: np.where(x < 0, 0.3 * x, x), {"alpha": 0.3}),
        "thresholdedReLU": (lambda x: np.where(x < 0.7, 0, x), {"alpha": 0.7}),
        "PReLU": (lambda x: np.where(x < 0, slopes * x, x), {"alpha": slopes}),
        "PReLU shared": (lambda x: np.where(x < 0, slopes[0] * x, x), {"alpha": slopes[0]}),
        "tanh": (np.tanh, {}),
        "scaledTanh": (lambda x: 2 * np.tanh(0.4 * x), {"alpha": 2, "beta": 0.4}),
        "sigmoid": (define.sigmoid, {}),
        "sigmoidHard": (lambda x: np.clip(0.3 * x + 0.4, 0, 1), {"alpha": 0.3, "beta": 0.4}),
        "ELU": (lambda x: np.where(x < 0, 0.6 * np.expm1(x), x), {"alpha": 0.6}),
        "softsign": (lambda x: x / (1 + abs(x)), {}),
        "softplus": (lambda x: np.log1p(np.exp(x)), {}),
        "parametricSoftplus": (lambda x: slopes * np.log1p(np.exp(gains * x)), {"alpha": slopes, "beta": gains}),
    }
    for name, (function, fields) in activations.items():
        yield f"activation {name}", Case(function, layer("y = activation x", **{name.split()[0]: fields}), x=MAPS)
    at_the_threshold = layer("y = activation x", thresholdedReLU={"alpha": 1})
    yield "activation at a threshold", Case(lambda x: x * (x >= 1), at_the_threshold, x=small(3, 4))


def pointwise_cases():
    for kind in ["ceil", "floor", "sign", "round", "exp2", "sin", "cos", "sinh", "cosh", "tanh"]:
        yield kind, Case(getattr(np, kind), layer(f"y = {kind} x"), x=MATRIX)
    for kind in ["tan", "asin", "acos", "atan", "asinh", "atanh"]:
        yield kind, Case(getattr(np, kind), layer(f"y = {kind} x"), x=floats(5, 7, low=-0.9, high=0.9))
    yield "acosh", Case(np.acosh, layer("y = acosh x"), x=floats(5, 7, low=1.1, high=9))
    yield "erf", Case(define.erf, layer("y = erf x"), x=MATRIX)
    yield "copy", Case(np.copy, layer("y = copy x"), x=MATRIX)
    yield "clip", Case(lambda x: np.clip(x, -1, 0.5), layer("y = clip x", minVal=-1, maxVal=0.5), x=MATRIX)
    clamped = layer("y = clampedReLU x", alpha=0.2, beta=1.5)
    yield "clampedReLU", Case(lambda x: np.minimum(np.where(x < 0, 0.2 * x, x), 1.5), clamped, x=MATRIX)
    for mode, function in {
        "EXACT": lambda x: x / 2 * (1 + define.erf(x / 2**0.5)),
        "TANH_APPROXIMATION": lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
        "SIGMOID_APPROXIMATION": lambda x: x * define.sigmoid(1.702 * x),
    }.items():
        yield f"gelu {mode}", Case(function, layer("y = gelu x", mode=mode), x=MATRIX)
    for mode, function in {
        "SQRT": np.sqrt,
        "RSQRT": lambda x: 1 / np.sqrt(x + 1e-6),
        "INVERSE": lambda x: 1 / (x + 1e-6),
        "POWER": lambda x: x**1.5,
        "EXP": np.exp,
        "LOG": np.log,
        "ABS": np.abs,
        "THRESHOLD": lambda x: np.maximum(x, 1.5),
    }.items():
        unary = layer("y = unary x", type=mode, alpha=1.5, scale=0.5, shift=0.3)
        yield f"unary {mode}", Case(lambda x, f=function: f(0.5 * x + 0.3), unary, x=positives(5, 7))
    inverse = layer("y = unary x", type="INVERSE", epsilon=0.25)
    yield "unary without a scale", Case(lambda x: 1 / (x + 0.25), inverse, x=positives(5, 7))


def binary_cases():
    functions = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "divide": np.divide}
    functions |= {"min": np.minimum, "max": np.maximum, "floorDiv": np.floor_divide, "mod": np.mod}
    for name, function in functions.items():
        kind = f"{name}Broadcastable"
        yield kind, Case(function, layer(f"y = {kind} a b"), a=floats("N", 1, 5), b=positives(4, 1))
    yield "powBroadcastable", Case(np.power, layer("y = powBroadcastable a b"), a=positives(3, 1), b=floats(4))
    tests = {"equal": np.equal, "notEqual": np.not_equal, "lessThan": np.less, "lessEqual": np.less_equal}
    tests |= {"greaterThan": np.greater, "greaterEqual": np.greater_equal}
    for kind, function in tests.items():
        yield f"{kind} a number", Case(lambda x, f=function: f(x, 1), layer(f"y = {kind} x", alpha=1), x=small(3, 4))
    tests |= {"logicalAnd": np.logical_and, "logicalOr": np.logical_or, "logicalXor": np.logical_xor}
    for kind, function in tests.items():
        yield kind, Case(function, layer(f"y = {kind} a b"), a=small(3, 4), b=small(4))
    yield "logicalNot", Case(np.logical_not, layer("y = logicalNot x"), x=small(3, 4))
    choice = layer("y = whereBroadcastable c a b")
    yield "whereBroadcastable", Case(np.where, choice, c=small(3, 4), a=floats(4), b=floats(2, 1, 1))
    for kind, function in {
        "add": np.sum,
        "multiply": np.prod,
        "average": np.mean,
        "max": np.max,
        "min": np.min,
    }.items():
        definition = lambda *terms, f=function: f(np.broadcast_arrays(*terms), 0)  # noqa: E731
        terms = {"a": floats(2, 4, 3, 5), "b": floats(2, 4, 1, 1), "c": floats(2, 4, 3, 5)}
        yield kind, Case(definition, layer(f"y = {kind} a b c"), **terms)
    yield "add a number", Case(lambda x: x + 2.5, layer("y = add x", alpha=2.5), x=MATRIX)
    yield "multiply by a number", Case(lambda x: x * 2.5, layer("y = multiply x", alpha=2.5), x=MATRIX)


def reduction_cases():
    functions = {"Sum": np.sum, "Mean": np.mean, "Prod": np.prod, "Max": np.max, "Min": np.min}
    functions["L1"] = lambda x, *axes, **options: np.abs(x).sum(*axes, **options)
    functions["SumSquare"] = lambda x, *axes, **options: np.square(x).sum(*axes, **options)
    functions["L2"] = lambda x, *axes, **options: np.square(x).sum(*axes, **options) ** 0.5
    functions["LogSum"] = lambda x, *axes, **options: np.log(x.sum(*axes, **options))
    functions["LogSumExp"] = lambda x, *axes, **options: np.log(np.exp(x).sum(*axes, **options))
    for name, function in functions.items():
        kind, x = f"reduce{name}", positives("N", 4, 5) if name == "LogSum" else CUBE
        yield kind, Case(lambda x, f=function: f(x, (0, -1)), layer(f"y = {kind} x", axes=[0, -1]), x=x)
    kept = layer("y = reduceSum x", axes=[1], keepDims=True)
    yield "reduceSum that keeps its axes", Case(lambda x: x.sum(1, keepdims=True), kept, x=CUBE)
    yield "reduceMax of all", Case(lambda x: [[x.max()]], layer("y = reduceMax x", axes=[1], reduceAll=True), x=CUBE)
    functions |= {"Avg": np.mean, "Argmax": np.argmax}
    functions["LogSum"] = lambda x, *axes, **options: np.log(x + 1e-6).sum(*axes, **options)
    axes = {"CHW": (1, 2, 3), "HW": (2, 3), "C": 1, "H": 2, "W": 3}
    modes = {"Sum": "CHW", "Avg": "HW", "Prod": "C", "LogSum": "H", "SumSquare": "W", "L1": "HW", "L2": "C"}
    for name, axis in (modes | {"Max": "H", "Min": "CHW", "Argmax": "C"}).items():
        definition = lambda x, f=functions[name], axes=axes[axis]: f(x, axes, keepdims=True)  # noqa: E731
        x = positives(2, 4, 3, 5) if name in ("Sum", "LogSum") else MAPS
        yield f"reduce {name}", Case(definition, layer("y = reduce x", mode=name.upper(), axis=axis), x=x)


CASES = dict([*activation_cases(), *pointwise_cases(), *binary_cases(), *reduction_cases()])

# ---- Order

CASES |= {
    "argMax": Case(lambda x: x.argmax(-2, keepdims=True), layer("y = argMax x", axis=-2), x=CUBE),
    "argMin": Case(lambda x: x.argmin(1), layer("y = argMin x", axis=1, removeDim=True), x=CUBE),
    "argMin of a vector": Case(lambda x: [[x.argmin()]], layer("y = argMin x", removeDim=True), x=floats(6)),
    "argSort": Case(lambda x: x.argsort(1), layer("y = argSort x", axis=1), x=CUBE),
    "argSort descending": Case(lambda x: (-x).argsort(0), layer("y = argSort x", descending=True), x=floats("T", 3)),
    "topK": Case(lambda x: [-np.sort(-x)[:, :3], (-x).argsort()[:, :3]], layer("y i = topK x", axis=-1, K=3), x=MATRIX),
    "topK from the bottom": Case(
        lambda x, k: [np.sort(x, 1)[:, :2], x.argsort(1)[:, :2]],
        layer("y i = topK x k", axis=1, K=4, useBottomK=True),
        x=CUBE,
        k=whole(2),
    ),
    "cumSum": Case(lambda x: x.cumsum(-1), layer("y = cumSum x", axis=-1), x=CUBE),
    "cumSum backwards": Case(
        lambda x: x[:, ::-1].cumsum(1)[:, ::-1] - x,
        constant("axis", 1),
        layer("y = cumSum x axis", excludeFinalSum=True, reverse=True),
        x=CUBE,
    ),
}

# ---- Shapes

TABLE = drawn("table", 2, 3, 4)
EXAMPLE = np.arange(1, 17, dtype="float32").reshape(8, 1, 2)
IN_BLOCKS = np.float32([[[1, 5, 2, 6], [9, 13, 10, 14]], [[3, 7, 4, 8], [11, 15, 12, 16]]])
SHUFFLED = np.float32([[[1, 3, 2, 4], [5, 7, 6, 8]], [[9, 11, 10, 12], [13, 15, 14, 16]]])


def reorganised(x, y, mode):
    return Case(lambda x: y, layer("y = reorganizeData x", mode=mode, blockSize=2), x=given(x))


def with_sum(definition, made):
    """For a layer without inputs: a model needs one."""
    return Case(lambda x: x + definition, made, layer("y = addBroadcastable x c"), x=floats(1))


CASES |= {
    "loadConstant": with_sum(TABLE[None, None], layer("c = loadConstant", shape=TABLE.shape, data=TABLE)),
    "loadConstantND": with_sum(TABLE, constant("c", TABLE)),
    "fillStatic": with_sum(np.full((2, 3), 1.5), layer("c = fillStatic", value=1.5, targetShape=[2, 3])),
    "fillLike": Case(lambda x: np.full_like(x, 1.5), layer("y = fillLike x", value=1.5), x=CUBE),
    "fillDynamic": Case(lambda s: np.full(s, 1.5), layer("y = fillDynamic s", value=1.5), s=whole(2, 3)),
    "rangeStatic": with_sum(
        np.arange(1, 4, 0.5), layer("c = rangeStatic", startValue=1, endValue=4, stepSizeValue=0.5)
    ),
    "rangeDynamic": Case(
        lambda end: np.arange(2, 9, 3), layer("y = rangeDynamic end", startValue=2, stepSizeValue=3), end=whole(9)
    ),
    "rangeDynamic downwards": Case(
        lambda *_: np.arange(7, 0, -2), layer("y = rangeDynamic e b s"), e=whole(0), b=whole(7), s=whole(-2)
    ),
    "getShape": Case(lambda x: np.array(x.shape), layer("y = getShape x"), x=MAPS),
    "broadcastToStatic": Case(
        lambda x: np.broadcast_to(x, (2, 3, 4)), layer("y = broadcastToStatic x", targetShape=[2, 3, 4]), x=floats(3, 1)
    ),
    "broadcastToLike": Case(lambda x, z: x + 0 * z, layer("y = broadcastToLike x z"), x=floats(4, 1), z=CUBE),
    "broadcastToDynamic": Case(np.broadcast_to, layer("y = broadcastToDynamic x s"), x=floats(3, 1), s=whole(2, 3, 4)),
    "reshapeStatic": Case(
        lambda x: x.reshape(10, 2), layer("y = reshapeStatic x", targetShape=[10, 2]), x=floats(4, 5)
    ),
    "reshapeLike": Case(lambda x, z: x.reshape(z.shape), layer("y = reshapeLike x z"), x=CUBE, z=floats(20, "N")),
    "reshapeDynamic": Case(np.reshape, layer("y = reshapeDynamic x s"), x=floats(4, 6), s=whole(2, 3, 4)),
    "rankPreservingReshape": Case(
        lambda x: x.reshape(len(x), 2, -1), layer("y = rankPreservingReshape x", targetShape=[0, 2, -1]), x=CUBE
    ),
    "reshape": Case(lambda x: x.reshape(3, 2, 10, 3, 4), layer("y = reshape x", targetShape=[10, 3, 4]), x=SEQUENCE),
    "reshape a sequence with the channels last": Case(
        lambda x: np.moveaxis(np.moveaxis(x, 2, 4).reshape(6, 1, 3, 4, 5), 4, 2),
        layer("y = reshape x", targetShape=[6, 5, 3, 4], mode="CHANNEL_LAST"),
        x=floats(3, 1, 4, 5, 6),
    ),
    "flatten": Case(lambda x: x.reshape(len(x), -1, 1, 1), layer("y = flatten x"), x=MAPS),
    "flatten with the channels last": Case(
        lambda x: np.moveaxis(x, 1, 3).reshape(len(x), -1, 1, 1), layer("y = flatten x", mode="CHANNEL_LAST"), x=MAPS
    ),
    "flattenTo2D": Case(lambda x: x.reshape(len(x) * 4, -1), layer("y = flattenTo2D x", axis=-2), x=MAPS),
    "squeeze": Case(lambda x: x[0, :, :, 0], layer("y = squeeze x", axes=[0, -1]), x=floats(1, 1, "T", 1)),
    "squeeze all": Case(np.squeeze, layer("y = squeeze x", squeezeAll=True), x=floats(1, 4, 1, 2)),
    "squeeze the last axis left": Case(np.copy, layer("y = squeeze x", axes=[0]), x=floats(1)),
    "expandDims": Case(lambda x: x[None, :, :, None], layer("y = expandDims x", axes=[0, -1]), x=MATRIX),
    "transpose": Case(lambda x: x.transpose(3, 1, 0, 2), layer("y = transpose x", axes=[3, 1, 0, 2]), x=MAPS),
    "permute": Case(lambda x: x.transpose(4, 1, 0, 2, 3), layer("y = permute x", axis=[3, 0, 1, 2]), x=SEQUENCE),
    "reorganizeData into space": reorganised(EXAMPLE, IN_BLOCKS, "DEPTH_TO_SPACE"),
    "reorganizeData into depth": reorganised(IN_BLOCKS, EXAMPLE, "SPACE_TO_DEPTH"),
    "reorganizeData as a pixel shuffle": reorganised(EXAMPLE, SHUFFLED, "PIXEL_SHUFFLE"),
    "reverse": Case(lambda x: x[::-1, :, ::-1], layer("y = reverse x", reverseDim=[True, False, True]), x=CUBE),
    "reverseSeq": Case(
        define.reversed_prefixes, layer("y = reverseSeq x n", sequenceAxis=1), x=floats(3, 4, 2), n=whole(3, 0, 4)
    ),
    "tile": Case(lambda x: np.tile(x, (1, 2, 3)), layer("y = tile x", reps=[2, 3]), x=CUBE),
    "tile by an input": Case(np.tile, layer("y = tile x n", reps=[5]), x=MATRIX, n=whole(2, 3)),
    "sequenceRepeat": Case(
        lambda x: np.concatenate([x] * 3), layer("y = sequenceRepeat x", nRepetitions=3), x=floats(1, 2, 4, 1, 1)
    ),
    "slidingWindows": Case(
        lambda x: np.stack([x[:, start : start + 3] for start in range(0, x.shape[1] - 2, 2)], 1),
        layer("y = slidingWindows x", axis=1, windowSize=3, step=2),
        x=floats(2, "T", 3),
    ),
}

# ---- Joining, splitting, cutting and padding


def borders(*pairs):
    return {"borderAmounts": [{"startEdgeSize": start, "endEdgeSize": end} for start, end in pairs]}


def padding(kind, fields, mode, **options):
    padder = layer("y = padding x", paddingAmounts=borders((2, 0), (1, 3)), **{kind: fields})
    return Case(lambda x: define.padded(x, [(2, 0), (1, 3)], mode, **options), padder, x=MAPS)


MASKS = {"beginMasks": [True, False, False], "endMasks": [False, True, False]}
CASES |= {
    "concat": Case(lambda *parts: np.concatenate(parts, -3), layer("y = concat a b"), a=MAPS, b=floats("N", 1, "H", 6)),
    "concat sequences": Case(
        lambda *parts: np.concatenate(parts), layer("y = concat a b", sequenceConcat=True), a=SEQUENCE, b=SEQUENCE
    ),
    "concatND": Case(lambda *parts: np.concatenate(parts, -1), layer("y = concatND a b", axis=-1), a=CUBE, b=CUBE),
    "concatND interleaved": Case(
        lambda a, b: np.stack([a, b], 2).reshape(-1, 8, 5),
        layer("y = concatND a b", axis=1, interleave=True),
        a=CUBE,
        b=CUBE,
    ),
    "stack": Case(lambda *parts: np.stack(parts, -2), layer("y = stack a b", axis=-2), a=CUBE, b=CUBE),
    "split": Case(lambda x: np.split(x, 2, -3), layer("y z = split x", nOutputs=2), x=MAPS),
    "splitND": Case(lambda x: np.split(x, 3, -1), layer("y z w = splitND x", axis=-1, numSplits=3), x=MAPS),
    "splitND unevenly": Case(
        lambda x: np.array_split(x, 3, 1), layer("y z w = splitND x", axis=1, numSplits=3), x=MATRIX
    ),
    "splitND of a free size": Case(
        lambda x: np.array_split(x, 3), layer("y z w = splitND x", numSplits=3), x=floats("T", 2)
    ),
    "splitND by sizes": Case(
        lambda x: np.split(x, [2], 1), layer("y z = splitND x", axis=1, splitSizes=[2, 5]), x=MATRIX
    ),
    "slice": Case(
        lambda x: x[:, :, 1:-1:2], layer("y = slice x", startIndex=1, endIndex=-1, stride=2, axis="HEIGHT_AXIS"), x=MAPS
    ),
    "sliceStatic": Case(
        lambda x: x[:3:2, 2::-1, -4:4],
        layer("y = sliceStatic x", beginIds=[1, 2, -4], endIds=[3, 1, 4], strides=[2, -1, 1], **MASKS),
        x=floats("T", 4, 5),
    ),
    "sliceStatic with a squeeze": Case(
        lambda x: x[:3, 1:, -2],
        layer(
            "y = sliceStatic x", beginIds=[1, 1, -2], endIds=[3, 0, 0], strides=[1] * 3, squeezeMasks=[0, 0, 1], **MASKS
        ),
        x=floats("T", 4, 5),
    ),
    "sliceDynamic": Case(
        lambda x, begin: x[:3:2, 2:, 1:4],
        layer("y = sliceDynamic x begin", endIds=[3, 1, 4], strides=[2, 1, 1], **MASKS),
        x=floats("T", 4, 5),
        begin=whole(1, 2, 1),
    ),
    "sliceDynamic with steps as an input": Case(
        lambda x, *_: x[1:4:2, -1:1:-2],
        layer("y = sliceDynamic x begin end steps", beginMasks=[False] * 2, endMasks=[False] * 2),
        x=floats(5, 7),
        begin=whole(1, -1),
        end=whole(4, 1),
        steps=whole(2, -2),
    ),
    "sliceBySize": Case(lambda x, at: x[:, 1:3], layer("y = sliceBySize x at", axis=1, size=2), x=CUBE, at=whole(1)),
    "crop": Case(lambda x: x[..., 1:-2, :-3], layer("y = crop x", cropAmounts=borders((1, 2), (0, 3))), x=MAPS),
    "crop like another": Case(
        lambda x, z: x[..., 2:5, 1:3], layer("y = crop x z", offset=[2, 1]), x=MAPS, z=floats(1, 4, 3, 2)
    ),
    "padding": padding("constant", {"value": 1.5}, "constant", constant_values=1.5),
    "padding by reflection": padding("reflection", {}, "reflect"),
    "padding by replication": padding("replication", {}, "edge"),
    "constantPad": Case(
        lambda x: np.pad(x, [(0, 1), (4, 2)], constant_values=-2),
        layer("y = constantPad x", value=-2, padAmounts=[0, 1, 4, 2]),
        x=MATRIX,
    ),
    "constantPad by an input": Case(
        lambda x, n: np.pad(x, n.reshape(2, 2)), layer("y = constantPad x n"), x=MATRIX, n=whole(0, 1, 4, 2)
    ),
    "constantPad to a size": Case(
        lambda x: np.pad(x, [(0, 6 - len(x)), (0, 0), (2, 0)]),
        layer("y = constantPad x", padAmounts=[0, 6, 3, 0, 7, 0], padToGivenOutputSizeMode=True),
        x=CUBE,
    ),
    "matrixBandPart": Case(
        lambda x: np.triu(np.tril(x, 2), -1), layer("y = matrixBandPart x", numLower=1, numUpper=2), x=CUBE
    ),
    "matrixBandPart open below": Case(np.tril, layer("y = matrixBandPart x", numLower=-1), x=CUBE),
    "lowerTriangular": Case(lambda x: np.tril(x, -1), layer("y = lowerTriangular x", k=-1), x=CUBE),
    "upperTriangular": Case(lambda x: np.triu(x, 2), layer("y = upperTriangular x", k=2), x=MATRIX),
}

# ---- Indices


def scatter_cases():
    modes = {"UPDATE": lambda old, new: new, "ADD": np.add, "SUB": np.subtract, "MUL": np.multiply, "DIV": np.divide}
    for name, function in (modes | {"MAX": np.maximum, "MIN": np.minimum}).items():
        definition = lambda x, i, u, f=function: define.scattered(x.T, i, u.T, f).T  # noqa: E731
        scatter = layer("y = scatter x i u", axis=1, mode=f"SCATTER_{name}")
        indices = whole(3, -1, 0 if name == "UPDATE" else 3)
        yield f"scatter {name}", Case(definition, scatter, x=floats(4, 6), i=indices, u=positives(4, 3))


def put_along(x, indices, updates):
    y = x.copy()
    np.put_along_axis(y, indices, updates, -1)
    return y


CASES |= dict(scatter_cases()) | {
    "gather": Case(lambda x, i: x.take(i, -2), layer("y = gather x i", axis=-2), x=CUBE, i=whole([3, -1], [0, 2])),
    "gatherND": Case(lambda x, i: x[*i.T], layer("y = gatherND x i"), x=floats(3, 4, 5), i=whole([2, 1], [0, -1])),
    "gatherAlongAxis": Case(
        lambda x, i: np.take_along_axis(x, i, 1),
        layer("y = gatherAlongAxis x i", axis=1),
        x=floats(2, 4, 3),
        i=integers(2, 5, 3, low=-4, high=3),
    ),
    "scatterND": Case(
        lambda x, i, u: define.scattered(x, map(tuple, i), u, np.add),
        layer("y = scatterND x i u", mode="SCATTER_ADD"),
        x=floats(3, 4, 5),
        i=whole([2, 1], [0, 3], [2, 1]),
        u=floats(3, 5),
    ),
    "scatterAlongAxis": Case(
        put_along,
        layer("y = scatterAlongAxis x i u", axis=-1),
        x=floats(2, 5),
        i=whole([4, 0], [-2, 1]),
        u=floats(2, 2),
    ),
    "whereNonZero": Case(np.argwhere, layer("y = whereNonZero x"), x=small(3, 4)),
    "oneHot": Case(
        lambda i: np.where(np.arange(4) == i[:, None], 5, -1),
        layer("y = oneHot i", oneHotVectorSize=4, axis=-1, onValue=5, offValue=-1),
        i=whole(2, -1, 0, 4),
    ),
    "oneHot with its size as an input": Case(
        lambda i, n: np.eye(3)[i].T, layer("y = oneHot i n", onValue=1), i=whole(2, 0, 1, 1), n=whole(3)
    ),
}

# ---- Control flow


def body(*layers):
    return {"layers": layers}


def update(name, kind, **fields):
    """Only a copy may overwrite a blob."""
    return [layer(f"new_{name} = {kind} {name}", **fields), layer(f"{name} = copy new_{name}")]


def if_above(name, limit, *layers):
    flag = f"{name}_is_above_{limit}"
    return [layer(f"{flag} = greaterThan {name}", alpha=limit), layer(f"branch {flag}", ifBranch=body(*layers))]


def looping(definition, *layers, count="", **fields):
    """The body starts with y as a copy of x, and with i at 0."""
    loop = layer(f"loop {count}", bodyNetwork=body(*layers), **fields)
    inputs = {"x": MATRIX} | ({"n": whole(3)} if count else {})
    return Case(definition, layer("y = copy x"), constant("i", 0), loop, outputs="y", **inputs)


COUNT, DOUBLE = update("i", "add", alpha=1), update("y", "multiply", alpha=2)
BELOW_FOUR = {"conditionVar": "go", "conditionNetwork": body(layer("go = lessThan i", alpha=4))}
EITHER = layer("branch c", ifBranch=body(layer("y = add x", alpha=1)), elseBranch=body(layer("y = sin x")))
CASES |= {
    "branch taken": Case(lambda x, c: x + 1, EITHER, outputs="y", x=MATRIX, c=given([-0.5], "float32")),
    "branch not taken": Case(lambda x, c: np.sin(x), EITHER, outputs="y", x=MATRIX, c=given([1e-7], "float32")),
    "branch without an alternative": Case(
        lambda x, c: x, layer("y = copy x"), *if_above("c", 5, *DOUBLE), outputs="y", x=MATRIX, c=whole(2)
    ),
    "loop": looping(lambda x: x * 32, *DOUBLE, maxLoopIterations=5),
    "loop counted by an input": looping(lambda x, n: x * 8, *DOUBLE, count="n", maxLoopIterations=5),
    "loop with a condition": looping(lambda x: x * 16, *DOUBLE, *COUNT, **BELOW_FOUR),
    "loop with a condition and a count": looping(lambda x: x * 4, *DOUBLE, *COUNT, maxLoopIterations=2, **BELOW_FOUR),
    "loop in a loop": looping(
        lambda x: x * 64, layer("loop", bodyNetwork=body(*DOUBLE), maxLoopIterations=3), maxLoopIterations=2
    ),
    "loop that grows a tensor": looping(
        lambda x: np.tile(x, 4), layer("z = concatND y x", axis=1), layer("y = copy z"), maxLoopIterations=3
    ),
    "loop whose body makes the result": Case(
        lambda x: x + 3,
        layer("z = copy x"),
        layer("loop", bodyNetwork=body(layer("y = add z", alpha=1), layer("z = copy y")), maxLoopIterations=3),
        outputs="y",
        x=MATRIX,
    ),
    "loopBreak": looping(lambda x: x * 4, *COUNT, *if_above("i", 2, layer("loopBreak")), *DOUBLE, maxLoopIterations=9),
    "loopContinue": looping(lambda x: x * 4, *COUNT, *if_above("i", 2, layer("loopContinue")), *DOUBLE, **BELOW_FOUR),
}
