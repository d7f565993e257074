"""The bill for a million, from what the sandbox counts, at list prices in us-east-1."""

import json
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from math import ceil
from tempfile import TemporaryDirectory
from typing import Any

import aws_cdk
import flows
from report import Target, table
from rig import HERE, Invocation, Rig, in_sequence
from subject.app import APPROVER, app

from waitpoint._layout import STREAM_TRIGGERS
from waitpoint._store import shape
from waitpoint_cdk import Waitpoint
from waitpoint_local.calls import Call
from waitpoint_local.services.functions import Outcome

_STORED = "Table bytes, for a month"

# Dollars for a million of each. A GB is 2**30 bytes.
PRICES = {
    "State transitions": 25.0,
    "Table writes": 0.625,
    "Index writes": 0.625,
    "Table reads": 0.125,
    _STORED: (0.25 + 0.20) * 1e6 / 2**30,  # with point-in-time recovery
    "Lambda requests": 0.20,
    "Lambda GB-seconds": 13.3334,
    "HTTP API requests": 1.0,
    "EventBridge events": 1.0,
    "S3 writes and lists": 5.0,
    "S3 reads": 0.40,
}
LOG_BYTE = 0.50 * 1e6 / 2**30
MONTHLY = {
    "AWS::CloudWatch::Alarm": 0.10,
    "AWS::CloudWatch::Dashboard": 3.0,
    "AWS::SecretsManager::Secret": 0.40,
}

# What the sandbox cannot know.
WAIT = {"dynamodb": 0.005}  # seconds for a round trip
WAIT_ELSEWHERE = 0.040
STEP_SECONDS = 0.1  # the user's own work in each of a run's two steps
HANDLER_MB = 256  # the user's handler, which asks or starts the run
FULL_CORE_MB = 1769  # Lambda's share of a core is in step with memory, up to this
TASK_TOKEN_BYTES = 1024  # half of AWS's limit
ITEM_OVERHEAD_BYTES = 100
PLATFORM_LOG_BYTES = 300  # Lambda's START, END and REPORT lines

Image = dict[str, Any]
Usage = Counter[str]


def size(image: Image | None) -> int:
    """An item's billed size, by DynamoDB's documented rules."""
    return sum(
        len(name) + (TASK_TOKEN_BYTES if name == "task" else _size(value))
        for name, value in (image or {}).items()
    )


def _size(value: dict[str, Any]) -> int:
    ((tag, inner),) = value.items()
    match tag:
        case "S":
            return len(inner.encode())
        case "N":
            return ceil(len(inner.strip("-0")) / 2) + 1
        case "SS":
            return sum(len(each.encode()) for each in inner)
        case "L":
            return 3 + sum(1 + _size(each) for each in inner)
        case "M":
            return 3 + len(inner) + size(inner)
    return 1


def _units(size: int, unit: int) -> int:
    return max(1, ceil(size / unit))


def of_write(old: Image | None, new: Image | None, ttl: bool) -> Usage:
    used = Usage({_STORED: _stored(new) - _stored(old)})
    if not ttl:  # expiry is free
        used["Table writes"] = _units(max(size(old), size(new)), 1024)
        for index in shape.INDEXES:
            before, after = ((image or {}).get(index) for image in (old, new))
            used["Index writes"] += 0 if before == after else bool(before) + bool(after)
    return used


def _stored(image: Image | None) -> int:
    if image is None:
        return 0
    keys = shape.PARTITION_KEY, shape.SORT_KEY, shape.ORDER
    entries = [{k: image[k] for k in (*keys, index)} for index in shape.INDEXES if index in image]
    return sum(size(each) + ITEM_OVERHEAD_BYTES for each in (image, *entries))


def of_call(call: Call) -> Usage:
    """What a call costs, apart from the items that it changed."""
    assert call.reply
    if call.service == "s3":
        is_read = call.operation == "GetObject"
        return Usage({"S3 reads" if is_read else "S3 writes and lists": 1})
    if call.service == "events":
        return Usage({"EventBridge events": len(call.params["Entries"])})
    if call.service in ("lambda", "scheduler", "stepfunctions", "sts", "secretsmanager"):
        # Billed as invocations, timers that fire and transitions; or only once for a process.
        return Usage()
    if call.service != "dynamodb":
        raise RuntimeError(f"There is no price here for {call.service} {call.operation}.")
    reply = json.loads(call.reply.body)
    match call.operation:
        case "GetItem":
            return Usage({"Table reads": _units(size(reply.get("Item")), 4096)})
        case "Query":
            return Usage({"Table reads": _units(sum(map(size, reply["Items"])), 4096)})
        case "BatchGetItem":
            ((name, wanted),) = call.params["RequestItems"].items()
            found = [_units(size(item), 4096) for item in reply["Responses"][name]]
            return Usage({"Table reads": sum(found) + len(wanted["Keys"]) - len(found)})
    is_refused = call.reply.status == 400  # a failed condition is billed as a write
    return Usage({"Table writes": _units(size(reply.get("Item")), 1024) if is_refused else 0})


class Meter(Rig):
    """Invokes the relay for each record alone, as at a low rate, and keeps the archiver's back."""

    def __init__(self, memory: dict[str, int]) -> None:
        super().__init__(app)
        self._memory = memory | {"sdk": HANDLER_MB}
        self._writes: list[Usage] = []
        self._unarchived: list[Any] = []
        emulated: Any = self._dispatcher.services["dynamodb"]
        changed = emulated._changed

        def count(key: str, old: Image | None, new: Image | None, ttl: bool = False) -> None:
            self._writes.append(of_write(old, new, ttl))
            changed(key, old, new, ttl)

        emulated._changed = count
        # Long enough that calls made side by side are seen to overlap.
        self.faults.on(lambda call: time.sleep(0.005), "dynamodb")

    def _invoke(self, target: str, event: Any) -> Outcome:
        if target.endswith("archiver"):
            self._unarchived += event["Records"]
        elif target.endswith("relay"):
            for record in event["Records"]:
                self.call("relay", {"Records": [record]})
        else:
            return super()._invoke(target, event)
        return Outcome()

    def usage(self, flow: Callable[[Rig], None]) -> Usage:
        """One flow from its start until retention has removed what it may."""
        self._unarchived = []
        used = self._tally(partial(flow, self))
        tidying = self._tally(partial(self.advance, "31d"))
        del tidying[_STORED]  # what it frees has been kept for a month
        used.update({**tidying, "Tidying": dollars(tidying)})
        used.update(self._archiving())
        return used

    def _tally(self, work: Callable[[], None]) -> Usage:
        self._writes, first, transitions = [], len(self.log), self.transitions
        with self.watch() as invocations:
            work()
            self.settle()
        # "client" is this script, which looks at how the flow is going.
        calls = [call for call in self.log[first:] if call.function != "client"]
        used = _total([*self._writes, *map(of_call, calls), *map(self._billed, invocations)])
        used["State transitions"] = self.transitions - transitions
        return used

    def _archiving(self) -> dict[str, float]:
        """One flow's share of a batch, at a million flows in 30 days."""
        (trigger,) = (each for each in STREAM_TRIGGERS if each.function == "archiver")
        sharing = round(1e6 * trigger.window_seconds / (30 * 86400))
        with self.watch() as batch:
            self.call("archiver", {"Records": self._unarchived * sharing})
        used = _total([self._billed(batch[0]), *map(of_call, batch[0].calls)])
        return {name: amount / sharing for name, amount in used.items()}

    def _billed(self, invocation: Invocation) -> Usage:
        memory = self._memory[invocation.name]
        waits = (WAIT.get(call.service, WAIT_ELSEWHERE) for call in in_sequence(invocation.calls))
        seconds = invocation.cpu * max(1, FULL_CORE_MB / memory) + sum(waits)
        used: dict[str, Any] = {
            "Lambda requests": 1,
            "Lambda GB-seconds": seconds * memory / 1024,
            "HTTP API requests": int(invocation.name == "api"),
            "Log bytes": invocation.logged + PLATFORM_LOG_BYTES,
        }
        return Usage(used)


def _total(usages: list[Usage]) -> Usage:
    total = Usage()
    for each in usages:
        total.update(each)
    return total


def from_a_handler(details: Any, rig: Rig, *, page: bool = False) -> None:
    asked = {"to": APPROVER, "timeout": "24h", "notify": False}
    approval = rig.sdk("approvals.create", "Refund this order?", details, **asked)
    rig.settle()
    if page:
        link = rig.sdk("approvals.link", approval, APPROVER)
        flows.ok(rig.request("GET", link))
        flows.click(rig, link)
    else:
        flows.approve_by_api(rig, approval)


def in_a_run(details: Any, rig: Rig, *, steps: int = 1) -> None:
    run = rig.sdk("runs.start", "one_approval", {"details": details, "steps": steps})
    flows.approve_by_api(rig, flows.awaited(rig, run))
    flows.result(rig, run)


def synthesised() -> list[dict[str, Any]]:
    """The resources of a kit with an app and the default options."""
    with TemporaryDirectory() as folder:
        root = aws_cdk.App(outdir=folder)
        stack = aws_cdk.Stack(root, "Bench")
        Waitpoint(stack, "Kit", source=HERE / "subject", app="app:app", sender="a@example.com")
        return list(root.synth().get_stack_by_name("Bench").template["Resources"].values())


def dollars(used: dict[str, float]) -> float:
    return sum(used.get(name, 0) * price for name, price in PRICES.items())


def measure(rounds: int) -> list[Target]:
    resources = synthesised()
    functions = [r["Properties"] for r in resources if r["Type"] == "AWS::Lambda::Function"]
    memory = {each["Handler"].split(".")[1]: each["MemorySize"] for each in functions}
    further = 50
    bills: dict[str, dict[str, float]] = {}
    with Meter(memory) as meter:

        def usual(flow: Callable[[Rig], None]) -> dict[str, float]:
            """The median of several, after one to warm the functions."""
            usages = [meter.usage(flow) for _ in range(rounds + 1)]
            return dict(sorted(usages[1:], key=lambda used: dollars(dict(used)))[rounds // 2])

        for label, details in (("small", flows.SMALL), ("1 KB", flows.payload(1000))):
            bills[f"Approval, {label}"] = usual(partial(from_a_handler, details))
            run = bills[f"Run, {label}"] = usual(partial(in_a_run, details))
            longer = usual(partial(in_a_run, details, steps=1 + further))
            bills[f"Step, {label}"] = {name: (longer[name] - run[name]) / further for name in run}
            run["Lambda GB-seconds"] += 2 * STEP_SECONDS * memory["worker"] / 1024
        bills["Approval on its page"] = usual(partial(from_a_handler, flows.SMALL, page=True))

    def cell(used: dict[str, float], name: str) -> str:
        amount = used.get(name, 0)
        cost = amount * PRICES[name]
        return f"{cost:.2f} ({float(f'{amount:.3g}'):,g})" if cost >= 0.005 else ""

    names = sorted(bills, key=lambda name: name.partition(",")[0])
    rows = [[name, *(cell(bills[each], name) for each in names)] for name in PRICES]
    rows = [row for row in rows if any(row[1:])]
    rows.append(["**Total**", *(f"**{dollars(bills[each]):.2f}**" for each in names)])
    rows.append(["Of that, tidying after 30 days", *(f"{bills[n]['Tidying']:z.2f}" for n in names)])
    rows.append(["Logs, on top", *(f"{bills[n]['Log bytes'] * LOG_BYTE:z.2f}" for n in names)])
    table("Dollars for a million (and the units for one)", ["", *names], rows)

    counts = Counter(resource["Type"] for resource in resources)
    idle = [(kind, counts[kind], counts[kind] * price) for kind, price in MONTHLY.items()]
    # Lambda long-polls an idle queue. Assumed: five pollers, each asking every 20 seconds.
    polls = 5 * 30 * 86400 // 20
    idle.append(("Polls of the empty queue", polls, polls * 0.40 / 1e6))
    rows = [[kind, f"{count:,}", f"{cost:.2f}"] for kind, count, cost in idle]
    rows.append(["**Total**", "", f"**{sum(cost for *_, cost in idle):.2f}**"])
    table("An idle month", ["Resource", "Count", "Dollars"], rows)

    limits = (
        ("approvals from a handler", "Approval", 18),
        ("one-approval runs", "Run", 225),
        ("further steps", "Step", 2),
    )
    return [
        Target(f"A million {what}, {label}", f"${cost:.2f}", f"at most ${limit}", cost <= limit)
        for what, kind, limit in limits
        for label in ("small", "1 KB")
        for cost in [dollars(bills[f"{kind}, {label}"])]
    ]
