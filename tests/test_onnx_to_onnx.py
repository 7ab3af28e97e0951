"""What ONNX gets back that the IR has no words for: its own nodes, unknown ones, metadata and side files."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_texts import noise, parse, refusal_of, report_of, saved
from support import assert_same, cli, convert, operator_counts, run_onnxruntime


def opsets(model):
    return {entry.domain: entry.version for entry in model.opset_import}


def op_types(model):
    return [node.op_type for node in model.graph.node]


# ---- Known nodes


@pytest.mark.parametrize(
    ("nodes", "opset", "options", "written_opset", "name", "is_kept"),
    [
        ("y = Mish(x)", 22, [], 18, "Mish", True),
        ("y = Mish(x)", 22, ["--opset", 17], 17, "Mish", False),
        ("y = Mish(x)", 18, ["--opset", 23], 23, "Mish", True),
        ("y = Hardmax<axis = 1>(x)", 13, [], 17, "Hardmax", True),
        ("y = Hardmax<axis = 1>(x)", 13, ["--opset", 12], 12, "Hardmax", False),
        ("y = Hardmax<axis = 1>(x)", 11, [], 17, "Hardmax", False),
        ("y = Hardmax<axis = 1>(x)", 11, ["--opset", 12], 12, "Hardmax", True),
    ],
)
def test_a_node_is_kept_where_it_means_the_same(nodes, opset, options, written_opset, name, is_kept, tmp_path):
    source = saved(parse(f"g (float[2,3,4] x) => (float[2,3,4] y) {{ {nodes} }}", opset), tmp_path)
    target = convert(source, tmp_path / "written.onnx", *options)
    onnx.checker.check_model(target, full_check=True)
    assert opsets(onnx.load(target)) == {"": written_opset}
    assert (name in operator_counts(target)) == is_kept
    assert_same(run_onnxruntime(target, {"x": noise(2, 3, 4)}), run_onnxruntime(source, {"x": noise(2, 3, 4)}))


@pytest.mark.parametrize(
    ("labels", "key"), [('classlabels_strings = ["a", "b"]', "string"), ("classlabels_int64s = [7, 3]", "int64")]
)
def test_zip_map_still_gives_maps(labels, key, tmp_path):
    text = f"g (float[N,2] x) => (seq(map({key}, float)) y) {{ t = Neg(x) y = ai.onnx.ml.ZipMap<{labels}>(t) }}"
    source = saved(text, tmp_path)
    target = convert(source, tmp_path / "written.onnx")
    onnx.checker.check_model(target, full_check=True)
    assert onnx.load(target).graph.output == onnx.load(source).graph.output
    assert run_onnxruntime(target, {"x": noise(3, 2)}) == run_onnxruntime(source, {"x": noise(3, 2)})


# ---- Unknown nodes

WHIRL = 't = com.example.Whirl<turns = 3>(x, "", w)'


def with_unknown(nodes, declarations="", opset=17):
    weights = "float[2] w = {1, 2}, int64[1] one = {1}, bool yes = {1}"
    return parse(f"g (float[2] x, bool c) => (float[2] y) <{weights} {declarations}> {{ {nodes} }}", opset)


def unverified(model, folder, *options):
    source, target = saved(model, folder), folder / "written.onnx"
    assert "com.example.Whirl" in json.loads(cli("info", source, "--json").stdout)["operators"]
    report = report_of(source, target, *options)
    assert not report["verified"]
    assert "com.example.Whirl" in report["reason"]
    onnx.checker.check_model(target, full_check=True)
    return onnx.load(target)


def test_an_unknown_node_is_written_back_and_the_rest_simplified(tmp_path):
    model = with_unknown(f"dead = Exp(x) {WHIRL} u = Identity(t) y = Neg(u)", ", float[2] t")
    written = unverified(model, tmp_path)
    assert op_types(written) == ["Whirl", "Neg"]
    whirl = written.graph.node[0]
    assert (whirl.input, whirl.attribute) == (["x", "", "w"], model.graph.node[1].attribute)
    assert opsets(written) == {"": 17, "com.example": 3}
    assert written.graph.value_info == model.graph.value_info


def test_what_follows_a_result_without_a_rank_is_written_back(tmp_path):
    written = unverified(with_unknown(f"{WHIRL} y = Squeeze(t)", ", float[] t"), tmp_path)
    assert op_types(written) == ["Whirl", "Squeeze"]


def test_what_follows_an_undeclared_result_keeps_an_opset_in_which_it_is_valid(tmp_path):
    model = with_unknown(f"{WHIRL} y = Squeeze<axes = [0]>(t)", opset=11)
    written = unverified(model, tmp_path)
    assert (op_types(written), opsets(written)[""]) == (["Whirl", "Squeeze"], 12)
    assert "Squeeze" in refusal_of(tmp_path / "source.onnx", "--opset", 17)


BRANCHES = "y = If<then_branch = a () => (float[2] p) {{ {} }}, else_branch = b () => (float[2] q) {{ q = Neg(x) }}>(c)"


@pytest.mark.parametrize(
    ("nodes", "opset"),
    [
        (f"{WHIRL} y = Slice<starts = [0], ends = [2]>(t)", 9),
        (BRANCHES.format(f"{WHIRL} p = Abs(t)"), 17),
        (WHIRL + BRANCHES.format("p = Abs(t)"), 17),
        (
            WHIRL + "y = Loop<body = b (int64 i, bool k, h) => (bool l, n) { l = Not(k) n = Add(h, t) }>(one, yes, x)",
            17,
        ),
    ],
)
def test_a_model_that_cannot_be_rebuilt_is_copied(nodes, opset, tmp_path):
    model = with_unknown(nodes, opset=opset)
    assert unverified(model, tmp_path) == model
    assert "com.example.Whirl" in refusal_of(tmp_path / "source.onnx", name="refused.tflite")


# ---- Metadata

DENSE = "main (float[N,2] x) => (float[N,2] y) <float[2] w = {1, 2}> { [add] t = Add(x, w) [relu] y = Relu(t) }"


def described_parts(model):
    graph = model.graph
    return [model, graph, graph.node[0], graph.node[1], graph.input[0], graph.output[0], graph.initializer[0]]


def test_descriptions_are_carried(tmp_path):
    model = parse(DENSE)
    model.domain, model.model_version = "org.example", 7
    model.graph.input[0].type.denotation = "TENSOR"
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    for number, part in enumerate(described_parts(model)):
        part.doc_string = f"part {number}"
        part.metadata_props.add(key="number", value=str(number))
    written = onnx.load(convert(saved(model, tmp_path), tmp_path / "written.onnx"))
    assert (written.domain, written.model_version, written.graph.name) == ("org.example", 7, "main")
    assert written.graph.input == model.graph.input
    for got, wanted in zip(described_parts(written), described_parts(model), strict=True):
        assert (got.doc_string, got.metadata_props) == (wanted.doc_string, wanted.metadata_props)
    assert list(written.graph.value_info) == [helper.make_tensor_value_info("t", TensorProto.FLOAT, ["N", 2])]


def test_a_quantisation_annotation_keeps_its_scale(tmp_path):
    model = parse(DENSE)
    scale = numpy_helper.from_array(np.array(0.25, "float32"), "t_scale")
    model.graph.initializer.append(scale)
    annotation = model.graph.quantization_annotation.add(tensor_name="t")
    annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="t_scale")
    written = onnx.load(convert(saved(model, tmp_path), tmp_path / "written.onnx"))
    assert list(written.graph.quantization_annotation) == [annotation]
    assert scale in written.graph.initializer


def test_training_information_stays_valid(tmp_path):
    model = parse(DENSE)
    training = model.training_info.add(algorithm=onnx.parser.parse_graph("step () => (float[2] v) { v = Sub(w, t) }"))
    training.update_binding.add(key="w", value="v")
    source = saved(model, tmp_path)
    assert onnx.load(convert(source, tmp_path / "written.onnx")) == model
    assert "training information" in refusal_of(source, "--outputs", "t")


def test_ports_get_the_distinct_names_that_onnx_needs(tmp_path):
    source = saved("g (float[2] x) => (float[2] y, float[2] y) { y = Neg(x) }", tmp_path)
    report = report_of(source, tmp_path / "written.onnx")
    assert (report["verified"], report["renamed"]) == (True, {"y": "y_1"})


# ---- Side files

ROWS, WIDTH = 2**19 + 1, 1024  # of float32: just above 2 GB
PICKED = np.array([0, 77, ROWS - 1])


def huge_model(folder, location):
    """A table with holes in its file, and numbers in three rows."""
    with (folder / location).open("wb") as side:
        for row, values in zip(PICKED, noise(3, WIDTH), strict=True):
            side.seek(int(row) * WIDTH * 4)
            side.write(values.tobytes())
    model = parse(f"g (int64[3] rows) => (float[3,{WIDTH}] y) {{ y = Gather(table, rows) }}")
    table = model.graph.initializer.add(name="table", dims=[ROWS, WIDTH], data_type=TensorProto.FLOAT)
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value=location)
    return saved(model, folder)


def test_weights_above_two_gigabytes_go_to_a_side_file_even_in_place(tmp_path):
    path = huge_model(tmp_path, "source.onnx.data")
    side = tmp_path / "source.onnx.data"
    old_file = side.stat().st_ino
    np.save(tmp_path / "rows.npy", PICKED)
    try:
        convert(path, path, "--input", tmp_path / "rows.npy")
        assert side.stat().st_ino != old_file
        assert sorted(file.name for file in tmp_path.iterdir()) == ["rows.npy", "source.onnx", "source.onnx.data"]
        onnx.checker.check_model(path, full_check=True)
        assert_same(run_onnxruntime(path, {"rows": PICKED}), {"y": noise(3, WIDTH)})
    finally:
        side.unlink()


def test_a_side_file_does_not_replace_the_weights_of_the_source(tmp_path):
    assert "holds the source's weights" in refusal_of(huge_model(tmp_path, "refused.onnx.data"))


def test_no_model_is_left_without_its_side_file(tmp_path):
    (tmp_path / "refused.onnx.data").mkdir()
    assert "refused.onnx.data" in refusal_of(huge_model(tmp_path, "weights.bin"))
    assert len(list(tmp_path.iterdir())) == 3


def test_a_transform_states_that_it_is_one_sided(tmp_path):
    """The checker's inference assumes both sides where the attribute is absent."""
    ports = "(float[1,64,1] x) => (float[?,?,?,?] y) <int64 step = {8}, int64 size = {16}>"
    text = f'<ir_version: 8, opset_import: ["": 17]> test {ports} {{ y = STFT(x, step, , size) }}'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "source.onnx")
    onnx.checker.check_model(convert(tmp_path / "source.onnx", tmp_path / "written.onnx"), full_check=True)


def test_an_old_opset_cannot_pass_a_sequence_on(tmp_path):
    text = '<ir_version: 8, opset_import: ["": 17]> test (seq(float[2]) x) => (seq(float[2]) y) { y = Identity(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "source.onnx")
    assert (
        "needs opset 14"
        in cli("convert", tmp_path / "source.onnx", tmp_path / "y.onnx", "--opset", 13, check=False).stderr
    )


def test_a_filter_with_its_channel_axes_exchanged_is_put_in_order(tmp_path):
    graph = "(%x: float32[1,2,1,1]) { %y = CONV(%x, float32[2,2,1,1][1,2,3,4]) filter_swapped return (%y) }"
    (tmp_path / "source.nfir").write_text(f"nfir\nentry main {graph}\noutput y\n")
    target = convert(tmp_path / "source.nfir", tmp_path / "written.onnx")
    pixel = np.array([1, 10], "float32").reshape(1, 2, 1, 1)
    assert run_onnxruntime(target, {"x": pixel})["y"].ravel().tolist() == [31, 42]
