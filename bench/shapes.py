"""Races the engine against onnxruntime on an ONNX model whose inputs have a new length at each call.

A free first size is 1, and every other free size is the length. All elements are 1, which suits token ids and masks.
"""

import argparse
import functools
import math
import random
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import nnferry
import numpy as np

from bench import measure
from bench.runtimes import Arrays

HEADER = ["Lengths", "Ours (ms)", "Ours, with a plan at hand (ms)", "onnxruntime (ms)", "Speed-up"]
SPANS = [range(4, 20), range(32, 64, 2), range(96, 160, 4)]  # each has more lengths than the engine keeps plans

Run = Callable[[Arrays], object]


def inputs_of_length(ports: Sequence[nnferry.Port], length: int) -> Arrays:
    def sizes(port: nnferry.Port) -> list[int]:
        return [size if isinstance(size, int) else length if axis else 1 for axis, size in enumerate(port.shape or ())]

    return {port.name: np.ones(sizes(port), port.dtype) for port in ports}


def mean_of_minima(runs: Mapping[str, Run], calls: Sequence[Arrays], rounds: int) -> list[float]:
    """Milliseconds for a call, by contestant. They take turns at each call."""
    best = {name: [math.inf] * len(calls) for name in runs}
    for _ in range(rounds):
        for index, inputs in enumerate(calls):
            for name, run in runs.items():
                start = time.perf_counter()
                run(inputs)
                best[name][index] = min(best[name][index], 1000 * (time.perf_counter() - start))
    return [sum(times) / len(calls) for times in best.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    model = nnferry.load(arguments.model)
    session = measure.onnxruntime_session(arguments.model, 1)
    runs: dict[str, Run] = {"new": model.run, "again": model.run, "onnxruntime": functools.partial(session.run, None)}
    rows = []
    for span in SPANS:
        calls = [inputs_of_length(model.inputs, length) for length in random.Random(0).sample(span, len(span))]
        ours, again, its = mean_of_minima(runs, calls, arguments.rounds)
        rows.append([f"{span[0]} to {span[-1]}", *map(measure.figure, (ours, again, its)), f"{its / ours:.2f}"])
    measure.print_table(HEADER, rows, "Means over the lengths of the minima, through Python, on one thread.")


if __name__ == "__main__":
    main()
