"""Compares ONNX to ONNX with onnxslim: the nodes that are left, and the time of the whole process."""

import argparse
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import onnx

from bench import measure
from bench.convert import process

HEADER = ["Model", "Nodes", "nnferry", "onnxslim", "nnferry (ms)", "unverified (ms)", "onnxslim (ms)"]


def count_nodes(graph: onnx.GraphProto) -> int:
    inner = (attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g"))
    return len(graph.node) + sum(map(count_nodes, inner))


def compare(program: Path, path: Path, scratch: Path, rounds: int) -> list[str]:
    ours, theirs = scratch / "ours.onnx", scratch / "theirs.onnx"
    jobs = {
        "verified": process(program, "convert", path, ours),
        "unverified": process(program, "convert", path, ours, "--no-verify"),
        "onnxslim": process(Path(sys.executable).with_name("onnxslim"), path, theirs),
    }
    times = measure.turn_about(jobs, rounds)
    counts = [count_nodes(onnx.load(file, load_external_data=False).graph) for file in (path, ours, theirs)]
    return [path.stem, *map(str, counts), *(f"{time:.0f}" for time in times.values())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--program", type=Path, default=Path("build/nnferry"))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = [compare(arguments.program, path, Path(folder), arguments.rounds) for path in arguments.models]
    measure.print_table(HEADER, rows, f"Medians of {arguments.rounds} rounds. onnxslim {version('onnxslim')}.")


if __name__ == "__main__":
    main()
