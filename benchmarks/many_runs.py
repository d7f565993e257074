"""Many runs wait at once on ministack and are answered concurrently. None may be lost or doubled.

python benchmarks/many_runs.py 10000
"""

import argparse
import os
import shlex
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import ministack
from waitpoint import Client

# ministack runs functions on this machine, so a step can leave its mark in a file.
APP = """
import os
from waitpoint import App, Run

app = App("load")

def pay(order: int) -> int:
    with open(os.environ["LEDGER"], "a") as ledger:
        ledger.write(f"{order}\\n")
    return order

@app.workflow
def refund(run: Run, order: int) -> int | None:
    decision = run.ask("Refund?", details=order, to="lead@example.com", notify=False)
    return run.step(pay, decision.details) if decision else None
"""

STACK = """
import os
from aws_cdk import App, Stack
from aws_cdk.aws_lambda import Architecture
from waitpoint_cdk import Waitpoint

app = App()
on_x86 = app.node.try_get_context("architecture") == "x86_64"
Waitpoint(
    Stack(app, "Load"),
    "Kit",
    source="src",
    app="app:app",
    environment={"LEDGER": os.path.abspath("ledger")},
    architecture=Architecture.X86_64 if on_x86 else Architecture.ARM_64,
    max_concurrency=int(app.node.try_get_context("workers")),
)
app.synth()
"""

STALLED = 600  # seconds without progress; a throttled run retries within 120


def deploy(aws: ministack.Ministack, workers: int) -> Client:
    (aws.folder / "src").mkdir()
    (aws.folder / "src/app.py").write_text(APP)
    (aws.folder / "stack.py").write_text(STACK)
    (aws.folder / "ledger").touch()
    command = shlex.join([sys.executable, "stack.py"])
    aws.deploy("--app", command, "-c", f"workers={workers}", cwd=aws.folder)
    os.environ.update(aws.environment)
    return Client(stack="Load")


def until(client: Client, runs: list[str], status: str) -> list:
    """Each run, once it has that status."""
    found = []
    for run in runs:

        def reached(run: str = run) -> object:
            seen = client.runs.get(run)
            if seen.status in ("failed", "cancelled"):
                sys.exit(f"{run} is {seen.status}: {seen.error}")
            return seen if seen.status == status else None

        found.append(ministack.eventually(reached, STALLED))
    return found


def measure(aws: ministack.Ministack, count: int, workers: int, threads: int) -> bool:
    client, began = deploy(aws, workers), time.monotonic()

    def say(what: str) -> None:
        print(f"{time.monotonic() - began:7.0f} s  {what}", flush=True)

    def start(order: int):
        return until(client, [client.runs.start("refund", order).id], "waiting")[0]

    def answer(run) -> bool:
        return client.approvals.decide(run.waiting_on[0], "approve", by="lead@example.com").won

    with ThreadPoolExecutor(workers) as pool:
        waiting = list(pool.map(start, range(count)))
    say(f"{len(waiting):,} runs are waiting")
    # Each is answered twice, side by side, and as fast as the threads allow.
    with ThreadPoolExecutor(threads) as pool:
        won = list(pool.map(answer, (run for run in waiting for _ in range(2))))
    say(f"{len(won):,} answers are in")
    results = [run.result for run in until(client, [run.id for run in waiting], "completed")]
    say(f"{len(results):,} runs are complete")

    paid = Counter(map(int, (aws.folder / "ledger").read_text().split()))
    dead = aws("sqs").receive_message(QueueUrl=aws.settings("Load").dead_letters)
    faults = {
        "lost": sum(order not in paid for order in range(count)),
        "doubled": sum(times > 1 for times in paid.values()),
        "wrong results": sum(result != order for order, result in enumerate(results)),
        "without exactly one winner": sum(a == b for a, b in zip(won[::2], won[1::2], strict=True)),
        "dead letters": len(dead.get("Messages", [])),
    }
    print(", ".join(f"{what}: {number}" for what, number in faults.items()))
    return not any(faults.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=10_000, help="runs")
    parser.add_argument("--workers", type=int, default=4, help="the kit's max_concurrency")
    parser.add_argument("--threads", type=int, default=16, help="answers in flight")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ministack.running(Path(folder)) as aws:
        sys.exit(not measure(aws, given.count, given.workers, given.threads))


if __name__ == "__main__":
    main()
