"""Times the whole process of converting a model to TFLite, beside one inference and a copy of the file."""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import nnferry

from bench import measure, networks

INFERENCE = "one inference, nnferry"
RIVAL_INFERENCE = "one inference, onnxruntime"
COPY = "cp"
HEADER = ["Job", "Time (ms)", "In nnferry inferences", "In onnxruntime inferences", "In copies"]


def process(*command: str | Path) -> Callable[[], object]:
    return lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def jobs(program: Path, path: Path, scratch: Path) -> dict[str, Callable[[], object]]:
    inputs = networks.sample_inputs(path)
    engine = nnferry.load(path, threads=1)
    session = measure.onnxruntime_session(path, threads=1)
    return {
        "convert": process(program, "convert", path, scratch / "verified.tflite"),
        "convert --no-verify": process(program, "convert", path, scratch / "unverified.tflite", "--no-verify"),
        INFERENCE: lambda: engine.run(inputs),
        RIVAL_INFERENCE: lambda: session.run(None, inputs),
        # A reflink would share the blocks and move no bytes.
        COPY: process("cp", "--reflink=never", path, scratch / "copy.onnx"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, help="an ONNX file (default: ResNet-50)")
    parser.add_argument("--program", type=Path, default=Path("build/nnferry"))
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        path = arguments.model or networks.write("resnet50", scratch)
        method = f"{path.name}, {path.stat().st_size / 1e6:.0f} MB. Medians of {arguments.rounds} rounds."
        times = measure.turn_about(jobs(arguments.program, path, scratch), arguments.rounds)
    units = [1, times[INFERENCE], times[RIVAL_INFERENCE], times[COPY]]
    rows = [[job, *(f"{time / unit:.1f}" for unit in units)] for job, time in times.items()]
    measure.print_table(HEADER, rows, f"{method} Inferences use one thread.")


if __name__ == "__main__":
    main()
