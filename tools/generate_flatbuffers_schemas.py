"""Write the tables of the FlatBuffers formats. Run it after raising a pinned version.

TFLite and Circle get one table that has the rows of both, and a list of the rows in which each of them differs from it.
"""

import inspect
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from types import ModuleType

from ai_edge_litert import schema_py_generated as tflite_bindings
from circle_schema.v0_10 import circle as circle_bindings
from schema_tables import NO_TARGET, Constant, Field, enum_rows, message_rows, snake_case, write

Member = Field | Constant
Schema = dict[str, list[Member]]  # by the name of a table or an enum

# Bindings do not say which enum a number belongs to. A key is a field's name, with its table where that matters.
ENUMS = {
    "algorithm": "RngAlgorithm",
    "builtin_code": "BuiltinOperator",
    "combiner": "CombinerType",
    "compare_type": "StablehloComparisonType",
    "comparison_direction": "StablehloComparisonDirection",
    "composite_attributes_format": "CustomOptionsFormat",
    "compression_type": "CompressionType",
    "custom_options_format": "CustomOptionsFormat",
    "format": "DimensionType",
    "fused_activation_function": "ActivationFunctionType",
    "kernel_type": "LSTMKernelType",
    "padding": "Padding",
    "precision_config": "StablehloPrecisionConfig",
    "reduce_function": "ReduceWindowFunction",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
    "LSHProjectionOptions.type": "LSHProjectionType",
    "MirrorPadOptions.mode": "MirrorPadMode",
    "RoPEOptions.mode": "RoPEMode",
    "StablehloConvolutionOptions.padding": "",
    "StablehloReduceWindowOptions.padding": "",
}
ENUMS |= dict.fromkeys(["type", "out_type", "output_type", "idx_out_type", "quantized_bias_type"], "TensorType")
ENUMS |= dict.fromkeys(["in_data_type", "out_data_type", "key_dtype", "value_dtype"], "TensorType")

# Circle's names for fields that TFLite has too.
SYNONYMS = {"adjoint_lhs": "adj_x", "adjoint_rhs": "adj_y"}


def row_id(name: str) -> str:
    return f"TFL_{snake_case(name).upper()}"


class Bindings:
    """Recovers a schema from the accessors that flatc generated for it."""

    def __init__(self, modules: Iterable[ModuleType]) -> None:
        modules = list(modules)
        items = {name: item for module in modules for name, item in vars(module).items()}
        self.classes = {name: item for name, item in items.items() if inspect.isclass(item)}
        self.unions = {name for name in self.classes if f"{name}Creator" in items}
        self.source = "\n".join(inspect.getsource(module) for module in modules)

    def union_of(self, table: str, accessor: str) -> str:
        body = self.source.split(f"\nclass {table}T(")[1]
        found = re.search(rf"(\w+)Creator\(self\.\w+, \w+\.{accessor}\(\)\)", body)
        assert found, f"{table}.{accessor} is not a union"
        return row_id(found[1])

    def field(self, table: str, accessor: str, slot: int) -> Field:
        source = inspect.getsource(getattr(self.classes[table], accessor))
        field = Field(snake_case(accessor), slot, "STRING")
        if "self._tab.Vector(" in source:
            field.repetition = "REPEATED"
        if number := re.search(r"Get\(flatbuffers\.number_types\.(\w+)Flags", source):
            field.kind = {"Float32": "FLOAT", "Float64": "DOUBLE"}.get(number[1], number[1].upper())
            fallback = source.split()[-1]
            field.fallback = int({"True": 1, "False": 0}.get(fallback, fallback.removesuffix(".0")))
            if field.kind == "UINT8" and field.repetition == "REPEATED":
                field.kind, field.repetition = "BYTES", "ONE"
            elif enum := ENUMS.get(f"{table}.{field.name}", ENUMS.get(field.name)):
                field.target = row_id(enum)
        elif "self._tab.Union(" in source:
            field.kind, field.target = "UNION", self.union_of(table, accessor)
        elif child := re.search(r"obj = (?:\w+\.)*(\w+)\(\)", source):
            field.kind, field.target = "MESSAGE", row_id(child[1])
        return field

    def fields(self, table: str) -> list[Member]:
        adders = re.findall(rf"def {table}Add(\w+)\(.*\n.*Slot\((\d+),", self.source)
        fields = [self.field(table, accessor, int(slot)) for accessor, slot in adders]
        for tag, field in pairwise(fields):
            if field.kind == "UNION":
                tag.target = field.target
        return [*fields]

    def constants(self, enum: str) -> list[Member]:
        return [
            Constant(name, value, row_id(name) if enum in self.unions and value else NO_TARGET)
            for name, value in vars(self.classes[enum]).items()
            if not name.startswith("_") and isinstance(value, int)
        ]

    def schema(self) -> Schema:
        return {
            name: self.fields(name) if hasattr(item, "GetRootAs") else self.constants(name)
            for name, item in self.classes.items()
            if not hasattr(item, "Pack")
        }


def number_of(member: Member) -> int:
    return member.number if isinstance(member, Field) else member.value


def by_shared_name(members: list[Member]) -> dict[str, Member]:
    return {SYNONYMS.get(member.name, member.name): member for member in members}


def merged(first: Schema, second: Schema) -> Schema:
    """What only the second has keeps its number, unless the first has given that to something else."""
    both = {name: list(members) for name, members in first.items()}
    for name in sorted(second):
        members = both.setdefault(name, [])
        for shared_name, member in by_shared_name(second[name]).items():
            if shared_name in by_shared_name(members):
                continue
            taken = [number_of(other) for other in members]
            number = max(taken) + 1 if number_of(member) in taken else number_of(member)
            members.append(
                replace(member, number=number) if isinstance(member, Field) else replace(member, value=number)
            )
    return both


def rows(schema: Schema) -> Iterator[str]:
    for name, members in schema.items():
        if constants := [member for member in members if isinstance(member, Constant)]:
            yield from enum_rows(row_id(name), name, constants)
        else:
            for row in message_rows(row_id(name), name, [member for member in members if isinstance(member, Field)]):
                yield row.replace('"builtin_options2', '"builtin_options_2')  # its accessor hides the underscore


def differences(dialect: str, own: Schema, both: Schema) -> Iterator[str]:
    yield ""
    for name in filter(own.__contains__, both):
        own_members = by_shared_name(own[name])
        for member in both[name]:
            suffix = snake_case(member.name).upper() if isinstance(member, Field) else f"{member.name.upper()}_ROW"
            other = own_members.get(member.name)
            if not other:
                yield f"LACKS({dialect}, {row_id(name)}__{suffix})"
            elif (other.name, number_of(other)) != (member.name, number_of(member)):
                yield f'DIFFERS({dialect}, {row_id(name)}__{suffix}, "{other.name}", {number_of(other)})'


def main() -> None:
    tflite = Bindings([tflite_bindings]).schema()
    circle = Bindings(item for item in vars(circle_bindings).values() if inspect.ismodule(item)).schema()
    # Bindings leave out deprecated fields, and this one changes the meaning of old files.
    circle["SubGraph"].append(Field("data_format", 5, "INT8", target=row_id("DataFormat")))
    both = merged(tflite, circle)
    write("tflite", "ai-edge-litert", rows(both))
    lines = [*differences("DIALECT_TFLITE", tflite, both), *differences("DIALECT_CIRCLE", circle, both)]
    write("tflite_dialects", "circle-schema", iter(lines))


if __name__ == "__main__":
    main()
