"""Published models from Hugging Face. `make test-models` runs these; the name of the file keeps them optional."""

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from support import (
    ROUTES,
    assert_same,
    assert_same_interface,
    assert_well_formed,
    convert,
    interface,
    run_engine,
    run_onnxruntime,
    run_owner,
)

BATCH_SHAPES = [(1, 7), (3, 20)]


def download(repository, name, folder):
    """A link, so that the path has the model's suffix."""
    path = folder / "source.onnx"
    path.symlink_to(hf_hub_download(repository, name))
    return path


def sentences(shape):
    """Token ids, with the last sentence padded."""
    mask = np.ones(shape, "int64")
    mask[-1, -2:] = 0
    ids = np.random.default_rng(0).integers(1000, 30_000, shape) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros(shape, "int64")}


def runner(source, route):
    if route == "run":
        return lambda inputs: run_engine(source, inputs)
    target = convert(source, source.with_name(f"converted.{route}"))
    assert_well_formed(target)
    assert_same_interface(target, source)
    assert interface(target)[1][0].shape == [-1, -1, 384]
    return lambda inputs: run_owner(target, inputs)


@pytest.mark.parametrize("route", ROUTES)
def test_a_transformer_keeps_its_free_sizes(route, tmp_path):
    source = download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", tmp_path)
    run = runner(source, route)
    for shape in BATCH_SHAPES:
        assert_same(run(sentences(shape)), run_onnxruntime(source, sentences(shape)))


@pytest.mark.parametrize("route", ROUTES)
def test_a_quantised_transformer_keeps_its_free_sizes(route, tmp_path):
    """One code that rounds the other way moves all that follow, so the yardstick is the cost of quantising itself."""
    float_model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    source = download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", tmp_path)
    run = runner(source, route)
    for shape in BATCH_SHAPES:
        inputs = sentences(shape)
        results = run(inputs), run_onnxruntime(source, inputs), run_onnxruntime(float_model, inputs)
        actual, expected, unquantised = (outputs["last_hidden_state"] for outputs in results)
        assert actual.shape == expected.shape
        assert np.linalg.norm(actual - expected) < np.linalg.norm(unquantised - expected)


@pytest.mark.parametrize("length", [9, 40])
def test_a_voice_without_noise(length, tmp_path):
    onnxruntime.set_seed(0)
    source = download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", tmp_path)
    inputs = {
        "input": np.random.default_rng(0).integers(14, 60, (1, length)),
        "input_lengths": np.int64([length]),
        "scales": np.float32([0, 1, 0]),  # noise, slowness, noise in the durations
    }
    expected = run_onnxruntime(source, inputs)
    assert np.abs(expected["output"]).max() > 0.01
    # The decoder magnifies rounding errors. The yardstick is what it makes of noise in the fifth digit of its input.
    disturbed = run_onnxruntime(source, inputs | {"scales": np.float32([1e-5, 1, 0])})
    sensitivity = np.abs(disturbed["output"] - expected["output"]).max() / np.abs(expected["output"]).max()
    assert_same(run_engine(source, inputs), expected, tolerance=sensitivity)
