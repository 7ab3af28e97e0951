"""Converts trained models beside the other converters of each route, as whole processes that take turns.

FOLDER is as for bench.models. A TensorFlow model's case also has "outputs", a list of names.
Each peer gets an environment of its own, since they need different versions of TensorFlow, NumPy and ONNX.
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from bench import measure

Command = list[str | Path]

PATIENCE = 400  # seconds
OUR_ROUNDS = 3
SCRIPTS = Path(__file__).resolve().with_name("peer_scripts.py")
HEADER = ["Route", "Peer", "Models", "It converts", "We convert", "We verify", "Its time (s)"]
HEADER += ["Ours (ms)", "Speed-up", "Least", "Unverified (ms)", "Speed-up", "Least"]


class Case(NamedTuple):
    path: Path
    format: str
    shapes: dict[str, list[int]]
    outputs: list[str]

    @property
    def is_graphdef(self) -> bool:
        return self.format == "tf" and self.path.is_file()


def tf2onnx_arguments(case: Case, target: Path) -> Command:
    source: Command = ["--tflite" if case.format == "tflite" else "--saved-model", case.path]
    if case.is_graphdef:
        inputs = ",".join(f"{name}:0{shape or ''}".replace(" ", "") for name, shape in case.shapes.items())
        outputs = ",".join(f"{name}:0" for name in case.outputs)
        source = ["--graphdef", case.path, "--inputs", inputs, "--outputs", outputs]
    return ["-m", "tf2onnx.convert", *source, "--opset", "17", "--output", target]


def onnx2tf_arguments(case: Case, target: Path) -> Command:
    return ["-m", "onnx2tf", "-i", case.path, "-o", target, "--non_verbose"]


def module_arguments(module: str) -> Callable[[Case, Path], Command]:
    return lambda case, target: ["-m", module, case.path, target]


def script_arguments(name: str) -> Callable[[Case, Path], Command]:
    return lambda case, target: [SCRIPTS, name, case.path, target, json.dumps(case.shapes), *case.outputs]


class Peer(NamedTuple):
    python: str
    packages: list[str]
    sources: list[str]
    target: str
    arguments: Callable[[Case, Path], Command]


PEERS = {
    "onnx2tf": Peer("3.12", ["onnx2tf==2.6.9"], ["onnx"], "tflite", onnx2tf_arguments),
    "onnxslim": Peer("3.11", ["onnxslim==0.1.99", "onnxruntime"], ["onnx"], "onnx", module_arguments("onnxslim")),
    "onnxsim": Peer("3.11", ["onnxsim==0.8.1"], ["onnx"], "onnx", module_arguments("onnxsim")),
    "tf2onnx": Peer(
        "3.11",
        ["tf2onnx==1.17.0", "tensorflow-cpu==2.15.1", "onnx==1.16.2"],
        ["tflite", "tf"],
        "onnx",
        tf2onnx_arguments,
    ),
    "tensorflow": Peer("3.11", ["tensorflow-cpu==2.22.1"], ["tf"], "tflite", script_arguments("tensorflow")),
    "coremltools": Peer(
        "3.11", ["coremltools==9.0", "tensorflow-cpu==2.22.1"], ["tf"], "mlpackage", script_arguments("coremltools")
    ),
}


def peer_python(name: str, environments: Path) -> Path:
    """Installs the peer if it is not there yet."""
    folder, peer = environments.resolve() / name, PEERS[name]
    if not folder.exists():
        subprocess.run([f"python{peer.python}", "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *peer.packages], check=True, stdout=sys.stderr)
    return folder / "bin/python"


def listed_cases(folder: Path, only: str) -> list[Case]:
    cases = {}
    for case in json.loads((folder / "cases.json").read_text()):
        shapes = {name: port["shape"] for name, port in case.get("inputs", {}).items()}
        cases[case["file"]] = Case(folder / case["file"], case["format"], shapes, case.get("outputs", []))
    return [case for file, case in cases.items() if re.search(only, file)]


# ---- One model


class Outcome(NamedTuple):
    theirs: measure.Usage
    verified: measure.Usage
    unverified: measure.Usage


def our_options(case: Case, peer: Peer) -> list[str]:
    """Tells nnferry as much about the model as the peer is told."""
    options = ["--inputs", ",".join(case.shapes), "--outputs", ",".join(case.outputs)] if case.is_graphdef else []
    if case.is_graphdef or peer.target == "mlpackage":
        options += [f"--shape={name}={','.join(map(str, shape))}" for name, shape in case.shapes.items() if shape]
    return options


def run_ours(*command: str | Path) -> measure.Usage:
    usages = [measure.run(*command) for _ in range(OUR_ROUNDS)]
    return sorted(usages, key=lambda usage: usage.processor_seconds)[OUR_ROUNDS // 2]


def run_theirs(python: Path, peer: Peer, case: Case, scratch: Path) -> measure.Usage:
    """On a copy, since onnx2tf overwrites its source."""
    folder = shutil.copytree(case.path.parent, scratch / "source", copy_function=shutil.copyfile)
    target = scratch / f"theirs.{peer.target}"
    arguments = peer.arguments(case._replace(path=folder / case.path.name), target)
    usage = measure.run(python, *arguments, patience=PATIENCE, folder=scratch)
    return usage if usage.problem or target.exists() else usage._replace(problem="no file")


def race(program: Path, python: Path, peer: Peer, case: Case) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        ours: Command = [program, "convert", case.path, f"{folder}/ours.{peer.target}", *our_options(case, peer)]
        theirs = run_theirs(python, peer, case, Path(folder))
        return Outcome(theirs, run_ours(*ours, "--json"), run_ours(*ours, "--no-verify"))


def log(name: str, case: Case, outcome: Outcome) -> None:
    times = [
        f"{usage.processor_seconds:.4f} s ({usage.wall_seconds:.4f} s wall)" if not usage.problem else "fails"
        for usage in outcome
    ]
    reason = outcome.theirs.problem.splitlines()[-1][:200] if outcome.theirs.problem else ""
    print(f"{case.path.name}: {name} {times[0]}, verified {times[1]}, unverified {times[2]}.", reason, file=sys.stderr)


# ---- The table


def summarize(outcomes: Sequence[Outcome], seconds: Callable[[measure.Usage], float]) -> list[str]:
    """Geometric means over the models that both convert."""
    ours = [outcome.verified for outcome in outcomes if not outcome.verified.problem]
    verified_count = sum(json.loads(usage.output)["verified"] for usage in ours)
    counts = [len(outcomes), sum(not outcome.theirs.problem for outcome in outcomes), len(ours), verified_count]
    both = [tuple(map(seconds, outcome)) for outcome in outcomes if not any(usage.problem for usage in outcome)]
    if not both:
        return [str(count) for count in counts]
    their_times, *our_times = zip(*both, strict=True)
    figures = [statistics.geometric_mean(their_times)]
    for times in our_times:
        ratios = [theirs / ours for theirs, ours in zip(their_times, times, strict=True)]
        figures += [1000 * statistics.geometric_mean(times), statistics.geometric_mean(ratios), min(ratios)]
    return [*map(str, counts), *map(measure.figure, figures)]


def print_summary(routes: dict[tuple[str, str], list[Outcome]], seconds: Callable[[measure.Usage], float]) -> None:
    everything = [outcome for outcomes in routes.values() for outcome in outcomes]
    rows = [[*route, *summarize(outcomes, seconds)] for route, outcomes in {**routes, ("All", ""): everything}.items()]
    measure.print_rows(HEADER, rows)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("environments", type=Path, help="a folder that keeps the peers between runs")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--only", default="", metavar="REGEX", help="of the files' names")
    parser.add_argument("--program", type=Path, default=Path("build/nnferry"))
    arguments = parser.parse_args()
    routes: dict[tuple[str, str], list[Outcome]] = {}
    for name in arguments.peers:
        peer, python = PEERS[name], peer_python(name, arguments.environments)
        cases = [case for case in listed_cases(arguments.folder, arguments.only) if case.format in peer.sources]
        for case in cases[:1]:  # brings the peer's files into the cache
            race(arguments.program, python, peer, case)
        for case in cases:
            outcome = race(arguments.program, python, peer, case)
            log(name, case, outcome)
            routes.setdefault((f"{case.format} to {peer.target}", name), []).append(outcome)
    print_summary(routes, lambda usage: usage.processor_seconds)
    print_summary(routes, lambda usage: usage.wall_seconds)
    measure.print_method("First by processor time, then by wall time.")


if __name__ == "__main__":
    main()
