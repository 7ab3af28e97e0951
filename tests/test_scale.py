"""Large weights and wide graphs, under a cap on the heap that a whole copy, or a square of the size, would pass."""

import subprocess

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser
from support import NNFERRY, assert_same, cli, run_engine, run_onnxruntime, run_owner

MEGABYTE = 1024  # in ulimit's unit


def within(megabytes, *arguments):
    cap = f'ulimit -d {megabytes * MEGABYTE} -s 1000; exec "$@"'
    done = subprocess.run(["bash", "-c", cap, "-", NNFERRY, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def save(path, text, **weights):
    model = parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + text)
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.save(model, path)
    return path


def noise(*shape):
    return np.random.default_rng(0).uniform(0.5, 1.5, shape).astype(np.float32) * np.resize([1, -1, 1], shape).astype(
        "f"
    )


# Each weight has about 25 MB, and sizes that no slab divides. Each recipe changes it on the way to some target.
LARGE_WEIGHTS = {
    "transposed and scaled": (
        "g (float[1,2503] x) => (float[1,2501] y) { p = MatMul(x, w)  y = Mul(p, s) }",
        {"x": (1, 2503), "w": (2503, 2501), "s": (2501,)},
    ),
    "flattened": (
        "g (float[1,3,7,5] x) => (float[1,2811] y) { c = Conv(x, k)  f = Flatten(c)  y = Gemm<transB=1>(f, w) }",
        {"x": (1, 3, 7, 5), "k": (64, 3, 1, 1), "w": (2811, 64 * 7 * 5)},
    ),
    "flattened, by rows": (
        "g (float[1,3,7,5] x) => (float[1,2811] y) { c = Conv(x, k)  f = Flatten(c)  y = MatMul(f, w) }",
        {"x": (1, 3, 7, 5), "k": (64, 3, 1, 1), "w": (64 * 7 * 5, 2811)},
    ),
    "filter": (
        "g (float[1,801,4,4] x) => (float[1,867,2,2] y) { y = Conv(x, w) }",
        {"x": (1, 801, 4, 4), "w": (867, 801, 3, 3)},
    ),
    "scaled filter": (
        "g (float[1,801,4,4] x) => (float[1,867,2,2] y) { c = Conv(x, w)  y = Mul(c, s) }",
        {"x": (1, 801, 4, 4), "w": (867, 801, 3, 3), "s": (867, 1, 1)},
    ),
}


@pytest.mark.parametrize("target", ["onnx", "tflite", "mlpackage", "mlmodel", "savedmodel"])
@pytest.mark.parametrize("case", LARGE_WEIGHTS)
def test_a_large_weight_is_rearranged_in_slabs(case, target, tmp_path):
    text, shapes = LARGE_WEIGHTS[case]
    weights = {name: noise(*shape) for name, shape in shapes.items()}
    inputs = {"x": weights.pop("x")}
    source, written = save(tmp_path / "source.onnx", text, **weights), tmp_path / f"written.{target}"
    is_cut_coarsely = case == "scaled filter" and target == "savedmodel"  # its first axis has three positions
    within(60 if is_cut_coarsely else 20, "convert", source, written, "--to", target, "--no-verify")
    run = run_owner if target in ("onnx", "tflite") else run_engine
    assert_same(run(written, inputs), run_onnxruntime(source, inputs))


def test_the_size_of_a_table_is_found_without_reading_it(tmp_path):
    text = "g (int64[2] i) => (float[2,2500] y) { w = Transpose(t)  y = Gather(w, i) }"
    table = noise(2500, 2500)
    within(20, "convert", save(tmp_path / "source.onnx", text, t=table), tmp_path / "out.tflite", "--no-verify")
    assert_same(run_owner(tmp_path / "out.tflite", {"i": np.array([7, -1])}), {"y": table.T[[7, -1]]})


def listed(pattern, count):
    return ", ".join(pattern.format(index) for index in range(count))


def test_many_inputs_keep_their_notes(tmp_path):
    count = 5000
    ports = f"({listed('float[n,2] x{}', count)}) => (float[m,2] y)"
    source = save(tmp_path / "source.onnx", f"g {ports} {{ y = Concat<axis=0>({listed('x{}', count)}) }}")
    shapes = ["--shape=x0=2..9,2", f"--shape=x{count - 1}=2..7,2"]
    within(300, "convert", source, tmp_path / "out.mlmodel", "--no-verify", *shapes)
    dump = cli("dump", tmp_path / "out.mlmodel", "--full").stdout
    assert [dump.count(f"upperBound: {bound}\n") for bound in (9, 7, -1)] == [1, 1, count - 2]


def test_many_states(tmp_path):
    count = 8000
    body = "".join(f"%t{index} = ADD(%x, %s{index})\n" for index in range(count))
    (tmp_path / "source.nfir").write_text(
        f"nfir\nentry main (%x: float32[1], {listed('%s{}: float32[1]', count)}) {{\n{body}"
        f"return (%t7, {listed('%t{}', count)})\n}}\noutput y\n" + "state float32[1][0]\n" * count
    )
    cli("convert", tmp_path / "source.nfir", tmp_path / "out.tflite", "--no-verify")
    within(400, "info", tmp_path / "out.tflite")


def test_a_split_of_many_parts_is_quantised(tmp_path):
    count = 2000
    body = " ".join(f"t{index} = Tanh(p{index})" for index in range(count))
    nodes = f"{listed('p{}', count)} = Split(x)  {body}  y = Concat<axis=0>({listed('t{}', count)})"
    source = save(tmp_path / "source.onnx", f"g (float[{count},2] x) => (float[{count},2] y) {{ {nodes} }}")
    x = noise(count, 2)
    np.savez(tmp_path / "samples.npz", x=x)
    within(
        400, "convert", source, tmp_path / "out.tflite", "--quantize=int8", "--calibration", tmp_path / "samples.npz"
    )
    assert np.abs(run_engine(tmp_path / "out.tflite", {"x": x})["y"] - np.tanh(x)).max() < 0.02


def test_a_drawn_size_of_gigabytes_does_not_end_the_conversion(tmp_path):
    text = """g (float[1] x) => (float y) {
        large = Constant<value = float[1] {4e9}>()  magnitude = Abs(x)  real = Mul(magnitude, large)
        count = Cast<to=7>(real)  many = Expand(x, count)  y = ReduceMax<keepdims=0>(many)
    }"""
    within(500, "convert", save(tmp_path / "source.onnx", text), tmp_path / "out.onnx")
    assert run_onnxruntime(tmp_path / "out.onnx", {"x": np.float32([1e-9])})["y"] == np.float32(1e-9)
