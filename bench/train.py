"""Times an epoch of an MNIST network beside Keras, on the same data and cores."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import keras
import nnferry
import numpy as np
from coremltools.models.neural_network import AdamParams

from bench import measure

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
import training_models

BATCH_SIZE = 128


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=40, help="in an epoch")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    images, classes = training_models.digits()
    rows = np.arange(arguments.batches * BATCH_SIZE) % len(images)
    images, classes = images[rows], classes[rows]

    network = training_models.keras_cnn(**training_models.MNIST_CNN)
    builder = training_models.cnn_builder(network)
    layers = [layer.name for layer in network.layers if layer.weights]
    network.compile(keras.optimizers.Adam(1e-3), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    network.fit(images[..., None], classes, batch_size=BATCH_SIZE, verbose=0)  # it compiles its graph

    seconds: dict[str, list[float]] = {"nnferry": [], "Keras": []}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mnist.mlmodel")
        training_models.save_updatable(builder, path, layers, AdamParams(lr=1e-3, batch=BATCH_SIZE), 1)
        for _ in range(arguments.rounds):
            seconds["nnferry"].append(
                nnferry.train(path, path, {"image": images, "output_true": classes}).epochs[0].seconds
            )
            start = time.perf_counter()
            network.fit(images[..., None], classes, batch_size=BATCH_SIZE, verbose=0)
            seconds["Keras"].append(time.perf_counter() - start)
    measure.print_rows(
        ["", "Fastest epoch, s", "Median, s"],
        [
            [name, measure.figure(min(times)), measure.figure(float(np.median(times)))]
            for name, times in seconds.items()
        ],
    )
    print(f"\n{len(images)} samples, turn about. Keras {keras.__version__}. Processor: {measure.processor()}.")


if __name__ == "__main__":
    main()
