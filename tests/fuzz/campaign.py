"""Fuzzes each target until it has had so much of the processor's time since its last finding, and prints a table.

A finding ends its target's turn, and sets that time back to zero. The times are kept in BUILD, so a further call goes
on from there.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# With so many edges, the entropic schedule would take most of the time, and counters would keep most inputs.
OPTIONS = "-entropic=0 -use_counters=0 -mutate_depth=2 -max_len=8192 -timeout=60 -print_funcs=0 -print_final_stats=1"
# Each makes a run faster. A replay without them shows where a block was allocated.
ASAN_OPTIONS = "malloc_context_size=0:quarantine_size_mb=16"


def last_number(log, label):
    numbers = re.findall(rf"{label}: +(\d+)", log.read_text(errors="replace"))
    return int(numbers[-1]) if numbers else 0


def run_once(build, target, seconds, log):
    """Returns whether the run was clean, and the processor's time that it took."""
    corpus = build / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    command = [build / "fuzzer", corpus, build / "seeds" / target, *OPTIONS.split()]
    command += [f"-max_total_time={seconds}", f"-artifact_prefix={build}/{target}-"]
    environment = os.environ | {"FUZZ_TARGET": target, "ASAN_OPTIONS": ASAN_OPTIONS}
    with log.open("w") as output:
        process = subprocess.Popen(command, env=environment, stderr=output)
        _, process.returncode, usage = os.wait4(process.pid, 0)
    return process.returncode == 0, usage.ru_utime + usage.ru_stime


def fuzz(build, target, wanted_seconds):
    log, ledger = build / f"{target}.log", build / f"{target}.json"
    empty = {"seconds": 0, "runs": 0, "edges": 0}
    record = json.loads(ledger.read_text()) if ledger.exists() else empty
    while record["seconds"] < wanted_seconds:
        is_clean, seconds = run_once(build, target, math.ceil(wanted_seconds - record["seconds"]), log)
        if not is_clean:
            ledger.unlink(missing_ok=True)
            return empty | {"finding": log}
        runs = record["runs"] + last_number(log, "number_of_executed_units")
        record = {"seconds": record["seconds"] + seconds, "runs": runs, "edges": last_number(log, "cov")}
        ledger.write_text(json.dumps(record))
    return record


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    targets = options.targets or sorted(path.name for path in (options.build / "seeds").iterdir())

    print("| Target | CPU minutes since its last finding | Runs | Edges reached |\n|---|--:|--:|--:|", flush=True)
    has_findings = False
    with ThreadPoolExecutor(options.jobs) as pool:
        records = pool.map(lambda target: fuzz(options.build, target, 60 * options.minutes), targets)
        for target, record in zip(targets, records, strict=True):
            has_findings |= "finding" in record
            minutes = f"see {record['finding']}" if "finding" in record else f"{record['seconds'] / 60:.1f}"
            print(f"| {target} | {minutes} | {record['runs']:,} | {record['edges']:,} |", flush=True)
    return int(has_findings)


if __name__ == "__main__":
    sys.exit(main())
