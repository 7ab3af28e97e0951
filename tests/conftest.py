"""Makes the built Python package and the benchmarks importable, and signals deliverable."""

import signal
import sys

import pytest

pytest.register_assert_rewrite("support")

from support import BUILD, ROOT  # noqa: E402 (the rewrite must be asked for first)

sys.path[:0] = [str(BUILD / "python"), str(ROOT)]

# A background job ignores SIGINT, and nohup SIGHUP. Children would inherit that, but they inherit no handler.
signal.signal(signal.SIGINT, signal.default_int_handler)
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)
