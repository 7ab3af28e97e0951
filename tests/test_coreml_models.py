"""What a .mlmodel has around its layers: features, images, labels, encodings of weights, and faults."""

import coreml_definitions as define
import coremltools as ct
import nnferry
import numpy as np
import pytest
from coreml_builder import array, drawn, feature, image, layer, layers_of, network, old_network, read, save, scores
from coreml_rules import assert_valid
from coremltools.models.neural_network import NeuralNetworkBuilder, quantization_utils
from PIL import Image
from support import assert_same, cli, convert, run_engine, run_onnxruntime
from tensors import floats

DENSE, KERNELS = drawn("w", 3, 5), drawn("w", 32, 3, 3, 4)
PRODUCT = layer("y = innerProduct x", inputChannels=5, outputChannels=3, weights=DENSE)
RELU = layer("y = activation x", ReLU={})
PIXELS = np.random.default_rng(0).integers(0, 256, (1, 3, 4, 5)).astype("float32")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "source.mlmodel"


def assert_everywhere(path, inputs, expected):
    """On the engine, in onnxruntime, and after it is written again."""
    assert_same(nnferry.load(path).run(inputs), expected)
    assert_same(run_onnxruntime(convert(path, path.with_name("written.onnx")), inputs), expected)
    target = convert(path, path.with_name("written.mlmodel"))
    assert_valid(target)
    assert_same(nnferry.load(target).run(inputs), expected)
    return target


# ---- Shapes


def test_the_rank_5_mapping_hides_its_axes(path):
    save(path, old_network([PRODUCT], [array("x", [5], "float64")], [array("y", [3], "float64")]))
    x = np.float64(drawn("x", 5))
    assert_same(nnferry.load(path).run({"x": x}), {"y": DENSE @ x}, tolerance=1e-6)


@pytest.mark.parametrize("shape", [(2, 5), (4, 2, 5), (4, 2, 5, 1, 1)])
def test_a_shape_opens_the_sequence_and_the_batch(shape, path):
    save(path, old_network([PRODUCT], [array("x", [5])], [array("y", [3])]))
    x = drawn("x", *shape)
    y = nnferry.load(path, shapes={"x": shape}).run({"x": x})["y"]
    assert_same({"y": y.reshape(-1, 3)}, {"y": x.reshape(-1, 5) @ DENSE.T})


def test_boxes_that_name_their_images_under_the_rank_5_mapping(path):
    inputs = [array("x", [3, 4, 5]), array("boxes", [5, 1, 1])]
    save(path, old_network([layer("y = cropResize x boxes", targetSize=[2, 2], spatialScale=1)], inputs, "y"))
    x, boxes = drawn("x", 1, 2, 3, 4, 5), np.float32([1, 0, 2, 1, 3]).reshape(1, 1, 5, 1, 1)
    model = nnferry.load(path, shapes={"x": x.shape, "boxes": boxes.shape})
    assert_same(model.run({"x": x, "boxes": boxes}), {"y": x[:, 1:, :, :2, 2:4]})


def test_enumerated_shapes_are_free_sizes_and_survive(path):
    choices = {"shapes": [{"shape": [2, 5]}, {"shape": [7, 5]}]}
    save(path, network([PRODUCT], [array("x", [2, 5], enumeratedShapes=choices)]))
    x = drawn("x", 7, 5)
    declared = read(assert_everywhere(path, {"x": x}, {"y": x @ DENSE.T})).description.input[0].type.multiArrayType
    assert [choice.shape for choice in declared.enumeratedShapes.shapes] == [[2, 5], [7, 5]]


def test_a_range_survives(path):
    ranges = {"sizeRanges": [{"lowerBound": 2, "upperBound": 9}, {"lowerBound": 5, "upperBound": 5}]}
    save(path, network([PRODUCT], [array("x", [3, 5], shapeRange=ranges)]))
    x = drawn("x", 7, 5)
    target = assert_everywhere(path, {"x": x}, {"y": x @ DENSE.T})
    assert read(target).description.input == read(path).description.input


@pytest.mark.parametrize(("fields", "value"), [({}, 0), ({"floatDefaultValue": 2.5}, 2.5)])
def test_an_optional_input_has_its_default(fields, value, path):
    save(path, network([layer("y = add x z")], [array("x", [3]), array("z", [3], optional=True, **fields)]))
    x = drawn("x", 3)
    for model in (
        path,
        convert(path, path.with_name("written.mlmodel")),
        convert(path, path.with_name("written.onnx")),
    ):
        assert_same(nnferry.load(model).run({"x": x}), {"y": x + value})
        assert_same(nnferry.load(model).run({"x": x, "z": x}), {"y": x + x})
    assert_valid(path.with_name("written.mlmodel"))


# ---- Images and labels


@pytest.mark.parametrize("make", [network, old_network])
@pytest.mark.parametrize(("colours", "order"), [("RGB", 1), ("BGR", -1)])
def test_a_scaler_follows_the_order_of_the_colours(make, colours, order, path):
    scaler = {"featureName": "x", "scaler": {"channelScale": 0.5, "redBias": -90, "greenBias": -60, "blueBias": -30}}
    save(path, make([RELU], [image("x", 4, 5, colours)], [array("y", [3, 4, 5])], preprocessing=[scaler]))
    expected = {"y": np.maximum(PIXELS[0] * 0.5 - np.float32([90, 60, 30])[:, None, None], 0)[::order]}
    target = assert_everywhere(path, {"x": PIXELS[:, ::order]}, expected)
    Image.fromarray(PIXELS[0].transpose(1, 2, 0).astype("uint8")).save(path.with_name("picture.png"))
    for model in (path, target):
        cli("run", model, "--input", path.with_name("picture.png"), "--output", path.with_name("y.npz"))
        assert_same(dict(np.load(path.with_name("y.npz"))), expected)


def test_an_image_whose_channels_go_last(path):
    save(path, network([layer("y = transpose x", axes=[1, 2, 0])], [image("x", 4, 5)], [array("y", [4, 5, 3])]))
    assert_everywhere(path, {"x": PIXELS}, {"y": PIXELS[0].transpose(1, 2, 0)})


def test_a_mean_image_is_subtracted_and_an_image_is_clipped(path):
    mean = drawn("mean", 1, 4, 5, low=0, high=200)
    preprocessing = [{"featureName": "x", "meanImage": {"meanImage": mean.ravel().tolist()}}]
    ports = [image("x", 4, 5, "GRAYSCALE")], [image("y", 4, 5, "GRAYSCALE")]
    save(path, old_network([layer("y = multiply x", alpha=3)], *ports, preprocessing=preprocessing))
    target = assert_everywhere(path, {"x": PIXELS[:, :1]}, {"y": np.clip((PIXELS[:, :1] - mean) * 3, 0, 255)})
    assert read(target).description.output == read(path).description.output


@pytest.mark.parametrize(("kind", "labels"), [("string", ["cat", "dog", "émeu"]), ("int64", [7, -1, 3])])
def test_a_classifier_gives_its_label_and_scores(kind, labels, path):
    fields = {f"{kind}ClassLabels": {"vector": labels}, "labelProbabilityLayerName": "p"}
    fields["description"] = {"predictedFeatureName": "label", "predictedProbabilitiesName": "scores"}
    ports = [array("x", [5])], [feature("label", kind), scores("scores", kind)]
    save(path, old_network([PRODUCT, layer("p = softmax y")], *ports, kind="neuralNetworkClassifier", **fields))
    x = drawn("x", 5)
    target = convert(path, path.with_name("written.mlmodel"))
    assert_valid(target)
    assert read(target).description.output == read(path).description.output
    assert getattr(read(target).neuralNetworkClassifier, f"{kind}ClassLabels").vector == labels
    for model in (path, target):
        outputs = nnferry.load(model).run({"x": x})
        assert outputs["label"] == labels[(DENSE @ x).argmax()]
        np.testing.assert_allclose(outputs["scores"], define.softmax(DENSE @ x, 0), rtol=1e-5)


def test_a_regressor(path):
    ports, fields = ([array("x", [5])], [array("y", [3])]), {"description": {"predictedFeatureName": "y"}}
    save(path, old_network([PRODUCT], *ports, kind="neuralNetworkRegressor", **fields))
    assert_everywhere(path, {"x": drawn("x", 5)}, {"y": DENSE @ drawn("x", 5)})


def test_metadata_survives(path):
    metadata = {"shortDescription": "Cuts", "versionString": "2.1", "author": "Us", "license": "MIT"}
    described = array("x", [5]) | {"shortDescription": "Five numbers"}
    save(path, network([RELU], [described], description={"metadata": metadata | {"userDefined": {"key": "value"}}}))
    written = read(convert(path, path.with_name("written.mlmodel"))).description
    assert (written.metadata, written.input) == (read(path).description.metadata, read(path).description.input)


# ---- Weights. Apple's tools compress them and expand them again.


def compressible():
    builder = NeuralNetworkBuilder([("x", ct.models.datatypes.Array(3, 4, 5))], [("y", ct.models.datatypes.Array(3))])
    sizes = {
        "kernel_channels": 3,
        "output_channels": 32,
        "height": 3,
        "width": 4,
        "stride_height": 1,
        "stride_width": 1,
    }
    weights = {"W": KERNELS.transpose(2, 3, 1, 0), "b": drawn("b", 32), "has_bias": True}
    builder.add_convolution("a", border_mode="valid", groups=1, input_name="x", output_name="a", **sizes, **weights)
    builder.add_inner_product("b", drawn("w", 3, 128), None, 128, 3, False, input_name="a", output_name="y")
    return builder.spec


def computed(spec, x):
    first, second = (getattr(item, item.WhichOneof("layer")) for item in spec.neuralNetwork.layers)
    kernels, bias, dense = (
        np.float64(np.frombuffer(weights.float16Value, "float16") if weights.float16Value else weights.floatValue)
        for weights in (first.weights, first.bias, second.weights)
    )
    maps = define.convolve(x[None], kernels.reshape(KERNELS.shape), (1, 1)) + bias[:, None, None]
    return dense.reshape(3, 128) @ maps.ravel()


MODES = ["_linear_quantization", "_lookup_table_quantization_linear"]
ENCODINGS = [(16, MODES[0]), *((bits, mode) for bits in range(1, 9) for mode in MODES)]


@pytest.mark.parametrize(("bits", "mode"), ENCODINGS)
def test_compressed_weights_are_read_and_kept(bits, mode, path):
    selector = quantization_utils.QuantizedLayerSelector()
    spec = quantization_utils._quantize_spec_weights(compressible(), bits, mode, selector=selector)
    ct.utils.save_spec(spec, str(path))
    expanded = read(path)
    if bits < 16:
        quantization_utils._dequantize_nn_spec(expanded.neuralNetwork)
    x = np.float64(drawn("x", 3, 4, 5))
    target = convert(path, path.with_name("written.mlmodel"))
    assert_valid(target)
    for model in (path, target):
        assert_same(nnferry.load(model).run({"x": x}), {"y": computed(expanded, x)}, tolerance=2e-5)
    kept = [item.convolution.weights for item in layers_of(target) if item.HasField("convolution")]
    assert kept == [spec.neuralNetwork.layers[0].convolution.weights]


@pytest.mark.parametrize("kind", ["innerProduct", "batchedMatmul"])
def test_dynamic_quantisation(kind, path):
    codes = np.round(DENSE * 150).astype("int8")
    ports = [("x", ct.models.datatypes.Array(2, 5))], [("y", None)]
    builder = NeuralNetworkBuilder(*ports, disable_rank5_shape_mapping=True, use_float_arraytype=True)
    coding = {"int_8_dynamic_quantize": True, "is_quantized_weight": True, "quant_scale": np.array([0.25])}
    if kind == "innerProduct":
        builder.add_inner_product("y", codes.tobytes(), None, 5, 3, False, "x", "y", **coding)
    else:
        sizes = {"weight_matrix_rows": 5, "weight_matrix_columns": 3}
        builder.add_batched_mat_mul("y", ["x"], "y", W=codes.T.tobytes(), **sizes, **coding)
    ct.utils.save_spec(builder.spec, str(path))
    x = drawn("x", 2, 5)
    assert_everywhere(path, {"x": x}, {"y": x @ np.float32(codes.T) * 0.25})


# ---- Faults


def product_with(weights):
    return [PRODUCT | {"name": "head", "innerProduct": PRODUCT["innerProduct"] | {"weights": weights}}]


def coded(bits, size, **kind):
    return {"rawValue": bytes(size), "quantization": {"numberOfBits": bits, **kind}}


LINEAR = {"linearQuantization": {"scale": [1], "bias": [0]}}
FAULTS = {
    "too few weights": (product_with(DENSE[:2]), "head"),
    "too many halves": (product_with({"float16Value": bytes(32)}), "head"),
    "no weights": (product_with({}), "head"),
    "too few codes": (product_with(coded(4, 7, **LINEAR)), "head"),
    "too many bits": (product_with(coded(9, 17, **LINEAR)), "head"),
    "two scales for three channels": (product_with(coded(8, 15, linearQuantization={"scale": [1, 2]})), "head"),
    "a short table": (product_with(coded(2, 4, lookupTableQuantization={"floatValue": [1, 2, 3]})), "head"),
    "a missing blob": ([layer("y = add x ghost")], "ghost"),
    "a missing output": ([layer("z = sin x")], "'y'"),
    "a break outside a loop": ([layer("loopBreak"), RELU], "loop"),
    "too few axes": ([layer("y = softmax x")], "softmax_y"),
    "an axis that is not there": ([layer("y = softmaxND x", axis=3)], "softmaxND_y"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named(name, path):
    layers, cause = FAULTS[name]
    save(path, network(layers, {"x": floats(5)}))
    for command in [["run", path], ["convert", path, path.with_name("written.onnx")]]:
        done = cli(*command, check=False)
        assert done.returncode == 1
        assert cause in done.stderr
    assert list(path.parent.iterdir()) == [path]


def test_no_part_of_a_file_passes_for_the_whole(path):
    content = save(path, network([PRODUCT], {"x": floats(5)})).read_bytes()
    for size in range(len(content)):
        path.write_bytes(content[:size])
        with pytest.raises(nnferry.ModelError):
            nnferry.load(path)


def test_a_file_is_known_by_its_content(tmp_path):
    path = save(tmp_path / "model.bin", network([RELU], {"x": floats(5)}))
    assert_same(run_engine(path, {"x": drawn("x", 5)}), {"y": np.maximum(drawn("x", 5), 0)})


def test_a_loop_with_too_many_ways_out_is_refused(path):
    leaving = [layer("branch x", ifBranch={"layers": [layer("loopBreak")]})] * 2000
    loop = layer("loop", bodyNetwork={"layers": [*leaving, layer("y = copy x")]}, maxLoopIterations=2)
    with pytest.raises(nnferry.ModelError, match="nested more than"):
        nnferry.load(save(path, network([loop], {"x": floats(1)})))
