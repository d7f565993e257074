"""A run's journal, joined with what became of each thing that it waited on."""

from dataclasses import dataclass
from datetime import datetime

from waitpoint._core import ids
from waitpoint._core.clock import spell, to_datetime
from waitpoint._kit import Kit
from waitpoint._runs.journal import Journal, Record
from waitpoint._store import Item
from waitpoint._tokens import lifecycle


@dataclass(frozen=True)
class Moment:
    at: datetime
    event: str  # started, step, failed, waiting, a word of a token's record, or an outcome
    text: str
    about: str | None = None  # the id of an approval, a token or a waiter
    by: str | None = None
    via: str | None = None
    identity: str | None = None
    note: str | None = None


@dataclass(frozen=True)
class Timeline:
    moments: list[Moment]
    left_out: int  # earlier records of the journal
    version: str  # of the worker
    retried_by: str | None


def of(kit: Kit, run_id: str, limit: int) -> Timeline:
    """The moments behind the journal's last `limit` records, oldest first."""
    run, journal = Journal.load(kit, ids.checked(run_id, "run"))
    if run is None:
        raise ids.unknown(run_id, "run")
    records = journal.history[-limit:]
    token_ids = [r.get("id", r["k"]) for r in records if r["t"] in ("made", "waited")]
    tokens = kit.table.get_many(map(lifecycle.key, token_ids + run.get("waiting_on", "").split()))

    moments = [Moment(to_datetime(run["created"]), "started", f"Started {run['workflow']}")]
    moments += [_step(record) for record in records if record["t"] in ("step", "failed")]
    for token in tokens.values():
        moments += _wait(lifecycle.as_of(token, kit.clock.now()), run["created"])
    moments.sort(key=lambda moment: moment.at)
    if "ended" in run:
        status, who = run["status"], run.get("cancelled_by", {})
        ended = Moment(
            to_datetime(run["ended"]),
            status,
            f"The run {'was ' if status == 'cancelled' else ''}{status}",
            via=who.get("via"),
            identity=who.get("identity"),
        )
        moments.insert(sum(moment.at <= ended.at for moment in moments), ended)
    retried_by = run.get("retried_by", {}).get("identity")
    left_out = len(journal.history) - len(records)
    return Timeline(moments, left_out, run["worker"].rpartition(":")[2], retried_by)


def _step(record: Record) -> Moment:
    at, name = to_datetime(record["at"]), record["k"].removesuffix("#1")
    if record["t"] == "step":
        return Moment(at, "step", f"Ran {name}")
    again = f", and is tried again on {spell(record['until'])}" if record.get("until") else ""
    error = f"{record['error']}: {record['message']}"
    return Moment(at, "failed", f"Step {name} failed{again}", note=error)


def _wait(token: Item, run_began: int) -> list[Moment]:
    def at(micros: int) -> datetime:
        return to_datetime(max(micros, run_began))  # a token made elsewhere may be older

    id, kind = token["pk"], token["kind"]
    if kind == "sleep":
        return [Moment(at(token["created"]), "waiting", f"Sleeps until {spell(token['deadline'])}")]
    what = f"a webhook from {token['endpoint']}" if kind == "waiter" else "a token"
    made = [Moment(at(token["created"]), "waiting", f"Waits for {what}", id)]
    return ([] if kind == "approval" else made) + [
        Moment(
            at(entry["at"]),
            entry.get("outcome", entry["event"]),
            _wording(token, entry),
            id,
            *map(entry.get, ("by", "via", "identity", "note")),
        )
        for entry in token["log"]
    ]


def _wording(token: Item, entry: Item) -> str:
    if entry["event"] == "requested":
        return f"Asked {', '.join(entry['to'])}: {token['title']}"
    if entry["event"] == "reassigned":
        return f"Reassigned to {', '.join(entry['to'])}"
    word: str = entry.get("outcome") or entry["event"]
    return word.replace("_", " ").capitalize()
