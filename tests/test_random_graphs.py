"""Graphs that nobody designed mean here what they mean in onnxruntime, on every route."""

import os

import pytest
from random_graphs import RandomGraph
from support import assert_same, convert, run_engine, run_owner

# Rounding error grows over as many as 30 layers. This is also the verifier's allowance.
TOLERANCE = 1e-4
# NNFERRY_SEEDS=1000:2000 explores further.
SEEDS = range(*map(int, os.environ.get("NNFERRY_SEEDS", "0:120").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_all_routes_agree_with_onnxruntime(seed, tmp_path):
    graph = RandomGraph(seed)
    source = graph.save(tmp_path)
    rewritten = convert(source, tmp_path / "rewritten.onnx")
    crossed = convert(source, tmp_path / "crossed.tflite")
    returned = convert(crossed, tmp_path / "returned.onnx")
    for threads, inputs in enumerate(graph.input_sets(), 1):
        expected = run_owner(source, inputs)
        for path in (source, crossed):
            assert_same(run_engine(path, inputs, "--threads", threads), expected, TOLERANCE)
        for path in (rewritten, crossed, returned):
            assert_same(run_owner(path, inputs), expected, TOLERANCE)
