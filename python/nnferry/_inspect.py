"""Describing, checking, dumping and comparing. Each result is what the command prints with --json."""

import json
import os
from collections.abc import Callable, Mapping
from ctypes import string_at
from typing import Any, NotRequired, TypedDict, Unpack

from numpy.typing import ArrayLike

from . import _header, _native
from ._header import library
from ._opening import OpenOptions, Source, files_of, opened, options_struct
from ._tensors import InputTensors


class Summary(TypedDict):
    format: str
    facts: dict[str, str]
    signatures: list[str]
    inputs: list[dict[str, Any]]
    outputs: list[dict[str, Any]]
    states: list[dict[str, Any]]
    training_inputs: list[dict[str, Any]]
    operators: dict[str, int]
    unsupported: list[str]
    labels: list[str]
    metadata: dict[str, str]
    parameters: int
    weights: dict[str, dict[str, int]]
    quantization: str | None
    multiply_adds: float
    peak_activation_bytes: float
    has_free_sizes: bool
    nodes: NotRequired[list[dict[str, Any]]]


class Finding(TypedDict):
    place: str
    message: str


class Prediction(TypedDict):
    target: str
    fits: bool
    blockers: list[Finding]
    warnings: list[Finding]
    lasting_blockers: int
    falls_back: bool
    share_behind_blockers: float | None
    oldest_runtime: str | None
    operators: list[str]
    arena_bytes: int


class Findings(TypedDict):
    format: str
    valid: bool
    errors: list[Finding]
    warnings: list[Finding]
    target: NotRequired[Prediction]
    fp16: NotRequired[Prediction]


class Change(TypedDict):
    aspect: str
    decides: bool
    message: str


class Deviation(TypedDict):
    name: str
    place: str
    agrees: bool
    absolute: float | None
    relative: float | None


class Difference(TypedDict):
    differ: bool
    changes: list[Change]
    weights: int
    equal_weights: int
    reason: str | None
    outputs: list[Deviation]
    layers: list[Deviation]


class Operator(TypedDict):
    format: str
    name: str
    read: bool
    run: bool
    write: bool
    gap: str | None
    signature: str | None


def result_of(function: Callable[..., Any], *arguments: object) -> Any:
    result = _native.call(function, *arguments)
    try:
        return json.loads(_native.call(library.nf_result_json, result))
    finally:
        library.nf_result_free(result)


def text_of(function: Callable[..., Any], *arguments: object) -> str:
    """Calls a function that writes to an nf_output."""
    pieces: list[bytes] = []

    def write(_context: object, data: int, size: int) -> bool:
        pieces.append(string_at(data, size))
        return True

    _native.call(function, *arguments, _header.Output(write=_header.Write(write)))
    return b"".join(pieces).decode()


def info(source: Source, *, nodes: bool = False, **open_options: Unpack[OpenOptions]) -> Summary:
    """Describes a model without reading its weights."""
    with opened(source, open_options) as model:
        summary: Summary = result_of(library.nf_summarize, model, _header.SummaryOptions(nodes))
    return summary


def check(
    source: Source,
    *,
    target: str | None = None,
    fp16: bool = False,
    data: Mapping[str, ArrayLike] | None = None,
    **open_options: Unpack[OpenOptions],
) -> Findings:
    """Lists what is wrong with a file. It raises only if the file cannot be opened, or is in no known format.

    It also predicts what blocks `target`, and with `fp16` what overflows in half precision on `data` or seeded inputs.
    """
    tensors = InputTensors(data or {})
    opening = options_struct(open_options)
    options = _header.CheckOptions(opening, _native.encode(target), fp16, tensors.structs, tensors.count)
    if isinstance(source, str | os.PathLike):
        findings: Findings = result_of(library.nf_check, _native.encode_path(source), options)
    else:
        structs, files = files_of(source)
        findings = result_of(library.nf_check_memory, structs, len(files), options)
    return findings


def dump(source: Source, *, full: bool = False) -> dict[str, Any]:
    """The file's own message tree. Long arrays are cut short unless `full`."""
    options = _header.DumpOptions(as_json=True, is_whole=full)
    if isinstance(source, str | os.PathLike):
        text = text_of(library.nf_dump, _native.encode_path(source), options)
    else:
        structs, files = files_of(source)
        text = text_of(library.nf_dump_memory, structs, len(files), options)
    tree: dict[str, Any] = json.loads(text)
    return tree


def save_weights(source: Source, path: _native.FilePath, **open_options: Unpack[OpenOptions]) -> None:
    """Writes the weights as an .npz."""
    with opened(source, open_options) as model:
        _native.call(library.nf_save_weights, model, _native.encode_path(path))


def diff(
    first: Source,
    second: Source,
    *,
    data: Mapping[str, ArrayLike] | None = None,
    tolerance: float | None = None,
    layers: bool = False,
    **open_options: Unpack[OpenOptions],
) -> Difference:
    """Compares two models of any formats, and runs both on `data` or seeded inputs."""
    tensors = InputTensors(data or {})
    options = _header.DiffOptions(tensors.structs, tensors.count, tolerance or 0, layers)
    with opened(first, open_options) as one, opened(second, open_options) as other:
        difference: Difference = result_of(library.nf_diff, one, other, options)
    return difference


def operators(name: str | None = None) -> list[Operator]:
    """What is read, run and written: of one format, of the operators with one name, or of everything."""
    listed: list[Operator] = result_of(library.nf_list_operators, _native.encode(name), None)["operators"]
    return listed
