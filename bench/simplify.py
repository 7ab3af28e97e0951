"""Counts the nodes that nnferry and onnxslim leave of ONNX models. bench.peers has their times."""

import argparse
import tempfile
from pathlib import Path

import onnx

from bench import measure, peers


def count_nodes(graph: onnx.GraphProto) -> int:
    inner = (attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g"))
    return len(graph.node) + sum(map(count_nodes, inner))


def nodes_in(path: Path) -> str:
    return str(count_nodes(onnx.load(path, load_external_data=False).graph)) if path.exists() else "fails"


def compare(program: Path, python: Path, path: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours.onnx"), Path(folder, "theirs.onnx")
        measure.run(program, "convert", path, ours)
        measure.run(python, "-m", "onnxslim", path, theirs)
        return [path.stem, *map(nodes_in, (path, ours, theirs))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environments", type=Path, help="as for bench.peers")
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--program", type=Path, default=Path("build/nnferry"))
    arguments = parser.parse_args()
    python = peers.peer_python("onnxslim", arguments.environments)
    rows = [compare(arguments.program, python, path) for path in arguments.models]
    measure.print_rows(["Model", "Nodes", "nnferry", "onnxslim"], rows)


if __name__ == "__main__":
    main()
