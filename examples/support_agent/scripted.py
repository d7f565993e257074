"""A scripted stand-in for a model, so that the example needs no API key. It is not an AI."""

import re

from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.function import AgentInfo, FunctionModel

HELP = 'Try "Where is order A1?", "Refund 20 for A1" or "Refund B2".'


def respond(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    parts = [part for message in messages for part in message.parts]
    said = [str(part.content) for part in parts if isinstance(part, UserPromptPart)]
    orders = re.findall(r"\b[A-Z]\d+\b", " ".join(said).upper())
    amounts = re.findall(r"(?<![\w.])\d+(?:\.\d+)?\b", said[-1])
    last = parts[-1]
    if not orders:
        return say(HELP)
    if not isinstance(last, ToolReturnPart):
        return ModelResponse([ToolCallPart("find_order", {"order": orders[-1]})])
    result = last.content
    if not isinstance(result, dict):
        return say(str(result).partition(" Do not make")[0])
    if "total" not in result:
        return say(" ".join(map(str, result.values())))
    if said[-1].startswith("An event"):
        return say(f"There is news about order {orders[-1]}: {said[-1].splitlines()[-1]}")
    if not re.search("refund|instead", said[-1], re.IGNORECASE):
        return say(f"Order {result['order']} is a {result['item']}, paid {result['total']}.")
    amount = amounts[-1] if amounts else result["total"]
    return ModelResponse([ToolCallPart("refund", {"order": orders[-1], "amount": amount})])


def say(text: str) -> ModelResponse:
    return ModelResponse([TextPart(f"[Scripted model] {text}")])


scripted_model = FunctionModel(respond, model_name="scripted")
