"""Quantised operators, those of com.microsoft and the retired ones mean here what they mean in onnxruntime."""

import numpy as np
import onnx
import pytest
from onnx_node import NodeModel
from support import ROUTES, assert_route, assert_same, cli, convert, run_engine, run_owner
from tensors import booleans, floats, integers, positives, weights


def ms(name, *operands, **options):
    return NodeModel(f"com.microsoft.{name}", *operands, **options)


def codes(*shape, dtype="uint8", make=integers):
    return make(*shape, dtype=dtype, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max)


def coded(*shape, scale=0.03, zero=120, make=integers):
    """Codes, their scale and their zero point."""
    return codes(*shape, make=make), scale, np.uint8(zero)


def int8_weights(*shape):
    return weights(*shape, dtype="int8", low=-60, high=60)


def scales(*shape, make=weights):
    return make(*shape, low=0.01, high=0.02)


IMAGE, FILTER, ROWS = floats("N", 3, 6, 7), weights(4, 3, 3, 3), floats("N", "T", 8)
IDS = integers("N", "T", low=0, high=1)
TABLES = [weights(2, 8), weights(12, 8), weights(2, 8), weights(8), weights(8)]
RESULT = 0.05, np.uint8(110)
ZERO = np.int8(0)


def packed_matmul(bits, depth, *rest):
    blocks = -(-depth // 16)
    packed = codes(5, blocks, 2 * bits, make=weights)
    return ms(
        "MatMulNBits", floats("N", depth), packed, scales(5 * blocks), *rest, K=depth, N=5, bits=bits, block_size=16
    )


def block_gather(*zero_points):
    ids = integers("N", "T", low=-6, high=5)
    return ms("GatherBlockQuantized", codes(6, 24, make=weights), ids, scales(6, 3), *zero_points, block_size=16)


def dynamic_lstm(direction, count, gates, *states):
    coding = scales(count, *gates), np.zeros((count, *gates), "int8")
    operands = floats("T", 2, 5), int8_weights(count, 5, 12), int8_weights(count, 3, 12), weights(count, 24), None
    return ms(
        "DynamicQuantizeLSTM",
        *operands,
        *states,
        None,
        *coding * 2,
        outputs="y h c",
        hidden_size=3,
        direction=direction,
    )


CASES = {
    "DynamicQuantizeLSTM": dynamic_lstm("forward", 1, [], None, None),
    "DynamicQuantizeLSTM both ways": dynamic_lstm("bidirectional", 2, [12], floats(2, 2, 3), floats(2, 2, 3)),
    "FusedConv Relu": ms("FusedConv", IMAGE, FILTER, weights(4), floats("N", 4, 4, 5), activation="Relu"),
    "FusedConv Clip": ms("FusedConv", IMAGE, FILTER, activation="Clip", activation_params=[-1.0, 2.0], strides=[2, 1]),
    "FusedConv HardSigmoid": ms("FusedConv", IMAGE, FILTER, activation="HardSigmoid", activation_params=[0.3, 0.4]),
    **{
        f"FusedGemm {name}": ms(
            "FusedGemm",
            floats("N", 6),
            weights(4, 6),
            weights(4),
            transB=1,
            activation=name,
            **{f"activation_{key}": value for key, value in parameters.items()},
        )
        for name, parameters in {
            "Tanh": {},
            "Softsign": {},
            "LeakyRelu": {"alpha": 0.2},
            "ThresholdedRelu": {"alpha": 0.2},
            "Selu": {"alpha": 1.2, "gamma": 0.7},
            "ScaledTanh": {"alpha": 1.2, "beta": 0.7},
        }.items()
    },
    "FusedMatMul": ms("FusedMatMul", floats(2, 4, "T"), floats(2, 5, 4), transA=1, transB=1, alpha=0.3),
    "FusedMatMul batch": ms("FusedMatMul", floats(6, 2, 3, 4), floats(2, 3, 4, 5), transBatchA=1),
    "Gelu": ms("Gelu", ROWS),
    "BiasGelu": ms("BiasGelu", ROWS, weights(8)),
    "FastGelu": ms("FastGelu", ROWS, weights(8)),
    "QuickGelu": ms("QuickGelu", ROWS, alpha=1.4),
    "SkipLayerNormalization": ms("SkipLayerNormalization", ROWS, ROWS, *[weights(8)] * 3, outputs="y _ _ sum"),
    "SkipSimplified": ms("SkipSimplifiedLayerNormalization", ROWS, ROWS, weights(8), weights(8), epsilon=0.1),
    "Simplified": NodeModel("SimplifiedLayerNormalization", ROWS, weights(8), axis=-1, epsilon=0.1),
    "Embed": ms("EmbedLayerNormalization", IDS, IDS, *TABLES, IDS, outputs="y lengths sum"),
    "Embed positions": ms("EmbedLayerNormalization", IDS, IDS, *TABLES, None, IDS, outputs="y lengths"),
    "QEmbed": ms(
        "QEmbedLayerNormalization",
        *(IDS, IDS, *[codes(*table.shape, make=weights) for table in TABLES], IDS),
        *[scales()] * 5,
        *np.uint8([100, 110, 120, 130, 140]),
        outputs="y lengths",
    ),
    "Affine": NodeModel("Affine", ROWS, opset=8, alpha=2.0, beta=0.5),
    "ScaledTanh": NodeModel("ScaledTanh", ROWS, opset=8, alpha=2.0, beta=0.5),
    "ParametricSoftplus": NodeModel("ParametricSoftplus", ROWS, opset=8, alpha=2.0, beta=0.5),
    "Scale": NodeModel("Scale", ROWS, opset=8, scale=2.5),
    "ImageScaler": NodeModel("ImageScaler", IMAGE, opset=8, scale=2.5, bias=[1.0, 2.0, 3.0]),
    "Crop": NodeModel("Crop", floats(1, 2, "H", "W"), opset=8, border=[1, 2, 3, 0]),
    "Crop to a size": NodeModel("Crop", IMAGE, opset=8, border=[1, 2, 0, 0], scale=[3, 4]),
    "DynamicSlice": NodeModel("DynamicSlice", ROWS, [1], [-2], [2], opset=9),
    "MatMulNBits": packed_matmul(4, 32),
    "MatMulNBits 2": packed_matmul(2, 32),
    "MatMulNBits 8": packed_matmul(8, 32, codes(10, make=weights)),
    "MatMulNBits odd": packed_matmul(4, 40, codes(10, make=weights), None, weights(5)),
    "MatMulNBits groups": packed_matmul(4, 32, weights(10), weights(32, dtype="int32", low=0, high=1)),
    "GatherBlockQuantized": block_gather(),
    "GatherBlockQuantized with zero points": block_gather(codes(6, 2, make=weights)),
    "NhwcMaxPool": ms("NhwcMaxPool", codes("N", 6, 7, 3), kernel_shape=[3, 2], strides=[2, 1]),
    "DynamicQuantizeMatMul": ms("DynamicQuantizeMatMul", ROWS, int8_weights(8, 5), scales(5), None, weights(5)),
    "MatMulIntegerToFloat": ms(
        "MatMulIntegerToFloat", codes("N", 8), int8_weights(8, 5), 0.1, scales(5), np.uint8(9), int8_weights(5)
    ),
    "QGemm to floats": ms("QGemm", *coded("N", 8), int8_weights(8, 5), 0.01, ZERO, alpha=0.5),
    "DequantizeLinear": ms("DequantizeLinear", *coded("N", 8)),
    "DequantizeLinear at run time": NodeModel("DequantizeLinear", codes("N", 8), positives(8), codes(8)),
    "DequantizeLinear blocks": NodeModel(
        "DequantizeLinear", codes(3, 10), scales(3, 3), codes(3, 3, make=weights), opset=21, block_size=4
    ),
    "DequantizeLinear by zero": NodeModel("DequantizeLinear", codes("N", 3), [0.0, -1.0, 2.0]),
    "MatMulInteger": NodeModel("MatMulInteger", codes("N", 2, 8), int8_weights(8, 5), codes(), int8_weights(5)),
    "MatMulInteger vector": NodeModel("MatMulInteger", codes(8), codes(8, 5)),
    "MatMulInteger free depth": NodeModel("MatMulInteger", codes(3, "T"), codes("T", 5), np.uint8(200)),
    "ConvInteger": NodeModel(
        "ConvInteger", codes("N", 4, 6, 7), codes(6, 2, 3, 3, make=weights), codes(), np.uint8(7), pads=[1] * 4, group=2
    ),
}

# Their results are codes, which runtimes round in different places.
CODE_CASES = {
    "QuantizeLinear": ms("QuantizeLinear", ROWS, *RESULT),
    "QuantizeLinear at run time": NodeModel("QuantizeLinear", ROWS, scales(8, make=floats), codes(8), axis=-1),
    "QuantizeLinear blocks": NodeModel("QuantizeLinear", floats(3, 10), scales(3, 3), opset=21, block_size=4),
    "QuantizeLinear 16 bits": NodeModel("QuantizeLinear", ROWS, 0.001, np.int16(77), opset=21),
    "DynamicQuantizeLinear": NodeModel("DynamicQuantizeLinear", ROWS, outputs="y scale zero"),
    "DynamicQuantizeLinear of zeros": NodeModel(
        "DynamicQuantizeLinear", floats(3), outputs="y scale zero", feeds=[np.zeros(3, "float32")]
    ),
    "QLinearConv at run time": NodeModel(
        "QLinearConv",
        *coded("N", 3, 6, 7, scale=scales(make=floats)),
        *(int8_weights(4, 3, 3, 3), scales(4, make=floats), np.zeros(4, "int8")),
        *RESULT,
        weights(4, dtype="int32", low=-900, high=900),
        pads=[1] * 4,
    ),
    "QLinearMatMul at run time": NodeModel(
        "QLinearMatMul", *coded("N", 8, scale=scales(make=floats)), int8_weights(8, 5), 0.01, ZERO, *RESULT
    ),
    "QLinearConv channels last": ms(
        "QLinearConv", *coded("N", 6, 7, 3), int8_weights(4, 3, 3, 2), 0.01, ZERO, *RESULT, channels_last=1
    ),
    "QLinearAdd": ms("QLinearAdd", *coded("N", 8), *coded(8, scale=0.02, make=weights), *RESULT),
    "QLinearMul": ms("QLinearMul", *coded("N", 8), *coded("N", 1, scale=0.02), *RESULT),
    "QLinearSigmoid": ms("QLinearSigmoid", *coded("N", 8), 0.004, np.uint8(0)),
    "QLinearLeakyRelu": ms("QLinearLeakyRelu", *coded("N", 8), *RESULT, alpha=0.3),
    "QLinearSoftmax": ms("QLinearSoftmax", *coded(2, 3, 4), 1 / 256, np.uint8(0), axis=1),
    "QLinearAveragePool": ms("QLinearAveragePool", *coded("N", 3, 6, 7), *RESULT, kernel_shape=[3, 3], pads=[1] * 4),
    "QLinearGlobalAveragePool": ms("QLinearGlobalAveragePool", *coded("N", 2, 3, 7), *RESULT, channels_last=1),
    "QLinearConcat": ms("QLinearConcat", *RESULT, *coded("N", 8), *coded("N", 3, scale=0.07), axis=1),
    "QLinearWhere": ms("QLinearWhere", booleans("N", 8), *coded("N", 8), *coded("N", 8, scale=0.07), *RESULT),
    "QGemm": ms(
        "QGemm",
        *coded("N", 8),
        *(int8_weights(5, 8), scales(5), np.zeros(5, "int8"), weights(5, dtype="int32", low=-900, high=900)),
        *RESULT,
        transB=1,
    ),
}
CODE_CASES["QLinearSoftmax"].node.attribute.append(onnx.helper.make_attribute("opset", 11))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnxruntime(name, route, tmp_path):
    assert_route(CASES[name].save(tmp_path), route, CASES[name].input_sets())


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", CODE_CASES)
def test_codes_are_within_a_step_of_onnxruntime(name, route, tmp_path):
    assert_route(CODE_CASES[name].save(tmp_path), route, CODE_CASES[name].input_sets(), steps=1)


@pytest.mark.parametrize("name", ["FusedConv Relu", "SkipLayerNormalization", "MatMulNBits", "QGemm to floats"])
def test_the_written_onnx_is_standard(name, tmp_path):
    written = onnx.load(convert(CASES[name].save(tmp_path), tmp_path / "written.onnx"))
    assert [entry.domain for entry in written.opset_import] == [""]


@pytest.mark.parametrize("make", [weights, integers])
@pytest.mark.parametrize("depth", [300, 20_000])
def test_integer_sums_are_exact_beyond_float32(depth, make, tmp_path):
    large = {"dtype": "uint8", "low": 230, "high": 255}
    model = NodeModel("MatMulInteger", integers(3, depth, **large), make(depth, 4, **large))
    source, inputs = model.save(tmp_path), model.input_sets()[0]
    expected = {"y": inputs["x0"].astype("int32") @ model.operands["x1"].draw("x1").astype("int32")}
    assert expected["y"].min() > 2**24
    assert_same(run_engine(source, inputs), expected)
    assert_same(run_owner(convert(source, tmp_path / "written.tflite"), inputs), expected)


@pytest.mark.parametrize(
    ("name", "attributes", "expected"),
    [
        ("ConstantFill", {"value": 2.5, "extra_shape": [1]}, [[[2.5], [2.5]]]),
        ("GivenTensorFill", {"values": [1.0, 2.0]}, [[1, 2]]),
    ],
)
def test_fills_take_the_shape_of_their_input(name, attributes, expected, tmp_path):
    model = NodeModel(name, floats(1, 2), opset=8, **attributes)
    assert run_engine(model.save_untyped(tmp_path), model.input_sets()[0])["y"].tolist() == expected


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ms("FusedConv", IMAGE, FILTER, activation="Clip", activation_params=[0.0]), "needs 2 parameters"),
        (ms("FusedGemm", floats(2, 3), weights(3, 4), activation="Unheard"), "Unheard"),
        (ms("QLinearConcat", *RESULT, codes(3), 0.1, axis=0), "each part needs"),
        (packed_matmul(3, 32), "3 bits"),
        (NodeModel("Crop", IMAGE, opset=8, border=[0, 4, 0, 4]), "does not fit"),
        (NodeModel("DequantizeLinear", codes(3, 10), scales(3, 2), opset=21, block_size=4), "the axis of the blocks"),
        (NodeModel("MatMulInteger", codes(2, 300), codes(300, 5, make=weights), None, np.uint8([1, 2])), "broadcast"),
    ],
)
def test_a_faulty_node_is_refused(model, message, tmp_path):
    done = cli("convert", model.save_untyped(tmp_path), tmp_path / "written.tflite", check=False)
    assert done.returncode == 1
    assert message in done.stderr
