"""An agent loop with no framework, for tests of what lies beneath the adapters."""

import asyncio

from support.frameworks import Seen, Spec
from waitpoint.agents import Adapter, Call, Held, Refused, Reply


class Loop(Adapter):
    edits = True

    def __init__(self, script, tools, marked=()):
        self.spec = Spec(script, tools, marked)
        self.functions = {function.__name__: function for function in tools}

    def tools(self):
        return self.functions

    async def start(self, turn, state, messages):
        log = state["log"] if state else []
        for message in messages:
            log += [["call", call.tool, call.id] for call in message.calls]
            log += [["result", call.result, call.id] for call in message.calls]
            log.append([message.role, message.text])
        return await self.resume(turn, {"log": log, "calls": []})

    async def resume(self, turn, state):
        log, calls = state["log"], state["calls"]

        async def request():
            seen = Seen()
            for entry in log:
                seen.add(*entry)
            return self.spec.respond(seen)

        while True:
            results = [await self._call(turn, *call) for call in calls]
            if None in results:
                return Reply({"log": log, "calls": calls})
            log += [["result", text, call[0]] for call, text in zip(calls, results, strict=True)]
            text, calls = await turn.model(request, lambda response: response[0])
            log += [["assistant", text], *(["call", tool, id] for id, tool, _ in calls)]
            if not calls:
                return Reply({"log": log}, text)

    async def _call(self, turn, id, tool, arguments):
        call = Call(id, tool, arguments, marked=tool in self.spec.marked)
        try:
            result = await turn.tool(call, lambda a: asyncio.to_thread(self.functions[tool], **a))
        except Held:
            return None
        except Refused as refusal:
            return str(refusal)
        return " ".join(filter(None, [result.value, result.note]))
