"""Bad input is named for what it is, and no failure costs the user a file."""

import io
import json
import pickle
import re
import zipfile

import numpy as np
import onnx
import pytest
import tflite_cases
from ai_edge_litert.schema_py_generated import BuiltinOperator
from onnx_builder import OnnxModel
from support import assert_same, cli, convert, run_engine, run_onnxruntime, run_owner
from tensors import floats, weights
from tflite_builder import TfliteModel, op, pack

DENSE = OnnxModel("p = Gemm(x, w, b); y = Tanh(p)", x=floats(5, 37), w=weights(37, 29), b=weights(29))
MODELS = {"onnx": DENSE, "tflite": tflite_cases.CASES["CONV_2D dilated"]}
PYTORCH_MAGIC = 0x1950A86A20F9469CFC6C  # the first pickle in a file from before PyTorch 1.6


def pytorch_archive():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({"weight": [1.0]}, protocol=2))
        archive.writestr("model/version", "3\n")
    return content.getvalue()


NOT_MODELS = {  # the content, and words that the message must have
    "missing": (None, "no such file|not exist|missing|not found"),
    "empty": (b"", "empty"),
    "LFS pointer": (b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 1234\n", "lfs"),
    "web page": (b"\n<!DOCTYPE html>\n<html><head><title>Sign in</title></head></html>\n", "html"),
    "PyTorch archive": (pytorch_archive(), "pytorch"),
    "PyTorch pickle": (pickle.dumps(PYTORCH_MAGIC, protocol=2) + pickle.dumps(1001, protocol=2), "pytorch"),
}


def refusal(*args):
    """The message of a command that must fail."""
    done = cli(*args, check=False)
    assert done.returncode == 1, done.stderr
    assert done.stderr.strip()
    return done.stderr


def assert_named(path, words):
    target = path.with_name("converted.tflite")
    for command in (["info", path], ["run", path], ["convert", path, target]):
        message = refusal(*command)
        assert path.name in message
        # The folder is named after the test, and so may hold the very words.
        assert re.search(words, message.replace(str(path.parent), ""), re.IGNORECASE), message
    assert not target.exists()


@pytest.mark.parametrize("kind", NOT_MODELS)
def test_a_file_that_is_no_model_is_named_for_what_it_is(kind, tmp_path):
    content, words = NOT_MODELS[kind]
    path = tmp_path / "model.onnx"
    if content is not None:
        path.write_bytes(content)
    assert_named(path, words)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("suffix", MODELS)
def test_a_truncated_file_is_named(suffix, share, tmp_path):
    path = MODELS[suffix].save(tmp_path)
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    assert_named(path, "truncated")


def test_the_format_comes_from_the_content(tmp_path):
    source, inputs = MODELS["tflite"].save(tmp_path), MODELS["tflite"].input_sets()[0]
    expected = run_owner(source, inputs)
    assert_same(run_engine(source.rename(tmp_path / "misnamed.onnx"), inputs), expected)


@pytest.fixture
def unsupported(tmp_path):
    """Three nodes of operators that nobody has, the later ones behind the first."""
    model = OnnxModel("a = Relu(x); b = Neg(a); c = Abs(b); d = Exp(c); y = Sin(d)", x=floats(5, 7)).proto()
    model.opset_import.append(onnx.helper.make_opsetid("com.example", 1))
    for index, name, operator in [(0, "first", "Whirl"), (2, "second", "Twirl"), (3, "third", "Whirl")]:
        node = model.graph.node[index]
        node.name, node.op_type, node.domain = f"{name}_node", operator, "com.example"
    path = tmp_path / "source.onnx"
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("command", ["run", "convert"])
def test_all_unsupported_nodes_are_listed_at_once(command, unsupported, tmp_path):
    target = [tmp_path / "converted.tflite"] if command == "convert" else []
    lines = refusal(command, unsupported, *target).splitlines()
    for name, operator in [("first_node", "Whirl"), ("second_node", "Twirl"), ("third_node", "Whirl")]:
        assert any(name in line and operator in line for line in lines), lines


def test_all_unsupported_tflite_operators_are_listed_at_once(tmp_path):
    model = TfliteModel(op("t = NEG x"), op("y = ABS t"), x=floats(5, 7)).tree()
    for code, name in zip(model.operatorCodes, ["Whirl", "Twirl"], strict=True):
        code.builtinCode = code.deprecatedBuiltinCode = BuiltinOperator.CUSTOM
        code.customCode = name
    source = tmp_path / "source.tflite"
    source.write_bytes(pack(model))
    message = refusal("convert", source, tmp_path / "converted.onnx")
    assert "Whirl" in message
    assert "Twirl" in message


def test_a_failure_leaves_no_file(unsupported, tmp_path):
    refusal("convert", unsupported, tmp_path / "converted.tflite")
    assert list(tmp_path.iterdir()) == [unsupported]


def test_a_failure_leaves_the_old_file(unsupported, tmp_path):
    target = tmp_path / "converted.tflite"
    target.write_bytes(b"an earlier result")
    refusal("convert", unsupported, target)
    assert target.read_bytes() == b"an earlier result"
    assert set(tmp_path.iterdir()) == {unsupported, target}


def test_a_target_in_a_missing_folder_is_named(tmp_path):
    assert "nowhere" in refusal("convert", DENSE.save(tmp_path), tmp_path / "nowhere" / "converted.tflite")


@pytest.mark.parametrize("suffix", MODELS)
def test_converting_a_file_onto_itself_is_safe(suffix, tmp_path):
    path, inputs = MODELS[suffix].save(tmp_path), MODELS[suffix].input_sets()[0]
    expected = run_owner(path, inputs)
    assert_same(run_owner(convert(path, path), inputs), expected)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("target_suffix", MODELS)
@pytest.mark.parametrize("suffix", MODELS)
def test_the_same_input_gives_the_same_bytes(suffix, target_suffix, tmp_path):
    source = MODELS[suffix].save(tmp_path)
    first, second = (convert(source, tmp_path / f"{name}.{target_suffix}") for name in ("first", "second"))
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize("suffix", MODELS)
@pytest.mark.parametrize(
    "nodes",
    ["y = Sub(x, x)", "a = Abs(x); b = Neg(a); y = Relu(b)", "a = Exp(x); b = Neg(a); y = Sqrt(b)"],
    ids=["cancelled", "clamped", "NaN"],
)
def test_outputs_that_say_nothing_do_not_verify(nodes, suffix, tmp_path):
    target = tmp_path / f"converted.{suffix}"
    done = cli("convert", OnnxModel(nodes, x=floats(5, 7)).save(tmp_path), target, "--json")
    assert json.loads(done.stdout)["verified"] is False
    assert target.exists()


@pytest.mark.parametrize(
    "inputs",
    [{"x": np.zeros((5, 36), "float32")}, {"x": np.zeros(37, "float32")}, {"other": np.zeros((5, 37), "float32")}],
    ids=["size", "rank", "name"],
)
def test_inputs_that_do_not_fit_are_refused(inputs, tmp_path):
    given, results = tmp_path / "inputs.npz", tmp_path / "outputs.npz"
    np.savez(given, **inputs)
    message = refusal("run", DENSE.save(tmp_path), "--input", given, "--output", results)
    assert re.search(rf"\b{next(iter(inputs))}\b", message)
    assert not results.exists()


# ---- Weights in a side file


@pytest.fixture
def split_model(tmp_path):
    """The path of model/split.onnx, whose weights are in model/weights.bin."""
    path = tmp_path / "model" / "split.onnx"
    path.parent.mkdir()
    onnx.save(DENSE.proto(), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


def point_weights_at(path, location):
    model = onnx.load(path, load_external_data=False)
    for weight in model.graph.initializer:
        next(entry for entry in weight.external_data if entry.key == "location").value = location
    path.write_bytes(model.SerializeToString())


@pytest.mark.parametrize("suffix", MODELS)
def test_external_data_is_read(suffix, split_model, tmp_path):
    inputs = DENSE.input_sets()[0]
    expected = run_onnxruntime(split_model, inputs)
    assert_same(run_engine(split_model, inputs), expected)
    assert_same(run_owner(convert(split_model, tmp_path / f"converted.{suffix}"), inputs), expected)


def test_links_into_one_folder_are_followed(split_model, tmp_path):
    """Model caches keep the files in one folder, and links to them in another."""
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    for file in split_model.parent.iterdir():
        (snapshot / file.name).symlink_to(file)
    inputs = DENSE.input_sets()[0]
    assert_same(run_engine(snapshot / split_model.name, inputs), run_onnxruntime(split_model, inputs))


@pytest.mark.parametrize("way", ["relative", "absolute", "link", "similar name"])
def test_external_data_outside_the_folder_is_refused(way, split_model, tmp_path):
    inside = split_model.with_name("weights.bin")
    neighbour = tmp_path / ("model2" if way == "similar name" else "other")
    neighbour.mkdir()
    outside = inside.rename(neighbour / inside.name)
    if way == "link":
        inside.symlink_to(outside)
    else:
        point_weights_at(split_model, str(outside) if way == "absolute" else f"../{neighbour.name}/{inside.name}")
    assert inside.name in refusal("convert", split_model, tmp_path / "converted.tflite")


@pytest.mark.parametrize("damage", ["missing", "short", "LFS pointer"])
def test_damaged_external_data_is_named(damage, split_model, tmp_path):
    side_file = split_model.with_name("weights.bin")
    if damage == "missing":
        side_file.unlink()
    elif damage == "LFS pointer":  # long enough to pass for the weights
        side_file.write_bytes(NOT_MODELS[damage][0].ljust(side_file.stat().st_size))
    else:
        side_file.write_bytes(side_file.read_bytes()[:-8])
    assert side_file.name in refusal("convert", split_model, tmp_path / "converted.tflite")


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("coremldata.bin", "compiled Core ML"),
        ("checkpoint", "TensorFlow checkpoint"),
        ("1/saved_model.pb", "has one inside: '/1'"),
        ("notes.txt", "neither a SavedModel nor"),
    ],
)
def test_a_folder_that_is_no_model_is_named_for_what_it_is(entry, words, tmp_path):
    path = tmp_path / "given" / entry
    path.parent.mkdir(parents=True)
    path.touch()
    assert words in refusal("info", tmp_path / "given").replace(str(tmp_path / "given"), "")


def test_a_graph_def_does_not_replace_the_main_file_of_a_saved_model(tmp_path):
    source = DENSE.save(tmp_path)
    main_file = convert(source, tmp_path / "model.savedmodel") / "saved_model.pb"
    content = main_file.read_bytes()
    done = cli("convert", source, main_file, check=False)
    assert (done.returncode, main_file.read_bytes()) == (2, content)
    assert "--to savedmodel" in done.stderr


def test_the_working_folder_is_not_replaced(tmp_path, monkeypatch):
    source, folder = DENSE.save(tmp_path), tmp_path / "empty"
    folder.mkdir()
    monkeypatch.chdir(folder)
    assert "working folder" in refusal("convert", source, ".", "--to", "savedmodel")
