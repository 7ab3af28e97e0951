"""Makes .mlmodel files from dictionaries that spell out the fields of Apple's schema."""

import numpy as np
from coremltools.proto import Model_pb2
from tensors import FREE_SIZES, Tensor

ARRAY_TYPES = {"float16": "FLOAT16", "float32": "FLOAT32", "float64": "DOUBLE", "int32": "INT32"}


def with_weights(value):
    """An array stands for weights in float32."""
    if isinstance(value, np.ndarray):
        return {"floatValue": value.ravel().tolist()}
    if isinstance(value, dict):
        return {key: with_weights(item) for key, item in value.items()}
    return [with_weights(item) for item in value] if isinstance(value, list | tuple) else value


def layer(text, **fields):
    """From a line such as "y z = topK x"."""
    outputs, _, call = text.rpartition("=")
    kind, *inputs = call.split()
    return {"name": "_".join([kind, *outputs.split()]), "input": inputs, "output": outputs.split(), kind: fields}


def constant(name, values):
    values = np.atleast_1d(np.float32(values))
    return layer(f"{name} = loadConstantND", shape=values.shape, data=values)


def array(name, shape=(), dtype="float32", optional=False, **fields):
    """A size that is a letter is a range."""
    fields = {"dataType": ARRAY_TYPES[dtype], "shape": [FREE_SIZES.get(size, [size])[0] for size in shape]} | fields
    if set(shape) & set(FREE_SIZES):
        bounds = [(1, -1) if size in FREE_SIZES else (size, size) for size in shape]
        fields["shapeRange"] = {"sizeRanges": [{"lowerBound": low, "upperBound": high} for low, high in bounds]}
    return {"name": name, "type": {"multiArrayType": fields, "isOptional": optional}}


def image(name, height, width, colours="RGB", **fields):
    return {"name": name, "type": {"imageType": {"height": height, "width": width, "colorSpace": colours} | fields}}


def feature(name, kind, **fields):
    return {"name": name, "type": {f"{kind}Type": fields}}


def scores(name, key="string"):
    return feature(name, "dictionary", **{f"{key}KeyType": {}})


def model(kind, inputs, outputs, description=None, **fields):
    description = {"input": inputs, "output": outputs} | (description or {})
    return {"specificationVersion": 5, "description": description, kind: fields}


def network(layers, inputs, outputs="y", kind="neuralNetwork", **fields):
    """With exact shapes. The inputs are features or named Tensors, and the outputs features or names."""
    if isinstance(inputs, dict):
        inputs = [array(name, tensor.shape, tensor.dtype) for name, tensor in inputs.items()]
    if isinstance(outputs, str):
        outputs = [array(name) for name in outputs.split()]
    mappings = {"arrayInputShapeMapping": "EXACT_ARRAY_MAPPING", "imageInputShapeMapping": "RANK4_IMAGE_MAPPING"}
    return model(kind, inputs, outputs, **(mappings | fields), layers=layers)


def old_network(layers, inputs, outputs, **fields):
    """As in versions 1 to 3, where every tensor has the axes sequence, batch, channel, height and width."""
    mappings = {"arrayInputShapeMapping": "RANK5_ARRAY_MAPPING", "imageInputShapeMapping": "RANK5_IMAGE_MAPPING"}
    return network(layers, inputs, outputs, **mappings, **fields) | {"specificationVersion": 1}


def save(path, fields):
    path.write_bytes(Model_pb2.Model(**with_weights(fields)).SerializeToString())
    return path


def read(path):
    return Model_pb2.Model.FromString(path.read_bytes())


def drawn(name, *shape, low=-0.8, high=0.8):
    return Tensor("weight", shape, "float32", low, high).draw(name)


def all_layers(body):
    """Those of branches and loops too."""
    for item in body.layers:
        yield item
        for inner in (item.branch.ifBranch, item.branch.elseBranch, item.loop.conditionNetwork, item.loop.bodyNetwork):
            yield from all_layers(inner)


def layers_of(path):
    spec = read(path)
    return list(all_layers(getattr(spec, spec.WhichOneof("Type"))))


def kinds_of(path):
    return [item.WhichOneof("layer") for item in layers_of(path)]
