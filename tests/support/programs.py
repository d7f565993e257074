"""Programs that some tests need. A missing one skips the test, except in CI, where it fails."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = Path(os.environ.get("WAITPOINT_TEST_TOOLS", ROOT / ".tools"))


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing, and CI skips nothing")
    pytest.skip(f"{what} is missing; `make tools` installs it")


def program(*names):
    """The path of the first of these programs that is in the tools folder or on PATH."""
    folders = [TOOLS / "node_modules/.bin", TOOLS / "ministack/bin"]
    for name in names:
        for search in (os.pathsep.join(map(str, folders)), None):
            if found := shutil.which(name, path=search):
                return found
    return missing(names[0])


def npm_package(name, version):
    """The folder of an npm package, installed on first use. Its parent is a node_modules."""
    prefix = TOOLS / "npm" / f"{name.replace('/', '+')}@{version}"
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "installed").exists():
            flags = ["--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts", "--silent"]
            command = [program("npm"), "install", "--prefix", prefix, *flags, f"{name}@{version}"]
            subprocess.run(command, check=True)
            (prefix / "installed").touch()
    return prefix / "node_modules" / name
