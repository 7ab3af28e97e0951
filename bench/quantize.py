"""Accuracy and time of int8 quantisation, beside TensorFlow's converter and onnxruntime's quantize_static.

Each rival and nnferry start from the same float file and samples, and the format's owner runs both results. Without a
model, it is the example's, on drawn digits. Any other is an image classifier, and gets random crops of the pictures.
"""

import argparse
import contextlib
import functools
import importlib
import io
import logging
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import nnferry
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray
from onnxruntime import quantization
from PIL import Image, ImageOps

from bench import measure, runtimes

Images = NDArray[np.float32]
Quantizer = Callable[[Path, Path, str, Images], None]

HEADER = ["Quantiser", "Runtime", "Time (ms)", "Size (kB)", "Error", "Same class", "Right class"]


def crops(paths: Sequence[Path], count: int, shape: Sequence[int], random: np.random.Generator) -> Images:
    """Pixels as [count, height, width, 3]."""
    pictures = [Image.open(path).convert("RGB") for path in paths]
    found = []
    for number in range(count):
        picture = pictures[number % len(pictures)]
        side = random.uniform(0.3, 1) * min(picture.size)
        left, top = (random.uniform(0, size - side) for size in picture.size)
        crop = picture.resize((shape[2], shape[1]), box=(left, top, left + side, top + side))
        found.append(ImageOps.mirror(crop) if random.integers(2) else crop)
    return np.array(found, np.float32)


def by_nnferry(source: Path, target: Path, name: str, samples: Images) -> None:
    nnferry.convert(source, target, quantize=nnferry.Quantization("int8", calibration={name: samples}))


def by_tensorflow(source: Path, target: Path, _name: str, samples: Images) -> None:
    converter = tf.lite.TFLiteConverter.from_saved_model(str(source))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample[None]] for sample in samples)
    target.write_bytes(converter.convert())


class Reader:
    def __init__(self, name: str, samples: Images) -> None:
        self.feeds: Iterator[dict[str, Images]] = ({name: sample[None]} for sample in samples)

    def get_next(self) -> dict[str, Images] | None:
        return next(self.feeds, None)


def by_onnxruntime(source: Path, target: Path, name: str, samples: Images) -> None:
    quantization.quantize_static(source, target, Reader(name, samples), per_channel=True)


def fastest(job: Callable[[], None], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            job()
        times.append(1000 * (time.perf_counter() - start))
    return min(times)


def scores(path: Path, name: str, images: Images) -> NDArray[Any]:
    """LiteRT uses its own kernels, since XNNPACK refuses some of TensorFlow's files."""
    if path.suffix == ".onnx":
        session = measure.onnxruntime_session(path, threads=1)
        return np.array([session.run(None, {name: image[None]})[0].ravel() for image in images])
    interpreter = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    call = interpreter.get_signature_runner()
    return np.array([next(iter(call(**{name: image[None]}).values())).ravel() for image in images])


def race(model: Path, scratch: Path, arguments: argparse.Namespace) -> list[list[str]]:
    nnferry.convert(model, scratch / "last.onnx", io_layout="nhwc")
    port = nnferry.load(scratch / "last.onnx").inputs[0]
    shape = [1, *(size if isinstance(size, int) else 1 for size in (port.shape or ())[1:])]
    for extension in ("onnx", "savedmodel"):
        nnferry.convert(scratch / "last.onnx", scratch / f"float.{extension}", shapes={port.name: shape})
    random, count, labels = np.random.default_rng(1), arguments.samples + arguments.tests, None
    if arguments.pictures:
        images = ((crops(arguments.pictures, count, shape, random) - arguments.mean) / arguments.std).astype(np.float32)
    else:
        make_example = importlib.import_module("tools.make_example")  # a script, in no package
        drawings, labels = make_example.draw_digits(count, random)
        images = make_example.as_batch(drawings).transpose(0, 2, 3, 1)
    samples, tests = images[: arguments.samples], images[arguments.samples :]
    exact = scores(scratch / "float.onnx", port.name, tests)

    def judged(actual: NDArray[Any]) -> list[str]:
        classes = actual.argmax(1)
        return [
            f"{np.linalg.norm(actual - exact) / np.linalg.norm(exact):.2%}",
            f"{np.mean(classes == exact.argmax(1)):.1%}",
            "" if labels is None else f"{np.mean(classes == labels[arguments.samples :]):.1%}",
        ]

    rows = [["float", "onnxruntime", "", f"{(scratch / 'float.onnx').stat().st_size / 1000:.0f}", *judged(exact)]]
    contestants: list[tuple[str, Quantizer, str, str]] = [
        ("nnferry", by_nnferry, "savedmodel", "tflite"),
        ("TensorFlow", by_tensorflow, "savedmodel", "tflite"),
        ("nnferry", by_nnferry, "onnx", "onnx"),
        ("onnxruntime", by_onnxruntime, "onnx", "onnx"),
    ]
    for title, quantize, source, extension in contestants:
        target = scratch / f"{title}.{extension}"
        job = functools.partial(quantize, scratch / f"float.{source}", target, port.name, samples)
        costs = [measure.figure(fastest(job, arguments.rounds)), f"{target.stat().st_size / 1000:.0f}"]
        rows.append([title, runtimes.OWNERS[extension], *costs, *judged(scores(target, port.name, tests))])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, default=Path("examples/digits.onnx"))
    parser.add_argument("pictures", nargs="*", type=Path)
    parser.add_argument("--mean", type=float, nargs="+", default=[0], help="subtracted from pixels in 0..255")
    parser.add_argument("--std", type=float, nargs="+", default=[1], help="then divides them")
    parser.add_argument("--samples", type=int, default=100, help="to calibrate on")
    parser.add_argument("--tests", type=int, default=1000, help="others, to measure on")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.model != parser.get_default("model") and not arguments.pictures:
        parser.error("a model needs pictures")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        rows = race(arguments.model, Path(folder), arguments)
    method = f"{arguments.model.name}, {arguments.samples} samples, {arguments.tests} tests. "
    method += f"The best of {arguments.rounds} rounds, without imports. TensorFlow {version('tensorflow-cpu')}."
    measure.print_table(HEADER, rows, method)


if __name__ == "__main__":
    main()
