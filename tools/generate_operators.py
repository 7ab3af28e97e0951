"""Write docs/operators.md from what the command says of each operator:

.venv/bin/python tools/generate_operators.py build/nnferry
"""

import json
import subprocess
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PAGE = Path(__file__).resolve().parent.parent / "docs" / "operators.md"
INTRODUCTION = """\
# Operators

`tools/generate_operators.py` writes this page from `nnferry ops`, which also answers for one format or one operator.

An operator that is read converts to every format that can express it. One that is written can appear in a converted
file; any other comes out as the operators that define it. A model with an operator that is not read can still be
described, checked and drawn.
"""

Row = dict[str, Any]


def support(row: Row) -> str:
    if not row["read"]:
        return "Not read"
    if not row["run"]:
        return "Read, but not run"
    return "Read, run and written" if row["write"] else "Read and run"


def names(rows: list[Row]) -> str:
    return ", ".join(f"`{row['name']}`" for row in rows)


def grouped(rows: list[Row], key: Any) -> dict[Any, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 120, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def section(name: str, rows: list[Row]) -> Iterator[str]:
    yield f"\n## {name}"
    for heading, members in sorted(grouped(rows, support).items(), key=lambda item: (item[0][0] == "N", item[0])):
        yield f"\n### {heading} ({len(members)})"
        by_gap = grouped(members, lambda row: row["gap"])
        if whole := by_gap.pop(None, None):
            yield "\n" + wrapped(names(whole))
        if by_gap:
            yield ""
        for gap, limited in by_gap.items():
            yield wrapped(f"- {names(limited)}: {gap}", "  ")


def page(command: Path) -> str:
    listed = subprocess.run([command, "ops", "--json"], capture_output=True, check=True).stdout
    formats = grouped(json.loads(listed)["operators"], lambda row: row["format"])
    lines = [INTRODUCTION, "| Format | Operators | Read | Run | Written |", "|---|--:|--:|--:|--:|"]
    for name, rows in formats.items():
        counts = " | ".join(str(sum(row[column] for row in rows)) for column in ("read", "run", "write"))
        lines.append(f"| [{name}](#{name}) | {len(rows)} | {counts} |")
    for name, rows in formats.items():
        lines += section(name, rows)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(Path(sys.argv[1])))
