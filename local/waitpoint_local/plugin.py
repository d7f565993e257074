"""The pytest plugin: a `sandbox` fixture for the app that the `waitpoint_app` fixture gives."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from waitpoint import App
    from waitpoint_local.sandbox import Sandbox


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("waitpoint_app", 'the App that the sandbox fixture runs, as "module:attribute"')


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "sandbox(**options): options for the sandbox fixture")


@pytest.fixture
def waitpoint_app(pytestconfig: pytest.Config) -> "App | None":
    """The app that the `waitpoint_app` setting names. Override this fixture to give another."""
    from waitpoint._core.loading import load

    path = pytestconfig.getini("waitpoint_app")
    return load(path if ":" in path else f"{path}:app") if path else None


@pytest.fixture
def sandbox(waitpoint_app: "App | None", request: pytest.FixtureRequest) -> Iterator["Sandbox"]:
    """An empty Sandbox. Give it options with `@pytest.mark.sandbox(sender=None)`."""
    from waitpoint_local.sandbox import Sandbox

    options: dict[str, Any] = {}
    for marker in request.node.iter_markers("sandbox"):
        options = {**marker.kwargs, **options}
    with Sandbox(waitpoint_app, **options) as box:
        yield box
