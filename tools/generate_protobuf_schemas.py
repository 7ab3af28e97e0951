"""Write the tables of the protobuf formats. Run it after raising a pinned version."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import onnx
from coremltools.proto import Model_pb2
from google.protobuf.descriptor import FieldDescriptor
from schema_tables import Constant, Field, enum_rows, message_rows, snake_case, write
from tensorflow.compiler.mlir.lite import model_flags_pb2
from tensorflow.core.framework import variable_pb2
from tensorflow.core.protobuf import saved_model_pb2, tensor_bundle_pb2, trackable_object_graph_pb2

KIND_NAMES = "BOOL INT32 UINT32 INT64 UINT64 FIXED32 FIXED64 SINT64 FLOAT DOUBLE STRING BYTES MESSAGE"
KINDS = {getattr(FieldDescriptor, f"TYPE_{kind}"): kind for kind in KIND_NAMES.split()}
KINDS[FieldDescriptor.TYPE_ENUM] = "INT32"

PREFIXES = {
    "onnx": "ONNX",
    "tensorflow": "TF",
    "tflite": "TOCO",
    "google.protobuf": "TF_WELL_KNOWN",
    "CoreML.Specification": "CML",
    "CoreML.Specification.CoreMLModels": "CML",
    "CoreML.Specification.MILSpec": "MIL",
}


def row_id(descriptor: Any) -> str:
    """onnx.TypeProto.Tensor gives ONNX_TYPE_TENSOR."""
    package = descriptor.file.package
    parts = descriptor.full_name.removeprefix(f"{package}.").split(".")
    words = [snake_case(re.sub(r"(Proto|(?<=Layer)Params)$", "", part)) for part in parts]
    return "_".join([PREFIXES[package], *words]).upper()


def describe_field(descriptor: Any) -> Field:
    field = Field(descriptor.name, descriptor.number, KINDS[descriptor.type])
    if descriptor.message_type and descriptor.message_type.GetOptions().map_entry:
        field.repetition = "KEYED"
    elif descriptor.is_repeated:
        field.repetition = "PACKED" if descriptor.is_packed else "REPEATED"
    if target := descriptor.message_type or descriptor.enum_type:
        field.target = row_id(target)
    return field


def reachable(roots: Iterable[Any]) -> Iterable[Any]:
    """The messages and enums, with all that they contain or refer to."""
    found: dict[str, Any] = {}

    def visit(descriptor: Any) -> None:
        if descriptor is None or descriptor.full_name in found:
            return
        found[descriptor.full_name] = descriptor
        if hasattr(descriptor, "fields"):
            targets = [field.message_type or field.enum_type for field in descriptor.fields]
            for other in [*descriptor.enum_types, *descriptor.nested_types, *targets]:
                visit(other)

    for root in roots:
        visit(root)
    return found.values()


def rows(*roots: Any) -> Iterator[str]:
    for item in reachable(roots):
        if hasattr(item, "fields"):
            yield from message_rows(row_id(item), item.name, [describe_field(field) for field in item.fields])
        else:
            yield from enum_rows(row_id(item), item.name, [Constant(value.name, value.number) for value in item.values])


def main() -> None:
    file = onnx.ModelProto.DESCRIPTOR.file
    write("onnx", "onnx", rows(*file.enum_types_by_name.values(), *file.message_types_by_name.values()))
    write("coreml", "coremltools", rows(Model_pb2.Model.DESCRIPTOR))
    tensorflow_roots = [
        saved_model_pb2.SavedModel,
        tensor_bundle_pb2.BundleHeaderProto,
        tensor_bundle_pb2.BundleEntryProto,
        trackable_object_graph_pb2.TrackableObjectGraph,
        variable_pb2.VariableDef,
    ]
    write("tensorflow", "tensorflow-cpu", rows(*(root.DESCRIPTOR for root in tensorflow_roots)))
    write("model_flags", "tensorflow-cpu", rows(model_flags_pb2.ModelFlags.DESCRIPTOR))


if __name__ == "__main__":
    main()
