"""The record as text: JSON Lines, which is exact, and CSV, which is safe in a spreadsheet."""

import csv
import json
import re
from collections.abc import Iterable
from dataclasses import fields
from typing import Any, TextIO

from pydantic_core import to_jsonable_python

from waitpoint._approvals.display import visible
from waitpoint._approvals.record import AuditEntry
from waitpoint._store import FORMAT

COLUMNS = [each.name for each in fields(AuditEntry)]

# Excel's cell holds 32,767 UTF-16 units, and what is left over spills into cells of its own.
MAX_CELL = 32_000
_CUT = " [cut here; the JSON Lines export has it all]"

# Where a formula could begin. A spreadsheet set to split at semicolons or tabs ignores our quotes,
# so a cell may begin after any of those, or on a new line.
_FORMULA = re.compile(
    r"""^(?=[\t\n])|(?:^|(?<=[;\t\n]))(?=(?:[^\S\t\n]|")*[-=+@\uff0d\uff1d\uff0b\uff20])"""
)


def write_json_lines(entries: Iterable[AuditEntry], file: TextIO) -> int:
    """The lines have the same fields as the archive's. Gives how many there are."""
    count = 0
    for entry in entries:
        file.write(json.dumps({"v": FORMAT, **to_jsonable_python(entry)}) + "\n")
        count += 1
    return count


def write_csv(entries: Iterable[AuditEntry], file: TextIO) -> int:
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerow(COLUMNS)
    count = 0
    for entry in entries:
        values = to_jsonable_python(entry) | {"to": ", ".join(entry.to or ())}
        writer.writerow(_cell(values[name]) for name in COLUMNS)
        count += 1
    return count


def _cell(value: Any) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = _FORMULA.sub("'", visible(text))
    units = text.encode("utf-16-le")
    if len(units) <= 2 * MAX_CELL:
        return text
    return units[: 2 * MAX_CELL].decode("utf-16-le", errors="ignore") + _CUT
