"""Tables in Markdown, as the docs show them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Target(NamedTuple):
    measure: str
    found: str
    target: str
    met: bool


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f}"


def mb(size: float) -> str:
    return f"{size / 1e6:,.{1 if size < 1e8 else 0}f}"
