"""Makes the example: draws digits, trains a small CNN on them in NumPy, and writes it as ONNX with a sample."""

import argparse
import math
from pathlib import Path

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import numpy_helper, parser
from PIL import Image, ImageDraw

Floats = NDArray[np.float32]
Labels = NDArray[np.int64]
Stroke = list[tuple[float, float]]

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
SIDE = 28
OVERSAMPLING = 4  # Pillow's lines are jagged, so they are drawn large and then shrunk
TRAINING_COUNT, HELD_OUT_COUNT = 12_000, 1_000
EPOCHS, BATCH, LEARNING_RATE, MOMENTUM = 4, 32, 0.02, 0.9
SAMPLE_DIGIT = 7

# ---- Drawing


def arc(x: float, y: float, width: float, height: float, start: float, end: float) -> Stroke:
    """Part of an ellipse with the given centre and radii. Degrees run clockwise from three o'clock."""
    return [
        (x + width * math.cos(angle), y + height * math.sin(angle)) for angle in np.radians(np.linspace(start, end, 12))
    ]


# Pen strokes within -1..1, with y pointing down. Some digits are written in two ways.
GLYPHS: list[list[list[Stroke]]] = [
    [[arc(0, 0, 0.6, 1, 0, 360)]],
    [[[(0, -1), (0, 1)]], [[(-0.4, -0.5), (0.1, -1), (0.1, 1)]]],
    [[[*arc(0, -0.5, 0.55, 0.5, 190, 390), (-0.6, 1), (0.7, 1)]]],
    [[arc(0, -0.52, 0.5, 0.48, 210, 450), arc(0, 0.48, 0.6, 0.52, -90, 150)]],
    [
        [[(0.35, 1), (0.35, -1), (-0.7, 0.35), (0.7, 0.35)]],
        [[(-0.5, -1), (-0.6, 0.2), (0.7, 0.2)], [(0.4, -0.9), (0.35, 1)]],
    ],
    [[[(0.6, -1), (-0.4, -1), *arc(0, 0.38, 0.62, 0.62, -135, 150)]]],
    [[arc(0.4, 0.4, 1, 1.4, 270, 180), arc(0, 0.45, 0.6, 0.55, 0, 360)]],
    [[[(-0.65, -1), (0.65, -1), (-0.2, 1)]], [[(-0.65, -1), (0.65, -1), (-0.2, 1)], [(-0.25, 0), (0.65, 0)]]],
    [[arc(0, -0.53, 0.48, 0.47, 0, 360), arc(0, 0.47, 0.58, 0.53, 0, 360)]],
    [
        [arc(0, -0.48, 0.55, 0.52, 0, 360), [(0.55, -0.5), (0.35, 1)]],
        [arc(0, -0.48, 0.55, 0.52, 0, 360), arc(-0.4, -0.4, 0.95, 1.4, 0, 90)],
    ],
]


def draw_digit(digit: int, random: np.random.Generator) -> Image.Image:
    """White on black, randomly slanted, stretched, bent and shifted."""
    side = SIDE * OVERSAMPLING
    picture = Image.new("L", (side, side))
    linear = np.eye(2) + random.normal(0, 0.14, (2, 2))
    waves, phases = random.normal(0, 1.5, (2, 2)), random.uniform(0, 2 * math.pi, 2)
    centre = 0.5 + random.normal(0, 0.045, 2)
    pen_width = int(random.integers(5, 14))
    for stroke in GLYPHS[digit][random.integers(len(GLYPHS[digit]))]:
        points = np.array(stroke)
        bent = points @ linear + 0.13 * np.sin(points @ waves + phases)
        pixels = side * (centre + 0.32 * bent)
        ImageDraw.Draw(picture).line(pixels.ravel().tolist(), fill=255, width=pen_width, joint="curve")
    return picture.reduce(OVERSAMPLING)


def draw_digits(count: int, random: np.random.Generator) -> tuple[list[Image.Image], Labels]:
    labels = np.arange(count, dtype=np.int64) % len(NAMES)
    return [draw_digit(int(digit), random) for digit in labels], labels


def as_batch(pictures: list[Image.Image]) -> Floats:
    """[count, 1, SIDE, SIDE] in 0..1."""
    return np.array(pictures, np.float32)[:, np.newaxis] / np.float32(255)


# ---- Training. A layer's `backward` takes the gradient of its last output and returns that of its input.


class Parameter:
    def __init__(self, value: NDArray[np.float64]) -> None:
        self.value = value.astype(np.float32)
        self.velocity = np.zeros_like(self.value)

    def descend(self, gradient: Floats, rate: float) -> None:
        self.velocity = MOMENTUM * self.velocity - rate * gradient
        self.value += self.velocity


class Convolution:
    """Unpadded. With a kernel as large as its input, it is a dense layer."""

    def __init__(self, channels: int, filters: int, kernel: int, random: np.random.Generator) -> None:
        self.kernel = (kernel, kernel)
        deviation = math.sqrt(2 / (channels * kernel * kernel))
        self.weights = Parameter(random.normal(0, deviation, (filters, channels, *self.kernel)))
        self.bias = Parameter(np.zeros(filters))

    def forward(self, x: Floats) -> Floats:
        self.input = x
        self.windows = sliding_window_view(x, self.kernel, axis=(2, 3))
        products: Floats = np.einsum("nchwij,fcij->nfhw", self.windows, self.weights.value, optimize=True)
        return products + self.bias.value.reshape(-1, 1, 1)

    def backward(self, gradient: Floats, rate: float) -> Floats:
        height, width = gradient.shape[2:]
        by_tap = np.einsum("nfhw,fcij->ijnchw", gradient, self.weights.value, optimize=True)
        input_gradient = np.zeros_like(self.input)
        for row, column in np.ndindex(self.kernel):
            input_gradient[:, :, row : row + height, column : column + width] += by_tap[row, column]
        self.weights.descend(np.einsum("nchwij,nfhw->fcij", self.windows, gradient, optimize=True), rate)
        self.bias.descend(gradient.sum(axis=(0, 2, 3)), rate)
        return input_gradient


class ReluAndPool:
    """ReLU, then the largest of each 2x2 block."""

    def forward(self, x: Floats) -> Floats:
        count, channels, height, width = self.shape = x.shape
        blocks = x.reshape(count, channels, height // 2, 2, width // 2, 2)
        largest = blocks.max(axis=(3, 5), keepdims=True)
        self.winners = (blocks == largest) & (blocks > 0)
        pooled: Floats = np.maximum(largest.squeeze((3, 5)), 0)
        return pooled

    def backward(self, gradient: Floats, rate: float) -> Floats:
        blocks: Floats = self.winners * np.expand_dims(gradient, (3, 5))
        return blocks.reshape(self.shape)


class Network:
    def __init__(self, random: np.random.Generator) -> None:
        self.first = Convolution(1, 12, 5, random)
        self.second = Convolution(12, 24, 3, random)
        self.dense = Convolution(24, len(NAMES), 5, random)
        self.layers: list[Convolution | ReluAndPool] = [
            self.first,
            ReluAndPool(),
            self.second,
            ReluAndPool(),
            self.dense,
        ]

    def probabilities(self, x: Floats) -> Floats:
        for layer in self.layers:
            x = layer.forward(x)
        powers = np.exp(x - x.max(axis=1, keepdims=True)).squeeze((2, 3))
        shares: Floats = powers / powers.sum(axis=1, keepdims=True)
        return shares

    def learn(self, x: Floats, labels: Labels, rate: float) -> None:
        """One step down the cross-entropy."""
        errors = self.probabilities(x)
        errors[np.arange(len(labels)), labels] -= 1
        gradient = np.expand_dims(errors / np.float32(len(labels)), (2, 3))
        for layer in reversed(self.layers):
            gradient = layer.backward(gradient, rate)


def train(images: Floats, labels: Labels, random: np.random.Generator) -> Network:
    network = Network(random)
    for epoch in range(EPOCHS):
        for batch in random.permutation(len(labels)).reshape(-1, BATCH):
            network.learn(images[batch], labels[batch], LEARNING_RATE / 2**epoch)
    return network


# ---- Writing

MODEL_TEXT = f"""
<ir_version: 8, opset_import: ["" : 17]>
digits (float[batch, 1, {SIDE}, {SIDE}] image) => (float[batch, {len(NAMES)}] probabilities) {{
  [conv1] strokes = Conv<kernel_shape=[5, 5]>(image, conv1_weights, conv1_bias)
  [relu1] active_strokes = Relu(strokes)
  [pool1] pooled_strokes = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(active_strokes)
  [conv2] parts = Conv<kernel_shape=[3, 3]>(pooled_strokes, conv2_weights, conv2_bias)
  [relu2] active_parts = Relu(parts)
  [pool2] pooled_parts = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(active_parts)
  [flatten] features = Flatten(pooled_parts)
  [dense] logits = Gemm<transB=1>(features, dense_weights, dense_bias)
  [softmax] probabilities = Softmax(logits)
}}
"""


def to_onnx(network: Network) -> onnx.ModelProto:
    arrays = {
        "conv1_weights": network.first.weights.value,
        "conv1_bias": network.first.bias.value,
        "conv2_weights": network.second.weights.value,
        "conv2_bias": network.second.bias.value,
        "dense_weights": network.dense.weights.value.reshape(len(NAMES), -1),
        "dense_bias": network.dense.bias.value,
    }
    model = parser.parse_model(MODEL_TEXT)
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    onnx.checker.check_model(model, full_check=True)
    return model


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("folder", nargs="?", type=Path, default=Path("examples"))
    folder = options.parse_args().folder
    random = np.random.default_rng(0)
    pictures, labels = draw_digits(TRAINING_COUNT, random)
    held_out, held_out_labels = draw_digits(HELD_OUT_COUNT, random)
    network = train(as_batch(pictures), labels, random)
    accuracy = np.mean(network.probabilities(as_batch(held_out)).argmax(axis=1) == held_out_labels)
    print(f"{accuracy:.1%} of {HELD_OUT_COUNT} held-out drawings are recognised")
    onnx.save(to_onnx(network), folder / "digits.onnx")
    held_out[SAMPLE_DIGIT].save(folder / "digit.png")
    (folder / "labels.txt").write_text("\n".join(NAMES) + "\n")


if __name__ == "__main__":
    main()
