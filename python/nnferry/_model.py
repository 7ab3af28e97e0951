"""Loading and running."""

import ctypes
import functools
import threading
import weakref
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Unpack

from . import _calls, _header, _native
from ._errors import UsageError
from ._header import library
from ._opening import OpenOptions, Source, opened
from ._ports import Port, read_ports
from ._tensors import copy_value, pack_value


def pack_input(containers: Mapping[str, Port], name: str, value: Any) -> Any:
    return pack_value(name, value[0] if name in containers else value, containers.get(name))


def unpack_output(ports: list[Port], index: int, address: int) -> Any:
    return copy_value(_header.Tensor.from_address(address), ports[index])


class Model(AbstractContextManager["Model"]):
    """A model that is ready to run, from load(). Threads may share it: their calls take turns.

    It can be pickled, with its weights. The copy starts from the initial states.
    """

    def __init__(self, source: Source, threads: int, isa: str | None, options: OpenOptions) -> None:
        self._settings = threads, isa, options
        stop = _header.ShouldStop(_calls.SHOULD_STOP)
        session_options = _header.SessionOptions(_native.checked_int("threads", threads), _native.encode(isa), stop)
        with ExitStack() as resources:
            self._handle = resources.enter_context(opened(source, options))
            self._session: int = _native.call(library.nf_session_new, self._handle, session_options)
            resources.callback(library.nf_session_free, self._session)
            self._release = weakref.finalize(self, resources.pop_all().close)
        self._release.atexit = False  # a daemon thread may still be in run()
        self._lock = threading.Lock()

        info = library.nf_model_describe(self._handle).contents
        self.format = _native.decode(info.format)
        self.inputs = read_ports(info.inputs, info.input_count)
        self.outputs = read_ports(info.outputs, info.output_count)
        self.states = read_ports(info.states, info.state_count)
        self.labels = _native.decode_all(info.labels, info.label_count)
        self.isa = _native.decode(library.nf_session_isa(self._session))
        self._names = tuple(port.name for port in self.outputs)
        self._containers = {port.name: port for port in self.inputs if port.container}
        self._pack = functools.partial(pack_input, self._containers)
        self._unpack = functools.partial(unpack_output, list(self.outputs))

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Takes arrays of exactly the inputs' types. Returns new arrays, in the model's order.

        A sequence is a list, an optional is its value or None, and a map is a dict.
        """
        if self._containers:  # in a tuple, an optional's array does not pass for a plain one
            inputs = {name: (value,) if name in self._containers else value for name, value in inputs.items()}
        with self._lock:
            self._require_open()
            return _calls.run(self._session, inputs, self._names, self._pack, self._unpack, _native.raise_error)

    def reset(self) -> None:
        """Gives every state its initial value again."""
        with self._lock:
            self._require_open()
            library.nf_session_reset(self._session)

    def close(self) -> None:
        """Frees the model now, not when it is collected."""
        with self._lock:
            self._release()

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            self._require_open()
            info = library.nf_model_describe(self._handle).contents
            files = {
                _native.decode(file.name): bytes((ctypes.c_char * file.size).from_address(file.data or 0))
                for file in info.files[: info.file_count]
            }
        return Model, (files, *self._settings)

    def _require_open(self) -> None:
        if not self._release.alive:
            raise UsageError("the model is closed")


def load(source: Source, threads: int = 1, *, isa: str | None = None, **options: Unpack[OpenOptions]) -> Model:
    """Opens a model, from a path or from bytes, to run it. `threads=0` uses every processor."""
    return Model(source, threads, isa, options)
