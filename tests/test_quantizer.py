"""The quantiser. The owners' runtimes run what it writes, and the float source."""

import subprocess

import nnferry
import numpy as np
import onnx
import pytest
from nnferry import Quantization
from onnx_builder import OnnxModel
from PIL import Image
from support import (
    NNFERRY,
    TFLITE_TYPE_NAMES,
    assert_well_formed,
    cli,
    interface,
    operator_counts,
    read_tflite,
    run_owner,
    tflite_operators,
)
from tensors import floats, integers, weights

IMAGE = floats(1, 16, 9, 9)
FILTER = weights(12, 16, 3, 3, low=-0.2, high=0.2)
CNN = OnnxModel(
    "c = Conv<pads=[1, 1, 1, 1]>(x, w, b); r = Relu(c); d = Conv<group=12, pads=[1, 1, 1, 1]>(r, k, b); s = Add(d, r);"
    "p = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(s); f = Flatten(p); y = Gemm<transB=1>(f, v, e)",
    x=IMAGE,
    w=FILTER,
    b=weights(12),
    k=weights(12, 1, 3, 3),
    v=weights(10, 192, low=-0.1, high=0.1),
    e=weights(10),
)


def after_conv(nodes, **operands):
    return OnnxModel("c = Conv(x, w, b);" + nodes, x=IMAGE, w=FILTER, b=weights(12), **operands)


MODELS = {
    "cnn": CNN,
    "swish": after_conv("s = Sigmoid(c); y = Mul(c, s)"),
    "hard swish": after_conv("y = HardSwish(c)"),
    "function": after_conv("y = Softplus(c)"),
    "prelu": after_conv("y = PRelu(c, s)", s=weights(12, 1, 1)),
    "concatenation": after_conv(
        "t = Tanh(c); n = Neg(c); j = Concat<axis=1>(c, t, n); y = Conv(j, v)", v=weights(4, 36, 1, 1)
    ),
    "average": after_conv("p = AveragePool<kernel_shape=[2, 2]>(c); y = GlobalMaxPool(p)"),
    "squeeze and excite": after_conv("g = GlobalAveragePool(c); s = Sigmoid(g); y = Mul(c, s)"),
    "transposed": after_conv("y = ConvTranspose<strides=[2, 2]>(c, v)", v=weights(12, 5, 2, 2)),
    "resize": after_conv('y = Resize<mode="linear">(c, "", s)', s=[1.0, 1.0, 2.0, 2.0]),
    "padded pool": after_conv(
        "n = Sub(c, k); y = MaxPool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 0, 1]>(n)", k=9.0
    ),
    "embedding": OnnxModel(
        "e = Gather(table, x); y = MatMul(e, w)",
        x=integers(1, 7, dtype="int32", low=0, high=40),
        table=weights(50, 32),
        w=weights(32, 40),
    ),
    "pixel shuffle": after_conv("y = DepthToSpace<blocksize=2>(c)"),
    "attention": after_conv(
        "t = Transpose<perm=[0, 1, 3, 2]>(c); p = MatMul(c, t); h = Mul(p, k); s = Softmax(h); y = MatMul(s, c)", k=0.2
    ),
    "leaky": after_conv("l = LeakyRelu(c); m = Mul(l, k); y = Clip(m, low, high)", k=3.0, low=0.0, high=6.0),
    "one spatial axis": OnnxModel("c = Conv(x, w); y = Relu(c)", x=floats("N", 8, 20), w=weights(6, 8, 3)),
}


def samples_for(model, count=12):
    rng = np.random.default_rng(1)
    shapes = {name: (count, *array.shape[1:]) for name, array in model.input_sets()[0].items()}
    return {
        name: rng.uniform(-1, 1, shapes[name]).astype("float32")
        if array.dtype.kind == "f"
        else rng.integers(0, 40, shapes[name], array.dtype)
        for name, array in model.input_sets()[0].items()
    }


def rows(samples):
    return [
        dict(zip(samples, (row[None] for row in values), strict=True)) for values in zip(*samples.values(), strict=True)
    ]


def owner_error(source, target, samples, output="y"):
    expected, actual = (np.stack([run_owner(path, row)[output] for row in rows(samples)]) for path in (source, target))
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def quantize(model, folder, extension, mode, **settings):
    source, target = model.save(folder), folder / f"quantised.{extension}"
    settings.setdefault("calibration", samples_for(model))
    report = nnferry.convert(source, target, quantize=Quantization(mode, **settings))
    assert report.verified, report.reason
    assert_well_formed(target)
    return source, target, report


def float_tensors(path):
    return {tensor.name.decode() for tensor in read_tflite(path).subgraphs[0].tensors if tensor.type == 0}


def layer_types(path):
    """Of the operands of each convolution and dense layer."""
    graph = read_tflite(path).subgraphs[0]
    return [
        [TFLITE_TYPE_NAMES[graph.tensors[index].type].lower() for index in node.inputs if index >= 0]
        for node, (name, _, _) in zip(graph.operators, tflite_operators(path), strict=True)
        if name in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
    ]


# ---- Integers throughout


@pytest.mark.parametrize("extension", ["tflite", "onnx"])
@pytest.mark.parametrize("mode", ["int8", "uint8"])
@pytest.mark.parametrize("name", MODELS)
def test_full_integer(name, mode, extension, tmp_path):
    """A rounding to 8 bits costs 1% or so of a bell-shaped value, and these models have a handful."""
    source, target, report = quantize(MODELS[name], tmp_path, extension, mode)
    error = owner_error(source, target, samples_for(MODELS[name]))
    assert error < 0.04
    assert report.output_losses["y"] == pytest.approx(error, rel=0.25)
    assert [port.dtype for side in interface(target) for port in side] == [
        port.dtype for side in interface(source) for port in side
    ]
    if extension == "tflite" and mode == "int8":
        assert float_tensors(target) <= {"x", "y"}
        assert not report.changes


WITHOUT_16_BIT_KERNEL = ["hard swish", "function", "prelu", "concatenation", "pixel shuffle"]


@pytest.mark.parametrize("name", MODELS)
def test_sixteen_bit_kernels(name, tmp_path):
    source, target, report = quantize(MODELS[name], tmp_path, "tflite", "int16")
    assert owner_error(source, target, samples_for(MODELS[name])) < 0.015
    assert (float_tensors(target) <= {"x", "y"}) == (not report.changes) == (name not in WITHOUT_16_BIT_KERNEL)
    assert all(types == ["int16", "int8", "int64"][: len(types)] for types in layer_types(target))


@pytest.mark.parametrize("mode", ["int8", "int16"])
def test_a_padded_pool_of_negative_numbers_keeps_them_and_their_scale(mode, tmp_path):
    model = OnnxModel("y = MaxPool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]>(x)", x=floats(1, 1, 4, 4))
    _, target, _ = quantize(model, tmp_path, "tflite", mode, input_type=mode, output_type=mode)
    graph = read_tflite(target).subgraphs[0]
    assert len({tensor.quantization.scale[0] for tensor in graph.tensors if tensor.quantization}) == 1
    assert not float_tensors(target)
    np.testing.assert_array_equal(run_owner(target, {"x": np.full((1, 1, 4, 4), -127, mode)})["y"], -127)


@pytest.mark.parametrize("extension", ["tflite", "onnx"])
def test_sixteen_bits_lose_only_what_the_weights_do(extension, tmp_path):
    source, target, _ = quantize(CNN, tmp_path, extension, "int16")
    wide = owner_error(source, target, samples_for(CNN))
    assert wide < 0.5 * owner_error(*quantize(CNN, tmp_path, extension, "int8")[:2], samples_for(CNN))


def test_a_classifier_in_uint8_still_sums_to_one(tmp_path):
    model = OnnxModel("z = Gemm(x, w, b); y = Softmax(z)", x=floats(1, 8), w=weights(8, 10), b=weights(10))
    _, target, _ = quantize(model, tmp_path, "tflite", "int8", input_type="uint8", output_type="uint8")
    graph = read_tflite(target).subgraphs[0]
    assert not float_tensors(target)
    assert graph.tensors[graph.outputs[0]].quantization.scale == [1 / 256]
    scores = run_owner(target, {"x": np.arange(0, 240, 30, "uint8")[None]})["y"]
    assert scores.dtype == "uint8"
    assert scores.sum() == pytest.approx(256, abs=5)


def test_weights_have_a_scale_for_each_channel_unless_asked(tmp_path):
    uneven = np.float32([[0.001], [0.1]]) * np.float32([[1, -0.7, 0.4, 0.2]] * 2)
    model = OnnxModel("y = Gemm<transB=1>(x, w)", x=floats(1, 4), w=uneven)
    for per_tensor, scales in [(False, [0.001 / 127, 0.1 / 127]), (True, [0.1 / 127])]:
        graph = read_tflite(quantize(model, tmp_path, "tflite", "int8", per_tensor=per_tensor)[1]).subgraphs[0]
        (weight,) = [tensor for tensor in graph.tensors if list(tensor.shape) == [2, 4]]
        np.testing.assert_allclose(weight.quantization.scale, scales, rtol=1e-6)


def test_a_large_bias_beside_tiny_weights_fits(tmp_path):
    model = OnnxModel("y = Gemm(x, w, b)", x=floats(1, 4), w=weights(4, 3, low=-1e-9, high=1e-9), b=[5.0, -3.0, 1.0])
    source, target, _ = quantize(model, tmp_path, "tflite", "int8")
    assert owner_error(source, target, samples_for(model)) < 0.01
    assert float_tensors(target) == {"x", "y"}


def test_the_bias_makes_up_for_what_rounding_takes_from_the_weights(tmp_path):
    """Every weight but the first of each row rounds to zero."""
    weight = np.full((64, 3), 0.003, "float32")
    weight[0] = 1
    model = OnnxModel("y = Gemm(x, w, b)", x=floats(1, 64), w=weight, b=[0.0, 0.1, 0.2])
    samples = {"x": np.random.default_rng(0).uniform(0.9, 1, (12, 64)).astype("float32")}
    source, target, _ = quantize(model, tmp_path, "tflite", "int8", calibration=samples)
    assert owner_error(source, target, samples) < 0.01  # without it, 14%


def test_an_outlier_is_clipped_on_request(tmp_path):
    model = OnnxModel("y = MatMul(x, w)", x=floats(1, 4000), w=weights(4000, 8))
    samples = samples_for(model, 200)
    samples["x"][-1, 0] = 30
    usual = {"x": samples["x"][:8]}
    errors = [
        owner_error(*quantize(model, tmp_path, "onnx", "int8", calibration=samples, clip_outliers=clips)[:2], usual)
        for clips in (False, True)
    ]
    assert errors[1] < 0.8 * errors[0]


@pytest.mark.parametrize("lowest", [-1, -0.01])
def test_nan_inside_the_model_is_refused(lowest, tmp_path):
    model = OnnxModel("r = Sqrt(x); y = MatMul(r, w)", x=floats(1, 200), w=weights(200, 3))
    samples = {"x": np.linspace(lowest, lowest + 0.9, 600, dtype="float32").reshape(3, 200)}
    with pytest.raises(nnferry.ModelError, match="gives NaN on the calibration samples"):
        quantize(model, tmp_path, "tflite", "int8", calibration=samples)


@pytest.mark.parametrize("mode", ["w8", "w4"])
def test_a_weight_with_a_nan_is_refused(mode, tmp_path):
    weight = np.ones((64, 32), "float32")
    weight[5, 7] = np.nan
    with pytest.raises(nnferry.ModelError, match="a weight is NaN"):
        quantize(OnnxModel("y = MatMul(x, w)", x=floats(1, 64), w=weight), tmp_path, "onnx", mode)


def test_named_nodes_stay_float(tmp_path):
    _, target, report = quantize(CNN, tmp_path, "tflite", "int8", float_nodes=["d"])
    graph = read_tflite(target).subgraphs[0]
    layers = [graph.tensors[node.inputs[1]].type for node in graph.operators if len(node.inputs) == 3]
    assert layers == [9, 0, 9]  # int8, float32, int8
    assert "stays in float" in report.changes[0]


def test_scales_in_the_model_win_and_need_no_samples(tmp_path):
    model = OnnxModel(
        "q = QuantizeLinear(x, xs, z); a = DequantizeLinear(q, xs, z); c = Conv(a, w, b); t = Relu(c);"
        "r = QuantizeLinear(t, ys, z); y = DequantizeLinear(r, ys, z)",
        x=IMAGE,
        w=FILTER,
        b=weights(12),
        xs=0.01,
        ys=0.03,
        z=np.int8(0),
    )
    _, target, _ = quantize(model, tmp_path, "tflite", "int8", calibration=None)
    assert float_tensors(target) == {"x", "y"}
    graph = read_tflite(target).subgraphs[0]
    conv = next(node for node in graph.operators if len(node.inputs) == 3)
    scales = [graph.tensors[index].quantization.scale[0] for index in (conv.inputs[0], conv.outputs[0])]
    assert scales == list(np.float32([0.01, 0.03]))


def test_an_added_mask_is_not_rounded(tmp_path):
    mask = np.triu(np.full((8, 8), -10000, "float32"), 1)
    model = OnnxModel(
        "s = MatMul(x, w); t = Add(s, mask); y = Softmax(t)", x=floats(1, 8, 8), w=weights(8, 8), mask=mask
    )
    source, target, _ = quantize(model, tmp_path, "tflite", "int8")
    assert owner_error(source, target, samples_for(model)) < 0.04


# ---- Outputs that would be wiped out

DETECTOR = OnnxModel(
    "b = MatMul(boxes, x); l = MatMul(scores, x); s = Sigmoid(l); y = Concat<axis=1>(b, s)",
    x=floats(1, 6, 32),
    boxes=weights(4, 6, low=-200, high=200),
    scores=weights(1, 6),
)


def test_scores_beside_boxes_survive(tmp_path):
    source, target, _ = quantize(DETECTOR, tmp_path, "tflite", "int8")
    for row in rows(samples_for(DETECTOR)):
        np.testing.assert_allclose(run_owner(target, row)["y"][:, 4], run_owner(source, row)["y"][:, 4], atol=0.02)


def test_they_cannot_share_an_integer_output(tmp_path):
    with pytest.raises(nnferry.ModelError, match="would wipe out its operand 1"):
        quantize(DETECTOR, tmp_path, "tflite", "int8", output_type="int8")
    assert not (tmp_path / "quantised.tflite").exists()


def test_a_channel_that_is_wiped_out_fails(tmp_path):
    model = OnnxModel("y = MatMul(x, w)", x=floats(1, 32, 2), w=np.float32([[600, 0.4], [500, 0.3]]))
    with pytest.raises(nnferry.ModelError, match="wipes out position 1 on axis 2 of the output 'y'"):
        quantize(model, tmp_path, "tflite", "int8")


def test_a_missed_peak_is_no_wipe_out(tmp_path):
    """Rounding the input takes the one number of the second column to the threshold."""
    model = OnnxModel("s = Sub(x, k); r = Relu(s); y = Min(r, k)", x=floats(1, 32, 2), k=1.0)
    x = np.zeros((1, 32, 2), "float32")
    x[0, :, 0], x[0, 0, 1] = np.linspace(0, 255, 32), 1.4
    _, target, _ = quantize(model, tmp_path, "tflite", "int8", calibration={"x": x})
    assert not run_owner(target, {"x": x})["y"][..., 1].any()


# ---- Weights alone

DENSE = OnnxModel(
    "h = MatMul(x, u); r = Relu(h); y = MatMul(r, v)", x=floats("N", 256), u=weights(256, 128), v=weights(128, 64)
)


@pytest.mark.parametrize("extension", ["tflite", "onnx"])
@pytest.mark.parametrize(
    ("mode", "settings", "bits"),
    [
        ("fp16", {}, 16),
        ("w8", {}, 8),
        ("w8", {"block_size": 64}, 8),
        ("w4", {}, 4),
        ("w4", {"block_size": -1}, 4),
    ],
)
def test_weights_alone(mode, settings, bits, extension, tmp_path):
    """Uniform weights in n bits are off by 2^-n of their size, in each of two layers."""
    source, target, report = quantize(DENSE, tmp_path, extension, mode, **settings)
    assert target.stat().st_size < (bits + 1.5) / 32 * source.stat().st_size
    assert (report.bytes, report.source_bytes) == (target.stat().st_size, source.stat().st_size)
    assert owner_error(source, target, samples_for(DENSE)) < 3 * 2.0 ** -min(bits, 11)
    assert len(report.layer_losses) == 2


@pytest.mark.parametrize(
    ("mode", "settings", "weight_type"),
    [
        ("dynamic", {}, "int8"),
        ("dynamic", {"per_tensor": True}, "int8"),
        ("w4", {}, "int4"),
        ("w8", {"block_size": 32}, "int8"),
    ],
)
def test_dense_layers_take_the_codes_themselves(mode, settings, weight_type, tmp_path):
    source, target, _ = quantize(DENSE, tmp_path, "tflite", mode, **settings)
    assert layer_types(target) == [["float32", weight_type]] * 2
    assert set(operator_counts(target)) == {"FULLY_CONNECTED"}
    assert owner_error(source, target, samples_for(DENSE)) < (0.15 if mode == "w4" else 0.015)


def test_hybrid_layers_from_half_floats(tmp_path):
    model = OnnxModel("y = Conv(x, w, b)", x=IMAGE, w=weights(400, 16, 1, 1), b=weights(400))
    source, halves, _ = quantize(model, tmp_path, "tflite", "fp16")
    assert nnferry.convert(halves, tmp_path / "hybrid.tflite", quantize=Quantization("dynamic")).verified
    assert layer_types(tmp_path / "hybrid.tflite") == [["float32", "int8", "float32"]]
    assert owner_error(source, tmp_path / "hybrid.tflite", samples_for(model)) < 0.015


def test_hybrid_convolutions(tmp_path):
    model = OnnxModel(
        "c = Conv(x, w, b); d = Conv<group=128>(c, k); y = Conv<group=2>(d, v)",
        x=IMAGE,
        w=weights(128, 16, 1, 1),
        b=weights(128),
        k=weights(128, 1, 3, 3),
        v=weights(16, 64, 1, 1),
    )
    source, target, _ = quantize(model, tmp_path, "tflite", "dynamic")
    assert [types[:2] for types in layer_types(target)] == [["float32", "int8"]] * 2 + [["float32", "float32"]]
    assert owner_error(source, target, samples_for(model)) < 0.02


@pytest.mark.parametrize("mode", ["w8", "w4", "int8"])
def test_a_shared_weight_is_stored_once(mode, tmp_path):
    model = OnnxModel("a = MatMul(x, w); b = MatMul(a, w); y = MatMul(b, w)", x=floats(1, 256), w=weights(256, 256))
    source, target, _ = quantize(model, tmp_path, "tflite", mode)
    assert target.stat().st_size < 0.3 * source.stat().st_size


def test_a_weight_beyond_float16_stays_as_it_is(tmp_path):
    model = OnnxModel("y = MatMul(x, w)", x=floats(1, 2), w=np.float32([[1e6, 1], [2, 3]]))
    source, target, _ = quantize(model, tmp_path, "tflite", "fp16")
    assert owner_error(source, target, samples_for(model)) < 1e-6


@pytest.mark.parametrize("extension", ["tflite", "onnx"])
def test_none_goes_back_to_floats(extension, tmp_path):
    source, quantised, _ = quantize(CNN, tmp_path, "tflite", "int8", input_type="int8", output_type="int8")
    target = tmp_path / f"back.{extension}"
    assert nnferry.convert(
        quantised, target, quantize=Quantization("none", input_type="float32", output_type="float32")
    ).verified
    assert not [name for name in operator_counts(target) if "quantize" in name.lower() or name.startswith("QLinear")]
    assert owner_error(source, target, samples_for(CNN)) < 0.02


# ---- Samples


def test_samples_from_files(tmp_path):
    samples = samples_for(CNN)
    expected = quantize(CNN, tmp_path, "tflite", "int8")[1].read_bytes()
    np.savez_compressed(tmp_path / "all.npz", x=samples["x"].astype("float64"))
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/README.txt").write_text("not a sample")
    for number, sample in enumerate(samples["x"]):
        np.save(tmp_path / f"folder/{number:02}.npy", sample)
    for calibration in (tmp_path / "all.npz", tmp_path / "folder", {"x": samples["x"][:, None]}):
        assert quantize(CNN, tmp_path, "tflite", "int8", calibration=calibration)[1].read_bytes() == expected


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_of_samples_is_streamed(save, tmp_path):
    model = OnnxModel("y = Add(a, b)", a=floats(1, 1 << 16), b=floats(1, 1 << 16))
    samples = {name: np.zeros((300, 1 << 16), "float32") for name in "ab"}  # 157 MB
    samples["a"][7, 5], samples["b"][-1, -1] = 2.55, 5.1
    save(tmp_path / "all.npz", **samples)
    command = [NNFERRY, "convert", model.save(tmp_path), tmp_path / "out.tflite", "--quantize", "int8"]
    with_little_memory = ["bash", "-c", 'ulimit -d 100000 -s 1000; exec "$@"', "-"]
    subprocess.run([*with_little_memory, *command, "--calibration", tmp_path / "all.npz"], check=True)
    graph = read_tflite(tmp_path / "out.tflite").subgraphs[0]
    scales = sorted(tensor.quantization.scale[0] for tensor in graph.tensors if tensor.quantization)
    assert scales == pytest.approx([0.01, 0.02, 0.02])


def test_the_command(tmp_path):
    settings = {"clip_outliers": True, "per_tensor": True, "float_nodes": ["d"], "input_type": "uint8"}
    source, expected, _ = quantize(CNN, tmp_path, "tflite", "int8", **settings)
    np.savez(tmp_path / "samples.npz", **samples_for(CNN))
    command = ["convert", source, tmp_path / "out.tflite", "--calibration", tmp_path / "samples.npz"]
    assert "no mode" in cli(*command, check=False).stderr
    options = "--quantize int8 --ranges least-error --per-tensor --keep-float d --input-type uint8"
    assert "the error of 'y' is" in cli(*command, *options.split()).stdout
    assert (tmp_path / "out.tflite").read_bytes() == expected.read_bytes()


def test_a_folder_of_pictures(tmp_path):
    model = OnnxModel("y = Conv(x, w)", x=floats(1, 3, 8, 8), w=weights(4, 3, 3, 3))
    pixels = np.random.default_rng(0).integers(0, 256, (8, 8, 3), "uint8")
    pixels[0, :2] = [[0] * 3, [255] * 3]
    Image.fromarray(pixels).save(tmp_path / "picture.PNG")
    scaling = nnferry.Picture(mean=(51, 51, 51), std=(2, 2, 2))
    graph = onnx.load(quantize(model, tmp_path, "onnx", "uint8", calibration=tmp_path, pictures=scaling)[1]).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    assert [constants[name] for name in graph.node[0].input[1:]] == [0.5, 51]


GOOD = np.ones((3, 16, 9, 9), "float32") * np.arange(9, dtype="float32")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"calibration": None}, "nothing tells the range of 'x'"),
        ({"calibration": {"image": GOOD}}, "no input called 'image'; it has 'x'"),
        (
            {"calibration": {"x": GOOD[:, :3]}},
            r"sample 0: the input 'x' is float32\[1,16,9,9\], but was given float32\[1,3,9,9\]",
        ),
        ({"calibration": {"x": GOOD.astype("uint8")}}, "was given uint8"),
        ({"calibration": {"x": GOOD * np.float32([1, 1, np.nan])[:, None, None, None]}}, "sample 2: .* NaN"),
        ({"calibration": {"x": GOOD[:0]}}, "no samples"),
        ({"calibration": {"x": 0 * GOOD}}, "every number in the samples for 'x' is the same"),
        ({"float_nodes": ["absent"]}, "no node or result called 'absent'"),
        ({"block_size": 32}, "a block size goes with"),
    ],
)
def test_bad_settings(settings, cause, tmp_path):
    with pytest.raises(nnferry.Error, match=cause):
        quantize(CNN, tmp_path, "tflite", "int8", **settings)
    assert [path.name for path in tmp_path.iterdir()] == ["source.onnx"]
