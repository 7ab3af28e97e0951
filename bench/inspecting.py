"""Times `info` beside ONNX's own parser, and `view` of a large graph beside Graphviz. Whole processes."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import onnx

from bench import measure, networks

DIGITS = Path(__file__).resolve().parent.parent / "examples" / "digits.onnx"
GRAPHVIZ_PATIENCE = 60  # seconds
# The page's time from its request until its script has drawn the graph, and the browser has laid that out.
STOPWATCH = "<script>document.body.getBoundingClientRect(); document.title = `ready ${performance.now()}`</script>"


def process(*command: str | Path) -> Callable[[], object]:
    return lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def compare_info(program: Path, path: Path, rounds: int) -> list[str]:
    parser = process(sys.executable, "-c", "import onnx, sys; onnx.load(sys.argv[1])", path)
    times = measure.turn_about({"info": process(program, "info", path), "onnx": parser}, rounds)
    figures = [times["info"], times["onnx"], times["onnx"] / times["info"]]
    return [f"{path.name}, {measure.figure(path.stat().st_size / 1e6)} MB", *map(measure.figure, figures)]


def time_page(page: Path) -> float:
    page.write_text(page.read_text() + STOPWATCH)
    options = ["--headless", "--no-sandbox", "--disable-background-networking", "--disable-component-update"]
    command = ["chromium", *options, f"--user-data-dir={page.parent}/profile", "--dump-dom", page.as_uri()]
    document = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return float(re.findall(r"<title>ready ([\d.]+)", document)[0])


def time_graphviz(graph: onnx.GraphProto) -> str:
    nodes = [node for node in graph.node if node.input]
    computed = {node.output[0] for node in nodes}
    edges = [f'"{name}" -> "{node.output[0]}"' for node in nodes for name in node.input if name in computed]
    start = time.perf_counter()
    try:
        source = f"digraph {{ {' '.join(edges)} }}".encode()
        subprocess.run(["dot", "-Tplain"], input=source, capture_output=True, check=True, timeout=GRAPHVIZ_PATIENCE)
    except subprocess.TimeoutExpired:
        return f"over {1000 * GRAPHVIZ_PATIENCE}"
    return measure.figure(1000 * (time.perf_counter() - start))


def compare_view(program: Path, scratch: Path, rounds: int) -> list[str]:
    model = networks.bert(layers=290, sequence=8, width=8, heads=2, vocabulary=10)
    path, page = scratch / "deep.onnx", scratch / "deep.html"
    onnx.save(model, path)
    writing = measure.turn_about({"view": process(program, "view", path, "-o", page)}, rounds)["view"]
    boxes = sum(bool(node.input) for node in model.graph.node)
    return [f"{boxes:,}", measure.figure(writing), measure.figure(time_page(page)), time_graphviz(model.graph)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/nnferry"))
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        large = Path(folder, "bert.onnx")
        onnx.save(networks.bert(layers=7), large)
        rows = [compare_info(arguments.program, path, arguments.rounds) for path in (DIGITS, large)]
        measure.print_rows(["Model", "`info` (ms)", "`onnx.load` (ms)", "Ratio"], rows)
        print()
        row = compare_view(arguments.program, Path(folder), arguments.rounds)
    header = ["Nodes", "`view` (ms)", "The page in Chromium (ms)", "`dot`, layout alone (ms)"]
    measure.print_rows(header, [row])
    print(f"\nMedians of {arguments.rounds} rounds; one run of Chromium and dot. Processor: {measure.processor()}.")


if __name__ == "__main__":
    main()
