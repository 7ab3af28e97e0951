"""What a call from Python adds to one from C, on a tiny model."""

import argparse
import json
import subprocess
from pathlib import Path

import nnferry
import numpy as np

from bench import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, default=Path("examples/digits.onnx"))
    parser.add_argument("--program", type=Path, default=Path("build/nnferry"))
    arguments = parser.parse_args()
    command = [arguments.program, "bench", arguments.model, "--threads=1", "--json"]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    model = nnferry.load(arguments.model)
    inputs = {port["name"]: np.ones(port["shape"], port["dtype"]) for port in report["inputs"]}
    from_python = measure.fastest_turn_about({"python": lambda: model.run(inputs)}, seconds=1)["python"]
    times = (report["min_ms"], from_python, from_python - report["min_ms"])
    measure.print_table(["C (µs)", "Python (µs)", "Added (µs)"], [[f"{1000 * time:.2f}" for time in times]], "Minima.")


if __name__ == "__main__":
    main()
