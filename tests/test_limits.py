"""Past each limit of docs/limits.md comes a clear refusal, under a cap on memory and time."""

import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from coreml_builder import layer
from excessive_models import (
    HUGE,
    coreml_network,
    coreml_pipelines,
    integers,
    ir_branches,
    nested,
    onnx_branch,
    onnx_calls,
    onnx_doubled_constant,
    onnx_file,
    onnx_growing_loops,
    onnx_loop,
    onnx_nested_graphs,
    onnx_pattern,
    onnx_sparse,
    onnx_squared_sizes,
    tensorflow_calls,
    tensorflow_graph,
    tensorflow_splat,
    tflite_attachment,
    tflite_calls,
    tflite_shared_tables,
    tflite_shared_text,
    tflite_sparse,
    zipped_zeros,
)
from support import BUILD, NNFERRY, ROOT, run_engine

GIGABYTE = 1 << 30
FORMATS = ["onnx", "tflite", "circle", "mlmodel", "mlpackage", "pb", "savedmodel"]
EVERY_VERB = ["info", "run", "check", "dump --ir", "view", "diff model", "convert out.tflite", "convert out.onnx"]


@pytest.fixture
def capped(tmp_path):
    """Runs lines such as "convert out.onnx" on a file's bytes. Returns the exit status and all that is printed."""

    def run(content, line, memory=2 * GIGABYTE, stack=1 << 20, seconds=20):
        if content:
            (tmp_path / "model").write_bytes(content)
        verb, *rest = line.split()
        caps = ["prlimit", f"--as={memory}", f"--stack={stack}", f"--cpu={seconds}", "--core=0"]
        two_processors = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))]  # threads take room
        command = [*caps, *two_processors, NNFERRY, verb, "model", *rest]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env={"PATH": os.environ["PATH"]})
        return done.returncode, done.stdout + done.stderr

    return run


def assert_refused(outcome, words):
    assert outcome[0] == 1, outcome
    assert words in outcome[1]


DEEP, CALLS = "nested more than 128 deep", "nested more than 100 deep"
PAST_A_LIMIT = {
    "ONNX messages": (DEEP, lambda: onnx_nested_graphs(3000)),
    "ONNX text": (DEEP, lambda: f"graph {{ {nested('node { attribute { g {', '', '}}}', 9999)} }}".encode()),
    "ONNX JSON": (DEEP, lambda: b'{"graph":%b}' % nested(b'{"node":[{"attribute":[{"g":', b"{}", b"}]}]}", 9999)),
    "TensorFlow text": (
        DEEP,
        lambda: tensorflow_graph(f"node {{ {nested('attr { value { func {', '', '}}}', 9999)} }}"),
    ),
    "Core ML pipelines": (DEEP, lambda: coreml_pipelines(1000)),
    "IR branches": (CALLS, lambda: ir_branches(9999)),
    "ONNX calls": (CALLS, lambda: onnx_calls(["y = NEXT(x)"] * 500)),
    "TFLite calls": (CALLS, lambda: tflite_calls(500, 1)),
    "TensorFlow calls": (CALLS, lambda: tensorflow_calls(500, 1)),
    "ONNX recursion": ("calls itself", lambda: onnx_calls(["a = own.f0(x) y = own.f0(a)"])),
    "TFLite recursion": ("call themselves", lambda: tflite_calls(2, 2, "y = CALL x")),
    "TensorFlow recursion": ("call themselves", lambda: tensorflow_calls(1, 2, "f0")),
    "shared tables": ("more objects than it can hold", lambda: tflite_shared_tables(30_000)),
    "shared text": ("16 times over", lambda: tflite_shared_text(3000, 1 << 20)),
    "attached labels": ("grow by more than 16 MB", lambda: tflite_attachment("labels.txt", 20)),
    "ONNX rank": ("rank 9 is past the limit", lambda: onnx_file("y = Neg(x)", "float[1,1,1,1,1,1,1,1,1]")),
    "Core ML rank": ("past the limit", lambda: coreml_network(layer("y = sin x"), shape=[1] * 9)),
    "elements": ("elements is past the limit", lambda: onnx_file("y = Neg(x)", "float[16777216,16777216]")),
    "ONNX sparse": ("out of memory", lambda: onnx_sparse(HUGE)),
    "TFLite sparse": ("out of memory", lambda: tflite_sparse(HUGE)),
}


@pytest.mark.parametrize(("words", "make"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_every_verb_refuses(words, make, capped, tmp_path):
    content = make()
    for line in EVERY_VERB:
        assert_refused(capped(content, line), words)
    assert os.listdir(tmp_path) == ["model"]


INLINED = "more than 262144 nodes"
EXPLODING = {
    "ONNX": (INLINED, lambda: onnx_calls(["a = NEXT(x) y = NEXT(a)"] * 40)),
    "TFLite": (INLINED, lambda: tflite_calls(40, 2)),
    "TensorFlow": (INLINED, lambda: tensorflow_calls(40, 2)),
    "loops": ("shapes of nested loops", lambda: onnx_growing_loops(30)),
}


@pytest.mark.parametrize(("words", "make"), EXPLODING.values(), ids=EXPLODING)
def test_work_that_doubles_at_each_level(words, make, capped):
    assert_refused(capped(make(), "convert out.onnx"), words)


@pytest.mark.parametrize(
    "pattern",
    [
        nested("(", "a", ")", 2000),
        nested("(", "a", ")+", 30),
        "(a{1000}){1000}",
        "((a*)*){40}",
        "((a?|b?){40})*",
        "(a?){0,500}",
        r"(\\b|\\B){40}",
    ],
    ids=range(7),
)
def test_a_costly_pattern(pattern, capped):
    assert_refused(capped(onnx_pattern(pattern), "run"), "its pattern")


def test_a_long_pattern_below_the_limits(tmp_path):
    (tmp_path / "model").write_bytes(onnx_pattern(r"^([(a-z{]{1,500}|[0-9]+)(\\.\\w*)?$"))
    assert [run_engine(tmp_path / "model", {"x": np.array([text])})["y"][0] for text in ("ab{.c", "a1")] == [
        True,
        False,
    ]


# ---- Memory


def constant(name, number):
    return f"{name} = Constant<value_float = {number}>() "


HUGE_WHEN_RUN = {
    "input": lambda: onnx_file("y = Neg(x)", f"float[{HUGE},{HUGE}]"),
    "splat": lambda: onnx_file(integers("s", HUGE, HUGE) + "c = ConstantOfShape(s) y = Add(x, c)", "float[1]"),
    "tile": lambda: onnx_file(
        integers("s", HUGE, HUGE) + "c = Constant<value = float[1,1] {2}>() t = Tile(c, s) y = Add(x, t)", "float[1]"
    ),
    "range": lambda: onnx_file(
        constant("a", 1.0) + constant("b", 2e9) + "r = Range(a, b, a) y = Add(x, r)", "float[1]"
    ),
    "recurrence": lambda: onnx_file(
        "w = Constant<value = float[1,4,1] {1,2,3,4}>() y = LSTM<hidden_size = 1>(x, w, w)", "float[1000000000,1,1]"
    ),
    "TensorFlow splat": lambda: tensorflow_splat(40_000),
    "Core ML splat": lambda: coreml_network(
        layer("c = fillStatic", value=1, targetShape=[HUGE, HUGE]), layer("y = addBroadcastable x c"), shape=[1]
    ),
}


@pytest.mark.parametrize("make", HUGE_WHEN_RUN.values(), ids=HUGE_WHEN_RUN)
def test_a_huge_tensor_takes_no_memory_until_it_is_computed(make, capped):
    content = make()
    for line in ["info", "check", "dump --ir", "view", "convert out.onnx --no-verify"]:
        assert capped(content, line, memory=GIGABYTE // 4)[0] == 0, line
    for line in ["run", "bench", "diff model", "convert out.onnx"]:
        assert_refused(capped(content, line), "out of memory")


def test_more_than_any_machine_has_is_refused_without_a_cap(capped):
    assert_refused(capped(HUGE_WHEN_RUN["splat"](), "run", memory="unlimited"), "out of memory: 4398047 MB more")


@pytest.mark.parametrize("content", [onnx_doubled_constant(40), onnx_squared_sizes(60)], ids=["constant", "size"])
def test_folding_stops_before_it_blows_up(content, capped):
    assert capped(content, "info")[0] == 0


def test_json_whose_tree_would_not_fit(capped):
    content = b'{"graph": {"node": [%b {}]}}' % (b"{}," * 3_000_000)
    assert_refused(capped(content, "info"), "out of memory")


def test_an_array_that_unpacks_hugely(capped, tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (1 << 26,)})
    (tmp_path / "x.npz").write_bytes(zipped_zeros("x.npy", 256, header.getvalue()))
    assert_refused(capped(onnx_file("y = Neg(x)"), "run --input x.npz", memory=GIGABYTE // 4), "out of memory")


# ---- The stack

NEARLY_TOO_DEEP = {
    "ONNX": lambda: onnx_calls([onnx_branch("NEXT")] * 45),
    "TFLite": lambda: tflite_calls(95, 1),
    "TensorFlow": lambda: tensorflow_calls(95, 1),
    "Core ML": lambda: coreml_pipelines(55),
    "IR": lambda: ir_branches(95),
}


@pytest.mark.parametrize("make", NEARLY_TOO_DEEP.values(), ids=NEARLY_TOO_DEEP)
def test_no_stack_overflows_and_a_megabyte_is_enough(make, capped):
    content = make()
    for line in ["run", "view", "dump", "convert out.tflite", "convert out.pb"]:
        assert capped(content, line)[0] == 0, line
        for kilobytes in (128, 192, 256, 384, 512):
            status, text = capped(content, line, stack=kilobytes << 10)
            assert status == 0 or (status == 1 and "this thread's stack" in text), (line, kilobytes)


ON_A_SMALL_THREAD = """
import concurrent.futures, sys, threading, nnferry
threading.stack_size(128 << 10)
with concurrent.futures.ThreadPoolExecutor(1) as thread:
    for path in sys.argv[1:]:
        print(thread.submit(nnferry.convert, path, "out.tflite").exception())
"""


def test_a_thread_with_a_small_stack(tmp_path):
    (tmp_path / "deep").write_bytes(NEARLY_TOO_DEEP["TFLite"]())
    command = [sys.executable, "-c", ON_A_SMALL_THREAD, ROOT / "examples/digits.onnx", "deep"]
    printed = subprocess.check_output(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": BUILD / "python"}, text=True
    )
    assert printed.splitlines() == ["None", "'deep': the model is nested too deeply for this thread's stack"]


# ---- Loops that never end

ENDLESS = onnx_file(onnx_loop("next = Sin(h)"))


def reason_not_verified(outcome):
    assert outcome[0] == 0, outcome
    return json.loads(outcome[1])["reason"]


def test_a_loop_that_plainly_never_ends_is_refused(capped):
    content = onnx_file(onnx_loop("next = Sin(h)").replace("Equal(i, i)", "Identity(go)"))
    assert_refused(capped(content, "run"), "so it never ends")


@pytest.mark.parametrize("suffix", FORMATS)
def test_an_endless_loop_is_converted_to_and_from_each_format(suffix, capped, tmp_path):
    assert "after 100000 turns" in reason_not_verified(capped(ENDLESS, f"convert out.{suffix} --json"))
    (tmp_path / "model").unlink()
    (tmp_path / f"out.{suffix}").rename(tmp_path / "model")
    assert "after 100000 turns" in reason_not_verified(capped(None, "convert back.onnx --json"))


def test_an_endless_loop_on_constants_is_not_folded(capped):
    content = onnx_file("c = Constant<value_floats = [1.0]>()" + onnx_loop("next = Sin(h)", start="c"))
    assert "has not ended" in reason_not_verified(capped(content, "convert out.tflite --json"))


def test_an_endless_loop_that_grows(capped):
    content = onnx_file(onnx_loop("next = Concat<axis = 0>(h, h)"))
    assert "grown by 256 MB" in reason_not_verified(
        capped(content, "convert out.tflite --json", 4 * GIGABYTE, seconds=60)
    )


def test_an_endless_loop_of_long_loops(capped):
    """No loop but the outermost reaches the limit on turns, and that would take hours."""
    inner = "n = Constant<value_int = 99000>()" + onnx_loop("next = Sin(h)", turns="n")
    content = onnx_calls([onnx_loop("next = NEXT(h)"), inner])
    assert "after 15 seconds" in reason_not_verified(capped(content, "convert out.tflite --json", seconds=25))


@pytest.mark.parametrize(
    "line",
    [
        "convert out.tflite --quantize int8 --calibration x.npy",
        "check --fp16",
        "diff model",
        "view --against model",
    ],
)
def test_no_other_verb_waits_for_an_endless_loop(line, capped, tmp_path):
    np.save(tmp_path / "x.npy", np.float32([[1, 2], [3, 4]]))
    assert "has not ended" in capped(ENDLESS, line)[1]
