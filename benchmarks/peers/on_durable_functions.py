"""AWS's durable execution SDK on its test runner. A resume is timed from the handler's call."""

import json
import threading
import time
from typing import Any

from aws_durable_execution_sdk_python import DurableContext, durable_execution
from aws_durable_execution_sdk_python.config import CallbackConfig, Duration
from aws_durable_execution_sdk_python_testing import DurableFunctionTestRunner
from common import DAY, DETAILS, serve

seen: dict[str, Any] = {}
suspended = threading.Event()


def next_step(_: object) -> None:
    seen["resume"] = time.process_time() - seen["invoked"]


@durable_execution
def one_approval(steps: int, context: DurableContext) -> None:
    for _ in range(steps):
        context.step(lambda _: DETAILS)
    callback = context.create_callback(config=CallbackConfig(timeout=Duration.from_seconds(DAY)))
    seen["callback"] = callback.callback_id
    if callback.result() == "approve":
        context.step(next_step)


def handler(event: Any, context: Any) -> Any:
    seen["invoked"] = time.process_time()
    try:
        return one_approval(event, context)
    finally:
        suspended.set()


def flow(steps: int) -> float:
    suspended.clear()
    with DurableFunctionTestRunner(handler, skip_time=False, execution_timeout=3600) as runner:
        execution = runner.run_async(json.dumps(steps))
        suspended.wait()
        runner.send_callback_success(seen["callback"], b"approve")
        runner.wait_for_result(execution, 3600)
    return seen.pop("resume")


serve(flow)
