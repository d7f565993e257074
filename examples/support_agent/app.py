"""A support agent whose refunds wait for a person."""

import os
from decimal import Decimal
from typing import Annotated

from pydantic import Field
from pydantic_ai import Agent, ModelRetry
from scripted import scripted_model

import waitpoint
from waitpoint.agents import Gate, link
from waitpoint.agents.pydantic_ai import PydanticAI

ORDERS = {"A1": ("Desk lamp", Decimal(80)), "B2": ("Standing desk", Decimal(900))}

agent = Agent(
    # Any Pydantic AI model name, such as bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0
    os.environ.get("SUPPORT_MODEL") or scripted_model,
    instructions="You help support staff with orders. Look an order up before you refund it.",
)


@agent.tool_plain
def find_order(order: str) -> dict[str, str]:
    """Look up an order by its id."""
    if order not in ORDERS:
        return {"error": f"There is no order {order}."}
    link(order)  # Webhooks about this order now come to this conversation.
    item, total = ORDERS[order]
    return {"order": order, "item": item, "total": str(total)}


@agent.tool_plain(requires_approval=True)
def refund(order: str, amount: Annotated[Decimal, Field(gt=0)]) -> str:
    """Pay money back for an order."""
    if order not in ORDERS or amount > ORDERS[order][1]:
        raise ModelRetry("That is more than was paid for the order.")
    # A real tool hands this key to the payment provider, which then pays once.
    receipt = waitpoint.idempotency_key()[-8:]
    return f"Refunded {amount} for order {order}, receipt {receipt}."


def approvers(call: dict[str, str]) -> str:
    return "manager@example.com" if Decimal(call["amount"]) > 500 else "role:support"


app = waitpoint.App("support")
app.agent(
    "support",
    PydanticAI(agent),
    timeout="24h",
    gates={"refund": Gate(approvers=approvers, editable=["amount"], title="Refund this order?")},
)
