"""One stretch of a turn, between pauses: every model request and tool call passes through here.

The turn makes each of them durable, decides which calls wait, and lets an approved call run only
with the arguments that were approved.
"""

import asyncio
import json
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol, TypeVar

from waitpoint._core import ids
from waitpoint.agents import _wording
from waitpoint.agents._gates import INTERRUPT, Arguments, Call, Policy
from waitpoint.agents._messages import Answer, Part, TextPart, ToolPart, as_text, to_json
from waitpoint.agents._progress import MAX_REFUSALS, Decided, Progress
from waitpoint.errors import WaitpointError

T = TypeVar("T")

MAX_MODEL_REQUESTS = 200
SHOWN_RESULT = 4000
STREAM_SECONDS = 0.5

active: ContextVar["Turn | None"] = ContextVar("waitpoint_turn", default=None)
# The path of the tool call that we are inside, so that sub-agents with one name never mix.
_scope: ContextVar[str] = ContextVar("waitpoint_scope", default="")


class Held(Exception):
    """The call has to wait. The adapter pauses its framework on it."""


class Refused(Exception):
    """The call will not run. The message is for the model, as the call's result."""


class _Abort(BaseException):
    """Unwinds a framework, past the handlers that would show an error to the model."""


class Journal(Protocol):
    """Where a turn keeps what has finished. `step` gives the work its idempotency key."""

    def get(self, key: str) -> Any: ...
    def put(self, key: str, value: Any) -> None: ...
    def step(self, key: str) -> AbstractContextManager[Any]: ...


@dataclass(frozen=True)
class Context:
    """Whom a turn is for. `key` is None under `run.agent`."""

    agent: str
    key: str | None
    by: str | None
    run_id: str


@dataclass(frozen=True)
class Result:
    """What a tool gave, or a person's answer. The model must also be shown `note`."""

    value: Any
    note: str | None = None
    answered: bool = False


def this_turn() -> "Turn":
    if (turn := active.get()) is None:
        raise WaitpointError(
            "No agent turn is running here. Call this from a tool of an agent given to app.agent()."
        )
    return turn


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


class Turn:
    """What an adapter reports to, and asks permission of."""

    def __init__(
        self,
        context: Context,
        policy: Policy,
        journal: Journal,
        publish: Callable[[list[Part]], None],
        progress: Progress,
        name: str,
        stretch: int,
    ) -> None:
        self.context = context
        self.progress = progress
        self._policy = policy
        self._journal = journal
        self._publish = publish
        self._name = name
        self._stretch = stretch
        self._saves: Counter[str] = Counter()
        self._delegations: Counter[str] = Counter()
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._begun: dict[str, tuple[str, Arguments]] = {}
        self._published = time.monotonic()
        self._fatal: BaseException | None = None

    async def model(self, request: Callable[[], Awaitable[Any]], text: Callable[[Any], str]) -> Any:
        """Make a model request, unless it has finished before. `text` reads its JSON response."""
        scope, responses = _scope.get(), self.progress.responses
        if sum(responses.values()) >= MAX_MODEL_REQUESTS:
            self.fail(f"made {MAX_MODEL_REQUESTS} model requests in one turn without finishing")
        number = responses[scope] = responses.get(scope, 0) + 1
        self._published = time.monotonic()
        try:
            response = await self._once("model", f"{scope}/model {number}", request)
        except Exception:
            # A framework's retry takes the same number, as it will on a replay.
            if responses[scope] == number:
                self.progress.parts.pop(f"{scope}text {number}", None)
                responses[scope] -= 1
            raise
        self.say(text(response))
        return response

    def stream(self, delta: str, part: str | None = None) -> None:
        """Show more of the response under way."""
        if delta and (text := self._text(part)) and not text.done:
            text.text += delta
            if time.monotonic() - self._published >= STREAM_SECONDS:
                self._show()

    def say(self, whole: str, part: str | None = None) -> None:
        """Show a finished response."""
        if whole and (text := self._text(part)):
            text.text, text.done = whole, True

    def has_gate(self, tool: str) -> bool:
        return tool in self._policy.gates

    async def tool(
        self,
        call: Call,
        execute: Callable[[Arguments], Awaitable[Any]],
        text: Callable[[Any], str] = as_text,
    ) -> Result:
        """Run a call once, if it may run. Raises `Held` or `Refused` if not."""
        key = self._key(call.id)
        given, arguments = self._rule(key, call)
        decided = self.progress.decided.get(key)
        if decided and decided.request.asks is not None:
            return Result(decided.answer.value, answered=True)
        # A second call with this id would be given the result of the first.
        asked = call.tool, to_json(call.arguments)
        if self._begun.setdefault(key, asked) != asked:
            self.fail(f"gave the id {call.id!r:.100} to two different calls in one response")
        part = self._part(key, call.tool, arguments)
        fresh = False

        async def run() -> Any:
            nonlocal fresh
            fresh, part.state = True, "running"
            self._show()
            try:
                with setting(_scope, key):
                    value = await execute(given)
            except Exception as error:
                if not self.progress.holds_under(key):
                    self._begun.pop(key, None)  # Middleware may mend the arguments and try again.
                    part.state, part.result = "failed", _wording.failed(error)
                    raise
            # A framework may have turned a sub-agent's pause into an error result.
            if self.progress.holds_under(key):
                raise Held
            return value

        async with self._locks[key]:
            value = await self._once(call.tool, key, run)
        note = _wording.edited(decided.answer) if decided and decided.edits else None
        part.state = "done"
        part.result = "\n".join(filter(None, [text(value)[:SHOWN_RESULT], note]))
        if fresh:
            self._show()
        return Result(value, note)

    def must_wait(self, call: Call) -> bool:
        """For a framework that asks before it runs a tool. If so, the call is now held."""
        try:
            self._rule(self._key(call.id), call)
        except Held:
            return True
        except Refused:
            pass
        return False

    def hold(self, call: Call) -> None:
        """Ask about a call that the framework paused on by itself."""
        key = self._key(call.id)
        if key not in self.progress.held and not self.progress.holds_under(key):
            arguments = call.final(call.arguments)
            repeat = call.tool != INTERRUPT and self.progress.was_refused(call.tool, arguments)
            if repeat:
                self._count_repeat(key, call)
            self._hold(key, call, call.arguments, arguments)
            self.progress.held[key].repeat = repeat

    @property
    def paused(self) -> bool:
        """Whether any call is held, here or in a sub-agent."""
        return self.progress.holds_under(_scope.get())

    def answer(self, call_id: str) -> Answer | None:
        """The answer to a call that was held."""
        decided = self.progress.decided.get(self._key(call_id))
        return decided.answer if decided else None

    def release(self, call_id: str) -> bool:
        """Whether a held call was approved, for one that the framework will run out of sight."""
        if approved := bool(self.answer(call_id)):
            part = self.progress.call(self._key(call_id))
            part.state, part.result = "done", _wording.APPROVED
        return approved

    def refusal(self, call_id: str) -> str | None:
        """What to tell the model, if that answer was not a yes."""
        answer = self.answer(call_id)
        return None if answer is None or answer.approved else _wording.refusal(answer)

    def arguments(self, call_id: str) -> Arguments | None:
        """What to hand the framework in place of the model's arguments for an approved call."""
        return self.progress.decided[self._key(call_id)].given if self.answer(call_id) else None

    def drop(self, call_id: str, why: str) -> None:
        """Report that a held or approved call will not run after all."""
        key, held = self._key(call_id), self.progress.held
        for each in [path for path in held if f"{path}/".startswith(f"{key}/")]:
            del held[each]
        if isinstance(part := self.progress.parts.get(key), ToolPart):
            part.state, part.result = "failed", why

    def save(self, state: Any) -> None:
        """Keep a checkpoint, for a framework whose model requests cannot be seen one by one."""
        with self._fatally():
            self._journal.put(self._save_key(), {"state": state, "progress": self.progress.dump()})
        self._saves[_scope.get()] += 1

    def check(self) -> None:
        """Between checkpoints: end here if the turn was stopped or the worker is short of time."""
        with self._fatally():
            self._journal.step(self._save_key())

    def saved(self) -> Any:
        """The last checkpoint of an attempt at this stretch that crashed, or None."""
        last = None
        with self._fatally():
            while (entry := self._journal.get(self._save_key())) is not None:
                last = entry
                self._saves[_scope.get()] += 1
        if last and not _scope.get():
            self.progress.parts = Progress.model_validate(last["progress"]).parts
        return last and last["state"]

    def fail(self, why: str) -> NoReturn:
        """End the turn with an error that no framework can swallow."""
        self._fatal = self._fatal or WaitpointError(f"Agent {self.context.agent!r} {why}.")
        raise _Abort

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        """Run an adapter as this turn. Our own failure is raised in place of the framework's."""
        try:
            with setting(active, self):
                return await work()
        finally:
            # A framework may pause on one call and leave its neighbours running.
            for lock in list(self._locks.values()):
                async with lock:
                    pass
            # The loop outlives the stretch, so a task that was left behind must find it over.
            fatal, self._fatal = self._fatal, _Abort()
            if fatal is not None:
                raise fatal

    async def nested(self, run: Callable[[Any], Awaitable[tuple[Any, Any]]]) -> Any:
        """Run a sub-agent. `run` takes its paused state, and gives its new state and output."""
        outer, inner = _scope.get(), self.progress.inner
        self._delegations[outer] += 1
        key = f"{outer}/agent {self._delegations[outer]}"

        async def finish() -> Any:
            with setting(_scope, key):
                inner[key], output = await run(inner.get(key))
            if self.progress.holds_under(key):
                raise Held
            del inner[key]
            return output

        return await self._once("delegate", key, finish)

    def _rule(self, key: str, call: Call) -> tuple[Arguments, Arguments]:
        """The arguments to hand to the tool, and what it will make of them."""
        decided = self.progress.decided.get(key)
        if key in self.progress.held:
            raise Held
        if decided is None and not self._policy.may_hold(call):
            return call.arguments, call.arguments
        if decided and not decided.answer:
            raise Refused(_wording.refusal(decided.answer))
        given = decided.given if decided else call.arguments
        try:
            arguments = call.final(given)
            # NaN is above no limit, so it would slip past a gate's condition.
            json.dumps(to_json(arguments), allow_nan=False)
        except ValueError as error:
            self.drop(call.id, _wording.invalid(error))
            raise Refused(_wording.invalid(error)) from None
        with self._fatally():
            holds = self._policy.holds(call, arguments)
            if self._covers(decided, call, arguments) if decided else not holds:
                return given, arguments
        if self.progress.was_refused(call.tool, arguments):
            self._count_repeat(key, call)
            part = self._part(key, call.tool, arguments)
            part.state, part.result = "refused", _wording.REPEATED
            raise Refused(_wording.REPEATED)
        self._hold(key, call, given, arguments)
        raise Held

    def _covers(self, decided: Decided, call: Call, arguments: Arguments) -> bool:
        # An approved tool may go on to ask a question, which that approval does not answer.
        asks_now = call.asks is not None and decided.request.asks is None
        if asks_now or not decided.is_for(call.tool, arguments):
            return False
        if not decided.edits or not self._policy.holds(call, arguments):
            return True
        # An edit must not carry a call past what its approvers may allow.
        asked, terms = decided.request, self._policy.request(call, arguments, arguments)
        return (
            set(asked.to) <= set(terms.to)
            and terms.quorum <= asked.quorum
            and terms.terms["requested_by"] in (None, asked.terms["requested_by"])
        )

    def _count_repeat(self, key: str, call: Call) -> None:
        repeats = self.progress.repeats
        repeats += [key] if key not in repeats else []
        asked = sum(not each.request.repeat for each in self.progress.decided.values())
        if len(repeats) > MAX_REFUSALS * asked:
            self.fail(f"kept calling {call.tool!r} after a person had refused it")

    def _hold(self, key: str, call: Call, given: Arguments, arguments: Arguments) -> None:
        with self._fatally():
            self.progress.held[key] = self._policy.request(call, given, arguments)
        self.progress.decided.pop(key, None)
        part = self._part(key, call.tool, arguments)
        if part.approval:  # A browser that shows the old arguments must not answer for the new.
            part.id = self._id(part.approval)
        part.state, part.result, part.question = "waiting", "", call.asks is not None
        part.approval = part.outcome = part.by = part.note = None

    def _key(self, call_id: str) -> str:
        """Providers reuse call ids, so a call is also known by the response that made it."""
        scope = _scope.get()
        return f"{scope}/{self.progress.responses.get(scope, 0)} {call_id}"

    def _id(self, key: str) -> str:
        return ids.digest(self.context.run_id, self._name, key)[:24]

    def _save_key(self) -> str:
        scope = _scope.get()
        return "checkpoint#" + self._id(f"{scope}/checkpoint {self._stretch}.{self._saves[scope]}")

    def _part(self, key: str, tool: str, arguments: Arguments) -> ToolPart:
        new = ToolPart(id=self._id(key), tool=tool, arguments={}, state="running")
        self.progress.parts.setdefault(key, new)
        part = self.progress.call(key)
        part.arguments = to_json(arguments)
        return part

    def _text(self, name: str | None) -> TextPart | None:
        if _scope.get():  # A sub-agent speaks to its caller, not to the person.
            return None
        key = f"text {name or self.progress.responses.get('', 0)}"
        part = self.progress.parts.setdefault(key, TextPart(id=self._id(key)))
        return part if isinstance(part, TextPart) else None

    def _show(self) -> None:
        with self._fatally():
            self._publish(list(self.progress.parts.values()))
        self._published = time.monotonic()

    async def _once(self, label: str, key: str, work: Callable[[], Awaitable[Any]]) -> Any:
        entry = f"{label}#{self._id(key)}"
        with self._fatally():
            if (stored := self._journal.get(entry)) is not None:
                return stored["value"]
            step = self._journal.step(entry)
        with step:
            value = to_json(await work())
        with self._fatally(finished=not isinstance(self._fatal, _Abort)):
            self._journal.put(entry, {"value": value})
        return value

    @contextmanager
    def _fatally(self, *, finished: bool = False) -> Iterator[None]:
        """Our own failures end the stretch. Shown to the model, they would read as a tool's."""
        if self._fatal is not None and not finished:
            raise _Abort
        try:
            yield
        except BaseException as error:
            self._fatal = self._fatal or error
            raise _Abort from None
