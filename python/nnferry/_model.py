"""Loading and running."""

import ctypes
import os
import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, Literal, Unpack

from . import _calls, _header, _native
from ._errors import UsageError
from ._header import library
from ._opening import OpenOptions, Source, open_model
from ._ports import Port, read_port
from ._tensors import copy_value, pack_value


def open_to_run(source: Source, options: OpenOptions) -> _native.Handle:
    if options or not isinstance(source, (str, os.PathLike)):
        return open_model(source, options, only_to_run=True)
    return _native.Handle(_calls.open_path(_native.encode_path(source), _native.raise_error), library.nf_model_close)


def pack_input(name: str, value: Any, container: int) -> Any:
    return pack_value(name, value, read_port(container) if container else None)


def unpack_output(tensor: int, container: int) -> Any:
    return copy_value(_header.Tensor.from_address(tensor), read_port(container) if container else None)


class Model(AbstractContextManager["Model"]):
    """A model that is ready to run, from load(). Threads may share it: their calls take turns.

    It can be pickled, with its weights. The copy starts from the initial states.
    """

    def __init__(self, source: Source, threads: int, isa: str | None, options: OpenOptions) -> None:
        self._settings = threads, isa, options
        threads = _native.checked_int("threads", threads)
        model = open_to_run(source, options)
        address = _calls.new_session(model.address, threads, _native.encode(isa), _native.raise_error)
        session = _native.Handle(address, library.nf_session_free, model)
        self._handles: tuple[_native.Handle, _native.Handle] | None = model, session
        self._lock = threading.Lock()

    # Reading a description can take longer than loading a small model, so each part waits until it is asked for.

    @cached_property
    def format(self) -> str:
        return _native.decode(self._info().format)

    @cached_property
    def inputs(self) -> list[Port]:
        return self._ports("inputs")

    @cached_property
    def outputs(self) -> list[Port]:
        return self._ports("outputs")

    @cached_property
    def states(self) -> list[Port]:
        return self._ports("states")

    @cached_property
    def labels(self) -> tuple[str, ...]:
        info = self._info()
        return _native.decode_all(info.labels, info.label_count)

    @cached_property
    def isa(self) -> str:
        _, session = self._open_handles()
        return _native.decode(library.nf_session_isa(session.address))

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Takes arrays of exactly the inputs' types. Returns new arrays, in the model's order.

        A sequence is a list, an optional is its value or None, and a map is a dict.
        """
        with self._lock:
            model, session = self._open_handles()
            return _calls.run(model.address, session.address, inputs, pack_input, unpack_output, _native.raise_error)

    def reset(self) -> None:
        """Gives every state its initial value again."""
        with self._lock:
            library.nf_session_reset(self._open_handles()[1].address)

    def close(self) -> None:
        """Frees the model now, not when it is collected. Its description stays."""
        with self._lock:
            _ = self.format, self.inputs, self.outputs, self.states, self.labels, self.isa
            self._handles = None

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        info = self._info()
        files = {
            _native.decode(file.name): bytes((ctypes.c_char * file.size).from_address(file.data or 0))
            for file in info.files[: info.file_count]
        }
        return Model, (files, *self._settings)

    def _open_handles(self) -> tuple[_native.Handle, _native.Handle]:
        if not (handles := self._handles):
            raise UsageError("the model is closed")
        return handles

    def _ports(self, kind: Literal["inputs", "outputs", "states"]) -> list[Port]:
        model, _ = self._open_handles()
        return [read_port(address) for address in _calls.list_ports(model.address, kind)]

    def _info(self) -> Any:
        """An nf_model_info that keeps the model open."""
        model, _ = self._open_handles()
        info = library.nf_model_describe(model.address).contents
        info.owner = model
        return info


def load(source: Source, threads: int = 1, *, isa: str | None = None, **options: Unpack[OpenOptions]) -> Model:
    """Opens a model, from a path or from bytes, to run it. `threads=0` uses every processor."""
    return Model(source, threads, isa, options)
