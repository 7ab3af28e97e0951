"""Converting."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Unpack

from numpy.typing import ArrayLike

from . import _header, _native
from ._header import library
from ._inspect import Prediction
from ._opening import OpenOptions, Source, opened
from ._quantize import Quantization, QuantizeOptions
from ._tensors import InputTensors

LAYOUTS = ("keep", "nhwc", "nchw")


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
    source_bytes: int
    output_losses: dict[str, float]
    layer_losses: dict[str, float]
    caveat: str | None
    prediction: Prediction | None


def read_losses(losses: Any, count: int) -> dict[str, float]:
    return {_native.decode(losses[index].name): losses[index].error for index in range(count)}


def read_report(report: Any) -> Report:
    renames = [report.renamed[index] for index in range(report.renamed_count)]
    return Report(
        format=_native.decode(report.format),
        bytes=report.bytes,
        verified=report.verified,
        reason=_native.decode(report.reason) if report.reason else None,
        runs=report.runs,
        largest_error=report.largest_error,
        largest_steps=report.largest_steps,
        renamed={_native.decode(getattr(rename, "from")): _native.decode(rename.to) for rename in renames},
        changes=_native.decode_all(report.changes, report.change_count),
        approximations=_native.decode_all(report.approximations, report.approximation_count),
        source_bytes=report.source_bytes,
        output_losses=read_losses(report.output_losses, report.output_loss_count),
        layer_losses=read_losses(report.layer_losses, report.layer_loss_count),
        caveat=_native.decode(report.caveat) if report.caveat else None,
        prediction=json.loads(_native.call(library.nf_result_json, report.prediction)) if report.prediction else None,
    )


def convert(
    src: Source,
    dst: _native.FilePath,
    *,
    to: str | None = None,
    target: str | None = None,
    verify: bool = True,
    data: Mapping[str, ArrayLike] | None = None,
    opset: int | None = None,
    io_layout: Literal["keep", "nhwc", "nchw"] = "keep",
    quantize: str | Quantization | None = None,
    labels: Sequence[str] = (),
    author: str | None = None,
    license: str | None = None,
    description: str | None = None,
    progress: _native.Observer | None = None,
    **open_options: Unpack[OpenOptions],
) -> Report:
    """Writes `src` as `dst`, in the format `to` or that of its extension, and runs both on `data` or seeded inputs.

    `progress(stage, fraction)` may raise to cancel. After any exception, `dst` is as it was.
    """
    tensors = InputTensors(data or {})
    quantization = QuantizeOptions(quantize if isinstance(quantize, Quantization) else Quantization(quantize))
    job = _native.Job(progress)
    options = _header.ConvertOptions(
        format=_native.encode(to),
        skip_verification=not verify,
        inputs=tensors.structs,
        input_count=tensors.count,
        opset=_native.checked_int("opset", opset or 0),
        io_layout=_native.choice("io_layout", io_layout, LAYOUTS),
        labels=_native.encode_all("labels", labels),
        label_count=len(labels),
        author=_native.encode(author),
        license=_native.encode(license),
        description=_native.encode(description),
        progress=job.progress,
        quantize=quantization.struct,
        target=_native.encode(target),
    )

    def write() -> Report:
        with opened(src, open_options) as model:
            report = _native.call(library.nf_convert, model, _native.encode_path(dst), options)
        try:
            return read_report(report.contents)
        finally:
            library.nf_report_free(report)

    return job.run(write)
