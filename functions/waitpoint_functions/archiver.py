"""Copies the record to S3 as JSON Lines, each entry with what was shown."""

from hashlib import sha256

import pydantic_core

from waitpoint._approvals import record
from waitpoint._approvals.outbox import new_entries
from waitpoint._approvals.record import AuditEntry
from waitpoint._kit import Kit
from waitpoint._store import FORMAT, read_change
from waitpoint._tokens import lifecycle
from waitpoint_functions.entry import Context, Event, entry

_OBJECT_BYTES = 16 * 1024 * 1024


def handle(kit: Kit, event: Event, context: Context) -> None:
    changes = [(old, new) for old, new in map(read_change, event["Records"]) if new]
    approvals = {new["pk"]: new for _, new in changes if new["kind"] == "approval"}
    others = (lifecycle.key(new["pk"]) for _, new in changes if new["pk"] not in approvals)
    found = kit.table.get_many(others).values()
    approvals |= {item["pk"]: item for item in found if item["kind"] == "approval"}

    lines: list[bytes] = []
    day, size = "", 0
    for old, new in changes:
        if new["pk"] not in approvals:
            continue
        stored = [new] if new["kind"] == "note" else new_entries(old, new)
        for each in record.entries(kit, approvals[new["pk"]], stored):
            if lines and (size > _OBJECT_BYTES or day != f"{each.at:%Y/%m/%d}"):
                _store(kit, day, lines)
                lines, size = [], 0
            day = f"{each.at:%Y/%m/%d}"
            lines.append(_line(each))
            size += len(lines[-1])
    if lines:
        _store(kit, day, lines)


def _line(each: AuditEntry) -> bytes:
    return pydantic_core.to_json({"v": FORMAT, **vars(each)}) + b"\n"


def _store(kit: Kit, day: str, lines: list[bytes]) -> None:
    # Named by content, so a batch that is delivered again overwrites itself.
    body = b"".join(lines)
    kit.aws("s3").put_object(
        Bucket=kit.settings.archive_bucket,
        Key=f"record/{day}/{sha256(body).hexdigest()[:32]}.jsonl",
        Body=body,
        ContentType="application/x-ndjson",
    )


handler = entry(handle)
