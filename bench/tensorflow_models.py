"""Converts Keras models from SavedModel, beside TensorFlow's own converter, and checks the results."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from bench import measure

HEADER = [
    "Model",
    "TensorFlow (s)",
    "nnferry (s)",
    "Ratio",
    "Operators, TensorFlow",
    "Operators, nnferry",
    "Error, TFLite",
    "Error, ONNX",
]
APPLICATIONS = ["MobileNetV3Small", "EfficientNetB0", "ResNet50", "ConvNeXtTiny"]
SEQUENCE_MODELS = ["LSTM", "GRU", "attention"]
STEPS, FEATURES, UNITS = 100, 64, 128

# In a process of its own, like nnferry. The time leaves out Python's start and the import.
RIVAL = """
import pathlib, sys, time, tensorflow as tf
start = time.process_time()
converted = tf.lite.TFLiteConverter.from_saved_model(sys.argv[1]).convert()
print(time.process_time() - start)
pathlib.Path(sys.argv[2]).write_bytes(converted)
"""


def sequence_model(keras: Any, name: str) -> Any:
    layers = keras.layers
    x = start = keras.Input((STEPS, FEATURES))
    for _ in range(2):
        if name == "attention":
            x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, FEATURES // 4)(x, x))
            x = layers.LayerNormalization()(x + layers.Dense(FEATURES)(layers.Dense(UNITS, "gelu")(x)))
        else:
            x = getattr(layers, name)(UNITS, return_sequences=True)(x)
    return keras.Model(start, layers.Dense(10)(x))


def export(name: str, folder: Path) -> None:
    """With seeded weights, none at a value that a converter could drop. Keeps an input and its result."""
    import keras

    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    if name in APPLICATIONS:
        model = getattr(keras.applications, name)(weights=None, input_shape=(224, 224, 3), classifier_activation=None)
    else:
        model = sequence_model(keras, name)
    for weight in model.weights:
        if len(weight.shape) == 1:
            weight.assign(weight.numpy() + rng.uniform(0.01, 0.1, weight.shape).astype(np.float32))
    x = rng.uniform(0, 255 if name in APPLICATIONS else 1, (1, *model.input_shape[1:])).astype(np.float32)
    # TensorFlow's converter takes recurrent layers only with a fixed batch.
    signature = None if name in APPLICATIONS else [keras.InputSpec("float32", x.shape, name="x")]
    model.export(folder / name, verbose=False, input_signature=signature)
    np.savez(folder / f"{name}.npz", x=x, y=model(x).numpy())


def run_rival(name: str, folder: Path) -> dict[str, float]:
    """Its figures are kept with the model. There are none if it fails."""
    record, target = folder / f"{name}.json", folder / f"{name}.rival.tflite"
    if not record.exists():
        done = subprocess.run(
            [sys.executable, "-c", RIVAL, folder / name, target], capture_output=True, text=True, check=False
        )
        figures = (
            {} if done.returncode else {"seconds": float(done.stdout.split()[-1]), "operators": operator_count(target)}
        )
        record.write_text(json.dumps(figures))
    return dict(json.loads(record.read_text()))


def operator_count(path: Path) -> int:
    model = schema.Model.GetRootAs(path.read_bytes())
    return sum(model.Subgraphs(i).OperatorsLength() for i in range(model.SubgraphsLength()))


def convert(program: Path, source: Path, target: Path) -> float:
    usage = measure.run(program, "convert", source, target, "--json")
    if usage.problem or not json.loads(usage.output)["verified"]:
        raise SystemExit(f"{source.name} was not verified: {usage.problem or usage.output}")
    return usage.processor_seconds


def run_litert(path: Path, x: Any) -> Any:
    runner = Interpreter(str(path)).get_signature_runner("serving_default")
    return next(iter(runner(**dict.fromkeys(runner.get_input_details(), x)).values()))


def run_onnxruntime(path: Path, x: Any) -> Any:
    session = measure.onnxruntime_session(path, threads=1)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def error(run: Callable[[Path, Any], Any], path: Path, samples: Any) -> str:
    return f"{np.abs(run(path, samples['x']) - samples['y']).max() / np.abs(samples['y']).max():.0e}"


def measure_model(program: Path, name: str, folder: Path) -> list[str]:
    if not (folder / f"{name}.npz").exists():
        export(name, folder)
    rival = run_rival(name, folder)
    tflite, onnx = folder / f"{name}.tflite", folder / f"{name}.onnx"
    seconds = min(convert(program, folder / name, tflite) for _ in range(3))
    convert(program, folder / name, onnx)
    samples = np.load(folder / f"{name}.npz")
    return [
        name,
        measure.figure(rival["seconds"]) if rival else "fails",
        measure.figure(seconds),
        f"{rival['seconds'] / seconds:.0f}" if rival else "",
        str(rival.get("operators", "")),
        str(operator_count(tflite)),
        error(run_litert, tflite, samples),
        error(run_onnxruntime, onnx, samples),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=APPLICATIONS + SEQUENCE_MODELS)
    parser.add_argument("--program", type=Path, default=Path("build/nnferry"))
    parser.add_argument(
        "--keep", type=Path, help="a folder that keeps the models and TensorFlow's figures between runs"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = [measure_model(arguments.program, name, arguments.keep or Path(scratch)) for name in arguments.models]
    method = "Processor time; nnferry's includes verification. Errors are shares of Keras's largest output."
    measure.print_table(HEADER, rows, method)


if __name__ == "__main__":
    main()
