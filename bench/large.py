"""Converts a large model between formats, beside a copy of its files: time and peak memory, of whole processes."""

import argparse
import itertools
import json
import math
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import onnx

from bench import measure, networks

HEADER = ["From", "To", "Time (s)", "In copies", "Resident / file", "Heap (MB)"]
VERIFIED_HEADER = ["Verified: time (s)", "Resident / file", "Heap (MB)"]
FORMATS = ["onnx", "tflite", "mlpackage", "mlmodel", "graphdef", "savedmodel"]


class Subject(NamedTuple):
    build: Callable[[], onnx.ModelProto]
    formats: list[str]


def dense_head() -> onnx.ModelProto:
    """The end of a VGG: nearly all of it is one weight, which a change of layout reorders."""
    channels, side, units = 512, 7, 2048
    graph = networks.Graph("head")
    image = graph.input("image", onnx.TensorProto.FLOAT, [1, 3, side, side])
    features = graph.node("Flatten", graph.node("Relu", networks.convolution(graph, image, (3, channels))))
    hidden = graph.node("Relu", networks.linear(graph, features, channels * side * side, units))
    networks.linear(graph, hidden, units, networks.CLASSES)
    return graph.finish("logits", [1, networks.CLASSES])


SUBJECTS = {
    "head": Subject(dense_head, FORMATS),
    "resnet50": Subject(networks.resnet50, FORMATS),
    "bert": Subject(networks.bert, FORMATS),
    "3gb": Subject(lambda: networks.bert(layers=14, sequence=16, width=2048, heads=16), FORMATS[:3]),
}


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def fresh_model_path(folder: Path, form: str) -> Path:
    """A model has a folder to itself, since it may be several files."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder / f"model.{form}"


def save_subject(subject: Subject, folder: Path) -> Path:
    model = subject.build()
    sizes = [4 * math.prod(tensor.dims) for tensor in model.graph.initializer]
    print(f"{sum(sizes) / 1e6:.0f} MB of weights. The largest has {max(sizes) / 1e6:.0f} MB.\n")
    path = fresh_model_path(folder, "onnx")
    onnx.save(model, path, save_as_external_data=sum(sizes) > onnx.checker.MAXIMUM_PROTOBUF, location="weights")
    return path


def convert(program: Path, source: Path, folder: Path, form: str, verifies: bool) -> measure.Usage:
    command: list[str | Path] = [program, "convert", source, fresh_model_path(folder, form), "--to", form, "--json"]
    usage = measure.run(*command, *([] if verifies else ["--no-verify"]), watches_memory=True)
    if usage.problem or json.loads(usage.output)["verified"] != verifies:
        raise SystemExit(f"{source.name} to {form}: {usage.problem or usage.output}")
    return usage


def copy(source: Path, folder: Path) -> measure.Usage:
    # A reflink would share the blocks and move no bytes.
    return measure.run("cp", "-r", "--reflink=never", source.parent, fresh_model_path(folder, "copy"))


def memory_figures(usage: measure.Usage, source: Path) -> list[str]:
    return [f"{usage.resident_bytes / size_of(source.parent):.2f}", f"{usage.heap_bytes / 1e6:.0f}"]


def time_route(arguments: argparse.Namespace, source: Path, form: str, folder: Path) -> list[str]:
    copies, conversions = [], []
    for _ in range(arguments.rounds):
        copies.append(copy(source, folder).processor_seconds)
        conversions.append(convert(arguments.program, source, folder, form, verifies=False))
    best = min(conversions, key=lambda usage: usage.processor_seconds)
    row = [
        source.suffix[1:],
        form,
        measure.figure(best.processor_seconds),
        f"{best.processor_seconds / min(copies):.1f}",
    ]
    row += memory_figures(best, source)
    if arguments.verify:
        verified = convert(arguments.program, source, folder, form, verifies=True)
        row += [measure.figure(verified.processor_seconds), *memory_figures(verified, source)]
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=SUBJECTS)
    parser.add_argument("--verify", action="store_true", help="also convert with verification, once")
    parser.add_argument("--program", type=Path, default=Path("build/nnferry"))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    subject = SUBJECTS[arguments.model]
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        original = save_subject(subject, Path(scratch, "original"))
        for form, targets in itertools.groupby(itertools.permutations(subject.formats, 2), lambda route: route[0]):
            convert(arguments.program, original, Path(scratch, "source"), form, verifies=False)
            source = Path(scratch, "source", f"model.{form}")
            rows += [time_route(arguments, source, target, Path(scratch, "target")) for _, target in targets]
    header = HEADER + VERIFIED_HEADER if arguments.verify else HEADER
    measure.print_table(header, rows, f"Processor time, the least of {arguments.rounds} rounds.")


if __name__ == "__main__":
    main()
