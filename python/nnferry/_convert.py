"""Converting."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from numpy.typing import ArrayLike

from . import _native
from ._errors import Error, UsageError
from ._native import library
from ._opening import Shapes, open_model
from ._tensors import InputTensors

Observer = Callable[[str, float], object]


@dataclass(frozen=True)
class Report:
    """What a conversion wrote and found. The fields are those of nf_report."""

    format: str
    bytes: int
    verified: bool
    reason: str | None
    runs: int
    largest_error: float
    largest_steps: float
    renamed: dict[str, str]
    changes: tuple[str, ...]
    approximations: tuple[str, ...]


def read_report(report: _native.Report) -> Report:
    renames = [report.renamed[index] for index in range(report.renamed_count)]
    return Report(
        format=_native.decode(report.format),
        bytes=report.bytes,
        verified=report.verified,
        reason=_native.decode(report.reason) if report.reason else None,
        runs=report.runs,
        largest_error=report.largest_error,
        largest_steps=report.largest_steps,
        renamed={_native.decode(rename.old): _native.decode(rename.new) for rename in renames},
        changes=_native.decode_all(report.changes, report.change_count),
        approximations=_native.decode_all(report.approximations, report.approximation_count),
    )


class ProgressRelay:
    """An exception cannot cross the library, so one from the observer cancels the job and is kept for later."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.exception: BaseException | None = None

    def __call__(self, _context: object, stage: bytes, fraction: float) -> bool:
        try:
            self.observer(_native.decode(stage), fraction)
        except BaseException as exception:
            self.exception = exception
        return self.exception is None


def write(handle: int, path: _native.FilePath, options: _native.ConvertOptions, observer: Observer | None) -> Report:
    relay = ProgressRelay(observer) if observer else None
    if relay:
        options.progress = _native.Progress(relay)
    try:
        report = _native.call(library.nf_convert, handle, _native.encode_path(path), options)
    except Error:
        if relay and relay.exception:
            raise relay.exception from None
        raise
    try:
        return read_report(report.contents)
    finally:
        library.nf_report_free(report)


def convert(
    src: _native.FilePath,
    dst: _native.FilePath,
    *,
    to: str | None = None,
    verify: bool = True,
    data: Mapping[str, ArrayLike] | None = None,
    opset: int | None = None,
    io_layout: Literal["keep", "nhwc", "nchw"] = "keep",
    progress: Observer | None = None,
    signature: str | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    shapes: Shapes | None = None,
) -> Report:
    """Writes `src` as `dst`, in the format `to` or that of its extension, and runs both on `data` or seeded inputs.

    `progress(stage, fraction)` may raise to cancel. After any exception, `dst` is as it was.
    The last four options are as in load().
    """
    if io_layout not in _native.LAYOUTS:
        raise UsageError(f"io_layout must be one of {', '.join(_native.LAYOUTS)}")
    tensors = InputTensors(data or {})
    options = _native.ConvertOptions(
        format=_native.encode(to),
        skip_verification=not verify,
        inputs=tensors.structs,
        input_count=tensors.count,
        opset=_native.checked_int("opset", opset or 0),
        io_layout=_native.LAYOUTS.index(io_layout),
    )
    handle = open_model(src, signature, inputs, outputs, shapes)
    try:
        return write(handle, dst, options, progress)
    finally:
        library.nf_model_close(handle)
