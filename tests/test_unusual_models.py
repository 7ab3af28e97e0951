"""Models that are wide, loop for long, are run at many sizes, or are in float64."""

import os
from pathlib import Path

import nnferry
import numpy as np
import pytest
from onnx_builder import OnnxModel
from support import assert_route, assert_same, cli, convert, run_owner
from tensors import floats, weights


def test_a_wide_graph_whose_values_end_in_scattered_order(tmp_path):
    """Every other value is used up early, which leaves more gaps in the plan's memory than it keeps track of."""
    count = 1200
    nodes = [f"a{i} = Mul(x, w{i}); b{i} = Sin(a{i})" for i in range(count)]
    nodes.append(f"all = Concat<axis=0>({', '.join(f'a{i}' for i in range(count))})")
    nodes.append(f"y = Concat<axis=0>({', '.join(f'b{i}' for i in range(0, count, 2))})")
    nodes.append(f"z = Concat<axis=0>({', '.join(f'b{i}' for i in range(count - 1, 0, -2))})")
    factors = {f"w{i}": weights(1 + i % 5, 1) for i in range(count)}
    model = OnnxModel("; ".join(nodes), outputs="all y z", x=floats(9), **factors)
    assert_route(model.save(tmp_path), "run", model.input_sets())


@pytest.mark.parametrize("turns", [0, 1, 100_000])
def test_a_loop_appends_to_its_outputs(turns, tmp_path):
    """Copying the outputs at each turn would move over a terabyte."""
    body = "step (int64 i, bool go, float[64] h) => (bool again, float[64] next, float[64] seen)"
    body += "{again = Identity(go) next = Neg(h) f = Cast<to=1>(i) seen = Add(h, f)}"
    model = OnnxModel(f"z, y = Loop(n, t, x)<body = {body}>", outputs="y z", x=floats(64), n=turns, t=True)
    source, target, inputs = model.save(tmp_path), tmp_path / "converted.onnx", model.input_sets()[0]
    assert_route(source, "run", [inputs])
    cli("convert", source, target, "--no-verify")
    assert_same(run_owner(target, inputs), run_owner(source, inputs))


def test_groups_of_channels_that_are_not_declared(tmp_path):
    model = OnnxModel("y = Conv<group=2>(x, w)", x=floats(1, "C", 4, 5), w=weights(6, 2, 1, 1))
    source, inputs = model.save(tmp_path), {"x": floats(1, 4, 4, 5).draw("x")}
    np.savez(tmp_path / "inputs.npz", **inputs)
    target = convert(source, tmp_path / "converted.tflite", "--input", tmp_path / "inputs.npz")
    assert_same(run_owner(target, inputs), run_owner(source, inputs))


@pytest.mark.parametrize("piece", ["x", "h"], ids=["only appended to", "also read"])
def test_a_loop_appends_to_a_variable(piece, tmp_path):
    body = "step (int64 i, bool go, float[?,3] h) => (bool again, float[?,3] next)"
    body += f"{{again = Identity(go) f = Cast<to=1>(i) p = Add({piece}, f) next = Concat<axis=0>(h, p)}}"
    model = OnnxModel(f"y = Loop(n, t, x)<body = {body}>", x=floats("N", 3), n=4, t=True)
    assert_route(model.save(tmp_path), "run", model.input_sets())


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_constants_made_for_one_size_do_not_pile_up(tmp_path):
    nodes = "s = Shape(x); t = Concat<axis=0>(s, s); c = ConstantOfShape<value=float[1] {2.0}>(t); y = Add(x, c)"
    sizes = range(700, 900)
    with nnferry.load(OnnxModel(nodes, x=floats("T")).save(tmp_path)) as model:
        before = resident_bytes()
        for size in [*sizes, sizes[0]]:
            x = np.arange(size, dtype="float32")
            np.testing.assert_array_equal(model.run({"x": x})["y"], np.broadcast_to(x + 2, (size, size)))
        assert resident_bytes() - before < sum(4 * size * size for size in sizes) / 2


@pytest.mark.parametrize(
    "nodes",
    [
        "p = Mul(x, x); v = ReduceMean<axes=[1]>(p); a = Add(v, k); s = Sqrt(a); y = Div(x, s)",
        "a = Add(x, three); c = Clip(a, zero, six); m = Mul(x, c); y = Mul(m, k)",
    ],
    ids=["like a normalisation", "like HardSwish"],
)
@pytest.mark.parametrize("route", ["run", "onnx"])
def test_float64_formulas_keep_their_precision(nodes, route, tmp_path):
    numbers = {"k": np.float64(0.1666666), "zero": np.float64(0), "three": np.float64(3), "six": np.float64(6)}
    model = OnnxModel(nodes, x=floats(3, 4, dtype="float64"), **numbers)
    assert_route(model.save(tmp_path), route, model.input_sets())


def test_a_number_that_adds_axes_between_quantised_nodes(tmp_path):
    """XNNPACK drops those axes, and then pads the wrong ones."""
    nodes = "q = QuantizeLinear(x, s, z); a = DequantizeLinear(q, s, z); d = Sub(c, a); r = QuantizeLinear(d, s, z);"
    nodes += (
        "e = DequantizeLinear(r, s, z); p = Pad(e, pads); u = QuantizeLinear(p, s, z); y = DequantizeLinear(u, s, z)"
    )
    constants = {"c": [[[[[0.4271]]]]], "s": 0.03, "z": np.uint8(120), "pads": [0, 0, 0, 2, 0, 0, 0, 1, 1, 0]}
    model = OnnxModel(nodes, x=floats(1, 3, 5, 4), **constants)
    assert_route(model.save(tmp_path), "tflite", model.input_sets())


def test_casts_reach_the_upper_half_of_uint64(tmp_path):
    nodes = "y = Cast<to=13>(x); text = Cast<to=8>(y); z = Cast<to=13>(text)"
    path = OnnxModel(nodes, outputs="y text z", x=floats(3, dtype="float64")).save(tmp_path)
    numbers = [5, 2**63, 2**64 - 2048]
    y, text, z = nnferry.load(path).run({"x": np.float64(numbers)}).values()
    assert y.tolist() == z.tolist() == numbers
    assert text.tolist() == [str(number) for number in numbers]
