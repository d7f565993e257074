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
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import ministack
from waitpoint import Client
from waitpoint._core.aws import together

LEAD = "lead@example.com"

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
from waitpoint_cdk import Waitpoint

app = App()
Waitpoint(
    Stack(app, "Load"),
    "Kit",
    source="src",
    app="app:app",
    environment={"LEDGER": os.path.abspath("ledger")},
)
app.synth()
"""

STALLED = 300  # seconds after which a run counts as lost


def deploy(aws: ministack.Ministack) -> Client:
    (aws.folder / "src").mkdir()
    (aws.folder / "src/app.py").write_text(APP)
    (aws.folder / "stack.py").write_text(STACK)
    (aws.folder / "ledger").touch()
    command = shlex.join([sys.executable, "stack.py"])
    aws.deploy("--app", command, cwd=aws.folder)
    os.environ.update(aws.environment)
    return Client(stack="Load")


def until(client: Client, run: str, status: str):
    def reached():
        seen = client.runs.get(run)
        if seen.status in ("failed", "cancelled"):
            sys.exit(f"{run} is {seen.status}: {seen.error}")
        return seen if seen.status == status else None

    return ministack.eventually(reached, STALLED)


def measure(aws: ministack.Ministack, count: int, width: int) -> bool:
    """ministack starts a process for each concurrent invocation, so `width` runs move at a time."""
    client, began = deploy(aws), time.monotonic()

    def start(order: int):
        return until(client, client.runs.start("refund", order).id, "waiting")

    def answer(run) -> tuple[int, object]:
        """Two answers race. Gives how many of them won, and the run's result."""
        decide = partial(client.approvals.decide, run.waiting_on[0], "approve", by=LEAD)
        return sum(a.won for a in together(decide, decide)), until(
            client, run.id, "completed"
        ).result

    def each(call, items, what: str) -> list:
        done = []
        with ThreadPoolExecutor(width) as pool:
            for result in pool.map(call, items):
                done.append(result)
                if len(done) % max(count // 5, 1) == 0:
                    print(f"{time.monotonic() - began:7.0f} s  {len(done):,} {what}", flush=True)
        return done

    answered = each(answer, each(start, range(count), "runs wait"), "runs are complete")

    paid = Counter(map(int, (aws.folder / "ledger").read_text().split()))
    dead = aws("sqs").receive_message(QueueUrl=aws.settings("Load").dead_letters)
    faults = {
        "lost": sum(order not in paid for order in range(count)),
        "doubled": sum(times > 1 for times in paid.values()),
        "wrong results": sum(result != order for order, (_, result) in enumerate(answered)),
        "without exactly one winner": sum(winners != 1 for winners, _ in answered),
        "dead letters": len(dead.get("Messages", [])),
    }
    print(", ".join(f"{what}: {number}" for what, number in faults.items()))
    return not any(faults.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=10_000, help="runs")
    parser.add_argument("--width", type=int, default=4, help="runs answered at a time")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ministack.running(Path(folder)) as aws:
        sys.exit(not measure(aws, given.count, given.width))


if __name__ == "__main__":
    main()
