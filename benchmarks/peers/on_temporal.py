"""Temporal on its dev server, whose program is the first argument. The server is not timed.

A long history is resumed by a new worker, as after days of waiting.
"""

import asyncio
import sys
import time
import uuid
from datetime import timedelta

from common import DAY, DETAILS, serve
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.testing import WorkflowEnvironment
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

MINUTE = timedelta(minutes=1)
done: asyncio.Queue[None] = asyncio.Queue()


@activity.defn
async def work() -> dict[str, str]:
    done.put_nowait(None)
    return DETAILS


@activity.defn
async def next_step() -> float:
    return time.process_time()


@workflow.defn
class OneApproval:
    answer = ""
    asked = False

    @workflow.run
    async def run(self, steps: int) -> float:
        for _ in range(steps):
            await workflow.execute_activity(work, start_to_close_timeout=MINUTE)
        self.asked = True
        await workflow.wait_condition(lambda: bool(self.answer), timeout=DAY)
        if self.answer != "approve":
            return 0
        return await workflow.execute_activity(next_step, start_to_close_timeout=MINUTE)

    @workflow.signal
    def decide(self, answer: str) -> None:
        self.answer = answer

    @workflow.query
    def has_asked(self) -> bool:
        return self.asked


def worker(client: Client, queue: str) -> Worker:
    return Worker(
        client,
        task_queue=queue,
        workflows=[OneApproval],
        activities=[work, next_step],
        workflow_runner=UnsandboxedWorkflowRunner(),  # its faster way
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
    )


async def flow(client: Client, steps: int) -> float:
    id = uuid.uuid4().hex

    async def approve() -> float:
        began = time.process_time()
        await handle.signal(OneApproval.decide, "approve")
        return await handle.result() - began

    async with worker(client, id):
        handle = await client.start_workflow(
            OneApproval.run, steps, id=id, task_queue=id, task_timeout=MINUTE
        )
        for _ in range(steps):
            await done.get()
        while not await handle.query(OneApproval.has_asked):
            await asyncio.sleep(0.005)
        if steps == 1:
            return await approve()
    async with worker(client, id):
        return await approve()


with asyncio.Runner() as runner:
    server = runner.run(
        WorkflowEnvironment.start_local(
            ip="127.0.0.1", dev_server_existing_path=sys.argv[1], dev_server_log_level="never"
        )
    )
    try:
        serve(lambda steps: runner.run(flow(server.client, steps)))
    finally:
        runner.run(server.shutdown())
