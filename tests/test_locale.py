"""A program that has set a locale with a decimal comma gets the same results."""

import locale
import subprocess
from contextlib import contextmanager

import nnferry
import numpy as np
import pytest
from onnx_builder import OnnxModel
from support import assert_same, run_onnxruntime
from tensors import floats, weights


@pytest.fixture(scope="module")
def locales(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locales")
    subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", folder / "de_DE"], check=True)
    return folder


@contextmanager
def decimal_comma(locales):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOCPATH", str(locales))
        locale.setlocale(locale.LC_NUMERIC, "de_DE")
    try:
        yield
        assert locale.localeconv()["decimal_point"] == ","
    finally:
        locale.setlocale(locale.LC_NUMERIC, "C")


@pytest.mark.parametrize("name", ["model.pbtxt", "model.json", "model.nfir"])
def test_text_forms_keep_their_decimal_points(name, locales, tmp_path):
    model = OnnxModel("t = LeakyRelu<alpha=0.25>(x); y = Mul(t, w)", x=floats(5), w=weights(5))
    path = model.save(tmp_path)
    inputs = model.input_sets()[0]
    with decimal_comma(locales):
        nnferry.convert(path, tmp_path / name)
        outputs = nnferry.load(tmp_path / name).run(inputs)
    assert "0.25" in (tmp_path / name).read_text()
    assert_same(outputs, run_onnxruntime(path, inputs))


def test_casts_to_and_from_text_do_too(locales, tmp_path):
    path = OnnxModel("t = Cast<to=8>(x); y = Cast<to=1>(t)", outputs="t y", x=floats(1)).save(tmp_path)
    with decimal_comma(locales):
        outputs = nnferry.load(path).run({"x": np.float32([0.25])})
    assert (outputs["t"].tolist(), outputs["y"].tolist()) == (["0.25"], [0.25])
