"""info, check, dump and ops."""

import json
import subprocess
import sys

import nnferry
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, parser
from onnx_builder import OnnxModel
from support import NNFERRY, ROOT, cli, convert, read_tflite
from tensors import floats, weights

DIGITS = ROOT / "examples/digits.onnx"


def json_of(*args, status=0):
    done = cli(*args, "--json", check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout, parse_constant=pytest.fail)


def saved(folder, model):
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def parsed(graph):
    return parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "own": 1]> {graph}')


# ---- info

COSTS = {
    "grouped convolution": ("y = Conv<group=2>(x, w)", (1, 4, 6, 7), (10, 2, 3, 3), 10 * 4 * 5 * 2 * 9),
    "transposed convolution": ("y = ConvTranspose<strides=[2,2]>(x, w)", (1, 4, 6, 7), (4, 3, 2, 2), 4 * 42 * 3 * 4),
    "batched product": ("y = MatMul(x, w)", (5, 3, 4), (4, 6), 5 * 3 * 4 * 6),
    "transposed product": ("y = Gemm<transA=1, transB=1>(x, w)", (4, 3), (6, 4), 3 * 4 * 6),
    "recurrent cell": ("y = RNN<hidden_size=4>(x, w, w)", (7, 2, 4), (1, 4, 4), 7 * 2 * (16 + 16)),
    "no products": ("y = Mul(x, w)", (7, 2), (2,), 0),
}


@pytest.mark.parametrize("case", COSTS)
def test_multiply_adds_and_parameters(tmp_path, case):
    nodes, x, w, expected = COSTS[case]
    summary = json_of("info", OnnxModel(nodes, x=floats(*x), w=weights(*w)).save(tmp_path), "--nodes")
    assert summary["multiply_adds"] == summary["nodes"][0]["multiply_adds"] == expected
    assert summary["weights"] == {"float32": {"tensors": 1, "elements": np.prod(w), "bytes": 4 * np.prod(w)}}


def test_peak_memory_and_free_sizes(tmp_path):
    nodes = "a = Relu(x); b = Concat<axis=1>(a, a); c = Reshape(b, shape); d = Neg(c); y = ReduceSum(d)"
    path = OnnxModel(nodes, x=floats("N", 10), shape=[-1]).save(tmp_path)
    free, fixed = json_of("info", path), json_of("info", path, "--shape", "3,10", "--nodes")
    assert (free["has_free_sizes"], free["peak_activation_bytes"]) == (True, 4 * (20 + 20))
    assert (fixed["has_free_sizes"], fixed["peak_activation_bytes"]) == (False, 3 * 4 * (20 + 20))
    assert fixed["nodes"][2]["result"] == "float32[60]"


@pytest.mark.parametrize("target", ["onnx", "tflite", "circle", "mlmodel", "mlpackage", "graphdef", "savedmodel"])
def test_every_format_has_the_same_figures_and_is_valid(tmp_path, target):
    path = tmp_path / f"digits.{target}"
    cli("convert", DIGITS, path, "--to", target, "--no-verify")
    summary = json_of("info", path, "--shape", "1,1,28,28")
    stored = sum(np.prod(tensor.dims) for tensor in onnx.load(DIGITS).graph.initializer)
    assert summary["weights"]["float32"]["elements"] == stored
    assert summary["multiply_adds"] == json_of("info", DIGITS)["multiply_adds"] > 0
    assert json_of("check", path) == {"format": target, "valid": True, "errors": [], "warnings": []}
    assert json_of("dump", path)


def test_info_leaves_the_weights_on_disk(tmp_path):
    size = 1 << 31
    weight = onnx.TensorProto(name="w", data_type=onnx.TensorProto.FLOAT, dims=[size // 4096, 1024], data_location=1)
    weight.external_data.add(key="location", value="weights")
    model = parsed(f"g (float[1, {size // 4096}] x) => (float[1, 1024] y) {{ y = MatMul(x, w) }}")
    model.graph.initializer.append(weight)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    with (tmp_path / "weights").open("wb") as file:
        file.truncate(size)
    measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:]); print(r.getrusage(-1).ru_maxrss)"
    command = [sys.executable, "-c", measure, NNFERRY, "info", tmp_path / "model.onnx"]
    text = subprocess.run(command, capture_output=True, text=True).stdout
    assert "2.15 GB float32" in text
    assert int(text.split()[-1]) < 100_000  # in kB


def test_facts_metadata_and_nested_nodes(tmp_path):
    model = parsed("""g (float[2] x, bool c) => (float[2] y) {
        a = If(c) <then_branch = t () => (float[2] p) { p = Abs(x) }, else_branch = e () => (float[2] q) { q = Neg(x) }>
        y = own.Mystery(a)
    }""")
    model.producer_name, model.producer_version, model.doc_string = "maker", "1.2", "About\nit"
    helper.set_model_props(model, {"key": "value"})
    summary = json_of("info", saved(tmp_path, model), "--nodes")
    assert summary["facts"] == {"opset": "17, own 1", "IR version": "8", "producer": "maker 1.2"}
    assert summary["metadata"] == {"description": "About\nit", "key": "value"}
    listed = [(node["operator"], node["depth"]) for node in summary["nodes"]]
    assert listed == [("If", 0), ("Abs", 1), ("Neg", 1), ("own.Mystery", 0)]


def test_quantisation_in_words(tmp_path):
    nodes = "q = QuantizeLinear(x, s); d = DequantizeLinear(q, s); v = DequantizeLinear(w, c); y = MatMul(d, v)"
    operands = {"s": np.float32(0.1), "w": np.ones((3, 2), "int8"), "c": np.float32([0.1, 0.2])}
    summary = json_of("info", OnnxModel(nodes, x=floats(1, 3), **operands).save(tmp_path))
    assert summary["quantization"] == "int8 weights, per channel; uint8 activations"


# ---- check


def sound():
    model = parsed("""g (float[2, 3] x) => (float[2, 3] y) {
        [first] a = Add(x, w)
        [second] b = LeakyRelu<alpha=0.1>(a)
        [third] y = Neg(b)
    }""")
    model.graph.initializer.append(numpy_helper.from_array(np.float32([1, 2, 3]), "w"))
    return model


def declare(model, name, element_type, shape):
    model.graph.value_info.append(helper.make_tensor_value_info(name, element_type, shape))


def set_weight(model, array):
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(array, "w"))


FAULTS = {
    "defined nowhere": lambda model: model.graph.node[1].input.__setitem__(0, "ghost"),
    "not in order": lambda model: model.graph.node.reverse(),
    "already defined": lambda model: model.graph.node.append(helper.make_node("Neg", ["x"], ["a"])),
    "no such operator": lambda model: setattr(model.graph.node[2], "op_type", "Negate"),
    "newer than the model's opset": lambda model: setattr(model.graph.node[2], "op_type", "Mish"),
    "no opset is imported": lambda model: setattr(model.graph.node[2], "domain", "other"),
    "given twice": lambda model: model.graph.node[1].attribute.append(helper.make_attribute("alpha", 0.2)),
    "not of its type": lambda model: setattr(model.graph.node[1].attribute[0], "i", 3),
    "beta": lambda model: model.graph.node[1].attribute.append(helper.make_attribute("beta", 0.2)),
    "another initialiser": lambda model: model.graph.initializer.append(model.graph.initializer[0]),
    "in 2 places": lambda model: model.graph.initializer[0].float_data.extend([1, 2, 3]),
    "takes 12 bytes": lambda model: model.graph.initializer[0].ClearField("raw_data"),
    "nothing computes": lambda model: setattr(model.graph.output[0], "name", "z"),
    "has no type": lambda model: model.graph.output[0].ClearField("type"),
    "declared as int32": lambda model: declare(model, "a", onnx.TensorProto.INT32, [2, 3]),
    "node 'first' (Add)": lambda model: set_weight(model, np.float32([1, 2])),
    "int64": lambda model: set_weight(model, np.int64([1, 2, 3])),
    "metadata 'k'": lambda model: model.metadata_props.extend([onnx.StringStringEntryProto(key="k")] * 2),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_check_refuses_what_the_owners_checker_does(tmp_path, cause):
    model = sound()
    onnx.checker.check_model(model, full_check=True)
    FAULTS[cause](model)
    with pytest.raises((onnx.checker.ValidationError, onnx.shape_inference.InferenceError)):
        onnx.checker.check_model(model, full_check=True)
    done = cli("check", saved(tmp_path, model), check=False)
    assert done.returncode == 1
    assert any(line.startswith("error: ") and cause in line for line in done.stdout.splitlines()), done.stdout


def test_check_lists_all_problems_once(tmp_path):
    model = sound()
    set_weight(model, np.float32([1, np.nan, np.inf]))
    for cause in ("not in order", "given twice", "metadata 'k'"):
        FAULTS[cause](model)
    model.graph.node.append(helper.make_node("MatMul", ["x", "x"], ["unused"], "fourth"))
    found = json_of("check", saved(tmp_path, model), status=1)
    places = ["metadata 'k'", "node 'third' (Neg)", "node 'second' (LeakyRelu)", "node 'fourth' (MatMul)", "weight 'w'"]
    assert list(dict.fromkeys(error["place"] for error in found["errors"])) == places
    assert [error["message"] for error in found["errors"][-2:]] == [
        f"1 of its 3 elements is {it}" for it in ("NaN", "infinite")
    ]


def test_check_only_warns_of_what_runs(tmp_path):
    model = sound()
    set_weight(model, np.float32([0, -np.inf, 0]))
    declare(model, "a", onnx.TensorProto.FLOAT, [5, 3])
    model.graph.node[2].domain = "own"
    found = json_of("check", saved(tmp_path, model))
    assert [warning["place"] for warning in found["warnings"]] == ["tensor 'a'", "node 'third' (own.Neg)", "weight 'w'"]


@pytest.mark.parametrize("extension", ["onnx", "tflite", "mlmodel", "pb"])
def test_damaged_files_are_inspected_or_refused(tmp_path, extension):
    nodes = "a = Conv(x, w); b = Relu(a); y = Add(a, b)"
    path = tmp_path / f"damaged.{extension}"
    cli("convert", OnnxModel(nodes, x=floats(1, 2, 4, 4), w=weights(2, 2, 1, 1)).save(tmp_path), path, "--no-verify")
    whole, random = path.read_bytes(), np.random.default_rng(0)
    verdicts = set()
    for _ in range(150):
        damaged = bytearray(whole[: None if random.random() < 0.9 else random.integers(1, len(whole))])
        damaged[random.integers(len(damaged))] = random.integers(256)
        path.write_bytes(damaged)
        for verb in (nnferry.check, nnferry.dump, nnferry.info, nnferry.view):
            try:
                verdicts.add(bool(verb(path)))
            except (nnferry.ModelError, nnferry.OutOfMemoryError):
                verdicts.add(False)
    assert verdicts == {True, False}


# ---- dump


def test_dump_is_the_files_own_tree(tmp_path):
    model, tree = onnx.load(DIGITS), json_of("dump", DIGITS, "--full")
    assert [node["op_type"] for node in tree["graph"]["node"]] == [node.op_type for node in model.graph.node]
    assert tree["graph"]["node"][0]["attribute"] == [{"name": "kernel_shape", "ints": [5, 5], "type": "INTS"}]
    stored = model.graph.initializer[0].raw_data
    assert tree["graph"]["initializer"][0]["raw_data"] == {"hex": stored.hex()}
    brief = json_of("dump", DIGITS)["graph"]["initializer"][0]["raw_data"]
    assert brief == {"count": len(stored), "first": {"hex": stored[:16].hex()}}
    assert f'raw_data: hex "{stored[:16].hex()}" ... {len(stored)} bytes in all\n' in cli("dump", DIGITS).stdout

    target = convert(DIGITS, tmp_path / "digits.tflite")
    tensors = json_of("dump", target)["subgraphs"][0]["tensors"]
    assert [tensor["name"] for tensor in tensors] == [
        each.name.decode() for each in read_tflite(target).subgraphs[0].tensors
    ]


def test_dump_of_a_file_that_is_no_valid_model(tmp_path):
    model = sound()
    FAULTS["defined nowhere"](model)
    model.graph.initializer[0].float_data.extend([np.nan, *range(40)])
    model.doc_string = 'a\n"\\\x1b[2J\u202e\u00e9QQ'
    path = tmp_path / "model.onnx"
    path.write_bytes(model.SerializeToString().replace(b"QQ", b"\xff\xc3"))
    text, tree = cli("dump", path).stdout, json_of("dump", path)
    assert r'doc_string: "a\n\"\\\x1b[2J\xe2\x80\xae' + "\u00e9" + r'\xff\xc3"' in text
    assert tree["doc_string"] == model.doc_string.replace("QQ", "\ufffd\ufffd")
    assert tree["graph"]["initializer"][0]["float_data"] == {"count": 41, "first": ["nan", *range(15)]}


def test_dump_of_the_graph_and_the_weights(tmp_path):
    assert "const %conv1_weights = float32[12,1,5,5][...]\n" in json_of("dump", DIGITS, "--ir")["ir"]
    cli("dump", DIGITS, "--ir", "--full", "-o", tmp_path / "digits.nfir")
    assert not json_of("diff", DIGITS, tmp_path / "digits.nfir")["differ"]
    cli("dump", DIGITS, "--weights", tmp_path / "weights.npz")
    with np.load(tmp_path / "weights.npz") as arrays:
        expected = {tensor.name: numpy_helper.to_array(tensor) for tensor in onnx.load(DIGITS).graph.initializer}
        np.testing.assert_equal(dict(arrays), expected)


@pytest.mark.parametrize("option", ["-o", "--weights"])
def test_dump_never_writes_over_the_model(tmp_path, option):
    path = saved(tmp_path, sound())
    assert cli("dump", path, option, path, check=False).returncode == 2
    assert onnx.load(path) == sound()


# ---- ops


def test_every_onnx_operator_is_listed():
    listed = {row["name"]: row for row in json_of("ops", "onnx")["operators"]}
    assert {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain} <= set(listed)
    assert all(listed["Conv"][column] for column in ("read", "run", "write"))


def test_every_gap_has_a_reason():
    assert all(row["gap"] for row in json_of("ops")["operators"] if not row["run"])


def test_one_operator():
    assert "attribute strides: list(int)" in cli("ops", "conv2d").stdout
    assert "did you mean 'Conv2D'?" in cli("ops", "Conv2E", check=False).stderr


def test_the_page_of_operators_is_current():
    from tools import generate_operators

    assert generate_operators.PAGE.read_text() == generate_operators.page(NNFERRY), generate_operators.__doc__


# ---- Python


def test_python_gives_what_the_command_does(tmp_path):
    assert nnferry.info(DIGITS.read_bytes(), nodes=True) == json_of("info", DIGITS, "--nodes")
    assert nnferry.check(DIGITS) == json_of("check", DIGITS)
    assert nnferry.dump(DIGITS) == json_of("dump", DIGITS)
    assert nnferry.diff(DIGITS, DIGITS, layers=True) == json_of("diff", DIGITS, DIGITS, "--layers")
    assert nnferry.operators("Relu") == json_of("ops", "Relu")["operators"]
    nnferry.save_weights(DIGITS, tmp_path / "weights.npz")
    assert "conv1_bias" in np.load(tmp_path / "weights.npz")
    cli("view", DIGITS, "-o", tmp_path / "page.html", "--against", DIGITS)
    page = nnferry.view(DIGITS, against=DIGITS)
    assert page.text == (tmp_path / "page.html").read_text()
    assert page._repr_html_().startswith("<iframe sandbox=")
    assert nnferry.view(DIGITS, svg=True)._repr_svg_().startswith("<svg ")


@pytest.mark.parametrize(
    ("node", "shape", "status"),
    [("y = Elu<beta = 1.0>(x)", "2", 1), ("y = MaxPool<kernel_shape = [1, 1, 1, 1]>(x)", "1, 1, 2, 2, 2, 2", 0)],
    ids=["unknown attribute", "four spatial axes"],
)
def test_a_gap_is_a_warning_and_a_fault_an_error(node, shape, status, tmp_path):
    text = f'<ir_version: 9, opset_import: ["": 19]> main (float[{shape}] x) => (float[{shape}] y) {{ {node} }}'
    onnx.save(parser.parse_model(text), tmp_path / "model.onnx")
    assert json_of("check", tmp_path / "model.onnx", status=status)["errors" if status else "warnings"]
