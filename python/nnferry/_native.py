"""The way that text, errors and progress cross between Python and the library."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from ctypes import c_char_p, c_int, c_void_p
from typing import Any, NoReturn, TypeVar

from ._errors import Error, MismatchError, ModelError, OutOfMemoryError, UsageError
from ._header import Progress, library

EXCEPTIONS: dict[int, type[Error]] = {1: ModelError, 2: UsageError, 3: MismatchError, 4: OutOfMemoryError}

SIGNAL_CHECK_SECONDS = 0.1  # a signal that comes just before a wait does not end it

FilePath = str | os.PathLike[str]
Result = TypeVar("Result")
Observer = Callable[[str, float], object]


def raise_error(error: object) -> NoReturn:
    """Raises an nf_error, and frees it."""
    status, message = library.nf_error_status(error), library.nf_error_message(error)
    library.nf_error_free(error)
    raise EXCEPTIONS.get(status, Error)(message.decode(errors="backslashreplace"))


def call(function: Callable[..., Any], *arguments: object) -> Any:
    """Calls a function whose last parameter is an error, and raises that."""
    error = c_void_p()
    result = function(*arguments, error)
    if error:
        raise_error(error)
    return result


class Handle:
    """An object of the library's, which is freed with the last reference to this, and before what it `needs`."""

    __slots__ = ("_free", "_needs", "address")

    def __init__(self, address: int, free: Callable[[int], None], needs: object = None) -> None:
        self.address, self._free, self._needs = address, free, needs

    def __del__(self) -> None:
        self._free(self.address)


class Job:
    """A long call. It runs on a thread of its own, so that Ctrl-C reaches the waiting one and cancels it.

    `progress` is for the call's options. An exception from the observer cancels the call too, and is raised after it.
    """

    def __init__(self, observer: Observer | None) -> None:
        self.observer = observer
        self.exception: BaseException | None = None
        self.progress = Progress(self._relay)

    def _relay(self, _context: object, stage: bytes, fraction: float) -> bool:
        try:
            if self.observer and not self.exception:
                self.observer(decode(stage), fraction)
        except BaseException as exception:
            self.exception = exception
        return self.exception is None

    def run(self, work: Callable[[], Result]) -> Result:
        """The work opens and closes its own handles, so that no interruption can free one under it."""
        with ThreadPoolExecutor(1) as thread:
            thread.submit(bool).result()  # once the thread is up, leaving this block waits for it
            try:
                future = thread.submit(work)
                while not wait([future], SIGNAL_CHECK_SECONDS).done:
                    continue
                return future.result()
            except BaseException as exception:
                self.exception = self.exception or exception
                raise self.exception from None


def decode(text: bytes) -> str:
    """Bytes that are not UTF-8 survive the way back through encode()."""
    return text.decode(errors="surrogateescape")


def terminable(text: bytes) -> bytes:
    if b"\0" in text:
        raise UsageError(f"{text!r} has a null character")
    return text


def encode(text: str | None) -> bytes | None:
    return None if text is None else terminable(text.encode(errors="surrogateescape"))


def encode_path(path: FilePath) -> bytes:
    return terminable(os.fsencode(path))


def encode_all(name: str, texts: Any) -> Any:
    if isinstance(texts, str):
        raise UsageError(f"give a list for {name}, as in ['{texts}']")
    return (c_char_p * len(texts))(*map(encode, texts))


def decode_all(texts: Any, count: int) -> tuple[str, ...]:
    return tuple(decode(texts[index]) for index in range(count))


def checked_int(name: str, number: int) -> int:
    """ctypes would wrap a large number around in silence."""
    if number < 0 or c_int(number).value != number:
        raise UsageError(f"{name} cannot be {number}")
    return number


def choice(name: str, word: str | None, words: tuple[str | None, ...]) -> int:
    """The value of an enum, whose constants the words follow."""
    if word not in words:
        raise UsageError(f"{name} must be one of {', '.join(filter(None, words))}")
    return words.index(word)
