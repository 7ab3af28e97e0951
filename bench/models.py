"""Races the engine against each format's own runtime on a folder of trained models, and prints a Markdown table.

The cases file is a JSON list. A case has a `file` in the folder, its `format` ("onnx" and "tflite" are raced) and
`inputs`: for each name a `shape`, a `dtype`, and a `value` or a `range`. An input that is a `picture` gets a smooth
image in place of noise. A case may have a `tolerance`, be `quantised`, or be one that its `owner_refuses`.
"""

import argparse
import json
import re
import statistics
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nnferry
import numpy as np
from numpy.typing import NDArray

from bench import measure, networks, runtimes
from bench.runtimes import Arrays

FLOAT_TOLERANCE = 2e-4  # of an output's norm
HEADER = ["Model", "Rival", "Ours (ms)", "Its (ms)", "Speed-up", "First result, ours (ms)", "Its (ms)", "Speed-up"]
MORE_COLUMNS = ["Ours from C (ms)", "Two threads", "Memory, ours / its", "OpenVINO (ms)"]
PARALLEL_ABOVE_MS = 5


@dataclass
class Case:
    path: Path
    inputs: Arrays
    rivals: list[str]
    tolerance: float = FLOAT_TOLERANCE
    patience: int = 1  # times the usual seconds


@dataclass
class Result:
    name: str
    rival: str
    warm: tuple[float, float]  # our milliseconds, and the rival's
    first: tuple[float, float]
    from_c: float | None = None  # milliseconds
    two_threads: float | None = None  # how many times faster than one
    memory: float | None = None  # our share of the rival's
    openvino: float | None = None  # milliseconds

    def row(self) -> list[str]:
        cells = [self.name, self.rival]
        for ours, its in (self.warm, self.first):
            cells += [measure.figure(ours), measure.figure(its), f"{its / ours:.2f}"]
        cells.append(measure.figure(self.from_c) if self.from_c else "")
        cells += ["" if ratio is None else f"{ratio:.2f}" for ratio in (self.two_threads, self.memory)]
        return [*cells, measure.figure(self.openvino) if self.openvino else ""]


def smooth_picture(shape: list[int]) -> NDArray[Any]:
    """Waves in [0, 1). Noise makes quantised classifiers erratic."""
    random = np.random.default_rng(2)
    phases = sum(axis * random.uniform(0.02, 0.2) for axis in np.indices(shape, sparse=True))
    return np.asarray(0.5 + 0.49 * np.sin(phases))


def draw_input(spec: Mapping[str, Any]) -> NDArray[Any]:
    if "value" in spec:
        return np.broadcast_to(np.array(spec["value"], spec["dtype"]), spec["shape"]).copy()
    low, high = spec["range"]
    unit = smooth_picture(spec["shape"]) if spec.get("picture") else np.random.default_rng(1).random(spec["shape"])
    numbers = low + (high - low) * unit
    return np.asarray(np.floor(numbers) if spec.get("whole") else numbers).astype(spec["dtype"])


def listed_cases(folder: Path, cases_file: Path) -> Iterator[Case]:
    by_file = {case["file"]: case for case in json.loads(cases_file.read_text())}
    for file, case in sorted(by_file.items()):
        if case["format"] in runtimes.OWNERS and not case.get("owner_refuses"):
            inputs = {name: draw_input(spec) for name, spec in case["inputs"].items()}
            yield Case(folder / file, inputs, [runtimes.OWNERS[case["format"]]], case.get("tolerance", FLOAT_TOLERANCE))


def built_cases(scratch: Path, pattern: str) -> Iterator[Case]:
    for name in networks.NETWORKS:
        if re.search(pattern, f"{name}.onnx"):
            path = networks.write(name, scratch)
            nnferry.convert(path, path.with_suffix(".tflite"), verify=False)
            yield Case(path, networks.sample_inputs(path), list(runtimes.OWNERS.values()), patience=5)


def distance(got: Any, wanted: Any) -> float:
    """Relative to the norm. Codes are allowed one step, and are measured from their median."""
    if isinstance(wanted, list) and wanted and isinstance(wanted[0], dict):
        wanted = [list(row.values()) for row in wanted]
        got = [list(row.values()) for row in got] if isinstance(got, list) else got
    got, wanted = np.asarray(got), np.asarray(wanted)
    if got.size != wanted.size or wanted.dtype.kind in "OSU":
        return 0 if np.array_equal(got, wanted) else np.inf
    ours, its = got.astype(float).ravel(), wanted.astype(float).ravel()
    finite = np.isfinite(its)
    if not np.array_equal(ours[~finite], its[~finite], equal_nan=True) or not np.isfinite(ours[finite]).all():
        return np.inf
    ours, its = ours[finite], its[finite]
    if wanted.dtype.kind in "iu" and wanted.dtype.itemsize <= 2:
        errors = np.maximum(np.abs(ours - its) - 1, 0)
        return float(np.linalg.norm(errors) / max(float(np.linalg.norm(its - np.median(its))), 16))
    return float(np.linalg.norm(ours - its) / max(float(np.linalg.norm(its)), 1e-2))


def time_openvino(case: Case, expected: Sequence[Any], seconds: float) -> float | None:
    """None if it cannot run the model, or gives other outputs."""
    try:
        call = runtimes.start("OpenVINO", case.path, case.inputs)
        agrees = all(distance(*pair) <= case.tolerance for pair in zip(call(), expected, strict=True))
    except (RuntimeError, ValueError):
        return None
    return measure.fastest_turn_about({"OpenVINO": call}, seconds)["OpenVINO"] if agrees else None


def race(case: Case, arguments: argparse.Namespace) -> Result:
    seconds = arguments.seconds * case.patience

    def start(runtime: str, threads: int = 1) -> runtimes.Call:
        return runtimes.start(runtime, case.path, case.inputs, threads)

    calls = {runtime: start(runtime) for runtime in ["nnferry", *case.rivals]}
    outputs = {runtime: runtimes.expected_outputs(runtime, case.path, case.inputs) for runtime in calls}
    for rival in case.rivals:
        error = max(distance(*pair) for pair in zip(outputs["nnferry"], outputs[rival], strict=True))
        if not error <= case.tolerance:
            raise ValueError(f"its outputs are {error:.2g} from {rival}'s")
    warm = measure.fastest_turn_about(calls, seconds)
    rival = min(case.rivals, key=warm.__getitem__)
    del calls
    pair = ("nnferry", rival)
    first = measure.fastest_first_results(pair, start, seconds / 2)
    result = Result(case.path.name, rival, (warm["nnferry"], warm[rival]), (first["nnferry"], first[rival]))
    if arguments.openvino:
        result.openvino = time_openvino(case, outputs[rival], seconds / 2)
    if not arguments.quick:
        repeat = max(round(1000 * seconds / 2 / warm["nnferry"]), measure.FEWEST_ROUNDS)
        result.from_c = runtimes.time_from_c(arguments.program, case.path, case.inputs, repeat)
        times = measure.fastest_turn_about({"one": start("nnferry"), "two": start("nnferry", 2)}, seconds / 2)
        result.two_threads = times["one"] / times["two"]
        if "onnxruntime" in case.rivals:
            ours, its = (runtimes.peak_memory(name, case.path, case.inputs) for name in ("nnferry", "onnxruntime"))
            result.memory = ours / its
    return result


def summary(results: list[Result]) -> str:
    ratios = {
        "warm speed-up": [result.warm[1] / result.warm[0] for result in results],
        "to the first result": [result.first[1] / result.first[0] for result in results],
        f"two threads, above {PARALLEL_ABOVE_MS} ms": [
            result.two_threads for result in results if result.two_threads and result.warm[0] > PARALLEL_ABOVE_MS
        ],
        "against OpenVINO": [result.openvino / result.warm[0] for result in results if result.openvino],
        "memory": [result.memory for result in results if result.memory],
    }
    means = [f"{name} {statistics.geometric_mean(values):.2f}" for name, values in ratios.items() if values]
    slower = sum(ratio < 1 for ratio in ratios["warm speed-up"])
    return f"Geometric means: {'; '.join(means)}. Slower than the rival: {slower} of {len(results)}."


def race_all(cases: Iterator[Case], arguments: argparse.Namespace) -> bool:
    """Prints the table of the cases. Returns whether each could be run, and gave the rival's outputs."""
    results, is_complete = [], True
    for case in cases:
        if not re.search(arguments.only, case.path.name):
            continue
        try:
            results.append(race(case, arguments))
        except (nnferry.Error, ValueError) as error:
            print(f"Not raced: {case.path.name}: {' '.join(str(error).split())[:200]}", file=sys.stderr)
            is_complete = False
    if results:
        measure.print_rows(HEADER + MORE_COLUMNS, [result.row() for result in results])
        print(f"\n{summary(results)}\n")
    return is_complete


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("cases", type=Path, nargs="?", help="default: cases.json in the folder")
    parser.add_argument("--networks", action="store_true", help="also race those of bench.networks, against both")
    parser.add_argument("--only", default="", metavar="REGEX", help="of the files' names")
    parser.add_argument("--seconds", type=float, default=0.6, help="of warm calls, for each model")
    parser.add_argument("--quick", action="store_true", help="leave out C, two threads and memory")
    parser.add_argument("--program", type=Path, default=Path("build/nnferry"), help="for the times from C")
    parser.add_argument("--openvino", action="store_true", help="add a column for it; it must be installed")
    arguments = parser.parse_args()
    is_complete = True
    if arguments.folder:
        cases_file = arguments.cases or arguments.folder / "cases.json"
        is_complete &= race_all(listed_cases(arguments.folder, cases_file), arguments)
    if arguments.networks or not arguments.folder:
        with tempfile.TemporaryDirectory() as scratch:
            is_complete &= race_all(built_cases(Path(scratch), arguments.only), arguments)
    measure.print_method("Minima of calls made turn about through Python, on one thread unless stated.")
    sys.exit(0 if is_complete else 1)


if __name__ == "__main__":
    main()
