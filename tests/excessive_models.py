"""Small files that ask for too much. Each function returns a file's bytes."""

import functools
import io
import zipfile

import flatbuffers
import numpy as np
import onnx
from coreml_builder import array, layer, model, network, with_weights
from coremltools.proto import Model_pb2
from onnx import helper, numpy_helper
from tensors import floats
from tflite_builder import TfliteModel, op, pack, schema

HUGE = 1 << 20  # the side of a square of 4 TB


def nested(opening, core, closing, depth):
    return opening * depth + core + closing * depth


def field(number, content):
    """One field of protobuf that has a length."""
    header = bytearray()
    for value in (number << 3 | 2, len(content)):
        while value > 127:
            header.append(value & 127 | 128)
            value >>= 7
        header.append(value)
    return bytes(header) + content


# ---- ONNX


def onnx_file(nodes, x="float[2]", y="float", functions="", more=""):
    header = '<ir_version: 9, opset_import: ["": 20, "own": 1]>'
    return onnx.parser.parse_model(
        f"{header} main ({x} x {more}) => ({y} y) {{ {nodes} }} {functions}"
    ).SerializeToString()


def onnx_calls(bodies, x="float[2]"):
    """Function i has bodies[i], in which NEXT calls the one after it. The last negates."""
    header = '<domain: "own", opset_import: ["": 20, "own": 1]>'
    functions = [
        f"{header} f{i} (x) => (y) {{ {body.replace('NEXT', f'own.f{i + 1}')} }}"
        for i, body in enumerate([*bodies, "y = Neg(x)"])
    ]
    return onnx_file("y = own.f0(x)", x, functions=" ".join(functions))


def onnx_loop(body, start="x", turns='""'):
    """Without `turns` it never ends, which only running it shows."""
    again = "Identity(go)" if turns != '""' else "Equal(i, i)"
    step = f"step (int64 i, bool go, float[?] h) => (bool again, float[?] next) {{ again = {again} {body} }}"
    return f"t = Constant<value = bool {{1}}>() y = Loop({turns}, t, {start})<body = {step}>"


def onnx_branch(call):
    sides = f"then_branch = a () => (float p) {{ p = {call}(x) }}, else_branch = b () => (float q) {{ q = Sin(x) }}"
    return f"s = ReduceSum<keepdims = 0>(x) c = Cast<to = 9>(s) y = If(c)<{sides}>"


def integers(name, *values):
    return f"{name} = Constant<value_ints = {list(values)}>() "


def onnx_nested_graphs(depth):
    graph = functools.reduce(lambda inner, _: field(1, field(4, b"If") + field(5, field(6, inner))), range(depth), b"")
    return onnx_file("y = Neg(x)") + field(7, graph)


def onnx_growing_loops(depth):
    """Each loop's variable outgrows its first shape, so that its body is built twice."""
    body = onnx_loop("n = NEXT(h) next = Concat<axis = 0>(n, x)", start="first", turns="two")
    start = "two = Constant<value_int = 2>() first = ReduceSum(x) "
    return onnx_calls([start + body] * depth)


def onnx_sparse(side):
    file = onnx.load_from_string(onnx_file("s = ReduceSum<keepdims = 0>(w) y = Add(x, s)"))
    parts = numpy_helper.from_array(np.float32([1]), "w"), numpy_helper.from_array(np.int64([0]))
    file.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [side, side]))
    return file.SerializeToString()


def onnx_squared_sizes(times):
    nodes = "s0 = Shape(x) " + integers("one", 1)
    nodes += "".join(f"a{i} = Add(s{i}, one) s{i + 1} = Mul(a{i}, a{i}) " for i in range(times))
    return onnx_file(nodes + f"y = Cast<to = 1>(s{times})", x="float[N]")


def onnx_doubled_constant(times):
    nodes = "c0 = Constant<value_floats = [1.0, 2.0]>() "
    nodes += "".join(f"c{i + 1} = Concat<axis = 0>(c{i}, c{i}) " for i in range(times))
    return onnx_file(nodes + f"s = ReduceSum(c{times}) y = Add(x, s)")


def onnx_pattern(pattern):
    return onnx_file(f'y = RegexFullMatch<pattern = "{pattern}">(x)', "string[1]", "bool")


# ---- TFLite


def tflite_calls(depth, calls, last="y = NEG x"):
    """Each sub-graph calls the next, several times over."""

    def level(number):
        names = ["x", *(f"t{i}" for i in range(1, calls)), "y"]
        return [op(f"{names[i + 1]} = CALL {names[i]}", "Call", subgraph=number + 1) for i in range(calls)]

    ending = op(last, "Call" if "CALL" in last else None)
    inner = [TfliteModel(*level(number), x=floats(2)) for number in range(1, depth)]
    return pack(
        TfliteModel(*level(0), subgraphs=[*inner, TfliteModel(ending, x=floats(2))], x=floats(2)).declared_tree()
    )


def tflite_shared_tables(count):
    """`count` sub-graphs that are one table, whose `count` tensors are one table too."""
    builder = flatbuffers.Builder()

    def holder_of_many(slot, table):
        builder.StartVector(4, count, 4)
        for _ in range(count):
            builder.PrependUOffsetTRelative(table)
        vector = builder.EndVector()
        builder.StartObject(slot + 1)
        builder.PrependUOffsetTRelativeSlot(slot, vector, 0)
        return builder.EndObject()

    builder.StartObject(0)
    builder.Finish(holder_of_many(2, holder_of_many(0, builder.EndObject())), b"TFL3")
    return bytes(builder.Output())


def tflite_shared_text(count, size):
    """`count` tensors whose names are one long string."""

    class Sharing(flatbuffers.Builder):
        def CreateString(self, text):
            return name

    builder = Sharing()
    name = flatbuffers.Builder.CreateString(builder, "n" * size)
    file = TfliteModel(op("y = NEG x"), x=floats(2), **{f"t{i}": floats(2) for i in range(count)}).declared_tree()
    builder.Finish(file.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def tflite_sparse(side):
    operators = op("d = DENSIFY w"), op("s = SUM d axes", "Reducer"), op("y = ADD x s", "Add")
    file = TfliteModel(*operators, x=floats(2), w=np.float32([1]), axes=[0, 1]).declared_tree()
    weight = next(tensor for tensor in file.subgraphs[0].tensors if tensor.name == "w")
    kind, vector = schema.SparseIndexVector.Int32Vector, schema.Int32VectorT
    level = schema.DimensionMetadataT(schema.DimensionType.SPARSE_CSR, 0, kind, vector([0, 1]), kind, vector([0]))
    weight.shape, weight.sparsity = [side, side], schema.SparsityParametersT([0, 1], [], [level, level])
    return pack(file)


def zipped_zeros(name, megabytes, head=b""):
    content = io.BytesIO()
    with (
        zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(name, "w") as member,
    ):
        member.write(head)
        for _ in range(megabytes):
            member.write(bytes(1 << 20))
    return content.getvalue()


def tflite_attachment(name, megabytes):
    return pack(TfliteModel(op("y = NEG x"), x=floats(2)).declared_tree()) + zipped_zeros(name, megabytes)


# ---- TensorFlow, in text

FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'
DTYPE = 'attr { key: "dtype" value { type: DT_FLOAT } }'


def tensorflow_shape(*sizes):
    return " ".join(f"dim {{ size: {size} }}" for size in sizes)


def tensorflow_graph(nodes, shape=(2,)):
    declared = f'attr {{ key: "shape" value {{ shape {{ {tensorflow_shape(*shape)} }} }} }}'
    return f'node {{ name: "x" op: "Placeholder" {DTYPE} {declared} }} {nodes}'.encode()


def tensorflow_calls(depth, calls, last="Neg"):
    def function(number, callee):
        inputs = ["x", *(f"t{i}:y:0" for i in range(calls))]
        attribute = FLOAT if callee == "Neg" else ""
        nodes = " ".join(
            f'node_def {{ name: "t{i}" op: "{callee}" input: "{inputs[i]}" {attribute} }}' for i in range(calls)
        )
        ports = 'input_arg { name: "x" type: DT_FLOAT } output_arg { name: "y" type: DT_FLOAT }'
        return (
            f'function {{ signature {{ name: "f{number}" {ports} }} {nodes} ret {{ key: "y" value: "{inputs[-1]}" }} }}'
        )

    functions = [function(number, f"f{number + 1}") for number in range(depth)] + [function(depth, last)]
    return tensorflow_graph(f'node {{ name: "y" op: "f0" input: "x" }} library {{ {" ".join(functions)} }}')


def tensorflow_splat(side):
    tensor = f"tensor {{ dtype: DT_FLOAT tensor_shape {{ {tensorflow_shape(side, side)} }} float_val: [1, 2] }}"
    constant = f'node {{ name: "w" op: "Const" {DTYPE} attr {{ key: "value" value {{ {tensor} }} }} }}'
    return tensorflow_graph(f'{constant} node {{ name: "y" op: "AddV2" input: ["x", "w"] {FLOAT} }}', shape=[1])


# ---- Core ML


def coreml_file(fields):
    return Model_pb2.Model(**with_weights(fields)).SerializeToString()


def coreml_network(*layers, shape=(2,)):
    return coreml_file(network(layers, [array("x", shape)]))


def coreml_pipelines(depth):
    head = coreml_file(model("pipeline", [array("x", [2])], [array("y", [2])]))
    inner = coreml_network(layer("y = sin x"))
    return functools.reduce(lambda stage, _: head + field(202, field(1, stage)), range(depth), inner)


# ---- The IR's text


def ir_branches(depth):
    opening = "(%x: bool[]) { %y = IF(%x, %x) (%x: bool[]) { return (%x) } "
    graph = nested(opening, "(%x: bool[]) { return (%x) }", " return (%y) }", depth)
    return f"nfir\nentry main {graph}\noutput y\n".encode()
