"""One delivery settles many waiters, through the real handlers in the sandbox.

    python benchmarks/fanout.py [--waiters 100000] [--runs 200]

It prints JSON, and exits with 1 if a waiter was missed or settled twice, a rate was over Step
Functions' lowest quota, or matching read more among many waiters than among few. The courier is
killed halfway. The clock moves only when the kit sleeps, so the rates are those that an
infinitely fast machine would reach.
"""

import argparse
import gc
import json
import sys
import time
import tracemalloc
from collections import Counter
from itertools import count
from typing import Any
from unittest.mock import patch

from waitpoint import App, Run, sources
from waitpoint._core import ids
from waitpoint._core.clock import SECOND, Clock
from waitpoint._store import Item, listing
from waitpoint._tokens import lifecycle
from waitpoint._webhooks import cursors
from waitpoint_local import Sandbox
from waitpoint_local.calls import Call

# What Step Functions refills each second in its smaller Regions.
SENDS_QUOTA, TRANSITIONS_QUOTA = 300, 800

app = App("fanout")
app.webhook("hub", sources.github())


@app.workflow
def wait_for_release(run: Run, _: None) -> bool:
    return run.wait(run.expect("hub", {"event.release": "2.0"}, timeout=None)).ok


def post(box: Sandbox, event: Any) -> str:
    signed = sources.sign(sources.github(), "secret", event)
    response = box.request("POST", "/hooks/hub", data=signed.body, headers=signed.headers)
    return str(json.loads(response.text)["id"])


def add_waiters(box: Sandbox, how_many: int) -> list[str]:
    """One waiter made by the client, and copies of its two items written in bulk."""
    first = box.client.webhooks.expect("hub", {"event.release": "2.0"}, timeout=None)
    box.settle()
    model = lifecycle.load(box.kit, first.id)
    copies = [ids.new("wtr") for _ in range(how_many - 1)]
    # A new waiter with no deadline needs nothing from the stream.
    with box.faults.deliver("stream", lambda batch: []):
        for start in range(0, len(copies), 1000):
            items: list[Item] = []
            for id in copies[start : start + 1000]:
                items.append(model | {"pk": id} | listing("token", id, is_open=True))
                items.append({"pk": model["lookup"], "sk": id})
            box.kit.table.put_many(items)
            box.settle()
    return [first.id, *copies]


def reads_to_match_one(box: Sandbox, release: str) -> dict[str, int]:
    """What the router reads to settle one waiter that matches on the same path as the others."""
    box.client.webhooks.expect("hub", {"event.release": release}, timeout=None)
    box.settle()
    reads = Counter(calls=0, items=0)

    def note(call: Call) -> None:
        if call.reply and call.operation in ("GetItem", "BatchGetItem", "Query", "Scan"):
            reads.update(calls=1, items=call.reply.body.count(b'"sk"'))

    with box.faults.on(note, "dynamodb", function="relay", after=True):
        post(box, {"release": release})
        box.settle()
    return dict(reads)


def fan_out(box: Sandbox, total: int) -> tuple[str, dict[str, Any]]:
    pages, writes, sends = count(), count(), count()
    peaks: list[int] = []
    next_page = cursors.next_page

    def watched_page(*arguments: Any) -> None:
        # Tracing is slow, so only ten pages or so are traced, from the first to the last.
        if next(pages) % max(1, total // cursors.FANOUT_PAGE // 10) == 0:
            tracemalloc.start()
        try:
            next_page(*arguments)
        finally:
            if tracemalloc.is_tracing():
                peaks.append(tracemalloc.get_traced_memory()[1] // 1024)
                tracemalloc.stop()

    box.faults.on(lambda call: next(sends), "stepfunctions", "SendTaskSuccess")
    crash = box.faults.crash(
        "dynamodb",
        "UpdateItem",
        function="courier",
        where=lambda call: next(writes) == total // 2,
        after=True,
    )
    transitions, began = box.transitions, time.process_time()
    with patch.object(cursors, "next_page", watched_page):
        id = post(box, {"release": "2.0"})
        box.settle()
        box.advance("1h")  # The queue gives the dead courier's job to another.
    return id, {
        "crashes": crash.hits,
        "pages": next(pages),
        "peak_kib_of_traced_pages": peaks,
        "send_task_success_calls": next(sends),
        "transitions": box.transitions - transitions,
        "cpu_seconds_with_the_emulator": round(time.process_time() - began),
    }


def measure(total: int, runs: int) -> dict[str, Any]:
    ticks = count(Clock().now())
    with patch.object(Clock, "now", lambda _: next(ticks)), Sandbox(app, record=False) as box:
        box.client.secrets.set("hub", "secret")
        waiters = add_waiters(box, 100)
        among_few = reads_to_match_one(box, "a")
        started = [box.client.runs.start("wait_for_release").id for _ in range(runs)]
        box.settle()
        waiters += [box.client.runs.get(id).waiting_on[0] for id in started]
        waiters += add_waiters(box, total - len(waiters))
        gc.freeze()  # The emulated table is millions of objects, none of them garbage.
        among_many = reads_to_match_one(box, "b")

        delivery, report = fan_out(box, total)

        ended = sorted(
            item["ended"]
            for item in box.kit.table.follow(map(lifecycle.key, waiters))
            if item.get("delivery") == delivery and len(item["log"]) == 1
        )
        recorded = sum(1 for _ in box.client.deliveries.settled(delivery))
        finished = sum(box.client.runs.get(id).result is True for id in started)
    # Quotas are buckets that hold more than five seconds of refill.
    busiest = max(Counter((at - ended[0]) // (5 * SECOND) for at in ended).values()) / 5
    sends = busiest * report["send_task_success_calls"] / runs
    transitions = busiest * report["transitions"] / runs
    return report | {
        "waiters": total,
        "settled_once": len(ended),
        "recorded_on_the_delivery": recorded,
        "runs_finished": finished,
        "most_settled_a_second": busiest,
        "sends_a_second_if_each_had_a_run": round(sends),
        "transitions_a_second_if_each_had_a_run": round(transitions),
        "reads_among_100": among_few,
        "reads_among_all": among_many,
        "holds": len(ended) == recorded == total
        and (finished, report["crashes"], among_many) == (runs, 1, among_few)
        and sends <= SENDS_QUOTA
        and transitions <= TRANSITIONS_QUOTA,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--waiters", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=200, help="How many of them have a real run.")
    options = parser.parse_args()
    if not 0 < options.runs < options.waiters - 100:
        parser.error("--runs must be at least 1, and more than 100 below --waiters")
    result = measure(options.waiters, options.runs)
    print(json.dumps(result, indent=2))
    sys.exit(not result["holds"])
