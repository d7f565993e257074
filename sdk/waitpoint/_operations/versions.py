"""The worker's versions. Each deploy keeps one, for the runs that start on it."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from waitpoint._core.aws import ignoring
from waitpoint._core.clock import to_micros
from waitpoint._kit import Kit
from waitpoint._operations import stalls
from waitpoint._operations.stalls import Progress
from waitpoint._runs import executions
from waitpoint._store import Item
from waitpoint._tokens import checks, wake

TOO_RECENT = "the last deploy is too recent"


@dataclass(frozen=True)
class Version:
    number: int
    deployed_at: datetime
    bytes: int
    kept: str | None  # why it must stay


def number_of(arn: str) -> int:
    return int(arn.rpartition(":")[2])


def published(kit: Kit, current: str) -> dict[int, Item]:
    """Lambda's descriptions of the versions, by number."""
    pages = kit.aws("lambda").get_paginator("list_versions_by_function")
    found = pages.paginate(FunctionName=_function(current)).search("Versions[]")
    return {int(each["Version"]): each for each in found if each["Version"] != "$LATEST"}


def survey(kit: Kit, grace: int, progress: Progress = stalls.quietly) -> list[Version]:
    """Every version, oldest first. None is let go until the last deploy is `grace` old."""
    current = executions.current_worker(kit.manifest("runs"))
    found = published(kit, current)
    deployed = {n: datetime.fromisoformat(each["LastModified"]) for n, each in found.items()}
    # A run that began on the old version as the deploy ended may not be listed yet, and a deploy
    # that fails goes back to the old version. Judged before the lists are read, for that reason.
    is_recent = any(to_micros(at) > kit.clock.now() - grace for at in deployed.values())
    pages = kit.aws("lambda").get_paginator("list_aliases")
    aliases = _aliases(list(pages.paginate(FunctionName=_function(current)).search("Aliases[]")))
    open_runs = progress(stalls.open_runs(kit), "Checking runs")
    runs = Counter(number_of(run["worker"]) for run in open_runs)
    workers = (_checker(kit, each) for each in progress(stalls.open_tokens(kit), "Checking tokens"))
    tokens = Counter(number_of(worker) for worker in workers if worker)

    def kept(number: int) -> str | None:
        reasons = {
            "current": number == number_of(current),
            "newer than the current one": number > number_of(current),
            f"open runs: {runs[number]:,}": runs[number],
            f"pending tokens whose answer it checks: {tokens[number]:,}": tokens[number],
            f"alias {aliases.get(number)}": number in aliases,
        }
        said = "; ".join(reason for reason, holds in reasons.items() if holds)
        return said or (TOO_RECENT if is_recent else None)

    return [Version(n, deployed[n], found[n]["CodeSize"], kept(n)) for n in sorted(found)]


def delete(kit: Kit, version: Version) -> bool:
    current = executions.current_worker(kit.manifest("runs"))
    if version.kept or version.number == number_of(current):  # a rollback may have come between
        return False
    with ignoring("ResourceNotFoundException"):
        kit.aws("lambda").delete_function(
            FunctionName=_function(current), Qualifier=str(version.number)
        )
    return True


def _function(arn: str) -> str:
    return arn.split(":")[6]


def _aliases(found: list[Item]) -> dict[int, str]:
    return {
        int(version): alias["Name"]
        for alias in found
        for version in (
            alias["FunctionVersion"],
            *alias.get("RoutingConfig", {}).get("AdditionalVersionWeights", ()),
        )
        if version != "$LATEST"
    }


def _checker(kit: Kit, token: Item) -> str | None:
    """The version that `checks.canonical` would ask about an answer to this token."""
    shape = checks.shape_of(kit, token)
    if shape is None or shape["exact"]:
        return None
    holder = shape if "worker" in shape else kit.table.get(wake.run_key(token["run"])) or {}
    return holder.get("worker")
