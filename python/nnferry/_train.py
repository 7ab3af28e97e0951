"""Training."""

import ctypes
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Unpack

from numpy.typing import ArrayLike

from . import _header, _native
from ._convert import Report, read_report
from ._header import library
from ._opening import OpenOptions, Source, opened
from ._tensors import InputTensors


@dataclass(frozen=True)
class Epoch:
    """Means over the samples; None where there is none."""

    number: int
    seconds: float
    loss: float | None
    accuracy: float | None
    validation_loss: float | None
    validation_accuracy: float | None


@dataclass(frozen=True)
class Training:
    epochs: tuple[Epoch, ...]
    report: Report


def read_epoch(epoch: Any) -> Epoch:
    means = (epoch.loss, epoch.accuracy, epoch.validation_loss, epoch.validation_accuracy)
    return Epoch(epoch.number, epoch.seconds, *(None if math.isnan(mean) else mean for mean in means))


def train(
    src: Source,
    dst: _native.FilePath,
    data: Mapping[str, ArrayLike] | _native.FilePath | None = None,
    *,
    layers: Sequence[str] = (),
    loss: Literal["cross-entropy", "mse"] | None = None,
    prediction: str | None = None,
    optimizer: Literal["sgd", "adam"] | None = None,
    epochs: int = 0,
    batch_size: int = 0,
    learning_rate: float = 0,
    momentum: float = 0,
    seed: int = 0,
    shuffle: bool = True,
    validation: float = 0,
    resume: bool = False,
    updatable: bool = False,
    threads: int = 0,
    to: str | None = None,
    progress: _native.Observer | None = None,
    on_epoch: Callable[[Epoch], object] | None = None,
    **open_options: Unpack[OpenOptions],
) -> Training:
    """Trains `src` on arrays by name, or on an .npz of them, and writes it as `dst`.

    What is left out or zero comes from the model's own set-up. Either callback may raise to cancel. After any
    exception, `dst` is as it was.
    """
    path = data if isinstance(data, str | os.PathLike) else None
    tensors = InputTensors(data if isinstance(data, Mapping) else {})
    job = _native.Job(progress)
    history: list[Epoch] = []

    def record(_context: object, epoch: Any) -> bool:
        history.append(read_epoch(ctypes.cast(epoch, ctypes.POINTER(_header.Epoch)).contents))
        try:
            if on_epoch:
                on_epoch(history[-1])
        except BaseException as exception:
            job.exception = exception
        return job.exception is None

    options = _header.TrainOptions(
        data=_header.Samples(_native.encode_path(path) if path else None, tensors.structs, tensors.count),
        layers=_native.encode_all("layers", layers),
        layer_count=len(layers),
        loss=_native.encode(loss),
        prediction=_native.encode(prediction),
        optimizer=_native.encode(optimizer),
        epochs=_native.checked_int("epochs", epochs),
        batch_size=_native.checked_int("batch_size", batch_size),
        learning_rate=learning_rate,
        momentum=momentum,
        seed=_native.checked_int("seed", seed),
        keeps_order=not shuffle,
        validation=validation,
        resumes=resume,
        marks_updatable=updatable,
        threads=_native.checked_int("threads", threads),
        format=_native.encode(to),
        progress=job.progress,
        on_epoch=_header.OnEpoch(record),
    )

    def work() -> Training:
        with opened(src, open_options) as model:
            report = _native.call(library.nf_train, model, _native.encode_path(dst), options)
        try:
            return Training(tuple(history), read_report(report.contents))
        finally:
            library.nf_report_free(report)

    return job.run(work)
