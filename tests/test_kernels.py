"""The tuned kernels agree with onnxruntime on a seeded sweep of awkward shapes, with the instruction sets in turn.

tests/c/test_kernels.c tries every set on every graph, against the reference kernels.
"""

import math
import random
from pathlib import Path

import pytest
from onnx_builder import OnnxModel as Model
from support import assert_same, run_engine, run_onnxruntime
from tensors import floats, weights

NEEDED_FLAGS = {"portable": set(), "avx2": {"avx2", "fma"}, "avx512": {"avx512f", "avx512dq", "avx512bw", "avx512vl"}}
PROCESSOR_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
ISAS = [isa for isa, flags in NEEDED_FLAGS.items() if flags <= PROCESSOR_FLAGS]

SEEDS = range(12)
# On and around the widths of vectors and register tiles, where the remainders are.
CHANNELS = [1, 3, 7, 8, 15, 16, 17, 31, 33, 48, 65, 97]
# Long enough to be cut into cache blocks.
LENGTHS = [*CHANNELS, 130, 259, 517, 1031]

TAILS = [  # what may be fused into the producer of t
    "y = Identity(t)",
    "y = Relu(t)",
    "y = Clip(t, low, high)",
    "y = HardSwish(t)",
    "y = LeakyRelu(t)",
    "s = Sigmoid(t); y = Mul(t, s)",
]
TAIL_BOUNDS = {"low": -0.5, "high": 1.5}


def scaled_weights(*shape, depth):
    """Keeps sums of `depth` products in the range where activations bend."""
    return weights(*shape, low=-2 / math.sqrt(depth), high=2 / math.sqrt(depth))


def feature_map(draw, channels, smallest=1):
    return floats(draw.choice([1, 1, 2]), channels, draw.randint(smallest, 29), draw.randint(smallest, 37))


def convolution(draw, channels, filters, kernel, groups=1, plain=False):
    strides = [1, 1] if plain else [draw.choice([1, 2, 2, 3]) for _ in kernel]
    dilations = [1, 1] if plain else [draw.choice([1, 1, 2]) for _ in kernel]
    pads = [size // 2 if plain else draw.randrange(size) for size in kernel * 2]
    attributes = f"group={groups}, strides={strides}, dilations={dilations}, pads={pads}"
    depth = channels // groups
    return Model(
        f"t = Conv<{attributes}>(x, w, b); {draw.choice(TAILS)}",
        x=feature_map(draw, channels, smallest=1 if plain else 2 * max(kernel)),
        w=scaled_weights(filters, depth, *kernel, depth=depth * math.prod(kernel)),
        b=weights(filters),
        **TAIL_BOUNDS,
    )


def pointwise_convolution(draw):
    return convolution(draw, draw.choice(LENGTHS), draw.choice(CHANNELS), [1, 1], plain=draw.random() < 0.7)


def three_by_three_convolution(draw):
    return convolution(draw, draw.choice(CHANNELS), draw.choice(CHANNELS), [3, 3], plain=True)


def general_convolution(draw):
    return convolution(draw, draw.choice(CHANNELS), draw.choice(CHANNELS), [draw.randint(1, 7), draw.randint(1, 5)])


def grouped_convolution(draw):
    groups = draw.randint(2, 5)
    return convolution(draw, groups * draw.randint(1, 9), groups * draw.randint(2, 19), [3, 2], groups)


def depthwise_convolution(draw):
    channels, kernel = draw.choice(CHANNELS), draw.choice([[3, 3], [3, 3], [5, 5], [2, 7]])
    return convolution(draw, channels, channels, kernel, groups=channels, plain=draw.random() < 0.5)


def residual_convolution(draw):
    channels, size = draw.choice(CHANNELS), draw.choice([1, 3])
    return Model(
        f"r = Conv(x, v); c = Conv<pads={[size // 2] * 4}>(r, w, b); t = Add(c, r); {draw.choice(TAILS)}",
        x=feature_map(draw, 3),
        v=weights(channels, 3, 1, 1),
        w=scaled_weights(channels, channels, size, size, depth=channels * size * size),
        b=weights(channels),
        **TAIL_BOUNDS,
    )


def transposed_convolution(draw):
    channels, filters, size = draw.choice(CHANNELS), draw.choice(CHANNELS), draw.randint(2, 4)
    return Model(
        f"t = ConvTranspose<strides=[2,2], pads={[draw.randint(0, 1)] * 4}>(x, w, b); {draw.choice(TAILS)}",
        x=feature_map(draw, channels, smallest=2),
        w=scaled_weights(channels, filters, size, size, depth=channels),
        b=weights(filters),
        **TAIL_BOUNDS,
    )


def pooling(draw):
    kernel = [draw.randint(2, 5), draw.randint(2, 5)]
    strides, pads = [draw.randint(1, 3) for _ in kernel], [draw.randrange(size) for size in kernel * 2]
    window = f"kernel_shape={kernel}, strides={strides}, pads={pads}"
    return Model(
        f"largest = MaxPool<{window}>(x); mean = AveragePool<{window}>(x); overall = GlobalAveragePool(x);"
        f"padded_mean = AveragePool<{window}, count_include_pad=1>(x)",
        outputs="largest mean padded_mean overall",
        x=feature_map(draw, draw.choice(CHANNELS), smallest=5),
    )


def dense_layer(draw):
    rows, depth, columns = draw.choice([1, 1, 2, 5, 13, 29, 131]), draw.choice(LENGTHS), draw.choice(LENGTHS)
    return Model(
        f"p = MatMul(x, w); t = Add(p, b); {draw.choice([*TAILS, 'y = Gelu(t)'])}",
        opset=20,
        x=floats(rows, depth),
        w=scaled_weights(depth, columns, depth=depth),
        b=weights(columns),
        **TAIL_BOUNDS,
    )


def batched_product(draw):
    heads, rows, depth, columns = draw.randint(1, 5), draw.choice(CHANNELS), draw.choice(LENGTHS), draw.choice(CHANNELS)
    return Model(
        "y = MatMul(a, b); t = Transpose<perm=[0,2,1]>(c); z = MatMul(a, t)",
        outputs="y z",
        a=floats(heads, rows, depth),
        b=floats(draw.choice([1, heads]), depth, columns),
        c=floats(heads, columns, depth),
    )


def softmax(draw):
    spread = draw.choice([1, 10, 100])
    return Model(
        "last = Softmax(x); middle = Softmax<axis=1>(x); logarithm = LogSoftmax(x)",
        outputs="last middle logarithm",
        x=floats(draw.randint(1, 5), draw.choice(CHANNELS), draw.choice(LENGTHS), low=-spread, high=spread),
    )


def layer_norm(draw):
    length = draw.choice(LENGTHS[2:])
    x = floats(draw.choice(CHANNELS), length, low=-1, high=5)
    return Model("y = LayerNormalization(x, g, b)", x=x, g=weights(length), b=weights(length))


def instance_norm(draw):
    channels = draw.choice(CHANNELS)
    x = feature_map(draw, channels, smallest=3)
    return Model("y = InstanceNormalization(x, g, b)", x=x, g=weights(channels), b=weights(channels))


def activations(draw):
    names = [
        "Relu",
        "LeakyRelu",
        "Elu",
        "Sigmoid",
        "Tanh",
        "Erf",
        "Gelu",
        "HardSigmoid",
        "HardSwish",
        "Softplus",
        "Exp",
    ]
    spread = draw.choice([1, 6, 80])
    x = floats(draw.choice(CHANNELS), draw.choice(LENGTHS[2:]), low=-spread, high=spread)
    nodes = "; ".join(f"{name.lower()} = {name}(x)" for name in names)
    return Model(nodes, opset=20, outputs=" ".join(names).lower(), x=x)


def broadcasts(draw):
    shape = [draw.randint(1, 5), draw.choice(CHANNELS), draw.choice(LENGTHS)]
    a, b = (floats(*(draw.choice([1, size, size]) for size in shape)) for _ in range(2))
    names = ["Add", "Sub", "Mul", "Div", "Min", "Max"]
    nodes = "; ".join(f"{name.lower()} = {name}(a, b)" for name in names)
    return Model(nodes, outputs=" ".join(names).lower(), a=a, b=b)


def transposes(draw):
    shape = [draw.randint(1, 3), draw.randint(1, 9), draw.choice(CHANNELS), draw.choice(CHANNELS)]
    return Model(f"y = Transpose<perm={draw.sample(range(4), 4)}>(x)", x=floats(*shape))


FAMILIES = [
    pointwise_convolution,
    three_by_three_convolution,
    general_convolution,
    grouped_convolution,
    depthwise_convolution,
    residual_convolution,
    transposed_convolution,
    pooling,
    dense_layer,
    batched_product,
    softmax,
    layer_norm,
    instance_norm,
    activations,
    broadcasts,
    transposes,
]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_agrees_with_onnxruntime(family, seed, tmp_path):
    isa = ISAS[seed % len(ISAS)]
    model = family(random.Random(f"{family.__name__} {seed}"))
    path, inputs = model.save(tmp_path), model.input_sets()[0]
    expected = run_onnxruntime(path, inputs)
    for threads in (1, 3):
        assert_same(run_engine(path, inputs, "--isa", isa, "--threads", threads), expected)


@pytest.mark.parametrize("count", [1, 3])
def test_layers_after_a_size_that_depends_on_data(count, tmp_path):
    """They are planned as a second stage, which also takes a weight, a size and an input that the first has used."""
    stage = """; above{1} = Greater(x{0}, zero); places{1} = NonZero(above{1}); rows{1} = Transpose(places{1})
        ; kept{1} = GatherND(x{0}, rows{1}); column{1} = Reshape(kept{1}, as_column); a{1} = MatMul(column{1}, wide)
        ; b{1} = MatMul(a{1}, w); c{1} = MatMul(b{1}, w); d{1} = MatMul(c{1}, w); size{1} = Shape(a{1})
        ; bias{1} = Expand(x0, size{1}); x{1} = Add(d{1}, bias{1})"""
    nodes = "x0 = MatMul(x, w)" + "".join(" ".join(stage.format(i, i + 1).split()) for i in range(count))
    operands = {"x": floats(1, 4), "w": weights(4, 4), "wide": weights(1, 4), "zero": 0.0, "as_column": [-1, 1]}
    model = Model(nodes, outputs=f"x{count} x0", **operands)
    source = model.save(tmp_path)
    for inputs in model.input_sets():
        assert_same(run_engine(source, inputs, "--repeat", 2), run_onnxruntime(source, inputs))
