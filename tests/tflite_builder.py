"""Builds small TFLite files through LiteRT's own schema classes."""

import collections
import inspect

import flatbuffers
import numpy as np
import tensors
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from support import invoke

Operator = collections.namedtuple("Operator", "name inputs outputs options intermediates", defaults=[()])

ABSENT = "_"
LOWEST_VERSIONS = {"BROADCAST_TO": 2}  # otherwise 1: LiteRT's kernels do not look at the version


def op(text, options=None, /, **fields):
    """For example op("y = SOFTMAX x", "Softmax", beta=1.0), with the fields of SoftmaxOptions. "_" is no operand."""
    outputs, _, call = text.rpartition("=")
    name, *inputs = call.split()
    table = getattr(schema, f"{options}OptionsT")(**fields) if options else None
    return Operator(name, inputs, outputs.split(), table)


def custom_op(text, options):
    """The options are bytes."""
    return op(text)._replace(options=bytes(options))


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def string_bytes(array):
    """A count, the offset of each string and of the end, and the characters."""
    strings = [text.encode() for text in array.ravel()]
    offsets = 4 * (len(strings) + 2) + np.cumsum([0, *map(len, strings)])
    return np.int32([len(strings), *offsets]).tobytes() + b"".join(strings)


def add_buffer(model, array):
    data = string_bytes(array) if array.dtype.kind == "U" else array.tobytes()
    model.buffers.append(schema.BufferT(data=np.frombuffer(data, np.uint8)))
    return len(model.buffers) - 1


def make_tensor(model, name, operand):
    is_described = isinstance(operand, tensors.Tensor)
    if is_described and operand.role != "weight":
        tensor, dtype = schema.TensorT(operand.sizes(), isVariable=operand.role == "state"), operand.dtype
        if tensor.shape != list(operand.shape):
            tensor.shapeSignature = [-1 if size in tensors.FREE_SIZES else size for size in operand.shape]
    else:
        array = tensors.constant_value(name, operand, "int32")
        tensor, dtype = schema.TensorT(list(array.shape), buffer=add_buffer(model, array)), array.dtype.name
        dtype = "string" if array.dtype.kind == "U" else dtype
    tensor.name, tensor.type, tensor.hasRank = name, getattr(schema.TensorType, dtype.upper()), True
    if is_described and operand.scales:
        tensor.quantization = schema.QuantizationParametersT(
            scale=list(operand.scales),
            zeroPoint=[operand.zero_point] * len(operand.scales),
            quantizedDimension=operand.axis,
        )
    return tensor


def opcode_index(model, name):
    if not name.isupper():
        custom = schema.BuiltinOperator.CUSTOM
        model.operatorCodes.append(schema.OperatorCodeT(custom, name, builtinCode=custom))
        return len(model.operatorCodes) - 1
    code = getattr(schema.BuiltinOperator, name)
    known = [entry.builtinCode for entry in model.operatorCodes]
    if code in known:
        return known.index(code)
    byte_code = min(code, schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES)
    model.operatorCodes.append(schema.OperatorCodeT(byte_code, version=LOWEST_VERSIONS.get(name, 1), builtinCode=code))
    return len(known)


def make_operator(model, operator, indices):
    inputs, outputs = ([indices[name] for name in side] for side in (operator.inputs, operator.outputs))
    made = schema.OperatorT(opcode_index(model, operator.name), inputs, outputs)
    made.intermediates = [indices[name] for name in operator.intermediates]
    table = type(operator.options).__name__.removesuffix("T")
    if isinstance(operator.options, bytes):
        made.customOptions = list(operator.options)
    elif hasattr(schema.BuiltinOptions, table):
        made.builtinOptions, made.builtinOptionsType = operator.options, getattr(schema.BuiltinOptions, table)
    elif operator.options:
        made.builtinOptions2, made.builtinOptions2Type = operator.options, getattr(schema.BuiltinOptions2, table)
    return made


class TfliteModel:
    """For example TfliteModel(op("y = ADD x b", "Add"), x=floats("N", 5), b=weights(5)).

    Each keyword describes a tensor: see tensors.py. Results are float32 unless described, and LiteRT finds their
    shapes. `subgraphs` are further TfliteModels, numbered from 1.
    """

    def __init__(self, *operators, outputs="y", subgraphs=(), **operands):
        self.operators, self.outputs, self.subgraphs = operators, outputs.split(), subgraphs
        results = {name: tensors.result("float32") for operator in operators for name in operator.outputs}
        self.operands = results | operands
        self.inputs = [name for name, operand in operands.items() if tensors.is_input(operand)]

    def input_sets(self):
        return tensors.input_sets(self.operands)

    def make_subgraph(self, model):
        indices = {name: index for index, name in enumerate(self.operands)} | {ABSENT: -1}
        return schema.SubGraphT(
            tensors=[make_tensor(model, name, operand) for name, operand in self.operands.items()],
            inputs=[indices[name] for name in self.inputs],
            outputs=[indices[name] for name in self.outputs],
            operators=[make_operator(model, operator, indices) for operator in self.operators],
        )

    def declared_tree(self):
        model = schema.ModelT(version=3, operatorCodes=[], buffers=[schema.BufferT()])
        model.subgraphs = [graph.make_subgraph(model) for graph in (self, *self.subgraphs)]
        return model

    def tree(self):
        model = self.declared_tree()
        trials = [observed_shapes(model, inputs) for inputs in self.input_sets()]
        for (graph_index, tensor_index), shape in trials[0].items():
            tensor = model.subgraphs[graph_index].tensors[tensor_index]
            other_shape = trials[-1][graph_index, tensor_index]
            tensor.shape = shape
            if shape != other_shape:
                tensor.shapeSignature = np.where(np.equal(shape, other_shape), shape, -1).tolist()
        return model

    def save(self, folder):
        path = folder / "source.tflite"
        path.write_bytes(pack(self.tree()))
        return path


class DefinedModel(TfliteModel):
    """One that LiteRT's own kernels cannot run. `definition` takes its inputs and constants by name, and gives its
    outputs. Their types and shapes are declared as it gives them."""

    def __init__(self, definition, *operators, **described):
        super().__init__(*operators, **described)
        self.definition = definition

    def expected(self, inputs):
        names = inspect.signature(self.definition).parameters
        arguments = {
            n: inputs[n] if n in inputs else tensors.constant_value(n, self.operands[n], "int32") for n in names
        }
        outputs = self.definition(**arguments)
        return dict(zip(self.outputs, map(np.asarray, outputs if len(self.outputs) > 1 else [outputs]), strict=True))

    def tree(self):
        for name, array in self.expected(self.input_sets()[0]).items():
            self.operands[name] = tensors.result(array.dtype.name, *array.shape)
        return self.declared_tree()


def observed_shapes(model, inputs):
    """The shape of every tensor after one call, by sub-graph and index."""
    plain_kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=pack(model), experimental_op_resolver_type=plain_kernels)
    invoke(interpreter, inputs)
    shapes = {}
    for graph_index, graph in enumerate(model.subgraphs):
        for details in interpreter.get_tensor_details(graph_index):
            index = details["index"]
            # Kernels append scratch tensors of their own, and give a resource the shape of its handle.
            if index < len(graph.tensors) and graph.tensors[index].type != schema.TensorType.RESOURCE:
                shapes[graph_index, index] = details["shape"].tolist()
    return shapes
