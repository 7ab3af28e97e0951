"""Each operator gives what TensorFlow gives: on the engine, and through ONNX and TFLite in their owners' runtimes."""

import functools
import io
import json
import wave

import numpy as np
import pytest
import tensorflow as tf
from support import ROUTES, assert_same, cli, run_engine
from tensorflow_builder import Graph, assert_like_tensorflow, results_by, v1
from tensorflow_cases import CASES, FLOWS, IMAGE, SIGNED, VECTORS, f32, i32, op, raw, reals


@functools.cache
def graph_of(name, free=False):
    return Graph(CASES[name].function, CASES[name].arrays, free)


@pytest.mark.parametrize(
    ("name", "route"), [(name, route) for name in CASES for route in ROUTES if route not in CASES[name].without]
)
def test_operator(name, route, tmp_path):
    assert_like_tensorflow(graph_of(name), tmp_path, route, CASES[name].tolerance)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "free" not in case.without])
def test_free_sizes(name, tmp_path):
    route = "run" if "onnx" in CASES[name].without else "onnx"
    assert_like_tensorflow(graph_of(name, free=True), tmp_path, route, CASES[name].tolerance)


# ---- Operators that TensorFlow no longer builds. It still runs them in a graph of an old version.


def with_old_operators():
    def function(x):
        normalized = op("FusedBatchNorm", is_training=False, name="norm")(x, *VECTORS)[0]
        return tf.math.top_k(normalized + tf.constant(1.0, name="one"), 2, name="best")

    graph = Graph(function, [IMAGE])
    nodes = {node.name: node for node in graph.definition.node}
    norm, best = nodes["norm"], nodes["best"]
    nodes["x0"].op, nodes["one"].op, norm.op = "PlaceholderV2", "HostConst", "BatchNormWithGlobalNormalization"
    norm.input[:] = [norm.input[i] for i in (0, 3, 4, 2, 1)]
    norm.attr["variance_epsilon"].f = norm.attr["epsilon"].f
    norm.attr["scale_after_normalization"].b = True
    for name in set(norm.attr) - {"T", "variance_epsilon", "scale_after_normalization"}:
        del norm.attr[name]
    graph.definition.versions.producer = 5
    graph.graph, graph.initializer = tf.Graph(), []
    with graph.graph.as_default():
        graph.outputs = tf.import_graph_def(graph.definition, return_elements=["y0:0", "y1:0"], name="")

    best.op = "TopK"  # which has lost its kernel, so its successor is the judge
    best.input.pop()
    best.attr["k"].i = 2
    del best.attr["Tk"], best.attr["index_type"]
    return graph


def test_old_operators(tmp_path):
    assert_like_tensorflow(with_old_operators(), tmp_path, "onnx")


# ---- Variables and tables


def update_variables(x, flag):
    """Each step waits for the one before."""
    old = v1.Variable(reals(3, 4), use_resource=False)
    reference = op("RefIdentity")(op("AssignSub")(op("AssignAdd")(old, x), x * x))
    for name in ("ScatterUpdate", "ScatterAdd", "ScatterSub"):
        reference = op(name)(reference, [len(name) % 3], x[:1])
    old_result = reference * 2
    v1.disable_control_flow_v2()
    with tf.control_dependencies([old_result]):
        chosen = tf.cond(flag, lambda: v1.assign(old, x + old_result) * 2, lambda: x)
    with tf.control_dependencies([chosen]):
        looped = tf.while_loop(
            lambda i, _: i < 2, lambda i, y: (i + 1, v1.assign_add(old, y) + 0), (0, x), parallel_iterations=1
        )[1]
    v1.enable_control_flow_v2()

    new = v1.Variable(reals(3, 4), use_resource=True)
    handle = new.handle
    steps = [
        lambda name=name: op(name)(handle, x)
        for name in ("AssignAddVariableOp", "AssignSubVariableOp", "AssignAddVariableOp")
    ]
    steps += [
        lambda name=name: op(f"ResourceScatter{name}")(handle, [len(name) % 2], x[1:2])
        for name in ("Update", "Add", "Sub")
    ]
    steps += [
        lambda name=name: op(f"ResourceScatterNd{name}")(handle, [[2, len(name) % 4]], x[0, :1])
        for name in ("Update", "Add")
    ]
    steps += [lambda: op("DisableCopyOnRead")(handle)]
    last = tf.no_op()
    for step in steps:
        with tf.control_dependencies([last]):
            last = step()
    with tf.control_dependencies([last]):
        reads = [new.read_value(), new.sparse_read([2, 0]), new.gather_nd([[1, 1], [2, 3]])]
    is_set = [
        op("VarIsInitializedOp")(handle),
        op("IsVariableInitialized")(old),
        op("IsVariableInitialized")(raw.Variable(shape=[], dtype=tf.int32)),
    ]
    return [old_result, chosen, looped, *reads, tf.stack(is_set), op("VariableShape")(handle)]


def read_vocabulary(words, path="words.txt"):
    results = []
    for version in ("", "V2"):
        table = op(f"HashTable{version}", key_dtype=tf.string, value_dtype=tf.int64, shared_name=f"words{version}")()
        columns = {"key_index": 1, "value_index": 0} if version else {"key_index": -2, "value_index": -1, "offset": 3}
        v1.add_to_collection(
            v1.GraphKeys.TABLE_INITIALIZERS, op(f"InitializeTableFromTextFile{version}", **columns)(table, path)
        )
        results.append(op(f"LookupTableFind{version}")(table, words, np.int64(-1)))
    return results


def test_variables(tmp_path):
    graph = Graph(update_variables, [SIGNED, np.array(True)])
    with graph.graph.as_default(), v1.Session() as session:
        session.run(v1.global_variables_initializer())
        inputs = {name: graph.graph.get_tensor_by_name(f"{name}:0") for name in graph.inputs}
        outputs = {output.op.name: output for output in graph.outputs}
        v1.saved_model.simple_save(session, str(tmp_path / "model"), inputs, outputs)
        expected = [session.run(outputs, {inputs[name]: x for name, x in graph.inputs.items()}) for _ in range(2)]
    assert_same(run_engine(tmp_path / "model", graph.inputs, calls=2), expected[-1])


def test_vocabulary_beside_the_graph(tmp_path):
    (tmp_path / "words.txt").write_text("7\tferry\n9\tboat\n")
    graph = Graph(lambda x: read_vocabulary(x, str(tmp_path / "words.txt")), [np.array(["boat", "7\tferry", "raft"])])
    assert_like_tensorflow(graph, tmp_path, "run")


# ---- Inputs that are no placeholders of numbers


def from_dataset_and_queue():
    first = v1.data.make_one_shot_iterator(tf.data.Dataset.from_tensors(SIGNED)).get_next("next")
    queue = tf.queue.FIFOQueue(5, [tf.float32], [[4]])
    return first + queue.dequeue("one") + queue.dequeue_many(3, "many") + queue.dequeue_up_to(3, "some")


def speech_front_end():
    sound = tf.audio.decode_wav(v1.placeholder(tf.string, [], "wav"), 3, 700)
    return op("Mfcc")(op("AudioSpectrogram", window_size=400, stride=160, magnitude_squared=True)(sound[0]), sound[1])


def test_datasets_and_queues_supply_inputs(tmp_path):
    path = Graph(from_dataset_and_queue, []).save(tmp_path)
    inputs = {"next": SIGNED, "one": SIGNED[0], "many": SIGNED, "some": SIGNED}
    assert_same(run_engine(path, inputs, "--outputs", "y0"), {"y0": 3 * SIGNED + SIGNED[0]})


def test_speech_front_end_takes_a_wav_file(tmp_path):
    contents = io.BytesIO()
    with wave.open(contents, "wb") as file:
        file.setparams((2, 2, 16000, 0, "NONE", ""))
        file.writeframes((reals(650, 2) * 9000).astype("<i2").tobytes())
    (tmp_path / "word.wav").write_bytes(contents.getvalue())
    (tmp_path / "cut.wav").write_bytes(contents.getvalue()[:-9])
    graph = Graph(speech_front_end, [])
    path = graph.save(tmp_path)
    cli("run", path, "--input", tmp_path / "word.wav", "--output", tmp_path / "y.npz")
    assert_same(dict(np.load(tmp_path / "y.npz")), graph.expected({"wav": contents.getvalue()}))
    assert "the WAV file is truncated" in cli("run", path, "--input", tmp_path / "cut.wav", check=False).stderr
    assert "using seeded values" in cli("run", path).stdout
    advice = cli("convert", path, tmp_path / "speech.onnx", check=False).stderr.split()[-2:]
    assert advice[0] == "--inputs"
    cli("convert", path, tmp_path / "speech.onnx", *advice)


# ---- Draws are not TensorFlow's numbers, so they are judged by their distributions.


def draw_numbers(count, logits):
    shuffled = tf.random.shuffle(tf.range(count))
    return (
        tf.random.uniform([count]),
        tf.random.normal([count]),
        tf.random.uniform([count], -2, 3, tf.int32),
        shuffled,
        tf.random.categorical(logits, count)[0],
    )


def draw_crops(size, boxes):
    limits = {"area_range": [0.2, 0.6], "aspect_ratio_range": [0.8, 1.25]}
    return op("SampleDistortedBoundingBox", min_object_covered=0.9, **limits)(size, boxes) + op(
        "SampleDistortedBoundingBoxV2", **limits
    )(size, boxes, 0.9)


@pytest.mark.parametrize("route", ["run", "onnx"])
def test_draws(route, tmp_path):
    graph = Graph(draw_numbers, [i32(20000), np.log(f32([[1, 3, 6]]))])
    uniform, normal, whole, shuffled, classes = results_by(
        route, graph.save(tmp_path), graph.inputs, *graph.cut
    ).values()
    np.testing.assert_allclose(
        [uniform.min(), uniform.mean(), uniform.max(), normal.mean(), normal.std()], [0, 0.5, 1, 0, 1], atol=0.05
    )
    np.testing.assert_allclose(np.bincount(whole + 2) / 20000, [0.2] * 5, atol=0.02)
    np.testing.assert_allclose(np.bincount(classes) / 20000, [0.1, 0.3, 0.6], atol=0.02)
    assert sorted(shuffled) == list(range(20000)) != list(shuffled)


def test_random_crops_meet_their_limits(tmp_path):
    graph = Graph(draw_crops, [i32([100, 120, 3]), f32([[[0.3, 0.25, 0.6, 0.5]]])])
    results = list(run_engine(graph.save(tmp_path), graph.inputs, *graph.cut).values())
    for (top, left, first), (height, width, channels), corners in (results[:3], results[3:]):
        assert (first, channels) == (0, -1)
        assert 0.2 <= height * width / 12000 <= 0.6
        assert 0.79 <= width / height <= 1.26
        assert (min(top + height, 60) - max(top, 30)) * (min(left + width, 60) - max(left, 30)) >= 0.9 * 900
        np.testing.assert_allclose(
            corners.ravel(), f32([top, left, top + height, left + width]) / [100, 120, 100, 120], atol=1e-6
        )


# ---- cuDNN has no kernel here. Keras's layers are the judge, with their weights laid out as cuDNN has them.


def cudnn_graph(name, mode, parameters):
    def function(x, state):
        lengths = [i32([5, 5])] if name == "CudnnRNNV3" else []
        return op(name, rnn_mode=mode, direction="bidirectional", is_training=False)(
            x, state, state, parameters, *lengths
        )[:2]

    return Graph(function, [reals(5, 2, 3), reals(4, 2, 4)])


@pytest.mark.parametrize(("name", "mode"), [("CudnnRNN", "lstm"), ("CudnnRNNV2", "gru"), ("CudnnRNNV3", "rnn_tanh")])
def test_cudnn(name, mode, tmp_path):
    kind, order = {"lstm": ("LSTM", [0, 1, 2, 3]), "gru": ("GRU", [1, 0, 2]), "rnn_tanh": ("SimpleRNN", [0])}[mode]
    width = 4 * len(order)
    weights = [[reals(inputs, width) / 2, reals(4, width) / 2, reals(2, width)] for inputs in (3, 3, 8, 8)]
    gates = lambda matrix: matrix.T.reshape(len(order), -1)[order].ravel()  # noqa: E731
    parameters = [gates(matrix) for own in weights for matrix in own[:2]] + [
        gates(row) for own in weights for row in own[2]
    ]
    graph = cudnn_graph(name, mode, np.concatenate(parameters))

    x, states = graph.inputs["x0"].transpose(1, 0, 2), []
    for first in (0, 2):
        sequences = []
        for index, step in [(first, 1), (first + 1, -1)]:
            layer = getattr(tf.keras.layers, kind)(4, return_sequences=True)
            layer.build(x.shape)
            layer.set_weights([*weights[index][:2], weights[index][2] if mode == "gru" else weights[index][2].sum(0)])
            sequence = layer(
                x[:, ::step], initial_state=[tf.constant(graph.inputs["x1"][index])] * (1 + (mode == "lstm"))
            ).numpy()
            sequences.append(sequence[:, ::step])
            states.append(sequence[:, -1])
        x = np.concatenate(sequences, 2)
    expected = {"y0": x.transpose(1, 0, 2), "y1": np.stack(states)}
    assert_same(results_by("onnx", graph.save(tmp_path), graph.inputs, *graph.cut), expected)


def test_every_listed_operator_has_a_case():
    graphs = [graph_of(name) for name in CASES]
    graphs += [Graph(function, arrays, old=old) for function, *arrays in FLOWS.values() for old in (False, True)]
    graphs += [cudnn_graph(f"CudnnRNN{version}", "gru", reals(9)) for version in ("", "V2", "V3")]
    graphs += [
        with_old_operators(),
        Graph(update_variables, [SIGNED, np.array(True)]),
        Graph(read_vocabulary, [np.array(["a"])]),
        Graph(from_dataset_and_queue, []),
        Graph(speech_front_end, []),
        Graph(draw_numbers, [i32(1), SIGNED]),
        Graph(draw_crops, [i32([9, 9, 3]), reals(1, 1, 4)]),
    ]
    rows = json.loads(cli("ops", "--json").stdout)["operators"]
    listed = {row["name"] for row in rows if row["format"] == "tensorflow" and row["read"]}
    assert len(listed) > 400
    assert not listed.difference(*(graph.operators for graph in graphs))
