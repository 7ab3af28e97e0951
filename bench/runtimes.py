"""The contestants behind one interface, each with its defaults but for the number of threads."""

import ctypes
import importlib
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import nnferry
import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from bench import measure

Arrays = Mapping[str, NDArray[Any]]
Call = Callable[[], Sequence[Any]]  # gives the outputs in the model's order

OWNERS = {"onnx": "onnxruntime", "tflite": "LiteRT"}


def start_nnferry(path: Path, inputs: Arrays, threads: int) -> Call:
    model = nnferry.load(path, threads=threads)
    named = dict(zip([port.name for port in model.inputs], inputs.values(), strict=True))
    return lambda: list(model.run(named).values())


def start_onnxruntime(path: Path, inputs: Arrays, threads: int) -> Call:
    session = measure.onnxruntime_session(path, threads)
    return lambda: session.run(None, inputs)


def start_litert(path: Path, inputs: Arrays, threads: int) -> Call:
    interpreter = Interpreter(str(path.with_suffix(".tflite")), num_threads=threads)
    feeds = []
    for port, array in zip(interpreter.get_input_details(), inputs.values(), strict=True):
        if array.shape != tuple(port["shape"]):
            interpreter.resize_tensor_input(port["index"], array.shape)
        feeds.append((port["index"], array))
    interpreter.allocate_tensors()
    outputs = [port["index"] for port in interpreter.get_output_details()]

    def call() -> Sequence[Any]:
        for index, array in feeds:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return call


def start_openvino(path: Path, inputs: Arrays, threads: int) -> Call:
    """Held to float32, where its default on some processors is bfloat16."""
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = importlib.import_module("openvino").Core().compile_model(path, "CPU", settings).create_infer_request()
    arrays = list(inputs.values())
    return lambda: list(request.infer(arrays, share_inputs=True).values())


def start(runtime: str, path: Path, inputs: Arrays, threads: int = 1) -> Call:
    """Loads the model. The inputs are in its order."""
    starters = {
        "nnferry": start_nnferry,
        "onnxruntime": start_onnxruntime,
        "LiteRT": start_litert,
        "OpenVINO": start_openvino,
    }
    return starters[runtime](path, inputs, threads)


def expected_outputs(runtime: str, path: Path, inputs: Arrays) -> Sequence[Any]:
    """Without VNNI, onnxruntime lets sums of bytes saturate unless it is told not to. It is timed as it comes."""
    if runtime != "onnxruntime":
        return start(runtime, path, inputs)()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.x64quantprecision", "1")
    return list(onnxruntime.InferenceSession(path, options).run(None, inputs))


def time_from_c(program: Path, path: Path, inputs: Arrays, calls: int) -> float:
    """The least milliseconds of a call through the C API, which the command line makes."""
    with nnferry.load(path) as model, tempfile.TemporaryDirectory() as folder:
        command = [str(program), "bench", str(path), "--threads=1", f"--repeat={calls}", "--json"]
        for index, (port, array) in enumerate(zip(model.inputs, inputs.values(), strict=True)):
            np.save(f"{folder}/{index}.npy", array)
            command.append(f"--input={port.name}={folder}/{index}.npy")
        return float(json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["min_ms"])


def resident_kilobytes() -> dict[str, int]:
    status = Path("/proc/self/status").read_text()
    return {name: int(size) for name, size in re.findall(r"(\w+):\s+(\d+) kB", status)}


def peak_memory(runtime: str, path: Path, inputs: Arrays) -> int:
    """The kilobytes by which loading and two calls raise a forked process's peak: mapped files and code count too."""
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            ctypes.CDLL(None).malloc_trim(0)  # or memory that the parent has freed would be used unseen
            Path("/proc/self/clear_refs").write_text("5")  # resets the peak
            before = resident_kilobytes()["VmRSS"]
            call = start(runtime, path, inputs)
            call()
            call()
            os.write(writing, str(resident_kilobytes()["VmHWM"] - before).encode())
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return int(answer)
