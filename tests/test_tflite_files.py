"""TFLite and Circle as files: JSON, bytes outside the FlatBuffer, unknown operators, and metadata."""

import json
import re
import subprocess
import zipfile

import flatbuffers
import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter
from file_builder import SCHEMAS, File, filled, operator_names, parsed, random_floats, refusal, run_onert
from flatbuffers import flexbuffers
from support import ROOT, assert_same, cli, convert, run_engine, run_litert

DIALECTS = ["tflite", "circle"]


def layers(path):
    """Has an option that the dialects name differently, and a name that needs escapes."""
    file = File(path)
    weight, factor = random_floats(40, 8), random_floats(1, 5, 40)
    x = file.input("x", random_floats(1, 3, 8))
    hidden = file.tensor([1, 3, 40], name='a "name"\\ with\ttabs, é and 🙂')
    options = {"fusedActivationFunction": 1, "keepNumDims": True}
    file.op("FULLY_CONNECTED", [x, file.constant(weight), -1], hidden, "FullyConnected", **options)
    transposes = {"adjY" if path.suffix == ".tflite" else "adjointRhs": True}
    product = file.op(
        "BATCH_MATMUL", [hidden, file.input("factor", factor)], file.tensor([1, 3, 5]), "BatchMatMul", **transposes
    )
    file.op("LEAKY_RELU", [product], file.output([1, 3, 5]), "LeakyRelu", alpha=0.125)
    y = np.maximum(file.inputs["x"] @ weight.T, 0) @ factor.transpose(0, 2, 1)
    return file, {"y": np.maximum(y, y / 8)}


def repacked(path):
    """Equal for files with equal contents."""
    file = File(path)
    file.model = parsed(path)
    return file.content()


# ---- JSON

FLATC_TYPES = {"FLOAT": "float", "DOUBLE": "double", "BYTES": "[ubyte]"}


def schema_for_flatc(dialect):
    """The owners' packages have no schema file, so one is spelled out from the tables that were made of them."""
    rows = re.findall(r"^(\w+)\((.*)\)$", (ROOT / "schemas/tflite.def").read_text(), re.M)
    rows = [(kind, arguments.replace('"', "").split(", ")) for kind, arguments in rows]
    differences = (ROOT / "schemas/tflite_dialects.def").read_text()
    changes = re.findall(rf'DIALECT_{dialect.upper()}, (\w+?)(?:_ROW)?(?:, "(\w+)", (-?\d+))?\)', differences)
    changes = {row: (name, number) for row, name, number in changes}
    names = {row[0]: row[1] for _, row in rows}
    members = {row[0]: [] for kind, row in rows if kind in ("MESSAGE", "ENUM")}
    for kind, (row, name, number, *rest) in rows:
        name, number = changes.get(row, (name, number))
        if kind in ("FIELD", "CONSTANT") and name:
            members[row.split("__")[0]].append((int(number), name, *rest))
    fields = [field for kind, row in rows if kind == "MESSAGE" for field in members[row[0]]]
    widths = {field[4]: field[2].lower() for field in fields}
    unions = {field[4] for field in fields if field[2] == "UNION"}

    def declaration(name, kind, repetition, target, fallback):
        own = names[target] if target in names else FLATC_TYPES.get(kind, kind.lower())
        return f"{name}:[{own}];" if repetition != "ONE" else f"{name}:{own}{f' = {fallback}' * (fallback != '0')};"

    lines = []
    for kind, (row, name, *_) in rows:
        own = sorted(members.get(row, []))
        if kind == "MESSAGE":
            slots = {field[0]: field[1:] for field in own}
            body = [
                declaration(*slots[slot]) if slot in slots else f"gap{slot}:int (deprecated);"
                for slot in range(max(slots, default=-1) + 1)
                if slot not in slots or slots[slot][3] not in unions or slots[slot][1] == "UNION"
            ]
            lines.append(f"table {name} {{ {' '.join(body)} }}")
        elif kind == "ENUM" and row in widths:
            body = ", ".join(f"{item[1]} = {item[0]}" for item in own if item[0] or row not in unions)
            lines.append(f"union {name} {{ {body} }}" if row in unions else f"enum {name} : {widths[row]} {{ {body} }}")
    lines.sort(key=lambda line: line.startswith("table"))
    return "\n".join([*lines, "root_type Model;", f'file_identifier "{SCHEMAS["." + dialect][1].decode()}";'])


def flatc(dialect, mode, path, *options):
    schema = path.with_name("schema.fbs")
    schema.write_text(schema_for_flatc(dialect))
    folder = path.parent / "flatc"
    subprocess.run(["flatc", mode, *options, "-o", folder, schema, *["--"] * (mode == "--json"), path], check=True)
    return folder / f"{path.stem}.{'json' if mode == '--json' else 'bin'}"


@pytest.mark.parametrize("options", [[], ["--strict-json", "--defaults-json"], ["--natural-utf8"]])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_json_from_flatc_is_read(tmp_path, dialect, options):
    file, expected = layers(tmp_path / f"source.{dialect}")
    text = flatc(dialect, "--json", file.save(), *options)
    assert_same(run_engine(text, file.inputs), expected)
    assert repacked(convert(text, tmp_path / f"back.{dialect}")) == file.content()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_written_json_is_strict_and_flatc_reads_it(tmp_path, dialect):
    file, _ = layers(tmp_path / f"source.{dialect}")
    text = convert(file.save(), tmp_path / "model.json")
    assert json.loads(text.read_text()) == json.loads(flatc(dialect, "--json", file.path, "--strict-json").read_text())
    assert repacked(flatc(dialect, "--binary", text).rename(tmp_path / f"back.{dialect}")) == file.content()


def test_json_may_be_saved_by_any_editor(tmp_path):
    file, expected = layers(tmp_path / "source.tflite")
    text = json.dumps(json.loads(convert(file.save(), tmp_path / "m.json").read_text()), indent=1, sort_keys=True)
    text = "\ufeff// a comment\n" + text.replace("]\n", "], /* another */\n")
    (tmp_path / "edited.json").write_bytes(text.replace("\n", "\r\n").encode())
    assert_same(run_engine(tmp_path / "edited.json", file.inputs), expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"RELU"', '"RELU7"', "'RELU7' is not a value that 'fused_activation_function' can have"),
        ('"alpha"', '"alfa"', "'alfa' is not a field of LeakyReluOptions"),
        ('"data": [', '"data": [256,', "'256' is not a byte"),
        ('"builtin_options_type": "LeakyReluOptions",', "", "does not say what 'builtin_options' is"),
        ('"version": 3,', '"version": 3, "version": 3,', "line 2: 'version' is given twice"),
        ('"data": [', '"offset": 4096, "data": [', "offsets into a binary file"),
    ],
)
def test_mistakes_in_json_are_named(tmp_path, old, new, message):
    path = convert(layers(tmp_path / "source.tflite")[0].save(), tmp_path / "m.json")
    path.write_text(path.read_text().replace(old, new, 1))
    assert message in refusal("run", path)
    assert cli("check", path, check=False).returncode == 1


def test_an_extension_of_two_parts_names_the_dialect(tmp_path):
    source = convert(layers(tmp_path / "source.tflite")[0].save(), tmp_path / "m.onnx")
    assert "adjoint_rhs" in convert(source, tmp_path / "m.circle.json").read_text()
    assert "adj_y" in convert(source, tmp_path / "m.tflite.json").read_text()
    assert "irVersion" in convert(source, tmp_path / "m.json").read_text()


# ---- Bytes outside the FlatBuffer


def save_with_tail(file, start=4096):
    """As the converter writes a file above 2 GB. A large start leaves a hole, which takes no room on disk."""
    tail = b""
    for buffer in file.model.buffers[1:]:
        buffer.offset, buffer.size, tail = start + len(tail), len(buffer.data), tail + buffer.data.tobytes()
        buffer.data = None
    for operator in file.graph.operators:
        if operator.customOptions is not None:
            operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize = (
                start + len(tail),
                len(operator.customOptions),
            )
            tail, operator.customOptions = tail + bytes(operator.customOptions), None
    with file.save().open("r+b") as stream:
        stream.seek(start)
        stream.write(tail)
    return file.path


def test_buffers_past_4_gb_are_read(tmp_path):
    file, expected = layers(tmp_path / "source.tflite")
    source = save_with_tail(file, start=1 << 32)
    assert_same(run_litert(source, file.inputs), expected)
    assert_same(run_litert(convert(source, tmp_path / "m.tflite"), file.inputs), expected)


def test_a_buffer_past_the_end_is_refused(tmp_path):
    source = save_with_tail(layers(tmp_path / "source.tflite")[0])
    source.write_bytes(source.read_bytes()[:-1])
    assert "truncated" in refusal("run", source)


def test_a_file_above_2_gb_is_written(tmp_path):
    file, rows, width = File(tmp_path / "source.tflite"), (1 << 19) + 1, 1024
    table = file.tensor([rows, width], data=b"")
    file.op("GATHER", [table, file.input("ids", np.array([rows - 1, 7], "int32"))], file.output([2, width]), "Gather")
    buffer = file.model.buffers[1]
    buffer.data, buffer.offset, buffer.size = None, 4096, 4 * rows * width
    last = random_floats(width)
    with file.save().open("r+b") as stream:
        stream.seek(buffer.offset + buffer.size - last.nbytes)
        stream.write(last.tobytes())
    target = tmp_path / "m.tflite"
    try:
        cli("convert", file.path, target, "--no-verify")
        assert_same(run_litert(target, file.inputs), {"y": np.stack([last, 0 * last])})
    finally:
        target.unlink(missing_ok=True)


def save_with_side_file(file, name):
    schema, side = file.schema, b"\0" * 64
    file.model.externalBufferGroups, file.model.externalBuffers = [schema.ExternalBufferGroupT(name)], []
    for number, tensor in enumerate(tensor for tensor in file.graph.tensors if tensor.buffer):
        data, file.model.buffers[tensor.buffer].data = file.model.buffers[tensor.buffer].data, None
        tensor.buffer, tensor.externalBuffer = 0, 0x80000000 + number
        file.model.externalBuffers.append(schema.ExternalBufferT(tensor.externalBuffer, 0, len(side), len(data)))
        side += data.tobytes()
    (file.path.parent / name).write_bytes(side)
    return file.save()


@pytest.mark.parametrize("target", ["m.tflite", "m.circle", "m.json"])
def test_external_buffers_are_taken_in(tmp_path, target):
    file, expected = layers(tmp_path / "source.tflite")
    written = convert(save_with_side_file(file, "weights.bin"), tmp_path / target)
    (tmp_path / "weights.bin").unlink()
    assert_same(run_engine(written, file.inputs), expected)
    assert "weights.bin" in refusal("run", file.path)


def test_external_buffers_stay_in_the_models_folder(tmp_path):
    (tmp_path / "model").mkdir()
    assert "folder" in refusal("run", save_with_side_file(layers(tmp_path / "model/m.tflite")[0], "../weights.bin"))


# ---- Unknown operators


def with_unknown_operator(path, name):
    file = File(path)
    codes = file.tensor([4], "UINT4", data=b"\x21\x43", quantization=file.scaled(0.5))
    result = file.op(name, [file.input("x", random_floats(4)), -1, codes], file.tensor([4]))
    file.graph.operators[0].customOptions = list(flexbuffers.Dumps({"window": 3}))
    file.op("TANH", [result], file.output([4]))
    return file


@pytest.mark.parametrize("name", ["Whirl", "FlexErf"])
def test_unknown_operators_pass_between_the_dialects_and_no_further(tmp_path, name):
    source = with_unknown_operator(tmp_path / "source.tflite", name).save()
    report = json.loads(cli("convert", source, tmp_path / "m.circle", "--json").stdout)
    assert not report["verified"]
    assert name in report["reason"]
    assert repacked(tmp_path / "m.circle") == with_unknown_operator(tmp_path / "twin.circle", name).content()
    cli("convert", tmp_path / "m.circle", tmp_path / "back.tflite")
    assert repacked(tmp_path / "back.tflite") == source.read_bytes()
    assert name in refusal("convert", source, tmp_path / "m.onnx")
    assert name in refusal("run", source)


def test_custom_options_by_offset_are_kept(tmp_path):
    cli("convert", save_with_tail(with_unknown_operator(tmp_path / "source.tflite", "Whirl")), tmp_path / "m.circle")
    assert repacked(tmp_path / "m.circle") == with_unknown_operator(tmp_path / "twin.circle", "Whirl").content()


def test_an_unknown_operator_inside_a_branch_passes_too(tmp_path):
    file = with_unknown_operator(tmp_path / "source.tflite", "Whirl")
    file.graph = filled(file.schema.SubGraphT, tensors=[], inputs=[], outputs=[], operators=[])
    file.model.subgraphs.insert(0, file.graph)
    inputs = [file.input("flag", np.array(True)), file.input("x", random_floats(4))]
    file.op("IF", inputs, file.output([4]), "If", thenSubgraphIndex=1, elseSubgraphIndex=1)
    cli("convert", file.save(), tmp_path / "m.circle")
    assert operator_names(tmp_path / "m.circle") == ["IF", "Whirl", "TANH"]


def test_options_from_a_newer_schema_are_not_dropped(tmp_path):
    file = with_unknown_operator(tmp_path / "source.tflite", "Whirl")
    file.graph.operators[1].builtinOptionsType, file.graph.operators[1].builtinOptions = 200, file.schema.AbsOptionsT()
    assert "newer schema" in refusal("convert", file.save(), tmp_path / "m.circle")


# ---- Strings


def test_strings_are_read_and_written(tmp_path):
    file, words = File(tmp_path / "source.tflite"), [b"", b"two", "thr\u00e9e".encode()]
    offsets = 20 + np.cumsum([0, *map(len, words)])
    table = file.tensor([3], "STRING", data=np.array([3, *offsets], "int32").tobytes() + b"".join(words))
    file.op("GATHER", [table, file.input("ids", np.array([2, 0, 1], "int32"))], file.output([3], "STRING"), "Gather")
    assert run_engine(file.save(), file.inputs)["y"].tolist() == ["thr\u00e9e", "", "two"]
    cli("convert", file.path, tmp_path / "m.tflite")
    assert run_litert(tmp_path / "m.tflite", file.inputs)["y"].tolist() == [words[2], words[0], words[1]]


# ---- Metadata

LABELS = ["ant", "bee", "cat", "d\u00f6g", "eel"]


def labels_of(path):
    return json.loads(cli("info", path, "--json").stdout)["labels"]


def labelled_onnx(source):
    path = convert(source, source.with_suffix(".onnx"))
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"labels": "\n".join(LABELS), "model_author": "A maker"})
    onnx.save(model, path)
    return path


def table_at(table, slot, index):
    """By the slots of TFLite Metadata's schema."""
    offset = table.Offset(4 + 2 * slot)
    return flatbuffers.Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * index))


def text_at(table, slot):
    return table.String(table.Pos + table.Offset(4 + 2 * slot)).decode()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_labels_from_another_format_become_tflite_metadata(tmp_path, dialect):
    file, expected = layers(tmp_path / "source.tflite")
    written = convert(labelled_onnx(file.save()), tmp_path / f"m.{dialect}")
    assert_same({"tflite": run_litert, "circle": run_onert}[dialect](written, file.inputs), expected)

    model = parsed(written)
    [content] = [
        model.buffers[item.buffer].data.tobytes() for item in model.metadata if item.name == b"TFLITE_METADATA"
    ]
    root = flatbuffers.Table(content, int.from_bytes(content[:4], "little"))
    attached = table_at(table_at(table_at(root, 3, 0), 3, 0), 6, 0)
    assert (content[4:8], text_at(root, 4)) == (b"M001", "A maker")
    assert zipfile.ZipFile(written).read(text_at(attached, 0)).decode().split() == LABELS
    back = convert(written, tmp_path / "back.onnx")
    assert labels_of(back) == LABELS
    assert {item.key: item.value for item in onnx.load(back).metadata_props}["model_author"] == "A maker"


def test_the_metadata_says_which_attached_file_has_the_labels(tmp_path):
    source = convert(labelled_onnx(layers(tmp_path / "source.tflite")[0].save()), tmp_path / "m.tflite")
    source.write_bytes(repacked(source).replace(b"labels.txt", b"things.csv"))
    with zipfile.ZipFile(source, "a") as archive:
        archive.writestr("other_labels.txt", "no\n")
        archive.writestr("things.csv", "\ufeff" + "\r\n".join(LABELS))
    assert labels_of(source) == LABELS
    written = convert(source, tmp_path / "m.circle")
    assert zipfile.ZipFile(written).namelist() == ["other_labels.txt", "things.csv"]
    assert labels_of(written) == LABELS


def test_signatures_cross_to_circle_and_back(tmp_path):
    file = File(tmp_path / "source.tflite")
    file.model.subgraphs, file.model.signatureDefs = [], []
    weight = file.buffer(random_floats(600).tobytes())
    for index, name in enumerate(["ADD", "MUL"]):
        file.graph = filled(file.schema.SubGraphT, tensors=[], inputs=[], outputs=[], operators=[])
        x, y = file.input("x", random_floats(600, seed=1)), file.output([600])
        file.op(name, [x, file.tensor([600], buffer=weight)], y, name.title())
        ports = [[file.schema.TensorMapT(*port)] for port in [("value", x), ("result", y)]]
        file.model.subgraphs.append(file.graph)
        file.model.signatureDefs.append(file.schema.SignatureDefT(*ports, name, index))
    back = convert(convert(file.save(), tmp_path / "m.circle"), tmp_path / "back.tflite")
    assert len(parsed(back).buffers) == 2
    for name in ["ADD", "MUL"]:
        results = [
            Interpreter(str(path)).get_signature_runner(name)(value=file.inputs["x"]) for path in (back, file.path)
        ]
        assert_same(*results)


# ---- What runtimes refuse at load


def quantised_layer(path):
    file = File(path)
    inputs = [
        file.input("x", np.ones((1, 4), "int8"), quantization=file.scaled(0.5)),
        file.constant(np.ones((2, 4), "int8"), quantization=file.scaled(0.25)),
        file.constant(np.ones(2, "int32"), quantization=file.scaled(0.125)),
    ]
    file.op("FULLY_CONNECTED", inputs, file.output([1, 2], "INT8", quantization=file.scaled(1.0)), "FullyConnected")
    return file


FAULTS = {
    "schema version": lambda file: setattr(file.model, "version", 2),
    "its bias has the scale 0.25": lambda file: setattr(file.graph.tensors[2].quantization, "scale", [0.25]),
    "quantized_dimension is 3": lambda file: setattr(file.graph.tensors[2].quantization, "quantizedDimension", 3),
    "an earlier output": lambda file: file.graph.operators.append(file.graph.operators[0]),
    "a variable, but has data": lambda file: setattr(file.graph.tensors[1], "isVariable", True),
}


@pytest.mark.parametrize("finding", FAULTS)
def test_check_names_what_breaks_the_rules(tmp_path, finding):
    file = quantised_layer(tmp_path / "source.tflite")
    assert finding not in cli("check", file.save()).stdout
    FAULTS[finding](file)
    assert finding in cli("check", file.save(), check=False).stdout
