"""Whole packages: those that coremltools converts or compresses, those that nnferry writes, and broken ones."""

import json
import platform
import shutil
import struct

import coremltools as ct
import coremltools.optimize.coreml as optimize
import mil_builder
import nnferry
import numpy as np
import pytest
import tensorflow as tf
from coremltools.converters.mil import Builder as mb
from mil_builder import MODEL, WEIGHTS, assert_well_typed, operator_names, save_program
from onnx_builder import OnnxModel
from support import assert_same, cli, operator_counts, run_litert, run_onnxruntime
from tensors import floats, weights

rng = np.random.default_rng(3)


def reals(*shape):
    return rng.uniform(-1, 1, shape).astype(np.float32)


def only(outputs):
    (value,) = outputs.values()
    return {"y": value}


def written(source, target, **options):
    report = nnferry.convert(source, target, **options)
    assert report.verified, report
    return assert_well_typed(target)


# ---- Programs that coremltools converts from TensorFlow

KERNEL, DEPTHWISE, DENSE, SQUARE = reals(3, 3, 3, 8), reals(3, 3, 8, 1), reals(8, 5), reals(4, 4)


def image_network(x):
    x = tf.nn.relu6(tf.nn.conv2d(x, KERNEL, 2, "SAME") + DENSE[:, 0])
    x = tf.nn.depthwise_conv2d(x, DEPTHWISE, [1, 1, 1, 1], "SAME", dilations=[2, 2])
    x = tf.image.resize(tf.nn.avg_pool2d(x, 3, 2, "SAME"), [5, 7])
    x = tf.nn.conv2d_transpose(x, KERNEL, [1, 10, 13, 3], 2, "SAME")
    x = tf.nn.depth_to_space(tf.tile(tf.image.resize(x, [7, 15], "nearest"), [1, 1, 1, 4]), 2)
    return tf.image.crop_and_resize(x, [[0.1, 0.2, 0.8, 1.1]], [0], [3, 4])


def attention(x):
    shares = tf.nn.softmax(tf.einsum("bqf,bkf->bqk", x @ SQUARE, x) / 2)
    mean, variance = tf.nn.moments(shares @ x + x, [-1], keepdims=True)
    return tf.nn.gelu((x - mean) * tf.math.rsqrt(variance + 1e-3), approximate=True)[:, ::-2, 1:]


def recurrence(x):
    history, state = tf.TensorArray(tf.float32, size=3, element_shape=[5, 4]), tf.zeros([5, 4])
    for step in tf.range(3):
        state = tf.tanh(x[step] + state @ SQUARE)
        history = history.write(step, state)
    return history.stack()


@pytest.mark.parametrize(
    ("function", "shape", "ios"),
    [
        (image_network, (1, 9, 12, 3), 16),
        (image_network, (1, 9, 12, 3), 18),
        (attention, (2, 5, 4), 15),
        (recurrence, (3, 5, 4), 15),
    ],
)
def test_converted_from_tensorflow(function, shape, ios, tmp_path):
    concrete = tf.function(function).get_concrete_function(tf.TensorSpec(shape, name="x"))
    source = mil_builder.save_converted([concrete], tmp_path / "source.mlpackage", ios, source="tensorflow")
    inputs = {"x": reals(*shape)}
    expected = {"y": concrete(inputs["x"]).numpy()}
    assert_same(only(nnferry.load(source).run(inputs)), expected)
    written(source, tmp_path / "written.mlpackage")
    nnferry.convert(source, tmp_path / "written.tflite")
    assert_same(only(run_litert(tmp_path / "written.tflite", inputs)), expected)


# ---- Compressed weights

MATRIX = reals(64, 128)
COMPRESSIONS = {
    "constexpr_affine_dequantize": (16, optimize.linear_quantize_weights, optimize.OpLinearQuantizerConfig()),
    "constexpr_blockwise_shift_scale": (
        18,
        optimize.linear_quantize_weights,
        optimize.OpLinearQuantizerConfig(dtype="int4", granularity="per_block"),
    ),
    "constexpr_lut_to_dense": (16, optimize.palettize_weights, optimize.OpPalettizerConfig("uniform", 6)),
    "constexpr_lut_to_dense-groups": (
        18,
        optimize.palettize_weights,
        optimize.OpPalettizerConfig("uniform", 3, granularity="per_grouped_channel", group_size=16),
    ),
    "constexpr_sparse_to_dense": (16, optimize.prune_weights, optimize.OpMagnitudePrunerConfig(target_sparsity=0.8)),
}


def dense_package(path, ios=15, **options):
    return save_program(path, lambda x: mb.linear(x=x, weight=MATRIX), {"x": reals(2, 128)}, ios, **options)


@pytest.mark.parametrize("name", COMPRESSIONS)
def test_compressed_weights_stay_so(name, tmp_path):
    ios, compress, config = COMPRESSIONS[name]
    plain = ct.models.MLModel(str(dense_package(tmp_path / "plain.mlpackage", ios)), skip_model_load=True)
    compressed = compress(plain, optimize.OptimizationConfig(config))
    source, target = tmp_path / "source.mlpackage", tmp_path / "written.mlpackage"
    compressed.save(str(source))
    assert written(source, target).specificationVersion == mil_builder.read_spec(source).specificationVersion
    assert name.split("-")[0] in operator_names(target)
    assert (target / WEIGHTS).stat().st_size < (source / WEIGHTS).stat().st_size + 512

    def decoded(path):
        (operation,) = mil_builder.loaded(path).find_ops(op_type=name.split("-")[0])
        return operation.materialized_val_inference()

    np.testing.assert_array_equal(decoded(target), decoded(source))
    x = reals(2, 128)
    assert_same(only(nnferry.load(target).run({"x": x})), {"y": x @ decoded(source).T})


# ---- States, functions and classifiers


def test_state(tmp_path):
    def build(x, total):
        return mb.mul(x=mb.coreml_update_state(state=total, value=mb.add(x=mb.read_state(input=total), y=x)), y=x)

    x = np.float16([[1, -2, 0.5]])
    source = save_program(tmp_path / "source.mlpackage", build, {"x": x}, 18, states={"total": (1, 3)})
    spec = written(source, tmp_path / "written.mlpackage")
    assert [state.name for state in spec.description.state] == ["total"]
    nnferry.convert(source, tmp_path / "written.onnx")
    for path in [source, tmp_path / "written.mlpackage"]:
        model = nnferry.load(path)
        for calls in [1, 2, 3]:
            assert_same(only(model.run({"x": x})), {"y": calls * x * x})
    assert_same(only(run_onnxruntime(tmp_path / "written.onnx", {"x": x}, calls=3)), {"y": 3 * x * x})


def test_functions_share_their_weights(tmp_path):
    parts = ct.utils.MultiFunctionDescriptor()
    parts.add_function(str(dense_package(tmp_path / "a.mlpackage", 18)), "main", "plain")
    second = save_program(
        tmp_path / "b.mlpackage", lambda x: mb.relu(x=mb.linear(x=x, weight=MATRIX)), {"x": reals(128)}, 18
    )
    parts.add_function(str(second), "main", "rectified")
    parts.default_function_name = "rectified"
    source, target = tmp_path / "source.mlpackage", tmp_path / "written.mlpackage"
    ct.utils.save_multifunction(parts, str(source))
    assert written(source, target).description.defaultFunctionName == "rectified"
    assert (target / WEIGHTS).stat().st_size < 1.1 * MATRIX.nbytes
    x = reals(2, 128)
    for path in [source, target]:
        assert_same(only(nnferry.load(path).run({"x": x[0]})), {"y": (MATRIX @ x[0]).clip(0)})
        assert_same(only(nnferry.load(path, signature="plain").run({"x": x})), {"y": x @ MATRIX.T})


@pytest.mark.parametrize("labels", [["ant", "bee", "cat"], [7, 2, 5]])
def test_classifier(labels, tmp_path):
    x = np.float32([[0, 2, 1]])
    source = save_program(
        tmp_path / "source.mlpackage",
        lambda x: mb.softmax(x=x),
        {"x": x},
        classifier_config=ct.ClassifierConfig(labels),
    )
    target = tmp_path / "written.mlpackage"
    assert written(source, target).description.predictedFeatureName == "classLabel"
    assert "classify" in operator_names(target)
    for path in [source, target]:
        outputs = nnferry.load(path).run({"x": x})
        assert outputs["classLabel"] == labels[1]
        np.testing.assert_allclose(outputs["classLabel_probs"], np.exp(x[0]) / np.exp(x).sum(), rtol=1e-6)


# ---- What is written


def numbers(*values):
    return np.array(values, np.int64)


WRITTEN = {  # the specification version that it needs, and the model
    "plain": (6, OnnxModel("t = Conv(x, w); y = Relu(t)", x=floats("N", 2, "H", "W"), w=weights(3, 2, 3, 3))),
    "names": (6, OnnxModel("tensor = Relu(x); state = Neg(tensor); y = Add(state, x)", x=floats(2, 3))),
    "same_lower": (7, OnnxModel('y = MaxPool<kernel_shape=[2,2], auto_pad="SAME_LOWER">(x)', x=floats(1, 2, "H", "W"))),
    "quantised": (
        8,
        OnnxModel(
            "q = QuantizeLinear(x, s, z); t = Transpose(q); c = Concat<axis=0>(t, t); y = DequantizeLinear(c, s, z)",
            x=floats(2, 3),
            s=np.array(0.02, np.float32),
            z=np.array(9, np.uint8),
        ),
    ),
    "windows": (
        6,
        OnnxModel(
            "a = Reshape(x, s); b = Transpose<perm=[0,1,3,2,4,5]>(a); y = Reshape(b, t)",
            x=floats("N", 4, 6, 5),
            s=numbers(0, 2, 2, 2, 3, 5),
            t=numbers(-1, 6, 5),
        ),
    ),
    "shuffled": (
        6,
        OnnxModel(
            "a = Reshape(x, s); b = Transpose<perm=[5,0,3,6,1,4,2]>(a); y = Flatten<axis=3>(b)",
            x=floats(24, 24),
            s=numbers(2, 3, 2, 2, 3, 4, 2),
        ),
    ),
    "six_axes": (
        6,
        OnnxModel(
            """a = Reshape(x, s); b = Softmax<axis=2>(a); c = Concat<axis=4>(a, b); d = Slice(c, i, j, k);
            e = Gather<axis=3>(d, g); f = Expand(e, r); h = Pad(f, p); m = ReduceMean<axes=[1,4]>(h); y = Flatten(m)""",
            x=floats("N", 24, "W"),
            s=numbers(0, 2, 3, 4, 1, -1),
            i=numbers(1, 1),
            j=numbers(3, 2),
            k=numbers(2, 1),
            g=numbers(3, 0, -2),
            r=numbers(3, 1, 1, 1, 1),
            p=numbers(0, 1, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0),
        ),
    ),
    "suppression": (
        6,
        OnnxModel(
            "i = NonMaxSuppression(b, s, n, o, f); y = Cast<to=1>(i)",
            b=floats(2, 9, 4),
            s=floats(2, 3, 9),
            n=numbers(4),
            o=np.float32([0.2]),
            f=np.float32([0.1]),
        ),
    ),
    "branches": (
        6,
        OnnxModel(
            """s = ReduceSum<keepdims=0>(x); c = Greater(s, zero); y = If<
            then_branch=yes() => (float[2,3] a) { a = Neg(x) },
            else_branch=no() => (float[4,3] b) { b = Concat<axis=0>(x, x) }>(c)""",
            x=floats(2, 3),
            zero=np.array(0, np.float32),
        ),
    ),
    "scan": (
        6,
        OnnxModel(
            """last, y = Scan<num_scan_inputs=1, body=step(float[3] h, float[3] v) => (float[3] next, float[3] item)
            { next = Add(h, v) item = Tanh(next) }>(start, x)""",
            x=floats("T", 3),
            start=weights(3),
        ),
    ),
}


@pytest.mark.parametrize("name", WRITTEN)
def test_written_from_onnx(name, tmp_path):
    version, model = WRITTEN[name]
    source, target = model.save(tmp_path), tmp_path / "written.mlpackage"
    assert written(source, target).specificationVersion == version
    for inputs in model.input_sets():
        assert_same(nnferry.load(target).run(inputs), run_onnxruntime(source, inputs))


@pytest.mark.skipif(platform.system() != "Darwin", reason="only macOS has Core ML's runtime")
@pytest.mark.parametrize("name", WRITTEN)
def test_apple_runs_what_is_written(name, tmp_path):
    model = WRITTEN[name][1]
    source, target = model.save(tmp_path), tmp_path / "written.mlpackage"
    nnferry.convert(source, target)
    loaded = ct.models.MLModel(str(target), compute_units=ct.ComputeUnit.CPU_ONLY)
    for inputs in model.input_sets():
        assert_same(loaded.predict(inputs), run_onnxruntime(source, inputs), tolerance=1e-3)


def test_an_integer_layer_returns_as_one(tmp_path):
    model = OnnxModel(
        """q = QuantizeLinear(x, s, z); t = Transpose<perm=[0,3,1,2]>(q); c = QLinearConv(t, s, z, w, s, z, r, z, b);
        y = DequantizeLinear(c, r, z)""",
        x=floats(1, 6, 5, 2),
        w=rng.integers(0, 256, (3, 2, 3, 3), np.uint8),
        b=np.int32([700, -90, 4]),
        s=np.array(0.02, np.float32),
        r=np.array(0.09, np.float32),
        z=np.array(120, np.uint8),
    )
    source, target, returned = model.save(tmp_path), tmp_path / "written.mlpackage", tmp_path / "returned.onnx"
    written(source, target)
    assert operator_names(target) >= {"dequantize", "constexpr_affine_dequantize", "conv", "quantize"}
    nnferry.convert(target, returned)
    assert operator_counts(returned)["QLinearConv"] == 1
    for inputs in model.input_sets():
        assert_same(run_onnxruntime(returned, inputs), run_onnxruntime(source, inputs))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return dense_package(tmp_path_factory.mktemp("packages") / "dense.mlpackage")


@pytest.fixture
def package(original, tmp_path):
    return shutil.copytree(original, tmp_path / "dense.mlpackage")


def test_the_same_model_gives_the_same_bytes(package, tmp_path):
    first, second = tmp_path / "first.mlpackage", tmp_path / "second.mlpackage"
    for target in [first, second, second]:
        cli("convert", package, target)
    assert contents(first) == contents(second)
    assert ct.models.MLModel(str(first), skip_model_load=True).weights_dir == str((first / WEIGHTS).parent)


def test_a_folder_that_is_no_package_stays(package, tmp_path):
    target = tmp_path / "photos.mlpackage"
    target.mkdir()
    (target / "holiday.jpg").write_bytes(b"precious")
    assert cli("convert", package, target, check=False).returncode == 1
    assert list(contents(target).values()) == [b"precious"]


def test_a_package_may_hold_a_network_or_a_pipeline(tmp_path):
    arrays = [[(name, ct.models.datatypes.Array(128 if name == "x" else 64))] for name in "xy"]
    network = ct.models.neural_network.NeuralNetworkBuilder(*arrays)
    network.add_inner_product("dense", MATRIX, None, 128, 64, False, "x", "y")
    pipeline = ct.models.pipeline.Pipeline(*arrays)
    pipeline.add_model(network.spec)
    x = reals(128).astype(np.float64)
    for index, spec in enumerate([network.spec, pipeline.spec]):
        path = tmp_path / f"{index}.mlpackage"
        ct.utils.save_spec(spec, str(path))
        assert_same(nnferry.load(path).run({"x": x}), {"y": MATRIX @ x}, tolerance=1e-5)


def test_a_pipeline_of_dictionaries_is_packaged_as_it_is(tmp_path):
    spec = ct.proto.Model_pb2.Model(specificationVersion=1)
    spec.dictVectorizer.stringToIndex.vector.extend(["ant", "bee"])
    spec.description.input.add(name="counts").type.dictionaryType.stringKeyType.SetInParent()
    array = spec.description.output.add(name="y").type.multiArrayType
    array.dataType, array.shape[:] = array.DOUBLE, [2]
    (tmp_path / "source.mlmodel").write_bytes(spec.SerializeToString())
    nnferry.convert(tmp_path / "source.mlmodel", tmp_path / "written.mlpackage")
    assert ct.utils.load_spec(str(tmp_path / "written.mlpackage")) == spec


# ---- Bad input


def edit_manifest(package, path):
    manifest = json.loads((package / "Manifest.json").read_text())
    manifest["itemInfoEntries"][manifest["rootModelIdentifier"]]["path"] = path
    (package / "Manifest.json").write_text(json.dumps(manifest))


def edit_weight(package, edit):
    spec = mil_builder.read_spec(package)
    operations = spec.mlProgram.functions["main"].block_specializations["CoreML5"].operations
    edit(next(op.attributes["val"] for op in operations if op.attributes["val"].HasField("blobFileValue")))
    (package / MODEL).write_bytes(spec.SerializeToString())


def lead_outside(package):
    shutil.copy(package / MODEL, package.parent / "outside.mlmodel")
    edit_manifest(package, "../../outside.mlmodel")


def take_weights_from_outside(package):
    shutil.copy(package / WEIGHTS, package.parent / "outside.bin")
    edit_weight(package, lambda value: setattr(value.blobFileValue, "fileName", "@model_path/../../../outside.bin"))


def point_record_outside(package):
    data = bytearray((package / WEIGHTS).read_bytes())
    struct.pack_into("<Q", data, 64 + 16, 2**64 - 8)
    (package / WEIGHTS).write_bytes(data)


DAMAGE = {
    "missing weights": (lambda package: (package / WEIGHTS).unlink(), "cannot open '.*weight.bin'"),
    "missing model": (lambda package: (package / MODEL).unlink(), "cannot open '.*model.mlmodel'"),
    "manifest path": (lead_outside, "outside.mlmodel' leads out"),
    "weight path": (take_weights_from_outside, "outside.bin' leads out"),
    "offset": (
        lambda package: edit_weight(package, lambda value: setattr(value.blobFileValue, "offset", 2**40)),
        "node '.*weight.*weight.bin', the offset 1099511627776 is beyond",
    ),
    "length": (
        lambda package: edit_weight(
            package, lambda value: setattr(value.type.tensorType.dimensions[0].constant, "size", 65)
        ),
        "node '.*weight.*32768 bytes where its shape needs 33280",
    ),
    "record": (point_record_outside, "weight.bin', the weight runs past the end"),
    "no root": (lambda package: (package / "Manifest.json").write_text('{"itemInfoEntries": {}}'), "no root model"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_damage_is_named(name, package, tmp_path):
    damage, message = DAMAGE[name]
    damage(package)
    with pytest.raises(nnferry.ModelError, match=message):
        nnferry.convert(package, tmp_path / "written.mlpackage")
    assert not (tmp_path / "written.mlpackage").exists()


def test_a_manifest_may_have_a_byte_order_mark_and_crlf(package):
    manifest = package / "Manifest.json"
    manifest.write_bytes(b"\xef\xbb\xbf" + manifest.read_bytes().replace(b"\n", b"\r\n"))
    x = reals(2, 128)
    assert_same(only(nnferry.load(f"{package}/").run({"x": x})), {"y": x @ MATRIX.T})
