"""The app that is measured."""

import time
from typing import Any

from waitpoint import App, Run

APPROVER = "lead@example.com"

app = App("bench")


def work(value: Any) -> Any:
    return value


def cpu_clock() -> float:
    return time.process_time()


@app.workflow
def one_approval(run: Run, job: dict[str, Any]) -> float:
    """Steps, an approval with a timeout, and a step that tells when it began."""
    details = job["details"]
    for _ in range(job.get("steps", 1)):
        run.step(work, details)
    decision = run.ask(
        "Refund this order?", details, to=APPROVER, timeout="24h", notify=job.get("mail", False)
    )
    return run.step(cpu_clock) if decision.approved else 0
