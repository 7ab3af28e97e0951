"""Makes the built Python package and the benchmarks importable."""

import sys

import pytest

pytest.register_assert_rewrite("support")

from support import BUILD, ROOT  # noqa: E402 (the rewrite must be asked for first)

sys.path[:0] = [str(BUILD / "python"), str(ROOT)]
