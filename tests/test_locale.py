"""A program that has set a locale with a decimal comma gets the same results."""

import locale
import subprocess

import nnferry
import pytest
from onnx_builder import OnnxModel
from support import assert_same, run_onnxruntime
from tensors import floats, weights


@pytest.fixture
def decimal_comma(tmp_path, monkeypatch):
    subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE"], check=True)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    locale.setlocale(locale.LC_NUMERIC, "de_DE")
    assert locale.localeconv()["decimal_point"] == ","
    yield
    locale.setlocale(locale.LC_NUMERIC, "C")


@pytest.mark.usefixtures("decimal_comma")
def test_text_forms_keep_their_decimal_points(tmp_path):
    model = OnnxModel("t = LeakyRelu<alpha=0.25>(x); y = Mul(t, w)", x=floats(5), w=weights(5))
    path = model.save(tmp_path)
    inputs = model.input_sets()[0]
    for name in ("model.pbtxt", "model.json", "model.nfir"):
        nnferry.convert(path, tmp_path / name)
        assert "0.25" in (tmp_path / name).read_text()
        assert_same(nnferry.load(tmp_path / name).run(inputs), run_onnxruntime(path, inputs))
    assert locale.localeconv()["decimal_point"] == ","
