"""Mistakes that converters are known for, each on a model small enough to work out by hand."""

import numpy as np
import pytest
from onnx_builder import OnnxModel
from support import ROUTES, convert, read_tflite, run_engine, run_owner
from tensors import Tensor, floats


def real(values, *shape):
    return np.array(values, "float32").reshape(shape or np.shape(values))


class Trap:
    """Nodes that turn the input x into the expected y. The keywords are constants."""

    def __init__(self, nodes, x, expected, opset=17, **constants):
        self.model = OnnxModel(nodes, opset=opset, x=Tensor("input", x.shape, x.dtype.name), **constants)
        self.x, self.expected = x, np.array(expected)


def resize(mode, rule, values, expected):
    nodes = f'y = Resize<mode="{mode}", coordinate_transformation_mode="{rule}">(x, , , sizes)'
    return Trap(nodes, real([[[values]]]), [[[expected]]], sizes=[1, 1, 1, len(expected)])


def average(attributes, shape, expected):
    return Trap(f"y = AveragePool<{attributes}>(x)", np.ones(shape, "float32"), [[expected]], opset=19)


def transposed_convolution(attributes, expected):
    nodes = f"y = ConvTranspose<strides=[2], pads=[1, 1]{attributes}>(x, w)"
    return Trap(nodes, real([[[1, 2, 3]]]), [[expected]], w=real([[[1, 10, 100]]]))


def softmax(call, opset, share):
    return Trap(f"y = {call}(x)", np.zeros((2, 3, 4), "float32"), np.full((2, 3, 4), share), opset)


def gru(linear_before_reset, expected):
    nodes = f"all, y = GRU<hidden_size=1, linear_before_reset={linear_before_reset}>(x, w, w, b)"
    return Trap(nodes, real([[[1]]]), [[[expected]]], w=real([[[0], [0], [0]]]), b=real([[0, 0, 0, 0, 0, 1]]))


def suppression(scores, expected):
    nodes = "y = NonMaxSuppression(boxes, x, most, overlap, least)"
    boxes = real([[[0, 0, 1, 1], [0, 0, 1, 1]]])
    return Trap(nodes, real([[scores]]), expected, boxes=boxes, most=[5], overlap=real([0.5]), least=real([0.1]))


CUBE = real(range(8000), 1, 20, 20, 20)
SQUARE = real(range(16), 1, 1, 4, 4)
ROW = real(range(6), 1, 1, 1, 6)
WINDOWS = real(range(2 * 2 * 7 * 7 * 4), 1, 2, 2, 7, 7, 4)
STRIDED = "kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]"
PADDED = "kernel_shape=[3, 3], pads=[1, 1, 1, 1]"
PEAK = real([[100] + [0] * 1023])

TRAPS = {
    "equal sizes do not tell the layout": Trap(
        "t = Conv(x, w); y = Reshape(t, s)",
        CUBE,
        2 * CUBE.reshape(1, 800, 10),
        w=real(2 * np.eye(20), 20, 20, 1, 1),
        s=[1, 800, 10],
    ),
    "a constant stays on the left": Trap(
        "t = MaxPool<kernel_shape=[1, 1]>(x); y = Sub(c, t)",
        np.ones((1, 2, 1, 3), "float32"),
        [[[[9, 9, 9]], [[19, 19, 19]]]],
        c=real([10, 20], 1, 2, 1, 1),
    ),
    "even padding is not SAME": Trap(f"y = MaxPool<{STRIDED}>(x)", SQUARE, [[[[5, 7], [13, 15]]]]),
    "MaxPool does not pad with zero": Trap(f"y = MaxPool<{STRIDED}>(x)", SQUARE * 0 - 1, [[[[-1, -1], [-1, -1]]]]),
    "ceil_mode keeps the last row": Trap(
        "y = MaxPool<kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1>(x)", real(range(6), 1, 1, 3, 2), [[[[3], [5]]]]
    ),
    "an average without the padding": average(PADDED, (1, 1, 2, 3), np.ones((2, 3))),
    "an average with the padding": average(f"{PADDED}, count_include_pad=1", (1, 1, 2, 3), [[4 / 9, 6 / 9, 4 / 9]] * 2),
    "an average that reaches past the padding": average(
        "kernel_shape=[7], strides=[3], pads=[3, 3], ceil_mode=1, count_include_pad=1",
        (1, 1, 9),
        [4 / 7, 1, 6 / 7, 3 / 6],
    ),
    "bilinear half_pixel": resize("linear", "half_pixel", [0, 10], [0, 2.5, 7.5, 10]),
    "bilinear align_corners": resize("linear", "align_corners", [0, 10], [0, 10 / 3, 20 / 3, 10]),
    "bilinear asymmetric": resize("linear", "asymmetric", [0, 10], [0, 5, 10, 10]),
    "nearest rounds halves down": resize("nearest", "half_pixel", [0, 1, 2, 3], [0, 2]),
    "nearest at an odd ratio": resize("nearest", "half_pixel", [0, 1, 2], [0, 0, 1, 2, 2]),
    "ConvTranspose crops its output": transposed_convolution("", [10, 102, 20, 203, 30]),
    "ConvTranspose grows at the end": transposed_convolution(", output_padding=[1]", [10, 102, 20, 203, 30, 300]),
    "a pixel shuffle is not DCR": Trap(
        'y = DepthToSpace<blocksize=2, mode="CRD">(x)', real(range(8), 1, 8, 1, 1), real(range(8), 1, 2, 2, 2)
    ),
    "the old Softmax flattens": softmax("Softmax<axis=1>", 11, 1 / 12),
    "the old Softmax starts at axis 1": softmax("Softmax", 11, 1 / 12),
    "the new Softmax takes one axis": softmax("Softmax<axis=1>", 13, 1 / 3),
    "the new Softmax takes the last": softmax("Softmax", 13, 1 / 4),
    "integer Div truncates": Trap("y = Div(x, c)", np.array([-3, -7, -10], "int32"), [-1, -2, -3], c=np.int32([3])),
    "Slice with a step": Trap("y = Slice(x, a, b, axis, step)", ROW, [[[[0, 2, 4]]]], a=[0], b=[6], axis=[3], step=[2]),
    "Slice back to the lowest int64": Trap(
        "y = Slice(x, a, b, axis, a)", ROW, [[[[5, 4, 3, 2, 1, 0]]]], a=[-1], b=[-(2**63)], axis=[3]
    ),
    "Gather from the end": Trap("y = Gather(c, x)", np.array([0, -1]), [10, 30], c=real([10, 20, 30])),
    "GRU that resets last": gru(1, np.tanh(0.5) / 2),
    "GRU that resets first": gru(0, np.tanh(1) / 2),
    "a constant that both scales and shifts": Trap(
        "t = Gemm(x, w, b); u = Mul(t, c); y = Add(u, c)",
        real([[1, 2]]),
        [[18, 36]],
        w=real([[1, 2], [3, 4]]),
        b=real([1, 1]),
        c=real([2, 3]),
    ),
    "a factor for each pixel is not a weight": Trap(
        "t = Conv(x, w); y = Mul(t, c)", SQUARE, 2 * SQUARE**2, w=real([[[[2]]]]), c=SQUARE
    ),
    "RMS normalisation keeps its epsilon": Trap(
        "y = RMSNormalization<epsilon=1e-5>(x, g)", PEAK, PEAK / np.sqrt(1e4 / 1024 + 1e-5), 23, g=real([1] * 1024)
    ),
    "GELU is exact": Trap("y = Gelu(x)", real([-2.7, 0.01]), [-0.00936083, 0.00503989], 20),
    "suppression does not pad": suppression([0.9, 0.8], [[0, 0, 0]]),
    "suppression may find nothing": suppression([0.05, 0.01], np.zeros((0, 3))),
    "attention windows": Trap("y = Transpose<perm=[0, 1, 3, 2, 4, 5]>(x)", WINDOWS, WINDOWS.swapaxes(2, 3)),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", TRAPS)
def test_gives_the_worked_result(name, route, tmp_path):
    trap, inputs = TRAPS[name], {"x": TRAPS[name].x}
    source = trap.model.save(tmp_path)
    if route == "run":
        result = run_engine(source, inputs)["y"]
    else:
        result = run_owner(convert(source, tmp_path / f"converted.{route}"), inputs)["y"]
    assert result.shape == trap.expected.shape
    np.testing.assert_allclose(result, trap.expected, rtol=1e-5, atol=1e-6)


def test_axes_that_move_together_are_merged(tmp_path):
    nodes = "t = Reshape(x, split); u = Transpose<perm=[0, 1, 3, 2, 4, 5]>(t); y = Reshape(u, joined)"
    model = OnnxModel(nodes, x=floats(4, 49, 384), split=[1, 2, 2, 7, 7, 384], joined=[1, 14, 14, 384])
    graph = read_tflite(convert(model.save(tmp_path), tmp_path / "converted.tflite")).subgraphs[0]
    assert max(len(tensor.shape) for tensor in graph.tensors) <= 4
