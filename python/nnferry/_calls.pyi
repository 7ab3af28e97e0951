"""See python/calls.c."""

from collections.abc import Callable, Mapping
from typing import Any

SHOULD_STOP: int

def run(
    session: int,
    inputs: Mapping[str, Any],
    names: tuple[str, ...],
    pack: Callable[[str, Any], Any],
    unpack: Callable[[int, int], Any],
    fail: Callable[[int], None],
) -> dict[str, Any]: ...
