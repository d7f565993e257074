"""Finds and imports the user's app, and notices when its code has changed since."""

import sys
import traceback
from importlib import import_module
from pathlib import Path

from waitpoint import App
from waitpoint.errors import InvalidInput, NotFound


class Project:
    """`given` is a file, a folder or a module, with an optional ":attribute"."""

    def __init__(self, given: str | None, source: Path | None = None) -> None:
        target, colon, attribute = (given or "app").rpartition(":")
        if not colon or not attribute.isidentifier():
            target, attribute = given or "app", "app"
        self.source, module = _locate(target, source)
        sys.path.insert(0, str(self.source))
        try:
            loaded = import_module(module)
        except Exception as error:
            # The frames of the user's own files say where; those of the import system do not.
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if Path(frame.filename).is_relative_to(self.source)]
            told = traceback.format_list(own[-3:]) + traceback.format_exception_only(error)
            raise InvalidInput(f"Importing {module} failed.\n{''.join(told).rstrip()}") from None
        app = getattr(loaded, attribute, None)
        if not isinstance(app, App):
            others = [name for name, value in vars(loaded).items() if isinstance(value, App)]
            hint = f"Try {target}:{others[0]}." if others else 'Add: app = waitpoint.App("name")'
            raise InvalidInput(f"{module} has no waitpoint.App called {attribute!r}. {hint}")
        self.app = app
        files = (Path(getattr(m, "__file__", None) or "/") for m in list(sys.modules.values()))
        self._seen = {
            file: _stamp(file)
            for file in files
            if file.is_relative_to(self.source) and "site-packages" not in file.parts
        }

    def changed(self) -> list[str]:
        """The imported files that are no longer as they were."""
        files = (file for file, stamp in self._seen.items() if _stamp(file) != stamp)
        return sorted(file.relative_to(self.source).as_posix() for file in files)


def _locate(target: str, source: Path | None) -> tuple[Path, str]:
    """The folder to import from, and the module's name."""
    path = Path(target).expanduser()
    if source is None and path.suffix == ".py" and path.is_file():
        folder = path.resolve().parent
        while (folder / "__init__.py").is_file():
            folder = folder.parent
        return folder, ".".join(path.resolve().relative_to(folder).with_suffix("").parts)
    root, module = source or Path(), target.removesuffix(".py")
    if source is None and path.is_dir() and not (path / "__init__.py").is_file():
        root, module = path, "app"
    # src comes first: beside it, app.py is usually the CDK's app.
    for folder in [root] if source else [root / "src", root]:
        stem = folder.joinpath(*module.split("."))
        if Path(f"{stem}.py").is_file() or (stem / "__init__.py").is_file():
            return folder.resolve(), module
    raise NotFound(
        f"There is no {module}.py in {root.resolve()} or its src folder. Name the app's file, "
        "start a project with `waitpoint init`, or pass --no-app."
    )


def _stamp(file: Path) -> int | None:
    try:
        return file.stat().st_mtime_ns
    except OSError:
        return None
