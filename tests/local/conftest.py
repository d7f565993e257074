import pytest

from waitpoint import App, Run
from waitpoint_local import Sandbox


@pytest.fixture
def paid():
    return []


@pytest.fixture
def app(paid):
    app = App("shop")

    def pay(amount):
        paid.append(amount)

    @app.workflow
    def payment(run: Run, amount: int) -> str:
        result = run.wait(run.token(timeout="24h", tags="payment"))
        if result.ok:
            run.step(pay, amount)
        return result.status

    @app.workflow
    def forever(run: Run, nothing: None) -> str:
        return run.wait(run.token(timeout=None)).status

    @app.workflow
    def review(run: Run, details: dict) -> str:
        return run.ask("Ship it?", details=details, to="lead@example.com").outcome

    return app


@pytest.fixture
def box(app):
    with Sandbox(app) as box:
        yield box
