"""How a settled token reaches the runs that wait on it.

A run writes the number of its wait on the token. Waking raises the run's `woken` mark to that
number, and then sends the run's task token if that belongs to the same wait. The state machine
stores a task token only while the mark is lower, so one side or the other always sees both.
"""

from waitpoint._core.aws import each, ignoring
from waitpoint._kit import Kit
from waitpoint._store import Below, Fewer, Item, Key
from waitpoint.errors import TooLarge

MAX_WAITERS = 1000


def run_key(run_id: str) -> Key:
    return run_id, "run"


def mark(kit: Kit, token: Key, run_id: str, number: int) -> Item | None:
    """Read a token and, if it is pending, ask in the same call to be woken by it."""
    waiter = f"{run_id}:{number}"
    applied, item = kit.table.update(
        token, add={"waiters": {waiter}}, when={"status": "pending", "waiters": Fewer(MAX_WAITERS)}
    )
    if not applied and item.get("status") == "pending" and waiter not in item["waiters"]:
        raise TooLarge(f"{MAX_WAITERS:,} runs wait on {token[0]} already, which is the limit.")
    return item or None


def waiters(kit: Kit, token: Item, limit: int | None = None) -> None:
    if token["status"] != "pending":
        marks = [waiter.split(":") for waiter in sorted(token.get("waiters", ()))[:limit]]
        each(lambda mark: _wake(kit, mark[0], int(mark[1])), marks)


def _wake(kit: Kit, run_id: str, number: int) -> None:
    run = kit.table.update(run_key(run_id), {"woken": number}, when={"woken": Below(number)}).item
    # Sent even if the mark was raised before: whoever raised it may have died before sending.
    if run.get("wait") == number:
        resume(kit, run)


def resume(kit: Kit, run: Item) -> None:
    """End the Wait state that the run is in, if it is in one."""
    if "task" in run:
        with ignoring("TaskTimedOut", "TaskDoesNotExist", "InvalidToken"):
            kit.aws("stepfunctions").send_task_success(taskToken=run["task"], output="{}")
