"""The converters that have no command of their own. Each runs in its own environment, and imports only what it needs.

Arguments: the converter, the source, the target, the inputs' shapes as JSON, and the outputs' names.
"""

import json
import sys
from pathlib import Path

Shapes = dict[str, list[int]]

SIGNATURE = "serving_default"


def tensorflow(source: str, target: str, shapes: Shapes, outputs: list[str]) -> None:
    import tensorflow as tf

    if Path(source).is_dir():
        converter = tf.lite.TFLiteConverter.from_saved_model(source, signature_keys=[SIGNATURE])
    else:
        converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(source, list(shapes), outputs, shapes)
    Path(target).write_bytes(converter.convert())


def coremltools(source: str, target: str, shapes: Shapes, outputs: list[str]) -> None:
    import coremltools as ct
    import tensorflow as tf
    from google.protobuf import text_format

    ports = {"inputs": [ct.TensorType(name, shape) for name, shape in shapes.items() if shape]}
    if Path(source).is_dir():
        loaded = tf.saved_model.load(source)
        model = [loaded.signatures[SIGNATURE]]
    else:
        ports["outputs"] = [ct.TensorType(name) for name in outputs]
        contents, graph = Path(source).read_bytes(), tf.compat.v1.GraphDef()
        model = text_format.Parse(contents, graph) if source.endswith(".pbtxt") else graph.FromString(contents)
    ct.convert(model, "tensorflow", compute_precision=ct.precision.FLOAT32, skip_model_load=True, **ports).save(target)


if __name__ == "__main__":
    name, source_path, target_path, shapes_text, *output_names = sys.argv[1:]
    convert = {"tensorflow": tensorflow, "coremltools": coremltools}[name]
    convert(source_path, target_path, json.loads(shapes_text), output_names)
