"""Each function's first reply in a new process, and the size of what it is started from."""

from collections import defaultdict
from statistics import median
from typing import Any

import flows
from report import Target, mb, ms, table
from rig import Invocation, Rig
from subject.app import APPROVER, app
from world import World

from waitpoint_cdk import bundling

REFERENCE = "the reference"
TOOLING = {"boto3", "botocore", "aws_cdk", "moto"}

Samples = dict[str, list[tuple[float, float, int]]]


def label(invocation: Invocation) -> str:
    event = invocation.event
    match invocation.name:
        case "api":
            return f"api: `{event['routeKey']}`"
        case "worker":
            return f"worker: {'resume' if 'wait' in event else 'start'} a run"
        case "relay":
            kinds = {r["dynamodb"]["NewImage"]["kind"]["S"] for r in event["Records"]}
            return f"relay: {' and '.join(sorted(kinds))}"
    return invocation.name


def start_cold(rig: Rig, samples: Samples, functions: tuple[str, ...] | None = None) -> None:
    """From now on each call is a cold start, timed beside the reference as speeds drift."""
    call = rig.call

    def cold(function: str, event: Any) -> Any:
        if functions and function not in functions:
            return call(function, event)
        process = rig.process("reference")
        reference = process.order("reference")
        process.close()
        rig.forget(function)
        result = call(function, event)
        last = rig.invocations[-1]
        samples[REFERENCE].append((reference["cpu"], 1, reference["resident"]))
        samples[label(last)].append((last.cpu, last.cpu / reference["cpu"], last.resident))
        return result

    rig.call = cold  # type: ignore[method-assign]


def every_function(rig: Rig) -> None:
    run = rig.client.runs.start("one_approval", {"details": flows.SMALL, "mail": True}).id
    rig.settle()
    link = flows.mailed_link(rig)
    flows.ok(rig.request("GET", link))
    flows.click(rig, link)
    flows.result(rig, run)
    flows.approve_by_api(rig, rig.client.approvals.create("Go?", to=APPROVER, notify=False).id)
    flows.ok(rig.request("POST", str(rig.client.tokens.create().callback_url), json={}))
    rig.client.tokens.create(timeout="1h")
    rig.advance("2h")


def cold_click(rig: Rig) -> float:
    approval = rig.client.approvals.create("Go?", flows.SMALL, to=APPROVER, notify=False)
    link = rig.client.approvals.link(approval.id, APPROVER)
    rig.forget("api")
    with rig.watch() as invocations:
        flows.click(rig, link)
    return invocations[0].cpu


def measure(rounds: int) -> list[Target]:
    samples: Samples = defaultdict(list)
    with Rig(app) as plain, World() as world, plain.watch(), world.watch():
        framework = median(cold_click(world) / cold_click(plain) for _ in range(2 * rounds + 1))
        world.client.conversations.send("helper", "key", "Hello")
        for rig in (plain, world):
            rig.settle()
        start_cold(plain, samples)
        start_cold(world, samples, ("api",))
        for number in range(rounds):
            every_function(plain)
            world.deliver({"number": number})
            world.chat_history("key")
        with plain.watch() as helps:
            loaded = TOOLING.intersection(plain.cli("--help"))
    medians = {name: [median(c) for c in zip(*rows, strict=True)] for name, rows in samples.items()}
    rows = [(n, ms(cpu), f"{ratio:.2f}", mb(rss)) for n, (cpu, ratio, rss) in medians.items()]
    table("Cold starts", ["Function", "CPU, ms", "Ratio", "Resident, MB"], sorted(rows))

    worst, name = max((ratio, name) for name, (_, ratio, _) in medians.items())
    bare, most = (
        bundling.build(bundling.Target(), extras).path.stat().st_size
        for extras in ((), ("webhooks", "oidc", "slack"))
    )
    return [
        Target("The slowest cold start", f"{worst:.2f}: {name}", "at most 1.25", worst <= 1.25),
        Target(
            "The api's cold start with an agent framework",
            f"{framework:.2f} of that without",
            "at most 1.1",
            framework <= 1.1,
        ),
        Target("The kit's bundle, zipped", f"{mb(bare)} MB", "at most 35 MB", bare <= 35e6),
        Target("The same with webhooks, OpenID, Slack", f"{mb(most)} MB", "the same", most <= 35e6),
        Target(
            "`waitpoint --help`",
            f"{ms(helps[0].cpu)} ms; imports {', '.join(sorted(loaded)) or 'none of them'}",
            "no boto3, CDK or moto",
            not loaded,
        ),
    ]
