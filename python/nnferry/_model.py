"""Loading and running."""

import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._errors import UsageError
from ._native import library
from ._opening import Shapes, open_model
from ._tensors import DTYPES, Array, InputTensors, copy_to_array

Size = int | str | None


@dataclass(frozen=True)
class Port:
    """An input, an output or a state.

    A free size is its name, or None. The type or the whole shape is None where it is not known.
    Unless `scale` is None, real = scale * (code - zero_point).
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[Size, ...] | None
    scale: float | None = None
    zero_point: int = 0


def read_size(port: _native.Port, axis: int) -> Size:
    size: int = port.shape[axis]
    if size >= 0:
        return size
    return _native.decode(port.dim_names[axis]) if port.dim_names[axis] else None


def read_port(port: _native.Port) -> Port:
    shape = tuple(read_size(port, axis) for axis in range(port.rank)) if port.rank >= 0 else None
    return Port(_native.decode(port.name), DTYPES.get(port.dtype), shape, port.scale or None, port.zero_point)


def read_ports(ports: Any, count: int) -> list[Port]:
    return [read_port(ports[index]) for index in range(count)]


class Model(AbstractContextManager["Model"]):
    """A model that is ready to run, from load(). Threads may share it: their calls take turns."""

    def __init__(self, handle: int, session: int, resources: ExitStack) -> None:
        self._session = session
        self._lock = threading.Lock()
        self._release = weakref.finalize(self, resources.close)
        self._release.atexit = False  # a daemon thread may still be in run()
        info = library.nf_model_describe(handle).contents
        self.format = _native.decode(info.format)
        self.inputs = read_ports(info.inputs, info.input_count)
        self.outputs = read_ports(info.outputs, info.output_count)
        self.states = read_ports(info.states, info.state_count)
        self.labels = _native.decode_all(info.labels, info.label_count)
        self.isa = _native.decode(library.nf_session_isa(session))
        self._output_names = [port.name for port in self.outputs]

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """Takes arrays of exactly the inputs' types. Returns new arrays, in the model's order."""
        tensors = InputTensors(inputs)
        with self._lock:
            results = _native.call(library.nf_session_run, self._open_session(), tensors.structs, tensors.count)
            return {name: copy_to_array(results[index]) for index, name in enumerate(self._output_names)}

    def reset(self) -> None:
        """Gives every state its initial value again."""
        with self._lock:
            library.nf_session_reset(self._open_session())

    def close(self) -> None:
        """Frees the model now, not when it is collected."""
        with self._lock:
            self._release()

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open_session(self) -> int:
        if not self._release.alive:
            raise UsageError("the model is closed")
        return self._session


def load(
    path: _native.FilePath,
    threads: int = 1,
    *,
    isa: str | None = None,
    signature: str | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    shapes: Shapes | None = None,
) -> Model:
    """Opens a model to run it. `threads=0` uses every processor.

    `signature` picks an entry point, `inputs` and `outputs` cut the graph, and `shapes` fixes inputs' shapes.
    """
    options = _native.SessionOptions(_native.checked_int("threads", threads), _native.encode(isa))
    with ExitStack() as resources:
        handle = open_model(path, signature, inputs, outputs, shapes)
        resources.callback(library.nf_model_close, handle)
        session = _native.call(library.nf_session_new, handle, options)
        resources.callback(library.nf_session_free, session)
        return Model(handle, session, resources.pop_all())
