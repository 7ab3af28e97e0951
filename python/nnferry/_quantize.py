"""How to quantise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike

from . import _header, _native
from ._opening import Picture
from ._ports import TYPE_NAMES
from ._tensors import InputTensors

# Arrays by input name with the samples along their first axis; or the path of such an .npz, or of a folder of samples.
Samples = _native.FilePath | Mapping[str, ArrayLike]


@dataclass(frozen=True)
class Quantization:
    """The fields are those of nf_quantize_options. `pictures` scales a folder of pictures."""

    mode: str | None
    calibration: Samples | None = None
    pictures: Picture = field(default_factory=Picture)
    clip_outliers: bool = False
    block_size: int = 0
    per_tensor: bool = False
    input_type: str | None = None
    output_type: str | None = None
    float_nodes: Sequence[str] = ()
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    default_range: tuple[float, float] = (0, 0)
    keep_concat_ranges: bool = False
    drops_fake_quant: bool = False


def dtype_code(option: str, name: str | None) -> int:
    return _native.choice(option, name, (None, *TYPE_NAMES[1:]))


def samples_struct(samples: Samples | None, scaling: Picture) -> tuple[Any, InputTensors]:
    """An nf_samples, and the tensors that it points to."""
    arrays = InputTensors(samples if isinstance(samples, Mapping) else {})
    path = None if samples is None or isinstance(samples, Mapping) else _native.encode_path(samples)
    return _header.Samples(path, arrays.structs, arrays.count, (tuple(scaling.mean), tuple(scaling.std))), arrays


class QuantizeOptions:
    """The struct, whose arrays stay alive as long as this does."""

    def __init__(self, settings: Quantization) -> None:
        calibration, self._arrays = samples_struct(settings.calibration, settings.pictures)
        ranges = [_header.Range(_native.encode(name), *ends) for name, ends in settings.ranges.items()]
        self.struct = _header.QuantizeOptions(
            mode=_native.encode(settings.mode),
            calibration=calibration,
            clip_outliers=settings.clip_outliers,
            block_size=settings.block_size,
            per_tensor=settings.per_tensor,
            input_type=dtype_code("input_type", settings.input_type),
            output_type=dtype_code("output_type", settings.output_type),
            float_nodes=_native.encode_all("float_nodes", settings.float_nodes),
            float_node_count=len(settings.float_nodes),
            ranges=(_header.Range * len(ranges))(*ranges),
            range_count=len(ranges),
            default_range=_header.Range(None, *settings.default_range),
            keep_concat_ranges=settings.keep_concat_ranges,
            drops_fake_quant=settings.drops_fake_quant,
        )
