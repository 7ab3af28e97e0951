"""Each operator gives what TensorFlow gives: on the engine, and through ONNX and TFLite in their owners' runtimes."""

import functools

import pytest
from support import ROUTES
from tensorflow_builder import Graph, assert_like_tensorflow
from tensorflow_cases import CASES


@functools.cache
def graph_of(name, free=False):
    return Graph(CASES[name].function, CASES[name].arrays, free)


@pytest.mark.parametrize(
    ("name", "route"), [(name, route) for name in CASES for route in ROUTES if route not in CASES[name].without]
)
def test_operator(name, route, tmp_path):
    assert_like_tensorflow(graph_of(name), tmp_path, route, CASES[name].tolerance)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "free" not in case.without])
def test_free_sizes(name, tmp_path):
    route = "run" if "onnx" in CASES[name].without else "onnx"
    assert_like_tensorflow(graph_of(name, free=True), tmp_path, route, CASES[name].tolerance)
