"""What the benchmarks share: fair timing, an onnxruntime session, and the printed table."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

import onnxruntime

WARM_UP_ROUNDS = 2


def turn_about(jobs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median milliseconds of each job. They take turns, so a busy spell slows all of them alike."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(WARM_UP_ROUNDS + rounds):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(samples[WARM_UP_ROUNDS:]) for name, samples in times.items()}


def onnxruntime_session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    """With all of its optimisations, which is its default."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Workers that kept spinning after a call would take the cores from the next contestant.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options)


def processor() -> str:
    fields = {}
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        key, _, value = line.partition(":")
        fields[key.strip()] = value.strip()
    return ", ".join(f"{key} {fields[key]}" for key in ("model name", "cpu family", "model") if key in fields)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], method: str) -> None:
    alignment = ["---"] + ["---:"] * (len(header) - 1)
    for row in [header, alignment, *rows]:
        print("| " + " | ".join(row) + " |")
    print(f"\n{method} Processor: {processor()}.")
    print(f"onnxruntime {version('onnxruntime')}, LiteRT {version('ai-edge-litert')}.")
