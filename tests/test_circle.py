"""Circle's own operators against NumPy and onert, and written Circle files in onert."""

import json

import numpy as np
import pytest
import tflite_cases
from file_builder import (
    File,
    circle,
    filled,
    operator_names,
    parsed,
    random_floats,
    refusal,
    run_onert,
    save_onnx,
    tensor_kinds,
)
from flatbuffers import flexbuffers
from onnx import helper
from support import assert_same, cli, convert, run_engine, run_owner


def assert_everywhere(file, expected, steps=0):
    """The engine, onnxruntime and LiteRT give the numbers. Returns the model as it is written in Circle."""
    source = file.save()
    assert_same(run_engine(source, file.inputs), expected, steps=steps)
    for suffix in ("onnx", "tflite"):
        target = convert(source, source.with_name(f"converted.{suffix}"))
        assert_same(run_owner(target, file.inputs), expected, steps=steps)
    return convert(source, source.with_name("converted.circle"))


@pytest.fixture
def file(tmp_path):
    return File(tmp_path / "source.circle")


def normalised(x, axes, epsilon, centred=True):
    x = x - x.mean(axes, keepdims=True) if centred else x
    return x / np.sqrt((x * x).mean(axes, keepdims=True) + np.float32(epsilon))


def rotated(x, sines, cosines):
    front, back = np.split(x, 2, axis=-1)
    return x * cosines + np.concatenate([-back, front], axis=-1) * sines


# ---- Normalisation and rotation


@pytest.mark.parametrize(("shape", "axes", "channels"), [((2, 5, 4, 3), (1, 2), (3,)), ((2, 3, 7), 2, (3, 1))])
def test_instance_norm(file, shape, axes, channels):
    x, gamma, beta = random_floats(*shape), random_floats(3), random_floats(3, seed=1)
    inputs = [file.input("x", x), file.constant(gamma), file.constant(beta)]
    file.op("INSTANCE_NORM", inputs, file.output(shape), "InstanceNorm", epsilon=0.01, fusedActivationFunction=1)
    y = np.maximum(normalised(x, axes, 0.01) * gamma.reshape(channels) + beta.reshape(channels), 0)
    written = assert_everywhere(file, {"y": y})
    assert ("INSTANCE_NORM" in operator_names(written)) == (len(shape) == 4)


@pytest.mark.parametrize("scales", [6, 1])
def test_rms_norm(file, scales):
    x, gamma = random_floats(2, 3, 6), random_floats(scales)
    file.op("RMS_NORM", [file.input("x", x), file.constant(gamma)], file.output(x.shape), "RmsNorm", epsilon=0.01)
    expected = {"y": normalised(x, -1, 0.01, centred=False) * gamma}
    written = assert_everywhere(file, expected)
    assert operator_names(written) == ["RMS_NORM"]
    assert_same(run_onert(written, file.inputs), expected)


@pytest.mark.parametrize("positions", [1, 3])
def test_rope_is_written_only_for_the_one_position_that_its_kernels_read(file, positions):
    x, angles = random_floats(1, 2, positions, 8), random_floats(1, 1, positions, 8)
    tables = [file.input("sines", np.sin(angles)), file.input("cosines", np.cos(angles))]
    file.op("ROPE", [file.input("x", x), *tables], file.output(x.shape), "RoPE")
    expected = {"y": rotated(x, np.sin(angles), np.cos(angles))}
    written = assert_everywhere(file, expected)
    assert (operator_names(written) == ["ROPE"]) == (positions == 1)
    assert_same(run_onert(written, file.inputs), expected)


def test_instance_normalisation_from_onnx_is_raised(tmp_path):
    x = random_floats(1, 3, 4, 5)
    node = helper.make_node("InstanceNormalization", ["x", "gamma", "beta"], ["y"])
    source = save_onnx(tmp_path / "m.onnx", [node], x, x.shape, gamma=random_floats(3), beta=random_floats(3, seed=1))
    written = convert(source, tmp_path / "m.circle")
    assert operator_names(written) == ["TRANSPOSE", "INSTANCE_NORM", "TRANSPOSE"]
    assert_same(run_engine(written, {"x": x}), run_owner(source, {"x": x}))


def test_spelled_out_rms_normalisation_is_raised(tmp_path):
    x = random_floats(1, 4, 6)
    nodes = [
        helper.make_node("Mul", ["x", "x"], ["squares"]),
        helper.make_node("ReduceMean", ["squares", "axes"], ["mean"]),
        helper.make_node("Add", ["mean", "epsilon"], ["padded"]),
        helper.make_node("Sqrt", ["padded"], ["root"]),
        helper.make_node("Div", ["x", "root"], ["unit"]),
        helper.make_node("Mul", ["unit", "gamma"], ["y"]),
    ]
    weights = {"axes": np.array([-1]), "epsilon": np.array(1e-3, "float32"), "gamma": random_floats(6)}
    source = save_onnx(tmp_path / "m.onnx", nodes, x, x.shape, **weights)
    written = convert(source, tmp_path / "m.circle")
    assert operator_names(written) == ["RMS_NORM"]
    assert_same(run_onert(written, {"x": x}), run_owner(source, {"x": x}))


# ---- GRU and ATTENTION


@pytest.mark.parametrize(("size", "input_weight_first"), [(3, True), (3, False), (4, True)])
def test_gru(file, size, input_weight_first):
    x, state = random_floats(5, 1, size), random_floats(1, 4)
    on_input = random_floats(12, size, seed=1), random_floats(12, seed=1)
    on_state = random_floats(12, 4, seed=2), random_floats(12, seed=2)
    weights = [*on_input, *on_state] if input_weight_first else [*on_state, *on_input]
    file.op("GRU", [file.input("x", x), *map(file.constant, [*weights, state])], file.output([1, 1, 4]), "GRU")
    for step in x:
        own = np.split(state @ on_state[0].T + on_state[1], 3, axis=1)
        given = np.split(step @ on_input[0].T + on_input[1], 3, axis=1)
        update, reset = (1 / (1 + np.exp(-own[gate] - given[gate])) for gate in (0, 1))
        state = update * state + (1 - update) * np.tanh(reset * own[2] + given[2])
    assert operator_names(assert_everywhere(file, {"y": state[None]})) == ["GRU"]


def test_attention_gives_its_caches_as_outputs(file):
    heads, size, length, position = 2, 4, 5, 2
    x, angles = random_floats(1, 1, 8), random_floats(1, 1, size)
    weights = [random_floats(8, 8, seed=seed) for seed in range(4)]
    caches = {name: random_floats(1, length, heads, size, seed=seed) for seed, name in enumerate(["keys", "values"])}
    mask = np.where(np.arange(length) <= position, 0, -1e9).astype("float32").reshape(1, 1, length)
    inputs = [file.input("x", x), *map(file.constant, [*weights, np.cos(angles), np.sin(angles), mask])]
    inputs += [*(file.input(name, cache) for name, cache in caches.items()), file.input("at", np.array([position]))]
    file.op("ATTENTION", inputs, file.output(x.shape), "Attention")

    query, key, value = ((x @ weight.T).reshape(heads, size) for weight in weights[:3])
    query, key = (rotated(item, np.sin(angles[0]), np.cos(angles[0])) for item in (query, key))
    keys, values = caches["keys"].copy(), caches["values"].copy()
    keys[0, position], values[0, position] = key, value
    shares = np.exp(np.einsum("hd,shd->hs", query, keys[0]) / np.float32(size**0.5) + mask[0])
    mixed = np.einsum("hs,shd->hd", shares / shares.sum(1, keepdims=True), values[0])
    expected = {"y": mixed.reshape(x.shape) @ weights[3].T, "keys_updated": keys, "values_updated": values}
    assert operator_names(assert_everywhere(file, expected)) == ["ATTENTION"]


@pytest.mark.parametrize(("name", "option"), [("MatMul", "transpose_b"), ("BatchMatMulV2", "adj_y")])
def test_tensorflow_operators_become_builtins(file, name, option):
    a, b = random_floats(3, 4), random_floats(3, 4, seed=1)
    product = file.op(name, [file.input("a", a), file.input("b", b)], file.tensor([3, 3]))
    file.graph.operators[0].customOptions = list(flexbuffers.Dumps({option: True, "T": 0}))
    file.op("AddV2", [product, product], file.output([3, 3]))
    assert operator_names(assert_everywhere(file, {"y": 2 * a @ b.T})) == ["BATCH_MATMUL", "ADD"]


# ---- RUN_MODEL


def caller(path, location, outputs=1):
    file = File(path)
    x = file.input("x", random_floats(2, 3))
    result = file.tensor([2, 3])
    file.op("RUN_MODEL", [x], [-1] * (outputs - 1) + [result], "RunModel", location=location)
    file.op("ADD", [result, x], file.output([2, 3]), "Add")
    return file


def save_callee(path):
    file = File(path)
    x = file.input("value", random_floats(2, 3))
    file.op("NEG", [x], file.output([2, 3], name="negated"))
    file.op("TANH", [x], file.output([2, 3], name="squashed"))
    return file.save()


@pytest.mark.parametrize("suffix", ["circle", "tflite", "onnx"])
def test_run_model_takes_the_other_model_in(tmp_path, suffix):
    (tmp_path / "parts").mkdir()
    convert(save_callee(tmp_path / "callee.circle"), tmp_path / f"parts/callee.{suffix}")
    file = caller(tmp_path / "source.circle", f"parts/callee.{suffix}", outputs=2)
    written = assert_everywhere(file, {"y": np.tanh(file.inputs["x"]) + file.inputs["x"]})
    assert operator_names(written) == ["TANH", "ADD"]


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_run_model_stays_in_the_models_folder(tmp_path, way):
    outside = save_callee(tmp_path / "outside.circle")
    (tmp_path / "model").mkdir()
    (tmp_path / "model/link.circle").symlink_to(outside)
    location = {"relative": "../outside.circle", "absolute": str(outside), "link": "link.circle"}[way]
    reason = "not a path relative to the model" if way == "absolute" else "folder"
    assert reason in refusal("run", caller(tmp_path / "model/source.circle", location).save())


def test_a_model_that_runs_itself_is_refused(tmp_path):
    assert "cannot run a third" in refusal("run", caller(tmp_path / "source.circle", "source.circle").save())


# ---- What has no public definition is kept and shown, but not computed


def with_bcq(file):
    weights = [
        random_floats(4),
        np.arange(4, dtype="int32").reshape(4, 1),
        random_floats(4),
        np.array([[1, 4]], "int32"),
    ]
    inputs = [file.input("x", random_floats(32, 1)), *map(file.constant, weights)]
    file.op("BCQ_FULLY_CONNECTED", inputs, file.output([4, 1]), "BCQFullyConnected", weightsHiddenSize=32)


def with_mx(file):
    codes = file.tensor([1, 32], "MXFP4", quantization=file.detailed("MXQuantization", axis=-1))
    file.op("QUANTIZE", [file.input("x", random_floats(1, 32))], codes)
    file.op("DEQUANTIZE", [codes], file.output([1, 32]))


@pytest.mark.parametrize(("fill", "reason"), [(with_bcq, "order of its bits"), (with_mx, "MX tensor")])
def test_undefined_encodings_are_kept_but_not_computed(file, tmp_path, fill, reason):
    fill(file)
    source = file.save()
    assert json.loads(cli("info", source, "--json").stdout)["outputs"][0]["dtype"] == "float32"
    assert reason in refusal("run", source)
    assert reason in refusal("convert", source, tmp_path / "m.onnx")
    assert "TFLite has no" in refusal("convert", source, tmp_path / "m.tflite")
    report = json.loads(cli("convert", source, tmp_path / "m.circle", "--json").stdout)
    assert not report["verified"]
    assert reason in report["reason"]
    copy = File(tmp_path / "m.circle")
    copy.model = parsed(copy.path)
    assert copy.content() == file.content()


# ---- Where the dialects differ


def test_an_old_file_has_its_negative_code_only_in_the_byte(file):
    x = random_floats(1, 2, 4)
    file.op("RMS_NORM", [file.input("x", x), file.constant(np.ones(4, "float32"))], file.output(x.shape), "RmsNorm")
    file.model.operatorCodes[0].builtinCode = 0
    assert_same(run_engine(file.save(), file.inputs), {"y": normalised(x, -1, 0, centred=False)})


@pytest.mark.parametrize(("name", "combine"), [("MAX_POOL_2D", np.max), ("AVERAGE_POOL_2D", np.mean)])
def test_a_pool_that_changes_its_scale_is_requantised_for_tflite(file, tmp_path, name, combine):
    x = (random_floats(1, 4, 4, 2) * 127).astype("int8")
    y = file.output([1, 1, 1, 2], "INT8", quantization=file.scaled(0.15, 7))
    window = {"strideW": 1, "strideH": 1, "filterWidth": 4, "filterHeight": 4, "padding": circle.Padding.VALID}
    file.op(name, [file.input("x", x, quantization=file.scaled(0.1, -3))], y, "Pool2D", **window)
    reals = combine((x.astype(float) + 3) * 0.1, axis=(1, 2), keepdims=True)
    written = assert_everywhere(file, {"y": np.rint(reals / 0.15 + 7).astype("int8")}, steps=1)
    assert operator_names(written) == [name]
    assert "QUANTIZE" in operator_names(tmp_path / "converted.tflite")


def test_training_settings_keep_their_operators_in_place(file, tmp_path):
    x = file.input("x", random_floats(2, 3))
    file.op("NEG", [file.op("NEG", [x], file.tensor([2, 3]))], file.tensor([2, 3]))
    file.op("ABS", [x], file.output([2, 3]))
    file.model.metadata = [filled(circle.MetadataT, name="CIRCLE_TRAINING", buffer=file.buffer(b"settings"))]
    assert operator_names(convert(file.save(), tmp_path / "m.circle")) == ["NEG", "NEG", "ABS"]


# ---- Written files, in Samsung's runtime

# A case for each family of kernels, and for each form that is written otherwise for onert's sake.
RUN_BY_ONERT = [
    *("ADD broadcast", "DIV RELU6", "GELU", "SELECT_V2", "CAST to bool", "RESHAPE by a SHAPE chain", "TRANSPOSE"),
    *("CONCATENATION", "STRIDED_SLICE backwards", "PADV2", "GATHER", "MEAN", "ARG_MAX int64", "SOFTMAX", "IF", "WHILE"),
    *("FULLY_CONNECTED RELU", "BATCH_MATMUL adjoints", "CONV_2D SAME stride 3x2", "CONV_2D free", "CONV_2D dilated"),
    *("CONV_2D float16 weights", "DEPTHWISE_CONV_2D multiplier", "MAX_POOL_2D RELU", "RESIZE_BILINEAR half_pixel"),
    *("CONV_2D int8", "CONV_2D uint8", "ADD int8", "SOFTMAX uint8"),
    *("HARD_SWISH", "PRELU", "RELU_0_TO_1", "RELU_N1_TO_1", "LOCAL_RESPONSE_NORMALIZATION", "MIRROR_PAD reflect"),
    *("SPLIT", "SPLIT_V", "UNPACK", "CONV_2D grouped"),
    "BATCH_MATMUL weights",
]


@pytest.mark.parametrize("name", RUN_BY_ONERT)
def test_onert_agrees_with_litert(name, tmp_path):
    model = tflite_cases.CASES[name]
    source, inputs = model.save(tmp_path), model.input_sets()[0]
    written = convert(source, tmp_path / "m.circle")
    assert_same(run_onert(written, inputs), run_owner(source, inputs), steps=int(name in tflite_cases.QUANTISED))


def test_a_split_of_five_axes_runs_in_onert(file, tmp_path):
    x = random_floats(2, 3, 4, 2, 5)
    outputs = [file.output([2, 3, 2, 2, 5], name=name) for name in "ab"]
    file.op("SPLIT", [file.constant(np.array(2, "int32")), file.input("x", x)], outputs, "Split", numSplits=2)
    written = convert(file.save(), tmp_path / "m.circle")
    assert_same(run_onert(written, file.inputs), {"a": x[:, :, :2], "b": x[:, :, 2:]})


@pytest.mark.parametrize("name", ["GATHER batched", "FULLY_CONNECTED keeps dimensions"])
def test_options_that_onert_ignores_are_not_written(name, tmp_path):
    model = tflite_cases.CASES[name]
    source = model.save(tmp_path)
    written = convert(source, tmp_path / "m.circle")
    for operator in parsed(written).subgraphs[0].operators:
        assert not any(getattr(operator.builtinOptions, option, 0) for option in ("batchDims", "keepNumDims"))
    for inputs in model.input_sets():
        assert_same(run_engine(written, inputs), run_owner(source, inputs))


def test_an_output_that_is_used_again_survives_in_onert(file, tmp_path):
    x = random_floats(4)
    value = file.op("NEG", [file.input("x", x)], file.output([4], name="early"))
    for name in ("EXP", "NEG"):
        value = file.op(name, [value], file.tensor([4]))
    file.op("TANH", [value], file.output([4]))
    written = convert(file.save(), tmp_path / "m.circle")
    assert_same(run_onert(written, file.inputs), {"early": -x, "y": np.tanh(-np.exp(-x))})


def test_a_quantised_convolution_is_split_into_its_groups(tmp_path):
    file, scales = File(tmp_path / "source.tflite"), np.linspace(0.004, 0.008, 6)
    inputs = [
        file.input("x", (random_floats(1, 4, 4, 4) * 127).astype("int8"), quantization=file.scaled(0.01, 3)),
        file.constant((random_floats(6, 1, 1, 2) * 127).astype("int8"), quantization=file.scaled(scales)),
        file.constant(np.arange(6, dtype="int32") * 50, quantization=file.scaled(scales * 0.01)),
    ]
    y = file.output([1, 4, 4, 6], "INT8", quantization=file.scaled(0.02, -5))
    file.op("CONV_2D", inputs, y, "Conv2D", strideW=1, strideH=1)
    written = convert(file.save(), tmp_path / "m.circle")
    assert operator_names(written).count("CONV_2D") == 2
    assert_same(run_engine(written, file.inputs), run_owner(file.path, file.inputs), steps=1)


def test_a_weight_with_a_scale_for_each_row_runs_in_onert(tmp_path):
    file, codes = File(tmp_path / "source.tflite"), (random_floats(32, 64) * 127).astype("int8")
    weight = file.constant(codes, quantization=file.scaled(np.linspace(0.004, 0.008, 32)))
    inputs = [file.input("x", random_floats(2, 64)), file.op("DEQUANTIZE", [weight], file.tensor(codes.shape)), -1]
    file.op("FULLY_CONNECTED", inputs, file.output([2, 32]), "FullyConnected")
    written = convert(file.save(), tmp_path / "m.circle")
    assert tensor_kinds(written)["INT8"] == 1
    assert_same(run_onert(written, file.inputs), run_owner(file.path, file.inputs))
