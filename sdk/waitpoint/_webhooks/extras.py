"""The libraries that only the `webhooks` extra installs."""

from importlib.util import find_spec

from waitpoint.errors import NotConfigured


def require(module: str, needed_by: str) -> None:
    if find_spec(module) is None:
        raise NotConfigured(
            f"{needed_by} needs the module {module!r}. Install it with the extra: "
            "pip install 'waitpoint[webhooks]'"
        )
