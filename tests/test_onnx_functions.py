"""Computed axes, indexing, functions and signals, in the forms that ONNX's node tests leave out."""

import numpy as np
import onnx
import pytest
from onnx_builder import OnnxModel as Model
from onnx_cases import CASES as COMMON_CASES
from support import (
    ROUTES,
    assert_route,
    assert_same,
    assert_well_formed,
    cli,
    convert,
    run_engine,
    run_onnxruntime,
    run_owner,
)
from tensors import booleans, floats, integers, weights

CUBE, FREE = floats(3, 5, 7), floats("N", 5, "T")
UNIT = floats(9, 11, low=-0.99, high=0.99)


def indices(*shape, low, high):
    return integers(*shape, dtype="int64", low=low, high=high)


def function_cases():
    for name in ["Tan", "Asin", "Acos", "Atanh"]:
        yield name, Model(f"y = {name}(x)", x=UNIT)
    for name in ["Atan", "Sinh", "Cosh", "Asinh", "Celu<alpha=0.7>", "Shrink<bias=0.3>", "ThresholdedRelu", "Hardmax"]:
        yield name, Model(f"y = {name}(x)", x=FREE)
    yield "Acosh", Model("y = Acosh(x)", x=floats(9, 11, low=1, high=50))
    yield "Hardmax opset 11", Model("y = Hardmax(x)", opset=11, x=CUBE)
    yield "Det", Model("y = Det(x)", x=floats("N", 5, 5))
    yield "MeanVarianceNormalization", Model("y = MeanVarianceNormalization<axes=[1,2]>(x)", x=FREE)
    for dtype in ["int8", "uint16", "int32", "uint32"]:
        whole = integers(5, 7, dtype=dtype, low=int(np.iinfo(dtype).min), high=int(np.iinfo(dtype).max))
        nodes = "a = BitwiseAnd(x, w); b = BitwiseOr(x, w); c = BitwiseNot(x)"
        yield f"Bitwise {dtype}", Model(nodes, opset=18, outputs="a b c", x=whole, w=whole)
    for direction in ["LEFT", "RIGHT"]:
        operands = {"x": integers(5, 7, dtype="uint32", low=0, high=2**32 - 1)}
        distances = np.arange(0, 32, 5, dtype="uint32")
        yield f"BitShift {direction}", Model(f'y = BitShift<direction="{direction}">(x, n)', n=distances, **operands)


def einsum_cases():
    for equation, shapes in {
        "bhqd,bhkd->bhqk": [("N", 2, "T", 5), ("N", 2, 3, 5)],
        "...ij,...jk": [(2, 1, 3, 4), (1, 5, 4, 6)],
        "ij,jk,kl->li": [(2, 3), (3, 4), (4, 5)],
        "iji->j": [(3, 4, 3)],
        "iij,jk->ki": [(3, 3, 4), (4, 5)],
        "ca,b": [(2, 3), (4,)],
        "ab, cb, b -> c": [(2, 3), (4, 3), (3,)],
        "abcde,abcef->abcdf": [(2, 3, 2, 4, 5), (2, 3, 2, 5, 3)],
    }.items():
        operands = {f"x{index}": floats(*shape) for index, shape in enumerate(shapes)}
        yield f"Einsum {equation}", Model(f'y = Einsum<equation="{equation}">({", ".join(operands)})', **operands)


def scatter_cases():
    repeating = indices(9, 2, low=-3, high=2).draw("i")
    for reduction in ["add", "mul", "min", "max"]:
        nodes = f'y = ScatterND<reduction="{reduction}">(x, i, u)'
        yield f"ScatterND {reduction}", Model(nodes, opset=18, x=CUBE, i=repeating, u=floats(9, 7))
    yield "ScatterND free", Model("y = ScatterND(x, i, u)", x=floats("T", 5), i=[[0, 1], [-1, 2]], u=floats(2))
    nodes = 'y = ScatterElements<axis=1, reduction="add">(x, i, u)'
    yield "ScatterElements", Model(nodes, x=CUBE, i=indices(2, 4, 6, low=-5, high=4).draw("i"), u=floats(2, 4, 6))
    yield "Scatter", Model("y = Scatter<axis=1>(x, i, u)", opset=9, x=floats(2, 5), i=[[1, 3], [4, 0]], u=floats(2, 2))


def detector(batch, boxes, threshold=0.3, call="NonMaxSuppression"):
    return Model(
        f"y = {call}(b, s, most, overlap, least)",
        b=floats(batch, boxes, 4, low=0.1, high=3),
        s=floats(batch, 3, boxes, low=0, high=1),
        most=[6],
        overlap=[threshold],
        least=[0.4],
    )


UNIQUE = {"outputs": "y first inverse counts"}
CASES = {
    **dict(function_cases()),
    **dict(einsum_cases()),
    **dict(scatter_cases()),
    "Compress": Model("y = Compress<axis=1>(x, c)", x=FREE, c=booleans(5)),
    "OneHot": Model("y = OneHot<axis=1>(i, d, v)", i=indices("N", 4, low=-7, high=7), d=6, v=[-1.0, 2.5]),
    "EyeLike": Model("y = EyeLike<k=-1>(x)", x=floats("T", "H")),
    "ReverseSequence": Model("y = ReverseSequence<time_axis=1, batch_axis=0>(x, n)", x=floats(3, "T", 2), n=[1, 4, 3]),
    "CenterCropPad": Model("y = CenterCropPad<axes=[0,2]>(x, s)", opset=18, x=floats(7, 3, 14), s=[4, 17]),
    "Unique": Model("y, first, inverse, counts = Unique(x)", x=indices("T", 3, low=-4, high=4), **UNIQUE),
    "Unique rows": Model(
        "y, first, inverse, counts = Unique<axis=0, sorted=0>(x)", x=indices(15, 2, low=0, high=2), **UNIQUE
    ),
    "NonMaxSuppression": detector(2, 30),
    "NonMaxSuppression free": detector("N", "T"),
    "NonMaxSuppression without overlap": detector(1, 30, 0.0),
    "NonMaxSuppression by centres": detector(1, 30, call="NonMaxSuppression<center_point_box=1>"),
    "STFT": Model("y = STFT<onesided=1>(x, step, w)", x=floats("N", 700, 1), step=100, w=weights(256)),
    "Window": Model("w = HannWindow(n); y = Mul(x, w)", x=floats(3, 400), n=400),
    "MelWeightMatrix": Model(
        "m = MelWeightMatrix(bands, n, rate, low, high); y = MatMul(x, m)",
        x=floats(3, 257),
        bands=160,
        n=512,
        rate=16000,
        low=20.0,
        high=7600.0,
    ),
    "Comparison of rank 5": Model("y = Greater(x, c)", x=floats("N", 3, 4, "H", "W"), c=0.1),
    "PRelu of rank 5": Model("y = PRelu(x, s)", x=floats(2, 3, 4, 5, 6), s=weights(3, 1, 5, 1)),
    "MatMul of rank 6": Model("y = MatMul(a, b)", a=floats("N", 1, 2, 1, 4, 5), b=floats(3, 1, 2, 5, "T")),
    "ConvTranspose in 3D": Model(
        "y = ConvTranspose<strides=[2,1,2], pads=[1,0,0,0,1,1]>(x, w, b)",
        x=floats(2, 3, 3, 4, 5),
        w=weights(3, 2, 3, 2, 3),
        b=weights(2),
    ),
    "MaxPool without its last window": Model(
        "p = MaxPool<kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>(x); y = Add(p, w)",
        opset=22,
        x=floats(1, 2, 5, 5),
        w=weights(1, 2, 3, 3),
    ),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnxruntime(name, route, tmp_path):
    assert_route(CASES[name].save(tmp_path), route, CASES[name].input_sets())


def run_by(route, source, inputs):
    """Without verification, for inputs that the verifier would not think of."""
    if route == "run":
        return run_engine(source, inputs)
    target = source.with_name(f"converted.{route}")
    cli("convert", source, target, "--no-verify")
    return run_owner(target, inputs)


PAIR = indices(2, low=-1, high=0)
COMPUTED_AXES = {
    "ReduceMean": Model("y = ReduceMean<keepdims=0>(x, axes)", opset=18, x=FREE, axes=PAIR),
    "ReduceMax": Model("y = ReduceMax(x, axes)", opset=18, x=FREE, axes=PAIR),
    "ReduceLogSumExp": Model("y = ReduceLogSumExp<keepdims=0>(x, axes)", opset=18, x=FREE, axes=PAIR),
    "Squeeze": Model("y = Squeeze(x, axes)", x=floats(1, "T", 1, 1), axes=PAIR),
    "Unsqueeze": Model("y = Unsqueeze(x, axes)", x=FREE, axes=PAIR),
    "Slice": Model("y = Slice(x, a, b, axes, c)", x=CUBE, axes=PAIR, a=[1, -1], b=[9, -9], c=[2, -1]),
    "Pad": Model("y = Pad(x, p, v, axes)", opset=18, x=FREE, axes=PAIR, p=[1, 2, 3, 0], v=0.5),
    "CumSum": Model("y = CumSum<reverse=1>(x, axes)", x=FREE, axes=indices(low=-2, high=-2)),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", COMPUTED_AXES)
def test_axes_that_are_inputs(name, route, tmp_path):
    source = COMPUTED_AXES[name].save(tmp_path)
    for inputs in COMPUTED_AXES[name].input_sets():
        assert_same(run_by(route, source, inputs), run_onnxruntime(source, inputs))


@pytest.mark.parametrize("route", ["run", "tflite"])
@pytest.mark.parametrize("name", ["Tan", "Asin", "Atan", "Sinh", "Asinh", "Atanh"])
def test_odd_functions_are_precise_near_zero(name, route, tmp_path):
    x = np.outer([1, -1], np.logspace(-30, -0.1, 200)).astype("float32")
    actual = run_by(route, Model(f"y = {name}(x)", x=floats(2, 200)).save(tmp_path), {"x": x})["y"]
    np.testing.assert_allclose(actual, getattr(np, name.lower())(x.astype(float)), rtol=2e-6)


@pytest.mark.parametrize("route", ["run", "tflite"])
@pytest.mark.parametrize("length", [1, 7, 64, 67, 400, 8192, "T"])
def test_fourier_transforms_agree_with_numpy(length, route, tmp_path):
    model = Model("y = DFT(x); z = DFT<inverse=1>(x)", outputs="y z", x=floats(2, length, 3, 2))
    source = model.save(tmp_path)
    for inputs in model.input_sets():
        signal = inputs["x"].astype(float) @ [1, 1j]
        spectra = {"y": np.fft.fft(signal, axis=1), "z": np.fft.ifft(signal, axis=1)}
        expected = {name: np.stack([part.real, part.imag], -1).astype("float32") for name, part in spectra.items()}
        assert_same(run_by(route, source, inputs), expected)


@pytest.mark.parametrize("route", ["run", "tflite"])
def test_running_products_agree_with_numpy(route, tmp_path):
    model = Model("y = CumProd(x, a); z = CumProd<reverse=1, exclusive=1>(x, a)", opset=26, outputs="y z", x=CUBE, a=2)
    x = model.input_sets()[0]["x"]
    later = np.stack([x[..., start + 1 :].prod(-1) for start in range(7)], -1)
    assert_same(run_by(route, model.save(tmp_path), {"x": x}), {"y": x.cumprod(-1), "z": later})


def test_a_slice_that_ends_at_zero_is_empty_in_tflite(tmp_path):
    model = Model("y = Slice(x, n, n, axes)", x=CUBE, n=[0], axes=[2])
    assert run_by("tflite", model.save(tmp_path), model.input_sets()[0])["y"].shape == (3, 5, 0)


@pytest.mark.parametrize("route", ROUTES)
def test_free_sizes_are_cropped_or_padded(route, tmp_path):
    model = Model("y = CenterCropPad<axes=[0,2]>(x, s)", opset=18, x=floats("H", 3, "W"), s=[8, 12])
    source = model.save(tmp_path)
    for inputs in model.input_sets():
        assert_same(run_by(route, source, inputs), run_onnxruntime(source, inputs))


@pytest.mark.parametrize("route", ROUTES)
def test_an_empty_bin_has_the_phase_zero(route, tmp_path):
    nodes = "s = STFT<onesided=0>(x, step, , size); real = Gather<axis=3>(s, zero); imaginary = Gather<axis=3>(s, one)"
    model = Model(nodes + "; q = Div(imaginary, real); y = Atan(q)", x=floats(1, 8, 1), step=4, size=4, zero=0, one=1)
    frames = np.float32([[0, 0, 0, 0], [1, 2, -1, 4]])
    spectrum = np.fft.fft(frames[1])
    expected = np.float32([[[0, 0, 0, 0], np.arctan(spectrum.imag / spectrum.real)]])
    assert_same(run_by(route, model.save(tmp_path), {"x": frames.reshape(1, 8, 1)}), {"y": expected})


def test_uint64_is_unsigned(tmp_path):
    a, b = np.array([2**64 - 1, 5, 2**63], "uint64"), np.array([7, 2**63 + 1, 2**63 - 1], "uint64")
    nodes = "q = Div(a, b); r = Mod(a, b); m = Max(a, b); l = Less(a, b); n = ReduceMin(b); i = ArgMax(a)"
    operand = integers(3, dtype="uint64")
    source = Model(nodes, outputs="q r m l n i", a=operand, b=operand).save(tmp_path)
    expected = [a // b, a % b, np.maximum(a, b), a < b, b.min(keepdims=True), a.argmax(keepdims=True)]
    assert_same(run_engine(source, {"a": a, "b": b}), dict(zip("qrmlni", expected, strict=True)))


def test_a_comparison_of_opset_1_lines_up_its_operands(tmp_path):
    model = Model("y = Less<broadcast=1, axis=1>(x, w)", opset=6, x=CUBE, w=floats(5))
    source, inputs = tmp_path / "source.onnx", model.input_sets()[0]
    onnx.save(model.proto(), source)
    assert_same(run_engine(source, inputs), {"y": inputs["x"] < inputs["w"][:, None]})


def test_squeeze_finds_its_axes_at_run_time(tmp_path):
    model = Model("y = Squeeze(x)", x=floats("N", 1, 5))
    source = tmp_path / "source.onnx"
    onnx.save(model.proto(), source)
    for inputs in model.input_sets():
        assert_same(run_engine(source, inputs), {"y": inputs["x"].squeeze()})


@pytest.mark.parametrize(
    "equation", ["ij", "ij,jk->il", "ij,jk->ii", "ijk,jk", "ii,jk", "i?,jk", "......,jk", "ij,jk,k"]
)
def test_a_bad_equation_is_refused(equation, tmp_path):
    model = Model('y = Einsum<equation="ij,jk">(a, b)', a=floats(2, 3), b=floats(3, 4)).proto()
    model.graph.node[0].attribute[0].s = equation.encode()
    onnx.save(model, tmp_path / "source.onnx")
    done = cli("convert", tmp_path / "source.onnx", tmp_path / "converted.tflite", check=False)
    assert done.returncode == 1
    assert "(Einsum)" in done.stderr


def test_a_sparse_constant(tmp_path):
    model = Model("c = Constant<value=float[2,3] {0,0,0,0,0,0}>(); y = Add(x, c)", x=floats(2, 3)).proto()
    parts = [onnx.numpy_helper.from_array(part) for part in (np.array([5, 7], "float32"), np.array([1, 5]))]
    sparse = onnx.helper.make_attribute("sparse_value", onnx.helper.make_sparse_tensor(*parts, [2, 3]))
    model.graph.node[0].attribute[0].CopyFrom(sparse)
    onnx.save(model, tmp_path / "source.onnx")
    outputs = run_engine(tmp_path / "source.onnx", {"x": np.ones((2, 3), "float32")})
    assert outputs["y"].tolist() == [[1, 6, 1], [1, 1, 8]]


# ---- Random draws

NOISE = Model(
    """u = RandomUniformLike<low=2.0, high=4.0>(x); v = RandomUniformLike<low=2.0, high=4.0>(x);
    n = RandomNormal<shape=[20000], mean=1.0, scale=2.0, seed=5.0>();
    m = Multinomial<sample_size=20000>(logits); d = Dropout(x, ratio, training)""",
    outputs="u v n m d",
    x=floats(20000, low=0.2, high=0.4),
    logits=np.log([[1, 3, 6]]).astype("float32"),
    ratio=0.25,
    training=True,
)


@pytest.mark.parametrize("route", ROUTES)
def test_draws_have_their_distributions(route, tmp_path):
    source, inputs = NOISE.save(tmp_path), NOISE.input_sets()[0]
    draws = run_by(route, source, inputs)
    measured = [draws["u"].min(), draws["u"].mean(), draws["u"].max(), draws["n"].mean() / 2, draws["n"].std() / 2]
    measured += [(draws["d"] == 0).mean(), draws["d"].mean(), *np.bincount(draws["m"][0]) / 20000]
    measured += [np.corrcoef(draws["u"], draws["v"])[0, 1]]
    # Each is within seven standard errors.
    np.testing.assert_allclose(measured, [2, 3, 4, 0.5, 1, 0.25, 0.3, 0.1, 0.3, 0.6, 0], atol=0.05)


@pytest.mark.parametrize("route", ["run", "tflite"])  # onnxruntime draws a one with the opposite chance
def test_bernoulli_draws_ones_with_the_given_chance(route, tmp_path):
    model = Model("y = Bernoulli(x)", x=floats(20000, low=0.2, high=0.4))
    assert run_by(route, model.save(tmp_path), model.input_sets()[0])["y"].mean() == pytest.approx(0.3, abs=0.025)


@pytest.mark.parametrize("suffix", ["onnx", "tflite"])
def test_draws_are_verified_and_stay_random(suffix, tmp_path):
    model = Model(
        "n = RandomNormalLike<scale=0.5>(x); u = RandomUniform<shape=[5]>(); y = Sum(x, n, u)", x=floats(3, 5)
    )
    target, inputs = convert(model.save(tmp_path), tmp_path / f"converted.{suffix}"), model.input_sets()[0]
    assert not np.array_equal(run_owner(target, inputs)["y"], run_owner(target, inputs, calls=2)["y"])


# ---- Every opset that can be written

OPSET_CASES = {
    name: (CASES | COMMON_CASES)[name]
    for name in [
        *["Gelu", "Mish", "HardSwish", "Celu<alpha=0.7>", "Hardmax opset 11", "Einsum ij,jk,kl->li", "CenterCropPad"],
        *["LSTM forward", "Gemm", "Conv", "ScatterND", "Scatter", "Det", "NonMaxSuppression", "Window"],
        "MaxPool without its last window",
    ]
} | {
    "AveragePool dilated": Model(
        "y = AveragePool<kernel_shape=[2,3], dilations=[2,1], pads=[1,1,0,1]>(x)", opset=19, x=floats(2, 3, 7, 8)
    ),
    "Clip float64": Model(
        "y = Clip(x, low, high)", x=floats(5, 7, dtype="float64"), low=np.float64(-1), high=np.float64(2)
    ),
    "Axes": Model(
        """a = ReduceL2<keepdims=0>(x, one); b = Unsqueeze(a, one); c, d = Split<axis=2, num_outputs=2>(b);
        e = Squeeze(c, one); f = ReduceSum(e, one); g = Softmax<axis=1>(x); h = ArgMax<select_last_index=1>(x);
        i = GreaterOrEqual(x, g); j = LayerNormalization(x, w)""",
        opset=18,
        outputs="d f g h i j",
        x=floats("N", 5, 7),
        one=[1],
        w=weights(7),
    ),
}
NEWEST_OPSET_IN_ONNXRUNTIME = 26


@pytest.mark.parametrize("opset", range(11, 28))
@pytest.mark.parametrize("name", OPSET_CASES)
def test_each_opset_is_written(name, opset, tmp_path):
    source, inputs = OPSET_CASES[name].save(tmp_path), OPSET_CASES[name].input_sets()[-1]
    target = convert(source, tmp_path / "converted.onnx", "--opset", opset)
    assert_well_formed(target)
    assert [entry.version for entry in onnx.load(target).opset_import] == [opset]
    run = run_onnxruntime if opset <= NEWEST_OPSET_IN_ONNXRUNTIME else run_engine
    assert_same(run(target, inputs), run_onnxruntime(source, inputs))


def test_an_opset_without_literal_zeros_is_refused(tmp_path):
    source = Model("y = Reshape<allowzero=1>(x, s)", x=floats(0, 3, 4), s=[3, 4, 0]).save(tmp_path)
    done = cli("convert", source, tmp_path / "converted.onnx", "--opset", 13, check=False)
    assert done.returncode == 1
    assert "newer opset" in done.stderr


@pytest.mark.parametrize("route", ["run", "tflite"])
def test_suppression_may_find_nothing(route, tmp_path):
    model = CASES["NonMaxSuppression"]
    inputs = model.input_sets()[0] | {"s": np.zeros((2, 3, 30), "float32")}
    assert run_by(route, model.save(tmp_path), inputs)["y"].shape == (0, 3)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
@pytest.mark.parametrize("amounts", [[1, 2, 0, 3], [-1, 2, 0, -2]])
def test_computed_padding_reaches_tflite(mode, amounts, tmp_path):
    model = Model(f'y = Pad<mode="{mode}">(x, p)', opset=19, x=floats(5, 7), p=indices(4, low=0, high=2))
    source, inputs = model.save(tmp_path), model.input_sets()[0] | {"p": np.array(amounts)}
    assert_same(run_by("tflite", source, inputs), run_onnxruntime(source, inputs))
