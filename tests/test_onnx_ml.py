"""The operators of ai.onnx.ml mean here what they mean in onnxruntime."""

import collections

import nnferry
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx_node import NodeModel
from support import ROUTES, assert_route, assert_same, cli, convert, run_engine, run_litert, run_onnxruntime
from tensors import floats, integers

FEATURES = 5
SAMPLES = floats("T", FEATURES)
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def ml(name, *operands, **options):
    return NodeModel(f"ai.onnx.ml.{name}", *operands, **options)


def numbers(count, low=-1.0, high=1.0):
    return np.random.default_rng(count).uniform(low, high, count).tolist()


def whole_samples(dtype="float32"):
    """Features that often equal a threshold, and some that are missing."""
    values = np.random.default_rng(1).choice([-2, -1, 0, 1, 2, np.nan], (200, FEATURES))
    return [values.astype(dtype), values[:1].astype(dtype)]


def forest(prefix, targets, *, trees=6, depth=4, low=-1.0, is_chain=False):
    """Attributes for trees with every kind of test. `targets` gives the ids that a tree's leaves vote for."""
    random, lists = np.random.default_rng(7), collections.defaultdict(list)

    def add(prefix, **fields):
        for name, value in fields.items():
            lists[f"{prefix}_{name}"].append(value)

    for tree in range(trees):
        levels = [depth]
        for node, level in enumerate(levels):  # the list grows
            is_leaf = level == 0 or (node > 2 and not is_chain and random.random() < 0.2)
            mode = "BRANCH_EQ" if is_chain else MODES[random.integers(len(MODES))]
            add("nodes", treeids=tree, nodeids=node, featureids=int(random.integers(FEATURES)))
            add("nodes", modes="LEAF" if is_leaf else mode, missing_value_tracks_true=int(random.random() < 0.2))
            add("nodes", values=float(random.integers(-1, 2) if not is_chain or level < 5 else 9))
            add("nodes", truenodeids=0 if is_leaf else len(levels), falsenodeids=0 if is_leaf else len(levels) + 1)
            for target in targets(tree) if is_leaf else []:
                add(prefix, treeids=tree, nodeids=node, ids=target, weights=random.uniform(low, 1) / trees)
            if not is_leaf:
                levels.extend([0 if is_chain else level - 1, level - 1])
    return dict(lists)


def regressor(count, targets, trees=None, x=SAMPLES, **attributes):
    lists = forest("target", targets, **trees or {})
    return ml("TreeEnsembleRegressor", x, feeds=whole_samples(x.dtype), n_targets=count, **lists | attributes)


def classifier(count, targets, low=-1.0, **attributes):
    labels = {"classlabels_int64s": list(range(10, 10 + count))}
    lists = forest("class", targets, low=low)
    return ml("TreeEnsembleClassifier", SAMPLES, outputs="y z", feeds=whole_samples(), **labels | lists | attributes)


def ensemble(members, **changes):
    attributes = {
        "n_targets": 2,
        "tree_roots": [0, 2],
        "nodes_modes": numpy_helper.from_array(np.uint8([6, 1, 6])),
        "nodes_splits": numpy_helper.from_array(np.float32([0, 1, 0])),
        "nodes_featureids": [0, 1, 2],
        "nodes_truenodeids": [1, 0, 3],
        "nodes_trueleafs": [0, 1, 1],
        "nodes_falsenodeids": [2, 1, 4],
        "nodes_falseleafs": [1, 1, 1],
        "membership_values": numpy_helper.from_array(np.float32(members)),
        "leaf_targetids": [0, 1, 0, 1, 0],
        "leaf_weights": numpy_helper.from_array(np.float32([1, 2, 4, 8, 16])),
    }
    return ml("TreeEnsemble", SAMPLES, version=5, opset=21, feeds=whole_samples(), **attributes | changes)


def linear_classifier(scores, labels, **attributes):
    return ml(
        "LinearClassifier",
        SAMPLES,
        outputs="y z",
        coefficients=numbers(scores * FEATURES),
        intercepts=numbers(scores),
        classlabels_ints=list(range(3, 3 + labels)),
        **attributes,
    )


def kernel(kind, vectors):
    return {
        "kernel_type": kind,
        "kernel_params": [0.1, 0.5, 3.0],
        "support_vectors": numbers(vectors * FEATURES, -2, 2),
    }


def svm_regressor(kind, **attributes):
    return ml(
        "SVMRegressor", SAMPLES, n_supports=7, coefficients=numbers(7), rho=[0.2], **kernel(kind, 7), **attributes
    )


def svm_classifier(counts, has_probabilities=False, **attributes):
    contests = len(counts) * (len(counts) - 1) // 2
    if has_probabilities:
        attributes |= {"prob_a": numbers(contests, -3, -1), "prob_b": numbers(contests)}
    return ml(
        "SVMClassifier",
        SAMPLES,
        outputs="y z",
        vectors_per_class=counts,
        coefficients=numbers(sum(counts) * (len(counts) - 1)),
        rho=numbers(contests, -0.2, 0.2),
        classlabels_ints=list(range(3, 3 + len(counts))),
        **kernel("RBF", sum(counts)) | attributes,
    )


def first(_):
    return [0]


def all_three(_):
    return range(3)


def in_turn(tree):
    return [tree % 3]


WHOLE = integers("T", FEATURES, dtype="int64", low=-2, high=4)
SETS = [2, -2, 7, 0, 1, np.nan, -1, np.nan]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
CASES = {
    **{
        f"regressor {name} {targets.__name__}": regressor(4, targets, aggregate_function=name)
        for name in ["SUM", "AVERAGE", "MIN", "MAX"]
        for targets in [all_three, in_turn]
    },
    **{f"regressor one {name}": regressor(1, first, post_transform=name) for name in ["NONE", "LOGISTIC"]},
    "regressor base": regressor(3, in_turn, base_values=numbers(3)),
    "regressor probit": regressor(1, first, {"low": 0.7}, post_transform="PROBIT"),
    "regressor deep": regressor(1, first, {"depth": 40, "is_chain": True}),
    "regressor of leaves": regressor(1, first, {"depth": 0}),
    **{f"classifier {name}": classifier(4, all_three, low=0, post_transform=name) for name in TRANSFORMS},
    "classifier boosted": classifier(3, in_turn, post_transform="SOFTMAX", base_values=numbers(3)),
    **{
        f"classifier binary {name} {low} {len(base)}": classifier(
            2, first, low, post_transform=name, **({"base_values": base} if base else {})
        )
        for name in ["NONE", "LOGISTIC"]
        for low in [0, -1]
        for base in [[], [0.1]]
    },
    "ensemble sets": ensemble(SETS),
    "ensemble maximum": ensemble(SETS, aggregate_function=3),
    **{f"linear classifier {name}": linear_classifier(3, 3, post_transform=name) for name in TRANSFORMS},
    **{f"linear binary {name}": linear_classifier(1, 2, post_transform=name) for name in ["NONE", "LOGISTIC"]},
    "linear regressor": ml("LinearRegressor", SAMPLES, targets=2, coefficients=numbers(10), intercepts=numbers(2)),
    "linear regressor logistic": ml("LinearRegressor", SAMPLES, coefficients=numbers(5), post_transform="LOGISTIC"),
    **{f"svm regressor {kind}": svm_regressor(kind) for kind in ["LINEAR", "POLY", "RBF", "SIGMOID"]},
    "svm regressor logistic": svm_regressor("RBF", post_transform="LOGISTIC"),
    "svm one class": svm_regressor("RBF", one_class=1),
    "svm without vectors": ml("SVMRegressor", SAMPLES, coefficients=numbers(5), rho=[0.3], kernel_params=[0.0] * 3),
    "svm classifier": svm_classifier([2, 3, 1, 4]),
    "svm classifier softmax": svm_classifier([2, 3, 1], post_transform="SOFTMAX"),
    "svm binary": svm_classifier([3, 4]),
    "svm binary logistic": svm_classifier([3, 4], post_transform="LOGISTIC"),
    "svm probabilities": svm_classifier([2, 3, 1, 4], has_probabilities=True),
    "svm binary probabilities": svm_classifier([3, 4], has_probabilities=True),
    "scaler": ml("Scaler", SAMPLES, offset=numbers(5), scale=numbers(5, 1, 2)),
    "scaler shared": ml("Scaler", WHOLE, offset=[0.5], scale=[3.0]),
    **{f"normalizer {norm}": ml("Normalizer", SAMPLES, norm=norm) for norm in ["MAX", "L1", "L2"]},
    "normalizer of zeros": ml("Normalizer", SAMPLES, norm="L2", feeds=[np.float32([[0] * 5, [1, 2, 3, 4, 5]])]),
    "binarizer": ml("Binarizer", SAMPLES, threshold=0.5),
    "imputer": ml(
        "Imputer", SAMPLES, feeds=whole_samples(), imputed_value_floats=numbers(5), replaced_value_float=np.nan
    ),
    "imputer integers": ml("Imputer", WHOLE, imputed_value_int64s=[9], replaced_value_int64=2),
    "one hot": ml("OneHotEncoder", WHOLE, cats_int64s=[3, 0, 1]),
    "one hot floats": ml("OneHotEncoder", SAMPLES, cats_int64s=[2, 0, -1]),
    "label encoder": ml("LabelEncoder", WHOLE, keys_int64s=[3, 0], values_floats=[0.5, 2.0], default_float=7.0),
    "extractor": ml("ArrayFeatureExtractor", SAMPLES, [[3], [0]]),
    "extractor of a vector": ml("ArrayFeatureExtractor", floats(7), [3, 0, 3]),
    "vectorizer": ml("FeatureVectorizer", SAMPLES, floats("T", 2), floats("T", 3), inputdimensions=[4, 3, 3]),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnxruntime(name, route, tmp_path):
    assert_route(CASES[name].save(tmp_path), route, CASES[name].input_sets())


# In the next four, onnxruntime contradicts the specification or itself, so a simpler model gives the expected values.


def own_and_plain(model, plain, folder):
    inputs = model.input_sets()[0]
    return run_engine(model.save(folder), inputs), run_onnxruntime(plain.save(folder), inputs)


def test_a_target_without_votes_keeps_its_base(tmp_path):
    own, plain = own_and_plain(regressor(2, first, base_values=[1.0, 2.0]), regressor(2, first), tmp_path)
    assert_same(own, {"y": plain["y"] + np.float32([1, 2])})


def test_the_numbers_of_transforms_are_those_of_the_specification(tmp_path):
    own, plain = own_and_plain(ensemble(SETS, post_transform=2), ensemble(SETS), tmp_path)
    assert_same(own, {"y": 1 / (1 + np.exp(-plain["y"]))})


def test_one_score_is_the_second_class_whatever_its_id(tmp_path):
    model = classifier(2, lambda _: [1], base_values=[0.1, 0.1])
    assert_same(*own_and_plain(model, classifier(2, first, base_values=[0.1]), tmp_path))


def test_the_higher_of_two_scores_gives_the_label(tmp_path):
    model = classifier(2, lambda _: [0, 1], low=0)
    own, plain = own_and_plain(model, model, tmp_path)
    assert_same(own, {"y": 10 + plain["z"].argmax(1), "z": plain["z"]})


def test_nan_is_a_key(tmp_path):
    model = ml("LabelEncoder", SAMPLES, version=4, keys_floats=[1.0, np.nan], values_int64s=[5, 6])
    assert_route(model.save(tmp_path), "run", [{"x0": whole_samples()[0]}])


def test_doubles_meet_thresholds_as_doubles(tmp_path):
    model = regressor(1, first, x=floats("T", FEATURES, dtype="float64"))
    assert_route(model.save(tmp_path), "run", [{"x0": whole_samples("float64")[0] + 1e-12}])


WORDS = {"feeds": [np.array([["b", "none", "a"]], object)]}
TEXT = floats(1, 3, dtype="object")
STRING_CASES = {
    "one hot": ml("OneHotEncoder", TEXT, cats_strings=["a", "b"], **WORDS),
    "mapper to integers": ml("CategoryMapper", TEXT, cats_strings=["a", "b"], cats_int64s=[4, 2], **WORDS),
    "mapper to strings": ml("CategoryMapper", WHOLE, cats_strings=["a", "b"], cats_int64s=[4, 2], default_string="?"),
    "first encoder": ml("LabelEncoder", TEXT, version=1, classes_strings=["a", "b"], **WORDS),
    "encoder": ml("LabelEncoder", TEXT, keys_strings=["a", "b"], values_strings=["x", "y"], **WORDS),
    "labels": ml(
        "TreeEnsembleClassifier", SAMPLES, outputs="y z", classlabels_strings=list("abc"), **forest("class", all_three)
    ),
}


@pytest.mark.parametrize("name", STRING_CASES)
def test_strings(name, tmp_path):
    source, inputs = STRING_CASES[name].save(tmp_path), STRING_CASES[name].input_sets()[-1]
    expected = run_onnxruntime(source, inputs)["y"].tolist()
    assert nnferry.load(source).run(inputs)["y"].tolist() == expected
    assert run_onnxruntime(convert(source, tmp_path / "written.onnx"), inputs)["y"].tolist() == expected


def test_an_unknown_category_can_be_an_error(tmp_path):
    source = ml("OneHotEncoder", integers(2, dtype="int64"), cats_int64s=[3, 0], zeros=0).save_untyped(tmp_path)
    assert run_engine(source, {"x0": np.int64([0, 3])})["y"].tolist() == [[0, 1], [1, 0]]
    with pytest.raises(nnferry.Error, match="OneHotEncoder"):
        nnferry.load(source).run({"x0": np.int64([0, 1])})


def test_maps_of_scores_are_a_tensor_but_in_onnx(tmp_path):
    model, source = ml("ZipMap", SAMPLES, classlabels_strings=list("edcba")), tmp_path / "source.onnx"
    onnx.save(onnx.shape_inference.infer_shapes(model.proto()), source)
    inputs = model.input_sets()[0]
    assert_same(run_engine(source, inputs), {"y": inputs["x0"]})
    assert_same(run_litert(convert(source, tmp_path / "written.tflite"), inputs), {"y": inputs["x0"]})
    written = convert(source, tmp_path / "written.onnx")
    onnx.checker.check_model(written, full_check=True)
    assert run_onnxruntime(written, inputs) == run_onnxruntime(source, inputs)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ensemble(SETS, nodes_truenodeids=[0, 0, 3]), "cycle"),
        (ensemble(SETS, nodes_truenodeids=[1, 5, 3]), "node 5 of 5"),
        (ensemble(SETS, tree_roots=[3]), "node 3 of 3"),
        (ensemble(SETS, nodes_featureids=[0, 1, FEATURES]), "no feature 5"),
        (ensemble(SETS, nodes_trueleafs=[0, 1]), "has 2 elements"),
        (ensemble(SETS, n_targets=1), "no target 1"),
        (ensemble([1, np.nan]), "too few sets"),
        (regressor(1, first, {"trees": 1, "depth": 1}, nodes_truenodeids=[8, 0, 0]), "has no node 8"),
        (regressor(1, first, base_values=[1.0, 2.0]), "base_values"),
        (svm_classifier([2, 3], prob_a=[1.0]), "prob_a"),
        (ml("LinearRegressor", SAMPLES, targets=2, coefficients=numbers(9)), "does not divide"),
        (ml("LabelEncoder", WHOLE, keys_int64s=[1, 2], values_int64s=[1]), "do not fit"),
    ],
)
def test_a_faulty_node_is_refused(model, message, tmp_path):
    done = cli("convert", model.save_untyped(tmp_path), tmp_path / "written.tflite", check=False)
    assert done.returncode == 1
    assert message in done.stderr
