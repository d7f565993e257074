"""Redrive dead letters, and wake whatever is stuck."""

import click

from waitpoint._kit import Kit
from waitpoint._operations.repair import repair
from waitpoint_cli.connect import with_kit
from waitpoint_cli.output import json_option, print_list, progress, say


@click.command()
@click.option("--dry-run", is_flag=True, help="Say what would be done, and do none of it.")
@json_option
@with_kit
def command(kit: Kit, dry_run: bool, as_json: bool) -> None:
    """Redrive dead letters, restart runs whose execution died, and make up for lost timers and
    wake-ups. It is safe to repeat, and to interrupt.

    The exit code is 1 if something could not be mended.
    """
    repairs = list(repair(kit, dry_run=dry_run, progress=progress))
    print_list(
        repairs,
        {
            "ID": lambda each: each.id,
            "Problem": lambda each: each.problem,
            "Would be" if dry_run else "Result": lambda each: (
                f"not mended: {each.error}" if each.error else each.remedy
            ),
        },
        as_json,
        "Nothing needs repair.",
    )
    if failed := sum(each.status == "failed" for each in repairs):
        say(f"{failed} of {len(repairs)} could not be mended.", err=True)
        raise click.exceptions.Exit(1)
