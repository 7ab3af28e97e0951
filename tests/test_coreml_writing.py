"""Models of other formats as .mlmodel files: what changes, what is declared, and what is refused."""

import nnferry
import numpy as np
import onnx
import onnx_cases
import pytest
import tflite_cases
from coreml_builder import kinds_of, read
from coreml_rules import assert_valid
from onnx import TensorProto, helper
from onnx_builder import OnnxModel
from PIL import Image
from support import assert_same, cli, run_onnxruntime
from tensors import booleans, floats, integers, weights

CASES = {f"ONNX {name}": case for name, case in onnx_cases.CASES.items()}
CASES |= {f"TFLite {name}": case for name, case in tflite_cases.CASES.items()}
REFUSALS = {
    "ONNX Add rank 6": "more than five axes",
    "ONNX Transpose rank 7": "more than five axes",
    "ONNX Add past 32 bits": "loses digits",
    "TFLite BITWISE_XOR": "no such operator",
    "TFLite BITCAST": "no such operator",
}


@pytest.mark.parametrize("name", [name for name in CASES if name not in REFUSALS])
def test_an_operator_is_verified_and_valid(name, tmp_path):
    assert nnferry.convert(CASES[name].save(tmp_path), tmp_path / "written.mlmodel").verified
    assert_valid(tmp_path / "written.mlmodel")


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_has_its_reason_and_leaves_nothing(name, tmp_path):
    source = CASES[name].save(tmp_path)
    with pytest.raises(nnferry.ModelError, match=REFUSALS[name]):
        nnferry.convert(source, tmp_path / "written.mlmodel")
    assert list(tmp_path.iterdir()) == [source]


def test_channel_major_space_to_depth(tmp_path):
    source = tmp_path / "source.nfir"
    graph = "entry main (%x: float32[1,2,4,6]) {\n %y = SPACE_TO_DEPTH(%x) size=2 channel_major\n return (%y)\n}"
    source.write_text(f"nfir\n{graph}\noutput y\n")
    assert nnferry.convert(source, tmp_path / "written.mlmodel").verified
    x = floats(1, 2, 4, 6).draw("x")
    expected = x.reshape(1, 2, 2, 2, 3, 2).transpose(0, 1, 3, 5, 2, 4).reshape(1, 8, 2, 3)
    assert_same(nnferry.load(tmp_path / "written.mlmodel").run({"x": x}), {"y": expected})


@pytest.mark.parametrize("suffix", ["mlmodel", "mlpackage"])
def test_suppression_of_boxes_whose_sizes_are_all_free(suffix, tmp_path):
    source = tmp_path / "source.nfir"
    node = "%y, %count = SUPPRESS(%boxes, %scores, int32[][2], float32[][0.5], float32[][0])"
    graph = f"entry main (%boxes: float32[n,m], %scores: float32[n]) {{\n {node}\n return (%y)\n}}"
    source.write_text(f"nfir\n{graph}\noutput y\n")
    inputs = {"boxes": np.float32([[0, 0, 1, 1], [0, 0, 1, 1.1], [2, 2, 3, 3]]), "scores": np.float32([0.8, 0.9, 0.7])}
    assert nnferry.convert(source, tmp_path / f"written.{suffix}", data=inputs).verified
    assert nnferry.load(tmp_path / f"written.{suffix}").run(inputs)["y"].tolist() == [1, 2]


@pytest.mark.parametrize("count", [2, 30])
def test_a_program_suppresses_among_any_number_of_boxes(count, tmp_path):
    operands = {"boxes": floats(1, "N", 4), "scores": floats(1, 1, "N"), "most": [5], "overlap": np.float32([0.3])}
    source = OnnxModel("y = NonMaxSuppression(boxes, scores, most, overlap)", **operands).save(tmp_path)
    inputs = {"boxes": floats(1, count, 4).draw("boxes"), "scores": floats(1, 1, count).draw("scores")}
    assert nnferry.convert(source, tmp_path / "written.mlpackage", data=inputs).verified
    expected = run_onnxruntime(source, inputs)["y"].astype(np.int32)
    assert_same(nnferry.load(tmp_path / "written.mlpackage").run(inputs), {"y": expected})


def test_names_become_legal_and_stay_distinct(tmp_path):
    names = ["17", "a/b", "a_b", "conv4-2", "tensor"]
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 3, 2, 2]) for name in names]
    nodes = [
        helper.make_node(kind, [a], [b])
        for kind, a, b in zip(["Relu", "Sin", "Neg", "Exp"], names, names[1:], strict=False)
    ]
    graph = helper.make_graph(nodes, "chain", ports[:1], ports[1:])
    source, target = tmp_path / "source.onnx", tmp_path / "written.mlmodel"
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), source)
    report = nnferry.convert(source, target, pictures={"17": nnferry.Picture()})
    assert_valid(target)
    assert set(report.renamed) == set(names) - {"a_b"}
    assert read(target).description.input[0].type.HasField("imageType")
    pixels = floats(1, 3, 2, 2, low=0, high=255).draw("x")
    expected = {report.renamed.get(name, name): y for name, y in run_onnxruntime(source, {"17": pixels / 255}).items()}
    assert_same(nnferry.load(target).run({report.renamed["17"]: pixels}), expected)
    printed = cli("convert", source, target)
    assert all(
        old in printed.stdout + printed.stderr and new in printed.stdout + printed.stderr
        for old, new in report.renamed.items()
    )


def test_an_image_classifier_takes_raw_pixels(tmp_path):
    """Core ML's own preprocessing has one scale for all channels."""
    layers = "c = Conv(x, w) f = Flatten(c) y = Softmax(f)"
    source = OnnxModel(layers, x=floats(1, 3, 2, 2), w=weights(2, 3, 2, 2)).save(tmp_path)
    target, mean, std = tmp_path / "written.mlmodel", (120, 110, 100), (58, 40, 70)
    about = {"author": "Us", "license": "MIT", "description": "Tells pets apart"}
    picture = nnferry.Picture("bgr", mean, std)
    assert nnferry.convert(source, target, pictures={"x": picture}, labels=["cat", "dog"], **about).verified
    assert_valid(target)
    spec = read(target)
    declared, metadata = spec.description.input[0].type.imageType, spec.description.metadata
    assert (declared.colorSpace, declared.height, declared.width) == (declared.BGR, 2, 2)
    assert [metadata.author, metadata.license, metadata.shortDescription] == list(about.values())
    assert spec.neuralNetworkClassifier.stringClassLabels.vector == ["cat", "dog"]

    pixels = integers(2, 2, 3, dtype="uint8", low=0, high=255).draw("x")
    chances = run_onnxruntime(
        source, {"x": np.float32((pixels[..., ::-1] - np.array(mean)) / std).transpose(2, 0, 1)[None]}
    )["y"][0]
    Image.fromarray(pixels).save(tmp_path / "picture.png")
    cli("run", target, "--input", tmp_path / "picture.png", "--output", tmp_path / "results.npz")
    outputs = np.load(tmp_path / "results.npz")
    assert outputs[spec.description.predictedFeatureName] == ["cat", "dog"][chances.argmax()]
    np.testing.assert_allclose(outputs[spec.description.predictedProbabilitiesName], chances, rtol=1e-4)


@pytest.mark.parametrize("name", ["written.mlmodel", "written.mlpackage/Data/com.apple.CoreML/model.mlmodel"])
def test_a_label_that_is_not_utf8_does_not_spoil_the_file(name, tmp_path):
    source = OnnxModel("y = Softmax(x)", x=floats(1, 2)).save(tmp_path)
    (labels := tmp_path / "labels.txt").write_text("café\ntea\n", "latin-1")
    cli("convert", source, tmp_path / name.split("/")[0], "--labels", labels)
    assert "caf\ufffd".encode() in read(tmp_path / name).SerializeToString()


def test_types_and_scalars_that_core_ml_lacks(tmp_path):
    model = OnnxModel("s = ReduceSum<keepdims=0>(n) y = Where(c, n, s)", n=integers(4, dtype="int64"), c=booleans(4))
    source, target = model.save(tmp_path), tmp_path / "written.mlmodel"
    report = nnferry.convert(source, target)
    assert_valid(target)
    written = nnferry.load(target)
    assert {port.dtype.name for port in (*written.inputs, *written.outputs)} == {"int32"}
    assert any("2^24" in change for change in report.changes)
    inputs = {"n": np.int32([1, 2, 3, 4]), "c": np.int32([1, 0, 0, 1])}
    assert_same(written.run(inputs), {"y": np.int32([1, 10, 10, 4])})


def test_the_ends_of_int32_stay_what_they_are(tmp_path):
    ends = np.int32([-(2**31), 2**31 - 1])
    source = OnnxModel("y = Where(c, ends, n)", c=booleans(2), n=integers(2), ends=ends).save(tmp_path)
    nnferry.convert(source, tmp_path / "written.mlmodel")
    outputs = nnferry.load(tmp_path / "written.mlmodel").run({"c": np.int32([1, 1]), "n": np.int32([0, 0])})
    assert_same(outputs, {"y": ends})


def test_a_range_of_sizes_is_declared(tmp_path):
    source, target = OnnxModel("y = Relu(x)", x=floats("N", "T")).save(tmp_path), tmp_path / "written.mlmodel"
    nnferry.convert(source, target, shapes={"x": ((2, 8), (3, None))})
    assert_valid(target)
    ranges = read(target).description.input[0].type.multiArrayType.shapeRange.sizeRanges
    assert [(bounds.lowerBound, bounds.upperBound) for bounds in ranges] == [(2, 8), (3, -1)]


def test_common_layers_stay_whole(tmp_path):
    layers = "c = Conv<pads=[1,1,1,1]>(x, w, b) r = Relu(c) p = GlobalAveragePool(r) f = Flatten(p) y = Gemm(f, d)"
    model = OnnxModel(layers, x=floats(1, 3, 5, 5), w=weights(4, 3, 3, 3), b=weights(4), d=weights(4, 2))
    nnferry.convert(model.save(tmp_path), tmp_path / "written.mlmodel")
    assert kinds_of(tmp_path / "written.mlmodel") == [
        "convolution",
        "activation",
        "pooling",
        "reshapeStatic",
        "innerProduct",
    ]


def test_a_volume_s_quantised_filter_is_expanded(tmp_path):
    codes = np.arange(-48, 48, dtype=np.int8).reshape(4, 3, 2, 2, 2)
    nodes = "w = DequantizeLinear(codes, scale); y = Conv(x, w)"
    source = OnnxModel(nodes, x=floats(1, 3, 3, 3, 3), codes=codes, scale=np.float32(0.1)).save(tmp_path)
    assert nnferry.convert(source, tmp_path / "written.mlmodel").verified
    assert_valid(tmp_path / "written.mlmodel")


def test_the_report_says_what_checked_it(tmp_path):
    source, target = OnnxModel("y = Relu(x)", x=floats(3)).save(tmp_path), tmp_path / "written.mlmodel"
    for pair in [(source, target), (target, tmp_path / "back.onnx")]:
        assert "not on Apple hardware" in cli("convert", *pair).stdout
        assert "not on Apple hardware" in nnferry.convert(*pair).caveat
