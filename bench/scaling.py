"""Times every verb on graphs of two sizes, in each shape of bench.graphs, to find what grows faster than the graph."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from bench import graphs, measure, networks

Command = list[str | Path]

TARGETS = ["onnx", "tflite", "circle", "mlpackage", "mlmodel", "graphdef", "savedmodel"]
TRAINED_SHAPES = ["chain", "convolutions"]
HEADER = ["Verb", "Time (s)", "Growth", "Most growth", "Memory (MB)", "Growth", "Most growth"]


class Growth(NamedTuple):
    shape: str
    small: measure.Usage
    large: measure.Usage


def save_graph(shape: str, nodes: int, folder: Path) -> None:
    """With samples to calibrate on, and to train on."""
    model = graphs.SHAPES[shape](nodes)
    onnx.save(model, folder / "source.onnx")
    samples = {port.name: networks.sample_input(port) for port in model.graph.input}
    samples = {name: array % graphs.VOCABULARY if array.dtype.kind == "i" else array for name, array in samples.items()}
    np.savez(folder / "samples.npz", allow_pickle=False, **samples)
    if shape in TRAINED_SHAPES:
        target = {f"{model.graph.output[0].name}_true": np.tanh(samples["x"])}
        np.savez(folder / "labelled.npz", allow_pickle=False, **samples, **target)


def commands(shape: str) -> dict[str, Command]:
    """In an order in which each finds the files that it reads."""
    verbs: dict[str, Command] = {verb: [verb, "source.onnx"] for verb in ("info", "dump", "run")}
    verbs["view"] = ["view", "source.onnx", "-o", "page.html"]
    verbs["convert --no-verify"] = ["convert", "source.onnx", "unverified.tflite", "--no-verify"]
    for target in TARGETS:
        verbs[f"convert --to {target}"] = ["convert", "source.onnx", f"model.{target}", "--to", target]
        verbs[f"check, of {target}"] = ["check", f"model.{target}"]
    verbs["diff"] = ["diff", "source.onnx", "model.tflite"]
    verbs["--quantize int8"] = ["convert", "source.onnx", "int8.tflite", "--quantize=int8", "--calibration=samples.npz"]
    if shape in TRAINED_SHAPES:
        method = ["--loss=mse", "--optimizer=sgd", "--epochs=1"]
        verbs["train"] = ["train", "source.onnx", "--data=labelled.npz", *method, "-o", "trained.onnx"]
    return verbs


def time_verbs(program: Path, shape: str, nodes: int) -> dict[str, measure.Usage]:
    usages = {}
    with tempfile.TemporaryDirectory() as folder:
        save_graph(shape, nodes, Path(folder))
        for verb, command in commands(shape).items():
            usage = usages[verb] = measure.run(program.resolve(), *command, watches_memory=True, folder=Path(folder))
            figures = f"{usage.processor_seconds:.3f} s, {usage.resident_bytes / 1e6:.0f} MB"
            print(f"{shape}, {nodes} nodes, {verb}: {figures}.", usage.problem[:200], file=sys.stderr)
    return usages


def summarize(growths: list[Growth], field: str, unit: float) -> list[str]:
    """Of one resource: its median on the large graphs, and the median and the worst of large over small."""
    amounts = [getattr(growth.large, field) / unit for growth in growths]
    ratios = {growth.shape: getattr(growth.large, field) / getattr(growth.small, field) for growth in growths}
    worst = max(ratios, key=lambda shape: ratios[shape])
    typical = statistics.median(ratios.values())
    return [measure.figure(statistics.median(amounts)), f"{typical:.1f}", f"{ratios[worst]:.1f}, {worst}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=graphs.SHAPES, default=list(graphs.SHAPES))
    parser.add_argument("--nodes", nargs=2, type=int, default=[10_000, 100_000])
    parser.add_argument("--program", type=Path, default=Path("build/nnferry"))
    arguments = parser.parse_args()
    verbs: dict[str, list[Growth]] = {}
    failures = []
    for shape in arguments.shapes:
        small, large = (time_verbs(arguments.program, shape, nodes) for nodes in arguments.nodes)
        for verb in small:
            if small[verb].problem or large[verb].problem:
                failures.append(f"{verb} on {shape}")
            else:
                verbs.setdefault(verb, []).append(Growth(shape, small[verb], large[verb]))
    rows = [
        [verb, *summarize(growths, "processor_seconds", 1), *summarize(growths, "resident_bytes", 1e6)]
        for verb, growths in verbs.items()
    ]
    measure.print_table(HEADER, rows, "Processor time and peak resident memory, as medians over the shapes.")
    sys.exit(f"Failed: {', '.join(failures)}." if failures else 0)


if __name__ == "__main__":
    main()
