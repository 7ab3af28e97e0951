"""What the engine keeps in memory: weights that it has packed, tables that it reads in place, and its plans' block."""

import re
from pathlib import Path

import nnferry
import numpy as np
import onnx
import pytest
from onnx_builder import OnnxModel
from support import assert_same, run_onnxruntime
from tensors import floats, integers, weights

WIDE = OnnxModel("y = MatMul(x, w)", x=floats("N", 1024), w=weights(1024, 2560))


def rows(count):
    return {"x": np.random.default_rng(count).uniform(-1, 1, (count, 1024)).astype("float32")}


def resident_bytes_of(path):
    listing = Path("/proc/self/smaps").read_text()
    return 1024 * int(re.search(rf"{re.escape(str(path))}\n.*?\nRss: *(\d+)", listing, re.DOTALL)[1])


def test_packed_weights_leave_the_mapped_file(tmp_path):
    path = WIDE.save(tmp_path)
    model = nnferry.load(path)
    model.run(rows(8))
    assert resident_bytes_of(path) < path.stat().st_size / 2
    for count in (8, 1):  # a single row reads the weight again
        assert_same(model.run(rows(count)), run_onnxruntime(path, rows(count)))


def test_a_model_in_memory_is_left_as_it_is(tmp_path):
    path = WIDE.save(tmp_path)
    content = path.read_bytes()
    assert_same(nnferry.load(content).run(rows(8)), run_onnxruntime(path, rows(8)))
    assert content == path.read_bytes()


@pytest.mark.parametrize("shift", range(4))
def test_weights_at_any_address(tmp_path, shift):
    source = OnnxModel(
        "picked = Gather(table, i); part = Slice(table, start, end); both = Concat<axis = 0>(part, part);"
        "turned = Transpose(both); y = MatMul(picked, turned)",
        i=integers(5, low=0, high=300),
        table=weights(300, 24),
        start=np.int64([7]),
        end=np.int64([107]),
    )
    path = source.save(tmp_path)
    proto = onnx.load(path)
    proto.producer_name = "x" * (1 + shift)  # it comes before the weights
    onnx.save(proto, path)
    inputs = source.input_sets()[0]
    assert_same(nnferry.load(path).run(inputs), run_onnxruntime(path, inputs))


def test_plans_of_many_sizes_share_a_block(tmp_path):
    source = OnnxModel("t = MatMul(x, w); s = Softmax(t); y = Add(s, t)", x=floats("N", 1024), w=weights(1024, 40))
    path = source.save(tmp_path)
    model = nnferry.load(path)
    for count in [3, 300, 3, 2000, 300, *range(4, 14), 3, 2000, 13]:
        assert_same(model.run(rows(count)), run_onnxruntime(path, rows(count)))
