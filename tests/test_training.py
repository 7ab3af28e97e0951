"""`nnferry train`: updatable Core ML models, ONNX's training information, and fine-tuning."""

import json
import signal
import subprocess

import coreml_rules
import keras
import nnferry
import numpy as np
import onnx
import pytest
import tensorflow as tf
import training_models as models
from coremltools.models import datatypes
from coremltools.models.neural_network import AdamParams, NeuralNetworkBuilder, SgdParams
from coremltools.models.pipeline import Pipeline
from coremltools.models.utils import load_spec, save_spec
from onnx import numpy_helper, parser
from support import NNFERRY, cli, convert, run_litert, run_onnxruntime

LAYERS = ["conv1", "conv2", "hidden", "scores"]
RANDOM = np.random.default_rng(0)
IMAGES = np.kron(RANDOM.normal(size=(38, 4, 4)), np.ones((3, 3)))[:, :11, :11].astype("f")  # flat areas make ties
CLASSES = RANDOM.integers(10, size=38)
SAMPLES = {"image": IMAGES, "output_true": CLASSES}
XS = np.linspace(-1, 1, 21)
LINE = {"x": XS, "output_true": 3 * XS - 2}


def run_train(source, data, target, *options, check=True):
    np.savez(path := source.with_name("data.npz"), **data)
    return cli("train", source, "--data", path, "-o", target, *options, check=check)


def refusal(source, data, *options):
    before = source.read_bytes()
    done = run_train(source, data, source, *options, check=False)
    assert done.returncode in (1, 2)
    assert source.read_bytes() == before
    assert sorted(path.name for path in source.parent.iterdir()) == sorted([source.name, "data.npz"])
    return done.stderr


def small_cnn(folder, optimizer=None, layers=LAYERS, labels=None, shuffles=False):
    builder = models.cnn_builder(models.keras_cnn(**models.SMALL_CNN), labels)
    optimizer = optimizer or SgdParams(lr=0.05, batch=4, momentum=0.9)
    return models.save_updatable(builder, folder / "cnn.mlmodel", layers, optimizer, 1, shuffles)


def losses(done):
    return [epoch["loss"] for epoch in json.loads(done.stdout)["epochs"]]


# ---- Against TensorFlow


def tensorflow_steps(optimizer):
    """Ten steps, of which the last has a short batch. Returns the weights by layer, and the mean loss."""
    network = models.keras_cnn(**models.SMALL_CNN)
    variables = [variable.value for variable in network.trainable_variables]
    sums = [[tf.Variable(tf.zeros_like(variable)) for _ in range(2)] for variable in variables]
    total = 0
    for step in range(1, 11):
        rows = slice(4 * step - 4, 4 * step)
        with tf.GradientTape() as tape:
            each = tf.nn.sparse_softmax_cross_entropy_with_logits(CLASSES[rows], network(IMAGES[rows, ..., None]))
            loss = tf.reduce_mean(each)
        total += each.numpy().sum()
        for variable, gradient, (first, second) in zip(variables, tape.gradient(loss, variables), sums, strict=True):
            common = {"var": variable.handle, "grad": gradient}
            if optimizer == "sgd":
                tf.raw_ops.ResourceApplyMomentum(**common, accum=first.handle, lr=0.05, momentum=0.9)
                continue
            powers = {"beta1_power": 0.9**step, "beta2_power": 0.999**step}
            epsilon = 1e-8 * (1 - 0.999**step) ** 0.5  # TensorFlow adds it before the correction
            tf.raw_ops.ResourceApplyAdam(
                **common, **powers, m=first.handle, v=second.handle, lr=0.01, beta1=0.9, beta2=0.999, epsilon=epsilon
            )
    weights = {name: network.get_layer(name).get_weights() for name in LAYERS}
    return {
        name: [models.in_coreml_layout(part).ravel() for part in parts] for name, parts in weights.items()
    }, total / 38


def assert_weights(path, expected):
    actual = models.coreml_weights(path)
    for name, parts in expected.items():
        np.testing.assert_allclose(np.concatenate(actual[name]), np.concatenate(parts), rtol=0, atol=5e-6, err_msg=name)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_ten_steps_match_tensorflow(optimizer, tmp_path):
    source = small_cnn(tmp_path, AdamParams(lr=0.01, batch=4) if optimizer == "adam" else None)
    done = run_train(source, SAMPLES, tmp_path / "out.mlmodel", "--json")
    weights, loss = tensorflow_steps(optimizer)
    assert_weights(tmp_path / "out.mlmodel", weights)
    assert losses(done) == pytest.approx([loss], rel=1e-5)


# ---- Core ML


def without_weights(path):
    spec = load_spec(str(path))
    for layer in models.network_of(spec).layers:
        parameters = getattr(layer, layer.WhichOneof("layer"))
        if layer.isUpdatable:
            del parameters.weights.floatValue[:], parameters.bias.floatValue[:]
    return spec


def test_a_line_is_learned_in_place(tmp_path):
    source = models.save_line(tmp_path / "line.mlmodel")
    before = without_weights(source)
    done = run_train(source, LINE, source)
    assert done.stdout.count("Epoch ") == 50
    assert_weights(source, {"line": [[3], [-2]]})
    assert without_weights(source) == before


def test_digits_are_learned(tmp_path):
    builder = models.cnn_builder(models.keras_cnn(**models.MNIST_CNN))
    source = models.save_updatable(builder, tmp_path / "mnist.mlmodel", LAYERS, AdamParams(lr=0.002, batch=128), 6)
    images, classes = models.digits()
    held_out = np.arange(len(images)) % 5 == 0
    nnferry.train(source, source, {"image": images[~held_out], "output_true": classes[~held_out]})
    model = nnferry.load(source)
    guesses = [model.run({"image": image[None]})["output"].argmax() for image in images[held_out]]
    assert np.mean(guesses == classes[held_out]) > 0.9


def test_only_marked_layers_change(tmp_path):
    source = small_cnn(tmp_path, layers=["conv2", "scores"])
    run_train(source, SAMPLES, target := tmp_path / "out.mlmodel")
    before, after = models.coreml_weights(source), models.coreml_weights(target)
    assert [name for name in LAYERS if (before[name][0] != after[name][0]).any()] == ["conv2", "scores"]
    assert without_weights(target) == without_weights(source)


@pytest.mark.parametrize("labels", [list("abcdefghij"), list(range(90, -1, -10))])
def test_a_classifier_takes_its_labels(labels, tmp_path):
    source = small_cnn(tmp_path, labels=labels)
    ports = json.loads(cli("info", source, "--json").stdout)["training_inputs"]
    assert [port["name"] for port in ports] == ["image", "classLabel"]
    given = np.array(labels)[CLASSES]
    unknown = np.append(given[1:], "z" if labels[0] == "a" else 5)
    assert "sample 37 of 'classLabel' has the label" in refusal(source, {"image": IMAGES, "classLabel": unknown})
    run_train(source, {"image": IMAGES, "classLabel": given}, source)
    assert_weights(source, tensorflow_steps("sgd")[0])


def test_the_last_stage_of_a_pipeline_is_trained(tmp_path):
    line = load_spec(str(models.save_line(source := tmp_path / "line.mlmodel")))
    doubling = NeuralNetworkBuilder([("half", datatypes.Array(1))], [("x", datatypes.Array(1))])
    doubling.add_inner_product("double", np.array([[2.0]]), None, 1, 1, False, "half", "x")
    pipeline = Pipeline([("half", datatypes.Array(1))], [("output", datatypes.Array(1))])
    pipeline.spec.description.trainingInput.extend(
        [*doubling.spec.description.input, line.description.trainingInput[1]]
    )
    pipeline.add_model(doubling.spec)
    pipeline.add_model(line)
    pipeline.spec.isUpdatable = True
    save_spec(pipeline.spec, str(source))
    run_train(source, {"half": XS / 2, "output_true": 3 * XS - 2}, source)
    stages = [stage.neuralNetwork.layers[0].innerProduct for stage in load_spec(str(source)).pipeline.models]
    assert [stage.weights.floatValue[0] for stage in stages] == pytest.approx([2, 3], abs=1e-5)


@pytest.mark.parametrize("shape", [(38, 1, 11, 11), (38, 11, 11, 1), (38, 1, 1, 11, 11)])
def test_axes_of_size_one_do_not_matter(shape, tmp_path):
    source = small_cnn(tmp_path)
    nnferry.train(source, plain := tmp_path / "plain.mlmodel", SAMPLES)
    nnferry.train(source, source, {"image": IMAGES.reshape(shape), "output_true": CLASSES[:, None].astype("f")})
    assert source.read_bytes() == plain.read_bytes()


def test_a_set_up_that_cannot_be_used_is_reported(tmp_path):
    spec = load_spec(str(source := models.save_line(tmp_path / "line.mlmodel")))
    spec.neuralNetwork.updateParams.ClearField("optimizer")
    save_spec(spec, str(source))
    assert "it has no optimizer" in refusal(source, LINE)
    assert "it has no optimizer" in cli("check", source, check=False).stdout


def test_the_same_seed_gives_the_same_file(tmp_path):
    source = small_cnn(tmp_path, shuffles=True)
    files = []
    for seed, threads in [(1, 1), (1, 2), (2, 1)]:
        run_train(source, SAMPLES, target := tmp_path / "out.mlmodel", "--seed", seed, "--threads", threads)
        files.append(target.read_bytes())
    assert files[0] == files[1] != files[2]


def test_held_out_samples_are_measured_and_not_learned(tmp_path):
    source = models.save_line(tmp_path / "line.mlmodel")
    data = {"x": XS[:20], "output_true": np.where(np.arange(20) < 15, 3 * XS[:20] - 2, 3 * XS[:20])}
    done = nnferry.train(source, source, data, validation=0.25, shuffle=False)
    assert done.epochs[-1].validation_loss == pytest.approx(4, rel=1e-3)
    assert done.epochs[-1].accuracy is None


def test_a_tie_is_right_only_for_the_first_class(tmp_path):
    graph = "ties (float[1,2] x) => (float[1,3] y) <float[2,3] w = {0,0,0,0,0,0}> { y = MatMul(x, w) }"
    onnx.save(parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}'), source := tmp_path / "ties.onnx")
    data = {"x": np.ones((4, 2)), "y_true": np.array([0, 1, 2, 2])}
    assert nnferry.train(source, source, data, loss="cross-entropy", epochs=1).epochs[0].accuracy == 1 / 4


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        ({"image": IMAGES}, [], "no array called 'output_true'; the training inputs are 'image', 'output_true'"),
        (SAMPLES | {"output_true": CLASSES[:5]}, [], "38 samples for 'image', but 5 for 'output_true'"),
        (SAMPLES | {"output_true": CLASSES + 1}, [], "label 10, but the model's classes are 0 to 9"),
        (SAMPLES | {"output_true": CLASSES + 0.5}, [], "the model's classes are 0 to 9"),
        (SAMPLES | {"image": IMAGES[:, 1:]}, [], "input 'image'"),
        (SAMPLES | {"image": IMAGES * np.nan}, [], "NaN"),
        ({"image": IMAGES[:0], "output_true": CLASSES[:0]}, [], "no samples"),
        (SAMPLES, ["--epochs", 2], "'epochs' is 2, but the model allows only 1"),
        (SAMPLES, ["--learning-rate", 2], "allows only 0 to 1"),
        (SAMPLES, ["--optimizer", "sgd", "--learning-rate", 1e30], "turned NaN"),
        (SAMPLES, ["--trainable", "conv3"], "no layer with float weights is called 'conv3'"),
        (SAMPLES, ["--validation", 0.999], "leaves none to train on"),
    ],
)
def test_bad_input_stops_with_its_cause(data, options, words, tmp_path):
    assert words in refusal(small_cnn(tmp_path), data, *options)


def test_an_interrupted_run_leaves_nothing(tmp_path):
    source = models.save_line(tmp_path / "line.mlmodel")
    before = source.read_bytes()
    np.savez(data := tmp_path / "data.npz", **LINE)
    command = [NNFERRY, "train", source, "--data", data, "-o", source, "--optimizer", "sgd", "--epochs", "2000000000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert process.returncode == -signal.SIGINT
    assert source.read_bytes() == before
    assert sorted(tmp_path.iterdir()) == [data, source]


def test_a_callback_can_cancel(tmp_path):
    source = models.save_line(tmp_path / "line.mlmodel")
    with pytest.raises(ZeroDivisionError):
        nnferry.train(source, tmp_path / "out.mlmodel", LINE, on_epoch=lambda epoch: 1 / (3 - epoch.number))
    assert list(tmp_path.iterdir()) == [source]


def test_a_plain_network_is_marked_as_apples_builder_would(tmp_path):
    save_spec(models.cnn_builder(models.keras_cnn(**models.SMALL_CNN)).spec, str(plain := tmp_path / "plain.mlmodel"))
    settings = {"optimizer": "sgd", "learning_rate": 0.05, "momentum": 0.9, "batch_size": 4, "epochs": 1}
    nnferry.train(plain, plain, loss="cross-entropy", updatable=True, shuffle=False, **settings)
    marked, built = load_spec(str(plain)), load_spec(str(small_cnn(tmp_path)))
    assert marked.isUpdatable
    assert marked.neuralNetwork.layers == built.neuralNetwork.layers
    run_train(plain, SAMPLES, plain)
    assert_weights(plain, tensorflow_steps("sgd")[0])


# ---- Between formats


def scores_of(path):
    return np.array([nnferry.load(path).run({"image": image[None]})["output"].ravel() for image in IMAGES[:3]])


def test_the_set_up_crosses_to_onnx_and_back(tmp_path):
    source = small_cnn(tmp_path)
    crossed = convert(source, tmp_path / "crossed.onnx")
    onnx.checker.check_model(crossed, full_check=True)
    back = convert(crossed, tmp_path / "back.mlmodel")
    coreml_rules.assert_valid(back)
    parameters = [load_spec(str(path)).neuralNetwork.updateParams for path in (source, back)]
    assert str(parameters[0].optimizer).split() == str(parameters[1].optimizer).split()
    assert parameters[0].epochs == parameters[1].epochs
    for path in (source, crossed, back):
        run_train(path, SAMPLES, path)
    np.testing.assert_allclose(scores_of(crossed), scores_of(source), atol=1e-5)
    np.testing.assert_allclose(scores_of(back), scores_of(source), atol=1e-5)


def test_the_algorithm_that_is_written_does_what_the_set_up_says(tmp_path):
    source = small_cnn(tmp_path)
    model = onnx.load(convert(source, crossed := tmp_path / "crossed.onnx"))
    model.training_info[0].algorithm.name = "another's"
    onnx.save(model, crossed)
    run_train(crossed, SAMPLES, crossed, "--epochs", 1, "--no-shuffle")
    run_train(
        source,
        SAMPLES,
        source,
        "--optimizer",
        "sgd",
        "--learning-rate",
        0.05,
        "--momentum",
        0.9,
        "--batch-size",
        1,
        "--epochs",
        1,
    )
    np.testing.assert_allclose(scores_of(crossed), scores_of(source), atol=1e-4)


@pytest.mark.parametrize("suffix", ["tflite", "mlpackage"])
def test_other_targets_report_that_it_is_dropped(suffix, tmp_path):
    source = models.save_line(tmp_path / "line.mlmodel")
    assert "the training set-up is dropped" in cli("convert", source, tmp_path / f"line.{suffix}").stdout
    assert (
        "cannot say how to train"
        in cli("train", source, "--updatable", "-o", tmp_path / f"a.{suffix}", check=False).stderr
    )


def onnx_classifier(path, activation="Tanh", bias="0, 0"):
    """Its two biases start equal, and pass through equal nodes."""
    model = parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        g (float[N, 2] x) => (float[N, 2] y) <float[2] b1 = {{{bias}}}, float[2] b2 = {{{bias}}}, int64[1] a = {{0}},
            float[2, 2] w1 = {{1, 0.5, -0.5, 1}}, float[2, 2] w2 = {{0.3, -0.2, 0.1, 0.4}}> {{
          r1 = Unsqueeze(b1, a) r2 = Unsqueeze(b2, a) [first] p = MatMul(x, w1) q = Add(p, r1) h = {activation}(q)
          [second] s = MatMul(h, w2) t = Add(s, r2) y = Softmax(t) }}""")
    onnx.save(model, path)
    return path


POINTS = RANDOM.normal(size=(200, 2)).astype("f")
SIDES = {"x": POINTS, "y_true": (POINTS.sum(1) > 0.5).astype(int)}


def test_equal_weights_stay_apart(tmp_path):
    source = onnx_classifier(tmp_path / "source.onnx")
    options = {"loss": "cross-entropy", "learning_rate": 0.05, "shuffle": False}
    nnferry.train(source, direct := tmp_path / "direct.onnx", SIDES, **options)
    expected = run_onnxruntime(direct, {"x": POINTS})["y"]
    assert np.mean(expected.argmax(1) == SIDES["y_true"]) > 0.95
    for marked in (tmp_path / "marked.onnx", tmp_path / "marked.mlmodel"):
        nnferry.train(source, marked, updatable=True, **options)
        nnferry.train(marked, direct, SIDES)
        np.testing.assert_allclose(run_onnxruntime(direct, {"x": POINTS})["y"], expected, atol=1e-4)


def test_what_core_ml_cannot_train_is_not_marked(tmp_path):
    source = onnx_classifier(tmp_path / "source.onnx", "Elu")
    with pytest.raises(nnferry.ModelError, match="Core ML allows no layer such as 'h'"):
        nnferry.train(source, tmp_path / "all.mlmodel", loss="cross-entropy", updatable=True)
    nnferry.train(source, last := tmp_path / "last.mlmodel", loss="cross-entropy", layers=["second"], updatable=True)
    assert sum(layer.isUpdatable for layer in load_spec(str(last)).neuralNetwork.layers) == 1


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.tflite", []),
        ("a.tflite", ["--quantize", "fp16"]),
        ("a.mlpackage", []),
        ("a.pb", []),
        ("a", ["--to", "savedmodel"]),
    ],
)
def test_any_format_is_fine_tuned(name, options, tmp_path):
    source = convert(onnx_classifier(tmp_path / "source.onnx", bias="0.1, 0.2"), tmp_path / name, *options)
    nnferry.train(
        source, source, SIDES, loss="cross-entropy", learning_rate=0.05, to="savedmodel" if name == "a" else None
    )
    scores = run_litert(source, {"x": POINTS}) if name == "a.tflite" else nnferry.load(source).run({"x": POINTS})
    assert np.mean(scores["y"].argmax(1) == SIDES["y_true"]) > 0.95


def test_a_head_is_trained_behind_layers_that_have_no_gradient(tmp_path):
    model = parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        g (float[3, 1, 2] x) => (float[1, 1, 1] y) <float[1, 1] v = {0}> {
          [memory] all, h = LSTM<hidden_size=1>(x, w, r)
          sum = ReduceSum<keepdims=0>(h) zero = Constant<value_float=0.0>() c = Less(sum, zero)
          a = If(c) <then_branch = t () => (o) { o = Neg(h) }, else_branch = e () => (o) { o = Identity(h) }>
          [head] y = MatMul(a, v) }""")
    for name, shape in {"w": (1, 4, 2), "r": (1, 4, 1)}.items():
        model.graph.initializer.append(numpy_helper.from_array(POINTS.ravel()[: np.prod(shape)].reshape(shape), name))
    model.graph.initializer[0].float_data[0] = 7
    onnx.save(model, source := tmp_path / "source.onnx")
    given = POINTS[:60].reshape(20, 3, 1, 2)
    data = {"x": given, "y_true": np.array([run_onnxruntime(source, {"x": x})["y"] / 7 for x in given])}
    assert "node 'a' (If): IF has no gradient" in refusal(source, data, "--loss", "mse", "--trainable", "w")
    nnferry.train(source, source, data, loss="mse", layers=["head"], learning_rate=0.2, epochs=200)
    assert initializers(source)["v"].item() == pytest.approx(1, abs=1e-2)


def test_a_transformer_block_follows_keras(tmp_path):
    keras.utils.set_random_seed(0)
    tokens = keras.Input((5,), dtype="int32", name="tokens", batch_size=1)
    x = keras.layers.Embedding(7, 8)(tokens)
    x = keras.layers.LayerNormalization()(x + keras.layers.MultiHeadAttention(2, 4)(x, x))
    network = keras.Model(tokens, keras.layers.Dense(3)(keras.layers.Dense(8, activation="gelu")(x)))
    network.export(source := tmp_path / "saved", verbose=False)
    given, wanted = RANDOM.integers(7, size=(4, 5), dtype="int32"), RANDOM.normal(size=(4, 5, 3)).astype("f")
    data = {"tokens": given, "output_0_true": wanted}
    names = [variable.path for variable in network.trainable_variables if "normalization" in variable.path]
    options = {"loss": "mse", "optimizer": "sgd", "learning_rate": 0.01, "epochs": 2, "layers": ["*", *names]}
    nnferry.train(source, target := tmp_path / "tuned.onnx", data, **options)
    optimizer = keras.optimizers.SGD(0.01)
    for _ in range(2):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean([(network(given[i : i + 1]) - wanted[i]) ** 2 for i in range(4)])
        optimizer.apply(tape.gradient(loss, network.trainable_variables), network.trainable_variables)
    np.testing.assert_allclose(
        run_onnxruntime(target, {"tokens": given[:1]})["output_0"], network(given[:1]), atol=1e-4
    )


# ---- ONNX's own algorithms


def onnx_algorithm(path):
    """It fits y = w x with Adagrad. A second entry keeps an average of w, and the initialisation sets w to 1."""
    model = parser.parse_model("""<ir_version: 8, opset_import: ["": 17, "ai.onnx.preview.training": 1]>
        g (float[N] x) => (float[N] y) <float w = {5}> { y = Mul(x, w) }""")
    fit = """fit (float[N] t) => (float w2, float h2, int64 step2, float loss)
        <float h = {0}, int64 step = {0}, int64 one = {1}, float rate = {0.5}> {
          e = Sub(y, t) s = Mul(e, e) loss = ReduceMean<keepdims=0>(s) step2 = Add(step, one)
          g = ai.onnx.preview.training.Gradient<xs=["w"], zs=["x", "t"], y="loss">(w, x, t)
          w2, h2 = ai.onnx.preview.training.Adagrad<decay_factor=0.1>(rate, step, w, g, h) }"""
    first = model.training_info.add(
        algorithm=parser.parse_graph(fit),
        initialization=parser.parse_graph("start () => (float w0) { w0 = Constant<value_float=1.0>() }"),
    )
    first.initialization_binding.add(key="w", value="w0")
    for key in ("w", "h", "step"):
        first.update_binding.add(key=key, value=f"{key}2")
    average = parser.parse_graph("average () => (float m2) <float m = {0}> { m2 = Mean(m, w) }")
    model.training_info.add(algorithm=average).update_binding.add(key="m", value="m2")
    onnx.save(model, path)
    return path


def initializers(path):
    model = onnx.load(path)
    graphs = [model.graph, *(info.algorithm for info in model.training_info)]
    return {tensor.name: numpy_helper.to_array(tensor) for graph in graphs for tensor in graph.initializer}


def test_an_algorithm_runs_with_its_bindings(tmp_path):
    source = onnx_algorithm(tmp_path / "fit.onnx")
    assert [port["name"] for port in nnferry.info(source)["training_inputs"]] == ["x", "t"]
    data = {"x": XS, "t": 3 * XS}
    for resumes in (False, True):
        done = nnferry.train(source, source, data, epochs=1, batch_size=7, shuffle=False, resume=resumes)
    w, h, mean, errors = 1, 0, 0, []
    for step, x in enumerate(2 * np.split(XS, 3)):
        errors.append(np.mean(((w - 3) * x) ** 2))
        gradient = np.mean(2 * (w - 3) * x * x)
        h += gradient**2
        w -= 0.5 / (1 + 0.1 * step) * gradient / (h**0.5 + 1e-6)
        mean = (mean + w) / 2
    assert initializers(source) == pytest.approx(
        {"w": w, "h": h, "step": 6, "m": mean, "one": 1, "rate": 0.5}, rel=1e-5
    )
    assert done.epochs[0].loss == pytest.approx(np.mean(errors[3:]), rel=1e-5)
    assert "the training set-up is dropped" in cli("convert", source, tmp_path / "fit.mlmodel").stdout


# ---- Damage


@pytest.mark.parametrize("kind", ["mlmodel", "crossed", "algorithm"])
def test_a_damaged_set_up_is_refused_or_trains(kind, tmp_path):
    source = onnx_algorithm(tmp_path / "a.onnx") if kind == "algorithm" else models.save_line(tmp_path / "a.mlmodel")
    original = (convert(source, tmp_path / "b.onnx") if kind == "crossed" else source).read_bytes()
    random = np.random.default_rng(0)
    refused = 0
    for _ in range(300):
        damaged = bytearray(original)
        damaged[random.integers(len(damaged))] ^= 1 << random.integers(8)
        try:
            nnferry.train(bytes(damaged), tmp_path / "out.onnx", LINE | {"t": XS}, epochs=1, threads=1)
        except nnferry.Error:
            refused += 1
    assert 0 < refused < 300
