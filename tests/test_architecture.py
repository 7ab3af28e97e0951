"""Includes point one way, as the table in docs/architecture.md has them."""

import re

from support import ROOT

ROWS = re.findall(r"^\| `src/(\w+)/` \|.*\| ?(.*?) ?\|$", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
DIRECT = {folder: re.findall(r"\w+", others) for folder, others in ROWS}


def allowed(folder):
    return {folder}.union(*map(allowed, DIRECT[folder]))


def includes(folder):
    for path in sorted((ROOT / folder).rglob("*.[ch]")):
        for name in re.findall(r'#include "(\w+/.*)"', path.read_text()):
            yield path.relative_to(ROOT), name.split("/")


def test_the_table_has_every_folder():
    assert set(DIRECT) == {path.name for path in (ROOT / "src").iterdir()}


def test_includes_follow_the_table():
    assert [(str(path), name) for path, name in includes("src") if name[0] not in allowed(path.parts[1])] == []


def test_only_the_registry_knows_the_formats():
    """The IR's own text form is the exception: the verbs print with it."""
    inside_a_format = [(path, name) for path, name in includes("src") if name[0] == "formats" and len(name) > 2]
    assert [(str(path), name) for path, name in inside_a_format if name[1] not in (path.parts[2], "text")] == []


def test_the_fronts_use_the_public_header_alone():
    assert [*includes("cli"), *includes("python")] == []
