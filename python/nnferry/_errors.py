"""The exceptions of the package."""


class Error(Exception):
    """The base of every exception that nnferry raises."""


class ModelError(Error):
    """An invalid or unsupported model or input, or a file that failed."""


class UsageError(Error, ValueError):
    """An argument that makes no sense."""


class MismatchError(Error):
    """Verification found other numbers."""


class OutOfMemoryError(Error, MemoryError):
    """The model needs more memory than there is."""
