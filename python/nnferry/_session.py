"""The part of onnxruntime's InferenceSession that most programs use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._errors import UsageError
from ._model import load
from ._opening import Source
from ._ports import Port, Size

ONNX_NAMES = {"float32": "float", "float64": "double", "object": "string"}


def element_name(dtype: Any) -> str:
    return ONNX_NAMES.get(str(dtype), str(dtype))


def type_text(port: Port) -> str:
    if not port.element:
        return f"tensor({element_name(port.dtype)})"
    if port.container == "map":
        return f"map({element_name(port.key)},{type_text(port.element)})"
    return f"{'seq' if port.container == 'sequence' else 'optional'}({type_text(port.element)})"


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[Size]


def describe(port: Port) -> NodeArg:
    return NodeArg(port.name, type_text(port), list(port.shape or ()))


class InferenceSession:
    """Runs a model of any format on the CPU. Of `sess_options`, it reads `intra_op_num_threads`."""

    def __init__(self, path_or_bytes: Source, sess_options: Any = None, providers: Sequence[Any] | None = None) -> None:
        if providers and "CPUExecutionProvider" not in [
            name if isinstance(name, str) else name[0] for name in providers
        ]:
            raise UsageError("the only provider is CPUExecutionProvider")
        self._model = load(path_or_bytes, getattr(sess_options, "intra_op_num_threads", 0))

    def get_inputs(self) -> list[NodeArg]:
        return [describe(port) for port in self._model.inputs if not port.is_optional]

    def get_outputs(self) -> list[NodeArg]:
        return [describe(port) for port in self._model.outputs]

    def get_providers(self) -> list[str]:
        return ["CPUExecutionProvider"]

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        results = self._model.run(input_feed)
        try:
            return [results[name] for name in output_names or results]
        except KeyError as name:
            raise UsageError(f"the model has no output called {name}; it has {', '.join(results)}") from None
