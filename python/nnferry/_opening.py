"""The options that apply wherever a model is opened."""

from collections.abc import Mapping, Sequence
from ctypes import c_char_p

from . import _native
from ._errors import UsageError

Shapes = Mapping[str, Sequence[int]]


def name_array(names: Sequence[str]) -> object:
    if isinstance(names, str):
        raise UsageError(f"give a list of tensor names, as in ['{names}']")
    return (c_char_p * len(names))(*map(_native.encode, names))


def shape_struct(name: str, sizes: Sequence[int]) -> _native.Shape:
    if len(sizes) > _native.MAX_RANK:
        raise UsageError(f"the shape of '{name}' has more than {_native.MAX_RANK} sizes")
    return _native.Shape(_native.encode(name), len(sizes), tuple(sizes))


def open_model(
    path: _native.FilePath, signature: str | None, inputs: Sequence[str], outputs: Sequence[str], shapes: Shapes | None
) -> int:
    """Returns a handle for nf_model_close()."""
    fixed = [shape_struct(name, sizes) for name, sizes in (shapes or {}).items()]
    options = _native.OpenOptions(
        signature=_native.encode(signature),
        inputs=name_array(inputs),
        input_count=len(inputs),
        outputs=name_array(outputs),
        output_count=len(outputs),
        shapes=(_native.Shape * len(fixed))(*fixed),
        shape_count=len(fixed),
    )
    handle: int = _native.call(_native.library.nf_model_open, _native.encode_path(path), options)
    return handle
