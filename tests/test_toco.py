"""The command lines of toco and tflite_convert. TensorFlow runs the source, and LiteRT the result."""

import dataclasses
import re
import shlex

import numpy as np
import pytest
import tensorflow as tf
from support import assert_same, cli, interface, operator_counts, read_tflite, run_owner
from tensorflow_builder import Graph
from tensors import weights
from tflite_special_cases import BOX_COUNT, post_process

rng = np.random.default_rng(0)
PIXELS = rng.integers(0, 256, (8, 1, 12, 12, 3), "uint8")
IMAGES = (PIXELS.astype("float32") - 128) / 127


def numbers(*shape, size=0.4):
    return rng.uniform(-size, size, shape).astype("float32")


WEIGHTS = [numbers(3, 3, 3, 16), numbers(3, 3, 16, 1), numbers(1, 1, 16, 16), numbers(288, 10, size=0.15)]
BIASES = [numbers(16), numbers(16), numbers(16), numbers(10)]


def network(x, simulates=True, last=tf.nn.softmax):
    """As TensorFlow 1's rewriter for training left one: a range after each weight and each activation."""

    def rounded(x, low, high, narrow=False):
        return tf.quantization.fake_quant_with_min_max_vars(x, low, high, narrow_range=narrow) if simulates else x

    w = [rounded(each, each.min(), each.max(), narrow=True) for each in WEIGHTS]
    a = rounded(tf.nn.relu6(tf.nn.bias_add(tf.nn.conv2d(x, w[0], 2, "SAME"), BIASES[0])), 0.0, 3.0)
    b = rounded(tf.nn.relu6(tf.nn.depthwise_conv2d(a, w[1], [1] * 4, "SAME") + BIASES[1]), 0.0, 2.5)
    c = rounded(tf.nn.conv2d(b, w[2], 1, "SAME") + BIASES[2], -2.0, 2.0)
    d = rounded(a + c, -2.0, 4.0)
    pooled = tf.concat([tf.nn.avg_pool(d, 2, 2, "VALID"), tf.nn.max_pool(d, 2, 2, "VALID")], 3)
    return last(rounded(tf.reshape(pooled, (1, -1)) @ w[3] + BIASES[3], -5.0, 5.0))


TRAINED = Graph(network, [IMAGES[0]])
PLAIN = Graph(lambda x: network(x, simulates=False), [IMAGES[0]], free=True)
CUT = "--input_arrays=x0 --output_arrays=y0 --input_shapes=1,12,12,3"


def toco(graph, folder, line, check=True, source="--input_file"):
    target = folder / "out.tflite"
    done = cli("toco", f"{source}={graph.save(folder)}", "--output_file", target, *shlex.split(line), check=check)
    return target if check else done


def types_in(path):
    return {tensor.type for tensor in read_tflite(path).subgraphs[0].tensors}


@pytest.mark.parametrize(
    ("source", "line"),
    [
        (
            "--input_file",
            "--input_format=TENSORFLOW_GRAPHDEF --output_format=TFLITE --inference_type=QUANTIZED_UINT8 "
            "--input_array=x0 --output_array=y0 --input_shape=1,12,12,3 --mean_value=128 --std_value=127",
        ),
        (
            "--graph_def_file",
            "--inference_type quantized_uint8 --input_arrays x0 --output_arrays y0 --mean_values 128 "
            "--std_dev_values 127 --change_concat_input_ranges FALSE --allow_custom_ops",
        ),
    ],
)
@pytest.mark.parametrize(("last", "scale", "zero_point"), [(tf.nn.softmax, 1 / 256, 0), (tf.identity, 10 / 255, 128)])
def test_a_trained_graph_in_uint8(last, scale, zero_point, source, line, tmp_path):
    """TensorFlow leaves biases and averages unrounded, so a code may differ by a step or two."""
    graph = Graph(lambda x: network(x, last=last), [IMAGES[0]])
    target = toco(graph, tmp_path, line, source=source)
    assert types_in(target) == {2, 3}  # int32, uint8
    assert set(operator_counts(target)) - {"SOFTMAX"} == {
        *("CONV_2D", "DEPTHWISE_CONV_2D", "ADD", "AVERAGE_POOL_2D", "MAX_POOL_2D"),
        *("CONCATENATION", "RESHAPE", "FULLY_CONNECTED"),
    }
    for pixels, image in zip(PIXELS, IMAGES, strict=True):
        expected = np.rint(graph.expected({"x0": image})["y0"] / scale + zero_point)
        np.testing.assert_allclose(run_owner(target, {"x0": pixels})["y0"], expected, atol=2)


def test_a_trained_graph_in_int8(tmp_path):
    target = toco(TRAINED, tmp_path, f"{CUT} --inference_type=INT8 --mean_values=0 --std_values=127")
    assert types_in(target) == {2, 9}  # int32, int8
    actual = run_owner(target, {"x0": (PIXELS[0] - 128).view("int8")})["y0"]
    np.testing.assert_allclose((actual + 128.0) / 256, TRAINED.expected()["y0"], atol=0.02)


def test_default_ranges(tmp_path):
    line = f"{CUT} --inference_type=QUANTIZED_UINT8 --mean_values=128 --std_values=127"
    assert "nothing tells the range of" in toco(PLAIN, tmp_path, line, check=False).stderr
    target = toco(PLAIN, tmp_path, f"{line} --default_ranges_min=-5 --default_ranges_max 5")
    assert types_in(target) == {2, 3}
    np.testing.assert_allclose(run_owner(target, {"x0": PIXELS[0]})["y0"] / 256, PLAIN.expected()["y0"], atol=0.03)


def test_floats_from_pixels(tmp_path):
    target = toco(PLAIN, tmp_path, f"{CUT} --inference_input_type=QUANTIZED_UINT8 --mean_values=128 --std_values=127")
    assert_same(run_owner(target, {"x0": PIXELS[0]}), PLAIN.expected())


def test_drop_fake_quant(tmp_path):
    assert_same(run_owner(toco(TRAINED, tmp_path, f"{CUT} --drop_fake_quant"), PLAIN.inputs), PLAIN.expected())


@pytest.mark.parametrize(("line", "weight_type"), [("", 9), ("--quantize_to_float16", 1)])
def test_post_training_quantize(line, weight_type, tmp_path):
    target = toco(PLAIN, tmp_path, f"{CUT} --post_training_quantize {line}")
    assert weight_type in types_in(target)
    assert_same(run_owner(target, PLAIN.inputs), PLAIN.expected(), tolerance=0.02)


def test_states_checks_and_files(tmp_path):
    graph = Graph(lambda x, state: [2 * (x + state), x + state], [numbers(1, 4), numbers(1, 4)], free=True)
    (tmp_path / "flags").write_text('output_arrays: "y0"')
    (tmp_path / "extra").write_text('entries { name: "x0" shape { dims: [1, 4] } }')
    line = f"--model_flags_file={tmp_path}/flags --arrays_extra_info_file={tmp_path}/extra --input_arrays=x0"
    line += " --rnn_states={state_array:x1,back_edge_source_array:y1,size:4} --model_checks="
    target = toco(graph, tmp_path, line + "{count_type:Add,count_min:1},{count_type:Conv,count_min:0}")
    x = graph.inputs["x0"]
    assert_same(run_owner(target, {"x0": x}, calls=3), {"y0": 6 * x})
    assert "Add: the count is 1, not 2" in toco(graph, tmp_path, line + "{count_type:Add,count_min:2}", False).stderr


@pytest.mark.parametrize("inference_type", ["FLOAT", "QUANTIZED_UINT8"])
def test_a_detector_ends_as_with_the_custom_operator(inference_type, tmp_path):
    options = {"max_detections": 7, "max_classes_per_detection": 1, "num_classes": 3, "detections_per_class": 2}
    options |= {"nms_score_threshold": 0.5, "nms_iou_threshold": 0.3, "use_regular_nms": False}
    options |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    anchors = np.abs(numbers(BOX_COUNT, 4)) + 0.2
    codes = [rng.permutation(160).astype("uint8").reshape(1, BOX_COUNT, 4) for _ in range(2)]
    graph = Graph(lambda *_: tf.constant(anchors), [each.astype("float32") / 160 for each in codes])
    node = graph.definition.node.add(name="end", op="TFLite_Detection_PostProcess", input=["x0", "x1", "y0"])
    node.attr["_output_quantized"].b = True
    for name, value in options.items():
        setattr(node.attr[name], type(value).__name__[0], value)
    line = "--input_arrays=x0,x1 --output_arrays=end,end:1,end:2,end:3 --mean_values=0,0 --std_values=160,160"
    target = toco(graph, tmp_path, f"{line} --inference_type={inference_type} --allow_custom_ops")
    actual = run_owner(
        target, graph.inputs if inference_type == "FLOAT" else dict(zip(graph.inputs, codes, strict=True))
    )
    custom = post_process(anchors=dataclasses.replace(weights(BOX_COUNT, 4), values=anchors)).save(tmp_path)
    expected = run_owner(custom, dict(zip("es", graph.inputs.values(), strict=True)))
    count = int(expected["count"][0])  # the custom operator leaves the rows after these unwritten
    assert count > 1
    *found, actual_count = actual.values()
    assert actual_count == count
    for got, wanted in zip(found, expected.values(), strict=False):
        np.testing.assert_allclose(got[:, :count], wanted[:, :count], atol=1e-5)


def test_an_empty_shape_is_a_scalar(tmp_path):
    graph = Graph(lambda x, y: x * y, [numbers(2, 3), np.float32(2)], free=True)
    target = toco(graph, tmp_path, "--input_arrays=x0,x1 --input_shapes=2,3: --input_data_types=FLOAT,FLOAT")
    assert [port.shape for port in interface(target)[0]] == [[2, 3], []]


def test_graphviz(tmp_path):
    drawing = toco(PLAIN, tmp_path, f"{CUT} --output_format=GRAPHVIZ_DOT --dump_graphviz={tmp_path}").read_text()
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".dot", ".dot", ".pb", ".tflite"]
    assert drawing == (tmp_path / "toco_AFTER_TRANSFORMATIONS.dot").read_text()
    assert "Relu6" in (tmp_path / "toco_AT_IMPORT.dot").read_text()
    boxes = re.findall(r'shape=box, label="(\w+)', drawing)
    assert sorted(boxes) == sorted(operator_counts(toco(PLAIN, tmp_path, CUT)).elements())


def test_a_graph_def_comes_out(tmp_path):
    target = toco(PLAIN, tmp_path, f"{CUT} --output_format=TENSORFLOW_GRAPHDEF")
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(target.read_bytes()), name="")
        assert_same({"y0": session.run("y0:0", {"x0:0": IMAGES[0]})}, PLAIN.expected())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--input_arrays=a,b --input_shapes=1,2", "--input_shapes has 1 item, but --input_arrays has 2"),
        ("--input_arrays=a --mean_values=1,2,3", "--mean_values has 3 items, but --input_arrays has 1"),
        ("--input_arrays=a --std_values=x", "needs a number, not 'x'"),
        ("--input_arrays=a --input_array=b", "given twice"),
        ("--input_arrays=a --input_data_types=REAL", "'REAL' is not a value"),
        ("--inference_typ=FLOAT", "did you mean '--inference_type'"),
        ("--inference_type=INT32", "needs FLOAT, QUANTIZED_UINT8"),
        ("--default_ranges_min=0", "go together"),
        ("--keras_model_file=a.h5", "cannot be honoured"),
        ("--target_ops=SELECT_TF_OPS", "cannot be honoured"),
        ("--saved_model_tag_set=train", "cannot be honoured"),
        ("--rnn_states=state_array:a", "in quotes"),
        ("--model_checks={count:1}", "'count' is not a field"),
        ("--variable_batch=maybe", "true or false"),
    ],
)
def test_wrong_usage(line, cause, tmp_path):
    done = toco(PLAIN, tmp_path, line, check=False)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert not (tmp_path / "out.tflite").exists()
