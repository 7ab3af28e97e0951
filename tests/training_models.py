"""Updatable models from Apple's builder, their twins in Keras, and digits to learn."""

import coremltools
import keras
import numpy as np
from coremltools.models import datatypes
from coremltools.models.neural_network import AdamParams, NeuralNetworkBuilder, SgdParams
from coremltools.models.utils import load_spec, save_spec
from sklearn.datasets import load_digits

SMALL_CNN = {"side": 11, "channels": (3, 4), "hidden": 6}
MNIST_CNN = {"side": 28, "channels": (32, 32), "hidden": 500}


def digits():
    """scikit-learn's copy of the UCI handwritten digits, enlarged to 28 by 28."""
    source = load_digits()
    return np.pad(np.kron(source.images / 16, np.ones((3, 3))), ((0, 0), (2, 2), (2, 2))).astype("f"), source.target


def keras_cnn(side, channels, hidden):
    keras.utils.set_random_seed(0)
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((side, side, 1)),
            layers.Conv2D(channels[0], 3, activation="relu", name="conv1"),
            layers.MaxPool2D(name="pool1"),
            layers.Conv2D(channels[1], 2, activation="relu", name="conv2"),
            layers.MaxPool2D(name="pool2"),
            layers.Flatten(name="flatten"),
            layers.Dense(hidden, activation="relu", name="hidden"),
            layers.Dense(10, name="scores"),
        ]
    )


def in_coreml_layout(weight):
    return np.transpose(weight, (3, 2, 0, 1)) if weight.ndim == 4 else weight.T


def cnn_builder(network, labels=None):
    """The Keras network, with a softmax."""
    side = network.input_shape[1]
    ports = [("image", datatypes.Array(1, side, side))], [("output", datatypes.Array(10))]
    builder = NeuralNetworkBuilder(*ports, mode="classifier" if labels else None, use_float_arraytype=True)
    blob = "image"
    for layer in network.layers:
        name, weights = layer.name, layer.get_weights()
        if name.startswith("conv"):
            height, width, inputs, outputs = weights[0].shape
            builder.add_convolution(
                name, inputs, outputs, height, width, 1, 1, "valid", 1, *weights, True, False, None, blob, name
            )
        elif name.startswith("pool"):
            builder.add_pooling(name, 2, 2, 2, 2, "MAX", "VALID", blob, name)
        elif name == "flatten":
            builder.add_flatten(name, 1, blob, name)
        else:
            builder.add_inner_product(name, weights[0].T, weights[1], *weights[0].shape, True, blob, name)
        blob = name
        if weights and name != "scores":
            builder.add_activation(blob := f"{name}_relu", "RELU", name, blob)
    builder.add_softmax("softmax", blob, "output")
    if labels:
        builder.set_class_labels(labels)
    return builder


def save_updatable(builder, path, layers, optimizer, epochs, shuffles=True):
    builder.make_updatable(layers)
    if builder.nn_spec.layers[-1].HasField("softmax"):
        builder.set_categorical_cross_entropy_loss("loss", "output")
    else:
        builder.set_mean_squared_error_loss("loss", ("output", datatypes.Array(1)))
    (builder.set_adam_optimizer if isinstance(optimizer, AdamParams) else builder.set_sgd_optimizer)(optimizer)
    builder.set_epochs(epochs, list(range(1, epochs + 1)))
    builder.nn_spec.updateParams.shuffle.defaultValue = shuffles
    save_spec(builder.spec, str(path))
    return path


def save_line(path, rate=0.05):
    ports = [("x", datatypes.Array(1))], [("output", datatypes.Array(1))]
    builder = NeuralNetworkBuilder(*ports)
    builder.add_inner_product("line", np.array([[2.0]]), np.array([1.0]), 1, 1, True, "x", "output")
    return save_updatable(builder, path, ["line"], SgdParams(lr=rate, batch=2), 50)


def network_of(spec: coremltools.proto.Model_pb2.Model):
    return getattr(spec, spec.WhichOneof("Type"))


def coreml_weights(path):
    """By layer, flat."""
    found = {}
    for layer in network_of(load_spec(str(path))).layers:
        parameters = getattr(layer, layer.WhichOneof("layer"))
        if hasattr(parameters, "weights"):
            found[layer.name] = [np.array(part.floatValue) for part in (parameters.weights, parameters.bias)]
    return found
