"""Write the tables in schemas/ from the format owners' installed Python packages.

Only facts are taken: names, field numbers, types and defaults. Run it after raising a pinned version:

    .venv/bin/python tools/generate_schemas.py
"""

import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

import onnx
from ai_edge_litert import schema_py_generated as tflite
from google.protobuf.descriptor import FieldDescriptor

SCHEMAS = Path(__file__).resolve().parent.parent / "schemas"
NO_TARGET = "NO_TARGET"


@dataclass
class Field:
    name: str
    number: int
    kind: str
    repetition: str = "ONE"
    target: str = NO_TARGET
    fallback: int = 0


@dataclass
class Constant:
    name: str
    value: int
    target: str = NO_TARGET


def snake_case(name: str) -> str:
    name = re.sub(r"(?<=[a-z])([23])D", r"_\1d", name)
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def message_rows(row_id: str, name: str, fields: list[Field]) -> Iterator[str]:
    yield f'\nMESSAGE({row_id}, "{name}", {len(fields)})'
    for field in sorted(fields, key=lambda field: field.number):
        details = f"{field.number}, {field.kind}, {field.repetition}, {field.target}, {field.fallback}"
        yield f'FIELD({row_id}__{field.name.upper()}, "{field.name}", {details})'


def enum_rows(row_id: str, name: str, constants: list[Constant]) -> Iterator[str]:
    yield f'\nENUM({row_id}, "{name}", {len(constants)})'
    for constant in constants:
        yield f'CONSTANT({row_id}__{constant.name.upper()}, "{constant.name}", {constant.value}, {constant.target})'


PROTOBUF_KINDS = {
    getattr(FieldDescriptor, f"TYPE_{kind}"): kind
    for kind in ("BOOL", "INT32", "UINT32", "INT64", "UINT64", "FLOAT", "DOUBLE", "STRING", "BYTES", "MESSAGE")
} | {FieldDescriptor.TYPE_ENUM: "INT32"}


def protobuf_id(descriptor: Any) -> str:
    """onnx.TypeProto.Tensor gives ONNX_TYPE_TENSOR."""
    return "_".join(snake_case(part.removesuffix("Proto")) for part in descriptor.full_name.split(".")).upper()


def protobuf_field(descriptor: Any) -> Field:
    field = Field(descriptor.name, descriptor.number, PROTOBUF_KINDS[descriptor.type])
    if descriptor.is_repeated:
        field.repetition = "PACKED" if descriptor.is_packed else "REPEATED"
    if target := descriptor.message_type or descriptor.enum_type:
        field.target = protobuf_id(target)
    return field


def protobuf_rows(messages: Any, enums: Any) -> Iterator[str]:
    for enum in enums:
        yield from enum_rows(protobuf_id(enum), enum.name, [Constant(v.name, v.number) for v in enum.values])
    for message in messages:
        yield from message_rows(protobuf_id(message), message.name, [protobuf_field(f) for f in message.fields])
        yield from protobuf_rows(message.nested_types, message.enum_types)


class FlatBuffersBindings:
    """Recovers a schema from the accessors that flatc generated for it."""

    def __init__(self, module: ModuleType, prefix: str) -> None:
        self.prefix = prefix
        self.classes = {name: item for name, item in vars(module).items() if inspect.isclass(item)}
        self.source = inspect.getsource(module)
        self.unions = {name for name in self.classes if hasattr(module, f"{name}Creator")}

    def row_id(self, name: str) -> str:
        return f"{self.prefix}_{snake_case(name).upper()}"

    def union_of(self, table: str, accessor: str) -> str:
        body = self.source.split(f"\nclass {table}T(")[1]
        found = re.search(rf"(\w+)Creator\(self\.\w+, \w+\.{accessor}\(\)\)", body)
        assert found, f"{table}.{accessor} is not a union"
        return self.row_id(found[1])

    def field(self, table: str, accessor: str, source: str, slot: int) -> Field:
        field = Field(snake_case(accessor), slot, "STRING")
        if "self._tab.Vector(" in source:
            field.repetition = "REPEATED"
        if number := re.search(r"Get\(flatbuffers\.number_types\.(\w+)Flags", source):
            field.kind = {"Float32": "FLOAT", "Float64": "DOUBLE"}.get(number[1], number[1].upper())
            fallback = source.split()[-1]
            field.fallback = int({"True": 1, "False": 0}.get(fallback, fallback.removesuffix(".0")))
            if field.kind == "UINT8" and field.repetition == "REPEATED":
                field.kind, field.repetition = "BYTES", "ONE"
        elif "self._tab.Union(" in source:
            field.kind, field.target = "UNION", self.union_of(table, accessor)
        elif child := re.search(r"obj = (\w+)\(\)", source):
            field.kind, field.target = "MESSAGE", self.row_id(child[1])
        return field

    def fields(self, table: str) -> Iterator[Field]:
        for accessor, slot in re.findall(rf"def {table}Add(\w+)\(.*\n.*Slot\((\d+),", self.source):
            source = inspect.getsource(getattr(self.classes[table], accessor))
            yield self.field(table, accessor, source, int(slot))

    def constants(self, enum: str) -> Iterator[Constant]:
        for name, value in vars(self.classes[enum]).items():
            if not name.startswith("_") and isinstance(value, int):
                yield Constant(name, value, self.row_id(name) if enum in self.unions and value else NO_TARGET)

    def rows(self) -> Iterator[str]:
        for name, item in self.classes.items():
            if hasattr(item, "GetRootAs"):
                yield from message_rows(self.row_id(name), name, list(self.fields(name)))
            elif not hasattr(item, "Pack"):
                yield from enum_rows(self.row_id(name), name, list(self.constants(name)))


def write(name: str, package: str, rows: Iterator[str]) -> None:
    header = f"// Generated by tools/generate_schemas.py from {package} {version(package)}. See src/wire/schema.h."
    (SCHEMAS / f"{name}.def").write_text("\n".join([header, *rows]) + "\n")


def main() -> None:
    file = onnx.ModelProto.DESCRIPTOR.file
    write("onnx", "onnx", protobuf_rows(file.message_types_by_name.values(), file.enum_types_by_name.values()))
    write("tflite", "ai-edge-litert", FlatBuffersBindings(tflite, "TFL").rows())


if __name__ == "__main__":
    main()
