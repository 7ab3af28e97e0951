"""What `run` saves, tensors in ONNX's own files, and conversion of many models."""

import json
import os
import pty
import subprocess

import flatbuffers
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_builder import OnnxModel
from PIL import Image
from support import NNFERRY, ROOT, assert_same, cli, convert, read_tflite, run_litert, run_onnxruntime, schema
from tensors import floats

DIGITS = ROOT / "examples/digits.onnx"


def echo(folder, arrays):
    """A model that gives back its inputs, and an .npz of them."""
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in arrays.items()
    ]
    nodes = [helper.make_node("Identity", [name], [f"{name}!"]) for name in arrays]
    outputs = [helper.make_value_info(f"{port.name}!", port.type) for port in inputs]
    onnx.save(helper.make_model(helper.make_graph(nodes, "echo", inputs, outputs)), folder / "echo.onnx")
    np.savez(folder / "inputs.npz", **arrays)
    return folder / "echo.onnx", "--input", folder / "inputs.npz"


def test_intermediates_and_vectors(tmp_path):
    path = OnnxModel("a = Relu(x); b = Neg(a); y = Exp(b)", x=floats(2, 5)).save(tmp_path)
    cli("run", path, "--intermediates", "-o", tmp_path / "all.npz", "--vectors", tmp_path / "vectors.npz")
    vectors, everything = dict(np.load(tmp_path / "vectors.npz")), dict(np.load(tmp_path / "all.npz"))
    rectified = np.maximum(vectors["x"], 0)
    assert_same(everything, {"y": np.exp(-rectified), "a": rectified, "b": -rectified})
    np.savez(tmp_path / "replay.npz", x=-vectors["x"], y=vectors["y"])
    cli("run", path, "--input", tmp_path / "replay.npz", "-o", tmp_path / "out.npz")
    assert_same(dict(np.load(tmp_path / "out.npz")), run_onnxruntime(path, {"x": -vectors["x"]}))


def test_vectors_as_c_arrays(tmp_path):
    arrays = {
        "a b": np.float32([[0.1, -np.inf, 1e-42], [-0.0, 3.4e38, 7]]),
        "a*/\n#error b": np.int64([-(2**63), 2**63 - 1]),
        "a-b": np.float16([0.1, 2]),
        "flag": np.array(True),
        "wide": np.uint64([2**64 - 1]),
    }
    cli("run", *echo(tmp_path, arrays), "--vectors", tmp_path / "vectors.h")
    names = ["input_a_b", "input_a____error_b", "input_a_b_1", "input_flag", "output_wide_", "input_a_b_shape"]
    writes = "".join(f"fwrite({name}, sizeof {name}, 1, stdout);" for name in names)
    (tmp_path / "main.c").write_text(f'#include <stdio.h>\n#include "vectors.h"\nint main(void) {{ {writes} }}')
    subprocess.run(["cc", "-std=c99", "-pedantic", "-Werror", "main.c"], cwd=tmp_path, check=True)
    expected = b"".join(array.tobytes() for array in [*arrays.values(), np.int64([2, 3])])
    assert subprocess.run([tmp_path / "a.out"], capture_output=True).stdout == expected


PIXELS = np.random.default_rng(0).integers(0, 256, (5, 7, 3), dtype="uint8")
PLANES = PIXELS.transpose(2, 0, 1)[None].astype("float32")


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (PIXELS, PIXELS),
        (PLANES, PIXELS),
        (PLANES / 255, PIXELS),
        (PLANES / 127.5 - 1, PIXELS),
        (PLANES[:, :1] / 255, PIXELS[..., 0]),
        (np.int64([[0, 1], [5, 2]]), [[0, 51], [255, 102]]),
    ],
    ids=["bytes", "pixels", "shares", "signed", "grey", "classes"],
)
def test_an_output_as_a_picture(tmp_path, array, expected):
    cli("run", *echo(tmp_path, {"scores": np.float32([1, 2]), "x": array}), "-o", tmp_path / "out.png")
    np.testing.assert_array_equal(Image.open(tmp_path / "out.png"), expected)


def normalising_metadata(mean, deviation):
    """TFLite Metadata for one input. Each table is given by its slots."""
    builder = flatbuffers.Builder()

    def table(slots, union_type=0):
        builder.StartObject(8)
        builder.PrependUint8Slot(0, union_type, 0)
        for slot, offset in slots.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        return builder.EndObject()

    def one(offset):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    options = table(dict(enumerate(builder.CreateNumpyVector(np.float32(each)) for each in (mean, deviation))))
    tensor = table({4: one(table({1: options}, union_type=1))})
    builder.Finish(table({3: one(table({2: one(tensor)}))}), b"M001")
    return np.frombuffer(builder.Output(), "uint8")


def test_a_picture_is_normalised_as_the_metadata_says(tmp_path):
    path = convert(OnnxModel("y = Neg(x)", x=floats(1, 5, 7, 3)).save(tmp_path), tmp_path / "model.tflite")
    model, builder = read_tflite(path), flatbuffers.Builder()
    model.metadata = [schema.MetadataT("TFLITE_METADATA", len(model.buffers))]
    model.buffers.append(schema.BufferT(normalising_metadata([100, 110, 120], [50])))
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    Image.fromarray(PIXELS).save(tmp_path / "in.png")
    for options, expected in [([], (PIXELS - [100, 110, 120]) / 50), (["--std", 2], PIXELS / 2)]:
        cli("run", path, "--input", tmp_path / "in.png", "-o", tmp_path / "out.npz", *options)
        assert_same(dict(np.load(tmp_path / "out.npz")), {"y": -np.float32([expected])})


def test_no_picture_to_save(tmp_path):
    assert "no output is a picture" in cli("run", DIGITS, "-o", tmp_path / "out.png", check=False).stderr
    assert not os.listdir(tmp_path)


def test_tensor_protos_as_inputs(tmp_path):
    path = OnnxModel("y = Sub(a, b)", a=floats(2), b=floats(2)).save(tmp_path)
    onnx.save_tensor(numpy_helper.from_array(np.float32([5, 7]), "b"), tmp_path / "named.pb")
    onnx.save_tensor(helper.make_tensor("other", onnx.TensorProto.FLOAT, [2], [1, 2]), tmp_path / "listed.pb")
    assert cli("run", path, "--input", tmp_path / "named.pb", "--input", f"a={tmp_path}/listed.pb").stdout.startswith(
        "y: float32[2] = -4, -5\n"
    )
    (tmp_path / "cut.pb").write_bytes((tmp_path / "named.pb").read_bytes()[:-2])
    assert "cut.pb" in cli("run", path, "--input", tmp_path / "cut.pb", check=False).stderr


def test_many_models_into_a_folder(tmp_path):
    source = OnnxModel("y = Relu(x)", x=floats(3)).save(tmp_path)
    (tmp_path / "broken.onnx").write_bytes(b"nonsense")
    line = ["convert", tmp_path / "broken.onnx", DIGITS, source, tmp_path / "out", "--to", "tflite"]
    done = cli(*line, check=False)
    assert done.returncode == 1
    assert done.stdout.endswith(f"Converted 2 of 3, and verified 2\nFailed: {tmp_path}/broken.onnx\n")
    assert sorted(os.listdir(tmp_path / "out")) == ["digits.tflite", "source.tflite"]
    assert run_litert(tmp_path / "out/source.tflite", {"x": np.float32([-1, 0, 2])})["y"].tolist() == [0, 0, 2]
    models = json.loads(cli(*line, "--json", check=False).stdout)["models"]
    assert [(bool(model["error"]), model.get("verified")) for model in models] == [(True, None), *[(False, True)] * 2]


def test_options_that_declare_things(tmp_path):
    options = [
        "--picture",
        "gray",
        "--mean",
        10,
        "--std",
        200,
        "--labels",
        ROOT / "examples/labels.txt",
        "--author",
        "A",
    ]
    cli("convert", DIGITS, tmp_path / "digits.mlmodel", *options)
    summary = json.loads(cli("info", tmp_path / "digits.mlmodel", "--json").stdout)
    assert (summary["inputs"][0]["picture"], len(summary["labels"])) == ("gray", 10)
    assert summary["metadata"]["model_author"] == "A"


def test_a_name_neither_breaks_a_message_nor_goes_without_a_suggestion(tmp_path):
    model = onnx.load(DIGITS)
    model.graph.node[0].name, model.graph.node[0].op_type = "a\n  forged", "Unknown"
    onnx.save(model, tmp_path / "model.onnx")
    lines = cli("run", tmp_path / "model.onnx", check=False).stderr.splitlines()
    assert (len(lines), lines[1].startswith(r"  node 'a\n  forged' (Unknown)")) == (2, True)
    assert "did you mean 'strokes'?" in cli("run", DIGITS, "--outputs", "stroks", check=False).stderr
    assert "did you mean 'image'?" in cli("run", DIGITS, "--shape", "imgae=1,1,28,28", check=False).stderr


@pytest.mark.parametrize(
    ("environment", "has_colour"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_colour_on_a_terminal(environment, has_colour):
    reader, terminal = pty.openpty()
    subprocess.run([NNFERRY, "check", DIGITS], stdout=terminal, env=environment, check=True)
    assert (b"\x1b[32mvalid" in os.read(reader, 4096)) == has_colour
    assert "\x1b" not in cli("check", DIGITS).stdout
    os.close(reader)
    os.close(terminal)
