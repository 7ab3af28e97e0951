"""Runs the GraphDefs and SavedModels that nnferry writes, in TensorFlow."""

import json

import numpy as np
import tensorflow as tf
from support import cli

FORMATS = {"graphdef": "converted.pb", "savedmodel": "converted"}
# Its rewrites are not under test, and take longer than the small models do.
SESSION = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
SESSION.graph_options.rewrite_options.disable_meta_optimizer = True


def convert_to(source, format_name, *options, folder=None):
    """Converts, insists that the result is verified, and returns its path and the report."""
    target = (folder or source.parent) / FORMATS[format_name]
    report = json.loads(cli("convert", source, target, "--to", format_name, "--json", *options).stdout)
    assert report["verified"], report
    return target, report


def load_graph_def(path):
    return tf.compat.v1.GraphDef.FromString(path.read_bytes())


def as_array(value):
    array = np.asarray(value)
    return np.char.decode(array.astype(bytes), "utf-8") if array.dtype.kind in "OS" else array


def run_session(path, inputs, output_names, calls=1):
    """As TensorFlow 1, TensorFlow Serving and the C API load a file."""
    with tf.Graph().as_default() as graph, tf.compat.v1.Session(config=SESSION) as session:
        if path.is_dir():
            signature = tf.compat.v1.saved_model.load(session, ["serve"], str(path)).signature_def["serving_default"]
            feeds = {signature.inputs[name].name: array for name, array in inputs.items()}
            fetches = {name: signature.outputs[name].name for name in output_names}
        else:
            tf.import_graph_def(load_graph_def(path), name="")
            feeds = {f"{name}:0": array for name, array in inputs.items()}
            fetches = {name: f"{name}:0" for name in output_names}
        for _ in range(calls):
            outputs = session.run(fetches, feeds)
        for name, array in outputs.items():
            assert graph.get_tensor_by_name(fetches[name]).shape.is_compatible_with(np.shape(array)), name
    return {name: as_array(array) for name, array in outputs.items()}


def run_signature(path, inputs, output_names, signature="serving_default", calls=1):
    """As TensorFlow 2 loads a SavedModel."""
    loaded = tf.saved_model.load(str(path))
    for _ in range(calls):
        outputs = loaded.signatures[signature](**{name: tf.constant(array) for name, array in inputs.items()})
    return {name: as_array(outputs[name].numpy()) for name in output_names}
