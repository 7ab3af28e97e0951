"""The Python binding."""

import gc
import os
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nnferry
import numpy as np
import onnx
import pytest
from onnx_builder import OnnxModel
from support import assert_same, interface, run_litert, run_onnxruntime
from tensors import Tensor, floats, integers, weights
from tflite_builder import TfliteModel, op
from tflite_recurrent_cases import VARIABLE

PAIR = OnnxModel(
    "d = Sub(b, a); z = MatMul(d, w); m = ArgMax<axis = 1>(z)",
    outputs="z m",
    b=floats("N", 4),
    a=floats("N", 4),
    w=weights(4, 6),
)
INPUTS = PAIR.input_sets()[1]


@pytest.fixture
def path(tmp_path):
    return PAIR.save(tmp_path)


def identity(folder, *shape, dtype="float32"):
    return nnferry.load(OnnxModel("y = Identity(x)", x=Tensor("input", shape, dtype)).save(folder))


# ---- Loading and running


def test_interface(path):
    model = nnferry.load(path)
    assert model.format == "onnx"
    assert model.inputs == [nnferry.Port("b", np.dtype("f4"), ("N", 4)), nnferry.Port("a", np.dtype("f4"), ("N", 4))]
    assert [(port.name, port.dtype, port.shape) for port in model.outputs] == [
        ("z", "float32", ("N", 6)),
        ("m", "int64", ("N", 1)),
    ]


def test_quantised_port(tmp_path):
    codes = integers(1, 4, dtype="int8").quantised(0.5, -10)
    model = nnferry.load(TfliteModel(op("y = DEQUANTIZE x"), x=codes).save(tmp_path))
    assert model.inputs == [nnferry.Port("x", np.dtype("int8"), (1, 4), 0.5, -10)]


@pytest.mark.parametrize("options", [{}, {"threads": 2}, {"threads": 0}, {"isa": "portable"}])
def test_run(path, options):
    model = nnferry.load(str(path), **options)
    for inputs in PAIR.input_sets():
        assert_same(model.run(dict(sorted(inputs.items()))), run_onnxruntime(path, inputs))


def test_opening_options(path):
    model = nnferry.load(path, inputs=["d"], outputs=["z"], shapes={"d": (5, 4)})
    assert [(port.name, port.shape) for port in model.inputs + model.outputs] == [("d", (5, 4)), ("z", (5, 6))]


def test_results_belong_to_the_caller(path):
    model = nnferry.load(path)
    first = model.run(INPUTS)
    model.run({"a": INPUTS["b"], "b": INPUTS["a"]})
    del model
    gc.collect()
    assert_same(first, run_onnxruntime(path, INPUTS))
    assert first["z"].flags.owndata
    assert first["z"].flags.writeable


def test_results_of_a_known_shape_belong_to_the_caller(tmp_path):
    """They are computed in their arrays, so no two may share one, however the graph ties them."""
    tied = OnnxModel(
        "y = Neg(x); same = Identity(y); flat = Flatten<axis = 0>(y); z = Exp(y); top, end = Split(z);"
        "echo = Identity(x); alone = Abs(y)",
        outputs="y same flat top end echo alone",
        x=floats(6, 50),
    )
    path = tied.save(tmp_path)
    model = nnferry.load(path)
    calls = [{"x": np.linspace(-1, high, 300, dtype="float32").reshape(6, 50)} for high in (1, 2, 3)]
    results = [model.run(inputs) for inputs in calls]
    model.close()
    for inputs, result in zip(calls, results, strict=True):
        assert_same(result, run_onnxruntime(path, inputs))
        assert all(array.flags.owndata for array in result.values())


GRID = np.arange(24, dtype="float32").reshape(4, 6)
AWKWARD_ARRAYS = {
    "strided": GRID[::2, ::-2],
    "transposed": GRID.T,
    "broadcast": np.broadcast_to(GRID[1], (3, 6)),
    "big-endian": GRID.astype(">f4"),
    "misaligned": np.frombuffer(b"\0" + GRID.tobytes(), "float32", offset=1).reshape(4, 6),
    "empty": GRID[:0],
}


@pytest.mark.parametrize("array", AWKWARD_ARRAYS.values(), ids=AWKWARD_ARRAYS)
def test_any_memory_layout(tmp_path, array):
    result = identity(tmp_path, "H", "W").run({"x": array})["y"]
    np.testing.assert_array_equal(result, array.astype("float32"), strict=True)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "uint64", "float16", "float64"])
def test_scalars_of_other_types(tmp_path, dtype):
    scalar = np.dtype(dtype).type(3)
    np.testing.assert_array_equal(identity(tmp_path, dtype=dtype).run({"x": scalar})["y"], scalar, strict=True)


def test_bfloat16(tmp_path):
    bfloat16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
    result = identity(tmp_path, 2, dtype="bfloat16").run({"x": np.array([1.5, -8], bfloat16)})["y"]
    assert result.view(bfloat16).tolist() == [1.5, -8]


def test_state_and_reset(tmp_path):
    path, inputs = VARIABLE.save(tmp_path), VARIABLE.input_sets()[0]
    model = nnferry.load(path)
    assert [port.shape for port in model.states] == [(5, 7)]
    for _ in range(2):
        for calls in (1, 2, 3):
            assert_same(model.run(inputs), run_litert(path, inputs, calls))
        model.reset()


def test_threads_may_share_a_model(tmp_path):
    model = nnferry.load(OnnxModel("y = Neg(x)", x=floats("N", 1000)).save(tmp_path))
    arrays = [np.full((1 + number % 7, 1000), number, "float32") for number in range(400)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda array: model.run({"x": array})["y"], arrays)
    for array, result in zip(arrays, results, strict=True):
        np.testing.assert_array_equal(result, -array)


def test_closing(path):
    with nnferry.load(path) as model:
        model.run(INPUTS)
    model.close()
    assert [port.name for port in model.outputs] == ["z", "m"]
    with pytest.raises(nnferry.UsageError, match="closed"):
        model.run(INPUTS)
    with pytest.raises(nnferry.UsageError, match="closed"):
        model.reset()


# ---- Errors


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"b": INPUTS["b"]}, "'a'"),
        (INPUTS | {"stray": INPUTS["a"]}, "'stray'"),
        (INPUTS | {"a": INPUTS["a"].astype("float64")}, "'a'.*float64"),
        (INPUTS | {"a": INPUTS["a"].astype("complex64")}, "'a'.*complex64"),
        (INPUTS | {"a": INPUTS["a"][:, :3]}, "'a'"),
        (INPUTS | {"a": np.zeros((1,) * 9, "float32")}, "'a' has rank 9"),
    ],
)
def test_bad_inputs_leave_the_model_usable(path, inputs, cause):
    model = nnferry.load(path)
    with pytest.raises(nnferry.Error, match=cause):
        model.run(inputs)
    assert_same(model.run(INPUTS), run_onnxruntime(path, INPUTS))


def test_missing_file(tmp_path):
    with pytest.raises(nnferry.ModelError, match=r"absent\.onnx"):
        nnferry.load(tmp_path / "absent.onnx")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"threads": -1}, "threads"),
        ({"threads": 2**32 + 1}, "threads"),
        ({"isa": "mmx"}, "mmx"),
        ({"outputs": "z"}, "a list"),
        ({"outputs": ["z\0m"]}, "null character"),
        ({"shapes": {"a": (1,) * 9}}, "more than 8"),
    ],
)
def test_bad_options(path, options, cause):
    with pytest.raises(nnferry.UsageError, match=cause):
        nnferry.load(path, **options)


# ---- Converting


def test_convert(tmp_path, path):
    target = tmp_path / "out.tflite"
    report = nnferry.convert(path, target, data=INPUTS)
    assert (report.verified, report.reason, report.renamed, report.approximations) == (True, None, {}, ())
    assert (report.format, report.bytes) == ("tflite", target.stat().st_size)
    assert report.runs >= 1
    assert_same(run_litert(target, INPUTS), run_onnxruntime(path, INPUTS))


def test_convert_options(tmp_path):
    source = OnnxModel("y = Conv(x, w)", x=floats("N", 3, 6, 7), w=weights(5, 3, 3, 3)).save(tmp_path)
    target = tmp_path / "out.bin"
    report = nnferry.convert(
        source, target, to="onnx", verify=False, opset=19, io_layout="nhwc", shapes={"x": (2, 3, 6, 7)}
    )
    assert not report.verified
    assert report.reason
    assert len(report.changes) == 2
    target = target.rename(tmp_path / "out.onnx")
    assert onnx.load(target).opset_import[0].version == 19
    assert interface(target)[0][0].shape == [2, 6, 7, 3]


def test_unknown_layout(tmp_path, path):
    with pytest.raises(nnferry.UsageError, match="io_layout"):
        nnferry.convert(path, tmp_path / "out.onnx", io_layout="chwn")


def test_progress_may_cancel_at_any_point(tmp_path, path):
    fractions = []
    nnferry.convert(path, tmp_path / "whole.tflite", progress=lambda _stage, fraction: fractions.append(fraction))
    assert len(fractions) > 1
    assert fractions == sorted(fractions)
    assert 0 <= fractions[0] < fractions[-1] <= 1

    for calls_allowed in range(len(fractions)):
        permits = iter(range(calls_allowed))
        with pytest.raises(StopIteration):
            nnferry.convert(path, tmp_path / "cancelled.tflite", progress=lambda *_, permits=permits: next(permits))
        assert sorted(os.listdir(tmp_path)) == ["source.onnx", "whole.tflite"]


def test_check_and_dump_take_bytes(path):
    content = path.read_bytes()
    assert nnferry.check(content)["valid"]
    assert nnferry.dump({"a.onnx": content}) == nnferry.dump(path)
    assert "truncated" in nnferry.check(content[:-40])["errors"][0]["message"]


def test_progress_is_told_inside_a_loop_that_is_verified(tmp_path):
    body = "body = turn (int64 i, bool go, float[?] a) => (bool on, float[?] b) { on = Identity(go) b = Sin(a) }"
    model = OnnxModel(f'y = Loop<{body}>(turns, "", x)', x=floats(1 << 20), turns=np.int64(50_000))
    source = tmp_path / "source.onnx"
    source.write_bytes(model.proto().SerializeToString())  # save() would run it
    permits = iter(range(20))  # more than the runs alone would use up
    with pytest.raises(StopIteration):
        nnferry.convert(source, tmp_path / "cancelled.onnx", progress=lambda *_: next(permits))
    assert os.listdir(tmp_path) == ["source.onnx"]


def test_ctrl_c_cancels_a_conversion(tmp_path, path):
    def interrupt(_stage, fraction):
        if fraction == 0:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            assert handled.wait(60)

    def handle(*_):
        handled.set()
        raise KeyboardInterrupt

    handled, usual = threading.Event(), signal.signal(signal.SIGINT, handle)
    try:
        with pytest.raises(KeyboardInterrupt):
            nnferry.convert(path, tmp_path / "out.tflite", progress=interrupt)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert {file.name for file in tmp_path.iterdir()} <= {"source.onnx", "out.tflite"}


def test_ctrl_c_ends_an_endless_loop(tmp_path):
    body = "body = turn (int64 i, bool go, float a) => (bool on, float b) { on = Identity(go) b = Neg(a) }"
    nodes = f'go = Greater(x, zero); y = Loop<{body}>("", go, x)'
    loaded = nnferry.load(OnnxModel(nodes, x=floats(low=-2, high=-1), zero=0.0).save(tmp_path))
    threading.Timer(0.3, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        loaded.run({"x": np.array(1, np.float32)})
    assert loaded.run({"x": np.array(-1, np.float32)})["y"] == -1


def test_threads_survive_a_fork(tmp_path):
    model = OnnxModel("y = MatMul(x, w)", x=floats(300, 200), w=weights(200, 200))
    inputs = model.input_sets()[0]
    loaded = nnferry.load(model.save(tmp_path), threads=3)
    expected = loaded.run(inputs)["y"]
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of forks in threaded programs
        child = os.fork()
    if child == 0:
        try:
            agrees = all(np.array_equal(loaded.run(inputs)["y"], expected) for _ in range(3))
            has_workers = len(os.listdir("/proc/self/task")) == 3
            loaded.close()
            os._exit(0 if agrees and has_workers else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


# ---- Long use


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def growth_over(action, count):
    """After a tenth as many to settle the allocators."""
    for number in range(count // 10):
        action(number)
    before = resident_bytes()
    for number in range(count):
        action(number)
    return resident_bytes() - before


def test_memory_is_flat_over_many_runs(path):
    model = nnferry.load(path)
    batches = [{"a": rows, "b": rows} for rows in (np.ones((1 + size, 4), "float32") for size in range(20))]
    assert growth_over(lambda number: model.run(batches[number // 50 % len(batches)]), 100_000) < 200_000


def test_memory_is_flat_over_many_models(path):
    def use(_number):
        with nnferry.load(path, threads=2) as model:
            model.run(INPUTS)

    assert growth_over(use, 1000) < 200_000
