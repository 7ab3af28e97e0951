"""Loops, functions, sparse weights, and graphs that are out of order or broken."""

import nnferry
import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnx_texts import assert_runs_and_crosses, noise, parse, refusal_of, saved
from support import assert_same, convert, interface, run_engine, run_litert, run_onnxruntime

# ---- Loops

SCAN_BODY = "body = b (float[3] s, float[3] e) => (float[3] t, float[3] o) { u = Mul(s, w) t = Add(u, e) o = Neg(t) }"


def scan(attributes, x, y):
    return f"""g (float[3] h, float[{x}] x, float[3] w) => (float[3] last, float[{y}] y) {{
        last, y = Scan<num_scan_inputs = 1, {attributes} {SCAN_BODY}>(h, x) }}"""


@pytest.mark.parametrize(
    ("attributes", "x", "y", "shape"),
    [
        ("", "5,3", "5,3", (5, 3)),
        ("", "T,3", "T,3", (7, 3)),
        ("scan_input_directions = [1],", "T,3", "T,3", (4, 3)),
        ("scan_input_axes = [-1], scan_output_directions = [1],", "3,T", "T,3", (3, 4)),
        ("scan_output_axes = [1], scan_output_directions = [1],", "5,3", "3,5", (5, 3)),
    ],
)
def test_scan(attributes, x, y, shape, tmp_path):
    source = saved(scan(attributes, x, y), tmp_path)
    inputs = {"h": noise(3), "x": noise(*shape), "w": noise(3) - 1}
    assert_runs_and_crosses(source, inputs)
    assert interface(tmp_path / "written.onnx") == interface(source)
    assert_same(run_litert(convert(source, tmp_path / "written.tflite"), inputs), run_onnxruntime(source, inputs))


@pytest.mark.parametrize("lengths", ['""', "n"])
@pytest.mark.parametrize("direction", [0, 1])
def test_scan_with_a_batch_axis(lengths, direction, tmp_path):
    text = f"""g (int64[2] n, float[2,3] h, float[2,4,3] x, float[3] w) => (float[2,3] last, float[2,4,3] y) {{
        last, y = Scan<num_scan_inputs = 1, directions = [{direction}], {SCAN_BODY}>({lengths}, h, x) }}"""
    inputs = {"n": np.array([2, 4]), "h": noise(2, 3), "x": noise(2, 4, 3), "w": noise(3)}
    assert_runs_and_crosses(saved(parse(text, 8), tmp_path), inputs)


@pytest.mark.parametrize("length", [1, 4])
def test_a_scan_of_scalars_runs_in_litert(length, tmp_path):
    text = """g (float h, float[T] x) => (float last, float[T] y) {
        last, y = Scan<num_scan_inputs = 1, body = b (float s, float e) => (float t, float o) {
            t = Add(s, e) o = Neg(t) }>(h, x) }"""
    source, inputs = saved(text, tmp_path), {"h": np.array(2, "float32"), "x": noise(length)}
    assert_same(run_litert(convert(source, tmp_path / "written.tflite"), inputs), run_onnxruntime(source, inputs))


LOOPS = {
    "a sequence grows": """g (float[2,3] x, int64 n) => (float[?,3] y) {
        empty = SequenceEmpty()
        all = Loop<body = b (int64 i, bool c, seq(float) s) => (bool d, seq(float) t) {
            d = Identity(c) f = Cast<to = 1>(i) e = Mul(x, f) t = SequenceInsert(s, e) }>(n, "", empty)
        y = ConcatFromSequence<axis = 0>(all) }""",
    "a rank grows": """g (float[2,3] x, int64 n) => (int64[?] y) <int64[1] zero = {0}> {
        z = Loop<body = b (int64 i, bool c, v) => (bool d, w) { d = Identity(c) w = Unsqueeze(v, zero) }>(n, "", x)
        y = Shape(z) }""",
    "the body ends it": """g (float[2,3] x, int64 n) => (float[?,2,3] y) <bool yes = {1}, int64 one = {1}> {
        y = Loop<body = b (int64 i, bool c) => (bool d, float[2,3] e) {
            d = Less(i, one) f = Cast<to = 1>(i) e = Add(x, f) }>(n, yes) }""",
    "a sequence is mapped": """g (float[2,3] x, int64 n) => (float[2,3] y) {
        rows = SplitToSequence(x)
        f = Cast<to = 1>(n)
        mapped = SequenceMap<body = b (float[1,3] row) => (float[1,3] e) { e = Mul(row, f) }>(rows)
        y = ConcatFromSequence<axis = 0>(mapped) }""",
}


@pytest.mark.parametrize("name", LOOPS)
def test_loop(name, tmp_path):
    assert_runs_and_crosses(saved(LOOPS[name], tmp_path), {"x": noise(2, 3), "n": np.array(3)})


def test_a_loop_of_no_turns_collects_nothing(tmp_path):
    source = saved(LOOPS["the body ends it"], tmp_path)
    assert_runs_and_crosses(source, {"x": noise(2, 3), "n": np.array(2)})
    inputs = {"x": noise(2, 3), "n": np.array(0)}
    assert nnferry.load(source).run(inputs)["y"].shape == (0, 2, 3)
    assert run_onnxruntime(tmp_path / "written.onnx", inputs)["y"].shape == (0, 2, 3)


# ---- Functions

FUNCTIONS = """
<domain: "local", opset_import: ["": 17]>
Leak <slope: float = 0.5> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }
<domain: "local", opset_import: ["": 17]>
Plain <slope> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }
<domain: "local", overload: "negated", opset_import: ["": 17]>
Leak (x) => (y) { y = Neg(x) }
<domain: "local", opset_import: ["": 17, "local": 1]>
Twice <a> (x) => (y, t) { t = local.Leak<slope: float = @a>(x) y = local.Leak(t) }
<domain: "local", opset_import: ["": 17]>
Limit (x, low, high) => (y) { y = Clip(x, low, high) }
<domain: "local", opset_import: ["": 17]>
Choose <slope> (c, x) => (y) {
    y = If<then_branch = a () => (float[6] p) { p = LeakyRelu<alpha: float = @slope>(x) },
           else_branch = b () => (float[6] q) { q = Abs(x) }>(c) }
"""
X = np.array([-4, -2, -1, 0.5, 1, 3], "float32")


def leak(x, slope):
    return np.where(x < 0, x * np.float32(slope), x)


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("y = local.Leak<slope = 0.25>(x)", leak(X, 0.25)),
        ("y = local.Leak(x)", leak(X, 0.5)),
        ("y = local.Plain(x)", leak(X, 0.01)),
        ("y = local.Leak:negated(x)", -X),
        ("y = local.Twice<a = 0.25>(x)", leak(X, 0.125)),
        ('y = local.Limit(x, "", one)', np.minimum(X, 1)),
        ("y = local.Limit(x, one)", np.maximum(X, 1)),
        ("m = ReduceMax<keepdims = 0>(x) c = Less(one, m) y = local.Choose<slope = 2.0>(c, x)", leak(X, 2)),
    ],
)
def test_function(nodes, expected, tmp_path):
    source = saved(f"g (float[6] x) => (float[6] y) <float one = {{1}}> {{ {nodes} }} {FUNCTIONS}", tmp_path)
    assert_runs_and_crosses(source, {"x": X}, {"y": expected})


def chain_of_functions(length, calls):
    header = '<domain: "local", opset_import: ["": 17, "local": 1]>'
    bodies = [calls.format(f"local.F{level + 1}") for level in range(length)] + ["y = Identity(x)"]
    functions = " ".join(f"{header} F{level} (x) => (y) {{ {body} }}" for level, body in enumerate(bodies))
    return f"g (float[6] x) => (float[6] y) {{ y = local.F0(x) }} {functions}"


@pytest.mark.parametrize(
    ("length", "calls", "words"),
    [
        (1, "y = local.F0(x)", "calls itself"),
        (200, "y = {0}(x)", "nested more than"),
        (40, "t = {0}(x) y = {0}(t)", "with its calls inlined"),
    ],
)
def test_functions_without_end_are_refused(length, calls, words, tmp_path):
    assert words in refusal_of(saved(chain_of_functions(length, calls), tmp_path))


# ---- Initialisers


def with_sparse_weight(indices, folder):
    model = parse("g (float[2,30] x) => (float[2,40] y) { y = MatMul(x, w) }")
    values = numpy_helper.from_array(np.array([2, -3], "float32"), "w")
    model.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [30, 40])
    )
    return saved(model, folder)


@pytest.mark.parametrize("indices", [[41, 1199], [[1, 1], [29, 39]]])
def test_sparse_initialiser(indices, tmp_path):
    assert_runs_and_crosses(with_sparse_weight(indices, tmp_path), {"x": noise(2, 30)})


@pytest.mark.parametrize("indices", [[41, 1200], [-1, 5], [[1, 1], [0, 40]], [1, 2, 3], [[1], [2]]])
def test_sparse_indices_that_do_not_fit_are_refused(indices, tmp_path):
    assert "node 'w' (initialiser)" in refusal_of(with_sparse_weight(indices, tmp_path))


def test_an_initialiser_is_an_input_only_if_asked_for(tmp_path):
    source = saved("g (float[2] x, float[2] w = {10, 20}) => (float[2] y) { y = Add(x, w) }", tmp_path)
    x = np.array([1, 2], "float32")
    assert run_engine(source, {"x": x})["y"].tolist() == [11, 22]
    assert run_engine(source, {"x": x, "w": x}, "--inputs", "x,w")["y"].tolist() == [2, 4]


# ---- Order, and broken graphs


def test_nodes_out_of_order_are_read(tmp_path):
    model = parse("""g (float[6] x, bool c) => (float[6] y) {
        t = Neg(x) u = Exp(t)
        v = If<then_branch = a () => (float[6] p) { p = Abs(t) }, else_branch = b () => (float[6] q) { q = Sin(u) }>(c)
        y = Add(v, x) }""")
    inputs = {"x": X, "c": np.array(False)}
    expected = run_onnxruntime(saved(model, tmp_path), inputs)
    model.graph.node.reverse()
    assert_runs_and_crosses(saved(model, tmp_path), inputs, expected)


def test_a_node_without_outputs_is_dropped(tmp_path):
    model = parse("g (float[6] x) => (float[6] y) { t = Hardmax(x) y = Neg(x) }")
    model.graph.node[0].output[0] = ""
    assert_runs_and_crosses(saved(model, tmp_path), {"x": X}, {"y": -X})


def test_a_long_chain_in_reverse_is_read(tmp_path):
    nodes = " ".join(f"v{step + 1} = Neg(v{step})" for step in reversed(range(20_001)))
    source = saved(f"g (float[6] v0) => (float[6] v20001) {{ {nodes} }}", tmp_path)
    assert_same(nnferry.load(source).run({"v0": X}), {"v20001": -X})


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("[first] t = Add(x, y) [second] y = Neg(t)", ["node 'second' (Neg)", "cycle"]),
        ("[own] y = Add(x, y)", ["node 'own' (Add)", "cycle"]),
        ("[lost] y = Add(x, nothing)", ["node 'lost' (Add)", "'nothing' is defined nowhere"]),
        ('[odd] y = Softmax<axis = "last">(x)', ["node 'odd' (Softmax)", "'axis' should be of type INT"]),
        ("[short] c = Constant<value = float[6] {1, 2}>() y = Add(x, c)", ["node 'short' (Constant)", "24 bytes"]),
        ("t = com.example.Whirl(x) [odd] u = Softmax<axis = 3>(x) y = Add(t, u)", ["node 'odd' (Softmax)"]),
    ],
)
def test_an_invalid_node_is_named(nodes, words, tmp_path):
    message = refusal_of(saved(f"g (float[6] x) => (float[6] y) {{ {nodes} }}", tmp_path))
    assert all(word in message for word in words), message
