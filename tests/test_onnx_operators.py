"""ONNX operators mean here what they mean in onnxruntime: when run, when rewritten, and as TFLite."""

import json

import onnx
import pytest
from onnx_builder import OnnxModel
from onnx_cases import CASES
from support import ROUTES, assert_route, assert_same, cli, convert, interface, operator_counts, run_litert, run_owner
from tensors import floats, weights

CASE_ROUTES = [(name, route) for name in CASES for route in ROUTES]


def converted(model, folder, suffix, *options):
    return convert(model.save(folder), folder / f"converted.{suffix}", *options)


@pytest.mark.parametrize(("name", "route"), CASE_ROUTES)
def test_agrees_with_onnxruntime(name, route, tmp_path):
    assert_route(CASES[name].save(tmp_path), route, CASES[name].input_sets())


@pytest.mark.parametrize("name", ["LSTM forward", "LSTM long", "LSTM free"])
def test_a_stateless_lstm_gains_no_state(name, tmp_path):
    inputs = CASES[name].input_sets()[-1]
    target = converted(CASES[name], tmp_path, "tflite")
    assert_same(run_litert(target, inputs, calls=3), run_owner(tmp_path / "source.onnx", inputs))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Gelu spelled with Erf", {"GELU": 1}),
        ("Conv depthwise", {"DEPTHWISE_CONV_2D": 1}),
        ("Conv grouped", {"CONV_2D": 1}),
        ("Gemm", {"FULLY_CONNECTED": 1}),
        ("Layout through a residual block", {"CONV_2D": 2, "ADD": 1, "CONCATENATION": 1, "MAX_POOL_2D": 1}),
    ],
)
def test_tflite_gets_the_native_operators_and_no_transposes(name, expected, tmp_path):
    assert operator_counts(converted(CASES[name], tmp_path, "tflite", "--io-layout", "nhwc")) == expected


def test_transposes_stay_at_the_edges(tmp_path):
    target = converted(CASES["Layout through a residual block"], tmp_path, "tflite")
    assert operator_counts(target)["TRANSPOSE"] == 2


def test_a_free_batch_stays_free(tmp_path):
    _, outputs = interface(converted(CASES["Layout through Flatten with a free batch"], tmp_path, "tflite"))
    assert outputs[0].shape == [-1, 7]


@pytest.mark.parametrize(("name", "is_approximate"), [("Erf", True), ("Gelu spelled with Erf", False)])
def test_approximations_are_reported(name, is_approximate, tmp_path):
    done = cli("convert", CASES[name].save(tmp_path), tmp_path / "converted.tflite", "--json")
    assert bool(json.loads(done.stdout)["approximations"]) == is_approximate


@pytest.mark.parametrize(("name", "options", "opset"), [("Clip opset 7", [], 17), ("Conv", ["--opset", 20], 20)])
def test_the_written_opset(name, options, opset, tmp_path):
    model = onnx.load(converted(CASES[name], tmp_path, "onnx", *options))
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", opset)]


@pytest.mark.parametrize("suffix", ["onnx", "tflite"])
def test_folding_does_not_write_out_a_large_fill(suffix, tmp_path):
    nodes = "c = ConstantOfShape<value=float[1] {2.0}>(s); y = Add(x, c)"
    assert converted(OnnxModel(nodes, x=floats(1024), s=[1024, 1024]), tmp_path, suffix).stat().st_size < 10_000


@pytest.mark.parametrize("suffix", ["onnx", "tflite"])
def test_a_weight_behind_two_transposes_is_stored_once(suffix, tmp_path):
    nodes = "u = Transpose(w); v = Transpose(w); y = MatMul(a, u); z = MatMul(b, v)"
    model = OnnxModel(
        nodes, outputs="y z", a=floats(3, 200), b=floats(5, 200), w=weights(100, 200), dead=weights(20_000)
    )
    assert converted(model, tmp_path, suffix).stat().st_size < 1.2 * 4 * 100 * 200


def test_weights_that_old_exporters_list_as_inputs_are_not_inputs(tmp_path):
    source = CASES["Gemm scaled"].save(tmp_path)
    model = onnx.load(source)
    model.ir_version = 3
    for weight in model.graph.initializer:
        model.graph.input.append(onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims))
    onnx.save(model, source)
    target = convert(source, tmp_path / "converted.tflite")
    assert [port.name for port in interface(target)[0]] == ["x"]
    inputs = CASES["Gemm scaled"].input_sets()[0]
    assert_same(run_owner(target, inputs), run_owner(source, inputs))
