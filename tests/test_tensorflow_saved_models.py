"""The container around a graph: signatures, checkpoints, assets and operator definitions."""

import itertools
import json
import random
import shutil
import struct
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import json_format, text_format
from support import assert_same, cli, convert, run_engine, run_owner
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_files import FORMATS, convert_to, run_session, run_signature
from tensors import floats, weights
from test_damaged_files import damaged

v1 = tf.compat.v1
X = floats(3, 4).draw("x")
W = weights(4, 600).draw("w")
INDEX, SHARD = "variables/variables.index", "variables/variables.data-00000-of-00001"


def refusal(*arguments):
    done = cli(*arguments, check=False)
    assert done.returncode == 1, done.stderr
    return done.stderr


def info(path, *options):
    return json.loads(cli("info", path, "--json", *options).stdout)


def save_version_1(path, build, as_text=False, **options):
    """`build` takes the placeholder, and returns the outputs by name."""
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder("float32", [None, 4], "placeholder")
        signature = v1.saved_model.predict_signature_def({"x": x}, build(x))
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(path))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": signature},
            main_op=v1.tables_initializer(),
            assets_collection=v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            **options,
        )
        builder.save(as_text)
    return path


def assert_runs_as_in_tensorflow(path, run=run_session):
    actual = run_engine(path, {"x": X})
    assert_same(actual, run(path, {"x": X}, actual))


class Dense(tf.Module):
    def __init__(self):
        self.w = tf.Variable(W, name="same")
        self.b = tf.Variable(W[0], name="same")
        self.total = tf.Variable(0.0)

    @tf.function(input_signature=[tf.TensorSpec([None, 4])])
    def predict(self, x):
        return {"y": x @ self.w + self.b}

    @tf.function(input_signature=[tf.TensorSpec([None, 4])])
    def accumulate(self, x):
        return {"total": self.total.assign_add(tf.reduce_max(x))}

    @tf.function(input_signature=[tf.TensorSpec([], tf.string)])
    def decode(self, file):
        return {"pixels": tf.io.decode_png(file)}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    module, path = Dense(), tmp_path_factory.mktemp("original") / "model"
    tf.saved_model.save(module, str(path), {"serving_default": module.predict, "accumulate": module.accumulate})
    return path


@pytest.fixture
def model(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


# ---- Variables


def test_variables_of_one_name_get_their_own_values(model):
    assert_same(run_engine(model, {"x": X}), {"y": X @ W + W[0]})


@pytest.mark.parametrize("name", ["saved_model.pb", ""])
def test_the_folder_or_its_main_file_may_be_named(model, name):
    assert info(f"{model}/{name}")["format"] == "savedmodel"


@pytest.mark.parametrize("is_resource", [False, True])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_variables_of_tensorflow_1_whole_or_in_parts(axis, is_resource, tmp_path):
    def build(x):
        partitioner = None if axis is None else v1.fixed_size_partitioner(3, axis)
        w = v1.get_variable("w", W.shape, partitioner=partitioner, use_resource=is_resource)
        return {"y": x @ w}

    assert_runs_as_in_tensorflow(save_version_1(tmp_path / "model", build))


def test_only_the_exporting_saver_says_what_a_variable_gets(tmp_path):
    def build(x):
        first, second = v1.Variable(W, name="first"), v1.Variable(2 * W, name="second")
        v1.train.Saver({"first": second, "second": first})
        return {"y": x @ first - 3 * x @ second}

    assert_runs_as_in_tensorflow(save_version_1(tmp_path / "model", build))


def test_a_variable_that_is_cut_into_several_shards(tmp_path):
    module = Dense()
    options = tf.saved_model.SaveOptions(
        experimental_sharding_callback=tf.train.experimental.MaxShardSizePolicy(max_shard_size=4000)
    )
    tf.saved_model.save(module, str(tmp_path / "model"), module.predict, options)
    assert len(list(tmp_path.glob("model/variables/*.data-*"))) > 2
    assert_same(run_engine(tmp_path / "model", {"x": X}), {"y": X @ W + W[0]})


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "float16", "float64", "str"])
def test_variables_of_other_types(dtype, tmp_path):
    values = np.array([3, 0, 20, 1]).astype(dtype)
    module = tf.Module()
    module.values = tf.Variable(values)
    pick = tf.function(lambda i: {"y": tf.gather(module.values, i)}, input_signature=[tf.TensorSpec([3], tf.int32)])
    tf.saved_model.save(module, str(tmp_path / "model"), pick)
    positions = np.array([2, 1, 0], "int32")
    assert run_engine(tmp_path / "model", {"i": positions})["y"].tolist() == values[positions].tolist()


def test_an_index_of_many_blocks(tmp_path):
    def build(x):
        for number in range(300):
            v1.Variable(float(number), name=f"{number}/{'long' * 250}")
        return {"y": x * v1.global_variables()[1] + v1.global_variables()[99]}

    path = save_version_1(tmp_path / "model", build)
    assert (path / INDEX).stat().st_size > 256 * 1024  # TensorFlow's size of a block
    assert_same(run_engine(path, {"x": X}), {"y": X + 99})


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def with_trailer(block, compression):
    remainder = 0xFFFFFFFF
    for byte in block + bytes([compression]):
        remainder ^= byte
        for _ in range(8):
            remainder = remainder >> 1 ^ 0x82F63B78 * (remainder & 1)
    checksum = remainder ^ 0xFFFFFFFF
    return block + struct.pack("<BI", compression, ((checksum >> 15 | checksum << 17) + 0xA282EAD8) % 2**32)


def snappy(content):
    """Takes turns among the three kinds of repeat."""
    packed, start, at = varint(len(content)), 0, 0

    def literal(run):
        short = bytes([len(run) - 1 << 2]) if 0 < len(run) <= 60 else b""
        return run and (short or struct.pack("<BH", 61 << 2, len(run) - 1)) + run

    while at + 9 <= len(content):
        distance = at - content.find(content[at : at + 9])
        if distance:
            near = struct.pack("<BB", 1 | 5 << 2 | distance >> 8 << 5, distance & 255)
            repeats = [near, struct.pack("<BH", 2 | 8 << 2, distance), struct.pack("<BI", 3 | 8 << 2, distance)]
            packed += literal(content[start:at]) + repeats[len(packed) % 3]
            start = at + 9
        at = max(at + 1, start)
    return packed + literal(content[start:])


def test_a_compressed_index(model):
    index = (model / INDEX).read_bytes()
    end = (index[-48] & 127 | index[-47] << 7) - 5  # of the one block of rows, before the block of metadata
    rows = with_trailer(snappy(index[:end]), 1)
    assert len(rows) < end
    handle = varint(0) + varint(len(rows) - 5)
    metadata = with_trailer(struct.pack("<II", 0, 1), 0)
    blocks = with_trailer(bytes([0, 1, len(handle), 255]) + handle + struct.pack("<II", 0, 1), 0)
    handles = varint(len(rows)) + varint(8) + varint(len(rows + metadata)) + varint(len(blocks) - 5)
    (model / INDEX).write_bytes(rows + metadata + blocks + handles.ljust(40, b"\0") + index[-8:])
    assert_runs_as_in_tensorflow(model, run_signature)


# ---- Signatures


def test_a_signature_that_assigns_has_state(model):
    assert_same(run_engine(model, {"x": X}, "--signature", "accumulate", calls=3), {"total": np.array(3 * X.max())})


def test_signatures_and_state_cross_to_another_saved_model(model):
    target, _ = convert_to(model, "savedmodel")
    assert_same(run_signature(target, {"x": X}, ["y"]), {"y": X @ W + W[0]})
    assert_same(run_signature(target, {"x": X}, ["total"], "accumulate", calls=2), {"total": np.array(2 * X.max())})


def test_a_further_signature_that_cannot_be_read_is_left_out(tmp_path):
    module = Dense()
    tf.saved_model.save(module, str(tmp_path / "model"), {"serving_default": module.predict, "decode": module.decode})
    report = json.loads(cli("convert", tmp_path / "model", tmp_path / "converted.tflite", "--json").stdout)
    assert report["verified"]
    assert any("'decode'" in change and "DecodePng" in change for change in report["changes"])


def test_a_further_signature_that_the_target_cannot_take_is_left_out(tmp_path):
    module = Dense()
    precise = tf.function(lambda x: {"y": tf.exp(x)}, input_signature=[tf.TensorSpec([3], tf.float64)])
    tf.saved_model.save(module, str(tmp_path / "model"), {"serving_default": module.predict, "precise": precise})
    report = json.loads(cli("convert", tmp_path / "model", tmp_path / "converted.tflite", "--json").stdout)
    assert report["verified"]
    assert any("'precise' is left out" in change and "float64" in change for change in report["changes"])


def test_a_further_signature_with_a_sparse_output_is_reported(tmp_path):
    def build():
        x = tf.compat.v1.placeholder(tf.float32, [2, 3], "x")
        describe = tf.compat.v1.saved_model.predict_signature_def
        return {
            "serving_default": describe({"x": x}, {"y": -x}),
            "sparse": describe({"x": x}, {"y": tf.sparse.from_dense(x)}),
        }

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        builder = tf.compat.v1.saved_model.Builder(str(tmp_path / "model"))
        builder.add_meta_graph_and_variables(session, ["serve"], build())
        builder.save()
    assert (
        "'sparse' is left out, since it has a sparse"
        in cli("convert", tmp_path / "model", tmp_path / "out.tflite").stdout
    )


def test_numbered_outputs_are_in_their_numbers_order(tmp_path):
    x = keras.Input([4], name="x")
    keras.Model(x, [x * float(number) for number in range(1, 13)]).export(str(tmp_path / "model"), verbose=False)
    outputs = run_owner(convert(tmp_path / "model", tmp_path / "converted.onnx"), {"x": X})
    assert_same(outputs, {f"output_{number}": X * (number + 1) for number in range(12)})


@pytest.mark.parametrize("format_name", FORMATS)
def test_an_input_with_a_default_stays_optional(format_name, tmp_path):
    factor = tf.constant(3.0)
    module = tf.Module()
    specs = [tf.TensorSpec([3, 4]), tf.TensorSpec([])]
    module.scale = tf.function(lambda x, factor=factor: {"y": x * factor}, input_signature=specs)
    tf.saved_model.save(module, str(tmp_path / "model"), module.scale)
    assert_same(run_engine(tmp_path / "model", {"x": X}), {"y": X * 3})
    target, _ = convert_to(tmp_path / "model", format_name)
    assert_same(run_session(target, {"x": X}, ["y"]), {"y": X * 3})
    assert_same(run_session(target, {"x": X, "factor": 2}, ["y"]), {"y": X * 2})


class Unsigned(Dense):
    @tf.function
    def __call__(self, x, scale, training=False):
        y = self.predict(x)["y"] * scale + tf.constant(W[1])
        return {"z": -y, "a": y + 1 if training else y}


def test_a_model_without_signatures_is_called_without_training(tmp_path):
    module = Unsigned()
    module.offset = tf.constant(W[2])
    module.shift = tf.function(lambda x: x + module.offset, input_signature=[tf.TensorSpec([600])])
    for training in (True, False):
        module.__call__.get_concrete_function(tf.TensorSpec([None, 4]), tf.TensorSpec([]), training)
    path = tmp_path / "model"
    tf.saved_model.save(module, str(path), signatures={})
    y = (X @ W + W[0]) * 3 + W[1]
    assert [port["name"] for port in info(path)["inputs"]] == ["x", "scale"]
    assert_same(run_engine(path, {"x": X, "scale": np.float32(3)}), {"a": y, "z": -y})
    assert_same(run_engine(path, {"x": W[3]}, "--signature", "shift"), {"output_0": W[3] + W[2]})
    assert "'accumulate'" in refusal("info", path, "--signature", "serving_default")


# ---- Assets, forms and definitions


@pytest.mark.parametrize("as_text", [False, True])
def test_a_table_is_filled_from_an_asset(as_text, tmp_path):
    (tmp_path / "words.txt").write_text("north\neast\nsouth\nwest\n")

    def build(x):
        index = tf.lookup.TextFileIndex
        file = str(tmp_path / "words.txt")
        words = tf.lookup.TextFileInitializer(file, tf.int64, index.LINE_NUMBER, tf.string, index.WHOLE_LINE)
        return {"y": v1.lookup.StaticHashTable(words, "?").lookup(tf.argmax(x, 1))}

    path = save_version_1(tmp_path / "model", build, as_text)
    (tmp_path / "words.txt").unlink()
    assert_runs_as_in_tensorflow(path)


def edit(path, change):
    saved = saved_model_pb2.SavedModel.FromString((path / "saved_model.pb").read_bytes())
    change(saved.meta_graphs[0])
    (path / "saved_model.pb").write_bytes(saved.SerializeToString())


def test_stripped_attributes_have_the_producers_defaults(tmp_path):
    def change_default(meta_graph):
        (definition,) = [op for op in meta_graph.meta_info_def.stripped_op_list.op if op.name == "LeakyRelu"]
        definition.attr[0].default_value.f = 0.5

    path = save_version_1(tmp_path / "model", lambda x: {"y": tf.nn.leaky_relu(x)}, strip_default_attrs=True)
    assert_runs_as_in_tensorflow(path)
    edit(path, change_default)
    assert_same(run_engine(path, {"x": X}), {"y": np.maximum(X, X / 2)})


@pytest.mark.parametrize(("value", "is_read"), [(7, True), (8, False)])
def test_an_attribute_from_the_future_is_dropped_only_at_its_default(value, is_read, tmp_path):
    def add_attribute(meta_graph):
        (definition,) = [op for op in meta_graph.meta_info_def.stripped_op_list.op if op.name == "Tanh"]
        definition.attr.add(name="precision", type="int").default_value.i = 7
        (node,) = [node for node in meta_graph.graph_def.node if node.op == "Tanh"]
        node.attr["precision"].i = value

    path = save_version_1(tmp_path / "model", lambda x: {"y": tf.tanh(x)})
    edit(path, add_attribute)
    if is_read:
        assert_same(run_engine(path, {"x": X}), {"y": np.tanh(X)})
    else:
        assert "precision" in refusal("convert", path, tmp_path / "converted.onnx")


def test_a_graph_def_survives_its_three_forms(tmp_path):
    function = tf.function(lambda x: tf.cond(x[0, 0] > 0, lambda: x @ W, lambda: -x @ W))
    graph = function.get_concrete_function(tf.TensorSpec([3, 4])).graph.as_graph_def()
    paths = [tmp_path / name for name in ("first.pb", "second.pbtxt", "third.json", "fourth.pb")]
    paths[0].write_bytes(graph.SerializeToString())
    for source, target in itertools.pairwise(paths):
        convert(source, target)
    assert text_format.Parse(paths[1].read_text(), v1.GraphDef()) == graph
    assert json_format.Parse(paths[2].read_text(), v1.GraphDef()) == graph
    assert v1.GraphDef.FromString(paths[3].read_bytes()) == graph


# ---- Bad input


def flip_byte(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)


def truncate(path):
    path.write_bytes(path.read_bytes()[:100])


FAULTS = {
    "a wrong checksum": (lambda model: flip_byte(model / SHARD, 5000), "the checksum of 'w/"),
    "a damaged index": (lambda model: flip_byte(model / INDEX, 20), "index is damaged"),
    "a truncated index": (lambda model: truncate(model / INDEX), "index is truncated"),
    "a truncated shard": (lambda model: truncate(model / SHARD), f"'{SHARD}' is truncated"),
    "a missing shard": (lambda model: (model / SHARD).unlink(), SHARD),
    "no variables": (lambda model: shutil.rmtree(model / "variables"), INDEX),
    "a pointer": (lambda model: (model / SHARD).write_text("version https://git-lfs.github.com/spec/v1\n"), "git lfs"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_bad_checkpoint_is_named_once(name, model, tmp_path):
    spoil, cause = FAULTS[name]
    spoil(model)
    assert refusal("convert", model, tmp_path / "converted.onnx").count(cause) == 1
    assert not (tmp_path / "converted.onnx").exists()
    assert cli("check", model, check=False).returncode == 1


def test_an_unknown_signature_lists_the_others(model):
    assert "'serving_default', 'accumulate'" in refusal("info", model, "--signature", "predict")


def test_an_unknown_output_lists_the_candidates(model):
    assert "'y'" in cli("info", model, "--outputs", "z", check=False).stderr


def test_a_variable_that_was_not_frozen(tmp_path):
    with tf.Graph().as_default() as graph:
        v1.placeholder("float32", [3, 4]) @ v1.get_variable("kernel", [4, 5])
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    message = refusal("convert", tmp_path / "graph.pb", tmp_path / "converted.onnx")
    assert "'kernel'" in message
    assert "frozen" in message or "freeze" in message


def test_a_keras_file_gets_one_line_on_how_to_export(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.keras", "w") as archive:
        archive.writestr("metadata.json", "{}")
    (tmp_path / "model.h5").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(100))
    for name in ("model.keras", "model.h5"):
        (line,) = refusal("info", tmp_path / name).splitlines()
        assert "SavedModel" in line
        assert ".export(" in line


@pytest.mark.parametrize("seed", range(60))
def test_damage_ends_in_a_result_or_a_message(seed, model, tmp_path):
    path = model / random.Random(seed).choice(["saved_model.pb"] * 5 + [INDEX])
    path.write_bytes(damaged(path.read_bytes(), seed))
    for command in [["check", model], ["convert", model, tmp_path / "converted", "--to", "savedmodel"]]:
        done = cli(*command, check=False)
        assert done.returncode in (0, 1), done.stderr
        assert "Sanitizer" not in done.stderr
