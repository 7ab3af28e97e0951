"""Grows seeded ONNX graphs of ordinary operators.

A move proposes a few nodes. onnxruntime runs them at once on both sets of inputs, and they are kept only if it takes
them and their result is well conditioned. So no move needs to know the rules of its operator.
"""

import functools
import math
import random

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors
from onnxruntime.transformers.float16 import convert_float_to_float16
from tensors import floats

OPSET, IR_VERSION = 19, 9
MAX_ELEMENTS, MAX_RANK = 40_000, 5
TO_THE_END = 2**63 - 1
REFUSALS = (
    runtime_errors.Fail,
    runtime_errors.InvalidArgument,
    runtime_errors.InvalidGraph,
    runtime_errors.NotImplemented,
    runtime_errors.RuntimeException,
)
MOVES = []


class UnfitError(Exception):
    """The move does not suit its operands."""


def need(condition):
    if not condition:
        raise UnfitError


def move(weight):
    return lambda function: MOVES.extend([function] * weight) or function


def port(name, array, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def model_of(graph):
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)


def names_read(nodes):
    for node in nodes:
        yield from node.input
        for attribute in node.attribute:
            yield from names_read(attribute.g.node)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, input_sets):
        self.remaining = iter(input_sets)

    def get_next(self):
        return next(self.remaining, None)


class RandomGraph(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.first_seed = seed
        self.nodes, self.constants, self.inputs = [], {}, {}
        self.values = {}  # the arrays of each tensor, for the two sets of inputs
        self.pool = []  # the float tensors that a move may start from
        self.name_count = 0
        shape = self.input_shape()
        for _ in range(self.randint(1, 2)):
            self.add_input(shape if self.chance(0.6) else self.input_shape())
        self.grow(self.randint(5, 30))
        used = set(names_read(self.nodes))
        results = [name for name in self.pool if name not in self.inputs]
        self.outputs = [name for name in results if name not in used or self.chance(0.05)]
        if self.chance(0.2):
            self.outputs.append(self.node("Identity", self.choice(self.outputs + self.pool)))

    def chance(self, probability):
        return self.random() < probability

    def new_name(self, prefix):
        self.name_count += 1
        return f"{prefix}{self.name_count}"

    def input_shape(self):
        rank = self.choice([2, 3, 3, 4, 4, 4, 4, 5])
        sizes = [self.choice([1, 2, 3, 4, 5, 6, 8, 9] if rank == 5 else [1, 3, 4, 7, 8, 12, 17]) for _ in range(rank)]
        shape = [self.choice([1, 1, 2]), *([sizes[0]] * (rank - 1) if self.chance(0.2) else sizes[1:])]
        if self.chance(0.4):
            for axis, letter in [(0, "N"), (-2, "H"), (-1, "W")][: self.randint(1, min(rank - 1, 3))]:
                shape[axis] = letter
        return shape

    def add_input(self, shape):
        name = self.new_name("x")
        self.inputs[name] = shape
        self.values[name] = [floats(*shape, low=-2, high=2).draw(name, trial) for trial in range(2)]
        self.pool.append(name)

    # ---- What moves build with

    def constant(self, array):
        name = self.new_name("c")
        self.constants[name] = numpy_helper.from_array(array, name)
        return name

    def integers(self, numbers):
        return self.constant(np.array(numbers, "int64"))

    def reals(self, numbers):
        return self.constant(np.array(numbers, "float32"))

    def weight(self, *shape, low=-1.0, high=1.0):
        """Often one that is in use already."""
        need(math.prod(shape) <= MAX_ELEMENTS)
        name = f"w{'x'.join(map(str, shape))}_{low:.2f}_{high:.2f}_{self.randrange(2)}"
        self.constants[name] = numpy_helper.from_array(floats(*shape, low=low, high=high).draw(name), name)
        return name

    def nodes_of(self, operator, inputs, count, **attributes):
        outputs = [self.new_name("t") for _ in range(count)]
        node = helper.make_node(operator, inputs, outputs, name=outputs[0], **attributes)
        self.evaluate(node)
        self.nodes.append(node)
        return outputs

    def node(self, operator, *inputs, **attributes):
        return self.nodes_of(operator, inputs, 1, **attributes)[0]

    def evaluate(self, node):
        read = dict.fromkeys(names_read([node]))
        fed = [name for name in read if name in self.values]
        inputs = [port(name, self.values[name][0], [None] * self.rank(name)) for name in fed]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
        constants = [self.constants[name] for name in read if name in self.constants]
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        model = model_of(helper.make_graph([node], "step", inputs, outputs, constants))
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString(), options)
            trials = [session.run(None, {name: self.values[name][trial] for name in fed}) for trial in range(2)]
        except REFUSALS as refusal:
            raise UnfitError from refusal
        for name, *arrays in zip(node.output, *trials, strict=True):
            need(all(0 < array.size <= MAX_ELEMENTS and array.ndim <= MAX_RANK + 1 for array in arrays))
            self.values[name] = arrays

    def rank(self, name):
        return self.values[name][0].ndim

    def shape(self, name):
        """None stands for a size that differs between the two sets of inputs."""
        first, second = (array.shape for array in self.values[name])
        return [a if a == b else None for a, b in zip(first, second, strict=True)]

    def least_size(self, name, axis):
        return min(array.shape[axis] for array in self.values[name])

    def size(self, name, axis):
        need(-self.rank(name) <= axis < self.rank(name) and self.shape(name)[axis])
        return self.shape(name)[axis]

    def axis(self, name):
        need(self.rank(name))
        return self.randrange(-self.rank(name), self.rank(name))

    def axes(self, name):
        need(self.rank(name))
        chosen = self.sample(range(self.rank(name)), self.randint(1, min(self.rank(name), 3)))
        return [axis - self.choice([0, self.rank(name)]) for axis in chosen]

    def computed_size(self, name, axis):
        """A vector of one size, in one of the ways that exporters spell it."""
        axis %= self.rank(name)
        if self.chance(0.3):
            return self.node("Shape", name, start=axis, end=axis + 1)
        size = self.node("Gather", self.node("Shape", name), self.integers(axis))
        return self.node("Unsqueeze", size, self.integers([0]))

    def size_vector(self, name, axis):
        size = self.shape(name)[axis]
        return self.integers([size]) if size and self.chance(0.8) else self.computed_size(name, axis)

    def partner(self, fits):
        candidates = [name for name in self.pool if fits(name)]
        need(candidates)
        return self.choice(candidates)

    def broadcast_shape(self, name):
        shape = [size if size and self.chance(0.4) else 1 for size in self.shape(name)]
        return shape[self.randint(0, len(shape)) :] if self.chance(0.6) else shape

    # ---- Growing

    def is_well_conditioned(self, name):
        arrays = self.values[name]
        return self.rank(name) <= MAX_RANK and all(
            0.1 < np.abs(array).max() < 50 and (array.size == 1 or array.std() > 0.05 * np.abs(array).max())
            for array in arrays
        )

    def grow(self, count):
        while count > 0:
            start, pool_size = len(self.nodes), len(self.pool)
            x = self.pool[-1] if self.chance(0.7) else self.choice(self.pool)
            try:
                result = self.choice(MOVES)(self, x)
                need(result not in self.pool and self.is_well_conditioned(result))
            except UnfitError:
                del self.nodes[start:], self.pool[pool_size:]
                continue
            self.pool.append(result)
            count -= 1

    def input_sets(self):
        return [{name: self.values[name][trial] for name in self.inputs} for trial in range(2)]

    def save(self, folder):
        inputs = [port(name, self.values[name][0], shape) for name, shape in self.inputs.items()]
        outputs = [port(name, self.values[name][0], [None] * self.rank(name)) for name in self.outputs]
        constants = [self.constants[name] for name in dict.fromkeys(names_read(self.nodes)) if name in self.constants]
        path = folder / "source.onnx"
        onnx.save(model_of(helper.make_graph(self.nodes, "random", inputs, outputs, constants)), path)
        return path

    def save_quantised(self, folder):
        """By onnxruntime's quantiser, whose scales for each channel fail where two layers share a weight."""
        path, chance = folder / "quantised.onnx", random.Random(self.first_seed)
        per_channel = chance.random() < 0.5
        codes = chance.choice([quantization.QuantType.QInt8, quantization.QuantType.QUInt8])
        quantise = functools.partial(quantization.quantize_static, self.save(folder), path, activation_type=codes)
        try:
            quantise(Calibration(self.input_sets()), per_channel=per_channel)
        except ValueError:
            quantise(Calibration(self.input_sets()))
        return path

    def save_halved(self, folder):
        """In float16 behind a float32 interface, by onnxruntime's converter."""
        path = folder / "halved.onnx"
        onnx.save(convert_float_to_float16(onnx.load(self.save(folder)), keep_io_types=True, op_block_list=[]), path)
        return path


# ---- Element by element


@move(5)
def activation(graph, x):
    names = "Relu Relu Relu Sigmoid Tanh LeakyRelu Elu HardSigmoid HardSwish Softplus Abs Neg Sin Erf Identity"
    return graph.node(graph.choice(names.split()), x)


@move(2)
def clip(graph, x):
    low, high = graph.choice([(0, 6), (-1, 1), (-0.5, 0.75), (0.25, None), (None, 0.5)])
    return graph.node("Clip", x, *["" if bound is None else graph.reals(bound) for bound in (low, high)])


@move(2)
def gated(graph, x):
    if graph.chance(0.5):
        return graph.node("Mul", *graph.sample([x, graph.node(graph.choice(["Sigmoid", "HardSigmoid"]), x)], 2))
    gate = graph.node("Add", graph.node("Erf", graph.node("Div", x, graph.reals(2**0.5))), graph.reals(1))
    return graph.node("Mul", graph.node("Mul", x, gate), graph.reals(graph.choice([0.5, 0.5, 0.6])))


@move(6)
def with_constant(graph, x):
    shape = [1] * graph.chance(0.1) + graph.broadcast_shape(x)
    operator = graph.choice(["Add", "Add", "Mul", "Mul", "Sub", "Div", "Min", "Max", "PRelu"])
    if operator in ("Div", "PRelu"):
        return graph.node(operator, x, graph.weight(*shape[operator == "PRelu" :], low=0.5, high=2))
    return graph.node(operator, *graph.sample([x, graph.weight(*shape)], 2))


@move(8)
def residual(graph, x):
    other = graph.partner(lambda name: graph.shape(name) == graph.shape(x) or graph.chance(0.3))
    return graph.node(graph.choice(["Add", "Add", "Sub", "Mul", "Max", "Min"]), *graph.sample([x, other], 2))


@move(1)
def select(graph, x):
    threshold = graph.uniform(-0.5, 0.5)
    need(all(np.abs(array - threshold).min() > 1e-3 for array in graph.values[x]))
    other = graph.choice([graph.partner(lambda name: graph.shape(name) == graph.shape(x)), graph.weight()])
    condition = graph.node(graph.choice(["Less", "Greater"]), x, graph.reals(threshold))
    return graph.node("Where", condition, *graph.sample([graph.node("Neg", x), other], 2))


# ---- Layers


def window(graph, x, may_dilate):
    count = graph.rank(x) - 2
    need(1 <= count <= 3)
    kernel = [graph.choice([1, 2, 3, 3, 5]) for _ in range(count)]
    attributes = {"kernel_shape": kernel, "strides": [graph.choice([1, 1, 2, 3]) for _ in kernel]}
    if graph.chance(0.2):
        need(all(size >= stride for size, stride in zip(kernel, attributes["strides"], strict=True)))
        return attributes | {"auto_pad": graph.choice(["SAME_UPPER", "SAME_LOWER"])}
    if may_dilate and graph.chance(0.2):
        attributes["dilations"] = [graph.randint(1, 2) for _ in kernel]
    is_even = graph.chance(0.5)
    return attributes | {"pads": [size // 2 if is_even else graph.randrange(size) for size in kernel * 2]}


@move(12)
def convolution(graph, x):
    attributes, channels = window(graph, x, may_dilate=True), graph.size(x, 1)
    groups = graph.choice([1, 1, 1, 2, channels])
    need(channels % groups == 0)
    outputs = groups * graph.choice([1, 1, 2] if groups > 2 else [1, 3, 4, 8, 19, channels])
    operator, sizes = "Conv", [outputs, channels // groups]
    if graph.chance(0.2) and graph.rank(x) < 5 and "pads" in attributes:
        operator, sizes = "ConvTranspose", [channels, outputs // groups]
        attributes["output_padding"] = [graph.randrange(stride) for stride in attributes["strides"]]
    bound = 2 / math.sqrt(channels // groups * math.prod(attributes["kernel_shape"]))
    weight = graph.weight(*sizes, *attributes["kernel_shape"], low=-bound, high=bound)
    bias = [graph.weight(outputs)] if graph.chance(0.6) else []
    return graph.node(operator, x, weight, *bias, group=groups, **attributes)


@move(4)
def pool(graph, x):
    operator = graph.choice(["MaxPool", "AveragePool"])
    attributes = window(graph, x, may_dilate=False)
    need(all(graph.least_size(x, axis) >= size for axis, size in enumerate(attributes["kernel_shape"], 2)))
    if "pads" in attributes and graph.chance(0.4):
        # onnxruntime's kernels and its inference disagree about a window that starts in the padding.
        ends = zip(attributes["pads"][graph.rank(x) - 2 :], attributes["strides"], strict=True)
        need(all(end + stride <= size for (end, stride), size in zip(ends, attributes["kernel_shape"], strict=True)))
        attributes["ceil_mode"] = 1
    if operator == "AveragePool":
        attributes["count_include_pad"] = graph.randrange(2)
    return graph.node(operator, x, **attributes)


@move(1)
def excitation(graph, x):
    need(graph.rank(x) > 2)
    pooled = graph.node(graph.choice(["GlobalAveragePool", "GlobalMaxPool"]), x)
    return pooled if graph.chance(0.4) else graph.node("Mul", x, graph.node("Sigmoid", pooled))


def need_spread(graph, x, axes):
    need(all(array.std(tuple(axes)).min() > 0.05 * np.abs(array).max() for array in graph.values[x]))


@move(3)
def channel_norm(graph, x):
    channels = graph.size(x, 1)
    affine = [graph.weight(channels, low=0.5, high=2), graph.weight(channels)]
    if graph.chance(0.7):
        return graph.node("BatchNormalization", x, *affine, *reversed(affine))
    need_spread(graph, x, range(2, graph.rank(x)))
    return graph.node("InstanceNormalization", x, *affine)


@move(3)
def layer_norm(graph, x):
    if graph.chance(0.5):
        axes = range(graph.axis(x) % graph.rank(x), graph.rank(x))
        need_spread(graph, x, axes)
        shape = [graph.size(x, axis) for axis in axes]
        return graph.node("LayerNormalization", x, graph.weight(*shape), graph.weight(*shape), axis=axes[0])
    axes = graph.axes(x)
    need_spread(graph, x, axes)
    if graph.chance(0.7):
        x = graph.node("Sub", x, graph.node("ReduceMean", x, graph.integers(axes)))
    variance = graph.node("ReduceMean", graph.node("Pow", x, graph.reals(2)), graph.integers(axes))
    return graph.node("Div", x, graph.node("Sqrt", graph.node("Add", variance, graph.reals(1e-3))))


@move(4)
def dense(graph, x):
    depth, columns = graph.size(x, -1), graph.choice([1, 4, 7, 33])
    bound = 2 / math.sqrt(depth)
    if graph.rank(x) == 2 and graph.chance(0.6):
        weight = graph.weight(columns, depth, low=-bound, high=bound)
        return graph.node("Gemm", x, weight, graph.weight(columns), transB=1, alpha=graph.choice([1.0, 0.5]))
    if graph.chance(0.15):
        return graph.node("MatMul", graph.weight(columns, graph.size(x, -2)), x)
    shape = graph.choice([[depth, columns]] * 4 + [[depth], [*graph.broadcast_shape(x)[:-2], depth, columns]])
    return graph.node("MatMul", x, graph.weight(*shape, low=-bound, high=bound))


@move(2)
def attention(graph, x):
    rank = graph.rank(x)
    need(rank >= 2)
    other = graph.partner(lambda name: graph.rank(name) == rank and graph.shape(name)[-1] == graph.shape(x)[-1])
    swapped = graph.node("Transpose", other, perm=[*range(rank - 2), rank - 1, rank - 2])
    scores = graph.node("Mul", graph.node("MatMul", *graph.sample([x, swapped], 2)), graph.reals(0.125))
    need(graph.is_well_conditioned(scores))
    return scores if graph.chance(0.5) else graph.node("MatMul", graph.node("Softmax", scores), other)


@move(2)
def recurrent(graph, x):
    need(graph.rank(x) == 3 and len(graph.values[x][1]) < 12)
    operator, gates = graph.choice([("LSTM", 4), ("GRU", 3)])
    direction, count = graph.choice([("forward", 1), ("reverse", 1), ("bidirectional", 2)])
    units = graph.choice([2, 5])
    weights = [graph.weight(count, gates * units, depth, low=-0.4, high=0.4) for depth in (graph.size(x, 2), units)]
    operands = [x, *weights, graph.weight(count, 2 * gates * units)]
    return graph.choice(graph.nodes_of(operator, operands, 2, hidden_size=units, direction=direction))


@move(1)
def largest(graph, x):
    axis = graph.axis(x)
    count = graph.integers([graph.randint(1, min(graph.least_size(x, axis), 3))])
    values, indices = graph.nodes_of("TopK", [x, count], 2, axis=axis, largest=graph.randrange(2))
    if graph.chance(0.5):
        indices = graph.node(graph.choice(["ArgMax", "ArgMin"]), x, axis=axis)
    return values if graph.chance(0.4) else graph.node("GatherElements", x, indices, axis=axis)


@move(3)
def along_axis(graph, x):
    if graph.chance(0.25):
        flags = {"reverse": graph.randrange(2), "exclusive": graph.randrange(2)}
        return graph.node("CumSum", x, graph.integers(graph.axis(x)), **flags)
    return graph.node(graph.choice(["Softmax", "Softmax", "LogSoftmax"]), x, axis=graph.axis(x))


@move(3)
def reduction(graph, x):
    operator = graph.choice(["ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL2"])
    return graph.node(operator, x, graph.integers(graph.axes(x)), keepdims=graph.randrange(2))


@move(2)
def resize(graph, x):
    need(graph.rank(x) in (3, 4))
    spatial = range(2, graph.rank(x))
    rule = graph.choice(["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"])
    if graph.chance(0.5):
        scales = graph.reals([1, 1, *(graph.choice([1, 2, 2, 4]) for _ in spatial)])
        if graph.chance(0.5):
            return graph.node(
                "Resize", x, "", scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor"
            )
        return graph.node("Resize", x, "", scales, mode="linear", coordinate_transformation_mode=rule)
    wanted = graph.integers([graph.randint(2, 12) for _ in spatial])
    sizes = graph.node("Concat", graph.node("Shape", x, end=2), wanted, axis=0)
    return graph.node("Resize", x, "", "", sizes, mode="linear", coordinate_transformation_mode=rule)


# ---- Movement


@move(6)
def transpose(graph, x):
    rank = graph.rank(x)
    need(rank >= 2)
    usual = [[0, *range(2, rank), 1], [0, rank - 1, *range(1, rank - 1)]]
    return graph.node("Transpose", x, perm=graph.choice([*usual, graph.sample(range(rank), rank)]))


@move(5)
def reshape(graph, x):
    axis = graph.axis(x) % graph.rank(x)
    sizes = [graph.size_vector(x, index) for index in range(graph.rank(x))]
    if graph.chance(0.3):
        sizes[:axis] = [graph.integers([0])] * axis
    if graph.chance(0.5):
        factor = graph.choice([2, 3, 4])
        need(graph.size(x, axis) % factor == 0)
        rest = graph.choice([graph.integers([-1]), graph.node("Div", sizes[axis], graph.integers([factor]))])
        sizes[axis : axis + 1] = graph.sample([graph.integers([factor]), rest], 2)
    else:
        need(axis + 1 < len(sizes))
        sizes[axis : axis + 2] = [graph.choice([graph.integers([-1]), graph.node("Mul", *sizes[axis : axis + 2])])]
    return graph.node("Reshape", x, graph.node("Concat", *sizes, axis=0))


@move(2)
def change_rank(graph, x):
    operator, axis = graph.choice(["Flatten", "Squeeze", "Unsqueeze"]), graph.axis(x)
    return (
        graph.node(operator, x, axis=axis) if operator == "Flatten" else graph.node(operator, x, graph.integers([axis]))
    )


@move(4)
def concat(graph, x):
    axis = graph.axis(x)

    def others(name):
        return [size for index, size in enumerate(graph.shape(name)) if index != axis % graph.rank(x)]

    parts = [graph.partner(lambda name: others(name) == others(x)) for _ in range(graph.randint(1, 2))]
    if None not in graph.shape(x) and graph.chance(0.2):
        parts.append(graph.weight(*graph.shape(x)))
    return graph.node("Concat", *graph.sample([x, *parts], len(parts) + 1), axis=axis)


@move(2)
def split(graph, x):
    axis = graph.axis(x)
    size = graph.size(x, axis)
    need(size > 1)
    if graph.chance(0.5):
        parts = graph.nodes_of("Split", [x], 2, axis=axis, num_outputs=2)
    else:
        first = graph.randrange(1, size)
        parts = graph.nodes_of("Split", [x, graph.integers([first, size - first])], 2, axis=axis)
    graph.shuffle(parts)
    if graph.chance(0.7) and graph.is_well_conditioned(parts[1]):
        graph.pool.append(parts[1])
    return parts[0]


@move(3)
def strided_slice(graph, x):
    axes = graph.axes(x)
    forward = [(0, TO_THE_END, 2), (1, TO_THE_END, 1), (0, -1, 1), (-3, 1000, 1), (1, 6, 3), (0, TO_THE_END, 1)]
    bounds = [graph.choice([*forward, (-1, -TO_THE_END, -1), (-2, 0, -2)]) for _ in axes]
    starts, ends, steps = (graph.integers(numbers) for numbers in zip(*bounds, strict=True))
    if len(axes) == 1 and graph.chance(0.4):
        ends = graph.node(graph.choice(["Div", "Sub"]), graph.computed_size(x, axes[0]), graph.integers([2]))
    return graph.node("Slice", x, starts, ends, graph.integers(axes), steps)


@move(3)
def pad(graph, x):
    mode = graph.choice(["constant", "constant", "constant", "reflect", "edge"])
    padded = range(2, graph.rank(x)) if graph.chance(0.6) else [graph.axis(x) % graph.rank(x)]
    need(padded and (mode != "reflect" or all(graph.least_size(x, axis) > 2 for axis in padded)))
    least = -1 if mode == "constant" and graph.chance(0.2) else 0
    amounts = [graph.randint(least, 2) if axis in padded else 0 for axis in [*range(graph.rank(x))] * 2]
    value = [graph.reals(0.5)] if mode == "constant" and graph.chance(0.3) else []
    return graph.node("Pad", x, graph.integers(amounts), *value, mode=mode)


@move(2)
def gather(graph, x):
    axis = graph.axis(x)
    size = graph.least_size(x, axis)
    if graph.chance(0.3):
        count = graph.node("Squeeze", graph.computed_size(x, axis), graph.integers([0]))
        return graph.node("Gather", x, graph.node("Range", graph.integers(0), count, graph.integers(2)), axis=axis)
    shape = graph.choice([(), (1,), (3,), (2, 2)])
    indices = np.reshape([graph.randrange(-size, size) for _ in range(math.prod(shape))], shape)
    return graph.node("Gather", x, graph.integers(indices), axis=axis)


@move(2)
def repeat(graph, x):
    need(graph.rank(x))
    if graph.chance(0.4):
        return graph.node("Tile", x, graph.integers([graph.choice([1, 1, 2]) for _ in range(graph.rank(x))]))
    return graph.node("Expand", x, graph.node("Shape", graph.partner(graph.rank)))


@move(2)
def blocks(graph, x):
    need(graph.rank(x) == 4)
    if graph.chance(0.6):
        return graph.node("DepthToSpace", x, blocksize=2, mode=graph.choice(["DCR", "CRD"]))
    return graph.node("SpaceToDepth", x, blocksize=2)


# ---- Control


def branch(graph, x, measure):
    """A sub-graph that reads the tensors around it, and gives one with the same `measure` as x."""
    start, pool = len(graph.nodes), graph.pool
    graph.pool = [*pool, x]
    graph.grow(graph.randint(1, 2))
    result, nodes = graph.pool[-1], graph.nodes[start:]
    graph.pool = pool
    del graph.nodes[start:]
    need(measure(result) == measure(x))
    output = port(result, graph.values[result][0], [None] * graph.rank(x))
    for node in nodes:
        for name in node.output:
            del graph.values[name]
    return helper.make_graph(nodes, graph.new_name("branch"), [], [output])


@move(2)
def choose(graph, x):
    mean = graph.node("ReduceMean", x, keepdims=0)
    first, second = graph.values[mean]
    need(abs(first - second) > 1e-2)
    condition = graph.node("Greater", mean, graph.reals((first + second) / 2))
    branches = {side: branch(graph, x, graph.rank) for side in ("then_branch", "else_branch")}
    return graph.node("If", condition, **branches)


@move(2)
def loop(graph, x):
    """The body is a branch that starts from the loop's variable, and whose result is also collected."""
    turn, going, still, variable, collected = (graph.new_name("v") for _ in range(5))
    graph.values[variable] = graph.values[x]
    body = branch(graph, variable, lambda name: [array.shape for array in graph.values[name]])
    result = body.output[0]
    del graph.values[variable]
    free = [None] * graph.rank(x)
    inputs = [port(turn, np.int64(), []), port(going, np.bool_(), []), port(variable, np.float32(), free)]
    outputs = [port(still, np.bool_(), []), result, port(collected, np.float32(), free)]
    nodes = [*body.node, helper.make_node("Identity", [going], [still])]
    nodes.append(helper.make_node("Add", [variable, result.name], [collected]))
    operands = [graph.integers(2), graph.constant(np.array(True)), x]
    return graph.choice(graph.nodes_of("Loop", operands, 2, body=helper.make_graph(nodes, body.name, inputs, outputs)))
