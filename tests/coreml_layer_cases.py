"""Small NeuralNetworks with a definition of each: layers that have weights or windows."""

import coreml_definitions as define
import numpy as np
from coreml_builder import drawn, layer
from coreml_cases import CUBE, MAPS, MATRIX, SEQUENCE, Case, borders, whole
from tensors import floats, given, integers

VOLUMES = floats("N", 4, 5, 6, 7)

# ---- Convolution

KERNELS, GROUPED, BIAS = drawn("w", 6, 4, 3, 2), drawn("w", 6, 2, 3, 3), drawn("b", 6, 1, 1)
SPREAD, SPREAD_3D, KERNELS_3D = drawn("w", 4, 3, 3, 4), drawn("w", 4, 3, 2, 3, 3), drawn("w", 6, 2, 2, 3, 2)


def convolution(w, inputs="x", **fields):
    sizes = {"outputChannels": len(w), "kernelChannels": w.shape[1], "kernelSize": w.shape[2:]}
    return layer(f"y = convolution {inputs}", **(sizes | ({"weights": w} if inputs == "x" else {}) | fields))


def deconvolution(crops, groups=1, **fields):
    sizes = {"outputChannels": 3 * groups, "kernelChannels": 4, "nGroups": groups, "stride": [2, 3]}
    spreading = convolution(SPREAD, isDeconvolution=True, **sizes, **fields)
    return Case(lambda x: define.deconvolve(x, SPREAD, (2, 3), crops, groups), spreading, x=floats("N", 4, 5, 6))


def by_axis(**triples):
    axes = ["Depth", "Height", "Width"]
    return {name + axis: size for name, sizes in triples.items() for axis, size in zip(axes, sizes, strict=True)}


def convolution_3d(w, groups, dilations=(1, 1, 1), **fields):
    sizes = by_axis(kernel=w.shape[2:], stride=(1, 2, 2), dilation=dilations)
    return layer("y = convolution3d x", inputChannels=4, nGroups=groups, weights=w, **sizes, **fields)


def deconvolution_3d(groups):
    fields = {"outputChannels": 3 * groups, "isDeconvolution": True, **CUSTOM_PADS}
    return Case(
        lambda x: define.deconvolve(x, SPREAD_3D, (1, 2, 2), PADS_3D, groups),
        convolution_3d(SPREAD_3D, groups, **fields),
        x=floats(1, 4, 3, 2, 3),
    )


def same_convolution(mode):
    def definition(x):
        pads = define.same_pads(x.shape[2:], (3, 2), (2, 1), mode == "TOP_LEFT_HEAVY")
        return define.convolve(x, KERNELS, (2, 1), pads)

    return Case(definition, convolution(KERNELS, stride=[2, 1], same={"asymmetryMode": mode}), x=MAPS)


PADS_3D = [(1, 0), (0, 1), (1, 1)]
CUSTOM_PADS = {"customPaddingFront": 1, "customPaddingBottom": 1, "customPaddingLeft": 1, "customPaddingRight": 1}
CASES = {
    "convolution": Case(
        lambda x: define.convolve(x, KERNELS, (2, 1), [(1, 0), (2, 1)], (1, 2)) + BIAS,
        convolution(
            KERNELS,
            stride=[2, 1],
            dilationFactor=[1, 2],
            valid={"paddingAmounts": borders((1, 0), (2, 1))},
            hasBias=True,
            bias=BIAS,
        ),
        x=MAPS,
    ),
    "convolution padded below": same_convolution("BOTTOM_RIGHT_HEAVY"),
    "convolution padded above": same_convolution("TOP_LEFT_HEAVY"),
    "convolution in groups over a sequence": Case(
        lambda x: np.stack([define.convolve(item, GROUPED, (1, 1), groups=2) for item in x]),
        convolution(GROUPED, kernelSize=[], nGroups=2, valid={}),
        x=SEQUENCE,
    ),
    "convolution by an input": Case(
        lambda x, w: define.convolve(x, w, (1, 1)), convolution(KERNELS, "x w", valid={}), x=MAPS, w=given(KERNELS)
    ),
    "convolution in groups by an input": Case(
        lambda x, w: define.convolve(x, w, (1, 1), groups=2),
        convolution(GROUPED, "x w", nGroups=2, valid={}),
        x=MAPS,
        w=given(GROUPED),
    ),
    "deconvolution": deconvolution([(1, 0), (2, 1)], valid={"paddingAmounts": borders((1, 0), (2, 1))}),
    "deconvolution in groups": deconvolution([(0, 1), (0, 1)], groups=2, same={}),
    "deconvolution to a shape": deconvolution([(1, 1), (1, 1)], valid={}, outputShape=[9, 17]),
    "convolution3d": Case(
        lambda x: define.convolve(x, KERNELS_3D, (1, 2, 2), PADS_3D, (2, 1, 1), 2) + BIAS[..., None],
        convolution_3d(KERNELS_3D, 2, (2, 1, 1), outputChannels=6, hasBias=True, bias=BIAS, **CUSTOM_PADS),
        x=VOLUMES,
    ),
    "convolution3d padded to the same size": Case(
        lambda x: define.convolve(x, KERNELS_3D, (1, 2, 2), [(0, 1)] * 3, groups=2),
        convolution_3d(KERNELS_3D, 2, outputChannels=6, paddingType="SAME"),
        x=VOLUMES,
    ),
    "deconvolution3d": deconvolution_3d(1),
    "deconvolution3d in groups": deconvolution_3d(2),
}

# ---- Pooling


def pooling(function, kind, pads, fill=np.nan, x=MAPS, **fields):
    def definition(x):
        amounts = define.same_pads(x.shape[2:], (3, 2), (2, 2)) if pads == "same" else pads
        return define.pool(x, function, (3, 2), (2, 2), amounts, fill)

    return Case(definition, layer("y = pooling x", type=kind, kernelSize=[3, 2], stride=[2, 2], **fields), x=x)


def pooling_3d(function, kind, pads, fill=np.nan, **fields):
    pool = layer("y = pooling3d x", type=kind, **by_axis(kernel=(2, 3, 2), stride=(1, 2, 2)), **fields)
    return Case(lambda x: define.pool(x, function, (2, 3, 2), (1, 2, 2), pads, fill), pool, x=VOLUMES)


def length(x, axes):
    return np.sqrt(np.square(x).sum(axes))


PADS = [(1, 1), (1, 0)]
VALID = {"paddingAmounts": borders(*PADS)}
CASES |= {
    "pooling": pooling(np.nanmax, "MAX", PADS, valid=VALID),
    "pooling that counts its padding": pooling(np.mean, "AVERAGE", PADS, 0, valid=VALID),
    "pooling that skips its padding": pooling(np.nanmean, "AVERAGE", "same", same={}, avgPoolExcludePadding=True),
    "pooling by length": pooling(length, "L2", [], valid={}),
    # The fourth window across would start in the padding, so it is left out.
    "pooling up to the last pixel": pooling(
        np.nanmax, "MAX", [(1, 2), (1, 0)], x=floats(1, 2, 6, 5), includeLastPixel={"paddingAmounts": [1, 1]}
    ),
    "pooling of everything": Case(
        lambda x: x.mean((2, 3), keepdims=True),
        layer("y = pooling x", type="AVERAGE", globalPooling=True, valid={}),
        x=MAPS,
    ),
    "pooling3d": pooling_3d(np.nanmax, "MAX", [(0, 1)] * 3, paddingType="SAME"),
    "pooling3d that counts its padding": pooling_3d(np.mean, "AVERAGE", PADS_3D, 0, **CUSTOM_PADS),
    "pooling3d that skips its padding": pooling_3d(
        np.nanmean, "AVERAGE", PADS_3D, countExcludePadding=True, **CUSTOM_PADS
    ),
    "globalPooling3d": Case(lambda x: x.max((2, 3, 4), keepdims=True), layer("y = globalPooling3d x"), x=VOLUMES),
}

# ---- Resizing and boxes


def upsampling(mode, grid, height=2, width=3):
    factors = {"scalingFactor" if isinstance(height, int) else "fractionalScalingFactor": [height, width]}
    upsample = layer("y = upsample x", mode="BILINEAR", linearUpsampleMode=mode, **factors)
    return Case(lambda x: define.resize(x, int(4 * height), int(6 * width), grid), upsample, x=floats("N", 2, 4, 6))


def resizing(grid, height, width):
    resize = layer("y = resizeBilinear x", targetSize=[height, width], mode={"samplingMethod": grid})
    return Case(lambda x: define.resize(x, height, width, grid), resize, x=floats(2, "H", 6))


CORNERS = np.float32([[0.5, 1, 4, 5], [1, 0, 3.5, 2.5], [0, 0, 4, 5]])


def cropping(boxes, grid, mode, images=None, **fields):
    """`boxes` are CORNERS, written as `mode` and `fields` ask."""

    def definition(x, boxes):
        sources = [x[0, [index]] for index in images] if images else [x[0]] * len(CORNERS)
        return np.stack([define.crop_and_resize(*pair, 3, 4, grid) for pair in zip(sources, CORNERS, strict=True)])

    rows = np.float32(np.column_stack([images, boxes]) if images else boxes)
    fields = {"spatialScale": 1, "mode": {"samplingMethod": grid}, "boxIndicesMode": {"boxMode": mode}} | fields
    crop = layer("y = cropResize x boxes", targetSize=[3, 4], **fields)
    return Case(definition, crop, x=floats(1, 2, 3, 5, 6), boxes=given(rows[:, None, :, None, None]))


CENTRES = np.hstack([(CORNERS[:, :2] + CORNERS[:, 2:]) / 2, CORNERS[:, 2:] - CORNERS[:, :2]])
BOXES = {"boxes": floats(2, 12, 4, low=1, high=3), "scores": floats(2, 12, 3, low=0, high=1)}
CASES |= {
    "upsample": Case(lambda x: x.repeat(2, 2).repeat(3, 3), layer("y = upsample x", scalingFactor=[2, 3]), x=MAPS),
    "upsample bilinearly": upsampling("DEFAULT", "UPSAMPLE_MODE"),
    "upsample with aligned corners": upsampling("ALIGN_CORNERS_TRUE", "STRICT_ALIGN_ENDPOINTS_MODE"),
    "upsample by fractions": upsampling("ALIGN_CORNERS_FALSE", "half pixel", 1.7, 0.6),
    **{
        f"resizeBilinear {grid} to {height} rows": resizing(grid, height, 9)
        for grid in define.GRIDS
        for height in (1, 5)
        if grid.isupper()
    },
    "cropResize": cropping(CORNERS, "STRICT_ALIGN_ENDPOINTS_MODE", "CORNERS_HEIGHT_FIRST"),
    "cropResize by fractions": cropping(
        CORNERS[:, [1, 0, 3, 2]] / [5, 4, 5, 4],
        "ALIGN_ENDPOINTS_MODE",
        "CORNERS_WIDTH_FIRST",
        images=[1, 0, 1],
        normalizedCoordinates=True,
    ),
    "cropResize from centres": cropping(CENTRES * 2, "ROI_ALIGN_MODE", "CENTER_SIZE_HEIGHT_FIRST", spatialScale=0.5),
    "NonMaximumSuppression": Case(
        lambda boxes, scores: define.suppress(boxes, scores, 0.3, 0.5, 8),
        layer("b s i n = NonMaximumSuppression boxes scores", iouThreshold=0.3, scoreThreshold=0.5, maxBoxes=8),
        **BOXES,
    ),
    "NonMaximumSuppression by class": Case(
        lambda boxes, scores, *_: define.suppress(boxes, scores, 0.2, 0.25, 6, per_class=True),
        layer("b s i n = NonMaximumSuppression boxes scores overlap least limit", perClassSuppression=True),
        **BOXES,
        overlap=given([0.2], "float32"),
        least=given([0.25], "float32"),
        limit=whole(6),
    ),
    "NonMaximumSuppression that none passes": Case(
        lambda boxes, scores: define.suppress(boxes, scores, 0.3, 2, 3),
        layer("b s i n = NonMaximumSuppression boxes scores", iouThreshold=0.3, scoreThreshold=2, maxBoxes=3),
        **BOXES,
    ),
}

# ---- Products and normalisation

DENSE, WIDE, OFFSETS = drawn("w", 3, 5), drawn("w", 3, 120), drawn("b", 3)
BIASED = {"weights": DENSE, "hasBias": True, "bias": OFFSETS}
GAMMA, BETA, MEAN = (drawn(name, 4, 1, 1) for name in ["gamma", "beta", "mean"])
VARIANCE, PLANE, SHIFTS = drawn("variance", 4, 1, 1, low=0.1), drawn("plane", 1, 5, 6), drawn("shifts", 4, 5, 6)
NORMALISED = {"channels": 4, "gamma": GAMMA, "beta": BETA}


def cosine(a, b):
    return (a * b).sum(1, keepdims=True) / length(a, 1)[:, None] / length(b, 1)[:, None]


VECTORS = {"a": floats("N", 5, 1, 1), "b": floats("N", 5, 1, 1)}
CASES |= {
    "innerProduct": Case(
        lambda x: x @ DENSE.T + OFFSETS,
        layer("y = innerProduct x", inputChannels=5, outputChannels=3, **BIASED),
        x=CUBE,
    ),
    "innerProduct of a vector": Case(
        DENSE.dot, layer("y = innerProduct x", inputChannels=5, outputChannels=3, weights=DENSE), x=floats(5)
    ),
    "innerProduct of images": Case(
        lambda x: (x.reshape(3, 2, 120) @ WIDE.T)[..., None, None],
        layer("y = innerProduct x", inputChannels=120, outputChannels=3, weights=WIDE),
        x=SEQUENCE,
    ),
    "batchedMatmul": Case(
        lambda a, b: a.mT @ b.mT,
        layer("y = batchedMatmul a b", transposeA=True, transposeB=True),
        a=floats("N", 1, 4, 5),
        b=floats(2, 3, 4),
    ),
    "batchedMatmul by a vector": Case(
        lambda a, b: a @ b[:, None], layer("y = batchedMatmul a b"), a=MATRIX, b=floats(7)
    ),
    "batchedMatmul by weights": Case(
        lambda x: x @ DENSE.T + OFFSETS,
        layer("y = batchedMatmul x", weightMatrixFirstDimension=5, weightMatrixSecondDimension=3, **BIASED),
        x=CUBE,
    ),
    "embedding": Case(
        lambda i: (DENSE.T[i.ravel()] + OFFSETS)[..., None, None],
        layer("y = embedding i", inputDim=5, outputChannels=3, **BIASED),
        i=integers("T", 1, 1, 1, low=0, high=4),
    ),
    "embeddingND": Case(
        lambda i: DENSE.T[i[..., 0]] + OFFSETS,
        layer("y = embeddingND i", vocabSize=5, embeddingSize=3, **BIASED),
        i=integers(2, "T", 1, low=0, high=4),
    ),
    "dot": Case(lambda a, b: (a * b).sum(1, keepdims=True), layer("y = dot a b"), **VECTORS),
    "dot as a cosine": Case(cosine, layer("y = dot a b", cosineSimilarity=True), **VECTORS),
    "bias": Case(lambda x: x + BETA, layer("y = bias x", shape=[4], bias=BETA), x=MAPS),
    "scale": Case(
        lambda x: x * PLANE + SHIFTS,
        layer("y = scale x", shapeScale=PLANE.shape, scale=PLANE, hasBias=True, shapeBias=SHIFTS.shape, bias=SHIFTS),
        x=SEQUENCE,
    ),
    "batchnorm": Case(
        lambda x: GAMMA * (x - MEAN) / np.sqrt(VARIANCE + 1e-5) + BETA,
        layer("y = batchnorm x", mean=MEAN, variance=VARIANCE, **NORMALISED),
        x=MAPS,
    ),
    "batchnorm by instance": Case(
        lambda x: GAMMA * define.standardised(x, (2, 3), 0.1) + BETA,
        layer("y = batchnorm x", computeMeanVar=True, instanceNormalization=True, epsilon=0.1, **NORMALISED),
        x=MAPS,
    ),
    "batchnorm by batch": Case(
        lambda x: GAMMA * define.standardised(x, (0, 2, 3), 1e-5) + BETA,
        layer("y = batchnorm x", computeMeanVar=True, **NORMALISED),
        x=MAPS,
    ),
    "mvn": Case(
        lambda x: define.standardised(x, (1, 2, 3), 1e-6),
        layer("y = mvn x", acrossChannels=True, normalizeVariance=True),
        x=MAPS,
    ),
    "mvn of the mean alone": Case(lambda x: x - x.mean((2, 3), keepdims=True), layer("y = mvn x"), x=MAPS),
    "layerNormalization": Case(
        lambda x: define.standardised(x, (-2, -1), 0.01) * PLANE + SHIFTS[0],
        layer("y = layerNormalization x", normalizedShape=[5, 6], eps=0.01, gamma=PLANE, beta=SHIFTS[0]),
        x=floats("N", 2, 5, 6),
    ),
    "l2normalize": Case(
        lambda x: x / np.sqrt(np.square(x).sum((1, 2, 3), keepdims=True) + 9),
        layer("y = l2normalize x", epsilon=9),
        x=MAPS,
    ),
    "lrn": Case(
        lambda x: define.lrn(x, 0.5, 0.75, 3, 1), layer("y = lrn x", alpha=0.5, beta=0.75, localSize=3), x=MAPS
    ),
    "lrn of an even size": Case(
        lambda x: define.lrn(x, 0.5, 0.75, 2, 3), layer("y = lrn x", alpha=0.5, beta=0.75, localSize=2, k=3), x=MAPS
    ),
    "softmax": Case(lambda x: define.softmax(x, -3), layer("y = softmax x"), x=SEQUENCE),
    "softmaxND": Case(lambda x: define.softmax(x, -2), layer("y = softmaxND x", axis=-2), x=CUBE),
}

# ---- Recurrent layers

STEPS, STATE = floats("T", 2, 5, 1, 1), floats(1, 2, 3, 1, 1, low=-1, high=1)
SIZES = {"inputVectorSize": 5, "outputVectorSize": 3}
SIGMOID, TANH, HARD = {"sigmoid": {}}, {"tanh": {}}, {"sigmoidHard": {"alpha": 0.2, "beta": 0.5}}
ZEROS = np.zeros(STATE.shape)


def gates(names, seed=""):
    parts = {"WeightMatrix": (3, 5), "RecursionMatrix": (3, 3), "BiasVector": (3,)}
    return {name + part: drawn(seed + name + part, *shape) for name in names.split() for part, shape in parts.items()}


def hard_sigmoid(x):
    return np.clip(0.2 * x + 0.5, 0, 1)


GRU, RECURSION = gates("updateGate resetGate outputGate"), drawn("r", 3, 3)
LSTM, BACKWARD = (gates("inputGate forgetGate blockInput outputGate", seed) for seed in "ab")
PEEPING = LSTM | {f"{name}GatePeepholeVector": drawn(name, 3) for name in ["input", "forget", "output"]}


def simple(function, activation, order=1, **fields):
    def step(x, h):
        return [function(np.clip(x @ DENSE.T + h @ RECURSION.T + OFFSETS, -50, 50))]

    fields |= SIZES | {"weightMatrix": DENSE, "recursionMatrix": RECURSION, "biasVector": OFFSETS}
    recurrent = layer("y last = simpleRecurrent x h", activation=activation, hasBiasVector=True, **fields)
    whole_sequence = fields.get("sequenceOutput", False)
    return Case(lambda x, h: define.recur(step, x[::order], [h], whole_sequence), recurrent, x=STEPS, h=STATE)


def lstm(step, weights, first=SIGMOID, **params):
    params |= {"sequenceOutput": True, "hasBiasVectors": True}
    fields = {"activations": [first, TANH, TANH], "params": params, "weightParams": weights}
    recurrent = layer("y hn cn = uniDirectionalLSTM x h c", **SIZES, **fields)
    return Case(lambda x, *states: define.recur(step, x, states), recurrent, x=STEPS, h=STATE, c=STATE)


def both_ways(whole_sequence):
    steps = define.lstm_step(LSTM), define.lstm_step(BACKWARD)
    recurrent = layer(
        "y hn cn gn dn = biDirectionalLSTM x h c g d",
        activationsForwardLSTM=[SIGMOID, TANH, TANH],
        activationsBackwardLSTM=[SIGMOID, TANH, TANH],
        params={"sequenceOutput": whole_sequence, "hasBiasVectors": True},
        weightParams=[LSTM, BACKWARD],
        **SIZES,
    )
    inputs = {"x": STEPS} | dict.fromkeys("hcgd", STATE)
    return Case(lambda x, *states: define.recur_both_ways(*steps, x, states, whole_sequence), recurrent, **inputs)


CASES |= {
    "simpleRecurrent": simple(np.tanh, TANH, sequenceOutput=True),
    "simpleRecurrent backwards": simple(lambda x: np.maximum(x, 0), {"ReLU": {}}, order=-1, reverseInput=True),
    "simpleRecurrent with a scaled tanh": simple(lambda x: 1.7159 * np.tanh(x * 2 / 3), {"scaledTanh": {}}),
    "gru": Case(
        lambda x, h: define.recur(define.gru_step(GRU), x, [h]),
        layer(
            "y last = gru x h", activations=[SIGMOID, TANH], sequenceOutput=True, hasBiasVectors=True, **SIZES, **GRU
        ),
        x=STEPS,
        h=STATE,
    ),
    "gru without a state": Case(
        lambda x: define.recur(define.gru_step(GRU, hard_sigmoid), x, [ZEROS], whole_sequence=False),
        layer("y last = gru x", activations=[HARD, TANH], hasBiasVectors=True, **SIZES, **GRU),
        x=STEPS,
    ),
    "uniDirectionalLSTM": lstm(define.lstm_step(LSTM), LSTM),
    "uniDirectionalLSTM with peepholes": lstm(
        define.lstm_step(PEEPING, hard_sigmoid, limit=0.5),
        PEEPING,
        HARD,
        hasPeepholeVectors=True,
        cellClipThreshold=0.5,
    ),
    "uniDirectionalLSTM coupled": lstm(define.lstm_step(LSTM, coupled=True), LSTM, coupledInputAndForgetGate=True),
    # Apple's converters set the flag beside biases that are complete.
    "uniDirectionalLSTM with forgetBias": lstm(define.lstm_step(LSTM), LSTM, forgetBias=True),
    "biDirectionalLSTM": both_ways(whole_sequence=True),
    "biDirectionalLSTM to its last outputs": both_ways(whole_sequence=False),
}
