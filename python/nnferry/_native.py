"""The structs and functions of nnferry.h, and the way that text and errors cross."""

import ctypes
import os
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_char_p, c_double, c_float, c_int, c_int32, c_int64, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from ._errors import Error, MismatchError, ModelError, OutOfMemoryError, UsageError

MAX_RANK = 8
LAYOUTS = ("keep", "nhwc", "nchw")
EXCEPTIONS: dict[int, type[Error]] = {1: ModelError, 2: UsageError, 3: MismatchError, 4: OutOfMemoryError}

FilePath = str | os.PathLike[str]
Sizes = c_int64 * MAX_RANK
Texts = POINTER(c_char_p)
Progress = ctypes.CFUNCTYPE(c_bool, c_void_p, c_char_p, c_double)


class Tensor(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("dtype", c_int), ("rank", c_int), ("shape", Sizes), ("data", c_void_p))


class Shape(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("rank", c_int), ("sizes", Sizes), ("up_to", Sizes))


class OpenOptions(ctypes.Structure):
    _fields_ = (
        ("signature", c_char_p),
        ("inputs", Texts),
        ("input_count", c_int),
        ("outputs", Texts),
        ("output_count", c_int),
        ("shapes", POINTER(Shape)),
        ("shape_count", c_int),
        ("pictures", c_void_p),
        ("picture_count", c_int),
    )


class String(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", ctypes.c_size_t))


class Port(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int),
        ("rank", c_int),
        ("shape", Sizes),
        ("dim_names", c_char_p * MAX_RANK),
        ("scale", c_float),
        ("zero_point", c_int32),
        ("container", c_int),
        ("element", c_void_p),
        ("key", c_int),
        ("picture", c_int),
        ("is_optional", c_bool),
    )


class OperatorCount(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("count", c_int))


class ModelInfo(ctypes.Structure):
    _fields_ = (
        ("format", c_char_p),
        ("inputs", POINTER(Port)),
        ("outputs", POINTER(Port)),
        ("states", POINTER(Port)),
        ("input_count", c_int),
        ("output_count", c_int),
        ("state_count", c_int),
        ("operators", POINTER(OperatorCount)),
        ("operator_count", c_int),
        ("signatures", Texts),
        ("signature_count", c_int),
        ("unsupported", Texts),
        ("unsupported_count", c_int),
        ("labels", Texts),
        ("label_count", c_int),
    )


class SessionOptions(ctypes.Structure):
    _fields_ = (("threads", c_int), ("isa", c_char_p))


class ConvertOptions(ctypes.Structure):
    _fields_ = (
        ("format", c_char_p),
        ("skip_verification", c_bool),
        ("inputs", POINTER(Tensor)),
        ("input_count", c_int),
        ("opset", c_int),
        ("io_layout", c_int),
        ("progress", Progress),
        ("progress_context", c_void_p),
        ("author", c_char_p),
        ("license", c_char_p),
        ("description", c_char_p),
        ("labels", Texts),
        ("label_count", c_int),
    )


class Rename(ctypes.Structure):
    _fields_ = (("old", c_char_p), ("new", c_char_p))


class Report(ctypes.Structure):
    _fields_ = (
        ("format", c_char_p),
        ("bytes", c_uint64),
        ("verified", c_bool),
        ("reason", c_char_p),
        ("runs", c_int),
        ("largest_error", c_double),
        ("largest_steps", c_double),
        ("renamed", POINTER(Rename)),
        ("renamed_count", c_int),
        ("changes", Texts),
        ("change_count", c_int),
        ("approximations", Texts),
        ("approximation_count", c_int),
    )


Handle = c_void_p
ErrorSlot = POINTER(Handle)

# The type of each function's result, and then those of its arguments.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "nf_error_status": (c_int, Handle),
    "nf_error_message": (c_char_p, Handle),
    "nf_error_free": (None, Handle),
    "nf_dtype_name": (c_char_p, c_int),
    "nf_dtype_size": (ctypes.c_size_t, c_int),
    "nf_model_open": (Handle, c_char_p, POINTER(OpenOptions), ErrorSlot),
    "nf_model_describe": (POINTER(ModelInfo), Handle),
    "nf_model_close": (None, Handle),
    "nf_session_new": (Handle, Handle, POINTER(SessionOptions), ErrorSlot),
    "nf_session_free": (None, Handle),
    "nf_session_isa": (c_char_p, Handle),
    "nf_session_run": (POINTER(Tensor), Handle, POINTER(Tensor), c_int, ErrorSlot),
    "nf_session_reset": (None, Handle),
    "nf_convert": (POINTER(Report), Handle, c_char_p, POINTER(ConvertOptions), ErrorSlot),
    "nf_report_free": (None, POINTER(Report)),
}


def load_library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(Path(__file__).with_name("libnnferry.so")))
    for name, (result, *arguments) in PROTOTYPES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


library = load_library()


def call(function: Callable[..., Any], *arguments: object) -> Any:
    """Calls a function whose last parameter is an error, and raises that."""
    error = Handle()
    result = function(*arguments, error)
    if not error:
        return result
    status, message = library.nf_error_status(error), library.nf_error_message(error)
    library.nf_error_free(error)
    raise EXCEPTIONS.get(status, Error)(message.decode(errors="backslashreplace"))


def decode(text: bytes) -> str:
    """Bytes that are not UTF-8 survive the way back through encode()."""
    return text.decode(errors="surrogateescape")


def terminable(text: bytes) -> bytes:
    if b"\0" in text:
        raise UsageError(f"{text!r} has a null character")
    return text


def encode(text: str | None) -> bytes | None:
    return None if text is None else terminable(text.encode(errors="surrogateescape"))


def encode_path(path: FilePath) -> bytes:
    return terminable(os.fsencode(path))


def decode_all(texts: Any, count: int) -> tuple[str, ...]:
    return tuple(decode(texts[index]) for index in range(count))


def checked_int(name: str, number: int) -> int:
    """ctypes would wrap a large number around in silence."""
    if number < 0 or c_int(number).value != number:
        raise UsageError(f"{name} cannot be {number}")
    return number
