"""Each kind of NeuralNetwork layer against a definition in NumPy: on the engine, and through the writers."""

import sys

import coreml_cases
import coreml_layer_cases
import coremltools as ct
import nnferry
import numpy as np
import pytest
from coreml_builder import all_layers, layer, network, save, with_weights
from coreml_rules import assert_valid
from coremltools.proto import NeuralNetwork_pb2
from support import assert_same, cli, run_onnxruntime
from tensors import floats, given, input_sets

CASES = coreml_cases.CASES | coreml_layer_cases.CASES
COUNT = 20000
DRAWS = {  # the fields, the mean and the deviation
    "Normal": ({"mean": -1, "stdDev": 3}, -1, 3),
    "Uniform": ({"minVal": 2, "maxVal": 6}, 4, 4 / 12**0.5),
    "Bernoulli": ({"prob": 0.2}, 0.2, 0.4),
}
SHAPES_OF_DRAWS = {"Like": "x", "Static": "", "Dynamic": "shape"}


def choices(message):
    return {field.name for field in message.DESCRIPTOR.oneofs[0].fields}


def test_every_kind_has_a_case():
    everything = [item for case in CASES.values() for item in case.layers]
    layers = list(all_layers(NeuralNetwork_pb2.NeuralNetwork(layers=with_weights(everything))))
    tested_below = {f"random{law}{form}" for law in DRAWS for form in SHAPES_OF_DRAWS}
    tested_below |= {"categoricalDistribution", "custom"}
    assert {item.WhichOneof("layer") for item in layers} | tested_below == choices(NeuralNetwork_pb2.NeuralNetworkLayer)
    activations = {item.activation.WhichOneof("NonlinearityType") for item in layers} - {None}
    assert activations == choices(NeuralNetwork_pb2.ActivationParams)


def expected_outputs(case, inputs):
    values = case.definition(*(x.astype(float) if x.dtype.kind == "f" else x for x in inputs.values()))
    values = values if isinstance(values, list) else [values]
    return {name: np.float32(value) for name, value in zip(case.outputs.split(), values, strict=True)}


def assert_defined(case, run):
    for inputs in input_sets(case.inputs):
        assert_same(run(inputs), expected_outputs(case, inputs))


def written(case, path):
    nnferry.convert(case.save(path.parent), path, verify=False)
    return path


@pytest.mark.parametrize("name", CASES)
def test_engine(name, tmp_path):
    assert_defined(CASES[name], nnferry.load(CASES[name].save(tmp_path)).run)


@pytest.mark.parametrize("name", CASES)
def test_to_onnx(name, tmp_path):
    target = written(CASES[name], tmp_path / "written.onnx")
    assert_defined(CASES[name], lambda inputs: run_onnxruntime(target, inputs))


@pytest.mark.parametrize("name", CASES)
def test_to_mlmodel(name, tmp_path):
    target = written(CASES[name], tmp_path / "written.mlmodel")
    assert_valid(target)
    assert_defined(CASES[name], nnferry.load(target).run)


@pytest.mark.skipif(sys.platform != "darwin", reason="only macOS has Core ML's runtime")
@pytest.mark.parametrize("name", CASES)
def test_core_ml_predicts_the_same(name, tmp_path):
    case = CASES[name]
    model = ct.models.MLModel(str(written(case, tmp_path / "written.mlmodel")), compute_units=ct.ComputeUnit.CPU_ONLY)
    assert_defined(case, lambda inputs: {key: np.float32(model.predict(inputs)[key]) for key in case.outputs.split()})


def draws(folder, drawing, inputs):
    """They survive a conversion."""
    source, target = save(folder / "source.mlmodel", network([drawing], inputs)), folder / "written.mlmodel"
    assert nnferry.convert(source, target, data=input_sets(inputs)[0]).verified
    assert_valid(target)
    return nnferry.load(source).run(input_sets(inputs)[0])["y"]


@pytest.mark.parametrize("form", SHAPES_OF_DRAWS)
@pytest.mark.parametrize("law", DRAWS)
def test_random_draws(law, form, tmp_path):
    fields, mean, deviation = DRAWS[law]
    fields = fields | {"seed": 7} | ({"outputShape": [2, COUNT]} if form == "Static" else {})
    inputs = {"x": floats(2, COUNT), "shape": given([2, COUNT], "int32")}
    y = draws(tmp_path, layer(f"y = random{law}{form} {SHAPES_OF_DRAWS[form]}", **fields), inputs)
    assert y.shape == (2, COUNT)
    np.testing.assert_allclose([y.mean(), y.std()], [mean, deviation], rtol=0.05)


@pytest.mark.parametrize(("are_logits", "temperature"), [(False, 1), (True, 1), (True, 2)])
def test_categorical_draws(are_logits, temperature, tmp_path):
    chances = np.float32([[0.1, 0.6, 0.3], [0.5, 0.1, 0.4]])
    fields = {"numSamples": COUNT, "isLogits": are_logits, "temperature": temperature, "eps": 1e-10}
    x = given(np.log(chances) * temperature if are_logits else chances)
    y = draws(tmp_path, layer("y = categoricalDistribution x", **fields), {"x": x})
    np.testing.assert_allclose([np.bincount(row.astype(int)) / COUNT for row in y], chances, atol=0.02)


def test_a_custom_layer_is_opaque_and_survives_a_copy(tmp_path):
    layers = [layer("y = custom x", className="Swirl", parameters={"turns": {"intValue": 3}})]
    source = save(tmp_path / "source.mlmodel", network(layers, {"x": floats(3)}))
    refusal = cli("convert", source, tmp_path / "written.onnx", check=False)
    assert refusal.returncode == 1
    assert "Swirl" in refusal.stderr
    cli("convert", source, tmp_path / "copy.mlmodel", "--no-verify")
    assert (tmp_path / "copy.mlmodel").read_bytes() == source.read_bytes()
