"""One invocation of a function: what Lambda gives it as `context`, and how it ends early."""

import time
import uuid
from contextvars import ContextVar

from waitpoint._core.clock import SECOND


class Invocation:
    def __init__(self, function: str, function_arn: str, limit: float) -> None:
        self.function_name = function
        self.invoked_function_arn = function_arn
        self.function_version = function_arn.split(":")[7] if function == "worker" else "$LATEST"
        self.aws_request_id = str(uuid.uuid4())
        self.skipped = 0  # microseconds by which this invocation has moved the clock
        self.crashed = False
        self._ends = time.monotonic() + limit

    def get_remaining_time_in_millis(self) -> int:
        return max(0, int((self._ends - time.monotonic() - self.skipped / SECOND) * 1000))

    @property
    def dead(self) -> bool:
        """A thread cannot be killed, so a dead invocation is refused every AWS call instead."""
        return self.crashed or not self.get_remaining_time_in_millis()


invocation: ContextVar[Invocation | None] = ContextVar("waitpoint_invocation", default=None)
# True in a function or a hook, which must not wait for the work that they are part of.
nested: ContextVar[bool] = ContextVar("waitpoint_nested", default=False)
