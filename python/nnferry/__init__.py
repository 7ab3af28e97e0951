"""Run and convert neural networks, and verify each conversion."""

from ._convert import Report, convert
from ._errors import Error, MismatchError, ModelError, OutOfMemoryError, UsageError
from ._header import NF_VERSION as __version__
from ._model import Model, load
from ._opening import OpenOptions, Picture
from ._ports import Port
from ._quantize import Quantization
from ._session import InferenceSession

__all__ = [
    "Error",
    "InferenceSession",
    "MismatchError",
    "Model",
    "ModelError",
    "OpenOptions",
    "OutOfMemoryError",
    "Picture",
    "Port",
    "Quantization",
    "Report",
    "UsageError",
    "__version__",
    "convert",
    "load",
]
