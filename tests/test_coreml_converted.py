"""NeuralNetworks that Apple's converter makes of the ML Program cases give what those programs give."""

import warnings
from unittest import mock

import coremltools as ct
import mil_builder
import nnferry
import pytest
from coremltools.converters.mil.backend.nn.op_mapping import MIL_TO_NN_MAPPING_REGISTRY
from coremltools.converters.mil.mil import Program
from mil_cases import CASES
from support import assert_same
from test_mil_operators import expected_outputs

LEFT_OUT = {
    "cast-fp16": "the converter drops the cast",
    "matmul-vector": "the layer keeps the vector's axis, which the operator drops",
    "reduce_sum-all": "a scalar has one axis in a NeuralNetwork",
    "make_list": "a scalar has one axis in a NeuralNetwork",
    "resize_nearest_neighbor": "the converter makes it bilinear",
    "upsample_nearest_neighbor-fraction": "the converter makes it bilinear",
    "squeeze-only-ones": "the layer cannot squeeze an axis whose size is not 1",
    "squeeze-free": "the layer's rank would depend on a free size",
    **dict.fromkeys(
        ["resize_bilinear-UNALIGN_CORNERS", "space_to_batch", "batch_to_space"], "the converter refuses it"
    ),
}
NAMES = [
    name
    for name, case in CASES.items()
    if case.ios == 15 and case.operator in MIL_TO_NN_MAPPING_REGISTRY and name not in LEFT_OUT
]


def save_network(case, path):
    program = Program()
    program.add_function("main", mil_builder.make_function(case.build, case.inputs, free=case.free))
    with warnings.catch_warnings(), mock.patch("gc.collect"):  # a collection takes longer than the rest of a test
        warnings.simplefilter("ignore")
        options = {"convert_to": "neuralnetwork", "pass_pipeline": ct.PassPipeline.EMPTY, "skip_model_load": True}
        ct.convert(program, **options).save(str(path))
    return path


@pytest.mark.parametrize("name", NAMES)
def test_converted_network(name, tmp_path):
    """Every input and output of these networks is float32."""
    case = CASES[name]
    model = nnferry.load(save_network(case, tmp_path / "source.mlmodel"))
    actual = model.run({port.name: case.inputs[port.name].astype(port.dtype) for port in model.inputs})
    assert_same(actual, {key: value.astype("float32") for key, value in expected_outputs(case, actual).items()})
