"""The text and JSON forms of ONNX, judged by protobuf's own printers and parsers."""

import json

import numpy as np
import onnx
import pytest
from google.protobuf import json_format, text_format
from google.protobuf.descriptor import FieldDescriptor
from onnx_texts import noise, parse, refusal_of, report_of, saved
from support import assert_same, cli, convert, run_onnxruntime

SMALL = "g (float[N,2] x) => (float[N,2] y) <float[2] w = {1.5, -2}> { dead = Exp(x) y = Add(x, w) }"
FORMS = {
    "pbtxt": (text_format.MessageToString, text_format.Parse),
    "json": (json_format.MessageToJson, json_format.Parse),
}
REALS = [0.1, -0.0, 1e-45, 3.4028234663852886e38, 16777216, float("inf"), float("-inf"), float("nan")]
VALUES = {
    FieldDescriptor.TYPE_FLOAT: REALS,
    FieldDescriptor.TYPE_DOUBLE: [0.1 + 0.2, 5e-324, 1.7976931348623157e308, *REALS],
    FieldDescriptor.TYPE_INT32: [-(2**31), 0, 2**31 - 1],
    FieldDescriptor.TYPE_INT64: [-(2**63), 0, 2**63 - 1],
    FieldDescriptor.TYPE_UINT64: [2**64 - 1, 0],
    FieldDescriptor.TYPE_STRING: ["a \"b\" 'c' \\ / # é 漢 😀 \0 \x7f\r\n\t", ""],
    FieldDescriptor.TYPE_BYTES: [bytes(range(256)) * 9, b"", b"a", b"ab"],
    FieldDescriptor.TYPE_ENUM: [0],
}


def fill(message, open_types):
    """Sets every field, down to where a type comes again. Of a choice of fields, the last stays."""
    open_types = [*open_types, message.DESCRIPTOR]
    for field in message.DESCRIPTOR.fields:
        place = getattr(message, field.name)
        if field.message_type and field.message_type not in open_types:
            fill(place.add() if field.is_repeated else place, open_types)
        elif not field.message_type and field.is_repeated:
            place.extend(VALUES[field.type])
        elif not field.message_type:
            setattr(message, field.name, VALUES[field.type][0])


@pytest.fixture(scope="module")
def full_model():
    model = parse(SMALL)
    fill(model.training_info.add().algorithm, [])
    fill(model.configuration.add(), [])
    return model


@pytest.mark.parametrize("suffix", FORMS)
def test_protobuf_reads_all_that_is_written(suffix, full_model, tmp_path):
    target = convert(saved(full_model, tmp_path), tmp_path / f"written.{suffix}")
    assert FORMS[suffix][1](target.read_text(), onnx.ModelProto()).SerializeToString() == full_model.SerializeToString()


SPELLINGS = {
    "text": text_format.MessageToString,
    "text on one line": lambda model: text_format.MessageToString(model, as_one_line=True, as_utf8=False),
    "text with lists and angles": lambda model: text_format.MessageToString(
        model, use_short_repeated_primitives=True, pointy_brackets=True
    ),
    "text from Windows": lambda model: (
        "\ufeff# a note\r\n" + text_format.MessageToString(model).replace("\n", " # é\r\n")
    ),
    "JSON": json_format.MessageToJson,
    "JSON with the schema's names": lambda model: json_format.MessageToJson(
        model, preserving_proto_field_name=True, use_integers_for_enums=True, sort_keys=True, ensure_ascii=False
    ),
    "JSON from Windows": lambda model: (
        "\ufeff// a note\r\n" + json_format.MessageToJson(model).replace("\n", "\r\n") + "\r\n"
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_all_that_protobuf_writes_is_read(spelling, full_model, tmp_path):
    source = tmp_path / "model.without_a_hint"
    source.write_bytes(SPELLINGS[spelling](full_model).encode())
    assert convert(source, tmp_path / "written.onnx").read_bytes() == full_model.SerializeToString()


def test_what_people_type_is_read(tmp_path):
    extra = r"""doc_string: 'a' "\x41\101\u00e9"; model_version: 0x10, training_info: [{ algorithm { initializer {
        float_data: [1.5f, -inf, .5, 1E3] data_location: 0 } } }]"""
    source = tmp_path / "source.textproto"
    source.write_text(text_format.MessageToString(parse(SMALL)) + extra)
    expected = text_format.Parse(source.read_text(), onnx.ModelProto())
    assert onnx.load(convert(source, tmp_path / "written.onnx")) == expected


@pytest.mark.parametrize(("suffix", "name"), [("pbtxt", "onnx-text"), ("json", "onnx-json")])
def test_an_option_takes_the_model_through_the_simplifier(suffix, name, tmp_path):
    source = saved(SMALL, tmp_path)
    target = convert(source, tmp_path / "written", "--to", name, "--opset", 13)
    assert json.loads(cli("info", target, "--json").stdout)["format"] == name
    written = FORMS[suffix][1](target.read_text(), onnx.ModelProto())
    assert [node.op_type for node in written.graph.node] == ["Add"]
    inputs = {"x": noise(3, 2)}
    assert_same(run_onnxruntime(saved(written, tmp_path, "again.onnx"), inputs), run_onnxruntime(source, inputs))


def test_external_data_comes_along(tmp_path):
    model = parse(SMALL)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.array([1, 2], "float32"), "w"))
    expected = model.SerializeToString()
    (tmp_path / "elsewhere").mkdir()
    onnx.save(model, tmp_path / "source.onnx", save_as_external_data=True, size_threshold=0)
    target = convert(tmp_path / "source.onnx", tmp_path / "elsewhere/written.json")
    assert onnx.load(target).SerializeToString() == expected


def test_a_copy_takes_in_no_data_from_outside_the_folder(tmp_path):
    (tmp_path / "private").write_bytes(bytes(8))
    (tmp_path / "model").mkdir()
    model = parse(SMALL)
    unused = model.graph.initializer.add(name="unused", dims=[2], data_type=onnx.TensorProto.FLOAT)
    unused.data_location = onnx.TensorProto.EXTERNAL
    unused.external_data.add(key="location", value="../private")
    assert "leads out" in refusal_of(saved(model, tmp_path / "model"), name="refused.json")


def test_the_loss_of_a_field_that_the_schema_lacks_is_reported(tmp_path):
    source = saved(SMALL, tmp_path)
    source.write_bytes(source.read_bytes() + b"\xf8\x07\x01")
    assert "schema lacks" in report_of(source, tmp_path / "written.json")["changes"][0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ir_version: 8\ngraph {\n nodes {} }", "line 3: 'nodes' is not a field of GraphProto"),
        ("ir_version: 8 ir_version: 9", "given twice"),
        ("ir_version: 9223372036854775808", "not a value that 'ir_version' can have"),
        ("graph { initializer { data_type: 4294967297 } }", "not a value that 'data_type' can have"),
        ("graph { initializer { uint64_data: -1 } }", "not a value"),
        ('doc_string: "open\nir_version: 8', "never closed"),
        ('doc_string: "\\q"', "escape"),
        ("graph { node {", "truncated"),
        ("graph {" + " node { attribute { g {" * 10_000, "nested more than"),
        ('{"irVersion": "8", "graph": {"nodes": []}}', "'nodes' is not a field of GraphProto"),
        ('{"irVersion": 1.5}', "not a value"),
        ('{"irVersion": null, "graph": {"node": [null]}}', "should be an object"),
        ('{"graph": {"initializer": [{"dims": [null]}]}}', "not a value"),
        ('{"graph": {"initializer": [{"rawData": "a*b="}]}}', "base64"),
        ('{"irVersion": "8",\n "graph": {', "line 2: the file is truncated"),
        ('{"irVersion": "8"} {}', "not one JSON object"),
        ('{"graph": ' + "[" * 10_000, "more than 128 deep"),
    ],
    ids=lambda text: text[:30],
)
def test_a_broken_text_is_explained(text, words, tmp_path):
    (tmp_path / "source").write_text(text)
    assert words in refusal_of(tmp_path / "source")
