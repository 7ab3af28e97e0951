"""What a model is opened from, and the options that apply wherever one is."""

import ctypes
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from . import _header, _native
from ._errors import UsageError
from ._header import library

PICTURE_KINDS = (None, "gray", "rgb", "bgr")

# A path; a file's bytes; or the names and bytes of a model's files, the main one first.
Source = _native.FilePath | bytes | Mapping[str, bytes]
# A size is a number, or the lowest and the highest that it may be (None for no limit).
Shape = Sequence[int | tuple[int, int | None]]


@dataclass(frozen=True)
class Picture:
    """Makes an input take pixels from 0 to 255, from which the model computes (pixel - mean) / std."""

    kind: Literal["gray", "rgb", "bgr"] | None = None
    mean: tuple[float, float, float] = (0, 0, 0)
    std: tuple[float, float, float] = (0, 0, 0)  # 0 means 255


class OpenOptions(TypedDict, total=False):
    signature: str | None  # the entry point
    inputs: Sequence[str]  # tensors at which to cut the graph
    outputs: Sequence[str]
    shapes: Mapping[str, Shape]
    pictures: Mapping[str, Picture]
    ops: _native.FilePath  # a TensorFlow OpList
    intermediates: bool  # every named tensor is an output
    model_flags: _native.FilePath  # a ModelFlags of TOCO, in text or binary


def shape_struct(name: str, shape: Shape) -> Any:
    if len(shape) > _header.NF_MAX_RANK:
        raise UsageError(f"the shape of '{name}' has more than {_header.NF_MAX_RANK} sizes")
    lowest = tuple(size[0] if isinstance(size, tuple) else size for size in shape)
    highest = tuple(size[1] or -1 if isinstance(size, tuple) else 0 for size in shape)
    return _header.Shape(_native.encode(name), len(shape), lowest, highest)


def picture_struct(name: str, picture: Picture) -> Any:
    kind = _native.choice("a picture's kind", picture.kind, PICTURE_KINDS)
    return _header.PictureInput(_native.encode(name), kind, (tuple(picture.mean), tuple(picture.std)))


def options_struct(options: OpenOptions) -> Any:
    if unknown := set(options) - set(OpenOptions.__annotations__):
        raise TypeError(f"there is no option called '{unknown.pop()}'")
    inputs, outputs = options.get("inputs", ()), options.get("outputs", ())
    shapes = [shape_struct(*item) for item in options.get("shapes", {}).items()]
    pictures = [picture_struct(*item) for item in options.get("pictures", {}).items()]
    return _header.OpenOptions(
        signature=_native.encode(options.get("signature")),
        inputs=_native.encode_all("inputs", inputs),
        input_count=len(inputs),
        outputs=_native.encode_all("outputs", outputs),
        output_count=len(outputs),
        shapes=(_header.Shape * len(shapes))(*shapes),
        shape_count=len(shapes),
        pictures=(_header.PictureInput * len(pictures))(*pictures),
        picture_count=len(pictures),
        operator_list=_native.encode_path(options["ops"]) if "ops" in options else None,
        gives_intermediates=options.get("intermediates", False),
        model_flags=_header.FlagSources(
            _native.encode_path(options["model_flags"]) if "model_flags" in options else None
        ),
    )


def files_of(source: bytes | Mapping[str, bytes]) -> tuple[Any, dict[str, bytes]]:
    """An array of nf_file, and the bytes that it points into."""
    named = source if isinstance(source, Mapping) else {"model": source}
    files = {name: bytes(data) for name, data in named.items()}
    structs = [
        _header.File(_native.encode(name), ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p), len(data))
        for name, data in files.items()
    ]
    return (_header.File * len(structs))(*structs), files


def open_model(source: Source, options: OpenOptions, *, only_to_run: bool = False) -> _native.Handle:
    struct = options_struct(options) if options else _header.OpenOptions()
    struct.skips_other_signatures = only_to_run
    if isinstance(source, str | os.PathLike):
        address = _native.call(library.nf_model_open, _native.encode_path(source), struct)
        return _native.Handle(address, library.nf_model_close)
    structs, files = files_of(source)
    address = _native.call(library.nf_model_open_memory, structs, len(files), struct)
    return _native.Handle(address, library.nf_model_close, files)


@contextmanager
def opened(source: Source, options: OpenOptions) -> Iterator[int]:
    """The address of an nf_model."""
    model = open_model(source, options)
    try:
        yield model.address
    finally:
        del model  # a traceback would keep it
