"""Measures Waitpoint against its targets and its peers, and prints Markdown. Linux only."""

import argparse
import os
import platform
import sys
from importlib import import_module

from report import table

PARTS = ("costs", "cold_start", "resume", "features")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="figures are medians of this many")
    options = parser.parse_args()
    if set(options.parts) - set(PARTS) or options.rounds < 1:
        parser.error(f"name parts from {', '.join(PARTS)}, and at least one round")
    if sys.platform != "linux":
        parser.error("the functions run from their Lambda bundles, which need Linux")
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
    targets = [
        target
        for part in options.parts or PARTS
        for target in import_module(part).measure(options.rounds)
    ]
    rows = [(*target[:3], "met" if target.met else "**missed**") for target in targets]
    table("Targets", ["Measure", "Found", "Target", ""], rows)


if __name__ == "__main__":
    main()
