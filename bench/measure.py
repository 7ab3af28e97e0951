"""What the benchmarks share: fair timing, an onnxruntime session, and the printed table."""

import itertools
import math
import os
import re
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import IO, NamedTuple

import onnxruntime

WARM_UP_ROUNDS = 2
FEWEST_ROUNDS = 3
SLOW_CALL_SECONDS = 0.3  # such a call warms the caches itself
MEMORY_SAMPLE_SECONDS = 0.002
KEPT_OUTPUT_BYTES = 1 << 16


class Usage(NamedTuple):
    """What a process took. Processor time is user and system, of all its threads and children."""

    problem: str  # empty if it succeeded
    output: str
    wall_seconds: float
    processor_seconds: float
    resident_bytes: int = 0  # the peak, mapped files included
    heap_bytes: int = 0  # the peak of what no file backs


def watch_memory(process_id: int) -> tuple[int, int]:
    """Until the process ends. The peak that wait4() gives would include the memory of the Python that started it."""
    resident = heap = 0
    status = Path(f"/proc/{process_id}/status")
    while sizes := re.search(r"VmHWM:\s*(\d+).*RssAnon:\s*(\d+)", status.read_text(), re.DOTALL):
        resident, heap = 1024 * int(sizes[1]), max(heap, 1024 * int(sizes[2]))
        time.sleep(MEMORY_SAMPLE_SECONDS)
    return resident, heap


def run(*command: str | Path, patience: float = 600, watches_memory: bool = False, folder: Path | None = None) -> Usage:
    """Times a whole process, which is killed after `patience` seconds."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, cwd=folder)
        alarm = threading.Timer(patience, process.kill)
        alarm.start()
        memory = watch_memory(process.pid) if watches_memory else (0, 0)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        alarm.cancel()
        problem = f"status {process.returncode}: {ending(errors)}" if status else ""
        return Usage(problem, ending(output), seconds, usage.ru_utime + usage.ru_stime, *memory)


def ending(stream: IO[bytes]) -> str:
    stream.seek(max(0, stream.seek(0, os.SEEK_END) - KEPT_OUTPUT_BYTES))
    return stream.read().decode(errors="replace").strip()


def turn_about(jobs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median milliseconds of each job. They take turns, so a busy spell slows all of them alike."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(WARM_UP_ROUNDS + rounds):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(samples[WARM_UP_ROUNDS:]) for name, samples in times.items()}


def fastest_turn_about(
    jobs: Mapping[str, Callable[[], object]], seconds: float, burst_seconds: float = 0.005
) -> dict[str, float]:
    """The least milliseconds of each job. A turn is a burst of calls, so that each is timed with warm caches."""
    best = dict.fromkeys(jobs, math.inf)
    end = time.perf_counter() + seconds
    rounds = 0
    while rounds < FEWEST_ROUNDS or time.perf_counter() < end:
        rounds += 1
        for name, job in jobs.items():
            burst = time.perf_counter()
            for calls in itertools.count(1):
                start = time.perf_counter()
                job()
                stop = time.perf_counter()
                best[name] = min(best[name], 1000 * (stop - start))
                if stop - burst > (burst_seconds if calls > 1 else SLOW_CALL_SECONDS):
                    break
    return best


def fastest_first_results(
    names: Sequence[str], load: Callable[[str], Callable[[], object]], seconds: float
) -> dict[str, float]:
    """The least milliseconds that each takes to load and make one call. Closing is not timed."""
    best = dict.fromkeys(names, math.inf)
    end = time.perf_counter() + seconds
    rounds = 0
    while rounds < FEWEST_ROUNDS or time.perf_counter() < end:
        rounds += 1
        for name in names:
            start = time.perf_counter()
            call = load(name)
            call()
            best[name] = min(best[name], 1000 * (time.perf_counter() - start))
            del call
    return best


def onnxruntime_session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    """With all of its optimisations, which is its default."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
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


def figure(number: float) -> str:
    """To three significant digits, with no exponent."""
    return f"{number:.{max(0, 2 - math.floor(math.log10(number)))}f}"


def print_rows(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    alignment = ["---"] + ["---:"] * (len(header) - 1)
    for row in [header, alignment, *rows]:
        print("| " + " | ".join(row) + " |")


def print_method(method: str) -> None:
    print(f"{method} Processor: {processor()}.")
    print(f"onnxruntime {version('onnxruntime')}, LiteRT {version('ai-edge-litert')}.")


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], method: str) -> None:
    print_rows(header, rows)
    print()
    print_method(method)
