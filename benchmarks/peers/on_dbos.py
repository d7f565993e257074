"""DBOS on SQLite. A waiting workflow holds a thread, and is replayed only after a restart.

So a long history is resumed in a second process, and timed from the workflow's call.
"""

import os
import subprocess
import sys
import threading
import time
import uuid

from common import DAY, DETAILS, answers, serve
from dbos import DBOS, SetWorkflowID

asked = threading.Event()


@DBOS.step()
def work() -> dict[str, str]:
    return DETAILS


@DBOS.step()
def next_step() -> float:
    return time.process_time()


@DBOS.workflow()
def one_approval(steps: int) -> float:
    began = time.process_time()
    for _ in range(steps):
        work()
    asked.set()
    return next_step() - began if DBOS.recv(timeout_seconds=DAY) == "approve" else 0


def launch(database: str) -> None:
    url = f"sqlite:///{database}.sqlite"
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})
    DBOS.launch()


def ask(id: str, steps: int) -> None:
    asked.clear()
    with SetWorkflowID(id):
        DBOS.start_workflow(one_approval, steps)
    asked.wait()


def approve(id: str) -> float:
    DBOS.send(id, "approve")
    return DBOS.retrieve_workflow(id).get_result(polling_interval_sec=0.02)


def flow(steps: int) -> float:
    id = uuid.uuid4().hex
    if steps == 1:
        ask(id, steps)
        return approve(id)
    subprocess.run([sys.executable, __file__, "ask", id, str(steps)], check=True)
    return float(subprocess.check_output([sys.executable, __file__, "approve", id]))


match sys.argv[1:]:
    case ["ask", id, steps]:
        launch(id)
        ask(id, int(steps))
    case ["approve", id]:
        launch(id)
        print(approve(id), file=answers, flush=True)
    case _:
        launch("short")
        serve(flow)
os._exit(0)  # A waiting workflow's thread would keep the process alive for a day.
