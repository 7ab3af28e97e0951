"""Makes ML Programs with coremltools, and has its loader judge those that nnferry writes."""

import logging
import warnings
from unittest import mock

import coremltools as ct
import numpy as np
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.frontend.milproto.load import load as load_program
from coremltools.converters.mil.mil import Function, Program, get_new_symbol, types
from coremltools.converters.mil.mil.types.symbolic import is_symbolic

logging.getLogger("coremltools").setLevel(logging.ERROR)

TARGETS = {15: ct.target.iOS15, 16: ct.target.iOS16, 17: ct.target.iOS17, 18: ct.target.iOS18}
ITEMS = "Data/com.apple.CoreML"
MODEL, WEIGHTS = f"{ITEMS}/model.mlmodel", f"{ITEMS}/weights/weight.bin"


def mil_type(array):
    return types.numpy_type_to_builtin_type(array.dtype)


def as_list(results):
    return list(results) if isinstance(results, list | tuple) else [results]


def as_output(value, index):
    """An interface has no flags, no narrow integers and no scalars."""
    if value.dtype not in (types.fp32, types.fp16, types.int32):
        value = mb.cast(x=value, dtype="int32")
    name = f"output_{index}"
    return mb.identity(x=value, name=name) if value.rank else mb.expand_dims(x=value, axes=[0], name=name)


def make_function(build, inputs, ios=15, free=(), states=None):
    """`build` gets the inputs and then the states. The axes in `free` are those of every input."""
    symbols = {axis: get_new_symbol() for axis in free}
    specs = {
        name: mb.placeholder([symbols.get(axis, size) for axis, size in enumerate(array.shape)], mil_type(array))
        for name, array in inputs.items()
    }
    specs |= {name: mb.state_tensor_placeholder(shape, types.fp16) for name, shape in (states or {}).items()}
    with Function(specs, opset_version=TARGETS[ios]) as function:
        results = as_list(build(*function.inputs.values()))
        function.set_outputs([as_output(value, index) for index, value in enumerate(results)])
    return function


def save_converted(model, path, ios=15, **options):
    options = {"compute_precision": ct.precision.FLOAT32} | options
    with warnings.catch_warnings(), mock.patch("gc.collect"):  # a collection takes longer than the rest of a test
        warnings.simplefilter("ignore")
        ct.convert(model, minimum_deployment_target=TARGETS[ios], skip_model_load=True, **options).save(str(path))
    return path


def save_program(path, build, inputs, ios=15, free=(), states=None, **options):
    """Without the converter's passes, so that the file has the operators that `build` asks for."""
    program = Program()
    program.add_function("main", make_function(build, inputs, ios, free, states))
    program.skip_all_passes = True
    if free:
        options["inputs"] = [
            ct.TensorType(name, [ct.RangeDim(1, 99, size) if i in free else size for i, size in enumerate(array.shape)])
            for name, array in inputs.items()
        ]
    return save_converted(program, path, ios, pass_pipeline=ct.PassPipeline.EMPTY, **options)


def inferred_values(build, inputs, ios):
    """What coremltools' own definitions give for these inputs."""
    with Function({}, opset_version=TARGETS[ios]):
        results = as_list(build(*[mb.const(val=array.copy()) for array in inputs.values()]))
        return [value.op.materialized_val_inference() if value.val is None else value.val for value in results]


def read_spec(path):
    return ct.utils.load_spec(str(path / MODEL))


def all_operations(block):
    for operation in block.operations:
        yield operation
        for inner in operation.blocks:
            yield from all_operations(inner)


def operations(path):
    functions = read_spec(path).mlProgram.functions.values()
    return [op for function in functions for op in all_operations(function.block_specializations[function.opset])]


def operator_names(path):
    return {operation.type for operation in operations(path)}


def loaded(path):
    spec = read_spec(path)
    return load_program(spec, spec.specificationVersion, str((path / WEIGHTS).parent))


def assert_well_typed(path):
    """The loader checks each operation's arguments, and infers each result's type against its declaration."""
    spec = read_spec(path)
    program = loaded(path)
    for name, function in program.functions.items():
        source = spec.mlProgram.functions[name]
        written = list(all_operations(source.block_specializations[source.opset]))
        arguments = {op.outputs[0].name: {*op.inputs, *op.attributes} for op in written if op.outputs}
        ports = [source.inputs, *(op.outputs for op in written), *(b.inputs for op in written for b in op.blocks)]
        defined = [port.name for group in ports for port in group]
        assert len(set(defined)) == len(defined), "a name is defined twice"
        assert_rank_and_arguments(function, arguments)
        signature = next((one for one in spec.description.functions if one.name == name), spec.description)
        assert [port.name for port in [*signature.input, *signature.state]] == list(function.inputs)
        for port, value in zip(signature.output, function.outputs, strict=True):
            assert port.name == value.name
            declared = port.type.multiArrayType.shape
            if declared:
                assert all(is_symbolic(new) or new == old for new, old in zip(value.shape, declared, strict=True))
    return spec


def assert_rank_and_arguments(block, arguments):
    """Core ML itself fills in no default, so whatever coremltools would add has to be in the file."""
    for operation in block.operations:
        for value in operation.outputs:
            assert not types.is_tensor(value.sym_type) or value.rank <= 5 or operation.op_type == "const"
        if operation.op_type not in ("const", "coreml_update_state"):
            assert {name for name in operation.inputs if name[0] != "_"} <= arguments[operation.outputs[0].name]
        for inner in operation.blocks:
            assert_rank_and_arguments(inner, arguments)


def as_interface(array):
    """As Core ML gives it."""
    array = np.atleast_1d(array)
    return array.astype(np.int32) if array.dtype.kind in "iub" else array
