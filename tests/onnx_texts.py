"""Whole ONNX models in ONNX's text syntax, for what a list of nodes cannot say."""

import json

import nnferry
import numpy as np
import onnx
from onnx import parser
from support import assert_same, cli, run_onnxruntime


def parse(text, opset=17):
    imports = f'"": {opset}, "ai.onnx.ml": 1, "local": 1, "com.example": 3'
    return parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {text}")


def saved(model, folder, name="source.onnx"):
    onnx.save(parse(model) if isinstance(model, str) else model, folder / name)
    return folder / name


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


def report_of(source, target, *options):
    return json.loads(cli("convert", source, target, "--json", *options).stdout)


def refusal_of(source, *options, name="refused.onnx"):
    target = source.with_name(name)
    done = cli("convert", source, target, *options, check=False)
    assert done.returncode == 1, done.stderr
    assert not target.exists()
    return done.stderr


def assert_runs_and_crosses(source, inputs, expected=None):
    """The engine, and onnxruntime on the rewritten file, give what onnxruntime gives on the source."""
    expected = expected or run_onnxruntime(source, inputs)
    assert_same(nnferry.load(source).run(inputs), expected)
    target = source.with_name("written.onnx")
    assert nnferry.convert(source, target, inputs=inputs).verified
    onnx.checker.check_model(target, full_check=True)
    assert_same(run_onnxruntime(target, inputs), expected)
    return onnx.load(target)
