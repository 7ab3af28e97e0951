"""Builds ResNet-50, MobileNetV2 and two BERT-style encoders as ONNX files with seeded weights."""

import argparse
import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

CLASSES = 1000
RELU_GAIN = math.sqrt(2)  # a ReLU halves the power of its input
BRANCH_GAIN = 0.3  # keeps a long chain of residual sums from growing


class Graph:
    """Collects nodes and weights. A value is its name."""

    def __init__(self, name: str) -> None:
        self.proto = onnx.GraphProto(name=name)
        self.random = np.random.default_rng(0)
        self.numbers = itertools.count()

    def name(self, stem: str) -> str:
        return f"{stem}_{next(self.numbers)}"

    def input(self, name: str, element_type: int, shape: Sequence[int | str]) -> str:
        self.proto.input.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = self.name(operator)
        self.proto.node.append(helper.make_node(operator, inputs, [f"{name}_output"], name, **attributes))
        return f"{name}_output"

    def scalar(self, value: float) -> str:
        return self.node("Constant", value=numpy_helper.from_array(np.array(value, np.float32)))

    def integers(self, *values: int) -> str:
        return self.node("Constant", value=numpy_helper.from_array(np.array(values, np.int64)))

    def initializer(self, array: NDArray[Any]) -> str:
        name = f"weight_{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(array, name))
        return name

    def weights(self, *shape: int, mean: float = 0, deviation: float = 0.1) -> str:
        return self.initializer(self.random.standard_normal(shape, np.float32) * deviation + mean)

    def finish(self, output: str, shape: Sequence[int]) -> onnx.ModelProto:
        """The last node gives the model's output."""
        self.proto.node[-1].output[0] = output
        self.proto.output.append(helper.make_tensor_value_info(output, TensorProto.FLOAT, shape))
        return self.model()

    def model(self) -> onnx.ModelProto:
        return helper.make_model(self.proto, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def convolution(
    graph: Graph,
    x: str,
    channels: tuple[int, int],
    kernel: int = 1,
    stride: int = 1,
    groups: int = 1,
    gain: float = RELU_GAIN,
    biased: bool = True,
) -> str:
    group_depth, filters = channels[0] // groups, channels[1]
    deviation = gain / math.sqrt(group_depth * kernel * kernel)
    operands = [x, graph.weights(filters, group_depth, kernel, kernel, deviation=deviation)]
    if biased:
        operands.append(graph.weights(filters))
    return graph.node(
        "Conv", *operands, kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=[kernel // 2] * 4, group=groups
    )


def classifier(graph: Graph, x: str, channels: int) -> onnx.ModelProto:
    features = graph.node("Flatten", graph.node("GlobalAveragePool", x))
    matrix = graph.weights(CLASSES, channels, deviation=1 / math.sqrt(channels))
    graph.node("Gemm", features, matrix, graph.weights(CLASSES), transB=1)
    return graph.finish("logits", [1, CLASSES])


def normalized_convolution(
    graph: Graph, x: str, channels: tuple[int, int], kernel: int = 1, stride: int = 1, gain: float = RELU_GAIN
) -> str:
    x = convolution(graph, x, channels, kernel, stride, gain=gain, biased=False)
    scale, offset, mean, variance = (graph.weights(channels[1], mean=centre) for centre in (1, 0, 0, 1))
    return graph.node("BatchNormalization", x, scale, offset, mean, variance)


def bottleneck(graph: Graph, x: str, channels: int, width: int, stride: int) -> str:
    branch = graph.node("Relu", normalized_convolution(graph, x, (channels, width)))
    branch = graph.node("Relu", normalized_convolution(graph, branch, (width, width), 3, stride))
    branch = normalized_convolution(graph, branch, (width, 4 * width), gain=BRANCH_GAIN)
    if channels != 4 * width:
        x = normalized_convolution(graph, x, (channels, 4 * width), stride=stride, gain=1)
    return graph.node("Relu", graph.node("Add", branch, x))


def resnet50(size: int = 224) -> onnx.ModelProto:
    graph = Graph("resnet50")
    x = graph.input("image", TensorProto.FLOAT, [1, 3, size, size])
    channels = 64
    x = graph.node("Relu", normalized_convolution(graph, x, (3, channels), 7, 2))
    x = graph.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for width, blocks, first_stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for block in range(blocks):
            x = bottleneck(graph, x, channels, width, first_stride if block == 0 else 1)
            channels = 4 * width
    return classifier(graph, x, channels)


def relu6(graph: Graph, x: str) -> str:
    return graph.node("Clip", x, graph.scalar(0), graph.scalar(6))


def inverted_residual(graph: Graph, x: str, channels: tuple[int, int], expansion: int, stride: int) -> str:
    wide = channels[0] * expansion
    branch = x if expansion == 1 else relu6(graph, convolution(graph, x, (channels[0], wide)))
    branch = relu6(graph, convolution(graph, branch, (wide, wide), 3, stride, groups=wide))
    if stride != 1 or channels[0] != channels[1]:
        return convolution(graph, branch, (wide, channels[1]), gain=1)
    return graph.node("Add", x, convolution(graph, branch, (wide, channels[1]), gain=BRANCH_GAIN))


MOBILENET_STAGES = [  # expansion, output channels, blocks, stride of the first block
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]


def mobilenet_v2(size: int = 224) -> onnx.ModelProto:
    graph = Graph("mobilenet_v2")
    x = graph.input("image", TensorProto.FLOAT, [1, 3, size, size])
    channels = 32
    x = relu6(graph, convolution(graph, x, (3, channels), 3, 2))
    for expansion, width, blocks, first_stride in MOBILENET_STAGES:
        for block in range(blocks):
            x = inverted_residual(graph, x, (channels, width), expansion, first_stride if block == 0 else 1)
            channels = width
    return classifier(graph, relu6(graph, convolution(graph, x, (channels, 1280))), 1280)


def linear(graph: Graph, x: str, inputs: int, outputs: int, gain: float = 1) -> str:
    product = graph.node("MatMul", x, graph.weights(inputs, outputs, deviation=gain / math.sqrt(inputs)))
    return graph.node("Add", graph.weights(outputs), product)


def layer_norm(graph: Graph, x: str, width: int) -> str:
    return graph.node("LayerNormalization", x, graph.weights(width, mean=1), graph.weights(width), epsilon=1e-12)


def gelu(graph: Graph, x: str) -> str:
    erf = graph.node("Erf", graph.node("Div", x, graph.scalar(math.sqrt(2))))
    doubled = graph.node("Mul", x, graph.node("Add", erf, graph.scalar(1)))
    return graph.node("Mul", doubled, graph.scalar(0.5))


def attention(graph: Graph, x: str, penalty: str, sequence: int, width: int, heads: int) -> str:
    def project(permutation: list[int]) -> str:
        by_head = graph.integers(1, sequence, heads, width // heads)
        return graph.node("Transpose", graph.node("Reshape", linear(graph, x, width, width), by_head), perm=permutation)

    queries, keys, values = project([0, 2, 1, 3]), project([0, 2, 3, 1]), project([0, 2, 1, 3])
    scores = graph.node("Div", graph.node("MatMul", queries, keys), graph.scalar(math.sqrt(width // heads)))
    shares = graph.node("Softmax", graph.node("Add", scores, penalty), axis=-1)
    context = graph.node("Transpose", graph.node("MatMul", shares, values), perm=[0, 2, 1, 3])
    merged = graph.node("Reshape", context, graph.integers(1, sequence, width))
    return linear(graph, merged, width, width, BRANCH_GAIN)


def mask_penalty(graph: Graph, mask: str) -> str:
    """What to add to the attention scores so that masked tokens get no share."""
    kept = graph.node("Cast", graph.node("Unsqueeze", mask, graph.integers(1, 2)), to=TensorProto.FLOAT)
    return graph.node("Mul", graph.node("Sub", graph.scalar(1), kept), graph.scalar(-10000))


def bert(
    layers: int = 12, sequence: int = 128, width: int = 768, heads: int = 12, vocabulary: int = 30522
) -> onnx.ModelProto:
    graph = Graph("bert")
    tokens = graph.input("input_ids", TensorProto.INT64, [1, sequence])
    penalty = mask_penalty(graph, graph.input("attention_mask", TensorProto.INT64, [1, sequence]))
    words = graph.node("Gather", graph.weights(vocabulary, width), tokens)
    x = layer_norm(graph, graph.node("Add", words, graph.weights(1, sequence, width)), width)
    for _ in range(layers):
        x = layer_norm(graph, graph.node("Add", attention(graph, x, penalty, sequence, width, heads), x), width)
        hidden = gelu(graph, linear(graph, x, width, 4 * width))
        x = layer_norm(graph, graph.node("Add", linear(graph, hidden, 4 * width, width, BRANCH_GAIN), x), width)
    return graph.finish("last_hidden_state", [1, sequence, width])


NETWORKS: dict[str, Callable[[], onnx.ModelProto]] = {"resnet50": resnet50, "mobilenet_v2": mobilenet_v2, "bert": bert}
NETWORKS["minilm"] = lambda: bert(layers=6, width=384)


def write(name: str, folder: Path) -> Path:
    path = folder / f"{name}.onnx"
    onnx.save(NETWORKS[name](), path)
    return path


def sample_inputs(path: Path) -> dict[str, NDArray[Any]]:
    """Seeded inputs for an ONNX file: signed floats, small token ids, masks that hide their last quarter.

    Free dimensions get size 1.
    """
    graph = onnx.load(path, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    return {port.name: sample_input(port) for port in graph.input if port.name not in weights}


def sample_input(port: onnx.ValueInfoProto) -> NDArray[Any]:
    random = np.random.default_rng(1)
    dtype = helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
    shape = [max(dimension.dim_value, 1) for dimension in port.type.tensor_type.shape.dim]
    if "mask" in port.name:
        return np.broadcast_to(np.arange(shape[-1]) < 0.75 * shape[-1], shape).astype(dtype, order="C")
    if dtype.kind == "f":
        return random.standard_normal(shape).astype(dtype)
    return random.integers(0, 100, shape).astype(dtype)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the files")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name in NETWORKS:
        print(write(name, folder))


if __name__ == "__main__":
    main()
