"""Each MIL operator, in a program that coremltools builds: on the engine, and through the writers."""

import mil_builder
import nnferry
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil.ops.registry import SSAOpRegistry
from mil_cases import CASES
from support import assert_same, run_onnxruntime

LISTS = ["list_scatter", "list_read", "list_gather", "list_length"]
RANDOM = ["random_uniform", "random_normal", "random_bernoulli", "random_categorical"]
WITHOUT_A_CASE = {
    "conv_quantized": "Apple calls it experimental, does not define its weights, and never writes it",
    "_const_symbolic": "it exists only inside coremltools",
    **dict.fromkeys(LISTS, "the case make_list has it"),
    **dict.fromkeys(RANDOM, "test_random_draws judges its distribution"),
    **dict.fromkeys(["classify", "read_state"], "test_mil_packages.py has it"),
}


def test_every_operator_has_a_case_or_a_reason():
    covered = {case.operator for case in CASES.values()}
    assert covered | set(WITHOUT_A_CASE) == set(SSAOpRegistry.core_ops)
    assert not covered & set(WITHOUT_A_CASE)


def expected_outputs(case, actual):
    if case.expect:
        values = mil_builder.as_list(case.expect(*case.inputs.values()))
    else:
        values = mil_builder.inferred_values(case.build, case.inputs, case.ios)
    expected = {f"output_{index}": mil_builder.as_interface(value) for index, value in enumerate(values)}
    # A definition may compute in a wider float.
    return {
        name: value.astype(actual[name].dtype) if value.dtype.kind == actual[name].dtype.kind else value
        for name, value in expected.items()
    }


@pytest.mark.parametrize("name", CASES)
def test_operator(name, tmp_path):
    case = CASES[name]
    source = mil_builder.save_program(tmp_path / "source.mlpackage", case.build, case.inputs, case.ios, case.free)
    assert mil_builder.operator_names(source) >= {case.operator, *(LISTS if name == "make_list" else [])}
    actual = nnferry.load(source).run(case.inputs)
    expected = expected_outputs(case, actual)
    assert_same(actual, expected)

    nnferry.convert(source, tmp_path / "written.onnx", verify=False)
    assert_same(run_onnxruntime(tmp_path / "written.onnx", case.inputs), expected)

    target = tmp_path / "written.mlpackage"
    nnferry.convert(source, target, data=case.inputs)
    mil_builder.assert_well_typed(target)
    assert_same(nnferry.load(target).run(case.inputs), expected)


def test_random_draws(tmp_path):
    count = 20000
    chances = np.float32([[0.1, 0.6, 0.3]])

    def build(x):
        return [
            mb.random_uniform(shape=[count], low=2.0, high=6.0),
            mb.random_normal(shape=[count], mean=-1.0, stddev=3.0, seed=4),
            mb.random_bernoulli(shape=[count], prob=0.2),
            mb.random_categorical(x=x, mode="probs", size=count),
            mb.random_categorical(x=mb.log(x=x), size=count),
        ]

    source = mil_builder.save_program(tmp_path / "source.mlpackage", build, {"x": chances})
    target = tmp_path / "written.mlpackage"
    assert nnferry.convert(source, target, data={"x": chances}).verified
    mil_builder.assert_well_typed(target)
    uniform, normal, flags, *classes = nnferry.load(target).run({"x": chances}).values()
    assert uniform.min() >= 2
    assert uniform.max() < 6
    found = [uniform.mean(), uniform.std(), normal.mean(), normal.std(), flags.mean()]
    np.testing.assert_allclose(found, [4, 4 / 12**0.5, -1, 3, 0.2], rtol=0.08)
    for drawn in classes:
        np.testing.assert_allclose(np.bincount(drawn[0].astype(int)) / count, chances[0], atol=0.02)
