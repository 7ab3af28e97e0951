"""ONNX's own node tests: on the engine, and through each writer."""

import functools
from pathlib import Path

import coreml_rules
import mil_builder
import nnferry
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import run_litert, run_onnxruntime

FOLDER = Path(onnx.__file__).parent / "backend/test/data/node"
# Their expected values come from one particular random generator or image decoder.
OUT_OF_SCOPE = {"Bernoulli", "RandomUniformLike", "ImageDecoder"}


@functools.cache
def load_model(name):
    return onnx.load(FOLDER / name / "model.onnx")


def is_in_scope(name):
    draws_a_mask = "training_dropout" in name and "zero_ratio" not in name
    return not draws_a_mask and not OUT_OF_SCOPE & {node.op_type for node in load_model(name).graph.node}


NAMES = [name for name in sorted(path.name for path in FOLDER.iterdir()) if is_in_scope(name)]

# onnxruntime fails this case too. test_onnx_layers.py checks that the two agree.
DISPUTED = {"test_maxunpool_export_with_output_shape": "it reads the indices against another shape than MaxPool's"}
# They expect the 2e-7 that a float32 transform left where the result is 0, to within 1e-7.
NOISY = dict.fromkeys(["test_dft_inverse", "test_dft_inverse_opset19"], "it expects another transform's rounding error")


def cases(failures):
    return [
        pytest.param(name, marks=pytest.mark.xfail(reason=failures[name], strict=True)) if name in failures else name
        for name in NAMES
    ]


def load_value(path, port):
    message, decode = {
        "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    }[port.type.WhichOneof("value")]
    return decode(message.FromString(path.read_bytes()))


def load_values(name, side):
    ports = getattr(load_model(name).graph, side)
    folder = FOLDER / name / "test_data_set_0"
    return {port.name: load_value(folder / f"{side}_{index}.pb", port) for index, port in enumerate(ports)}


def assert_matches(actual, expected):
    """With the tolerances of ONNX's own runner."""
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        for got, wanted in zip(actual, expected, strict=True):
            assert_matches(got, wanted)
    elif expected.dtype == object:
        assert np.asarray(actual).astype(str).tolist() == expected.astype(str).tolist()
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "iub":
            np.testing.assert_array_equal(actual, expected)
        else:
            relative = 2**-6 if expected.dtype.name == "bfloat16" else 1e-3
            np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol=relative, atol=1e-7)


def assert_outputs(name, outputs):
    assert_matches(list(outputs.values()), list(load_values(name, "output").values()))


@pytest.mark.parametrize("name", cases(DISPUTED | NOISY))
def test_engine(name):
    assert_outputs(name, nnferry.load(FOLDER / name / "model.onnx").run(load_values(name, "input")))


def passes_in_onnxruntime(name):
    try:
        assert_outputs(name, run_onnxruntime(FOLDER / name / "model.onnx", load_values(name, "input")))
    except Exception:  # it has no one family of errors
        return False
    return True


@pytest.mark.parametrize("name", cases(DISPUTED | NOISY))
def test_to_onnx(name, tmp_path):
    """onnxruntime judges the written file if it passes the original; the engine judges the rest."""
    target, inputs = tmp_path / "written.onnx", load_values(name, "input")
    nnferry.convert(FOLDER / name / "model.onnx", target, verify=False)
    onnx.checker.check_model(target, full_check=True)
    assert_outputs(name, nnferry.load(target).run(inputs))
    if passes_in_onnxruntime(name):
        assert_close(name, run_onnxruntime(target, inputs))


def assert_near(actual, expected):
    """Another spelling of a formula rounds differently, so floats are judged against their largest magnitude too."""
    if not isinstance(expected, np.ndarray) or expected.dtype.kind != "f":
        assert_matches(actual, expected)
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    peak = np.abs(expected[np.isfinite(expected)]).max(initial=1e-2)
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=peak * 16 * np.finfo(expected.dtype).eps)


def assert_close(name, outputs):
    for actual, expected in zip(outputs.values(), load_values(name, "output").values(), strict=True):
        assert_near(actual, expected)


def with_constant_parameters(name):
    """The model with its shape-like inputs as initialisers, and the inputs that are left."""
    model, inputs = onnx.ModelProto(), load_values(name, "input")
    model.CopyFrom(load_model(name))
    for position, port in enumerate(list(model.graph.input)):
        value = inputs[port.name]
        if not isinstance(value, np.ndarray):
            continue
        is_small = position > 0 and value.ndim <= 1 and value.size <= 8
        is_parameter = value.dtype == np.int64 or any(word in port.name for word in ("scale", "zero", "roi"))
        # LiteRT's binding cannot be handed codes of less than a byte.
        is_packed = "dequantize" in name and value.dtype.name in ("int2", "int4", "uint4")
        if (is_small and is_parameter) or is_packed:
            model.graph.initializer.append(numpy_helper.from_array(inputs.pop(port.name), port.name))
            model.graph.input.remove(port)
    return model, inputs


@pytest.mark.parametrize("name", cases(DISPUTED))
def test_to_tflite(name, tmp_path, record_property):
    """LiteRT confirms the file, or the conversion is refused with a reason and leaves none."""
    model, inputs = with_constant_parameters(name)
    source, target = tmp_path / "source.onnx", tmp_path / "written.tflite"
    onnx.save(model, source)
    try:
        nnferry.convert(source, target, verify=False)
    except nnferry.ModelError as error:
        refusal = str(error)
    else:
        assert_close(name, run_litert(target, inputs))
        return
    record_property("refused", refusal)
    assert "internal error" not in refusal
    assert not target.exists()


CORE_ML_CHECKS = {"mlpackage": mil_builder.assert_well_typed, "mlmodel": coreml_rules.assert_valid}


@pytest.mark.parametrize("name", cases(DISPUTED))
@pytest.mark.parametrize("suffix", CORE_ML_CHECKS)
def test_to_core_ml(suffix, name, tmp_path, record_property):
    """The file is well formed and the engine confirms it, or the conversion is refused and leaves nothing."""
    model, inputs = with_constant_parameters(name)
    source, target = tmp_path / "source.onnx", tmp_path / f"written.{suffix}"
    onnx.save(model, source)
    try:
        nnferry.convert(source, target, verify=False)
    except nnferry.ModelError as error:
        refusal = str(error)
    else:
        CORE_ML_CHECKS[suffix](target)
        written = nnferry.load(target)
        ports = zip(written.inputs, inputs.values(), strict=True)
        outputs = written.run({port.name: np.atleast_1d(array).astype(port.dtype) for port, array in ports})
        for actual, expected in zip(outputs.values(), load_values(name, "output").values(), strict=True):
            expected = np.atleast_1d(expected).astype(actual.dtype if actual.dtype.kind == "f" else np.int64)
            assert_near(actual.astype(expected.dtype), expected)
        return
    record_property("refused", refusal)
    assert "internal error" not in refusal
    assert list(tmp_path.iterdir()) == [source]
