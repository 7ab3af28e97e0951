"""The Python package for people who come from elsewhere, and on more than one machine."""

import os
import pickle
import re
import subprocess
import sys

import nnferry
import nnferry.backend
import nnferry.ray
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_builder import OnnxModel
from support import BUILD, ROOT, assert_same, run_onnxruntime
from tensors import floats, weights

DENSE = OnnxModel("z = MatMul(x, w); m = ArgMax<axis = 1>(z)", outputs="z m", x=floats("N", 40), w=weights(40, 30))
INPUTS = DENSE.input_sets()[1]


@pytest.fixture
def path(tmp_path):
    return DENSE.save(tmp_path)


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_a_model_in_memory(path, kind):
    assert_same(nnferry.load(kind(path.read_bytes())).run(INPUTS), run_onnxruntime(path, INPUTS))


def test_a_pickle_has_the_weights(path):
    expected = run_onnxruntime(path, INPUTS)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.bin")
    with pytest.raises(nnferry.ModelError, match=r"weights\.bin', which was not given"):
        nnferry.load(path.read_bytes())
    pickled = pickle.dumps(nnferry.load(path, outputs=["z"]))
    path.unlink()
    path.with_name("weights.bin").unlink()
    copy = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    assert_same(copy.run(INPUTS), {"z": expected["z"]})


def test_inference_session(path):
    ours, theirs = nnferry.InferenceSession(path), onnxruntime.InferenceSession(path)
    for side in ("get_inputs", "get_outputs"):
        described = [
            [(port.name, port.type, port.shape) for port in getattr(session, side)()] for session in (ours, theirs)
        ]
        assert described[0] == described[1]
    for names in (None, ["m"], ["m", "z"]):
        assert_same(*(dict(enumerate(session.run(names, INPUTS))) for session in (ours, theirs)))
    with pytest.raises(nnferry.UsageError, match="no output called 'q'"):
        ours.run(["q"], INPUTS)


def test_onnx_backend(path):
    expected = run_onnxruntime(path, INPUTS)
    results = nnferry.backend.prepare(onnx.load(path)).run([INPUTS["x"]])
    assert_same({"z": results[0], "m": results["m"]}, expected)
    (negated,) = nnferry.backend.run_node(onnx.helper.make_node("Neg", ["a"], ["b"]), [INPUTS["x"]])
    np.testing.assert_array_equal(negated, -INPUTS["x"])


@pytest.mark.parametrize("shapes", [{}, {"x": (1, 40)}], ids=["whole batches", "row by row"])
def test_predictor(path, shapes):
    columns = nnferry.ray.Predictor(nnferry.load(path, shapes=shapes))(INPUTS)
    assert_same({name: np.asarray(column) for name, column in columns.items()}, INPUTS | run_onnxruntime(path, INPUTS))


def test_the_example_on_a_ray_cluster(tmp_path):
    """The cluster lives in a network namespace that has only loopback, and ends with its PID namespace."""
    model = ROOT / "examples/digits.onnx"
    pictures = np.random.default_rng(0).random((40, 1, 28, 28), "float32")
    np.save(tmp_path / "pictures.npy", pictures)
    isolation = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    shell = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    example = [sys.executable, ROOT / "examples/batch_on_ray.py", model, tmp_path / "pictures.npy"]
    environment = os.environ | {
        "PYTHONPATH": str(BUILD / "python"),
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    done = subprocess.run(isolation + shell + example, capture_output=True, text=True, env=environment, timeout=300)
    assert done.returncode == 0, done.stderr
    expected = [run_onnxruntime(model, {"image": picture[None]})["probabilities"].argmax() for picture in pictures]
    assert [int(number) for number in re.findall(r"is class (\d)", done.stdout)] == expected
