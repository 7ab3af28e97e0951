"""TOCO's ModelFlags, field by field. TensorFlow writes the binary form, and LiteRT and onnxruntime run the results."""

import json

import nnferry
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from onnx_builder import OnnxModel
from support import assert_same, cli, interface, operator_counts, read_tflite, run_owner
from tensorflow.compiler.mlir.lite import model_flags_pb2
from tensors import floats

v1 = tf.compat.v1
rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (1, 4)).astype("float32")
W = rng.uniform(-1, 1, (4, 4)).astype("float32")


def frozen(folder, build):
    with tf.Graph().as_default() as graph:
        build()
    (folder / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    return folder / "model.pb"


def chain(shape=(1, 4), name="x"):
    hidden = tf.nn.relu(tf.matmul(v1.placeholder("float32", shape, name), tf.constant(W, name="w")), "hidden")
    tf.identity(2 * tf.matmul(hidden, W.T, name="product"), "y")


def run(source, flags, *options, extension="tflite"):
    path = source.with_name("flags.pbtxt")
    path.write_bytes(flags if isinstance(flags, bytes) else flags.encode())
    target = source.with_name(f"out.{extension}")
    target.unlink(missing_ok=True)
    return target, cli("convert", source, target, "--model-flags", path, "--json", *options, check=False)


def convert(source, flags, *options, extension="tflite"):
    target, done = run(source, flags, *options, extension=extension)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["verified"], done.stdout
    return target


def refusal(source, flags, *options):
    target, done = run(source, flags, *options)
    assert done.returncode == 1
    assert not target.exists()
    return done.stderr


def tensors(path):
    return {tensor.name.decode(): tensor for tensor in read_tflite(path).subgraphs[0].tensors}


def steps(tensor):
    return pytest.approx(tensor.quantization.scale[0], rel=1e-5), tensor.quantization.zeroPoint[0]


@pytest.fixture
def model(tmp_path):
    return frozen(tmp_path, chain)


# ---- Inputs and outputs


@pytest.mark.parametrize("extension", ["tflite", "onnx"])
@pytest.mark.parametrize("origin", ["tensorflow", "onnx"])
def test_the_arrays_cut_the_graph(origin, extension, model, tmp_path):
    if origin == "onnx":
        nodes = "m = MatMul(x, w); hidden = Relu(m); product = MatMul(hidden, t); y = Neg(product)"
        model = OnnxModel(nodes, x=floats(1, 4), w=W, t=W.T.copy()).save(tmp_path)
    target = convert(model, 'input_arrays { name: "hidden" } output_arrays: "product"', extension=extension)
    assert_same(run_owner(target, {"hidden": X}), {"product": X @ W.T})


def test_shape(tmp_path):
    source = frozen(tmp_path, lambda: chain(None))
    assert interface(convert(source, 'input_arrays { name: "x" shape { dims: [3, 4] } }'))[1][0].shape == [3, 4]
    assert "only its free sizes" in refusal(
        frozen(tmp_path, chain), 'input_arrays { name: "x" shape { dims: [3, 4] } }'
    )


def test_data_type_must_be_the_graphs(model):
    convert(model, 'input_arrays { name: "x" data_type: FLOAT }')
    assert "its data_type cannot be int32" in refusal(model, 'input_arrays { name: "x" data_type: INT32 }')


SCALED = 'input_arrays { name: "x" mean_value: 100 std_value: 50 }'


def test_mean_and_deviation_say_how_an_input_is_coded(model):
    target = convert(model, SCALED, "--input-type", "uint8")
    codes = np.uint8([[0, 90, 170, 255]])
    expected = 2 * np.maximum((codes.astype("float32") - 100) / 50 @ W, 0) @ W.T
    assert_same(run_owner(target, {"x": codes}), {"y": expected})
    again = target.rename(model.with_name("coded.tflite"))
    convert(again, SCALED)
    assert "mean_value 100 and std_value 50, not 128" in refusal(again, SCALED.replace("100", "128"))


def test_a_range_without_effect_is_reported(model):
    assert "have no effect" in run(model, SCALED)[1].stdout


def test_variable_batch(model, tmp_path):
    target = convert(model, "variable_batch: true")
    batch = np.concatenate([X, -X, 2 * X])
    assert_same(run_owner(target, {"x": batch}), {"y": 2 * np.maximum(batch @ W, 0) @ W.T})
    fixed = frozen(tmp_path, lambda: tf.reshape(v1.placeholder("float32", (1, 2, 2), "x"), (1, 4), "y"))
    assert "the model fixes its batch size" in refusal(fixed, "variable_batch: true")


def test_allow_nonexistent_arrays(tmp_path):
    source = frozen(tmp_path, lambda: (chain(), v1.placeholder("float32", (2,), "spare")))
    for flags, cause in [
        ('output_arrays: ["y", "absent"]', "no tensor called 'absent'"),
        ('input_arrays [{ name: "x" }, { name: "absent" }] output_arrays: "y"', "no tensor called 'absent'"),
        (
            'input_arrays [{ name: "x" }, { name: "spare" }] output_arrays: "y"',
            "no output depends on the input 'spare'",
        ),
    ]:
        assert cause in refusal(source, flags)
        target, done = run(source, flags + " allow_nonexistent_arrays: true")
        assert ("'absent' is left out" in done.stdout) == ("absent" in flags)
        assert [port.name for port in interface(target)[1]] == ["y"]


def test_allow_nonascii_arrays(tmp_path):
    source = OnnxModel("y = Relu(x)", x=floats(2)).save(tmp_path)
    source.write_bytes(source.read_bytes().replace(b"\x01y", b"\x01\x07"))
    assert "the byte 0x07, which is not printable ASCII" in refusal(source, r'output_arrays: "\007"')
    assert "the byte 0xe2" in refusal(source, 'input_arrays { name: "\u201cx" }')
    convert(source, r'output_arrays: "\007" allow_nonascii_arrays: true')


# ---- State


def cell(state):
    total = tf.tanh(v1.placeholder("float32", (1, 4), "x") + tf.matmul(state, W), "next")
    tf.identity(3 * total, "y")


STATE = 'rnn_states { state_array: "state" back_edge_source_array: "next" %s }'


@pytest.mark.parametrize("extension", ["tflite", "onnx"])
@pytest.mark.parametrize(
    ("state", "flags"),
    [
        (lambda: v1.placeholder("float32", None, "state"), STATE % "size: 4"),
        (lambda: v1.placeholder("float32", None, "state"), STATE % "size: 4 num_dims: 2" + 'output_arrays: "y"'),
        (lambda: tf.constant(0.0, shape=(1, 4), name="state"), STATE % "" + 'input_arrays { name: "x" }'),
    ],
)
def test_rnn_states(state, flags, extension, tmp_path):
    target = convert(frozen(tmp_path, lambda: cell(state())), flags, extension=extension)
    expected = np.zeros_like(X)
    for calls in (1, 2, 3):
        expected = np.tanh(X + expected @ W)
        assert_same(run_owner(target, {"x": X}, calls), {"y": 3 * expected})


def test_the_rank_and_the_size_of_a_state(tmp_path):
    def build():
        tf.add(v1.placeholder("float32", (1, 4), "x"), v1.placeholder("float32", None, "state"), "next")

    source = frozen(tmp_path, build)
    assert interface(convert(source, STATE % "size: 4 num_dims: 4"))[1][0].shape == [1, 1, 1, 4]
    assert "give it a size" in refusal(source, STATE % "")
    assert "but its source 'next' is" in refusal(source, STATE % "size: 1")


def test_discardable(tmp_path):
    source = frozen(tmp_path, lambda: (chain(), tf.tanh(v1.placeholder("float32", (1, 4), "state"), "next")))
    kept, dropped = (
        "READ_VARIABLE" in operator_counts(convert(source, 'output_arrays: "y"' + STATE % flag))
        for flag in ("", "discardable: true")
    )
    assert (kept, dropped) == (True, False)
    source = frozen(tmp_path, chain)
    assert "'state'" in refusal(source, STATE % "")
    convert(source, STATE % "discardable: true")


# ---- Checks


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ("", None),
        ('count_type: "FullyConnected" count_min: 2', None),
        ('count_type: "FullyConnected" count_min: 1', "the count is 2, not 1"),
        ('count_type: "FULLY_CONNECTED" count_min: 1 count_max: 3', None),
        ('count_type: "FullyConnected" count_min: 3 count_max: 4', "the count is 2, not from 3 to 4"),
        ('count_type: "FullyConnected" count_max: 1', "the count is 2, not from 0 to 1"),
        ('count_type: "Relu" count_min: 0', None),  # it has been fused
        ('count_type: "Total" count_min: 2', None),
        ('count_type: "Total" count_min: 9', "Total: the count is 2"),
        ('count_type: "Arrays" count_min: 1', "Arrays: the count is 5"),
        ('count_type: "FulyConnected" count_min: 0', "did you mean 'FullyConnected'"),
    ],
)
def test_model_checks(check, cause, model):
    flags = f"model_checks {{ {check} }}"
    if cause:
        assert cause in refusal(model, flags)
    else:
        assert len(tensors(convert(model, flags))) == 5


# ---- Extra information

UINT8 = ["--quantize", "uint8", "--input-type", "uint8", "--output-type", "uint8"]


def extra(*entries):
    return "arrays_extra_info {" + "".join(f"entries {{ {entry} }}" for entry in entries) + "}"


HIDDEN, OUTPUT = 'name: "hidden" min: 0 max: 5.1', 'name: "y" min: -12.8 max: 12.7'


def test_ranges_by_name(model):
    assert "nothing tells the range of 'hidden'" in refusal(model, SCALED + extra(OUTPUT), *UINT8)
    found = tensors(convert(model, SCALED + extra(HIDDEN, OUTPUT, 'name: "absent" min: 0 max: 1'), *UINT8))
    assert [steps(found[name]) for name in ("x", "hidden", "y")] == [(0.02, 100), (0.02, 0), (0.1, 128)]


def test_a_pattern_matches_whole_names_and_later_entries_win(model):
    entries = [r'name_regexp: "hid+en|[y\\d]" min: 0 max: 5.1', 'name_regexp: "hid" min: 0 max: 1', OUTPUT]
    found = tensors(convert(model, SCALED + extra(*entries), *UINT8))
    assert [steps(found[name]) for name in ("hidden", "y")] == [(0.02, 0), (0.1, 128)]


def test_a_range_for_a_weight(model):
    found = tensors(convert(model, SCALED + extra(HIDDEN, OUTPUT, 'name: "w" min: -2 max: 3.1'), *UINT8))
    assert (0.02, 100) in [steps(tensor) for tensor in found.values() if list(tensor.shape) == [4, 4]]


@pytest.mark.parametrize(("data_type", "dtype"), [("QUANTIZED_INT16", "int16"), ("FLOAT", "float32")])
def test_the_type_of_one_array(data_type, dtype, model):
    target = convert(model, SCALED + extra(HIDDEN, f"{OUTPUT} data_type: {data_type}"), *UINT8)
    assert [side[0].dtype for side in interface(target)] == ["uint8", dtype]
    actual = run_owner(target, {"x": np.uint8([[50, 100, 125, 150]])})["y"] * (12.8 / 32767 if dtype == "int16" else 1)
    np.testing.assert_allclose(actual, 2 * np.maximum([[-1, 0, 0.5, 1]] @ W, 0) @ W.T, atol=0.05)


def test_a_shape_replaces_an_inputs_and_binds_any_other(model):
    assert interface(convert(model, extra('name: "x" shape { dims: [5, 4] }')))[1][0].shape == [5, 4]
    assert "comes out as float32[1,4]" in refusal(model, extra('name: "hidden" shape { dims: [5, 4] }'))


@pytest.mark.parametrize("inputs", ["", 'input_arrays { name: "x" }'])
def test_constant_float_value(inputs, tmp_path):
    def build():
        scaled = v1.placeholder("float32", (1, 4), "x") * v1.placeholder("float32", None, "rate")
        tf.add(scaled, tf.constant(7.0, name="offset"), "y")

    source = frozen(tmp_path, build)
    entries = ['name: "rate" shape { dims: 4 } constant_float_value: 0.5', 'name: "offset" constant_float_value: 1']
    assert_same(run_owner(convert(source, inputs + extra(*entries)), {"x": X}), {"y": X * 0.5 + 1})
    assert "needs a float array with a shape" in refusal(source, extra('name: "rate" constant_float_value: 0.5'))


@pytest.mark.parametrize(("flag", "scales"), [("", [0.02, 0.02]), ("change_concat_input_ranges: false", [0.01, 0.02])])
def test_change_concat_input_ranges(flag, scales, tmp_path):
    def build():
        x = v1.placeholder("float32", (1, 4), "x")
        parts = [tf.quantization.fake_quant_with_min_max_args(x @ (W * n), 0, 2.55 * n) for n in (1, 2)]
        tf.concat(parts, 1, "y")

    graph = read_tflite(convert(frozen(tmp_path, build), SCALED + flag, *UINT8)).subgraphs[0]
    layers = [node for node in graph.operators if len(node.inputs) == 3]
    assert sorted(graph.tensors[node.outputs[0]].quantization.scale[0] for node in layers) == pytest.approx(scales)


# ---- Files

CUT = 'input_arrays { name: "hidden" shape { dims: 1 dims: 4 } }\noutput_arrays: "product"\n'


def test_every_form_of_the_file_gives_the_same_model(model):
    expected = convert(model, CUT).read_bytes()
    binary = text_format.Parse(CUT, model_flags_pb2.ModelFlags()).SerializeToString()
    saved_on_windows = ("\ufeff# the cut\n" + CUT.replace("\n", " # here\n")).replace("\n", "\r\n")
    assert convert(model, binary).read_bytes() == convert(model, saved_on_windows).read_bytes() == expected
    nnferry.convert(model, model.with_name("api.tflite"), model_flags=model.with_name("flags.pbtxt"))
    assert model.with_name("api.tflite").read_bytes() == expected


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("\n\noutput_array: 'y'", "line 3: 'output_array' is not a field of ModelFlags"),
        (CUT.encode("utf-16"), "UTF-16"),
        (b"\xf8\x07\x01", "fields that ModelFlags does not"),
        ("input_arrays { mean_value: 1 }", "one InputArray has no name"),
        ('input_arrays { name: "x" std_value: 0 }', "a std_value above 0"),
        ('input_arrays { name: "x" } output_arrays: "x"', "both the input_arrays and the output_arrays"),
        (extra('name: "y" min: 0'), "needs both min and max"),
        (extra('name: "y" min: 1 max: 0'), "has min 1 and max 0"),
        (extra('name_regexp: "(" min: 0 max: 1'), "name_regexp '('"),
        ('saved_model_tags: "serve"', "saved_model_tags is not supported"),
    ],
)
def test_bad_flags(flags, cause, model):
    assert cause in refusal(model, flags)


def test_damaged_flags_never_crash(model):
    flags = CUT + STATE % "discardable: true" + extra(OUTPUT) + 'model_checks { count_type: "Total" }'
    whole = text_format.Parse(flags, model_flags_pb2.ModelFlags()).SerializeToString()
    for position in range(len(whole)):
        flipped = whole[:position] + bytes([whole[position] ^ 1 << position % 8]) + whole[position + 1 :]
        assert {run(model, each)[1].returncode for each in (whole[:position], flipped)} <= {0, 1}
