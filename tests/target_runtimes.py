"""The runtimes that judge what is written for a target. Each runs in a process of its own, since they abort.

LiteRT's GPU accelerator needs a Vulkan device. Mesa's software one will do, from conda-forge's mesa-lavapipe: point
VK_ICD_FILENAMES at its lvp_icd file.
"""

import multiprocessing
import os
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.gpu_options import GpuOptions
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import Options
from support import interface
from tflite_micro import runtime as micro


def isolated(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def as_declared(path, inputs):
    """A device's file has int32 where its source had int64."""
    return {port.name: np.ascontiguousarray(inputs[port.name], port.dtype) for port in interface(path)[0]}


def call_micro(path, inputs, arena_size):
    interpreter = micro.Interpreter.from_file(str(path), arena_size=arena_size)
    for index, array in enumerate(as_declared(path, inputs).values()):
        interpreter.set_input(array, index)
    interpreter.invoke()
    outputs = enumerate(interface(path)[1])
    return {port.name: np.reshape(interpreter.get_output(index), port.shape) for index, port in outputs}


def run_micro(path, inputs, arena_size=1 << 22):
    return isolated(call_micro, path, inputs, arena_size)


def read_arena_size(path):
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        micro.Interpreter.from_file(str(path), arena_size=1 << 22).print_allocations()
        log.seek(0)
        return int(re.search(rb"allocation total (\d+)", log.read())[1])


def micro_arena_size(path):
    return isolated(read_arena_size, path)


def call_gpu(path, inputs, in_float32):
    options = Options(hardware_accelerators=HardwareAccelerator.GPU, gpu_options=GpuOptions(enforce_f32=in_float32))
    model = CompiledModel.from_file(str(path), options=options)  # fails unless it takes every operator
    (signature,) = model.get_signature_list()
    outputs = interface(path)[1]
    given = {name: model.create_input_buffer_by_name(signature, name) for name in inputs}
    taken = {port.name: model.create_output_buffer_by_name(signature, port.name) for port in outputs}
    for name, array in as_declared(path, inputs).items():
        given[name].write(array)
    model.run_by_name(signature, given, taken)
    return {
        port.name: np.reshape(taken[port.name].read(int(np.prod(port.shape)), np.dtype(port.dtype).type), port.shape)
        for port in outputs
    }


def run_gpu(path, inputs, in_float32=True):
    return isolated(call_gpu, path, inputs, in_float32)
