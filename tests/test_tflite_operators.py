"""TFLite operators mean here what they mean in LiteRT: when run, when rewritten, and as ONNX."""

import json

import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from support import ROUTES, assert_route, assert_same, cli, convert, run_engine, run_owner, tflite_operators
from tensors import floats
from tflite_builder import TfliteModel, op, pack
from tflite_cases import CASES, QUANTISED
from tflite_recurrent_cases import INTEGER_STATEFUL, STATEFUL


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_litert(name, route, tmp_path):
    # LiteRT's own integer kernels round in more than one way, so a code may be one step off.
    assert_route(CASES[name].save(tmp_path), route, CASES[name].input_sets(), steps=int(name in QUANTISED))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", STATEFUL)
def test_state_is_carried_between_calls(name, route, tmp_path):
    model, states = STATEFUL[name]
    assert_route(
        model.save(tmp_path), route, model.input_sets(), calls=3, states=states, steps=int(name in INTEGER_STATEFUL)
    )


# A higher version shuts out older runtimes and delegates; a lower one lets them ignore an option.
LOWEST_VERSIONS = {
    "ADD": 1,
    "ADD int8": 2,
    "AVERAGE_POOL_2D int8": 2,
    "BATCH_MATMUL": 1,
    "CONV_2D dilated": 1,
    "CONV_2D uint8": 1,
    "CONV_2D int8": 3,
    "CONV_2D grouped": 6,
    "DEPTHWISE_CONV_2D multiplier": 1,
    "DEPTHWISE_CONV_2D dilated": 2,
    "DEPTHWISE_CONV_2D int8": 3,
    "FULLY_CONNECTED": 1,
    "FULLY_CONNECTED int8": 4,
    "MAX_POOL_2D int8": 2,
    "RESIZE_BILINEAR asymmetric": 1,
    "RESIZE_BILINEAR half_pixel": 3,
    "RESIZE_NEAREST_NEIGHBOR asymmetric": 1,
    "RESIZE_NEAREST_NEIGHBOR half_pixel": 3,
    "SOFTMAX": 1,
    "SOFTMAX int8": 2,
    "TRANSPOSE_CONV SAME": 1,
    "TRANSPOSE_CONV bias": 3,
}


@pytest.mark.parametrize(("name", "version"), LOWEST_VERSIONS.items())
def test_an_operator_survives_alone_at_its_lowest_version(name, version, tmp_path):
    target = convert(CASES[name].save(tmp_path), tmp_path / "converted.tflite")
    assert [found[:2] for found in tflite_operators(target)] == [(CASES[name].operators[0].name, version)]


def signature(model, key, graph_index, inputs, outputs):
    """`inputs` and `outputs` map the signature's names to the tensors' names."""
    indices = {tensor.name: index for index, tensor in enumerate(model.subgraphs[graph_index].tensors)}
    sides = [[schema.TensorMapT(alias, indices[name]) for alias, name in side.items()] for side in (inputs, outputs)]
    return schema.SignatureDefT(*sides, key, graph_index)


@pytest.fixture
def two_signatures(tmp_path):
    """As in TensorFlow's files, the signatures list their names alphabetically, unlike the sub-graphs."""
    second = TfliteModel(
        op("t1 = SUB t3 t2", "Sub"), op("t0 = EXP t2"), outputs="t1 t0", t3=floats(5, 7), t2=floats(5, 7)
    )
    model = TfliteModel(op("y = TANH x"), subgraphs=[second], x=floats(5, 7)).tree()
    for tensor in model.subgraphs[1].tensors:
        tensor.shape = [5, 7]
    model.signatureDefs = [
        signature(model, "squash", 0, {"value": "x"}, {"squashed": "y"}),
        signature(model, "serving_default", 1, {"a": "t2", "b": "t3"}, {"growth": "t0", "rest": "t1"}),
    ]
    path = tmp_path / "source.tflite"
    path.write_bytes(pack(model))
    return path


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("key", "options", "input_names", "output_names"),
    [
        ("serving_default", [], ["b", "a"], ["rest", "growth"]),
        ("squash", ["--signature", "squash"], ["value"], ["squashed"]),
    ],
)
def test_names_come_from_the_signature_and_order_from_the_graph(
    two_signatures, key, options, input_names, output_names, route
):
    info = json.loads(cli("info", two_signatures, "--json", *options).stdout)
    assert [port["name"] for port in info["inputs"]] == input_names
    inputs = {name: floats(5, 7).draw(name) for name in input_names}
    expected = Interpreter(str(two_signatures)).get_signature_runner(key)(**inputs)
    if route == "run":
        actual = run_engine(two_signatures, inputs, *options)
    else:
        actual = run_owner(convert(two_signatures, two_signatures.with_name(f"converted.{route}"), *options), inputs)
    assert_same(actual, {name: expected[name] for name in output_names})
