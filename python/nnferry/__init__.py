"""Run and convert neural networks, and verify each conversion."""

from ._convert import Report, convert
from ._errors import Error, MismatchError, ModelError, OutOfMemoryError, UsageError
from ._model import Model, load
from ._ports import Port

__all__ = [
    "Error",
    "MismatchError",
    "Model",
    "ModelError",
    "OutOfMemoryError",
    "Port",
    "Report",
    "UsageError",
    "convert",
    "load",
]
