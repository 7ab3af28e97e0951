"""Graphs as a whole: control flow, functions, variables, the choice of inputs and outputs, and bad files."""

import json

import numpy as np
import onnx
import pytest
import tensorflow as tf
from google.protobuf import text_format
from support import ROUTES, assert_same, cli, interface, operator_counts, run_engine, run_owner
from tensorflow_builder import Graph, assert_like_tensorflow, convert_to, results_by, v1
from tensorflow_cases import FILTER, FLOWS, IMAGE, SIGNED, f32, i32, nested_loops, op, reals, uneven_items

BOTH_KINDS = pytest.mark.parametrize("old", [False, True], ids=["functions", "frames"])


def describe(path, *options):
    return json.loads(cli("info", path, "--json", *options).stdout)


def names(ports):
    return [port["name"] for port in ports]


def refusal(*arguments):
    done = cli(*arguments, check=False)
    assert done.returncode == 1, done.stderr
    return done.stderr


# ---- Control flow


@BOTH_KINDS
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", FLOWS)
def test_control_flow(name, route, old, tmp_path):
    function, *arrays = FLOWS[name]
    assert_like_tensorflow(Graph(function, arrays, old=old), tmp_path, route)


@BOTH_KINDS
@pytest.mark.parametrize("name", FLOWS)
def test_control_flow_on_free_sizes(name, old, tmp_path):
    function, *arrays = FLOWS[name]
    assert_like_tensorflow(Graph(function, arrays, free=True, old=old), tmp_path, "onnx")


@BOTH_KINDS
def test_constant_condition_leaves_the_other_branch_unread(old, tmp_path):
    def function(x):
        return tf.cond(v1.placeholder_with_default(False, []), lambda: tf.math.lgamma(x), lambda: tf.tanh(x))

    graph = Graph(function, [SIGNED], old=old)
    assert operator_counts(convert_to(graph.save(tmp_path), "onnx", *graph.cut)) == {"Tanh": 1}


# ---- Recurrent cells as TensorFlow 1 spelled them, with one matrix for the input and the state


def dense(weights, *parts):
    return tf.nn.bias_add(tf.matmul(tf.concat(parts, 1), weights[1:]), weights[0])


def old_lstm_cell(weights):
    def step(x, state):
        admit, candidate, forget, show = tf.split(dense(weights, x, state[0]), 4, 1)
        cell = state[1] * tf.sigmoid(forget + 1.0) + tf.sigmoid(admit) * tf.tanh(candidate)
        return [tf.tanh(cell) * tf.sigmoid(show), cell]

    return step


def old_gru_cell(weights, activation=tf.tanh):
    def step(x, state):
        reset, update = tf.split(tf.sigmoid(dense(weights[:, :8], x, state[0])), 2, 1)
        return [update * state[0] + (1 - update) * activation(dense(weights[:, 8:12], x, reset * state[0]))]

    return step


def two_layers(first, second):
    def function(x):
        steps = tf.shape(x)[0]
        items = tf.TensorArray(tf.float32, steps).unstack(x)
        blank = tf.zeros([tf.shape(x)[1], 4])

        def body(time, outputs, lower, upper):
            lower = first(items.read(time), lower)
            upper = second(lower[0], upper)
            return time + 1, outputs.write(time, upper[0]), lower, upper

        start = (0, tf.TensorArray(tf.float32, steps), [blank + 0.5, blank], [blank])
        _, outputs, lower, _ = tf.while_loop(
            lambda time, *_: time < tf.minimum(steps, tf.maximum(1, steps)), body, start
        )
        return outputs.stack(), lower[1]

    return function


@BOTH_KINDS
@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize(("activation", "expected"), [(tf.tanh, (1, 1, 0)), (tf.nn.relu, (0, 0, 1))])
def test_cells_become_single_operators(activation, expected, free, old, tmp_path):
    function = two_layers(old_lstm_cell(reals(8, 16)), old_gru_cell(reals(9, 16), activation))
    graph = Graph(function, [reals(5, 2, 3)], old=old)
    if free:
        graph = Graph(lambda x: function(tf.ensure_shape(x, [None, None, 3])), [reals(5, 2, 3)], free=True, old=old)
    assert_like_tensorflow(graph, tmp_path, "onnx")
    counts = operator_counts(tmp_path / "converted.onnx")
    assert (counts["LSTM"], counts["GRU"], counts["Loop"]) == expected


@pytest.mark.parametrize("free", [False, True])
def test_dilation_becomes_one_convolution(free, tmp_path):
    def function(x, line):
        wide = tf.nn.atrous_conv2d(tf.ensure_shape(x, [None, None, None, 4]), FILTER, 2, "SAME")
        return wide, tf.nn.convolution(
            tf.ensure_shape(line, [None, None, 4]), FILTER[:, 0], padding="VALID", dilations=[3]
        )

    graph = Graph(function, [IMAGE, reals(2, 11, 4)], free)
    assert "SpaceToBatchND" in graph.operators
    assert_like_tensorflow(graph, tmp_path, "onnx")
    convolutions = [node for node in onnx.load(tmp_path / "converted.onnx").graph.node if node.op_type == "Conv"]
    assert sorted(list(onnx.helper.get_node_attr_value(node, "dilations")) for node in convolutions) == [[1, 3], [2, 2]]
    assert not {"Pad", "Slice"} & set(operator_counts(tmp_path / "converted.onnx"))


def by_moments(x, scale, shift):
    return tf.nn.batch_normalization(x, *tf.nn.moments(x, [-1], keepdims=True), shift, scale, 1e-3)


def by_raw_moments(x, scale, shift):
    mean = tf.reduce_mean(x, -1, True)
    factor = tf.math.rsqrt(tf.maximum(tf.reduce_mean(tf.square(x), -1, True) - tf.square(mean), 0) + 1e-3) * scale
    return x * factor + (-mean * factor + shift)


def by_other_moments(x, scale, shift):
    return tf.nn.batch_normalization(x, *tf.nn.moments(x * x, [-1], keepdims=True), shift, scale, 1e-3)


@pytest.mark.parametrize(("function", "count"), [(by_moments, 1), (by_raw_moments, 1), (by_other_moments, 0)])
def test_layer_normalization_is_found(function, count, tmp_path):
    assert_like_tensorflow(Graph(lambda x: function(x, reals(4), reals(4)), [reals(2, 3, 4)]), tmp_path, "onnx")
    counts = operator_counts(tmp_path / "converted.onnx")
    assert counts["LayerNormalization"] == count
    assert not count or counts.total() == 1


def test_fake_quant_ranges_give_an_integer_layer(tmp_path):
    def function(x):
        rounded = tf.quantization.fake_quant_with_min_max_args
        weights = rounded(FILTER, -2, 2, narrow_range=True)
        return rounded(tf.nn.conv2d(rounded(x, -2, 2), weights, 1, "VALID"), -20, 20)

    graph = Graph(function, [IMAGE])
    target = convert_to(graph.save(tmp_path), "tflite", "--quantize", "int8")
    assert operator_counts(target) == {"QUANTIZE": 1, "CONV_2D": 1, "DEQUANTIZE": 1}
    one_step = 40 / 255
    np.testing.assert_allclose(run_owner(target, graph.inputs)["y0"], graph.expected()["y0"], atol=one_step * 1.001)


# ---- Known traps


@pytest.mark.parametrize("route", ROUTES)
def test_integer_division_rounds_down(route, tmp_path):
    graph = Graph(lambda x: x // 3, [i32([-3, -7, -10])])
    assert results_by(route, graph.save(tmp_path), graph.inputs)["y0"].tolist() == [-1, -3, -4]


@pytest.mark.parametrize("route", ROUTES)
def test_batch_norm_in_training_uses_the_batch(route, tmp_path):
    graph = Graph(
        lambda x: op("FusedBatchNormV3", is_training=True)(x, [1.0], [0.0], [], [])[0],
        [f32([1, 3]).reshape(1, 1, 2, 1)],
    )
    np.testing.assert_allclose(results_by(route, graph.save(tmp_path), graph.inputs)["y0"].ravel(), [-1, 1], atol=1e-4)


def test_pinning_the_batch_folds_shape_arithmetic(tmp_path):
    graph = Graph(
        lambda x: tf.nn.softmax(tf.reshape(x, tf.stack([tf.shape(x)[0], 48]))), [reals(2, 4, 4, 3)], free=True
    )
    target = convert_to(graph.save(tmp_path), "tflite", "--shape", "x0=2,4,4,3")
    assert operator_counts(target) == {"RESHAPE": 1, "SOFTMAX": 1}
    assert interface(target)[1][0].shape == [2, 48]


# ---- Variables


class Counter(tf.Module):
    def __init__(self):
        self.total, self.calls = tf.Variable(reals(3, 4)), tf.Variable(0)
        self.weight = tf.Variable(reals(4))

    @tf.function(input_signature=[tf.TensorSpec([3, 4])])
    def __call__(self, x):
        self.calls.assign_add(1)
        for _ in tf.range(self.calls):
            self.total.assign_sub(x * self.weight)
        if self.calls > 1:
            self.total.scatter_update(tf.IndexedSlices(x[:1], [2]))
        self.total.scatter_nd_add([[0, 1]], [5.0])
        return {"y": self.total + self.total.sparse_read(1)}


@pytest.mark.parametrize("route", ROUTES)
def test_assigned_variables_are_state(route, tmp_path):
    module = Counter()
    tf.saved_model.save(module, tmp_path / "model", module.__call__)
    expected = [module(SIGNED) for _ in range(3)][-1]
    assert len(describe(tmp_path / "model")["states"]) == 2
    assert_same(results_by(route, tmp_path / "model", {"x": SIGNED}, calls=3), {"y": expected["y"].numpy()})


def test_table_from_an_asset(tmp_path):
    (tmp_path / "words.txt").write_bytes(b"ferry\r\nboat\r\nship")
    module = tf.Module()
    source = tf.lookup.TextFileInitializer(str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1)
    module.table = tf.lookup.StaticHashTable(source, -1)
    find = tf.function(lambda x: {"y": module.table.lookup(x)}, input_signature=[tf.TensorSpec([None], tf.string)])
    tf.saved_model.save(module, tmp_path / "model", find)
    words = np.array(["ship", "raft", "ferry"])
    assert_same(run_engine(tmp_path / "model", {"x": words}), {"y": find(words)["y"].numpy()})


# ---- Inputs and outputs


def with_training_parts(x):
    labels = v1.placeholder(tf.float32, [3, 4], "labels")
    v1.summary.scalar("loss", tf.reduce_mean(labels * x))
    v1.train.Saver([v1.Variable(1.0)])
    return tf.math.top_k(x, 2).values, tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y * y), (0, x))[1]


def test_inputs_and_outputs_are_inferred(tmp_path):
    graph = Graph(with_training_parts, [SIGNED], old=True)
    text = tmp_path / "model.pbtxt"
    text.write_text(text_format.MessageToString(graph.definition))
    for path in (graph.save(tmp_path), text):
        assert names(describe(path)["inputs"]) == ["x0"]
        assert_same(run_engine(path, graph.inputs), graph.expected())


def test_a_branch_may_end_the_graph(tmp_path):
    graph = Graph(lambda x: tf.cond(x[0, 0] > 0, lambda: x, lambda: -x), [SIGNED], old=True)
    graph.definition.node.remove(next(node for node in graph.definition.node if node.name == "y0"))
    assert names(describe(graph.save(tmp_path))["outputs"]) == ["cond/Merge"]


def test_cutting_leaves_unreadable_nodes_out(tmp_path):
    def function(x):
        middle = tf.identity(tf.math.lgamma(x), "middle")
        return tf.math.digamma(tf.split(middle * 2, 2, 1, name="halves")[1])

    path = Graph(function, [SIGNED]).save(tmp_path)
    assert "'Lgamma' (Lgamma): the operator is not supported" in refusal("convert", path, tmp_path / "a.onnx")
    cut = ["--inputs", "middle:0", "--outputs", "halves:1", "--shape", "middle:0=3,4"]
    assert_same(results_by("onnx", path, {"middle:0": SIGNED}, *cut), {"halves:1": SIGNED[:, 2:] * 2})


def test_an_inner_tensor_keeps_its_shape_as_an_input(tmp_path):
    path = Graph(lambda x: tf.tanh(tf.transpose(x, name="turned")), [SIGNED]).save(tmp_path)
    assert describe(path, "--inputs", "turned")["inputs"][0]["shape"] == [4, 3]


def test_ranks_follow_from_uses(tmp_path):
    def function():
        images, rate = v1.placeholder(tf.float32, None, "images"), v1.placeholder(tf.float32, None, "rate")
        return tf.nn.dropout(tf.nn.conv2d(images, FILTER, 1, "SAME"), rate)

    ports = describe(Graph(function, []).save(tmp_path))["inputs"]
    assert [len(port["shape"]) for port in ports] == [4, 0]
    transposed = Graph(lambda: tf.transpose(v1.placeholder(tf.float32, None, "frames"), [1, 0, 2]), [])
    assert len(describe(transposed.save(tmp_path))["inputs"][0]["shape"]) == 3


# ---- Bad input


@pytest.mark.parametrize("use_resource", [False, True])
def test_unfrozen_variable(use_resource, tmp_path):
    graph = Graph(lambda x: x * v1.Variable(2.0, name="gain", use_resource=use_resource), [SIGNED])
    message = refusal("convert", graph.save(tmp_path), tmp_path / "a.onnx", *graph.cut)
    assert "the variable 'gain' has no value: the graph is not frozen" in message


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--outputs", "result"], "no tensor called 'result'; the candidates are 'y0'"),
        (["--outputs", "Tan"], "the candidates are 'Tanh'"),
        (["--outputs", "Tanh:1"], "has no output 1"),
        (["--inputs", "image"], "the candidates are 'x0', 'x1'"),
        (["--inputs", "x0"], "node 'x1' (Placeholder): it is needed, but is not among the inputs"),
    ],
)
def test_wrong_names(options, expected, tmp_path):
    path = Graph(lambda a, b: tf.tanh(a + b), [SIGNED, SIGNED]).save(tmp_path)
    assert expected in refusal("convert", path, tmp_path / "a.onnx", *options)


INPUT = 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }\n'
CALL = 'op: "f" input: "x"'
RECURSION = f"""library {{ function {{
  signature {{ name: "f" input_arg {{ name: "x" type: DT_FLOAT }} output_arg {{ name: "y" type: DT_FLOAT }} }}
  node_def {{ name: "a" {CALL} }} ret {{ key: "y" value: "a:y:0" }} }} }}"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('node { name: "y" op: "Neg" input: "z" }', "its input 'z' is defined nowhere"),
        ('node { name: "y" op: "Neg" input: "y" }', "depends on itself"),
        ('node { name: "x" op: "Neg" input: "x" }', "two nodes are called 'x'"),
        ('node { name: "y" op: "Sub" input: "x" }', "it has 1 inputs, but takes 2"),
        ('node { name: "y" op: "Neg" input: "x" attr { key: "twice" value { b: true } } }', "'twice' is not supported"),
        ('node { name: "y" op: "Switch" input: "x" input: "x" }', "no part of a whole loop"),
        (f'node {{ name: "y" {CALL} }} {RECURSION}', "nested more than 100 deep, or call themselves"),
    ],
)
def test_malformed_graphs(text, expected, tmp_path):
    (tmp_path / "model.pbtxt").write_text(INPUT + text)
    assert expected in refusal("convert", tmp_path / "model.pbtxt", tmp_path / "a.onnx", "--outputs", "y")


@BOTH_KINDS
def test_damaged_copies_never_crash(old, tmp_path):
    data = (
        Graph(lambda x, count: (nested_loops(x, count), uneven_items(x, count)), [SIGNED, i32(3)], old=old)
        .save(tmp_path)
        .read_bytes()
    )
    rng = np.random.default_rng(0)
    for place in rng.integers(len(data), size=60):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 1 << place % 7]) + data[place + 1 :]):
            (tmp_path / "damaged.pb").write_bytes(damaged)
            done = cli("convert", tmp_path / "damaged.pb", tmp_path / "a.onnx", "--no-verify", check=False)
            assert done.returncode in (0, 1), (place, done.stderr)
