"""NumPy arrays, and containers of them, as nf_tensor structs, and back."""

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _header, _native
from ._errors import ModelError
from ._ports import STRING, TENSOR, TYPE_NAMES, Port, numpy_dtype

Array = NDArray[Any]

CODES = {np.dtype(name): code for code, name in enumerate(TYPE_NAMES) if name in np.sctypeDict}
CODES[np.dtype("V2")] = TYPE_NAMES.index("bfloat16")
DTYPES = {code: dtype for dtype, code in CODES.items() if dtype.kind != "V"}


def type_code(name: str, dtype: np.dtype[Any]) -> int:
    if dtype.kind in "OSU":
        return STRING
    if dtype.name not in TYPE_NAMES:
        raise ModelError(f"input '{name}' has the type {dtype}, which is not supported")
    return TYPE_NAMES.index(dtype.name)


def readable_array(name: str, value: ArrayLike) -> Array:
    """The value in a memory layout that the library reads. Most arrays need no copy."""
    array = np.asarray(value)
    if array.ndim > _header.NF_MAX_RANK:
        raise ModelError(f"input '{name}' has rank {array.ndim}, which is past the limit of {_header.NF_MAX_RANK}")
    if array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative:
        return array
    return array.astype(array.dtype.newbyteorder("="), order="C")


def list_items(value: Any, port: Port, element: Port) -> list[Any]:
    if port.container == "map":
        return [np.array(list(value), port.key), np.array(list(value.values()), element.dtype)]
    if port.container == "optional":
        return [] if value is None else [value]
    return list(value)


class InputTensors:
    """The structs for named values, which stay alive as long as this does."""

    def __init__(self, inputs: Mapping[str, Any], containers: Mapping[str, Port] | None = None) -> None:
        self.count = len(inputs)
        self.structs = (_header.Tensor * self.count)()
        self._alive: list[object] = []
        for index, (name, value) in enumerate(inputs.items()):
            self.structs[index] = self._tensor(name, value, containers.get(name) if containers else None)

    def _address(self, memory: Any) -> int:
        self._alive.append(memory)
        return ctypes.addressof(memory)

    def _strings(self, array: Array) -> int:
        texts = [text if isinstance(text, bytes) else _native.encode(str(text)) or b"" for text in array.flat]
        strings = [_header.String(self._address(ctypes.create_string_buffer(text)), len(text)) for text in texts]
        return self._address((_header.String * len(strings))(*strings))

    def _tensor(self, name: str, value: Any, port: Port | None) -> Any:
        if port and port.element:
            items = [self._tensor(name, item, port.element) for item in list_items(value, port, port.element)]
            pointers = (ctypes.c_void_p * len(items))(*map(self._address, items))
            return _header.Tensor(_native.encode(name), TENSOR, 1, (len(items),), self._address(pointers))
        array = readable_array(name, value)
        self._alive.append(array)
        code = CODES.get(array.dtype) or type_code(name, array.dtype)
        data = self._strings(array) if code == STRING else array.ctypes.data
        return _header.Tensor(_native.encode(name), code, array.ndim, array.shape, data)


def pack_value(name: str, value: Any, port: Port | None) -> Any:
    """An nf_tensor that keeps its memory alive."""
    tensors = InputTensors({name: value}, {name: port} if port else None)
    tensor = tensors.structs[0]
    tensor.owner = tensors
    return tensor


def copy_container(tensor: Any, port: Port, element: Port) -> Any:
    pointers = (ctypes.c_void_p * tensor.shape[0]).from_address(tensor.data)
    items = [copy_value(_header.Tensor.from_address(pointer), element) for pointer in pointers]
    if port.container == "map":
        return dict(zip(items[0].tolist(), items[1].tolist(), strict=True))
    if port.container == "optional":
        return items[0] if items else None
    return items


def copy_value(tensor: Any, port: Port | None) -> Any:
    if port and port.element:
        return copy_container(tensor, port, port.element)
    array = np.empty(tensor.shape[: tensor.rank], DTYPES.get(tensor.dtype) or numpy_dtype(tensor.dtype))
    if tensor.dtype == STRING:
        strings = (_header.String * array.size).from_address(tensor.data)
        array.flat[:] = [_native.decode(ctypes.string_at(text.data, text.size)) for text in strings]
    else:
        ctypes.memmove(array.ctypes.data, tensor.data, array.nbytes)
    return array
