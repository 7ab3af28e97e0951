"""The examples of the manual run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import BUILD, ROOT, convert

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = ROOT / "examples"


def commands_of(page):
    """Those of nnferry itself, and the Python programs."""
    for language, text in re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        if language == "python":
            yield [sys.executable, "-c", text]
        else:
            yield from (
                ["sh", "-c", line] for line in text.replace("\\\n", "").splitlines() if line.startswith("nnferry ")
            )


@pytest.fixture
def folder(tmp_path):
    """The files that the examples name. Each model is the digit classifier."""
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    (tmp_path / "models").mkdir()
    for name in ("model.onnx", "resnet50.onnx", "models/a.onnx", "models/b.onnx"):
        shutil.copy(EXAMPLES / "digits.onnx", tmp_path / name)
    for name in ("digit.png", "cat.jpg"):
        shutil.copy(EXAMPLES / "digit.png", tmp_path / name)
    shutil.copy(EXAMPLES / "labels.txt", tmp_path)
    images = np.random.default_rng(0).uniform(-1, 1, (20, 1, 28, 28)).astype("float32")
    np.savez(tmp_path / "samples.npz", image=images)
    np.savez(tmp_path / "labelled.npz", image=images, probabilities_true=np.arange(20) % 10)
    convert(tmp_path / "model.onnx", tmp_path / "frozen.pb")
    (tmp_path / "flags.pbtxt").write_text('input_arrays { name: "image" } output_arrays: "probabilities"')
    convert(
        tmp_path / "model.onnx",
        tmp_path / "model_int8.tflite",
        "--quantize=int8",
        "--calibration",
        tmp_path / "samples.npz",
    )
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands_of(page))], ids=lambda page: page.name)
def test_examples(page, folder):
    environment = os.environ | {"PATH": f"{BUILD}:{os.environ['PATH']}", "PYTHONPATH": str(BUILD / "python")}
    for command in commands_of(page):
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{command[-1]}\n{done.stdout}{done.stderr}"


def test_links():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
