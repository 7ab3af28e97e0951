"""What `--target` predicts and writes, judged by TFLite Micro, LiteRT, its GPU accelerator and coremltools."""

import json
import re
import subprocess

import nnferry
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from onnx_builder import OnnxModel
from onnx_cases import CASES
from support import (
    assert_same,
    cli,
    convert,
    interface,
    operator_counts,
    read_tflite,
    run_litert,
    run_owner,
    tflite_operators,
)
from target_runtimes import as_declared, micro_arena_size, run_gpu, run_micro
from tensors import floats, integers, result, weights
from tflite_builder import TfliteModel, op, pack

IMAGE = floats(1, 3, 12, 12)
CLASSIFIER = OnnxModel(
    """a = Conv<pads=[1,1,1,1]>(x, w); b = HardSwish(a); c = Conv<strides=[2,2], group=2>(b, v); d = LeakyRelu(c);
    e = MaxPool<kernel_shape=[2,2]>(d); f = Relu(e); g = GlobalAveragePool(f); h = Flatten(g); i = Gemm(h, u, k);
    y = Softmax(i)""",
    x=IMAGE,
    w=weights(8, 3, 3, 3),
    v=weights(16, 4, 3, 3, low=-0.2, high=0.2),
    u=weights(16, 10, low=-0.2, high=0.2),
    k=weights(10),
)
DENSE = OnnxModel("y = MatMul(x, w)", x=floats(1, 64), w=weights(64, 32))


def check(path, *options, member="target"):
    done = cli("check", path, "--json", *options, check=False)
    prediction = json.loads(done.stdout)[member]
    assert done.returncode == (0 if prediction["fits"] else 1)
    return prediction


def converted(source, target, *options, suffix="tflite"):
    """Converts, and insists that nothing blocks, by the report and by a check of the file."""
    path = source.with_name(f"for_target.{suffix}")
    report = json.loads(cli("convert", source, path, "--target", target, "--json", *options).stdout)
    assert report["verified"]
    assert report["target"]["blockers"] == check(path, "--target", target)["blockers"] == []
    return path


def with_samples(model, folder):
    inputs = {name: np.stack([array, -array, array / 2]) for name, array in model.input_sets()[0].items()}
    np.savez(folder / "samples.npz", **inputs)
    return "--quantize", "int8", "--calibration", folder / "samples.npz"


def fixed_shapes(model):
    shapes = [f"{name}={','.join(map(str, array.shape))}" for name, array in model.input_sets()[0].items()]
    return [word for shape in shapes for word in ("--shape", shape)]


def narrowed(outputs):
    return {name: array.astype("int32") if array.dtype == "int64" else array for name, array in outputs.items()}


def assert_runs(runner, path, source, inputs, tolerance=1e-4):
    assert_same(runner(path, as_declared(path, inputs)), narrowed(run_owner(source, inputs)), tolerance)


def messages(prediction, kind="blockers"):
    return " | ".join(f"{finding['place']}: {finding['message']}" for finding in prediction[kind])


# ---- The GPU

GPU_MODELS = {
    "a broadcast of heads": OnnxModel("y = Expand(x, s)", x=floats(1, 4, 1, 64), s=[1, 4, 8, 64]),
    "a long tiling": OnnxModel("y = Expand(x, s)", x=floats(1, 1, 5), s=[1, 43, 5]),
    "a gather that reshapes": OnnxModel("y = GatherND(x, i)", x=floats(512), i=np.arange(512).reshape(1, 512, 1)),
    "int64 indices": OnnxModel("y = Gather(w, i)", w=weights(9, 5), i=integers(2, 3, low=-9, high=8, dtype="int64")),
    "five axes": OnnxModel(
        "a = Reshape(x, s); b = Transpose(a); y = Reshape(b, t)", x=floats(6, 120), s=[2, 3, 4, 5, 6], t=[30, 24]
    ),
    "both operands broadcast": OnnxModel("y = Mul(a, b)", a=floats(1, 5, 1), b=floats(1, 1, 7)),
    "a constant with rows": OnnxModel("y = Add(x, w)", x=floats(4, 3), w=weights(4, 3)),
    "a padding with three axes": OnnxModel("y = Pad(x, p)", x=floats(3, 4, 5), p=[0, 1, 0, 0, 0, 2]),
    "an output that is summed": OnnxModel(
        "s = Add(x, z); y = ReduceSum(s, a)", outputs="s y", x=floats(1, 8, 16), z=floats(1, 8, 16), a=[1]
    ),
} | {
    name: CASES[name]
    for name in [
        "AveragePool counts padding",
        "ConvTranspose SAME_UPPER",
        "CumSum exclusive=1, reverse=1",
        "Layout through PRelu",
        "Layout through Split",
        "MatMul weights on the left",
        "MatMul (2, 1, 5, 7) by (3, 7, 4)",
        "Pow -1.0 of signed bases",
        "Slice backwards with steps",
        "Where broadcast",
    ]
}


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu")
    try:
        run_gpu(convert(DENSE.save(folder), folder / "dense.tflite"), DENSE.input_sets()[0])
    except RuntimeError:
        pytest.skip("LiteRT's GPU accelerator finds no Vulkan device")
    return run_gpu


@pytest.mark.parametrize("name", GPU_MODELS)
def test_what_blocks_the_gpu_is_rewritten(name, tmp_path):
    source, shapes = GPU_MODELS[name].save(tmp_path), fixed_shapes(GPU_MODELS[name])
    plain = check(convert(source, tmp_path / "plain.tflite", *shapes), "--target", "litert-gpu")
    assert plain["blockers"] or plain["warnings"]
    assert plain["lasting_blockers"] == 0
    path = converted(source, "litert-gpu", *shapes)
    assert not {"BROADCAST_TO", "GATHER_ND"} & set(operator_counts(path))
    for tensor in read_tflite(path).subgraphs[0].tensors:
        assert tensor.type != schema.TensorType.INT64
        assert len(tensor.shape) <= 4
    assert_runs(run_litert, path, source, GPU_MODELS[name].input_sets()[0])


@pytest.mark.parametrize("name", GPU_MODELS)
def test_the_gpu_accelerator_runs_all_of_it(name, gpu, tmp_path):
    source = GPU_MODELS[name].save(tmp_path)
    path = converted(source, "litert-gpu", *fixed_shapes(GPU_MODELS[name]))
    assert_runs(gpu, path, source, GPU_MODELS[name].input_sets()[0], 1e-3)


def test_a_gather_that_moves_nothing_is_a_reshape(tmp_path):
    assert operator_counts(converted(GPU_MODELS["a gather that reshapes"].save(tmp_path), "litert-gpu")) == {
        "RESHAPE": 1
    }


def test_what_still_blocks_is_listed_and_the_file_is_written(tmp_path):
    model = OnnxModel("t = Relu(x); y, i = TopK(t, k)", x=floats(2, 9), k=[3])
    source, path = model.save(tmp_path), tmp_path / "gpu.tflite"
    assert re.search(
        "blocker: node 'y' .TopK.: .* no TOPK_V2", cli("convert", source, path, "--target", "litert-gpu").stdout
    )
    assert_runs(run_litert, path, source, model.input_sets()[0])


def test_one_mask_for_several_heads_is_a_warning(tmp_path):
    nodes = "s = MatMul(q, k); t = Add(s, m); y = Softmax(t)"
    model = OnnxModel(nodes, q=floats(1, 4, 8, 16), k=floats(1, 4, 16, 8), m=floats(1, 1, 8, 8))
    prediction = check(model.save(tmp_path), "--target", "litert-gpu")
    assert prediction["fits"]
    assert re.search("node 't' .*mask.*--vectors", messages(prediction, "warnings"))


# ---- Dynamic tensors

DYNAMIC = TfliteModel(
    op("shape = SHAPE x", "Shape", outType=schema.TensorType.INT32),
    op("batch = STRIDED_SLICE shape zero one one", "StridedSlice", shrinkAxisMask=1),
    op("sizes = PACK batch rest", "Pack", valuesCount=2),
    op("flat = RESHAPE x sizes"),
    op("y = SOFTMAX flat", "Softmax", beta=1.0),
    x=floats("N", 4, 4, 3),
    zero=[0],
    one=[1],
    rest=np.int32(48),
    **dict.fromkeys(["shape", "batch", "sizes"], result("int32")),
)


@pytest.mark.parametrize("target", ["litert-gpu", "edgetpu"])
def test_a_dynamic_tensor_is_named_with_its_cause(target, tmp_path):
    assert re.search(
        "'flat' is dynamic.*input 'x'.*--shape", messages(check(DYNAMIC.save(tmp_path), "--target", target))
    )


def test_fixing_the_batch_folds_the_chain(tmp_path):
    source = DYNAMIC.save(tmp_path)
    path = converted(source, "litert-gpu")
    assert operator_counts(path) == {"RESHAPE": 1, "SOFTMAX": 1}
    assert interface(path)[0][0].shape == [1, 4, 4, 3]
    assert_runs(run_litert, path, source, {"x": DYNAMIC.input_sets()[0]["x"][:1]})


def test_other_free_sizes_stop_a_microcontroller(tmp_path):
    source = OnnxModel("y = Relu(x)", x=floats(1, "H", 3)).save(tmp_path)
    done = cli("convert", source, tmp_path / "micro.tflite", "--target", "tflite-micro", check=False)
    assert done.returncode == 1
    assert re.search("input 'x'.*--shape", done.stderr)
    assert not (tmp_path / "micro.tflite").exists()


# ---- TFLite Micro

MICRO_CASES = [
    "Sign",
    "Gelu",
    "Tile",
    "LRN defaults",
    "ArgMax",
    "Min int64",
    "Transpose bool",
    "LSTM forward",
    "Mul float16",
]


@pytest.mark.parametrize("name", MICRO_CASES)
def test_micro_runs_what_is_written_for_it(name, tmp_path):
    source, inputs = CASES[name].save(tmp_path), CASES[name].input_sets()[0]
    expected = narrowed(run_owner(source, inputs))
    actual = run_micro(converted(source, "tflite-micro"), inputs)
    assert_same({name: array.astype(expected[name].dtype) for name, array in actual.items()}, expected)


@pytest.mark.parametrize("target", ["tflite-micro", "litert-gpu", "tflite-2.4"])
def test_a_spectrum_needs_no_fourier_operator(target, tmp_path):
    model = OnnxModel("y = DFT<onesided=1>(x)", x=floats(2, 16, 1))
    source = model.save(tmp_path)
    assert_runs(run_litert, converted(source, target), source, model.input_sets()[0])


def test_micro_joins_more_than_ten_parts(tmp_path):
    model = OnnxModel(f"n = Neg(x); y = Concat<axis=0>({', '.join('xn' * 11)})", x=floats(2, 3))
    source = model.save(tmp_path)
    assert_runs(run_micro, converted(source, "tflite-micro"), source, model.input_sets()[0])


def test_micro_refuses_what_it_has_no_kernel_for(tmp_path):
    source = CASES["TopK"].save(tmp_path)
    assert "has no TOPK_V2" in messages(check(source, "--target", "tflite-micro"))
    with pytest.raises(RuntimeError):
        run_micro(convert(source, tmp_path / "plain.tflite"), CASES["TopK"].input_sets()[0])


def dense_layer(folder, x, w, y):
    """FULLY_CONNECTED, from tensors as the schema has them and the codes of the weight."""
    codes = np.int8(np.arange(np.prod(w.shape)) * 37 % 255 - 127)
    w.buffer, w.type = 1, schema.TensorType.INT8
    operator = schema.OperatorT(0, [0, 1, -1], [2], schema.BuiltinOptions.FullyConnectedOptions)
    operator.builtinOptions = schema.FullyConnectedOptionsT()
    builtin = schema.BuiltinOperator.FULLY_CONNECTED
    version = 4 if x.quantization else 12 if len(w.quantization.scale) > 1 else 3
    model = schema.ModelT(3, [schema.OperatorCodeT(builtin, None, version, builtin)])
    model.subgraphs = [schema.SubGraphT([x, w, y], [0], [2], [operator])]
    model.buffers = [schema.BufferT(), schema.BufferT(codes.view(np.uint8))]
    (folder / "dense.tflite").write_bytes(pack(model))
    return folder / "dense.tflite"


def tensor(name, shape, *scales):
    quantization = schema.QuantizationParametersT(scale=list(scales), zeroPoint=[0] * len(scales)) if scales else None
    return schema.TensorT(shape, schema.TensorType.INT8 if scales else 0, name=name, quantization=quantization)


@pytest.mark.parametrize("target", ["tflite-micro", "edgetpu", "tflite-2.5"])
def test_rows_keep_their_scales_without_a_per_channel_dense_layer(target, tmp_path):
    source = dense_layer(tmp_path, tensor("x", [1, 4], 0.05), tensor("w", [2, 4], 0.001, 0.1), tensor("y", [1, 2], 0.1))
    assert "scale for each row" in messages(check(source, "--target", target), "warnings")
    path = converted(source, target)
    assert "FULLY_CONNECTED" not in operator_counts(path)
    inputs = {"x": np.int8([[-40, 25, 9, 33]])}
    for runner in run_litert, run_micro:
        assert_same(runner(path, inputs), run_litert(source, inputs), steps=1)


def test_a_hybrid_layer_is_named_and_then_widened(tmp_path):
    source = dense_layer(tmp_path, tensor("x", [1, 64]), tensor("w", [32, 64], 0.01), tensor("y", [1, 32]))
    assert re.search("node 'y' .FULLY_CONNECTED.: it is hybrid", messages(check(source, "--target", "tflite-micro")))
    path = converted(source, "tflite-micro")
    assert operator_counts(path) == {"FULLY_CONNECTED": 1}
    assert_runs(run_micro, path, source, DENSE.input_sets()[0], 0.02)  # LiteRT rounds the input too


def test_micro_takes_no_quantisation_of_weights_alone(tmp_path):
    options = "--target", "tflite-micro", "--quantize", "dynamic"
    done = cli("convert", DENSE.save(tmp_path), tmp_path / "micro.tflite", *options, check=False)
    assert done.returncode == 2
    assert "int8" in done.stderr


@pytest.mark.parametrize("is_quantized", [False, True])
def test_the_arena_is_enough_and_not_much_more(is_quantized, tmp_path):
    source = CLASSIFIER.save(tmp_path)
    path = converted(source, "tflite-micro", *(with_samples(CLASSIFIER, tmp_path) if is_quantized else ()))
    estimate = check(path, "--target", "tflite-micro")["arena_bytes"]
    assert micro_arena_size(path) <= estimate < micro_arena_size(path) + 2048
    assert_runs(lambda path, inputs: run_micro(path, inputs, estimate), path, source, CLASSIFIER.input_sets()[0], 0.1)


PROGRAM = """
#include <stdio.h>
#include "%s"
#ifdef __cplusplus
struct Resolver { int AddFullyConnected() { return fputs("dense", stderr) < 0; } } resolver;
static const bool registered = model_2_nets_add_operators(resolver);
#endif
int main(void) {
  fwrite(model_2_nets_data, 1, model_2_nets_size, stdout);
  return (unsigned long)model_2_nets_data %% 16 || model_2_nets_operator_count != 1 || model_2_nets_arena_size < 384;
}
"""


@pytest.mark.parametrize(("suffix", "compiler"), [("h", "cc"), ("c", "cc"), ("cc", "c++")])
def test_a_c_array_holds_the_file_and_none_of_its_text(suffix, compiler, tmp_path):
    name = '*/ "; #error\n'
    source = dense_layer(tmp_path, tensor(name, [1, 64]), tensor("w", [32, 64], 0.01), tensor("y", [1, 32]))
    array = convert(source, tmp_path / f"2-nets.{suffix}", "--target", "tflite-micro")
    assert "error" not in array.read_text()
    (tmp_path / "main.c").write_text(PROGRAM % array.name)
    subprocess.run([compiler, "-Wall", "-Werror", "main.c", "-o", "main"], cwd=tmp_path, check=True)
    done = subprocess.run(tmp_path / "main", capture_output=True, check=True)
    assert done.stdout == converted(source, "tflite-micro").read_bytes()
    assert done.stderr == (b"dense" if compiler == "c++" else b"")


# ---- The Edge TPU


def test_a_quantised_network_is_left_with_operators_that_the_edge_tpu_has(tmp_path):
    source = CLASSIFIER.save(tmp_path)
    assert check(source, "--target", "edgetpu")["share_behind_blockers"] == 1
    path = converted(source, "edgetpu", *with_samples(CLASSIFIER, tmp_path))
    assert not {"HARD_SWISH", "LEAKY_RELU", "RELU_0_TO_1"} & set(operator_counts(path))
    assert operator_counts(path)["DEQUANTIZE"] == 1
    assert all(not options.fusedActivationFunction for name, _, options in tflite_operators(path) if "POOL" in name)
    assert_runs(run_litert, path, source, CLASSIFIER.input_sets()[0], 0.1)


@pytest.mark.parametrize(("height", "is_blocked"), [(256, True), (64, False)])
def test_the_first_blocker_and_the_work_behind_it(height, is_blocked, tmp_path):
    nodes = "m = ReduceMean<axes=[2,3]>(x); y = Conv(m, w); z = Conv<strides=[256,256]>(x, v)"
    model = OnnxModel(nodes, outputs="y z", x=floats(1, 3, height, 128), w=weights(12, 3, 1, 1), v=weights(4, 3, 1, 1))
    path = convert(
        model.save(tmp_path), tmp_path / "int8.tflite", "--io-layout", "nhwc", *with_samples(model, tmp_path)
    )
    prediction = check(path, "--target", "edgetpu")
    assert ["MEAN" in blocker["place"] for blocker in prediction["blockers"]] == [True] * is_blocked
    assert prediction["share_behind_blockers"] == 0.75 * is_blocked
    text = cli("check", path, "--target", "edgetpu", check=False).stdout
    assert "Prediction" in text
    assert ("75% of the work" in text) == is_blocked


# ---- Releases of TFLite


def versions(path):
    return {(name, version) for name, version, _ in tflite_operators(path)}


def test_a_dense_layer_too_new_for_a_runtime(tmp_path):
    rows = np.linspace(0.001, 0.01, 32)
    source = dense_layer(tmp_path, tensor("x", [1, 64]), tensor("w", [32, 64], *rows), tensor("y", [1, 32]))
    prediction = check(source, "--target", "tflite-2.16")
    assert "version 12 of FULLY_CONNECTED needs TFLite 2.17" in messages(prediction)
    assert prediction["oldest_runtime"] == "tflite-2.17"
    assert json.loads(cli("info", source, "--json").stdout)["facts"]["oldest runtime"] == "2.17"
    assert check(source, "--target", "tflite-2.17.1")["fits"]
    path = converted(source, "tflite-2.5")
    assert versions(path) == {("DEQUANTIZE", 2), ("MUL", 1), ("BATCH_MATMUL", 1)}
    assert path.stat().st_size < 2 * 32 * 64
    assert_runs(run_litert, path, source, DENSE.input_sets()[0], 0.02)


@pytest.mark.parametrize(("target", "version"), [("tflite-2.12", 3), ("tflite-2.13", 4), ("litert-gpu", 3)])
def test_an_activation_is_fused_only_where_the_version_allows(target, version, tmp_path):
    model = OnnxModel("t = ConvTranspose(x, w, b); y = Relu(t)", x=IMAGE, w=weights(3, 4, 2, 2), b=weights(4))
    source = model.save(tmp_path)
    path = converted(source, target)
    assert ("TRANSPOSE_CONV", version) in versions(path)
    assert_runs(run_litert, path, source, model.input_sets()[0])


@pytest.mark.parametrize(
    ("name", "newer"), [("Gelu", ("GELU", 1)), ("Conv grouped", ("CONV_2D", 6)), ("Sign", ("SIGN", 1))]
)
def test_an_old_runtime_gets_older_operators(name, newer, tmp_path):
    source = CASES[name].save(tmp_path)
    assert newer in versions(convert(source, tmp_path / "plain.tflite"))
    path = converted(source, "tflite-2.5")
    assert newer not in versions(path)
    assert_runs(run_litert, path, source, CASES[name].input_sets()[0])


# ---- iOS


def specification(path):
    from coremltools.models.utils import load_spec  # slow to import

    return load_spec(str(path))


@pytest.mark.parametrize(
    ("mode", "own", "target", "version"), [("w8", 7, "ios15", 6), ("w4", 9, "ios17", 6), ("int8", 8, "ios16", 7)]
)
def test_an_older_ios_gets_an_older_program(mode, own, target, version, tmp_path):
    source = DENSE.save(tmp_path)
    options = with_samples(DENSE, tmp_path) if mode == "int8" else ("--quantize", mode)
    plain = convert(source, tmp_path / "plain.mlpackage", *options)
    assert specification(plain).specificationVersion == own
    assert f"specification version {own}" in messages(check(plain, "--target", target))
    assert specification(converted(source, target, *options, suffix="mlpackage")).specificationVersion == version


def test_half_floats_are_widened_at_the_interface_of_ios15(tmp_path):
    path = converted(CASES["Mul float16"].save(tmp_path), "ios15", suffix="mlpackage")
    assert specification(path).specificationVersion == 6


def test_ios_names_the_node_that_needs_a_later_version(tmp_path):
    source = OnnxModel("y = ConvTranspose(x, w)", x=IMAGE, w=floats(3, 4, 2, 2)).save(tmp_path)
    assert re.search("node 'y' .ConvTranspose.: .*ios17", messages(check(source, "--target", "ios16")))
    assert "ios14" in messages(check(CASES["Conv 3-D"].save(tmp_path), "--target", "ios13"))


def test_there_are_no_programs_before_ios15(tmp_path):
    source = DENSE.save(tmp_path)
    assert ".mlmodel" in cli("convert", source, tmp_path / "old.mlpackage", "--target", "ios13", check=False).stderr
    assert specification(converted(source, "ios13", suffix="mlmodel")).specificationVersion == 4


# ---- Half precision


def half_precision(model, folder, fill):
    np.savez(
        folder / "filled.npz", **{name: np.full_like(array, fill) for name, array in model.input_sets()[0].items()}
    )
    return check(model.save(folder), "--fp16", "--input", folder / "filled.npz", member="fp16")


PLANE = floats(1, 112, 112, 1)
OVERFLOWS = {
    "a sum": (OnnxModel("s = ReduceSum(x, a); y = Mul(s, k)", x=PLANE, a=[1, 2], k=1 / 12544), 6, "s", 75264),
    "a mean": (OnnxModel("y = ReduceMean<axes=[1,2]>(x)", x=PLANE), 6, "y", 75264),
    "a pooling": (OnnxModel("y = AveragePool<kernel_shape=[112,112]>(x)", x=floats(1, 1, 112, 112)), 6, "y", 75264),
    "exponentials": (OnnxModel("e = Exp(x); s = ReduceSum(e, a); y = Log(s)", x=floats(1, 32), a=[1]), 8, "s", 95390.7),
    "squares": (
        OnnxModel("m = Mul(x, k); y = LayerNormalization(m, g)", x=floats(1, 2), k=[1.0, -1.0], g=[1.0, 1.0]),
        300,
        "y",
        90000,
    ),
}


@pytest.mark.parametrize("name", OVERFLOWS)
def test_the_first_overflow_is_named(name, tmp_path):
    model, fill, node, peak = OVERFLOWS[name]
    first = half_precision(model, tmp_path, fill)["blockers"][0]
    assert f"node '{node}'" in first["place"]
    assert f"reaches {peak}" in first["message"]
    assert half_precision(model, tmp_path, 1)["fits"]


def test_a_sum_that_depends_on_its_order_is_a_warning(tmp_path):
    model = OnnxModel("y = MatMul(x, w)", x=floats(1, 4), w=np.float32([[200], [200], [-200], [-200]]))
    prediction = half_precision(model, tmp_path, 200)
    assert prediction["fits"]
    assert "reaches 80000" in messages(prediction, "warnings")


def test_a_mask_of_infinities_is_no_overflow(tmp_path):
    assert half_precision(OnnxModel("t = Add(x, m); y = Softmax(t)", x=floats(1, 2), m=[0.0, -np.inf]), tmp_path, 1)[
        "fits"
    ]


# ---- The fronts


def test_damaged_files_get_a_verdict(tmp_path):
    source = CLASSIFIER.save(tmp_path)
    whole = convert(source, tmp_path / "int8.tflite", *with_samples(CLASSIFIER, tmp_path)).read_bytes()
    random = np.random.default_rng(0)
    for target in ["litert-gpu", "tflite-micro", "edgetpu", "tflite-2.5"] * 50:
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[random.integers(8, len(whole), 2)] = random.choice([0, 1, 2, 9, 127, 255], 2)
        (tmp_path / "damaged.tflite").write_bytes(damaged)
        assert cli("check", tmp_path / "damaged.tflite", "--target", target, check=False).returncode in (0, 1)


def test_the_viewer_colours_the_blockers(tmp_path):
    source = OnnxModel("t = Relu(x); y = ArgMax(t)", x=floats(2, 9)).save(tmp_path)
    marks = {}
    for target in "litert-gpu", "tflite-2.5":
        cli("view", source, "-o", tmp_path / "graph.svg", "--target", target)
        marks[target] = len(re.findall(r'class="[^"]*heat-?5', (tmp_path / "graph.svg").read_text()))
    assert marks == {"litert-gpu": 1, "tflite-2.5": 0}


def test_python_gives_what_the_command_gives(tmp_path):
    source = DENSE.save(tmp_path)
    report = nnferry.convert(source, tmp_path / "micro.tflite", target="tflite-micro")
    assert report.prediction["operators"] == ["AddFullyConnected"]
    assert (
        nnferry.check(source, target="tflite-micro")["target"]
        == report.prediction
        == check(source, "--target", "tflite-micro")
    )
    assert not nnferry.check(source, fp16=True, data={"x": np.full((1, 64), 1e5, "float32")})["fp16"]["fits"]
    assert "predicted to block edgetpu" in nnferry.view(source, target="edgetpu").text


@pytest.mark.parametrize("target", ["edge-tpu", "tflite-2", "tflite-2.99", "tflite-1.16", "tflite-2.5.", "ios19"])
def test_an_unknown_target_is_wrong_usage(target, tmp_path):
    done = cli("check", DENSE.save(tmp_path), "--target", target, check=False)
    assert done.returncode == 2
    assert "tflite-micro" in done.stderr


def test_a_target_of_another_format_is_wrong_usage(tmp_path):
    done = cli("convert", DENSE.save(tmp_path), tmp_path / "model.circle", "--target", "edgetpu", check=False)
    assert done.returncode == 2
    assert "takes the format tflite" in done.stderr
