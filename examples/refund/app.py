"""A refund that waits for the lead, then for the manager, and is paid once."""

from decimal import Decimal

from pydantic import BaseModel, Field

import waitpoint
from waitpoint import App, Run

app = App("support")


class Refund(BaseModel):
    order: str
    amount: Decimal = Field(gt=0)


def pay(request: Refund) -> str:
    # Call your payment provider here. Given this key, it pays once however often it is asked.
    key = waitpoint.idempotency_key()
    print(f"Paying {request.amount} for order {request.order}")
    return f"payment-{key}"


@app.workflow
def refund(run: Run, request: Refund) -> str:
    for approver in ("lead@example.com", "manager@example.com"):
        decision = run.ask("Refund this order?", details=request, to=approver, timeout="24h")
        if decision.outcome == "timed_out":
            continue
        if not decision.approved:
            return "rejected"
        run.step(pay, decision.details)
        return "refunded"
    return "expired"
