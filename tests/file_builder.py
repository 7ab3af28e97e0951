"""Builds TFLite and Circle files tensor by tensor, through their owners' schema classes, and runs Circle in onert."""

import collections
import inspect
import types

import flatbuffers
import numpy as np
import onert
import onnx
import pytest
from ai_edge_litert import schema_py_generated as tflite
from circle_schema.v0_10 import circle as circle_modules
from onert.native.libnnfw_api_pybind import prepare_config
from onnx import helper, numpy_helper
from support import PROCESSOR_FLAGS, cli, enum_names

circle = types.SimpleNamespace(
    **{
        name: item
        for module in vars(circle_modules).values()
        if inspect.ismodule(module)
        for name, item in vars(module).items()
        if inspect.isclass(item)
    }
)
SCHEMAS = {".tflite": (tflite, b"TFL3"), ".circle": (circle, b"CIR0")}


def filled(table, **fields):
    made = table()
    for name, value in fields.items():
        assert hasattr(made, name), name
        setattr(made, name, value)
    return made


def random_floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype("float32")


def packed(codes, bits):
    """Lowest bits first."""
    digits = (codes.ravel().astype("int8").view("uint8") & (1 << bits) - 1).reshape(-1, 8 // bits)
    return (digits << np.arange(0, 8, bits)).sum(axis=1).astype("uint8")


class File:
    """A model of one sub-graph. The path's extension picks the dialect."""

    def __init__(self, path):
        self.path = path
        self.schema, self.identifier = SCHEMAS[path.suffix]
        self.graph = filled(self.schema.SubGraphT, tensors=[], inputs=[], outputs=[], operators=[])
        self.model = filled(
            self.schema.ModelT, version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[self.schema.BufferT()]
        )
        self.inputs = {}

    def buffer(self, data):
        self.model.buffers.append(filled(self.schema.BufferT, data=np.frombuffer(bytes(data), "uint8")))
        return len(self.model.buffers) - 1

    def tensor(self, shape, kind="FLOAT32", name=None, data=None, **fields):
        tensors = self.graph.tensors
        tensor = filled(self.schema.TensorT, shape=list(shape), name=name or f"t{len(tensors)}", **fields)
        tensor.type = getattr(self.schema.TensorType, kind)
        if data is not None:
            tensor.buffer = self.buffer(data)
        tensors.append(tensor)
        return len(tensors) - 1

    def constant(self, array, **fields):
        return self.tensor(array.shape, array.dtype.name.upper(), data=array.tobytes(), **fields)

    def input(self, name, array, **fields):
        self.inputs[name] = array
        self.graph.inputs.append(self.tensor(array.shape, array.dtype.name.upper(), name, **fields))
        return self.graph.inputs[-1]

    def output(self, shape, kind="FLOAT32", name="y", **fields):
        self.graph.outputs.append(self.tensor(shape, kind, name, **fields))
        return self.graph.outputs[-1]

    def scaled(self, scale, zero_point=0):
        scales = list(np.ravel(scale))
        return filled(self.schema.QuantizationParametersT, scale=scales, zeroPoint=[zero_point] * len(scales))

    def detailed(self, kind, **fields):
        return filled(
            self.schema.QuantizationParametersT,
            detailsType=getattr(self.schema.QuantizationDetails, kind),
            details=filled(getattr(self.schema, f"{kind}T"), **fields),
        )

    def op(self, name, inputs, output, options=None, /, **fields):
        """A name that is no builtin's is a custom operator's. Returns the output."""
        builtin = getattr(self.schema.BuiltinOperator, name, self.schema.BuiltinOperator.CUSTOM)
        code = filled(self.schema.OperatorCodeT, deprecatedBuiltinCode=min(builtin, 127), builtinCode=builtin)
        code.customCode = name if builtin == self.schema.BuiltinOperator.CUSTOM else None
        operator = filled(self.schema.OperatorT, opcodeIndex=len(self.model.operatorCodes), inputs=inputs)
        operator.outputs = output if isinstance(output, list) else [output]
        if options:
            operator.builtinOptionsType = getattr(self.schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = filled(getattr(self.schema, f"{options}OptionsT"), **fields)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return output

    def content(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), self.identifier)
        return bytes(builder.Output())

    def save(self):
        self.path.write_bytes(self.content())
        return self.path


def save_onnx(path, nodes, x, y_shape, **weights):
    ports = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        for name, shape in [("x", x.shape), ("y", y_shape)]
    ]
    constants = [numpy_helper.from_array(value, name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, "main", ports[:1], ports[1:], constants)
    onnx.save(
        helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)], ir_version=10
        ),
        path,
    )
    return path


def refusal(*command):
    done = cli(*command, check=False)
    assert done.returncode == 1, done.stderr
    return done.stderr


def parsed(path):
    schema, identifier = SCHEMAS[path.suffix]
    content = path.read_bytes()
    assert content[4:8] == identifier
    return schema.ModelT.InitFromPackedBuf(content)


def operator_names(path):
    model, names = parsed(path), enum_names(SCHEMAS[path.suffix][0].BuiltinOperator)
    codes = [(code.customCode or b"").decode() or names[code.builtinCode] for code in model.operatorCodes]
    return [codes[operator.opcodeIndex] for graph in model.subgraphs for operator in graph.operators]


def tensor_kinds(path):
    names = {code: name for name, code in vars(SCHEMAS[path.suffix][0].TensorType).items()}
    return collections.Counter(names[tensor.type] for tensor in parsed(path).subgraphs[0].tensors)


def run_onert(path, inputs):
    graph = parsed(path).subgraphs[0]
    if "avx512bw" not in PROCESSOR_FLAGS and any(kind.startswith("GGML") for kind in tensor_kinds(path)):
        pytest.skip("onert's wheel needs AVX-512 for GGML weights")
    names = [[graph.tensors[index].name.decode() for index in side] for side in (graph.inputs, graph.outputs)]
    runner, arrays = onert.infer.session(str(path)), [inputs[name] for name in names[0]]
    if any(graph.tensors[index].shapeSignature is not None for index in graph.inputs):
        outputs = runner.infer(arrays)
    else:  # infer() declares the inputs anew, which fails for scalars and for uint8
        runner.set_prepare_config(prepare_config.ENABLE_INTERNAL_OUTPUT_ALLOC)
        runner.prepare()
        runner.set_inputs(len(arrays), arrays)
        runner.run()
        outputs = [runner.get_output(index) for index in range(len(names[1]))]
    return {name: output.copy() for name, output in zip(names[1], outputs, strict=True)}
