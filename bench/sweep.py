"""Races one small graph of each operator family against onnxruntime, at two sizes, and lists the worst gaps first."""

import argparse
import re
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from bench import measure, runtimes
from bench.models import distance

# In shapes and attributes, c counts channels, s is a side, and n is a length.
SIZES = {"small": {"c": 12, "s": 9, "n": 50}, "large": {"c": 72, "s": 53, "n": 750}}
ALLOWED_GAP = 1.5
TOLERANCE = 1e-3

# An operand is NAME:KIND[SHAPE], or NAME=LIST for integers that are constant. A name in capitals is a constant too.
KINDS = {  # element type, lowest, highest
    "f": ("float32", -2, 2),
    "p": ("float32", 0.1, 2),
    "w": ("float32", -0.1, 0.1),
    "h": ("float16", -2, 2),
    "d": ("float64", -2, 2),
    "i": ("int32", 1, 9),
    "l": ("int64", 1, 9),
    "b": ("bool", 0, 2),
    "u": ("uint8", 0, 256),
    "q": ("int8", -9, 10),
}
IMAGE = "x:f[1,c,s,s]"
PADS = "pads=[1,1,1,1]"
FUNCTIONS = (
    "Relu Sigmoid Tanh Erf Gelu Elu Selu Softplus Softsign Mish HardSwish Exp Sin Tan Atan Sinh Floor Round Sign"
)
CASES = [
    *((f"y = {name}(x)", "x:f[n,n]") for name in [*FUNCTIONS.split(), "IsNaN", "Softmax", "LogSoftmax", "Hardmax"]),
    *((f"y = {name}(x)", "x:p[n,n]") for name in ["Log", "Sqrt", "Reciprocal"]),
    *(("y = Add(x, z)", f"{IMAGE} z:f[{shape}]") for shape in ["1,c,s,s", "c,1,1", "s", "c,s,1"]),
    *((f"y = {name}(x, z)", f"x:{kind}[n,n] z:{kind}[n,n]") for name in ["Mul", "Div", "Less"] for kind in "fhdil"),
    ("y = Pow(x, z)", "x:p[n,n] z:f[n,n]"),
    ("y = Mod(x, z)", "x:l[n,n] z:l[n,n]"),
    ("y = BitwiseAnd(x, z)", "x:i[n,n] z:i[n,n]"),
    ("y = Where(m, x, z)", "m:b[n,n] x:f[n,n] z:f[n]"),
    *((f"y = Cast<to={to}>(x)", f"x:{kind}[n,n]") for kind, to in ["u1", "l1", "f7", "d1", ("f", 10), "u6"]),
    *(
        (f"y = Reduce{name}(x, axes)", f"{IMAGE} axes={axes}")
        for name in ["Mean", "Max", "Prod", "L2", "LogSumExp"]
        for axes in ["[1]", "[2,3]"]
    ),
    ("y = ReduceSum(x, axes)", "x:l[n,n] axes=[1]"),
    *((f"y = ArgMax<axis={axis}>(x)", IMAGE) for axis in (1, 3)),
    ("y, z = TopK(x, k)", "x:f[c,n*10] k=[5]"),
    ("a = Squeeze(axis); y = CumSum(x, a)", "x:f[n,n] axis=[1]"),
    ("y = Softmax<axis=1>(x)", IMAGE),
    ("y = LayerNormalization(x, G, B)", "x:f[n,n] G:f[n] B:f[n]"),
    ("y = InstanceNormalization(x, G, B)", f"{IMAGE} G:f[c] B:f[c]"),
    ("y = BatchNormalization(x, G, B, M, V)", f"{IMAGE} G:f[c] B:f[c] M:f[c] V:p[c]"),
    ("y = LRN<size=5>(x)", IMAGE),
    *((f"y = Transpose<perm={order}>(x)", f"x:{kind}[2,c,s,s]")
      for order in ([0, 2, 3, 1], [0, 2, 1, 3]) for kind in "fu"),
    ("y = Concat<axis=3>(x, x)", IMAGE),
    ("y = Slice(x, a, b, axes, steps)", f"{IMAGE} a=[0,1] b=[99,99] axes=[2,3] steps=[2,2]"),
    *((f'y = Pad<mode="{mode}">(x, pads)', f"{IMAGE} pads=[0,0,2,2,0,0,2,2]") for mode in ("constant", "reflect")),
    ("y = Tile(x, repeats)", f"{IMAGE} repeats=[1,2,1,2]"),
    ("y = DepthToSpace<blocksize=2>(x)", IMAGE),
    ("y = Trilu(x)", "x:f[n,n]"),
    ("y = Gather(W, i)", "W:f[n,n] i:l[n]"),
    ("y = Gather<axis=1>(x, i)", "x:f[n,n] i:l[n]"),
    ("y = GatherElements<axis=1>(x, i)", "x:f[n,n] i:l[n,c]"),
    ("y = GatherND(x, i)", "x:f[n,n] i:l[n*9,2]"),
    ("y = ScatterND(x, i, z)", "x:f[n,n] i:l[1,1] z:f[1,n]"),
    ('y = ScatterElements<reduction="add">(x, i, z)', "x:f[n,c] i:l[n,c] z:f[n,c]"),
    ("y = NonZero(m)", "m:b[n,c]"),
    ("y = OneHot(i, depth, V)", "i:l[n] depth=[{n}] V:f[2]"),
    *((f'y = Resize<mode="{mode}">(x, , , to)', IMAGE + " to=[1,{c},{s*2},{s*2}]")
      for mode in ("nearest", "linear", "cubic")),
    ("y = GridSample(x, g)", f"{IMAGE} g:f[1,s,s,2]"),
    *((f"y = {name}Pool<kernel_shape=[3,3], strides=[2,2], {PADS}>(x)", IMAGE) for name in ("Max", "Average")),
    ("y = MaxPool<kernel_shape=[2,2,2], strides=[2,2,2]>(x)", "x:f[1,c,8,s,s]"),
    ("y = GlobalAveragePool(x)", IMAGE),
    *((f"y = Conv<{PADS}>(x, W)", f"{IMAGE} W:w[{shape}]") for shape in ["c,c,1,1", "c,c,3,3", "1,c,3,3", "c,c,1,7"]),
    (f"y = Conv<{PADS}, strides=[2,2]>(x, W)", f"{IMAGE} W:w[c,c,3,3]"),
    (f"y = Conv<{PADS}, dilations=[2,2]>(x, W)", f"{IMAGE} W:w[c,c,3,3]"),
    *(("y = Conv<group={c//" + size + "}>(x, W)", f"{IMAGE} W:w[c,{size},3,3]") for size in "14"),
    ("y = Conv(x, W)", "x:f[1,c,n] W:w[c,c,5]"),
    ("y = Conv<group={c}>(x, W)", "x:f[1,c,n] W:w[c,1,31]"),
    ("y = Conv(x, W)", "x:f[1,8,8,s,s] W:w[16,8,3,3,3]"),
    *(("y = ConvTranspose<strides=[2,2]>(x, W)", f"{IMAGE} W:w[c,c,{size},{size}]") for size in "234"),
    ("y = ConvTranspose<strides=[2,2], group={c}>(x, W)", f"{IMAGE} W:w[c,1,4,4]"),
    ("y = ConvInteger(x, W, Z)", "x:u[1,c,s,s] W:q[c,c,3,3] Z:u[]"),
    *(("y = MatMul(x, W)", f"x:f[{rows},n] W:w[n,n]") for rows in ["1", "4", "c"]),
    *(("y = MatMul(x, z)", f"x:{kind}[3,s,c] z:{kind}[3,c,s]") for kind in "fdi"),
    ("y = Gemm<transA=1, transB=1>(x, z)", "x:f[n,c] z:f[c,n]"),
    ("q, k, z = DynamicQuantizeLinear(x); y = MatMulInteger(q, W, z)", "x:f[c,n] W:q[n,n]"),
    ('y = Einsum<equation="bij,bkj->bik">(x, x)', "x:f[4,s,c]"),
    *((f"y = {name}<hidden_size={{c}}>(x, W, R)", f"x:f[s,1,c] W:w[1,c*{gates},c] R:w[1,c*{gates},c]")
      for name, gates in [("LSTM", 4), ("GRU", 3), ("RNN", 1)]),
    ("y = DFT(x)", "x:f[c,n+50,2]"),
]  # fmt: skip


def size_of(expression: str, sizes: dict[str, int]) -> int:
    name, operator, number = re.fullmatch(r"([a-z]?)(\*|\+|//|)(\d*)", expression).groups()  # type: ignore[union-attr]
    if not name:
        return int(number)
    size, other = sizes[name], int(number or 1)
    return {"*": size * other, "+": size + other, "//": size // other, "": size}[operator]


def operands_of(text: str, sizes: dict[str, int]) -> Iterator[tuple[str, NDArray[Any], bool]]:
    """Each name, its elements, and whether it is a constant."""
    random = np.random.default_rng(0)
    for name, kind, numbers in re.findall(r"(\w+)(?::(\w)|=)\[(.*?)\]", text):
        listed = [size_of(number, sizes) for number in numbers.split(",") if number]
        if kind:
            dtype, low, high = KINDS[kind]
            draw = random.uniform(low, high, listed)
            yield name, np.asarray(draw if "float" in dtype else np.floor(draw)).astype(dtype), name.isupper()
        else:
            yield name, np.array(listed, np.int64), True


def write_case(nodes: str, operands: str, sizes: dict[str, int], path: Path) -> runtimes.Arrays:
    nodes, operands = (
        re.sub(r"\{(.*?)\}", lambda found: str(size_of(found[1], sizes)), text) for text in (nodes, operands)
    )
    graph = onnx.GraphProto(name="case", node=[onnx.parser.parse_node(node) for node in nodes.split(";")])
    inputs = {}
    for name, array, is_constant in operands_of(operands, sizes):
        if is_constant:
            graph.initializer.append(numpy_helper.from_array(array, name))
        else:
            inputs[name] = array
            graph.input.append(
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            )
    graph.output.add(name="y")
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return inputs


def race(nodes: str, operands: str, sizes: dict[str, int], path: Path, seconds: float) -> tuple[float, float]:
    inputs = write_case(nodes, operands, sizes, path)
    calls = {runtime: runtimes.start(runtime, path, inputs) for runtime in ("nnferry", "onnxruntime")}
    error = distance(*(call()[0] for call in calls.values()))
    if error > TOLERANCE:
        raise ValueError(f"{nodes} on {operands} is {error:.2g} from onnxruntime's result")
    ours, its = measure.fastest_turn_about(calls, seconds, burst_seconds=seconds / 8).values()
    return ours, its


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="of the graphs' text")
    parser.add_argument("--seconds", type=float, default=0.04, help="for each graph")
    parser.add_argument("--worst", type=int, default=15, help="how many graphs to list")
    arguments = parser.parse_args()
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for nodes, operands in (case for case in CASES if re.search(arguments.only, case[0])):
            for size, sizes in SIZES.items():
                ours, its = race(nodes, operands, sizes, Path(folder, "case.onnx"), arguments.seconds)
                results.append((ours / its, f"`{nodes.removeprefix('y = ')}` on `{operands}`", size, ours, its))
    results.sort(reverse=True)
    rows = [
        [graph, size, measure.figure(ours), measure.figure(its), f"{gap:.2f}"]
        for gap, graph, size, ours, its in results
    ]
    gaps = [result[0] for result in results]
    measure.print_table(
        ["Graph", "Size", "Ours (ms)", "onnxruntime (ms)", "Ours / its"],
        rows[: arguments.worst],
        f"Geometric mean of the speed-up: {1 / statistics.geometric_mean(gaps):.2f}. "
        f"More than {ALLOWED_GAP} times behind: {sum(gap > ALLOWED_GAP for gap in gaps)} of {len(gaps)}.",
    )


if __name__ == "__main__":
    main()
