"""The structs and functions of nnferry.h, which the build generates: nf_open_options is OpenOptions."""

from typing import Any

def __getattr__(name: str) -> Any: ...
