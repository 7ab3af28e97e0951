"""NumPy arrays as nf_tensor structs, and back."""

import ctypes
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._errors import ModelError

Array = NDArray[Any]

# NumPy has no bfloat16 of its own. An array of ml_dtypes.bfloat16 is taken too, and a result can be viewed as one.
BFLOAT16 = np.dtype("V2")


def list_dtypes() -> dict[int, np.dtype[Any]]:
    names = itertools.takewhile(bool, map(_native.library.nf_dtype_name, itertools.count(1)))
    return {code: BFLOAT16 if name == b"bfloat16" else np.dtype(name) for code, name in enumerate(names, 1)}


DTYPES = list_dtypes()
CODES = {dtype: code for code, dtype in DTYPES.items()}


def readable_array(name: str, value: ArrayLike) -> Array:
    """The value with a type and a memory layout that the library reads. Most arrays need no copy."""
    array = np.asarray(value)
    if array.dtype not in CODES:
        if array.dtype.name == "bfloat16":
            array = array.view(BFLOAT16)
        elif array.dtype.newbyteorder() in CODES:
            array = array.astype(array.dtype.newbyteorder())
        else:
            raise ModelError(f"input '{name}' has the type {array.dtype}, which is not supported")
    if array.ndim > _native.MAX_RANK:
        raise ModelError(f"input '{name}' has rank {array.ndim}, which is past the limit of {_native.MAX_RANK}")
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


class InputTensors:
    """The structs for named arrays, which stay alive as long as this does."""

    def __init__(self, inputs: Mapping[str, ArrayLike]) -> None:
        self.count = len(inputs)
        self.structs = (_native.Tensor * self.count)()
        self._arrays = []
        for index, (name, value) in enumerate(inputs.items()):
            array = readable_array(name, value)
            self._arrays.append(array)
            self.structs[index] = _native.Tensor(
                _native.encode(name), CODES[array.dtype], array.ndim, array.shape, array.ctypes.data
            )


def copy_to_array(tensor: _native.Tensor) -> Array:
    array = np.empty(tensor.shape[: tensor.rank], DTYPES[tensor.dtype])
    ctypes.memmove(array.ctypes.data, tensor.data, array.nbytes)
    return array
