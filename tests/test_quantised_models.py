"""A quantised ONNX model becomes an all-integer TFLite model with its own scales, and comes back fusable."""

import nnferry
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_builder import OnnxModel
from support import assert_route, assert_same, convert, operator_counts, read_tflite, run_owner
from tensors import floats, weights

FILTER_SCALES = np.float32([0.002, 0.003, 0.004, 0.005])
OPERANDS = {
    "x": floats("N", 3, 6, 6, low=-2, high=2),
    "xs": 0.02,
    "xz": np.int8(-3),
    "ys": 0.05,
    "yz": np.int8(-20),
    "wq": weights(4, 3, 3, 3, dtype="int8", low=-127, high=127),
    "ws": FILTER_SCALES,
    "bq": weights(4, dtype="int32", low=-9000, high=9000),
    "bs": FILTER_SCALES * np.float32(0.02),
}
UNSIGNED = {"xz": np.uint8(125), "yz": np.uint8(108)}
BIAS = "b = DequantizeLinear<axis=0>(bq, bs);"


def model(nodes, **changes):
    """The nodes make the floats `t` from the dequantised `a` and `w`."""
    before = "q = QuantizeLinear(x, xs, xz); a = DequantizeLinear(q, xs, xz); w = DequantizeLinear<axis=0>(wq, ws);"
    after = "; r = QuantizeLinear(t, ys, yz); y = DequantizeLinear(r, ys, yz)"
    return OnnxModel(before + nodes + after, **OPERANDS | changes)


def rounded(name, source):
    return f"{name}q = QuantizeLinear({source}, ys, yz); {name} = DequantizeLinear({name}q, ys, yz);"


CASES = {
    "convolution": model(BIAS + "c = Conv(a, w, b); t = Relu(c)"),
    "unsigned": model(BIAS + "c = Conv(a, w, b); t = Relu(c)", **UNSIGNED),
    "unsigned weights": model(
        "v = DequantizeLinear<axis=0>(vq, ws, vz); t = Conv(a, v)",
        vq=weights(4, 3, 3, 3, dtype="uint8", low=1, high=255),
        vz=np.full(4, 128, "uint8"),
        **UNSIGNED,
    ),
    "float bias": model("t = Conv(a, w, b)", b=weights(4)),
    "bias with its own scale": model(BIAS + "t = Conv(a, w, b)", bq=np.int8([5, -70, 9, 100]), bs=0.01),
    "pool without a scale": model("p = MaxPool<kernel_shape=[2, 2]>(a); c = Relu(p); t = Conv(c, w)"),
    "batch normalisation": model(
        "c = Conv(a, w); t = BatchNormalization(c, gain, shift, shift, variance)",
        gain=[0.5, -1.2, 0.9, 1.1],
        shift=weights(4),
        variance=[0.5, 1.0, 2.0, 3.0],
    ),
    "sigmoid": model("t = Sigmoid(a)", ys=0.0041, yz=np.int8(-128)),
    "chain of functions": model("s = Softplus(a); h = Tanh(s); m = Mul(a, h); t = Div(m, k)", k=0.7),
    "unsigned function": model("c = Conv(a, w);" + rounded("d", "c") + "t = Sin(d)", **UNSIGNED),
    "leaky": model(BIAS + "c = Conv(a, w, b); t = LeakyRelu<alpha=0.2>(c)"),
    "unsigned leaky": model(BIAS + "c = Conv(a, w, b); t = LeakyRelu<alpha=0.2>(c)", **UNSIGNED),
    "division by a number": model("t = Div(a, k)", k=-0.73),
    "sum with a number": model("t = Add(a, k)", k=0.7331, **UNSIGNED),
    "average": model("t = AveragePool<kernel_shape=[3, 2], strides=[2, 1]>(a)", ys=0.0131, **UNSIGNED),
    "padded average": model(
        "t = AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1], count_include_pad=1>(a)", ys=0.0131
    ),
    "padding": model("t = Pad(a, amounts)", amounts=[0, 0, 1, 2, 0, 0, 2, 1]),
    "padding with a value": model("t = Pad(a, amounts, k)", amounts=[0, 0, 1, 2, 0, 0, 2, 1], k=0.73, **UNSIGNED),
    "softmax": model("t = Softmax(a)", ys=1 / 255, yz=np.int8(-128)),
    "residual": model("c = Conv(a, w);" + rounded("d", "c") + "s = Add(d, d); t = Relu(s)", **UNSIGNED),
    "concatenation": model("c = Conv<pads=[1, 1, 1, 1]>(a, w); t = Concat<axis=1>(a, c)"),
    "dense": model(
        "f = Flatten(a); v = DequantizeLinear<axis=1>(vq, ws);" + BIAS + "t = Gemm(f, v, b)",
        vq=weights(108, 4, dtype="int8", low=-127, high=127),
        **UNSIGNED,
    ),
    "operator form": model(
        "c = QLinearConv(q, xs, xz, wq, ws, wz, ys, yz, bq); p = MaxPool<kernel_shape=[2, 2]>(c);"
        "t = DequantizeLinear(p, ys, yz)",
        wz=np.zeros(4, "int8"),
        **UNSIGNED,
    ),
}


def converted(name, folder):
    return convert(CASES[name].save(folder), folder / "converted.tflite")


@pytest.mark.parametrize("name", CASES)
def test_only_the_interface_is_float(name, tmp_path):
    target = converted(name, tmp_path)
    graph = read_tflite(target).subgraphs[0]
    assert {tensor.name for tensor in graph.tensors if tensor.type == 0} == {b"x", b"y"}
    for inputs in CASES[name].input_sets():
        actual, expected = (run_owner(path, inputs)["y"] for path in (target, tmp_path / "source.onnx"))
        step = CASES[name].operands["ys"]
        assert np.abs(np.round((actual - expected) / step)).max() <= 1
        assert np.mean(actual != expected) < 0.1


@pytest.mark.parametrize("route", ["run", "onnx"])
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnxruntime(name, route, tmp_path):
    assert_route(CASES[name].save(tmp_path), route, CASES[name].input_sets())


@pytest.mark.parametrize(("name", "is_rounded"), [("float bias", True), ("convolution", False)])
def test_a_rounded_bias_is_reported(name, is_rounded, tmp_path):
    report = nnferry.convert(CASES[name].save(tmp_path), tmp_path / "converted.tflite")
    assert any("bias" in line for line in report.approximations) == is_rounded


def test_codes_that_change_their_sign_keep_their_names(tmp_path):
    """The verifier finds a rounding tie by them."""
    graph = read_tflite(converted("residual", tmp_path)).subgraphs[0]
    assert {b"q", b"dq", b"r"} <= {tensor.name for tensor in graph.tensors}


def test_a_convolution_keeps_its_very_numbers(tmp_path):
    target = converted("convolution", tmp_path)
    assert operator_counts(target) == {"QUANTIZE": 1, "TRANSPOSE": 2, "CONV_2D": 1, "DEQUANTIZE": 1}
    graph = read_tflite(target).subgraphs[0]
    conv = next(operator for operator in graph.operators if len(operator.inputs) == 3)
    found = [graph.tensors[index].quantization for index in [*conv.inputs, *conv.outputs]]
    for quantization, name, zero in zip(found, ["xs", "ws", "bs", "ys"], [-3, 0, 0, -20], strict=True):
        np.testing.assert_array_equal(quantization.scale, np.float32(OPERANDS[name]))
        assert set(quantization.zeroPoint) == {zero}
        assert quantization.quantizedDimension == 0


@pytest.mark.parametrize(("name", "fused"), [("residual", "QLinearAdd"), ("dense", "QGemm")])
def test_onnxruntime_fuses_what_comes_back(name, fused, tmp_path):
    back = convert(converted(name, tmp_path), tmp_path / "back.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.add_session_config_entry("session.qdqisint8allowed", "1")  # the default, but for x86
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(back, options)
    operators = {node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node}
    assert fused in operators
    assert not operators & {"Conv", "Gemm", "MatMul", "Add", "FusedGemm", "FusedConv"}
    inputs = CASES[name].input_sets()[-1]
    assert_same(run_owner(back, inputs), run_owner(tmp_path / "source.onnx", inputs))


def test_a_table_between_layers_needs_no_transposes(tmp_path):
    nodes = (
        "c = Conv(a, w);"
        + rounded("d", "c")
        + "e = Sin(d);"
        + rounded("f", "e")
        + "t = MaxPool<kernel_shape=[2, 2]>(f)"
    )
    counts = operator_counts(convert(model(nodes).save(tmp_path), tmp_path / "converted.tflite"))
    assert (counts["GATHER"], counts["TRANSPOSE"]) == (1, 2)


def test_the_two_convolutions_of_a_leaky_one_share_their_filter(tmp_path):
    written = read_tflite(converted("leaky", tmp_path))
    filters = [tensor.buffer for tensor in written.subgraphs[0].tensors if list(tensor.shape) == [4, 3, 3, 3]]
    assert filters == [filters[0]] * 2


@pytest.mark.parametrize(
    ("nodes", "conversions"),
    [
        ("b = Neg(a); j = Concat<axis=1>(a, b); t = Transpose<perm=[0, 2, 1, 3]>(j)", (2, 2)),
        ("i = Cast<to=6>(q); t = DequantizeLinear(i, xs)", (1, 1)),
    ],
    ids=["moved between layers", "widened on the way"],
)
def test_rounding_that_undoes_a_dequantisation_cancels(nodes, conversions, tmp_path):
    case = model(nodes, xz=np.int8(0), ys=OPERANDS["xs"], yz=np.int8(0))
    assert_route(case.save(tmp_path), "onnx", case.input_sets())
    counts = operator_counts(tmp_path / "converted.onnx")
    assert (counts["QuantizeLinear"], counts["DequantizeLinear"]) == conversions
    assert "Cast" not in counts
