"""What each mode of the quantiser becomes in Core ML, TensorFlow and Circle. The owners' packages decode the files."""

import coreml_builder
import coreml_rules
import mil_builder
import nnferry
import numpy as np
import pytest
import tensorflow as tf
from coremltools.models.neural_network import quantization_utils
from file_builder import circle, run_onert
from nnferry import Quantization
from onnx_builder import OnnxModel
from support import run_engine, run_owner
from tensors import floats, weights

rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (1, 32, 4, 4)).astype("float32")
FILTER, MATRIX = (rng.uniform(-0.1, 0.1, shape).astype("float32") for shape in [(64, 32, 3, 3), (256, 128)])
MODEL = OnnxModel(
    "c = Conv(x, w, b); r = Relu(c); f = Flatten(r); y = MatMul(f, v)",
    x=floats(*X.shape),
    w=FILTER,
    b=weights(64),
    v=MATRIX,
)
BITS = {"fp16": 16, "w8": 8, "w4": 4, "palette2": 2, "palette4": 4, "palette6": 6, "int8": 8, "uint8": 8, "int16": 8}


def quantize(folder, extension, mode, **settings):
    source, target = MODEL.save(folder), folder / f"quantised.{extension}"
    report = nnferry.convert(source, target, quantize=Quantization(mode, calibration={"x": X}, **settings))
    assert report.verified, report.reason
    filter_bits = 8 if extension == "circle" else BITS[mode]
    assert report.bytes < (filter_bits * FILTER.size + BITS[mode] * MATRIX.size) / 8 + 0.045 * report.source_bytes
    return target


def error_of(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def assert_near_source(actual, folder, mode):
    """Uniform weights in n bits are off by 2^-n of their size, and so are the activations of the integer modes."""
    allowed = (6 if "int8" in mode else 3) * 2.0 ** -min(BITS[mode], 11)
    assert error_of(actual, run_owner(folder / "source.onnx", {"x": X})["y"]) < allowed


def assert_weights(decoded, mode):
    assert len(decoded) == 2
    for weight, exact in zip(decoded, (FILTER, MATRIX.T), strict=True):
        assert error_of(weight.reshape(exact.shape), exact) < 1.2 * 2.0 ** -min(BITS[mode], 11)
        assert "palette" not in mode or len(np.unique(weight)) == 1 << BITS[mode]


@pytest.mark.parametrize("mode", ["fp16", "w8", "w4", "palette2", "palette4", "palette6"])
def test_neural_network(mode, tmp_path):
    target = quantize(tmp_path, "mlmodel", mode)
    coreml_rules.assert_valid(target)
    layers = [getattr(layer, layer.WhichOneof("layer")) for layer in coreml_builder.layers_of(target)]
    decoded = []
    for stored, exact in zip(
        [each.weights for each in layers if hasattr(each, "weights")], (FILTER, MATRIX.T), strict=True
    ):
        assert stored.quantization.HasField("lookupTableQuantization") == ("palette" in mode)
        if mode != "fp16":
            quantization_utils._dequantize_wp(stored, exact.shape)
        decoded.append(np.frombuffer(stored.float16Value, "float16") if mode == "fp16" else np.array(stored.floatValue))
    assert_weights(decoded, mode)


@pytest.mark.parametrize("mode", ["fp16", "w8", "w4", "palette2", "palette4", "palette6"])
def test_program(mode, tmp_path):
    target = quantize(tmp_path, "mlpackage", mode)
    mil_builder.assert_well_typed(target)
    stored = [each for each in mil_builder.loaded(target).functions["main"].operations if "constexpr" in each.op_type]
    assert {each.op_type == "constexpr_lut_to_dense" for each in stored} == {"palette" in mode}
    decoded = [each.materialized_val_inference() for each in stored]
    assert_weights([weight.T if weight.shape == MATRIX.shape else weight for weight in decoded], mode)


@pytest.mark.parametrize("extension", ["mlmodel", "mlpackage"])
@pytest.mark.parametrize("mode", ["int8", "uint8", "int16"])
def test_activations_in_core_ml(mode, extension, tmp_path):
    target = quantize(tmp_path, extension, mode)
    (coreml_rules.assert_valid if extension == "mlmodel" else mil_builder.assert_well_typed)(target)
    assert_near_source(run_engine(target, {"x": X})["y"], tmp_path, mode)


@pytest.mark.parametrize("extension", ["pb", "savedmodel"])
@pytest.mark.parametrize("mode", ["fp16", "w8", "int8", "uint8", "int16"])
def test_tensorflow(mode, extension, tmp_path):
    target = quantize(tmp_path, extension, mode)
    if extension == "savedmodel":
        actual = tf.saved_model.load(str(target)).signatures["serving_default"](x=tf.constant(X))["y"].numpy()
    else:
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(target.read_bytes()), name="")
            actual = session.run("y:0", {"x:0": X})
    assert_near_source(actual, tmp_path, mode)


@pytest.mark.parametrize(("mode", "settings"), [("w4", {}), ("w8", {"block_size": 32})])
def test_ggml_blocks_in_circle(mode, settings, tmp_path):
    target = quantize(tmp_path, "circle", mode, **settings)
    graph = circle.ModelT.InitFromPackedBuf(target.read_bytes()).subgraphs[0]
    (matrix,) = [tensor for tensor in graph.tensors if list(tensor.shape) == [128, 256]]
    assert matrix.type == getattr(circle.TensorType, f"GGML_Q{BITS[mode]}_0")
    assert_near_source(run_onert(target, {"x": X})["y"], tmp_path, mode)


@pytest.mark.parametrize("mode", ["w8", "uint8"])
def test_circle(mode, tmp_path):
    assert_near_source(run_onert(quantize(tmp_path, "circle", mode), {"x": X})["y"], tmp_path, mode)


@pytest.mark.parametrize(
    ("extension", "mode", "settings", "cause"),
    [
        ("onnx", "dynamic", {}, "only TFLite has"),
        ("mlpackage", "dynamic", {}, "only TFLite has"),
        ("tflite", "palette4", {}, "has no palettes"),
        ("pb", "w4", {}, "cannot store weights in 4 bits"),
        ("mlmodel", "w8", {"block_size": 32}, "no weights in blocks"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(extension, mode, settings, cause, tmp_path):
    with pytest.raises(nnferry.ModelError, match=cause):
        quantize(tmp_path, extension, mode, **settings)
