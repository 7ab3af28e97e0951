"""Files as people really have them read like clean ones, and nothing in a model reaches outside its folder."""

import bz2
import hashlib
import io
import json
import lzma
import os
import struct
import tarfile
import zipfile

import numpy as np
import onnx
import pytest
from file_builder import File, refusal
from onnx_builder import OnnxModel
from support import assert_same, cli, run_engine, run_onnxruntime
from tensors import floats, weights

MODEL = OnnxModel("p = MatMul(x, w); y = Tanh(p)", x=floats(2, 40), w=weights(40, 30))
INPUTS = MODEL.input_sets()[0]
BINARY_FORMS = ["onnx", "tflite", "circle", "mlmodel", "mlpackage", "graphdef", "savedmodel"]
TEXT_FORMS = ["onnx-text", "onnx-json", "tflite-json", "circle-json", "graphdef-text", "graphdef-json", "nfir"]
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 4800\n"


@pytest.fixture
def source(tmp_path):
    return MODEL.save(tmp_path)


@pytest.fixture
def expected(source):
    return run_onnxruntime(source, INPUTS)


def written_as(form, source, path):
    cli("convert", source, path, "--to", form)
    return path


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
@pytest.mark.parametrize("form", BINARY_FORMS + TEXT_FORMS)
def test_odd_paths(form, locale, source, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", locale)
    folder = tmp_path / os.fsdecode("mes modèles (1) 模型 %s".encode() + b" \xe9")
    folder.mkdir()
    path = written_as(form, source, folder / "réseau final.PT")
    assert_same(run_engine(path, INPUTS), expected)
    for verb in (["info"], ["check"], ["dump"], ["diff", source], ["view", "-o", folder / "vue é.HTML"]):
        cli(*verb, path)


@pytest.mark.parametrize("extension", ["ONNX", "TFLite", "CIRCLE", "MLMODEL", "MLPackage", "PB", "SavedModel"])
def test_an_extension_in_capitals(extension, source, tmp_path):
    report = json.loads(cli("convert", source, tmp_path / f"out.{extension}", "--json").stdout)
    assert report["format"] == {"pb": "graphdef"}.get(extension.lower(), extension.lower())


@pytest.mark.parametrize("form", [*TEXT_FORMS, "savedmodel-text"])
def test_text_from_windows(form, source, expected, tmp_path):
    path = written_as(form, source, tmp_path / "model")
    file = path / "saved_model.pbtxt" if path.is_dir() else path
    text = file.read_text().replace("\n", "\r\n")
    for encoding in ("utf-8", "utf-8-sig"):
        file.write_bytes(text.encode(encoding))
        assert_same(run_engine(path, INPUTS), expected)
    file.write_bytes(text.encode("utf-16"))
    assert "UTF-16" in refusal("info", path)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_labels_from_any_editor(line_end, source, tmp_path):
    labels = [f"café {number}" for number in range(30)]
    (tmp_path / "labels.txt").write_bytes(line_end.join([*labels, "", ""]).encode("utf-8-sig"))
    cli("convert", source, tmp_path / "out.tflite", "--labels", tmp_path / "labels.txt")
    assert json.loads(cli("info", tmp_path / "out.tflite", "--json").stdout)["labels"] == labels


def test_one_array_without_a_name(source, expected, tmp_path):
    np.savez(tmp_path / "x.npz", INPUTS["x"])
    cli("run", source, "--input", tmp_path / "x.npz", "-o", tmp_path / "y.npz")
    assert_same(dict(np.load(tmp_path / "y.npz")), expected)
    cli("convert", source, tmp_path / "out.tflite", "--quantize", "int8", "--calibration", tmp_path / "x.npz")


# ---- Folders

PACKAGE_ITEMS = "Data/com.apple.CoreML"


@pytest.mark.parametrize(
    ("form", "name"),
    [
        *(("mlpackage", name) for name in ["/", "/.", "/Manifest.json", f"/{PACKAGE_ITEMS}/model.mlmodel"]),
        *(("savedmodel", name) for name in ["//", "/saved_model.pb"]),
    ],
)
def test_a_folder_by_another_name(form, name, source, expected, tmp_path):
    assert_same(run_engine(f"{written_as(form, source, tmp_path / 'model')}{name}", INPUTS), expected)


@pytest.mark.parametrize("part", ["Data", PACKAGE_ITEMS, f"{PACKAGE_ITEMS}/weights/weight.bin"])
def test_a_part_points_to_its_folder(part, source, tmp_path):
    package = written_as("mlpackage", source, tmp_path / "model")
    assert f"name its folder, '{package}'" in refusal("info", package / part)


def test_a_folder_points_to_the_model_in_it(source, tmp_path):
    assert f"has one inside: '{source}'" in refusal("info", tmp_path)


@pytest.mark.parametrize("form", BINARY_FORMS)
def test_a_model_may_be_written_onto_itself(form, source, expected, tmp_path):
    path = written_as(form, source, tmp_path / "model")
    assert_same(run_engine(written_as(form, path, path), INPUTS), expected)
    assert set(tmp_path.iterdir()) == {source, path}


@pytest.mark.parametrize("form", ["mlpackage", "savedmodel"])
@pytest.mark.parametrize("has_model", [False, True])
def test_a_folder_with_other_things_stays(form, has_model, source, tmp_path):
    folder = tmp_path / "folder"
    written_as(form, source, folder) if has_model else folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    assert "replac" in refusal("convert", source, folder, "--to", form)
    assert sorted(tmp_path.rglob("*")) == before


def test_replacing_a_folder_follows_no_link_in_it(source, tmp_path):
    package = written_as("mlpackage", source, tmp_path / "model")
    (package / "Data/link").symlink_to(tmp_path)
    written_as("mlpackage", source, package)
    assert set(tmp_path.iterdir()) == {source, package}


def test_an_output_keeps_its_link_and_its_permissions(source, tmp_path):
    real, link = tmp_path / "real", tmp_path / "link.tflite"
    real.touch(0o600)
    link.symlink_to(real)
    cli("convert", source, link)
    assert (link.is_symlink(), real.stat().st_mode & 0o777, real.read_bytes()[4:8]) == (True, 0o600, b"TFL3")


# ---- Side files. Each function makes a model in the folder that calls its side file `name`, and returns both paths.


def external_data(source, folder, name):
    model = onnx.load(source)
    (folder / "side").write_bytes(model.graph.initializer[0].raw_data)
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], name)
    model.graph.initializer[0].ClearField("raw_data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx", folder / "side"


def external_buffer(source, folder, name):
    weight = onnx.numpy_helper.to_array(onnx.load(source).graph.initializer[0]).T
    (folder / "side").write_bytes(weight.tobytes())
    file = File(folder / "model.tflite")
    file.model.externalBufferGroups = [file.schema.ExternalBufferGroupT(name)]
    file.model.externalBuffers = [file.schema.ExternalBufferT(id=1, group=0, length=weight.nbytes)]
    operands = [file.input("x", INPUTS["x"]), file.tensor(weight.shape, externalBuffer=1), -1]
    file.op(
        "TANH", [file.op("FULLY_CONNECTED", operands, file.tensor([2, 30]), "FullyConnected")], file.output([2, 30])
    )
    return file.save(), folder / "side"


def called_model(source, folder, name):
    file = File(folder / "model.circle")
    file.op("RUN_MODEL", [file.input("x", INPUTS["x"])], file.output([2, 30]), "RunModel", location=name)
    return file.save(), written_as("circle", source, folder / "side")


def manifest_item(source, folder, name):
    manifest = written_as("mlpackage", source, folder) / "Manifest.json"
    (folder / PACKAGE_ITEMS / "weights").rename(folder / "weights")
    manifest.write_text(manifest.read_text().replace("com.apple.CoreML/model.mlmodel", f"../{name}"))
    (folder / PACKAGE_ITEMS / "model.mlmodel").rename(folder / "side")
    return folder, folder / "side"


def weight_blob(source, folder, name):
    """The name takes the place of one of its length, so that the file stays well formed."""
    program = written_as("mlpackage", source, folder) / PACKAGE_ITEMS / "model.mlmodel"
    old = b"weights/weight.bin"
    program.write_bytes(
        program.read_bytes().replace(old, f"../../{name}".replace("/", "/" * (13 - len(name)), 1).encode())
    )
    return folder, (program.parent / old.decode()).rename(folder / "side")


def checkpoint(part):
    def make(source, folder, name):
        import tensorflow as tf  # here, since it takes seconds

        module = tf.Module()
        module.w = tf.Variable(onnx.numpy_helper.to_array(onnx.load(source).graph.initializer[0]))
        call = tf.function(lambda x: {"y": tf.tanh(x @ module.w)}, input_signature=[tf.TensorSpec([2, 40])])
        tf.saved_model.save(module, str(folder), signatures=call)
        return folder, folder / "variables" / part

    return make


NAMED = [external_data, external_buffer, called_model, manifest_item, weight_blob]
SIDE_FILES = {make.__name__: make for make in NAMED}
SIDE_FILES |= {"index": checkpoint("variables.index"), "shard": checkpoint("variables.data-00000-of-00001")}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model").mkdir()
    return tmp_path / "model"


@pytest.mark.parametrize("kind", SIDE_FILES)
def test_a_cache_of_links(kind, source, expected, folder, tmp_path):
    """As Hugging Face keeps it: each file is a link to one that is named after its contents."""
    path, _ = SIDE_FILES[kind](source, folder, "side")
    (tmp_path / "blobs").mkdir()
    for file in [file for file in folder.rglob("*") if file.is_file()]:
        blob = file.rename(tmp_path / "blobs" / hashlib.sha256(file.read_bytes()).hexdigest())
        file.symlink_to(os.path.relpath(blob, file.parent))
    assert_same(run_engine(path, INPUTS), expected)
    assert_same(run_onnxruntime(written_as("onnx", path, tmp_path / "out.onnx"), INPUTS), expected)


@pytest.mark.parametrize("kind", SIDE_FILES)
def test_a_side_file_that_is_something_else(kind, source, folder, tmp_path):
    path, side = SIDE_FILES[kind](source, folder, "side")
    outside = side.rename(tmp_path / "outside")
    stand_ins = {
        "leads out of the model's folder": lambda: side.symlink_to(outside),
        "not a regular file": lambda: os.mkfifo(side),
        "Git LFS": lambda: side.write_bytes(LFS_POINTER),
    }
    for words, put_in_place in stand_ins.items():
        put_in_place()
        assert words in refusal("run", path)
        assert words in refusal("convert", path, tmp_path / "out.mlmodel")
        side.unlink()


@pytest.mark.parametrize("make", NAMED)
def test_a_name_that_leads_outside(make, source, folder, tmp_path):
    path, side = make(source, folder, "../side")
    side.rename(tmp_path / "side")
    assert "leads out of the model's folder" in refusal("run", path)


def test_an_attached_file_is_never_unpacked_to_its_name(source, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    path = written_as("tflite", source, folder / "model.tflite")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("../labels.txt", "a\nb\n")
    for form in BINARY_FORMS:
        written_as(form, path, folder / form)
    assert set(tmp_path.iterdir()) == {source, folder}


# ---- What is no model


def zipped(*names):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in names:
            archive.writestr(name, "{}")
    return content.getvalue()


IMPOSTORS = [
    ("zipped Core ML package", zipped("a.mlpackage/Manifest.json", "a.mlpackage/Data/model.mlmodel")),
    ("zipped SavedModel", zipped("1/saved_model.pb")),
    ("Keras model", zipped("config.json", "model.weights.h5")),
    ("NumPy .npz", zipped("x.npy")),
    ("zip archive", zipped("model.onnx")),
    ("HDF5", b"\x89HDF\r\n\x1a\n" + bytes(40)),
    ("safetensors", struct.pack("<Q", 8) + b'{"a":{}}' + bytes(40)),
    ("GGUF", b"GGUF\x03" + bytes(40)),
    ("onnxruntime's own format", b"\x14\0\0\0ORTM" + bytes(40)),
    ("tar archive", tarfile.TarInfo("model.onnx").tobuf()),
    ("xz", lzma.compress(b"model")),
    ("bzip2", bz2.compress(b"model")),
    ("XML", b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>'),
    ("the text 'Entry not found'", b"Entry not found"),
    ("zeros", bytes(4096)),
]


@pytest.mark.parametrize(("words", "content"), IMPOSTORS, ids=range(len(IMPOSTORS)))
def test_an_impostor_is_named(words, content, source, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(content)
    for verb in (["info"], ["check"], ["dump"], ["run"], ["diff", source]):
        assert words in refusal(*verb, path)


@pytest.mark.parametrize("option", ["--input", "--labels"])
def test_data_that_has_not_been_fetched(option, source, tmp_path):
    (tmp_path / "data").write_bytes(LFS_POINTER)
    assert "Git LFS" in refusal("run", source, option, tmp_path / "data")
