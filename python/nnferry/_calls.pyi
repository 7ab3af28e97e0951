"""See python/calls.h."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

def open_path(path: bytes, fail: Callable[[int], None]) -> int: ...
def new_session(model: int, threads: int, isa: bytes | None, fail: Callable[[int], None]) -> int: ...
def list_ports(model: int, kind: Literal["inputs", "outputs", "states"]) -> tuple[int, ...]: ...
def port_fields(
    port: int,
) -> tuple[str, int, tuple[int | str | None, ...] | None, float, int, int, int, int, int, bool]: ...
def run(
    model: int,
    session: int,
    inputs: Mapping[str, Any],
    pack: Callable[[str, Any, int], Any],
    unpack: Callable[[int, int], Any],
    fail: Callable[[int], None],
) -> dict[str, Any]: ...
