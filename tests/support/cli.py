"""Runs the command line in this process, against a sandbox, as it would against the dev server."""

import dataclasses
import json
import tempfile
from contextlib import chdir
from pathlib import Path

from click.testing import CliRunner

from waitpoint_cli.connect import SETTINGS, STATE
from waitpoint_cli.main import main


def waitpoint(box, *arguments, input=None):
    """click's Result: exit_code, stdout, stderr. Give any file by its absolute path."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if box:
            Path(STATE).mkdir()
            Path(STATE, SETTINGS).write_text(json.dumps(dataclasses.asdict(box.settings)))
        runner = CliRunner(env={"WAITPOINT_STACK": None}, catch_exceptions=False)
        return runner.invoke(main, [str(each) for each in arguments], input=input)
