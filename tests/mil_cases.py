"""Small ML Programs, at least one for each operator. A case without a definition is judged by coremltools' values."""

import collections

import coreml_definitions
import mil_builder
import mil_definitions as define
import numpy as np
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types

Case = collections.namedtuple("Case", "operator inputs build expect ios free")
CASES = {}
rng = np.random.default_rng(5)


def reals(*shape, low=-2, high=2):
    return rng.uniform(low, high, shape).astype(np.float32)


def positives(*shape):
    return reals(*shape, low=0.5)


def integers(*shape, low=-9, high=9):
    return rng.integers(low, high, shape, np.int32)


def ints(*numbers):
    return np.array(numbers, np.int32)


def case(name, inputs, build, expect=None, ios=15, free=()):
    """The name is the operator's, and after a dash what sets the case apart."""
    assert name not in CASES
    CASES[name] = Case(name.split("-")[0], dict(zip("abcdef", inputs, strict=False)), build, expect, ios, free)


def simple(name, inputs, expect=None, ios=15, free=(), **arguments):
    """`inputs` maps the operator's parameters to arrays, which become the model's inputs."""

    def build(*values):
        return getattr(mb, name.split("-")[0])(**dict(zip(inputs, values, strict=True)), **arguments)

    case(name, list(inputs.values()), build, expect, ios, free)


def of_x(name, x, expect=None, **arguments):
    simple(name, {"x": x}, expect, **arguments)


# ---- On each element

ROUNDINGS = ["ceil", "floor", "round", "sign"]
for name in ["abs", "atan", "cos", "cosh", "erf", "exp", "exp2", "sin", "sinh", "square", "tanh", *ROUNDINGS]:
    of_x(name, reals(2, 5))
for name in ["relu", "relu6", "sigmoid", "softplus", "softsign"]:
    of_x(name, reals(2, 5) * 4)
for name in ["acos", "asin", "atanh", "tan"]:
    of_x(name, reals(2, 5) / 2.1)
of_x("silu", reals(2, 5), lambda x: x * define.sigmoid(x))
of_x("sqrt", positives(7))
for name in ["log", "rsqrt", "inverse"]:
    of_x(name, positives(7))
    of_x(f"{name}-epsilon", positives(7), epsilon=0.25)
for name in ["add", "sub", "mul", "real_div", "floor_div", "mod", "pow", "maximum", "minimum"]:
    simple(name, {"x": positives(2, 1, 3) if name == "pow" else reals(2, 1, 3) * 3, "y": positives(4, 1)})
COMPARISONS = ["equal", "not_equal", "greater", "greater_equal", "less", "less_equal"]
for name in ["add", "floor_div", "mod", "maximum", *COMPARISONS]:
    simple(f"{name}-integers", {"x": integers(8, 3, low=-4, high=4), "y": ints(2, -3, 1)})
for name in ["logical_and", "logical_or", "logical_xor"]:
    case(
        name,
        [reals(9), reals(9)],
        lambda a, b, name=name: getattr(mb, name)(x=mb.less(x=a, y=0.0), y=mb.less(x=b, y=0.0)),
    )
case("logical_not", [reals(9)], lambda a: mb.logical_not(x=mb.less(x=a, y=0.0)))
case("select", [reals(2, 3), reals(2, 3)], lambda a, b: mb.select(cond=mb.less(x=a, y=0.0), a=b, b=np.float32([7])))
for dtype in ["int32", "bool", "fp16"]:
    of_x(f"cast-{dtype}", np.float32([0, -1.7, 2.5, 0.3]), dtype=dtype, ios=16)
of_x("cast-uint8", ints(0, 300, -2, 17), dtype="uint8", ios=17)
of_x("cast-int8", ints(0, 200, -129, 17), dtype="int8", ios=17)
for name in ["clip", "clamped_relu", "linear_activation", "scaled_tanh", "sigmoid_hard"]:
    of_x(name, reals(3, 5), alpha=0.4, beta=0.9)
for name in ["threshold", "elu", "leaky_relu", "thresholded_relu"]:
    of_x(name, reals(3, 5), alpha=0.4)
of_x("leaky_relu-mixed", reals(9).astype(np.float16), alpha=0.25, ios=17)
for mode in ["EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION"]:
    of_x(f"gelu-{mode}", reals(3, 5), mode=mode)
of_x("prelu", reals(2, 3, 2, 3), alpha=reals(3))
of_x("softplus_parametric", reals(2, 3, 2, 3), alpha=reals(3), beta=reals(3))
of_x("softmax", reals(2, 3, 4), axis=1)

# ---- Reductions and ranking

for name in ["l1_norm", "l2_norm", "log_sum", "log_sum_exp", "max", "mean", "min", "prod", "sum", "sum_square"]:
    of_x(f"reduce_{name}", positives(2, 3, 4), axes=[0, -1], keep_dims=name.startswith("l"))
of_x("reduce_sum-all", integers(2, 3))
of_x("reduce_log_sum_exp-large", reals(2, 5) + 200, lambda x: np.log(np.exp(x.astype(float)).sum(1)), axes=[1])
of_x("reduce_argmax", reals(2, 5, 3), axis=1)
of_x("reduce_argmin", reals(2, 5, 3), keep_dims=True, output_dtype="uint16", ios=17)
of_x("cumsum", reals(2, 5), axis=1, reverse=True)
of_x("cumsum-exclusive", integers(4, 2), lambda x: np.cumsum(x, 0) - x, exclusive=True)
of_x("argsort", reals(3, 6), axis=0)
of_x("argsort-free", reals(3, 6), ascending=True, free=[1])
of_x("topk", reals(3, 6), k=2, ascending=True)
of_x("topk-values", reals(5, 2), k=3, axis=0, return_indices=False, ios=16)
of_x("topk-uint16", reals(5), k=3, output_indices_dtype="uint16", ios=17)
of_x("non_zero", integers(3, 4, low=0, high=2))

BOXES, SCORES = np.concatenate([reals(2, 12, 2), positives(2, 12, 2) * 2], -1), reals(2, 12, 3, low=0, high=1)
for per_class in [False, True]:
    simple(
        f"non_maximum_suppression-{per_class}",
        {"boxes": BOXES, "scores": SCORES},
        lambda b, s, per_class=per_class: define.suppress(b, s, 0.2, 0.7, 6, per_class),
        iou_threshold=0.2,
        score_threshold=0.7,
        max_boxes=6,
        per_class_suppression=per_class,
    )


def suppress_with_boxes_last(boxes, scores):
    boxes, scores, indices, _ = define.suppress(boxes.swapaxes(1, 2), scores.swapaxes(1, 2), 0.1, 0, 9, False)
    return [boxes.swapaxes(1, 2), scores.swapaxes(1, 2), indices]


simple(
    "non_maximum_suppression-17",
    {"boxes": BOXES.swapaxes(1, 2).copy(), "scores": SCORES.swapaxes(1, 2).copy()},
    suppress_with_boxes_last,
    iou_threshold=0.1,
    max_boxes=9,
    ios=17,
)

# ---- Tensors

of_x("identity", reals(3))
of_x("shape", reals(2, 3, 4), free=[1])
case("const", [reals(3, 4)], lambda a: mb.add(x=a, y=np.arange(12, dtype=np.float32).reshape(3, 4)))
case("fill", [reals(2, 3)], lambda a: mb.fill(shape=mb.shape(x=a), value=1.5), free=[0])
simple("fill_like", {"ref_tensor": reals(2, 3)}, value=7, free=[0], ios=16)
case("range_1d", [ints(11)], lambda a: mb.range_1d(start=2, end=mb.squeeze(x=a), step=3), lambda a: np.arange(2, 11, 3))
of_x("tile", reals(2, 3), reps=[2, 3])
of_x("band_part", reals(2, 4, 5), lower=1, upper=-1)
of_x("band_part-free", reals(4, 5), lower=0, upper=2, free=[0, 1])
of_x("reshape", reals(2, 3, 4), shape=[0, -1, 2])
of_x("reshape-from-the-right", reals(2, 6), shape=[1, 0, -1, 0], ios=17)
case("reshape-computed", [reals(2, 6), ints(3, 4)], lambda a, b: mb.reshape(x=a, shape=b))
case(
    "reshape_like",
    [reals(6, 4), reals(2, 3, 9), reals(5, 2, 2)],
    lambda a, b, c: mb.reshape_like(x=a, ref_tensors=[b, c], begins=[0, 1], ends=[2, 0], end_masks=[False, True]),
    lambda a, b, c: a.reshape(2, 3, 2, 2),
    ios=16,
)
of_x("flatten2d", reals(2, 3, 4), axis=-1)
of_x("expand_dims", reals(2, 3), axes=[0, -1])
of_x("squeeze", reals(1, 3, 1), axes=[-1])
of_x("squeeze-all", reals(1, 3, 1))
of_x("squeeze-only-ones", reals(2, 1, 1), lambda x: x[:, 0], axes=[0, 1])
of_x("squeeze-free", reals(1, 2, 1, 3), lambda x: x[:, :, 0], free=[0, 1])
of_x("transpose", reals(2, 3, 4), perm=[-1, 0, 1])
of_x("reverse", reals(2, 3, 4), axes=[0, -1])
of_x("reverse-all", reals(2, 3), free=[1])
simple("reverse_sequence", {"x": reals(3, 4, 2), "lengths": ints(4, 0, 3)}, define.reverse_sequence, seq_axis=1)
of_x("sliding_windows", reals(2, 7), lambda x: np.stack([x[:, :3], x[:, 2:5], x[:, 4:]], 1), axis=1, size=3, stride=2)
case("stack", [reals(2, 3), reals(2, 3)], lambda a, b: mb.stack(values=[a, b], axis=-1))
case("concat", [reals(2, 3), reals(2, 1)], lambda a, b: mb.concat(values=[a, b], axis=-1), free=[0])
case(
    "concat-interleaved",
    [reals(3, 2), reals(3, 2)],
    lambda a, b: mb.concat(values=[a, b], axis=0, interleave=True),
    lambda a, b: np.stack([a, b], 1).reshape(6, 2),
)
case("concat-scalars", [reals(3)], lambda a: mb.concat(values=[mb.reduce_max(x=a), np.float32(2)], axis=0))
of_x("split", reals(2, 6), num_splits=3, axis=1)
of_x("split-sizes", reals(6, 2), split_sizes=[1, 5], axis=0)
for mode in ["constant", "reflect", "replicate"]:
    of_x(f"pad-{mode}", reals(2, 3, 4), pad=[1, 2, 0, 3], mode=mode, constant_val=1.5)
simple("pad-computed", {"x": reals(2, 3), "pad": ints(1, 0, 2, 1)})

# ---- Slices and indices

of_x("slice_by_index", reals(4, 5, 6), begin=[1, 4, 0], end=[3, 0, -1], stride=[1, -2, 2])
of_x(
    "slice_by_index-masks",
    reals(4, 5, 6),
    begin=[-1, 2, 3],
    end=[0, 1, 5],
    stride=[1, -1, 1],
    begin_mask=[False, False, True],
    end_mask=[False, True, False],
    squeeze_mask=[True, False, False],
    free=[1],
)
simple(
    "slice_by_index-computed", {"x": reals(4, 5), "begin": ints(-1, 1), "end": ints(0, 4)}, squeeze_mask=[True, False]
)
of_x("slice_by_size", reals(4, 5), begin=[-3, 1], size=[2, -1])
simple("slice_by_size-computed", {"x": reals(4, 5), "begin": ints(1, 2)}, size=[3, 2])
simple(
    "slice_update",
    {"x": reals(4, 5, 2), "update": reals(2, 2)},
    begin=[2, 4, 0],
    end=[0, 0, 2],
    stride=[1, -2, 1],
    squeeze_mask=[True, False, False],
    ios=18,
)
simple(
    "slice_update-computed",
    {"x": reals(2, 6, 3), "update": reals(2, 2, 3), "begin": ints(0, 3, 0), "end": ints(2, 5, 3)},
    ios=18,
)
simple("gather", {"x": reals(3, 5, 2), "indices": integers(2, 2, low=-5, high=5)}, axis=1)
simple("gather-batches", {"x": reals(2, 3, 5), "indices": integers(2, 4, low=0, high=5)}, axis=2, batch_dims=1, ios=17)
simple("gather_along_axis", {"x": reals(3, 5), "indices": integers(3, 2, low=-5, high=5)}, axis=-1)
simple("gather_nd", {"x": reals(3, 4, 2), "indices": integers(5, 2, low=0, high=3)}, lambda x, i: x[i[:, 0], i[:, 1]])
simple(
    "gather_nd-batches",
    {"x": reals(2, 4, 3), "indices": integers(2, 1, low=0, high=4)},
    lambda x, i: x[[0, 1], i[:, 0]],
    batch_dims=1,
    ios=16,
)
for mode in ["update", *define.COMBINERS]:
    simple(
        f"scatter-{mode}",
        {"data": reals(2, 5), "indices": ints(3, 0, 1 if mode == "update" else 3), "updates": positives(2, 3)},
        lambda d, i, u, mode=mode: define.scatter(d, (slice(None), i), u, mode),
        axis=1,
        mode=mode,
    )
simple(
    "scatter_along_axis",
    {"data": reals(3, 2), "indices": ints([2, 0], [2, -2]), "updates": reals(2, 2)},
    lambda d, i, u: define.scatter(d, (i, [0, 1]), u, "add"),
)
simple(
    "scatter_nd",
    {"data": integers(3, 2, 2), "indices": ints([2, 0], [0, 1]), "updates": integers(2, 2)},
    lambda d, i, u: define.scatter(d, tuple(i.T), u, "max"),
    mode="max",
    ios=17,
)
simple(
    "one_hot",
    {"indices": ints([0, 3], [2, 7])},
    lambda i: np.where(i[:, None] == np.arange(4)[:, None], 2.5, -1),
    one_hot_vector_size=4,
    axis=1,
    on_value=2.5,
    off_value=-1.0,
)

# ---- Layers

FILTER, BIAS = reals(6, 2, 3, 2), reals(6)
NONE = [(0, 0)] * 2
of_x("conv", reals(1, 2, 5, 6), lambda x: define.conv(x, FILTER, BIAS, [1, 1], NONE), weight=FILTER, bias=BIAS)
of_x(
    "conv-custom",
    reals(2, 4, 7, 6),
    lambda x: define.conv(x, FILTER, 0, [2, 1], [(1, 0), (2, 3)], [1, 2], 2),
    weight=FILTER,
    strides=[2, 1],
    pad_type="custom",
    pad=[1, 0, 2, 3],
    dilations=[1, 2],
    groups=2,
)
for pad_type in ["same", "same_lower"]:
    of_x(
        f"conv-{pad_type}",
        reals(1, 2, 6, 5),
        lambda x, lower=pad_type != "same": define.conv(
            x, FILTER, 0, [2, 2], define.same_margins((6, 5), (3, 2), (2, 2), lower)
        ),
        weight=FILTER,
        strides=[2, 2],
        pad_type=pad_type,
        free=[2, 3],
        ios=16,
    )
simple("conv-1d", {"x": reals(1, 2, 7), "weight": reals(3, 2, 3)}, lambda x, w: define.conv(x, w, 0, [1], NONE[:1]))
SOLID = reals(2, 2, 2, 2, 3)
of_x("conv-3d", reals(1, 2, 3, 4, 4), lambda x: define.conv(x, SOLID, 0, [1] * 3, [(0, 0)] * 3), weight=SOLID)
HALVES = FILTER.astype(np.float16)
of_x("conv-mixed", reals(1, 2, 4, 4), lambda x: define.conv(x, HALVES, 0, [1, 1], NONE), weight=HALVES, ios=17)
for name, cuts, arguments in [
    ("valid", NONE, {}),
    ("same", [(0, 1), (0, 0)], {"pad_type": "same"}),
    ("shaped", [(1, 1), (0, 1)], {"pad_type": "same", "output_shape": [1, 2, 5, 7]}),
    ("grown", [(0, -1), (0, -1)], {"output_shape": [1, 2, 8, 9]}),
    ("custom", [(1, 0), (1, 2)], {"pad_type": "custom", "pad": [1, 0, 1, 2]}),
]:
    of_x(
        f"conv_transpose-{name}",
        reals(1, 6, 3, 4),
        lambda x, cuts=cuts: define.conv_transpose(x, FILTER, [2, 2], cuts) + BIAS[:2, None, None],
        weight=FILTER,
        bias=BIAS[:2],
        strides=[2, 2],
        **arguments,
    )
of_x(
    "conv_transpose-groups",
    reals(1, 6, 3, 2),
    lambda x: define.conv_transpose(x, FILTER, [1, 1], NONE, [2, 3], 3),
    weight=FILTER,
    dilations=[2, 3],
    groups=3,
)

SPREAD = reals(4, 3, 2, 3, 2)
for groups in [1, 2]:
    of_x(
        f"conv_transpose-3d-{groups}",
        reals(1, 4, 2, 3, 2),
        lambda x, groups=groups: coreml_definitions.deconvolve(x, SPREAD, (1, 2, 2), [(0, 0), (1, 0), (0, 1)], groups),
        weight=SPREAD,
        strides=[1, 2, 2],
        pad_type="custom",
        pad=[0, 0, 1, 0, 0, 1],
        groups=groups,
    )

POOLS = {
    "max_pool": (np.nanmax, {}),
    "avg_pool": (np.nanmean, {"exclude_padding_from_average": True}),
    "l2_pool": (lambda taps, axis: np.sqrt(np.nansum(taps**2, axis)), {}),
}
for name, (reduction, settings) in POOLS.items():
    for form, margins, arguments in [
        ("same", [(0, 1), (1, 1)], {"pad_type": "same"}),
        ("ceil", [(1, 2), (0, 0)], {"pad_type": "custom", "pad": [1, 1, 0, 0], "ceil_mode": True}),
    ]:
        of_x(
            f"{name}-{form}",
            reals(1, 2, 6, 5),
            lambda x, reduction=reduction, margins=margins: define.pool(reduction, x, [3, 3], [2, 2], margins, np.nan),
            kernel_sizes=[3, 3],
            strides=[2, 2],
            **arguments,
            **settings,
        )
of_x(
    "avg_pool-counting",
    reals(1, 2, 5),
    lambda x: define.pool(np.mean, x, [3], [1], [(2, 1)], 0),
    kernel_sizes=[3],
    pad_type="custom",
    pad=[2, 1],
)
of_x(
    "max_pool-3d",
    reals(1, 1, 3, 4, 3),
    lambda x: define.pool(np.max, x, [2] * 3, [1] * 3, [(0, 0)] * 3, 0),
    kernel_sizes=[2] * 3,
    pad_type="valid",
)

of_x("linear", reals(2, 3, 4), weight=reals(5, 4), bias=reals(5))
of_x("linear-vector", reals(4), weight=reals(5, 4))
simple("matmul", {"x": reals(2, 1, 4, 3), "y": reals(3, 5, 4)}, transpose_x=True, transpose_y=True)
simple("matmul-vector", {"x": reals(4), "y": reals(2, 4, 3)})
case(
    "einsum", [reals(2, 3, 1, 4), reals(2, 4, 5, 2)], lambda a, b: mb.einsum(values=(a, b), equation="nchw,nwhu->nchu")
)
HEADS = {"query": reals(2, 2, 3, 4), "key": reals(2, 2, 5, 4), "value": reals(2, 2, 5, 3)}
simple("scaled_dot_product_attention", HEADS | {"attn_mask": reals(3, 5)}, ios=18)
simple("scaled_dot_product_attention-flags", HEADS, attn_mask=np.tri(3, 5, dtype=bool), ios=18)

MEAN, VARIANCE, GAMMA, BETA = reals(3), positives(3), reals(3), reals(3)
of_x(
    "batch_norm",
    reals(2, 3, 4),
    lambda x: ((x.swapaxes(1, 2) - MEAN) / np.sqrt(VARIANCE + 0.1) * GAMMA + BETA).swapaxes(1, 2),
    mean=MEAN,
    variance=VARIANCE,
    gamma=GAMMA,
    beta=BETA,
    epsilon=0.1,
)
of_x(
    "instance_norm",
    reals(2, 3, 4, 2),
    lambda x: define.normalized(x, (2, 3)) * GAMMA[:, None, None] + BETA[:, None, None],
    gamma=GAMMA,
    beta=BETA,
)
of_x("instance_norm-1d", reals(2, 3, 4), lambda x: define.normalized(x, 2) * GAMMA[:, None], gamma=GAMMA)
of_x("layer_norm", reals(2, 3, 4), axes=[-1], gamma=reals(4), beta=reals(4), epsilon=0.01)
of_x("layer_norm-apart", reals(2, 3, 4, 5), axes=[1, 3], gamma=reals(3, 5), beta=reals(3, 5))
of_x("l2_norm", reals(2, 3, 2, 2), epsilon=0.5)
for size in [3, 4]:
    of_x(
        f"local_response_norm-{size}",
        reals(1, 6, 2, 2),
        lambda x, size=size: define.response_norm(x, size, 0.5, 0.75, 2),
        size=size,
        alpha=0.5,
        k=2.0,
    )

SEQUENCE = {"x": reals(4, 2, 3), "initial_h": reals(2, 5)}
WITH_CELL = SEQUENCE | {"initial_c": reals(2, 5)}
LSTM = {"weight_ih": reals(20, 3), "weight_hh": reals(20, 5) / 2, "bias": reals(20), "peephole": reals(15)}
BACK = {f"{name}_back": reals(*weight.shape) / 2 for name, weight in LSTM.items()}
GRU = {"weight_ih": reals(15, 3), "weight_hh": reals(15, 5) / 2, "bias": reals(15)}
RNN = {"weight_ih": reals(5, 3), "weight_hh": reals(5, 5) / 2, "bias": reals(5)}


def last_only(results):
    return [results[1][None], *results[1:]]


simple(
    "lstm", WITH_CELL, lambda *given: define.lstm(*given, *LSTM.values(), 0.8), output_sequence=True, clip=0.8, **LSTM
)
simple(
    "lstm-reverse",
    WITH_CELL,
    lambda x, *states: define.lstm(
        x[::-1],
        *states,
        *LSTM.values(),
        gate=lambda x: np.clip(0.2 * x + 0.5, 0, 1),
        cell=lambda x: x,
        last=define.sigmoid,
    ),
    direction="reverse",
    output_sequence=True,
    recurrent_activation="hard_sigmoid",
    cell_activation="linear",
    activation="sigmoid",
    **LSTM,
)
for whole in [True, False]:
    simple(
        f"lstm-bidirectional-{whole}",
        {"x": reals(4, 2, 3), "initial_h": reals(2, 10), "initial_c": reals(2, 10)},
        lambda *given, choose=list if whole else last_only: choose(
            define.bidirectional_lstm(*given, LSTM.values(), BACK.values())
        ),
        direction="bidirectional",
        output_sequence=whole,
        **LSTM,
        **BACK,
    )
simple("gru", SEQUENCE, lambda *given: define.gru(*given, *GRU.values()), output_sequence=True, **GRU)
simple(
    "gru-reverse", SEQUENCE, lambda x, h: last_only(define.gru(x[::-1], h, *GRU.values())), direction="reverse", **GRU
)
simple(
    "gru-reset-after",
    SEQUENCE,
    lambda *given: define.gru(*given, *GRU.values(), -GRU["bias"] / 2),
    output_sequence=True,
    reset_after=True,
    input_bias=-GRU["bias"] / 2,
    ios=18,
    **GRU,
)
simple("rnn", SEQUENCE, lambda *given: define.rnn(*given, *RNN.values(), np.tanh), output_sequence=True, **RNN)
simple(
    "rnn-relu",
    SEQUENCE,
    lambda *given: last_only(define.rnn(*given, *RNN.values(), lambda x: x.clip(0))),
    activation="relu",
    **RNN,
)

# ---- Images

IMAGE = reals(2, 2, 4, 5)
for mode in ["STRICT_ALIGN_CORNERS", "ALIGN_CORNERS", "DEFAULT", "OFFSET_CORNERS", "UNALIGN_CORNERS"]:
    of_x(
        f"resize_bilinear-{mode}",
        IMAGE,
        lambda x, mode=mode: define.resize_bilinear(x, 1, 8, mode),
        target_size_height=1,
        target_size_width=8,
        sampling_mode=mode,
    )
for name, mode, arguments in [
    ("corners", "STRICT_ALIGN_CORNERS", {}),
    ("centres", "UNALIGN_CORNERS", {"align_corners": False}),
    ("edges", "DEFAULT", {"align_corners": False, "half_pixel_centers": False, "ios": 16}),
]:
    of_x(
        f"upsample_bilinear-{name}",
        IMAGE,
        lambda x, mode=mode: define.resize_bilinear(x, 8, 15, mode),
        scale_factor_height=2,
        scale_factor_width=3,
        free=[2, 3],
        **arguments,
    )
of_x(
    "upsample_bilinear-fraction",
    IMAGE,
    lambda x: define.resize_bilinear(x, 6, 3, "UNALIGN_CORNERS"),
    scale_factor_height=1.6,
    scale_factor_width=0.7,
    align_corners=False,
)
of_x(
    "upsample_nearest_neighbor",
    IMAGE,
    lambda x: x.repeat(2, 2).repeat(3, 3),
    scale_factor_height=2,
    scale_factor_width=3,
    free=[2],
)
of_x(
    "upsample_nearest_neighbor-fraction",
    IMAGE,
    lambda x: define.resize_nearest(x, 6, 7, 0),
    scale_factor_height=1.5,
    scale_factor_width=1.5,
)
of_x(
    "resize_nearest_neighbor",
    IMAGE,
    lambda x: define.resize_nearest(x, 7, 3, 0.5),
    target_size_height=7,
    target_size_width=3,
)
simple(
    "resize",
    {"x": IMAGE, "shape": ints(9, 0, 7)},
    lambda x, _: define.resize_bilinear(x, 4, 7, "DEFAULT"),
    resized_dims=np.uint32(2),
    ios=17,
)
of_x(
    "resize-nearest",
    IMAGE,
    lambda x: define.resize_nearest(x, 4, 3, 0.5),
    shape=[3],
    resized_dims=np.uint32(1),
    interpolation_mode="NEAREST_NEIGHBOR",
    ios=17,
)
of_x("crop", IMAGE, lambda x: x[..., 1:, 2:-1], crop_height=[1, 0], crop_width=[2, 1])

REGIONS = np.float32([[0.5, 1, 2.5, 3.2], [1, 0, 3, 2]])
simple(
    "crop_resize",
    {"x": IMAGE, "roi": REGIONS.reshape(2, 1, 4, 1, 1)},
    lambda x, _: np.stack([define.crop(x, box, 2, 3, "ALIGN_CORNERS") for box in REGIONS]),
    target_height=2,
    target_width=3,
    sampling_mode="ALIGN_CORNERS",
)
simple(  # the numbers of Apple's own test
    "crop_resize-outside",
    {
        "x": np.arange(1, 17, dtype=np.float32).reshape(1, 1, 4, 4),
        "roi": np.float32([[0, 0.1, 0.3, 1.3, 1], [0, 0.5, 1.8, 1, 0.3]]).reshape(2, 1, 5, 1, 1),
    },
    lambda *_: np.reshape([3.1, 5.2, 10, 10, 10, 7.9, 10, 13.9], (2, 1, 1, 2, 2)),
    target_height=2,
    target_width=2,
    normalized_coordinates=True,
    sampling_mode="ALIGN_CORNERS",
    pad_value=10.0,
    ios=16,
)
simple(
    "crop_resize-17",
    {"x": IMAGE, "boxes": REGIONS[:, [1, 0, 3, 2]] * 2, "box_indices": ints(1, 0)},
    lambda x, *_: np.stack([define.crop(x[1 - i], box, 2, 2, "OFFSET_CORNERS") for i, box in enumerate(REGIONS)]),
    target_height=2,
    target_width=2,
    spatial_scale=0.5,
    box_coordinate_mode="CORNERS_WIDTH_FIRST",
    sampling_mode="OFFSET_CORNERS",
    ios=17,
)

for padding, numpy_padding, sampling, coordinates, corners, to_pixels in [
    ("constant", "constant", "bilinear", "unnormalized", True, lambda p: p),
    ("border", "edge", "nearest", "normalized_zero_to_one", True, lambda p: p * [4, 3]),
    ("reflection", "reflect", "bilinear", "normalized_minus_one_to_one", True, lambda p: (p + 1) / 2 * [4, 3]),
    ("symmetric", "symmetric", "bilinear", "normalized_minus_one_to_one", False, lambda p: (p + 1) / 2 * [5, 4] - 0.5),
]:
    simple(
        f"resample-{padding}",
        {"x": IMAGE, "coordinates": reals(2, 3, 2, 2)},
        lambda x, p, f=to_pixels, mode=numpy_padding, near=sampling == "nearest": define.resample(
            x, f(p), mode, 1.5, near
        ),
        sampling_mode=sampling,
        padding_mode=padding,
        padding_value=1.5,
        coordinates_mode=coordinates,
        align_corners=corners,
    )
simple(
    "affine",
    {"x": IMAGE, "transform_matrix": reals(1, 6) / 2},
    lambda x, m: define.affine(x, m, 3, 4),
    output_height=3,
    output_width=4,
    sampling_mode="bilinear",
    padding_mode="constant",
    padding_value=0.0,
    coordinates_mode="normalized_minus_one_to_one",
    align_corners=True,
)
of_x("depth_to_space", reals(1, 8, 2, 3), lambda x: define.depth_to_space(x, 2, False), block_size=2)
of_x("pixel_shuffle", reals(1, 8, 2, 3), lambda x: define.depth_to_space(x, 2, True), upscale_factor=2)
of_x("space_to_depth", reals(1, 2, 4, 6), lambda x: define.space_to_depth(x, 2, False), block_size=2)
of_x(
    "pixel_unshuffle",
    reals(1, 2, 4, 6),
    lambda x: define.space_to_depth(x, 2, True),
    downscale_factor=np.uint32(2),
    ios=16,
)
MARGINS = [[1, 1], [0, 1]]
of_x("space_to_batch", IMAGE, lambda x: define.space_to_batch(x, [2, 3], MARGINS), block_shape=[2, 3], paddings=MARGINS)
of_x(
    "batch_to_space",
    reals(12, 2, 2, 2),
    lambda x: define.batch_to_space(x, [2, 3], MARGINS),
    block_shape=[2, 3],
    crops=MARGINS,
)

# ---- Control flow and lists


def branch(a, b):
    is_positive = mb.greater(x=mb.reduce_sum(x=a), y=0.0)
    return mb.cond(
        pred=is_positive, _true_fn=lambda: (mb.mul(x=a, y=b), mb.abs(x=b)), _false_fn=lambda: (mb.exp(x=b), mb.abs(x=a))
    )


case("cond-true", [positives(3), reals(3)], branch, lambda a, b: [a * b, abs(b)])
case("cond-false", [-positives(3), reals(3)], branch, lambda a, b: [np.exp(b), abs(a)])


def repeat(count, variables, step):
    """Calls step(turn, *variables) `count` times."""
    return mb.while_loop(
        _cond=lambda turn, *_: mb.less(x=turn, y=count),
        _body=lambda turn, *rest: (mb.add(x=turn, y=1), *step(turn, *rest)),
        loop_vars=(mb.const(val=0), *variables),
    )[1:]


case(
    "while_loop",
    [reals(2, 3), reals(3), ints(4)],
    lambda a, b, c: repeat(mb.squeeze(x=c), [a], lambda _, x: [mb.mul(x=x, y=b)]),
    lambda a, b, _: a * b**4,
)
case(
    "while_loop-nested",
    [reals(3), reals(3)],
    lambda a, b: repeat(2, [a], lambda _, x: repeat(3, [x], lambda _, y: [mb.add(x=y, y=b)])),
    lambda a, b: a + 6 * b,
)


def running_sums(a):
    """With a free size, in a list that grows."""
    rows = mb.list_scatter(ls=mb.make_list(elem_shape=[str(a.shape[1])]), indices=[2, 1, 0], value=a)

    def step(turn, total, sums):
        total = mb.add(x=total, y=mb.list_read(ls=rows, index=turn))
        return total, mb.list_write(ls=sums, index=turn, value=total)

    _, sums = repeat(3, [mb.reduce_max(x=a, axes=[0]), mb.make_list(elem_shape=[str(a.shape[1])])], step)
    return mb.list_gather(ls=sums, indices=[0, 2]), mb.list_length(ls=sums)


case("make_list", [reals(3, 4)], running_sums, lambda a: [(a[::-1].cumsum(0) + a.max(0))[[0, 2]], 3], free=[1])


def fixed_list(a, b):
    items = mb.make_list(init_length=3, dynamic_length=False, elem_shape=[2], dtype="int32")
    items = mb.list_write(
        ls=mb.list_scatter(ls=items, indices=[0, 2], value=a), index=mb.squeeze(x=b), value=ints(5, 6)
    )
    return mb.list_gather(ls=items, indices=[0, 1, 2])


case("list_write", [integers(2, 2), ints(1)], fixed_list, lambda a, _: np.insert(a, 1, [5, 6], 0))

# ---- Quantisation and compressed constants


def codes(dtype, *shape):
    """Of one of MIL's integer types."""
    limits = types.type_mapping.builtin_to_range(dtype)
    return rng.integers(limits.low, limits.high + 1, shape).astype(types.nptype_from_builtin(dtype))


def weight(name, ios, **arguments):
    operator = getattr(mb, name.split("-")[0])

    def expect(a):
        return a * inferred_weight(lambda: operator(**arguments), ios)

    case(
        name, [np.float32([1.5])], lambda a: mb.mul(x=a, y=mb.cast(x=operator(**arguments), dtype="fp32")), expect, ios
    )


def inferred_weight(build, ios):
    return mil_builder.inferred_values(build, {}, ios)[0].astype(np.float32)


def packed(numbers, bits):
    return np.packbits(np.unpackbits(numbers.reshape(-1, 1), axis=1, count=bits, bitorder="little"), bitorder="little")


simple("quantize", {"input": reals(3, 4) * 9}, scale=0.1, zero_point=np.uint8(100), output_dtype="uint8", ios=17)
case(
    "dequantize",
    [reals(3, 4)],
    lambda a: mb.dequantize(
        input=mb.quantize(input=a, scale=[0.1, 0.02, 0.01], axis=0, output_dtype="int8"),
        scale=[0.5, 1.0, 2.0, 3.0],
        zero_point=np.int8([1, 2, -3, 0]),
        axis=-1,
    ),
    ios=17,
)
MASK = (reals(8, 12) > 1).astype(types.np_uint1_dtype)
SHAPE, KEPT = np.uint32([8, 12]), int(MASK.sum())
weight(
    "constexpr_affine_dequantize",
    16,
    quantized_data=codes(types.int8, 8, 12),
    zero_point=np.int8(3),
    scale=positives(12),
    axis=1,
)
weight(
    "constexpr_affine_dequantize-negative",
    16,
    quantized_data=codes(types.uint8, 8, 12),
    zero_point=reals(8),
    scale=reals(8),
    axis=0,
)
weight("constexpr_cast", 16, source_val=reals(8, 12).astype(np.float16), output_dtype="fp32")
weight("constexpr_cast-18", 18, source_val=reals(8, 12).astype(np.float16), output_dtype="fp32")
for bits in [1, 2, 4, 6, 8]:
    numbers = rng.integers(0, 2**bits, 96, np.uint8)
    weight(f"constexpr_lut_to_dense-{bits}", 16, indices=packed(numbers, bits), lut=reals(2**bits), shape=SHAPE)
weight("constexpr_lut_to_dense-groups", 18, indices=codes(types.uint3, 8, 12), lut=reals(4, 1, 8, 1))
weight("constexpr_lut_to_dense-columns", 18, indices=codes(types.uint4, 8, 12), lut=reals(1, 3, 16, 1))
weight("constexpr_lut_to_dense-vectors", 18, indices=codes(types.uint2, 4, 12), lut=reals(2, 1, 4, 3), vector_axis=0)
weight("constexpr_sparse_to_dense", 16, nonzero_data=reals(KEPT), mask=packed(MASK, 1), shape=SHAPE)
weight("constexpr_sparse_to_dense-18", 18, nonzero_data=reals(KEPT), mask=MASK)
weight(
    "constexpr_blockwise_shift_scale",
    18,
    data=codes(types.int4, 8, 12),
    scale=reals(8, 3),
    offset=codes(types.int4, 8, 3),
)
weight(
    "constexpr_blockwise_shift_scale-tiles", 18, data=codes(types.uint8, 8, 12), scale=reals(2, 3), offset=reals(2, 3)
)
weight("constexpr_blockwise_shift_scale-rows", 18, data=codes(types.uint4, 8, 12), scale=positives(8, 1))
weight("constexpr_blockwise_shift_scale-floats", 18, data=reals(8, 12), scale=reals(4, 3))


def sparse_weight(name, **arguments):
    def build():
        mask, kept = getattr(mb, name.split("-")[0])(**arguments)
        return mb.constexpr_sparse_to_dense(nonzero_data=kept, mask=mask)

    case(name, [np.float32([1.5])], lambda a: mb.mul(x=a, y=build()), lambda a: a * inferred_weight(build, 18), 18)


sparse_weight(
    "constexpr_lut_to_sparse", indices_mask=MASK, indices_nonzero_data=codes(types.uint2, KEPT), lut=reals(2, 1, 4, 1)
)
sparse_weight(
    "constexpr_lut_to_sparse-vectors",
    indices_mask=MASK,
    indices_nonzero_data=codes(types.uint2, KEPT),
    lut=reals(1, 1, 4, 2),
    vector_axis=1,
)
sparse_weight(
    "constexpr_sparse_blockwise_shift_scale", data_mask=MASK, nonzero_data=codes(types.int4, KEPT), scale=reals(8, 2)
)
