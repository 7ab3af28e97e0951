"""What a user declares about a model: pictures, ranges of sizes, labels and authorship."""

import nnferry
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_builder import OnnxModel
from PIL import Image
from support import assert_same, cli, run_onnxruntime, run_owner
from tensors import floats, integers, weights
from tflite_builder import TfliteModel, op

PLANAR = OnnxModel("y = Conv(x, w)", x=floats("N", 3, "H", 6), w=weights(2, 3, 3, 3))
PIXELS = np.random.default_rng(0).integers(0, 256, (1, 3, 5, 6)).astype("float32")
MEAN, STD = (120, 110, 100), (58, 57, 56)


def test_a_picture_is_scaled_inside_the_model(tmp_path):
    source, target = PLANAR.save(tmp_path), tmp_path / "out.onnx"
    assert nnferry.convert(source, target, pictures={"x": nnferry.Picture("bgr", MEAN, STD)}).verified
    scaled = (PIXELS - np.float32(MEAN)[:, None, None]) / np.float32(STD)[:, None, None]
    expected = run_onnxruntime(source, {"x": scaled})
    assert_same(run_onnxruntime(target, {"x": PIXELS}), expected)
    assert nnferry.load(target).inputs[0].picture == "bgr"

    Image.fromarray(PIXELS[0, ::-1].transpose(1, 2, 0).astype("uint8")).save(tmp_path / "picture.png")
    cli("run", target, "--input", tmp_path / "picture.png", "--output", tmp_path / "results.npz")
    assert_same(dict(np.load(tmp_path / "results.npz")), expected)


def test_a_quantised_picture_with_its_channels_last(tmp_path):
    codes = integers(1, 5, 6, 3, dtype="int8").quantised(1 / 128, 0)
    source = TfliteModel(op("y = DEQUANTIZE x"), x=codes).save(tmp_path)
    outputs = nnferry.load(source, pictures={"x": nnferry.Picture()}).run({"x": PIXELS})
    assert_same(outputs, run_owner(source, {"x": (PIXELS - 128).transpose(0, 2, 3, 1).astype("int8")}))


def test_a_picture_that_the_target_cannot_declare_is_reported(tmp_path):
    report = nnferry.convert(PLANAR.save(tmp_path), tmp_path / "out.tflite", pictures={"x": nnferry.Picture("bgr")})
    assert any("'x' takes BGR pixels" in line for line in report.changes)


def test_a_range_leaves_its_size_free(tmp_path):
    model = nnferry.load(PLANAR.save(tmp_path), shapes={"x": (1, 3, (4, 9), 6)})
    assert model.inputs[0].shape == (1, 3, "H", 6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pictures": {"x": nnferry.Picture("gray")}}, "has 3 channels"),
        ({"pictures": {"x": nnferry.Picture()}, "shapes": {"x": (2, 3, 5, 6)}}, "a batch"),
        ({"shapes": {"x": (1, 3, 5, (4, 9))}}, "axis 3 .* cannot vary"),
        ({"shapes": {"x": (1, 3, (9, 4), 6)}}, "from 9 up to 4"),
    ],
)
def test_declarations_that_do_not_fit(tmp_path, options, cause):
    with pytest.raises(nnferry.Error, match=cause):
        nnferry.load(PLANAR.save(tmp_path), **options)


def test_metadata(tmp_path):
    target = tmp_path / "out.onnx"
    nnferry.convert(PLANAR.save(tmp_path), target, labels=["cat", "dog"], author="A", license="MIT", description="D")
    written = onnx.load(target)
    properties = {entry.key: entry.value for entry in written.metadata_props}
    assert (properties["model_author"], properties["model_license"], written.doc_string) == ("A", "MIT", "D")
    assert nnferry.load(target).labels == ("cat", "dog")


def test_an_optional_input_stays_optional(tmp_path):
    model = OnnxModel("y = Add(x, b)", x=floats(2, 3), b=weights(3)).proto()
    model.graph.input.append(onnx.helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, [3]))
    model.metadata_props.add(key="nnferry.optional_input.1", value="b")
    source, target = tmp_path / "source.onnx", tmp_path / "out.onnx"
    onnx.save(model, source)
    assert nnferry.convert(source, target).verified
    x, b = np.ones((2, 3), "float32"), np.float32([1, 2, 3])
    for inputs in ({"x": x}, {"x": x, "b": b}):
        expected = {"y": onnxruntime.InferenceSession(source).run(None, inputs)[0]}
        assert_same(nnferry.load(target).run(inputs), expected)
        assert_same({"y": onnxruntime.InferenceSession(target).run(None, inputs)[0]}, expected)
    assert "the optional input 'b' is now required" in nnferry.convert(source, tmp_path / "out.tflite").changes
