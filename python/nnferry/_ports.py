"""Element types, and the description of inputs and outputs."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _calls, _header
from ._opening import PICTURE_KINDS

TYPE_NAMES = [
    name.decode() for name in itertools.takewhile(bool, map(_header.library.nf_dtype_name, itertools.count()))
]
STRING, TENSOR = TYPE_NAMES.index("string"), TYPE_NAMES.index("tensor")
BUILT_IN_TYPES: dict[int, np.dtype[Any]] = {
    code: np.dtype(name) for code, name in enumerate(TYPE_NAMES) if name in np.sctypeDict
}
Size = int | str | None
CONTAINERS = (None, "sequence", "optional", "map")


def numpy_dtype(code: int) -> np.dtype[Any] | None:
    """NumPy knows bfloat16 and the smaller types once ml_dtypes is imported. Until then they are raw bytes."""
    if code in BUILT_IN_TYPES:
        return BUILT_IN_TYPES[code]
    name: str = TYPE_NAMES[code]
    if code == STRING:
        return np.dtype(object)
    if name in np.sctypeDict:
        return np.dtype(name)
    return np.dtype(f"V{_header.library.nf_dtype_size(code)}") if code else None


@dataclass(frozen=True)
class Port:
    """An input, an output or a state.

    A free size is its name, or None. The type or the whole shape is None where it is not known.
    Unless `scale` is None, real = scale * (code - zero_point).
    A container is a "sequence", an "optional" or a "map" from `key`, and holds what `element` describes.
    A picture is "gray", "rgb" or "bgr", with pixels from 0 to 255.
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[Size, ...] | None
    scale: float | None = None
    zero_point: int = 0
    container: str | None = None
    element: "Port | None" = None
    key: np.dtype[Any] | None = None
    picture: str | None = None
    is_optional: bool = False


def read_port(address: int) -> Port:
    name, dtype, shape, scale, zero_point, container, element, key, picture, is_optional = _calls.port_fields(address)
    if container:
        return Port(name, None, None, container=CONTAINERS[container], element=read_port(element), key=numpy_dtype(key))
    return Port(
        name,
        numpy_dtype(dtype),
        shape,
        scale or None,
        zero_point,
        picture=PICTURE_KINDS[picture],
        is_optional=is_optional,
    )
