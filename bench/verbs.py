"""Times each verb through the command line, C and Python, on a small model and a large one."""

import argparse
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import nnferry

from bench import measure, networks

ROOT = Path(__file__).resolve().parent.parent
FRONTS = ["command", "C", "Python"]


class Verb(NamedTuple):
    arguments: list[str | Path]
    call: Callable[[], object]


def verbs(path: Path, converted: Path) -> dict[str, Verb]:
    inputs = networks.sample_inputs(path)

    def run() -> None:
        with nnferry.load(path, threads=1) as model:
            model.run(inputs)

    return {
        "info": Verb(["info", path], lambda: nnferry.info(path)),
        "check": Verb(["check", path], lambda: nnferry.check(path)),
        "dump": Verb(["dump", path, "--json"], lambda: nnferry.dump(path)),
        "view": Verb(["view", path, "-o", converted.with_suffix(".html")], lambda: nnferry.view(path)),
        "run": Verb(["run", path, "--threads=1"], run),
        "convert --no-verify": Verb(
            ["convert", path, converted, "--no-verify"], lambda: nnferry.convert(path, converted, verify=False)
        ),
        "convert": Verb(["convert", path, converted], lambda: nnferry.convert(path, converted)),
        "diff": Verb(["diff", path, converted], lambda: nnferry.diff(path, converted)),
    }


def compile_timer(build: Path, timer: Path) -> None:
    library = [f"-L{build}", f"-Wl,-rpath,{build}", "-lnnferry"]
    subprocess.run(["cc", "-O2", f"-I{ROOT}/include", ROOT / "bench/verbs.c", *library, "-o", timer], check=True)


def succeeded(usage: measure.Usage) -> measure.Usage:
    if usage.problem:
        raise SystemExit(usage.problem)
    return usage


def time_model(program: Path, timer: Path, path: Path, rounds: int) -> dict[str, list[str]]:
    converted = timer.with_name("converted.tflite")
    times = {}
    for name, verb in verbs(path, converted).items():
        seconds = [
            min(succeeded(measure.run(program, *verb.arguments)).processor_seconds for _ in range(rounds)),
            float(succeeded(measure.run(timer, name, str(rounds), path, converted)).output),
            min(timeit.repeat(verb.call, timer=time.process_time, repeat=rounds, number=1)),
        ]
        times[name] = [measure.figure(1000 * amount) for amount in seconds]
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="ONNX files (default: the digit classifier and ResNet-50)")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        timer = Path(folder, "timer")
        compile_timer(arguments.build.resolve(), timer)
        models = arguments.models or [ROOT / "examples/digits.onnx", networks.write("resnet50", Path(folder))]
        columns = [time_model(arguments.build / "nnferry", timer, path, arguments.rounds) for path in models]
    header = ["Verb", *(f"{path.stem}, {front}" for path in models for front in FRONTS)]
    rows = [[verb, *(figure for column in columns for figure in column[verb])] for verb in columns[0]]
    measure.print_table(header, rows, f"Milliseconds of processor time, the least of {arguments.rounds} rounds.")


if __name__ == "__main__":
    main()
