"""Deploys the refund example: `cdk deploy -c sender=approvals@example.com`."""

from pathlib import Path

from aws_cdk import App, Stack

from waitpoint_cdk import Waitpoint

app = App()
Waitpoint(
    Stack(app, "WaitpointExample"),
    "Kit",
    source=Path(__file__).parents[1] / "examples/refund",
    app="app:app",
    sender=app.node.try_get_context("sender"),
)
app.synth()
