"""The library as `cmake --install` leaves it, used from outside the tree."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from support import BUILD, ROOT, run_litert
from tflite_recurrent_cases import VARIABLE

EXAMPLES = ROOT / "examples"


def output_of(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
    return done.stdout.decode()


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    output_of("cmake", "--install", BUILD, "--prefix", folder)
    return folder


@pytest.fixture(scope="module")
def examples(prefix, tmp_path_factory):
    """Built through find_package()."""
    folder = shutil.copytree(EXAMPLES, tmp_path_factory.mktemp("consumer") / "examples")
    output_of("cmake", "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", folder / "build")
    return folder / "build"


def installed(prefix, name):
    return next(prefix.rglob(name))


@pytest.mark.parametrize(("library", "option"), [("libnnferry.a", "--extern-only"), ("libnnferry.so", "--dynamic")])
def test_only_public_symbols_are_exported(prefix, library, option):
    listing = output_of("nm", option, "--defined-only", installed(prefix, library))
    symbols = [line.split()[2] for line in listing.splitlines() if len(line.split()) == 3]
    assert "nf_model_open" in symbols
    assert [name for name in symbols if not name.startswith("nf_")] == []


def test_the_stripped_command_is_small(prefix, tmp_path):
    output_of("strip", "-o", tmp_path / "nnferry", prefix / "bin/nnferry")
    assert (tmp_path / "nnferry").stat().st_size < 5_000_000


def test_pkg_config(prefix, tmp_path):
    libraries = installed(prefix, "libnnferry.so").parent
    environment = os.environ | {"PKG_CONFIG_PATH": str(libraries / "pkgconfig"), "LD_LIBRARY_PATH": str(libraries)}
    flags = output_of("pkg-config", "--cflags", "--libs", "nnferry", env=environment).split()
    output_of("cc", "-std=c11", "-Wall", "-Werror", EXAMPLES / "classify.c", "-o", tmp_path / "classify", *flags)
    printed = output_of(tmp_path / "classify", EXAMPLES / "digits.onnx", EXAMPLES / "digit.png", env=environment)
    assert printed == "class 7\n"


def test_convert_and_classify(examples, tmp_path):
    assert output_of(examples / "convert", EXAMPLES / "digits.onnx", tmp_path / "digits.tflite") == "verified\n"
    assert output_of(examples / "classify", tmp_path / "digits.tflite", EXAMPLES / "digit.png") == "class 7\n"


def test_stream(examples, tmp_path):
    path, frame = VARIABLE.save(tmp_path), VARIABLE.input_sets()[0]
    printed = output_of(examples / "stream", path, input=frame["x"].tobytes() * 3)
    expected = [run_litert(path, frame, calls)["y"].flat[0] for calls in (1, 2, 3)]
    np.testing.assert_allclose([float(line) for line in printed.split()], expected, atol=1e-5)


def test_the_manual_and_completions_are_installed(prefix):
    assert ".TH NNFERRY" in (prefix / "share/man/man1/nnferry.1").read_text().upper()
    assert "convert" in (prefix / "share/bash-completion/completions/nnferry").read_text()
