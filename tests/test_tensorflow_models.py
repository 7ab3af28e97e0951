"""Keras models, from SavedModel to ONNX and TFLite. bench/tensorflow_models.py has the large ones."""

import keras
import numpy as np
import pytest
from keras import layers
from support import ROUTES, assert_same, operator_counts, run_owner
from tensorflow_builder import convert_to, results_by
from tensorflow_cases import reals


def mobile_block(x):
    x = layers.Activation("hard_swish")(
        layers.BatchNormalization()(layers.Conv2D(8, 3, 2, use_bias=False)(layers.ZeroPadding2D(1)(x)))
    )
    y = layers.ReLU(6)(layers.BatchNormalization()(layers.DepthwiseConv2D(3, padding="same")(x)))
    gate = layers.Conv2D(8, 1, activation="sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(y))
    return layers.Dense(5, "softmax")(layers.Flatten()(layers.Conv2DTranspose(2, 3, 2, "same")(x + y * gate)))


def attention_block(x):
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True))
    return layers.Dense(4)(layers.Dense(8, "gelu")(x))


def recurrent_layers(x):
    x = layers.Bidirectional(layers.LSTM(3, return_sequences=True))(x)
    x = layers.GRU(4, return_sequences=True, reset_after=False)(layers.SimpleRNN(5, return_sequences=True)(x))
    return layers.GRU(5)(x)


def masked_lstm(x):
    return layers.LSTM(3)(layers.Masking()(layers.ReLU(threshold=1.2)(x)))


# The shape to declare, and one to run.
MODELS = {
    mobile_block: ((8, 8, 3), (2, 8, 8, 3)),
    attention_block: ((5, 4), (2, 5, 4)),
    recurrent_layers: ((None, 3), (2, 6, 3)),
    masked_lstm: ((6, 2), (2, 6, 2)),
}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """By function: the SavedModel, its input and Keras's result."""
    keras.utils.set_random_seed(0)
    models = {}
    for function, (declared, shape) in MODELS.items():
        x = keras.Input(declared, name="x")
        model = keras.Model(x, function(x))
        for weight in model.weights:
            weight.assign(weight.numpy() + reals(*weight.shape, low=0, high=0.2))
        path, sample = tmp_path_factory.mktemp("keras") / "model", reals(*shape)
        model.export(path, verbose=False)
        models[function] = path, {"x": sample}, {"output_0": np.asarray(model(sample))}
    return models


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("function", MODELS)
def test_model(function, route, exported):
    path, inputs, expected = exported[function]
    assert_same(results_by(route, path, inputs), expected)


@pytest.mark.parametrize(
    ("function", "route", "expected"),
    [
        (recurrent_layers, "onnx", {"LSTM": 2, "GRU": 2, "RNN": 1, "Loop": 0}),
        (recurrent_layers, "tflite", {"WHILE": 5}),
        (attention_block, "onnx", {"LayerNormalization": 1, "Softmax": 1}),
        (attention_block, "tflite", {"GELU": 1}),
        (mobile_block, "tflite", {"HARD_SWISH": 1, "MUL": 1, "ADD": 1, "TRANSPOSE": 0}),
    ],
)
def test_layers_come_out_whole(function, route, expected, exported):
    pin = ["--shape", "x=" + ",".join(map(str, MODELS[function][1]))] if route == "tflite" else []
    counts = operator_counts(convert_to(exported[function][0], route, *pin))
    assert {name: counts[name] for name in expected} == expected


def test_a_device_gets_recurrent_layers_without_loops(exported):
    path, inputs, expected = exported[recurrent_layers]
    target = convert_to(path, "tflite", "--shape=x=2,6,3", "--target=tflite-micro")
    assert "WHILE" not in operator_counts(target)
    assert_same(run_owner(target, inputs), expected)


def test_streaming_lstm_takes_its_state_as_inputs(tmp_path):
    inputs = {"x": reals(2, 5, 3), "hidden": reals(2, 4), "cell": reals(2, 4)}
    x, *state = (keras.Input(array.shape[1:], name=name) for name, array in inputs.items())
    model = keras.Model([x, *state], layers.LSTM(4, return_sequences=True, return_state=True)(x, initial_state=state))
    model.export(tmp_path / "model", verbose=False)
    expected = {f"output_{i}": np.asarray(y) for i, y in enumerate(model(list(inputs.values())))}
    assert_same(results_by("onnx", tmp_path / "model", inputs), expected)
    assert operator_counts(tmp_path / "converted.onnx")["LSTM"] == 1
