"""Write the tables of the FlatBuffers formats. Run it after raising a pinned version."""

import inspect
import re
from collections.abc import Iterator
from types import ModuleType

from ai_edge_litert import schema_py_generated as tflite
from schema_tables import NO_TARGET, Constant, Field, enum_rows, message_rows, snake_case, write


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


def main() -> None:
    write("tflite", "ai-edge-litert", FlatBuffersBindings(tflite, "TFL").rows())


if __name__ == "__main__":
    main()
