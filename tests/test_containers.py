"""Sequences, maps, strings and storage types, beyond ONNX's own node tests."""

import json

import ml_dtypes
import nnferry
import numpy as np
import onnx
import pytest
from onnx import parser
from onnx_builder import OnnxModel
from support import ROUTES, assert_route, assert_same, cli, convert, run_engine, run_onnxruntime
from tensors import floats, weights

# A sequence inside a model. Its items are known, so it can cross to a format that has none.
INNER_SEQUENCES = {
    "split and pick": OnnxModel("s = SplitToSequence<axis=1>(x, n); y = SequenceAt(s, i)", x=floats(2, 7), n=3, i=-1),
    "insert and stack": OnnxModel(
        "s = SequenceConstruct(x, x); t = Neg(x); u = SequenceInsert(s, t, i);"
        "y = ConcatFromSequence<axis=1, new_axis=1>(u)",
        x=floats("N", 3),
        i=1,
    ),
    "erase and join": OnnxModel(
        "s = SplitToSequence<keepdims=0>(x); u = SequenceErase(s, i); y = ConcatFromSequence<axis=0>(u)",
        x=floats(4, 3),
        i=-3,
    ),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", INNER_SEQUENCES)
def test_inner_sequence(name, route, tmp_path):
    assert_route(INNER_SEQUENCES[name].save(tmp_path), route, INNER_SEQUENCES[name].input_sets())


@pytest.mark.parametrize("route", ["run", "onnx"])
def test_a_sequence_of_free_length(route, tmp_path):
    model = OnnxModel("s = SplitToSequence(x); y = ConcatFromSequence<axis=1>(s)", x=floats("N", 3))
    assert_route(model.save(tmp_path), route, model.input_sets())


@pytest.mark.parametrize("route", ROUTES)
def test_a_split_into_many_parts(route, tmp_path):
    model = OnnxModel(
        "y = ConvTranspose<group=160, strides=[2,2]>(x, w)", x=floats(1, 160, 3, 2), w=weights(160, 1, 2, 2)
    )
    assert_route(model.save(tmp_path), route, model.input_sets())


def save_text(folder, graph):
    path = folder / "source.onnx"
    onnx.save(parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]> {graph}'), path)
    return path


MAPS = {
    "a vocabulary": (
        "g (map(string, float) m) => (float[1,3] y)"
        '{ y = ai.onnx.ml.DictVectorizer<string_vocabulary=["b","é","z"]>(m) }',
        {"é": 4.0, "b": -1.5},
    ),
    "dense": ("g (map(int64, float) m) => (float[1,N] y) { y = ai.onnx.ml.CastMap(m) }", {7: 1.5, 2: -3.0, 4: 8.0}),
    "sparse": (
        "g (map(int64, float) m) => (int64[1,5] y)"
        '{ y = ai.onnx.ml.CastMap<cast_to="TO_INT64", map_form="SPARSE", max_map=5>(m) }',
        {3: 6.0, 1: -2.0},
    ),
}


@pytest.mark.parametrize("name", MAPS)
def test_a_map_input(name, tmp_path):
    graph, value = MAPS[name]
    source = save_text(tmp_path, graph)
    expected = run_onnxruntime(source, {"m": value})
    assert nnferry.load(source).inputs[0].container == "map"
    assert_same(nnferry.load(source).run({"m": value}), expected)
    assert_same(run_onnxruntime(convert(source, tmp_path / "written.onnx"), {"m": value}), expected)


def test_strings_in_files_and_on_the_terminal(tmp_path):
    source = save_text(
        tmp_path, 'g (string[N] a) => (string[N] y) { y = StringNormalizer<case_change_action="UPPER">(a) }'
    )
    words = np.array(["ferry", "", "żółw 船", "a\x1b[2J"])
    assert run_engine(source, {"a": words})["y"].tolist() == np.char.upper(words).tolist()
    np.save(tmp_path / "words.npy", words)
    shown = cli("run", source, "--input", tmp_path / "words.npy").stdout
    assert "'ŻÓŁW 船'" in shown
    assert "\x1b" not in shown


PATTERNS = [r"\d+(\.\d{1,2})?", r"[\w.\-]+@[^\s\]]+", r"(?:a|b)*?c", r"ż.ł\S", r"[[:alpha:]\[]+\\"]
TEXTS = ["3.14", "3.141", "a-b.c@d", "a@b]", "abac", "żółw", "ab[\\", "", "c\n"]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_patterns(pattern, tmp_path):
    path = save_text(tmp_path, 'g (string[N] a) => (bool[N] y) { y = RegexFullMatch<pattern="">(a) }')
    model = onnx.load(path)
    model.graph.node[0].attribute[0].s = pattern.encode()
    onnx.save(model, path)
    inputs = {"a": np.array(TEXTS, object)}
    expected = run_onnxruntime(path, inputs)
    assert expected["y"].any()
    assert_same(nnferry.load(path).run(inputs), expected)


def test_a_container_of_the_wrong_type_is_refused(tmp_path):
    model = nnferry.load(save_text(tmp_path, "g (seq(float[N]) s) => (int64 y) { y = SequenceLength(s) }"))
    assert model.run({"s": [np.ones(2, "float32")] * 3})["y"] == 3
    with pytest.raises(nnferry.ModelError, match="the input 's' is sequence"):
        model.run({"s": [np.ones(2, "int8")]})


def test_info_describes_a_container(tmp_path):
    source = save_text(tmp_path, "g (seq(float[N]) s) => (int64 y) { y = SequenceLength(s) }")
    assert "s: sequence of float32[N]" in cli("info", source).stdout
    assert json.loads(cli("info", source, "--json").stdout)["inputs"][0]["element"]["dtype"] == "float32"


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"])
def test_every_half_float_rounds_to_8_bits_as_ml_dtypes_does(name, tmp_path):
    dtype = np.dtype(getattr(ml_dtypes, name))
    code = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    graph = f"g (float[N] x) => (float[N] y) {{ small = Cast<to={code}, saturate=0>(x) y = Cast<to=1>(small) }}"
    x = np.arange(2**16, dtype="uint16").view("float16").astype("float32")
    with np.errstate(invalid="ignore"):
        expected = x.astype(dtype).astype("float32")
    np.testing.assert_array_equal(nnferry.load(save_text(tmp_path, graph)).run({"x": x})["y"], expected)


def test_doubles_round_to_half_floats_as_numpy_does(tmp_path):
    halves = np.arange(0x7C00, dtype="uint16").view("float16").astype("float64")
    ties = (halves + np.append(halves[1:], 65536)) / 2
    x = np.concatenate([halves, ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf)])
    source = OnnxModel("y = Cast<to=10>(x)", x=floats("N", dtype="float64")).save(tmp_path)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(run_engine(source, {"x": x})["y"], x.astype("float16"))
