"""Run and convert neural networks, and verify each conversion."""

from ._convert import Report, convert
from ._errors import Error, MismatchError, ModelError, OutOfMemoryError, UsageError
from ._header import NF_VERSION as __version__
from ._inspect import Difference, Findings, Operator, Summary, check, diff, dump, info, operators, save_weights
from ._model import Model, load
from ._opening import OpenOptions, Picture
from ._ports import Port
from ._quantize import Quantization
from ._session import InferenceSession
from ._train import Epoch, Training, train
from ._view import View, view

__all__ = [
    "Difference",
    "Epoch",
    "Error",
    "Findings",
    "InferenceSession",
    "MismatchError",
    "Model",
    "ModelError",
    "OpenOptions",
    "Operator",
    "OutOfMemoryError",
    "Picture",
    "Port",
    "Quantization",
    "Report",
    "Summary",
    "Training",
    "UsageError",
    "View",
    "__version__",
    "check",
    "convert",
    "diff",
    "dump",
    "info",
    "load",
    "operators",
    "save_weights",
    "train",
    "view",
]
