"""Every TFLite builtin has a case or a reason, and those that the IR has no name for survive a rewrite."""

import numpy as np
import pytest
from support import (
    BUILTIN_NAMES,
    ROUTES,
    assert_same,
    assert_same_interface,
    cli,
    convert,
    operator_counts,
    run_engine,
    run_litert,
    run_owner,
    tflite_operators,
)
from tensors import floats, given, integers, result
from tflite_builder import TfliteModel, op, pack
from tflite_cases import CASES, HYBRID, RARER_KERNELS
from tflite_defined_cases import DEFINED
from tflite_recurrent_cases import HANDLE, HYBRID_STATEFUL, INITIALISE, INITIALISER, RESOURCE, STATEFUL, UPDATE
from tflite_special_cases import FEATURES, WHOLE

# LiteRT rounds a hybrid layer's inputs to 8 bits on the fly, which is off by up to 1/254 of their range.
HYBRID_TOLERANCE = 0.03


def as_text(outputs):
    """Each runtime has its own kind of array for strings."""
    decode = np.vectorize(lambda item: item.decode() if isinstance(item, bytes) else item, otypes=[object])
    return {name: decode(array) if array.dtype.kind in "OSU" else array for name, array in outputs.items()}


def run_route(source, route, inputs, calls=1):
    if route == "run":
        return as_text(run_engine(source, inputs, calls=calls))
    options = []
    if "text" in inputs or "shape" in inputs:  # the verifier's own would be one word, or no shape that fits
        options = ["--input", source.with_name("inputs.npz")]
        np.savez(options[1], **inputs)
    return as_text(run_owner(convert(source, source.with_name(f"converted.{route}"), *options), inputs, calls))


def assert_agrees_with_litert(model, route, folder, calls=1, **allowed):
    source = model.save(folder)
    for inputs in model.input_sets():
        assert_same(run_route(source, route, inputs, calls), as_text(run_litert(source, inputs, calls)), **allowed)
    return source


def assert_written_back(source):
    """What only sets a table up is not counted."""
    before, after = (
        [
            name
            for name, _, _ in tflite_operators(path)
            if name not in ["CALL_ONCE", "RESHAPE"] and "HASHTABLE" not in name
        ]
        for path in (source, source.with_name("converted.tflite"))
    )
    assert sorted(after) == sorted(before)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", WHOLE)
def test_agrees_with_litert_and_goes_back_whole(name, route, tmp_path):
    source = assert_agrees_with_litert(WHOLE[name], route, tmp_path)
    if route == "tflite":
        assert_written_back(source)


@pytest.mark.parametrize("route", ["run", "tflite"])
@pytest.mark.parametrize("name", FEATURES)
def test_features_agree_with_litert(name, route, tmp_path):
    assert_agrees_with_litert(FEATURES[name], route, tmp_path)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", DEFINED)
def test_agrees_with_its_definition(name, route, tmp_path):
    model = DEFINED[name]
    source, inputs = model.save(tmp_path), model.input_sets()[0]
    if route == "tflite" and "MaxUnpooling2D" in name:  # only MediaPipe has kernels that take these indices
        assert operator_counts(convert(source, tmp_path / "converted.tflite")) == {"CUSTOM": 2}
        return
    assert_same(run_route(source, route, inputs), model.expected(inputs))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", [*HYBRID, *HYBRID_STATEFUL])
def test_a_hybrid_layer_stays_hybrid_in_tflite_and_takes_floats_elsewhere(name, route, tmp_path):
    model, calls = (HYBRID[name], 1) if name in HYBRID else (HYBRID_STATEFUL[name][0], 2)
    source = assert_agrees_with_litert(
        model, route, tmp_path, calls, tolerance=None if route == "tflite" else HYBRID_TOLERANCE
    )
    if route == "tflite":
        assert_written_back(source)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", RARER_KERNELS)
def test_rarer_integer_kernels_are_kept_in_tflite_and_within_a_step_elsewhere(name, route, tmp_path):
    source = assert_agrees_with_litert(
        RARER_KERNELS[name], route, tmp_path, steps=int(route != "tflite" and "of " not in name)
    )
    if route == "tflite":
        assert_written_back(source)
        assert_same_interface(source.with_name("converted.tflite"), source)


def test_a_16_bit_softmax_is_the_exact_one_rounded(tmp_path):
    """LiteRT's kernel interpolates in tables, and is two steps from that."""
    x = integers(5, 7, dtype="int16", low=-20000, high=20000).quantised(2e-4)
    model = TfliteModel(op("y = SOFTMAX x", "Softmax", beta=1.0), x=x, y=result("int16").quantised(2**-15))
    inputs = model.input_sets()[0]
    powers = np.exp(inputs["x"] * 2e-4)
    exact = np.rint(powers / powers.sum(1, keepdims=True) * 2**15).astype("int16")
    assert_same(run_engine(model.save(tmp_path), inputs), {"y": exact}, steps=1)


@pytest.mark.parametrize("name", [name for name in STATEFUL if "variable" not in name])
def test_a_recurrent_operator_goes_back_whole(name, tmp_path):
    source = STATEFUL[name][0].save(tmp_path)
    assert operator_counts(convert(source, tmp_path / "converted.tflite")) == operator_counts(source)


def test_a_composite_stays_whole_beside_a_variable(tmp_path):
    fields = {"name": "example.squash", "decompositionSubgraphIndex": 2, "compositeAttributes": [0, 0, 1]}
    composite = op("y = STABLEHLO_COMPOSITE old", "StableHLOComposite", **fields)
    subgraphs = [INITIALISER, TfliteModel(op("y = TANH x"), x=floats(5, 7))]
    model = TfliteModel(INITIALISE, HANDLE, *UPDATE, composite, subgraphs=subgraphs, x=floats(5, 7), v=RESOURCE)
    source = model.save(tmp_path)
    target = convert(source, tmp_path / "converted.tflite")
    assert operator_counts(target)["STABLEHLO_COMPOSITE"] == 1
    inputs = model.input_sets()[0]
    assert_same(run_litert(target, inputs, calls=3), run_litert(source, inputs, calls=3))


def test_a_reduction_s_body_cannot_reach_a_variable(tmp_path):
    body = TfliteModel(HANDLE, op("y = READ_VARIABLE v"), a=floats(), b=floats(), v=RESOURCE)
    reduction = op("y = STABLEHLO_REDUCE old zero", "StablehloReduce", dimensions=[0], bodySubgraphIndex=2)
    operands = {"x": floats(5, 7), "v": RESOURCE, "zero": 0.0}
    model = TfliteModel(INITIALISE, HANDLE, *UPDATE, reduction, subgraphs=[INITIALISER, body], **operands)
    path = tmp_path / "source.tflite"
    path.write_bytes(pack(model.declared_tree()))
    assert "the variable 'history' cannot be used inside this sub-graph" in cli("run", path, check=False).stderr


# ---- Random draws: only their distribution is defined

SAMPLES = 20_000
SHARES = np.float32([[0.1, 0.2, 0.7], [0.5, 0.5, 0]])
SEEDS = {"seed": 5, "seed2": 9}

DRAWS = {
    "RANDOM_UNIFORM": TfliteModel(op("y = RANDOM_UNIFORM shape", "Random", **SEEDS), shape=given([SAMPLES], "int32")),
    "RANDOM_STANDARD_NORMAL": TfliteModel(
        op("y = RANDOM_STANDARD_NORMAL shape", "Random", **SEEDS), shape=given([SAMPLES], "int32")
    ),
    "MULTINOMIAL": TfliteModel(
        op("y = MULTINOMIAL logits count", "Random", **SEEDS),
        logits=given(np.log(SHARES + 1e-30) + 3),
        count=SAMPLES,
        y=result("int64"),
    ),
}


@pytest.mark.parametrize("name", DRAWS)
def test_draws_are_distributed_as_litert_s(name, tmp_path):
    source, inputs = DRAWS[name].save(tmp_path), DRAWS[name].input_sets()[0]
    ours, theirs = (run(source, inputs)["y"] for run in (run_engine, run_litert))
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    for bound in [-1, 0, 0.3, 0.8, 1]:  # a share of 20,000 draws has a standard deviation of at most 0.0036
        np.testing.assert_allclose((ours <= bound).mean(-1), (theirs <= bound).mean(-1), atol=0.02)


# ---- The whole list

TESTED_ELSEWHERE = {"DENSIFY"}  # with the encodings of tensors


def operators_of(model):
    for graph in (model, *model.subgraphs):
        yield from (operator.name if operator.name.isupper() else "CUSTOM" for operator in graph.operators)


def test_each_builtin_has_a_case_or_a_reason(tmp_path):
    stateful = [model for model, _ in STATEFUL.values()]
    models = [*(CASES | WHOLE | FEATURES | DEFINED | DRAWS).values(), *stateful]
    tested = {name for model in models for name in operators_of(model)} | TESTED_ELSEWHERE
    untested = set(BUILTIN_NAMES.values()) - tested
    reasons = {
        "CONCAT_EMBEDDINGS": "its meaning is not written down",
        "DELEGATE": "no file has one",
        "PLACEHOLDER_FOR_GREATER_OP_CODES": "it is no operator",
        "STABLEHLO_CUSTOM_CALL": "code that is not in the file",
    }
    assert untested == set(reasons)
    for name, reason in reasons.items():
        path = tmp_path / f"{name}.tflite"
        path.write_bytes(pack(TfliteModel(op(f"y = {name} x"), x=floats(3)).declared_tree()))
        refusal = cli("run", path, check=False)
        assert refusal.returncode == 1
        assert reason in refusal.stderr
