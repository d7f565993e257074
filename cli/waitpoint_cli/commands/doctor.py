"""Check a kit, and say how to fix what is wrong."""

import click

from waitpoint._kit import Kit
from waitpoint._operations import doctor
from waitpoint_cli.connect import with_kit
from waitpoint_cli.output import json_option, print_json, progress, say

_STYLES = {"ok": "", "warning": "yellow", "problem": "red", "unknown": "yellow"}
_SHOWN = 10


@click.command()
@json_option
@with_kit
def command(kit: Kit, as_json: bool) -> None:
    """Check the deploy, SES, secrets, dead letters, timers and runs. Nothing is changed.

    The exit code is 1 if there is a problem, or if a check could not be made.
    """
    findings = []
    for finding in doctor.examine(kit, progress):
        findings.append(finding)
        if not as_json:
            _print(finding)
    if as_json:
        print_json(findings)
    if any(finding.status in ("problem", "unknown") for finding in findings):
        raise click.exceptions.Exit(1)


def _print(finding: doctor.Finding) -> None:
    say(f"{finding.status:<9}{finding.check:<14}{finding.summary}", style=_STYLES[finding.status])
    lines = finding.items[:_SHOWN]
    if more := len(finding.items) - len(lines):
        lines.append(f"and {more:,} more, which --json lists")
    for line in [*lines, *filter(None, [finding.fix])]:
        say(" " * 23 + line)
