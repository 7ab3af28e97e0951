"""The GraphDefs and SavedModels that nnferry writes give, in TensorFlow, the numbers of their sources."""

import collections
import json
import os
import subprocess
import sys

import nnferry
import numpy as np
import onnx
import onnx_cases
import pytest
import tensorflow as tf
import test_onnx_backend as backend
import tflite_cases
from onnx_builder import OnnxModel
from random_graphs import RandomGraph
from support import assert_same, cli, convert, run_engine, run_owner
from tensorflow_files import FORMATS, convert_to, load_graph_def, run_session, run_signature
from tensors import floats, integers, weights
from test_random_graphs import NARROW_GRAPHS, SEEDS, TOLERANCE, assert_near
from test_tflite_builtins import as_text
from test_tflite_operators import two_signatures  # noqa: F401 (a fixture)
from tflite_recurrent_cases import INTEGER_STATEFUL, STATEFUL
from tflite_special_cases import WHOLE

CASES = {f"ONNX {name}": model for name, model in onnx_cases.CASES.items()}
CASES |= {f"TFLite {name}": model for name, model in (tflite_cases.CASES | WHOLE).items()}


def operator_counts(path):
    return collections.Counter(node.op for node in load_graph_def(path).node if node.op not in ("Const", "NoOp"))


def assert_runs_alike(model, folder, format_name="graphdef", run=run_session, **allowances):
    source = model.save(folder)
    target, report = convert_to(source, format_name)
    assert not report["renamed"]
    for inputs in model.input_sets():
        expected = run_owner(source, inputs)
        assert_same(as_text(run(target, inputs, expected)), as_text(expected), **allowances)
    return target


@pytest.mark.parametrize("name", CASES)
def test_a_graph_def_agrees_with_the_source(name, tmp_path):
    assert_runs_alike(CASES[name], tmp_path, steps=int(name.removeprefix("TFLite ") in tflite_cases.QUANTISED))


@pytest.mark.parametrize("run", [run_session, run_signature])
@pytest.mark.parametrize("seed", SEEDS[::20])
def test_both_loaders_take_a_saved_model(seed, run, tmp_path):
    assert_runs_alike(RandomGraph(seed), tmp_path, "savedmodel", run, tolerance=TOLERANCE)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_agrees_with_onnxruntime(seed, tmp_path):
    assert_runs_alike(RandomGraph(seed), tmp_path, tolerance=TOLERANCE)


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize(("seed", "save"), NARROW_GRAPHS.values(), ids=NARROW_GRAPHS)
def test_a_random_graph_of_narrow_types(seed, save, format_name, tmp_path):
    graph = RandomGraph(seed)
    source, inputs = save(graph, tmp_path), graph.input_sets()[1]
    expected = run_owner(source, inputs)
    assert_near(run_session(convert_to(source, format_name)[0], inputs, expected), expected, source)


@pytest.mark.parametrize("name", backend.cases(backend.DISPUTED))
def test_a_node_case_of_onnx_is_right_or_refused(name, tmp_path, record_property):
    model, inputs = backend.with_constant_parameters(name)
    source, target = tmp_path / "source.onnx", tmp_path / "written.pb"
    onnx.save(model, source)
    try:
        renamed = nnferry.convert(source, target, verify=False).renamed
    except nnferry.ModelError as error:
        refusal = str(error)
    else:
        expected = backend.load_values(name, "output")
        feeds = {renamed.get(key, key): as_bytes_if_smaller(array) for key, array in inputs.items()}
        outputs = run_session(target, feeds, [renamed.get(key, key) for key in expected])
        for (key, array), wanted in zip(outputs.items(), expected.values(), strict=True):
            outputs[key] = array.astype(wanted.dtype) if is_small_integer(wanted) else array
        backend.assert_close(name, outputs)
        return
    record_property("refused", refusal)
    assert not target.exists()


def is_small_integer(array):
    return array.dtype.name in ("int2", "uint2", "int4", "uint4")


def as_bytes_if_smaller(array):
    return array.astype(array.dtype.name[:-1] + "8") if is_small_integer(array) else array


NUMBERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float16", "float64"]
ON_EVERY_TYPE = {
    "Abs": ("y = Abs(x)", np.abs),
    "Sign": ("y = Sign(x)", np.sign),
    "Div": ("y = Div(x, x)", lambda x: x // x),
    "Mod": ("t = Add(x, x); y = Mod<fmod=1>(x, t)", lambda x: x),
    "Tile": ("y = Tile(x, twice)", lambda x: np.tile(x, (2, 1))),
    "Pad": ("y = Pad(x, pads)", lambda x: np.pad(x, ((1, 0), (0, 1)))),
    "Max": ("t = Transpose(x); y = Max(x, t)", lambda x: np.maximum(x, x.T)),
    "ArgMin": ("y = ArgMin<axis=1, keepdims=0>(x)", lambda x: x.argmin(1)),
    "TopK": ("y, i = TopK(x, two)", lambda x: np.sort(x)[:, :0:-1]),
}


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("name", ON_EVERY_TYPE)
def test_each_element_type_gets_a_kernel_that_tensorflow_has(name, dtype, tmp_path):
    nodes, definition = ON_EVERY_TYPE[name]
    operand = integers(3, 3, dtype=dtype, low=1, high=50)
    source, target = tmp_path / "source.onnx", tmp_path / "written.pb"
    onnx.save(OnnxModel(nodes, x=operand, twice=[2, 1], pads=[1, 0, 0, 1], two=[2]).proto(), source)
    done = cli("convert", source, target, check=False)
    if done.returncode:
        assert dtype == "uint64", done.stderr  # no wider type can stand in for it
        return
    x = operand.draw("x")
    assert_same(run_session(target, {"x": x}, ["y"]), {"y": definition(x)})


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Conv depthwise", {"DepthwiseConv2dNative": 1}),
        ("Conv grouped", {"Conv2D": 1}),
        ("Gemm", {"MatMul": 1}),
        ("Layout through a residual block", {"Conv2D": 2, "ConcatV2": 1, "MaxPool": 1}),
    ],
)
def test_layers_are_native_and_have_no_transposes(name, expected, tmp_path):
    target, _ = convert_to(onnx_cases.CASES[name].save(tmp_path), "graphdef", "--io-layout", "nhwc")
    counts = operator_counts(target)
    assert {op: counts[op] for op in expected} == expected
    assert not counts["Transpose"]


EDGES = {
    "a range that ends before it starts": OnnxModel(
        "y = Range(a, b, c); z = Add(a, b)",
        outputs="y z",
        a=integers(low=5, high=9),
        b=integers(low=0, high=4),
        c=np.int32(1),
    ),
    "a backward slice from before the start": OnnxModel(
        "y = Slice(x, a, b, c, d)", x=floats("T", 3), a=[-50], b=[-100], c=[0], d=[-1]
    ),
    "a broadcast along six axes": OnnxModel("y = Sub(a, b)", a=floats(2, 1, 2, 1, 2, 1), b=floats(1, 3, 1, 3, 1, 3)),
    "an expansion along six axes": OnnxModel("y = Expand(x, s)", x=floats(2, 1, 2, 1, 2, 1), s=[2, 3, 2, 3, 2, 3]),
    "a dilated depthwise filter": OnnxModel(
        "y = Conv<group=3, dilations=[2, 3]>(x, w)", x=floats("N", 3, 9, 10), w=weights(6, 1, 3, 3)
    ),
    "a depthwise filter with two strides": OnnxModel(
        "y = Conv<group=3, strides=[2, 1]>(x, w)", x=floats("N", 3, 9, 10), w=weights(3, 1, 3, 3)
    ),
    "a steep leaky ReLU": OnnxModel("y = LeakyRelu<alpha=2.5>(x)", x=floats(5, 7)),
    "a leaky ReLU that turns back": OnnxModel("y = LeakyRelu<alpha=-0.5>(x)", x=floats(5, 7)),
    "a scatter at one position": OnnxModel("y = ScatterND(x, i, u)", x=floats(4, 5, 3), i=[2, 1], u=floats(3)),
}


@pytest.mark.parametrize("name", EDGES)
def test_where_tensorflow_differs(name, tmp_path):
    source, target = EDGES[name].save(tmp_path), tmp_path / "written.pb"
    cli("convert", source, target)
    for inputs in EDGES[name].input_sets():
        expected = run_owner(source, inputs)
        assert_same(run_session(target, inputs, expected), expected)


@pytest.mark.parametrize(
    ("nodes", "given", "expected"),
    [
        ("y = Cast<to=8>(x)", np.array([-3, 40]), np.array(["-3", "40"])),
        ("y = Cast<to=1>(x)", np.array(["0.5", "-2e1"]), np.array([0.5, -20], "float32")),
    ],
)
def test_numbers_and_strings_convert(nodes, given, expected, tmp_path):
    source, target = tmp_path / "source.onnx", tmp_path / "written.pb"
    onnx.save(
        OnnxModel(nodes, x=integers(2, dtype=given.dtype.name if given.dtype.kind == "i" else "object")).proto(), source
    )
    cli("convert", source, target, "--no-verify")
    assert run_session(target, {"x": given}, ["y"])["y"].tolist() == expected.tolist()


@pytest.mark.parametrize("seed", ["", "<seed=0.0>", "<seed=5.0>"])
def test_draws_are_verified_and_repeat_only_with_a_seed(seed, tmp_path):
    source = OnnxModel(f"r = RandomUniformLike{seed}(x); y = Add(x, r)", x=floats(40)).save(tmp_path)
    target, _ = convert_to(source, "graphdef")
    first, second = (run_session(target, {"x": np.zeros(40, "float32")}, ["y"])["y"] for _ in range(2))
    assert 0 <= first.min() < first.max() < 1
    assert np.array_equal(first, second) == bool(seed)


OPTIMISED = """
import numpy, tensorflow
for name in ("grouped", "moved"):
    outputs = tensorflow.saved_model.load(f"{name}/converted").signatures["serving_default"](x=numpy.load("x.npy"))
    numpy.save(f"{name}.npy", outputs["y"])
"""


def test_tensorflows_optimiser_breaks_no_bias_on_machines_without_onednn(tmp_path):
    x, b = floats(1, 4, 6, 7), weights(6)
    models = {
        "grouped": OnnxModel("y = Conv<group=2>(x, w, b)", x=x, w=weights(6, 2, 3, 3), b=b),
        "moved": OnnxModel("t = Conv(x, w, b); y = Add(t, c)", x=x, w=weights(6, 4, 3, 3), b=b, c=weights(1, 1, 4, 5)),
    }
    for name, model in models.items():
        (tmp_path / name).mkdir()
        convert_to(model.save(tmp_path / name), "savedmodel")
    np.save(tmp_path / "x.npy", x.draw("x"))
    environment = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "0"}  # it is read once, so this takes a process
    subprocess.run([sys.executable, "-c", OPTIMISED], cwd=tmp_path, env=environment, check=True)
    for name in models:
        expected = run_owner(tmp_path / name / "source.onnx", {"x": x.draw("x")})
        assert_same({"y": np.load(tmp_path / f"{name}.npy")}, expected)


# ---- The interface


def renamed_model(folder, inputs, outputs):
    """Each output is the first input less a multiple of the second."""
    nodes = "; ".join(f"t{i} = Mul(b, k{i}); y{i} = Sub(a, t{i})" for i in range(len(outputs)))
    factors = {f"k{i}": float(i + 2) for i in range(len(outputs))}
    own_outputs = [f"y{i}" for i in range(len(outputs))]
    model = OnnxModel(nodes, outputs=" ".join(own_outputs), a=floats("N", 4), b=floats("N", 4), **factors).proto()
    names = dict(zip(["a", "b", *own_outputs], [*inputs, *outputs], strict=True))
    for port in [*model.graph.input, *model.graph.output]:
        port.name = names[port.name]
    for node in model.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    onnx.save(model, folder / "source.onnx")
    return folder / "source.onnx", {name: floats(3, 4).draw(name) for name in inputs}


def port_names(path):
    info = json.loads(cli("info", path, "--json").stdout)
    return [[port["name"] for port in info[side]] for side in ("inputs", "outputs")]


@pytest.mark.parametrize("format_name", FORMATS)
def test_names_and_order_survive(format_name, tmp_path):
    names = [["z", "a"], [f"out{i}" for i in (3, 11, 0, 10, 2, 1, 4, 5, 6, 7, 8, 9)]]
    target, _ = convert_to(renamed_model(tmp_path, *names)[0], format_name)
    assert port_names(target) == names


ODD_NAMES = [["image:0", "_mask é"], ["17", "a/b", "c;d", "c_d", "tail/"]]


def test_a_graph_def_gets_legal_names(tmp_path):
    source, inputs = renamed_model(tmp_path, *ODD_NAMES)
    target, report = convert_to(source, "graphdef")
    renamed = report["renamed"]
    assert renamed == {"image:0": "image", "_mask é": "mask___", "c;d": "c_d_1", "tail/": "tail_"}
    expected = {renamed.get(name, name): array for name, array in run_owner(source, inputs).items()}
    assert_same(run_session(target, {renamed[name]: array for name, array in inputs.items()}, expected), expected)


@pytest.mark.parametrize("run", [run_session, run_signature])
def test_a_signature_keeps_any_name(run, tmp_path):
    source, inputs = renamed_model(tmp_path, *ODD_NAMES)
    target, report = convert_to(source, "savedmodel")
    assert not report["renamed"]
    expected = run_owner(source, inputs)
    assert_same(run(target, inputs, expected), expected)


def test_every_signature_is_written(two_signatures):  # noqa: F811
    target, _ = convert_to(two_signatures, "savedmodel")
    assert sorted(tf.saved_model.load(str(target)).signatures) == ["serving_default", "squash"]
    x = floats(5, 7).draw("x")
    assert_same(run_signature(target, {"value": x}, ["squashed"], "squash"), {"squashed": np.tanh(x)})
    assert_same(run_signature(target, {"a": x, "b": 3 * x}, ["rest"]), {"rest": 3 * x - x})


@pytest.mark.parametrize("format_name", FORMATS)
def test_metadata_comes_back(format_name, tmp_path):
    model = onnx_cases.CASES["Gemm"].proto()
    model.doc_string = "Tells cats from dogs"
    onnx.helper.set_model_props(model, {"licence": "none", "labels": "cat\ndog"})
    onnx.save(model, tmp_path / "source.onnx")
    returned = onnx.load(convert(convert_to(tmp_path / "source.onnx", format_name)[0], tmp_path / "returned.onnx"))
    assert (returned.doc_string, returned.metadata_props) == (model.doc_string, model.metadata_props)


# ---- State


@pytest.mark.parametrize("run", [run_session, run_signature])
@pytest.mark.parametrize("name", STATEFUL)
def test_state_becomes_variables(name, run, tmp_path):
    model, _ = STATEFUL[name]
    source = model.save(tmp_path)
    target, _ = convert_to(source, "savedmodel")
    inputs = model.input_sets()[0]
    expected = run_owner(source, inputs, 3)
    assert_same(run(target, inputs, expected, calls=3), expected, steps=int(name in INTEGER_STATEFUL))


def test_a_frozen_graph_hands_its_state_out(tmp_path):
    model, _ = STATEFUL["resource variable"]
    source = model.save(tmp_path)
    target, _ = convert_to(source, "graphdef")
    (state,) = [node.name for node in load_graph_def(target).node if node.op == "PlaceholderWithDefault"]
    inputs = model.input_sets()[0]
    first = run_session(target, inputs, [f"{state}_next"])
    expected = run_owner(source, inputs, 2)
    assert_same(run_session(target, inputs | {state: first[f"{state}_next"]}, expected), expected)
    assert_same(run_engine(target, inputs, calls=2), expected)


def test_a_loaded_model_can_be_saved_again(tmp_path):
    model, _ = STATEFUL["resource variable"]
    source = model.save(tmp_path)
    loaded = tf.saved_model.load(str(convert_to(source, "savedmodel")[0]))
    tf.saved_model.save(loaded, str(tmp_path / "again"), signatures=loaded.signatures)
    inputs = model.input_sets()[0]
    expected = run_owner(source, inputs, 2)
    assert_same(run_signature(tmp_path / "again", inputs, expected, calls=2), expected)


# ---- Files


@pytest.mark.parametrize("format_name", FORMATS)
def test_the_same_model_gives_the_same_bytes(format_name, tmp_path):
    source = RandomGraph(3).save(tmp_path)
    contents = []
    for _ in range(2):
        target, _ = convert_to(source, format_name)
        contents.append((target / "saved_model.pb" if target.is_dir() else target).read_bytes())
    assert contents[0] == contents[1]


def test_a_folder_of_another_kind_is_never_replaced(tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/cat.jpg").write_text("precious")
    done = cli(
        "convert", onnx_cases.CASES["Gemm"].save(tmp_path), tmp_path / "photos", "--to", "savedmodel", check=False
    )
    assert done.returncode == 1
    assert [path.name for path in (tmp_path / "photos").iterdir()] == ["cat.jpg"]


def test_a_refusal_leaves_the_old_saved_model(tmp_path):
    target, _ = convert_to(onnx_cases.CASES["Gemm"].save(tmp_path), "savedmodel")
    before = (target / "saved_model.pb").read_bytes()
    source = backend.FOLDER / "test_identity_sequence/model.onnx"
    assert "sequence" in cli("convert", source, target, "--to", "savedmodel", check=False).stderr
    assert (target / "saved_model.pb").read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["converted", "source.onnx"]
