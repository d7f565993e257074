"""The user's code: its files, its requirements, and what its app declares."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from waitpoint.errors import InvalidInput
from waitpoint_cdk.bundling.libraries import read_toml

# Hidden files take in .env, .git, .venv, .waitpoint and every tool's cache.
_LEFT_OUT = (".*", "*.env", "cdk.out", "node_modules", "__pycache__", "*.pyc", "*.egg-info")


@dataclass(frozen=True)
class Project:
    source: Path
    app: str  # "module:attribute"
    requirements: tuple[Path, ...] = ()
    exclude: tuple[str, ...] = ()

    @classmethod
    def find(
        cls,
        source: str | Path,
        app: str,
        requirements: str | Path | None = None,
        exclude: Iterable[str] = (),
    ) -> "Project":
        folder = Path(source).expanduser().resolve()
        if not folder.is_dir():
            raise InvalidInput(f"source={str(source)!r} is not a folder: looked for {folder}.")
        if not re.fullmatch(r"\w+(\.\w+)*:\w+", app := app.strip()) or ".py:" in app:
            raise InvalidInput(f'app={app!r} must be "module:attribute", such as "app:app".')
        if requirements is None:
            # What lies above the folder that the CDK runs in is no part of the project.
            above = () if folder == Path.cwd().resolve() else _requirement_files(folder.parent)
            files = _requirement_files(folder) or above
        elif Path(requirements).is_file():
            files = (Path(requirements).resolve(),)
        else:
            raise InvalidInput(f"requirements={str(requirements)!r} is not a file.")
        return cls(folder, app, files, tuple(exclude))


def _requirement_files(folder: Path) -> tuple[Path, ...]:
    """A pyproject.toml that only configures tools declares nothing."""
    text, toml = folder / "requirements.txt", folder / "pyproject.toml"
    tables = read_toml(toml) if toml.is_file() else {}
    declares = "project" in tables or "poetry" in tables.get("tool", {})
    return tuple(file for file, used in ((toml, declares), (text, text.is_file())) if used)


def files_in(root: Path, exclude: Iterable[str] = ()) -> dict[str, Path]:
    """The files that belong in a bundle, by their names in it. Links are followed."""
    patterns = [*_LEFT_OUT, *(each.removeprefix("./").rstrip("/") for each in exclude)]

    def walk(folder: Path, above: tuple[Path, ...]) -> Iterator[tuple[str, Path]]:
        for path in sorted(folder.iterdir()):
            name = path.relative_to(root).as_posix()
            if any(fnmatch(path.name, each) or fnmatch(name, each) for each in patterns):
                continue
            if path.is_file():
                yield name, path
            elif path.is_dir() and not _is_generated(path):
                real = path.resolve()
                if not any(each.is_relative_to(real) for each in above):
                    yield from walk(path, (*above, real))

    return dict(walk(root, (root.resolve(),)))


def _is_generated(folder: Path) -> bool:
    """A virtual environment, a conda one, or the CDK's output, whatever it is called."""
    files = (folder / "pyvenv.cfg", folder / "conda-meta/history", folder / "cdk.out")
    return any(file.is_file() for file in files)


@dataclass(frozen=True)
class Declared:
    manifest: dict[str, Any]
    imports: dict[str, str]  # each top-level module that the app needs, and a file that imports it


def read_manifest(project: Project | None, environment: Mapping[str, str]) -> Declared:
    """Import the app in a process of its own, so that two kits may each have an app.py."""
    if project is None:
        from waitpoint import App

        return Declared(App("waitpoint").manifest(), {})
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "declared.json")
        script = Path(__file__).with_name("inspect_app.py")
        done = subprocess.run(
            [Path(sys.executable).absolute(), "-P", "-B", script, project.app, result],
            cwd=project.source,
            env={
                # Lambda always has a Region, and `boto3.client(...)` at import needs one.
                "AWS_DEFAULT_REGION": os.environ.get("CDK_DEFAULT_REGION", "us-east-1"),
                **os.environ,
                **environment,
                "PYTHONPATH": os.pathsep.join([str(project.source), *_installed_paths()]),
            },
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode or not result.exists():
            raise InvalidInput(
                f"The app {project.app!r} in {project.source} cannot be deployed. It is imported "
                "at synth, so its libraries must be installed here, and variables that it reads "
                f"at import belong in environment=.\n{done.stderr.strip()[-4000:]}"
            )
        return Declared(**json.loads(result.read_text("utf-8")))


def _installed_paths() -> list[str]:
    """PYTHONPATH as it reads from any folder."""
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return [os.path.abspath(path) for path in paths if path]
