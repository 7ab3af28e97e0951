"""Drives the command, and judges its results by the format owners' runtimes.

Models to test with come from onnx_builder.py and tflite_builder.py.
"""

import collections
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("NNFERRY_BUILD", "build")
NNFERRY = BUILD / "nnferry"
PROCESSOR_FLAGS = set(Path("/proc/cpuinfo").read_text().split())

# A float may be off by this share of its output's largest magnitude.
TOLERANCES = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-12}


def enum_names(enum):
    return {code: name for name, code in vars(enum).items() if name.isupper()}


BUILTIN_NAMES = enum_names(schema.BuiltinOperator)
TFLITE_TYPE_NAMES = enum_names(schema.TensorType)

Port = collections.namedtuple("Port", "name dtype shape")  # a free size is -1


def cli(*args, check=True):
    command = [str(word) for word in (NNFERRY, *args)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=300)
    if check:
        assert done.returncode == 0, f"{' '.join(command)}\n{done.stderr}"
    return done


def is_writing(process):
    """An unfinished output has no name, so it shows only among the process's open files."""
    try:
        return any(
            os.readlink(path).endswith("(deleted)")
            for path in Path(f"/proc/{process.pid}/fd").iterdir()
            if int(path.name) > 2
        )
    except OSError:  # a file was closed meanwhile
        return False


def convert(source, target, *options):
    """Converts, insists that the result is verified, and returns its path."""
    report = json.loads(cli("convert", source, target, "--json", *options).stdout)
    assert report["verified"], report
    assert not report["renamed"]
    return target


# ---- Three ways to run a file. Each makes `calls` calls that carry state, and returns the last outputs in order.


def run_engine(path, inputs, *options, calls=1):
    with tempfile.TemporaryDirectory() as folder:
        given, results = Path(folder, "inputs.npz"), Path(folder, "outputs.npz")
        np.savez(given, **inputs)
        cli("run", path, "--input", given, "--output", results, "--repeat", calls, *options)
        with np.load(results) as outputs:
            return dict(outputs)


def with_exact_sums(path):
    """On a processor without VNNI, onnxruntime saturates sums of uint8 times int8. Those of two uint8 are exact."""
    if b"QLinear" not in Path(path).read_bytes():
        return path
    model = onnx.load(path)
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    for node in model.graph.node:
        operands = [constants.get(name, np.float32()) for name in node.input]
        is_layer = node.op_type in ("QLinearConv", "QLinearMatMul")
        if is_layer and [operands[index].dtype for index in (2, 3, 5)] == [np.uint8, np.int8, np.int8]:
            for index in (3, 5):  # the weight and its zero point
                node.input[index] = f"{node.output[0]}_unsigned_{index}"
                unsigned = (operands[index].astype(int) + 128).astype(np.uint8)
                model.graph.initializer.append(onnx.numpy_helper.from_array(unsigned, node.input[index]))
    return model.SerializeToString()


def run_onnxruntime(path, inputs, calls=1):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    # Its fusions are not under test, and some of them round differently.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(with_exact_sums(path), options)
    states = [port.name for port in session.get_overridable_initializers()]
    values = session.run(None, inputs)
    own_count = len(values) - len(states)
    for _ in range(calls - 1):
        values = session.run(None, inputs | dict(zip(states, values[own_count:], strict=True)))
    return {port.name: value for port, value in zip(session.get_outputs()[:own_count], values, strict=False)}


def run_litert(path, inputs, calls=1):
    interpreter = Interpreter(str(path), num_threads=1)
    invoke(interpreter, inputs, calls)
    return {port["name"]: litert_output(interpreter, port) for port in interpreter.get_output_details()}


def litert_output(interpreter, port):
    """The binding cannot hand out a tensor that has no memory."""
    return np.zeros(port["shape"], port["dtype"]) if 0 in port["shape"] else interpreter.get_tensor(port["index"])


def invoke(interpreter, inputs, calls=1):
    indices = {port["name"]: port["index"] for port in interpreter.get_input_details()}
    for name, array in inputs.items():
        interpreter.resize_tensor_input(indices[name], array.shape, strict=True)
    interpreter.allocate_tensors()
    for _ in range(calls):
        for name, array in inputs.items():
            interpreter.set_tensor(indices[name], array)
        interpreter.invoke()


def run_owner(path, inputs, calls=1):
    runner = {".onnx": run_onnxruntime, ".tflite": run_litert}[path.suffix]
    return runner(path, inputs, calls)


# ---- What a file declares


def read_tflite(path):
    return schema.ModelT.InitFromPackedBuf(path.read_bytes())


def tflite_operators(path):
    """The name, version and options of each operator in every sub-graph."""
    model = read_tflite(path)
    found = []
    for graph in model.subgraphs:
        for operator in graph.operators or []:
            code = model.operatorCodes[operator.opcodeIndex]
            name = BUILTIN_NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)]
            found.append((name, code.version, operator.builtinOptions))
    return found


def operator_counts(path):
    if path.suffix == ".onnx":
        return collections.Counter(node.op_type for node in onnx.load(path).graph.node)
    return collections.Counter(name for name, _, _ in tflite_operators(path))


def onnx_port(value):
    tensor = value.type.tensor_type
    shape = [size.dim_value if size.HasField("dim_value") else -1 for size in tensor.shape.dim]
    return Port(value.name, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name, shape)


def tflite_port(tensor):
    declared = [sizes for sizes in (tensor.shapeSignature, tensor.shape) if sizes is not None and len(sizes)]
    shape = declared[0].tolist() if declared else []
    return Port(tensor.name.decode(), TFLITE_TYPE_NAMES[tensor.type].lower(), shape)


def interface(path):
    """The inputs and the outputs, in order."""
    if path.suffix == ".onnx":
        graph = onnx.load(path).graph
        return [[onnx_port(value) for value in side] for side in (graph.input, graph.output)]
    graph = read_tflite(path).subgraphs[0]
    return [[tflite_port(graph.tensors[index]) for index in side] for side in (graph.inputs, graph.outputs)]


# ---- Judgements


def assert_same(actual, expected, tolerance=None, steps=0):
    """Names, order, types and shapes are equal; floats agree to rounding, and integers within `steps`."""
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        got = actual[name]
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
        if wanted.dtype.kind == "f":
            peak = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
            allowed = (tolerance or TOLERANCES[wanted.dtype.name]) * peak
            np.testing.assert_allclose(got, wanted, rtol=0, atol=allowed, err_msg=name)
        elif steps:
            np.testing.assert_allclose(got.astype(int), wanted.astype(int), rtol=0, atol=steps, err_msg=name)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=name)


def assert_well_formed(path):
    """ONNX passes its checker. TFLite has builtins only, and a signature that repeats the sub-graph's interface."""
    if path.suffix == ".onnx":
        onnx.checker.check_model(path, full_check=True)
        return
    assert "CUSTOM" not in operator_counts(path)
    model = read_tflite(path)
    graph, signature = model.subgraphs[0], model.signatureDefs[0]
    for entries, indices in [(signature.inputs, graph.inputs), (signature.outputs, graph.outputs)]:
        listed = [(entry.name, entry.tensorIndex) for entry in entries]
        assert listed == [(graph.tensors[index].name, index) for index in indices]


def assert_same_interface(target, source, states=0):
    """`states` more inputs and outputs may follow the source's own."""
    inputs, outputs = interface(target)
    source_inputs, source_outputs = interface(source)
    assert inputs[: len(inputs) - states] == source_inputs
    for port, wanted in zip(outputs[: len(outputs) - states], source_outputs, strict=True):
        assert (port.name, port.dtype, len(port.shape)) == (wanted.name, wanted.dtype, len(wanted.shape))
        # An output size that the source leaves open may have been worked out.
        assert all(old in (-1, new) for old, new in zip(wanted.shape, port.shape, strict=True)), (port, wanted)


ROUTES = ["run", "onnx", "tflite"]


def assert_route(source, route, input_sets, calls=1, states=0, steps=0):
    """The engine, or the owner of a converted file, gives what the owner of `source` gives."""
    if route != "run":
        target = convert(source, source.with_name(f"converted.{route}"))
        assert_well_formed(target)
        assert_same_interface(target, source, states if route == "onnx" else 0)
    for inputs in input_sets:
        for count in range(1, calls + 1):
            actual = run_engine(source, inputs, calls=count) if route == "run" else run_owner(target, inputs, count)
            assert_same(actual, run_owner(source, inputs, count), steps=steps)
