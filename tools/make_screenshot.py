"""Write docs/view.png: the page of a transformer with random weights, in Debian's Chromium.

.venv/bin/python -m tools.make_screenshot build/nnferry
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx

from bench import networks

PICTURE = Path(__file__).resolve().parent.parent / "docs" / "view.png"
LAYERS, SEQUENCE, WIDTH, HEADS, VOCABULARY = 4, 128, 256, 4, 8000
POSE = """<script>
  const press = key => document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
  const search = document.getElementById("search");
  search.focus();
  search.value = "layer.0/attention/MatMul";
  search.dispatchEvent(new Event("input"));
  press("Enter");
  press("Escape");
  press("-");
  document.getElementById("stage").dispatchEvent(new WheelEvent("wheel", {deltaX: 110, deltaY: 100}));
  const product = [...document.querySelectorAll(".box.product")].find(box => box.textContent.includes("256\\u00d7256"));
  product.dispatchEvent(new MouseEvent("click", {bubbles: true}));
</script>"""


@contextmanager
def scope(graph: networks.Graph, name: str) -> Iterator[None]:
    first = len(graph.proto.node)
    yield
    for node in graph.proto.node[first:]:
        node.name = f"{name}/{node.name}"


def encoder_layer(graph: networks.Graph, x: str, penalty: str) -> str:
    with scope(graph, "attention"):
        attended = networks.attention(graph, x, penalty, SEQUENCE, WIDTH, HEADS)
    x = networks.layer_norm(graph, graph.node("Add", attended, x), WIDTH)
    with scope(graph, "feed_forward"):
        hidden = networks.gelu(graph, networks.linear(graph, x, WIDTH, 4 * WIDTH))
        fed = networks.linear(graph, hidden, 4 * WIDTH, WIDTH)
    return networks.layer_norm(graph, graph.node("Add", fed, x), WIDTH)


def encoder() -> onnx.ModelProto:
    graph = networks.Graph("encoder")
    tokens, mask = (graph.input(name, onnx.TensorProto.INT64, [1, SEQUENCE]) for name in ("tokens", "mask"))
    with scope(graph, "embeddings"):
        words = graph.node("Gather", graph.weights(VOCABULARY, WIDTH), tokens)
        x = networks.layer_norm(graph, graph.node("Add", words, graph.weights(1, SEQUENCE, WIDTH)), WIDTH)
    with scope(graph, "masking"):
        penalty = networks.mask_penalty(graph, mask)
    for layer in range(LAYERS):
        with scope(graph, f"layer.{layer}"):
            x = encoder_layer(graph, x, penalty)
    return graph.finish("features", [1, SEQUENCE, WIDTH])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        model, page = Path(folder, "encoder.onnx"), Path(folder, "encoder.html")
        onnx.save(encoder(), model)
        subprocess.run([sys.argv[1], "view", model, "-o", page], check=True)
        page.write_text(page.read_text() + POSE)
        browser = ["chromium", "--headless", "--no-sandbox", "--hide-scrollbars", f"--user-data-dir={folder}/profile"]
        quiet = ["--disable-background-networking", "--disable-component-update"]
        picture = ["--window-size=1280,860", f"--screenshot={PICTURE}"]
        subprocess.run([*browser, *quiet, *picture, page.as_uri()], check=True, capture_output=True)


if __name__ == "__main__":
    main()
