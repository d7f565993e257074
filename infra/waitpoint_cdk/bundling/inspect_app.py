"""A script: import the user's app from the current folder, and write down what it declares."""

import ast
import json
import sys
from pathlib import Path

from waitpoint import App
from waitpoint._core.loading import load


def imports_under(root: Path) -> dict[str, str]:
    """What the app's own loaded modules import outright, not in a `try` or a function."""
    found: dict[str, str] = {}
    for name, module in list(sys.modules.items()):
        file = Path(vars(module).get("__file__") or "") if hasattr(module, "__dict__") else Path()
        own = root.joinpath(*name.split("."))
        if file not in (own.with_suffix(".py"), own / "__init__.py"):
            continue
        names = [name]
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
        found |= {each.partition(".")[0]: file.relative_to(root).as_posix() for each in names}
    return {name: file for name, file in found.items() if name not in sys.stdlib_module_names}


def main(path: str, result: str) -> None:
    app = load(path)
    if not isinstance(app, App):
        sys.exit(f"{path} is a {type(app).__name__}, not a waitpoint.App.")
    imports = {path.partition(":")[0].partition(".")[0]: "app="} | imports_under(Path.cwd())
    Path(result).write_text(json.dumps({"manifest": app.manifest(), "imports": imports}), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
