"""See python/calls.c."""

from collections.abc import Callable, Mapping
from typing import Any

SHOULD_STOP: int

def run(
    model: int,
    session: int,
    inputs: Mapping[str, Any],
    pack: Callable[[str, Any, int], Any],
    unpack: Callable[[int, int], Any],
    fail: Callable[[int], None],
) -> dict[str, Any]: ...
