"""One run of many waits, one after another, on the sandbox.

    python benchmarks/long_run.py 10000 --pause-every 100

Each wait is a token that is answered from outside with its own number, and the run checks every
answer. The exit code is 1 unless all are right.

A run that resumes reads and replays its whole journal, so the time grows with the square of the
pauses: 10,000 of them take hours, most of it in moto's Query. With --pause-every, the other tokens
are answered as soon as they are made. The journal is as long, but is replayed less often.
"""

import argparse
import time

from waitpoint import App, Run
from waitpoint_local import Sandbox
from waitpoint_local.calls import Call

app = App("long")


@app.workflow
def long_run(run: Run, waits: int) -> int:
    return sum(run.wait(run.token(timeout=None)).output == number for number in range(waits))


def measure(box: Sandbox, waits: int, pause_every: int) -> bool:
    answered = pauses = 0
    started = time.process_time()

    def answer(token: str) -> None:
        nonlocal answered
        box.client.tokens.complete(token, answered)
        answered += 1

    def answer_at_once(call: Call) -> None:
        item = call.params["Item"]
        if item["sk"]["S"] == "token" and (answered + 1) % pause_every:
            answer(item["pk"]["S"])

    box.faults.on(answer_at_once, "dynamodb", "PutItem", function="worker", after=True)
    run = box.client.runs.start("long_run", waits)
    box.settle()
    while (run := box.client.runs.get(run.id)).status == "waiting":
        answer(*run.waiting_on)
        pauses += 1
        if answered % max(waits // 10, 1) == 0:
            print(f"{answered:>7,} waits after {time.process_time() - started:,.0f} s", flush=True)
        box.settle()
    print(
        f"{run.status}: {run.result} of {waits} answers right, {pauses:,} pauses, "
        f"{len(box.executions)} executions of at most {max(e.events for e in box.executions):,} "
        f"events, {len(box.errors)} errors, {time.process_time() - started:,.0f} s of CPU"
    )
    return run.result == waits and not box.errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("waits", type=int, nargs="?", default=10_000)
    parser.add_argument("--pause-every", type=int, default=1, metavar="N")
    options = parser.parse_args()
    if min(options.waits, options.pause_every) < 1:
        parser.error("The counts must be at least 1.")
    with Sandbox(app, record=False) as box:
        raise SystemExit(0 if measure(box, options.waits, options.pause_every) else 1)


if __name__ == "__main__":
    main()
