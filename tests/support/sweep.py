"""Run a flow once for every AWS call that it makes, with that call failing."""

from collections import Counter, deque
from itertools import count, islice

from botocore.exceptions import ClientError

from waitpoint import Unavailable
from waitpoint_local import AwsError, Crash

ENDINGS = ("decided", "timed_out", "cancelled")


def die(call):
    raise Crash


def lose_reply(call):
    raise AwsError("InternalServerError", 500)


# An error before a call takes effect is only retried by botocore, so there the caller dies instead.
MODES = {
    "dies before": (die, False),
    "dies after": (die, True),
    "is told that it failed": (lose_reply, True),
}
DISORDERS = {
    "twice": lambda batch: batch * 2,
    "backwards, twice": lambda batch: batch[::-1] * 2,
}


def persist(act):
    """A person, a provider or a handler tries again when it is told of a fault."""
    for _ in range(3):
        try:
            result = act()
        except (Crash, ClientError, Unavailable):
            continue
        if getattr(result, "status_code", 200) < 500:
            return result
    raise AssertionError("the same call failed three times")


def rest(box):
    """Long enough for every retry of a queue message."""
    box.advance("15m")


def one_ending(box, approval_id):
    (ending,) = (entry for entry in box.client.audit.list(approval_id) if entry.event in ENDINGS)
    return ending


def cases(flow):
    """Each case is a name, and a function that plants its fault in a sandbox."""
    calls = Counter()
    flow(lambda box: watch(box, lambda call: calls.update([kind(call)])))
    for which, total in sorted(calls.items()):
        for nth in range(total):
            for mode, (hook, after) in MODES.items():
                # A read has no effect to be before or after, and a state machine does not die.
                is_read = which[2].startswith(("Get", "BatchGet", "Query", "List"))
                if (is_read and after) or (which[0] == "machine" and mode == "dies after"):
                    continue
                hook = lose_reply if which[0] == "machine" else hook
                yield f"{' '.join(which)} #{nth + 1} {mode}", fault(which, nth, hook, after)
    for source in ("stream", "queue", "timers"):
        for name, change in DISORDERS.items():
            yield f"{source} {name}", lambda box, s=source, c=change: box.faults.deliver(s, c)
    yield "everything again, later and backwards", again_later


def sweep(flow, every=1):
    """Gives the number of cases. `flow(plant)` calls `plant(box)`, plays, and checks the end."""
    done = 0
    for name, plant in islice(cases(flow), 0, None, every):
        try:
            flow(plant)
        except Exception as error:
            raise AssertionError(f"when {name}: {error!r}") from error
        done += 1
    return done


def kind(call):
    return call.function, call.service, call.operation


def watch(box, hook):
    box.faults.on(hook)
    box.faults.on(hook, function="machine")


def fault(which, nth, hook, after):
    def plant(box):
        seen = count()
        function, service, operation = which
        match = {"function": function, "after": after}
        box.faults.on(lambda call: next(seen) == nth and hook(call), service, operation, **match)

    return plant


def again_later(box):
    """With each batch, deliver once more those that came before it, newest first."""
    # A repeated job may queue another, so repeating all of the queue's past would never end.
    for source, kept in (("stream", None), ("timers", None), ("queue", 1)):

        def change(batch, earlier=deque(maxlen=kept)):  # noqa: B006
            repeated = [item for old in reversed(earlier) for item in reversed(old)]
            earlier.append(batch)
            return batch + repeated

        box.faults.deliver(source, change)
