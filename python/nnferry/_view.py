"""Drawing a model."""

import html
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Unpack

from numpy.typing import ArrayLike

from . import _header, _native
from ._header import library
from ._inspect import text_of
from ._opening import OpenOptions, Source, opened
from ._tensors import InputTensors


@dataclass(frozen=True)
class View:
    """A page or a picture. A notebook shows it in place."""

    text: str = field(repr=False)
    is_svg: bool

    def save(self, path: _native.FilePath) -> None:
        Path(path).write_text(self.text, encoding="utf-8")

    def _repr_svg_(self) -> str | None:
        return self.text if self.is_svg else None

    def _repr_html_(self) -> str | None:
        if self.is_svg:
            return None
        style = "width: 100%; height: 640px; border: 1px solid #8884"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.text)}"></iframe>'


def view(
    source: Source,
    *,
    svg: bool = False,
    scopes: bool = False,
    color_by: Literal["multiply-adds", "parameters", "time", "error", "problems", "blockers"] | None = None,
    against: Source | None = None,
    target: str | None = None,
    data: Mapping[str, ArrayLike] | None = None,
    **open_options: Unpack[OpenOptions],
) -> View:
    """Draws a model's graph. The overlays "time" and "error" run it on `data` or seeded inputs."""
    tensors = InputTensors(data or {})
    with (
        opened(source, open_options) as model,
        nullcontext() if against is None else opened(against, open_options) as other,
    ):
        options = _header.ViewOptions(svg, scopes, _native.encode(color_by), other, tensors.structs, tensors.count)
        options.target = _native.encode(target)
        return View(text_of(library.nf_view, model, options), svg)
