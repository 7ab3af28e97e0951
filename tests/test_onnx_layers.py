"""Attention, losses, sampling and the rarer forms of layers, in what ONNX's node tests leave out."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnx_builder import OnnxModel as Model
from support import ROUTES, assert_route, assert_same, cli, convert, run_engine, run_litert, run_onnxruntime
from tensors import booleans, floats, integers, positives, weights

IMAGE, FREE_IMAGE = floats(2, 3, 7, 10), floats("N", 3, "H", "W")
IMAGES = {"fixed": IMAGE, "free": FREE_IMAGE}


def int32(*numbers):
    return np.array(numbers, np.int32)


def resize_cases():
    modes = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
    filters = [
        '"cubic"',
        '"cubic", exclude_outside=1, cubic_coeff_a=-0.5',
        '"cubic", antialias=1',
        '"linear", antialias=1',
    ]
    for size, image in IMAGES.items():
        for mode in modes:
            for name in filters:
                nodes = f'y = Resize<mode={name}, coordinate_transformation_mode="{mode}">(x, , s)'
                opset = 19 if "symmetric" in mode else 18
                yield f"Resize {size} {mode} {name}", Model(nodes, opset=opset, x=image, s=[1, 1, 0.45, 1.7])
        for policy in ["not_larger", "not_smaller"]:
            nodes = f'y = Resize<mode="linear", axes=[2, 3], keep_aspect_ratio_policy="{policy}">(x, , , s)'
            yield f"Resize {size} {policy}", Model(nodes, opset=18, x=image, s=[5, 11])
        for name in ["nearest", "linear"]:
            settings = f'mode="{name}", coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=9.0'
            nodes = f"y = Resize<{settings}, axes=[2, 3]>(x, r, , s)"
            yield f"Resize {size} crop {name}", Model(nodes, opset=18, x=image, r=[0.11, -0.2, 0.83, 1.3], s=[5, 8])
        yield f"Resize {size} opset 10 shrinks", Model("y = Resize(x, s)", opset=10, x=image, s=[1, 1, 0.6, 1.7])
    nodes = 'y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , s)'
    yield "Resize aligns with whole pixels before opset 19", Model(nodes, opset=18, x=IMAGE, s=[1, 1, 0.5, 1.25])
    scales = floats(2, low=0.4, high=2)
    yield (
        "Resize by run-time scales",
        Model('y = Resize<mode="cubic", axes=[-1, 2]>(x, , s)', opset=18, x=IMAGE, s=scales),
    )
    nodes = 'a = Shape(z); y = Resize<mode="linear", antialias=1>(x, , , a)'
    yield "Resize to a free size", Model(nodes, opset=18, x=floats(2, 3, 20, 25), z=floats(2, 3, "H", "W"))
    yield (
        "Resize cubic opset 11",
        Model('y = Resize<mode="cubic">(x, r, r, s)', opset=11, x=IMAGE, r=np.zeros(0, "f"), s=[2, 3, 9, 4]),
    )


def sampling_cases():
    for mode in ["nearest", "linear", "cubic"]:
        for padding in ["zeros", "border", "reflection"]:
            for aligned in [0, 1]:
                nodes = f'y = GridSample<mode="{mode}", padding_mode="{padding}", align_corners={aligned}>(x, g)'
                yield (
                    f"GridSample {mode} {padding} {aligned}",
                    Model(nodes, opset=20, x=FREE_IMAGE, g=floats("N", 5, "T", 2)),
                )
    yield "GridSample opset 16", Model('y = GridSample<mode="bicubic">(x, g)', opset=16, x=IMAGE, g=floats(2, 5, 4, 2))
    volume, grid = floats(2, 3, 4, 5, 6), floats(2, 3, 2, 4, 3, low=-1.2, high=1.2)
    yield "GridSample volume", Model("y = GridSample(x, g)", opset=20, x=volume, g=grid)
    nodes = "s = Shape(x); g = AffineGrid(t, s); y = GridSample(x, g)"
    yield "AffineGrid", Model(nodes, opset=20, x=FREE_IMAGE, t=floats("N", 2, 3, low=-1, high=1))

    corners = {"a": floats("T", 2, low=-4, high=9), "d": floats("T", 2, low=0.1, high=15)}
    boxes = "e = Add(a, d); r = Concat<axis=1>(a, e);"
    owners = integers("T", dtype="int64", low=0, high=1)
    for opset in [10, 16]:
        for settings in ["sampling_ratio=0", "sampling_ratio=2", 'mode="max"', 'mode="max", sampling_ratio=2']:
            nodes = f"{boxes} y = RoiAlign<{settings}, output_height=2, output_width=3, spatial_scale=0.7>(x, r, i)"
            yield (
                f"RoiAlign {opset} {settings}",
                Model(nodes, opset=opset, x=floats(2, 3, "H", "W"), i=owners, **corners),
            )
    owned_boxes = f"{boxes} f = Cast<to=1>(i); q = Concat<axis=1>(f, r);"
    nodes = f"{owned_boxes} y = MaxRoiPool<pooled_shape=[2, 3], spatial_scale=0.7>(x, q)"
    yield "MaxRoiPool", Model(nodes, x=IMAGE, i=integers("T", 1, low=0, high=1), **corners)


def window_cases():
    windows = ["strides=[2, 3], pads=[1, 0, 2, 1]", "strides=[2, 2], ceil_mode=1", "dilations=[2, 3]"]
    windows += ['strides=[2, 2], auto_pad="SAME_UPPER"', 'strides=[2, 2], auto_pad="SAME_LOWER"']
    for size, image in IMAGES.items():
        for window in windows:
            for order in [0, 1]:
                nodes = f"y, i = MaxPool<kernel_shape=[3, 2], {window}, storage_order={order}>(x)"
                yield f"MaxPool {size} {window} {order}", Model(nodes, outputs="y i", x=image)
            yield (
                f"LpPool {size} {window}",
                Model(f"y = LpPool<kernel_shape=[3, 2], p=3, {window}>(x)", opset=18, x=image),
            )
        yield f"GlobalLpPool {size}", Model("y = GlobalLpPool(x)", x=image)
        window = "kernel_shape=[2, 2], strides=[2, 2]"
        pooled = f"p, i = MaxPool<{window}>(x);"
        yield f"MaxUnpool {size}", Model(f"{pooled} s = Shape(x); y = MaxUnpool<{window}>(p, i, s)", x=image)
    for padding in ["SAME_UPPER", "SAME_LOWER", "VALID"]:
        for window in ["strides=[2, 3]", "strides=[4, 2], dilations=[1, 2]", "strides=[2, 3], output_padding=[1, 1]"]:
            nodes = f'y = ConvTranspose<auto_pad="{padding}", {window}>(x, w)'
            yield f"ConvTranspose {padding} {window}", Model(nodes, x=FREE_IMAGE, w=weights(3, 2, 3, 2))
        for pool in ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1, "]:
            nodes = f'y = {pool}auto_pad="{padding}", kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1>(x)'
            yield f"{pool}{padding}>", Model(nodes, opset=22, x=IMAGE)
    nodes = "f = Floor(x); y, i = MaxPool<kernel_shape=[2, 3, 2], pads=[1, 1, 0, 0, 1, 1], storage_order=1>(f)"
    yield "MaxPool ties in a volume", Model(nodes, outputs="y i", x=floats(2, 2, 3, 4, 5))
    nodes = "y = Col2Im<strides=[2, 3], dilations=[2, 1], pads=[1, 0, 2, 1]>(x, i, b)"
    yield "Col2Im", Model(nodes, opset=18, x=floats("N", 12, 16), i=[8, 10], b=[3, 2])
    nodes = (
        "y = DeformConv<group=2, offset_group=3, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 1, 1]>(x, w, o, b, m)"
    )
    operands = {"w": weights(4, 3, 3, 2), "o": floats("N", 36, 4, 7), "b": weights(4), "m": floats("N", 18, 4, 7)}
    yield "DeformConv", Model(nodes, opset=19, x=floats("N", 6, 7, 8), **operands)


def normalization_cases():
    statistics = {"s": weights(3), "b": weights(3), "m": weights(3), "v": weights(3, low=0.5, high=2)}
    nodes = "y, p, q = BatchNormalization<training_mode=1, momentum=0.7>(x, s, b, m, v)"
    yield "BatchNormalization training", Model(nodes, outputs="y p q", x=FREE_IMAGE, **statistics)
    nodes = "y, m, r = LayerNormalization<axis=1>(x, s)"
    yield "LayerNormalization statistics", Model(nodes, outputs="y m r", x=floats("N", 5, 7), s=weights(5, 7))


def recurrent_cases():
    settings = [
        ("LSTM", "clip=0.4"),
        ("LSTM", "input_forget=1"),
        (
            "LSTM",
            'activations=["HardSigmoid", "Elu", "Softsign", "Sigmoid", "ScaledTanh", "Affine"], '
            "activation_alpha=[0.3, 0.7, 0.9, 0.5], activation_beta=[0.4, 1.3, 0.1]",
        ),
        ("GRU", "clip=0.4, linear_before_reset=1"),
        ("GRU", 'activations=["Sigmoid", "LeakyRelu", "Sigmoid", "ThresholdedRelu"], activation_alpha=[0.2, 0.3]'),
        ("RNN", 'clip=0.9, activations=["Relu", "Softplus"]'),
    ]
    for index, (name, setting) in enumerate(settings):
        rows = 3 * {"LSTM": 4, "GRU": 3, "RNN": 1}[name]
        operands = {"w": weights(2, rows, 5), "r": weights(2, rows, 3), "b": weights(2, 2 * rows)}
        nodes = f'y, h = {name}<hidden_size=3, direction="bidirectional", {setting}>(x, w, r, b)'
        for steps in [4, "T"]:
            yield f"{name} variant {index} {steps}", Model(nodes, outputs="y h", x=floats(steps, 2, 5), **operands)


def loss_cases():
    operands = {"x": floats("N", 5, "T"), "t": integers("N", "T", dtype="int64", low=0, high=4), "w": positives(5)}
    for name in ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"]:
        for reduction in ["none", "sum", "mean"]:
            yield (
                f"{name} {reduction}",
                Model(f'y = {name}<reduction="{reduction}", ignore_index=2>(x, t, w)', **operands),
            )


def attention_cases():
    tokens = {"q": floats("N", "T", 24), "k": floats("N", "T", 8), "v": floats("N", "T", 6)}
    heads = "q_num_heads=6, kv_num_heads=2"
    yield "Attention causal", Model(f"y = Attention<{heads}, is_causal=1, softcap=2.0>(q, k, v)", opset=23, **tokens)
    past = {"a": floats("N", 2, "H", 4), "b": floats("N", 2, "H", 3)}
    nodes = f"y, c, d = Attention<{heads}, is_causal=1>(q, k, v, , a, b)"
    yield "Attention past", Model(nodes, opset=23, outputs="y c d", **tokens, **past)
    yield "Attention float mask", Model(f"y = Attention<{heads}>(q, k, v, m)", opset=23, m=floats("T", "T"), **tokens)
    nodes = f"y = Attention<{heads}, is_causal=1>(q, k, v, m)"
    yield "Attention with queries that see nothing", Model(nodes, opset=23, m=booleans("N", 6, "T", "T"), **tokens)
    cache = {"k": floats("N", 9, 8), "v": floats("N", 9, 6), "n": integers("N", dtype="int64", low=1, high=9)}
    nodes = f"y = Attention<{heads}>(q, k, v, , , , n)"
    yield "Attention padded cache", Model(nodes, opset=24, q=tokens["q"], **cache)
    nodes = f"y = Attention<{heads}, is_causal=1>(q, k, v, , , , n)"
    yield "Attention causal in a padded cache", Model(nodes, opset=24, q=tokens["q"], **cache)
    halves = floats("N", 2, "T", 8, dtype="float16", low=-1, high=1)
    yield "Attention float16", Model("y = Attention(q, k, v)", opset=23, q=halves, k=halves, v=halves)
    tables = {"c": weights(20, 2), "s": weights(20, 2), "p": integers("N", "T", dtype="int64", low=0, high=19)}
    for interleaved in [0, 1]:
        nodes = f"y = RotaryEmbedding<num_heads=3, rotary_embedding_dim=4, interleaved={interleaved}>(x, c, s, p)"
        yield f"RotaryEmbedding {interleaved}", Model(nodes, opset=23, x=floats("N", "T", 18), **tables)


CASES = {
    name: model
    for cases in [
        resize_cases,
        sampling_cases,
        window_cases,
        normalization_cases,
        recurrent_cases,
        loss_cases,
        attention_cases,
    ]
    for name, model in cases()
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnxruntime(name, route, tmp_path):
    assert_route(CASES[name].save(tmp_path), route, CASES[name].input_sets())


class FusedModel(Model):
    """ONNX cannot infer the outputs of onnxruntime's own operators, so they are floats of the ranks given."""

    def __init__(self, nodes, /, *, ranks=(3,), **operands):
        outputs = " ".join(nodes.split(" = ")[0].split(", "))
        super().__init__(nodes.replace(" = ", " = com.microsoft."), outputs=outputs, **operands)
        self.ranks = ranks

    def save(self, folder):
        model = Model("", outputs="", **self.operands).proto()
        model.graph.node.append(onnx.parser.parse_node(self.nodes))
        for name, rank in zip(self.outputs, self.ranks, strict=True):
            model.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * rank))
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        onnx.save(model, folder / "source.onnx")
        return folder / "source.onnx"


def projected_attention_cases():
    layer = {"x": floats("N", "T", 5), "w": weights(5, 24), "b": weights(24)}
    masks = {"lengths": integers("N", low=1, high=4), "flags": integers("N", "T", low=0, high=1)}
    for name, mask in masks.items():
        yield f"Attention {name}", FusedModel("y = Attention<num_heads=2>(x, w, b, m)", m=mask, **layer)
    nodes = (
        "y = Attention<num_heads=2, qkv_hidden_sizes=[6, 6, 12], scale=0.3, mask_filter_value=-2.0>(x, w, b, m, , a)"
    )
    yield (
        "Attention widths",
        FusedModel(nodes, m=integers("N", "T", "T", low=0, high=1), a=floats(1, 2, "T", "T"), **layer),
    )
    nodes = "y, n = Attention<num_heads=2, unidirectional=1>(x, w, b, , p)"
    yield "Attention past", FusedModel(nodes, ranks=(3, 5), p=floats(2, "N", 2, "H", 4), **layer)
    nodes = "y = Attention<num_heads=2>(x, w, b, m)"
    yield "Attention bounds", FusedModel(nodes, m=int32(4, 3, 1, 0), **layer | {"x": floats(2, "T", 5)})
    codes = {
        "x": integers("N", "T", 5, dtype="uint8", low=0, high=255),
        "w": weights(5, 24, dtype="int8", low=-60, high=60),
    }
    scales = {"s": 0.02, "t": weights(24, low=0.005, high=0.01), "z": np.uint8(120), "u": np.zeros(24, np.int8)}
    nodes = "y = QAttention<num_heads=2>(x, w, b, s, t, m, z, u)"
    yield "QAttention", FusedModel(nodes, b=weights(24), m=masks["lengths"], **codes, **scales)


def multi_head_cases():
    query = floats("N", "T", 8)
    tokens = {"q": query, "k": floats("N", "H", 8), "v": floats("N", "H", 6)}
    nodes = "y = MultiHeadAttention<num_heads=2>(q, k, v, b, m, a)"
    extras = {"b": weights(22), "m": integers("N", "H", low=0, high=1), "a": floats("N", 1, "T", "H")}
    yield "MultiHeadAttention cross", FusedModel(nodes, **tokens, **extras)
    nodes = "y = MultiHeadAttention<num_heads=2>(q, k, v)"
    yield (
        "MultiHeadAttention heads apart",
        FusedModel(nodes, q=query, k=floats("N", 2, "H", 4), v=floats("N", 2, "H", 4)),
    )
    nodes = "y, c, d, s = MultiHeadAttention<num_heads=2>(q, k, v, , , , a, b)"
    past = {"q": query, "k": query, "v": query, "a": floats("N", 2, "H", 4), "b": floats("N", 2, "H", 4)}
    yield "MultiHeadAttention past", FusedModel(nodes, ranks=(3, 4, 4, 4), **past)
    nodes = "y, c, d = MultiHeadAttention<num_heads=2, unidirectional=1>(q, k, v, , , , a, b)"
    yield "MultiHeadAttention causal", FusedModel(nodes, ranks=(3, 4, 4), **past)
    tables = {"c": weights(30, 2), "s": weights(30, 2)}
    yield "RotaryEmbedding offset", FusedModel("y = RotaryEmbedding(x, p, c, s)", x=query, p=[3], **tables)
    nodes = "y = RotaryEmbedding<interleaved=1, num_heads=2, rotary_embedding_dim=4>(x, p, c, s)"
    positions = integers("N", "T", dtype="int64", low=0, high=29)
    yield "RotaryEmbedding part", FusedModel(nodes, ranks=(4,), x=floats("N", 2, "T", 6), p=positions, **tables)


def group_query_cases():
    # The number of new tokens, the length of the cache, and each sequence's length afterwards.
    steps = {
        "prompt": (5, 0, [5, 5]),
        "chunk": (3, 4, [7]),
        "ragged token": (1, 6, [7, 4]),
        "roomy cache": (1, 9, [5, 3]),
    }
    options = {
        "plain": ("scale=0.2", ""),
        "rotary": ("do_rotary=1, rotary_interleaved=1, softcap=3.0", ", cos, sin"),
        "window and sinks": ("local_window_size=2", ", , , , , sinks"),
    }
    weighted = {"cos": weights(12, 8), "sin": weights(12, 8), "sinks": weights(4)}
    for step, (count, room, lengths) in steps.items():
        batch = len(lengths)
        cache = {
            "a": floats(batch, 2, room, 16),
            "b": floats(batch, 2, room, 16),
            "last": int32(*lengths) - 1,
            "total": np.int32(max(lengths)),
        }
        tokens = {"q": floats(batch, count, 64), "k": floats(batch, count, 32), "v": floats(batch, count, 32)}
        for option, (setting, more) in options.items():
            call = f"y, c, d = GroupQueryAttention<num_heads=4, kv_num_heads=2, {setting}>"
            used = {name: tensor for name, tensor in weighted.items() if name in more.split(", ")}
            yield (
                f"GroupQueryAttention {step} {option}",
                FusedModel(f"{call}(q, k, v, a, b, last, total{more})", ranks=(3, 4, 4), **tokens, **cache, **used),
            )
        nodes = "y, c, d = GroupQueryAttention<num_heads=4, kv_num_heads=2>(q, , , a, b, last, total)"
        yield (
            f"GroupQueryAttention {step} packed",
            FusedModel(nodes, ranks=(3, 4, 4), q=floats(batch, count, 128), **cache),
        )


FUSED_CASES = dict([*projected_attention_cases(), *multi_head_cases(), *group_query_cases()])


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", FUSED_CASES)
def test_fused_operators_agree_with_onnxruntime(name, route, tmp_path):
    assert_route(FUSED_CASES[name].save(tmp_path), route, FUSED_CASES[name].input_sets())


NEWEST_CASES = {
    "LinearAttention": Model(
        "y, s = LinearAttention<q_num_heads=4, kv_num_heads=2>(q, k, v, p, d, b)",
        outputs="y s",
        q=floats("N", "T", 12),
        k=floats("N", "T", 6, low=-0.5, high=0.5),
        v=floats("N", "T", 10),
        p=floats("N", 2, 3, 5),
        d=floats("N", "T", 6, high=0),
        b=floats("N", "T", 2, low=0, high=1),
    ),
    "CausalConvWithState": Model(
        'y, s = CausalConvWithState<activation="silu">(x, w, b)',
        outputs="y s",
        x=floats("N", 3, "T"),
        w=weights(3, 1, 6),
        b=weights(3),
    ),
}


@pytest.mark.parametrize("name", NEWEST_CASES)
def test_free_sizes_agree_with_the_reference_evaluator(name, tmp_path):
    model = NEWEST_CASES[name]
    source = save_unchecked(tmp_path, model.nodes, 27, **model.operands)
    target = convert(source, tmp_path / "converted.tflite")
    for inputs in model.input_sets():
        expected = dict(zip(model.outputs, ReferenceEvaluator(str(source)).run(None, inputs), strict=True))
        assert_same(run_engine(source, inputs), expected)
        assert_same(run_litert(target, inputs), expected)


def save_unchecked(folder, nodes, opset, **operands):
    model = Model("", outputs="", **operands).proto()
    model.opset_import[0].version = opset
    model.graph.node.append(onnx.parser.parse_node(nodes))
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in model.graph.node[0].output)
    onnx.save(model, folder / "source.onnx")
    return folder / "source.onnx"


def test_flex_attention_sees_the_values_around_it(tmp_path):
    tokens = floats("N", 2, "T", 4)
    plain = Model("y = Attention(q, k, v, m)", opset=23, q=tokens, k=tokens, v=tokens, m=floats("T", "T"))
    expected = plain.save(tmp_path).rename(tmp_path / "plain.onnx")
    nodes = "y = ai.onnx.preview.FlexAttention<score_mod = biased (s) => (t) { t = Add(s, m) }>(q, k, v)"
    source = save_unchecked(tmp_path, nodes, 23, **plain.operands)
    for inputs in plain.input_sets():
        assert_same(run_engine(source, inputs), run_onnxruntime(expected, inputs))


def test_packed_heads_mean_what_separate_ones_do(tmp_path):
    packed = floats(2, 5, 3, 3, 4).draw("x")
    parts = {name: packed[:, :, :, index].reshape(2, 5, 12) for index, name in enumerate("qkv")}
    call, tokens = "y = MultiHeadAttention<num_heads=3>", floats(2, 5, 12)
    expected = run_onnxruntime(FusedModel(f"{call}(q, k, v)", q=tokens, k=tokens, v=tokens).save(tmp_path), parts)
    source = FusedModel(f"{call}(x)", x=floats(*packed.shape)).save(tmp_path)
    assert_same(run_engine(source, {"x": packed}), expected)
    source = FusedModel(f"{call}(q, x)", q=tokens, x=floats(2, 5, 3, 2, 4)).save(tmp_path)
    assert_same(run_engine(source, {"q": parts["q"], "x": packed[:, :, :, 1:]}), expected)


def test_bytes_are_rounded_and_saturated_after_a_cubic_resize(tmp_path):
    pixels = integers(1, 2, 7, 10, dtype="uint8", low=0, high=255)
    model = Model('y = Resize<mode="cubic">(x, , s)', opset=19, x=pixels, s=[1, 1, 1.75, 1.25])
    source, inputs = model.save(tmp_path), model.input_sets()[0]
    assert_same(run_engine(source, inputs), {"y": ReferenceEvaluator(str(source)).run(None, inputs)[0]})


def test_the_first_upsample_repeats_pixels(tmp_path):
    source = save_unchecked(tmp_path, "y = Upsample<height_scale=2.0, width_scale=3.0>(x)", 1, x=IMAGE)
    pixels = IMAGE.draw("x")
    assert_same(run_engine(source, {"x": pixels}), {"y": pixels.repeat(2, axis=2).repeat(3, axis=3)})


@pytest.mark.parametrize(
    ("nodes", "operands", "reason"),
    [
        (
            "y = Attention<q_num_heads=5, kv_num_heads=5>(x, x, x)",
            {"x": floats(2, 3, 8)},
            "does not split into 5 heads",
        ),
        ("y = Attention(x, k, k)", {"x": floats(1, 3, 4, 8), "k": floats(1, 2, 4, 8)}, "not a multiple"),
        ("y = Attention(x, x, x, m)", {"x": floats(1, 3, 4, 8), "m": floats(5, 4)}, "broadcast"),
        ("y = RotaryEmbedding(x, c, c)", {"x": floats(1, 3, 4, 8), "c": floats(1, 4, 5)}, "cosines"),
        ("y = GridSample(x, g)", {"x": IMAGE, "g": floats(2, 4, 4, 3)}, "last axis"),
        ('y = Resize<mode="cubic">(x, , s)', {"x": IMAGE, "s": [2.0, 2.0]}, "4 numbers are needed"),
        ('y = Resize<mode="cubic">(x, , s)', {"x": IMAGE, "s": [1, 1, -2.0, 2]}, "not positive"),
        ("y = RoiAlign<output_width=0>(x, r, i)", {"x": IMAGE, "r": floats(1, 4), "i": [0]}, "not positive"),
        ("y = Col2Im(x, i, b)", {"x": floats(1, 4, 9), "i": [4, 4], "b": [2, 2, 2]}, "does not fit"),
        ("y = LpPool<kernel_shape=[2]>(x)", {"x": IMAGE}, "the input"),
        ('y = RNN<activations=["Unheard"]>(x, x, x)', {"x": floats(1, 2, 2)}, "'Unheard' is not supported"),
    ],
)
def test_a_node_that_makes_no_sense_is_refused(nodes, operands, reason, tmp_path):
    source = save_unchecked(tmp_path, nodes, 23, **operands)
    done = cli("convert", source, tmp_path / "converted.tflite", check=False)
    assert done.returncode == 1
    assert reason in done.stderr
