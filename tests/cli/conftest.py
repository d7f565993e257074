import re
import subprocess
import sys

import httpx
import pytest

from support.cli import waitpoint


class Dev:
    """`waitpoint dev` in a process of its own."""

    def __init__(self, folder, *arguments, command=(sys.executable, "-m", "waitpoint_cli")):
        self.folder, self.command = folder, command
        self.process = subprocess.Popen(
            [*command, "dev", "--port", "0", *arguments],
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.mailbox = self.read(r"Mailbox +(\S+)")
        self.http = httpx.Client(trust_env=False, follow_redirects=True, timeout=60)

    def read(self, pattern):
        """The first group of the next line of output that matches."""
        seen = []
        for line in self.process.stdout:
            if found := re.search(pattern, line):
                return found[1]
            seen.append(line)
        raise AssertionError(f"It ended without printing {pattern}:\n{''.join(seen)}")

    def next_link(self):
        return self.read(r"^  (http\S+/a/\S+)")

    def approve(self, link):
        hidden = re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', self.http.get(link).text)
        self.http.post(link, data={**dict(hidden), "decision": "approve"}).raise_for_status()

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def start_dev():
    started = []

    def start(*arguments, **options):
        started.append(Dev(*arguments, **options))
        return started[-1]

    yield start
    for dev in started:
        if dev.process.returncode is None:
            dev.kill()


@pytest.fixture
def project(tmp_path):
    assert waitpoint(None, "init", tmp_path / "shop").exit_code == 0
    return tmp_path / "shop"
