"""Weights beyond protobuf's 2 GB. This needs 2.2 GB of disk and of memory, so it runs only when it is named."""

import numpy as np
import onnx
from onnx import TensorProto, helper, parser
from support import cli
from tensorflow_files import convert_to, run_signature

ROWS, COLUMNS, TABLES = 130 * 1024, 1024, 4
TABLE_BYTES = 4 * ROWS * COLUMNS
GRAPH = """large (int64[2] i, int64 turns) => (float[2,1024] y) {
    a = Gather(w0, i)  b = Gather(w1, i)  c = Gather(w2, i)  s = Sum(a, b, c)
    y = Loop<body = turn (int64 t, bool go, float[2,1024] v) => (bool again, float[2,1024] u) {
        again = Identity(go)  d = Gather(w3, i)  u = Add(v, d)
    }>(turns, , s)
}"""


def save_model(folder):
    """Table k is zeros, but for its last element, which is k + 1."""
    graph = parser.parse_graph(GRAPH)
    with (folder / "weights").open("wb") as file:
        for k in range(TABLES):
            file.seek((k + 1) * TABLE_BYTES - 4)
            file.write(np.float32(k + 1).tobytes())
            table = graph.initializer.add(name=f"w{k}", data_type=TensorProto.FLOAT, dims=[ROWS, COLUMNS])
            table.data_location = TensorProto.EXTERNAL
            for key, value in {"location": "weights", "offset": k * TABLE_BYTES, "length": TABLE_BYTES}.items():
                table.external_data.add(key=key, value=str(value))
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "source.onnx")
    return folder / "source.onnx"


def test_they_go_to_a_checkpoint_even_from_inside_a_loop(tmp_path):
    source, inputs = save_model(tmp_path), {"i": np.array([0, ROWS - 1]), "turns": np.array(3)}
    assert "write a SavedModel" in cli("convert", source, tmp_path / "frozen.pb", check=False).stderr
    np.savez(tmp_path / "inputs.npz", **inputs)
    target, _ = convert_to(source, "savedmodel", "--input", tmp_path / "inputs.npz")
    assert (target / "saved_model.pb").stat().st_size < 100_000
    expected = np.zeros((2, COLUMNS), "float32")
    expected[1, -1] = 1 + 2 + 3 + 3 * 4
    np.testing.assert_array_equal(run_signature(target, inputs, ["y"])["y"], expected)
