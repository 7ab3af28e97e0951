"""Graphs that nobody designed mean here what they mean in onnxruntime, on every route.

test_tensorflow_writers.py runs the same graphs in TensorFlow.
"""

import json
import os

import coreml_rules
import mil_builder
import numpy as np
import onnx
import pytest
from file_builder import parsed, run_onert
from onnx_builder import OnnxModel
from random_graphs import RandomGraph
from support import assert_same, cli, convert, run_engine, run_owner
from tensors import integers

# Rounding error grows over as many as 30 layers. This is also the verifier's allowance.
TOLERANCE = 1e-4
HALF_TOLERANCE = 5e-3
# NNFERRY_SEEDS=1000:2000 explores further.
SEEDS = range(*map(int, os.environ.get("NNFERRY_SEEDS", "0:120").split(":")))
# Seeds whose graphs have a form that the others lack.
RARE_SEEDS = {"rank-5 PRelu": 159, "rank-5 comparison": 496, "204 transposed groups": 1843, "scalar scan output": 6274}
RARE_SEEDS |= {"a GELU that cancels on wide inputs": 20159, "a resizing rule at free sizes": 20021}
ONERT_SEEDS = [20004, 20005, 20007, 20009, 20010, 20022, 20023, 20024, 20028, 20029, 20045, 20047]
QUANTISED_SEEDS = {
    "Pad": 30,
    "Where": 38,
    "SpaceToDepth": 135,
    "a tie seen only in floats": 81,
    "a tie in another shape": 187,
    "a tie in another layout of one shape, and a name that is another's but for an underscore": 277,
    "groups of a transposed filter": 286,
    "groups of a 3-D filter": 242,
}


@pytest.mark.parametrize("seed", [*SEEDS, *RARE_SEEDS.values()])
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


# Those with no runtime here that has every operator. Their owners' packages check the file, and ONNX runs it.
CHECKS = {"circle": parsed, "mlmodel": coreml_rules.assert_valid, "mlpackage": mil_builder.assert_well_typed}


def there_and_back(source, suffix):
    crossed = convert(source, source.with_name(f"crossed.{suffix}"))
    if suffix in CHECKS:
        CHECKS[suffix](crossed)
    return convert(crossed, source.with_name(f"from_{suffix}.onnx"))


@pytest.mark.parametrize("seed", [*SEEDS[::4], *RARE_SEEDS.values()])
def test_a_graph_returns_from_circle_and_core_ml(seed, tmp_path):
    graph = RandomGraph(seed)
    source = graph.save(tmp_path)
    for suffix in CHECKS:
        returned = there_and_back(source, suffix)
        for inputs in graph.input_sets():
            expected, actual = run_owner(source, inputs), run_owner(returned, inputs)
            if suffix != "circle":  # Core ML has no scalars
                expected = {name: np.atleast_1d(array) for name, array in expected.items()}
            assert_same(actual, expected, TOLERANCE)


# onert lacks a kernel for three graphs in four.
@pytest.mark.parametrize("seed", ONERT_SEEDS)
def test_onert_runs_a_circle_file(seed, tmp_path):
    graph = RandomGraph(seed)
    source, inputs = graph.save(tmp_path), graph.input_sets()[0]
    actual, expected = run_onert(convert(source, tmp_path / "crossed.circle"), inputs), run_owner(source, inputs)
    assert_same({name: actual[name].reshape(array.shape) for name, array in expected.items()}, expected, TOLERANCE)


# ---- Narrow types


def output_steps(path):
    """The scale of each output that is made from codes."""
    graph = onnx.load(path).graph
    constants = {constant.name: constant for constant in graph.initializer}
    scales = {node.output[0]: node.input[1] for node in graph.node if node.op_type == "DequantizeLinear"}
    names = [output.name for output in graph.output if output.name in scales]
    return {name: onnx.numpy_helper.to_array(constants[scales[name]]) for name in names}


def assert_near(actual, expected, source):
    """Runtimes round differently, and a step can grow in later layers or turn a tie: so the mean error is judged."""
    steps = output_steps(source)
    for name, wanted in expected.items():
        assert np.atleast_1d(actual[name]).shape == np.atleast_1d(wanted).shape
        if steps and name not in steps:  # computed from codes, whose steps are not known here
            continue
        unit = steps.get(name, HALF_TOLERANCE * np.abs(wanted).max())
        assert np.rint(np.abs(actual[name] - wanted) / unit).mean() <= 1, name


NARROW_GRAPHS = {name: (seed, RandomGraph.save_quantised) for name, seed in QUANTISED_SEEDS.items()}
NARROW_GRAPHS |= {f"quantised {seed}": (seed, RandomGraph.save_quantised) for seed in SEEDS[1::10]}
NARROW_GRAPHS |= {f"float16 {seed}": (seed, RandomGraph.save_halved) for seed in SEEDS[2::10]}


@pytest.mark.parametrize(("seed", "save"), NARROW_GRAPHS.values(), ids=NARROW_GRAPHS)
def test_a_graph_of_narrow_types_crosses_and_returns(seed, save, tmp_path):
    graph = RandomGraph(seed)
    source = save(graph, tmp_path)
    crossed = convert(source, tmp_path / "crossed.tflite")
    written = [crossed, convert(source, tmp_path / "rewritten.onnx"), convert(crossed, tmp_path / "returned.onnx")]
    written += [there_and_back(source, suffix) for suffix in CHECKS]
    for inputs in graph.input_sets():
        expected = run_owner(source, inputs)
        for actual in (run_engine(source, inputs), *(run_owner(path, inputs) for path in written)):
            assert_near(actual, expected, source)
    returned = there_and_back(crossed, "mlmodel")
    assert_near(run_owner(returned, inputs), expected, source)


@pytest.mark.parametrize(
    ("seed", "mode", "suffix"),
    [(202, "int16", "pb"), (298, "int8", "mlpackage"), (298, "int8", "mlmodel"), (325, "int16", "mlmodel")],
)
def test_a_tie_is_found_where_rounding_is_spelled_out(seed, mode, suffix, tmp_path):
    """The written file has the name of a rounded value on its codes, or on the numbers before rounding."""
    graph = RandomGraph(seed)
    np.savez(tmp_path / "samples.npz", **graph.input_sets()[0])
    options = ["--quantize", mode, "--calibration", tmp_path / "samples.npz"]
    convert(graph.save(tmp_path), tmp_path / f"written.{suffix}", *options)


def test_a_tie_inside_an_operator_raises_no_alarm(tmp_path):
    """Token ids cannot be disturbed, and every product here falls on a tie that the other file rounds the other way."""
    nodes = "row = Gather(table, ids); x = Mul(row, gain); codes, step, zero = DynamicQuantizeLinear(x)"
    nodes += "; y = DequantizeLinear(codes, step, zero)"
    table = np.float32([0, 255, *np.arange(0.5, 255)])
    paths = []
    for name, numbers in {"first": table, "second": np.where(table % 1, np.nextafter(table, 0), table)}.items():
        model = OnnxModel(nodes, table=numbers, gain=np.float32(2), ids=integers(4000, dtype="int64", low=0, high=256))
        paths.append(model.save(tmp_path).rename(tmp_path / f"{name}.onnx"))
    report = json.loads(cli("diff", *paths, "--json", check=False).stdout)
    assert report["outputs"][0]["absolute"] > 1
    assert report["outputs"][0]["agrees"]


def test_two_writers_make_up_one_name_for_different_tensors(tmp_path):
    crossed = convert(RandomGraph(61).save(tmp_path), tmp_path / "crossed.tflite")
    returned = convert(crossed, tmp_path / "returned.onnx")
    layers = json.loads(cli("diff", crossed, returned, "--layers", "--json").stdout)["layers"]
    assert len(layers) > 50
    assert [layer["name"] for layer in layers if not layer["agrees"]] == []
