"""What the TFLite writer makes of models from elsewhere, and the mistakes that TFLite converters are known for."""

import multiprocessing
import struct

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnx_builder import OnnxModel
from support import (
    assert_route,
    assert_same,
    convert,
    invoke,
    operator_counts,
    read_tflite,
    run_engine,
    run_litert,
    run_onnxruntime,
    run_owner,
    tflite_operators,
)
from tensors import Tensor, floats, given, integers, result, weights
from tflite_builder import DefinedModel, TfliteModel, custom_op, op, pack
from tflite_cases import CASES, HYBRID, RARER_KERNELS
from tflite_defined_cases import transposed_convolution
from tflite_recurrent_cases import HYBRID_STATEFUL, STATEFUL
from tflite_special_cases import WHOLE


def crossed(model, folder):
    """The operators of an ONNX model as TFLite, once LiteRT has confirmed it."""
    assert_route(model.save(folder), "tflite", model.input_sets())
    return operator_counts(folder / "converted.tflite")


# ---- Builtins that are found in what spells them out


def test_one_hot_is_one_builtin(tmp_path):
    model = OnnxModel(
        "y = OneHot<axis=1>(i, depth, values)",
        i=integers("N", 7, dtype="int64", low=-5, high=4),
        depth=np.int64(5),
        values=[0.5, 2.0],
    )
    counts = crossed(model, tmp_path)
    assert (counts["ONE_HOT"], counts["EQUAL"]) == (1, 0)


@pytest.mark.parametrize("one_sided", [0, 1])
def test_the_transform_of_a_real_signal_is_rfft2d(one_sided, tmp_path):
    counts = crossed(
        OnnxModel(f"y = DFT<onesided={one_sided}>(x, length)", x=floats("N", 200, 1), length=np.int64(256)), tmp_path
    )
    assert (counts["RFFT2D"], counts["FULLY_CONNECTED"]) == (1, 0)
    assert counts["MUL"] == 1 - one_sided  # which mirrors the upper bins


@pytest.mark.parametrize("batch", [1, "N"])
def test_a_shuffle_of_channels_is_one_transposition(batch, tmp_path):
    nodes = """a = Conv(x, w); b = Relu(a); joined = Concat<axis=1>(a, b)
        groups = Reshape(joined, split); swapped = Transpose<perm=[0, 2, 1, 3, 4]>(groups)
        mixed = Reshape(swapped, flat)
        c, d = Split<axis=1>(mixed); e = Conv(c, w); f = Conv(d, w); y = Add(e, f)"""
    model = OnnxModel(
        nodes, x=floats(batch, 3, 5, 7), w=weights(3, 3, 1, 1), split=[-1, 2, 3, 5, 7], flat=[-1, 6, 5, 7]
    )
    assert crossed(model, tmp_path)["TRANSPOSE"] == 3  # and those where the picture enters and leaves


# ---- Files that LiteRT could refuse


def test_a_branch_need_not_fit_the_input_while_it_is_not_taken(tmp_path):
    text = """<ir_version: 9, opset_import: ["" : 17]> g (float[N] x) => (float[M] y) {
        size = Shape(x) four = Constant<value_ints = [4]>() c = Equal(size, four)
        y = If(c) <then_branch = a () => (float[M] p) { w = Constant<value = float[4] {1, 2, 3, 4}>() p = Add(x, w) },
                   else_branch = b () => (float[M] q) { v = Constant<value = float[3] {1, 2, 3}>() q = Mul(x, v) }> }"""
    source = tmp_path / "source.onnx"
    onnx.save(onnx.parser.parse_model(text), source)
    np.savez(tmp_path / "inputs.npz", x=np.ones(4, "float32"))
    target = convert(source, tmp_path / "converted.tflite", "--input", tmp_path / "inputs.npz")
    for size in [3, 4]:
        inputs = {"x": floats(size).draw("x")}
        assert_same(run_litert(target, inputs), run_onnxruntime(source, inputs))


FIXED_RESULTS = {
    "a constant": (2, "r = Constant<value = int32[2] {7, 7}>()"),
    "a splat": (900, "n = Constant<value_ints = [900]>() r = ConstantOfShape<value = int32[1] {7}>(n)"),
}


def take_turns(path, size):
    interpreter = Interpreter(str(path))
    for condition in [True, False, True]:
        invoke(interpreter, {"x": np.full(size, -2, "int32"), "c": np.array(condition)})
        assert set(interpreter.get_tensor(interpreter.get_output_details()[0]["index"])) == {5 if condition else 0}


@pytest.mark.parametrize("name", FIXED_RESULTS)
def test_a_branch_may_give_what_no_input_affects(name, tmp_path):
    """In a process of its own, since LiteRT would end it by freeing the wrong memory."""
    size, nodes = FIXED_RESULTS[name]
    text = f"""<ir_version: 9, opset_import: ["" : 17]> g (int32[{size}] x, bool c) => (int32[{size}] y) {{
        t = If(c) <then_branch = a () => (int32[{size}] r) {{ {nodes} }},
                   else_branch = b () => (int32[{size}] q) {{ q = Abs(x) }}> y = Add(t, x) }}"""
    source = tmp_path / "source.onnx"
    onnx.save(onnx.parser.parse_model(text), source)
    target = convert(source, tmp_path / "converted.tflite")
    process = multiprocessing.get_context("spawn").Process(target=take_turns, args=(target, size))
    process.start()
    process.join()
    assert process.exitcode == 0


ON_FINDINGS = {
    "product": "rows = Flatten(found); columns = Transpose(rows); y = MatMul(rows, columns)",
    "product over nothing": "rows = Flatten(found); columns = Transpose(rows); y = MatMul(columns, rows)",
    "softmax": "rows = Flatten(found); y = Softmax<axis=0>(rows)",
    "depthwise convolution": "y = Conv<group=2>(found, w)",
}


@pytest.mark.parametrize("name", ON_FINDINGS)
def test_nothing_may_be_found(name, tmp_path):
    nodes = f"is_found = Greater(scores, zero); found = Compress<axis=0>(x, is_found); {ON_FINDINGS[name]}"
    model = OnnxModel(nodes, scores=floats(5), x=floats(5, 2, 3, 4), zero=0.0, w=weights(2, 1, 1, 1))
    source = model.save(tmp_path)
    target = convert(source, tmp_path / "converted.tflite")
    inputs = model.input_sets()[0]
    for scores in [inputs["scores"], -np.abs(inputs["scores"])]:
        assert_same(
            run_litert(target, inputs | {"scores": scores}), run_onnxruntime(source, inputs | {"scores": scores})
        )


# ---- State


def test_an_lstm_without_state_gives_the_same_on_every_call(tmp_path):
    model = OnnxModel("y = LSTM<hidden_size=2>(x, w, r)", x=floats(3, 1, 2), w=weights(1, 8, 2), r=weights(1, 8, 2))
    source, inputs = model.save(tmp_path), model.input_sets()[0]
    target = convert(source, tmp_path / "converted.tflite")
    for calls in [1, 2, 3]:
        assert_same(run_litert(target, inputs, calls), run_onnxruntime(source, inputs))


def test_an_lstm_with_state_is_fused_again_after_a_stay_in_onnx(tmp_path):
    model, _ = STATEFUL["UNIDIRECTIONAL_SEQUENCE_LSTM time major"]
    source, inputs = model.save(tmp_path), model.input_sets()[0]
    returned = convert(convert(source, tmp_path / "crossed.onnx"), tmp_path / "returned.tflite")
    assert operator_counts(returned)["UNIDIRECTIONAL_SEQUENCE_LSTM"] == 1
    assert_same(run_litert(returned, inputs, calls=3), run_litert(source, inputs, calls=3))


def test_an_lstm_that_clips_its_cell_is_one_loop_in_onnx(tmp_path):
    model, _ = STATEFUL["UNIDIRECTIONAL_SEQUENCE_LSTM cell clip"]
    counts = operator_counts(convert(model.save(tmp_path), tmp_path / "converted.onnx"))
    assert (counts["Loop"], counts["Sigmoid"]) == (1, 0)


# ---- Quantisation


@pytest.mark.parametrize("route", ["run", "onnx"])
def test_a_sum_is_rounded_once(route, tmp_path):
    """7984 times this factor is 11.4993. LiteRT's reference kernels round twice, to 11.5 and then to 12."""
    factor = 1583594044 * 2.0 ** (-31 - 9)
    model = TfliteModel(
        op("y = CONV_2D x w b", "Conv2D", strideH=1, strideW=1),
        x=given([[[[80]]], [[[-80]]]], "int8").quantised(1.0),
        w=Tensor("weight", dtype="int8", values=np.int8([[[[99]]]])).quantised(factor),
        b=Tensor("weight", dtype="int32", values=np.int32([64])).quantised(factor),
        y=result("int8").quantised(1.0),
    )
    source, inputs = model.save(tmp_path), model.input_sets()[0]
    actual = run_engine(source, inputs) if route == "run" else run_owner(convert(source, tmp_path / "m.onnx"), inputs)
    assert actual["y"].ravel().tolist() == [11, -11]
    reference = Interpreter(str(source), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    invoke(reference, inputs)
    assert abs(int(reference.get_tensor(reference.get_output_details()[0]["index"]).flat[0]) - 11) <= 1


def test_equal_biases_keep_the_scales_of_their_own_layers(tmp_path):
    layers = [
        f"""q{i} = QuantizeLinear(x, s{i}, zero); d{i} = DequantizeLinear(q{i}, s{i}, zero)
            p{i} = Gemm<transB=1>(d{i}, real_w, b); r{i} = QuantizeLinear(p{i}, step, zero)
            y{i} = DequantizeLinear(r{i}, step, zero)"""
        for i in range(2)
    ]
    nodes = "\n".join(["real_w = DequantizeLinear(w, w_scale, zero)", *layers, "y = Concat<axis=1>(y0, y1)"])
    scales = {"s0": 0.02, "s1": 0.05, "w_scale": 0.004, "step": 0.04, "zero": np.int8(0)}
    model = OnnxModel(nodes, x=floats(3, 7), w=weights(4, 7, dtype="int8", low=-127, high=127), b=weights(4), **scales)
    source, inputs = model.save(tmp_path), model.input_sets()[0]
    target = convert(source, tmp_path / "converted.tflite")
    graph = read_tflite(target).subgraphs[0]
    layers = [[graph.tensors[i] for i in layer.inputs] for layer in graph.operators if len(layer.inputs) == 3]
    assert len({bias.buffer for _, _, bias in layers}) == 2
    for operands in layers:
        x_scale, w_scale, b_scale = (tensor.quantization.scale[0] for tensor in operands)
        assert b_scale == x_scale * w_scale
    np.testing.assert_allclose(run_litert(target, inputs)["y"], run_onnxruntime(source, inputs)["y"], atol=0.0401)


@pytest.mark.parametrize("name", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
def test_a_circle_pool_that_changes_its_scale_is_requantised(name, tmp_path):
    """Circle allows that. LiteRT's pools would pass the codes on as they are."""
    x = integers(1, 4, 6, 3, dtype="uint8", low=0, high=255).quantised(0.02, 120)
    pool = op(f"y = {name} x", "Pool2D", filterHeight=2, filterWidth=2, strideH=2, strideW=2)
    model = TfliteModel(pool, x=x, y=result("uint8", 1, 2, 3, 3).quantised(0.05, 100))
    source, inputs = tmp_path / "source.circle", model.input_sets()[0]
    source.write_bytes(pack(model.declared_tree()).replace(b"TFL3", b"CIR0"))
    target = convert(source, tmp_path / "converted.tflite")
    assert operator_counts(target)["QUANTIZE"] == 1
    windows = (inputs["x"].reshape(1, 2, 2, 3, 2, 3) - 120.0) * 0.02
    pooled = windows.max((2, 4)) if name == "MAX_POOL_2D" else windows.mean((2, 4))
    assert_same(run_litert(target, inputs), {"y": np.rint(pooled / 0.05 + 100).astype("uint8")}, steps=1)


# ---- MediaPipe


@pytest.mark.parametrize(("route", "expected"), [("onnx", "ConvTranspose"), ("tflite", "TRANSPOSE_CONV")])
def test_mediapipe_s_transposed_convolution_becomes_the_ordinary_one(route, expected, tmp_path):
    model = DefinedModel(
        lambda x, w, b: transposed_convolution(x, w, b, 0),
        custom_op("y = Convolution2DTransposeBias x w b", struct.pack("3i", 1, 2, 2)),
        x=floats(1, 4, 6, 3),
        w=weights(5, 2, 2, 3),
        b=weights(5),
    )
    source, inputs = model.save(tmp_path), model.input_sets()[0]
    target = convert(source, tmp_path / f"converted.{route}")
    assert {name: count for name, count in operator_counts(target).items() if name != "Transpose"} == {expected: 1}
    assert_same(run_owner(target, inputs), run_litert(source, inputs))


# ---- Versions. The sources all declare version 1; these are the ones that LiteRT's converter would give.

MODELS = (
    CASES | WHOLE | HYBRID | RARER_KERNELS | {name: model for name, (model, _) in (STATEFUL | HYBRID_STATEFUL).items()}
)

LOWEST_VERSIONS = {
    "FULLY_CONNECTED hybrid": 3,
    "FULLY_CONNECTED hybrid by channel": 12,
    "FULLY_CONNECTED int16": 7,
    "CONV_2D hybrid by channel": 5,
    "CONV_2D int16": 4,
    "DEPTHWISE_CONV_2D hybrid": 6,
    "TRANSPOSE_CONV RELU": 4,
    "ADD int16": 3,
    "ABS int8": 2,
    "LSTM": 1,
    "LSTM basic": 2,
    "LSTM hybrid": 3,
    "UNIDIRECTIONAL_SEQUENCE_LSTM int8": 1,
    "UNIDIRECTIONAL_SEQUENCE_LSTM hybrid": 3,
    "UNIDIRECTIONAL_SEQUENCE_LSTM diagonal": 4,
    "RNN hybrid": 2,
    "SVDF hybrid": 2,
    "SVDF int8": 3,
    "SPACE_TO_BATCH_ND": 1,
    "SPACE_TO_BATCH_ND rank 3": 3,
    "STRIDED_SLICE": 1,
    "STRIDED_SLICE ellipsis": 6,
    "EMBEDDING_LOOKUP hybrid": 1,
    "EMBEDDING_LOOKUP hybrid by row": 4,
}


@pytest.mark.parametrize(("name", "version"), LOWEST_VERSIONS.items())
def test_the_version_follows_from_the_types_and_options(name, version, tmp_path):
    target = convert(MODELS[name].save(tmp_path), tmp_path / "converted.tflite")
    assert [found[1] for found in tflite_operators(target)] == [version]


def test_a_version_that_is_higher_than_need_be_is_lowered(tmp_path):
    tree = HYBRID["FULLY_CONNECTED hybrid"].tree()
    tree.operatorCodes[0].version = 12
    source = tmp_path / "source.tflite"
    source.write_bytes(pack(tree))
    assert [found[:2] for found in tflite_operators(convert(source, tmp_path / "m.tflite"))] == [("FULLY_CONNECTED", 3)]
