"""Builds ONNX graphs of a given number of nodes, on tiny tensors. Each shape loads another part of a converter."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
import onnx
from onnx import TensorProto, helper

from bench import networks
from bench.networks import Graph

WIDTH = 4
ROW = [1, WIDTH]
NESTING = 6
VOCABULARY = 10


def finish(graph: Graph, outputs: Sequence[str], shape: Sequence[int | str] = ROW) -> onnx.ModelProto:
    graph.proto.output.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in outputs)
    return graph.model()


def start(name: str, shape: Sequence[int | str] = ROW) -> tuple[Graph, str]:
    graph = Graph(name)
    return graph, graph.input("x", TensorProto.FLOAT, shape)


def branch(graph: Graph, x: str) -> str:
    """Two nodes, which equal no others and fold into nothing."""
    return graph.node("Tanh", graph.node("Mul", x, graph.weights(WIDTH, mean=1)))


def chain(nodes: int) -> onnx.ModelProto:
    """Dense layers. Each also takes the input, so that the result still depends on it."""
    graph, x = start("chain")
    y = x
    for _ in range(nodes // 4):
        y = graph.node("Tanh", graph.node("Add", networks.linear(graph, y, WIDTH, WIDTH, gain=0.5), x))
    return finish(graph, [y])


def pointwise(nodes: int) -> onnx.ModelProto:
    """One region that has no layout, and that could all be fused."""
    graph, x = start("pointwise")
    y = x
    for _ in range(nodes // 3):
        y = graph.node("Add", branch(graph, y), x)
    return finish(graph, [y])


def convolutions(nodes: int) -> onnx.ModelProto:
    """Convolutions with a free batch, which change their layout on the way to most formats."""
    shape: list[int | str] = ["batch", WIDTH, 5, 6]
    graph, x = start("convolutions", shape)
    y = x
    for _ in range(nodes // 4):
        y = graph.node("Tanh", networks.normalized_convolution(graph, y, (WIDTH, WIDTH), 3, gain=0.5))
        y = graph.node("Add", x, y)
    return finish(graph, [y], shape)


def transformer(nodes: int) -> onnx.ModelProto:
    return networks.bert(layers=nodes // 42, sequence=8, width=8, heads=2, vocabulary=VOCABULARY)


def quantized(nodes: int) -> onnx.ModelProto:
    def rounded(value: str) -> str:
        parameters = graph.initializer(np.array(0.03, np.float32)), graph.initializer(np.array(1, np.int8))
        return graph.node("DequantizeLinear", graph.node("QuantizeLinear", value, *parameters), *parameters)

    graph, x = start("quantized")
    y = x = rounded(x)
    for _ in range(nodes // 8):
        product = rounded(graph.node("MatMul", y, rounded(graph.weights(WIDTH, WIDTH, deviation=0.2))))
        y = rounded(graph.node("Add", product, x))
    return finish(graph, [y])


def reshapes(nodes: int) -> onnx.ModelProto:
    """Sizes that are computed at run time, as PyTorch exports them."""
    shape: list[int | str] = ["batch", WIDTH]
    graph, x = start("reshapes", shape)
    y = x
    for _ in range(nodes // 12):
        batch = graph.node("Gather", graph.node("Shape", y), graph.integers(0))
        square = graph.node("Reshape", y, graph.node("Concat", batch, graph.integers(2, 2), axis=0))
        row = graph.node("Flatten", graph.node("Softmax", graph.node("Transpose", square, perm=[0, 2, 1])))
        y = graph.node("Add", branch(graph, row), x)
    return finish(graph, [y], shape)


def fan(nodes: int) -> onnx.ModelProto:
    """One node takes the results of all the others."""
    graph, x = start("fan")
    count = nodes // 2
    return finish(graph, [graph.node("Concat", *(branch(graph, x) for _ in range(count)), axis=0)], [count, WIDTH])


def split(nodes: int) -> onnx.ModelProto:
    """One node feeds all the others."""
    count = nodes // 3
    graph, x = start("split", [count, WIDTH])
    rows = [f"row_{index}" for index in range(count)]
    graph.proto.node.append(helper.make_node("Split", [x], rows, "split"))
    terms = [branch(graph, row) for row in rows]
    return finish(graph, [reduce(lambda total, term: graph.node("Add", total, term), terms)])


def skips(nodes: int) -> onnx.ModelProto:
    """A U-net's shape: half of the values are alive at once, and their edges are long."""
    graph, x = start("skips")
    way_down = [x]
    for _ in range(nodes // 4):
        way_down.append(branch(graph, way_down[-1]))
    y = way_down.pop()
    while way_down:
        y = graph.node("Sub", way_down.pop(), graph.node("Tanh", y))
    return finish(graph, [y])


def ports(nodes: int) -> onnx.ModelProto:
    """An input and an output for every two nodes. Some formats have to rename the inputs."""
    graph = Graph("ports")
    shape: list[int | str] = ["batch", WIDTH]
    inputs = [graph.input(f"x:{index}", TensorProto.FLOAT, shape) for index in range(nodes // 2)]
    return finish(graph, [branch(graph, x) for x in inputs], shape)


def inner_graph(graph: Graph, build: Callable[[], list[onnx.ValueInfoProto]]) -> onnx.GraphProto:
    """Moves the nodes that build() adds into a graph, whose outputs it returns. Weights stay outside."""
    first = len(graph.proto.node)
    outputs = build()
    inner = helper.make_graph(graph.proto.node[first:], graph.name("graph"), [], outputs)
    del graph.proto.node[first:]
    return inner


def row_port(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ROW)


def condition(graph: Graph, x: str, flag: str, depth: int) -> str:
    if not depth:
        return branch(graph, x)
    taken = inner_graph(graph, lambda: [row_port(condition(graph, branch(graph, x), flag, depth - 1))])
    other = inner_graph(graph, lambda: [row_port(branch(graph, x))])
    return graph.node("If", flag, then_branch=taken, else_branch=other)


def conditions(nodes: int) -> onnx.ModelProto:
    """Many nests of branches, which take values from the graphs around them."""
    graph, x = start("conditions")
    flag = graph.node("Greater", graph.node("ReduceMax", x, keepdims=0), graph.scalar(0))
    y = x
    for _ in range(nodes // (5 * NESTING + 3)):
        y = graph.node("Add", condition(graph, y, flag, NESTING), x)
    return finish(graph, [y])


def loop(graph: Graph, x: str, turns: str) -> str:
    turn, goes_on, carried = (graph.name(name) for name in ("turn", "goes_on", "carried"))
    flag = helper.make_tensor_value_info(goes_on, TensorProto.BOOL, [])
    body = inner_graph(graph, lambda: [flag, row_port(graph.node("Add", branch(graph, carried), x))])
    body.input.extend([helper.make_tensor_value_info(turn, TensorProto.INT64, []), flag, row_port(carried)])
    return graph.node("Loop", turns, "", x, body=body)


def loops(nodes: int) -> onnx.ModelProto:
    graph, x = start("loops")
    turns = graph.initializer(np.array(3, np.int64))
    y = x
    for _ in range(nodes // 6):
        y = graph.node("Add", graph.node("Tanh", loop(graph, y, turns)), x)
    return finish(graph, [y])


def captures(nodes: int) -> onnx.ModelProto:
    """One branch takes, and gives back, a value for every few nodes."""
    graph, x = start("captures")
    flag = graph.node("Greater", graph.node("ReduceMax", x, keepdims=0), graph.scalar(0))
    values = [branch(graph, x) for _ in range(nodes // 5)]
    taken = inner_graph(graph, lambda: [row_port(branch(graph, value)) for value in values])
    other = inner_graph(graph, lambda: [row_port(graph.node("Neg", value)) for value in values])
    results = [graph.name("result") for _ in values]
    graph.proto.node.append(helper.make_node("If", [flag], results, "if", then_branch=taken, else_branch=other))
    return finish(graph, [graph.node("Concat", *results, axis=0)], [len(values), WIDTH])


def redundant(nodes: int) -> onnx.ModelProto:
    """Simplification leaves next to nothing of it. Its nodes are listed last first."""
    graph, x = start("redundant")
    bias = graph.weights(WIDTH)
    for _ in range(nodes // 6):
        column = graph.node("Transpose", graph.node("Identity", x), perm=[1, 0])
        x = graph.node("Reshape", column, graph.integers(*ROW))
        bias = graph.node("Sin", graph.node("Add", bias, graph.weights(WIDTH)))
    result = graph.node("Add", x, bias)
    graph.proto.node.reverse()
    return finish(graph, [result])


SHAPES: dict[str, Callable[[int], onnx.ModelProto]] = {
    build.__name__: build
    for build in (
        *(chain, pointwise, convolutions, transformer, quantized, reshapes, redundant),
        *(fan, split, skips, ports, conditions, loops, captures),
    )
}
