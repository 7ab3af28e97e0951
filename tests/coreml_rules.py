"""The rules by which Core ML accepts a NeuralNetwork, as Apple's validator and schema lay them down."""

import math
import re

import coremltools as ct
from coreml_builder import all_layers

MOST_AXES = 5
FIRST_OF_VERSION = {4: 600, 5: 1450}  # a layer's field number tells its age


def by_kind(table):
    return {kind: value for kinds, value in table.items() for kind in kinds.split()}


# The fewest and the most, where that is not exactly one. A kind with "Broadcastable" in its name has two inputs.
INPUT_COUNTS = by_kind(
    {
        "loadConstant loadConstantND fillStatic rangeStatic loopBreak loopContinue": (0, 0),
        "randomNormalStatic randomUniformStatic randomBernoulliStatic": (0, 0),
        "loop": (0, 1),
        "convolution crop batchedMatmul tile topK constantPad oneHot cumSum gru": (1, 2),
        "equal notEqual lessThan lessEqual greaterThan greaterEqual": (1, 2),
        "rangeDynamic uniDirectionalLSTM": (1, 3),
        "add multiply average max min": (1, math.inf),
        "logicalAnd logicalOr logicalXor gather gatherND gatherAlongAxis reverseSeq sliceBySize dot": (2, 2),
        "reshapeLike reshapeDynamic broadcastToLike broadcastToDynamic simpleRecurrent cropResize": (2, 2),
        "NonMaximumSuppression": (2, 5),
        "sliceDynamic": (2, 7),
        "concat concatND stack": (2, math.inf),
        "scatter scatterND scatterAlongAxis whereBroadcastable": (3, 3),
    }
)
OUTPUT_COUNTS = by_kind(
    {
        "branch loop loopBreak loopContinue": (0, 0),
        "topK simpleRecurrent gru": (2, 2),
        "split splitND": (2, math.inf),
        "uniDirectionalLSTM": (3, 3),
        "NonMaximumSuppression": (4, 4),
    }
)
LEAST_RANKS = by_kind(
    {
        "padding embeddingND": 2,
        "batchnorm lrn split upsample resizeBilinear bias scale l2normalize flatten reorganizeData": 3,
        "crop dot mvn softmax concat": 3,
        "convolution pooling embedding": 4,
        "convolution3d pooling3d globalPooling3d reshape permute simpleRecurrent gru uniDirectionalLSTM": 5,
    }
)
# Lists that may not be empty.
NEEDED = {
    "transpose": "axes",
    "expandDims": "axes",
    "loadConstantND": "shape",
    "layerNormalization": "normalizedShape",
    "sliceStatic": "beginIds endIds strides beginMasks endMasks",
    **by_kind({"fillStatic reshapeStatic broadcastToStatic": "targetShape"}),
}


def check_weights(weights, count, channels):
    """Checks the encoding, and that it holds `count` numbers."""
    forms = [form for form in (weights.floatValue, weights.float16Value, weights.rawValue) if len(form)]
    assert len(forms) == 1
    if not weights.rawValue:
        assert count == (len(weights.floatValue) or len(weights.float16Value) / 2)
        return
    coding = weights.quantization
    assert 1 <= coding.numberOfBits <= 8
    assert len(weights.rawValue) == math.ceil(count * coding.numberOfBits / 8)
    if coding.HasField("lookupTableQuantization"):
        assert len(coding.lookupTableQuantization.floatValue) == 2**coding.numberOfBits
    else:
        assert len(coding.linearQuantization.scale) in (1, channels)
        assert len(coding.linearQuantization.bias) in (1, channels)


def weight_sizes(kind, p):
    """For each field with weights, their count and the channels that may each have a scale."""
    match kind:
        case "convolution":
            channels = p.outputChannels
            count = channels * p.kernelChannels * math.prod(p.kernelSize) // (p.nGroups if p.isDeconvolution else 1)
        case "convolution3d":
            channels = p.outputChannels
            count = channels * p.inputChannels * p.kernelDepth * p.kernelHeight * p.kernelWidth // p.nGroups
        case "innerProduct":
            channels, count = p.outputChannels, p.inputChannels * p.outputChannels
        case "batchedMatmul":
            channels, count = (
                p.weightMatrixSecondDimension,
                p.weightMatrixFirstDimension * p.weightMatrixSecondDimension,
            )
        case "embeddingND":
            channels, count = p.embeddingSize, p.embeddingSize * p.vocabSize
        case "loadConstantND":
            return {"data": (math.prod(p.shape), 1)}
        case "layerNormalization":
            return dict.fromkeys(["gamma", "beta"], (math.prod(p.normalizedShape), 1))
        case "batchnorm":
            return dict.fromkeys(
                ["gamma", "beta", *([] if p.computeMeanVar else ["mean", "variance"])], (p.channels, 1)
            )
        case "bias" | "scale":
            shapes = {"bias": p.shape} if kind == "bias" else {"scale": p.shapeScale}
            shapes |= {"bias": p.shapeBias} if kind == "scale" and p.hasBias else {}
            assert all(len(shape) in (1, 3) for shape in shapes.values())
            return {name: (math.prod(shape), 1) for name, shape in shapes.items()}
        case _:
            return {}
    return {"weights": (count, channels)} | ({"bias": (channels, 1)} if p.hasBias else {})


def check_parameters(kind, p, item):
    assert all(getattr(p, name) for name in NEEDED.get(kind, "").split())
    if kind in ("convolution", "batchedMatmul") and len(item.input) == 2:
        assert not p.hasBias
        assert kind == "batchedMatmul" or (not p.isDeconvolution and p.nGroups <= 1 and set(p.dilationFactor) <= {1})
    else:
        fields = {name: getattr(p, name) for name in weight_sizes(kind, p)}
        for name, (count, channels) in weight_sizes(kind, p).items():
            check_weights(fields[name], count, channels)
        assert not (any(w.floatValue for w in fields.values()) and any(w.float16Value for w in fields.values()))
    for choice in p.DESCRIPTOR.oneofs:
        assert p.WhichOneof(choice.name)
    match kind:
        case "layerNormalization":
            assert p.gamma.floatValue
            assert p.beta.floatValue
        case "convolution3d" | "pooling3d":
            steps = [name for name in p.DESCRIPTOR.fields_by_name if name.startswith(("kernel", "stride", "dilation"))]
            assert all(getattr(p, name) > 0 for name in steps)
            assert kind == "pooling3d" or not (p.weights.rawValue or p.bias.rawValue)
        case "upsample":
            assert sorted([len(p.scalingFactor), len(p.fractionalScalingFactor)]) == [0, 2]
            assert not p.fractionalScalingFactor or (p.mode and p.linearUpsampleMode)
            assert p.mode or not p.linearUpsampleMode
        case "clip":
            assert p.minVal <= p.maxVal
        case "copy":
            assert item.input != item.output
        case "splitND":
            assert len(item.output) == (len(p.splitSizes) or p.numSplits)
        case "squeeze" | "expandDims":
            assert len(set(p.axes)) == len(p.axes) > 0
        case "constantPad":
            assert len(item.input) == 2 or (len(p.padAmounts) > 0 and len(p.padAmounts) % 2 == 0)
        case "reorganizeData":
            assert p.blockSize > 1


def result_rank(kind, p, ranks):
    """None where it depends on values."""
    for name in ("targetShape", "outputShape", "shape"):
        if kind.endswith(("Static", "ND")) and hasattr(p, name):
            return len(getattr(p, name))
    if kind in ("getShape", "rangeStatic", "rangeDynamic"):
        return 1
    if None in ranks or (kind.endswith("Dynamic") and kind != "sliceDynamic") or kind == "gatherND":
        return None
    if kind.startswith("reduce") and kind != "reduce":
        return ranks[0] if p.keepDims else max(1, 0 if p.reduceAll else ranks[0] - len(p.axes))
    match kind:
        case "expandDims":
            return ranks[0] + len(p.axes)
        case "squeeze":
            return max(1, ranks[0] - len(p.axes))
        case "argMax" | "argMin":
            return max(1, ranks[0] - p.removeDim)
        case "sliceStatic" | "sliceDynamic":
            return max(1, ranks[0] - sum(p.squeezeMasks))
        case "stack" | "oneHot" | "slidingWindows":
            return ranks[0] + 1
        case "gather":
            return ranks[0] + ranks[1] - 1
        case "whereNonZero" | "flattenTo2D":
            return 2
        case "scatter" | "scatterND":
            return ranks[0]
        case "NonMaximumSuppression":
            return None
    return max(ranks, default=None)


def check_ranks(kind, p, ranks):
    if not ranks or ranks[0] is None:
        return
    assert ranks[0] >= LEAST_RANKS.get(kind, 1)
    if kind == "activation" and p.WhichOneof("NonlinearityType") in ("PReLU", "parametricSoftplus"):
        assert ranks[0] >= 3
    if kind in ("concatND", "stack", "gatherAlongAxis", "scatterAlongAxis"):
        assert set(ranks) <= {ranks[0], None}
    if kind in ("concatND", "softmaxND", "splitND", "topK", "argMax", "argMin", "gather", "cumSum"):
        assert -ranks[0] <= p.axis < ranks[0]
    for name in {"transpose": ["axes"], "reverse": ["reverseDim"], "sliceStatic": NEEDED["sliceStatic"].split()}.get(
        kind, []
    ):
        assert len(getattr(p, name)) == ranks[0]


def check_control(kind, p, blobs):
    """Adds the blobs that are certain to exist afterwards."""
    if kind == "branch":
        assert p.ifBranch.layers
        first, second = check_layers(p.ifBranch, blobs), check_layers(p.elseBranch, blobs)
        blobs |= {name: rank for name, rank in first.items() if name in second}
    elif kind == "loop":
        assert p.bodyNetwork.layers
        assert any(p.conditionVar in item.output for item in p.conditionNetwork.layers)
        blobs |= check_layers(p.conditionNetwork, blobs)
        check_layers(p.bodyNetwork, blobs)


def check_layers(body, outer):
    """The ranks of the blobs that exist at the end of `body`."""
    blobs = dict(outer)
    for item in body.layers:
        kind = item.WhichOneof("layer")
        p, ranks = getattr(item, kind), [blobs[name] for name in item.input]
        fewest, most = INPUT_COUNTS.get(kind, (2, 2) if "Broadcastable" in kind else (1, 1))
        assert fewest <= len(item.input) <= most, item.name
        fewest, most = OUTPUT_COUNTS.get(kind, (1, 1))
        assert fewest <= len(item.output) <= most, item.name
        check_parameters(kind, p, item)
        check_ranks(kind, p, ranks)
        check_control(kind, p, blobs)
        for name in item.output:
            rank = result_rank(kind, p, ranks)
            assert rank is None or 1 <= rank <= MOST_AXES, item.name
            assert name not in blobs or (kind == "copy" and len({rank, blobs[name]} - {None}) <= 1), item.name
            blobs[name] = rank
    return blobs


def check_array(array, is_input):
    assert array.dataType
    assert is_input <= len(array.shape) <= MOST_AXES
    assert all(size > 0 for size in array.shape)
    if array.shape and array.HasField("shapeRange"):
        for size, bounds in zip(array.shape, array.shapeRange.sizeRanges, strict=True):
            assert bounds.lowerBound <= size <= (math.inf if bounds.upperBound < 0 else bounds.upperBound)
    if array.shape and array.HasField("enumeratedShapes"):
        assert array.shape in [choice.shape for choice in array.enumeratedShapes.shapes]


def lowest_version(spec, body):
    layers = list(all_layers(body))
    numbers = [item.DESCRIPTOR.fields_by_name[item.WhichOneof("layer")].number for item in layers]
    weights = [
        value
        for item in layers
        for field, value in getattr(item, item.WhichOneof("layer")).ListFields()
        if field.message_type and field.message_type.name == "WeightParams"
    ]
    types = [port.type for port in (*spec.description.input, *spec.description.output)]
    needs = {
        2: any(w.float16Value for w in weights),
        3: any(w.rawValue for w in weights)
        or any(item.HasField("resizeBilinear") for item in layers)
        or any(kind.imageType.WhichOneof("SizeFlexibility") for kind in types),
        4: body.arrayInputShapeMapping or max(numbers) >= FIRST_OF_VERSION[4],
        5: max(numbers) >= FIRST_OF_VERSION[5]
        or any(item.upsample.linearUpsampleMode or item.reorganizeData.mode == 2 for item in layers)
        or any(item.sliceStatic.squeezeMasks or item.concatND.interleave for item in layers)
        or any(len(item.input) > {"tile": 1, "sliceDynamic": 6}.get(item.WhichOneof("layer"), 99) for item in layers)
        or any(kind.multiArrayType.WhichOneof("defaultOptionalValue") for kind in types),
        7: any(kind.multiArrayType.dataType == kind.multiArrayType.FLOAT16 for kind in types),
    }
    return max([version for version, is_needed in needs.items() if is_needed], default=1)


def assert_valid(path):
    """coremltools loads the file, Core ML would accept it, and no older version of Core ML would."""
    spec = ct.utils.load_spec(str(path))
    body, description = getattr(spec, spec.WhichOneof("Type")), spec.description
    names = [port.name for port in (*description.input, *description.output)]
    assert len(set(names)) == len(names)
    assert all(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) for name in names)
    assert not all(port.type.isOptional for port in description.input)
    assert body.layers
    assert len({item.name for item in all_layers(body)}) == len(list(all_layers(body)))
    inputs = {}
    for port in description.input:
        inputs[port.name] = 4 if body.imageInputShapeMapping else 5
        if port.type.WhichOneof("Type") != "imageType":
            assert body.arrayInputShapeMapping
            check_array(port.type.multiArrayType, is_input=True)
            inputs[port.name] = len(port.type.multiArrayType.shape)
    blobs = check_layers(body, inputs)
    for port in description.output:
        if port.name in (description.predictedFeatureName, description.predictedProbabilitiesName):
            assert body.labelProbabilityLayerName in blobs
        elif port.type.WhichOneof("Type") == "imageType":
            assert port.name in blobs
        else:
            check_array(port.type.multiArrayType, is_input=False)
            assert len({blobs[port.name], len(port.type.multiArrayType.shape)} - {None, 0}) <= 1, port.name
    assert spec.specificationVersion == lowest_version(spec, body)
