"""What each peer's script shares: it reads a number of steps a line, and answers with timings."""

import json
import os
import sys
import time
from collections.abc import Callable

DETAILS = {"order": "A1", "amount": "20.00"}
DAY = 24 * 3600

# What a peer or its server prints goes to standard error, so that it is not taken for an answer.
answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)


def serve(flow: Callable[[int], float]) -> None:
    """`flow` gives the CPU seconds from the start of the resume to the start of the next step."""
    for line in sys.stdin:
        began, cpu = time.perf_counter(), time.process_time()
        resume = flow(int(line))
        taken = {"wall": time.perf_counter() - began, "cpu": time.process_time() - cpu}
        print(json.dumps({"resume": resume, **taken}), file=answers, flush=True)
