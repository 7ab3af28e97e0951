"""Makes TensorFlow graphs from Python functions, and judges nnferry on them by TensorFlow itself."""

import json

import numpy as np
import tensorflow as tf
from support import assert_same, assert_well_formed, cli, run_engine, run_owner

v1 = tf.compat.v1


class Graph:
    """What `function` makes of placeholders x0, x1... for the arrays. Its results are y0, y1...

    With `free`, the placeholders have only a rank. With `old`, control flow is that of TensorFlow 1.
    """

    def __init__(self, function, arrays, free=False, old=False):
        self.inputs = {f"x{i}": np.asarray(array) for i, array in enumerate(arrays)}
        self.graph = tf.Graph()
        (v1.disable_control_flow_v2 if old else v1.enable_control_flow_v2)()
        try:
            with self.graph.as_default():
                results = function(*(placeholder(name, array, free) for name, array in self.inputs.items()))
                self.outputs = [tf.identity(result, f"y{i}") for i, result in enumerate(tf.nest.flatten(results))]
                self.initializer = v1.tables_initializer()
        finally:
            v1.enable_control_flow_v2()
        self.definition = self.graph.as_graph_def()

    def expected(self, inputs=None):
        config = v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        with v1.Session(graph=self.graph, config=config) as session:
            session.run(self.initializer)
            values = session.run(self.outputs, {f"{name}:0": array for name, array in (inputs or self.inputs).items()})
        return {f"y{i}": as_array(value) for i, value in enumerate(values)}

    def save(self, folder):
        path = folder / "model.pb"
        path.write_bytes(self.definition.SerializeToString())
        return path

    @property
    def cut(self):
        return ["--inputs", ",".join(self.inputs), "--outputs", ",".join(output.op.name for output in self.outputs)]

    @property
    def operators(self):
        functions = [function.node_def for function in self.definition.library.function]
        return {node.op for nodes in [self.definition.node, *functions] for node in nodes}


def placeholder(name, array, free):
    dtype = tf.string if array.dtype.kind == "U" else array.dtype
    return v1.placeholder(dtype, [None] * array.ndim if free and array.dtype.kind == "f" else array.shape, name)


def as_array(value):
    array = np.asarray(value)
    return np.char.decode(array.astype(bytes)) if array.dtype.kind in "OS" else array


def convert_to(source, route, *options):
    """Insists on a well-formed file that is verified, unless an output is the same for all inputs."""
    target = source.with_name(f"converted.{route}")
    report = json.loads(cli("convert", source, target, "--json", *options).stdout)
    assert report["verified"] or "is constant" in report["reason"], report
    assert_well_formed(target)
    return target


def results_by(route, source, inputs, *options, calls=1):
    if route == "run":
        return run_engine(source, inputs, *options, calls=calls)
    samples = source.with_name("samples.npz")
    np.savez(samples, **inputs)
    return run_owner(convert_to(source, route, "--input", samples, *options), inputs, calls)


def assert_like_tensorflow(graph, folder, route, tolerance=None):
    actual = results_by(route, graph.save(folder), graph.inputs, *graph.cut)
    expected = graph.expected()
    for name, wanted in expected.items():
        if wanted.dtype.kind == "U":  # the widths of NumPy's strings mean nothing
            actual[name] = actual[name].astype(str).astype(np.result_type(actual[name].astype(str), wanted))
            expected[name] = wanted.astype(actual[name].dtype)
    assert_same(actual, expected, tolerance)
