"""One run of many waits, one after another, on the sandbox.

    python benchmarks/long_run.py 10000

Each wait is a token that is answered from outside with its own number, and the run checks every
answer. The exit code is 1 unless the run completes within Step Functions' limit of events.
"""

import argparse
import time

from waitpoint import App, Run
from waitpoint_local import Sandbox
from waitpoint_local.services.machines import MAX_EVENTS

app = App("long")


@app.workflow
def long_run(run: Run, waits: int) -> int:
    return sum(run.wait(run.token(timeout=None)).output == number for number in range(waits))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("waits", type=int, nargs="?", default=10_000)
    waits = parser.parse_args().waits
    every = max(waits // 10, 1)
    with Sandbox(app, record=False) as box:
        runs = box.client.runs
        run = runs.start("long_run", waits)
        box.settle()
        started = lap = time.perf_counter()
        for number in range(waits):
            (token,) = runs.get(run.id).waiting_on
            box.client.tokens.complete(token, number)
            box.settle()
            if (number + 1) % every == 0:
                each, lap = (time.perf_counter() - lap) / every, time.perf_counter()
                print(f"{number + 1:>7,} waits  {each * 1000:7.1f} ms each", flush=True)
        run = runs.get(run.id)
        events = max(execution.events for execution in box.executions)
        print(
            f"{run.status} with {run.result} of {waits} answers right, in "
            f"{time.perf_counter() - started:,.0f} s: {len(box.executions)} executions of at most "
            f"{events:,} events, {box.transitions:,} transitions, {len(box.errors)} errors"
        )
        if run.result != waits or events > MAX_EVENTS or box.errors:
            raise SystemExit(1)


if __name__ == "__main__":
    main()
