"""The ways in which TFLite and Circle store weights: read right, and kept as small where the target can."""

import itertools
import random

import ml_dtypes
import numpy as np
import onnx
import pytest
from file_builder import (
    File,
    circle,
    filled,
    operator_names,
    packed,
    parsed,
    random_floats,
    run_onert,
    save_onnx,
    tensor_kinds,
)
from support import assert_same, cli, convert, operator_counts, run_engine, run_litert, run_owner

ROWS, DEPTH = 48, 256
ROUNDED_INPUTS = 3e-2  # a layer that multiplies by codes rounds its input to 8 bits


def random_codes(kind, *shape):
    bits = int(kind[-1])
    lowest = 0 if kind.startswith("U") else -(1 << bits - 1)
    return np.random.default_rng(bits).integers(lowest, lowest + (1 << bits), shape)


def random_scales(*shape, dtype="float16"):
    return (random_floats(*shape) * 0.02 + 0.03).astype(dtype)


def add_dense(file, weight, reals, **options):
    x = random_floats(3, reals.shape[1])
    file.op(
        "FULLY_CONNECTED", [file.input("x", x), weight, -1], file.output([3, len(reals)]), "FullyConnected", **options
    )
    return {"y": x @ reals.T.astype("float32")}


def add_dequantised_dense(file, weight, reals):
    return add_dense(file, file.op("DEQUANTIZE", [weight], file.tensor(reals.shape)), reals)


def convert_everywhere(file, expected, tolerance=None):
    """Judges the engine, ONNX and TFLite, and that no file is much larger than the source."""
    source = file.save()
    assert_same(run_engine(source, file.inputs), expected)
    written = {
        suffix: convert(source, source.with_name(f"converted.{suffix}")) for suffix in ("onnx", "tflite", "circle")
    }
    assert_same(run_owner(written["onnx"], file.inputs), expected)
    assert_same(run_owner(written["tflite"], file.inputs), expected, tolerance)
    return written


def assert_small(paths, source):
    for path in paths:
        assert path.stat().st_size < 1.1 * source.stat().st_size + 1500, path.name


# ---- Narrow types


@pytest.mark.parametrize(
    ("suffix", "kind"),
    [("tflite", "INT4"), ("tflite", "UINT4"), ("tflite", "INT2"), ("circle", "INT4"), ("circle", "UINT4")],
)
@pytest.mark.parametrize("scale_count", [1, ROWS])
def test_codes_of_fewer_than_8_bits(tmp_path, suffix, kind, scale_count):
    file = File(tmp_path / f"source.{suffix}")
    codes, scales = random_codes(kind, ROWS, DEPTH), random_scales(scale_count, 1, dtype="float32")
    zero_point = 5 if kind == "UINT4" else 0
    weight = file.tensor(
        codes.shape, kind, data=packed(codes, int(kind[-1])), quantization=file.scaled(scales, zero_point)
    )
    written = convert_everywhere(file, add_dequantised_dense(file, weight, (codes - zero_point) * scales))
    if kind == "INT2":
        del written["circle"]  # which has no such type
    assert_small(written.values(), file.path)


def test_bfloat16_weights_stay_narrow(tmp_path):
    file = File(tmp_path / "source.tflite")
    reals = random_floats(ROWS, DEPTH).astype(ml_dtypes.bfloat16)
    expected = add_dense(file, file.op("CAST", [file.constant(reals)], file.tensor(reals.shape)), reals)
    assert_small(convert_everywhere(file, expected).values(), file.path)


# ---- Blocks


def add_blockwise(file, kind, shape, block, by_shape=False, has_zero_points=False):
    codes = random_codes(kind, *shape)
    grid = [-(-size // step) for size, step in zip(shape, block, strict=True)]
    scales, zero_points = random_scales(*grid), random_codes("UINT2", *grid).astype("int32") * has_zero_points
    details = {"scales": file.constant(scales), "zeroPoints": file.constant(zero_points) if has_zero_points else -1}
    details |= {"blockShape": list(block)} if by_shape else {"blockSize": block[-1]}
    quantization = file.detailed("BlockwiseQuantization", **details)
    weight = file.tensor(shape, kind, data=packed(codes, int(kind[-1])), quantization=quantization)
    blocks = np.ix_(*(np.arange(size) // step for size, step in zip(shape, block, strict=True)))
    return weight, ((codes - zero_points[blocks]) * scales[blocks].astype("float32")).astype("float32")


@pytest.mark.parametrize(
    ("kind", "by_shape", "has_zero_points"),
    [("INT4", False, False), ("INT4", True, True), ("UINT4", True, True), ("INT8", True, False)],
)
def test_a_blockwise_layer_stays_one(tmp_path, kind, by_shape, has_zero_points):
    file = File(tmp_path / "source.tflite")
    expected = add_dense(file, *add_blockwise(file, kind, (ROWS, DEPTH), (1, 32), by_shape, has_zero_points))
    written = convert_everywhere(file, expected, ROUNDED_INPUTS)
    assert_same(run_litert(written["tflite"], file.inputs), run_litert(file.path, file.inputs), ROUNDED_INPUTS)
    assert operator_names(written["tflite"]) == ["FULLY_CONNECTED"]
    assert_small(written.values(), file.path)
    if not has_zero_points:
        assert operator_counts(written["onnx"])["DequantizeLinear"] == 1
        assert_same(run_onert(written["circle"], file.inputs), expected, ROUNDED_INPUTS)


def test_a_blockwise_layer_on_codes(tmp_path):
    file = File(tmp_path / "source.tflite")
    x = file.input("x", random_codes("INT8", 3, DEPTH).astype("int8"), quantization=file.scaled(0.01, 2))
    weight, _ = add_blockwise(file, "INT4", (ROWS, DEPTH), (1, 32), by_shape=True)
    y = file.output([3, ROWS], "INT8", quantization=file.scaled(0.05))
    file.op("FULLY_CONNECTED", [x, weight, -1], y, "FullyConnected")
    expected = run_litert(file.save(), file.inputs)
    assert_same(run_engine(file.path, file.inputs), expected, steps=1)
    assert_same(run_litert(convert(file.path, tmp_path / "m.tflite"), file.inputs), expected, steps=1)


@pytest.mark.parametrize("block", [(1, 32), (16, 1), (4, 8), (1, 48), (ROWS, DEPTH)])
def test_blocks_of_any_shape_that_are_dequantised_stay_exact(tmp_path, block):
    file = File(tmp_path / "source.tflite")
    expected = add_dequantised_dense(file, *add_blockwise(file, "INT4", (ROWS, DEPTH), block, by_shape=True))
    assert_same(run_litert(file.save(), file.inputs), expected)
    assert_small(convert_everywhere(file, expected).values(), file.path)


def test_circle_has_another_tag_for_blocks(tmp_path):
    file = File(tmp_path / "source.circle")
    expected = add_dense(file, *add_blockwise(file, "INT4", (ROWS, DEPTH), (1, 64)))
    written = convert_everywhere(file, expected, ROUNDED_INPUTS)
    assert_same(run_onert(written["circle"], file.inputs), expected, ROUNDED_INPUTS)


def test_scales_along_several_axes(tmp_path):
    file = File(tmp_path / "source.tflite")
    codes, scales = random_codes("INT8", 2, 3, 4).astype("int8"), random_scales(2, 1, 4, dtype="float32")
    details = {"scales": file.constant(scales.ravel()), "zeroPoints": -1, "quantizedDimensions": [0, 2]}
    weight = file.constant(codes, quantization=file.detailed("MultiAxisQuantization", **details))
    reals = file.op("DEQUANTIZE", [weight], file.tensor(codes.shape))
    file.op("ADD", [file.input("x", random_floats(2, 3, 4)), reals], file.output(codes.shape), "Add")
    convert_everywhere(file, {"y": file.inputs["x"] + codes * scales})


def add_ggml(file, kind):
    count = ROWS * DEPTH // 32
    scales, extras = random_scales(count, 1), random_floats(count, 1, seed=1).astype("float16")
    codes = random_codes("UINT4" if "Q4" in kind else "INT8", count, 32)
    stored = codes[:, :16] | codes[:, 16:] << 4 if "Q4" in kind else codes
    header = [scales, extras] if kind.endswith("1") else [scales]
    blocks = np.hstack([*(part.view("uint8") for part in header), stored.astype("uint8")])
    reals = (codes - 8 * (kind == "Q4_0")).astype("float32") * scales + extras * (kind == "Q4_1")
    return file.tensor([ROWS, DEPTH], f"GGML_{kind}", data=blocks.tobytes()), reals.reshape(ROWS, DEPTH)


@pytest.mark.parametrize("kind", ["Q4_0", "Q4_1", "Q8_0", "Q8_1"])
def test_ggml_layers(tmp_path, kind):
    file = File(tmp_path / "source.circle")
    expected = add_dense(file, *add_ggml(file, kind))
    written = convert_everywhere(file, expected)
    assert_small(written.values(), file.path)
    assert tensor_kinds(written["circle"])[f"GGML_{kind.replace('8_1', '8_0')}"] == 1
    if kind.endswith("0"):  # onert has no others
        assert_same(run_onert(file.path, file.inputs), expected, ROUNDED_INPUTS)
        assert_same(run_onert(written["circle"], file.inputs), run_onert(file.path, file.inputs))


@pytest.mark.parametrize("indices", [np.array([[5, 0, 47]]), np.array([3, 3], "int32")])
def test_a_ggml_table_is_looked_up_in_blocks(tmp_path, indices):
    file = File(tmp_path / "source.circle")
    table, reals = add_ggml(file, "Q4_0")
    file.op("GATHER", [table, file.input("ids", indices)], file.output([*indices.shape, DEPTH]), "Gather")
    expected = {"y": reals[indices]}
    written = convert_everywhere(file, expected)
    assert "EMBEDDING_LOOKUP" in operator_names(written["tflite"])
    sources = [file.path] * (indices.dtype == "int32")  # onert takes no other indices
    for path in (*sources, written["circle"], convert(written["tflite"], tmp_path / "back.circle")):
        assert_same(run_onert(path, file.inputs), expected)


def test_blocks_from_onnx_become_ggml(tmp_path):
    file = File(tmp_path / "source.circle")
    expected = add_dense(file, *add_ggml(file, "Q4_0"))
    model = onnx.load(convert(file.save(), tmp_path / "m.onnx"))
    [node] = [node for node in model.graph.node if node.op_type == "DequantizeLinear"]
    assert onnx.helper.get_node_attr_value(node, "block_size") == 32
    back = convert(tmp_path / "m.onnx", tmp_path / "back.circle")
    assert tensor_kinds(back)["GGML_Q4_0"] == 1
    assert_same(run_onert(back, file.inputs), expected, ROUNDED_INPUTS)


@pytest.mark.parametrize("has_zero_points", [False, True])
def test_matmul_n_bits_keeps_its_blocks(tmp_path, has_zero_points):
    weights = {"b": packed(random_codes("UINT4", ROWS, DEPTH), 4).reshape(ROWS, -1, 16)}
    weights["scales"] = random_scales(ROWS * DEPTH // 32, dtype="float32")
    if has_zero_points:
        weights["zeros"] = packed(random_codes("UINT4", ROWS, DEPTH // 32), 4)
    sizes = {"K": DEPTH, "N": ROWS, "bits": 4, "block_size": 32}
    node = onnx.helper.make_node("MatMulNBits", ["x", *weights], ["y"], domain="com.microsoft", **sizes)
    inputs = {"x": random_floats(3, DEPTH)}
    source = save_onnx(tmp_path / "source.onnx", [node], inputs["x"], [3, ROWS], **weights)
    written = [convert(source, tmp_path / f"m.{suffix}") for suffix in ("onnx", "tflite")]
    assert operator_counts(written[0])["DequantizeLinear"] == 1
    assert_small(written, source)
    for path in written:
        assert_same(run_owner(path, inputs), run_owner(source, inputs))


# ---- Sparse tensors


def add_sparse(file, dense, block=None, index_type="Int32", order=None, **fields):
    """The last axis of the order is compressed. With a `block`, that is a list of blocks of a matrix."""
    schema, order = file.schema, order or list(range(dense.ndim))
    tiles = dense.transpose(order)
    if block:
        tiles = dense.reshape(len(dense) // block[0], block[0], -1, block[1]).transpose(0, 2, 1, 3)
    rows = tiles.reshape(-1, *tiles.shape[dense.ndim - 1 :])
    is_stored = rows.reshape(*rows.shape[:2], -1).any(axis=2)
    levels = [filled(schema.DimensionMetadataT, denseSize=size) for size in tiles.shape]
    level = levels[dense.ndim - 1] = filled(schema.DimensionMetadataT, format=schema.DimensionType.SPARSE_CSR)
    level.arraySegmentsType = level.arrayIndicesType = getattr(schema.SparseIndexVector, f"{index_type}Vector")
    level.arraySegments, level.arrayIndices = (
        filled(getattr(schema, f"{index_type}VectorT"), values=numbers.tolist())
        for numbers in (np.cumsum([0, *is_stored.sum(axis=1)]), is_stored.nonzero()[1])
    )
    sparsity = filled(schema.SparsityParametersT, traversalOrder=order, dimMetadata=levels)
    if block:
        sparsity.traversalOrder, sparsity.blockMap = [0, 1, 2, 3], [0, 1]
    kind = dense.dtype.name.upper()
    stored = file.tensor(dense.shape, kind, data=rows[is_stored].tobytes(), sparsity=sparsity, **fields)
    return file.op("DENSIFY", [stored], file.tensor(dense.shape, kind, **fields))


def pruned(weight, block=(1, 1), kept=0.1):
    grid = [size // step for size, step in zip(weight.shape, block, strict=True)]
    return weight * np.kron(random_floats(*grid, seed=9) > 1 - 2 * kept, np.ones(block, weight.dtype))


@pytest.mark.parametrize(
    ("block", "index_type", "order"), [(None, "Int32", None), (None, "Uint16", [1, 0]), ((4, 16), "Uint8", None)]
)
def test_sparse_weights_stay_sparse(tmp_path, block, index_type, order):
    file = File(tmp_path / "source.tflite")
    reals = pruned(random_floats(ROWS, DEPTH), block or (1, 1))
    expected = add_dense(file, add_sparse(file, reals, block, index_type, order), reals)
    assert_same(run_litert(file.save(), file.inputs), expected)
    written = convert_everywhere(file, expected)
    assert_small([written["tflite"], written["circle"]], file.path)


def test_sparse_codes(tmp_path):
    file = File(tmp_path / "source.tflite")
    codes = pruned(random_codes("INT8", ROWS, DEPTH).astype("int8"), (1, 16))
    weight = add_sparse(file, codes, (1, 16), quantization=file.scaled(0.5))
    convert_everywhere(file, add_dequantised_dense(file, weight, codes * 0.5))


def test_a_sparse_float16_filter_becomes_a_plain_convolution(tmp_path):
    """As MediaPipe's models have them."""
    file = File(tmp_path / "source.tflite")
    dense = random_floats(16, 1, 1, 24).astype("float16") * (np.arange(384).reshape(16, 1, 1, 24) % 4 == 1)
    weight = file.op("DEQUANTIZE", [add_sparse(file, dense, index_type="Uint8")], file.tensor(dense.shape))
    inputs = [file.input("x", random_floats(1, 5, 5, 24)), weight, file.constant(random_floats(16))]
    file.op("CONV_2D", inputs, file.output([1, 5, 5, 16]), "Conv2D", strideW=1, strideH=1)
    assert len(file.model.buffers[1].data) == 96 * 2
    written = convert_everywhere(file, run_litert(file.save(), file.inputs))
    assert set(operator_counts(written["onnx"])) <= {"Conv", "Transpose", "Cast"}


def break_sparsity(sparsity, fault):
    level = sparsity.dimMetadata[1]
    if fault == "index":
        level.arrayIndices.values[0] = DEPTH
    elif fault == "segments":
        level.arraySegments.values[1] = 10**6
    elif fault == "permutation":
        sparsity.traversalOrder = [0, 0]
    else:
        sparsity.dimMetadata[0].denseSize = 10**9


@pytest.mark.parametrize("fault", ["index", "segments", "permutation", "dense level"])
def test_wrong_sparsity_is_named(tmp_path, fault):
    file = File(tmp_path / "source.tflite")
    reals = pruned(random_floats(ROWS, DEPTH))
    add_dense(file, add_sparse(file, reals), reals)
    break_sparsity(file.graph.tensors[0].sparsity, fault)
    done = cli("run", file.save(), check=False)
    assert done.returncode == 1
    assert fault in done.stderr


# ---- Huffman coding and shuffling


def huffman_coded(data):
    """With a balanced tree, which is as valid as the best one."""

    def grow(symbols, path):
        if len(symbols) == 1:
            return f"0{symbols[0]:08b}", {symbols[0]: path}
        left, right = grow(symbols[: len(symbols) // 2], path + "0"), grow(symbols[len(symbols) // 2 :], path + "1")
        return "1" + left[0] + right[0], left[1] | right[1]

    tree, paths = grow(sorted(set(data)), "")
    bits = "".join(paths[byte] for byte in data)
    return np.array([len(tree), len(bits)], "uint64").tobytes() + np.packbits(list(map(int, tree + bits))).tobytes()


def add_huffman(file, codes):
    data, compression = huffman_coded(codes.tobytes()), circle.CompressionType.HUFFMAN
    return file.tensor(codes.shape, "INT8", data=data, quantization=file.scaled(0.5), compressionType=compression)


def test_a_huffman_stream_that_is_spelled_out(tmp_path):
    """A branch, the leaves 7 and 5, and the paths right, right, left."""
    file = File(tmp_path / "source.circle")
    data = np.array([19, 3], "uint64").tobytes() + b"\x81\xc0\xb8"
    table = file.tensor([3], "UINT8", data=data, compressionType=circle.CompressionType.HUFFMAN)
    file.op("GATHER", [table, file.input("ids", np.arange(3, dtype="int32"))], file.output([3], "UINT8"), "Gather")
    assert run_engine(file.save(), file.inputs)["y"].tolist() == [5, 5, 7]


@pytest.mark.parametrize("kind", ["INT2", "one symbol"])
def test_huffman_weights_stay_coded_in_circle(tmp_path, kind):
    file = File(tmp_path / "source.circle")
    codes = random_codes("INT2", ROWS, DEPTH).astype("int8") if kind == "INT2" else np.full((ROWS, DEPTH), -3, "int8")
    written = convert_everywhere(file, add_dequantised_dense(file, add_huffman(file, codes), codes * 0.5))
    assert_small([written["circle"]], file.path)
    assert any(tensor.compressionType for tensor in parsed(written["circle"]).subgraphs[0].tensors)


def test_shuffled_floats(tmp_path):
    file = File(tmp_path / "source.circle")
    reals = random_floats(32, 5)
    shuffled = reals.reshape(2, 16, 5).transpose(0, 2, 1).reshape(reals.shape)
    form = circle.FullyConnectedOptionsWeightsFormat.SHUFFLED16x1FLOAT32
    expected = add_dense(file, file.constant(shuffled), reals, weightsFormat=form)
    assert_same(run_onert(convert_everywhere(file, expected)["circle"], file.inputs), expected)


def test_shuffled_bytes(tmp_path):
    file = File(tmp_path / "source.tflite")
    codes = np.maximum(random_codes("UINT8", 8, 32), 1).astype("uint8")
    shuffled = (codes ^ 0x80).reshape(2, 4, 2, 16).transpose(0, 2, 1, 3).reshape(codes.shape)
    inputs = [
        file.input("x", random_codes("UINT8", 4, 32).astype("uint8"), quantization=file.scaled(2**-7, 128)),
        file.constant(shuffled, quantization=file.scaled(2**-8, 128)),
        file.constant(np.arange(8, dtype="int32") * 100, quantization=file.scaled(2**-15)),
    ]
    outputs = [file.output([4, 8], "INT16", quantization=file.scaled(2**-12)), file.tensor([4, 32], "UINT8")]
    file.op("FULLY_CONNECTED", inputs, outputs, "FullyConnected", weightsFormat=1)
    expected = run_litert(file.save(), file.inputs)
    assert_same(run_engine(file.path, file.inputs), expected, steps=1)
    for suffix in ("onnx", "tflite"):
        assert_same(run_owner(convert(file.path, tmp_path / f"m.{suffix}"), file.inputs), expected, steps=1)


# ---- Damage


def every_encoding(path):
    file = File(path)
    small = random_codes("INT2", 4, 32).astype("int8")
    table = file.tensor([4, 32], "GGML_Q4_1", data=bytes(range(80)))
    weights = [
        table,
        add_blockwise(file, "INT4", (4, 32), (1, 16))[0],
        add_sparse(file, pruned(small * np.float32(1), (2, 4), 0.5), (2, 4)),
    ]
    weights.append(file.op("DEQUANTIZE", [add_huffman(file, small)], file.tensor([4, 32])))
    x = file.input("x", random_floats(1, 1, 32))
    x = file.op("RMS_NORM", [x, file.constant(random_floats(1))], file.tensor([1, 1, 32]), "RmsNorm")
    for number, weight in enumerate(weights):
        file.op("FULLY_CONNECTED", [x, weight, -1], file.output([1, 4], name=f"y{number}"), "FullyConnected")
    return file.save()


@pytest.mark.parametrize("form", ["circle", "json"])
def test_damage_ends_in_a_result_or_a_message(tmp_path, form):
    path = convert(every_encoding(tmp_path / "source.circle"), tmp_path / "source.json")
    content = path.with_suffix(f".{form}").read_bytes()
    commands = itertools.cycle(
        [["run"], ["check"], ["dump"], *(["convert", tmp_path / f"m.{to}"] for to in ("tflite", "circle", "json"))]
    )
    for seed, (verb, *rest) in zip(range(250), commands, strict=False):
        chance, damaged = random.Random(seed), bytearray(content)
        places = [place for place, byte in enumerate(content) if 0 < byte < 58 and byte != ord(" ")]
        for place in chance.sample(places, 2):
            damaged[place] = chance.choice([0, 255, damaged[place] + 1, damaged[place] ^ 1 << chance.randrange(8)])
        path.write_bytes(damaged[: chance.randrange(len(damaged))] if seed % 10 == 0 else damaged)
        done = cli(verb, path, *rest, check=False)
        assert done.returncode in (0, 1, 3), (seed, done.stderr)
        assert "Sanitizer" not in done.stderr
        assert "runtime error" not in done.stderr
