"""Races nnferry's engine against onnxruntime and LiteRT, and prints a Markdown table.

The engine and onnxruntime run the ONNX file; LiteRT runs nnferry's conversion of it.
"""

import argparse
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import nnferry
import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from bench import measure, networks

Arrays = Mapping[str, NDArray[Any]]

TOLERANCE = 1e-4  # relative to an output's largest magnitude
HEADER = ["Model", "nnferry (ms)", "onnxruntime (ms)", "LiteRT (ms)", "nnferry / onnxruntime", "nnferry / LiteRT"]


def contestants(path: Path, scratch: Path, threads: int) -> dict[str, Callable[[], Arrays]]:
    inputs = networks.sample_inputs(path)
    engine = nnferry.load(path, threads=threads)
    session = measure.onnxruntime_session(path, threads)
    names = [output.name for output in session.get_outputs()]
    converted = scratch / f"{path.stem}.tflite"
    nnferry.convert(path, converted)
    litert = Interpreter(str(converted), num_threads=threads).get_signature_runner()
    return {
        "nnferry": lambda: engine.run(inputs),
        "onnxruntime": lambda: dict(zip(names, session.run(names, inputs), strict=True)),
        "LiteRT": lambda: litert(**inputs),
    }


def check_outputs(jobs: Mapping[str, Callable[[], Arrays]]) -> None:
    results = {contestant: job() for contestant, job in jobs.items()}
    for name, expected in results.pop("onnxruntime").items():
        allowed = TOLERANCE * float(np.abs(expected).max())
        for contestant, outputs in results.items():
            np.testing.assert_allclose(outputs[name], expected, rtol=0, atol=allowed, err_msg=f"{contestant}: {name}")


def race(path: Path, scratch: Path, threads: int, rounds: int) -> list[str]:
    jobs = contestants(path, scratch, threads)
    check_outputs(jobs)
    times = measure.turn_about(jobs, rounds)
    ratios = [times["nnferry"] / times[rival] for rival in ("onnxruntime", "LiteRT")]
    return [path.stem, *(f"{figure:.2f}" for figure in [*times.values(), *ratios])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="ONNX files (default: the three of bench.networks)")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        paths = arguments.models or [networks.write(name, scratch) for name in networks.NETWORKS]
        rows = [race(path, scratch, arguments.threads, arguments.rounds) for path in paths]
    measure.print_table(HEADER, rows, f"Medians of {arguments.rounds} rounds on {arguments.threads} thread(s).")


if __name__ == "__main__":
    main()
