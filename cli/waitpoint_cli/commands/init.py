"""Write a new project: an approval, its tests and its stack."""

import json
import os
import re
import shlex
from importlib import metadata
from importlib.resources import files
from pathlib import Path
from string import Template
from urllib.parse import urlsplit
from urllib.request import url2pathname

import click

from waitpoint.errors import Conflict, InvalidInput
from waitpoint_cli.output import say

# Each file of the project, and its template in starter/.
_FILES = {
    "README.md": "readme",
    "pyproject.toml": "pyproject",
    "cdk.json": "cdk",
    "stack.py": "stack",
    "src/app.py": "app",
    "tests/test_app.py": "test",
    ".gitignore": "gitignore",
}


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
def command(folder: Path) -> None:
    """Write a project into DIR that runs, tests and synthesises as it stands.

    It depends on Waitpoint at the place that this copy was installed from.
    """
    folder = folder.expanduser()
    if taken := [name for name in _FILES if os.path.lexists(folder / name)]:
        raise Conflict(f"{folder} already has {', '.join(taken)}. Choose another folder.")
    for parent in {parent for name in _FILES for parent in (folder / name).parents}:
        if parent.exists() and not parent.is_dir():
            raise InvalidInput(f"{parent} is a file, not a folder. Choose another folder.")
    origin = _origin()
    values = _names(folder) | {
        "kit": _requirement("waitpoint", origin),
        "tools": _requirement("waitpoint[cdk,cli]", origin),
    }
    try:
        for name, template in _FILES.items():
            text = files("waitpoint_cli").joinpath("starter", f"{template}.txt").read_text("utf-8")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(Template(text).substitute(values), "utf-8")
    except OSError as error:
        raise InvalidInput(f"Cannot write to {folder}: {error.strerror}.") from None
    say(f"Wrote a project in {folder}. Next:", style="bold")
    say(f"  cd {shlex.quote(str(folder))}")
    say("  pytest")
    say("  waitpoint dev")
    say("Then, in a second terminal:", style="bold")
    say("""  waitpoint run refund --input '{"order": "A1", "amount": "20"}'""")
    if origin is None:
        say("Add to pyproject.toml where Waitpoint comes from; it is not on PyPI.", err=True)


def _names(folder: Path) -> dict[str, str]:
    words = re.findall(r"[a-z0-9]+", folder.resolve().name.lower()[:40]) or ["approvals"]
    # A stack's name starts with a letter, and a project cannot share its library's name.
    if words[0][0].isdigit() or words == ["waitpoint"]:
        words.insert(0, "my")
    return {"name": "-".join(words), "stack": "".join(map(str.capitalize, words))}


def _requirement(name: str, origin: str | None) -> str:
    """Never the bare name: a package of that name on PyPI would be a stranger's."""
    if origin is None:
        return f'# "{name} @ URL",  # URL is its git repository or its wheel'
    return json.dumps(f"{name} @ {origin}") + ","


def _origin() -> str | None:
    """Where this copy came from, if that is known and still there."""
    checkout = Path(__file__).parents[3]
    if (checkout / "sdk/waitpoint").is_dir() and (checkout / "pyproject.toml").is_file():
        return checkout.as_uri()
    # Installers write this file, with any password removed.
    direct = json.loads(metadata.distribution("waitpoint").read_text("direct_url.json") or "{}")
    url = urlsplit(direct.get("url", ""))
    if not url.scheme or (url.scheme == "file" and not Path(url2pathname(url.path)).exists()):
        return None
    vcs = direct.get("vcs_info")
    origin = f"{vcs['vcs']}+{direct['url']}@{vcs['commit_id']}" if vcs else direct["url"]
    return origin + (f"#subdirectory={direct['subdirectory']}" if "subdirectory" in direct else "")
