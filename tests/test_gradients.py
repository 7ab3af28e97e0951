"""Each gradient rule against central differences in float64: through ONNX's Gradient, and through training."""

import nnferry
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, parser

TRAINING = "ai.onnx.preview.training"
STEP = 1e-6
MATRIX, IMAGE = (3, 4), (2, 4, 6, 5)


def case(nodes, **operands):
    """A tuple is the shape of a variable, and a list is a constant of integers. `x` is a matrix by default."""
    return nodes, {"x": MATRIX} | operands


UNARY = "Abs Neg Exp Sin Cos Tanh Sigmoid Softplus Erf Relu LeakyRelu Elu Selu Celu HardSigmoid HardSwish Gelu Mish"
CASES = {name: case(f"y = {name}(x)") for name in f"{UNARY} Softsign Softmax LogSoftmax Transpose Flatten".split()}
CASES |= {name: case(f"t = {name}(x); y = Mul(t, x)") for name in ["Sign", "Floor", "Ceil", "Round"]}
CASES |= {name: case(f"t = Exp(x); u = Add(t, t); y = {name}(u)") for name in ["Sqrt", "Log", "Reciprocal"]}
CASES |= {name: case(f"y = {name}(x, w)", x=(3, 1, 4), w=(2, 1)) for name in ["Add", "Sub", "Mul", "Div", "Min", "Max"]}
CASES |= {
    f"{name} keeps {keeps}": case(f"y = {name}<keepdims={keeps}>(x, axes)", x=(2, 3, 4), axes=[0, 2])
    for name in ["ReduceSum", "ReduceMean", "ReduceMin", "ReduceMax", "ReduceL2"]
    for keeps in (0, 1)
}
POOLS = [
    "kernel_shape=[2,2], strides=[2,2]",
    "kernel_shape=[3,3], strides=[2,1], pads=[1,1,1,0]",
    "kernel_shape=[3,2], strides=[2,2], ceil_mode=1",
    "kernel_shape=[2,2], dilations=[2,1], strides=[1,3]",
    'kernel_shape=[2,3], auto_pad="SAME_LOWER"',
]
CASES |= {f"{op} {form}": case(f"y = {op}<{form}>(x)", x=IMAGE) for op in ("MaxPool", "AveragePool") for form in POOLS}
CASES |= {
    "Pow": case("t = Exp(x); y = Pow(t, w)", w=(4,)),
    "PRelu": case("y = PRelu(x, w)", w=(4,)),
    "Clip": case("l = Constant<value=double{-0.3}>(); h = Neg(l); y = Clip(x, l, h)"),
    "Where": case("c = Less(x, w); y = Where(c, x, w)", w=(4,)),
    "one operand twice": case("y = Mul(x, x)"),
    "Softmax of columns": case("y = Softmax<axis=0>(x)"),
    "Reshape": case("y = Reshape(x, s)", s=[2, 6]),
    "Squeeze": case("t = Unsqueeze(x, a); u = Exp(t); y = Squeeze(u, a)", a=[1]),
    "Expand": case("y = Expand(x, s)", x=(3, 1), s=[2, 3, 4]),
    "Tile": case("y = Tile(x, r)", x=(2, 3, 2), r=[2, 1, 3]),
    "Concat": case("y = Concat<axis=1>(x, w, x)", w=(3, 2)),
    "Concat of rows": case("y = Concat<axis=0>(w, x)", w=(2, 4)),
    "Split": case("a, b, y = Split<axis=1>(x, s)", s=[1, 1, 2]),
    "Slice": case("y = Slice(x, b, e, a, s)", x=(5, 7), b=[1, 5], e=[4, 0], a=[0, 1], s=[2, -2]),
    "Pad": case("y = Pad(x, p)", p=[1, -1, 0, 2]),
    "Pad of columns": case("y = Pad(x, p)", p=[0, 1, 0, 2]),
    "Pad by reflection": case('y = Pad<mode="reflect">(x, p)', p=[1, 2, 0, 1]),
    "Gather": case("y = Gather<axis=1>(x, i)", i=[[0, -1], [3, 1]]),
    "GatherND": case("y = GatherND(x, i)", i=[[0, -1], [2, 1], [0, 3]]),
    "GatherND in batches": case("y = GatherND<batch_dims=1>(x, i)", i=[[0], [3], [1]]),
    "GatherElements": case("y = GatherElements<axis=1>(x, i)", i=[[0, 0], [3, -1], [1, 2]]),
    "SoftmaxCrossEntropyLoss": case('y = SoftmaxCrossEntropyLoss<reduction="none">(x, i)', i=[0, 3, 1]),
    "CumSum": case("y = CumSum<exclusive=1>(x, a)", a=1),
    "DepthToSpace": case('y = DepthToSpace<blocksize=2, mode="CRD">(x)', x=(1, 8, 2, 3)),
    "SpaceToDepth": case("y = SpaceToDepth<blocksize=2>(x)", x=(1, 2, 4, 2)),
    "Resize": case('y = Resize<mode="linear">(x, "", "", s)', x=(1, 2, 3, 2), s=[1, 2, 6, 5]),
    "MatMul": case("y = MatMul(x, w)", x=(2, 3, 4), w=(4, 5)),
    "MatMul of batches": case("y = MatMul(x, w)", x=(2, 1, 3, 4), w=(3, 4, 2)),
    "Gemm": case("y = Gemm<transB=1>(x, w, b)", w=(5, 4), b=(5,)),
    "Gemm transposed": case("y = Gemm<transA=1, alpha=2.0>(x, w)", w=(3, 5)),
    "Conv": case("y = Conv<pads=[1,0,2,1]>(x, w, b)", x=IMAGE, w=(3, 4, 3, 2), b=(3,)),
    "Conv strided": case('y = Conv<strides=[2,3], auto_pad="SAME_UPPER">(x, w)', x=IMAGE, w=(3, 4, 3, 3)),
    "Conv leaving a rest": case("y = Conv<strides=[2,2]>(x, w)", x=IMAGE, w=(3, 4, 3, 1)),
    "Conv dilated in groups": case("y = Conv<dilations=[2,1], group=2>(x, w)", x=IMAGE, w=(6, 2, 2, 2)),
    "Conv depthwise": case("y = Conv<group=4, pads=[1,1,1,1]>(x, w)", x=IMAGE, w=(4, 1, 3, 3)),
    "Conv 1D": case("y = Conv<strides=[2]>(x, w)", x=(2, 2, 7), w=(3, 2, 3)),
    "Conv 3D": case("y = Conv(x, w)", x=(1, 2, 3, 3, 3), w=(2, 2, 2, 1, 2)),
    "ConvTranspose": case(
        "y = ConvTranspose<strides=[2,2], pads=[1,0,0,0], output_padding=[0,1], group=2>(x, w, b)",
        x=(2, 4, 3, 2),
        w=(4, 3, 3, 2),
        b=(6,),
    ),
    "AveragePool counting its padding": case(
        "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(x)", x=IMAGE
    ),
    "GlobalAveragePool": case("y = GlobalAveragePool(x)", x=IMAGE),
    "LayerNormalization": case("y = LayerNormalization<stash_type=11>(x, w, b)", w=(4,), b=(4,)),
    "InstanceNormalization": case("y = InstanceNormalization(x, w, b)", x=IMAGE, w=(4,), b=(4,)),
    "BatchNormalization": case("v = Exp(b); y = BatchNormalization(x, w, b, w, v)", x=IMAGE, w=(4,), b=(4,)),
    "LRN": case("y = LRN<size=3, alpha=0.5>(x)", x=IMAGE),
    "attention": case(
        "q = MatMul(x, w); k = Transpose<perm=[0,2,1]>(x); s = MatMul(q, k); p = Softmax(s); y = MatMul(p, x)",
        x=(1, 3, 4),
        w=(4, 4),
    ),
}


def build(nodes, inputs, constants, outputs):
    graph = parser.parse_graph(f"test () => () {{ {nodes.replace(';', ' ')} }}")
    for name, array in inputs.items():
        graph.input.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        )
    graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
    graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs)
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid(TRAINING, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


class Function:
    def __init__(self, name):
        self.random = np.random.default_rng(0)
        self.nodes, operands = CASES[name]
        self.point = {key: self.random.normal(size=item) for key, item in operands.items() if isinstance(item, tuple)}
        self.constants = {key: np.array(item) for key, item in operands.items() if key not in self.point}
        self.model = nnferry.load(build(self.nodes, self.point, self.constants, ["y"]))

    def __call__(self, point):
        return self.model.run(point)["y"]

    def assert_gradient(self, loss, gradients, tolerance):
        for name, gradient in gradients.items():
            assert gradient.shape == self.point[name].shape
            differences = np.zeros(gradient.shape)
            for index in np.ndindex(gradient.shape):
                step = np.zeros(gradient.shape)
                step[index] = STEP
                above, below = (loss(self.point | {name: self.point[name] + sign * step}) for sign in (1, -1))
                differences[index] = (above - below) / (2 * STEP)
            allowed = tolerance * max(np.abs(differences).max(), 0.01)
            np.testing.assert_allclose(gradient, differences, rtol=0, atol=allowed, err_msg=name)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-6), ("float32", 2e-5)])
@pytest.mark.parametrize("name", CASES)
def test_gradient(name, dtype, tolerance):
    function = Function(name)
    shares = function.random.normal(size=function(function.point).shape)
    names = list(function.point)
    results = [f"d{key}" for key in names]
    nodes = function.nodes if dtype == "float64" else function.nodes.replace("double", "float").replace("=11", "=1")
    nodes += f"""; loss = Mul(y, shares)
        {",".join(results)} = {TRAINING}.Gradient<xs={names}, y="loss">({",".join(names)})""".replace("'", '"')
    point = {key: array.astype(dtype) for key, array in function.point.items()}
    model = nnferry.load(build(nodes, point, function.constants | {"shares": shares.astype(dtype)}, results))
    gradients = dict(zip(names, model.run(point).values(), strict=True))
    function.assert_gradient(lambda at: (function(at) * shares).sum(), gradients, tolerance)


@pytest.mark.parametrize("name", CASES)
def test_a_batch_takes_the_mean_of_its_samples(name, tmp_path):
    """Every operand is a weight, and each sample is added to `x`."""
    function = Function(name)
    samples = function.random.normal(size=(3, *function.point["x"].shape)) / 4
    targets = function.random.normal(size=(3, *function(function.point).shape)).astype("float32")
    weights = {f"{key}0" if key == "x" else key: array for key, array in function.point.items()}
    source = build(
        f"x = Add(x0, sample); {function.nodes}", {"sample": samples[0]}, function.constants | weights, ["y"]
    )
    data = {"sample": samples, "y_true": targets if targets.ndim > 1 else targets[:, None]}
    target = tmp_path / "trained.onnx"
    nnferry.train(source, target, data, layers=list(weights), loss="mse", optimizer="sgd", learning_rate=1, epochs=1)

    def loss(at):
        return np.mean([(function(at | {"x": at["x"] + x}) - y) ** 2 for x, y in zip(samples, targets, strict=True)])

    trained = {tensor.name: numpy_helper.to_array(tensor) for tensor in onnx.load(target).graph.initializer}
    assert "x0" in trained
    function.assert_gradient(loss, {"x": weights["x0"] - trained["x0"].reshape(weights["x0"].shape)}, 2e-5)


def test_a_gradient_is_taken_at_the_inputs_and_through_initialisers():
    nodes = f"""t = Transpose(w); u = Mul(t, t); y = Mul(u, z)
        dw = {TRAINING}.Gradient<xs=["w"], zs=["z"], y="y">(elsewhere, z)"""
    inputs = {"elsewhere": np.array([[1.0, 2.0]]), "z": np.array([[3.0], [5.0]])}
    result = nnferry.load(build(nodes, inputs, {"w": np.zeros((1, 2))}, ["dw"])).run(inputs)
    np.testing.assert_array_equal(result["dw"], [[6, 20]])


def test_a_gradient_passes_through_a_cast():
    """Rounding would swamp a difference, but the slope of a square is known."""
    nodes = f't = Cast<to=1>(x); y = Mul(t, t); dx = {TRAINING}.Gradient<xs=["x"], y="y">(x)'
    inputs = {"x": np.array([1.5, -4])}
    np.testing.assert_array_equal(
        nnferry.load(build(nodes, inputs, {}, ["dx"])).run(inputs)["dx"], [3.0, -8], strict=True
    )


def test_a_node_without_a_rule_is_refused_by_name():
    nodes = f'volume = Det(x); dx = {TRAINING}.Gradient<xs=["x"], y="volume">(x)'
    inputs = {"x": np.eye(2)}
    with pytest.raises(nnferry.ModelError, match=r"'volume' \(Det\).*has no gradient"):
        nnferry.load(build(nodes, inputs, {}, ["dx"])).run(inputs)
