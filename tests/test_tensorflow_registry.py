"""Operator definitions: the built-in ones, OpLists, and the verdicts on nodes, which TensorFlow's importer judges."""

import inspect
import itertools
import json
import random
import re

import pytest
import tensorflow as tf
from google.protobuf import json_format, text_format
from support import cli
from tensorflow.core.framework import attr_value_pb2, types_pb2
from tensorflow.core.framework.op_def_pb2 import OpDef, OpList
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.framework import test_ops

v1 = tf.compat.v1
INSTALLED = OpList.FromString(pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList()))
FOR_ITS_TESTS = {name for name, item in vars(test_ops).items() if inspect.getmodule(item) is test_ops}
PUBLIC = [op for op in INSTALLED.op if not op.name.startswith("_") and op.name not in FOR_ITS_TESTS]
DEFINITIONS = {op.name: op for op in sorted(PUBLIC, key=lambda op: op.name)}


def write(path, message):
    spell = {".pb": message.SerializeToString, ".pbtxt": lambda: text_format.MessageToBytes(message)}[path.suffix]
    path.write_bytes(spell())
    return path


def findings(*arguments):
    """The errors and the warnings, each as "place: message"."""
    done = cli(*arguments, "--json", check=False)
    report = json.loads(done.stdout)
    errors, warnings = (
        [f"{each['place']}: {each['message']}" for each in report[kind]] for kind in ("errors", "warnings")
    )
    assert done.returncode == bool(errors)
    return errors, warnings


def changes(old, new):
    """Those that break old graphs, and the others."""
    done = cli("diff", old, new, "--json", check=False)
    listed = json.loads(done.stdout)["changes"]
    breaking, harmless = ([each["message"] for each in listed if each["decides"] == kind] for kind in (True, False))
    assert bool(done.returncode) == bool(breaking)
    return breaking, harmless


# ---- OpLists


def test_tensorflows_own_list_is_valid_and_survives_every_form(tmp_path):
    paths = [write(tmp_path / "first.pb", INSTALLED), *(tmp_path / name for name in ("a.pbtxt", "b.json", "c.pb"))]
    for source, target in itertools.pairwise(paths):
        assert findings("check", source) == ([], [])
        cli("convert", source, target)
    assert text_format.Parse(paths[1].read_text(), OpList()) == INSTALLED
    assert json_format.Parse(paths[2].read_text(), OpList()) == INSTALLED
    assert OpList.FromString(paths[3].read_bytes()) == INSTALLED


def test_the_forms_that_protobuf_writes_are_read(tmp_path):
    ops = OpList(op=[DEFINITIONS[name] for name in ("Conv2D", "If", "RangeDataset", "TopK", "FakeQuantWithMinMaxArgs")])
    ops.op[1].attr[3].default_value.func.attr["depth"].i = 0
    (tmp_path / "a.json").write_text(json_format.MessageToJson(ops))
    (tmp_path / "b.pbtxt").write_bytes(b"\xef\xbb\xbf" + text_format.MessageToBytes(ops).replace(b"\n", b"\r\n"))
    for name in ("a.json", "b.pbtxt"):
        cli("convert", tmp_path / name, tmp_path / "c.pb")
        assert OpList.FromString((tmp_path / "c.pb").read_bytes()) == ops


def test_the_built_in_signatures_are_the_installed_ones(tmp_path):
    def signatures(*options):
        listing = json.loads(cli("ops", "--json", *options).stdout)["operators"]
        return {op["name"]: op["signature"] for op in listing if op["name"] in DEFINITIONS and "signature" in op}

    plain = OpList(op=DEFINITIONS.values())
    for op in plain.op:  # the table holds no prose, and sorts the allowed types
        op.summary = ""
        for attribute in op.attr:
            if attribute.allowed_values.list.type:
                attribute.allowed_values.list.type[:] = sorted(set(attribute.allowed_values.list.type))
    built_in, given = signatures(), signatures("--ops", write(tmp_path / "ops.pb", plain))
    assert built_in.keys() == DEFINITIONS.keys()
    for name, signature in built_in.items():
        assert signature.split(" on: ")[0].removesuffix(" on\n") == given[name].split(" on: ")[0]


def test_a_signature_is_printed():
    text = cli("ops", "ConcatV2").stdout
    for line in ["values: N * T", "axis: Tidx", "N: int >= 2", "Tidx: type = int32, one of [int32, int64]"]:
        assert line in text


T = 'attr { name: "T" type: "type" }'
INVALID_DEFINITIONS = {
    'name: "lower"': "start with a capital",
    f'name: "A" {T} {T}': "'T' is used twice",
    f'name: "A" {T} input_arg {{ name: "T" type: DT_FLOAT }}': "'T' is used twice",
    'name: "A" attr { name: "float" type: "int" }': "named like a data type",
    'name: "A" attr { name: "a" type: "list(list(int))" }': "does not exist",
    'name: "A" attr { name: "a" type: "float" has_minimum: true }': "cannot have",
    'name: "A" attr { name: "a" type: "int" minimum: 2 }': "has_minimum is not set",
    'name: "A" attr { name: "a" type: "list(int)" has_minimum: true minimum: -1 }': "negative minimum",
    'name: "A" attr { name: "a" type: "int" has_minimum: true minimum: 2 default_value { i: 1 } }': "below the minimum",
    'name: "A" attr { name: "a" type: "int" default_value { f: 1 } }': "of type float, not int",
    'name: "A" attr { name: "a" type: "type" default_value { type: DT_FLOAT_REF } }': "float_ref",
    'name: "A" attr { name: "a" type: "type" allowed_values { list { s: "x" } } }': "list(string), not list(type)",
    'name: "A" attr { name: "a" type: "string" allowed_values { list { s: "x" } } default_value { s: "y" } }': '"y"',
    'name: "A" input_arg { name: "x" }': "exactly one of",
    f'name: "A" {T} input_arg {{ name: "x" type: DT_FLOAT type_attr: "T" }}': "exactly one of",
    'name: "A" output_arg { name: "x" type: DT_FLOAT_REF }': "is_ref",
    'name: "A" input_arg { name: "x" type_attr: "T" }': "no such attribute",
    f'name: "A" {T} input_arg {{ name: "x" type_list_attr: "T" }}': "not of type list(type)",
    'name: "A" attr { name: "N" type: "int" } input_arg { name: "x" type: DT_FLOAT number_attr: "N" }': "a minimum",
}


@pytest.mark.parametrize(("text", "cause"), INVALID_DEFINITIONS.items(), ids=range(len(INVALID_DEFINITIONS)))
def test_an_invalid_definition_is_named(text, cause, tmp_path):
    (tmp_path / "ops.pbtxt").write_text(f"op {{ {text} }}")
    (error,), _ = findings("check", tmp_path / "ops.pbtxt")
    assert cause in error


# ---- Compatibility


def argument(name, kind="type: DT_FLOAT", side="input", more=""):
    return f'{side}_arg {{ name: "{name}" {kind} {more} }}'


def attribute(name, kind, more=""):
    return f'attr {{ name: "{name}" type: "{kind}" {more} }}'


X, Y = argument("x"), argument("y", side="output")
FLOAT_OR_HALF = "allowed_values { list { type: [DT_FLOAT, DT_HALF] } }"
AT_LEAST = "has_minimum: true minimum: {}".format
CHANGES = {  # before, after, and the breaking change
    "a type becomes an attribute": (
        X,
        argument("x", 'type_attr: "T"') + attribute("T", "type", "default_value { type: DT_FLOAT }"),
        None,
    ),
    "with another default": (
        X,
        argument("x", 'type_attr: "T"') + attribute("T", "type", "default_value { type: DT_HALF }"),
        "its inputs go from (float) to (half)",
    ),
    "one tensor becomes a list": (
        X,
        argument("x", more='number_attr: "N"') + attribute("N", "int", AT_LEAST(1) + " default_value { i: 1 }"),
        None,
    ),
    "an empty list is added": (
        X,
        X + argument("rest", 'type_list_attr: "L"') + attribute("L", "list(type)", "default_value { list {} }"),
        None,
    ),
    "an input is added": (X, X + argument("z"), "its inputs go from (float) to (float, float)"),
    "an input is renamed": (X, argument("z"), None),
    "an output is renamed": (Y, argument("z", side="output"), "'y' is renamed to 'z'"),
    "an input becomes a reference": (X, argument("x", more="is_ref: true"), "is now a reference"),
    "an input stops being one": (argument("x", more="is_ref: true"), X, None),
    "an output becomes a reference": (Y, argument("y", side="output", more="is_ref: true"), None),
    "an output stops being one": (argument("y", side="output", more="is_ref: true"), Y, "no longer a reference"),
    "an attribute is added": ("", attribute("a", "int"), "added without a default"),
    "with a default": ("", attribute("a", "int", "default_value { i: 0 }"), None),
    "an attribute is removed": (attribute("a", "int"), "", "'a' is removed"),
    "its type changes": (attribute("a", "int"), attribute("a", "float"), "from int to float"),
    "values are restricted": (attribute("T", "type"), attribute("T", "type", FLOAT_OR_HALF), "allows only some"),
    "values are freed": (attribute("T", "type", FLOAT_OR_HALF), attribute("T", "type"), None),
    "a value is dropped": (
        attribute("T", "type", FLOAT_OR_HALF),
        attribute("T", "type", "allowed_values { list { type: [DT_INT32, DT_FLOAT] } }"),
        "no longer allows half",
    ),
    "a minimum comes": (attribute("a", "int"), attribute("a", "int", AT_LEAST(0)), "now has a minimum"),
    "it rises": (attribute("a", "int", AT_LEAST(1)), attribute("a", "int", AT_LEAST(2)), "from 1 to 2"),
    "it falls": (attribute("a", "int", AT_LEAST(2)), attribute("a", "int", AT_LEAST(1)), None),
    "a default comes": (attribute("a", "int"), attribute("a", "int", "default_value { i: 1 }"), None),
    "it goes": (attribute("a", "int", "default_value { i: 0 }"), attribute("a", "int"), "no longer has a default"),
    "it changes": (
        attribute("a", "string", 'default_value { s: "x" }'),
        attribute("a", "string", 'default_value { s: "y" }'),
        'from "x" to "y"',
    ),
    "a tensor is spelled otherwise": (
        attribute("a", "tensor", "default_value { tensor { dtype: DT_INT32 tensor_shape {} int_val: 7 } }"),
        attribute("a", "tensor", r'default_value { tensor { dtype: DT_INT32 tensor_content: "\7\0\0\0" } }'),
        None,
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_breaks_old_graphs_or_not(name, tmp_path):
    *texts, breaking = CHANGES[name]
    paths = [tmp_path / "old.pbtxt", tmp_path / "new.pbtxt"]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(f'op {{ name: "A" {text} }}')
    errors, _ = changes(*paths)
    assert [breaking in error for error in errors] == ([True] if breaking else [])


def test_a_removed_operator_breaks_and_an_added_one_does_not(tmp_path):
    old, new = (write(tmp_path / f"{name}.pb", OpList(op=[DEFINITIONS[name]])) for name in ("Relu", "Tanh"))
    assert changes(old, new) == (["operator 'Relu': it is removed"], ["operator 'Tanh': it is added"])


# ---- Nodes

VALUES = {
    "string": [b"", b"SAME"],
    "int": [0, 1, 2, 3],
    "float": [0.5],
    "bool": [False, True],
    "type": [types_pb2.DT_FLOAT, types_pb2.DT_INT32, types_pb2.DT_STRING],
    "shape": [tf.TensorShape(None).as_proto()],
    "tensor": [tf.make_tensor_proto(1.0)],
}
FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b", "type": "type", "shape": "shape", "tensor": "tensor"}
# The shape functions of some families trust that several lists have one length, and crash TensorFlow if they do not.
TRUSTING = re.compile("TPU|Xla|Dataset|Iterator|Parse|BoostedTrees|Ragged|Sdca|feed")
DRAWN = [
    op
    for op in DEFINITIONS.values()
    if not TRUSTING.search(op.name) and not any("func" in each.type or each.type == "list(shape)" for each in op.attr)
]


def draw_value(chance, definition, is_free=False):
    """One that fits the AttrDef, or with `is_free` only its type."""
    kind = definition.type.removeprefix("list(").removesuffix(")")
    field = FIELDS[kind]
    allowed = [] if is_free else list(getattr(definition.allowed_values.list, field))
    minimum = -1 if is_free else definition.minimum
    if kind == definition.type:
        item = chance.choice(allowed or VALUES[kind])
        return attr_value_pb2.AttrValue(**{field: item + minimum if kind == "int" else item})
    items = chance.choices(allowed or VALUES[kind], k=max(minimum + chance.randrange(3), 0))
    return attr_value_pb2.AttrValue(list={field: items})


def draw_graph(chance):
    """A valid node, called "node", after a placeholder or a variable for each input."""
    definition = chance.choice(DRAWN)
    graph = v1.GraphDef(versions={"producer": chance.choice([10, tf.version.GRAPH_DEF_VERSION])})
    node = v1.NodeDef(name="node", op=definition.name)
    values = {each.name: each.default_value for each in definition.attr}
    for each in definition.attr:
        if not each.HasField("default_value") or chance.random() < 0.3:
            values[each.name] = draw_value(chance, each)
            node.attr[each.name].CopyFrom(values[each.name])
    for each in definition.input_arg:
        types = list(values[each.type_list_attr].list.type) if each.type_list_attr else None
        if types is None:
            types = [each.type or values[each.type_attr].type] * (values[each.number_attr].i if each.number_attr else 1)
        for code in types:
            source = graph.node.add(name=f"input{len(node.input)}", op="VariableV2" if each.is_ref else "Placeholder")
            source.attr["dtype"].type = code
            source.attr["shape"].shape.unknown_rank = True
            node.input.append(source.name)
    graph.node.append(node)
    return graph, definition


def spoil_attribute(chance, node, definition):
    attribute = chance.choice(definition.attr)
    way = chance.randrange(5)
    if way == 0:
        node.attr.pop(attribute.name, None)
    elif way == 1:
        other = OpDef.AttrDef(type=chance.choice([*VALUES, "list(int)", "list(type)"]))
        node.attr[attribute.name].CopyFrom(draw_value(chance, other))
    elif way == 2 and attribute.type == "type":
        node.attr[attribute.name].type = chance.choice([0, types_pb2.DT_FLOAT_REF, 77])
    else:
        node.attr[attribute.name].CopyFrom(draw_value(chance, attribute, is_free=True))


def spoil_inputs(chance, graph, node):
    first = graph.node[0]
    way = chance.randrange(8)
    if way == 0:
        node.input.pop()
    elif way == 1:
        first.op = "Placeholder" if first.op == "VariableV2" else "VariableV2"
    elif way == 2:
        first.attr["dtype"].type = chance.choice(VALUES["type"])
    elif way == 3:
        node.input[0] = chance.choice(["input0:0", "input0:1", "nothing"])
    elif way == 4:
        node.input.insert(0, "^input0")
    else:
        node.input.append(chance.choice(["input0", "^input0", "^input0:0", "^nothing"]))


def spoil(chance, graph, definition):
    """The change is not always a fault."""
    node, way = graph.node[-1], chance.random()
    if way < 0.45 and definition.attr:
        spoil_attribute(chance, node, definition)
    elif way < 0.8 and node.input:
        spoil_inputs(chance, graph, node)
    elif way < 0.85:
        node.name = chance.choice(["_node", "a b", "a/b-c.d", "a>b", "a>", "input0", ""])
    elif way < 0.9:
        node.attr[chance.choice(["_note", "novelty"])].i = 1
    elif way < 0.92:
        node.op += "V9"


def objection_of_tensorflow(graph):
    """None if it gets as far as the node's shape function, which is no part of the definition."""
    try:
        with tf.Graph().as_default():
            tf.import_graph_def(graph, name="")
    except (ValueError, tf.errors.OpError) as error:
        return None if "with input shapes" in str(error) else str(error)
    return None


@pytest.mark.parametrize("seed", range(20))
def test_verdicts_on_nodes_are_tensorflows(seed, tmp_path):
    chance, verdicts = random.Random(seed), []
    for _ in range(50):
        graph, definition = draw_graph(chance)
        spoil(chance, graph, definition)
        # With this as the output, the verdict does not depend on whether nnferry can run the node.
        graph.node.add(name="aside", op="Placeholder").attr["dtype"].type = types_pb2.DT_FLOAT
        objection = objection_of_tensorflow(graph)
        errors, _ = findings("check", write(tmp_path / "graph.pb", graph), "--outputs", "aside")
        assert bool(errors) == bool(objection), (errors, objection, graph)
        verdicts.append(bool(objection))
    assert 5 <= sum(verdicts) <= 45  # the sample has both kinds


def graph_of(function, *specs):
    return tf.function(function).get_concrete_function(*specs).graph.as_graph_def()


@pytest.mark.parametrize(("version", "is_gone"), [(6, False), (7, True)])
def test_deprecation_depends_on_the_graphs_version(version, is_gone, tmp_path):
    graph = graph_of(lambda x: tf.math.top_k(x).values, tf.TensorSpec([3]))
    (node,) = [node for node in graph.node if node.op == "TopKV2"]
    node.CopyFrom(v1.NodeDef(name=node.name, op="TopK", input=["x"], attr={"T": node.attr["T"], "k": {"i": 1}}))
    graph.versions.producer = version
    errors, warnings = findings("check", write(tmp_path / "graph.pb", graph))
    assert bool(errors) == is_gone == bool(objection_of_tensorflow(graph))
    assert any("from graph version 7 on: TopKV2" in finding for finding in errors or warnings)


def test_the_nodes_of_functions_are_checked(tmp_path):
    graph = graph_of(lambda x: tf.cond(x > 0, lambda: tf.tanh(x), lambda: x), tf.TensorSpec([]))
    assert not findings("check", write(tmp_path / "graph.pb", graph))[0]
    (node,) = [node for function in graph.library.function for node in function.node_def if node.op == "Tanh"]
    node.attr["T"].type = types_pb2.DT_INT32
    assert any(
        "in function" in error and "int32" in error
        for error in findings("check", write(tmp_path / "graph.pb", graph))[0]
    )


# ---- Another TensorFlow, and custom operators


def test_whether_a_model_loads_on_an_older_tensorflow(tmp_path):
    graph = write(tmp_path / "graph.pb", graph_of(lambda x: tf.matmul(x, x) + x, tf.TensorSpec([3, 3])))
    old = OpList(op=[DEFINITIONS[name] for name in ("Placeholder", "MatMul", "AddV2", "Identity")])
    assert not findings("check", graph, "--ops", write(tmp_path / "old.pbtxt", old))[0]
    del old.op[2]
    assert old.op[1].attr.pop().name == "grad_b"
    errors, _ = findings("check", graph, "--ops", write(tmp_path / "old.pbtxt", old))
    assert len(errors) == 2
    assert "no attribute 'grad_b'; it is at its default" in errors[0]
    assert "(AddV2): the operator is not among the given definitions" in errors[1]


def test_a_custom_operator_is_checked_against_its_definition(tmp_path):
    graph = graph_of(tf.tanh, tf.TensorSpec([3]))
    graph.node[1].op = "Squash"
    path, custom = write(tmp_path / "graph.pb", graph), OpList(op=[DEFINITIONS["Tanh"]])
    custom.op[0].name = "Squash"
    assert "--ops" in findings("check", path)[0][0]
    assert not findings("check", path, "--ops", write(tmp_path / "custom.pb", custom))[0]
    custom.op[0].attr[0].allowed_values.list.type[:] = [types_pb2.DT_HALF]
    assert "has float" in findings("check", path, "--ops", write(tmp_path / "custom.pb", custom))[0][0]
    assert "x: T" in cli("ops", "Squash", "--ops", tmp_path / "custom.pb").stdout
