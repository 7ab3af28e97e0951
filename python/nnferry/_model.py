"""Loading and running."""

import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any

from . import _native
from ._errors import UsageError
from ._native import library
from ._opening import Shapes, open_model
from ._ports import read_ports
from ._tensors import InputTensors, copy_value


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
        self._containers = {port.name: port for port in self.inputs if port.container}

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Takes arrays of exactly the inputs' types. Returns new arrays, in the model's order.

        A sequence is a list, an optional is its value or None, and a map is a dict.
        """
        tensors = InputTensors(inputs, self._containers)
        with self._lock:
            results = _native.call(library.nf_session_run, self._open_session(), tensors.structs, tensors.count)
            return {port.name: copy_value(results[index], port) for index, port in enumerate(self.outputs)}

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
