"""Arrays and pictures going into a model, and arrays coming out. NumPy and Pillow are the judges."""

import io
import json
import struct
import zipfile
import zlib

import numpy as np
import pytest
from onnx_builder import OnnxModel
from PIL import ExifTags, Image, ImageOps
from support import cli
from tensors import Tensor, floats, integers, result, weights
from tflite_builder import TfliteModel, op

INTEGER_TYPES = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
NUMPY_TYPES = ["bool", *INTEGER_TYPES, "float16", "float32", "float64"]


def identity(folder, *shape, dtype="float32"):
    return OnnxModel("y = Identity(x)", x=Tensor("input", shape, dtype)).save(folder)


def as_received(model, path, *options):
    """The tensor that the model's input x is given."""
    saved = model.with_name("received.npz")
    cli("run", model, "--input", path, "--outputs", "x", "--output", saved, *options)
    return np.load(saved)["x"]


def refusal(model, *data, status=1):
    saved = model.with_name("refused.npz")
    done = cli("run", model, *(f"--input={item}" for item in data), "--output", saved, check=False)
    assert done.returncode == status, done.stderr
    assert not saved.exists()
    return done.stderr


def npy_bytes(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def written(folder, contents, name="data"):
    """The name has no extension: the content must tell."""
    (folder / name).write_bytes(contents)
    return folder / name


def counting(*shape, dtype="float32"):
    return (np.arange(np.prod(shape, dtype=int)) * 5 % 101).astype(dtype).reshape(shape)


def assert_identical(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


# ---- .npy


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("order", "CF")
def test_every_type_in_every_order(tmp_path, dtype, byte_order, order):
    array = counting(2, 3, 4, dtype=dtype)
    path = written(tmp_path, npy_bytes(array.astype(array.dtype.newbyteorder(byte_order), order=order)))
    assert_identical(as_received(identity(tmp_path, 2, 3, 4, dtype=dtype), path), array)


def test_bfloat16_is_two_bytes_of_void(tmp_path):
    halves = np.array([0x3F80, 0xC020, 0x3E80], np.uint16)
    model = OnnxModel("y = Cast<to = 1>(x)", x=Tensor("input", (3,), "bfloat16")).save(tmp_path)
    path = written(tmp_path, npy_bytes(halves.view("V2")))
    cli("run", model, "--input", path, "--outputs", "x,y", "--output", tmp_path / "out.npz")
    outputs = np.load(tmp_path / "out.npz")
    assert_identical(outputs["x"].view(np.uint16), halves)
    assert_identical(outputs["y"], np.float32([1, -2.5, 0.25]))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (5,), (0, 3), (1, 2, 1, 2, 1, 2, 1, 2)])
def test_versions_and_shapes(tmp_path, version, shape):
    array = counting(*shape) + 1
    assert_identical(as_received(identity(tmp_path, *shape), written(tmp_path, npy_bytes(array, version))), array)


def npy_with_header(header, body=b"\0" * 12):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + body


def test_header_of_another_writer(tmp_path):
    array = counting(3)
    contents = npy_with_header('{"shape":(3L,),"fortran_order":False,"descr":"<f4"} \n', array.tobytes())
    assert (len(contents) - array.nbytes) % 4  # the elements are misaligned too
    assert_identical(as_received(identity(tmp_path, 3), written(tmp_path, contents)), array)


GOOD_NPY = npy_bytes(counting(3))
BAD_ARRAYS = {
    "empty": (b"", "is empty"),
    "text": (b"1, 2, 3\n", "not an .npz, .npy, TensorProto, PNG or JPEG"),
    "short header": (GOOD_NPY[:40], "truncated"),
    "short body": (GOOD_NPY[:-1], "truncated"),
    "long body": (GOOD_NPY + b"xy", "2 bytes after"),
    "future version": (GOOD_NPY.replace(b"\1\0", b"\4\0", 1), "version 4.0"),
    "dates": (npy_bytes(np.zeros(3, "datetime64[s]")), "is not supported"),
    "objects": (npy_bytes(np.array([None] * 3)), "'|O' is not supported"),
    "records": (npy_bytes(np.zeros(3, [("a", "f4")])), "records"),
    "rank 9": (npy_bytes(np.zeros((1,) * 9, "f4")), "rank 9"),
    "no shape": (npy_with_header("{'descr': '<f4', 'fortran_order': False}"), "no 'shape'"),
    "negative size": (npy_with_header("{'descr': '<f4', 'fortran_order': False, 'shape': (-3,)}"), "malformed"),
    "unclosed": (npy_with_header("{'descr': '<f4"), "malformed"),
    "huge": (npy_with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({2**62}, 4)}}"), "64 bits"),
    "other shape": (npy_bytes(counting(4)), "'x'"),
}


@pytest.mark.parametrize(("contents", "cause"), BAD_ARRAYS.values(), ids=BAD_ARRAYS)
def test_bad_array(tmp_path, contents, cause):
    path = written(tmp_path, contents)
    message = refusal(identity(tmp_path, 3), path)
    assert cause in message
    assert str(path) in message


def test_missing_file_and_folder(tmp_path):
    model = identity(tmp_path, 3)
    assert "No such file" in refusal(model, tmp_path / "absent.npy")
    assert "a folder" in refusal(model, tmp_path)


@pytest.mark.parametrize(
    ("values", "given", "wanted"),
    [
        ([0.1, -np.inf, np.nan], "float64", "float32"),
        ([0.1, 65504, -3], "float32", "float16"),
        ([-(2**31), 0, 2**31 - 1], "int64", "int32"),
        ([0, 1, 255], "int64", "uint8"),
        ([-7, 0, 9], "int32", "int64"),
        ([0, 1, 1], "int64", "bool"),
    ],
)
def test_expected_change_of_type(tmp_path, values, given, wanted):
    array = np.array(values, given)
    received = as_received(identity(tmp_path, 3, dtype=wanted), written(tmp_path, npy_bytes(array)))
    assert_identical(received, array.astype(wanted))


@pytest.mark.parametrize(
    ("value", "given", "wanted"),
    [
        (1e300, "float64", "float32"),
        (2**31, "int64", "int32"),
        (-1, "int64", "uint64"),
        (2**63, "uint64", "int64"),
        (2, "int64", "bool"),
        (1.0, "float32", "int32"),
        (200, "uint8", "float32"),
    ],
)
def test_unexpected_change_of_type(tmp_path, value, given, wanted):
    message = refusal(identity(tmp_path, 1, dtype=wanted), written(tmp_path, npy_bytes(np.array([value], given))))
    assert "'x'" in message
    assert wanted in message


# ---- .npz


@pytest.fixture
def two_inputs(tmp_path):
    return OnnxModel("z = Sub(b, a); m = Mul(b, a)", outputs="z m", b=floats("N", 3), a=floats("N", 3)).save(tmp_path)


A, B = counting(2, 3), counting(2, 3) ** 2


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_goes_by_name_and_comes_back_in_order(tmp_path, two_inputs, save):
    save(tmp_path / "in.npz", a=A, b=B)
    cli("run", two_inputs, "--input", tmp_path / "in.npz", "--output", tmp_path / "out.npz")
    outputs = np.load(tmp_path / "out.npz")
    assert list(outputs) == ["z", "m"]
    assert_identical(outputs["z"], B - A)
    assert_identical(outputs["m"], B * A)


def test_inputs_left_out_are_seeded_to_fit(tmp_path, two_inputs):
    np.savez(tmp_path / "in.npz", a=counting(7, 3))
    report = json.loads(cli("run", two_inputs, "--input", tmp_path / "in.npz", "--json").stdout)
    assert report["seeded"] == ["b"]
    assert report["outputs"][0]["shape"] == [7, 3]


def test_npz_bytes_depend_on_the_tensors_alone(tmp_path, two_inputs, monkeypatch):
    for name, zone in [("first", "AAA-11"), ("second", "BBB+9")]:
        monkeypatch.setenv("TZ", zone)
        cli("run", two_inputs, "--output", tmp_path / name)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    with zipfile.ZipFile(tmp_path / "first") as archive:
        assert archive.testzip() is None
        assert {member.date_time for member in archive.infolist()} == {(1980, 1, 1, 0, 0, 0)}


def test_output_may_replace_the_input(tmp_path):
    path = tmp_path / "both.npz"
    np.savez(path, x=A)
    cli("run", OnnxModel("y = Neg(x)", x=floats(2, 3)).save(tmp_path), "--input", path, "--output", path)
    assert_identical(np.load(path)["y"], -A)


def zip_bytes(members, compression=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return stream.getvalue()


def with_stated_size(archive, size):
    size_field = archive.index(b"PK\1\2") + 24
    return archive[:size_field] + struct.pack("<I", size) + archive[size_field + 4 :]


GOOD_NPZ = zip_bytes({"x.npy": GOOD_NPY})
PACKED_NPZ = zip_bytes({"x.npy": GOOD_NPY}, zipfile.ZIP_DEFLATED)
BAD_ARCHIVES = {
    "truncated": (GOOD_NPZ[:-30], "truncated or damaged"),
    "changed byte": (GOOD_NPZ.replace(GOOD_NPY, GOOD_NPY[:-1] + b"\1"), "CRC"),
    "huge size": (with_stated_size(PACKED_NPZ, 2**31), "more than the archive can hold"),
    "small size": (with_stated_size(PACKED_NPZ, 16), "damaged"),
    "no arrays": (zip_bytes({}), "no arrays"),
    "other zip": (zip_bytes({"notes.txt": b"hello"}), "'notes.txt'"),
    "bad member": (zip_bytes({"x.npy": b"hello"}), "array 'x': it is not an .npy"),
}


@pytest.mark.parametrize(("contents", "cause"), BAD_ARCHIVES.values(), ids=BAD_ARCHIVES)
def test_bad_archive(tmp_path, contents, cause):
    assert cause in refusal(identity(tmp_path, 3), written(tmp_path, contents))


def test_data_that_fits_no_input(tmp_path, two_inputs):
    array, archive = written(tmp_path, npy_bytes(A), "a"), tmp_path / "in.npz"
    np.savez(archive, a=A)
    np.savez(tmp_path / "stray.npz", stray=A)
    assert "'stray'" in refusal(two_inputs, tmp_path / "stray.npz")
    assert "'b'" in refusal(two_inputs, array)
    assert "'a' is given twice" in refusal(two_inputs, archive, f"a={array}")
    assert "names its own arrays" in refusal(two_inputs, f"a={archive}", status=2)


# ---- Labels attached to a model


@pytest.mark.parametrize(
    ("members", "labels"),
    [
        ({"vocab.txt": "a\nb\n", "my_labels.txt": "cat\ndog\n"}, ["cat", "dog"]),
        ({"vocab.txt": "a\nb\n"}, []),
    ],
)
def test_attached_labels(tmp_path, members, labels):
    model = TfliteModel(op("y = LOGISTIC x"), x=floats(1, 2)).save(tmp_path)
    with zipfile.ZipFile(model, "a", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    assert json.loads(cli("info", model, "--json").stdout)["labels"] == labels


def test_attachments_survive_two_conversions(tmp_path):
    members = {"empty.txt": b"", "labels.txt": b"cat\ndog\n"}
    model = TfliteModel(op("y = LOGISTIC x"), x=floats(1, 2)).save(tmp_path)
    model.write_bytes(model.read_bytes() + zip_bytes(members))  # its offsets count from its own start
    for _ in range(2):
        cli("convert", model, model)
        assert json.loads(cli("info", model, "--json").stdout)["labels"] == ["cat", "dog"]
        with zipfile.ZipFile(model) as archive:
            assert {name: archive.read(name) for name in archive.namelist()} == members


# ---- Pictures


def noise(height, width, mode="RGB"):
    pixels = np.random.default_rng(5).integers(0, 256, (height, width, 4), np.uint8)
    return Image.fromarray(pixels).convert(mode)


def encoded(image, kind="PNG", **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def pixels_of(image):
    return np.asarray(image.convert("RGB"))[None]


PICTURES = {
    "colour": encoded(noise(6, 9)),
    "grey": encoded(noise(6, 9, "L")),
    "one bit": encoded(noise(6, 9, "1")),
    "palette": encoded(noise(6, 9).quantize(20)),
    "alpha": encoded(noise(6, 9, "RGBA")),
    "grey and alpha": encoded(noise(6, 9, "LA")),
    "grey JPEG": encoded(noise(6, 9, "L"), "JPEG"),
    "colour JPEG": encoded(noise(6, 9), "JPEG"),
    "progressive JPEG": encoded(noise(6, 9), "JPEG", progressive=True, subsampling=0),
    "palette with holes": encoded(noise(6, 9).quantize(3), bits=2, transparency=1),
    "CMYK JPEG": encoded(Image.merge("CMYK", noise(6, 9, "RGBA").split()), "JPEG"),
}


@pytest.mark.parametrize("contents", PICTURES.values(), ids=PICTURES)
def test_picture_is_decoded(tmp_path, contents):
    received = as_received(identity(tmp_path, "N", "H", "W", 3, dtype="uint8"), written(tmp_path, contents))
    assert_identical(received, pixels_of(Image.open(io.BytesIO(contents))))


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("orientation", range(10))
def test_a_photograph_is_turned_upright(tmp_path, orientation, byte_order):
    exif = Image.Exif()
    exif.endian = byte_order
    exif.update({ExifTags.Base.Make: "Camera", ExifTags.Base.Orientation: orientation})
    contents = encoded(noise(6, 9), "JPEG", exif=exif)
    received = as_received(identity(tmp_path, "N", "H", "W", 3, dtype="uint8"), written(tmp_path, contents))
    assert_identical(received, pixels_of(ImageOps.exif_transpose(Image.open(io.BytesIO(contents)))))


def test_sixteen_bits_are_scaled(tmp_path):
    grey = np.asarray(noise(6, 9, "L"))
    path = written(tmp_path, encoded(Image.fromarray(grey.astype(np.uint16) * 257)))
    assert_identical(as_received(identity(tmp_path, 1, 6, 9, dtype="uint8"), path), grey[None])


@pytest.mark.parametrize(("height", "width"), [(7, 5), (20, 37), (50, 90), (9, 80), (2, 2)])
def test_resizing(tmp_path, height, width):
    image = noise(20, 37)
    planes = [plane.convert("F").resize((width, height), Image.Resampling.BILINEAR) for plane in image.split()]
    received = as_received(identity(tmp_path, 1, 3, height, width), written(tmp_path, encoded(image)))
    np.testing.assert_allclose(received, np.float32([planes]) / 255, atol=1e-6, strict=True)


COLOURS = pixels_of(noise(6, 9))
LUMA = np.asarray(noise(6, 9).convert("F"))
ARRANGEMENTS = {
    (1, 3, 6, 9): COLOURS.transpose(0, 3, 1, 2),
    ("N", 6, 9, 3): COLOURS,
    (3, "H", "W"): COLOURS[0].transpose(2, 0, 1),
    (6, 9, 3): COLOURS[0],
    (1, 6, 9, 4): np.asarray(noise(6, 9).convert("RGBA"))[None],
    (1, 1, 6, 9): LUMA[None, None],
    ("N", 6, 9): LUMA[None],
}


@pytest.mark.parametrize("shape", ARRANGEMENTS, ids=str)
def test_channels_from_sizes(tmp_path, shape):
    received = as_received(identity(tmp_path, *shape), written(tmp_path, PICTURES["colour"]))
    np.testing.assert_allclose(received, np.float32(ARRANGEMENTS[shape] / 255), atol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("nodes", "axes"),
    [("y = Conv(x, w)", (0, 3, 1, 2)), ("t = Transpose<perm = [0, 3, 1, 2]>(x); y = Conv(t, w)", (0, 1, 2, 3))],
)
def test_channels_from_the_graph(tmp_path, nodes, axes):
    model = OnnxModel(nodes, x=floats(1, 3, 3, 3), w=weights(2, 3, 1, 1)).save(tmp_path)
    image = noise(3, 3)
    path = written(tmp_path, encoded(image))
    cli("run", model, "--input", path, "--outputs", "x,y", "--output", tmp_path / "out.npz")
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["x"], pixels_of(image).transpose(axes) / 255, atol=1e-6)


def test_int8_gets_pixels_less_128(tmp_path):
    received = as_received(identity(tmp_path, 1, 6, 9, 3, dtype="int8"), written(tmp_path, PICTURES["colour"]))
    assert_identical(received, (COLOURS.astype(int) - 128).astype("int8"))


@pytest.mark.parametrize(("mean", "std"), [([127.5], [127.5]), ([124, 116, 104], [58, 57, 56])])
def test_mean_and_std(tmp_path, mean, std):
    options = ["--mean", ",".join(map(str, mean)), "--std", ",".join(map(str, std))]
    received = as_received(identity(tmp_path, 1, 6, 9, 3), written(tmp_path, PICTURES["colour"]), *options)
    np.testing.assert_allclose(received, (COLOURS - np.array(mean)) / std, atol=1e-6)


def test_mean_and_std_are_quantised(tmp_path):
    codes = integers(1, 6, 9, 3, dtype="int8").quantised(0.0137, -9)
    model = TfliteModel(op("y = DEQUANTIZE x"), x=codes, y=result("float32")).save(tmp_path)
    received = as_received(model, written(tmp_path, PICTURES["colour"]), "--mean", 120, "--std", 60)
    assert_identical(received, np.clip(np.rint((COLOURS - 120.0) / 60 / 0.0137) - 9, -128, 127).astype("int8"))


def test_mean_is_not_ignored_by_an_integer_input(tmp_path):
    model, path = identity(tmp_path, 1, 6, 9, 3, dtype="uint8"), written(tmp_path, PICTURES["colour"])
    done = cli("run", model, "--input", path, "--mean", 5, check=False)
    assert done.returncode == 1
    assert "a mean and a deviation need" in done.stderr


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((1, 3, 5, 3), "which axis"),
        ((1, 5, 6, 7), "which axis"),
        (("N", 400, 1), "which axis"),
        ((1, 54), "rank 3 or 4"),
        ((2, 3, 6, 9), "batch of 1"),
    ],
)
def test_input_that_takes_no_picture(tmp_path, shape, cause):
    message = refusal(identity(tmp_path, *shape), written(tmp_path, PICTURES["colour"]))
    assert "input 'x'" in message
    assert cause in message


def with_png_size(png, width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def with_first_scan_repeated(jpeg, times):
    """It is made the last that its coefficients need, so that the decoder sees no fault in the order."""
    start = jpeg.index(b"\xff\xda")
    header_end = start + 2 + jpeg[start + 3]
    scan = jpeg[start : header_end - 1] + b"\0" + jpeg[header_end : jpeg.index(b"\xff\xc4", start)]
    return jpeg[:start] + scan * times + b"\xff\xd9"


LARGE_JPEG = encoded(noise(64, 64), "JPEG")
BAD_PICTURES = {
    "truncated PNG": (PICTURES["colour"][:100], "truncated or damaged"),
    "huge PNG": (with_png_size(PICTURES["colour"], 100_000, 100_000), "past the limit"),
    "truncated JPEG": (LARGE_JPEG[: len(LARGE_JPEG) // 2], "Premature end"),
    "JPEG without a picture": (b"\xff\xd8\xff\xd9", "no image"),
    "JPEG of many scans": (with_first_scan_repeated(PICTURES["progressive JPEG"], 600), "more than 500 scans"),
    "GIF": (encoded(noise(6, 9), "GIF"), "not an .npz, .npy, TensorProto, PNG or JPEG"),
}


@pytest.mark.parametrize(("contents", "cause"), BAD_PICTURES.values(), ids=BAD_PICTURES)
def test_bad_picture(tmp_path, contents, cause):
    message = refusal(identity(tmp_path, 1, 6, 9, 3), written(tmp_path, contents))
    assert cause in message
    assert message.count("\n") == 1  # the picture libraries print nothing of their own
