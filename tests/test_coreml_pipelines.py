"""Pipelines, and the stages that are not neural networks, against definitions in NumPy."""

import coreml_definitions as define
import nnferry
import numpy as np
import pytest
from coreml_builder import array, drawn, feature, layer, model, network, save, scores
from support import assert_same, cli, convert, run_onnxruntime

X = np.array([0.5, -2, 1.25, 3])
VECTOR, WEIGHTS, OFFSETS = array("x", [4], "float64"), np.float64(drawn("w", 3, 4)), [0.5, -1, 0.25]
LINEAR = {"weights": [{"value": list(row)} for row in WEIGHTS], "offset": OFFSETS}
SUMS = WEIGHTS @ X + OFFSETS
SUPPORTS = {"denseSupportVectors": {"vectors": [{"values": list(row)} for row in WEIGHTS]}}


def doubles(name, *shape):
    return array(name, shape, "float64")


def node(tree, number, behaviour="LeafNode", **fields):
    return {"treeId": tree, "nodeId": number, "nodeBehavior": behaviour} | fields


def stump(tree, behaviour, index, threshold, if_true, if_false):
    """Each leaf adds to some of the scores."""
    branch = {"branchFeatureIndex": index, "branchFeatureValue": threshold, "trueChildNodeId": 2, "falseChildNodeId": 5}
    leaves = [
        node(tree, number, evaluationInfo=[{"evaluationIndex": i, "evaluationValue": v} for i, v in values.items()])
        for number, values in [(2, if_true), (5, if_false)]
    ]
    return [leaves[0], node(tree, 9, f"BranchOnValue{behaviour}", **branch), leaves[1]]


FOREST = {
    "nodes": [
        *stump(0, "LessThanEqual", 0, 0.5, {0: 1, 2: -0.5}, {0: 9}),
        *stump(1, "LessThan", 0, 0.5, {1: 9}, {1: 2}),
        *stump(4, "NotEqual", 3, 2, {2: 0.25}, {2: 9}),
    ],
    "numPredictionDimensions": 3,
    "basePredictionValue": [0.5, 0, 0],
}
VOTES = np.array([1.5, 2, -0.25])

STAGES = {  # the kind, its fields and its result
    "identity": ("identity", {}, X),
    "scaler": ("scaler", {"shiftValue": [1, 2, 3, 4], "scaleValue": [0.5]}, (X + np.arange(1, 5)) / 2),
    "largest": ("normalizer", {"normType": "LMax"}, X / 3),
    "sum": ("normalizer", {"normType": "L1"}, X / 6.75),
    "length": ("normalizer", {"normType": "L2"}, X / np.linalg.norm(X)),
    "imputer": (
        "imputer",
        {"imputedDoubleArray": {"vector": [6, 7, 8, 9]}, "replaceDoubleValue": -2},
        [0.5, 7, 1.25, 3],
    ),
    "extractor": ("arrayFeatureExtractor", {"extractIndex": [3, 0]}, X[[3, 0]]),
    "linear": ("glmRegressor", LINEAR, SUMS),
    "logit": ("glmRegressor", LINEAR | {"postEvaluationTransform": "Logit"}, define.sigmoid(SUMS)),
    "probit": ("glmRegressor", LINEAR | {"postEvaluationTransform": "Probit"}, (1 + define.erf(SUMS / 2**0.5)) / 2),
    "trees": ("treeEnsembleRegressor", {"treeEnsemble": FOREST}, VOTES),
    "support vectors": (
        "supportVectorRegressor",
        SUPPORTS | {"kernel": {"rbfKernel": {"gamma": 0.1}}, "coefficients": {"alpha": OFFSETS}, "rho": 2},
        [np.exp(-0.1 * np.square(WEIGHTS - X).sum(1)) @ OFFSETS - 2],
    ),
}


@pytest.mark.parametrize("name", STAGES)
def test_stage(name, tmp_path):
    kind, fields, result = STAGES[name]
    output = "x" if kind == "identity" else "y"
    path = save(tmp_path / "stage.mlmodel", model(kind, [VECTOR], [doubles(output, len(result))], **fields))
    assert_same(nnferry.load(path).run({"x": X}), {output: np.float64(result)})


def shares(values):
    return values / values.sum()


CLASSIFIERS = {
    "one against the rest": ("glmClassifier", LINEAR | {"classEncoding": "OneVsRest"}, shares(define.sigmoid(SUMS))),
    "against a reference": ("glmClassifier", LINEAR, define.softmax(np.append(0, SUMS), 0)),
    "two classes": (
        "glmClassifier",
        {"weights": LINEAR["weights"][:1], "offset": OFFSETS[:1]},
        define.sigmoid(np.array([-SUMS[0], SUMS[0]])),
    ),
    "trees": (
        "treeEnsembleClassifier",
        {"treeEnsemble": FOREST, "postEvaluationTransform": "Classification_SoftMax"},
        define.softmax(VOTES, 0),
    ),
}


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifier(name, tmp_path):
    kind, fields, chances = CLASSIFIERS[name]
    labels = [10, 20, 30, 40][: len(chances)]
    description = {"predictedFeatureName": "label", "predictedProbabilitiesName": "scores"}
    outputs = [feature("label", "int64"), scores("scores", "int64")]
    stage = model(kind, [VECTOR], outputs, description, int64ClassLabels={"vector": labels}, **fields)
    path = save(tmp_path / "stage.mlmodel", stage)
    expected = {"label": np.array(labels[chances.argmax()]), "scores": chances}
    assert_same(nnferry.load(path).run({"x": X}), expected)
    assert_same(run_onnxruntime(convert(path, tmp_path / "written.onnx"), {"x": X}), expected, tolerance=1e-6)


def test_a_pipeline_from_named_features_through_a_network(tmp_path):
    age, colour, code = feature("age", "double"), feature("colour", "string"), feature("code", "int64")
    counts, hot, words, row = scores("counts"), doubles("hot", 3), doubles("words", 2), doubles("row", 6)
    columns = [{"inputColumn": name, "inputDimensions": size} for name, size in [("hot", 3), ("age", 1), ("words", 2)]]
    stages = [
        model("categoricalMapping", [colour], [code], stringToInt64Map={"map": {"red": 0, "blue": 7}}, int64Value=9),
        model("oneHotEncoder", [code], [hot], int64Categories={"vector": [0, 7, 9]}),
        model("dictVectorizer", [counts], [words], stringToIndex={"vector": ["a", "b"]}),
        model("featureVectorizer", [age, hot, words], [row], inputList=columns),
        network([layer("y = add row", alpha=1)], [row], [doubles("y", 6)]),
    ]
    path = save(tmp_path / "model.mlmodel", model("pipeline", [age, colour, counts], [doubles("y", 6)], models=stages))
    for name, flags in [("red", [2, 1, 1]), ("blue", [1, 2, 1]), ("green", [1, 1, 2])]:
        inputs = {"age": np.array(4.5), "colour": np.array(name), "counts": {"b": 3.0, "c": 5.0}}
        assert_same(nnferry.load(path).run(inputs), {"y": np.array([*flags, 5.5, 1, 4])})
    assert convert(path, tmp_path / "copy.mlmodel").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("per_class", [False, True])
def test_suppression_with_thresholds_that_a_caller_may_set(per_class, tmp_path):
    inputs = [doubles("boxes", 12, 4), doubles("chances", 12, 3), feature("overlap", "double")]
    inputs[2]["type"]["isOptional"] = True
    names = {"coordinatesInput": "boxes", "confidenceInput": "chances", "iouThresholdInput": "overlap"}
    names |= {"coordinatesOutput": "kept", "confidenceOutput": "sureness"}
    fields = {f"{role}FeatureName": name for role, name in names.items()}
    fields |= {"iouThreshold": 0.3, "confidenceThreshold": 0.6, "pickTop": {"perClass": per_class}}
    stage = model("nonMaximumSuppression", inputs, [doubles("kept"), doubles("sureness")], **fields)
    boxes, chances = np.float64(drawn("b", 12, 4, low=1, high=3)), np.float64(drawn("c", 12, 3, low=0, high=1))
    for given, overlap in [({}, 0.3), ({"overlap": np.array(0.1)}, 0.1)]:
        kept = define.survivors(boxes, chances, overlap, 0.6, per_class)
        outputs = nnferry.load(save(tmp_path / "model.mlmodel", stage)).run(
            {"boxes": boxes, "chances": chances} | given
        )
        assert_same(outputs, {"kept": boxes[kept], "sureness": chances[kept]})


def test_a_stage_whose_weights_are_in_the_operating_system_is_refused(tmp_path):
    stage = model("visionFeaturePrint", [VECTOR], [doubles("y", 2048)], scene={"version": "SCENE_VERSION_1"})
    path = save(tmp_path / "model.mlmodel", model("pipeline", [VECTOR], [doubles("y", 2048)], models=[stage]))
    assert "visionFeaturePrint" in cli("info", path).stdout
    refusal = cli("run", path, check=False)
    assert refusal.returncode == 1
    assert "visionFeaturePrint" in refusal.stderr
    assert "operating system" in refusal.stderr
