"""Comparing two models."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_builder import OnnxModel
from support import ROOT, cli, run_onnxruntime
from tensors import floats, weights

DIGITS = ROOT / "examples/digits.onnx"


def diff(*args, status):
    done = cli("diff", *args, "--json", check=False)
    assert done.returncode == status, done.stdout + done.stderr
    result = json.loads(done.stdout)
    assert result["differ"] == (status == 3)
    return result


def messages(result, aspect):
    return [change["message"] for change in result["changes"] if change["aspect"] == aspect]


def pair(folder, first, second):
    return first.save(folder).rename(folder / "first.onnx"), second.save(folder)


def with_changed_weight(folder, name, source=DIGITS):
    model = onnx.load(source)
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == name)
    numbers = numpy_helper.to_array(tensor).copy()
    numbers.flat[1] += 0.5
    tensor.CopyFrom(numpy_helper.from_array(numbers, name))
    onnx.save(model, folder / "changed.onnx")
    return folder / "changed.onnx"


@pytest.mark.parametrize("target", ["onnx", "tflite", "circle", "mlmodel", "mlpackage", "savedmodel"])
def test_a_conversion_agrees(tmp_path, target):
    cli("convert", DIGITS, tmp_path / "converted", "--to", target, "--no-verify")
    result = diff(DIGITS, tmp_path / "converted", "--layers", status=0)
    assert result["equal_weights"] == result["weights"] == 6
    assert result["reason"] is None
    assert result["layers"]
    assert all(layer["agrees"] for layer in result["layers"])


def test_a_changed_weight_is_named_and_its_error_measured(tmp_path):
    changed = with_changed_weight(tmp_path, "conv2_bias")
    image = np.random.default_rng(0).random((1, 1, 28, 28), "float32")
    np.save(tmp_path / "image.npy", image)
    result = diff(DIGITS, changed, "--input", tmp_path / "image.npy", status=3)
    assert messages(result, "weights") == ["'conv2_bias' differs in 1 of 24 elements, by up to 0.5"]
    one, other = (run_onnxruntime(path, {"image": image})["probabilities"] for path in (DIGITS, changed))
    assert result["outputs"][0]["absolute"] == pytest.approx(np.abs(one - other).max(), rel=1e-3)
    assert result["outputs"][0]["relative"] == pytest.approx(np.abs(one - other).max() / one.max(), rel=1e-3)
    diff(
        DIGITS,
        changed,
        "--input",
        tmp_path / "image.npy",
        "--tolerance",
        2 * result["outputs"][0]["relative"],
        status=0,
    )


def test_the_first_layer_to_diverge_is_found_in_another_layout(tmp_path):
    nodes = "a = Conv(x, w); b = Conv(a, v); c = Conv(b, w); y = Tanh(c)"
    source = OnnxModel(nodes, x=floats(1, 4, 10, 10), w=weights(4, 4, 3, 3), v=weights(4, 4, 3, 3)).save(tmp_path)
    cli("convert", with_changed_weight(tmp_path, "v", source), tmp_path / "changed.tflite")
    layers = diff(source, tmp_path / "changed.tflite", "--layers", status=3)["layers"]
    assert [(layer["name"], layer["agrees"]) for layer in layers[:2]] == [("a", True), ("b", False)]
    text = cli("diff", source, tmp_path / "changed.tflite", "--layers", check=False).stdout
    assert "the first to diverge is 'b', from node 'b' (Conv)" in text


def test_models_of_other_layouts_are_still_run(tmp_path):
    cli("convert", DIGITS, tmp_path / "digits.tflite", "--io-layout", "nhwc", "--shape", "2,1,28,28")
    result = diff(DIGITS, tmp_path / "digits.tflite", status=3)
    assert "float32[2,28,28,1] in the second" in messages(result, "interface")[0]
    assert result["outputs"][0]["agrees"]


def test_ports_pair_by_name_and_then_in_order(tmp_path):
    first = OnnxModel("y = Sub(a, b); z = Neg(a)", outputs="y z", a=floats(3), b=floats(3))
    second = OnnxModel("y = Sub(c, b)", b=floats(3), c=floats(3))
    result = diff(*pair(tmp_path, first, second), status=3)
    assert messages(result, "interface") == [
        "the input 'a' is called 'c' in the second",
        "the inputs are in another order",
        "only the first has the output 'z'",
    ]
    assert [(output["name"], output["agrees"]) for output in result["outputs"]] == [("y", True)]


@pytest.mark.parametrize("operands", [{"x": floats(4)}, {"x": floats(3), "extra": floats(3)}])
def test_inputs_that_cannot_be_shared(tmp_path, operands):
    result = diff(*pair(tmp_path, OnnxModel("y = Neg(x)", x=floats(3)), OnnxModel("y = Neg(x)", **operands)), status=3)
    assert result["reason"]
    assert not result["outputs"]


def test_structure(tmp_path):
    first = OnnxModel("a = LeakyRelu<alpha=0.5>(x); b = Neg(a); y = Abs(b)", x=floats(9))
    second = OnnxModel("a = LeakyRelu<alpha=0.25>(x); y = Exp(a)", x=floats(9))
    assert messages(diff(*pair(tmp_path, first, second), status=3), "structure")[1:] == [
        "node 'a' (LeakyRelu): alpha is 0.5 in the first and 0.25 in the second",
        "only the first has node 'b' (Neg)",
        "node 'y' (Abs) is Exp in the second",
    ]


def test_a_weight_that_the_inputs_do_not_reach_still_differs(tmp_path):
    nodes = "y = Min(x, limit)"
    models = [OnnxModel(nodes, x=floats(9), limit=np.float32(limit)) for limit in (1e6, 2e6)]
    assert diff(*pair(tmp_path, *models), status=3)["outputs"][0]["agrees"]


def test_models_that_cannot_be_run(tmp_path):
    def unknown(name, level):
        ends = [helper.make_tensor_value_info(port, onnx.TensorProto.FLOAT, [2]) for port in "xy"]
        node = helper.make_node("Mystery", ["x"], ["y"], domain="own", level=level)
        onnx.save(helper.make_model(helper.make_graph([node], "g", ends[:1], ends[1:])), tmp_path / name)
        return tmp_path / name

    one, other = unknown("one.onnx", 1), unknown("other.onnx", 2)
    assert "cannot be run" in diff(one, one, status=0)["reason"]
    assert "the outputs were not compared" in cli("diff", one, one).stdout
    assert "level is 1 in the first and 2" in messages(diff(one, other, status=3), "structure")[0]


def test_layers_are_paired_by_their_numbers_where_the_names_differ(tmp_path):
    nodes = "{0} = Conv(x, w); {1} = Relu({0}); {2} = Conv({1}, v); {3} = Conv({2}, w); y = Tanh({3})"
    operands = {"x": floats(1, 4, 10, 10), "w": weights(4, 4, 3, 3), "v": weights(4, 4, 3, 3)}
    first, second = pair(tmp_path, *(OnnxModel(nodes.format(*names), **operands) for names in ("abcd", "pqrs")))
    cli("convert", second, tmp_path / "same.tflite")
    layers = diff(first, tmp_path / "same.tflite", "--layers", status=0)["layers"]
    assert [(layer["name"], layer["agrees"]) for layer in layers] == [(name, True) for name in "abcdy"]
    cli("convert", with_changed_weight(tmp_path, "v", second), tmp_path / "changed.tflite")
    layers = diff(first, tmp_path / "changed.tflite", "--layers", status=3)["layers"]
    assert [(layer["name"], layer["agrees"]) for layer in layers[:3]] == [("a", True), ("b", True), ("c", False)]
