import os
import subprocess
import sys

TESTS = """
import pytest

@pytest.mark.parametrize("round", [1, 2])
def test_empty_each_time(sandbox, round):
    assert not list(sandbox.client.runs.list())
    sandbox.client.runs.start("nothing", None)

@pytest.mark.sandbox(sender=None)
def test_options(sandbox):
    assert sandbox.settings.sender is None
"""
APP = """
import waitpoint

shop = waitpoint.App("shop")

@shop.workflow
def nothing(run, value): ...
"""


def test_the_fixture_runs_the_app_that_the_settings_name(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\npythonpath = .\nwaitpoint_app = mine:shop\n")
    (tmp_path / "mine.py").write_text(APP)
    (tmp_path / "test_mine.py").write_text(TESTS)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--strict-markers", "-p", "waitpoint_local.plugin"],
        cwd=tmp_path,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert "3 passed" in done.stdout, done.stdout
