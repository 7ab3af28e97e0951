"""Each way to install the Python package, into a clean environment outside the checkout. Each builds the library."""

import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MAIN_JOB = """
import sys, nnferry, numpy
assert nnferry.convert(sys.argv[1], "digits.tflite").verified
print(*nnferry.load("digits.tflite").run({"image": numpy.zeros((1, 1, 28, 28), "float32")}))
"""


def output_of(*command, cwd):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install_and_use(requirement, folder):
    programs = folder / "environment/bin"
    output_of(sys.executable, "-m", "venv", programs.parent, cwd=folder)
    output_of(programs / "pip", "install", requirement, cwd=folder)
    assert {
        line.split("==")[0].split()[0] for line in output_of(programs / "pip", "freeze", cwd=folder).splitlines()
    } == {"nnferry", "numpy"}
    assert (
        output_of(programs / "python", "-c", MAIN_JOB, ROOT / "examples/digits.onnx", cwd=folder) == "probabilities\n"
    )
    printed = output_of(
        programs / "nnferry",
        "run",
        "digits.tflite",
        "--input",
        ROOT / "examples/digit.png",
        "--labels",
        ROOT / "examples/labels.txt",
        cwd=folder,
    )
    assert "seven" in printed


def only(pattern):
    (path,) = (ROOT / "dist").glob(pattern)
    return path


def test_the_wheel(tmp_path):
    """`make dist` builds it from the sdist."""
    install_and_use(only("*manylinux*.whl"), tmp_path)
    library = next(tmp_path.rglob("libnnferry.so"))
    outside = [
        line.split()[0] for line in output_of("ldd", library, cwd=tmp_path).splitlines() if str(tmp_path) not in line
    ]
    assert not [name for name in outside if name.startswith(("libzip", "libpng", "libjpeg", "libjson"))]


def test_the_sdist_has_no_build_products():
    with tarfile.open(only("*.tar.gz")) as archive:
        assert not [name for name in archive.getnames() if name.endswith((".o", ".so", ".pyc"))]


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no git checkout")
def test_a_git_url(tmp_path):
    install_and_use(f"git+{ROOT.as_uri()}", tmp_path)
