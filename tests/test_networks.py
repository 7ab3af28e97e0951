"""Whole networks cross from ONNX to TFLite and back, confirmed by LiteRT and onnxruntime."""

import collections
import functools
import shutil

import onnx
import pytest
import support
from ai_edge_litert.schema_py_generated import ActivationFunctionType as Activation

from bench import networks

BERT_LAYERS = 2
BUILDERS = networks.NETWORKS | {"bert": functools.partial(networks.bert, layers=BERT_LAYERS, vocabulary=1000)}
CNNS = ["resnet50", "mobilenet_v2"]
TOLERANCE = 1e-4  # rounding adds up over fifty layers

Network = collections.namedtuple("Network", "source tflite inputs expected")


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """Builds and converts a network by name, once."""
    folder = tmp_path_factory.mktemp("networks")

    @functools.cache
    def build(name):
        source = folder / f"{name}.onnx"
        onnx.save(BUILDERS[name](), source)
        inputs = networks.sample_inputs(source)
        tflite = support.convert(source, source.with_suffix(".tflite"))
        return Network(source, tflite, inputs, support.run_onnxruntime(source, inputs))

    yield build
    shutil.rmtree(folder)  # hundreds of megabytes, which pytest would keep


def assert_faithful(path, built):
    support.assert_well_formed(path)
    support.assert_same_interface(path, built.source)
    support.assert_same(support.run_owner(path, built.inputs), built.expected, TOLERANCE)


@pytest.mark.parametrize("name", BUILDERS)
def test_the_engine_runs_both_files(name, network):
    built = network(name)
    for path in (built.source, built.tflite):
        support.assert_same(support.run_engine(path, built.inputs), built.expected, TOLERANCE)


@pytest.mark.parametrize("name", BUILDERS)
def test_crosses_to_tflite_and_back(name, network):
    built = network(name)
    assert_faithful(built.tflite, built)
    returned = support.convert(built.tflite, built.source.with_suffix(".back.onnx"))
    assert_faithful(returned, built)
    if name in CNNS:
        assert support.operator_counts(returned)["Transpose"] == 0


@pytest.mark.parametrize("name", CNNS)
def test_the_only_transpose_is_at_the_input(name, network):
    names = [operator for operator, _, _ in support.tflite_operators(network(name).tflite)]
    assert names.count("TRANSPOSE") == 1
    assert names.index("TRANSPOSE") < names.index("CONV_2D")


@pytest.mark.parametrize("name", CNNS)
def test_a_channels_last_interface_needs_no_transpose(name, network):
    built = network(name)
    target = support.convert(built.source, built.source.with_suffix(".nhwc.tflite"), "--io-layout", "nhwc")
    assert support.operator_counts(target)["TRANSPOSE"] == 0
    inputs = {"image": built.inputs["image"].transpose(0, 2, 3, 1).copy()}
    support.assert_same(support.run_litert(target, inputs), built.expected, TOLERANCE)


@pytest.mark.parametrize(
    ("name", "arithmetic", "activation", "fused_count"),
    [
        ("resnet50", {"CONV_2D": 53, "ADD": 16, "FULLY_CONNECTED": 1}, Activation.RELU, 49),
        (
            "mobilenet_v2",
            {"CONV_2D": 35, "DEPTHWISE_CONV_2D": 17, "ADD": 10, "FULLY_CONNECTED": 1},
            Activation.RELU6,
            35,
        ),
    ],
)
def test_activations_and_batch_norms_are_fused(name, arithmetic, activation, fused_count, network):
    operators = support.tflite_operators(network(name).tflite)
    movement_and_pooling = {"TRANSPOSE", "RESHAPE", "SQUEEZE", "PAD", "PADV2", "MAX_POOL_2D", "AVERAGE_POOL_2D", "MEAN"}
    computing = [(operator, options) for operator, _, options in operators if operator not in movement_and_pooling]
    assert collections.Counter(operator for operator, _ in computing) == arithmetic
    assert sum(options.fusedActivationFunction == activation for _, options in computing) == fused_count


def test_bert_gets_native_gelu_and_dense_layers(network):
    counts = support.operator_counts(network("bert").tflite)
    assert (counts["GELU"], counts["FULLY_CONNECTED"]) == (BERT_LAYERS, 6 * BERT_LAYERS)
